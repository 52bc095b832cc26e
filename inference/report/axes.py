"""The limits, ticks and labels of one panel."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator, ScalarFormatter

from inference.arrays import Floats
from inference.records import Layer, Panel
from inference.report import rounding
from inference.report.marks import BANDS, bar_axis, bar_width, edges, finite
from inference.report.outputs import printable
from inference.report.style import FONT_SIZE, figure_width, is_mathematics, text_scale

# Characters, under a panel and beside it.
LONGEST_TICK = {"x": 26, "y": 48}
# Inches.
TICK_CHARACTER = 0.07
TICK_SPACING = 0.5
# Numbers outside these powers of ten get a common factor.
PLAIN_POWERS = (-4, 5)
# Matplotlib takes an offset from ticks that share four digits, which needs a span under this share of them.
OFFSET_BELOW = 2e-3
# Inches from one name to the next, and the share of their size to which crowded names may shrink.
NAME_PITCH, SMALLEST_NAMES = 0.115, 0.8
MARGIN = 0.04
STEPS = (1, 2, 5, 10)
# Characters by which a tick's label may pass the end of its axis, and the same where a neighbour is close.
OVERHANG, CLOSE_OVERHANG = 2.0, 0.3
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


class Spaced(MaxNLocator):
    """Round ticks, thinned until their labels have room."""

    def __init__(self, axis: Axis, most: int, whole: bool, length: float, overhang: float) -> None:
        """The axis has that `length`, and a label may reach that far past its ends, both in characters."""
        super().__init__(most, steps=STEPS, integer=whole, min_n_ticks=3 - whole)
        self.most, self.length, self.overhang = most, length, overhang
        self.formatter, self.is_level = axis.get_major_formatter(), axis is axis.axes.xaxis

    def tick_values(self, vmin: float, vmax: float) -> Any:
        for count in (self.most, 2 * self.most):
            self.set_params(nbins=count)
            if len(ticks := self.thinned(np.asarray(super().tick_values(vmin, vmax)), vmin, vmax)) > 1:
                break
        return ticks

    def thinned(self, ticks: Floats, vmin: float, vmax: float) -> Floats:
        step, places = ticks[1] - ticks[0], (ticks - vmin) / (vmax - vmin) * self.length
        shown = [tick for tick in ticks if self.is_level and vmin <= tick <= vmax]
        size = max(map(len, self.formatter.format_ticks(shown)), default=1)
        ticks = ticks[np.minimum(places, self.length - places) >= max(size / 2 - self.overhang, -1e-6)]
        stride = math.ceil((size + 0.8) / (places[1] - places[0]))
        roundest = ticks[np.round(ticks / step) % stride == 0]
        return roundest if len(roundest) > 1 else ticks[::stride]


def frame(
    axes: Axes, panel: Panel, layers: Sequence[Layer], labels: dict[str, list[str]], is_close: bool
) -> None:
    """Sets each axis's scale, limits and ticks. `labels` has the categories of an axis that shows text."""
    width, height = (pixels / axes.figure.dpi for pixels in axes.bbox.size)
    for name, axis, length, log, ends in (
        ("x", axes.xaxis, width, panel.log_x, panel.x_range),
        ("y", axes.yaxis, height, panel.log_y, panel.y_range),
    ):
        log = log and not labels[name]
        values = _extent(layers, name, log, panel.x_range)
        is_mirrored = log and not len(ends) and bool(np.any(values < 0))
        tight = any(layer.mark in TIGHT[name] for layer in layers)
        low, high = _limits(-values if is_mirrored else values, log, tight)
        grounded = name == "y" and not log and any(layer.mark in GROUNDED for layer in layers)
        if grounded and values.size and values.min() == 0:
            low = 0.0
        if labels[name]:
            low, high = -0.5, len(labels[name]) - 0.5
        if len(ends):
            low, high = ends[0] if ends[0] > 0 or not log else min(low, ends[1] / 10), ends[1]
        if log:
            scale = {"value": "symlog", "linthresh": low} if is_mirrored else {"value": "log"}
            getattr(axes, f"set_{name}scale")(**scale)
        axes.set(**{f"{name}lim": (-high, -low) if is_mirrored else (low, high)})
        ticks = max(
            3, min(7, round(length / text_scale() / (TICK_SPACING if name == "x" else 0.7 * TICK_SPACING)))
        )
        if labels[name]:
            _label_ticks(axis, labels[name], length, slanted=name == "x" and is_slanted(labels[name], length))
        elif log:
            _log_ticks(axis, low, high, ticks, -1 if is_mirrored else 1)
        else:
            cells = [getattr(layer, name) for layer in layers if layer.mark == "image"]
            shown = np.concatenate(cells) if cells else values
            whole = bool(shown.size and np.all(shown == np.round(shown)) and (high - low > 2 or cells))
            overhang = CLOSE_OVERHANG if is_close and name == "x" else OVERHANG
            axis.set_major_formatter(formatter := Decimals())
            # Under a panel there is room for a Julian date.
            formatter.set_powerlimits((PLAIN_POWERS[0], 7) if name == "x" and length > 3 else PLAIN_POWERS)
            axis.set_major_locator(
                Spaced(axis, ticks, whole, length / TICK_CHARACTER / text_scale(), overhang)
            )


