"""The profile likelihood of one quantity on one data set, followed outward from each maximum."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.fit.global_fit import FitResult
from inference.fit.local.fitter import FINE_TOLERANCE, Fits, Fitter
from inference.fit.maximiser import Maximiser
from inference.fit.probes import on_limits
from inference.fit.probes import rise as fall_at
from inference.fit.search.grids import ALL_VALUES
from inference.fit.uncertainty import Uncertainty, values_and_slopes
from inference.frequentist.profiles.branches import with_branches
from inference.frequentist.profiles.poi import ParameterOfInterest
from inference.likelihood.nll import same
from inference.model.model import Quantity

MOST_STEPS = 150
# Rises of the profile's root in one step, in sigmas. Over the first, the step is retaken shorter. Under the
# second, steps grow. Under the third, the profile is level.
STEEP, GENTLE, LEVEL = 1.6, 0.3, 0.01
# Rival branches are sought at this many points of a scan, which is repeated at most this often for them.
SEARCHED_POINTS, MOST_RESCANS = 4, 3
# A profile still low, and level, this many times further out than it began is taken to stay low.
ENDLESS = 1e30
# So is one that has risen and levelled off this far out, or that is level this far along a flat direction.
# Much further out, its fits would be lost to rounding.
LEVELLED, FLAT = 1e3, 1e7
# A nuisance parameter this many times larger than its best fit and the value held has run off.
RUN_OFF = 1e4
# Two fits that stop within this share of the way from the peak have met the same edge.
AT_WALL = 1e-8
ROUNDING = 1e-14


@dataclass(frozen=True)
class Piece:
    """A stretch within a threshold: its lowest point, and on each side the last points within and past it."""

    centre: float
    inside: dict[int, float]
    outside: dict[int, float | None]

    def through(self, last: "Piece", centre: float) -> "Piece":
        """One piece from the start of this one to the end of that."""
        return Piece(
            centre, {-1: self.inside[-1], 1: last.inside[1]}, {-1: self.outside[-1], 1: last.outside[1]}
        )


@dataclass
class Profile:
    best: FitResult
    quantity: Quantity
    uncertainty: Uncertainty | None = None
    known: dict[float, Fits] = field(default_factory=dict)
    # On each side that the scan followed to its end: the last value, or an infinity.
    edges: dict[int, float] = field(default_factory=dict)
    # How far up the scan went.
    highest: float = 0.0
    has_stalled: bool = False

    def __post_init__(self) -> None:
        best = self.best
        self.poi = ParameterOfInterest(best.fitter, best.space, self.quantity)
        modes = best.modes
        values, slopes = values_and_slopes(best.fitter.likelihood, best.batch, [self.quantity], modes.theta)
        if not np.isfinite(at_best := values[0, 0]):
            # As s / b is where b is fitted as zero. The profile is then followed from just beside the fit.
            self.edges = {side: side * math.inf for side in (-1, 1) if side * at_best > 0}
            modes = replace(modes.pick(np.zeros(1, int)), theta=off_limits(best)[:, None])
            values, slopes = values_and_slopes(
                best.fitter.likelihood, best.batch, [self.quantity], modes.theta
            )
        if not np.isfinite(values[0, 0]):
            raise OutputFailed(f"`{self.quantity.name}` is undefined at the best fit, so it has no interval.")
        finite = np.flatnonzero(np.isfinite(values[0]))
        self.peaks, self.slope = [float(value) for value in values[0, finite]], slopes[0, :, 0]
        self.estimate = self.peaks[0]
        if self.is_undetermined and (nearer := nearer_on_plateau(best)) is not None:
            self.best = nearer
            self.__post_init__()
            return
        self.known |= {float(values[0, mode]): modes.pick(np.array([mode])) for mode in finite[::-1]}

    @cached_property
    def maximiser(self) -> Maximiser:
        poi, modes = self.poi, self.best.modes.theta
        plain = Maximiser.plain(replace(poi.fitter, tolerance=FINE_TOLERANCE), poi.space)
        positions = poi.positions[poi.positions != self.quantity.element]
        return plain.thorough(modes if modes.shape[1] > 1 else modes[:, :0], positions)

    @cached_property
    def is_undetermined(self) -> bool:
        return self.uncertainty is not None and bool(self.uncertainty.undetermined(self.slope[None])[0])

    @cached_property
    def error(self) -> float:
        """The estimate's error. If the curvature gives none, any size will do: the scan adapts its steps."""
        error = 0.0
        if self.uncertainty is not None and not self.is_undetermined:
            error = float(np.linalg.norm(self.slope @ self.uncertainty.factor))
            if not error and self.quantity.element is not None:
                error = float(self.uncertainty.unit[self.quantity.element])
            # With a parameter on its limit, a definition may be left with only rounding for a slope.
            if self.uncertainty.at_limit.any() and error < ROUNDING * abs(self.estimate):
                error = 0.0
        return error if 0 < error < math.inf else 0.1 * abs(self.estimate) or 1.0

    def fits(self, values: Floats) -> Fits:
        return Fits.joined(self.each_fit(values.tolist()))

    def each_fit(self, values: list[float]) -> list[Fits]:
        """Those that are not known yet are made as one batch."""
        if new := [float(x) for x in dict.fromkeys(values) if x not in self.known]:
            held = np.array(new)
            fits = self.maximiser(self.best.batch, self.starts(held), self.poi.held(held), same(len(new)))
            self.known |= {x: fits.pick(np.array([i])) if new[1:] else fits for i, x in enumerate(new)}
        return [self.known[x] for x in values]

    def starts(self, values: Floats) -> list[Floats]:
        """The nearest fit so far, and the line through the nearest two."""
        xs = np.array([x for x, fit in self.known.items() if math.isfinite(fit.value[0])])
        closest = xs[np.abs(xs[:, None] - values).argsort(axis=0, kind="stable")[:2]]
        nearest, *others = (np.concatenate([self.known[x].theta for x in row], 1) for row in closest.tolist())
        if len(xs) == 1:
            return [nearest]
        share = (values - closest[0]) / (closest[1] - closest[0])
        share = share if math.isfinite(share.sum()) else np.nan_to_num(share)
        second, kept = others[0], self.best.fitter.likelihood.integer[:, None]
        line = np.where(kept, nearest, nearest + share * (second - nearest))
        if self.is_undetermined:
            # A parameter that has run off along a plateau stopped anywhere, so its line may lead back.
            further = np.where(np.abs(nearest) > np.abs(second), nearest, second)
            has_run_off = np.abs(further) > RUN_OFF * (np.abs(self.best.theta)[:, None] + np.abs(values))
            line = np.where(has_run_off, further, line)
        return [line] if np.abs(share).max() <= 1 and len(self.peaks) == 1 else [line, nearest]

    def q(self, values: Floats | float) -> Floats:
        """Twice the fall in log likelihood."""
        fits, lowest = self.each_fit(np.atleast_1d(values).tolist()), self.best.value
        return np.maximum([2 * (float(fit.value[0]) - lowest) for fit in fits], 0.0)

    def signed(self, values: Floats | float, outward: int) -> Floats:
        """`q`, but negative on the side of the estimate opposite to `outward`, if that is not 0."""
        return np.where(outward * (np.asarray(values) - self.estimate) < 0, -1, 1) * self.q(values)

    def theta(self, value: float) -> Floats:
        return self.fits(np.array([value])).theta[:, 0]

    def scan(self, highest: float) -> None:
        """Follows the profile until it passes `highest` on each side of each maximum."""
        for _ in range(MOST_RESCANS):
            self.follow(highest)
            if not self.found_branch():
                return
        self.follow(highest)

    def settle(self, values: Floats) -> None:
        """Fits at those values alone, each on its highest branch."""
        self.highest = math.inf
        for _ in range(MOST_RESCANS):
            self.fits(values)
            if not self.found_branch(is_scan=False):
                return

    def found_branch(self, is_scan: bool = True) -> bool:
        """Looks for rival conditional maxima along the scan. If there are any, it must be done again."""
        xs, qs = self.points()
        near = xs[(qs < 4 * self.highest) & (xs != self.estimate)]
        if not len(near):
            return False
        near = np.unique(near[np.linspace(0, len(near) - 1, SEARCHED_POINTS).round().astype(int)])
        wider = with_branches(self.maximiser, self.best.batch, self.poi.held(near), self.fits(near), is_scan)
        if wider is self.maximiser:
            return False
        self.maximiser, self.known = wider, {x: self.known[x] for x in self.peaks}
        self.edges = {side: edge for side, edge in self.edges.items() if math.isinf(edge)}
        return True

    @property
    def anchors(self) -> Floats:
        """Columns: the best fit, then a point on each rival maximum or branch."""
        rivals, modes = self.maximiser.starts, self.best.modes.theta
        return modes if rivals.shape == modes.shape else np.c_[self.best.theta, rivals]

    def follow(self, highest: float) -> None:
        self.highest, (low, high) = highest, self.poi.limits
        if self.poi.is_integer and high - low < ALL_VALUES:
            self.fits(np.arange(low, high + 1))
            self.edges = {-1: low, 1: high}
            return
        for peak in self.peaks:
            for direction, limit in ((-1, low), (1, high)):
                if not math.isinf(self.edges.get(direction, 0.0)):
                    self.walk(peak, direction, limit, math.sqrt(highest))
        if self.quantity.element is None and len(self.edges) == 1:
            ((direction, edge),) = self.edges.items()
            if math.isinf(edge) and math.isinf(low):
                self.wrap_round(direction, math.sqrt(highest))
            elif self.poi.is_angle:
                self.go_round(direction, math.sqrt(highest))

    def go_round(self, direction: int, highest: float) -> None:
        """An angle's profile that stays low up to one end comes back from the other."""
        end = self.furthest(direction)
        inner = self.fits(np.array([end - direction * 0.1 * min(self.error, 1)])).theta[:, 0]
        x, beyond = -direction * math.pi, 2 * self.theta(end) - inner
        fit = self.maximiser(self.best.batch, [beyond[:, None]], self.poi.held(x))
        if fit.converged[0] and 2 * (fit.value[0] - self.best.value) < highest**2:
            wall, self.known[x] = self.furthest(-direction), fit
            self.walk(x, direction, wall, highest)
            self.edges = {-1: -math.pi, 1: math.pi}

    def wrap_round(self, direction: int, highest: float) -> None:
        """A ratio's profile that stays low out to one infinity comes back from the other (Fieller 1954)."""
        xs, _ = self.points()
        distance = 30 * (abs(self.estimate) + self.error)
        near = float(xs[np.abs(xs - self.estimate - direction * distance).argmin()])
        # The fits are smooth in the ratio's reciprocal.
        mirrored, x = 2 * self.theta(self.furthest(direction)) - self.theta(near), 2 * self.estimate - near
        wall = self.furthest(-direction)
        if direction * (wall - x) <= 0:
            return
        fit = self.maximiser(self.best.batch, [mirrored[:, None]], self.poi.held(x))
        if fit.converged[0] and 2 * (fit.value[0] - self.best.value) < highest**2:
            self.known[x] = fit
            self.maximiser = replace(self.maximiser, starts=np.hstack([self.maximiser.starts, fit.theta]))
            self.walk(x, direction, wall, highest)
            if math.isinf(self.q(further := x - 30 * direction * distance)[0]):
                del self.known[further]
            self.edges = {-1: -math.inf, 1: math.inf}

    def walk(self, x: float, direction: int, limit: float, highest: float) -> None:
        """Steps until the root of the profile passes `highest`, or else notes the edge on that side."""
        step, growth, size = 0.9 * self.error, 3.0, abs(x) + self.error
        is_concave = self.quantity.element is not None and self.best.fitter.likelihood.has_one_maximum
        here, origin, is_integer = math.sqrt(self.q(x)[0]), x, self.poi.is_integer
        rise, wall = 0.0, math.nan
        for _ in range(MOST_STEPS):
            if here > highest:
                return
            if x == limit or (abs(x) > ENDLESS * size and rise < LEVEL):
                self.edges[direction] = limit
                return
            step = math.ceil(step) if is_integer else step
            ahead = min(x + step, limit) if direction > 0 else max(x - step, limit)
            there, step, gone = math.sqrt(self.q(ahead)[0]), abs(ahead - x), abs(x - origin)
            # No shorter step can be told from rounding.
            smallest = 1 if is_integer else 1e-9 * gone + 4e-16 * abs(x) + 1e-60 * size
            if math.isinf(there) and self.quantity.element is None:
                # A fit that cannot reach a value is slow, but it ends on the nearest that it can.
                earlier, wall = wall, self.attained(ahead)
                if abs(wall - x) + abs(earlier - x) <= AT_WALL * gone:
                    self.edges[direction] = wall
                    return
                if smallest < (gap := direction * (wall - x)) < 0.9 * step:
                    step = gap * (1 - AT_WALL / 10)
                    continue
            if (is_steep := there - here > max(STEEP, 0.4 * highest)) and step > smallest:
                if math.isfinite(there) and ahead not in self.peaks:
                    # A fit from so far away may have stalled, and would then mislead the starts of others.
                    del self.known[float(ahead)]
                step, growth = step / (4 if math.isinf(there) else min(2 * (there - here), 1e3)), 2.0
                continue
            if math.isinf(there):
                x = self.close_in(x, limit, highest) if ahead == limit and not is_integer else x
                if self.q(x)[0] <= highest**2:
                    self.edges[direction] = self.attained(x)
                return
            # A concave log likelihood has no jumps, so there a fit has stalled.
            self.has_stalled |= is_steep and not is_integer and is_concave
            rise, x, here = abs(there - here), ahead, there
            far = LEVELLED if here > 0.1 else FLAT if self.is_undetermined else ENDLESS
            has_levelled = rise < LEVEL and step > gone and gone + step > far * size
            if has_levelled and math.isinf(limit) and here <= highest:
                self.edges[direction] = limit
                return
            if rise < GENTLE:
                step = step * growth
                growth = min(growth * 2, 30 if here > 0.1 or self.is_undetermined else 1e4)
            else:
                step, growth = step * max(1, highest / 5), 3.0

    def close_in(self, x: float, limit: float, highest: float) -> float:
        """Nears an impossible limit a decade at a time, while the profile rises. Returns the last value."""
        for _ in range(MOST_STEPS):
            here, there = np.sqrt(self.q(np.array([x, ahead := limit + (x - limit) / 10])))
            if here > highest or not LEVEL < there - here < math.inf:
                break
            x = ahead
        return x

    def attained(self, x: float) -> float:
        """The quantity's value in the fit that holds it at x. A definition may just miss it, at an edge."""
        value = float(self.poi.estimates(self.best.batch, same(1), self.theta(x)[:, None])[0])
        return value if math.isfinite(value) else x

    def furthest(self, side: int) -> float:
        return side * max(side * x for x in self.known)

    def is_level(self, side: int) -> bool:
        """Whether every value on that side of the estimate, without end, fits as well as it does."""
        xs, qs = self.points()
        return math.isinf(self.edges.get(side, 0.0)) and bool(
            (qs[side * xs > side * self.estimate] < 1e-4).all()
        )

    def points(self) -> tuple[Floats, Floats]:
        xs = np.array(sorted(self.known))
        return xs, self.q(xs)

    def pieces(self, threshold: float) -> list[Piece]:
        xs, qs = self.points()
        inside = np.r_[False, qs <= max(threshold, 1e-9), False]
        cuts = np.flatnonzero(inside[1:] != inside[:-1])
        found = []
        for first, stop in list(pairwise(cuts))[::2]:
            outside = {
                -1: float(xs[first - 1]) if first else None,
                1: float(xs[stop]) if stop < len(xs) else None,
            }
            centre = float(xs[first + qs[first:stop].argmin()])
            found.append(Piece(centre, {-1: float(xs[first]), 1: float(xs[stop - 1])}, outside))
        return found

    def near(self, sigmas: float, piece: Piece, side: int) -> float:
        """Where the profile's root reaches `sigmas` at one end of a piece, by inverse quadratic interpolation
        through the two points around that end and the one before. Without those, the last point inside.
        """
        inside, outside = piece.inside[side], piece.outside[side]
        before = [x for x in self.known if side * x < side * inside]
        if outside is None or not before or self.poi.is_integer:
            return inside
        last = max(before, key=lambda x: side * x)
        a, b, c = np.sqrt(self.q(np.array([last, inside, outside]))).tolist()
        if not a < b <= sigmas <= c < math.inf or b == c:
            return inside
        slope = (outside - inside) / (c - b)
        bend = (slope - (inside - last) / (b - a)) / (c - a)
        return sorted((inside, inside + (sigmas - b) * (slope + bend * (sigmas - c)), outside))[1]

    @property
    def unsettled(self) -> bool:
        """Whether a fit that matters did not converge."""
        near = (fit for fit in self.known.values() if fit.value[0] < self.best.value + 8)
        return self.has_stalled or not all(fit.converged[0] for fit in near)

    def higher_maximum(self) -> Floats | None:
        lowest = min(self.known.values(), key=lambda fit: fit.value[0])
        return lowest.theta if lowest.converged[0] and lowest.value[0] < self.best.value - 1e-3 else None


def nearer_on_plateau(best: FitResult) -> FitResult | None:
    """As good a fit at far smaller values, if the search went so far that steps are lost to rounding."""
    likelihood = best.fitter.likelihood
    fitter = Fitter(likelihood, 1e-9)
    fits = fitter.fit(best.batch, likelihood.model.example[: likelihood.size, None], best.space, steps=60)
    if not (fits.value[0] < best.value + 1e-5 and 100 * np.abs(fits.theta).max() < np.abs(best.theta).max()):
        return None
    fits.converged[:] = True
    return replace(best, fitter=replace(fitter, tolerance=best.fitter.tolerance), modes=fits)


def off_limits(best: FitResult) -> Floats:
    """The best fit, moved off its limits by a step that costs next to no likelihood."""
    theta, lower, upper = best.theta, best.space.lower[:, 0], best.space.upper[:, 0]
    inward = np.where(theta - lower < upper - theta, 1.0, -1.0) * (best.space.free & on_limits(best))
    moved = theta[:, None] + inward[:, None] * 10.0 ** np.arange(30, -60, -1)
    moved = np.clip(moved, lower[:, None], upper[:, None])
    return np.asarray(moved[:, (fall_at(best, moved) < 0.01).argmax()])
