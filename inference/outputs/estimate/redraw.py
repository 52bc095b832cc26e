"""The `x`, `by`, `bins` and `stack` of `plot`, for a fit."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from inference.errors import nearest
from inference.model.model import Model
from inference.outputs.estimate.figures.choice import Pictures
from inference.outputs.estimate.figures.counts import Counts
from inference.outputs.estimate.figures.events import Events
from inference.outputs.estimate.figures.fit import Fit
from inference.outputs.estimate.spec import Estimate
from inference.records import Figure
from inference.study.options import Conflict
from inference.study.plot import Plot

# The figures of the parameters, which `plot` leaves as they are.
KEPT = ("estimates", "correlations", "group-effects")
MOST_LABELS = 1000


def figures(model: Model, plot: Plot, source: Mapping[str, Any]) -> list[Figure]:
    fit = Fit(model, source["theta"], source["factor"], source["dof"]).asked(plot)
    return Pictures(fit).figures(source["errors"])


def conflicts(model: Model, plot: Plot, options: Estimate) -> Iterator[Conflict]:
    fit = Fit.of_data(model).asked(plot)
    lines = Pictures(fit).lines
    counts, events = list(map(Counts, lines.get("counts", ()))), list(map(Events, lines.get("events", ())))
    curves = lines.get("curve", [])
    grouped = [*curves, *lines.get("survival", ()), *lines.get("measurements", ())]
    for key, name, takers in (("x", plot.x, curves), ("by", plot.by, grouped)):
        if name is None or (key == "x" and fit.column(name) in [each.rows.line.name for each in events]):
            continue
        if fault := fit.column_fault(name):
            yield key, *fault
        elif not any(rows.asked(name) for rows in takers):
            yield key, f"No plot of this fit has a point for each row of `{name}`.", f"Remove `{key}`."
        elif key == "by" and len(np.unique(fit.source(name).values[fit.column(name) or ""])) > MOST_LABELS:
            yield key, f"`{name}` has over {MOST_LABELS:,} distinct values.", "Name a column of labels."
    binned = [each for each in counts if each.rows.size > 1]
    if plot.bins and not (binned or events or any(rows.outcomes[0].trials is not None for rows in curves)):
        yield "bins", "No plot of this fit has bins.", "Remove `bins`."
    for each in binned:
        if each.merged(plot.bins) is None:
            cause = f"The {each.rows.size} bins of `{each.rows.line.name}` cannot be joined into those."
            yield "bins", cause, "Give a number that divides theirs, or some of their edges."
    known = [name for each in counts for name in each.asked_parts()]
    known += [name for each in events for name in each.names]
    for name in plot.stack or ():
        if name not in known:
            remedy = nearest(name, [*filter(None, known), *(name for each in counts for name in each.parts)])
            yield "stack", f"`{name}` is no component of any counts or events.", remedy or "Remove `stack`."
