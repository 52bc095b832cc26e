"""What the likelihoods of mixed models share: the chain rule from theta to their natural parameters.

JAX differentiates the formulas. The algebra of the effects is NumPy's, so it needs no compiling. The
curvature is the average information (Gilmour, Thompson and Cullis 1995), plus the natural parameters' own
second derivatives, which are all that is left of it where a standard deviation is zero.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from inference.arrays import Array, Floats, Indices, Namespace
from inference.formula.scope import Scope
from inference.model.formulas import DataSet, Formulas
from inference.model.latent.edges import Edge
from inference.model.latent.elimination import Elimination, product
from inference.model.latent.predictor import Predictor, shift
from inference.model.simulate import Batch, size_of
from inference.model.traced import jax, jnp, on_device
from inference.numerics.linear import diagonal

# The value (members), gradient (directions, members) and curvature (directions, directions, members).
Derivatives: TypeAlias = tuple[Floats, Floats, Floats]
# The natural parameters, from a pytree of constants, theta and the data.
Natural: TypeAlias = Callable[[Any, Array, DataSet], Array]

# Members are taken in groups whose largest arrays have about this many numbers, which fit the cache.
NUMBERS_AT_ONCE, MOST_AT_ONCE = 60_000, 2048
# A sum this much smaller than its terms is rounding.
CANCELLED = 1e-13
LEAST_SLOPE = 1e-200


class Members(NamedTuple):
    """Some members of a batch: their thetas, (parameters, members), and which data set each has."""

    thetas: Floats
    batch: Batch
    rows: Indices


class Mode(NamedTuple):
    """The NLL, and the effects u = P d at which each member's joint density is highest."""

    value: Floats
    elimination: Elimination
    # Each factor's L, in the units of the elimination.
    loadings: list[Floats]
    # (effects, 1, members)
    effects: Floats
    scores: Floats
    # Whatever else the derivatives need.
    parts: Any
    # The unit of the predictor in the elimination.
    unit: Floats | float = 1.0


