"""The predictions along the longest grid, with a colour for each setting of the others."""

from collections.abc import Sequence

import numpy as np

from inference.model.model import Model
from inference.outputs.estimate.figures.fit import Fit
from inference.outputs.estimate.figures.points import thinned
from inference.outputs.estimate.figures.rows import Rows
from inference.records import NEUTRAL, Figure, Layer, Panel, Row

MOST_SERIES = 8
# With fewer values, a curve would suggest more than was computed.
FEWEST_FOR_CURVE = 5


def data_along(model: Model, name: str, axis: str) -> list[Layer]:
    """The observed rows, if their mean depends on that column of numbers alone."""
    fit = Fit.of_data(model)
    for rows in (Rows(fit, line) for line in fit.lines if line.name == fit.column(name)):
        x, is_plain = rows.asked(axis), rows.outcomes[0].trials is None and not np.any(rows.limits)
        if x and rows.predictors == [x] and is_plain and not rows.is_factor(x):
            chosen = thinned(np.arange(rows.size))
            return [
                Layer(
                    "points", rows.values(x)[chosen], rows.outcomes[0].y[chosen], label="data", colour=NEUTRAL
                )
            ]
    return []


def prediction_figures(
    rows: Sequence[Row], model: Model, name: str, along: str | None = None, by: str | None = None
) -> list[Figure]:
    rows = [row for row in rows if row.level == rows[0].level]
    if not rows[0].at:
        return []
    grids = {key: list(dict.fromkeys(row.at[key] for row in rows)) for key in rows[0].at}
    axis = max(
        grids, key=lambda key: (key == along, key != by, not isinstance(grids[key][0], str), len(grids[key]))
    )
    is_curve = not isinstance(grids[axis][0], str) and len(grids[axis]) >= FEWEST_FOR_CURVE
    series: dict[str, dict[str, list[float | None]]] = {}
    for row in sorted(rows, key=lambda row: row.at[axis]) if is_curve else rows:
        label = ", ".join(
            f"{model.label(key)} = {value if isinstance(value, str) else format(value, '.7g')}"
            for key, value in row.at.items()
            if key != axis and len(grids[key]) > 1
        )
        series.setdefault(label, {}).setdefault(row.quantity, []).append(row.value)
    layers, x = [], sorted(grids[axis]) if is_curve else grids[axis]
    observed = data_along(model, name, axis) if len(grids) == 1 else []
    for colour, (label, found) in enumerate(list(series.items())[:MOST_SERIES]):
        mean, low, high, *outer = (np.array(values, float) for values in found.values())
        if is_curve:
            layers += [
                Layer("band", x, low=low, high=high, colour=colour),
                Layer("line", x, mean, label=label or "prediction", colour=colour),
            ]
            layers += [Layer("dashed", x, end, colour=colour) for end in outer]
        else:
            places = np.arange(len(x)) + 0.5 * ((colour + 0.5) / min(len(series), MOST_SERIES) - 0.5)
            places = np.array(x, float) if observed else places
            layers.append(
                Layer("points", places, mean, low, high, label=label or "prediction", colour=colour)
            )
            layers += [Layer("dashes", places, end, colour=colour) for end in outer]
    caption = f"The predicted mean, with its {100 * (rows[0].level or 0):.6g}% interval."
    caption += " Dashes are the limits for a new observation." if outer else ""
    names = (
        [] if is_curve or observed else [value if isinstance(value, str) else f"{value:.7g}" for value in x]
    )
    label = model.label(model.compiler.study.data.spelling(name))
    source = {"name": name, "level": rows[0].level, "rows": [(r.quantity, r.value, r.at) for r in rows]}
    panel = Panel([*layers, *observed], model.label(axis), label, x_names=names)
    return [Figure("prediction", caption, [panel], overlays=len(series) == 1, sources={model.name: source})]
