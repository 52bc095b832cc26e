"""The p-value of each value of a quantity, by a closed form, a sum or toys (Neyman 1937).

With the two-sided likelihood ratio, the values that are accepted form Feldman and Cousins' (1998) interval.
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.frequentist.importance.mixture import GAPS
from inference.frequentist.intervals.ends import (
    UNRESOLVED,
    End,
    EndSearch,
    noisy_end,
    smooth_end,
    stepped_end,
)
from inference.frequentist.profiles.profile import Profile
from inference.frequentist.sampling.enumerated import Table, TooManyOutcomes, log_tails, tabulate
from inference.frequentist.sampling.nulls import Null
from inference.frequentist.sampling.outcomes import UNFITTED, can_enumerate
from inference.frequentist.sampling.simulated import PValue, from_toys, from_weights, mills_ratio
from inference.frequentist.sampling.toys import Effort, Sums, effort_of, failure_verdict
from inference.frequentist.sampling.via import (
    by_best_route,
    most_outcomes,
    wants_weights,
)
from inference.frequentist.statistics.base import Statistic, formula_statistic, less_ties
from inference.frequentist.theory.laws import LOG_HALF, Law, z_of
from inference.frequentist.theory.pivots import LinearModel
from inference.methods.context import Context
from inference.model.simulate import Simulator
from inference.study.outputs.kinds import Interval

PRECISION = 0.01
# Roughly the values at which an interval's p is needed, which share its limit on work.
VALUES = 16
# Outcomes times values in one batch of exact sums.
SUMS_AT_ONCE = 20_000
# Sums leave out a probability of about e^-DEPTH times the smallest alpha.
DEPTH = 15.0


def law_gap(law: Law, statistic: float, alpha: float, signed: bool) -> float:
    """How far inside the interval a value is, in sigmas, which is nearly linear in the value."""
    half = 0.0 if signed else LOG_HALF
    return float(np.clip(z_of(math.log(alpha) + half) - z_of(law.log_tail(statistic) + half), -np.inf, 40))


def ordered_by(
    text: str, profile: Profile, value: float, error: float, outward: int, context: Context
) -> Statistic:
    """A formula, signed so that large values count against a value too far `outward`."""
    poi = profile.poi
    # Whether it rises with the quantity shows in toys at two values.
    nearby = np.clip(value + error * np.array([-1, 1]), *poi.limits)
    other = float(nearby[np.abs(nearby - value).argmax()])
    toys = [
        Simulator(poi.model, profile.theta(x)).draw(context.rng("ordering"), 1000) for x in (value, other)
    ]
    statistic = formula_statistic(
        poi.fitter.likelihood, poi.model.compile({"statistic": poi.model.parse(text)}), toys[0]
    )
    first, second = (statistic(batch).values for batch in toys)
    rises = np.nanmean(np.sign(first - second)) * (value - other) >= 0
    return replace(statistic, sign=-outward if rises else outward)


@dataclass
class Construction:
    """The tests of one quantity's values. With an `outward` side they are one-sided, for the end there."""

    context: Context
    options: Interval
    profile: Profile
    linear: LinearModel | None
    outward: int
    # A value near the ends, at which the toys' fits are tuned.
    typical: float
    # How many intervals share the output's limit on work.
    shares: int = 1
    # At each value tried: ln p from toys, and the probability of the outcomes that a sum could not fit.
    curve: dict[float, float] = field(default_factory=dict)
    unfitted: dict[float, float] = field(default_factory=dict)
    # The toys at each value and, if they are weighted, ln of their weights' unit.
    sums: dict[float, tuple[Sums, float | None]] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return f"{self.profile.quantity.name}/{self.outward}"

    @cached_property
    def statistic(self) -> Statistic:
        profile, rng = self.profile, self.context.rng(f"{self.label}/tuning")
        if self.options.statistic is not None:
            return ordered_by(
                self.options.statistic, profile, self.typical, profile.error, self.outward, self.context
            )
        return profile.poi.ratio(
            self.typical, profile.theta(self.typical), profile.anchors, self.outward, rng
        )

    def observed(self, values: Floats | float) -> Floats:
        if self.options.statistic is None:
            return self.profile.signed(values, self.outward)
        return np.broadcast_to(self.statistic(self.profile.best.batch).values, np.size(values))

    def null(self, value: float) -> Null:
        theta = self.profile.theta(value)
        return self.profile.poi.null(
            self.context, f"{self.label}/{value!r}", self.statistic, value, theta, self.label
        )

    @cached_property
    def cost(self) -> float:
        return self.null(self.typical).cost

    def pivot(self, value: float) -> Law | None:
        if self.linear is None or self.options.statistic is not None:
            return None
        return self.linear.interval_law(self.profile.quantity, self.profile.slope, value, -self.outward)

    def end(self, alpha: float, stretch: EndSearch, asymptotic: End) -> End:
        return by_best_route(
            self.options.via,
            self.options,
            asymptotic=lambda: asymptotic,
            pivot=lambda: self.by_pivot(alpha, stretch),
            summed=lambda: self.by_sums(alpha, stretch),
            simulated=lambda via: self.with_failures(self.by_toys(alpha, stretch, via), alpha),
        )

    def with_failures(self, found: End, alpha: float) -> End:
        failed = sum(float(sums["failed"]) for sums, _ in self.sums.values() if sums.toys)
        failures = failure_verdict(failed, self.toys, failed > 0.01 * alpha * self.toys)
        return replace(found, verdict=found.verdict + failures)

    def by_pivot(self, alpha: float, stretch: EndSearch) -> End | None:
        def gap(value: float) -> float:
            law, statistic = self.pivot(value), float(self.observed(value)[0])
            assert law is not None
            return law_gap(law, statistic, alpha, bool(self.outward))

        return None if self.pivot(self.typical) is None else smooth_end(gap, stretch, "exact")

    def table(self, values: Floats, background: Floats | None = None, deeper: float = 0.0) -> Table:
        most = most_outcomes(self.options.via, 3 * VALUES * self.cost)
        depth = DEPTH - math.log1p(-max(self.options.level)) + deeper
        table = tabulate(self.profile, self.statistic.finer(), values, most, depth, background)
        self.unfitted |= dict(zip(values.tolist(), table.unfitted.tolist(), strict=True))
        return table

    @cached_property
    def outcomes(self) -> int:
        return int(self.table(np.array([self.typical])).statistics.size)

    def log_sums(self, values: Floats) -> Floats:
        """ln p. A value at which the data are impossible is rejected without a sum."""
        log_p = np.full(len(values), -np.inf)
        if (possible := np.isfinite(self.profile.q(values))).any():
            log_p[possible] = self.summed(values[possible])
        return log_p

    def summed(self, values: Floats) -> Floats:
        table, least = self.table(values), less_ties(self.observed(values), self.statistic.finer())
        return log_tails(table.log_weights, table.statistics >= least[:, None])

    def by_sums(self, alpha: float, stretch: EndSearch) -> End | None:
        def gaps(values: Floats) -> Floats:
            parts = min(len(values), math.ceil(len(values) * self.outcomes / (5 * SUMS_AT_ONCE)))
            return np.concatenate(
                [self.log_sums(part) - math.log(alpha) for part in np.array_split(values, parts)]
            )

        if not can_enumerate(self.profile.poi.model):
            return None
        try:
            # A definition's fits are dear however few the outcomes.
            most = 2 if self.profile.quantity.element is None else 40
            end = stepped_end(gaps, stretch, int(np.clip(SUMS_AT_ONCE / self.outcomes / 4, 2, most)))
        except TooManyOutcomes:
            return None
        place = stretch.inmost if end.value is None else np.clip(end.value, -1e300, 1e300)
        nearest = min(self.unfitted, key=lambda value: abs(value - place))
        return replace(end, verdict=end.verdict + UNFITTED) if self.unfitted[nearest] > 1e-3 * alpha else end

    def effort(self, cost: float | None = None) -> Effort:
        return effort_of(self.options, cost or self.cost, PRECISION, VALUES * self.shares)

    def toy_tail(self, value: float, toys: int, weighted: bool) -> PValue:
        if math.isinf(observed := float(self.observed(value)[0])):
            return PValue(-math.inf, "toys", 0.0)
        if value not in self.sums:
            found = (
                self.null(value).weighted_sums(observed, self.effort) if weighted and observed > 4 else None
            )
            self.sums[value] = found or (self.null(value).plain_sums(observed, self.effort()), None)
        sums, unit = self.sums[value]
        tail = from_toys(sums.reach(toys)) if unit is None else from_weights(sums.reach(toys), unit)
        self.curve[value] = tail.log_p
        return tail

    def by_toys(self, alpha: float, stretch: EndSearch, via: str) -> End:
        weighted, half = wants_weights(via, alpha), 0.0 if self.outward else LOG_HALF
        z = float(z_of(math.log(alpha) + half))

        def gap(toys: int, value: float) -> tuple[float, float]:
            """In sigmas, with the error that it would have at the end."""
            tail = self.toy_tail(value, toys, weighted)
            drawn = self.sums[value][0].toys if value in self.sums else toys
            error = tail.relative_error if tail.via == "importance" else math.sqrt((1 / alpha - 1) / drawn)
            return min(z - float(z_of(tail.log_p + half)), 10.0), mills_ratio(z) * (error or 0.0)

        if not weighted and alpha * (self.effort().most + 1) < 3:
            return End(None, "toys", verdict=UNRESOLVED)
        first = 2000 if weighted else max(2000, int(100 / min(alpha, 1 - alpha)))
        end = noisy_end(gap, stretch, self.effort(), first, "importance" if weighted else "toys")
        if (place := end.value) is None or not self.sums:
            return end
        nearest = self.sums[min(self.sums, key=lambda value: abs(value - place))][0]
        return replace(end, verdict=end.verdict + GAPS) if nearest.totals.get("gaps") else end

    @property
    def toys(self) -> int:
        return sum(sums.toys for sums, _ in self.sums.values())
