"""The pulls of the rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.outputs.estimate.figures.choice import HISTOGRAM_FROM, Pictures
from inference.outputs.estimate.figures.counts import axis_of
from inference.outputs.estimate.figures.fit import Fit
from inference.outputs.estimate.figures.points import MOST_POINTS
from inference.outputs.estimate.figures.rows import Axis, Rows
from inference.records import NEUTRAL, Figure, Layer, Panel, in_grid

MOST_LINES = 6
GUIDES = Layer("hline", y=[-2, 0, 2], colour=NEUTRAL)


def pull_figures(fit: Fit, pulls: Mapping[str, Floats]) -> list[Figure]:
    caption = "Each row's pull: its place in its fitted distribution, in sigmas. They should be about 0 ± 1."
    lines = Pictures(fit).lines
    shown = [
        rows
        for picture in lines
        if picture != "constraint"
        for rows in lines[picture]
        if rows.line.name in pulls
    ]
    singles = [rows for rows in shown if np.size(pulls[rows.line.name]) == 1]
    panels = [
        residual_panel(rows, pulls[rows.line.name]) for rows in shown if np.size(pulls[rows.line.name]) > 1
    ][:MOST_LINES]
    if singles:
        values = np.hstack([pulls[rows.line.name] for rows in singles])
        layers = [Layer("points", np.arange(len(values)), values, colour=0), GUIDES]
        panels.append(Panel(layers, "", "pull", x_names=[rows.fit.label(rows.line.name) for rows in singles]))
    return [
        replace(each, sources={fit.model.name: dict(pulls)}) for each in in_grid("pulls", caption, panels)
    ]


def residual_panel(rows: Rows, pulls: Floats) -> Panel:
    line, pulls, label = rows.line, np.ravel(pulls), f"pull of {rows.fit.data.spelling(rows.line.name)}"
    asked = rows.asked(rows.fit.plot.x) if pulls.size == rows.size else None
    is_sample = pulls.size > MOST_POINTS or (not line.distribution.shape and pulls.size >= HISTOGRAM_FROM)
    if (is_sample or np.ndim(line.x) > 1) and not asked:
        heights, edges = np.histogram(np.clip(pulls, -5, 5), np.linspace(-5, 5, 41), density=True)
        density = np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
        normal = Layer("dashed", edges, density, label="unit normal", colour=NEUTRAL)
        return Panel([Layer("steps", edges, heights, colour=0), normal], label, "density")
    axis = Axis("observation number", np.arange(1, pulls.size + 1, dtype=float))
    axis = rows.along(asked) if asked else axis_of(rows) if pulls.size == rows.size else axis
    return Panel(
        [Layer("points", axis.values, pulls, colour=0), GUIDES], axis.label, label, x_names=axis.names
    )