@dataclass(frozen=True)
class Mixed(ABC):
    """The NLL of a mixed model, with all its constants."""

    predictor: Predictor
    edges: tuple[Edge, ...]
    # For each function given to `of_batch`: the batch last seen, and what it made of that.
    last: dict[str, tuple[Batch, Any]] = field(default_factory=dict)

    @abstractmethod
    def mode(self, members: Members, directions: Array, precisely: bool) -> Mode: ...

    @abstractmethod
    def derivatives(self, members: Members, directions: Array, mode: Mode) -> Derivatives: ...

    def rough(self) -> "Mixed":
        """One whose values are only good enough to rank starts."""
        return self

    def values(self, members: Members) -> Floats:
        return self.mode(members, np.eye(len(members.thetas)), False).value

    @property
    @abstractmethod
    def numbers(self) -> int:
        """Roughly the size of one member's largest array."""

    @property
    def operations(self) -> float:
        """For one member's value and derivatives. An operation in a dense product counts for a hundredth."""
        design = self.predictor.design
        return 10 * self.numbers + design.clusters * design.shared**2 * (design.local + design.shared) / 30

    @cached_property
    def width(self) -> int:
        return int(min(2 ** math.floor(math.log2(max(NUMBERS_AT_ONCE / self.numbers, 1))), MOST_AT_ONCE))

    @cached_property
    def polynomial(self) -> Any:
        return on_device(self.predictor.polynomial)

    @cached_property
    def formulas(self) -> Formulas:
        return on_device(self.predictor.formulas)

    def off_edges(self, thetas: Floats) -> Floats:
        """A tiny step inside each limit at which a loading's slope is infinite, as a square root's is."""
        thetas = thetas.copy()
        for edge in self.edges:
            steps = (thetas[edge.element] - edge.limit) / edge.step
            thetas[edge.element, (steps >= 0) & (steps < 1)] = edge.limit + edge.step
        return thetas

    @np.errstate(all="ignore")
    def __call__(
        self, thetas: Floats, batch: Batch, rows: Indices, directions: Array | None, precisely: bool = False
    ) -> Derivatives:
        """Derivatives along the rows of `directions`; with None, only values. Infinite where undefined."""
        thetas, (size, count) = self.off_edges(thetas), thetas.shape
        wanted = 0 if directions is None else size
        found = np.empty(count), np.empty((wanted, count)), np.empty((wanted, wanted, count))
        for first in range(0, count, self.width):
            own = slice(first, first + self.width)
            some = Members(thetas[:, own], batch, rows[own])
            if directions is None:
                parts: tuple[Floats, ...] = (self.values(some),)
            else:
                parts = self.derivatives(some, directions, self.mode(some, directions, precisely))
            for whole, part in zip(found, parts, strict=False):
                whole[..., own] = part
        found[0][~np.isfinite(found[0])] = np.inf
        # A standard deviation of zero has no slope. Where it has a rise, the least one holds it on its limit.
        found[1][(found[1] == 0) & (diagonal(found[2]) > 0)] = LEAST_SLOPE
        return found

    @property
    def table_operations(self) -> int | None:
        """For one entry of `table`, in a block of some hundred toys; None if it gives none."""
        return None

    def table(self, thetas: Floats, batch: Batch) -> Floats:
        """(thetas, data sets): the NLL wherever a whole table is had more quickly, and elsewhere NaN."""
        return np.full((thetas.shape[1], size_of(batch)), np.nan)

    @np.errstate(all="ignore")
    def at(self, theta: Floats, batch: Batch) -> Mode:
        """For one data set."""
        members = Members(self.off_edges(theta[:, None]), batch, np.zeros(1, int))
        return self.mode(members, np.eye(len(theta)), True)

    def latent_part(self, mode: Mode) -> Floats:
        """(rows, members): of each row's predictor."""
        fixed, part = self.predictor.fixed, self.predictor.design.matrix @ mode.effects[:, 0]
        return np.asarray(part if fixed is None else part * fixed.scale[:, None])

    def group_terms(self, mode: Mode) -> Floats:
        """(the groups of each factor in turn, members): what the NLL has beside the rows' at the mode."""
        squares = self.predictor.design.by_factor((mode.effects * mode.scores)[:, 0] / np.square(mode.unit))
        by_group = np.concatenate([own.sum(axis=0) for own in squares])
        return np.asarray((by_group + mode.elimination.log_determinants()) / 2, float)

    def of_batch(self, batch: Batch, make: Callable[[Batch], Any]) -> Any:
        if (name := make.__name__) not in self.last or self.last[name][0] is not batch:
            self.last[name] = batch, make(batch)
        return self.last[name][1]

    def observed(self, batch: Batch) -> Floats:
        """(rows, data sets)"""
        lines = (batch[name].reshape(len(batch[name]), -1).T for name, _ in self.predictor.lines)
        return np.ascontiguousarray(np.concatenate(list(lines)))

    def as_batch(self, rows: Floats) -> Batch:
        """The inverse of `observed`."""
        names, shapes = zip(*self.predictor.lines, strict=True)
        parts = np.split(rows, np.cumsum([*map(math.prod, shapes)])[:-1])
        return {n: part.T.reshape(len(part.T), *s) for n, s, part in zip(names, shapes, parts, strict=True)}

    def call(
        self, kernel: Callable[..., Any], members: Members, *more: Floats, reads_data: bool = True
    ) -> Any:
        """A compiled function of thetas, data and more, with members first. All others have them last.

        Members are padded to one number, so that it is compiled once.
        """
        count = len(members.rows)
        places = slice(None) if count == self.width else np.minimum(np.arange(self.width), count - 1)
        data = {name: values[members.rows[places]] for name, values in members.batch.items() if reads_data}
        found = kernel(members.thetas.T[places], data, *(part.T[places] for part in more))
        return jax.tree.map(lambda part: np.asarray(part)[..., :count], found)

    def natural(self, members: Members, directions: Array) -> tuple[Floats, Floats]:
        """The natural parameters (values, members), of which the loadings come first; and their slopes,
        (values, directions, members).
        """
        kernel = partial(with_slopes, *self.source, directions)
        return self.call(kernel, members, reads_data=self.source[0] is not of_polynomial)  # type: ignore[no-any-return]

    @property
    def source(self) -> tuple[Natural, Any]:
        return of_polynomial, self.polynomial

    def chained(
        self,
        members: Members,
        directions: Array,
        natural: tuple[Floats, Floats],
        in_p: list[Floats],
        *rest: Floats,
    ) -> tuple[Floats, Floats]:
        """The gradient, and the part of the Hessian that is proportional to it.

        `in_p` is the NLL's slope in each factor's P = L L^T, and `rest` that in the other natural parameters.
        """
        design, (values, slopes) = self.predictor.design, natural
        in_l, bend = [], 0.0
        for slope, own, moves in zip(in_p, design.matrices(values), design.matrices(slopes), strict=True):
            in_l.append(2 * product(slope, own).reshape(-1, values.shape[1]))
            bend += 2 * np.einsum("akim,akjm->ijm", moves, product(slope[:, :, None], moves))
        gradient = np.concatenate([*in_l, *rest])
        kernel = partial(curvature_of, *self.source, directions)
        total = bend + self.call(kernel, members, gradient, reads_data=self.source[0] is not of_polynomial)
        return np.einsum("nim,nm->im", slopes, gradient), np.where(
            abs(total) < CANCELLED * abs(bend), 0.0, total
        )

    def covariance_slopes(self, natural: tuple[Floats, Floats]) -> list[Floats]:
        """Of each factor's P: (columns, columns, directions, members)."""
        loadings, slopes = map(self.predictor.design.matrices, natural)
        halves = (
            product(moves, own.swapaxes(0, 1)[:, :, None])
            for own, moves in zip(loadings, slopes, strict=True)
        )
        return [half + half.swapaxes(0, 1) for half in halves]

    def covariance_gradients(self, mode: Mode, other: Floats) -> list[Floats]:
        """The NLL's slope in each factor's P: half of Z^T V^-1 Z less the symmetric part of d other^T."""
        design, found = self.predictor.design, []
        pairs = zip(design.by_factor(mode.scores[:, 0]), design.by_factor(other[:, 0]), strict=True)
        for precision, (left, right) in zip(mode.elimination.precisions(), pairs, strict=True):
            outer = np.einsum("agm,bgm->abm", left, right)
            found.append((precision - (outer + outer.swapaxes(0, 1)) / 2) / 2)
        return found

    def information(self, mode: Mode, slopes: list[Floats], columns: "Columns") -> Floats:
        """The average information along each direction a, (directions, directions, members).

        With m = d mean / da and v = (dV / da) V^-1 r, it is (m + v)^T V^-1 (m + v) - v^T V^-1 v / 2. The part
        of v that comes from P is Z (dP / da) d, for the `slopes` of P; `columns` hold m and the rest of v.
        """
        design, elimination = self.predictor.design, mode.elimination
        moving = np.flatnonzero(sum(np.nan_to_num(slope).any(axis=(0, 1, 3)) for slope in slopes))
        pairs = zip(slopes, design.by_factor(mode.scores[:, 0]), strict=True)
        parts = [np.einsum("abim,bgm->agim", slope[:, :, moving], scores) for slope, scores in pairs]
        count, given = len(mode.value), len(columns.gram)
        effects = np.concatenate([p.reshape(len(p) * p.shape[1], len(moving), count) for p in parts])
        crossed = np.empty((len(effects), given + len(moving), count))
        crossed[:, :given] = columns.crossed
        if len(moving):
            crossed[:, given:] = elimination.products.times(effects)
        gram = -inner_products(crossed, elimination.solve(crossed))
        gram[:given, :given] += columns.gram
        gram[:, given:] += (beside := inner_products(crossed, effects))
        gram[given:, :given] += beside[:given].swapaxes(0, 1)
        gram[columns.means :, columns.means :] /= 2
        own = np.broadcast_to(
            np.eye(columns.weights.shape[1])[moving, :, None], (len(moving), *columns.weights.shape[1:])
        )
        weights = np.concatenate([columns.weights, own])
        return inner_products(weights, product(gram, weights))


