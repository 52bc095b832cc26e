"""The usual plots of a search: the limit with its expected band along one path, and contours over two."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import cycle

import numpy as np

from inference.arrays import Floats
from inference.records import NEUTRAL, Figure, Layer, Panel
from inference.report import rounding
from inference.report.exclusion import CURVES, Exclusion, contour_warning
from inference.report.outputs import listed
from inference.verdicts import GRAVITY

MOST_PANELS = 6
# The customary yellow and green, with each band's lower and upper curve.
BANDS = {
    "expected ± 2 sd": (4, "expected_m2", "expected_p2"),
    "expected ± 1 sd": (2, "expected_m1", "expected_p1"),
}
# A CLs further under alpha than this factor runs off the plot.
DEPTH = 1e-4
# For points whose status is not `ok`: colours, and so markers, that nothing else in the plot has.
FLAG_COLOURS = (0, 6, 3, 5)


def exclusion_figures(found: Sequence[Exclusion], label_of: Callable[[str], str]) -> list[Figure]:
    if not found:
        return []
    levels = listed([rounding.level(level) for level in sorted({one.level for one in found})])
    caption = (
        f"Where the signal is excluded at {levels} confidence, and what the background alone would give."
    )
    caption += " Ends and contours are interpolated between the points of the sweep."
    caption += contour_warning(found[:MOST_PANELS])
    caption += " The other settings are tabulated." * (len(found) > MOST_PANELS)
    panels = [band_panel(one) if len(one.axes) == 1 else contour_panel(one) for one in found[:MOST_PANELS]]
    panels = [replace(p, x_label=label_of(p.x_label), y_label=label_of(p.y_label)) for p in panels]
    return [Figure("exclusion", caption, panels, min(len(panels), 2))]


def band_panel(one: Exclusion) -> Panel:
    def values(curve: str) -> Floats:
        found = one.values(curve)
        return found if one.is_limit else np.maximum(found, DEPTH * one.threshold)

    (x,), (axis,) = one.places, one.axes
    rule = one.signal if one.is_limit else f"CLs = {one.threshold:.3g}"
    layers = [
        *(
            Layer("span", each.ends, label="excluded", colour=0)
            for each in one.ranges()
            if each.curve == "observed"
        ),
        *(
            Layer("band", x, low=values(low), high=values(high), label=label, colour=colour)
            for label, (colour, low, high) in BANDS.items()
        ),
        Layer("hline", y=[one.threshold], label=rule, colour=1),
        Layer("dashed", x, values("expected"), label="expected", colour=NEUTRAL),
        Layer("line", x, values("observed"), label="observed", colour=NEUTRAL),
        Layer("points", x, values("observed"), colour=NEUTRAL),
    ]
    return Panel(layers, axis.name, one.label, one.name, log_x=axis.log, log_y=True)


def contour_panel(one: Exclusion) -> Panel:
    def joined(pieces: Sequence[Floats]) -> Floats:
        return np.vstack([np.empty((0, 2)), *(np.vstack([piece, [np.nan] * 2]) for piece in pieces)]).T

    layers = []
    for label, (colour, outer, inner) in BANDS.items():
        holes = [outline[::-1] for outline in one.outlines(inner, is_filled=True)]
        x, y = joined([*one.outlines(outer, is_filled=True), *holes])
        layers.append(Layer("area", x, y, label=label, colour=colour))
    for mark, curve, colour in (("dashed", "expected", NEUTRAL), ("line", "observed", 1)):
        x, y = joined(one.outlines(curve))
        layers.append(Layer(mark, x, y, label=curve, colour=colour))  # type: ignore[arg-type]
    values = one.values("observed")
    gravest = [max(own, key=GRAVITY.index) for own in zip(*map(one.statuses, CURVES), strict=True)]
    kinds = np.where(
        np.equal(gravest, "ok"), np.where(values <= one.threshold, "excluded", "not excluded"), gravest
    )
    flags = dict(zip(sorted(set(gravest) - {"ok"}, key=GRAVITY.index), cycle(FLAG_COLOURS)))
    for kind, colour in {"excluded": 1, "not excluded": NEUTRAL, **flags}.items():
        x, y = one.places[:, kinds == kind]
        layers.append(Layer("points", x, y, label=kind.replace("_", " "), colour=colour))
    across, up = one.axes
    return Panel(layers, across.name, up.name, one.name, across.log, up.log)
