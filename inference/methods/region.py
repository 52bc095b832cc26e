"""Confidence regions for two quantities. The credible one is in `bayes.regions`."""

import math
from collections.abc import Sequence
from functools import partial

from inference.frequentist.intervals.contours import Calibration, Outline
from inference.frequentist.profiles.plane import Plane, area_of, plane_of
from inference.frequentist.sampling.via import by_best_route
from inference.frequentist.theory.laws import NormalLaw, critical_value
from inference.frequentist.theory.pivots import linear_model
from inference.methods.context import Context
from inference.methods.rows import under_each
from inference.methods.soundness import fit_verdict, observed_fit
from inference.model.model import Model
from inference.records import Figure, Layer, Panel, Result, Row, Table
from inference.study.outputs.kinds import Region
from inference.verdicts import Verdict

OPEN = Verdict("unidentified", "The data do not close this region; its contour is cut off.")
CHI_SQUARE = NormalLaw(2)


def run(options: Region, context: Context) -> Result:
    if options.method == "hdi":
        from inference.methods.bayes import regions

        return regions.run(options, context)
    return under_each(options, context, partial(regions_in, options))


def regions_in(options: Region, model: Model, context: Context) -> Result:
    best, quantities = observed_fit(context, model), model.quantities(options.of)
    via = "asymptotic" if options.method == "profile" else options.via
    pivot = None if via == "asymptotic" else exact_law(model, options)
    highest = threshold_of(pivot or CHI_SQUARE, max(options.level))
    # A calibrated threshold may lie well above the asymptotic one.
    plane = plane_of(best, quantities, highest * (1.15 if pivot or via == "asymptotic" else 1.8) + 1)
    outlines = [outline_at(level, options, context, plane, via, pivot) for level in options.level]
    names, rows = [quantity.name for quantity in quantities], []
    for level, found in zip(options.level, outlines, strict=True):
        area, error, verdict = (
            area_of(found.contours),
            found.error,
            found.verdict + fit_verdict(context, best),
        )
        if plane.is_open(found.contours):
            area, error, verdict = math.inf, None, verdict + OPEN
        row = Row("area", area, ",".join(names), error, method=options.method, via=found.via, level=level)
        rows.append(verdict.on(row))
    how = ", and ".join(dict.fromkeys(found.how for found in outlines))
    source = "Wilks 1938" if via == "asymptotic" else "Neyman 1937; Feldman and Cousins 1998"
    return Result(
        rows,
        f"The region holds the values whose profile likelihood ratio is under {how} ({source}).",
        {"contours": contour_table(options.level, outlines, names)},
        lambda: [region_figure(options.level, outlines, plane, list(map(model.label, names)))],
    )


def threshold_of(law: NormalLaw, level: float) -> float:
    return critical_value(law, math.log1p(-level))


def outline_at(
    level: float, options: Region, context: Context, plane: Plane, via: str, pivot: NormalLaw | None
) -> Outline:
    def under(law: NormalLaw, via: str, how: str) -> Outline:
        return Outline(plane.contours(threshold_of(law, level)), via, how)

    calibration = Calibration(options, context, plane, level, threshold_of(CHI_SQUARE, level))
    return by_best_route(
        via,
        options,
        asymptotic=lambda: under(CHI_SQUARE, "asymptotic", "a chi-square threshold"),
        pivot=lambda: under(pivot, "exact", "its exact threshold for a linear model") if pivot else None,
        summed=calibration.by_sums,
        simulated=calibration.by_toys,
    )


def exact_law(model: Model, options: Region) -> NormalLaw | None:
    linear = linear_model(model)
    if linear and linear.unlimited() and all(map(linear.is_linear, model.quantities(options.of))):
        return NormalLaw(2, rows=linear.rows, residual=linear.residual)
    return None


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
