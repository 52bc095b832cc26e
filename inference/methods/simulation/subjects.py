"""Tests, set up to be applied to toys."""

from collections.abc import Sequence
from math import inf, log

import numpy as np

from inference.arrays import Floats
from inference.methods.context import Context
from inference.methods.fitting.best import best_fit
from inference.methods.frequentist.hypotheses import Pair, closed_law
from inference.methods.frequentist.laws import critical_value
from inference.methods.frequentist.toys import permitted
from inference.methods.frequentist.trial import Trial
from inference.methods.simulation.rule import Subject
from inference.methods.simulation.truths import Truth, in_model
from inference.model.simulate import rows_of
from inference.study.outputs.kinds import Test


def null_theta(truth: Truth, pair: Pair, context: Context) -> Floats:
    """The null with its nuisance parameters at the truth; or, where it has others, at their fit to such data."""
    if pair.same_model or not pair.h0.free.any():
        return in_model(truth, pair.h0)
    theta = in_model(truth, pair.h0)
    own = (
        (pair.h0.free[: len(theta)])
        & ~pair.h0.layout.mask([n for n in truth.shown if n in pair.h0.layout.positions])[: len(theta)]
    )
    data = rows_of(truth.draw(context.rng("null"), 1)[0], 0) if pair.h0.planned else None
    return np.where(own, best_fit(pair.h0, data=data).theta, theta) if own.any() else theta


def trial_for(options: Test, pair: Pair, truths: Sequence[Truth], context: Context) -> Trial:
    truth = truths[len(truths) // 2]
    return Trial(
        context, options, pair, (null_theta(truth, pair, context)[:, None], in_model(truth, pair.h1)[:, None])
    )


def subject_of(trial: Trial, via: str = "auto") -> Subject:
    """`via` is the simulation study's own, which can ask for weighted toys."""
    options, pair = trial.options, trial.pair
    size = pair.h0.layout.ordinary
    nuisance = pair.h0.free[:size] & ~np.isin(np.arange(size), pair.ranged)
    critical = options.threshold
    if critical is None and (closed := closed_law(options, pair)):
        critical = critical_value(closed[0], log(options.alpha))
    elif (
        critical is None
        and options.toys is not None
        and options.alpha * (options.toys + 1) < 1
        and options.via != "importance"
    ):
        critical = inf
    return Subject(
        trial.context,
        trial.statistic,
        trial.null_fit,
        trial.thetas[0][:, :1],
        nuisance & (critical is None),
        trial.null_at,
        options.alpha,
        "importance" if via == "importance" else permitted(options.via, options),
        trial.range_points,
        None if critical is None else lambda theta: critical,
    )
