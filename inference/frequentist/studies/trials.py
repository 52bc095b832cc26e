"""Tests, set up to be applied to toys."""

from collections.abc import Sequence
from math import inf, log

import numpy as np

from inference.arrays import Floats
from inference.frequentist.procedures.decisions import Subject
from inference.frequentist.procedures.test import PreparedTest
from inference.frequentist.sampling.toys import permitted
from inference.frequentist.studies.truths import Truth, in_model
from inference.frequentist.theory.hypotheses import HypothesisPair, closed_law
from inference.frequentist.theory.laws import critical_value
from inference.methods.context import Context
from inference.methods.fitting.best import best_fit
from inference.model.simulate import rows_of
from inference.study.outputs.kinds import Test


def null_theta(truth: Truth, pair: HypothesisPair, context: Context) -> Floats:
    """The null with its nuisance parameters at the truth, and any others at their fit to such data."""
    h0, theta = pair.h0, in_model(truth, pair.h0)
    given = h0.layout.mask([name for name in truth.shown if name in h0.layout.positions])
    own = (h0.free & ~given)[: len(theta)]
    if pair.same_model or not own.any():
        return theta
    data = rows_of(truth.draw(context.rng("null"), 1)[0], 0) if h0.planned else None
    return np.where(own, best_fit(h0, data=data).theta, theta)


def trial_for(options: Test, pair: HypothesisPair, truths: Sequence[Truth], context: Context) -> PreparedTest:
    truth = truths[len(truths) // 2]
    null, alternative = null_theta(truth, pair, context), in_model(truth, pair.h1)
    return PreparedTest(context, options, pair, (null[:, None], alternative[:, None]))


def sizing_truths(trial: PreparedTest, truth: Truth) -> list[Truth]:
    """The null, over its range, with its nuisance parameters at the truth."""
    pair, typical = trial.pair, trial.thetas[0][:, 0]
    theta = null_theta(truth, pair, trial.context)
    # What the size does not depend on is made alike for all truths, so that they share their toys.
    theta = np.where(pair.h0.dropped[: len(theta)], typical, theta)
    theta[pair.ranged] = typical[pair.ranged]
    return [truth.under(pair.h0, point, pair.ranged) for point in trial.range_points(theta).T]


def subject_of(trial: PreparedTest, via: str = "auto") -> Subject:
    """`via` is the simulation study's own, which can ask for weighted toys."""
    options, pair = trial.options, trial.pair
    nuisance = pair.h0.free_except(pair.ranged)[: pair.h0.layout.ordinary]
    critical = options.threshold
    if critical is None and (closed := closed_law(options, pair)):
        critical = critical_value(closed[0], log(options.alpha))
    elif critical is None and options.via != "importance" and options.alpha * ((options.toys or inf) + 1) < 1:
        # The test itself has too few toys to resolve its alpha.
        critical = inf
    return Subject(
        trial.context,
        trial.statistic,
        trial.null_fit,
        trial.thetas[0][:, :1],
        nuisance & (critical is None or options.statistic == "likelihood_ratio"),
        trial.null_at,
        options.alpha,
        "importance" if via == "importance" else permitted(options.via, options),
        trial.range_points,
        None if critical is None else lambda theta: critical,
    )
