"""The Bayes factor as a test statistic."""

from collections.abc import Callable

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.methods.bayes.batched import Integrator, each_distinct
from inference.methods.bayes.evidence import log_prior_mass
from inference.methods.bayes.infer import locate
from inference.methods.bayes.target import Target
from inference.methods.context import Context
from inference.model.model import Model
from inference.model.simulate import Batch, batch_of

# How far the observed log evidence may move when the nodes are made four times as many.
STEADY_IN_A_PLANE, STEADY, UNSTEADY = 3e-4, 0.02, 0.1


def prepare(context: Context, h0_model: Model, h1_model: Model) -> Callable[[Batch], Floats]:
    """The log Bayes factor of each data set. An improper prior is given the constant 1."""
    null, alternative = (log_evidence_of(context, model) for model in (h0_model, h1_model))
    return each_distinct(lambda batch: alternative(batch) - null(batch))


def log_evidence_of(context: Context, model: Model) -> Callable[[Batch], Floats]:
    target = Target.of(model)
    integrator = Integrator.of(target, context.rng("nodes"))
    if not model.planned and target.smooth:
        if target.prior.improper.any():
            locate(target, context.rng("tails"))
        observed, steady = batch_of(model.data), STEADY_IN_A_PLANE if target.smooth <= 2 else STEADY
        for fineness in (4, 16, 64):
            finer = Integrator.of(target, context.rng("nodes"), fineness)
            change = abs(finer.log_evidence(observed)[0] - integrator.log_evidence(observed)[0])
            if change < steady or fineness == 64:
                break
            integrator = finer
        if not change < UNSTEADY:
            raise OutputFailed(
                "This evidence cannot be integrated quickly enough to serve as a statistic. Use `compare`."
            )
    constant = log_prior_mass(model, context.rng("prior"))[0]
    return lambda batch: np.asarray(integrator.log_evidence(batch) - constant)
