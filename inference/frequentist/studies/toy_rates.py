"""Rejection rates from toys, with the error of the critical values in theirs."""

import math
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.frequentist.importance.mixture import Mixture
from inference.frequentist.procedures.critical_values import LEAST_EFFECTIVE, CriticalValues
from inference.frequentist.procedures.decisions import Fitted
from inference.frequentist.sampling.toys import Sums, failure_verdict, share_error
from inference.frequentist.sampling.via import FAR_TAIL, NOT_EXACT
from inference.frequentist.studies.medians import Medians
from inference.frequentist.studies.rate import Rate, Request
from inference.frequentist.studies.truths import Truth
from inference.toys.streams import Tally
from inference.verdicts import Verdict

# The share of the wanted error that the critical values may bring.
CRITICAL_SHARE = 0.65
PILOT = 2048
# Of a size that is found by weighted toys, over that size.
SMALL_SIZE_PRECISION = 0.05
UNRESOLVED = Verdict(
    "imprecise", "There are too few toys to resolve alpha. Raise `max_toys`, or use `via: auto`."
)
COARSE = Verdict(
    "imprecise", "The critical value changes too much with the nuisance parameters to follow it closely."
)
UNEVEN = Verdict("imprecise", "The weights are too uneven for this size or its error to be trusted.")


