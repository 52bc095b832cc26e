"""How each mark of a layer is drawn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from inference.arrays import Floats
from inference.records import GUIDES, Layer, Panel
from inference.report import rounding, style

# Past this, marks are small, and pixels in a PDF.
CROWD = 500
# Up to this many bars have their heights written over them.
MOST_WRITTEN = 6
BANDS = ("band", "hatched")
RULE_STYLES = (":", "--", "-.")
# Limits further out overflow in matplotlib's transforms.
HUGE = 1e300


def numeric(panel: Panel) -> tuple[list[Layer], dict[str, list[str]]]:
    """The layers in floats, with labels replaced by their positions, and each axis's labels."""
    labels: dict[str, dict[str, int]] = {"x": {}, "y": {}}
    named = {"x": panel.x_names, "y": panel.y_names}
    ends = {axis: scale_ends(panel, axis) for axis in "xy"}

    def floats(values: Any, axis: str) -> Floats:
        array = np.atleast_1d(np.asarray(values))
        if array.dtype.kind in "UT":
            return np.array([labels[axis].setdefault(str(v), len(labels[axis])) for v in array], float)
        array = array.astype(float)
        # A value off the scale is as good as infinite.
        return np.where(array <= ends[axis][0], -np.inf, np.where(array >= ends[axis][1], np.inf, array))

    layers = [
        replace(
            layer,
            x=floats(layer.x, "x"),
            y=floats(layer.y, "y"),
            low=floats(layer.low, bar_axis(layer)),
            high=floats(layer.high, bar_axis(layer)),
        )
        for layer in panel.layers
    ]
    return layers, {axis: list(named[axis] or found) for axis, found in labels.items()}


def scale_ends(panel: Panel, axis: str) -> tuple[float, float]:
    """A logarithmic axis shows the values above 0 or, if there are none, those below."""
    if not getattr(panel, f"log_{axis}") or getattr(panel, f"{axis}_names"):
        return -HUGE, HUGE
    is_positive = len(getattr(panel, f"{axis}_range")) or np.any(_plotted(panel, axis) > 0)
    return (0, HUGE) if is_positive else (-HUGE, 0)


def _plotted(panel: Panel, axis: str) -> Floats:
    layers = [layer for layer in panel.layers if layer.mark not in GUIDES]
    arrays = [np.ravel(getattr(layer, axis) if len(getattr(layer, axis)) else layer.high) for layer in layers]
    return np.concatenate([[], *(array.astype(float) for array in arrays if array.dtype.kind not in "UT")])


def bar_axis(layer: Layer) -> str:
    """The axis along which `low` and `high` lie."""
    return "x" if layer.mark == "hpoints" else "y"


def finite(values: Any) -> Floats:
    return np.where(np.isfinite(values), values, np.nan)


