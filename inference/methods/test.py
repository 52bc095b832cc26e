"""Hypothesis tests: the likelihood ratio, a Bayes factor or a formula, calibrated under the null."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.methods.context import Context
from inference.methods.figures.test import test_figures
from inference.methods.fitting.best import Best, Impossible, best_fit
from inference.methods.frequentist.hypotheses import Pair, asymptotic_law, closed_law, pair_of
from inference.methods.frequentist.laws import ZERO
from inference.methods.frequentist.tails import Tail, significance
from inference.methods.frequentist.toys import permitted
from inference.methods.frequentist.trial import Trial
from inference.methods.rows import Verdict
from inference.methods.soundness import fit_verdict, observed_fit
from inference.model.build import fixing
from inference.model.simulate import batch_of
from inference.records import Result, Row
from inference.study.outputs.kinds import Test

NAMES = {
    "likelihood_ratio": "twice the logarithm of the ratio of the maximum likelihoods",
    "bayes_factor": "the logarithm of the Bayes factor",
}


@dataclass(frozen=True)
class Finding:
    statistic: float
    tail: Tail
    # The fits to the observed data. There is none under a hypothesis that rules them out.
    null: Best | None
    alternative: Best


def run(options: Test, context: Context) -> Result:
    pair = pair_of(options, context)
    found = conduct(options, pair, context)
    rows = [Row("statistic", found.statistic), *tail_rows(found.tail), decision(options, found)]
    law = asymptotic_law(options, pair)
    rows.append(Row("p_asymptotic", math.exp(law.log_tail(found.statistic)) if law else None))
    if (root := signed_root(options, pair, found)) is not None:
        rows.append(Row("signed_root", root))
    searched = pair.searched.any() and options.statistic == "likelihood_ratio"
    if searched:
        rows += local_rows(options, pair, context, found)
    verdict = fit_verdict(context, found.alternative)
    method = options.statistic if options.statistic in NAMES else "formula"
    rows = [verdict.on(replace(row, method=method, via=row.via or found.tail.via)) for row in rows]
    return Result(
        rows, procedure(options, pair, found), figures=lambda: test_figures(found, pair, law, searched)
    )


def conduct(options: Test, pair: Pair, context: Context) -> Finding:
    alternative = observed_fit(context, pair.h1)
    try:
        null = observed_fit(context, pair.h0)
    except Impossible:
        if options.statistic not in NAMES:
            raise
        note = Verdict(note="The data are impossible under the null hypothesis.")
        return Finding(
            math.inf,
            Tail(-math.inf, "exact", verdict=note, how="the null ruling the data out"),
            None,
            alternative,
        )
    if pair.nested and null.value < alternative.value - 1e-7:
        alternative = best_fit(pair.h1, hints=null.modes.theta)
    trial = Trial(context, options, pair, (null.modes.theta, alternative.modes.theta))
    if options.statistic != "likelihood_ratio":
        observed = float(trial.statistic(batch_of(pair.h0.data)).values[0])
    elif pair.same_model:
        observed = 2 * (null.value - alternative.value)
        observed = 0.0 if pair.nested and observed < ZERO else observed
    else:
        observed = 2 * (alternative.log_likelihood - null.log_likelihood)
    if math.isnan(observed):
        raise OutputFailed(f"The statistic `{options.statistic}` is undefined for these data.")
    if closed := closed_law(options, pair):
        law, via = closed
        how = f"{law.name}, which {'is exact for this linear model' if via == 'exact' else 'holds asymptotically'}"
        return Finding(observed, Tail(float(law.log_tail(observed)), via, how=how), null, alternative)
    return Finding(observed, worst_tail(trial, null.theta, observed), null, alternative)


def worst_tail(trial: Trial, theta: Floats, observed: float) -> Tail:
    options = trial.options
    if len(trial.pair.ranged):
        theta = hardest_point(trial, theta, observed)
    alpha = options.alpha if options.threshold is None else None
    return trial.null_at(theta).tail(
        observed, options.via, options, alpha, asymptotic_law(options, trial.pair)
    )


def hardest_point(trial: Trial, theta: Floats, observed: float) -> Floats:
    """Where in h0's range p is largest. Its toys are not used again, since they were picked for being high."""
    options = trial.options
    if permitted(options.via, options) in ("auto", "exact"):
        points = trial.range_points(theta, 33 if trial.pair.h0.rows == 1 else 9).T
        first = trial.null_at(points[0]).by_sum(observed, options.via)
        sums = [trial.null_at(point).by_sum(observed, options.via) for point in points] if first else [None]
        if all(sums):
            return np.asarray(points[np.argmax([tail.log_p for tail in sums if tail])])
    points = trial.range_points(theta).T
    samples = [trial.null_at(point).scores(4096, "range") for point in points]
    # Where few toys reach the observed value, the heaviest tail is judged from a lower one.
    level = min(observed, max(np.quantile(values, 0.97, method="lower") for values in samples))
    heights = [
        (np.mean(values >= level - trial.statistic.tie), np.mean(np.minimum(values, level)))
        for values in samples
    ]
    return np.asarray(points[max(range(len(points)), key=heights.__getitem__)])


