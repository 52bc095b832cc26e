"""The profile likelihood of two quantities, on a grid that follows its valley."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from contourpy import contour_generator

from inference.arrays import Floats, Indices
from inference.errors import OutputFailed
from inference.fit.global_fit import FitResult
from inference.fit.local.fitter import Fits, Space
from inference.fit.maximiser import Maximiser
from inference.fit.probes import rise
from inference.fit.uncertainty import uncertainty_of, values_and_slopes
from inference.frequentist.profiles.branches import may_branch, with_branches
from inference.frequentist.profiles.poi import ParameterOfInterest
from inference.frequentist.profiles.profile import Piece, Profile
from inference.likelihood.nll import same
from inference.model.model import Quantity
from inference.numerics.integration.joint import DEPENDENT
from inference.toys.budget import work_limit

# The points along each stretch of the grid, and those of a pass that finds the valley.
FEWEST_POINTS, POINTS, COARSE = 25, 81, 13
# Of the limit on work, for one grid.
WORK_SHARE = 1 / 8
# An open side is drawn out to this many errors.
OPEN_ERRORS = 10
# Rival branches are sought at this many points around a contour.
SEARCHED_POINTS = 8
# The entries of the curvatures of the points that are fitted together, which bound the memory.
CURVATURES_AT_ONCE = 2e6
# The sine of the angle between two slopes that differ only by rounding.
PARALLEL = 1e-13


@dataclass(frozen=True)
class Plane:
    best: FitResult
    pois: tuple[ParameterOfInterest, ParameterOfInterest]
    estimate: Floats
    # For each quantity, where its allowed values end.
    limits: list[tuple[float, ...]]
    # Each (columns, rows). A column has one x, and its own stretch of y.
    x: Floats
    y: Floats
    q: Floats
    thetas: Floats
    # Starts on each rival branch of the conditional maximum.
    maximiser: Maximiser

    def held(self, points: Floats) -> Space:
        return self.pois[1].held(points[:, 1], self.pois[0].held(points[:, 0]))

    def fits(self, points: Floats, starts: Floats | None = None) -> Fits:
        if starts is None:
            distances = self.squared_distances(points)
            distances[~np.isfinite(self.q.ravel())] = np.inf
            starts = self.thetas[:, distances.argmin(axis=0)]
        count = min(math.ceil(len(points) * len(starts) ** 2 / CURVATURES_AT_ONCE), len(points))
        return Fits.joined(
            [
                self.maximiser(self.best.batch, [starts[:, some]], self.held(points[some]), same(len(some)))
                for some in np.array_split(np.arange(len(points)), count)
            ]
        )

    def scaled(self, points: Floats) -> Floats:
        """Coordinates in which the region is roughly round."""
        inside = np.isfinite(self.q)
        covariance = np.cov(self.x[inside] - self.estimate[0], self.y[inside] - self.estimate[1])
        size = np.sqrt(np.diag(covariance))
        return np.linalg.solve(
            np.linalg.cholesky(covariance / np.outer(size, size) + 1e-14 * np.eye(2)),
            ((points - self.estimate) / size).T,
        ).T

    def squared_distances(self, points: Floats) -> Floats:
        """(grid, points)"""
        grid = self.scaled(np.stack([self.x.ravel(), self.y.ravel()], axis=1))
        return np.asarray(((grid[:, None] - self.scaled(points)) ** 2).sum(axis=2))

    def up_to_edges(self) -> "Plane":
        """With each point just past the values that definitions can take moved back to where its fit ended.

        A contour then follows an edge that runs slantwise through the grid.
        """
        inside = np.isfinite(self.q)
        is_beside = inside[:-2, 1:-1] | inside[2:, 1:-1] | inside[1:-1, :-2] | inside[1:-1, 2:]
        # The grid's own border stays, since `is_open` reads it.
        places = np.flatnonzero(np.pad(is_beside, 1) & ~inside)
        if not len(places) or all(poi.quantity.element is not None for poi in self.pois):
            return self
        thetas, (x, y, q) = self.thetas[:, places], (each.copy() for each in (self.x, self.y, self.q))
        reached = [poi.estimates(self.best.batch, same(len(places)), thetas) for poi in self.pois]
        is_near = np.ones(len(places), bool)
        for axis, (grid, new) in enumerate(zip((x, y), reached, strict=True)):
            is_near &= np.abs(new - grid.flat[places]) < np.gradient(grid, axis=axis).flat[places]
        for grid, new in zip((x, y, q), (*reached, np.maximum(2 * rise(self.best, thetas), 0)), strict=True):
            grid.flat[places[is_near]] = new[is_near]
        return replace(self, x=x, y=y, q=q)

    def contours(self, critical: Floats | float) -> list[Floats]:
        """Closed curves around where q is under `critical`: outlines anticlockwise, holes clockwise."""
        excess = np.minimum(np.sqrt(self.q) - np.sqrt(np.maximum(critical, 0)), 1e3)
        generator = contour_generator(self.x.T, self.y.T, excess.T, fill_type="OuterOffset")
        outlines, offsets = cast("tuple[list[Floats], list[Indices]]", generator.filled(-1e3, 0))
        parts = zip(outlines, offsets, strict=True)
        return [curve for outline, cuts in parts for curve in np.split(outline, cuts[1:-1])]

    def along(self, contours: Sequence[Floats], count: int) -> Floats:
        """Points evenly spaced along the contours."""
        points = np.vstack(contours)
        steps = np.concatenate(
            [np.r_[0, np.linalg.norm(np.diff(self.scaled(c), axis=0), axis=1)] for c in contours]
        )
        places = (np.arange(count) + 0.5) / count * steps.sum()
        return np.asarray(points[np.searchsorted(np.cumsum(steps), places)])

    def interpolated(self, anchors: Floats, values: Floats) -> Floats:
        """The anchors' values, spread over the grid by inverse distance (Shepard 1968)."""
        weights = (self.squared_distances(anchors) + 1e-12) ** -2.0
        return np.asarray(weights @ values / weights.sum(axis=1)).reshape(self.x.shape)

    def is_open(self, contours: Sequence[Floats]) -> bool:
        """Whether a contour runs along an edge of the grid that is no limit."""
        points = np.vstack([np.empty((0, 2)), *contours])
        on_x = np.isin(points[:, 0], np.setdiff1d(self.x[[0, -1], 0], self.limits[0]))
        edges = {
            (x, y)
            for side in (0, -1)
            for x, y in zip(self.x[:, side], self.y[:, side], strict=True)
            if y not in self.limits[1]
        }
        return bool(on_x.any()) or any((x, y) in edges for x, y in points)


