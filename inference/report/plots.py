"""A figure's record, drawn by matplotlib.

Margins are reckoned from the labels' lengths: matplotlib's layout engines would draw everything twice more.
"""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace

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
from inference.report.outputs import printable, shorten

MOST_PANELS = 40
MOST_POINTS = 20_000
MOST_KEYS = 16
# Inches.
WIDTH = 6.4
NARROWEST_PANEL = 1.7
CHARACTER = 0.072
LINE = 0.16
COLOUR_BAR = 0.85


@dataclass(frozen=True)
class Margins:
    left: float
    right: float
    bottom: float
    top: float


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
    return (
        math.ceil(np.size(layer.x) / MOST_POINTS) if layer.mark in ("points", "line", "dashed", "band") else 1
    )


def _thinned(layer: Layer) -> Layer:
    if _stride(layer) <= 1:
        return layer
    every = slice(None, None, _stride(layer))
    return replace(layer, x=layer.x[every], y=layer.y[every], low=layer.low[every], high=layer.high[every])


def draw(figure: Figure) -> Drawing:
    figure = bounded(figure)
    with mpl.rc_context(style.settings()):
        return _draw(figure)


def _draw(figure: Figure) -> Drawing:
    columns = max(1, min(figure.columns, len(figure.panels)))
    rows = max(1, math.ceil(len(figure.panels) / columns))
    width = max(WIDTH, NARROWEST_PANEL * columns)
    cell = width / columns
    panels = {place: (panel, *marks.numeric(panel)) for place, panel in enumerate(figure.panels) if panel}
    margins = _margins(list(panels.values()), cell)
    inner = cell - margins.left - margins.right
    tall = min(inner * 0.8, 2.9 if rows == 1 else 1.9 if rows < 4 else 1.3)
    row_height = tall + margins.bottom + margins.top

    labels = _key_labels([panel for panel, _, _ in panels.values()])
    key_columns = max(1, int((width - 0.3) / (0.6 + 0.9 * CHARACTER * max(map(len, labels), default=0))))
    height = rows * row_height + (math.ceil(len(labels) / key_columns) * 0.18 + 0.08 if labels else 0)
    drawing = Drawing(figsize=(width, height))
    FigureCanvasAgg(drawing)

    def add_axes(left: float, bottom: float, across: float) -> Axes:
        return drawing.add_axes((left / width, bottom / height, across / width, tall / height))

    keys: dict[str, Artist] = {}
    for place, (panel, layers, ticks) in panels.items():
        row, column = divmod(place, columns)
        left, bottom = column * cell + margins.left, (rows - 1 - row) * row_height + margins.bottom
        axes = add_axes(left, bottom, inner)
        framing.frame(axes, panel, layers, ticks)
        axes.set_xlabel(_fitted(panel.x_label, inner + 0.3))
        axes.set_ylabel(_fitted(panel.y_label, tall + 0.4))
        axes.set_title(_fitted(panel.title, inner + 0.3))
        for layer, artist in _draw_layers(axes, layers):
            if layer.mark != "image":
                keys.setdefault(_key_label(layer), artist)
            elif layer.label and isinstance(artist, ScalarMappable):
                bar = drawing.colorbar(
                    artist, add_axes(left + inner + 0.08, bottom, 0.1), ticks=MaxNLocator(5)
                )
                bar.set_label(_fitted(layer.label, tall + 0.4, lines=1))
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


def _fitted(text: str, inches: float, lines: int = 2) -> str:
    characters = max(8, int(inches / CHARACTER))
    return "\n".join(textwrap.wrap(printable(text), characters, max_lines=lines, placeholder="…"))


def _margins(panels: Sequence[tuple[Panel, list[Layer], dict[str, list[str]]]], cell: float) -> Margins:
    """Room for the longest labels of any panel, so that all the panels line up."""
    left, right, bottom, top = 0.85, 0.15, 0.5, 0.2
    for panel, layers, ticks in panels:
        left = max(left, min(framing.tick_length(ticks["y"]) + 0.45, cell / 2))
        if any(layer.mark == "image" and layer.label for layer in layers):
            right = COLOUR_BAR
        inner = cell - left - right
        slant = 0.7 * framing.tick_length(ticks["x"]) * framing.is_slanted(ticks["x"], inner)
        left = max(left, slant)
        bottom = max(bottom, 0.5 + slant + LINE * _fitted(panel.x_label, inner + 0.3).count("\n"))
        top = max(top, 0.12 + LINE * len(_fitted(panel.title, inner + 0.3).splitlines()))
    return Margins(left, right, bottom, top)