def tail_rows(tail: Tail, suffix: str = "") -> Iterator[Row]:
    error, (z, z_error) = tail.relative_error, significance(tail)
    rows = [Row(f"p{suffix}", tail.p, mc_error=None if error is None else error * tail.p)]
    if not suffix:
        rows.append(
            Row(
                "log10_p", tail.log_p / math.log(10), mc_error=None if error is None else error / math.log(10)
            )
        )
    rows.append(Row(f"z{suffix}", z, mc_error=z_error))
    return (tail.verdict.on(replace(row, via=tail.via)) for row in rows)


def decision(options: Test, found: Finding) -> Row:
    if options.threshold is not None:
        return Row("reject", float(found.statistic > options.threshold + 1e-9 * abs(options.threshold)))
    tail, log_alpha = found.tail, math.log(options.alpha)
    gap = (tail.log_p - log_alpha) / (tail.relative_error or 1e-300)
    if tail.floor > options.alpha and (tail.relative_error or 0) > 0.3:
        return Row(
            "reject",
            None,
            status="imprecise",
            note="There are too few toys to tell whether p is under alpha.",
        )
    row = (
        tail.verdict.on(Row("reject", float(tail.log_p <= log_alpha + 1e-12)))
        if abs(gap) < 5
        else Row("reject", float(gap < 0))
    )
    if tail.relative_error and abs(gap) < 2:
        return Verdict(
            "imprecise", "p is within two Monte Carlo errors of alpha, so more toys could change this."
        ).on(row)
    return row


def signed_root(options: Test, pair: Pair, found: Finding) -> float | None:
    if (
        options.statistic != "likelihood_ratio"
        or not pair.nested
        or len(pair.tested) != 1
        or pair.h0.free[pair.tested[0]]
    ):
        return None
    (element,) = pair.tested
    return math.copysign(
        math.sqrt(found.statistic), found.alternative.theta[element] - pair.h0.lower[element]
    )


def local_rows(options: Test, pair: Pair, context: Context, found: Finding) -> list[Row]:
    """The same test, had the position of the best fit been chosen beforehand (Gross and Vitells 2010)."""
    elements = np.flatnonzero(pair.searched)
    h0, h1 = (fixing(model, elements, found.alternative.theta[elements]) for model in (pair.h0, pair.h1))
    local = conduct(
        options.model_copy(update={"via": "auto", "toys": None, "threshold": math.inf}),
        Pair(h0, h1, pair.full),
        context.within("local"),
    ).tail
    factor = math.exp(found.tail.log_p - local.log_p) if math.isfinite(local.log_p) else None
    errors = [tail.relative_error for tail in (local, found.tail) if tail.relative_error is not None]
    trials = Row(
        "trials_factor", factor, mc_error=factor * math.hypot(*errors) if errors and factor else None
    )
    return [*tail_rows(local, "_local"), (local.verdict + found.tail.verdict).on(trials)]


def procedure(options: Test, pair: Pair, found: Finding) -> str:
    statistic = NAMES.get(options.statistic, f"`{options.statistic}`")
    text = f"The hypothesis {pair.h0.name} was tested against {pair.h1.name}, with {statistic} as the statistic. The p-value is from {found.tail.how}."
    if found.tail.via != "asymptotic" and found.tail.curve is not None and pair.h0.free.any():
        text += " Nuisance parameters were set to their best fit under the null (Chuang and Lai 2000)."
    if len(pair.ranged):
        text += " It is the largest over the range that the null allows."
    if pair.searched.any():
        names = ", ".join(np.array(pair.h1.layout.names)[np.flatnonzero(pair.searched)][:6])
        text += f" It is global: each experiment repeats the search over {names} (Gross and Vitells 2010)."
    return text