def area_of(contours: Sequence[Floats]) -> float:
    centred = [curve - curve[0] for curve in contours]
    return abs(sum(float(c[:-1, 0] @ c[1:, 1] - c[1:, 0] @ c[:-1, 1]) for c in centred)) / 2


def ranges_under(profile: Profile, highest: float) -> list[tuple[float, float]]:
    """The stretches of one quantity in which the profile is under `highest`, and a little more."""

    def end(piece: Piece, side: int) -> float:
        edge = profile.edges.get(side, side * math.inf)
        if (outside := piece.outside[side]) is not None:
            return side * min(side * outside, side * edge)
        return edge if math.isfinite(edge) else piece.centre + side * OPEN_ERRORS * profile.error

    profile.scan(highest)
    return [(end(piece, -1), end(piece, 1)) for piece in profile.pieces(highest)]


@np.errstate(all="ignore")
def are_dependent(best: FitResult, quantities: Sequence[Quantity], unit: Floats) -> bool:
    """Whether their slopes are parallel all around the fit. `unit` is the parameters' errors."""
    free = best.space.free & ~best.fitter.likelihood.integer
    steps = np.where(free, np.where(unit > 0, unit, 1.0), 0.0)[:, None]
    thetas = best.theta[:, None] + steps * np.random.default_rng(0).normal(size=(len(free), 8))
    thetas = np.clip(thetas, best.space.lower, best.space.upper)
    slopes = values_and_slopes(best.fitter.likelihood, best.batch, quantities, thetas)[1] * steps
    a, b = slopes / np.linalg.norm(slopes, axis=1, keepdims=True)
    sines = np.linalg.norm(a - (a * b).sum(axis=0) * b, axis=0)
    return bool((sines < PARALLEL).any() and not (sines >= PARALLEL).any())


