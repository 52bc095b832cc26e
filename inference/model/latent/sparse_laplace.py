"""Laplace's method for any rows that depend on a linear predictor, with the effects' sparse structure.

The mode is found by penalised iteratively reweighted least squares (Bates et al. 2015), from where the same
data set's last search ended. The gradient is exact, and follows the mode (Rasmussen and Williams 2006, 5.5).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from inference.arrays import Array, Floats
from inference.model.formulas import DataSet, Formulas
from inference.model.latent.closed_form import dot
from inference.model.latent.elimination import CrossProducts, Elimination
from inference.model.latent.mixed import (
    Columns,
    Derivatives,
    Members,
    Mixed,
    Mode,
    shifts,
    with_latent_values,
)
from inference.model.likelihood import Line, lines_in
from inference.model.simulate import Batch, rows_of, size_of
from inference.model.traced import jax, jnp

Shapes: TypeAlias = tuple[tuple[str, tuple[int, ...]], ...]

MOST_STEPS = 60
# A search from the last mode that takes longer than this begins again from zero.
WARM_STEPS = 6
# What a further step may still gain: for a toy, whose value and gradient are corrected for it, and otherwise.
ROUGHLY, PRECISELY = 1e-5, 1e-15
# A search that could still gain more than this has not found the mode.
REACHED = 1e-4


class Memory(NamedTuple):
    """For each data set: the constants of its log likelihood, and its last mode. NaN until they are known."""

    constants: Floats
    effects: Floats


@dataclass(frozen=True)
class SparseLaplace(Mixed):
    # With several peaks, the one found must not depend on earlier searches.
    has_one_peak: bool = True

    is_exact = False

    @property
    def numbers(self) -> int:
        design = self.predictor.design
        return design.matrix.shape[0] + sum(design.sizes)

    @property
    def operations(self) -> float:
        return 4 * super().operations

    def memory(self, batch: Batch) -> Memory:
        count = size_of(batch)
        return Memory(
            np.full(count, np.nan), np.full((self.predictor.design.matrix.shape[1], 1, count), np.nan)
        )

    def of_rows(self, kernel: Any, members: Members, effects: Floats, *more: Floats) -> Any:
        rows = self.predictor.design.matrix @ effects[:, 0]
        return self.call(partial(kernel, self.predictor.lines, self.formulas), members, rows, *more)

    def mode(self, members: Members, directions: Array, precisely: bool) -> Mode:
        design, natural = self.predictor.design, self.natural(members, directions)
        loadings, memory = design.matrices(natural[0]), self.of_batch(members.batch, self.memory)
        tolerance = PRECISELY if precisely or size_of(members.batch) == 1 else ROUGHLY
        # A point is the effects u, and then the scores d with u = P d, which a remembered mode lacks.
        last = memory.effects[..., members.rows]
        is_warm = np.isfinite(last[0, 0]) & self.has_one_peak
        point = np.stack([np.where(is_warm, last, 0.0), np.zeros_like(last)])
        best, lowest = np.zeros_like(point), np.full(len(members.rows), np.inf)
        for step in range(MOST_STEPS):
            total, slopes, weights = self.of_rows(expansion, members, point[0])
            elimination = Elimination(CrossProducts.of(design, weights), loadings)
            is_peaked = np.isfinite(elimination.log_determinant)
            if (np.isfinite(total) & ~is_peaked & (weights < 0).any(axis=0)).any():
                weights = np.where(is_peaked, weights, np.abs(weights))
                elimination = Elimination(CrossProducts.of(design, weights), loadings)
            pull = -(design.transposed @ slopes)[:, None]
            crossed = pull + elimination.products.times(point[0])
            effects = elimination.solve(crossed)
            newton = np.stack([effects, crossed - elimination.products.times(effects)])
            height, gain = total + dot(*point)[0] / 2, dot(pull - point[1], effects - point[0])[0] / 2
            is_blind = is_warm & (step == 0)
            better = (height <= lowest + 1e-12 * np.abs(height)) & np.isfinite(height + gain) & ~is_blind
            hopeless = ~better & np.isinf(lowest) & ~point.any(axis=(0, 1, 2)) & ~is_blind
            if ((done := better & (gain < tolerance)) | hopeless).all():
                break
            best, lowest = np.where(better, point, best), np.where(better, height, lowest)
            ahead = np.where(better | is_blind, np.nan_to_num(newton), best + (point - best) / 4)
            anew = ~done & ((is_warm & (step == WARM_STEPS)) | (~better & np.isinf(lowest) & ~is_blind))
            point, lowest = np.where(anew, 0.0, np.where(done, point, ahead)), np.where(anew, np.inf, lowest)
        is_found = better & is_peaked & (gain < REACHED)
        memory.effects[..., members.rows] = np.where(is_found, effects, np.nan)
        if np.isnan(memory.constants[members.rows]).any():
            memory.constants[members.rows] = self.of_rows(constants, members, np.zeros_like(last))
        value = height - gain + elimination.log_determinant / 2 - memory.constants[members.rows]
        parts = natural, effects - point[0]
        return Mode(np.where(is_found, value, np.inf), elimination, loadings, effects, newton[1], parts)

    def derivatives(self, members: Members, directions: Array, mode: Mode) -> Derivatives:
        design, elimination, (natural, last_step) = self.predictor.design, mode.elimination, mode.parts

        def kernel(lines: Shapes, formulas: Formulas, *given: Any) -> Any:
            return outer_derivatives(lines, formulas, directions, *given)

        skews, direct, mixed, hessian = self.of_rows(kernel, members, mode.effects, elimination.leverages())
        # The slope of half the log determinant in the effects, and what that makes of a pull on them.
        tilt = (design.transposed @ skews)[:, None]
        drift = elimination.solve(tilt)
        crossed = (design.transposed @ mixed.reshape(len(mixed), -1)).reshape(-1, *mixed.shape[1:])
        in_p = self.covariance_gradients(mode, mode.scores - 2 * (tilt - elimination.products.times(drift)))
        gradient, bend = self.chained(members, directions, natural, in_p)
        weights = np.broadcast_to(np.eye(len(directions))[..., None], hessian.shape)
        columns = Columns(crossed, hessian, weights, len(directions))
        curvature = self.information(mode, self.covariance_slopes(natural), columns) + bend
        return mode.value + dot(tilt, last_step)[0], gradient + direct - dot(crossed, drift), curvature

    def sampler(self, theta: Floats, batch: Batch) -> Callable[[Floats, Floats], Floats]:
        """The log ratio of the integrand to its normal approximation, (local groups, clusters, draws).

        It takes standard normals, (values, draws, 1), for the local and for the shared z. Rows that belong to
        no local group count with one of their cluster.
        """
        design, mode = self.predictor.design, self.at(theta, batch)
        matrix, count = design.matrix, design.factors[0].groups * design.clusters
        first = np.append(matrix.indices, 0)[matrix.indptr[:-1]]
        group = np.where(first < design.local * design.clusters, first % count, first % design.clusters)
        groups = sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (count, len(group)))
        members = Members(self.off_edges(theta[:, None]), batch, np.zeros(1, int))
        _, slopes, weights = self.of_rows(expansion, members, mode.effects)
        centre = matrix @ mode.effects[:, 0]
        terms = partial(
            row_terms, self.predictor.lines, self.formulas, members.thetas[:, 0], rows_of(batch, 0)
        )

        def log_ratios(local: Floats, shared: Floats) -> Floats:
            moves = matrix @ mode.elimination.spread(local, shared)[..., 0]
            found = np.asarray(terms(np.hstack([centre, centre + moves]).T)).T
            remainders = found[:, :1] - found[:, 1:] + moves * (slopes + weights * moves / 2)
            return np.asarray(groups @ remainders).reshape(-1, design.clusters, moves.shape[1])

        return log_ratios


def evaluated(lines: Shapes, formulas: Formulas, theta: Array, data: DataSet, rows: Array) -> list[Line]:
    """The observed lines, with the design's rows shifted by `rows`."""
    scope = with_latent_values(formulas, jnp, theta, {**data, **shifts(lines, rows)})
    return [line for line in lines_in(formulas, scope, data) if line.name in data]


