"""The Neyman (1937) construction: an end lies where the p-value of a value falls through alpha."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.frequentist.intervals.ends import (
    UNRESOLVED,
    End,
    EndSearch,
    noisy_end,
    secant_end,
    smooth_end,
    stepped_end,
)
from inference.frequentist.procedures.value_test import ValueTest
from inference.frequentist.sampling.base import PValue, SamplingDistribution
from inference.frequentist.sampling.nulls import Nulls
from inference.frequentist.sampling.outcomes import can_enumerate
from inference.frequentist.sampling.via import Distributions, Route, enumerated, simulated
from inference.frequentist.theory.laws import LOG_HALF, mills_ratio, z_of
from inference.toys.budget import Budget, affordable
from inference.verdicts import Verdict

# Roughly the values at which toys are drawn for one interval. Sums are taken at three times as many.
VALUES = 16
# The default precision takes up to 40,000 toys at each. Unless the budget buys several times as many, secants
# spend them at fewer values.
PLENTY, SECANT_VALUES = 150_000, 5
# No more toys are drawn once they have taken this many budgets.
OVERDRAFT = 1.4
UNCHECKED = Verdict("imprecise", "The budget was spent before toys could check this end: raise `budget`.")
# Outcomes times values in one batch of exact sums.
SUMS_AT_ONCE = 20_000
# An end is found by sums to this share of the width, about as closely as their depth allows.
TOLERANCE, ROUGH_TOLERANCE = 1e-6, 3e-3


class TooManyOutcomes(Exception):
    pass


class BudgetSpent(Exception):
    pass


@dataclass
class Construction:
    test: ValueTest
    route: Route
    # The smallest alpha that will be asked for, and how many intervals share the budget.
    least_alpha: float
    shares: int = 1
    # The means that the ends took: "analytic", "enumerated" or "simulated".
    means: set[str] = field(default_factory=set)
    # At each value tried: its toys, or the verdict of its sum.
    simulations: dict[float, SamplingDistribution] = field(default_factory=dict)
    summed: dict[float, Verdict] = field(default_factory=dict)

    def end(self, alpha: float, search: EndSearch) -> End:
        return self.route.choose(
            lambda exact: self.by_formula(alpha, search, exact),
            lambda: self.by_sums(alpha, search),
            lambda: self.by_toys_within_budget(alpha, search),
        )

    def by_toys_within_budget(self, alpha: float, search: EndSearch) -> End:
        """An interval in several pieces has more ends than the budget was shared among."""
        try:
            return self.by_toys(alpha, search)
        except BudgetSpent:
            return (self.by_formula(alpha, search, False) or End(None, "toys")).judged(UNCHECKED)

    def observed(self, values: Floats) -> Floats:
        profile = self.test.profile()
        if self.test.formula is None:
            return profile.signed(values, self.test.outward)
        return np.broadcast_to(self.test.statistic(profile.best.batch).values, len(values))

    def p_values(self, distributions: Distributions, values: Floats) -> Sequence[PValue]:
        return [
            each.p_value(q) for each, q in zip(distributions, self.observed(values).tolist(), strict=True)
        ]

    def nulls(self, values: Floats) -> Nulls:
        """The null of each value, with the nuisance parameters at their best fit (Chuang and Lai 2000)."""
        test, profile = self.test, self.test.profile()
        fits = profile.fits(values)
        thetas = np.where(np.isfinite(fits.value), fits.theta, profile.best.theta[:, None])
        backgrounds = test.at_limit[:, None] if test.is_cls else None
        return Nulls(test, test.streams, repr(float(values[0])), thetas, values, backgrounds, stream="toys")

    def gap(self, log_p: float, alpha: float) -> float:
        """How far inside the interval a value is, in sigmas, which is nearly linear in the value."""
        half = 0.0 if self.test.outward else LOG_HALF
        return float(np.clip(z_of(math.log(alpha) + half) - z_of(log_p + half), -np.inf, 40))

    def by_formula(self, alpha: float, search: EndSearch, exact: bool) -> End | None:
        def gap(value: float) -> float:
            distributions = self.test.analytic(values := np.array([value]), exact) or ()
            return self.gap(self.p_values(distributions, values)[0].log_p, alpha)

        if self.test.analytic(np.empty(0), exact) is None:
            return None
        self.means.add("analytic")
        return smooth_end(gap, search, "exact" if exact else "asymptotic")

    @cached_property
    def cost(self) -> float:
        return self.nulls(np.array([self.test.typical]))[0].cost

    @property
    def log_least(self) -> float:
        """Ln of the smallest probability that matters to a sum."""
        return math.log(self.least_alpha)

    def enumerated(self, values: Floats) -> Distributions:
        if not (
            found := enumerated(self.nulls(values), self.route.shared(3 * VALUES), self.log_least, self.cost)
        ):
            raise TooManyOutcomes
        return found

    @cached_property
    def outcomes(self) -> int:
        return self.enumerated(np.array([self.test.typical]))[0].outcomes

    def log_sums(self, values: Floats) -> Floats:
        """Ln p. A value at which the data are impossible is rejected without a sum."""
        log_p = np.full(len(values), -np.inf)
        possible = np.flatnonzero(np.isfinite(self.test.profile().q(values)))
        parts = min(len(possible), math.ceil(len(possible) * self.outcomes / (5 * SUMS_AT_ONCE)))
        for part in np.array_split(possible, parts) if parts else ():
            found = self.p_values(self.enumerated(values[part]), values[part])
            log_p[part] = [each.log_p for each in found]
            self.summed.update(zip(values[part].tolist(), (each.verdict for each in found), strict=True))
        return log_p

    def by_sums(self, alpha: float, search: EndSearch) -> End | None:
        if not can_enumerate(self.test.poi.model):
            return None
        try:
            # A definition's fits are dear however few the outcomes.
            most = 2 if self.test.poi.quantity.element is None or self.route.is_rough else 40
            points = affordable(SUMS_AT_ONCE, 4 * self.outcomes, 2, most)
            tolerance = ROUGH_TOLERANCE if self.route.is_rough else TOLERANCE
            end = stepped_end(
                lambda values: self.log_sums(values) - math.log(alpha), search, points, tolerance
            )
        except TooManyOutcomes:
            return None
        self.means.add("enumerated")
        return end.judged(self.summed.get(nearest(self.summed, end, search), Verdict()))

    @cached_property
    def even_share(self) -> Budget:
        return self.route.budget.shared(VALUES * self.shares).at_cost(self.cost)

    @cached_property
    def budget(self) -> Budget:
        """The budget of each value. All have one size of block, so that they share their random numbers."""
        each = self.even_share.resolving(self.least_alpha)
        return each.shared(SECANT_VALUES / VALUES) if self.is_thrifty else each

    @cached_property
    def is_thrifty(self) -> bool:
        """Whether toys are so dear, and p so smooth, that each end had better spend them at one value."""
        poi, each = self.test.poi, self.even_share
        is_smooth = not (poi.is_integer or can_enumerate(poi.model) or self.test.formula)
        return is_smooth and not (each.toys or each.max_toys) and each.most < PLENTY

    @property
    def is_spent(self) -> bool:
        sides = 1 if self.test.is_cls else 2
        budget = self.route.budget.shared(self.shares * sides / OVERDRAFT).at_cost(self.cost)
        return not (budget.toys or budget.max_toys) and self.toys > budget.most

    def toy_p(self, value: float, toys: int, alpha: float) -> PValue:
        values = np.array([value])
        if math.isinf(observed := float(self.observed(values)[0])):
            return PValue(-math.inf, "toys", 0.0)
        if toys > (self.simulations[value].toys if value in self.simulations else 0) and self.is_spent:
            raise BudgetSpent
        if value not in self.simulations:
            route = self.route.with_budget(self.budget)
            self.simulations[value] = simulated(self.nulls(values), route, alpha, observed)[0]
        self.simulations[value].refine(toys)
        return self.p_values([self.simulations[value]], values)[0]

    def by_toys(self, alpha: float, search: EndSearch) -> End:
        is_weighted = self.route.wants_weights(alpha)
        slope = mills_ratio(float(z_of(math.log(alpha) + (0.0 if self.test.outward else LOG_HALF))))

        def gap(toys: int, value: float) -> tuple[float, float]:
            """The gap, and the error that it would have if p were alpha."""
            found = self.toy_p(value, toys, alpha)
            drawn = self.simulations[value].toys if value in self.simulations else toys
            error = found.relative_error if found.via == "importance" else math.sqrt((1 / alpha - 1) / drawn)
            return min(self.gap(found.log_p, alpha), 10.0), slope * (error or 0.0)

        if not is_weighted and alpha * (self.budget.most + 1) < 3:
            return End(None, "toys", verdict=UNRESOLVED)
        first = 2000 if is_weighted else max(2000, int(100 / min(alpha, 1 - alpha)))
        budget, via, end = self.even_share, "importance" if is_weighted else "toys", None
        if self.is_thrifty:
            end = secant_end(gap, search, self.budget, budget.first(first), via, ())
        return self.toy_end(end or noisy_end(gap, search, budget, first, via), search)

    def toy_end(self, end: End, search: EndSearch) -> End:
        """Adds the nearest toys' verdict on failures and on their proposal. The end's error covers noise."""
        self.means.add("simulated")
        if not self.simulations:
            return end
        verdict = self.toy_p(nearest(self.simulations, end, search), 0, self.least_alpha).verdict
        return end.judged(verdict.without("no_hits").without("uneven"))

    def found_at(self, values: Floats) -> Distributions:
        """The distributions at the values, by the ends' own means. With toys, only at values tried."""
        if self.simulations:
            return [self.simulations[value] for value in values.tolist()]
        if "enumerated" in self.means:
            with suppress(TooManyOutcomes):
                return self.enumerated(values)
        return self.test.analytic(values, "analytic" in self.means) or []

    def curve(self, values: Floats, distributions: Distributions | None = None) -> Floats:
        """The p-values, for a plot."""
        found = self.found_at(values) if distributions is None else distributions
        return np.array([each.p for each in self.p_values(found, values)] if found else values * np.nan)

    @property
    def toys(self) -> int:
        return sum(each.toys for each in self.simulations.values())


def nearest(
    tried: dict[float, Verdict] | dict[float, SamplingDistribution], end: End, search: EndSearch
) -> float:
    place = search.inmost if end.value is None else min(max(end.value, -1e300), 1e300)
    return min(tried, key=lambda value: abs(value - place), default=place)
