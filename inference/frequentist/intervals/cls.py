"""The CLs upper limit (Read 2002) with its expected band, ordered by q-tilde (Cowan et al. 2011).

CLs is the p-value of a signal, over the probability of data as unlike it under the background alone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from inference.arrays import Floats
from inference.frequentist.intervals.ends import End, EndSearch, noisy_end, smooth_end
from inference.frequentist.intervals.neyman import Construction
from inference.frequentist.profiles.asimov import typical_statistic
from inference.frequentist.sampling.cls import FEWEST_IN_TAIL, TwoTails
from inference.frequentist.sampling.enumerated import Table, log_tails
from inference.frequentist.statistics.base import less_ties
from inference.frequentist.theory.laws import NormalLaw
from inference.verdicts import Verdict

# The expected limits, and the background's fluctuation in sigmas that gives each.
EXPECTED = {"expected_m2": -2, "expected_m1": -1, "expected": 0, "expected_p1": 1, "expected_p2": 2}
# The band's ends are wanted this many times less precisely than the limit.
BAND_LENIENCY = 3
UNMEASURED = Verdict("imprecise", "Too few toys of the background reach this far to measure CLs: use more.")


def asymptotic_log_cls(statistic: float, typical: float, sigmas: int | None) -> float:
    """`typical` is the statistic of the background's expected data. With `sigmas`, it alone is used."""
    room = max(math.sqrt(typical), 1e-12)
    law = NormalLaw(1, below=room, side=-1)
    if sigmas is not None:
        law, statistic = NormalLaw(1, side=-1), (room - sigmas) * abs(room - sigmas)
    if not math.isfinite(statistic + room):
        return -math.inf
    return float(law.log_tail(statistic) - law.log_tail(statistic, -room))


@dataclass
class CLs(Construction):
    """`sigmas` picks the curve that is being followed: None for the observed one. All share their toys."""

    background: float = 0.0
    sigmas: int | None = None
    tails: dict[float, TwoTails] = field(default_factory=dict)

    @cached_property
    def background_theta(self) -> Floats:
        return self.profile.theta(self.background)

    @cached_property
    def asimov(self) -> tuple[Callable[[float], float], float | None]:
        return typical_statistic(self.context, self.profile.poi, self.background_theta)

    def log_asymptotic(self, value: float, sigmas: int | None) -> float:
        observed = float(self.observed(value)[0]) if sigmas is None else 0.0
        return asymptotic_log_cls(observed, self.asimov[0](value), sigmas)

    def asymptotic_end(self, alpha: float, stretch: EndSearch, via: str = "asymptotic") -> End:
        end = smooth_end(
            lambda value: scaled_gap(self.log_asymptotic(value, self.sigmas), alpha), stretch, via
        )
        if self.asimov[1] is None or end.value is None or math.isinf(end.value):
            return end
        return replace(
            end, error=self.asimov[1] * (end.value - self.background) / math.sqrt(self.asimov[0](end.value))
        )

    def by_pivot(self, alpha: float, stretch: EndSearch) -> End | None:
        law = self.pivot(self.typical)
        is_exact = (
            isinstance(law, NormalLaw) and not law.residual and np.isinf(law.above) and np.isfinite(law.below)
        )
        return self.asymptotic_end(alpha, stretch, "exact") if is_exact else None

    def table(self, values: Floats, background: Floats | None = None, deeper: float = 0.0) -> Table:
        """After a deficit both tails are small, and the sums must reach down as far as the data are rare."""
        theta = self.background_theta
        if self.profile.estimate <= self.background:
            deeper = min(-self.profile.poi.model.log_likelihood(theta), 1e4)
        return super().table(values, theta, max(deeper, 2.0))

    def summed(self, values: Floats) -> Floats:
        return self.summed_curve(self.table(values), values, self.sigmas)

    def summed_curve(self, table: Table, values: Floats, sigmas: int | None) -> Floats:
        if sigmas is None:
            levels = self.observed(values)
        else:
            order = np.argsort(-table.statistics, axis=1, kind="stable")
            tails = np.cumsum(np.exp(table.log_background[0])[order], axis=1)
            first, each = (tails >= ndtr(sigmas) - 1e-12).argmax(axis=1), np.arange(len(values))
            levels = table.statistics[each, order[each, first]]
        reached = table.statistics >= less_ties(levels, self.statistic.finer())[:, None]
        log_cls = log_tails(table.log_weights, reached) - log_tails(table.log_background, reached)
        return np.where(np.isnan(log_cls), -np.inf, log_cls)

    def toy_cls(self, value: float, toys: int, sigmas: int | None) -> tuple[float, float]:
        """ln CLs and its error."""
        observed = float(self.observed(value)[0])
        if math.isinf(observed) and sigmas is None:
            return -math.inf, 0.0
        if value not in self.tails:
            self.tails[value] = TwoTails.of(
                self.null(value), self.background_theta, observed, self.effort(2 * self.cost)
            )
            self.sums[value] = self.tails[value].sums, None
        self.tails[value].sums.reach(toys)
        return self.tails[value].log_cls(None if sigmas is None else ndtr(sigmas))

    def by_toys(self, alpha: float, stretch: EndSearch, via: str) -> End:
        effort, via = self.effort(2 * self.cost), "importance" if via == "importance" else "toys"
        first = effort.first(2000)
        if self.sigmas is None:
            while (
                not (is_measured := math.isfinite(self.toy_cls(self.typical, first, None)[1]))
                and first < effort.most
            ):
                first = effort.first(8 * first)
        else:
            effort = replace(effort, precision=BAND_LENIENCY * effort.precision)
            is_measured = first * ndtr(-abs(self.sigmas)) >= FEWEST_IN_TAIL / 2
        if not is_measured:
            return End(None, via, verdict=UNMEASURED)

        def gap(toys: int, value: float) -> tuple[float, float]:
            log_cls, error = self.toy_cls(value, toys, self.sigmas)
            return scaled_gap(log_cls, alpha), min(error, 10.0) / (2 * math.sqrt(-math.log(alpha)))

        end = noisy_end(gap, stretch, effort, first, via)
        if end.error is not None and end.value is not None:
            # A crossing counts only where CLs itself was measured, rather than ceased to be.
            inside = max(value for value in self.tails if value <= end.value)
            log_cls, error = self.toy_cls(inside, 0, self.sigmas)
            if not error < 1 or not (stretch.whole or abs(log_cls - math.log(alpha)) < 0.7 + 4 * error):
                return End(None, via, verdict=UNMEASURED)
        return end

    @property
    def toys(self) -> int:
        return 2 * super().toys


def scaled_gap(log_cls: float, alpha: float) -> float:
    """Nearly linear in the signal, which makes the end quick to find."""
    return math.sqrt(-math.log(alpha)) - math.sqrt(max(-log_cls, 0.0))
