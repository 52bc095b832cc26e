"""An interval, set up to be applied to toys: the tests of one value, and each toy's ends."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.methods.context import Context
from inference.methods.fitting.best import best_fit
from inference.methods.fitting.uncertainty import values_and_slopes
from inference.methods.frequentist.asimov import asimov_data, typical_statistic
from inference.methods.frequentist.cls import asymptotic_log_cls
from inference.methods.frequentist.family import Family, moved
from inference.methods.frequentist.inversion import background_of, is_unified, sides_of, tail_share
from inference.methods.frequentist.laws import Law, NormalLaw, critical_value
from inference.methods.frequentist.neyman import ordered_by
from inference.methods.frequentist.pivots import linear_model
from inference.methods.frequentist.profile import Profile
from inference.methods.frequentist.refits import Refits
from inference.methods.frequentist.statistics import LikelihoodRatio, Statistic
from inference.methods.frequentist.toys import effort_of, permitted
from inference.methods.simulation.rule import Rule, Subject
from inference.model.model import Model, Quantity
from inference.model.simulate import Batch, rows_of, size_of
from inference.numerics.roots import bisect_each
from inference.study.outputs.base import WithToys
from inference.study.outputs.kinds import Interval

# The values at which an end's critical value is calibrated, and the toys for each.
KNOTS, KNOT_TOYS = 5, 2000
DOUBLINGS = 40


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
    def family(self) -> Family:
        return Family(self.refits.maximiser.fitter, self.refits.maximiser.space, self.quantity)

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

    def value_at(self, thetas: Floats) -> Floats:
        return self.family.estimates(
            rows_of(self.refits.sample, slice(1)), np.zeros(thetas.shape[1], int), thetas
        )

    @cached_property
    def statistics(self) -> dict[int, Statistic]:
        value, rng = float(self.value_at(self.theta[:, None])[0]), self.context.rng("tuning")
        if self.options.statistic is None:
            return {
                side: self.family.ratio(value, self.theta, self.theta[:, None], side, rng)
                for side in self.outwards
            }
        error = float(
            np.std(self.refits.values(self.refits.sample, self.refits.fit(self.refits.sample).theta))
        )
        return {
            side: ordered_by(self.options.statistic, self.profile, value, error, side, self.context)
            for side in self.outwards
        }

    def closed(self, outward: int) -> Callable[[float], float] | None:
        """The critical value at each value of the quantity, if no simulation is needed for it."""
        options, log_alpha = self.options, math.log(self.alpha(outward))
        via = "asymptotic" if options.method == "profile" else permitted(options.via, options)
        linear = linear_model(self.model) if via in ("auto", "exact") and options.statistic is None else None
        slope = values_and_slopes(
            self.family.fitter.likelihood,
            rows_of(self.refits.sample, slice(1)),
            [self.quantity],
            self.theta[:, None],
        )[1][0, :, 0]

        def law_at(value: float) -> Law | None:
            if via == "asymptotic":
                return NormalLaw(1, side=-outward)
            return linear.interval_law(self.quantity, slope, value, -outward) if linear else None

        if (law := law_at(float(self.value_at(self.theta[:, None])[0]))) is None:
            return None
        if options.method != "cls":
            return lambda value: critical_value(law_at(value) or law, log_alpha)
        if via != "asymptotic" and not (isinstance(law, NormalLaw) and not law.residual):
            return None
        typical = typical_statistic(
            self.context, self.family, self.profile.theta(background_of(self.model, self.quantity))
        )[0]

        def critical(value: float) -> float:
            room = typical(value)
            gap = np.vectorize(lambda root: log_alpha - asymptotic_log_cls(root**2, room, None))
            return float(bisect_each(gap, np.array(0.0), np.array(60.0), 40) ** 2)

        return critical

    def subject(self, outward: int, theta: Floats, varies: bool = False) -> Subject:
        """The test of the value that the quantity has at theta or, if that `varies`, at each toy's own truth."""
        family, statistic, closed = self.family, self.statistics[outward], self.closed_forms[outward]

        def at_truths(thetas: Floats) -> Statistic:
            if not isinstance(statistic, LikelihoodRatio):
                return statistic
            return replace(moved(statistic, family.held(self.value_at(thetas)), theta), start=thetas)

        def value(theta: Floats) -> float:
            return float(self.value_at(theta[:, None])[0])

        def background(fit: Floats) -> Floats:
            shift = self.profile.theta(background_of(self.model, self.quantity)) - self.profile.theta(
                value(fit)
            )
            return np.asarray(np.clip(fit + shift, family.space.lower[:, 0], family.space.upper[:, 0]))

        held = family.held(value(theta))
        return Subject(
            self.context.within(f"{outward}/{value(theta)!r}"),
            at_truths(theta[:, None]),
            replace(self.refits.maximiser, space=held, grid=None),
            theta[:, None],
            family.space.free if varies else held.free & (closed is None),
            lambda fit, label: family.null(
                self.context.within(f"{outward}/{value(theta)!r}"),
                label,
                statistic,
                value(fit) if varies else value(theta),
                fit,
            ),
            self.alpha(outward),
            "toys" if varies and closed is None else permitted(self.options.via, self.options),
            closed=None if closed is None else lambda fit: closed(value(fit)),
            background=background if self.options.method == "cls" else None,
            at_truths=at_truths if varies else None,
        )

    @cached_property
    def closed_forms(self) -> dict[int, Callable[[float], float] | None]:
        return {outward: self.closed(outward) for outward in self.outwards}

    def critical_at(self, outward: int, value: float) -> float:
        if (closed := self.closed_forms[outward]) is not None:
            return closed(value)
        subject = self.subject(outward, theta := self.profile.theta(value))
        rule = Rule.over(subject, theta[:, None], 1)
        if not (subject.via in ("auto", "exact") and rule.sum_exactly()):
            effort = effort_of(WithToys.model_construct(), subject.null_at(theta, "cost").cost, 1.0, 100)
            rule.simulate(effort, np.array([max(KNOT_TOYS, 50 / subject.alpha)]))
        return float(rule.critical[0, 0])

    def ends(self, batch: Batch) -> dict[int, Floats]:
        """Each toy's ends, with the critical value interpolated between a few values of the quantity."""
        fits = self.refits.fit(batch)
        estimates, members = self.refits.values(batch, fits.theta)[0], np.arange(size_of(batch))
        scale, limits = (
            float(np.subtract(*np.quantile(estimates, [0.9, 0.1]))) / 2.5 or self.profile.error,
            self.family.limits,
        )
        found = {side: np.full(len(members), limits[side > 0]) for side in (-1, 1)}
        for side in sides_of(self.options):
            outward = 0 if is_unified(self.options) else side
            statistic = self.statistics[outward]

            def observed(values: Floats, statistic: Statistic = statistic) -> Floats:
                if not isinstance(statistic, LikelihoodRatio):
                    return statistic(batch).values
                null = statistic.null(batch, [fits.theta], space := self.family.held(values))
                return statistic.compare(batch, members, null, fits, space).values

            inmost = (
                estimates
                if not outward
                else np.maximum(side * estimates - 6 * scale, side * limits[side < 0] + 1e-3 * scale) * side
            )
            rough = (
                self.crossings(
                    observed,
                    lambda x, o=outward: critical_value(NormalLaw(1, side=-o), math.log(self.alpha(o))),
                    inmost,
                    side,
                    scale,
                )
                if self.options.statistic is None
                else estimates + 2 * side * scale
            )  # type: ignore[misc]
            finite = np.clip(rough[np.isfinite(rough)], *limits)
            knots = np.unique(
                np.quantile(finite if len(finite) else estimates, np.linspace(0.02, 0.98, KNOTS))
            )
            knots = np.unique(
                np.clip(
                    np.r_[knots, knots[-1 if side > 0 else 0] + side * scale],
                    limits[0] + 0.02 * scale,
                    limits[1] - 0.02 * scale,
                )
            )
            knots = np.unique(np.round(knots)) if self.family.is_whole else knots
            critical = [self.critical_at(outward, float(knot)) for knot in knots]
            found[side] = self.crossings(
                observed, lambda x, k=knots, c=critical: np.interp(x, k, c), inmost, side, scale
            )  # type: ignore[misc]
        return found

    def crossings(
        self,
        observed: Callable[[Floats], Floats],
        critical: Callable[[Floats], Floats | float],
        inside: Floats,
        side: int,
        scale: float,
    ) -> Floats:
        limit = self.family.limits[side > 0]

        def excess(values: Floats) -> Floats:
            values = np.round(values) if self.family.is_whole else values
            return np.asarray(observed(values) - critical(values) - 1e-6)

        outside, open_ended = inside, np.ones(len(inside), bool)
        for doubling in range(DOUBLINGS):
            further = side * np.minimum(side * outside + scale * 2.0 ** (doubling + 1), side * limit)
            inside, outside = np.where(open_ended, outside, inside), np.where(open_ended, further, outside)
            open_ended &= excess(outside) < 0
            if not (open_ended & (outside != limit)).any():
                break
        return np.where(open_ended, limit, bisect_each(excess, inside, outside, 13))
