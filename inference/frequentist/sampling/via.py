"""How a sampling distribution is found. `Route` interprets `via`, and its `choose` decides `via: auto`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from inference.errors import OutputFailed
from inference.frequentist.sampling.base import PValue, SamplingDistribution
from inference.frequentist.sampling.cls import EnumeratedCLs, SimulatedCLs
from inference.frequentist.sampling.enumerated import enumerate_nulls
from inference.frequentist.sampling.nulls import SEARCH_TOYS, Nulls, column
from inference.frequentist.sampling.outcomes import can_enumerate
from inference.frequentist.sampling.simulated import Simulated, Weighted, rough_critical_value, unevenness
from inference.frequentist.statistics.base import LikelihoodRatio
from inference.toys.budget import Budget, require, work_limit
from inference.toys.loop import Totals
from inference.verdicts import Verdict

# Exact sums may take this share of the work, or this many times more when they are asked for by name.
SUM_SHARE, INSISTED = 0.1, 30
# Outcomes times thetas in memory at once, and how many sums so large an output can afford.
MOST_TERMS, FULL_SUMS = 8_000_000, 10
# Sums leave out a probability of about e^-DEPTH times the smallest that matters, and reach no further down.
DEPTH, ROUGH_DEPTH, DEEPEST = 15.0, 6.0, -1e4
# Below this p, importance sampling takes less work than plain toys.
FAR_TAIL = 2e-3
# The statistics that are kept for critical values: under one null, and under all.
MOST_KEPT, MOST_KEPT_IN_ALL = 1_000_000, 4_000_000
OUT_OF_REACH = Verdict("imprecise", "The tail is too far for more to measure it: `toys` tightens the bound.")
NOT_EXACT = (
    "No exact answer exists here: the outcomes are too many to sum, and no pivot is known for this "
    "question. Use `via: auto`."
)
Answer = TypeVar("Answer")
Distributions = Sequence[SamplingDistribution]


@dataclass(frozen=True)
class Route:
    """The means that `via` allows, and the budget for them."""

    via: str
    budget: Budget
    # Whether the answer goes into a mean over toys, whose own error hides that of a shallow sum.
    is_rough: bool = False

    @classmethod
    def of(cls, via: str, budget: Budget) -> "Route":
        """A fixed number of toys rules out the means that draw none."""
        return cls("toys" if via == "auto" and budget.is_fixed else via, budget)

    def choose(
        self,
        analytic: Callable[[bool], Answer | None],
        enumerated: Callable[[], Answer | None],
        simulated: Callable[[], Answer],
    ) -> Answer:
        """A closed form, else a sum over outcomes, else toys. A means that does not apply gives None."""
        found = self.closed_form(analytic)
        return self.sum_or_toys(enumerated, simulated) if found is None else found

    def sum_or_toys(
        self,
        enumerated: Callable[[], Answer | None],
        simulated: Callable[[], Answer],
        refusal: str = NOT_EXACT,
    ) -> Answer:
        if self.may_be_exact and (found := enumerated()) is not None:
            return found
        if self.via == "exact":
            raise OutputFailed(refusal)
        return simulated()

    def closed_form(self, analytic: Callable[[bool], Answer | None]) -> Answer | None:
        """`analytic` is told whether its answer must be exact, or may be asymptotic."""
        return analytic(self.may_be_exact) if self.may_be_exact or self.is_asymptotic else None

    @property
    def may_be_exact(self) -> bool:
        return self.via in ("auto", "exact")

    @property
    def is_auto(self) -> bool:
        """Whether the user left the choice open, with `via: auto`."""
        return self.via == "auto"

    @property
    def is_asymptotic(self) -> bool:
        return self.via == "asymptotic"

    @property
    def may_simulate(self) -> bool:
        return self.via not in ("exact", "asymptotic")

    def wants_weights(self, p: float = 1.0) -> bool:
        """Whether a tail of about that size is sampled by importance."""
        return self.via == "importance" or (self.is_auto and p < FAR_TAIL)

    def most_outcomes(self, cost: float, thetas: int = 1) -> int:
        """The outcomes that one sum can afford, at `cost` operations each, under that many thetas."""
        parts, work = self.budget.parts, SUM_SHARE * work_limit()
        if self.via == "exact":
            parts, work = min(parts, FULL_SUMS), INSISTED * work
        return int(min(work / parts / cost, MOST_TERMS * min(1, FULL_SUMS / parts) / thetas))

    def with_budget(self, budget: Budget) -> "Route":
        return replace(self, budget=budget)

    def changed(self, **fields: Any) -> "Route":
        """With those fields of its budget replaced."""
        return self.with_budget(replace(self.budget, **fields))

    def shared(self, among: float = 1, at_least: float = 1) -> "Route":
        """With its share of the work divided `among` more parts, and into `at_least` so many in all."""
        return self.changed(parts=max(self.budget.parts * among, at_least))


ASYMPTOTIC = Route("asymptotic", Budget(0.0))


def null_distributions(nulls: Nulls, route: Route, alpha: float) -> Distributions:
    """The distribution under each null, for critical values at alpha. Simulated ones start with no toys."""
    return route.choose(
        lambda exact: nulls.test.analytic(nulls.values, exact),
        lambda: enumerated(nulls, route, math.log(alpha)),
        lambda: simulated(nulls, route.changed(cost=nulls[0].cost), alpha),
    )


def enumerated(
    nulls: Nulls, route: Route, log_least: float, cost: float | None = None
) -> Distributions | None:
    """Exact sums, good for p down to e^log_least. None unless the data are counts with few outcomes."""
    if not can_enumerate(nulls.test.likelihood.model):
        return None
    thetas = sum(points.shape[1] for points in nulls.ranges) if nulls.ranges else len(nulls)
    most = route.most_outcomes(cost or nulls[0].cost, thetas)
    found = enumerate_nulls(nulls, most, (ROUGH_DEPTH if route.is_rough else DEPTH) - max(log_least, DEEPEST))
    return [each[0] if len(each) == 1 else EnumeratedCLs(*each) for each in found] if found else None


def simulated(nulls: Nulls, route: Route, alpha: float, observed: float | None = None) -> list[Simulated]:
    """Toy distributions, weighted if alpha is small. The budget is one null's, and knows a toy's cost."""
    budget = route.budget
    if observed is None:
        most = min(MOST_KEPT, MOST_KEPT_IN_ALL // len(nulls)) // (1 if nulls.backgrounds is None else 6)
        budget = replace(
            budget, toys=None, max_toys=min(budget.most, most), block_size=min(budget.block, 1024)
        )

    def one(member: int) -> Simulated:
        null = nulls[member]
        if nulls.backgrounds is not None:
            return SimulatedCLs(null, budget, observed, background=column(nulls.backgrounds, member)[:, 0])
        # A statistic under 4 is within two sigmas, where weights gain nothing.
        if route.wants_weights(alpha) and (observed is None or observed > 4):
            level = rough_critical_value(null, alpha) if observed is None else observed
            if weighted := Weighted.aimed(null, budget, level, observed):
                return weighted
        return Simulated(null, budget, observed)

    return [one(member) for member in range(len(nulls))]


def p_value(nulls: Nulls, route: Route, observed: float, alpha: float | None = None) -> PValue:
    """The p-value under one null, to the budget's precision, and more closely where it is near `alpha`."""

    def analytic(exact: bool) -> PValue | None:
        found = nulls.test.analytic(nulls.values, exact)
        return found[0].p_value(observed) if found else None

    return route.choose(
        analytic, lambda: summed_p(nulls, route, observed), lambda: simulated_p(nulls, route, observed, alpha)
    )