@dataclass(frozen=True)
class ToyRates:
    request: Request
    # A first look at each truth's toys, which shows where their fits lie.
    pilots: list[Fitted]
    rule: CriticalValues

    @classmethod
    def prepare(cls, request: Request) -> "ToyRates":
        subject = request.subject
        size = int(
            np.clip(
                min(4e7 / subject.cost / request.parts, request.effort(len(request.truths)).most), 32, PILOT
            )
        )
        pilots = [
            subject.scores(*truth.draw(subject.context.rng(f"pilot {truth.label}"), size))
            for truth in request.truths
        ]
        fits = np.hstack([pilot.fits for pilot in pilots])
        if subject.closed is not None:
            (rule := CriticalValues.over(subject, fits, request.cells)).close()
            return cls(request, pilots, rule)
        if subject.may_sum and (rule := CriticalValues.over(subject, fits, 4 * request.cells)).sum_exactly(
            request.parts
        ):
            return cls(request, pilots, rule)
        if subject.via == "exact":
            raise OutputFailed(NOT_EXACT)
        # Where toys are dear, a few well-calibrated cells are better than many that cannot resolve alpha.
        affordable = request.effort(1).most * request.cells ** bool(
            request.options.toys or request.options.max_toys
        )
        cells = min(request.cells // (2 if subject.is_weighted else 1), affordable / least_toys(request))
        found = cls(request, pilots, CriticalValues.over(subject, fits, 2 ** int(math.log2(max(cells, 2)))))
        found.calibrate()
        return found

    def calibrate(self) -> None:
        """Gives each cell toys in proportion to what its error does to the rates (Neyman 1934)."""
        rule, least = self.rule, least_toys(self.request)
        effort = self.request.effort(rule.cells)
        cells = [rule.cells_of(pilot) for pilot in self.pilots]
        occupancy = np.array([np.bincount(each, minlength=rule.cells) / len(each) for each in cells])
        if effort.is_fixed:
            rule.simulate(effort, np.maximum(occupancy.max(axis=0) * effort.most, min(least, effort.most)))
            return
        rule.simulate(effort, np.full(rule.cells, least))
        if rule.via == "importance":
            rule.simulate(effort, rule.toys * np.clip(2 * LEAST_EFFECTIVE / rule.effective(), 1, 20))
        for _ in range(3):
            bounds = [rule.rejects(pilot, each)[1:] for pilot, each in zip(self.pilots, cells, strict=True)]
            # Few of a pilot's toys lie between the bounds, so their number is taken on the high side.
            between = np.array([np.count_nonzero(low != high) for low, high in bounds])
            moved = (between + np.sqrt(between + 1)) / len(cells[0]) / 4
            spread = moved[:, None] * occupancy * np.sqrt(rule.toys)
            shares = spread.max(axis=0) + 1e-12
            needed = (
                shares * (spread**2 / shares).sum(axis=1).max() / (CRITICAL_SHARE * effort.precision) ** 2
            )
            if (needed < 1.2 * rule.toys).all():
                break
            rule.simulate(effort, np.minimum(needed, 10 * rule.toys))

    def run(self) -> tuple[list[Rate], CriticalValues]:
        request, rule = self.request, self.rule
        if np.isposinf(rule.critical[0]).any():
            return [Rate(None, "toys", verdict=UNRESOLVED) for _ in request.truths], rule
        pilots = iter(self.pilots)
        found = [self.plain(truth, next(pilots), is_null=False) for truth in request.signals]
        found += [self.size(truth, next(pilots)) for truth in request.nulls]
        verdict = rule.verdict()
        return [replace(rate, verdict=rate.verdict + verdict) for rate in found], rule

    def tally(self, scores: Fitted, is_null: bool, weights: Floats | float = 1.0) -> Tally:
        cells, others, shares = self.rule.neighbours(scores)
        between = self.rule.rejects_between(scores, cells, others, shares)
        rejected = weights * np.where(scores.failed, is_null, [*self.rule.rejects(scores, cells), between])
        return {
            "rejected": rejected[3].sum(),
            "rejected_squared": (rejected[3] ** 2).sum(),
            "corrected": (rejected[3] - rejected[0]).sum(),
            "moved": np.bincount(cells, rejected[2] - rejected[1], self.rule.cells),
            "failed": np.count_nonzero(scores.failed),
            "failed_weight": np.sum(weights * scores.failed),
        }

    def plain(self, truth: Truth, pilot: Fitted, is_null: bool) -> Rate:
        subject, effort = self.request.subject, self.request.effort(len(self.request.truths))
        medians = None if is_null else Medians(self.rule, pilot)

        def block(rng: np.random.Generator, count: int) -> Tally:
            scores = subject.scores(*truth.draw(rng, count))
            return self.tally(scores, is_null) | (medians.tally(scores) if medians else {})

        def own_error(sums: Sums) -> float:
            return float(share_error(sums["rejected"], sums.toys))

        def excess(sums: Sums) -> float:
            room = max(effort.precision**2 - critical_error(sums) ** 2, (0.45 * effort.precision) ** 2)
            return own_error(sums) / math.sqrt(room)

        sums = Sums(subject.context, f"at {truth.label}", block, effort)
        sums.until(effort.first(), excess)
        error = math.hypot(own_error(sums), critical_error(sums))
        verdict = effort.verdict(error / (1.25 * effort.precision)) + failures(sums, error)
        error, verdict = math.hypot(error, cell_error(sums)), verdict + cell_verdict(sums, effort.precision)
        middle = medians.middle(sums) if medians else None
        return Rate(float(sums.mean("rejected")), "toys", error, verdict, middle, sums.toys)

    def size(self, truth: Truth, pilot: Fitted) -> Rate:
        """Plain toys cannot see a size far under their own precision, but weighted ones can."""
        request, subject, rule = self.request, self.request.subject, self.rule
        is_rare = subject.closed is not None and not rule.rejects(pilot, rule.cells_of(pilot))[0].any()
        wanted = request.via == "importance" or (
            request.via == "auto" and (is_rare or subject.alpha < FAR_TAIL)
        )
        if wanted and not truth.from_prior and truth.model is subject.null_fit.fitter.likelihood.model:
            null = subject.null_at(truth.theta, f"size {truth.label}")
            level = float(np.median(rule.critical[0, rule.cells_of(pilot)]))
            if mixture := null.mixture(level):
                return self.weighted(null.label, mixture)
        return self.plain(truth, pilot, is_null=True)

    def weighted(self, label: str, mixture: Mixture) -> Rate:
        request, subject = self.request, self.request.subject

        def block(rng: np.random.Generator, count: int) -> Tally:
            batch, log_weights = mixture.draw(rng, count)
            return self.tally(subject.scores(batch), True, np.exp(log_weights[0]))

        def excess(sums: Sums) -> float:
            wanted = min(SMALL_SIZE_PRECISION * float(sums.mean("rejected")), effort.precision)
            return float(np.nan_to_num(sums.error("rejected") / wanted, nan=np.inf))

        effort = request.effort(len(request.truths), mixture.cost(request.nulls[0].one_toy()))
        sums = Sums(subject.context, label, block, effort)
        sums.until(effort.first(2000), excess)
        error = math.hypot(float(sums.error("rejected")), critical_error(sums))
        is_even = sums["rejected"] ** 2 > 3 * LEAST_EFFECTIVE * sums["rejected_squared"]
        verdict = failures(sums, error) + mixture.verdict + (Verdict() if is_even else UNEVEN)
        error = math.hypot(error, cell_error(sums))
        return Rate(float(sums.mean("rejected")), "importance", error, verdict, toys=sums.toys)


def least_toys(request: Request) -> float:
    """For one cell's calibration."""
    return 1000 if request.subject.is_weighted else max(1000, 100 / request.subject.alpha)


def critical_error(sums: Sums) -> float:
    """The cells are calibrated independently, and their bounds lie four errors apart."""
    return float(np.linalg.norm(sums.mean("moved"))) / 4


def cell_error(sums: Sums) -> float:
    """What interpolating between the cells leaves is taken to be no more than what it corrected."""
    return abs(float(sums.mean("corrected")))


def cell_verdict(sums: Sums, precision: float) -> Verdict:
    return (
        COARSE
        if cell_error(sums) > 2 * max(precision, share_error(sums["rejected"], sums.toys))
        else Verdict()
    )


def failures(sums: Sums, error: float) -> Verdict:
    return failure_verdict(float(sums["failed"]), sums.toys, bool(sums.mean("failed_weight") > 0.5 * error))
