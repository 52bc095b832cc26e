"""Power is how often a test rejects at a truth. Its size is the same under the null, at the worst point."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from inference.errors import OutputFailed
from inference.frequentist.intervals.batched import BatchedInterval
from inference.frequentist.intervals.design import IntervalDesign
from inference.frequentist.procedures.decider import CELLS, Decider
from inference.frequentist.procedures.test import PreparedTest, TestDesign
from inference.frequentist.sampling.via import Route
from inference.frequentist.studies.medians import MedianExperiment, far_median
from inference.frequentist.studies.prepared import batched, null_theta, null_truths, prepared_for
from inference.frequentist.studies.rates import Rate, rejection_rates
from inference.frequentist.studies.truths import Truth
from inference.frequentist.theory.laws import ZERO, Law, critical_value, z_of
from inference.model.asimov import asimov_data
from inference.model.simulate import batch_of
from inference.records import Row
from inference.toys.streams import Streams
from inference.verdicts import Verdict


@dataclass(frozen=True)
class PowerResult:
    power: Rate
    size: Rate | None = None
    median_z: Row | None = None


@dataclass
class PowerStudy:
    """P(the test rejects | truth), from the statistic's law if one is known, else by a sum or by toys.

    Start at `at`. The rejections themselves are counted by `Rejections`, in `rates.py`.
    """

    streams: Streams
    design: TestDesign
    route: Route
    power_only: bool = False
    # For the methods paragraph: the law that was used, or else what was simulated.
    law: str = ""
    toys: int = 0
    calibration_toys: int = 0
    cells: int = 0
    is_weighted: bool = False

    def at(self, truths: Sequence[Truth]) -> list[PowerResult]:
        """The power, size and median significance at each truth."""
        if found := self.route.closed_form(
            lambda exact: (self.by_pivot if exact else self.asymptotically)(truths)
        ):
            return found
        # Truths far apart in their nuisance parameters share no critical values.
        groups: dict[str, list[Truth]] = {}
        for truth in truths:
            groups.setdefault(self.nuisances_of(truth), []).append(truth)
        results: dict[Truth, PowerResult] = {}
        for label, group in groups.items():
            test = prepared_for(self.streams.within(label), self.design, group)
            found = self.by_rates(test, group, self.route.shared(len(truths) / len(group)))
            results.update(zip(group, found, strict=True))
        return [results[truth] for truth in truths]

    def by_rates(self, test: PreparedTest, truths: Sequence[Truth], route: Route) -> list[PowerResult]:
        """Power is the rejection rate at each truth, and size the largest such rate over its null's range."""
        is_rough = self.power_only and not route.budget.is_fixed and route.budget.precision > 0.01
        decider = Decider(batched(test), route, CELLS // 4 if is_rough else CELLS)
        nulls = [[] if self.power_only else null_truths(test, truth) for truth in truths]
        distinct = {null.label: null for each in nulls for null in each}
        rates = rejection_rates(decider, truths, [*distinct.values()])
        self.record(rates, decider)
        powers, sizes = rates[: len(truths)], dict(zip(distinct, rates[len(truths) :], strict=True))
        if self.power_only:
            return [
                PowerResult(replace(p, work=p.toys * decider.cost + decider.critical.work)) for p in powers
            ]
        worst = [
            max((sizes[null.label] for null in each), key=lambda rate: rate.value or 0) for each in nulls
        ]
        return list(map(PowerResult, powers, worst, self.median_rows(test, decider, truths, powers)))

    def median_rows(
        self, test: PreparedTest, decider: Decider, truths: Sequence[Truth], powers: Sequence[Rate]
    ) -> list[Row]:
        """The significance Z of the median experiment at each truth."""
        law = self.design.route.closed_form(self.design.law)
        parts = 3 * decider.study.budget.parts * len(truths)
        works = {}
        for truth, power in zip(truths, powers, strict=True):
            if power.median and power.median.log_p is None and not law:
                theta = np.where(
                    decider.test.nuisance, power.median.fit, null_theta(test.streams, test.pair, truth)
                )
                nulls = replace(test.nulls(theta), label=f"median {truth.label}")
                works[truth] = partial(far_median, nulls, power.median.statistic, parts)
        far = dict(zip(works, test.streams.each("medians", [*works.values()]), strict=True))

        def row_of(truth: Truth, power: Rate, median: MedianExperiment | None) -> Row:
            if median is None:
                return (Verdict("imprecise") + power.verdict).on(Row("median_z", None, via=power.via))
            if own := far.get(truth):
                median = replace(median, log_p=own["log_p"], log_p_error=float(own["error"]))
                return Verdict(own["status"], own["note"]).on(
                    median.row(own["via"] if power.via == "exact" else power.via)
                )
            return (replace(median, log_p=law.log_tail(median.statistic)) if law else median).row(power.via)

        return [row_of(truth, power, power.median) for truth, power in zip(truths, powers, strict=True)]

    def nuisances_of(self, truth: Truth) -> str:
        """The truth's values of the nuisance parameters, as a label to group by."""
        h0 = self.design.pair.h0
        free = h0.free_except(self.design.pair.ranged)
        return repr(
            {name: value for name, value in truth.shown.items() if free[h0.layout.mask([name])].any()}
        )

    def by_pivot(self, truths: Sequence[Truth]) -> list[PowerResult] | None:
        """Exact power in a linear model with normal errors, from a non-central law. Otherwise None."""
        pair, assumed = self.design.pair, self.design.route.closed_form(self.design.law)
        if not (assumed and pair.pivot and pair.linear) or any(truth.from_prior for truth in truths):
            return None
        shifts = [pair.linear.shift(pair.h0, truth.theta) for truth in truths]
        if None in shifts:
            return None
        self.law = f"They follow exactly from the non-central form of {pair.pivot.name}."
        return [self.by_law(assumed, pair.pivot, shift or 0.0, "exact") for shift in shifts]

    def asymptotically(self, truths: Sequence[Truth]) -> list[PowerResult]:
        law, test = self.design.law(exact=False), prepared_for(self.streams, self.design, truths)
        assert law is not None
        self.law = "They follow from the asymptotic law and the expected data (Cowan et al. 2011)."
        return [self.by_law(law, law, asimov_shift(test, truth), "asymptotic") for truth in truths]

    def by_law(self, assumed: Law, true: Law, shift: float, via: str) -> PowerResult:
        """The test is calibrated by one law, and its statistic follows another, shifted by the truth."""
        critical = self.design.threshold
        if critical is None:
            critical = critical_value(assumed, math.log(self.design.alpha))
        power, size = (Rate(math.exp(true.log_tail(max(critical, 2 * ZERO), x)), via) for x in (shift, 0.0))
        median = critical_value(true, math.log(0.5), shift)
        return PowerResult(
            power, size, Row("median_z", max(float(z_of(assumed.log_tail(median))), 0.0), via=via)
        )

    def record(self, rates: Sequence[Rate], decider: Decider) -> None:
        critical = decider.critical
        self.toys += sum(rate.toys for rate in rates)
        self.calibration_toys += int(critical.toys.sum())
        self.cells = max(self.cells, 0 if critical.cells.is_complete else len(critical.cells))
        self.is_weighted |= critical.is_weighted

    def described(self) -> str:
        if self.law or not self.toys:
            return self.law or "They are exact sums over the outcomes."
        text = f"They were measured on {self.toys:,} simulated experiments."
        if self.calibration_toys:
            weighted = ", weighted by importance (Hesterberg 1995)" if self.is_weighted else ""
            text += (
                f" Critical values, whose error is included, took {self.calibration_toys:,} more{weighted}."
            )
        if self.cells > 1:
            text += (
                f" Each experiment was calibrated between the nearest of {self.cells} fits of the nuisances."
            )
        return text


@dataclass
class CLsPowerStudy(PowerStudy):
    """P(CLs excludes the null's signal | truth). The test is that of the upper `limit` at that value."""

    limit: IntervalDesign = field(kw_only=True)

    def at(self, truths: Sequence[Truth]) -> list[PowerResult]:
        pair, results = self.design.pair, []
        (quantity,) = pair.h1.quantities([pair.h1.layout.names[pair.tested[0]]])
        model, route = self.limit.assumed(pair.h1, quantity), self.route.shared(len(truths))
        for truth in truths:
            streams = self.streams.within(truth.label)
            null = truth.under(pair.h0, null_theta(streams, pair, truth), pair.ranged)
            interval = BatchedInterval(
                streams, self.limit, model, quantity, self.limit.levels[0], null.theta, ""
            )
            decider = Decider(interval.test_of(1, null.theta), route)
            rates = rejection_rates(decider, [truth], [] if self.power_only else [null])
            self.record(rates, decider)
            work = rates[0].toys * decider.cost + decider.critical.work
            results.append(PowerResult(replace(rates[0], work=work), None if self.power_only else rates[1]))
        return results


def asimov_shift(test: PreparedTest, truth: Truth) -> float:
    """The signed root of the non-centrality: of the statistic on the truth's expected (Asimov) data."""
    data = None if truth.from_prior else asimov_data(truth.model, truth.theta)
    if data is None:
        raise OutputFailed(
            "`via: asymptotic` needs counts or known normal errors, and fixed truths. Use `via: auto`."
        )
    root, tested = math.sqrt(test.statistic.finer()(batch_of(data)).values[0]), test.pair.tested
    is_below = len(tested) == 1 and truth.theta[tested[0]] < test.pair.h0.lower[tested[0]]
    return -root if is_below else root