def summed_p(nulls: Nulls, route: Route, observed: float) -> PValue | None:
    """Outcomes are added until those left out are negligible beside p itself."""
    # A likelihood ratio q has a tail of about e^(-q / 2).
    log_least = -13 - isinstance(nulls.test.statistic, LikelihoodRatio) * max(observed, 0) / 2
    while distributions := enumerated(nulls, route, log_least):
        found = distributions[0].p_value(observed)
        if found.log_p >= log_least + 3 or log_least <= DEEPEST:
            return found
        log_least = max(found.log_p - 8, 4 * log_least)
    return None


def simulated_p(nulls: Nulls, route: Route, observed: float, alpha: float | None) -> PValue:
    """From plain toys, or from weighted ones in a far tail. If neither reaches it, the asymptotic p."""
    null = nulls[0]
    budget, weighted = route.budget.at_cost(null.cost), None
    if route.wants_weights():
        require(SEARCH_TOYS * null.cost)
        if (weighted := weighted_p(Weighted.aimed(null, budget, observed, observed), alpha)) is None:
            raise OutputFailed("No alternatives were found that give such a statistic. Use `via: toys`.")
        return weighted
    plain = Simulated(null, budget, observed, is_plotted=True)
    if route.is_auto and is_far(plain):
        weighted = weighted_p(Weighted.aimed(null, budget, observed, observed), alpha)
    if weighted:
        if weighted.verdict.status == "ok" or (
            weighted.verdict.has("gaps") and weighted.p * budget.most < 0.01
        ):
            return weighted
        if budget.max_toys is None:
            # The weighted toys have spent most of the work.
            plain.loop.budget = replace(budget, max_toys=max(plain.toys, budget.most // 4))
    found = plain_p(plain, alpha)
    if not route.is_auto or plain.excess(None) <= 1:
        return found
    if weighted and (weighted.relative_error or 0) < (found.relative_error or 0):
        return weighted
    asymptotic = nulls.test.analytic(nulls.values, False)
    return extrapolated(asymptotic[0], plain, found) if asymptotic and found.verdict.has("no_hits") else found


def is_far(plain: Simulated) -> bool:
    """Whether the first toys show a tail too small, or too dear, to measure without weights."""
    budget = plain.budget
    plain.refine(budget.first(10 / FAR_TAIL if budget.most > 100_000 else 1000))
    hits = plain.hits
    needed = (plain.toys - hits) / (hits + 1) / budget.precision**2
    return hits < FAR_TAIL * plain.toys or (needed > budget.most and hits < 0.05 * plain.toys)


def plain_p(toys: Simulated, alpha: float | None) -> PValue:
    def excess(_: Totals) -> float:
        if toys.hits:
            return toys.excess(alpha)
        # The toys only double, so that a tail that is out of reach is soon seen to be.
        return 0.0 if toys.is_out_of_reach(alpha) else min(toys.excess(alpha), math.sqrt(2))

    toys.loop.until(excess)
    found = judged(toys)
    if toys.toys < toys.loop.budget.most and found.verdict.has("out_of_toys"):
        return replace(found, verdict=found.verdict.without("out_of_toys") + OUT_OF_REACH)
    return found


def weighted_p(toys: Weighted | None, alpha: float | None) -> PValue | None:
    """The p-value by importance sampling. None if there is no proposal, or no toy reaches the tail.

    Toys are added until p is precise and no few weights dominate it.
    """
    if toys is None or (observed := toys.observed) is None:
        return None
    toys.refine(toys.budget.first(2000))
    if toys.mixture.has_gaps:
        # More toys would only lend a wrong number a small error.
        found = toys.p_value(observed)
    else:
        # The error of a few uneven weights is too rough to grow the toys by more than some ten times.
        toys.loop.until(lambda _: min(max(toys.excess(alpha), unevenness(toys.sums_at(observed))), 3.0), 2000)
        found = judged(toys)
    return found if found.log_p > -math.inf else None


def judged(toys: Simulated) -> PValue:
    """The observed p, marked if it falls short of the wanted precision."""
    assert toys.observed is not None
    found = toys.p_value(toys.observed)
    return replace(found, verdict=found.verdict + toys.loop.budget.verdict(toys.excess(None)))


def extrapolated(asymptotic: SamplingDistribution, plain: Simulated, bound: PValue) -> PValue:
    """Past the toys' reach: the asymptotic p, unless they refute its law. It is unconfirmed, so never ok."""
    assert plain.observed is not None
    (edges, sums), toys = plain.sums(), plain.toys
    expected = toys * asymptotic.tails(edges)[0]
    if (np.abs(sums[0] - expected) > 3.5 * np.sqrt(expected * (1 - expected / toys) + 1)).any():
        return bound
    found = asymptotic.p_value(plain.observed)
    note = f"This p is asymptotic, and unchecked: {toys:,} toys show only that it is under {3 / toys:.2g}."
    how = f"{found.how}, since none of {toys:,} simulated experiments went so far"
    return replace(
        found, verdict=Verdict("imprecise", note, "unchecked"), how=how, floor=bound.floor, curve=bound.curve
    )
