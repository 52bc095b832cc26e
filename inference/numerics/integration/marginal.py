"""The distribution of one quantity, from weighted points: quantiles, modes and highest-density sets."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Floats, Indices, special

Pieces = list[tuple[float, float]]
# Beyond this level, the ends of a highest-density interval lie where the bins are too coarse.
FAR_LEVEL = 0.999
# A dip counts if it and both its peaks may each be off by this many of their errors.
DIP_SIGMAS = 2.5


class QuantileBins(NamedTuple):
    """Bins whose edges are quantiles, so that they fit any scale and any tail."""

    shares: Floats
    edges: Floats
    log_density: Floats
    # The uncertainty of each bin's log density.
    noise: Floats


@dataclass(frozen=True)
class MarginalDistribution:
    # Increasing, and the position of each among the points given.
    values: Floats
    order: Indices
    weights: Floats
    # The number of independent draws that the points are worth; infinite for those of a quadrature.
    effective: float
    low: float = -np.inf
    high: float = np.inf

    @classmethod
    def of(
        cls, values: Floats, weights: Floats, effective: float, low: float = -np.inf, high: float = np.inf
    ) -> "MarginalDistribution":
        order = np.argsort(values)
        return cls(values[order], order, weights[order] / weights.sum(), effective, low, high)

    def reweighted(self, factors: Floats) -> "MarginalDistribution":
        """With each weight times its factor. `factors` are in the points' original order, not sorted."""
        weights = self.weights * factors[self.order]
        kept = weights > 0
        return replace(
            self, values=self.values[kept], order=self.order[kept], weights=weights[kept] / weights.sum()
        )

    @cached_property
    def sums(self) -> Floats:
        return np.cumsum(self.weights)

    @cached_property
    def midpoints(self) -> Floats:
        return self.sums - self.weights / 2

    @cached_property
    def is_discrete(self) -> bool:
        """Whole numbers, or so few values that each is an atom."""
        if not np.any(self.values[:: 1 + len(self.values) // 50] % 1) and np.abs(self.values).max() < 1e12:
            return not np.any(self.values % 1)
        return int(np.count_nonzero(np.diff(self.values))) < len(self.values) / 100

    def quantile(self, p: Array) -> Floats:
        if self.is_discrete:
            return np.asarray(self.values.take(np.searchsorted(self.sums, p - 1e-12), mode="clip"))
        return np.asarray(np.interp(p, self.midpoints, self.values))

    def cdf(self, x: Array) -> Floats:
        return np.asarray(np.interp(x, self.values, self.midpoints))

    @cached_property
    def atoms(self) -> tuple[Floats, Floats]:
        """The distinct values, and the mass of each."""
        firsts = np.flatnonzero(np.diff(self.values, prepend=-np.inf))
        return self.values[firsts], np.add.reduceat(self.weights, firsts)

    def histogram(self, first: float = 0.0, last: float = 1.0) -> QuantileBins:
        """The density between those two quantiles, in bins evenly spaced in normal scores.

        For draws, their number grows as the cube root of the ESS (Scott 1979).
        """
        functions, exact = special(np), np.isinf(self.effective)
        draws = self.effective * (last - first)
        # In normal scores: the outermost edge, which leaves about ten draws beyond it, and the bins' width.
        reach = 6.0 if exact else -functions.ndtri(min(10 / draws, 0.2))
        spacing = 0.04 if exact else 2.4 / draws ** (1 / 3)
        inner = functions.ndtr(np.linspace(-reach, reach, int(2 * reach / spacing) + 2))
        inner = first + (last - first) * inner
        # Each bin holds enough points for its width to mean something.
        places = np.searchsorted(self.sums, [first, *inner, last]) // (40 if exact else 5)
        inner = inner[
            (places[1:-1] > places[:-2]) & (places[1:-1] < places[-1] - 1) & (places[1:-1] > places[0] + 1)
        ]
        shares = np.array([first, *inner, last])
        # A chain that stays put repeats a value, which must count as one heavy point and not as a spike.
        values, masses = self.atoms
        sums = np.cumsum(masses)
        edges = np.interp(shares, sums - masses / 2, values)
        with np.errstate(divide="ignore"):
            log_density = np.minimum(np.log(np.diff(shares) / np.diff(edges)), 700)
        points = np.maximum(np.diff(np.searchsorted(self.sums, shares)), 1)
        # A bin's noise is a quadrature's coarseness, or else the relative sampling error of its mass.
        if exact:
            return QuantileBins(shares, edges, log_density, 0.01 + 3 / points**0.75)
        squares = np.diff(np.interp(shares, sums, np.cumsum(masses**2)))
        noise = 1.3 * np.sqrt(np.maximum(np.diff(shares) / self.effective, squares)) / np.diff(shares)
        return QuantileBins(shares, edges, log_density, noise)

    def valleys(self, least: float = 0.0) -> list[float]:
        """The cumulative probability at each dip of the log density that is `least` deeper than noise."""
        bins = self.histogram()

        def within(start: int, stop: int) -> list[float]:
            if stop - start < 3:
                return []
            logs, margin = bins.log_density[start:stop], DIP_SIGMAS * bins.noise[start:stop]
            lower, upper = logs - margin, logs + margin
            # How far each bin lies under the lower of the highest peaks to its left and right.
            depth = np.minimum(np.maximum.accumulate(lower), np.maximum.accumulate(lower[::-1])[::-1]) - upper
            if not depth[k := int(depth.argmax())] > least:
                return []
            # The sparsest place in the bin, which may span a wide gap.
            shares = np.linspace(bins.shares[start + k], bins.shares[start + k + 1], 33)
            sparsest = int(np.diff(self.quantile(shares)).argmax())
            share = float(self.cdf(self.quantile(shares[sparsest : sparsest + 2]).mean()))
            return [*within(start, start + k), share, *within(start + k + 1, stop)]

        return [p for p in within(0, len(bins.noise)) if 1e-5 < p < 1 - 1e-5]

    def highest_density(self, level: float) -> Pieces:
        """The set of that probability with the least length (Hyndman 1996)."""
        if self.is_discrete:
            values, masses = self.atoms
            order = np.argsort(-masses, kind="stable")
            chosen = np.sort(order[: np.searchsorted(np.cumsum(masses[order]), level - 1e-12) + 1])
            ends = np.flatnonzero(
                (np.diff(chosen) > 1) | (np.diff(values[chosen]) > 1) & (np.isinf(self.effective))
            )
            return [(values[run[0]], values[run[-1]]) for run in np.split(chosen, ends + 1)]
        flanks = [self.flanks(first, last) for first, last in pairwise([0.0, *self.valleys(), 1.0])]
        heights = np.sort(np.concatenate([side[0] for both in flanks for side in both]))[::-1]
        above = [np.interp(heights, *right) - np.interp(heights, *left) for left, right in flanks]
        threshold = np.interp(level, np.sum(above, axis=0), heights)
        shares: Pieces = []
        for left, right in flanks:
            start, stop = float(np.interp(threshold, *left)), float(np.interp(threshold, *right))
            if shares and start - shares[-1][1] < 1e-9 < stop - start:
                shares[-1] = (shares[-1][0], stop)
            elif stop - start > 1e-9:
                shares.append((start, stop))
        if len(shares) == 1 and np.isinf(self.effective) and level > FAR_LEVEL:
            # So far out the bins are too coarse, but one piece can be slid to where it is shortest.
            starts = np.linspace(0, 1 - level, 401)
            start = float(starts[np.argmin(self.quantile(starts + level) - self.quantile(starts))])
            shares = [(start, start + level)]
        return [(self.end(start), self.end(stop)) for start, stop in shares]

    def flanks(self, first: float, last: float) -> tuple[tuple[Floats, Floats], tuple[Floats, Floats]]:
        """For each side of one mode, rising log densities and the cumulative probability at each."""
        bins = self.histogram(first, last)
        shares = np.clip(self.cdf((bins.edges[1:] + bins.edges[:-1]) / 2), bins.shares[:-1], bins.shares[1:])
        peak = int(np.argmax(bins.log_density - 2 * bins.noise))
        top = bins.log_density[peak]

        def flank(logs: Floats, places: Floats, end: float) -> tuple[Floats, Floats]:
            # Sorting takes out the wiggles that noise leaves in a flank.
            logs = np.sort(np.minimum(logs, top))
            rising = np.concatenate([[logs[0]], logs]) - 1e-9 * np.arange(len(logs), -1, -1)
            return rising, np.concatenate([[end], places])

        left = flank(bins.log_density[: peak + 1], shares[: peak + 1], first)
        return left, flank(bins.log_density[peak:], shares[peak:][::-1], last)

    def end(self, p: float) -> float:
        """A quantile; at 0 and 1, the quantity's limit if the points come close to it."""
        value = float(self.quantile(p))
        if 1e-12 < p < 1 - 1e-12:
            return value
        limit = self.low if p < 0.5 else self.high
        return limit if abs(value - limit) < 0.1 * np.ptp(self.quantile(np.array([0.05, 0.95]))) else value

    def mode(self) -> float:
        """The maximum of a cubic fitted to the log density near its highest bin."""
        if self.is_discrete:
            values, masses = self.atoms
            return float(values[masses.argmax()])
        parts = [self.histogram(first, last) for first, last in pairwise([0.0, *self.valleys(), 1.0])]
        bins = max(parts, key=lambda part: np.max(part.log_density - 2 * part.noise))
        peak = int(np.argmax(bins.log_density - 2 * bins.noise))
        middles = (bins.edges[1:] + bins.edges[:-1]) / 2
        near = bins.log_density > bins.log_density[peak] - (0.1 if np.isinf(self.effective) else 1.0)
        span = np.ptp(middles[near])
        if near.sum() < 6 or not span:
            return self.end(bins.shares[0 if near[0] else -1]) if near[0] or near[-1] else middles[peak]
        x = (middles[near] - middles[peak]) / span
        cubic = np.polyfit(x, bins.log_density[near], 3, w=1 / bins.noise[near])
        grid = np.linspace(x[0], x[-1], 4001)
        best = int(np.polyval(cubic, grid).argmax())
        if (best == 0 and near[0]) or (best == len(grid) - 1 and near[-1]):
            return self.end(bins.shares[-1 if best else 0])
        return float(middles[peak] + span * grid[best])
