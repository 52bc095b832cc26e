"""The ends of many toys' intervals at once, with the critical value interpolated between a few values."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr

from inference.arrays import Floats
from inference.fit.local.fitter import Fits
from inference.frequentist.intervals.batched import BatchedInterval
from inference.frequentist.sampling.nulls import Nulls
from inference.frequentist.sampling.via import null_distributions
from inference.frequentist.statistics.base import LikelihoodRatio
from inference.frequentist.theory.laws import NormalLaw, critical_value
from inference.model.simulate import Batch, size_of
from inference.numerics.roots import bisect_each
from inference.toys.budget import Budget

# The values at which an end's critical value is calibrated, twice as many where it bends, and their toys.
KNOTS, KNOT_TOYS = 6, 4000
# A step is doubled at most this often to pass an end, which is then bisected to about 1e-4 of that step.
DOUBLINGS, HALVINGS = 40, 13
Critical = Callable[[Floats], Floats | float]


@dataclass(frozen=True)
class ToyEnds:
    """The ends on one side, of the intervals of a batch whose free `fits` are known."""

    interval: BatchedInterval
    batch: Batch
    fits: Fits
    side: int
    # How many such sets of ends share the limit on work.
    parts: float

    @property
    def outward(self) -> int:
        return self.interval.design.outward(self.side)

    @cached_property
    def estimates(self) -> Floats:
        return np.asarray(self.interval.refits.values(self.batch, self.fits.theta)[0])

    @cached_property
    def scale(self) -> float:
        """The estimates' standard deviation, of which a normal has 2.56 between its outer deciles."""
        low, high = np.quantile(self.estimates, [0.1, 0.9])
        return float(high - low) / 2.56 or self.interval.profile.error

    def find(self) -> tuple[Floats, float]:
        """The ends, and the error that the critical values bring to their mean."""
        is_formula = self.interval.design.formula is not None
        if is_formula:
            ends = self.estimates + 2 * self.side * self.scale
        else:
            usual = critical_value(NormalLaw(1, side=-self.outward), math.log(self.interval.alpha))
            ends = self.crossings(lambda x: usual)
        # A formula has no usual critical value to show where the ends lie, so a first pass does.
        for _ in range(2 if is_formula else 1):
            knots = self.knots(ends, KNOTS * (2 if is_formula or self.interval.model.is_discrete else 1))
            values, errors = np.array([self.critical_at(float(knot), ends) for knot in knots]).T
            if not np.isfinite(values).all():
                return np.full(size_of(self.batch), np.nan), math.nan
            # A formula's critical value follows the quantity, where a likelihood ratio's levels off.
            critical = partial(interpolated, knots, values, is_formula)
            ends = self.crossings(critical)
        errors = np.maximum(errors, scatter_of(knots, values))
        if not errors.max() > 1e-9 * np.abs(values).max():
            return ends, 0.0
        # An end moves by the error of its knots, over the slope at which the statistic passes them.
        is_free = ends != self.interval.poi.limits[self.side > 0]
        at = np.where(is_free, ends, knots[0])
        step = max(0.1 * self.scale, self.interval.poi.is_integer)
        beyond = np.clip(at + self.side * step, *self.interval.poi.limits)
        rise = self.excess(beyond, critical) - self.excess(at, critical)
        movement = np.where(is_free & (rise > 0), step / rise, 0.0)
        movement = np.minimum(movement, np.quantile(movement, 0.98))
        weights = [np.mean(movement * np.interp(at, knots, unit)) for unit in np.eye(len(knots))]
        return ends, float(np.linalg.norm(errors * weights))

    def knots(self, rough: Floats, count: int) -> Floats:
        interval, side, scale = self.interval, self.side, self.scale
        rough = rough[np.isfinite(rough)] if np.isfinite(rough).any() else self.estimates
        knots = np.quantile(rough, ndtr(np.linspace(-2.2, 2.2, count - 1)))
        knots = np.r_[knots, knots[-1 if side > 0 else 0] + side * scale]
        low, high = interval.poi.limits
        knots = np.clip(knots, low + 0.02 * scale, high - 0.02 * scale)
        return np.unique(np.round(knots) if interval.poi.is_integer else knots)

    def critical_at(self, value: float, rough: Floats) -> tuple[float, float]:
        """The critical value and its error, at the nuisance fit of the toy whose rough end is nearest."""
        interval, test = self.interval, self.interval.tests[self.outward]
        theta = interval.theta
        route = interval.design.route.with_budget(Budget(1.0, parts=2 * KNOTS * self.parts))
        if not interval.is_analytic:
            theta, toy = interval.profile.theta(value), np.argsort(np.abs(rough - value))[:1]
            held = replace(interval.refits.maximiser, space=interval.poi.held(value), grid=None)
            own = held(self.batch, [self.fits.theta[:, toy], theta[:, None]], rows=toy)
            theta = own.theta[:, 0] if own.converged[0] and np.isfinite(own.value[0]) else theta
        label = f"ends/{self.side}/{value!r}/{theta.tolist()!r}"
        background = test.at_limit[:, None] if test.is_cls else None
        nulls = Nulls(test, interval.streams, label, theta[:, None], np.array([value]), background)
        (distribution,) = null_distributions(nulls, route, interval.alpha)
        distribution.refine(
            KNOT_TOYS if distribution.via == "importance" else max(KNOT_TOYS, 50 / interval.alpha)
        )
        found = distribution.critical_value(interval.alpha)
        error = (found.high - found.low) / 4 if np.isfinite(found.high) else (found.value - found.low) / 2
        # An end lies where one outcome's tail is alpha, which the critical value's sawtooth only touches.
        return found.smooth if interval.model.is_discrete else found.value, error

    def excess(self, values: Floats, critical: Critical) -> Floats:
        """Each toy's statistic at a value of its own, less the critical one."""
        poi, statistic = self.interval.poi, self.interval.tests[self.outward].statistic
        values = np.round(values) if poi.is_integer else values
        if isinstance(statistic, LikelihoodRatio):
            null = statistic.null(self.batch, [self.fits.theta], space := poi.held(values))
            found = statistic.compare(self.batch, np.arange(len(values)), null, self.fits, space)
        else:
            found = statistic(self.batch)
        return np.asarray(found.values - critical(values) - 1e-6)

    def crossings(self, critical: Critical) -> Floats:
        side, poi = self.side, self.interval.poi
        limit, inside = poi.limits[side > 0], self.estimates
        if self.outward:
            # A one-sided limit may lie on the near side of the estimate.
            nearest = side * poi.limits[side < 0] + 1e-3 * self.scale
            inside = side * np.maximum(side * inside - 6 * self.scale, nearest)
        outside, is_open = inside, np.ones(len(inside), bool)
        for doubling in range(1, DOUBLINGS):
            further = side * np.minimum(side * outside + self.scale * 2.0**doubling, side * limit)
            inside, outside = np.where(is_open, outside, inside), np.where(is_open, further, outside)
            is_open &= self.excess(outside, critical) < 0
            if not (is_open & (outside != limit)).any():
                break
        ends = bisect_each(lambda values: self.excess(values, critical), inside, outside, HALVINGS)
        return np.where(is_open, limit, np.round(ends - side * 0.5) if poi.is_integer else ends)


def scatter_of(knots: Floats, values: Floats) -> float:
    """One value's error, from how far each lies from the line through its neighbours (Gasser et al. 1986).

    It takes in the bend that interpolation misses, and how the critical value differs from toy to toy.
    """
    if len(knots) < 3:
        return float(np.ptp(values)) / 2
    share = (knots[1:-1] - knots[:-2]) / (knots[2:] - knots[:-2])
    misses = (1 - share) * values[:-2] + share * values[2:] - values[1:-1]
    return float(np.sqrt(np.mean(misses**2 / (1 + share**2 + (1 - share) ** 2))))


def interpolated(knots: Floats, values: Floats, goes_on: bool, x: Floats) -> Floats:
    """Linear between the knots. Past the ends it is level, or `goes_on`."""
    if not goes_on or len(knots) == 1:
        return np.asarray(np.interp(x, knots, values))
    left = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 2)
    return np.asarray(values[left] + (np.diff(values) / np.diff(knots))[left] * (x - knots[left]))