class Columns(NamedTuple):
    """Vectors over the rows, known by their cross-products. The first `means` are slopes of the mean."""

    # Z^T W v, (effects, columns, members), and v^T W v, (columns, columns, members).
    crossed: Floats
    gram: Floats
    # (columns, directions, members): how much of each a step along each direction brings.
    weights: Floats
    means: int


def dot(a: Floats, b: Floats) -> Floats:
    found: Floats = np.einsum("n...,n...->...", a, b)
    return found


def inner_products(a: Floats, b: Floats) -> Floats:
    """Of the vectors in two (length, vectors, members) arrays. Few members are left to BLAS."""
    if a.shape[2] < a.shape[1]:
        return np.moveaxis(np.ascontiguousarray(a.T) @ np.ascontiguousarray(np.moveaxis(b, 2, 0)), 0, 2)
    found: Floats = np.einsum("nim,njm->ijm", a, b)
    return found


def with_latent_values(
    formulas: Formulas, xp: Namespace, theta: Array, data: DataSet, z: Array = None
) -> Scope:
    """The scope in which each latent value is its mean plus its scale times z; by default, its mean."""
    scope, blocks = formulas.scope(xp, theta, data), {b.name: b for b in formulas.program.blocks if b.latent}
    for name in filter(blocks.__contains__, formulas.program.roots):
        distribution, block = scope.evaluate(formulas.program.roots[name]), blocks[name]
        value = xp.broadcast_to(distribution.mu, block.size or ())
        if z is not None:
            value = value + distribution.scale * block.of(xp.concatenate([theta, z]))
        scope = scope.where({name: value})
    return scope


