"""Confidence intervals and limits. Credible ones are in `bayes.intervals`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import ndtri

from inference.methods.bootstrap import failures, percentiles, resampling
from inference.methods.context import Context
from inference.methods.estimate import default_errors, judged
from inference.methods.figures.interval import interval_figures
from inference.methods.fitting.best import Best, best_fit
from inference.methods.fitting.uncertainty import uncertainty_of, values_and_slopes
from inference.methods.frequentist.inversion import ENDS, Inversion, background_of, sides_of, tail_share
from inference.methods.frequentist.pivots import linear_model
from inference.methods.frequentist.profile import Profile
from inference.methods.frequentist.refits import least_squares_factor
from inference.methods.frequentist.toys import Sums
from inference.methods.rows import Verdict, under_each
from inference.methods.soundness import fit_verdict, observed_fit
from inference.model.build import limited
from inference.model.model import Model, Quantity
from inference.records import Result, Row
from inference.study.outputs.kinds import BAYESIAN_METHODS, Interval

PROCEDURES = {
    "neyman": "The interval holds the values that a likelihood-ratio test does not reject (Neyman 1937; Feldman and Cousins 1998).",
    "central": "Each end is a one-sided limit (Neyman 1937), as in the intervals of Garwood and of Clopper and Pearson.",
    "cls": "The upper limit is where CLs falls to one minus the level (Read 2002), with the statistic q-tilde (Cowan et al. 2011). Its expected band is for the background-only fit.",
    "profile": "The interval holds the values whose profile likelihood ratio is under a chi-square threshold (Wilks 1938).",
    "wald": "The interval is the estimate plus or minus a normal quantile times its error (Wald 1943).",
    "bootstrap": "The ends are percentiles of refits to data simulated at the estimate (Efron 1979).",
}


def run(options: Interval, context: Context) -> Result:
    if options.method in BAYESIAN_METHODS:
        from inference.methods.bayes import intervals

        return intervals.run(options, context)
    return under_each(options, context, lambda model, context: intervals_in(options, model, context))


def intervals_in(options: Interval, model: Model, context: Context) -> Result:
    best = observed_fit(context, model)
    quantities = model.quantities(options.of)
    inversions: list[Inversion] = []
    if options.method == "wald":
        rows, how = list(wald_rows(options, best, quantities)), ""
    elif options.method == "bootstrap":
        sums = resampling(options, context, best, quantities)
        rows, how = (
            list(bootstrap_rows(options, sums, quantities)),
            f"It used {sums.toys:,} simulated experiments.",
        )
    else:
        inversions = [inversion_of(options, context, model, quantity) for quantity in quantities]
        rows = [row for inversion in inversions for level in options.level for row in inversion.rows(level)]
        how = " ".join(dict.fromkeys(inversion.how() for inversion in inversions))
    verdict = fit_verdict(context, best)
    rows = [verdict.on(replace(row, method=options.method)) for row in rows]
    return Result(
        rows,
        f"{PROCEDURES[options.method]} {how}".strip(),
        figures=lambda: interval_figures(options, best, quantities, inversions, rows),
    )


def inversion_of(options: Interval, context: Context, model: Model, quantity: Quantity) -> Inversion:
    if options.method == "cls":
        model = with_background_as_limit(model, quantity)
    best = observed_fit(context, model)
    highest = (ndtri(1 - (1 - max(options.level)) / 2) + 0.8) ** 2
    for _ in range(3):
        profile = Profile(best, quantity, context.once(("uncertainty", best), partial(uncertainty_of, best)))
        profile.scan(highest)
        if (higher := profile.higher_maximum()) is None:
            break
        best = best_fit(model, hints=higher)
    linear = (
        context.once(("linear", model), lambda: linear_model(model)) if options.method != "profile" else None
    )
    return Inversion(context, options, profile, linear)


def with_background_as_limit(model: Model, quantity: Quantity) -> Model:
    """Q-tilde takes a signal fitted below zero as zero."""
    if quantity.element is None or model.lower[quantity.element] >= 0:
        return model
    lower = model.lower.copy()
    lower[quantity.element] = background_of(model, quantity)
    return limited(model, lower, model.upper)


def wald_rows(options: Interval, best: Best, quantities: list[Quantity]) -> Iterator[Row]:
    model = best.fitter.likelihood.model
    least_squares = default_errors(model) == "least_squares"
    uncertainty = uncertainty_of(best, "information" if least_squares else "hessian")
    factor = uncertainty.factor * (
        least_squares_factor(model, uncertainty.factor.shape[1]) if least_squares else 1
    )
    values, slopes = values_and_slopes(best.fitter.likelihood, best.batch, quantities, best.modes.theta)
    for quantity, modes, slope in zip(quantities, values, slopes[..., 0], strict=True):
        value, error, verdict = judged(best, uncertainty, quantity, modes, slope, slope @ factor)
        low, high = (
            (-math.inf, math.inf) if (e := quantity.element) is None else (model.lower[e], model.upper[e])
        )
        for level in options.level:
            for side in sides_of(options):
                end = (
                    None
                    if value is None or error is None
                    else value - side * error * ndtri(tail_share(options, level))
                )
                row = verdict.on(Row(ENDS[side], end, quantity.name, via="asymptotic", level=level))
                if end is not None and not low <= end <= high:
                    note = (
                        "It is cut at the parameter's limit, where this method fails: use `method: neyman`."
                    )
                    row = Verdict("boundary", note).on(replace(row, value=min(max(end, low), high)))
                yield row


def bootstrap_rows(options: Interval, sums: Sums, quantities: list[Quantity]) -> Iterator[Row]:
    ends = [(level, side) for level in options.level for side in sides_of(options)]
    shares = np.array([0.5 + side * (0.5 - tail_share(options, level)) for level, side in ends])

    def excess(sums: Sums) -> float:
        (low, high), errors = (
            np.quantile(sums["values"], [0.025, 0.975], axis=0),
            percentiles(sums, shares)[1],
        )
        return (
            float(np.nan_to_num(errors / (high - low), posinf=np.inf).max(initial=0)) / sums.effort.precision
        )

    verdict = sums.until(sums.effort.first(), excess) + failures(sums)
    values, errors = percentiles(sums, shares)
    for j, quantity in enumerate(quantities):
        for i, (level, side) in enumerate(ends):
            row = Row(ENDS[side], values[i, j], quantity.name, errors[i, j], via="toys", level=level)
            unresolved = replace(
                row, value=None, status="imprecise", note="There are too few toys to resolve this level."
            )
            yield verdict.on(row) if np.isfinite(errors[i, j]) else unresolved
