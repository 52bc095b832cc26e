"""Confidence regions for two quantities. The credible one is in `bayes.regions`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.methods.context import Context
from inference.methods.frequentist.family import moved, tuned_ratio
from inference.methods.frequentist.importance import Alternatives
from inference.methods.frequentist.laws import NormalLaw, critical_value
from inference.methods.frequentist.pivots import linear_model
from inference.methods.frequentist.plane import Plane, area_of, plane_of
from inference.methods.frequentist.tails import NOT_EXACT, Null
from inference.methods.frequentist.toys import effort_of, failure_verdict, permitted
from inference.methods.rows import Verdict, under_each
from inference.methods.simulation.rule import Rule, Subject
from inference.methods.soundness import fit_verdict, observed_fit
from inference.model.model import Model
from inference.records import Figure, Layer, Panel, Result, Row
from inference.study.outputs.kinds import Region

PRECISION = 0.01
# The points of a contour at which its critical value is calibrated.
ANCHORS = 20


@dataclass(frozen=True)
class Found:
    contours: Sequence[Floats]
    via: str
    error: float | None = None
    verdict: Verdict = Verdict()  # noqa: RUF009


def run(options: Region, context: Context) -> Result:
    if options.method == "hdi":
        from inference.methods.bayes import regions

        return regions.run(options, context)
    return under_each(options, context, lambda model, context: regions_in(options, model, context))


def regions_in(options: Region, model: Model, context: Context) -> Result:
    best, quantities = observed_fit(context, model), model.quantities(options.of)
    via, pivot = permitted(options.via, options), exact_law(model, options)
    if options.method == "profile" or via == "asymptotic":
        law, route = NormalLaw(2), "asymptotic"
    else:
        law, route = (pivot, "exact") if pivot and via in ("auto", "exact") else (NormalLaw(2), "")
    thresholds = [critical_value(law, math.log1p(-level)) for level in options.level]
    plane = plane_of(best, quantities, max(thresholds) * (1.15 if route else 1.8) + 1)
    found = [
        Found(plane.contours(threshold), route)
        if route
        else calibrated(options, context, plane, level, threshold)
        for level, threshold in zip(options.level, thresholds, strict=True)
    ]
    names, rows = [quantity.name for quantity in quantities], []
    for level, region in zip(options.level, found, strict=True):
        area, verdict = area_of(region.contours), region.verdict + fit_verdict(context, best)
        if plane.is_open(region.contours):
            area, verdict = (
                math.inf,
                verdict
                + Verdict("unidentified", "The data do not close this region; its contour is cut off."),
            )
        rows.append(
            verdict.on(
                Row(
                    "area",
                    area,
                    ",".join(names),
                    region.error,
                    method=options.method,
                    via=region.via,
                    level=level,
                )
            )
        )
    pieces = [
        (level, n, c)
        for level, region in zip(options.level, found, strict=True)
        for n, c in enumerate(region.contours, 1)
    ]
    table = {
        "level": [level for level, _, c in pieces for _ in c],
        "piece": [n for _, n, c in pieces for _ in c],
        **{name: [point[i] for _, _, c in pieces for point in c] for i, name in enumerate(names)},
    }
    how = {
        "asymptotic": "a chi-square threshold (Wilks 1938)",
        "exact": "its exact threshold for a linear model",
    }.get(route, f"thresholds calibrated at {ANCHORS} points of the contour (Feldman and Cousins 1998)")
    layers = [
        Layer("line", c[:, 0], c[:, 1], label=f"{level:.4g}" * (n == 1), colour=options.level.index(level))
        for level, n, c in pieces
    ]
    layers.append(Layer("points", *([value] for value in plane.estimate), label="best fit", colour=-1))
    figure = Figure(
        "region", "The confidence region at each level.", [Panel(layers, *map(model.label, names))]
    )
    return Result(
        rows,
        f"The region holds the values whose profile likelihood ratio is under {how}.",
        {"contours": table},
        lambda: [figure],
    )


def exact_law(model: Model, options: Region) -> NormalLaw | None:
    linear = linear_model(model)
    if linear is None or not linear.unlimited(np.empty(0, int)):
        return None
    is_linear = all(linear.is_linear(quantity) for quantity in model.quantities(options.of))
    return NormalLaw(2, rows=linear.rows, residual=linear.residual) if is_linear else None


def calibrated(options: Region, context: Context, plane: Plane, level: float, threshold: float) -> Found:
    """Critical values are calibrated around the contour, and interpolated. A second pass follows the first."""
    contours, rng = plane.contours(threshold), context.rng("tuning")
    best, (first, _) = plane.best, plane.families
    for attempt in range(2):
        anchors = plane.along(contours, ANCHORS if attempt else ANCHORS // 2)
        thetas = plane.fits(anchors).theta.T
        if not attempt:
            ratio = tuned_ratio(
                best.fitter,
                plane.held(anchors[:1]),
                best.space,
                thetas[0],
                best.modes.theta,
                first.positions,
                rng,
            )
        rules = []
        for i, (anchor, theta) in enumerate(zip(anchors, thetas, strict=True)):
            space, inner = plane.held(anchor[None]), context.within(f"{level}/{attempt}/{i}")
            statistic = moved(ratio, space, theta)
            null = Null(
                inner,
                "null",
                statistic,
                best.fitter.likelihood,
                theta,
                Alternatives(best.fitter, space, best.space, np.empty(0, int)),
            )
            subject = Subject(
                inner,
                statistic,
                statistic.null,
                theta[:, None],
                np.zeros(len(theta), bool),
                lambda *_, null=null: null,
                1 - level,
                permitted(options.via, options),
            )  # type: ignore[misc]
            rules.append(rule := Rule.over(subject, theta[:, None], 1))
            if not (subject.via in ("auto", "exact") and rule.sum_exactly()):
                if subject.via == "exact":
                    raise OutputFailed(NOT_EXACT)
                effort = effort_of(options, null.cost, PRECISION, 1.5 * ANCHORS * len(options.level))
                # The area's relative error is about that of the mean critical value.
                toys = level / (1 - level) / (threshold * effort.precision) ** 2 / ANCHORS * 1.5
                rule.simulate(
                    effort,
                    np.array(
                        [effort.first(max(toys, 1000) if attempt else min(max(toys, 1000), 50 / (1 - level)))]
                    ),
                )
        critical = np.hstack([rule.critical for rule in rules])
        if np.isinf(critical[0]).any():
            raise OutputFailed(
                "There are too few toys to resolve this level. Raise `max_toys`, or use `method: profile`."
            )
        contours = plane.contours(plane.interpolated(anchors, critical[0]))

    def area(values: Floats, chosen: slice = slice(None)) -> float:
        return area_of(
            plane.contours(plane.interpolated(anchors[chosen], np.minimum(values, 2 * threshold)[chosen]))
        )

    noise = (area(critical[1]) - area(critical[2])) / 4 / math.sqrt(ANCHORS)
    error = math.hypot(
        noise, (area(critical[0], slice(0, None, 2)) - area(critical[0], slice(1, None, 2))) / 2
    )
    sums = [pair[0] for rule in rules for pair in rule.sums]
    failed, toys = sum(float(s["failed"]) for s in sums), sum(s.toys for s in sums)
    verdict = failure_verdict(failed, toys, failed > 0.01 * (1 - level) * toys)
    if sums:
        verdict += effort.verdict(noise / (3 * effort.precision * area_of(contours)))
    return Found(contours, rules[0].via, error, verdict)