def row_nlls(
    lines: Shapes, formulas: Formulas, theta: Array, data: DataSet, rows: Array
) -> tuple[Array, Array]:
    """The NLL's kernel, and the term of each of the design's rows."""
    found = {line.name: line for line in evaluated(lines, formulas, theta, data, rows)}
    terms = jnp.concatenate([-found.pop(name).log_kernels().ravel() for name, _ in lines])
    return terms.sum() - sum(line.log_kernel() for line in found.values()), terms


def in_rows(lines: Shapes, formulas: Formulas, theta: Array, data: DataSet, rows: Array) -> Any:
    """The NLL's kernel, and its first and second derivatives in each row's predictor."""
    ones = (jnp.ones_like(rows),)

    def first(point: Array) -> Any:
        (total, _), (_, slopes) = jax.jvp(partial(row_nlls, lines, formulas, theta, data), (point,), ones)
        return total, slopes

    (total, slopes), (_, weights) = jax.jvp(first, (rows,), ones)
    return total, slopes, weights


@partial(jax.jit, static_argnums=0)
def expansion(lines: Shapes, formulas: Formulas, thetas: Array, batch: DataSet, rows: Array) -> Any:
    return jax.vmap(partial(in_rows, lines, formulas), out_axes=-1)(thetas, batch, rows)


@partial(jax.jit, static_argnums=0)
def row_terms(lines: Shapes, formulas: Formulas, theta: Array, data: DataSet, rows: Array) -> Array:
    return jax.vmap(partial(row_nlls, lines, formulas, theta, data))(rows)[1]


@partial(jax.jit, static_argnums=0)
def constants(lines: Shapes, formulas: Formulas, thetas: Array, batch: DataSet, rows: Array) -> Array:
    def one(*given: Any) -> Array:
        return sum(line.log_base() for line in evaluated(lines, formulas, *given))

    return jax.vmap(one)(thetas, batch, rows)


@partial(jax.jit, static_argnums=0)
def outer_derivatives(lines: Shapes, formulas: Formulas, directions: Array, *members: Any) -> Any:
    """With the effects held, and for F = NLL + sum of leverage * weight / 2:

    the slope of F's second part in each row; the gradient of F; and the slopes, along each direction, of the
    NLL's derivative in each row, (rows, directions), and of its gradient.
    """

    def one(theta: Array, data: DataSet, rows: Array, leverages: Array) -> Any:
        def log_determinant(point: Array, shifted: Array) -> Array:
            return (leverages * in_rows(lines, formulas, point, data, shifted)[2]).sum() / 2

        def along(direction: Array) -> Any:
            slopes = jax.grad(
                lambda point, shifted: row_nlls(lines, formulas, point, data, shifted)[0], (0, 1)
            )
            return jax.jvp(lambda point: slopes(point, rows), (theta,), (direction,))

        widening, skews = jax.grad(log_determinant, (0, 1))(theta, rows)
        (gradient, _), (hessian, mixed) = jax.vmap(along, out_axes=(None, 1))(directions)
        return skews, directions @ (gradient + widening), mixed, directions @ hessian

    return jax.vmap(one, out_axes=-1)(*members)
