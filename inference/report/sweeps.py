"""Results against what is swept: curves, limit bands and heat maps."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from inference.records import NEUTRAL, Figure, Layer, Panel
from inference.report import rounding
from inference.report.exclusion import exclusions
from inference.report.exclusion_figures import exclusion_figures
from inference.report.outputs import Output, ResultLine, listed
from inference.report.quantities import EXPECTED, IN_UNITS, heading
from inference.report.swept_axes import SweptAxis, by_place, swept_axes

MOST_PANELS = 6
MOST_CURVES = 6
# Up to this many points, a curve shows its markers.
MOST_MARKERS = 40
LOGARITHMIC = ("p", "p_adjusted", "cls")
BARS = {"estimate": "one standard error", "mean": "the central 90% of the posterior"}


def sweep_figures(output: Output) -> list[Figure]:
    if not output.swept:
        return []
    found = exclusions(output)
    plot = output.option("plot") or {}
    if {plot.get("x"), plot.get("by")} & output.tasks[0].point.keys():
        return [*_figures(output), *exclusion_figures(found, output.setting_label)]
    is_one_path = bool(found) and len(found[0].axes) == 1
    return [
        *exclusion_figures(found, output.setting_label),
        *([] if is_one_path and len(found) <= MOST_CURVES else _figures(output)),
    ]


def _figures(output: Output) -> list[Figure]:
    # The two ends of an interval are drawn together, under the name of the upper one.
    has_ends = "upper" in output.wording.headlines
    subjects: dict[tuple[str, str], list[ResultLine]] = {}
    for line in output.lines:
        present = [quantity for quantity in output.wording.headlines if line.value(quantity) is not None]
        for quantity in present[:1] if has_ends else present:
            subjects.setdefault(("upper" if has_ends else quantity, line.of), []).append(line)
    panels = [
        replace(panel, x_label=output.setting_label(panel.x_label))
        for (quantity, _), lines in list(subjects.items())[:MOST_PANELS]
        for panel in _panels(output, quantity, lines)
    ]
    if not panels:
        return []
    layers = [layer for panel in panels for layer in panel.layers]
    has_maps = any(layer.mark == "image" for layer in layers)
    levels = sorted({line.level for line in output.lines if line.level})
    what = "Results"
    if has_ends:
        ends = [end for end in ("lower", "upper") if any(end in line.rows for line in output.lines)]
        level = listed(list(map(rounding.level, levels)))
        what = f"The {level} {ends[0]} limit" if len(ends) == 1 else f"The ends of the {level} interval"
    caption = f"{what} against {listed(list(map(output.setting_label, output.tasks[0].point)))}."
    if any(len(layer.low) for layer in layers) and not has_ends:
        bars = next((BARS[quantity] for quantity, _ in subjects if quantity in BARS), "")
        caption += f" Bars and bands show {bars or 'one Monte Carlo standard error'}."
    if has_maps:
        caption += " Cells with no finite value are blank."
    elif any(0 < np.isnan(layer.y).mean() < 1 for layer in layers if layer.mark == "line"):
        caption += " Points with no value are left out."
    if len(subjects) > MOST_PANELS or len(panels) > 2 * MOST_PANELS:
        caption += " The other results are in summary.csv."
    columns = 1 if len(panels) <= (3 if has_maps else 1) else 2
    return [Figure("sweep", caption, panels[: 2 * MOST_PANELS], columns)]


def _panels(output: Output, quantity: str, lines: Sequence[ResultLine]) -> Iterator[Panel]:
    """Curves if they are few, else heat maps if the grid is well filled, else points against each axis."""
    answered = {id(line.task) for line in lines}
    gaps = [task for task in output.tasks if id(task) not in answered]
    # A point with no answer gets an empty line in each series, so that no curve is drawn through it.
    series = {(line.under, repr((line.truth, line.at)), line.level): line for line in lines}
    examples = list(series.values()) if len(series) <= MOST_CURVES else []
    lines = [*lines, *(replace(line, task=task, rows={}) for task in gaps for line in examples)]
    axes, of = swept_axes(lines), lines[0].of
    if not axes:
        return
    if quantity in (*BARS, "upper"):
        label = output.axis_label(of)
        ends = [end for end in ("lower", "upper") if any(end in line.rows for line in lines)]
        label = f"{ends[0]} limit on {label}" if quantity == "upper" and len(ends) == 1 else label
    elif quantity in IN_UNITS:
        label = f"{heading(quantity)} of {output.axis_label(of)}"
    else:
        label = f"{heading(quantity)} of {of}" if of else heading(quantity)
    # A few long curves read better than a map with few columns.
    if len(axes) > 1 and axes[1].numeric and len(axes[0].places) <= MOST_CURVES < len(axes[1].places):
        axes[:2] = axes[1], axes[0]
    plot = output.option("plot") or {}
    across, *others = sorted(axes, key=lambda axis: (axis.name != plot.get("x"), axis.name == plot.get("by")))
    log_y = quantity in LOGARITHMIC and _spans_decades(line.value(quantity) for line in lines)
    groups = by_place(lines, others)
    is_asked = any(axis.name == plot.get("by") for axis in others)
    if is_asked or (len(groups) <= MOST_CURVES and (len(groups) < len(lines) or not others)):
        layers = [
            layer
            for colour, (name, group) in enumerate(groups.items())
            for layer in _curve(group, quantity, across, name, colour, alone=len(groups) == 1)
        ]
        yield Panel(layers, across.name, label, log_x=across.log, log_y=log_y)
        return
    maps = by_place(lines, others[1:])
    cells = len(maps) * len(across.places) * len(others[0].places)
    if len(maps) <= MOST_CURVES and len(lines) >= 0.5 * cells:
        for name, group in maps.items():
            for end in ("upper", "lower") if quantity == "upper" else (quantity,):
                if len({line.value(end) for line in group}) > 1 or end == quantity:
                    text = f"{end} end of {output.axis_label(of)}" if quantity == "upper" else label
                    panel = _heat_map(group, end, across, others[0], text, log_y)
                    yield replace(panel, title=name, y_label=output.setting_label(panel.y_label))
        return
    for axis in [across] if across.name == plot.get("x") else axes[:4]:
        yield Panel([_points(lines, quantity, axis)], axis.name, label, log_x=axis.log, log_y=log_y)


def _spans_decades(values: Iterable[float | None]) -> bool:
    positive = [value for value in values if value]
    return bool(positive) and max(positive) > 30 * min(positive)


def _column(lines: Sequence[ResultLine], quantity: str) -> Any:
    return np.array([line.value(quantity) for line in lines], float)


def _points(lines: Sequence[ResultLine], quantity: str, across: SweptAxis) -> Layer:
    x, y = [across.place(line) for line in lines], _column(lines, quantity)
    if quantity == "upper":
        lower = _column(lines, "lower")
        # A limit has one end to mark, and an interval has two.
        low, high = np.where(np.isnan(lower), y, lower), np.where(np.isnan(y), lower, y)
        return Layer("points", x, np.where(np.isfinite(high), high, low), low, high)
    if quantity == "mean":
        return Layer("points", x, y, _column(lines, "q05"), _column(lines, "q95"))
    mc_error = np.array([line.mc_error(quantity) for line in lines])
    error = _column(lines, "error") if quantity == "estimate" else mc_error
    return Layer("points", x, y, y - error, y + error) if error.any() else Layer("points", x, y)


def _curve(
    lines: Sequence[ResultLine], quantity: str, across: SweptAxis, name: str, colour: int, alone: bool
) -> list[Layer]:
    if across.numeric:
        lines = sorted(lines, key=across.place)
    points = replace(_points(lines, quantity, across), label=name, colour=colour)
    x = points.x
    if not across.numeric:
        return [points, Layer("points", x, points.low, colour=colour)] if quantity == "upper" else [points]
    if quantity == "upper":
        return _limit_bands(lines, x, name, colour, alone)
    curve = Layer("line", x, points.y, label=name, colour=colour)
    if len(lines) <= MOST_MARKERS:
        return [points, curve]
    band = Layer("band", x, low=points.low, high=points.high, colour=colour)
    return [band, curve] if len(points.low) else [curve]


def _limit_bands(lines: Sequence[ResultLine], x: Any, name: str, colour: int, alone: bool) -> list[Layer]:
    lower, upper, expected = (_column(lines, quantity) for quantity in ("lower", "upper", "expected"))
    if np.isnan(expected).all():
        return [
            Layer("band", x, low=lower, high=upper, colour=colour),
            Layer("line", x, upper, label=name, colour=colour),
            Layer("line", x, lower, colour=colour),
        ]
    if not alone:
        return [
            Layer("line", x, upper, label=name, colour=colour),
            Layer("dashed", x, expected, label=f"{name}, expected", colour=colour),
        ]
    m2, m1, _, p1, p2 = (_column(lines, quantity) for quantity in EXPECTED)
    return [
        Layer("band", x, low=m2, high=p2, label="expected ± 2 sd", colour=4),
        Layer("band", x, low=m1, high=p1, label="expected ± 1 sd", colour=2),
        Layer("dashed", x, expected, label="expected", colour=NEUTRAL),
        Layer("line", x, upper, label="observed", colour=NEUTRAL),
    ]


def _heat_map(
    lines: Sequence[ResultLine], quantity: str, across: SweptAxis, up: SweptAxis, label: str, log: bool
) -> Panel:
    x, y = across.positions(), up.positions()
    z = np.full((len(y), len(x)), np.nan)
    for line in lines:
        z[y[up.place(line)], x[across.place(line)]] = line.value(quantity)
    if log:
        z, label = np.log10(np.where(z > 0, z, np.nan)), f"log10 {label}"
    image = Layer("image", list(x), list(y), z=z, label=label)
    return Panel([image], across.name, up.name, log_x=across.log, log_y=up.log)
