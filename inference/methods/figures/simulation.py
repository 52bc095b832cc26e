"""Results of simulation studies against the truth."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from inference.arrays import Floats
from inference.model.model import Model
from inference.records import Figure, Layer, Panel, Row

if TYPE_CHECKING:
    from inference.frequentist.studies.roc import Curve
    from inference.frequentist.studies.solve import Solver

MOST_CURVES = 6
# A curve of more points than this has no markers.
MOST_MARKED = 30


def varied(rows: Sequence[Row]) -> list[str]:
    """The truths that take several values, the most finely divided first."""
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
    return Layer("hline", y=heights, label=label, colour=-1)


def truth_panel(rows: Sequence[Row], quantity: str, model: Model, *rules: Layer) -> Panel | None:
    """Bars at one truth, curves against a varied one, and a map for two fine grids."""
    rows = [row for row in rows if row.quantity == quantity]
    if not rows or np.isnan(numbers(rows)[0]).all():
        return None
    axes, label = varied(rows), quantity.replace("_", " ")
    if not axes:
        names = [series_name(row) or label for row in rows]
        return Panel([Layer("bars", names, *numbers(rows), colour=0), *rules], "", label)
    ordered = sorted(rows, key=lambda row: (series_name(row), [row.truth[name] for name in axes[::-1]]))
    series = {name: list(group) for name, group in groupby(ordered, lambda row: series_name(row, axes[1:]))}
    if len(series) > MOST_CURVES and len(axes) == 2 and len({series_name(row) for row in rows}) == 1:
        x, y = (sorted({row.truth[name] for row in rows}) for name in axes)
        cells = {(row.truth[axes[0]], row.truth[axes[1]]): row.value for row in rows}
        image = Layer("image", x, y, z=np.array([[cells[a, b] for a in x] for b in y], float), label=label)
        return Panel([image], model.label(axes[0]), model.label(axes[1]), label)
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
    return Panel([*layers, *rules], model.label(axes[0]), label, log_x=is_geometric(np.array(x, float)))


def is_geometric(x: Floats) -> bool:
    return bool(len(x) > 2 and x[0] > 0 and x[-1] > 20 * x[0] and np.median(x) < 0.2 * x[-1])


def panels_of_each(rows: Sequence[Row], quantity: str, model: Model, *rules: Layer) -> list[Panel | None]:
    """A panel for each parameter, since their units differ."""
    panels = []
    for name in list(dict.fromkeys(row.of for row in rows if row.quantity == quantity))[:MOST_CURVES]:
        own = [replace(row, of="") for row in rows if row.of == name]
        if panel := truth_panel(own, quantity, model, *rules):
            is_map, label = bool(panel.title), f"{quantity} of {model.label(name)}"
            panels.append(replace(panel, title=label) if is_map else replace(panel, y_label=label))
    return list(panels)


def power_figures(rows: Sequence[Row], model: Model, alpha: float | None) -> list[Figure]:
    nominal = [rule([alpha], "nominal alpha")] if alpha else []
    if not (axes := varied(rows)):
        rates = [row for row in rows if row.quantity in ("power", "size")]
        bars = Layer("bars", ["power", "true size"][: len(rates)], *numbers(rates), colour=0)
        panel = Panel([bars, *nominal], "", "probability of rejecting")
        return [Figure("power", "How often the test rejects at the truth, and under its null.", [panel])]
    power, size = (truth_panel(rows, quantity, model, *nominal) for quantity in ("power", "size"))
    if power and size and len(axes) == 1:
        first, *others = power.layers
        true_size = replace(size.layers[0], mark="dashed", label="true size", colour=1)
        power = replace(power, layers=[replace(first, label="power"), *others, true_size])
    caption = "How often the test rejects, and the significance that half of the experiments reach."
    return [Figure("power", caption, [power, truth_panel(rows, "median_z", model)], 2)]


def coverage_figures(rows: Sequence[Row], model: Model) -> list[Figure]:
    levels = rule(sorted({row.level for row in rows if row.level}), "stated level")
    panels = [truth_panel(rows, "coverage", model, levels), truth_panel(rows, "mean_width", model, rule([0]))]
    if panels[0] and not varied(rows):
        # Bars from zero would hide a shortfall of a few percent.
        panels[0] = replace(panels[0], layers=[replace(panels[0].layers[0], mark="points"), levels])
    caption = "How often the interval holds the true value, and its mean width where that is finite."
    return [Figure("coverage", caption, shown, len(shown))] if (shown := list(filter(None, panels))) else []


def roc_figures(curves: Sequence["Curve"]) -> list[Figure]:
    panels = []
    for title, group in groupby(curves, lambda curve: truth_name(curve.auc.truth)):
        layers = []
        for colour, curve in enumerate(group):
            seen = curve.sizes >= min(10 / curve.toys, 0.1)
            layers.append(
                Layer("line", curve.sizes[seen], curve.powers[seen], label=curve.auc.of, colour=colour)
            )
        chance = np.geomspace(min(layer.x[-1] for layer in layers), 1, 40)
        layers.append(Layer("dashed", chance, chance, label="chance", colour=-1))
        panels.append(Panel(layers, "false-alarm rate", "power", title, log_x=True))
    caption = "The power of each test against its false-alarm rate. Higher is better."
    return [Figure("roc", caption, panels[:MOST_CURVES], min(len(panels), 2))]


def solve_figures(solvers: Sequence["Solver"], label: str, rows: Sequence[Row]) -> list[Figure]:
    layers = []
    for colour, (solver, row) in enumerate(zip(solvers[:MOST_CURVES], rows, strict=False)):
        x = sorted(solver.filled(solver.high if row.value is None else 2 * row.value - solver.low).rates)
        power, errors = np.array([(solver.rates[v].value, solver.rates[v].error or 0.0) for v in x], float).T
        layers.append(Layer("line", x, power, label=truth_name(row.truth), colour=colour))
        layers.append(Layer("points", x, power, power - errors, power + errors, colour=colour))
        layers.append(Layer("vline", [] if row.value is None else [row.value], colour=colour))
    panel = Panel([*layers, rule([solvers[0].target], "target")], label, "power")
    return [Figure("required", "The power at each value tried, and the answer as an upright line.", [panel])]


def ellipse_figures(names: Sequence[str], centre: Floats, spread: Floats, model: Model) -> list[Figure]:
    """A forecast at one truth. The inner products of the rows of `spread` are the covariances."""
    count, turn = min(len(names), 4), np.linspace(0, 2 * np.pi, 121)
    panels: list[Panel | None] = [None] * count**2
    for i in range(count):
        steps = np.linspace(-3.5, 3.5, 141)
        bell = Layer("line", centre[i] + steps * np.linalg.norm(spread[i]), np.exp(-(steps**2) / 2), colour=0)
        panels[i * count + i] = Panel([bell], model.label(names[i]), "expected likelihood")
        for j in range(i):
            axes, lengths, _ = np.linalg.svd(np.pad(spread[[j, i]], ((0, 0), (0, 1))), full_matrices=False)
            layers = []
            for level in (0.68, 0.95):
                circle = np.sqrt(-2 * np.log1p(-level)) * np.array([np.cos(turn), np.sin(turn)])
                x, y = centre[[j, i], None] + axes * lengths @ circle
                layers.append(Layer("line" if level < 0.9 else "dashed", x, y, colour=0))
            panels[i * count + j] = Panel(layers, model.label(names[j]), model.label(names[i]))
    caption = "The forecast around the truth" + (
        ", with the 68% and 95% (dashed) ellipses." if count > 1 else "."
    )
    return [Figure("forecast", caption, panels, count)] if count else []
