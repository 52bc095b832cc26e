"""The likelihood profile, and the p-value or CLs against the quantity."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Floats
from inference.records import NEUTRAL, Figure, Layer, Panel, in_grid

PROFILE = "Twice the fall in log likelihood, with any other parameters refitted."
P_VALUE = "The p-value of each value. An end of the interval lies where it crosses the line."
CLS = "CLs, with the bands expected from the background alone. The limit lies where it crosses the line."
Series = tuple[Floats, Floats]


@dataclass(frozen=True)
class ScanCurves:
    """Curves against one quantity, each as x and y."""

    label: str
    view: tuple[float, float]
    profile: Series
    pieces: Sequence[tuple[float, float]]
    # What those are, with their level.
    piece_label: str
    # Each with its `via`, the asymptotic one first.
    p_values: Sequence[tuple[str, Series]] = ()
    # The observed CLs is under None, and the expected ones under their number of sigmas.
    cls: tuple[Floats, Mapping[int | None, Floats]] | None = None
    # From x to the definition asked for, where a parameter stood in for it.
    mapping: Callable[[Floats], Floats] = np.asarray


def interval_figures(scans: Sequence[ScanCurves], alphas: Sequence[float]) -> list[Figure]:
    alpha = Layer("hline", y=alphas, label=f"alpha = {', '.join(f'{a:.3g}' for a in alphas)}", colour=NEUTRAL)
    return [
        *in_grid("profile", PROFILE, list(map(profile_panel, scans))),
        *in_grid("p-value", P_VALUE, [p_panel(scan, alpha) for scan in scans if scan.p_values]),
        *in_grid("p-value", CLS, [cls_panel(scan, *scan.cls, alpha) for scan in scans if scan.cls]),
    ]


def profile_panel(scan: ScanCurves) -> Panel:
    x, q = scan.profile
    shown = (x >= scan.view[0]) & (x <= scan.view[1]) & (q < 40)
    layers = [
        Layer("span", np.sort(scan.mapping(np.clip(p, *scan.view))), label=scan.piece_label, colour=0)
        for p in scan.pieces
    ]
    layers.append(Layer("line", scan.mapping(x[shown]), q[shown], colour=0))
    return Panel(layers, scan.label, "\N{MINUS SIGN}2 ln(likelihood ratio)")


def p_panel(scan: ScanCurves, alpha: Layer) -> Panel:
    (_, (x, p)), *calibrated = scan.p_values
    floor = 1e-3 * min(alpha.y)
    shown = (x >= scan.view[0]) & (x <= scan.view[1]) & (p > floor)
    layers = [Layer("dashed", scan.mapping(x[shown]), p[shown], label="asymptotic", colour=1)]
    for via, (x, p) in calibrated:
        label = "" if any(via == layer.label for layer in layers) else via
        x, p = scan.mapping(x), np.where(p > floor, p, np.nan)
        layers.append(Layer("points" if via == "toys" else "line", x, p, label=label, colour=0))
    return Panel([*layers, alpha], scan.label, "p-value", log_y=True)


def cls_panel(scan: ScanCurves, x: Floats, curves: Mapping[int | None, Floats], alpha: Layer) -> Panel:
    x = scan.mapping(x)
    layers = [
        Layer("band", x, low=curves[-2], high=curves[2], label="expected ± 2 sd", colour=4),
        Layer("band", x, low=curves[-1], high=curves[1], label="expected ± 1 sd", colour=2),
        Layer("dashed", x, curves[0], label="expected", colour=NEUTRAL),
        Layer("line", x, curves[None], label="observed", colour=NEUTRAL),
    ]
    return Panel([*layers, replace(alpha, colour=1)], scan.label, "CLs")
