"""The p-value of each value of a quantity, by a closed form, a sum or toys (Neyman 1937).

With the two-sided likelihood ratio, the values that are accepted form Feldman and Cousins' (1998) interval.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.methods.context import Context
from inference.methods.frequentist.ends import End, Stretch, noisy_end, smooth_end, stepped_end
from inference.methods.frequentist.laws import LOG_HALF, Law, z_of
from inference.methods.frequentist.outcomes import DEPTH, Outcomes, outcomes_at
from inference.methods.frequentist.pivots import LinearModel
from inference.methods.frequentist.profile import Profile
from inference.methods.frequentist.statistics import LikelihoodRatio, Statistic, formula_statistic, less_ties
from inference.methods.frequentist.tails import (
    FAR_TAIL,
    NOT_EXACT,
    Null,
    Tail,
    from_toys,
    from_weights,
    most_outcomes,
)
from inference.methods.frequentist.toys import Effort, Sums, effort_of, failure_verdict, permitted
from inference.methods.rows import Verdict
from inference.model.simulate import Simulator
from inference.study.outputs.kinds import Interval

PRECISION = 0.01
# Roughly the values at which an interval's p is needed, which share its limit on work.
VALUES = 16
# Outcomes times values in one batch of exact sums.
SUMS_AT_ONCE = 20_000


class TooManyOutcomes(Exception):
    pass


def law_gap(law: Law, statistic: float, alpha: float, signed: bool) -> float:
    """How far inside the interval a value is, in sigmas, which is nearly linear in the value."""
    half = 0.0 if signed else LOG_HALF
    return float(np.clip(z_of(math.log(alpha) + half) - z_of(law.log_tail(statistic) + half), -np.inf, 40))


def ordered_by(
    text: str, profile: Profile, value: float, error: float, outward: int, context: Context
) -> Statistic:
    """A formula, signed so that large values count against a value too far `outward`."""
    family = profile.family
    # Whether it rises with the quantity shows in toys at two values.
    nearby = np.clip(value + error * np.array([-1, 1]), *family.limits)
    other = float(nearby[np.abs(nearby - value).argmax()])
    toys = [
        Simulator(family.model, profile.theta(x)).draw(context.rng("ordering"), 1000) for x in (value, other)
    ]
    statistic = formula_statistic(
        family.fitter.likelihood, family.model.compile({"statistic": family.model.parse(text)}), toys[0]
    )
    first, second = (statistic(batch).values for batch in toys)
    rises = np.nanmean(np.sign(first - second)) * (value - other) >= 0
    return replace(statistic, sign=-outward if rises else outward)


@dataclass
class Construction:
    """The tests of one quantity's values. With an `outward` side they are one-sided, for the end on that side."""

    context: Context
    options: Interval
    profile: Profile
    linear: LinearModel | None
    outward: int
    # A value near the ends, at which the toys' fits are tuned.
    typical: float
    # Each value tried, and its ln p.
    curve: dict[float, float] = field(default_factory=dict)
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
        return profile.family.ratio(
            self.typical, profile.theta(self.typical), profile.best.modes.theta, self.outward, rng
        )

    def observed(self, values: Floats | float) -> Floats:
        if self.options.statistic is None:
            return self.profile.signed(values, self.outward)
        return np.broadcast_to(self.statistic(self.profile.best.batch).values, np.size(values))

    def null(self, value: float) -> Null:
        theta = self.profile.theta(value)
        return self.profile.family.null(
            self.context, f"{self.label}/{value!r}", self.statistic, value, theta, self.label
        )

    @cached_property
    def cost(self) -> float:
        return self.null(self.typical).cost

    def pivot(self, value: float) -> Law | None:
        if self.linear is None or self.options.statistic is not None:
            return None
        return self.linear.interval_law(self.profile.quantity, self.profile.slope, value, -self.outward)

    def by_pivot(self, alpha: float, stretch: Stretch) -> End | None:
        def gap(value: float) -> float:
            law, statistic = self.pivot(value), float(self.observed(value)[0])
            assert law is not None
            self.curve[value] = float(law.log_tail(statistic))
            return law_gap(law, statistic, alpha, bool(self.outward))

        return None if self.pivot(self.typical) is None else smooth_end(gap, stretch, "exact")

    def enumerated(self, values: Floats, also: Floats | None = None) -> tuple[Outcomes, Floats, Floats]:
        """The outcomes, and their statistics and log probabilities, each shaped (values, outcomes)."""
        family, statistic, fits = self.profile.family, self.statistic.finer(), self.profile.fits(values)
        thetas = np.where(np.isfinite(fits.value), fits.theta, self.profile.best.theta[:, None])
        spanning = thetas[:, np.unique(np.linspace(0, len(values) - 1, 4).astype(int))]
        depth = DEPTH
        if also is not None:
            # A ratio of two tails needs both, however small they are.
            spanning = np.hstack([spanning, also[:, None]])
            depth = min(DEPTH - min(family.model.log_likelihood(theta) for theta in spanning.T), 1e4)
        outcomes = outcomes_at(
            family.model, spanning, most_outcomes(self.options.via, 3 * VALUES * self.cost), max(depth, DEPTH)
        )
        if outcomes is None:
            raise TooManyOutcomes
        count = outcomes.count
        if isinstance(statistic, LikelihoodRatio):
            rows, space = np.tile(np.arange(count), len(values)), family.held(values.repeat(count))
            null = statistic.null(outcomes.batch, [thetas.repeat(count, axis=1)], space, rows)
            starts = [null.lowest_of(len(values)).theta]
            scores = statistic.compare(
                outcomes.batch, rows, null, statistic.alternative(outcomes.batch, starts).pick(rows), space
            )
        else:
            scores = statistic(outcomes.batch)
        statistics = np.broadcast_to(
            np.where(scores.failed, np.inf, scores.values).reshape(-1, count), (len(values), count)
        )
        return outcomes, statistics, outcomes.log_probabilities(family.fitter.likelihood, thetas)

    def log_sums(self, values: Floats) -> Floats:
        _, statistics, log_weights = self.enumerated(values)
        observed = self.observed(values)
        reached = statistics >= less_ties(observed, self.statistic.finer())[:, None]
        log_p = np.where(
            np.isposinf(observed), -np.inf, logsumexp(np.where(reached, log_weights, -np.inf), axis=1)
        )
        self.curve |= dict(zip(values.tolist(), log_p.tolist(), strict=True))
        return log_p

    def by_sums(self, alpha: float, stretch: Stretch) -> End:
        return self.summed_end(self.log_sums, alpha, stretch)

    def summed_end(self, log_p: Callable[[Floats], Floats], alpha: float, stretch: Stretch) -> End:
        count = self.enumerated(np.array([self.typical]))[0].count

        def gaps(values: Floats) -> Floats:
            parts = np.array_split(
                values, min(len(values), math.ceil(len(values) * count / (5 * SUMS_AT_ONCE)))
            )
            return np.concatenate([log_p(part) for part in parts]) - math.log(alpha)

        return stepped_end(gaps, stretch, int(np.clip(SUMS_AT_ONCE / count / 4, 2, 40)))

    def effort(self, cost: float | None = None) -> Effort:
        return effort_of(self.options, cost or self.cost, PRECISION, VALUES)

    def toy_tail(self, value: float, toys: int, weighted: bool) -> Tail:
        if math.isinf(observed := float(self.observed(value)[0])):
            return Tail(-math.inf, "toys", 0.0)
        if value not in self.sums:
            found = (
                self.null(value).weighted_sums(observed, self.effort) if weighted and observed > 4 else None
            )
            self.sums[value] = found or (self.null(value).plain_sums(observed, self.effort()), None)
        sums, unit = self.sums[value]
        tail = from_toys(sums.reach(toys)) if unit is None else from_weights(sums.reach(toys), unit)
        self.curve[value] = tail.log_p
        return tail

    def by_toys(self, alpha: float, stretch: Stretch, via: str) -> End:
        weighted = via == "importance" or (via == "auto" and alpha < FAR_TAIL)
        half = 0.0 if self.outward else LOG_HALF
        z = float(z_of(math.log(alpha) + half))
        per_log_p = alpha * math.exp(half + z * z / 2) * math.sqrt(2 * math.pi)

        def gap(value: float, toys: int) -> tuple[float, float]:
            tail = self.toy_tail(value, toys, weighted)
            drawn = self.sums[value][0].toys if value in self.sums else toys
            error = (
                tail.relative_error if tail.via == "importance" else math.sqrt((1 - alpha) / (alpha * drawn))
            )
            return min(z - float(z_of(tail.log_p + half)), 10.0), per_log_p * (error or 0.0)

        if not weighted and alpha * (self.effort().most + 1) < 3:
            return End(
                None, "toys", verdict=Verdict("imprecise", "There are too few toys to resolve this level.")
            )
        first = 2000 if weighted else max(2000, int(100 / min(alpha, 1 - alpha)))
        return noisy_end(gap, stretch, self.effort(), first, "importance" if weighted else "toys")

    @property
    def toys(self) -> int:
        return sum(sums.toys for sums, _ in self.sums.values())

    def failures(self, alpha: float) -> Verdict:
        failed = sum(float(sums["failed"]) for sums, _ in self.sums.values() if sums.toys)
        return failure_verdict(failed, self.toys, failed > 0.01 * alpha * self.toys)


def choose(construction: Construction, alpha: float, stretch: Stretch, asymptotic: End) -> End:
    """A pivot, else a sum, else toys; and the asymptotic end if too few toys agree with it."""
    via = permitted(construction.options.via, construction.options)
    if via == "asymptotic":
        return asymptotic
    if via in ("auto", "exact"):
        if (found := construction.by_pivot(alpha, stretch)) is not None:
            return found
        try:
            return construction.by_sums(alpha, stretch)
        except TooManyOutcomes:
            if via == "exact":
                raise OutputFailed(NOT_EXACT) from None
    found = construction.by_toys(alpha, stretch, via)
    failures = construction.failures(alpha)
    short = via == "auto" and found.verdict.status == "imprecise" and not failures.note
    if short and construction.options.statistic is None and found.agrees_with(asymptotic):
        note = f"Toys agree with this asymptotic end, and check it to within {found.error:.2g}."
        return replace(asymptotic, verdict=asymptotic.verdict + Verdict(note=note))
    return replace(found, verdict=found.verdict + failures)
