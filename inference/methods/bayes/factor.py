"""The Bayes factor as a test statistic."""

from collections.abc import Callable

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.methods.bayes.batched import Integrator, each_distinct
from inference.methods.bayes.evidence import log_prior_mass
from inference.methods.bayes.locate import locate
from inference.methods.bayes.target import Target
from inference.methods.context import Context
from inference.model.model import Model
from inference.model.simulate import Batch, batch_of, rows_of

# How far the observed log evidence may move when the nodes are made four times as many.
STEADY_IN_A_PLANE, STEADY, UNSTEADY = 3e-4, 0.02, 0.1
# The least and the greatest distance at which two log Bayes factors are taken to be equal.
TIES = 1e-7, 3e-3


def prepare(
    context: Context, h0_model: Model, h1_model: Model, typical: Batch
) -> tuple[Callable[[Batch], Floats], float]:
    """The log Bayes factor of each data set, and how close two must be to count as equal.

    An improper prior is given the constant 1.
    """
    (null, first), (alternative, second) = (
        log_evidence_of(context, model, typical) for model in (h0_model, h1_model)
    )
    tie = float(np.clip(3 * (first + second), *TIES))
    return each_distinct(lambda batch: alternative(batch) - null(batch)), tie


def log_evidence_of(
    context: Context, model: Model, typical: Batch
) -> tuple[Callable[[Batch], Floats], float]:
    """With the rule's error if the data are counts, whose mirror images tie in all but that error."""
    target = Target.of(model)
    integrator, used, error = Integrator.of(target, context.rng("nodes")), 1, 0.0
    if not model.planned and target.smooth:
        if target.prior.improper.any():
            locate(target, context.rng("tails"))
        observed, steady = batch_of(model.data), STEADY_IN_A_PLANE if target.smooth <= 2 else STEADY
        for fineness in (4, 16, 64):
            finer = Integrator.of(target, context.rng("nodes"), fineness)
            change = abs(finer.log_evidence(observed)[0] - integrator.log_evidence(observed)[0])
            if change < steady or fineness == 64:
                break
            integrator, used = finer, fineness
        if not change < UNSTEADY:
            raise OutputFailed(
                "This evidence cannot be integrated quickly enough to serve as a statistic. Use `compare`."
            )
    if target.smooth and not any(np.any(values % 1) for values in typical.values()):
        some, finer = rows_of(typical, slice(24)), Integrator.of(target, context.rng("nodes"), 4 * used)
        batches = [some] if model.planned else [some, batch_of(model.data)]
        gaps = np.concatenate([finer.log_evidence(b) - integrator.log_evidence(b) for b in batches])
        error = float(np.fmax.reduce(np.abs(gaps), initial=0.0))
    constant = log_prior_mass(model, context.rng("prior"))[0]
    return lambda batch: np.asarray(integrator.log_evidence(batch) - constant), error
