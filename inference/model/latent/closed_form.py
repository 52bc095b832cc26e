"""Normal latent values in normal lines, integrated in closed form (Bates et al. 2015).

The rows are normal, with the covariance V = D + Z P Z^T for a diagonal D.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from inference.arrays import Array, Floats
from inference.distributions.logs import LOG_ROOT_2PI
from inference.model.formulas import DataSet
from inference.model.latent.elimination import CrossProducts, Elimination, product
from inference.model.latent.mixed import (
    Columns,
    Derivatives,
    Members,
    Mixed,
    Mode,
    Natural,
    dot,
    inner_products,
    with_latent_values,
)
from inference.model.latent.predictor import FixedDesign, shift
from inference.model.simulate import Batch
from inference.model.traced import jnp

# Of a difference of sums of squares, relative to them. It is added, so that no wild theta gains by it.
ROUNDING = 1e-15
# Terms up to this many times those sums are usual, and within that allowance.
CANCELLING = 10
# In a table, so that its arrays for a block of toys fit the cache.
THETAS_AT_ONCE = 64


class Statistics(NamedTuple):
    """All that the likelihood needs of y, with data sets along the last axis."""

    # The least-squares fit of X, and of its residuals r: r^T r and Z^T r.
    coefficients: Floats
    squares: Floats
    crossed: Floats


class Forms(NamedTuple):
    """The NLL of many data sets at some thetas, `constant` + `squares` / 2. Thetas are the first axis."""

    # The mean is X times these: (thetas, columns, 1).
    coefficients: Floats
    constant: Floats
    # X^T V^-1 X; and for each data set's residuals e from that mean, X^T V^-1 e and e^T V^-1 e.
    gram: Floats
    pulls: Floats
    squares: Floats


@dataclass(frozen=True)
class ByCrossProducts(Mixed):
    """For a fixed design and D = s^2 I, where a step's cost does not depend on the rows.

    The elimination is in units of s, so that the cross-products are the same for every member.
    """

    @cached_property
    def fixed(self) -> FixedDesign:
        assert self.predictor.fixed is not None
        return self.predictor.fixed

    @property
    def numbers(self) -> int:
        design = self.predictor.design
        return int(design.matrix.shape[1]) * (len(self.fixed.matrix.T) + 1) + sum(design.sizes[1:]) // 4

    @cached_property
    def products(self) -> CrossProducts:
        return CrossProducts.of(self.predictor.design, np.ones((len(self.fixed.scale), 1)))

    @cached_property
    def crossed(self) -> Floats:
        """Z^T X."""
        return np.asarray(self.predictor.design.transposed @ self.fixed.matrix)

    @cached_property
    def log_constant(self) -> float:
        return float(np.log(self.fixed.scale).sum() + len(self.fixed.scale) * LOG_ROOT_2PI)

    def statistics(self, batch: Batch) -> Statistics:
        fixed = self.fixed
        rows = (self.observed(batch) - fixed.offset[:, None]) / fixed.scale[:, None]
        coefficients = fixed.matrix.T @ rows
        rows -= fixed.matrix @ coefficients
        return Statistics(coefficients, dot(rows, rows), self.predictor.design.transposed @ rows)

    @property
    def table_operations(self) -> int:
        return int(self.predictor.design.matrix.shape[1]) + 40

    def forms(self, thetas: Floats, batch: Batch) -> Iterator[Forms]:
        """For the columns of thetas, a few at a time. One elimination serves all the data sets."""
        design, known = self.predictor.design, self.of_batch(batch, self.statistics)
        place, step = len(design.loadings), min(self.width, THETAS_AT_ONCE)
        for first in range(0, thetas.shape[1], step):
            some = self.off_edges(thetas[:, first : first + step])
            natural = self.natural(Members(some, batch, np.zeros(some.shape[1], int)), np.eye(len(some)))[0]
            variance, coefficients = natural[place, :, None], natural[place + 1 :].T[..., None]
            elimination = Elimination(self.products, design.matrices(natural / np.sqrt(natural[place])))
            solved = elimination.solve(self.crossed[..., None].repeat(len(variance), axis=2)).T.copy()
            gram, across = np.eye(len(self.crossed.T)) - solved @ self.crossed, -solved @ known.crossed
            gaps = known.coefficients - coefficients
            pulls = gram @ gaps + across
            squares = known.squares - elimination.squares(known.crossed) + (gaps * (pulls + across)).sum(1)
            logs = len(self.fixed.scale) * np.log(variance) + elimination.log_determinant[:, None]
            gram, pulls = gram / variance[..., None], pulls / variance[..., None]
            yield Forms(coefficients, self.log_constant + logs / 2, gram, pulls, squares / variance)

    @np.errstate(all="ignore")
    def table(self, thetas: Floats, batch: Batch) -> Floats:
        return np.vstack([some.constant + some.squares / 2 for some in self.forms(thetas, batch)])

    def mode(self, members: Members, directions: Array, precisely: bool) -> Mode:
        design, natural = self.predictor.design, self.natural(members, directions)
        known = Statistics(
            *(part.take(members.rows, -1) for part in self.of_batch(members.batch, self.statistics))
        )
        variance, coefficients = natural[0][len(design.loadings)], natural[0][len(design.loadings) + 1 :]
        unit = np.sqrt(variance)
        loadings = [own / unit for own in design.matrices(natural[0])]
        elimination = Elimination(self.products, loadings)
        # The cross-products of the residuals from this member's own mean.
        gap = known.coefficients - coefficients
        crossed, squares = (known.crossed + self.crossed @ gap)[:, None], known.squares + dot(gap, gap)
        effects = elimination.solve(crossed)
        cancelling = np.maximum(elimination.terms(crossed) - CANCELLING * squares, 0.0)
        penalised = squares * (1 + ROUNDING) + ROUNDING * cancelling - dot(crossed, effects)[0]
        penalised = np.where(penalised < 0, np.nan, np.maximum(penalised, ROUNDING * squares))
        value = (
            len(self.fixed.scale) * np.log(unit) + (elimination.log_determinant + penalised / variance) / 2
        )
        scores, parts = crossed - self.products.times(effects), (natural, gap, crossed, squares, penalised)
        return Mode(value + self.log_constant, elimination, loadings, effects, scores, parts, unit)

    def derivatives(self, members: Members, directions: Array, mode: Mode) -> Derivatives:
        natural, gap, crossed, squares, penalised = mode.parts
        place, size, count = len(self.predictor.design.loadings), len(gap), len(squares)
        variance, growth = natural[0][place], natural[1][place] / natural[0][place]
        relative = [product(own, own.swapaxes(0, 1)) for own in mode.loadings]
        in_p = self.covariance_gradients(mode, mode.scores / variance)
        through_p = sum(np.einsum("abm,abm->m", *pair) for pair in zip(in_p, relative, strict=True))
        in_variance = ((len(self.fixed.scale) - penalised / variance) / 2 - through_p) / variance
        in_mean = (self.crossed.T @ mode.effects[:, 0] - gap) / variance
        in_p = [slope / variance for slope in in_p]
        gradient, bend = self.chained(members, directions, natural, in_p, in_variance[None], in_mean)

        # The columns are those of X, and then the residuals, which are what s^2 brings.
        gram = np.repeat(np.eye(size + 1)[..., None], count, axis=2)
        gram[:size, size], gram[size, :size], gram[size, size] = gap, gap, squares
        fixed = np.broadcast_to(self.crossed[..., None], (*self.crossed.shape, count))
        weights = np.concatenate([natural[1][place + 1 :], growth[None]])
        pairs = zip(self.covariance_slopes(natural), relative, strict=True)
        slopes = [slope / variance - own[:, :, None] * growth for slope, own in pairs]
        columns = Columns(np.concatenate([fixed, crossed], axis=1), gram, weights, size)
        return mode.value, gradient, self.information(mode, slopes, columns) / variance + bend


@dataclass(frozen=True)
class ByRows(Mixed):
    """For any means and sigmas, which join the loadings as natural parameters."""

    @property
    def numbers(self) -> int:
        design = self.predictor.design
        return 4 * int(design.matrix.shape[0]) + sum(design.sizes)

    @property
    def source(self) -> tuple[Natural, Any]:
        return of_rows, (self.polynomial, self.formulas)

    def mode(self, members: Members, directions: Array, precisely: bool) -> Mode:
        design, natural = self.predictor.design, self.natural(members, directions)
        means, variances = np.split(natural[0][len(design.loadings) :], 2)
        residuals = self.of_batch(members.batch, self.observed)[:, members.rows] - means
        loadings = design.matrices(natural[0])
        elimination = Elimination(CrossProducts.of(design, 1 / variances), loadings)
        effects = elimination.solve((design.transposed @ (residuals / variances))[:, None])
        # V^-1 r
        left = (residuals - design.matrix @ effects[:, 0]) / variances
        scores = (design.transposed @ left)[:, None]
        squares = dot(left, left * variances) + np.abs(dot(scores, effects)[0])
        value = (np.log(variances).sum(axis=0) + elimination.log_determinant + squares) / 2
        return Mode(
            value + len(means) * LOG_ROOT_2PI, elimination, loadings, effects, scores, (natural, left)
        )

    def derivatives(self, members: Members, directions: Array, mode: Mode) -> Derivatives:
        design, (natural, left), size = self.predictor.design, mode.parts, len(directions)
        weights = 1 / np.split(natural[0][len(design.loadings) :], 2)[1]
        in_variances = (weights - weights**2 * mode.elimination.leverages() - left**2) / 2
        in_p = self.covariance_gradients(mode, mode.scores)
        gradient, bend = self.chained(members, directions, natural, in_p, -left, in_variances)
        means, variances = np.split(natural[1][len(design.loadings) :], 2)
        vectors = np.concatenate([means, variances * left[:, None]], axis=1)
        moving = np.flatnonzero(vectors.any(axis=(0, 2)))
        vectors = vectors[:, moving]
        weighted = vectors * weights[:, None]
        crossed = design.transposed @ weighted.reshape(len(weights), -1)
        columns = Columns(
            crossed.reshape(len(crossed), *vectors.shape[1:]),
            inner_products(vectors, weighted),
            np.repeat(np.eye(size)[moving % size, :, None], len(mode.value), axis=2),
            int((moving < size).sum()),
        )
        return mode.value, gradient, self.information(mode, self.covariance_slopes(natural), columns) + bend


def of_rows(constants: Any, theta: Array, data: DataSet) -> Array:
    """The loadings, each row's mean and each row's variance."""
    polynomial, formulas = constants
    names = [name for name in formulas.program.roots if name in data]
    scope = with_latent_values(formulas, jnp, theta, {**data, **{shift(name): 0.0 for name in names}})
    lines = [(scope.evaluate(formulas.program.roots[name]), jnp.zeros_like(data[name])) for name in names]
    means = [jnp.ravel(normal.mu + zeros) for normal, zeros in lines]
    variances = [jnp.ravel(normal.scale * jnp.abs(normal.scale) + zeros) for normal, zeros in lines]
    return jnp.concatenate([polynomial(jnp, theta), *means, *variances])
