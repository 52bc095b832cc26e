"""An interval, set up to be applied to toys as the tests of one value, or as each toy's ends."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.special import ndtri

from inference.arrays import Floats
from inference.frequentist.intervals.cls import asymptotic_log_cls
from inference.frequentist.intervals.inversion import background_of, is_unified, sides_of, tail_share
from inference.frequentist.intervals.neyman import ordered_by
from inference.frequentist.procedures.decisions import Subject
from inference.frequentist.profiles.asimov import asimov_data, typical_statistic
from inference.frequentist.profiles.poi import ParameterOfInterest, moved
from inference.frequentist.profiles.profile import Profile
from inference.frequentist.sampling.nulls import Null
from inference.frequentist.sampling.toys import permitted
from inference.frequentist.statistics.base import DataStatistic, LikelihoodRatio, Statistic
from inference.frequentist.statistics.refits import Refits
from inference.frequentist.studies.truths import Truth
from inference.frequentist.theory.laws import Law, NormalLaw, critical_value
from inference.frequentist.theory.pivots import linear_model
from inference.methods.context import Context
from inference.methods.estimate import default_errors
from inference.methods.fitting.best import best_fit
from inference.methods.fitting.uncertainty import values_and_slopes
from inference.model.model import Model, Quantity
from inference.model.simulate import Batch, rows_of
from inference.numerics.roots import bisect_each
from inference.study.outputs.kinds import Interval

# Each toy's pieces: (toys, pieces, 2), filled up with NaN.
Pieces: TypeAlias = Callable[[Batch], Floats]


@dataclass(frozen=True)
class Inverted:
    """The interval of one quantity at one level, for toys drawn near theta."""

    context: Context
    options: Interval
    model: Model
    quantity: Quantity
    level: float
    theta: Floats

    @cached_property
    def refits(self) -> Refits:
        return Refits(self.model, [self.quantity], self.theta[:, None])

    @cached_property
    def poi(self) -> ParameterOfInterest:
        return ParameterOfInterest(self.refits.maximiser.fitter, self.refits.maximiser.space, self.quantity)

    @cached_property
    def profile(self) -> Profile:
        """Of typical data: it tells where the nuisance parameters lie when the quantity is held elsewhere."""
        data = asimov_data(self.model, self.theta) or rows_of(self.refits.sample, 0)
        return Profile(best_fit(self.model, data=data, hints=self.theta[:, None]), self.quantity)

    @property
    def outwards(self) -> tuple[int, ...]:
        """The side of each test that a value must pass; 0 for a two-sided one."""
        return (0,) if is_unified(self.options) else sides_of(self.options)

    def alpha(self, outward: int) -> float:
        return tail_share(self.options, self.level) if outward else 1 - self.level

    @cached_property
    def one_toy(self) -> Batch:
        return rows_of(self.refits.sample, slice(1))

    def value_at(self, thetas: Floats) -> Floats:
        return self.poi.estimates(self.one_toy, np.zeros(thetas.shape[1], int), thetas)

    def value_of(self, theta: Floats) -> float:
        return float(self.value_at(theta[:, None])[0])

    @cached_property
    def statistics(self) -> dict[int, Statistic]:
        value, rng = self.value_of(self.theta), self.context.rng("tuning")
        if self.options.statistic is None:
            return {
                side: self.poi.ratio(value, self.theta, self.theta[:, None], side, rng)
                for side in self.outwards
            }
        sample = self.refits.sample
        error = float(np.std(self.refits.values(sample, self.refits.fit(sample).theta)))
        return {
            side: ordered_by(self.options.statistic, self.profile, value, error, side, self.context)
            for side in self.outwards
        }

    def closed(self, outward: int) -> Callable[[float], float] | None:
        """The critical value at each value of the quantity, if no simulation is needed for it."""
        options, log_alpha = self.options, math.log(self.alpha(outward))
        via = "asymptotic" if options.method == "profile" else permitted(options.via, options)
        linear = linear_model(self.model) if via in ("auto", "exact") and options.statistic is None else None
        likelihood = self.poi.fitter.likelihood
        slope = values_and_slopes(likelihood, self.one_toy, [self.quantity], self.theta[:, None])[1][0, :, 0]

        def law_at(value: float) -> Law | None:
            if via == "asymptotic":
                return NormalLaw(1, side=-outward)
            return linear.interval_law(self.quantity, slope, value, -outward) if linear else None

        if (law := law_at(self.value_of(self.theta))) is None:
            return None
        if options.method != "cls":
            return lambda value: critical_value(law_at(value) or law, log_alpha)
        if via != "asymptotic" and not (isinstance(law, NormalLaw) and not law.residual):
            return None
        no_signal = self.profile.theta(background_of(self.model, self.quantity))
        typical = typical_statistic(self.context, self.poi, no_signal)[0]

        def critical(value: float) -> float:
            room = typical(value)
            gap = np.vectorize(lambda root: log_alpha - asymptotic_log_cls(root**2, room, None))
            return float(bisect_each(gap, np.array(0.0), np.array(60.0), 40) ** 2)

        return critical

    @cached_property
    def closed_forms(self) -> dict[int, Callable[[float], float] | None]:
        return {outward: self.closed(outward) for outward in self.outwards}

    def without_signal(self, batch: Batch) -> Floats:
        """Each data set's fit of the background alone. Where it rules that out, the typical one."""
        none = background_of(self.model, self.quantity)
        typical = self.profile.theta(none)[:, None]
        fits = replace(self.refits.maximiser, space=self.poi.held(none), grid=None)(batch, [typical])
        return np.where(np.isfinite(fits.value), fits.theta, typical)

    def subject(self, outward: int, theta: Floats, varies: bool = False) -> Subject:
        """The test of the quantity's value at theta or, if that `varies`, at each toy's own truth."""
        poi, statistic, closed = self.poi, self.statistics[outward], self.closed_forms[outward]
        value = self.value_of(theta)
        held, context = poi.held(value), self.context.within(f"{outward}/{theta.tolist()!r}")

        def at_truths(thetas: Floats) -> Statistic:
            if not isinstance(statistic, LikelihoodRatio):
                return statistic
            return replace(moved(statistic, poi.held(self.value_at(thetas)), theta), start=thetas)

        def null_at(fit: Floats, label: str) -> Null:
            return poi.null(context, label, statistic, self.value_of(fit) if varies else value, fit)

        return Subject(
            context,
            at_truths(theta[:, None]),
            replace(self.refits.maximiser, space=held, grid=None),
            theta[:, None],
            poi.space.free if varies else held.free & (closed is None),
            null_at,
            self.alpha(outward),
            "toys" if varies and closed is None else permitted(self.options.via, self.options),
            closed=None if closed is None else lambda fit: closed(self.value_of(fit)),
            background=self.without_signal if self.options.method == "cls" and closed is None else None,
            at_truths=at_truths if varies else None,
        )

    def outright(self, pieces: Pieces, true_values: Callable[[Floats], Floats], truth: Truth) -> Subject:
        """For an interval that is given by its ends: a test that rejects when no piece holds the truth."""

        def at_truths(thetas: Floats) -> DataStatistic:
            true = true_values(thetas)[:, None]

            def misses(batch: Batch) -> Floats:
                ends = pieces(batch)
                return np.asarray(1.0 - ((ends[..., 0] <= true) & (true <= ends[..., 1])).any(axis=1))

            return DataStatistic(misses, 0.0, self.cost)

        statistic = at_truths(truth.theta[:, None])
        return Subject(
            self.context,
            statistic,
            self.refits.maximiser,
            self.theta[:, None],
            np.zeros(len(self.theta), bool),
            lambda fit, label: self.poi.null(self.context, label, statistic, 0.0, fit),
            1 - self.level,
            "auto",
            closed=lambda fit: 0.5,
            at_truths=at_truths if truth.from_prior else None,
        )

    @property
    def cost(self) -> float:
        """Of one toy's ends."""
        fits = {"wald": 1.5, "bootstrap": self.refits.resamples}.get(self.options.method, 100)
        return self.refits.cost * fits

    def approximate_ends(self, batch: Batch) -> Floats:
        """Each toy's Wald or bootstrap interval, as one piece."""
        refits, share = self.refits, tail_share(self.options, self.level)
        fits = refits.fit(batch)
        if self.options.method == "bootstrap":
            ends = np.quantile(
                refits.resampled(batch, fits)[0], [share, 1 - share], axis=1, method="weibull"
            ).T
        else:
            reach = -ndtri(share) * refits.errors(batch, fits, default_errors(self.model))[0]
            ends = refits.values(batch, fits.theta)[0][:, None] + reach[:, None] * [-1, 1]
        ends = np.where([side in sides_of(self.options) for side in (-1, 1)], ends, [-np.inf, np.inf])
        return np.asarray(np.clip(ends, *self.poi.limits)[:, None])
