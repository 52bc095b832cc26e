"""The highest-density region of two quantities."""

import numpy as np

from inference.bayes.infer import infer, target_for
from inference.bayes.sample import PosteriorRequest
from inference.bayes.summaries import undefined
from inference.bayes.wanted import wanted
from inference.errors import OutputFailed
from inference.model.model import Model
from inference.numerics.integration.joint import JointDensity
from inference.outputs.context import Context
from inference.outputs.interval.credible import RESAMPLINGS
from inference.outputs.region.figures import contour_table, region_figure
from inference.outputs.region.spec import Region
from inference.records import Result, Row
from inference.verdicts import Verdict

# A density in two dimensions needs this many times the draws of a mean.
MORE_DRAWS = 8
# If cells twice as wide give this many times the area, it is itself some 3% too large, or more.
BLURRED = 1.08
TOO_THIN = Verdict(
    "imprecise", "The grid is too coarse for this shape, and widens it. Try another order or pair in `of`."
)
PROCEDURE = (
    "The region is the smallest with the stated posterior probability (Hyndman 1996), from the density on "
    "a grid of quantiles."
)


def credible_region(options: Region, model: Model, context: Context) -> Result:
    ess = options.ess * (1 if "ess" in options.model_fields_set else MORE_DRAWS)
    request = PosteriorRequest(
        wanted(model, options.of, options.via, 2), options.via, ess, streams=context, values_only=True
    )
    posterior = infer(target_for(model, request), request, context.rng("posterior"))
    a, b = (quantity.name for quantity in posterior.quantities)
    for index, name in enumerate((a, b)):
        if verdict := undefined(posterior, index):
            raise OutputFailed(verdict.note)
        if posterior.marginal(index).is_discrete:
            raise OutputFailed(
                f"`{name}` is fixed or discrete, so the region has no area. Use an `interval`."
            )
    effective = min(posterior.effective(0), posterior.effective(1))
    plane = JointDensity.of(posterior.values, posterior.weights, effective)
    coarse = JointDensity.of(posterior.values, posterior.weights, effective, 0.5)
    resamplings = posterior.bootstrap(context.rng("errors"), RESAMPLINGS) if posterior.batches else ()
    others = list(map(plane.reweighted, resamplings))
    general = sum((posterior.shape_verdict(posterior.marginal(i)) for i in (0, 1)), posterior.verdict)
    rows = []
    for level in options.level:
        error = float(np.std([other.area(level) for other in others], ddof=1)) if others else None
        row = Row("area", plane.area(level), f"{a},{b}", error, method="hdi", via=posterior.via, level=level)
        verdict = general
        if (1 - level) * min(plane.effective, 1e6) < 100:
            verdict += Verdict("imprecise", "Too few points lie outside this region to place its edge.")
        if coarse.area(level) > BLURRED * plane.area(level):
            verdict += TOO_THIN
        rows.append(verdict.on(row))
    contours = [(level, plane.contours(level)) for level in options.level]
    figure = region_figure(contours, [model.label(a), model.label(b)], "The highest-density credible region.")
    tables = {"contours": contour_table(contours, (a, b))}
    return Result(rows, f"{posterior.procedure} {PROCEDURE}", tables, lambda: [figure])
