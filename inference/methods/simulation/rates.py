"""How often a rule rejects at each of some truths: by a sum over outcomes, or by toys."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.methods.context import Tally
from inference.methods.fitting.surface import Likelihood
from inference.methods.frequentist.outcomes import outcomes_at
from inference.methods.frequentist.statistics import Scores, less_ties
from inference.methods.frequentist.tails import NOT_EXACT, most_outcomes
from inference.methods.frequentist.toys import (
    Effort,
    Sums,
    effort_of,
    failure_verdict,
    permitted,
    share_error,
    sums_above,
)
from inference.methods.rows import Verdict
from inference.methods.simulation.rule import CELLS, SUMMED_CELLS, WEIGHTED_CELLS, Rule, Subject, is_weighted
from inference.methods.simulation.truths import Truth
from inference.study.outputs.base import WithToys

PRECISION = 0.003
# The share of the wanted error that the critical values may bring.
CRITICAL_SHARE = 0.65
PILOT = 512
MOST_DISTINCT = 1000


@dataclass(frozen=True)
class Rate:
    value: float | None
    via: str
    error: float | None = None
    verdict: Verdict = field(default_factory=Verdict)
    # The median statistic, then its bounds one error either way; and a typical data set's cell.
    median: Floats | None = None
    cell: int = 0
    toys: int = 0


def rates(
    subject: Subject,
    truths: Sequence[Truth],
    options: WithToys,
    via: str,
    failures_reject: Sequence[bool],
    parts: int = 1,
) -> tuple[list[Rate], Rule]:
    """`failures_reject` says, for each truth, which way a toy that cannot be analysed counts against us."""
    via = permitted(via, options)
    if (
        via in ("auto", "exact")
        and (found := summed_rates(subject, truths, via, failures_reject)) is not None
    ):
        return found
    if via == "exact":
        raise OutputFailed(NOT_EXACT)
    return ToyRates(subject, truths, options, failures_reject, parts).run()


def summed_rates(
    subject: Subject, truths: Sequence[Truth], via: str, failures_reject: Sequence[bool]
) -> tuple[list[Rate], Rule] | None:
    if any(truth.from_prior for truth in truths) or (
        subject.closed is None and subject.via not in ("auto", "exact")
    ):
        return None
    model, likelihood = truths[0].model, subject.null_fit.fitter.likelihood
    if any(truth.model.formulas.program != likelihood.model.formulas.program for truth in truths):
        likelihood = Likelihood(model)
        if any(truth.model.formulas.program != model.formulas.program for truth in truths):
            return None
    thetas = np.stack([truth.theta for truth in truths], axis=1)
    extremes = thetas[:, np.unique([thetas.argmin(axis=1), thetas.argmax(axis=1)])]
    cost = subject.null_at(subject.start[:, 0], "cost").cost
    if (
        outcomes := outcomes_at(model, extremes, min(most_outcomes(via, 10 * cost), 5_000_000 // len(truths)))
    ) is None:
        return None
    weights = np.exp(outcomes.log_probabilities(likelihood, thetas))
    likely = weights.max(axis=0) > 1e-13
    fine = replace(subject, statistic=subject.statistic.finer())
    scores, weights = (
        fine.scores({name: values[likely] for name, values in outcomes.batch.items()}),
        weights[:, likely],
    )
    rule = Rule.over(fine, subject.fits(scores), MOST_DISTINCT // 2)
    if subject.closed is not None:
        rule.close()
    elif not rule.is_complete or not rule.sum_exactly():
        return None
    cells = rule.cells_of(scores)
    rejected, order = rule.rejects(scores, cells)[0], np.argsort(scores.values, kind="stable")
    found = []
    for chances, against in zip(weights, failures_reject, strict=True):
        middle = order[np.argmax(np.cumsum(chances[order]) >= 0.5)]
        doubt = Verdict(
            "imprecise", "Some outcomes could not be fitted, and were counted against the result."
        )
        share = min(float(chances @ np.where(scores.failed, against, rejected)), 1.0)
        verdict = doubt if chances @ scores.failed > 1e-7 else Verdict()
        found.append(
            Rate(share, "exact", None, verdict, np.full(3, scores.values[middle]), int(cells[middle]))
        )
    return found, rule


@dataclass
class ToyRates:
    subject: Subject
    truths: Sequence[Truth]
    options: WithToys
    failures_reject: Sequence[bool]
    # How many such studies share the limit on work.
    parts: int

    def run(self) -> tuple[list[Rate], Rule]:
        subject = self.subject
        cost = subject.null_at(subject.start[:, 0], "cost").cost
        # The truths share half of the work, and the critical values the rest.
        effort = effort_of(
            self.options, cost, PRECISION, self.parts * len(self.truths) * (1 if subject.closed else 1.5)
        )
        size = int(np.clip(min(2e7 / cost, effort.most), 32, PILOT))
        pilots = [
            subject.scores(*truth.draw(subject.context.rng(f"pilot {truth.label}"), size))
            for truth in self.truths
        ]
        fits = np.hstack([subject.fits(pilot) for pilot in pilots])
        rule = self.calibrated(fits, pilots, cost)
        each = zip(self.truths, pilots, self.failures_reject, strict=True)
        return [self.rate(rule, effort, *one) for one in each], rule

    def calibrated(self, fits: Floats, pilots: Sequence[Scores], cost: float) -> Rule:
        subject = self.subject
        if subject.closed is not None:
            (rule := Rule.over(subject, fits, WEIGHTED_CELLS)).close()
            return rule
        if (
            subject.via in ("auto", "exact")
            and (rule := Rule.over(subject, fits, SUMMED_CELLS)).sum_exactly()
        ):
            return rule
        if subject.via == "exact":
            raise OutputFailed(NOT_EXACT)
        rule = Rule.over(subject, fits, WEIGHTED_CELLS if is_weighted(subject) else CELLS)
        occupancy = np.array(
            [np.bincount(rule.cells_of(pilot), minlength=rule.cells) / len(pilot.values) for pilot in pilots]
        )
        effort = effort_of(self.options, cost, PRECISION, 1.5 * self.parts * rule.cells)
        least = 1000 if is_weighted(subject) else max(1000, 100 / subject.alpha)
        if effort.is_fixed:
            rule.simulate(effort, np.maximum(occupancy.max(axis=0) * effort.most, min(least, effort.most)))
            return rule
        rule.simulate(effort, np.full(rule.cells, least))
        for _ in range(2):
            # Each truth's toys near the critical value tell how much the errors of the cells would move its rate.
            bands = [
                np.mean(np.diff(rule.rejects(p, rule.cells_of(p))[1:].astype(float), axis=0)) / 4
                for p in pilots
            ]
            spread = np.abs(bands)[:, None] * occupancy * np.sqrt(rule.toys)
            shares = spread.max(axis=0) + 1e-12
            needed = (
                shares * (spread**2 / shares).sum(axis=1).max() / (CRITICAL_SHARE * effort.precision) ** 2
            )
            if (needed < 1.2 * rule.toys).all():
                break
            rule.simulate(effort, np.minimum(needed, 10 * rule.toys))
        return rule

    def rate(self, rule: Rule, effort: Effort, truth: Truth, pilot: Scores, against: bool) -> Rate:
        subject = self.subject
        edges = np.unique(pilot.values[np.isfinite(pilot.values)])

        def block(rng: np.random.Generator, count: int) -> Tally:
            scores = subject.scores(*truth.draw(rng, count))
            cells = rule.cells_of(scores)
            rejected = np.where(scores.failed, against, rule.rejects(scores, cells))
            return {
                "rejected": np.array([np.bincount(cells, row, rule.cells) for row in rejected]),
                "failed": np.count_nonzero(scores.failed),
                "above": sums_above(scores.values, less_ties(edges, subject.statistic)),
            }

        def errors(sums: Sums) -> tuple[float, float]:
            counts = sums["rejected"]
            return float(share_error(counts[0].sum(), sums.toys)), float(
                np.linalg.norm(counts[2] - counts[1])
            ) / 4 / sums.toys

        def excess(sums: Sums) -> float:
            own, critical = errors(sums)
            return own / math.sqrt(max(effort.precision**2 - critical**2, (0.45 * effort.precision) ** 2))

        sums = Sums(subject.context, f"at {truth.label}", block, effort)
        sums.until(effort.first(), excess)
        error, failed = math.hypot(*errors(sums)), float(sums["failed"])
        verdict = effort.verdict(error / (1.25 * effort.precision)) + failure_verdict(
            failed, sums.toys, failed > 0.5 * error * sums.toys
        )
        typical = int(np.bincount(rule.cells_of(pilot)).argmax())
        rate = Rate(
            float(sums["rejected"][0].sum()) / sums.toys,
            "toys",
            error,
            verdict,
            median_from(edges, sums),
            typical,
            sums.toys,
        )
        if np.isposinf(rule.critical[0]).any():
            return replace(
                rate,
                value=None,
                verdict=Verdict(
                    "imprecise",
                    "There are too few toys to resolve alpha. Raise `max_toys`, or use `via: auto`.",
                ),
            )
        return rate


def median_from(edges: Floats, sums: Sums) -> Floats | None:
    if not len(edges):
        return None
    above, found = sums.mean("above"), []
    for share in 0.5 + np.array([0, 0.5, -0.5]) / math.sqrt(sums.toys):
        at = max(int(np.count_nonzero(above >= share)) - 1, 0)
        step = above[at] - above[min(at + 1, len(edges) - 1)]
        # A large step is one outcome's own probability, and a small one lies between two edges.
        between = (above[at] - share) / step if 0 < step < 12 / len(edges) and step < 0.03 else 0.0
        found.append(edges[at] + between * (edges[min(at + 1, len(edges) - 1)] - edges[at]))
    return np.array(found)
