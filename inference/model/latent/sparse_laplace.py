"""Laplace's method for any rows that depend on a linear predictor, with the effects' sparse structure.

The mode is found by penalised iteratively reweighted least squares (Bates et al. 2015), from where the same
data set's last search ended. The gradient is exact, and follows the mode (Rasmussen and Williams 2006, 5.5).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from inference.arrays import Array, Floats
from inference.model.latent.canonical import CanonicalRows
from inference.model.latent.elimination import CrossProducts, Elimination
from inference.model.latent.mixed import Columns, Derivatives, Members, Mixed, Mode, dot
from inference.model.latent.rows import CompiledRows, Rows
from inference.model.simulate import Batch, size_of

MOST_STEPS = 60
# A search from the last mode that takes longer than this begins again from zero.
WARM_STEPS = 6
# What a further step may still gain: for a toy, whose value and gradient are corrected for it, and otherwise.
ROUGHLY, PRECISELY = 1e-5, 1e-15
# A search that could still gain more than this has not found the mode.
REACHED = 1e-4
# The time for a row of a compiled distribution, over that for a canonical one.
COMPILED_ROW = 6


class Memory(NamedTuple):
    """For each data set: the constants of its log likelihood, and its last mode. NaN until they are known."""

    constants: Floats
    effects: Floats


@dataclass(frozen=True)
class SparseLaplace(Mixed):
    # With several peaks, the one found must not depend on earlier searches.
    has_one_peak: bool = True

    @property
    def numbers(self) -> int:
        design = self.predictor.design
        return int(design.matrix.shape[0]) * (1 if self.predictor.family else COMPILED_ROW) + sum(
            design.sizes
        )

    @property
    def operations(self) -> float:
        return 4 * super().operations

    def memory(self, batch: Batch) -> Memory:
        count = size_of(batch)
        return Memory(
            np.full(count, np.nan), np.full((self.predictor.design.matrix.shape[1], 1, count), np.nan)
        )

    @cached_property
    def groups(self) -> sparse.csr_array:
        """(local groups, rows): it adds up each group's rows. A row in no group joins one of its cluster."""
        design = self.predictor.design
        matrix, count = design.matrix, design.factors[0].groups * design.clusters
        first = np.append(matrix.indices, 0)[matrix.indptr[:-1]]
        group = np.where(first < design.local * design.clusters, first % count, first % design.clusters)
        return sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (count, len(group)))

    def rows_of(self, members: Members, directions: Array) -> Rows:
        if self.predictor.family is None:
            return CompiledRows(self, members, directions)
        return CanonicalRows.of(self, members, directions)

    def constants(self, members: Members, rows: Rows) -> Floats:
        memory = self.of_batch(members.batch, self.memory)
        if np.isnan(memory.constants[members.rows]).any():
            memory.constants[members.rows] = rows.constants()
        return np.asarray(memory.constants[members.rows])

    def shifts(self, effects: Floats) -> Floats:
        """Z u, from effects whose last axes are flattened into members."""
        matrix = self.predictor.design.matrix
        return np.asarray(matrix @ effects.reshape(matrix.shape[1], -1))

    def mode(self, members: Members, directions: Array, precisely: bool) -> Mode:
        return self.peak(members, directions, 0.0 if precisely or size_of(members.batch) == 1 else ROUGHLY)

    def values(self, members: Members) -> Floats:
        """Without derivatives, nothing corrects for a mode that was found roughly."""
        return self.peak(members, np.eye(len(members.thetas)), 0.0).value

    def peak(self, members: Members, directions: Array, slack: float) -> Mode:
        """Laplace's approximation, at effects from which a step gains less than `slack`."""
        design, natural = self.predictor.design, self.natural(members, directions)
        loadings, memory = design.matrices(natural[0]), self.of_batch(members.batch, self.memory)
        rows = self.rows_of(members, directions)
        # A point is the effects u, and then the scores d with u = P d, which a remembered mode lacks.
        last = memory.effects[..., members.rows]
        is_warm = np.isfinite(last[0, 0]) & self.has_one_peak
        point = np.stack([np.where(is_warm, last, 0.0), np.zeros_like(last)])
        best, lowest = np.zeros_like(point), np.full(len(members.rows), np.inf)
        for step in range(MOST_STEPS):
            total, slopes, weights = rows.expansion(self.shifts(point[0]))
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
            if ((done := better & (gain < slack + PRECISELY)) | hopeless).all():
                break
            best, lowest = np.where(better, point, best), np.where(better, height, lowest)
            ahead = np.where(better | is_blind, np.nan_to_num(newton), best + (point - best) / 4)
            anew = ~done & ((is_warm & (step == WARM_STEPS)) | (~better & np.isinf(lowest) & ~is_blind))
            point, lowest = np.where(anew, 0.0, np.where(done, point, ahead)), np.where(anew, np.inf, lowest)
        is_found = better & is_peaked & (gain < slack + REACHED)
        memory.effects[..., members.rows] = np.where(is_found, effects, np.nan)
        value = height - gain + elimination.log_determinant / 2 - self.constants(members, rows)
        parts = natural, rows, effects - point[0]
        return Mode(np.where(is_found, value, np.inf), elimination, loadings, effects, newton[1], parts)

    def curvature(self, mode: Mode) -> tuple[Floats, Floats, Floats]:
        """The NLL's gradient with the effects held, its slopes in the effects, and the information."""
        gradient, hessian, mixed = mode.parts[1].curvatures(self.shifts(mode.effects))
        crossed = self.predictor.design.transposed @ mixed.reshape(len(mixed), -1)
        weights = np.broadcast_to(np.eye(len(hessian))[..., None], hessian.shape)
        columns = Columns(crossed.reshape(-1, *mixed.shape[1:]), hessian, weights, len(hessian))
        return (
            gradient,
            columns.crossed,
            self.information(mode, self.covariance_slopes(mode.parts[0]), columns),
        )

    def derivatives(self, members: Members, directions: Array, mode: Mode) -> Derivatives:
        elimination, (natural, rows, last_step) = mode.elimination, mode.parts
        direct, crossed, information = self.curvature(mode)
        widening, skews = rows.widening(self.shifts(mode.effects), elimination.leverages())
        # The slope of half the log determinant in the effects, and what that makes of a pull on them.
        tilt = (self.predictor.design.transposed @ skews)[:, None]
        drift = elimination.solve(tilt)
        in_p = self.covariance_gradients(mode, mode.scores - 2 * (tilt - elimination.products.times(drift)))
        gradient, bend = self.chained(members, directions, natural, in_p)
        gradient += direct + widening - dot(crossed, drift)
        return mode.value + dot(tilt, last_step)[0], gradient, information + bend

    def sampler(self, theta: Floats, batch: Batch) -> Callable[[Floats, Floats], Floats]:
        """The log ratio of the integrand to its normal approximation, (local groups, clusters, draws).

        It takes standard normals, (values, draws, 1), for the local and for the shared z.
        """
        design, mode = self.predictor.design, self.at(theta, batch)
        rows, centre = mode.parts[1], self.shifts(mode.effects)
        terms, (_, slopes, weights) = rows.values(centre)[1], rows.expansion(centre)

        def log_ratios(local: Floats, shared: Floats) -> Floats:
            found, draws = [], self.shifts(mode.elimination.spread(local, shared))
            for moves in np.array_split(draws, -(-draws.shape[1] // self.width), axis=1):
                moved = rows.among(np.zeros(moves.shape[1], int)).values(centre + moves)[1]
                found.append(self.groups @ (terms - moved + moves * (slopes + weights * moves / 2)))
            return np.hstack(found).reshape(-1, design.clusters, draws.shape[1])

        return log_ratios
