"""How often a test rejects at each of some truths, with the error of its critical values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inference.frequentist.importance.mixture import ProposalMixture
from inference.frequentist.procedures.critical_values import Decisions
from inference.frequentist.procedures.decider import Decider
from inference.frequentist.sampling.simulated import LEAST_EFFECTIVE, critical_verdict
from inference.frequentist.studies.expectation import Expectation, Experiments, Summary, expectations
from inference.frequentist.studies.medians import MedianCounts, MedianExperiment, exact_median
from inference.frequentist.studies.truths import Truth
from inference.records import Row
from inference.toys.failures import SUM_ACCURACY, at_worst, failure_tally, failure_verdict
from inference.toys.loop import Totals, share_error
from inference.toys.streams import Tally
from inference.verdicts import Verdict

# The wanted relative error of a size that is found by weighted toys.
SMALL_SIZE_PRECISION = 0.05
# A rate's own toys get at least this share of the wanted error, and the whole may pass it by this factor.
OWN_SHARE, LENIENCY = 0.45, 1.25
UNRESOLVED = Verdict(
    "imprecise", "There are too few toys to resolve alpha. Raise `max_toys`, or use `via: auto`."
)
COARSE = Verdict(
    "imprecise", "The critical value changes too much with the nuisance parameters to follow it closely."
)
UNEVEN = Verdict(
    "imprecise", "The weights are too uneven for this size or its error to be trusted.", "uneven"
)


@dataclass(frozen=True)
class Rate:
    value: float | None
    via: str
    error: float | None = None
    verdict: Verdict = field(default_factory=Verdict)
    median: MedianExperiment | None = None
    toys: int = 0
    # The operations spent on it and on its critical values, where they were counted.
    work: float = 0.0

    def row(self, quantity: str) -> Row:
        return self.verdict.on(Row(quantity, self.value, mc_error=self.error, via=self.via))


def rejection_rates(decider: Decider, signals: Sequence[Truth], nulls: Sequence[Truth]) -> list[Rate]:
    """A rate for each signal, where rejecting is right, then for each null, where it is wrong."""
    summaries = [Rejections(decider, truth, i >= len(signals)) for i, truth in enumerate([*signals, *nulls])]
    found = expectations(decider.test.streams, decider, summaries, decider.study, decider.test.alpha)
    calibration = critical_verdict(decider.critical.distributions, decider.test.alpha)
    return [summary.rate(each, calibration) for summary, each in zip(summaries, found, strict=True)]


@dataclass(frozen=True)
class Rejections(Summary[Decisions]):
    """The share of a truth's experiments in which the test rejects: a power, or if `is_null` a size."""

    decider: Decider
    truth: Truth
    is_null: bool

    @cached_property
    def medians(self) -> MedianCounts:
        return MedianCounts(self.decider.critical, self.pilot)

    @cached_property
    def pilot(self) -> Decisions:
        return self.decider.critical.decide(self.decider.pilots[self.truth.label])

    def rejections(self, found: Decisions, experiments: Experiments) -> Tally:
        failed, weights = found.statistics.failed, experiments.weights
        # A failure counts as the wrong decision.
        rejected, nearest, high, low = weights * at_worst(
            np.vstack([found.rejected, found.by_cell]), failed, self.is_null
        )
        return failure_tally(failed, weights) | {
            "rejected": rejected.sum(),
            "rejected_squared": (rejected**2).sum(),
            "interpolation": (rejected - nearest).sum(),
            "between_bounds": np.bincount(found.cells, low - high, len(self.decider.critical.cells)),
        }

    def tally(self, found: Decisions, experiments: Experiments) -> Tally:
        return self.rejections(found, experiments) | ({} if self.is_null else self.medians.tally(found))

    def total(self, found: Decisions, outcomes: Experiments) -> Tally:
        median = (
            None if self.is_null else exact_median(self.decider.critical, found, np.asarray(outcomes.weights))
        )
        return self.rejections(found, outcomes) | {"median": median}

    @cached_property
    def proposal(self) -> ProposalMixture | None:
        """Plain toys cannot see a size far under their own precision, but weighted ones can."""
        test, truth = self.decider.test, self.truth
        if not self.is_null or truth.from_prior or truth.model is not test.test.likelihood.model:
            return None
        is_rare = not test.needs_calibration and not self.pilot.rejected.any()
        if not self.decider.study.wants_weights(0.0 if is_rare else test.alpha):
            return None
        level = np.median(np.array([each.value for each in self.decider.critical.levels])[self.pilot.cells])
        return test.nulls(truth.theta[:, None], f"size {truth.label}")[0].mixture(float(level))

    @property
    def is_resolved(self) -> bool:
        return all(level.value < math.inf for level in self.decider.critical.levels)

    def own_error(self, totals: Totals) -> float:
        return float(
            totals.error("rejected") if self.proposal else share_error(totals["rejected"], totals.toys)
        )

    def excess(self, totals: Totals, precision: float) -> float:
        if not self.is_resolved:
            return 0.0
        if self.proposal:
            wanted = min(SMALL_SIZE_PRECISION * float(totals.mean("rejected")), precision)
        else:
            wanted = math.sqrt(max(precision**2 - critical_error(totals) ** 2, (OWN_SHARE * precision) ** 2))
        return self.own_error(totals) / wanted if wanted else math.inf

    def rate(self, found: Expectation, calibration: Verdict) -> Rate:
        totals, budget = found.totals, found.budget
        value = min(float(totals.mean("rejected")), 1.0)
        if not totals.toys:
            verdict = failure_verdict(
                totals, SUM_ACCURACY * max(min(value, 1 - value), self.decider.test.alpha**2)
            )
            return Rate(value, found.via, None, verdict, totals.sums["median"])
        if not self.is_resolved:
            return Rate(None, "toys", verdict=UNRESOLVED)
        error = math.hypot(self.own_error(totals), critical_error(totals))
        # What interpolating between the cells leaves is taken to be no more than what it corrected.
        coarseness = abs(float(totals.mean("interpolation")))
        verdict = failure_verdict(totals, error) + calibration
        if self.proposal:
            is_even = totals["rejected"] ** 2 > LEAST_EFFECTIVE * totals["rejected_squared"]
            verdict += self.proposal.verdict + (Verdict() if is_even else UNEVEN)
        else:
            verdict += budget.verdict(error / (LENIENCY * budget.precision))
            verdict += COARSE if coarseness > 2 * max(budget.precision, error) else Verdict()
        median = None if self.is_null else self.medians.median(totals)
        return Rate(value, found.via, math.hypot(error, coarseness), verdict, median, totals.toys)


def critical_error(totals: Totals) -> float:
    """The error that the critical values give a rate. Each cell's bounds lie four of its errors apart."""
    return float(np.linalg.norm(totals.mean("between_bounds"))) / 4
