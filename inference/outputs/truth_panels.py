"""Panels of a simulation study's results against the true values."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from inference.arrays import Floats
from inference.model.model import Model
from inference.records import NEUTRAL, Layer, Panel, Row

MOST_CURVES = 6
# A curve of more points than this has no markers.
MOST_MARKED = 30
AXIS_NAMES = {"median_z": "median significance (sd)"}


def varied(rows: Sequence[Row]) -> list[str]:
    """The names of the true values that vary, the one with the most values first."""
    counts = {name: len({row.truth[name] for row in rows}) for name in rows[0].truth} if rows else {}
    return sorted((name for name in counts if counts[name] > 1), key=lambda name: -counts[name])


def truth_name(truth: Mapping[str, float | str]) -> str:
    return ", ".join(f"{name} = {x if isinstance(x, str) else format(x, 'g')}" for name, x in truth.items())


def series_name(row: Row, others: Sequence[str] = ()) -> str:
    level = f"{100 * row.level:.4g}%" if row.level else ""
    return ", ".join(filter(None, [row.of, level, truth_name({name: row.truth[name] for name in others})]))


def numbers(rows: Sequence[Row]) -> tuple[Floats, Floats, Floats]:
    """The values, and one error below and above them. What cannot be drawn is NaN."""
    values, errors = np.array([(row.value, row.mc_error or 0.0) for row in rows], float).T
    values[np.isinf(values)] = np.nan
    return values, values - errors, values + errors


def rule(heights: Sequence[float], label: str = "") -> Layer:
    return Layer("hline", y=heights, label=label, colour=NEUTRAL)


def truth_panel(rows: Sequence[Row], quantity: str, model: Model, *rules: Layer) -> Panel | None:
    """Bars at one truth, curves against a varied one, and a map for two fine grids."""
    rows = [row for row in rows if row.quantity == quantity]
    if not rows or np.isnan(numbers(rows)[0]).all():
        return None
    axes, label = varied(rows), AXIS_NAMES.get(quantity) or quantity.replace("_", " ")
    if not axes:
        names = [series_name(row) or label for row in rows]
        return Panel([Layer("bars", names, *numbers(rows), colour=0), *rules], "", label)
    ordered = sorted(rows, key=lambda row: (series_name(row), [row.truth[name] for name in axes[::-1]]))
    series = {name: list(group) for name, group in groupby(ordered, lambda row: series_name(row, axes[1:]))}
    if len(series) > MOST_CURVES and len(axes) == 2 and len({series_name(row) for row in rows}) == 1:
        x, y = (sorted({row.truth[name] for row in rows}) for name in axes)
        cells = {(row.truth[axes[0]], row.truth[axes[1]]): row.value for row in rows}
        image = Layer("image", x, y, z=np.array([[cells[a, b] for a in x] for b in y], float), label=label)
        return Panel([image], f"true {model.label(axes[0])}", f"true {model.label(axes[1])}", label)
    layers = []
    for colour, (name, group) in enumerate(list(series.items())[: 2 * MOST_CURVES]):
        x, (values, low, high) = [row.truth[axes[0]] for row in group], numbers(group)
        if np.isnan(values).all():
            continue
        layers.append(Layer("line", x, values, label=name, colour=colour))
        if len(x) <= MOST_MARKED:
            layers.append(Layer("points", x, values, low, high, colour=colour))
        else:
            layers.append(Layer("band", x, low=low, high=high, colour=colour))
    return Panel(
        [*layers, *rules], f"true {model.label(axes[0])}", label, log_x=is_geometric(np.array(x, float))
    )


def is_geometric(x: Floats) -> bool:
    return bool(len(x) > 2 and x[0] > 0 and x[-1] > 20 * x[0] and np.median(x) < 0.2 * x[-1])


def panels_of_each(rows: Sequence[Row], quantity: str, model: Model, *rules: Layer) -> list[Panel]:
    """A panel for each parameter, since their units differ."""
    panels = []
    for name in list(dict.fromkeys(row.of for row in rows if row.quantity == quantity))[:MOST_CURVES]:
        own = [replace(row, of="") for row in rows if row.of == name]
        if panel := truth_panel(own, quantity, model, *rules):
            is_map, label = bool(panel.title), f"{quantity} of {model.label(name)}"
            panels.append(replace(panel, title=label) if is_map else replace(panel, y_label=label))
    return panels
