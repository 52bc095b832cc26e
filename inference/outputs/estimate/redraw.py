"""The `x`, `by`, `bins` and `stack` of `plot`, for a fit."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from inference.errors import nearest
from inference.model.model import Model
from inference.outputs.estimate.figures.choice import Pictures, asked_columns
from inference.outputs.estimate.figures.counts import Counts
from inference.outputs.estimate.figures.events import Events
from inference.outputs.estimate.figures.fit import Fit
from inference.outputs.estimate.spec import Estimate
from inference.outputs.registry import specs
from inference.records import Figure
from inference.study.build import read_data
from inference.study.options import Conflict
from inference.study.plot import Plot

# The figures of the parameters, which `plot` leaves as they are.
KEPT = ("estimates", "correlations", "group-effects")
MOST_LABELS = 1000


def fit_for(model: Model, plot: Plot, theta: Any, factor: Any, dof: float = np.inf) -> Fit:
    """Columns that only `plot` names are read apart, so that their gaps can cost the fit no rows."""
    study = model.compiler.study
    named = frozenset(name for name in (plot.x, plot.by) if name)
    is_known = all(study.data.aliases.get(name, name) in study.data.values for name in named)
    further = None if is_known or study.blind else read_data(study.source, specs(), named).data
    return Fit(model, theta, factor, dof, plot, further)


def figures(model: Model, plot: Plot, source: Mapping[str, Any]) -> list[Figure]:
    fit = fit_for(model, plot, source["theta"], source["factor"], source["dof"])
    return Pictures(fit).figures(source["errors"])


def conflicts(model: Model, plot: Plot, options: Estimate) -> Iterator[Conflict]:
    fit = fit_for(model, plot, model.example, np.zeros((model.layout.ordinary, 0)))
    lines = Pictures(fit).lines
    counts, events = list(map(Counts, lines.get("counts", ()))), list(map(Events, lines.get("events", ())))
    curves = lines.get("curve", [])
    grouped = [*curves, *lines.get("survival", ()), *lines.get("measurements", ())]
    for place, (key, name, takers) in enumerate((("x", plot.x, curves), ("by", plot.by, grouped))):
        if name is None or (key == "x" and fit.column(name) in [each.rows.line.name for each in events]):
            continue
        column, data = fit.column(name) or "", fit.source(name)
        if column not in data.values:
            remedy = (
                nearest(name, [*fit.data.aliases, *fit.data.values]) or "Name a column of the model's table."
            )
            yield key, f"There is no column `{name}` that can be shown, with a value in every row.", remedy
        elif [file.kept for file in data.files] != [file.kept for file in fit.data.files][: len(data.files)]:
            yield key, f"`{name}` has no value in some of the rows that are fitted.", "Fill them in."
        elif not any(asked_columns(rows)[place] for rows in takers):
            yield key, f"No plot of this fit has a point for each row of `{name}`.", f"Remove `{key}`."
        elif key == "by" and len(np.unique(data.values[column])) > MOST_LABELS:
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
