"""The limits, ticks and labels of one panel."""

import math
import re
from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator, ScalarFormatter

from inference.arrays import Floats
from inference.records import Layer, Panel
from inference.report import rounding
from inference.report.marks import bar_axis, bar_width, edges, finite
from inference.report.outputs import printable
from inference.report.style import is_mathematics, text_scale

# Characters, under a panel and beside it.
LONGEST_TICK = {"x": 26, "y": 48}
# Inches.
TICK_CHARACTER = 0.07
TICK_SPACING = 0.62
MARGIN = 0.04
# A logarithmic axis follows a band to this factor past the points, which holds a limit's expected band.
BAND_REACH = 4
# The marks that stand on 0, and those that fill an axis from end to end.
GROUNDED = ("bars", "steps", "fill")
TIGHT = {"x": ("image", "contour", "fill"), "y": ("image", "contour")}


class Decimals(ScalarFormatter):
    """Writes an axis's common factor as a power of ten, and its offset as a plain number."""

    def get_offset(self) -> str:
        factor = re.match(r"1(e.\d*)", super().get_offset().replace(rounding.MINUS, "-"))
        scale = rounding.typeset(factor[1]) if factor else ""
        sign = "+" if self.offset > 0 else ""
        shift = sign + rounding.brief(float(self.offset), 15) if self.offset else ""
        return f"{scale} {rounding.typeset(shift)}".strip()


def frame(axes: Axes, panel: Panel, layers: Sequence[Layer], labels: dict[str, list[str]]) -> None:
    """Sets each axis's scale, limits and ticks. `labels` has the categories of an axis that shows text."""
    width, height = (pixels / axes.figure.dpi for pixels in axes.bbox.size)
    for name, axis, length, log, ends in (
        ("x", axes.xaxis, width, panel.log_x, panel.x_range),
        ("y", axes.yaxis, height, panel.log_y, panel.y_range),
    ):
        log = log and not labels[name]
        values = _extent(layers, name, log, panel.x_range)
        low, high = _limits(values, log, tight=any(layer.mark in TIGHT[name] for layer in layers))
        grounded = name == "y" and not log and any(layer.mark in GROUNDED for layer in layers)
        if grounded and values.size and values.min() == 0:
            low = 0.0
        if labels[name]:
            low, high = -0.5, len(labels[name]) - 0.5
        if len(ends):
            low, high = ends[0] if ends[0] > 0 or not log else min(low, ends[1] / 10), ends[1]
        if log:
            axes.set(**{f"{name}scale": "log"})
        axes.set(**{f"{name}lim": (low, high)})
        ticks = max(
            3, min(7, round(length / text_scale() / (TICK_SPACING if name == "x" else 0.7 * TICK_SPACING)))
        )
        if labels[name]:
            _label_ticks(axis, labels[name], length, slanted=name == "x" and is_slanted(labels[name], length))
        elif log:
            _log_ticks(axis, low, high, ticks)
        else:
            whole = bool(values.size and np.all(values == np.round(values)) and high - low > 2)
            axis.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=3))
            axis.set_major_formatter(formatter := Decimals())
            # Under a panel there is room for a Julian date.
            formatter.set_powerlimits((-4, 7 if name == "x" and length > 4 else 5))


def _extent(layers: Sequence[Layer], name: str, log: bool, x_range: Sequence[float]) -> Floats:
    """The finite values that an axis must show. Those of y are the ones within any range of x."""
    parts, has_points = [np.empty(0)], any(layer.mark == "points" for layer in layers)
    bands = [np.empty(0)]
    for layer in layers:
        centres = finite(layer.x if name == "x" else layer.y)
        if not len(centres) and name == "x":
            continue
        own = [centres, finite(layer.low), finite(layer.high)] if name == bar_axis(layer) else [centres]
        if name == "y" and len(x_range) and layer.mark not in TIGHT["y"]:
            x = np.asarray(layer.x)
            own = [v[(x >= x_range[0]) & (x <= x_range[1])] if len(v) == len(x) else v for v in own]
        # On a logarithmic axis, the tails of components and of bands may run off the plot.
        is_minor = log and name == "y" and (layer.mark == "fill" or (layer.mark == "band" and has_points))
        parts += [] if is_minor else own
        bands += own if is_minor and layer.mark == "band" else []
        if layer.mark == "image" and np.isfinite(centres).any():
            parts.append(edges(centres[np.isfinite(centres)], log))
        elif layer.mark == "bars" and name == "x" and not log:
            parts += [centres - bar_width(centres) / 2, centres + bar_width(centres) / 2]
        elif layer.mark in GROUNDED and name == "y" and not log:
            parts.append(np.zeros(1))
    values = np.concatenate(parts)
    values, tails = values[np.isfinite(values)], np.concatenate(bands)
    if not (log and name == "y" and values.size):
        return values
    tails = tails[(tails >= values.min() / BAND_REACH) & (tails <= values.max() * BAND_REACH)]
    # Over less than a decade, the top of a stack would hide how large its lower parts are.
    floor = [values.max() / 10] if any(layer.mark == "fill" for layer in layers) else []
    return np.concatenate([values, tails, floor])


