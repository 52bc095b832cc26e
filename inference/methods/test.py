"""Hypothesis tests: the likelihood ratio, a Bayes factor or a formula, calibrated under the null."""

import math
import re
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.frequentist.importance.mixture import GAPS
from inference.frequentist.procedures.test import PreparedTest
from inference.frequentist.procedures.worst_case import grid_over
from inference.frequentist.profiles.branches import with_branches
from inference.frequentist.sampling.simulated import PValue, from_law, significance
from inference.frequentist.sampling.toys import permitted
from inference.frequentist.theory.hypotheses import HypothesisPair, asymptotic_law, closed_law, pair_of
from inference.frequentist.theory.laws import ZERO, Law, NormalLaw
from inference.methods.context import Context
from inference.methods.figures.test import test_figures
from inference.methods.fitting.best import Best, Impossible, best_fit
from inference.methods.fitting.maximiser import Maximiser
from inference.methods.fitting.surface import same
from inference.methods.fitting.uncertainty import uncertainty_of
from inference.methods.soundness import fit_verdict, observed_fit
from inference.model.build import fixing
from inference.model.model import Model
from inference.records import Result, Row
from inference.study.outputs.kinds import Test
from inference.verdicts import Verdict

NAMES = {
    "likelihood_ratio": "twice the logarithm of the ratio of the maximum likelihoods "
    "(Neyman and Pearson 1928)",
    "bayes_factor": "the logarithm of the Bayes factor",
}
RULED_OUT = PValue(
    -math.inf,
    "exact",
    verdict=Verdict(note="The data are impossible under the null hypothesis."),
    how="the null ruling the data out",
)


@dataclass(frozen=True)
class Finding:
    statistic: float
    tail: PValue
    # The fits to the observed data. There is none under a hypothesis that rules them out.
    null: Best | None
    alternative: Best
    asymptotic: Law | None = None


def run(options: Test, context: Context) -> Result:
    pair = pair_of(options, context)
    found = conduct(options, pair, context)
    rows = [Row("statistic", found.statistic), *tail_rows(found.tail), decision(options, found)]
    law = found.asymptotic
    rows.append(Row("p_asymptotic", math.exp(law.log_tail(found.statistic)) if law else None))
    if (root := signed_root(options, pair, found)) is not None:
        rows.append(Row("signed_root", root))
    searched = bool(pair.searched.any()) and options.statistic == "likelihood_ratio"
    if searched:
        rows += local_rows(options, pair, context, found)
    verdict = fit_verdict(context, found.alternative)
    method = options.statistic if options.statistic in NAMES else "formula"
    rows = [verdict.on(replace(row, method=method, via=row.via or found.tail.via)) for row in rows]
    return Result(
        rows, procedure(options, pair, found), figures=lambda: test_figures(found, pair, law, searched)
    )


def conduct(options: Test, pair: HypothesisPair, context: Context) -> Finding:
    alternative = observed_fit(context, pair.h1)
    try:
        null = observed_fit(context, pair.h0)
    except Impossible:
        if options.statistic not in NAMES:
            raise
        return Finding(math.inf, RULED_OUT, None, alternative, asymptotic_law(options, pair))
    if pair.nested and null.value < alternative.value - 1e-7:
        alternative = best_fit(pair.h1, hints=null.modes.theta)
    trial = PreparedTest(context, options, pair, (null.modes.theta, alternative.modes.theta))
    if math.isnan(observed := observed_statistic(trial, null, alternative)):
        raise OutputFailed(f"The statistic `{options.statistic}` is undefined for these data.")
    law = identified(asymptotic_law(options, pair), pair, null, alternative)
    # A closed form spares the tuning of the toys' fits.
    if closed := closed_law(options, pair):
        used, via = closed
        tail = from_law(law if law and via == "asymptotic" else used, observed, via)
        return Finding(observed, tail, null, alternative, law)
    theta = hardest_point(trial, null, observed) if len(pair.ranged) else null.theta
    alpha = options.alpha if options.threshold is None else None
    tail = trial.null_at(theta).tail(observed, options.via, options, alpha, law)
    return Finding(observed, tail, null, alternative, law)


def identified(law: Law | None, pair: HypothesisPair, null: Best, alternative: Best) -> Law | None:
    """Less the restrictions that change nothing, as when both a mean and every group's offset are free."""
    if not isinstance(law, NormalLaw) or law.dof == 1 or pair.pivot:
        return law
    idle = uncertainty_of(alternative).flat.shape[1] - uncertainty_of(null).flat.shape[1]
    return NormalLaw(max(law.dof - idle, 1)) if idle > 0 else law


def observed_statistic(trial: PreparedTest, null: Best, alternative: Best) -> float:
    if trial.options.statistic != "likelihood_ratio":
        return float(trial.statistic(null.batch).values[0])
    if not trial.pair.same_model:
        return 2 * (alternative.log_likelihood - null.log_likelihood)
    ratio = 2 * (null.value - alternative.value)
    return 0.0 if trial.pair.nested and ratio < ZERO else ratio


