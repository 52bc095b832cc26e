"""Confidence regions for two quantities. The credible one is in `credible.py`."""

import math

from inference.frequentist.intervals.regions import outlines_of
from inference.frequentist.profiles.plane import area_of
from inference.model.model import Model
from inference.outputs.budgets import SIZE_PRECISION, route_of
from inference.outputs.context import Context
from inference.outputs.region.figures import contour_table, region_figure
from inference.outputs.region.spec import Region
from inference.outputs.soundness import fit_verdict, observed_fit
from inference.records import NEUTRAL, Layer, Result, Row
from inference.verdicts import Verdict

OPEN = Verdict("unidentified", "The data do not close this region; its contour is cut off.")


def run(options: Region, model: Model, context: Context) -> Result:
    if options.is_bayesian():
        from inference.outputs.region.credible import credible_region

        return credible_region(options, model, context)
    best, quantities = observed_fit(context, model), model.quantities(options.of)
    route = route_of(options, SIZE_PRECISION)
    plane, outlines = outlines_of(context, best, quantities, options.level, route)
    names, rows = [quantity.name for quantity in quantities], []
    for level, found in zip(options.level, outlines, strict=True):
        area = area_of(found.contours)
        error = found.error
        verdict = found.verdict + fit_verdict(context, best)
        if plane.is_open(found.contours):
            area, error, verdict = math.inf, None, verdict + OPEN
        row = Row("area", area, ",".join(names), error, method=options.method, via=found.via, level=level)
        rows.append(verdict.on(row))
    how = ", and ".join(dict.fromkeys(found.how for found in outlines))
    source = "Wilks 1938" if route.is_asymptotic else "Neyman 1937; Feldman and Cousins 1998"
    contours = [(level, found.contours) for level, found in zip(options.level, outlines, strict=True)]
    estimate = Layer("points", plane.estimate[:1], plane.estimate[1:], label="best fit", colour=NEUTRAL)
    caption = "The confidence region at each level."
    return Result(
        rows,
        f"The region holds the values whose profile likelihood ratio is under {how} ({source}).",
        {"contours": contour_table(contours, names)},
        lambda: [region_figure(contours, list(map(model.label, names)), caption, estimate)],
    )
