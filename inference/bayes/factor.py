"""The Bayes factor as a test statistic."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.bayes.batched import Integrator, each_distinct
from inference.bayes.evidence import PRECISION, integral_of, log_prior_mass
from inference.bayes.target import Target
from inference.errors import OutputFailed
from inference.model.model import Model
from inference.model.simulate import Batch, batch_of, rows_of, size_of
from inference.toys.streams import Streams

# How close the observed log evidence must come to that of `compare`, in one or two dimensions and in more.
# The first grows with the number of nodes, up to the second, since every toy pays for them.
STEADY_IN_A_PLANE, STEADY = 3e-4, 0.02
# Toys that try a rule against a finer one. Their median gap must be under STEADY, and none over this.
TRIED, WORST_GAP = 24, 0.1
# Numbers handled for one toy, at most: about a tenth of a second. Weighing a point is worth OVERHEAD of them.
MOST_WORK, OVERHEAD = 3e7, 600
UNSOUND = (
    "The evidence under `{}` cannot be integrated quickly enough to serve as a statistic. Use `compare`."
)
# The least and the greatest distance at which two log Bayes factors are taken to be equal.
TIES = 1e-7, 3e-3


def prepare(
    streams: Streams, h0_model: Model, h1_model: Model, typical: Batch
) -> tuple[Callable[[Batch], Floats], float]:
    """The log Bayes factor of each data set, and how close two must be to count as equal.

    It is NaN, a failed toy, where an evidence cannot be trusted. An improper prior is given the constant 1.
    """
    null, first = log_evidence_of(streams, h0_model, typical)
    alternative, second = log_evidence_of(streams, h1_model, typical)
    tie = float(np.clip(3 * (first + second), *TIES))
    return each_distinct(lambda batch: alternative(batch) - null(batch)), tie


def log_evidence_of(
    streams: Streams, model: Model, typical: Batch
) -> tuple[Callable[[Batch], Floats], float]:
    """A function from a batch to its log evidences, by the coarsest rule that is sound, and its error.

    The rule must match `compare` on one data set, and a finer rule on typical toys. The error is given only
    for counts, whose mirror images tie in all but that error.
    """
    integrator, error = Integrator.of(Target.of(model), streams.rng("nodes")), 0.0
    if integrator.target.smooth:
        # Every fourth typical toy comes from the alternative.
        known = rows_of(typical, [3 % size_of(typical)]) if model.planned else batch_of(model.data)
        target = Target.of(replace(model, data=rows_of(known, 0))).widened()
        reference = integral_of(target, "auto", PRECISION / 2, streams.rng("reference"))
        if reference.verdict.status != "ok":
            raise OutputFailed(f"{UNSOUND.format(model.name)} {reference.verdict.note}")
        right, slack = reference.log_value + target.log_constant, 4 * (reference.error or 0.0)
        first = STEADY_IN_A_PLANE if target.smooth <= 2 and not model.planned else STEADY
        tried = rows_of(typical, slice(TRIED))
        while True:
            next_work = 4 * integrator.points * (target.full_cost + OVERHEAD)
            is_last = integrator.fineness == 64 or next_work > MOST_WORK
            closest = STEADY if is_last else min(first * integrator.fineness, STEADY)
            miss = abs(integrator.log_evidence(known)[0] - right) - slack
            if miss < closest and (gaps := gaps_if_steady(integrator, tried)) is not None:
                break
            if is_last:
                raise OutputFailed(UNSOUND.format(model.name))
            integrator = integrator.refined(4)
        if not any(np.any(values % 1) for values in typical.values()):
            error = float(np.fmax.reduce(gaps, initial=0.0 if model.planned else max(miss, 0.0)))
    constant = log_prior_mass(model, streams.rng("prior"))[0]
    return lambda batch: np.asarray(integrator.log_evidence(batch) - constant), error


@np.errstate(invalid="ignore")
def gaps_if_steady(integrator: Integrator, toys: Batch) -> Floats | None:
    """How far each toy's log evidence moves with four times the nodes; None if the rule is too coarse.

    A mode that a rule misses leaves no trace in its weights, so only this comparison shows it.
    """
    finer, every = integrator.refined(4), np.arange(size_of(toys))
    coarse, fine = (each.unchecked_log_evidence(toys, every) for each in (integrator, finer))
    gaps = np.where(coarse == fine, 0.0, np.abs(coarse - fine))
    if not np.median(gaps) < STEADY:
        return None
    # The toys that moved may be those that each rule would doubt, and integrate again.
    if len(moved := np.flatnonzero(gaps > WORST_GAP)):
        coarse, fine = (each.log_evidence(rows_of(toys, moved)) for each in (integrator, finer))
        gaps[moved] = np.abs(coarse - fine)
    return None if (gaps > WORST_GAP).any() else gaps
