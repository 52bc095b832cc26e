"""Maximum likelihood and MAP estimates, with errors, correlations and propagation to definitions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.fit.global_fit import FitResult, best_fit
from inference.fit.local.fitter import FLAT
from inference.fit.uncertainty import Uncertainty, uncertainty_of
from inference.frequentist.statistics.refits import least_squares_factor
from inference.likelihood.curvature import restriction_of, root_at
from inference.likelihood.scores import clusters_of, sandwich_factors
from inference.model.formulas import ROW_WEIGHTS
from inference.model.linear import fitted_scale
from inference.model.model import Model, Quantity
from inference.numerics.linear import lengths
from inference.outputs.context import Context
from inference.outputs.correlations import correlation_rows, correlations
from inference.outputs.estimate.effects import estimates_of
from inference.outputs.estimate.regression import (
    MOST_RESIDUALS,
    cluster_verdict,
    exact_dof,
    residual_table,
    wald_rows,
    why_undetermined,
)
from inference.outputs.estimate.spec import Estimate
from inference.outputs.soundness import fit_verdict, observed_fit, with_latent
from inference.records import Figure, Result, Row, Table
from inference.verdicts import Verdict

# Another maximum this close, in log likelihood, makes the estimate `multimodal`.
CLOSE = 3.0
# A scale whose logarithm is this uncertain spans decades, which no error bar conveys.
# The spread of its refits never settles past the second: a lognormal's kurtosis is over 100 there.
WIDEST, WIDEST_REFITTED = 3.0, 1.0
BY_HESSIAN = ("hessian", "bootstrap", "sandwich")
# An error this small beside its value comes from the stand-in for a scale of zero.
NO_SPREAD = 1e-20
MAXIMISED = {
    "mle": "likelihood",
    "map": "posterior density, in the parameters as declared,",
    "reml": "restricted likelihood (Patterson and Thompson 1971)",
}
ERRORS = {
    "hessian": "the observed information, the curvature of the log likelihood at its maximum",
    "least_squares": "the expected information, with the scatter estimated on n - p degrees of freedom",
    "fisher": "the expected information at the estimate",
    "bootstrap": "the spread of refits to data simulated at the estimate (Efron 1979)",
    "sandwich": "the scatter of the scores, with no small-sample factor (White 1980; Liang and Zeger 1986)",
}


def default_errors(model: Model) -> str:
    return "hessian" if fitted_scale(model) is None else "least_squares"


def error_method(options: Estimate, model: Model) -> str:
    return options.errors or (default_errors(model) if options.method == "mle" else "hessian")


def prior_of(options: Estimate, model: Model, typical: Floats) -> object:
    if options.method == "mle":
        return None
    if options.method == "reml":
        return restriction_of(model, typical)
    from inference.model.priors import build_prior

    return build_prior(model)


def fit_of(options: Estimate, model: Model, context: Context) -> FitResult:
    if options.method == "map":
        return best_fit(model, prior_of(options, model, model.example))
    best = observed_fit(context, model)
    if options.method == "mle":
        return best
    return best_fit(model, prior_of(options, model, best.theta), hints=best.modes.theta, for_toys=False)


def at_fitted_variances(uncertainty: Uncertainty, model: Model, theta: Floats) -> Uncertainty:
    """With the covariance of the means' parameters given the others, whose own is unchanged."""
    from inference.model.latent.mixed import with_latent_values

    def means(point: Floats) -> list[Floats]:
        scope = with_latent_values(model.formulas, np, point, model.data)
        return [scope.evaluate(model.formulas.program.roots[name]).mu for name in model.data]

    factor, errors, here = uncertainty.factor.copy(), lengths(uncertainty.factor), means(theta)
    moved = (means(theta + step) for step in 1e-3 * np.diag(errors))
    is_spread = np.array([all(map(np.array_equal, here, there)) for there in moved], bool)
    spreads = factor[is_spread & (errors > 0)] / errors[is_spread & (errors > 0), None]
    factor[~is_spread] -= factor[~is_spread] @ np.linalg.pinv(spreads) @ spreads
    return replace(uncertainty, factor=factor)