def _limits(values: Floats, log: bool, tight: bool) -> tuple[float, float]:
    if not values.size:
        return (1.0, 10.0) if log else (0.0, 1.0)
    low, high = (math.log10(v) if log else float(v) for v in (values.min(), values.max()))
    margin = 0.0 if tight else MARGIN * (high - low)
    if high - low <= 1e-13 * abs(high):
        margin = 0.5 if log or not high else 0.1 * abs(high)
    low, high = low - margin, high + margin
    return (10 ** max(low, -307), 10 ** min(high, 307)) if log else (low, high)


def _log_ticks(axis: Axis, low: float, high: float, count: int) -> None:
    """In plain text: matplotlib's own labels need its slow mathematics parser."""
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    step = max(1, math.ceil((last - first) / (count + 1)))
    powers = range(first - first % step, last + 1, step)
    for multiples in ((1,), (1, 2, 5), range(1, 10)):
        ticks = [tick for p in powers for m in multiples if low <= (tick := float(f"{m}e{p}")) <= high]
        if len(ticks) >= 3 or step > 1:
            break
    axis.set_major_locator(FixedLocator(ticks) if len(ticks) > 1 else MaxNLocator(3))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: _log_label(value, powers_only=last - first > 4)))


def _log_label(value: float, powers_only: bool) -> str:
    mantissa, _, exponent = f"{value:.5e}".partition("e")
    if float(mantissa) == 1 and (powers_only or not -3 <= int(exponent) <= 4):
        return "10" + str(int(exponent)).translate(rounding.SUPERSCRIPTS)
    return rounding.typeset(rounding.brief(value))


def tick_length(labels: Sequence[str], axis: str = "x") -> float:
    """Inches that the longest takes."""
    return TICK_CHARACTER * text_scale() * min(max(map(len, labels), default=0), longest_tick(axis))


def longest_tick(axis: str) -> int:
    return min(
        LONGEST_TICK[axis], int(0.53 * mpl.rcParams["figure.figsize"][0] / TICK_CHARACTER / text_scale())
    )


def shortened(text: str, length: int) -> str:
    """Cut in the middle, since names often differ only at their ends. Mathematics stays whole."""
    text = printable(text)
    is_whole = len(text) <= length or is_mathematics(text)
    return text if is_whole else f"{text[: length // 2]}…{text[len(text) - (length - 1) // 2 :]}"


def is_slanted(labels: Sequence[str], width: float) -> bool:
    return len(labels) * (1.15 * tick_length(labels) + 0.02) > width


def is_dense(labels: Sequence[str], width: float) -> bool:
    """Whether even slanted labels would touch."""
    return len(labels) * 0.17 * text_scale() > width


def _label_ticks(axis: Axis, labels: Sequence[str], length: float, slanted: bool) -> None:
    is_level = axis is axis.axes.xaxis and not slanted
    step = 1 if is_level else math.ceil(len(labels) * 0.115 * text_scale() / length)
    texts = [
        shortened(label, longest_tick("x" if axis is axis.axes.xaxis else "y")) for label in labels[::step]
    ]
    axis.set_ticks(range(0, len(labels), step), texts)
    if slanted:
        for text in axis.get_ticklabels():
            text.set(
                rotation=90 if is_dense(labels, length) else 45,
                ha="right",
                va="center",
                rotation_mode="anchor",
            )
