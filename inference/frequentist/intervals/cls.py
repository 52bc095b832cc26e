"""The CLs upper limit (Read 2002) with its expected band, ordered by q-tilde (Cowan et al. 2011)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from inference.arrays import Floats
from inference.frequentist.intervals.design import background_of
from inference.frequentist.intervals.ends import End, EndSearch, noisy_end, secant_end
from inference.frequentist.intervals.neyman import OVERDRAFT, VALUES, Construction
from inference.frequentist.sampling.base import CLsDistribution, PValue
from inference.frequentist.sampling.cls import FEWEST_IN_TAIL, AnalyticCLs
from inference.frequentist.sampling.outcomes import can_enumerate
from inference.frequentist.sampling.via import DEEPEST, Distributions, enumerated, simulated
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.frequentist.theory.laws import CLsLaw
from inference.model.build import fixing
from inference.model.model import Model, Quantity
from inference.toys.budget import Budget
from inference.verdicts import Verdict

# The expected limits, and the background's fluctuation in sigmas that gives each.
EXPECTED = {"expected_m2": -2, "expected_m1": -1, "expected": 0, "expected_p1": 1, "expected_p2": 2}
# The band's ends are wanted this many times less precisely than the limit.
BAND_LENIENCY = 3
FIRST_TOYS = 2000
UNMEASURED = Verdict("imprecise", "Too few toys of the background reach this far to measure CLs: use more.")


def search_verdict(model: Model, quantity: Quantity) -> Verdict:
    """On asymptotic results, which assume that every parameter has an effect without the signal too."""
    if quantity.element is not None:
        background = fixing(model, np.array([quantity.element]), background_of(model, quantity))
        if (searched := HypothesisPair(background, model, model).searched).any():
            name = model.layout.names[int(searched.argmax())]
            note = (
                f"`{name}` has no effect without the signal, and the asymptotic formulas ignore the search "
                "over it. Fix or sweep it, or use `via: toys`."
            )
            return Verdict("imprecise", note)
    return Verdict()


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
    def has_search(self) -> bool:
        return search_verdict(self.test.poi.model, self.test.poi.quantity) != Verdict()

    @cached_property
    def log_least(self) -> float:
        """After a deficit both tails are small, and the sums must reach down as far as the data are rare."""
        test, log_rarity = self.test, -2.0
        if test.profile().estimate <= (test.limit or 0.0):
            log_rarity = min(test.poi.model.log_likelihood(test.at_limit), log_rarity)
        return max(math.log(self.least_alpha) + log_rarity, DEEPEST)

    def at_value(self, value: float) -> list[PValue]:
        """The CLs of one value: observed, then expected in the order of EXPECTED."""
        values = np.array([value])
        observed = float(self.observed(values)[0])

        def curves(distributions: Distributions | None) -> list[PValue] | None:
            if not distributions:
                return None
            (found,) = distributions
            assert isinstance(found, CLsDistribution)
            # Where the estimate lies above the value, the asymptotic formulas are taken at q-tilde = 0.
            p = found.p_value(observed)
            p = found.p_value(0.0) if observed < 0 and p.via == "asymptotic" else p
            return [p, *map(found.expected, EXPECTED.values())]

        def by_formula(exact: bool) -> list[PValue] | None:
            """Where toys stand in for the expected data, CLs has the error of their statistic."""
            found = curves(self.test.analytic(values, exact))
            if not found or not (error := self.test.asimov[1]):
                return found
            law = CLsLaw((math.sqrt(self.test.asimov[0](value)) + error) ** 2, self.test.stops_at_limit)
            moved = curves([AnalyticCLs(law, exact)])
            return [
                replace(p, relative_error=abs(other.log_p - p.log_p))
                for p, other in zip(found, moved or (), strict=True)
            ]

        def by_sums() -> list[PValue] | None:
            if not can_enumerate(self.test.poi.model):
                return None
            # The lowest expected CLs is some e^(-q / 2), for the q of a deficit of two sigmas.
            signal = math.sqrt(max(observed, self.test.asimov[0](value))) + 2
            return curves(enumerated(self.nulls(values), self.route, self.log_least - signal**2 / 2))

        def by_toys() -> list[PValue]:
            route = self.route.changed(cost=2 * self.cost)
            (toys,) = simulated(self.nulls(values), route, self.least_alpha, observed)
            self.simulations[value], budget = toys, route.budget
            wanted = budget.precision * np.array([1, *[BAND_LENIENCY] * len(EXPECTED)])

            def excesses() -> Floats:
                return np.asarray(np.array([p.relative_error for p in curves([toys]) or ()]) / wanted)

            toys.loop.until(lambda _: max(toys.excess(self.least_alpha), excesses().max()), FIRST_TOYS // 2)
            return [
                replace(p, verdict=p.verdict + (UNMEASURED if math.isinf(excess) else budget.verdict(excess)))
                for p, excess in zip(curves([toys]) or (), excesses(), strict=True)
            ]

        return self.route.choose(by_formula, by_sums, by_toys)

    @cached_property
    def is_smooth(self) -> bool:
        """Whether CLs has no steps: some data are continuous, and every toy has them."""
        model = self.test.poi.model
        lines = [line for line in model.evaluated(model.example) if line.name not in model.compiler.ragged]
        return not self.test.poi.is_integer and not all(line.distribution.discrete for line in lines)

    @cached_property
    def budget(self) -> Budget:
        whole = self.route.budget.shared(self.shares).at_cost(2 * self.cost)
        part = whole.shared(VALUES if self.is_smooth else 2 * VALUES).resolving(self.least_alpha)
        return whole if self.is_smooth else part

    def by_toys(self, alpha: float, search: EndSearch) -> End:
        def error_at(value: float, toys: int) -> float:
            return self.toy_p(value, toys, alpha).relative_error or 0.0

        def gap(toys: int, value: float) -> tuple[float, float]:
            found = self.toy_p(value, toys, alpha)
            error = min(found.relative_error or 0.0, 10.0)
            return self.gap(found.log_p, alpha), error / (2 * math.sqrt(-math.log(alpha)))

        budget, via = self.budget, "importance" if self.route.wants_weights() else "toys"
        first, unmeasured = budget.first(FIRST_TOYS), End(None, via, verdict=UNMEASURED)
        if self.is_smooth and not (budget.toys or budget.max_toys):
            first = min(first, max(budget.most // VALUES, FIRST_TOYS // 10))
            left = OVERDRAFT * budget.most - self.toys // 2
            budget = replace(budget, max_toys=int(np.clip(left, first, budget.most)))
        if self.sigmas is None:
            while math.isinf(error_at(search.guess, first)):
                if first >= budget.most:
                    return unmeasured
                first = budget.first(8 * first)
        elif first * ndtr(-abs(self.sigmas)) < FEWEST_IN_TAIL / 2:
            return unmeasured
        else:
            budget = replace(budget, precision=BAND_LENIENCY * budget.precision)
            if self.simulations and self.has_search:
                # The formulas that gave the guess ignore a search, so the toys drawn so far know better.
                guess = min(self.simulations, key=lambda value: abs(gap(0, value)[0]))
                search = replace(search, guess=guess, width=max(guess - search.inmost, search.width))
        end = secant_end(gap, search, budget, first, via, self.simulations) if self.is_smooth else None
        end = self.toy_end(end or noisy_end(gap, search, budget, first, via), search)
        if end.error is None or end.value is None:
            return end
        # A crossing counts only where CLs was measured on both sides of it, and did not just cease to be.
        inside = max((x for x in self.simulations if x <= end.value), default=min(self.simulations))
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
