"""Data with two axes: curves against the one column that runs along either, or else maps."""

import numpy as np

from inference.arrays import Floats
from inference.outputs.estimate.figures.curves import MOST_COLOURS
from inference.outputs.estimate.figures.points import (
    bar_caption,
    data_layers,
    has_pulls,
    residual_strip,
    strip_caption,
    thinned,
)
from inference.outputs.estimate.figures.rows import Rows
from inference.records import NEUTRAL, Figure, Layer, Panel

AXES = ("row", "column")
# Cells along each side of a map.
MOST_CELLS = 300


def matrix_figure(rows: Rows) -> Figure:
    along = [coordinate(rows, axis) for axis in (0, 1)]
    fitted = rows.fitted(rows.outcomes[0]).reshape(np.shape(rows.line.x))
    for axis, found in enumerate(along):
        is_shared = not np.ptp(fitted, axis=1 - axis).any()
        if found and not along[1 - axis] and (is_shared or fitted.shape[1 - axis] <= MOST_COLOURS):
            return series_figure(rows, axis, *found, is_shared)
    return map_figure(rows, along)


def coordinate(rows: Rows, axis: int) -> tuple[str, Floats] | None:
    """The label and values of the first data that the mean reads and that change along that axis alone."""
    shape, data = np.shape(rows.line.x), rows.fit.data.values
    for name in rows.fit.model.reads(rows.location):
        values = np.atleast_2d(data.get(name, 0.0))
        fits = values.ndim == 2 and values.shape[axis] == shape[axis] > 1 and values.dtype.kind == "f"
        if fits and not np.ptp(values, axis=1 - axis).any() and len(np.unique(values)) == shape[axis]:
            return rows.fit.label(name), values.take(0, axis=1 - axis)
    return None


def series_figure(rows: Rows, axis: int, label: str, x: Floats, is_shared: bool) -> Figure:
    """`is_shared` says that all the series have one mean."""
    outcome, order = rows.outcomes[0], np.argsort(x)
    places = np.moveaxis(np.arange(rows.size).reshape(np.shape(rows.line.x)), axis, 1)[:, order]
    across, layers, residuals = np.empty(rows.size), [], []
    across[places] = x[order]
    for number, group in enumerate([places.ravel()] if is_shared else places):
        chosen, name = thinned(group), "fit" if is_shared else f"{AXES[1 - axis]} {number + 1}"
        points, left = data_layers(
            rows, outcome, chosen, across[chosen], None, NEUTRAL if is_shared else number
        )
        layers += [
            Layer("line", x[order], rows.fitted(outcome)[places[number]], label=name, colour=number),
            *points,
        ]
        residuals.append(left)
    strip = residual_strip(rows, residuals)
    caption = f"The data, and their fitted mean.{bar_caption(rows)}{strip_caption(rows)}"
    return Figure("fit", caption, [Panel(layers, label, rows.label, below=strip)], overlays=is_shared)


def map_figure(rows: Rows, along: list[tuple[str, Floats] | None]) -> Figure:
    shape, outcome = np.shape(rows.line.x), rows.outcomes[0]
    (y_label, y), (x_label, x) = (
        found or (f"{AXES[axis]} of {rows.label}", np.arange(1.0, shape[axis] + 1))
        for axis, found in enumerate(along)
    )
    up, across = (np.argsort(at)[:: -(-len(at) // MOST_CELLS)] for at in (y, x))

    def panel(title: str, z: Floats, label: str, ends: tuple[float, float]) -> Panel:
        shown = z.reshape(shape)[np.ix_(up, across)]
        return Panel(
            [Layer("image", x[across], y[up], z=shown, label=label, levels=ends)], x_label, y_label, title
        )

    fitted = rows.fitted(outcome)
    residuals, name = outcome.y - fitted, "residual"
    if rows.spread is not None and has_pulls(rows):
        residuals, name = (
            (np.ravel(rows.line.x) - fitted * (1 if outcome.trials is None else outcome.trials))
            / rows.spread,
            "pull",
        )
    ends = float(np.nanmin([outcome.y, fitted])), float(np.nanmax([outcome.y, fitted]))
    reach = float(np.abs(residuals[np.isfinite(residuals)]).max(initial=3 * has_pulls(rows))) or 1.0
    panels = [
        panel("data", outcome.y, rows.label, ends),
        panel("fit", fitted, rows.label, ends),
        panel("data less fit", residuals, name, (-reach, reach)),
    ]
    caption = f"The data, their fitted mean, and each {name}."
    caption += " Only some rows or columns are shown." * (max(shape) > MOST_CELLS)
    return Figure("fit", caption, panels, 2, overlays=False)
