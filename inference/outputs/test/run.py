"""Hypothesis tests: the likelihood ratio, a Bayes factor or a formula, calibrated under the null."""

import math
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from inference.frequentist.procedures.observed import ObservedTest, observed_test
from inference.frequentist.procedures.test import TestDesign
from inference.frequentist.sampling.base import PValue
from inference.frequentist.sampling.via import Route
from inference.frequentist.studies.power import CLsPowerStudy, PowerStudy
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.model.build import fixing
from inference.model.model import Model
from inference.model.simulate import Batch
from inference.outputs.budgets import P_PRECISION, route_of
from inference.outputs.context import Context
from inference.outputs.measures import ratio_verdict
from inference.outputs.soundness import fit_verdict, observed_fit
from inference.outputs.test.checks import pair_of
from inference.outputs.test.cls import cls_design, cls_test
from inference.outputs.test.figures import distribution_figure, search_figures
from inference.outputs.test.significances import local_significances
from inference.outputs.test.spec import Test
from inference.records import Figure, Result, Row

AXIS_NAMES = {"likelihood_ratio": "\N{MINUS SIGN}2 ln(likelihood ratio)", "bayes_factor": "ln Bayes factor"}
NAMES = {
    "likelihood_ratio": "twice the logarithm of the ratio of the maximum likelihoods "
    "(Neyman and Pearson 1928)",
    "bayes_factor": "the logarithm of the Bayes factor",
}


def run(options: Test, model: Model, context: Context) -> Result:
    if options.method == "cls":
        return cls_test(options, context)
    design = test_design(options, context)
    pair, found = design.pair, observed_test(context, design, partial(observed_fit, context))
    statistic, reject = Row("statistic", found.statistic), decision(options, found)
    if options.statistic == "bayes_factor":
        doubt = ratio_verdict([pair.h0, pair.h1])
        statistic, reject = doubt.on(statistic), reject if options.threshold is None else doubt.on(reject)
    rows = [statistic, *p_rows(found.p), reject]
    law = found.asymptotic
    rows.append(Row("p_asymptotic", math.exp(law.log_tail(found.statistic)) if law else None))
    if (root := signed_root(options, pair, found)) is not None:
        rows.append(Row("signed_root", root))
    searched = bool(pair.searched.any()) and options.statistic == "likelihood_ratio"
    if searched:
        rows += local_rows(design, context, found)
    verdict = fit_verdict(context, found.alternative)
    method = options.statistic if options.statistic in NAMES else "formula"
    rows = [verdict.on(replace(row, method=method, via=row.via or found.p.via)) for row in rows]

    def figures() -> list[Figure]:
        if found.null is None:
            return []
        name = AXIS_NAMES.get(options.statistic, options.statistic)
        curves = list(local_significances(found.null, found.alternative, pair)) if searched else []
        return [distribution_figure(name, found.statistic, found.p, law, pair.pivot), *search_figures(curves)]

    return Result(rows, procedure(options, pair, found), figures=figures)


def test_design(options: Test, context: Context) -> TestDesign:
    return design_of(options, pair_of(options, context), context)


def design_of(options: Test, pair: HypothesisPair, context: Context) -> TestDesign:
    def bayes_factor(pair: HypothesisPair, typical: Batch) -> Any:
        from inference.bayes.factor import prepare

        return prepare(context, pair.h0, pair.h1, typical)

    route = route_of(options, P_PRECISION)
    return TestDesign(pair, options.statistic, options.alpha, options.threshold, route, bayes_factor)


def power_study(options: Test, context: Context, route: Route, power_only: bool = False) -> PowerStudy:
    design = test_design(options, context)
    if options.method == "cls":
        return CLsPowerStudy(context, design, route, power_only, limit=cls_design(options, context)[0])
    return PowerStudy(context, design, route, power_only)


def p_rows(p: PValue, suffix: str = "") -> list[Row]:
    error, (z, z_error) = p.relative_error, p.significance()
    plain = Row(f"p{suffix}", p.p, mc_error=error and error * p.p)
    log10_p = Row("log10_p", p.log_p / math.log(10), mc_error=error and error / math.log(10))
    rows = [plain, *([] if suffix else [log10_p]), Row(f"z{suffix}", z, mc_error=z_error)]
    return [p.verdict.on(replace(row, via=p.via)) for row in rows]