def quantities_of(options: Estimate, best: FitResult) -> list[Quantity]:
    """For `map`, the default takes in the parameters that only other priors read."""
    model = best.fitter.likelihood.model
    if (prior := best.fitter.likelihood.prior) is not None:
        model = replace(model, dropped=model.dropped & ~np.asarray(prior.varies))
    return model.quantities(options.of)


def run(options: Estimate, model: Model, context: Context) -> Result:
    best = fit_of(options, model, context)
    quantities, errors = quantities_of(options, best), error_method(options, model)
    uncertainty = uncertainty_of(best, "hessian" if errors in BY_HESSIAN else "information")
    if options.method == "reml":
        uncertainty = at_fitted_variances(uncertainty, model, best.theta)
    values, slopes, scatter = estimates_of(best, uncertainty, quantities)
    spread, root, mc_share, general = covariance_factor(
        options, errors, context, best, uncertainty, quantities, slopes
    )
    general += fit_verdict(context, best)

    rows: list[Row] = []
    sound: list[int] = []
    dof = exact_dof(model, errors) if options.method == "mle" else None
    for i, quantity in enumerate(quantities):
        value, error, verdict = value_and_error(
            best, uncertainty, quantity, values[i], slopes[i], spread[i], scatter[i]
        )
        if error and spans_decades(best, uncertainty, quantity, errors):
            note = (
                f"Its logarithm has an error of {error / abs(values[i, 0]):.2g}, too much for an error bar."
            )
            error, verdict = None, verdict + Verdict(note=note)
        sound += [i] if error and math.isnan(scatter[i]) else []
        mc_error = error * mc_share[i] if error and mc_share is not None else None
        rows.append(verdict.on(Row("estimate", value, quantity.name)))
        rows.append(verdict.on(Row("error", error, quantity.name, mc_error)))
        if value is not None and error and options.method != "map" and mc_error is None:
            rows += map(verdict.on, wald_rows(model, quantity, value / error, dof))
    names = [quantities[i].name for i in sound]
    correlation = correlations(spread[sound])
    rows += correlation_rows(names, correlation, None if mc_share is None else float(np.max(mc_share)))
    rows += summary_rows(best, uncertainty)
    if errors == "least_squares":
        factor = least_squares_factor(model, uncertainty.factor.shape[1])
        rows.append(Row("residual_sd", float(best.theta[fitted_scale(model)]) * factor))
    rows = [general.on(row.but(method=options.method, via=errors)) for row in rows]
    procedure = (
        f"The {MAXIMISED[options.method]} was maximised by Newton steps in a trust region "
        f"(More and Sorensen 1983). Errors are from {ERRORS[errors]}."
    )
    if errors != "bootstrap" and any(quantity.element is None for quantity in quantities):
        procedure += " A definition's error is propagated through its gradient."
    if options.method == "reml":
        procedure += " Those of the means' parameters hold the variances at their estimates."
    if any(map(model.is_latent, quantities)):
        procedure += (
            " A latent value is estimated by its conditional mode. Its error is that of a prediction: its "
            "conditional spread, with the parameters' errors added (Kass and Steffey 1989)."
        )
    table = {"quantity": names, **dict(zip(names, correlation, strict=True))}
    fitted = best.fitter.likelihood.model
    tables: dict[str, Table] = {"correlation": table} if len(names) > 1 else {}
    # The table repeats the observed values, so only a regression has it unasked.
    is_usual = bool(context.study.predictors) and not context.point and model.rows <= MOST_RESIDUALS
    if options.places_rows(is_usual) and (
        residuals := residual_table(fitted, with_latent(fitted, best.theta))
    ):
        tables["residuals"] = residuals

    def figures() -> Sequence[Figure]:
        # They load SciPy, which a long sweep does without.
        from inference.outputs.estimate.figures.default import fit_figures

        return fit_figures(best, uncertainty, errors, root, names, values[sound, 0], spread[sound])

    return Result(rows, procedure, tables, figures)