def hardest_point(trial: PreparedTest, null: Best, observed: float) -> Floats:
    """Where in h0's range p is largest. Its toys, picked for being high, are not used again."""
    options, h0, ranged = trial.options, trial.pair.h0, trial.pair.ranged
    maximiser = Maximiser.plain(null.fitter, null.space).thorough(null.modes.theta[:, 1:], np.empty(0, int))

    def completed(points: Floats) -> Floats:
        """With the best fit of the other parameters at each."""
        nonlocal maximiser
        held, rows = null.space.holding(ranged, points[ranged]), same(points.shape[1])
        wider = with_branches(
            maximiser, null.batch, held, fits := maximiser(null.batch, [points], held, rows)
        )
        if wider is not maximiser:
            maximiser, fits = wider, wider(null.batch, [points], held, rows)
        return np.where(fits.converged & np.isfinite(fits.value), fits.theta, points)

    search = replace(trial.worst_case(observed), completed=completed)
    grid = completed(grid_over(h0, ranged, null.theta))
    further = trial.off_grid(search, grid)
    if permitted(options.via, options) in ("auto", "exact"):
        points = np.c_[further, completed(grid_over(h0, ranged, null.theta, 33 if h0.rows == 1 else 9))].T
        first = trial.null_at(points[0]).by_sum(observed, options.via)
        sums = [trial.null_at(point).by_sum(observed, options.via) for point in points] if first else [None]
        if all(sums):
            return np.asarray(points[np.argmax([tail.log_p for tail in sums if tail])])
    return further[:, 0] if further.size else grid[:, search.heaviest(grid)[0]]


def tail_rows(tail: PValue, suffix: str = "") -> list[Row]:
    error, (z, z_error) = tail.relative_error, significance(tail)
    p = Row(f"p{suffix}", tail.p, mc_error=error and error * tail.p)
    log10_p = Row("log10_p", tail.log_p / math.log(10), mc_error=error and error / math.log(10))
    rows = [p, *([] if suffix else [log10_p]), Row(f"z{suffix}", z, mc_error=z_error)]
    return [tail.verdict.on(replace(row, via=tail.via)) for row in rows]


def decision(options: Test, found: Finding) -> Row:
    if options.threshold is not None:
        return Row("reject", float(found.statistic > options.threshold + 1e-9 * abs(options.threshold)))
    tail, error = found.tail, found.tail.relative_error or 0.0
    if tail.via == "asymptotic" and 0 < 5 * tail.floor <= options.alpha:
        # That no toy went so far decides, whatever the asymptotic p is worth.
        return Row("reject", 1.0)
    if tail.floor > options.alpha and error > 0.3:
        note = "There are too few toys to tell whether p is under alpha."
        return Row("reject", None, status="imprecise", note=note)
    gap = tail.log_p - math.log(options.alpha)
    row = Row("reject", float(gap <= 1e-12))
    if abs(gap) < 2 * error:
        note = "p is within two Monte Carlo errors of alpha, so more toys could change this."
        row = replace(row, status="imprecise", note=note)
    # Far from alpha, a rough p decides as well as a precise one.
    return row if abs(gap) > 5 * error > 0 and tail.verdict != GAPS else tail.verdict.on(row)


def signed_root(options: Test, pair: HypothesisPair, found: Finding) -> float | None:
    fixes_one = pair.nested and len(pair.tested) == 1 and not pair.h0.free[pair.tested[0]]
    if options.statistic != "likelihood_ratio" or not fixes_one:
        return None
    (element,) = pair.tested
    excess = found.alternative.theta[element] - pair.h0.lower[element]
    return math.copysign(math.sqrt(found.statistic), excess)


def local_rows(options: Test, pair: HypothesisPair, context: Context, found: Finding) -> list[Row]:
    """The same test, had the position of the best fit been chosen beforehand (Gross and Vitells 2010)."""
    elements = np.flatnonzero(pair.searched)
    h0, h1 = (fixing(model, elements, found.alternative.theta[elements]) for model in (pair.h0, pair.h1))
    local = conduct(
        options.model_copy(update={"via": "auto", "toys": None, "threshold": math.inf}),
        HypothesisPair(h0, h1, pair.full),
        context.within("local"),
    ).tail
    factor = float(np.exp(found.tail.log_p - local.log_p)) if math.isfinite(local.log_p) else None
    errors = [tail.relative_error for tail in (local, found.tail) if tail.relative_error is not None]
    trials = Row(
        "trials_factor", factor, mc_error=factor * math.hypot(*errors) if errors and factor else None
    )
    return [*tail_rows(local, "_local"), (local.verdict + found.tail.verdict).on(trials)]


def described(model: Model) -> str:
    if model.name == "full":
        return "the full model"
    return "the hypothesis " + re.sub(r",\s*", ", ", re.sub(r"\s*=\s*", " = ", model.name))


def procedure(options: Test, pair: HypothesisPair, found: Finding) -> str:
    statistic, null = NAMES.get(options.statistic, f"`{options.statistic}`"), described(pair.h0)
    text = (
        f"{null[0].upper()}{null[1:]} was tested against {described(pair.h1)}, with {statistic} as the "
        f"statistic. The p-value is from {found.tail.how}."
    )
    if len(pair.ranged):
        text += " It is the largest found over the range that the null allows."
    nuisances = np.delete(pair.h0.free[: pair.h0.layout.ordinary], pair.ranged)
    if found.tail.curve is not None and nuisances.any():
        text += " Nuisance parameters were set to their best fit under the null (Chuang and Lai 2000)."
    if pair.searched.any() and options.statistic == "likelihood_ratio":
        names = ", ".join(np.array(pair.h1.layout.names)[np.flatnonzero(pair.searched)][:6])
        text += f" It is global: each experiment repeats the search over {names} (Gross and Vitells 2010)."
    return text
