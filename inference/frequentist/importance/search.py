"""The search for the parts of a proposal: parameter values whose toys have statistics at a given level.

Each lies on a ray from the null. There is a ray for each side, direction and searched position.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Floats, Indices
from inference.fit.local.descent import IDLE
from inference.fit.local.fitter import Fitter, Space
from inference.fit.periodic.phases import turn_of
from inference.fit.search.grids import product
from inference.frequentist.importance.invariance import Invariance, invariance_of
from inference.frequentist.importance.mixture import ProposalMixture
from inference.frequentist.statistics.base import LikelihoodRatio, Statistic
from inference.likelihood.values import log_kernel_table, log_kernels_each
from inference.model.build import limited
from inference.model.simulate import Batch, Simulator
from inference.model.waves import waves_and_phases
from inference.toys.budget import affordable

# The numbers of searched positions to try, until neighbours overlap.
GRIDS = (64, 256, 1024)
# The log likelihood by which a signal between positions may beat every part: wanted, and at worst.
CLOSE, TOO_FAR = 4.0, 10.0
# Rays for each freed parameter after the first, and in all.
DIRECTIONS_PER_PARAMETER, MOST_DIRECTIONS = 64, 256
# Toys in each round of moving the ends along their rays, the fewest on one ray, and the most rounds.
TOYS, TOYS_PER_RAY, ROUNDS = 768, 8, 16
# A toy's fit is off by one error in each parameter, so with more than this many it makes a poor part.
FEW_PARAMETERS = 8
# With nuisance parameters a ray has this many copies, whose starts scatter this much more than fits do.
COPIES, OVERDISPERSION = 16, 1.3
# The operations for one round, and the toys that are enough for one median or for a choice of directions.
ROUND_WORK, SAMPLE = 3e7, 128
# The fewest rays at each position. They are the best of twice as many toys' moves.
FEWEST_DIRECTIONS = 6
# A toy whose ratio is under this has not moved, and gives no direction.
LEAST_GAIN = 1e-3
# In sigmas: the first step along a ray if the level is no ratio's, and at most, since rays bend.
USUAL_START, LONGEST_START = 3.0, 8.0
# Median heights, over the level's. Under the first, toys' fits are too noisy to steer by. An end that stays
# under the second is left out.
STEERING_HEIGHT, LEAST_HEIGHT = 0.2, 0.5
# A ray's length is multiplied by height^-power, within these limits. The power grows while steps fall short.
LEAST_GROWTH, MOST_GROWTH = 0.25, 5.0
FIRST_POWER, USUAL_POWER, POWER_GROWTH = 0.5, 0.6, 1.4
# The rounds end once this share of the rays has reached the level: without drift, or with under the second
# share still improving.
SETTLED_SHARE, STALLED_SHARE = 0.9, 0.25
# Stands for an infinite height or drift: any number that is far too large will do.
FAR_OFF = 9.0
# The signals that probe between the positions, and the quantile of their shortfalls that counts.
PROBES, PROBE_QUANTILE = 200, 0.97
# A point outside the model is drawn back this often, each time by this much more of the way to the null.
RETREATS, RETREAT = 20, 0.04


@dataclass(frozen=True)
class TailProposalSearch:
    """From the null at `theta`, through the wider space, to where the statistic is about `level`."""

    fitter: Fitter
    null: Space
    wider: Space
    positions: Indices
    statistic: Statistic
    theta: Floats
    level: float
    rng: np.random.Generator

    def parts(self) -> Floats | None:
        """Columns: the rays' ends. None if there are none, or if a search is too fine for them."""
        for size in GRIDS:
            axes = self.axes(size)
            grid = product(axes)[..., 0] if axes else np.empty((0, 1))
            ends = self.ends(*self.fanned(*self.directions(grid)))
            if not ends.size:
                return None
            if not axes or self.worst_shortfall(ends, axes) < (CLOSE if size < GRIDS[-1] else TOO_FAR):
                return ends
        return None

    @cached_property
    def invariance(self) -> Invariance | None:
        return invariance_of(self.fitter.likelihood, self.statistic, self.theta, self.null, self.rng)

    def mixture(self, thetas: Floats, shares: Floats) -> ProposalMixture:
        return ProposalMixture(self.fitter.likelihood, thetas, shares, self.invariance)

    @cached_property
    def null_toy(self) -> Batch:
        return self.drawn(self.theta[:, None], 1)

    @cached_property
    def cost(self) -> float:
        return self.statistic.cost(self.null_toy)

    @property
    def is_nested_ratio(self) -> bool:
        return isinstance(self.statistic, LikelihoodRatio) and self.statistic.is_nested

    @property
    def is_small(self) -> bool:
        return not len(self.positions) and bool(self.wider.free.sum() <= FEW_PARAMETERS)

    @cached_property
    def base(self) -> float:
        """The statistic's median under the null."""
        return float(np.nanmedian(self.statistic(self.drawn(self.theta[:, None], SAMPLE)).values))

    @cached_property
    def idle(self) -> Indices:
        """The bounded parameters that the null fixes to no effect, as a correlation where a variance is 0."""
        lower, upper = self.wider.lower[:, 0], self.wider.upper[:, 0]
        is_freed = self.wider.free & ~self.null.free & ~self.fitter.likelihood.integer
        freed = np.setdiff1d(np.flatnonzero(is_freed & np.isfinite(upper - lower)), self.positions)
        if not len(freed) or is_freed.sum() < 2:
            return np.empty(0, int)
        thetas = self.theta[:, None].repeat(1 + len(freed), axis=1)
        # No null lies this share of the way along a range by design.
        thetas[freed, 1 + np.arange(len(freed))] = (lower + (upper - lower) / np.e)[freed]
        first, *moved = log_kernel_table(self.fitter.likelihood, self.null_toy, thetas)[:, 0]
        return np.asarray(freed[np.abs(moved - first) < IDLE])

    @property
    def held(self) -> Indices:
        """What stays as it is along a ray."""
        return np.concatenate([self.positions, self.idle])

    def height(self, values: Floats | float) -> Floats:
        """A statistic on a scale that grows in step with the distance from the null."""
        if self.is_nested_ratio:
            return np.asarray(np.sqrt(np.maximum(values, 0)))
        return np.asarray(np.maximum(np.asarray(values) - self.base, 0))

    def fitted(self, toys: Batch, starts: Floats) -> Floats:
        """Columns: each toy's fit in the wider space, or its start if that fails."""
        fits = self.fitter.fit(toys, starts, self.wider)
        return np.where(fits.converged, fits.theta, starts)

    def drawn(self, thetas: Floats, each: int) -> Batch:
        at = thetas[:, 0] if thetas.shape[1] == 1 else thetas.T.repeat(each, axis=0)
        toys = Simulator(self.fitter.likelihood.model, at).draw(self.rng, thetas.shape[1] * each)
        return self.invariance.moved(toys, self.rng) if self.invariance else toys

    @cached_property
    def turns(self) -> dict[int, tuple[float, float]]:
        """The ends of one turn of each phase, which is all of its range."""
        null, size = self.fitter.likelihood.model, len(self.theta)
        ends = zip((self.wider.lower, self.wider.upper), (null.lower, null.upper), strict=True)
        model, found = limited(null, *(np.r_[wide[:, 0], own[size:]] for wide, own in ends)), {}
        for phase in waves_and_phases(model, self.theta, model.data)[1]:
            (first,), (length,) = turn_of(phase, model, self.theta[:, None], model.data, self.wider)
            found[phase.element] = first, first + length
        return found

    def axes(self, size: int) -> list[Floats]:
        """For each searched position: its values in a grid of about that many points."""
        axes = []
        for element in self.positions:
            low, high = self.wider.lower[element, 0], self.wider.upper[element, 0]
            if np.isinf(high - low):
                low, high = self.turns.get(element, (low, high))
            count = max(2, round(size ** (1 / len(self.positions))))
            if not self.fitter.likelihood.integer[element]:
                axes.append(np.linspace(low, high, count))
            elif high - low < GRIDS[-1] and len(self.positions) == 1:
                axes.append(np.arange(low, high + 1))
            else:
                axes.append(np.unique(np.round(np.linspace(low, high, count))))
        return axes

    def gains(self, toys: Batch, starts: Floats, held: Indices) -> tuple[Floats, Floats, Floats]:
        """Each toy's ratio with those elements held, its free fit less its null fit, and its null NLL."""
        null = self.fitter.fit(toys, self.theta[:, None], self.null)
        wider = self.fitter.fit(toys, starts, self.wider.holding(held, starts[held]))
        moves = np.nan_to_num(wider.theta - null.theta)
        moves[held] = 0.0
        return np.nan_to_num(2 * (null.value - wider.value), posinf=0.0, neginf=0.0), moves, null.value

    def directions(self, grid: Floats) -> tuple[Floats, Floats]:
        """Where the rays start, and the moves from there that null toys make to gain one sigma."""
        points = grid.shape[1]
        freed = int((self.wider.free & ~self.null.free).sum()) - len(self.positions)
        wanted = max(
            FEWEST_DIRECTIONS, min(DIRECTIONS_PER_PARAMETER * (freed - 1), MOST_DIRECTIONS) // points
        )
        tries = max(SAMPLE // points, 2 * wanted)
        origins = self.theta[:, None].repeat(points * tries, axis=1)
        origins[self.positions] = grid.repeat(tries, axis=1)
        gains, moves, _ = self.gains(self.drawn(self.theta[:, None], points * tries), origins, self.positions)
        origins[self.idle] += moves[self.idle]
        moves[self.idle] = 0.0
        # Each row has one position's toys, the greatest gain first.
        ranked = np.argsort(-gains.reshape(points, tries), kind="stable") + tries * np.arange(points)[:, None]
        chosen = ranked[:, :wanted].ravel() if freed > 1 else self.both_sides(ranked, moves)
        chosen = chosen[gains[chosen] > LEAST_GAIN]
        return origins[:, chosen], moves[:, chosen] / np.sqrt(gains[chosen])

    def both_sides(self, ranked: Indices, moves: Floats) -> Indices:
        """The first toy of each row, and the first that moves the other way."""
        fixed = ~self.null.free & moves.any(axis=1)
        telling = moves[fixed if fixed.any() else moves.any(axis=1)]
        scaled = (telling / np.abs(telling).max(axis=1, keepdims=True))[:, ranked]
        is_opposed = (scaled * scaled[..., :1]).sum(axis=0) < 0
        return np.union1d(ranked[:, 0], ranked[np.arange(len(ranked)), is_opposed.argmax(axis=1)])

    def fanned(self, origins: Floats, directions: Floats) -> tuple[Floats, Floats]:
        """Adds copies of each ray that start at null toys' fits, as the tail is as wide as these scatter."""
        if self.invariance or not (self.is_small and self.null.free.any() and 0 < origins.shape[1] <= 2):
            return origins, directions
        start = self.theta[:, None]
        fits = self.fitter.fit(self.drawn(start, origins.shape[1] * (COPIES - 2)), start, self.null)
        starts = np.where(fits.converged, start + OVERDISPERSION * (fits.theta - start), start)
        starts = self.allowed(self.damped(starts, start, start))
        return np.hstack([origins, origins, starts]), np.tile(directions, COPIES)

    def ends(self, origins: Floats, directions: Floats) -> Floats:
        """Goes along each ray until half of its toys reach the level. Those that cannot are left out."""
        if not directions.size:
            return directions
        # A ratio's rays bend, to keep their toys' null fits at the origin. Other statistics try both ways.
        bends = np.ones(origins.shape[1], bool)
        if not self.is_nested_ratio:
            origins, directions, bends = np.tile(origins, 2), np.tile(directions, 2), np.r_[bends, ~bends]
        sigmas = max(float(self.height(self.level)), 1.0) if self.is_nested_ratio else USUAL_START
        each = affordable(min(TOYS, ROUND_WORK / self.cost), len(bends), TOYS_PER_RAY, SAMPLE)
        first = origins + directions * min(sigmas, LONGEST_START)
        thetas = best = self.allowed(self.damped(first, origins, origins))
        least, power = np.full(len(bends), np.inf), np.full(len(bends), FIRST_POWER)
        for taken in range(ROUNDS):
            heights, fitted, drift = self.probe(thetas, origins, each)
            reached = np.median(heights, axis=1)
            # A third of the heights' spread, and two errors of their median, each 1.25 / sqrt(n) of that.
            spread = np.clip(np.median(heights.std(axis=1)), 1e-3, 2 / sigmas)
            tolerance = (0.3 + 2.8 / np.sqrt(each)) * spread
            miss = np.where(reached > LEAST_HEIGHT, np.hypot((reached - 1) / tolerance, drift), np.inf)
            # Toys that scatter more than the null's keep some drift, wherever their ray ends.
            is_stalled = np.mean(miss < least) < STALLED_SHARE and taken >= ROUNDS // 4
            best, least = np.where(miss < least, thetas, best), np.minimum(miss, least)
            if taken and np.mean((least < 1) | (is_stalled & (abs(reached - 1) < tolerance))) > SETTLED_SHARE:
                break
            # A statistic may grow as slowly as a logarithm, so steps lengthen while they fall short.
            power = np.where(reached < 1 - tolerance, POWER_GROWTH * power, USUAL_POWER)
            moves = np.where(bends & (reached > STEERING_HEIGHT), fitted, thetas - origins)
            growth = np.clip(reached**-power, LEAST_GROWTH, MOST_GROWTH)
            thetas = self.allowed(self.damped(origins + moves * growth, thetas, origins))
        return best[:, np.isfinite(least)]

    def damped(self, wanted: Floats, last: Floats, origins: Floats) -> Floats:
        """The step from `last` to `wanted`, cut short near a limit, where the tail may lie.

        It goes at most three quarters of the way to a limit and, once near it, leaves it as slowly.
        """
        for limit, inward in ((self.wider.lower, 1), (self.wider.upper, -1)):
            room, new, first = (inward * (thetas - limit) for thetas in (last, wanted, origins))
            new = np.clip(new, room / 4, np.where((room > 0) & (room < first / 10), 2.5 * room, np.inf))
            wanted = np.where(np.isfinite(limit), limit + inward * new, wanted)
        wanted[self.held] = last[self.held]
        return wanted

    def probe(self, thetas: Floats, origins: Floats, each: int) -> tuple[Floats, Floats, Floats]:
        """Draws `each` toys at every column of thetas, to see whether it is a good end for its ray.

        Gives (rays, toys): each statistic's height as a share of the level's; (parameters, rays): the median
        step from a toy's null fit to its free one; and (rays,): how far those null fits are from the origin.
        """
        toys, drift = self.drawn(thetas, each), np.zeros(thetas.shape[1])
        values, moves, null = self.gains(toys, thetas.repeat(each, axis=1), self.held)
        # So far out, a search finds the position at which the toy was drawn.
        if not (self.is_nested_ratio and len(self.positions)):
            values = self.statistic(toys).values
        if self.is_nested_ratio and self.is_small and self.null.free.any():
            # In log likelihood, less what a fit gains by chance.
            gain = -null - log_kernels_each(self.fitter.likelihood, toys, origins.repeat(each, axis=1))
            drift = np.nan_to_num(np.median(gain.reshape(-1, each), axis=1), nan=FAR_OFF, posinf=FAR_OFF)
            drift = 2 * np.maximum(drift - (self.null.free.sum() - 0.5) / 2, 0)
        heights = np.nan_to_num(self.height(values) / self.height(self.level), posinf=FAR_OFF)
        return heights.reshape(-1, each), np.median(moves.reshape(len(moves), -1, each), axis=2), drift

    def worst_shortfall(self, ends: Floats, axes: list[Floats]) -> float:
        """How much better than any of the ends a signal between their positions fits its own toys."""
        probes = ends[:, self.rng.integers(ends.shape[1], size=PROBES)]
        steps = np.array([np.diff(axis).max(initial=0.0) for axis in axes])[:, None]
        probes[self.positions] += steps * self.rng.uniform(-0.5, 0.5, (len(axes), probes.shape[1]))
        probes, likelihood = self.allowed(probes), self.fitter.likelihood
        toys = self.drawn(probes, 1)
        own, others = log_kernels_each(likelihood, toys, probes), log_kernel_table(likelihood, toys, ends)
        return float(np.quantile(own - others.max(axis=0), PROBE_QUANTILE, method="lower"))

    def allowed(self, thetas: Floats) -> Floats:
        """The columns, drawn back towards the null where they would leave the model."""
        likelihood = self.fitter.likelihood
        thetas = np.clip(thetas, self.wider.lower, self.wider.upper)
        home = self.theta[:, None].repeat(thetas.shape[1], axis=1)
        home[self.held] = thetas[self.held]
        for attempt in range(1, RETREATS + 1):
            whole = np.where(likelihood.integer[:, None], np.round(thetas), thetas)
            if not (outside := np.isinf(log_kernel_table(likelihood, self.null_toy, whole)[:, 0])).any():
                return whole
            thetas = np.where(outside, home + (1 - RETREAT * attempt) * (thetas - home), thetas)
        return np.where(outside, self.theta[:, None], whole)
