"""Confidence intervals and limits. Credible ones are in `credible.py`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from inference.fit.global_fit import FitResult
from inference.fit.uncertainty import uncertainty_of, values_and_slopes
from inference.frequentist.intervals.design import ENDS, IntervalDesign, limits_of
from inference.frequentist.intervals.ends import UNRESOLVED
from inference.frequentist.intervals.inversion import Inversion, inversions_of
from inference.frequentist.procedures.bootstrap import Bootstrap
from inference.frequentist.statistics.refits import least_squares_factor
from inference.model.model import Model, Quantity
from inference.outputs.budgets import SIZE_PRECISION, route_of
from inference.outputs.context import Context
from inference.outputs.estimate.run import default_errors, value_and_error
from inference.outputs.interval.figures import interval_figures
from inference.outputs.interval.scans import scans_of
from inference.outputs.interval.spec import Interval
from inference.outputs.soundness import fit_verdict, observed_fit
from inference.records import Result, Row
from inference.verdicts import Verdict

PROCEDURES = {
    "neyman": "The interval holds the values that a likelihood-ratio test does not reject "
    "(Neyman 1937; Feldman and Cousins 1998).",
    "one_sided": "The limit is the last value that a one-sided test does not reject (Neyman 1937).",
    "central": "Each end is the last value that a one-sided test does not reject (Neyman 1937), as in the "
    "intervals of Garwood and of Clopper and Pearson.",
    "cls": "The upper limit is where CLs falls to one minus the level (Read 2002), with the statistic "
    "q-tilde (Cowan et al. 2011). Its expected band is for the background-only fit.",
    "profile": "The interval holds the values whose profile likelihood ratio is under a chi-square "
    "threshold (Wilks 1938).",
    "wald": "Each end lies a normal quantile times the error from the estimate (Wald 1943).",
    "bootstrap": "The ends are percentiles of refits to data simulated at the estimate (Efron 1979).",
}
SIDES = {"both": (-1, 1), "lower": (-1,), "upper": (1,)}
AT_LIMIT = Verdict("boundary", "This method fails at a parameter's limit: use `method: neyman`.")


def run(options: Interval, model: Model, context: Context) -> Result:
    if options.is_bayesian():
        from inference.outputs.interval.credible import credible_intervals

        return credible_intervals(options, model, context)
    best, quantities = observed_fit(context, model), model.quantities(options.of)
    design = interval_design(options)
    inversions: list[Inversion] = []
    is_limit = options.method in ("neyman", "central") and options.side != "both"
    sentences = [PROCEDURES["one_sided" if is_limit else options.method]]
    if options.method == "wald":
        rows = list(wald_rows(design, best, quantities))
    elif options.method == "bootstrap":
        bootstrap = Bootstrap(context, design.route.budget, best, quantities)
        rows = list(bootstrap_rows(design, bootstrap))
        sentences.append(f"It used {bootstrap.sums.toys:,} simulated experiments.")
    else:
        inversions = inversions_of(context, design, model, quantities, partial(observed_fit, context))
        rows = [row for inversion in inversions for level in options.level for row in inversion.rows(level)]
        sentences += calibration_of(design, inversions)
    verdict = fit_verdict(context, best)
    rows = [verdict.on(replace(row, method=options.method)) for row in rows]
    scans = partial(scans_of, best, quantities, inversions, rows)
    alphas = list(map(design.alpha, design.levels))
    return Result(rows, " ".join(sentences), figures=lambda: interval_figures(list(scans()), alphas))


def interval_design(options: Interval) -> IntervalDesign:
    route = route_of(options, SIZE_PRECISION)
    return IntervalDesign(options.method, SIDES[options.side], options.level, route, options.statistic)


def calibration_of(design: IntervalDesign, inversions: list[Inversion]) -> Iterator[str]:
    """How the tests were really done, for the methods paragraph."""
    if design.method == "profile":
        return
    if design.method != "cls" and design.formula is not None:
        yield f"The data were ordered by `{design.formula}`."
    elif design.method != "cls" and not design.is_unified:
        yield "The data were ordered by the signed likelihood ratio."
    constructions = [each for inversion in inversions for each in inversion.constructions.values()]
    means = {mean for each in constructions for mean in each.means}
    toys = sum(each.toys for each in constructions)
    is_summed = "enumerated" in means
    is_weighted = any(row.via == "importance" for one in inversions for row in one.found)
    ways = {
        "the exact distribution for a linear model with normal errors": "analytic" in means,
        "sums over all but negligible outcomes": is_summed,
        f"{toys:,} simulated experiments{', weighted by importance' * is_weighted}": toys,
        "the asymptotic distribution": design.route.is_asymptotic,
    }
    if used := [way for way, is_used in ways.items() if is_used]:
        yield f"The tests were calibrated by {', and by '.join(used)}."
    if (toys or is_summed) and inversions[0].profile.best.space.free.sum() > 1:
        yield "Nuisance parameters were set to their best fit at each value tested (Chuang and Lai 2000)."


def estimates(
    best: FitResult, quantities: list[Quantity]
) -> Iterator[tuple[float | None, float | None, Verdict]]:
    """Each quantity's value, error and verdict, as `estimate` gives them by default."""
    model = best.fitter.likelihood.model
    least_squares = default_errors(model) == "least_squares"
    uncertainty = uncertainty_of(best, "information" if least_squares else "hessian")
    factor = uncertainty.factor
    if least_squares:
        factor = factor * least_squares_factor(model, factor.shape[1])
    values, slopes = values_and_slopes(best.fitter.likelihood, best.batch, quantities, best.modes.theta)
    for quantity, modes, slope in zip(quantities, values, slopes[..., 0], strict=True):
        value, error, verdict = value_and_error(best, uncertainty, quantity, modes, slope, slope @ factor)
        yield value, error, AT_LIMIT if verdict.status == "boundary" else verdict


def end_row(row: Row, end: float, best: FitResult, quantity: Quantity) -> Row:
    """With a Wald or bootstrap end, which is NaN where there is none."""
    if np.isnan(end):
        return row
    low, high = limits_of(best.fitter.likelihood.model, quantity)
    return replace(row if low < end < high else AT_LIMIT.on(row), value=min(max(end, low), high))


def wald_rows(design: IntervalDesign, best: FitResult, quantities: list[Quantity]) -> Iterator[Row]:
    for quantity, (value, error, verdict) in zip(quantities, estimates(best, quantities), strict=True):
        for level in design.levels:
            ends = design.wald_ends(level, np.array(value, float), np.array(error, float))[:, 0]
            for side, end in zip(design.sides, ends, strict=True):
                row = verdict.on(Row(ENDS[side], None, quantity.name, via="asymptotic", level=level))
                yield end_row(row, end, best, quantity)


def bootstrap_rows(design: IntervalDesign, bootstrap: Bootstrap) -> Iterator[Row]:
    best, quantities = bootstrap.best, list(bootstrap.quantities)
    values, errors, general = bootstrap.percentiles(np.concatenate([*map(design.shares, design.levels)]))
    for j, (estimate, _, verdict) in enumerate(estimates(best, quantities)):
        # What the notes say of error bars does not concern percentiles.
        verdict = Verdict() if verdict.status == "ok" else verdict
        for i, (level, side) in enumerate(product(design.levels, design.sides)):
            row = verdict.on(Row(ENDS[side], None, quantities[j].name, via="toys", level=level))
            if estimate is None:
                yield row
            elif not np.isfinite(errors[i, j]):
                yield UNRESOLVED.on(row)
            else:
                yield end_row(
                    general.on(replace(row, mc_error=errors[i, j])), values[i, j], best, quantities[j]
                )
