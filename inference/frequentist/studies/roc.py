"""Power against size for one or more tests, on the same toys, and the area under that curve."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.frequentist.procedures.test import PreparedTest, TestDesign
from inference.frequentist.statistics.base import Statistic, less_ties
from inference.frequentist.studies.prepared import prepared_for
from inference.frequentist.studies.truths import Truth
from inference.records import Row
from inference.toys.budget import Budget, affordable
from inference.toys.failures import at_worst, failure_tally, failure_verdict
from inference.toys.loop import Totals, ToyLoop, sums_above
from inference.toys.streams import Streams, Tally

# Enough for a false-alarm rate of a thousandth to show.
LEAST_TOYS = 20_000


@dataclass(frozen=True)
class Curve:
    auc: Row
    sizes: Floats
    powers: Floats
    # Under the truth, and as many under the null.
    toys: int


def roc_curves(
    streams: Streams, designs: Mapping[str, TestDesign], truth: Truth, budget: Budget
) -> list[Curve]:
    ranking = Ranking(
        streams, truth, {name: prepared_for(streams, each, [truth]) for name, each in designs.items()}
    )
    loop = ToyLoop(streams, "toys", ranking.block, budget.at_cost(ranking.cost))
    verdict = loop.until(lambda totals: auc_errors(totals).max() / budget.precision, LEAST_TOYS)
    curves, both_sides = [], Totals(sums=loop.sums, toys=2 * loop.toys)
    for i, (name, error) in enumerate(zip(designs, auc_errors(loop), strict=True)):
        auc = Row("auc", loop.mean("places")[i, 0], name, error, via="toys", truth=truth.shown)
        sizes, powers = np.unique(np.c_[[1.0, 1.0], loop.mean(f"above {i}")], axis=1)[:, ::-1]
        own = verdict + failure_verdict(both_sides, error, i)
        curves.append(Curve(own.on(auc), sizes, powers, loop.toys))
    return curves


@dataclass(frozen=True)
class Ranking:
    """The tests' statistics under one truth and under their nulls."""

    streams: Streams
    truth: Truth
    tests: Mapping[str, PreparedTest]

    @cached_property
    def nulls(self) -> list[Truth]:
        return [self.truth.under(t.pair.h0, t.thetas[0][:, 0], t.pair.ranged) for t in self.tests.values()]

    @property
    def statistics(self) -> list[Statistic]:
        return [test.statistic for test in self.tests.values()]

    @cached_property
    def cost(self) -> float:
        return 2 * sum(test.nulls(test.thetas[0][:, 0])[0].cost for test in self.tests.values())

    def values(self, rng: np.random.Generator, count: int) -> tuple[Floats, Tally]:
        """(tests, 2, toys) for the null and the truth, and each test's failures."""
        signal, seed = self.truth.draw(rng, count)[0], rng.integers(2**63)
        values, failures = [], []
        for statistic, null in zip(self.statistics, self.nulls, strict=True):
            low, high = statistic(null.draw(np.random.default_rng(seed), count)[0]), statistic(signal)
            values.append(
                [at_worst(low.values, low.failed, np.inf), at_worst(high.values, high.failed, -np.inf)]
            )
            failures.append(np.r_[low.failed, high.failed])
        return np.array(values), failure_tally(np.array(failures))

    @cached_property
    def edges(self) -> list[Floats]:
        """Each test's thresholds: over both distributions, and on into the null's tail."""
        pilot = self.values(self.streams.rng("edges"), affordable(2e7, self.cost, 32, 512))[0]
        found = []
        for statistic, values in zip(self.statistics, np.nan_to_num(pilot, posinf=0, neginf=0), strict=True):
            near, far = np.quantile(values[0], [0.9, 1.0])
            bulk = np.quantile(values, np.linspace(0, 1, 201), method="lower")
            found.append(
                np.unique(less_ties(np.r_[bulk, np.linspace(near, 3 * far - 2 * near, 60)], statistic))
            )
        return found

    def block(self, rng: np.random.Generator, count: int) -> Tally:
        values, tally = self.values(rng, count)
        each = zip(self.statistics, values, strict=True)
        both = np.array([[places(signal, null, s), places(null, signal, s)] for s, (null, signal) in each])
        for i, (edges, pair) in enumerate(zip(self.edges, values, strict=True)):
            tally[f"above {i}"] = np.array([sums_above(one, edges) for one in pair])
        return tally | {"places": both.sum(axis=2), "places_squared": (both**2).sum(axis=2)}


def places(these: Floats, among: Floats, statistic: Statistic) -> Floats:
    """The share of `among` that each value beats, ties counting half."""
    ranked, slack = np.sort(among), np.nan_to_num(these - less_ties(these, statistic))
    beaten = np.searchsorted(ranked, these - slack) + np.searchsorted(ranked, these + slack, side="right")
    return beaten / (2 * len(among))


def auc_errors(totals: Totals) -> Floats:
    """From the scatter of the places on both sides (DeLong et al. 1988)."""
    return np.asarray(np.maximum(np.linalg.norm(totals.error("places"), axis=1), 1 / totals.toys))
