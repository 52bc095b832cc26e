"""Confidence regions for two quantities. The credible one is in `credible.py`."""

import math
from collections.abc import Sequence
from functools import partial

from inference.frequentist.intervals.regions import Outline, outlines_of
from inference.frequentist.profiles.plane import Plane, area_of
from inference.model.model import Model
from inference.outputs.budgets import SIZE_PRECISION, route_of
from inference.outputs.context import Context
from inference.outputs.region.spec import Region
from inference.outputs.rows import under_each
from inference.outputs.soundness import fit_verdict, observed_fit
from inference.records import Figure, Layer, Panel, Result, Row, Table
from inference.verdicts import Verdict

OPEN = Verdict("unidentified", "The data do not close this region; its contour is cut off.")


def run(options: Region, context: Context) -> Result:
    if options.method == "hdi":
        from inference.outputs.region import credible as regions

        return regions.run(options, context)
    return under_each(options, context, partial(regions_in, options))


def regions_in(options: Region, model: Model, context: Context) -> Result:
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
    return Result(
        rows,
        f"The region holds the values whose profile likelihood ratio is under {how} ({source}).",
        {"contours": contour_table(options.level, outlines, names)},
        lambda: [region_figure(options.level, outlines, plane, list(map(model.label, names)))],
    )


def contour_table(levels: Sequence[float], outlines: Sequence[Outline], names: Sequence[str]) -> Table:
    points = [
        (level, piece, *point)
        for level, outline in zip(levels, outlines, strict=True)
        for piece, contour in enumerate(outline.contours, 1)
        for point in contour
    ]
    return {name: [point[i] for point in points] for i, name in enumerate(("level", "piece", *names))}


def region_figure(
    levels: Sequence[float], outlines: Sequence[Outline], plane: Plane, labels: Sequence[str]
) -> Figure:
    layers = [
        Layer(
            "line", contour[:, 0], contour[:, 1], label="" if piece else f"{100 * level:.6g}%", colour=colour
        )
        for colour, (level, outline) in enumerate(zip(levels, outlines, strict=True))
        for piece, contour in enumerate(outline.contours)
    ]
    layers.append(Layer("points", plane.estimate[:1], plane.estimate[1:], label="best fit", colour=-1))
    return Figure("region", "The confidence region at each level.", [Panel(layers, labels[0], labels[1])])