def spans_decades(best: FitResult, uncertainty: Uncertainty, quantity: Quantity, errors: str) -> bool:
    """Whether it is the `a` of `a * exp(k * x)` with x far from zero, and too uncertain for an error bar."""
    origins, element = best.fitter.likelihood.origins, quantity.element
    if origins is None or element is None or not origins.shifted[element]:
        return False
    widest = WIDEST_REFITTED if errors == "bootstrap" else WIDEST
    return bool(lengths(uncertainty.factor[element]) > widest * abs(best.theta[element]) > 0)


def covariance_factor(
    options: Estimate,
    errors: str,
    context: Context,
    best: FitResult,
    uncertainty: Uncertainty,
    quantities: Sequence[Quantity],
    slopes: Floats,
) -> tuple[Floats, Floats, Floats | None, Verdict]:
    """A factor F of the quantities' covariance F @ F.T; that of the parameters' covariance; and
    each error's relative Monte Carlo error.
    """
    likelihood = best.fitter.likelihood
    if errors == "bootstrap":
        from inference.frequentist.procedures.bootstrap import bootstrap_spread
        from inference.outputs.budgets import SIZE_PRECISION, budget_of

        # What spans decades is left to the curvature, and gets no error bar.
        kept = [i for i, q in enumerate(quantities) if not spans_decades(best, uncertainty, q, errors)]
        spread, shares = slopes @ uncertainty.factor, np.zeros(len(quantities))
        if not kept:
            return spread, uncertainty.factor, None, Verdict()
        budget = budget_of(options, SIZE_PRECISION)
        refitted, shares[kept], verdict = bootstrap_spread(
            context, budget, best, [quantities[i] for i in kept]
        )
        spread = np.pad(spread, ((0, 0), (len(kept), 0)))
        spread[kept] = np.pad(refitted, ((0, 0), (0, uncertainty.factor.shape[1])))
        elements = [(q.element, i) for i, q in enumerate(quantities) if i in kept and q.element is not None]
        refits = {element: spread[i] for element, i in elements if element < likelihood.size}
        return spread, with_refits(uncertainty.factor, refits), shares, verdict
    if errors == "fisher" and (not likelihood.has_information or likelihood.model.reads_observed):
        from inference.outputs.fisher.run import forecast

        found = forecast(context, likelihood, best.theta, best.space.free & ~uncertainty.at_limit)
        root = found.uncertainty.factor
        return slopes @ root, root, found.relative_errors(slopes), Verdict()
    if errors == "sandwich":
        clusters, factors = clusters_of(likelihood.model, options.cluster), uncertainty.factor[None]
        (root,) = sandwich_factors(likelihood.model, best.batch, best.theta[None], factors, clusters)
        return slopes @ root, root, None, cluster_verdict(int(clusters.max()) + 1)
    if errors == "least_squares":
        factor = least_squares_factor(likelihood.model, uncertainty.factor.shape[1])
        return slopes @ uncertainty.factor * factor, uncertainty.factor * factor, None, Verdict()
    note = "The likelihood has no Hessian at its maximum, so errors are from the expected information."
    is_substituted = uncertainty.substituted and uncertainty.factor.size
    return slopes @ uncertainty.factor, uncertainty.factor, None, Verdict(note=note if is_substituted else "")


def with_refits(factor: Floats, refits: Mapping[int, Floats]) -> Floats:
    """A factor of the covariance in which those elements have these rows, and the others depend on them as
    `factor` says.
    """
    if not (refits and np.isfinite(rows := np.array(list(refits.values()))).all()):
        return factor
    own = factor[list(refits)]
    scales = np.where(own.any(axis=1), lengths(own), 1.0)[:, None]
    regression = factor @ np.linalg.pinv(own / scales)
    whole = np.hstack([regression @ (rows / scales), factor - regression @ (own / scales)])
    return np.asarray(np.linalg.qr(whole.T, "r")).T


