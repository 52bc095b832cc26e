"""The predictions along the longest grid, with a colour for each setting of the others."""

from collections.abc import Sequence

import numpy as np

from inference.model.model import Model
from inference.records import Figure, Layer, Panel, Row

MOST_SERIES = 8
# With fewer values, a curve would suggest more than was computed.
FEWEST_FOR_CURVE = 5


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
    for colour, (label, found) in enumerate(list(series.items())[:MOST_SERIES]):
        mean, low, high, *outer = (np.array(values, float) for values in found.values())
        if is_curve:
            layers += [
                Layer("band", x, low=low, high=high, colour=colour),
                Layer("line", x, mean, label=label, colour=colour),
            ]
            layers += [Layer("dashed", x, end, colour=colour) for end in outer]
        else:
            places = np.arange(len(x)) + 0.5 * ((colour + 0.5) / min(len(series), MOST_SERIES) - 0.5)
            layers.append(Layer("points", places, mean, low, high, label=label, colour=colour))
    caption = f"The predicted mean, with its {100 * (rows[0].level or 0):.6g}% interval."
    caption += " Dashes are the limits for a new observation." if is_curve and outer else ""
    names = [] if is_curve else [value if isinstance(value, str) else f"{value:.7g}" for value in x]
    label = model.label(model.compiler.study.data.spelling(name))
    source = {"name": name, "level": rows[0].level, "rows": [(r.quantity, r.value, r.at) for r in rows]}
    panel = Panel(layers, model.label(axis), label, x_names=names)
    return [Figure("prediction", caption, [panel], overlays=len(series) == 1, sources={model.name: source})]