def decision(options: Test, found: ObservedTest) -> Row:
    """The `reject` row, which is imprecise where more toys could change it."""
    if options.threshold is not None:
        return Row("reject", float(found.statistic > options.threshold + 1e-9 * abs(options.threshold)))
    p, error = found.p, found.p.relative_error or 0.0
    if p.verdict.has("unchecked") and 5 * p.floor <= options.alpha:
        # That no toy went so far decides, whatever the asymptotic p is worth.
        return Row("reject", 1.0)
    if p.floor > options.alpha and error > 0.3:
        note = "There are too few toys to tell whether p is under alpha."
        return Row("reject", None, status="imprecise", note=note)
    gap = p.log_p - math.log(options.alpha)
    row = Row("reject", float(gap <= 1e-12))
    if abs(gap) < 2 * error:
        note = "p is within two Monte Carlo errors of alpha, so more toys could change this."
        row = replace(row, status="imprecise", note=note)
    # Far from alpha, a rough p decides as well as a precise one.
    return row if abs(gap) > 5 * error > 0 and not p.verdict.has("gaps") else p.verdict.on(row)


def signed_root(options: Test, pair: HypothesisPair, found: ObservedTest) -> float | None:
    fixes_one = pair.nested and len(pair.tested) == 1 and not pair.h0.free[pair.tested[0]]
    if options.statistic != "likelihood_ratio" or not fixes_one:
        return None
    (element,) = pair.tested
    excess = found.alternative.theta[element] - pair.h0.lower[element]
    return math.copysign(math.sqrt(found.statistic), excess)


def local_rows(design: TestDesign, context: Context, found: ObservedTest) -> list[Row]:
    """The same test, had the position of the best fit been chosen beforehand (Gross and Vitells 2010)."""
    elements = np.flatnonzero((pair := design.pair).searched)
    h0, h1 = (fixing(model, elements, found.alternative.theta[elements]) for model in (pair.h0, pair.h1))
    route = Route("auto", replace(design.route.budget, toys=None))
    fixed = replace(design, pair=HypothesisPair(h0, h1, pair.full), threshold=math.inf, route=route)
    local = observed_test(context.within("local"), fixed, partial(observed_fit, context)).p
    factor = float(np.exp(found.p.log_p - local.log_p)) if math.isfinite(local.log_p) else None
    errors = [each.relative_error for each in (local, found.p) if each.relative_error is not None]
    error = factor * math.hypot(*errors) if errors and factor else None
    trials = Row("trials_factor", factor, mc_error=error)
    return [*p_rows(local, "_local"), (local.verdict + found.p.verdict).on(trials)]


def described(model: Model) -> str:
    if model.name == "full":
        return "the full model"
    return "the hypothesis " + re.sub(r",\s*", ", ", re.sub(r"\s*=\s*", " = ", model.name))


def procedure(options: Test, pair: HypothesisPair, found: ObservedTest) -> str:
    statistic, null = NAMES.get(options.statistic, f"`{options.statistic}`"), described(pair.h0)
    text = (
        f"{null[0].upper()}{null[1:]} was tested against {described(pair.h1)}, with {statistic} as the "
        f"statistic. The p-value is from {found.p.how}."
    )
    if len(pair.ranged):
        text += " It is the largest found over the range that the null allows."
    nuisances = np.delete(pair.h0.free[: pair.h0.layout.ordinary], pair.ranged)
    if found.p.curve is not None and nuisances.any():
        text += " Nuisance parameters were set to their best fit under the null (Chuang and Lai 2000)."
    if pair.searched.any() and options.statistic == "likelihood_ratio":
        names = ", ".join(np.array(pair.h1.layout.names)[np.flatnonzero(pair.searched)][:6])
        text += f" It is global: each experiment repeats the search over {names} (Gross and Vitells 2010)."
    return text
