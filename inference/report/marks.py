"""How each mark of a layer is drawn."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from inference.arrays import Floats
from inference.records import Layer, Panel
from inference.report.style import COLOUR_MAP, COLOURS, DASHES, MARKERS, NEUTRAL

# Past this, marks are small, and pixels in a PDF.
CROWD = 500
GUIDES = ("vline", "hline", "span")
RULE_STYLES = (":", "--", "-.")
# Limits further out overflow in matplotlib's transforms.
HUGE = 1e300


def numeric(panel: Panel) -> tuple[list[Layer], dict[str, list[str]]]:
    """The layers in floats, with labels replaced by their positions, and each axis's labels."""
    labels: dict[str, dict[str, int]] = {"x": {}, "y": {}}

    def floats(values: Any, axis: str) -> Floats:
        array = np.atleast_1d(np.asarray(values))
        if array.dtype.kind in "UT":
            return np.array([labels[axis].setdefault(str(v), len(labels[axis])) for v in array], float)
        array = array.astype(float)
        # A value off the scale is as good as infinite.
        log = panel.log_x if axis == "x" else panel.log_y
        below = array <= (0 if log else -HUGE)
        return np.where(below, -np.inf, np.where(array >= HUGE, np.inf, array))

    layers = [
        replace(
            layer,
            x=floats(layer.x, "x"),
            y=floats(layer.y, "y"),
            low=floats(layer.low, "y"),
            high=floats(layer.high, "y"),
        )
        for layer in panel.layers
    ]
    return layers, {axis: list(found) for axis, found in labels.items()}


def finite(values: Any) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)


def draw_layer(axes: Axes, layer: Layer, colour_number: int, rules: int) -> Artist | None:
    """Draws it within the axes' limits, which are already set, and returns its key for the legend."""
    colour = NEUTRAL if colour_number < 0 else COLOURS[colour_number % len(COLOURS)]
    x, y = finite(layer.x), finite(layer.y)
    bottom, top = axes.get_ylim()
    # An open end runs off the plot.
    low, high = (np.nan_to_num(v, nan=np.nan, neginf=bottom, posinf=top) for v in (layer.low, layer.high))
    crowded = len(x) > CROWD
    if not len(y if layer.mark == "hline" else x):
        return None
    match layer.mark:
        case "line" | "dashed":
            dashes = "-" if layer.mark == "line" else DASHES[max(colour_number, 0) % len(DASHES)]
            marker = "o" if len(x) == 1 else ""
            return axes.plot(x, y, ls=dashes, marker=marker, color=colour, lw=0.7 if len(x) > 300 else 1.5)[0]
        case "points":
            if len(low) and len(high):
                ends = np.column_stack(np.broadcast_arrays(low, high, x * np.nan)).ravel()
                width, alpha = (0.5, 0.3) if crowded else (1, 1)
                axes.plot(np.repeat(x, 3), ends, color=colour, lw=width, alpha=alpha, rasterized=crowded)
            return axes.plot(
                x,
                y if len(y) else x * np.nan,
                ls="",
                marker=MARKERS[(colour_number + 1) % len(MARKERS)],
                ms=1.5 if crowded else 3 if len(x) > 60 else 4.5,
                mew=0,
                color=colour,
                rasterized=crowded,
                zorder=3,
            )[0]
        case "band":
            return axes.fill_between(
                x, low, high, color=colour, alpha=0.25, lw=0, rasterized=len(x) > 5 * CROWD
            )
        case "steps":
            heights = np.nan_to_num(layer.y, nan=bottom, neginf=bottom, posinf=top)
            outline = np.concatenate([[max(bottom, 0)], np.repeat(heights, 2), [max(bottom, 0)]])
            return axes.plot(np.repeat(x, 2), outline, color=colour, lw=1.2)[0]
        case "bars":
            return _bars(axes, x, y, colour)
        case "hbars":
            shapes = [
                [(0, at - 0.4), (v, at - 0.4), (v, at + 0.4), (0, at + 0.4)]
                for v, at in zip(x, y, strict=True)
            ]
            bars = PolyCollection(shapes, facecolors=colour, alpha=0.45, lw=0)
            return axes.add_collection(bars, autolim=False)
        case "area":
            # A hole's outline runs the other way round.
            is_start, kept = np.isnan(np.r_[np.nan, x[:-1]]), ~np.isnan(x)
            outlines = Path(np.c_[x, y][kept], np.where(is_start, Path.MOVETO, Path.LINETO)[kept])
            return axes.add_artist(PathPatch(outlines, facecolor=colour, alpha=0.25, lw=0))
        case "vline" | "hline":
            rule, places = (axes.axvline, x) if layer.mark == "vline" else (axes.axhline, y)
            style = RULE_STYLES[rules % len(RULE_STYLES)]
            lines = [rule(place, color=colour, lw=1, ls=style) for place in places[np.isfinite(places)]]
            return lines[0] if lines else None
        case "span":
            start, stop = np.clip(np.asarray(layer.x), *axes.get_xlim())[[0, -1]]
            return axes.axvspan(start, stop, color=colour, alpha=0.13, lw=0) if stop >= start else None
        case "image":
            return _image(axes, x, y, np.reshape(np.asarray(layer.z, float), (len(y), len(x))))


def _image(axes: Axes, x: Floats, y: Floats, z: Floats) -> Artist | None:
    columns, rows = np.isfinite(x), np.isfinite(y)
    if not (columns.any() and rows.any()):
        return None
    across, up = edges(x[columns], axes.get_xscale() == "log"), edges(y[rows], axes.get_yscale() == "log")
    heights = np.ma.masked_array(z, ~(np.abs(z) < HUGE))[np.ix_(rows, columns)]
    return axes.pcolormesh(across, up, heights, cmap=COLOUR_MAP, rasterized=True)


def _bars(axes: Axes, x: Floats, y: Floats, colour: str) -> Artist:
    """As one collection, since a patch for each bar takes a millisecond."""
    half, base = bar_width(x) / 2, max(axes.get_ylim()[0], 0)
    shapes = [
        [(at - half, base), (at - half, height), (at + half, height), (at + half, base)]
        for at, height in zip(x, y, strict=True)
        if np.isfinite(at + height)
    ]
    return axes.add_collection(PolyCollection(shapes, facecolors=colour, alpha=0.7, lw=0), autolim=False)


def bar_width(x: Floats) -> float:
    gaps = np.diff(np.unique(x[np.isfinite(x)]))
    return 0.8 * float(gaps.min()) if len(gaps) else 0.8


def edges(centres: Floats, log: bool) -> Floats:
    """The sides of an image's cells."""
    at = np.log(centres) if log else centres
    padded = np.pad(at, 1, "reflect", reflect_type="odd") if len(at) > 1 else at + np.array([-1, 0, 1])
    sides = (padded[1:] + padded[:-1]) / 2
    return np.asarray(np.exp(sides) if log else sides)
