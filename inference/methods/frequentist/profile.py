"""The profile likelihood of one quantity on one data set, followed outward from each maximum."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from inference.arrays import Floats
from inference.methods.fitting.best import Best
from inference.methods.fitting.fitter import FINE_TOLERANCE, Fits
from inference.methods.fitting.maximiser import Maximiser
from inference.methods.fitting.scan import ALL_VALUES
from inference.methods.fitting.surface import same
from inference.methods.fitting.uncertainty import Uncertainty, values_and_slopes
from inference.methods.frequentist.family import Family
from inference.model.model import Quantity

MOST_STEPS = 150
# A profile still low this many times further out than it began is taken to stay low.
ENDLESS = 1e30


@dataclass(frozen=True)
class Piece:
    """A stretch within a threshold: its lowest point, and on each side the last points within and past it."""

    centre: float
    inside: dict[int, float]
    outside: dict[int, float | None]


@dataclass
class Profile:
    best: Best
    quantity: Quantity
    uncertainty: Uncertainty | None = None
    known: dict[float, Fits] = field(default_factory=dict)
    # On each side that the scan followed to its end: the last value, or an infinity.
    edges: dict[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        best = self.best
        self.family = Family(best.fitter, best.space, self.quantity)
        values, slopes = values_and_slopes(
            best.fitter.likelihood, best.batch, [self.quantity], best.modes.theta
        )
        self.peaks, self.slope = [float(value) for value in values[0]], slopes[0, :, 0]
        self.estimate = self.peaks[0]
        for mode in reversed(range(len(self.peaks))):
            self.known[self.peaks[mode]] = best.modes.pick(np.array([mode]))

    @cached_property
    def maximiser(self) -> Maximiser:
        family, modes = self.family, self.best.modes.theta
        plain = Maximiser.plain(replace(family.fitter, tolerance=FINE_TOLERANCE), family.space)
        positions = family.positions[family.positions != self.quantity.element]
        return plain.thorough(modes if modes.shape[1] > 1 else modes[:, :0], positions)

    @cached_property
    def error(self) -> float:
        """Where the curvature gives none, any size will do: the scan adapts its steps."""
        error = (
            0.0 if self.uncertainty is None else float(np.linalg.norm(self.slope @ self.uncertainty.factor))
        )
        if self.uncertainty is not None and not error and (element := self.quantity.element) is not None:
            error = float(self.uncertainty.unit[element])
        runaway = self.uncertainty is not None and self.uncertainty.undetermined(self.slope[None])[0]
        return error if 0 < error < math.inf and not runaway else 0.1 * abs(self.estimate) or 1.0

    def fits(self, values: Floats) -> Fits:
        if len(new := np.array([x for x in dict.fromkeys(map(float, values)) if x not in self.known])):
            fits = self.maximiser(self.best.batch, self.starts(new), self.family.held(new), same(len(new)))
            self.known |= {float(x): fits.pick(np.array([i])) for i, x in enumerate(new)}
        return Fits.joined([self.known[float(x)] for x in values])

    def starts(self, values: Floats) -> list[Floats]:
        """The nearest fit so far, and the line through the nearest two."""
        usable = [x for x, fit in self.known.items() if np.isfinite(fit.value[0])]
        xs, thetas = np.array(usable), np.hstack([self.known[x].theta for x in usable])
        order = np.argsort(np.abs(xs[:, None] - values), axis=0, kind="stable")
        nearest = thetas[:, order[0]]
        if len(xs) == 1:
            return [nearest]
        share = np.nan_to_num((values - xs[order[0]]) / (xs[order[1]] - xs[order[0]]))
        line = np.where(
            self.best.fitter.likelihood.integer[:, None],
            nearest,
            nearest + share * (thetas[:, order[1]] - nearest),
        )
        return [line] if np.abs(share).max() <= 1 and len(self.peaks) == 1 else [line, nearest]

    def q(self, values: Floats | float) -> Floats:
        """Twice the fall in log likelihood."""
        return np.maximum(2 * (self.fits(np.atleast_1d(values)).value - self.best.value), 0.0)

    def signed(self, values: Floats | float, outward: int) -> Floats:
        """The same, but negative on the side of the estimate opposite to `outward`, if that is not 0."""
        return np.where(outward * (np.asarray(values) - self.estimate) < 0, -1, 1) * self.q(values)

    def theta(self, value: float) -> Floats:
        return self.fits(np.array([value])).theta[:, 0]

    def scan(self, highest: float) -> None:
        """Follows the profile until it passes `highest` on each side of each maximum."""
        low, high = self.family.limits
        if self.family.is_whole and high - low < ALL_VALUES:
            self.fits(np.arange(low, high + 1))
            self.edges = {-1: low, 1: high}
            return
        for peak in self.peaks:
            for direction, limit in ((-1, low), (1, high)):
                self.walk(peak, direction, limit, math.sqrt(highest))

    def walk(self, x: float, direction: int, limit: float, highest: float) -> None:
        step, growth, size = 0.9 * self.error, 3.0, abs(x) + self.error
        here, origin = math.sqrt(self.q(x)[0]), x
        for _ in range(MOST_STEPS):
            if here > highest:
                return
            if x == limit or abs(x) > ENDLESS * size:
                self.edges[direction] = limit
                return
            step = math.ceil(step) if self.family.is_whole else step
            ahead = min(x + step, limit) if direction > 0 else max(x - step, limit)
            there, step = math.sqrt(self.q(ahead)[0]), abs(ahead - x)
            smallest = step <= (
                1 if self.family.is_whole else 1e-9 * abs(x - origin) + 4e-16 * abs(x) + 1e-60 * size
            )
            if there - here > max(1.6, 0.4 * highest) and not smallest:
                step, growth = step / (4 if math.isinf(there) else min(2 * (there - here), 1e3)), 2.0
                continue
            if math.isinf(there):
                self.edges[direction] = x
                return
            rise, x, here = abs(there - here), ahead, there
            step, growth = (
                (step * growth, min(growth * 2, 1e4)) if rise < 0.3 else (step * max(1, highest / 5), 3.0)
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

    @property
    def unsettled(self) -> bool:
        """Whether a fit that matters did not converge."""
        return any(not fit.converged[0] and fit.value[0] < self.best.value + 8 for fit in self.known.values())

    def higher_maximum(self) -> Floats | None:
        lowest = min(self.known.values(), key=lambda fit: fit.value[0])
        return lowest.theta if lowest.converged[0] and lowest.value[0] < self.best.value - 1e-3 else None