def value_and_error(
    best: FitResult,
    uncertainty: Uncertainty,
    quantity: Quantity,
    values: Floats,
    slope: Floats,
    spread: Floats,
    scatter: float = math.nan,
) -> tuple[float | None, float | None, Verdict]:
    """The estimate, its error, and what to make of them. `values` has one entry for each mode, and `scatter`
    is as in `estimates_of`.
    """
    is_latent = not math.isnan(scatter)
    likelihood, element = best.fitter.likelihood, None if is_latent else quantity.element
    layout = likelihood.model.layout
    value, error = float(values[0]), math.hypot(*spread.tolist(), scatter if is_latent else 0.0)
    if uncertainty.is_regular and error:
        return value, error, multimodality(best, quantity, values, error)
    read = likelihood.model.elements_read(quantity.node) if element is None else slope != 0
    if element is not None and uncertainty.in_steps is not None and uncertainty.in_steps[element]:
        note = "The likelihood changes in steps, so nearby values fit just as well: ask for an `interval`."
        return value, None, Verdict("unidentified", note)
    if uncertainty.undetermined(slope[None])[0]:
        note = f"The data do not determine `{quantity.name}`: the likelihood is level or rising along it."
        return (
            None,
            None,
            Verdict("unidentified", f"{note} {why_undetermined(likelihood.model, quantity)}".strip()),
        )
    verdict = multimodality(best, quantity, values, error)
    is_whole = is_latent and (read & layout.integer).any()
    read = read[: likelihood.size]
    if is_whole or (read & best.space.free & likelihood.integer).any():
        note = "An integer has no error of this kind: ask for an `interval`."
        return value, None, verdict + Verdict(note=note)
    if is_latent and error <= NO_SPREAD * max(abs(value), NO_SPREAD):
        return (
            value,
            None,
            verdict + Verdict("boundary", "Its line in `model` has no spread at the estimate."),
        )
    # A definition may have no slope at a limit, as a square has none at zero.
    if (limited := uncertainty.at_limit & ((slope != 0) if error else read)).any():
        name = layout.names[int(limited.argmax())]
        note = f"`{name}` is at a limit, where an error bar means nothing: ask for an `interval`."
        return value, None, verdict + Verdict("boundary", note)
    if not error:
        moves = (read & best.space.free).any()
        note = "It has no slope at the estimate, so no error can be propagated." if moves else "It is fixed."
        return value, None, verdict + Verdict(note=note)
    if uncertainty.unconfirmed is not None and uncertainty.unconfirmed[slope != 0].any():
        note = "The likelihood does not fall on both sides as its curvature says: ask for an `interval`."
        return value, None, verdict + Verdict("imprecise", note)
    if uncertainty.at_limit.any():
        name = layout.names[int(uncertainty.at_limit.argmax())]
        verdict += Verdict(note=f"The error holds `{name}` at its limit.")
    return value, error, verdict


def multimodality(best: FitResult, quantity: Quantity, values: Floats, error: float) -> Verdict:
    if len(values) == 1:
        return Verdict()
    gaps = best.modes.value - best.value
    apart = np.abs(values - values[0]) > max(error, 1e-9 * abs(values[0]))
    if not len(close := np.flatnonzero((gaps < CLOSE) & apart)):
        return Verdict()
    gap = gaps[close[0]]
    height = "as high" if gap < 1e-4 else f"only {gap:.2g} lower in log likelihood"
    note = f"Another maximum, at {quantity.name} = {values[close[0]]:.6g}, is {height}."
    return Verdict("multimodal", note)


def summary_rows(best: FitResult, uncertainty: Uncertainty) -> list[Row]:
    log_likelihood, model = best.log_likelihood, best.fitter.likelihood.model
    rows = model.rows + sum((v - 1).sum() for name, v in model.data.items() if name.endswith(ROW_WEIGHTS))
    likelihood, space, flat = best.fitter.likelihood, best.space, uncertainty.flat.shape[1]
    if flat and likelihood.has_one_maximum and model.is_discrete:
        # Separated data level the likelihood far out, but only a fault of the design does so at zero.
        zero = np.clip(0.0, space.lower, space.upper)[:, 0]
        flat = min(flat, root_at(likelihood, best.batch, zero, space.free).flat(FLAT).shape[1])
    fitted = np.count_nonzero(space.free) - flat
    return [
        Row("log_likelihood", log_likelihood),
        Row("aic", 2 * fitted - 2 * log_likelihood),
        Row("bic", fitted * math.log(max(rows, 1)) - 2 * log_likelihood),
    ]
