"""A test's power, true size and median significance at some truths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from inference.errors import OutputFailed
from inference.frequentist.procedures.critical_values import CriticalValues
from inference.frequentist.procedures.test import PreparedTest
from inference.frequentist.profiles.asimov import asimov_data
from inference.frequentist.sampling.toys import permitted
from inference.frequentist.studies.rate import CELLS, Rate, Request
from inference.frequentist.studies.rates import rates
from inference.frequentist.studies.significance import median_rows
from inference.frequentist.studies.trials import sizing_truths, subject_of, trial_for
from inference.frequentist.studies.truths import Truth
from inference.frequentist.theory.hypotheses import HypothesisPair, asymptotic_law, closed_law, pair_of
from inference.frequentist.theory.laws import Law, critical_value, z_of
from inference.methods.context import Context
from inference.model.simulate import batch_of
from inference.records import Row
from inference.study.outputs.kinds import Power, Test


@dataclass(frozen=True)
class PowerResult:
    power: Rate
    size: Rate | None = None
    median_z: Row | None = None


@dataclass
class PowerStudy:
    options: Power
    context: Context
    # How many such studies share the limit on work.
    parts: float = 1
    power_only: bool = False
    # For the methods paragraph: the law that was used, or else what was simulated.
    law: str = ""
    toys: int = 0
    calibration_toys: int = 0
    cells: int = 0
    is_weighted: bool = False

    @cached_property
    def test(self) -> Test:
        return self.context.options(self.options.test, Test)

    @cached_property
    def pair(self) -> HypothesisPair:
        return pair_of(self.test, self.context)

    def at(self, truths: Sequence[Truth]) -> list[PowerResult]:
        via = permitted(self.options.via, self.options)
        if via in ("auto", "exact") and (exact := self.by_pivot(truths)) is not None:
            return exact
        if via == "asymptotic":
            return self.asymptotically(truths)
        # Truths far apart in their nuisance parameters share no critical values.
        groups: dict[str, list[Truth]] = {}
        for truth in truths:
            groups.setdefault(self.nuisances_of(truth), []).append(truth)
        found: dict[Truth, PowerResult] = {}
        for label, group in groups.items():
            trial = trial_for(self.test, self.pair, group, self.context.within(label))
            reaches = self.by_rates(trial, group, self.parts * len(truths) / len(group))
            found.update(zip(group, reaches, strict=True))
        return [found[truth] for truth in truths]

    def nuisances_of(self, truth: Truth) -> str:
        h0 = self.pair.h0
        free = h0.free_except(self.pair.ranged)
        return repr(
            {name: value for name, value in truth.shown.items() if free[h0.layout.mask([name])].any()}
        )

    def by_pivot(self, truths: Sequence[Truth]) -> list[PowerResult] | None:
        pair, closed = self.pair, closed_law(self.test, self.pair)
        if not (closed and pair.pivot and pair.linear) or any(truth.from_prior for truth in truths):
            return None
        shifts = [pair.linear.shift(pair.h0, truth.theta) for truth in truths]
        if None in shifts:
            return None
        self.law = f"They follow exactly from the non-central form of {pair.pivot.name}."
        return [self.by_law(closed[0], pair.pivot, shift or 0.0, "exact") for shift in shifts]

    def asymptotically(self, truths: Sequence[Truth]) -> list[PowerResult]:
        law, trial = (
            asymptotic_law(self.test, self.pair),
            trial_for(self.test, self.pair, truths, self.context),
        )
        assert law is not None
        self.law = "They follow from the asymptotic law and the expected data (Cowan et al. 2011)."
        return [self.by_law(law, law, asimov_shift(trial, truth), "asymptotic") for truth in truths]

    def by_law(self, assumed: Law, true: Law, shift: float, via: str) -> PowerResult:
        """The test is calibrated by one law, and its statistic follows another."""
        critical = self.test.threshold
        if critical is None:
            critical = critical_value(assumed, math.log(self.test.alpha))
        power, size = (Rate(math.exp(true.log_tail(max(critical, 2e-9), x)), via) for x in (shift, 0.0))
        median = critical_value(true, math.log(0.5), shift)
        return PowerResult(
            power, size, Row("median_z", max(float(z_of(assumed.log_tail(median))), 0.0), via=via)
        )

    def by_rates(self, trial: PreparedTest, truths: Sequence[Truth], parts: float) -> list[PowerResult]:
        nulls = [[] if self.power_only else sizing_truths(trial, truth) for truth in truths]
        distinct = {null.label: null for each in nulls for null in each}
        subject = subject_of(trial, self.options.via)
        cells = CELLS // 4 if self.power_only and (self.options.precision or 0) > 0.01 else CELLS
        found, rule = rates(
            Request(subject, truths, [*distinct.values()], self.options, self.options.via, parts, cells)
        )
        self.record(found, rule)
        if self.power_only:
            return [
                PowerResult(replace(r, work=(r.toys + rule.toys.sum()) * subject.cost + rule.summed))
                for r in found
            ]
        sizes = dict(zip(distinct, found[len(truths) :], strict=True))
        medians = median_rows(trial, rule, truths, found, 3 * parts * len(truths))
        return [
            PowerResult(
                power, max((sizes[null.label] for null in each), key=lambda rate: rate.value or 0), median
            )
            for power, each, median in zip(found, nulls, medians, strict=False)
        ]

    def record(self, found: Sequence[Rate], rule: CriticalValues) -> None:
        self.toys += sum(rate.toys for rate in found)
        self.calibration_toys += int(rule.toys.sum())
        self.cells = max(self.cells, 0 if rule.is_complete else rule.cells)
        self.is_weighted |= rule.via == "importance"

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


def asimov_shift(trial: PreparedTest, truth: Truth) -> float:
    data = None if truth.from_prior else asimov_data(truth.model, truth.theta)
    if data is None:
        raise OutputFailed(
            "`via: asymptotic` needs counts or known normal errors, and fixed truths. Use `via: auto`."
        )
    root, tested = math.sqrt(trial.statistic.finer()(batch_of(data)).values[0]), trial.pair.tested
    is_below = len(tested) == 1 and truth.theta[tested[0]] < trial.pair.h0.lower[tested[0]]
    return -root if is_below else root
