"""The CLs upper limit (Read 2002) with its expected band, ordered by q-tilde (Cowan et al. 2011)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from scipy.special import ndtr

from inference.arrays import Floats
from inference.frequentist.intervals.ends import End, EndSearch, noisy_end
from inference.frequentist.intervals.neyman import VALUES, Construction
from inference.frequentist.sampling.base import CLsDistribution, PValue
from inference.frequentist.sampling.cls import FEWEST_IN_TAIL
from inference.frequentist.sampling.via import DEEPEST, Distributions
from inference.toys.budget import Budget
from inference.verdicts import Verdict

# The expected limits, and the background's fluctuation in sigmas that gives each.
EXPECTED = {"expected_m2": -2, "expected_m1": -1, "expected": 0, "expected_p1": 1, "expected_p2": 2}
# The band's ends are wanted this many times less precisely than the limit.
BAND_LENIENCY = 3
UNMEASURED = Verdict("imprecise", "Too few toys of the background reach this far to measure CLs: use more.")


@dataclass
class CLsConstruction(Construction):
    """The observed curve and the expected ones share their sums and their toys."""

    # The curve that is being followed: None for the observed one.
    sigmas: int | None = None

    def p_values(self, distributions: Distributions, values: Floats) -> Sequence[PValue]:
        if self.sigmas is None:
            return super().p_values(distributions, values)
        return [each.expected(self.sigmas) for each in distributions if isinstance(each, CLsDistribution)]

    def gap(self, log_p: float, alpha: float) -> float:
        """How far inside the limit a CLs is, on a scale nearly linear in the signal, for a quick root."""
        return math.sqrt(-math.log(alpha)) - math.sqrt(max(-log_p, 0.0))

    def by_formula(self, alpha: float, search: EndSearch, exact: bool) -> End | None:
        """Where toys stand in for the expected data, their error is the limit's."""
        end = super().by_formula(alpha, search, exact)
        if end is None or end.value is None or math.isinf(end.value) or not self.test.asimov[1]:
            return end
        (statistic, error), signal = self.test.asimov, end.value - (self.test.limit or 0.0)
        return replace(end, error=(error or 0.0) * signal / math.sqrt(statistic(end.value)))

    @cached_property
    def log_least(self) -> float:
        """After a deficit both tails are small, and the sums must reach down as far as the data are rare."""
        test, log_rarity = self.test, -2.0
        if test.profile().estimate <= (test.limit or 0.0):
            log_rarity = min(test.poi.model.log_likelihood(test.at_limit), log_rarity)
        return max(math.log(self.least_alpha) + log_rarity, DEEPEST)

    @cached_property
    def budget(self) -> Budget:
        return self.route.budget.shared(2 * VALUES * self.shares).at_cost(2 * self.cost)

    def by_toys(self, alpha: float, search: EndSearch) -> End:
        def error_at(value: float, toys: int) -> float:
            return self.toy_p(value, toys, alpha).relative_error or 0.0

        def gap(toys: int, value: float) -> tuple[float, float]:
            found = self.toy_p(value, toys, alpha)
            error = min(found.relative_error or 0.0, 10.0)
            return self.gap(found.log_p, alpha), error / (2 * math.sqrt(-math.log(alpha)))

        budget, via = self.budget, "importance" if self.route.wants_weights() else "toys"
        first, unmeasured = budget.first(2000), End(None, via, verdict=UNMEASURED)
        if self.sigmas is None:
            while math.isinf(error_at(search.guess, first)):
                if first >= budget.most:
                    return unmeasured
                first = budget.first(8 * first)
        elif first * ndtr(-abs(self.sigmas)) < FEWEST_IN_TAIL / 2:
            return unmeasured
        else:
            budget = replace(budget, precision=BAND_LENIENCY * budget.precision)
        end = self.toy_end(noisy_end(gap, search, budget, first, via), search)
        if end.error is None or end.value is None:
            return end
        # A crossing counts only where CLs was measured on both sides of it, and did not just cease to be.
        inside = max(value for value in self.simulations if value <= end.value)
        outside = min((value for value in self.simulations if value > end.value), default=inside)
        sides = [inside] if search.is_integer else [inside, outside]
        return end if all(error_at(value, 0) < 1 for value in sides) else unmeasured

    def curves(self, values: Floats) -> dict[int | None, Floats]:
        """CLs at the values, for a plot: observed under None, and expected under each number of sigmas."""
        found = self.found_at(values)
        return {n: replace(self, sigmas=n).curve(values, found) for n in (None, *EXPECTED.values())}

    @property
    def toys(self) -> int:
        return 2 * super().toys
