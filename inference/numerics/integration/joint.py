"""The joint density of two quantities, from weighted points, on a grid of their own quantiles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from inference.arrays import Floats, Indices, special
from inference.errors import OutputFailed
from inference.numerics.integration.marginal import MarginalDistribution

# For points without noise: the normal score that the grid reaches, and its cells along each axis.
QUADRATURE_GRID = 4.8, 120
# A curved ridge is followed in so many steps, and taken out if under this share of the variance is left.
STEPS, LEFT = 60, 0.2
DEPENDENT = "One quantity determines the other, so the region has no area. Use an `interval`."


@dataclass(frozen=True)
class JointDensity:
    """Weighted points, each in one of the `cells` of a grid with those `edges`.

    The second coordinate is taken from the `ridge`, which keeps areas and takes out a strong dependence.
    """

    edges: tuple[Floats, Floats]
    cells: Indices
    weights: Floats
    effective: float
    ridge: Callable[[Floats], Floats]

    @classmethod
    def of(cls, values: Floats, weights: Floats, effective: float, fineness: float = 1.0) -> "JointDensity":
        x, y = values
        ends = np.array([0.001, 0.999])
        spans = [MarginalDistribution.of(v, weights, effective).quantile(ends) for v in values]
        bulk = (x >= spans[0][0]) & (x <= spans[0][1]) & (y >= spans[1][0]) & (y <= spans[1][1])
        covariance = np.cov(values[:, bulk], aweights=weights[bulk], ddof=0)
        squared = covariance[0, 1] ** 2 / covariance[0, 0] / covariance[1, 1]
        if not squared < 1 - 1e-13:
            raise OutputFailed(DEPENDENT)
        slope, origin = covariance[0, 1] / covariance[0, 0] * (squared > 0.6), spans[0].mean()
        bend = bend_of(x[bulk], (y - slope * (x - origin))[bulk], weights[bulk])

        def ridge(u: Floats) -> Floats:
            return np.asarray(slope * (u - origin) + bend(u))

        reach, count = QUADRATURE_GRID
        if np.isfinite(effective):
            reach, count = -special(np).ndtri(min(1 / effective, 0.01)), int(9 * effective ** (1 / 6))
        shares = special(np).ndtr(np.linspace(-reach, reach, int(fineness * count) + 1))
        edges, places = [], []
        for v in (x, y - ridge(x)):
            marginal = MarginalDistribution.of(v, weights, effective)
            # Each mode gets its own quantiles, so that the flanks that face a gap are resolved too.
            valleys = [0.0, *marginal.valleys(), 1.0]
            own = np.concatenate([a + (b - a) * shares for a, b in pairwise(valleys)])
            edges.append(np.unique(marginal.quantile(own)))
            places.append(np.searchsorted(edges[-1], v))
        cells = np.ravel_multi_index(places, [len(e) + 1 for e in edges])
        return cls((edges[0], edges[1]), cells, weights, effective, ridge)

    def reweighted(self, factors: Floats) -> "JointDensity":
        return replace(self, weights=self.weights * factors)

    @cached_property
    def masses(self) -> Floats:
        shape = [len(e) + 1 for e in self.edges]
        totals = np.bincount(self.cells, self.weights, shape[0] * shape[1]).reshape(shape)
        return np.asarray(totals[1:-1, 1:-1] / self.weights.sum())

    @cached_property
    def density(self) -> Floats:
        """The two marginals and the copula are smoothed apart, so that an edge stays an edge."""
        width = 0.7 if np.isinf(self.effective) else 1.5
        left, right = (smoother(n, width) for n in self.masses.shape)
        rows, columns = self.masses.sum(axis=1) + 1e-300, self.masses.sum(axis=0) + 1e-300
        copula = (left @ self.masses @ right.T) / np.outer(left @ rows, right @ columns)
        parts = zip((left, right), (rows, columns), self.edges, strict=True)
        marginals = [
            np.exp(s @ np.log((m + 1e-12) / np.diff(e))) if width > 1 else m / np.diff(e) for s, m, e in parts
        ]
        return np.asarray(np.nan_to_num(copula) * np.outer(*marginals))

    @cached_property
    def ranked(self) -> tuple[Floats, Floats, Floats]:
        """For the cells from the densest down: the mass so far, the area so far, and the density."""
        order = np.argsort(-self.density, axis=None, kind="stable")
        areas = np.outer(*map(np.diff, self.edges))
        return np.cumsum(self.masses.take(order)), np.cumsum(areas.take(order)), self.density.take(order)

    def area(self, level: float) -> float:
        """The area of the highest-density region. The density only ranks cells, so noise hardly enters."""
        masses, areas, _ = self.ranked
        return float(np.interp(level, masses, areas))

    def contours(self, level: float) -> list[Floats]:
        """Closed lines, as rows of points."""
        from contourpy import contour_generator

        x, y = (np.concatenate([e[:1], (e[1:] + e[:-1]) / 2, e[-1:]]) for e in self.edges)
        masses, _, densities = self.ranked
        threshold = np.interp(level, masses, densities)
        heights = np.log(np.pad(self.density, 1, mode="edge") + 1e-300) - np.log(threshold)
        tracer: Any = contour_generator(x, y, np.maximum(heights.T, -10), fill_type="OuterOffset")
        lines = []
        for points, cuts in zip(*tracer.filled(0, np.inf), strict=True):
            lines += np.split(points, cuts[1:-1])
        # Specks come from noise.
        lines = [line for line in lines if len(line) > min(12, max(map(len, lines)) - 1)]
        return [np.column_stack([u, v + self.ridge(u)]) for u, v in (line.T for line in lines)]


def bend_of(x: Floats, y: Floats, weights: Floats) -> Callable[[Floats], Floats]:
    """The mean of y at each x, if y keeps close to that; and otherwise 0."""
    shares = special(np).ndtr(np.linspace(-3, 3, STEPS))
    steps = np.searchsorted(np.quantile(x, shares, weights=weights, method="inverted_cdf"), x)
    masses, *sums = (np.bincount(steps, weights * v) for v in (1, x, y))
    knots, means = (total[masses > 0] / masses[masses > 0] for total in sums)

    def bend(u: Floats) -> Floats:
        return np.asarray(np.interp(u, knots, means))

    return (
        bend if np.cov(y - bend(x), aweights=weights) < LEFT * np.cov(y, aweights=weights) else np.zeros_like
    )


def smoother(size: int, width: float) -> Floats:
    kernel = np.exp(-0.5 * (np.subtract.outer(np.arange(size), np.arange(size)) / width) ** 2)
    return np.asarray(kernel / kernel.sum(axis=1, keepdims=True))
