"""Results of simulation studies against the truth."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from inference.model.model import Model
from inference.records import Figure, Layer, Panel, Row

if TYPE_CHECKING:
    from inference.methods.simulation.solve import Solver

MOST_CURVES = 6


def varied(rows: Sequence[Row]) -> list[str]:
    """The truths that take several values, the most finely divided first."""
    counts = {name: len({row.truth[name] for row in rows}) for name in rows[0].truth} if rows else {}
    return sorted((name for name in counts if counts[name] > 1), key=lambda name: -counts[name])


def series_name(row: Row, others: Sequence[str]) -> str:
    level = f"{row.level:.4g}" if row.level else ""
    return ", ".join(filter(None, [row.of, level, *(f"{name} = {row.truth[name]:g}" for name in others)]))


def numbers(rows: Sequence[Row], name: str = "value") -> np.ndarray:
    return np.array([getattr(row, name) for row in rows], float)


def truth_panel(
    rows: Sequence[Row], quantity: str, model: Model, marks: Sequence[float] = ()
) -> Panel | None:
    if not (rows := [row for row in rows if row.quantity == quantity]):
        return None
    axes, label = varied(rows), quantity.replace("_", " ")
    rules = [Layer("hline", y=marks, colour=-1)] if len(marks) else []
    if not axes:
        values, errors = numbers(rows), np.nan_to_num(numbers(rows, "mc_error"))
        names = [series_name(row, ()) or label for row in rows]
        return Panel(
            [Layer("bars", names, values, values - errors, values + errors, colour=0), *rules], "", label
        )
    ordered = sorted(rows, key=lambda row: (series_name(row, axes[1:]), row.truth[axes[0]]))
    series = {name: list(group) for name, group in groupby(ordered, lambda row: series_name(row, axes[1:]))}
    if len(series) > MOST_CURVES and len(axes) == 2 and len({(row.of, row.level) for row in rows}) == 1:
        x, y = (sorted({row.truth[name] for row in rows}) for name in axes)
        cells = {(row.truth[axes[0]], row.truth[axes[1]]): row.value for row in rows}
        z = np.array([[cells[a, b] for a in x] for b in y], float)
        return Panel(
            [Layer("image", x, y, z=z, label=label)], model.label(axes[0]), model.label(axes[1]), label
        )
    layers = []
    for colour, (name, group) in enumerate(list(series.items())[: 2 * MOST_CURVES]):
        x, values, errors = [row.truth[axes[0]] for row in group], numbers(group), numbers(group, "mc_error")
        if np.isfinite(errors).any():
            layers.append(Layer("band", x, low=values - errors, high=values + errors, colour=colour))
        layers.append(Layer("line", x, values, label=name, colour=colour))
    return Panel([*layers, *rules], model.label(axes[0]), label)


def against_truth(rows: Sequence[Row], quantity: str, model: Model, caption: str) -> list[Figure]:
    return [Figure(quantity, caption, [truth_panel(rows, quantity, model)])]


def power_figures(rows: Sequence[Row], model: Model, alpha: float | None) -> list[Figure]:
    power, size = (
        truth_panel(rows, "power", model, [alpha] if alpha else []),
        truth_panel(rows, "size", model),
    )
    if power and size and len(varied(rows)) == 1:
        true_size = [
            Layer("dashed", layer.x, layer.y, label="true size", colour=1)
            for layer in size.layers
            if layer.mark == "line"
        ]
        power = Panel([*power.layers, *true_size], power.x_label, power.y_label)
    caption = (
        "How often the test rejects"
        + (", with the nominal alpha as a line" if alpha else "")
        + "; and the significance that half of the experiments reach."
    )
    return [Figure("power", caption, [power, truth_panel(rows, "median_z", model)], 2)]


def solve_figures(solvers: Mapping[str, "Solver"], name: str, rows: Sequence[Row]) -> list[Figure]:
    layers = []
    for colour, ((label, solver), row) in enumerate(
        zip(list(solvers.items())[:MOST_CURVES], rows, strict=False)
    ):
        x = sorted(solver.rates)
        power, errors = (
            np.array([getattr(solver.rates[v], key) for v in x], float) for key in ("value", "error")
        )
        errors = np.nan_to_num(errors)
        layers.append(Layer("points", x, power, power - errors, power + errors, label=label, colour=colour))
        layers.append(Layer("vline", [] if row.value is None else [row.value], colour=colour))
    target = Layer("hline", y=[next(iter(solvers.values())).target], colour=-1)
    return [
        Figure(
            "required",
            "The power at each value tried, the target, and the answer.",
            [Panel([*layers, target], name, "power")],
        )
    ]
