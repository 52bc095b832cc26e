"""Predictions for new rows, from the fit or from the posterior."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from inference.arrays import Flags
from inference.fit.uncertainty import uncertainty_of
from inference.formula.tree import Name
from inference.frequentist.intervals.prediction import CalibratedPrediction, exact_prediction, undetermined
from inference.frequentist.statistics.refits import least_squares_factor
from inference.frequentist.theory.pivots import linear_model
from inference.model.linear import fitted_scale
from inference.model.model import Model
from inference.model.predictive import Prediction, Predictive
from inference.outputs.budgets import SIZE_PRECISION, budget_of
from inference.outputs.context import Context
from inference.outputs.predict.checks import rows_of, target_of
from inference.outputs.predict.figures import prediction_figures
from inference.outputs.predict.spec import Predict
from inference.outputs.soundness import fit_verdict, observed_fit, with_latent
from inference.records import Result, Row
from inference.verdicts import Verdict

UNDETERMINED = Verdict("unidentified", "The data do not determine the prediction for this row.")
NO_MEAN = Verdict("unidentified", "The distribution has no mean, or its tails are too heavy to find it.")
UNBOUNDED = Verdict("imprecise", "The toys set no limit on this side.")


def run(options: Predict, model: Model, context: Context) -> Result:
    new, name = Predictive(rows_of(options, model)), target_of(options, model)
    found, lost, via, procedure = (from_posterior if options.is_bayesian() else from_fit)(
        options, new, name, context
    )
    rows = [
        found.verdict.on(replace(row, of=name, method=options.source, via=via))
        for row in prediction_rows(options, new, found, lost)
    ]
    return Result(rows, procedure, figures=lambda: prediction_figures(rows, model, name))


def from_fit(
    options: Predict, new: Predictive, name: str, context: Context
) -> tuple[Prediction, Flags, str, str]:
    model = new.rows.model
    best, linear = observed_fit(context, model), linear_model(model)
    is_line = model.compiler.study.data.aliases.get(name, name) in model.lines
    is_linear = linear is not None and (is_line or linear.degree(Name(name)) <= 1)
    if linear is not None and is_linear and linear.unlimited() and options.toys is None:
        found, lost = exact_prediction(new, linear, best, options.level), np.zeros(len(new.rows.points), bool)
        if linear.flat.size or model.idle.any():
            lost = undetermined(new, best.theta, uncertainty_of(best))
        procedure = (
            "The limits are exact, from Student's t or, with known errors, from the normal distribution."
        )
        return found, lost, "exact", procedure
    is_scaled = fitted_scale(model) is not None
    uncertainty = uncertainty_of(best, "information" if is_scaled else "hessian")
    factor = uncertainty.factor * (
        least_squares_factor(model, uncertainty.factor.shape[1]) if is_scaled else 1
    )
    theta = with_latent(model, best.theta) if new.rows.reads_latent else best.theta
    lost = undetermined(new, theta, uncertainty)
    calibrated = CalibratedPrediction(
        context, new, best, theta, factor, "least_squares" if is_scaled else "hessian", lost
    )
    found = calibrated.run(options.level, budget_of(options, SIZE_PRECISION))
    procedure = (
        f"The limits count the errors of the parameters. They were calibrated on {found.toys:,} simulated "
        "experiments, each refitted, by the quantiles of a prediction's miss over its error (Beran 1990)."
    )
    found = found._replace(verdict=found.verdict + fit_verdict(context, best))
    return found, lost, "toys", procedure


def from_posterior(
    options: Predict, new: Predictive, name: str, context: Context
) -> tuple[Prediction, Flags, str, str]:
    from inference.bayes.infer import infer
    from inference.bayes.prediction import posterior_prediction
    from inference.bayes.sample import PosteriorRequest
    from inference.bayes.target import Target

    target = Target.of(new.rows.model, new.rows.parameters)
    posterior = infer(target, PosteriorRequest(ess=options.ess, streams=context), context.rng("posterior"))
    found = posterior_prediction(new, posterior, options.level, context.rng("prediction"))
    procedure = (
        f"{posterior.procedure} The limits are central quantiles of the posterior predictive distribution."
    )
    return found, np.zeros(len(new.rows.points), bool), posterior.via, procedure


def prediction_rows(options: Predict, new: Predictive, found: Prediction, lost: Flags) -> Iterator[Row]:
    has_mean = np.isfinite(found.mean)
    # A few draws with no mean leave a posterior none, but it still has quantiles.
    has_limits = has_mean | (np.isinf(found.mean) & np.isfinite(found.of_mean.values).any(axis=(0, 1)))
    parts = {"": found.of_mean, **({"prediction_": found.of_observation} if new.rows.is_observation else {})}
    for k, level in enumerate(options.level):
        for i, point in enumerate(new.rows.points):
            error = None if found.mean_error is None else found.mean_error[i]
            rows = [(Row("mean", found.mean[i], mc_error=error), has_mean[i])]
            for prefix, (values, errors) in parts.items():
                for side, end in enumerate(("lower", "upper")):
                    row = Row(
                        prefix + end,
                        values[k, side, i],
                        mc_error=None if errors is None else errors[k, side, i],
                    )
                    rows.append(
                        (
                            UNBOUNDED.on(row) if np.isinf(values[k, side, i]) else row,
                            bool(prefix) or has_limits[i],
                        )
                    )
            for row, exists in rows:
                if lost[i] or not exists:
                    row = (UNDETERMINED if lost[i] else NO_MEAN).on(Row(row.quantity, None))
                yield replace(row, level=level, at=point)