def draw_layer(axes: Axes, layer: Layer, colour_number: int, rules: int) -> Artist | None:
    """Draws it within the axes' limits, which are already set, and returns its key for the legend."""
    colour = style.colour(colour_number)
    x, y = finite(layer.x), finite(layer.y)
    bottom, top = axes.get_xlim() if bar_axis(layer) == "x" else axes.get_ylim()
    # An open end runs off the plot.
    low, high = (np.nan_to_num(v, nan=np.nan, neginf=bottom, posinf=top) for v in (layer.low, layer.high))
    crowded = len(x) > CROWD
    if not len(y if layer.mark == "hline" else x):
        return None
    match layer.mark:
        case "line" | "dashed":
            dashes = "-" if layer.mark == "line" else style.DASHES[max(colour_number, 0) % len(style.DASHES)]
            marker = "o" if len(x) == 1 else ""
            width = mpl.rcParams["lines.linewidth"] * (0.5 if is_jagged(y) else 1)
            return axes.plot(x, y, ls=dashes, marker=marker, color=colour, lw=width)[0]
        case "points" | "hpoints":
            if len(low) and len(high):
                ends = np.column_stack(np.broadcast_arrays(low, high, x * np.nan)).ravel()
                width, alpha = (0.5, 0.3) if crowded else (0.7, 0.5) if len(x) > 70 else (1, 1)
                across, up = (np.repeat(x, 3), ends) if layer.mark == "points" else (ends, np.repeat(y, 3))
                axes.plot(across, up, ls="-", color=colour, lw=width, alpha=alpha, rasterized=crowded)
            return axes.plot(
                x,
                y if len(y) else x * np.nan,
                ls="",
                marker=style.MARKERS[(colour_number + 1) % len(style.MARKERS)],
                ms=1.5 if crowded else 3 if len(x) > 40 or axes.bbox.width < 2 * axes.figure.dpi else 4,
                mew=0,
                color=colour,
                rasterized=crowded,
                zorder=3,
            )[0]
        case "ticks" | "dashes":
            return axes.plot(
                x, y, ls="", marker="|" if layer.mark == "ticks" else "_", ms=7, mew=1, color=colour
            )[0]
        case "band" | "fill":
            alpha = 0.25 if layer.mark == "band" else 0.55
            return axes.fill_between(
                x, low, high, color=colour, alpha=alpha, lw=0, rasterized=len(x) > 5 * CROWD
            )
        case "hatched":
            return axes.fill_between(x, low, high, fc="none", ec=to_rgba(colour, 0.6), hatch="/////", lw=0)
        case "contour":
            z = np.reshape(np.asarray(layer.z, float), (len(y), len(x)))
            shades = [to_rgba(colour, 0.7 / (1 + 2 * k)) for k in range(len(layer.levels))]
            axes.contourf(x, y, z, [-1, *layer.levels], colors=shades)
            return Patch(facecolor=shades[0])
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
            dashes = RULE_STYLES[rules % len(RULE_STYLES)]
            lines = [rule(place, color=colour, lw=1, ls=dashes) for place in places[np.isfinite(places)]]
            return lines[0] if lines else None
        case "span":
            start, stop = np.clip(np.asarray(layer.x), *axes.get_xlim())[[0, -1]]
            return axes.axvspan(start, stop, color=colour, alpha=0.13, lw=0) if stop >= start else None
        case "image":
            return _image(axes, x, y, np.reshape(np.asarray(layer.z, float), (len(y), len(x))), layer.levels)


def is_jagged(y: Floats) -> bool:
    """Whether it turns so often that a thick line would blot it."""
    steps = np.sign(np.diff(y))
    return bool(np.count_nonzero(steps[1:] * steps[:-1] < 0) > 50)


def _image(axes: Axes, x: Floats, y: Floats, z: Floats, ends: Sequence[float]) -> Artist | None:
    columns, rows = np.isfinite(x), np.isfinite(y)
    if not (columns.any() and rows.any()):
        return None
    across, up = edges(x[columns], axes.get_xscale() == "log"), edges(y[rows], axes.get_yscale() == "log")
    heights = np.ma.masked_array(z, ~(np.abs(z) < HUGE))[np.ix_(rows, columns)]
    scale: dict[str, Any] = {"vmin": ends[0], "vmax": ends[1]} if ends else {}
    scale |= {"cmap": style.DIVERGING} if ends and ends[0] == -ends[1] else {}
    return axes.pcolormesh(across, up, heights, rasterized=True, **scale)


def _bars(axes: Axes, x: Floats, y: Floats, colour: str) -> Artist:
    """As one collection, since a patch for each bar takes a millisecond."""
    half, base = bar_width(x) / 2, max(axes.get_ylim()[0], 0)
    shapes = [
        [(at - half, base), (at - half, height), (at + half, height), (at + half, base)]
        for at, height in zip(x, y, strict=True)
        if np.isfinite(at + height)
    ]
    for at, height in zip(x, y, strict=True) if len(x) <= MOST_WRITTEN else ():
        if np.isfinite(at + height):
            text = rounding.typeset(rounding.brief(float(height), 3))
            axes.annotate(
                text,
                (at, height),
                (0, 1.5),
                textcoords="offset points",
                ha="center",
                va="bottom",
                size="small",
            )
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
