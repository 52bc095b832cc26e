"""A test's power, true size and median significance at some truths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.errors import OutputFailed
from inference.methods.context import Context
from inference.methods.frequentist.asimov import asimov_data
from inference.methods.frequentist.hypotheses import Pair, asymptotic_law, closed_law, pair_of
from inference.methods.frequentist.laws import Law, critical_value, z_of
from inference.methods.frequentist.toys import Effort, effort_of, permitted
from inference.methods.frequentist.trial import Trial
from inference.methods.rows import Verdict
from inference.methods.simulation.rate import CELLS, Middle, Rate, Request
from inference.methods.simulation.rates import rates
from inference.methods.simulation.rule import Rule
from inference.methods.simulation.trials import null_theta, sizing_truths, subject_of, trial_for
from inference.methods.simulation.truths import Truth
from inference.model.simulate import batch_of
from inference.records import Row
from inference.study.outputs.base import WithToys
from inference.study.outputs.kinds import Power, Test

# Of the median experiment's p-value; in z this is some 0.02.
MEDIAN_PRECISION = 0.07


@dataclass(frozen=True)
class Reach:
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
    def pair(self) -> Pair:
        return pair_of(self.test, self.context)

    def at(self, truths: Sequence[Truth]) -> list[Reach]:
        via = permitted(self.options.via, self.options)
        if via in ("auto", "exact") and (exact := self.by_pivot(truths)) is not None:
            return exact
        if via == "asymptotic":
            return self.asymptotically(truths)
        # Truths far apart in their nuisance parameters share no critical values.
        groups: dict[str, list[Truth]] = {}
        for truth in truths:
            groups.setdefault(self.nuisances_of(truth), []).append(truth)
        found: dict[Truth, Reach] = {}
        for label, group in groups.items():
            trial = trial_for(self.test, self.pair, group, self.context.within(label))
            reaches = self.by_rates(trial, group, self.parts * len(truths) / len(group))
            found.update(zip(group, reaches, strict=True))
        return [found[truth] for truth in truths]

    def nuisances_of(self, truth: Truth) -> str:
        h0 = self.pair.h0
        free = h0.free & ~np.isin(np.arange(len(h0.free)), self.pair.ranged)
        return repr(
            {name: value for name, value in truth.shown.items() if free[h0.layout.mask([name])].any()}
        )

    def by_pivot(self, truths: Sequence[Truth]) -> list[Reach] | None:
        pair, closed = self.pair, closed_law(self.test, self.pair)
        if not (closed and pair.pivot and pair.linear) or any(truth.from_prior for truth in truths):
            return None
        shifts = [pair.linear.shift(pair.h0, truth.theta) for truth in truths]
        if None in shifts:
            return None
        self.law = f"They follow exactly from the non-central form of {pair.pivot.name}."
        return [self.by_law(closed[0], pair.pivot, shift or 0.0, "exact") for shift in shifts]

    def asymptotically(self, truths: Sequence[Truth]) -> list[Reach]:
        law, trial = (
            asymptotic_law(self.test, self.pair),
            trial_for(self.test, self.pair, truths, self.context),
        )
        assert law is not None
        self.law = "They follow from the asymptotic law and the expected data (Cowan et al. 2011)."
        return [self.by_law(law, law, asimov_shift(trial, truth), "asymptotic") for truth in truths]

    def by_law(self, assumed: Law, true: Law, shift: float, via: str) -> Reach:
        """The test is calibrated by one law, and its statistic follows another."""
        critical = self.test.threshold
        if critical is None:
            critical = critical_value(assumed, math.log(self.test.alpha))
        power, size = (Rate(math.exp(true.log_tail(max(critical, 2e-9), x)), via) for x in (shift, 0.0))
        median = critical_value(true, math.log(0.5), shift)
        return Reach(power, size, Row("median_z", max(float(z_of(assumed.log_tail(median))), 0.0), via=via))

    def by_rates(self, trial: Trial, truths: Sequence[Truth], parts: float) -> list[Reach]:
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
                Reach(replace(r, work=(r.toys + rule.toys.sum()) * subject.cost + rule.summed)) for r in found
            ]
        sizes = dict(zip(distinct, found[len(truths) :], strict=True))
        reaches = []
        for truth, power, each in zip(truths, found, nulls, strict=False):
            size = max((sizes[null.label] for null in each), key=lambda rate: rate.value or 0)
            reaches.append(Reach(power, size, median_z(trial, rule, truth, power, 3 * parts * len(truths))))
        return reaches

    def record(self, found: Sequence[Rate], rule: Rule) -> None:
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
            text += f" Each experiment was calibrated at the nearest of {self.cells} fits of the nuisances."
        return text


def asimov_shift(trial: Trial, truth: Truth) -> float:
    data = None if truth.from_prior else asimov_data(truth.model, truth.theta)
    if data is None:
        raise OutputFailed(
            "`via: asymptotic` needs counts or known normal errors, and fixed truths. Use `via: auto`."
        )
    root, tested = math.sqrt(trial.statistic.finer()(batch_of(data)).values[0]), trial.pair.tested
    is_below = len(tested) == 1 and truth.theta[tested[0]] < trial.pair.h0.lower[tested[0]]
    return -root if is_below else root


def median_z(trial: Trial, rule: Rule, truth: Truth, power: Rate, parts: float) -> Row:
    if (middle := power.middle) is None:
        return (Verdict("imprecise") + power.verdict).on(Row("median_z", None, via=power.via))
    verdict, via = Verdict(), power.via
    if closed := closed_law(trial.options, trial.pair):
        middle = replace(middle, log_p=closed[0].log_tail(middle.statistic))
    elif middle.log_p is None:
        middle, verdict, own_via = with_own_tail(trial, rule, truth, middle, parts)
        via = own_via if via == "exact" else via
    assert middle.log_p is not None
    z, low, high = np.maximum(z_of(middle.log_p), 0.0)
    less, more = np.maximum(z_of(middle.log_p[0] + np.array([1, -1]) * middle.log_p_error), 0.0)
    error = None if via == "exact" else math.hypot(high - low, more - less) / 2
    return verdict.on(Row("median_z", z, mc_error=error, via=via))


def with_own_tail(
    trial: Trial, rule: Rule, truth: Truth, middle: Middle, parts: float
) -> tuple[Middle, Verdict, str]:
    """Past the calibration's reach, the median statistic is tested as real data would be."""
    subject = rule.subject
    theta = np.where(subject.nuisance, middle.fit, null_theta(truth, trial.pair, trial.context))
    null = replace(trial.null_at(theta, f"median {truth.label}"), statistic=subject.statistic)
    most = effort_of(WithToys.model_construct(kind="test"), null.cost, MEDIAN_PRECISION, parts).most
    options = WithToys.model_construct(kind="test", precision=MEDIAN_PRECISION, max_toys=most)
    tail = null.tail(
        float(middle.statistic[0]), "auto", options, law=asymptotic_law(trial.options, trial.pair)
    )
    # Ln p is nearly in proportion to a likelihood ratio, and to the square of other statistics.
    base = 0.0 if trial.options.statistic == "likelihood_ratio" else np.nanmedian(null.scores(256, "base"))
    growth = (middle.statistic - base) / (middle.statistic[0] - base or 1.0)
    log_p = tail.log_p * np.abs(np.r_[1.0, growth[1:]]) ** (1 if base == 0 else 2)
    # A fifth of p is a few hundredths of z, so falling short of the precision by itself does no harm.
    is_short = tail.verdict == Effort(MEDIAN_PRECISION, most, 1, False).verdict(math.inf)
    verdict = Verdict() if is_short and (tail.relative_error or 0) < 0.2 else tail.verdict
    return replace(middle, log_p=log_p, log_p_error=tail.relative_error or 0.0), verdict, tail.via