def shifts(lines: tuple[tuple[str, tuple[int, ...]], ...], rows: Array) -> dict[str, Array]:
    """A vector over the design's rows, as each line's shift."""
    ends = np.cumsum([math.prod(shape) for _, shape in lines])
    return {
        shift(name): rows[end - math.prod(shape) : end].reshape(shape)
        for (name, shape), end in zip(lines, ends, strict=True)
    }


def of_polynomial(polynomial: Any, theta: Array, data: DataSet) -> Array:
    return polynomial(jnp, theta)


@partial(jax.jit, static_argnums=0)
def with_slopes(natural: Natural, constants: Any, directions: Array, thetas: Array, batch: DataSet) -> Any:
    def one(theta: Array, data: DataSet) -> Any:
        def along(direction: Array) -> Any:
            return jax.jvp(lambda point: natural(constants, point, data), (theta,), (direction,))

        return jax.vmap(along, out_axes=(None, 1))(directions)

    return jax.vmap(one, out_axes=-1)(thetas, batch)


@partial(jax.jit, static_argnums=0)
def curvature_of(
    natural: Natural, constants: Any, directions: Array, thetas: Array, batch: DataSet, weights: Array
) -> Array:
    """The Hessian of a weighted sum of the natural parameters."""

    def one(theta: Array, data: DataSet, own: Array) -> Array:
        slope = jax.grad(lambda point: own @ natural(constants, point, data))
        return jax.vmap(lambda d: jax.jvp(slope, (theta,), (d,))[1])(directions) @ directions.T

    return jax.vmap(one, out_axes=-1)(thetas, batch, weights)