def may_have_factor(panel: Panel, layers: Sequence[Layer]) -> bool:
    """Whether the ticks of x may share a factor or an offset, which takes a line under them."""
    values = np.asarray(panel.x_range) if len(panel.x_range) else _extent(layers, "x", False, ())
    if panel.log_x or not (size := np.abs(values).max(initial=0)):
        return False
    is_plain = PLAIN_POWERS[0] + 1 <= math.log10(size) < PLAIN_POWERS[1] - MARGIN
    return bool(not is_plain or 0 < np.ptp(values) < OFFSET_BELOW * size)


def has_factor(axis: Axis) -> bool:
    (formatter := axis.get_major_formatter()).set_locs(axis.get_majorticklocs().tolist())
    return bool(formatter.get_offset())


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
        is_minor = log and name == "y" and (layer.mark == "fill" or (layer.mark in BANDS and has_points))
        parts += [] if is_minor else own
        bands += own if is_minor and layer.mark in BANDS else []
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


def _log_ticks(axis: Axis, low: float, high: float, count: int, sign: int) -> None:
    """In plain text: matplotlib's own labels need its slow mathematics parser."""
    first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
    step = max(1, math.ceil((last - first) / (count + 1)))
    powers = range(first - first % step, last + 1, step)
    for multiples in ((1,), (1, 2, 5), range(1, 10)):
        ticks = [tick for p in powers for m in multiples if low <= (tick := float(f"{m}e{p}")) <= high]
        if len(ticks) >= 3 or step > 1:
            break
    axis.set_major_locator(
        FixedLocator([sign * tick for tick in ticks]) if len(ticks) > 1 else MaxNLocator(3)
    )
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: _log_label(value, powers_only=last - first > 4)))


def _log_label(value: float, powers_only: bool) -> str:
    mantissa, _, exponent = f"{value:.5e}".partition("e")
    if abs(float(mantissa)) == 1 and (powers_only or not -3 <= int(exponent) <= 4):
        return rounding.MINUS * int(value < 0) + "10" + str(int(exponent)).translate(rounding.SUPERSCRIPTS)
    return rounding.typeset(rounding.brief(value))


def tick_length(labels: Sequence[str], axis: str = "x") -> float:
    """Inches that the longest takes."""
    return TICK_CHARACTER * text_scale() * min(max(map(len, labels), default=0), longest_tick(axis))


def longest_tick(axis: str) -> int:
    return min(LONGEST_TICK[axis], int(0.53 * figure_width() / TICK_CHARACTER))


def shortened(texts: Sequence[str], length: int) -> list[str]:
    """Cut as near the middle as keeps them apart. Mathematics stays whole."""
    texts = list(map(printable, texts))
    long = {text for text in texts if len(text) > length and not is_mathematics(text)}

    def cut(text: str, head: int) -> str:
        return f"{text[:head]}…{text[len(text) + 1 - length + head :]}"

    head = max(range(length), key=lambda n: (len({cut(text, n) for text in long}), -abs(n - length // 2)))
    return [cut(text, head) if text in long else text for text in texts]


def is_slanted(labels: Sequence[str], width: float) -> bool:
    return len(labels) * (1.15 * tick_length(labels) + 0.02) > width


def is_dense(labels: Sequence[str], width: float) -> bool:
    """Whether even slanted labels would touch."""
    return len(labels) * 0.19 * text_scale() > width


def _label_ticks(axis: Axis, labels: Sequence[str], length: float, slanted: bool) -> None:
    is_level = axis is axis.axes.xaxis and not slanted
    room = math.inf if is_level else length / (len(labels) * NAME_PITCH * text_scale())
    step = 1 if room >= SMALLEST_NAMES else math.ceil(1 / room)
    texts = shortened(labels[::step], longest_tick("x" if axis is axis.axes.xaxis else "y"))
    axis.set_ticks(range(0, len(labels), step), texts)
    if SMALLEST_NAMES <= room < 1:
        axis.set_tick_params(labelsize=room * (FONT_SIZE - 1) * text_scale())
    if slanted:
        for text in axis.get_ticklabels():
            text.set(
                rotation=90 if is_dense(labels, length) else 45,
                ha="right",
                va="center",
                rotation_mode="anchor",
            )
