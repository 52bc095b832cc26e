"""A figure's record, drawn by matplotlib."""

import math
from collections.abc import Sequence
from dataclasses import replace

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure as Drawing
from matplotlib.ticker import MaxNLocator

from inference.records import Figure, Layer, Panel
from inference.report import axes as framing
from inference.report import marks, style
from inference.report.layout import CHARACTER, fitted, lay_out, shares_names
from inference.report.outputs import printable, shorten

MOST_PANELS = 40
MOST_POINTS = 20_000
MOST_KEYS = 16


def bounded(figure: Figure) -> Figure:
    """The figure cut to what can be read and quickly drawn. Its caption says what is left out."""
    kept = [place for place, panel in enumerate(figure.panels) if panel]
    caption, panels = figure.caption, figure.panels
    if len(kept) > MOST_PANELS:
        caption += f" The first {MOST_PANELS} of {len(kept):,} panels are shown."
        panels = panels[: kept[MOST_PANELS - 1] + 1]
    if any(_stride(layer) > 1 for panel in panels if panel for layer in panel.layers):
        caption += f" Series of over {MOST_POINTS:,} points are thinned."
        panels = [panel and replace(panel, layers=list(map(_thinned, panel.layers))) for panel in panels]
    return replace(figure, caption=caption, panels=panels)


def _stride(layer: Layer) -> int:
    can_thin = layer.mark in ("points", "line", "dashed", "band")
    return math.ceil(np.size(layer.x) / MOST_POINTS) if can_thin else 1


def _thinned(layer: Layer) -> Layer:
    if _stride(layer) <= 1:
        return layer
    every = slice(None, None, _stride(layer))
    return replace(layer, x=layer.x[every], y=layer.y[every], low=layer.low[every], high=layer.high[every])


def draw(figure: Figure) -> Drawing:
    with mpl.rc_context(style.settings()):
        return _draw(bounded(figure))


def _draw(figure: Figure) -> Drawing:
    panels = {place: (panel, *marks.numeric(panel)) for place, panel in enumerate(figure.panels) if panel}
    grid = lay_out(panels, max(1, min(figure.columns, len(figure.panels))))
    labels = _key_labels([panel for panel, _, _ in panels.values()])
    key_width = 0.55 + 0.85 * CHARACTER * max(map(len, labels), default=0)
    key_columns = max(1, int((grid.width - 0.3) / key_width))
    height = grid.height + (math.ceil(len(labels) / key_columns) * 0.18 + 0.1 if labels else 0)
    drawing = Drawing(figsize=(grid.width, height))
    FigureCanvasAgg(drawing)

    def add_axes(left: float, bottom: float, across: float) -> Axes:
        return drawing.add_axes((left / grid.width, bottom / height, across / grid.width, grid.up / height))

    keys: dict[str, Artist] = {}
    for place, (panel, layers, ticks) in panels.items():
        left, bottom = grid.corner(place)
        axes = add_axes(left, bottom, grid.across)
        framing.frame(axes, panel, layers, ticks)
        axes.tick_params(labelleft=not shares_names(panels, place, len(grid.lefts)))
        axes.set_xlabel(fitted(panel.x_label, grid.across))
        axes.set_ylabel(fitted(panel.y_label, grid.up))
        axes.set_title(fitted(panel.title, grid.across))
        for layer, artist in _draw_layers(axes, layers):
            if layer.mark != "image":
                keys.setdefault(_key_label(layer), artist)
            elif layer.label and isinstance(artist, ScalarMappable):
                beside = add_axes(left + grid.across + 0.08, bottom, 0.1)
                bar = drawing.colorbar(artist, beside, ticks=MaxNLocator(5, steps=[1, 2, 5, 10]))
                bar.set_label(fitted(layer.label, grid.up))
    if shown := [label for label in labels if label in keys]:
        drawing.legend([keys[label] for label in shown], shown, loc="upper center", ncols=key_columns)
    return drawing


def _draw_layers(axes: Axes, layers: Sequence[Layer]) -> list[tuple[Layer, Artist]]:
    taken = {layer.colour for layer in layers}
    free = (number for number in range(2 * len(layers)) if number not in taken)
    drawn, rules = [], 0
    for layer in layers:
        automatic = layer.colour is None and layer.mark not in (*marks.GUIDES, "image")
        colour = next(free) if automatic else -1 if layer.colour is None else layer.colour
        if artist := marks.draw_layer(axes, layer, colour, rules):
            drawn.append((layer, artist))
        rules += layer.mark in ("vline", "hline") and bool(layer.label)
    return drawn


def _key_label(layer: Layer) -> str:
    return shorten(printable(layer.label), 70)


def _key_labels(panels: Sequence[Panel]) -> list[str]:
    labels = (_key_label(layer) for panel in panels for layer in panel.layers if layer.mark != "image")
    return [label for label in dict.fromkeys(labels) if label][:MOST_KEYS]
