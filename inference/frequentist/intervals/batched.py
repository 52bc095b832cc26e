"""An interval, set up to be applied to toys: as the tests of one value, or as each toy's ends."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.fit.global_fit import best_fit
from inference.fit.uncertainty import uncertainty_of
from inference.frequentist.intervals.design import IntervalDesign, limits_of
from inference.frequentist.procedures.base import Procedure
from inference.frequentist.procedures.batched import BatchedTest
from inference.frequentist.procedures.value_test import ValueTest
from inference.frequentist.profiles.poi import ParameterOfInterest
from inference.frequentist.profiles.profile import Profile
from inference.frequentist.statistics.base import LikelihoodRatio, Statistic
from inference.frequentist.statistics.refits import RESAMPLES, Refits
from inference.frequentist.theory.pivots import linear_model
from inference.likelihood.nll import same
from inference.model.asimov import asimov_data
from inference.model.model import Model, Quantity
from inference.model.simulate import Batch, rows_of, size_of
from inference.toys.streams import Streams

# No toy's estimate falls on a limit that typical data reject with a likelihood ratio over this: six sigmas.
OUT_OF_REACH = 36.0
# About the fits that it takes to invert the tests of one toy, or to integrate its posterior.
INVERSION_FITS = 100


@dataclass(frozen=True)
class BatchedInterval(Procedure[Floats]):
    """The interval of one quantity at one level, for toys drawn near theta."""

    streams: Streams
    design: IntervalDesign
    model: Model
    quantity: Quantity
    level: float
    theta: Floats
    # The method of a Wald interval's errors.
    errors: str
    # Gives a credible interval's pieces, in the shape that a call does.
    credible: Callable[[Batch], Floats] | None = None

    can_be_exact = True

    @cached_property
    def refits(self) -> Refits:
        return Refits(self.model, [self.quantity], self.theta[:, None])

    @cached_property
    def poi(self) -> ParameterOfInterest:
        return ParameterOfInterest(self.refits.maximiser.fitter, self.refits.maximiser.space, self.quantity)

    @cached_property
    def profile(self) -> Profile:
        """The profile of typical data, which gives the nuisance parameters at other values."""
        data = asimov_data(self.model, self.theta) or rows_of(self.refits.sample, 0)
        best = best_fit(self.model, data=data, hints=self.theta[:, None])
        return Profile(best, self.quantity, uncertainty_of(best))

    @property
    def alpha(self) -> float:
        return self.design.alpha(self.level)

    @property
    def cost(self) -> float:
        """The operations for one toy's ends."""
        if self.design.method == "wald":
            return self.refits.cost_with_errors
        return (RESAMPLES if self.design.method == "bootstrap" else INVERSION_FITS) * self.refits.cost

    def values_at(self, thetas: Floats) -> Floats:
        return self.poi.estimates(rows_of(self.refits.sample, slice(1)), same(thetas.shape[1]), thetas)

    @cached_property
    def tests(self) -> dict[int, ValueTest]:
        """The tests that a value must pass, by their `outward` side."""
        design, value = self.design, float(self.values_at(self.theta[:, None])[0])
        linear = linear_model(self.model) if design.route.may_be_exact else None
        test = ValueTest(self.streams, self.poi, lambda: self.profile, value, self.theta)
        outwards = dict.fromkeys(map(design.outward, design.sides))
        return {side: design.test(test, side, linear, self.may_reach) for side in outwards}

    def may_reach(self, limit: float) -> bool:
        return self.design.route.is_asymptotic and bool(self.profile.q(limit)[0] < OUT_OF_REACH)

    @cached_property
    def is_analytic(self) -> bool:
        return not self.test_of(next(iter(self.tests)), self.theta).needs_calibration

    def test_of(self, outward: int, theta: Floats, varies: bool = False) -> BatchedTest:
        """The test of the quantity's value at theta or, if that `varies`, at each toy's own truth."""
        poi, test, start = self.poi, self.tests[outward], theta[:, None]
        held = poi.held(value := self.values_at(start))

        def at_truths(thetas: Floats) -> Statistic:
            if not isinstance(test.statistic, LikelihoodRatio):
                return test.statistic
            return test.statistic.moved(poi.held(self.values_at(thetas)), thetas)

        def without_signal(batch: Batch) -> Floats:
            """Each data set's fit of the background alone. Where it rules that out, the typical one."""
            background = replace(self.refits.maximiser, space=poi.held(test.limit or 0.0), grid=None)
            fits = background(batch, [typical := test.at_limit[:, None]])
            return np.where(np.isfinite(fits.value), fits.theta, typical)

        return BatchedTest(
            self.streams.within(f"{outward}/{theta.tolist()!r}"),
            test,
            self.design.route,
            self.alpha,
            replace(self.refits.maximiser, space=held, grid=None),
            start,
            (poi.space if varies else held).free,
            values_of=self.values_at if varies else lambda fits: value,
            background=without_signal if test.is_cls else None,
            at_truths=at_truths if varies else None,
        )

    @property
    def is_explicit(self) -> bool:
        """Whether its ends follow from each toy directly, with no test to invert."""
        return self.credible is not None or self.design.method in ("wald", "bootstrap")

    def __call__(self, batch: Batch, truths: Floats | None = None) -> Floats:
        """(toys, pieces, 2): the ends of an explicit interval, filled up with NaN."""
        if self.credible:
            return self.credible(batch)
        design, refits = self.design, self.refits
        fits = refits.fit(batch)
        if design.method == "bootstrap":
            ends = np.quantile(
                refits.resampled(batch, fits)[0], design.shares(self.level), 1, method="weibull"
            )
        else:
            estimates, errors = refits.values(batch, fits.theta), refits.errors(batch, fits, self.errors)
            ends = design.wald_ends(self.level, estimates, errors)
        both = np.tile(self.poi.limits, (size_of(batch), 1, 1))
        both[:, 0, np.isin((-1, 1), design.sides)] = np.clip(ends.T, *limits_of(self.model, self.quantity))
        return both
