"""The pulls of the rows."""

from collections.abc import Mapping

import numpy as np

from inference.arrays import Floats
from inference.model.model import Model
from inference.outputs.estimate.figures import HISTOGRAM_FROM, MOST_LINES, MOST_POINTS, axis_label, axis_of
from inference.records import NEUTRAL, Figure, Layer, Panel, in_grid


def pull_figures(model: Model, pulls: Mapping[str, Floats]) -> list[Figure]:
    caption = "Each row's pull: its place in its fitted distribution, in sigmas. They should be about 0 ± 1."
    panels = [residual_panel(model, name, pulls[name]) for name in list(pulls)[:MOST_LINES]]
    return in_grid("pulls", caption, panels)


def residual_panel(model: Model, name: str, pulls: Floats) -> Panel:
    line = next(line for line in model.evaluated(model.example) if line.name == name)
    pulls, label = np.ravel(pulls), f"pull of {axis_label(model, name)}"
    if pulls.size > MOST_POINTS or (not line.distribution.shape and pulls.size >= HISTOGRAM_FROM):
        heights, edges = np.histogram(np.clip(pulls, -5, 5), np.linspace(-5, 5, 41), density=True)
        density = np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
        normal = Layer("dashed", edges, density, label="unit normal", colour=NEUTRAL)
        return Panel([Layer("steps", edges, heights, colour=0), normal], label, "density")
    axis, x = axis_of(model, line)
    layers = [Layer("points", x, pulls, colour=0), Layer("hline", y=[-2, 0, 2], colour=NEUTRAL)]
    return Panel(layers, "row" if axis is None else axis_label(model, axis), label)