def plane_of(best: FitResult, quantities: Sequence[Quantity], highest: float) -> Plane:
    uncertainty = uncertainty_of(best)
    if any(q.element is None for q in quantities) and are_dependent(best, quantities, uncertainty.unit):
        raise OutputFailed(DEPENDENT)
    first, second = (Profile(best, quantity, uncertainty) for quantity in quantities)
    estimate, nothing = np.array([first.estimate, second.estimate]), np.empty((0, 0))
    space, positions = second.poi.held(estimate[1], first.poi.held(estimate[0])), first.poi.positions
    maximiser = Maximiser.plain(replace(best.fitter, tolerance=1e-7), space).thorough(
        np.unique(np.c_[first.maximiser.starts, second.maximiser.starts], axis=1),
        positions[space.free[positions]],
    )
    spans, stretches = (ranges_under(profile, highest) for profile in (first, second))
    # The scans have found where a definition's values end.
    limits = [(*profile.poi.limits, *profile.edges.values()) for profile in (first, second)]
    cost = max(first.maximiser.cost(best.batch), maximiser.cost(best.batch))
    side = math.sqrt(WORK_SHARE * work_limit() / cost / len(spans) / len(stretches))
    points = int(np.clip(side, FEWEST_POINTS / min(len(spans), len(stretches), 2), POINTS))
    x = np.unique(np.concatenate([np.linspace(*stretch, points) for stretch in spans]))
    valley = first.fits(x).theta
    floor = second.poi.estimates(best.batch, same(len(x)), valley)
    low, high = np.full(len(x), stretches[0][0]), np.full(len(x), stretches[-1][1])
    floor = np.clip(floor, low, high)
    pois = first.poi, second.poi
    plane = Plane(best, pois, estimate, limits, nothing, nothing, nothing, nothing, maximiser)

    def over(rows: int) -> Plane:
        y = np.linspace(low, high, rows, axis=1)
        columns = x[:, None].repeat(rows, axis=1)
        fits = plane.fits(np.stack([columns.ravel(), y.ravel()], axis=1), valley.repeat(rows, axis=1))
        return replace(
            plane,
            x=columns,
            y=y,
            q=np.maximum(2 * (fits.value - best.value), 0).reshape(y.shape),
            thetas=fits.theta,
        )

    # Each column closes in on its own part of the valley, unless another valley may cross it.
    for _ in range(14 if len(stretches) == 1 and len(second.peaks) == 1 else 0):
        coarse, step = over(COARSE), (high - low) / (COARSE - 1)
        inside = np.where(coarse.q < highest, coarse.y, floor[:, None])
        widths = high - low
        low, high = np.maximum(low, inside.min(axis=1) - step), np.minimum(high, inside.max(axis=1) + step)
        if ((high - low) / widths).max() > 0.5:
            break
    # A little over, so that rounding cannot leave a column just short of a limit.
    widest = 1.001 * (floor - low).max(), 1.001 * (high - floor).max()
    low = np.maximum(floor - widest[0], stretches[0][0])
    high = np.minimum(floor + widest[1], stretches[-1][1])
    found = over(points * len(stretches)).up_to_edges()
    if not may_branch(maximiser, space) or not (contours := found.contours(highest / 2)):
        return found
    around = found.along(contours, SEARCHED_POINTS)
    plane = replace(
        plane, maximiser=with_branches(maximiser, best.batch, found.held(around), found.fits(around))
    )
    return found if plane.maximiser is maximiser else over(points * len(stretches)).up_to_edges()
