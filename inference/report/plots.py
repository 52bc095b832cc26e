"""A figure's record, drawn by matplotlib."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure as Drawing
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator

from inference.records import GUIDES, Figure, Layer, Panel
from inference.report import axes as framing
from inference.report import marks, style
from inference.report.layout import (
    CHARACTER,
    GAP,
    LINE,
    fitted,
    labelled_axes,
    lay_out,
    natural_width,
    repeats_label,
    room_for_names,
)

MOST_PANELS = 40
MOST_POINTS = 20_000
MOST_KEYS = 16
# Inches, for a key's mark and the gaps around it.
KEY_ROOM = 0.4
POINTS_PER_INCH = 72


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
    can_thin = layer.mark in ("points", "line", "dashed", *marks.BANDS)
    return math.ceil(np.size(layer.x) / MOST_POINTS) if can_thin else 1


def _thinned(layer: Layer) -> Layer:
    if _stride(layer) <= 1:
        return layer
    every = slice(None, None, _stride(layer))
    return replace(layer, x=layer.x[every], y=layer.y[every], low=layer.low[every], high=layer.high[every])


def draw(figure: Figure, plot: Mapping[str, Any] | None = None) -> Drawing:
    """`plot` is the study's top-level key, with the text of its style."""
    with mpl.rc_context(style.settings(plot)):
        return draw_at(bounded(figure), (plot or {}).get("width"))


def draw_at(figure: Figure, width: float | None) -> Drawing:
    """In the current style. A figure that is narrower than it would be has fewer columns."""
    width = width or min(natural_width(figure) * style.text_scale(), style.WIDTH)
    share = 1 if None in figure.panels else min(width / natural_width(figure) / style.text_scale(), 1)
    with mpl.rc_context({"figure.figsize": (width, width)}):
        return _draw(figure, max(1, min(round(figure.columns * share), len(figure.panels))))


def _draw(figure: Figure, columns: int) -> Drawing:
    given = {place: _with_short_names(panel) for place, panel in enumerate(figure.panels) if panel}
    panels = {place: (panel, *marks.numeric(panel)) for place, panel in given.items()}
    scale = style.text_scale()
    grid = lay_out(panels, columns, figure.shares_axes)
    labels = _key_labels([part for panel, _, _ in panels.values() for part in (panel, panel.below) if part])
    key_columns = _key_columns(labels, (grid.width - 0.1) / scale)
    height = grid.height + (math.ceil(len(labels) / key_columns) * 0.18 * scale + 0.05 if labels else 0)
    drawing = Drawing(figsize=(grid.width, height))
    FigureCanvasAgg(drawing)
    keys: dict[str, Artist] = {}

    def add_axes(left: float, bottom: float, across: float, up: float) -> Axes:
        return drawing.add_axes((left / grid.width, bottom / height, across / grid.width, up / height))

    def add_panel(panel: Panel, left: float, bottom: float, up: float, has_x: bool, has_y: bool) -> Axes:
        axes, (layers, ticks) = add_axes(left, bottom, grid.across, up), marks.numeric(panel)
        framing.frame(axes, panel, layers, ticks, is_close=figure.shares_axes)
        axes.tick_params(labelbottom=has_x, labelleft=has_y, left=has_y or bool(panel.y_label))
        for axis, label, side, has in (
            (axes.xaxis, panel.x_label, grid.across, has_x),
            (axes.yaxis, panel.y_label, up, has_y),
        ):
            axis.set_label_text(fitted(label, side, figure.shares_axes) * has)
            axis.get_offset_text().set_visible(has)
        if has_x and framing.has_factor(axes.xaxis):
            axes.xaxis.labelpad += 0.8 * LINE * scale * POINTS_PER_INCH
        axes.set_title(fitted(panel.title, grid.across, figure.shares_axes))
        texts = [axes.xaxis.label, axes.yaxis.label, axes.title]
        texts += [text for axis in "xy" if ticks[axis] for text in getattr(axes, f"get_{axis}ticklabels")()]
        for layer, artist in _draw_layers(axes, layers):
            if layer.mark != "image":
                keys.setdefault(_key_label(layer), artist)
            elif layer.label and isinstance(artist, ScalarMappable):
                beside = add_axes(left + grid.across + 0.08, bottom, 0.1, up)
                bar = drawing.colorbar(artist, beside, ticks=MaxNLocator(5, steps=[1, 2, 5, 10]))
                bar.set_label(fitted(layer.label, up))
                texts.append(beside.yaxis.label)
        _set_mathematics(texts)
        return axes

    for place, (panel, _, _) in panels.items():
        left, bottom = grid.corner(place)
        has_x, has_y = labelled_axes(panels, place, columns, figure.shares_axes)
        if repeats_label(panels, place, columns) and has_y:
            panel = replace(panel, y_label="", below=panel.below and replace(panel.below, y_label=""))
        under = grid.strip + GAP if panel.below else 0
        axes = add_panel(panel, left, bottom + under, grid.up - under, has_x and not under, has_y)
        if panel.below:
            x_axis = {key: getattr(panel, key) for key in ("x_label", "log_x", "x_names")}
            strip = replace(panel.below, x_range=axes.get_xlim(), **x_axis)
            drawing.align_ylabels([axes, add_panel(strip, left, bottom, grid.strip, has_x, has_y)])
    if shown := [label for label in labels if label in keys]:
        legend = drawing.legend(
            [keys[label] for label in shown], shown, loc="upper center", ncols=key_columns
        )
        _set_mathematics(legend.get_texts())
    return drawing


def _key_columns(labels: Sequence[str], room: float) -> int:
    """As few as give the fewest rows that fit. A legend is filled column by column."""

    def width(columns: int) -> float:
        parts = np.array_split(list(map(len, labels)), columns)
        return float(sum(KEY_ROOM + 0.9 * CHARACTER * part.max() for part in parts))

    counts = (math.ceil(len(labels) / rows) for rows in range(1, len(labels)))
    return next((columns for columns in counts if width(columns) <= room), 1)


def _with_short_names(panel: Panel) -> Panel:
    """A map needs its room, so its rows' names are no longer than its columns'."""
    if not (panel.x_names and panel.y_names):
        return panel
    length = min(framing.longest_tick("x"), room_for_names(len(panel.x_names), style.figure_width()))
    x, y = (framing.shortened(names, length) for names in (panel.x_names, panel.y_names))
    return replace(panel, x_names=x, y_names=y)


def _set_mathematics(texts: Iterable[Text]) -> None:
    for text in texts:
        if style.is_mathematics(text.get_text()):
            text.set(parse_math=True, family=style.full_families())


def _draw_layers(axes: Axes, layers: Sequence[Layer]) -> list[tuple[Layer, Artist]]:
    taken = {layer.colour for layer in layers}
    free = (number for number in range(2 * len(layers)) if number not in taken)
    drawn, rules = [], 0
    for layer in layers:
        automatic = layer.colour is None and layer.mark not in (*GUIDES, "image")
        colour = next(free) if automatic else -1 if layer.colour is None else layer.colour
        if artist := marks.draw_layer(axes, layer, colour, rules):
            drawn.append((layer, artist))
        rules += layer.mark in ("vline", "hline") and bool(layer.label)
    return drawn


def _key_label(layer: Layer) -> str:
    return framing.shortened([layer.label], int(11 * style.figure_width()))[0]


def _key_labels(panels: Sequence[Panel]) -> list[str]:
    labels = (_key_label(layer) for panel in panels for layer in panel.layers if layer.mark != "image")
    return [label for label in dict.fromkeys(labels) if label][:MOST_KEYS]
