"""The exclusion of one value of a signal by CLs (Read 2002), with the band that is expected without one."""

import math
from dataclasses import replace

import numpy as np

from inference.frequentist.intervals.cls import EXPECTED, CLsConstruction, search_verdict
from inference.frequentist.intervals.design import IntervalDesign, background_of
from inference.frequentist.intervals.inversion import UNSETTLED, Inversion, scanned_profile
from inference.frequentist.sampling.base import PValue
from inference.frequentist.theory.pivots import linear_model
from inference.model.model import Model, Quantity
from inference.outputs.budgets import P_PRECISION, route_of
from inference.outputs.context import Context
from inference.outputs.soundness import fit_verdict, observed_fit
from inference.outputs.test.checks import pair_of
from inference.outputs.test.figures import cls_figure
from inference.outputs.test.spec import Test
from inference.records import Result, Row
from inference.verdicts import Verdict

NEAR_ALPHA = Verdict(
    "imprecise", "CLs is within two Monte Carlo errors of alpha, so more toys could change this."
)


def cls_design(options: Test, context: Context) -> tuple[IntervalDesign, Model, Quantity, float]:
    """The upper limit whose test this is, its model and its signal, and the value that is tested."""
    pair = pair_of(options, context)
    (element,) = pair.tested
    (quantity,) = pair.h1.quantities([pair.h1.layout.names[element]])
    design = IntervalDesign("cls", (1,), [1 - options.alpha], route_of(options, P_PRECISION))
    return design, pair.h1, quantity, float(pair.h0.lower[element])


def cls_test(options: Test, context: Context) -> Result:
    design, model, quantity, value = cls_design(options, context)
    model = design.assumed(model, quantity)
    values = np.array([background_of(model, quantity), value])
    profile = scanned_profile(observed_fit(context, model), quantity, None, None, values)
    inversion = Inversion(
        context, design, profile, linear_model(model) if design.route.may_be_exact else None
    )
    construction = CLsConstruction(
        replace(inversion.test(1, value), values=values[1:]), design.route, options.alpha
    )
    observed, *expected = construction.at_value(value)
    statistic = max(float(construction.observed(np.array([value]))[0]), 0.0)
    rows = [Row("statistic", statistic, via=observed.via), cls_row("cls", observed)]
    rows += [*map(cls_row, EXPECTED, expected), decision(observed, options.alpha)]
    verdict = fit_verdict(context, profile.best)
    verdict += UNSETTLED if profile.unsettled else Verdict()
    verdict += search_verdict(model, quantity) if observed.via == "asymptotic" else Verdict()
    how = {"asymptotic": "the asymptotic formulas", "exact": "exact distributions"}.get(
        observed.via, f"{construction.toys:,} simulated experiments"
    )
    procedure = (
        f"{quantity.name} = {value:g} was tested by CLs (Read 2002), with the statistic q-tilde "
        f"(Cowan et al. 2011), from {how}. Its expected band is for the background-only fit."
    )
    rows = [verdict.on(replace(row, method="cls")) for row in rows]
    band = [each.p for each in expected]
    return Result(rows, procedure, figures=lambda: [cls_figure(observed.p, band, options.alpha)])


def cls_row(quantity: str, found: PValue) -> Row:
    value = None if found.relative_error == math.inf else min(found.p, 1.0)
    error = found.relative_error and found.relative_error * found.p
    return found.verdict.on(Row(quantity, value, mc_error=error, via=found.via))


def decision(cls: PValue, alpha: float) -> Row:
    """The `reject` row. Far from alpha, a rough CLs decides as well as a precise one."""
    gap, error = cls.log_p - math.log(alpha), cls.relative_error or 0.0
    row = Row("reject", None if math.isinf(error) else float(gap <= 1e-12), via=cls.via)
    if abs(gap) < 2 * error < math.inf:
        return NEAR_ALPHA.on(row)
    return row if abs(gap) > 5 * error > 0 else cls.verdict.on(row)
