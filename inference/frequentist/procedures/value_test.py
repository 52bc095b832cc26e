"""The test of one value of a quantity. An interval inverts it, and a coverage applies it to the truth."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.fit.local.fitter import Space
from inference.frequentist.importance.alternatives import Alternatives
from inference.frequentist.profiles.asimov import typical_statistic
from inference.frequentist.profiles.poi import ParameterOfInterest
from inference.frequentist.profiles.profile import Profile
from inference.frequentist.sampling.analytic import AnalyticNull
from inference.frequentist.sampling.base import SamplingDistribution
from inference.frequentist.sampling.cls import AnalyticCLs
from inference.frequentist.sampling.nulls import HypothesisTest
from inference.frequentist.statistics.base import Statistic, formula_statistic
from inference.frequentist.theory.laws import CLsLaw, Law, NormalLaw
from inference.frequentist.theory.pivots import LinearModel
from inference.likelihood.likelihood import Likelihood
from inference.model.simulate import Simulator
from inference.toys.streams import Streams


@dataclass(frozen=True)
class ValueTest(HypothesisTest):
    streams: Streams
    poi: ParameterOfInterest
    # Gives the profile of the observed data, or of typical ones.
    profile: Callable[[], Profile]
    # The toys' fits are tuned at this value, and at `theta` or else the profile's fit there.
    typical: float
    theta: Floats | None = None
    # The side of the end that a one-sided test serves; 0 for a two-sided test.
    outward: int = 0
    linear: LinearModel | None = None
    # A formula of the data to order them by, in place of the likelihood ratio.
    formula: str | None = None
    # A limit past which estimates would fall. The root of the statistic is then no longer normal.
    limit: float | None = None
    # Whether that limit is the background of CLs.
    is_cls: bool = False
    # The only values that will be tested, if they are known.
    values: Floats | None = None

    @property
    def holds_many(self) -> bool:  # type: ignore[override]
        return self.poi.fraction is None

    @property
    def likelihood(self) -> Likelihood:
        return self.poi.fitter.likelihood

    @cached_property
    def statistic(self) -> Statistic:
        if self.formula is not None:
            return self.signed_formula(self.formula)
        theta = self.profile().theta(self.typical) if self.theta is None else self.theta
        anchors = self.profile().anchors if self.theta is None else theta[:, None]
        return self.poi.ratio(self.typical, theta, anchors, self.outward, self.streams.rng("tuning"))

    def signed_formula(self, text: str) -> Statistic:
        """Large values are to count against a value too far `outward`. Toys at two values show the sign."""
        model, profile, value = self.poi.model, self.profile(), self.typical
        nearby = np.clip(value + profile.error * np.array([-1, 1]), *self.poi.limits)
        other = float(nearby[np.abs(nearby - value).argmax()])
        toys = [
            Simulator(model, profile.theta(x)).draw(self.streams.rng("ordering"), 1000)
            for x in (value, other)
        ]
        statistic = formula_statistic(self.likelihood, text, toys[0])
        first, second = (statistic(batch).values for batch in toys)
        rises = np.nanmean(np.sign(first - second)) * (value - other) >= 0
        return replace(statistic, sign=-self.outward if rises else self.outward)

    def held(self, values: Floats) -> Space:
        return self.poi.held(values) if self.holds_many else self.poi.held_for_toys(values[0])

    def alternatives(self, held: Space | None) -> Alternatives | None:
        return Alternatives(self.poi.fitter, held, self.poi.space) if held else None

    @cached_property
    def at_limit(self) -> Floats:
        assert self.limit is not None
        return self.profile().theta(self.limit)

    @cached_property
    def asimov(self) -> tuple[Callable[[float], float], float | None]:
        """The typical statistic against each value when the limit is true, and the error of its root."""
        return typical_statistic(self.streams, self.profile(), self.at_limit, self.values)

    @cached_property
    def stops_at_limit(self) -> bool:
        """Whether no estimate lies under the limit. A parameter is held to that, but a definition is not."""
        assert self.limit is not None
        profile = self.profile()
        return self.poi.quantity.element is not None or math.isinf(profile.q(self.limit - profile.error)[0])

    def analytic(self, values: Floats | None, exact: bool) -> Sequence[SamplingDistribution] | None:
        assert values is not None
        if self.formula is not None or (exact and self.pivot(self.typical) is None):
            return None
        if self.is_cls:
            return [
                AnalyticCLs(CLsLaw(self.asimov[0](x), self.stops_at_limit), exact) for x in values.tolist()
            ]
        laws = map(self.pivot if exact else self.asymptotic, values.tolist())
        return [AnalyticNull(law, exact) for law in laws if law]

    def pivot(self, value: float) -> Law | None:
        law = self.linear.interval_law(self.poi.quantity, value, -self.outward) if self.linear else None
        if not self.is_cls:
            return law
        has_one_limit = isinstance(law, NormalLaw) and np.isinf(law.above) and np.isfinite(law.below)
        return law if has_one_limit else None

    def asymptotic(self, value: float) -> Law:
        room = math.inf if self.limit is None else max(math.sqrt(self.asimov[0](value)), 1e-12)
        return NormalLaw(1, room, side=-abs(self.outward))
