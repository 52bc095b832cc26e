"""The ends of many toys' intervals at once, with the critical value interpolated between a few values."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtr

from inference.arrays import Floats
from inference.frequentist.intervals.inversion import background_of, is_unified
from inference.frequentist.procedures.critical_values import CriticalValues
from inference.frequentist.sampling.base import extrapolated
from inference.frequentist.sampling.toys import effort_of
from inference.frequentist.statistics.base import LikelihoodRatio
from inference.frequentist.studies.inverted import Inverted
from inference.frequentist.theory.laws import NormalLaw, critical_value
from inference.methods.fitting.fitter import Fits
from inference.model.simulate import Batch, size_of
from inference.numerics.roots import bisect_each
from inference.study.outputs.base import WithToys

# The values at which an end's critical value is calibrated, twice as many where it bends, and their toys.
KNOTS, KNOT_TOYS = 6, 4000
DOUBLINGS, HALVINGS = 40, 13
Critical = Callable[[Floats], Floats | float]


@dataclass(frozen=True)
class ToyEnds:
    """On one side."""

    inverted: Inverted
    batch: Batch
    fits: Fits
    side: int
    # How many such sets of ends share the limit on work.
    parts: float

    @property
    def outward(self) -> int:
        return 0 if is_unified(self.inverted.options) else self.side

    @cached_property
    def estimates(self) -> Floats:
        return np.asarray(self.inverted.refits.values(self.batch, self.fits.theta)[0])

    @cached_property
    def scale(self) -> float:
        low, high = np.quantile(self.estimates, [0.1, 0.9])
        return float(high - low) / 2.5 or self.inverted.profile.error

    def find(self) -> tuple[Floats, float]:
        """The ends, and the error that the critical values bring to their mean."""
        is_formula = self.inverted.options.statistic is not None
        if is_formula:
            ends = self.estimates + 2 * self.side * self.scale
        else:
            usual = critical_value(
                NormalLaw(1, side=-self.outward), math.log(self.inverted.alpha(self.outward))
            )
            ends = self.crossings(lambda x: usual)
        # A formula has no usual critical value to show where the ends lie, so a first pass does.
        for _ in range(2 if is_formula else 1):
            knots = self.knots(ends, KNOTS * (2 if is_formula or self.inverted.model.is_discrete else 1))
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
        is_free = ends != self.inverted.poi.limits[self.side > 0]
        at = np.where(is_free, ends, knots[0])
        step = max(0.1 * self.scale, self.inverted.poi.is_integer)
        beyond = np.clip(at + self.side * step, *self.inverted.poi.limits)
        rise = self.excess(beyond, critical) - self.excess(at, critical)
        movement = np.where(is_free & (rise > 0), step / rise, 0.0)
        movement = np.minimum(movement, np.quantile(movement, 0.98))
        weights = [np.mean(movement * np.interp(at, knots, unit)) for unit in np.eye(len(knots))]
        return ends, float(np.linalg.norm(errors * weights))

    def knots(self, rough: Floats, count: int) -> Floats:
        inverted, side, scale = self.inverted, self.side, self.scale
        rough = rough[np.isfinite(rough)] if np.isfinite(rough).any() else self.estimates
        knots = np.quantile(rough, ndtr(np.linspace(-2.2, 2.2, count - 1)))
        knots = np.r_[knots, knots[-1 if side > 0 else 0] + side * scale]
        low, high = inverted.poi.limits
        knots = np.clip(knots, low + 0.02 * scale, high - 0.02 * scale)
        return np.unique(np.round(knots) if inverted.poi.is_integer else knots)

    def critical_at(self, value: float, rough: Floats) -> tuple[float, float]:
        """With its error. The nuisance parameters are those of the toy whose rough end is nearest."""
        inverted = self.inverted
        if (closed := inverted.closed_forms[self.outward]) is not None:
            return closed(value), 0.0
        theta, toy = inverted.profile.theta(value), np.argsort(np.abs(rough - value))[:1]
        held = replace(inverted.refits.maximiser, space=inverted.poi.held(value), grid=None)
        if (own := held(self.batch, [self.fits.theta[:, toy], theta[:, None]], rows=toy)).converged[0]:
            theta = own.theta[:, 0] if np.isfinite(own.value[0]) else theta
        subject = inverted.subject(self.outward, theta)
        subject = replace(subject, context=subject.context.within("ends"))
        if subject.background:
            theta = np.r_[theta, inverted.profile.theta(background_of(inverted.model, inverted.quantity))]
        rule, shared = CriticalValues.over(subject, theta[:, None], 1), 2 * KNOTS * self.parts
        if not (subject.may_sum and rule.sum_exactly(shared)):
            effort = effort_of(WithToys.model_construct(kind="test"), subject.cost, 1.0, shared)
            rule.simulate(
                effort, np.array([KNOT_TOYS if subject.is_weighted else max(KNOT_TOYS, 50 / subject.alpha)])
            )
        critical, high, low = rule.critical[:, 0]
        error = (high - low) / 4 if np.isfinite(high) else (critical - low) / 2
        if inverted.model.is_discrete and np.isfinite(critical):
            # An end lies where one outcome's tail is alpha, which the critical value's sawtooth only touches.
            critical = rule.samples[0].crossing(subject.alpha, subject.statistic.tie)
        return critical, error

    def excess(self, values: Floats, critical: Critical) -> Floats:
        """Each toy's statistic at a value of its own, less the critical one."""
        poi, statistic = self.inverted.poi, self.inverted.statistics[self.outward]
        values = np.round(values) if poi.is_integer else values
        if isinstance(statistic, LikelihoodRatio):
            null = statistic.null(self.batch, [self.fits.theta], space := poi.held(values))
            scores = statistic.compare(self.batch, np.arange(len(values)), null, self.fits, space)
        else:
            scores = statistic(self.batch)
        return np.asarray(scores.values - critical(values) - 1e-6)

    def crossings(self, critical: Critical) -> Floats:
        side, poi = self.side, self.inverted.poi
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
    return extrapolated(x, knots, values) if goes_on else np.asarray(np.interp(x, knots, values))
