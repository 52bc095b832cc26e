"""A test as a procedure: whether each data set rejects the null."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from inference.arrays import Floats
from inference.frequentist.procedures.base import Draw, Procedure
from inference.frequentist.procedures.batched import BatchedTest, FittedStatistics
from inference.frequentist.procedures.cells import Cells
from inference.frequentist.procedures.critical_values import CriticalValues, Decisions
from inference.frequentist.sampling.simulated import LEAST_FOR_CRITICAL, Weighted
from inference.frequentist.sampling.via import Route, enumerated, simulated
from inference.frequentist.statistics.base import Statistic
from inference.model.simulate import Batch
from inference.toys.budget import BLOCK_WORK, affordable

# Cells for toys; there are four times as many for sums. The most distinct fits that get a sum each.
CELLS, MOST_DISTINCT = 16, 1000
# The toys of a first look at each source.
PILOT = 2048
# Sums are accurate for p-values down to this share of alpha.
LEAST_P = 3e-4
# The share of the wanted error that the critical values may bring.
CRITICAL_SHARE = 0.65
# From this many operations a toy, weights save more toys than it costs to compile and aim them.
DEAR_TOY = 5000


@dataclass
class Decider(Procedure[Decisions]):
    test: BatchedTest
    # The route of the study, whose budget pays for the critical values.
    study: Route
    cells: int = CELLS
    critical: CriticalValues = field(init=False)
    # By source: a first look at its toys, which shows where their fits lie.
    pilots: dict[str, FittedStatistics] = field(init=False)

    def __post_init__(self) -> None:
        self.overhead = 2 if self.test.needs_calibration else 1
        # A study may ask for weighted toys, whatever the test's own route.
        self.route = (
            self.study if self.study.wants_weights() else self.test.route.with_budget(self.study.budget)
        )
        self.can_be_exact = self.route.may_be_exact or not self.test.needs_calibration

    @property
    def cost(self) -> float:
        return self.test.cost

    def __call__(self, batch: Batch, truths: Floats | None = None) -> Decisions:
        return self.critical.decide(self.test(batch, truths))

    def exactly(self, outcomes: Batch) -> Decisions | None:
        test = self.test
        found = test.apply(statistic := test.statistic.finer(), outcomes)
        cells = Cells.over(test, found.fits, MOST_DISTINCT // 2)
        if not test.needs_calibration:
            self.critical = CriticalValues(test, statistic, cells, test.analytic(cells.anchors) or [])
        elif cells.is_complete and (critical := self.by_sums(cells, statistic)):
            self.critical = critical
        else:
            return None
        return self.critical.decide(found)

    def prepare(self, draws: Mapping[str, Draw]) -> None:
        test, budget = self.test, self.study.budget.at_cost(self.cost)
        most = min(budget.shared(len(draws) * self.overhead).most, PILOT)
        size = affordable(BLOCK_WORK / budget.parts, self.cost, 32, max(most, 32))
        self.pilots = {
            name: test(*draw(test.streams.rng(f"pilot {name}"), size)) for name, draw in draws.items()
        }
        fits = np.hstack([pilot.fits for pilot in self.pilots.values()])
        if test.needs_calibration:
            self.critical = self.route.sum_or_toys(
                lambda: self.by_sums(Cells.over(test, fits, 4 * self.cells), test.statistic),
                lambda: self.by_toys(fits),
            )
        else:
            cells = Cells.over(test, fits, self.cells)
            self.critical = CriticalValues(test, test.statistic, cells, test.analytic(cells.anchors) or [])

    def by_sums(self, cells: Cells, statistic: Statistic) -> CriticalValues | None:
        test, nulls = self.test, self.test.nulls(cells.anchors, "cell")
        nulls = replace(nulls, ranges=[test.test.range_points(theta) for theta in nulls.thetas.T])
        found = enumerated(nulls, self.route.shared(at_least=3), math.log(LEAST_P * test.alpha), test.cost)
        return CriticalValues(test, statistic, cells, found) if found else None

    def by_toys(self, fits: Floats) -> CriticalValues:
        test, budget = self.test, self.route.budget.at_cost(self.cost).shared(self.overhead)
        is_weighted = self.route.wants_weights(test.alpha) and test.background is None
        least = 1000 if is_weighted else max(1000, 100 / test.alpha)
        # Where toys are dear, a few well-calibrated cells are better than many that cannot resolve alpha.
        toys = budget.most * (self.cells if budget.toys or budget.max_toys else 1)
        count = min(self.cells // (2 if is_weighted else 1), toys / least)
        cells = Cells.over(test, fits, 2 ** int(math.log2(max(count, 2))))
        # In a composite null, every cell is put at the worst point of a middle one.
        nulls = test.nulls(cells.anchors, "cell")
        worst = test.test.least_favourable(nulls.thetas[:, len(cells) // 2])
        nulls = replace(nulls, thetas=np.where(test.nuisance[:, None], nulls.thetas, worst[:, None]))
        route = self.route.with_budget(budget.shared(len(cells)))
        distributions = simulated(nulls, route, test.alpha)
        if self.study.is_auto and self.cost > DEAR_TOY and not is_weighted:
            distributions = [Weighted.sparing(each, test.alpha) for each in distributions]
        critical = CriticalValues(test, test.statistic, cells, distributions)
        self.allocate(critical, least)
        return critical

    def allocate(self, critical: CriticalValues, least: float) -> None:
        """Gives each cell toys in proportion to what its error does to the rates (Neyman 1934)."""
        budget, count, pilots = self.study.budget, len(critical.cells), self.pilots.values()
        nearest = [critical.cells.neighbours(pilot.fits)[0] for pilot in pilots]
        occupancy = np.array([np.bincount(each, minlength=count) / len(each) for each in nearest])
        if budget.toys is not None:
            critical.refine(np.maximum(occupancy.max(axis=0) * budget.toys, least))
            return
        critical.refine(np.full(count, least))
        if critical.is_weighted:
            effective = np.array([level.effective for level in critical.levels])
            critical.refine(critical.toys * np.clip(2 * LEAST_FOR_CRITICAL / effective, 1, 20))
        for _ in range(3):
            bounds = [critical.decide(pilot).by_cell[1:] for pilot in pilots]
            # Few of a pilot's toys lie between the bounds, so their number is taken on the high side.
            between = np.array([np.count_nonzero(high != low) for high, low in bounds])
            moved = (between + np.sqrt(between + 1)) / len(nearest[0]) / 4
            spread = moved[:, None] * occupancy * np.sqrt(critical.toys)
            shares = spread.max(axis=0) + 1e-12
            needed = (
                shares * (spread**2 / shares).sum(axis=1).max() / (CRITICAL_SHARE * budget.precision) ** 2
            )
            if (needed < 1.2 * critical.toys).all():
                break
            critical.refine(np.minimum(needed, 10 * critical.toys))
