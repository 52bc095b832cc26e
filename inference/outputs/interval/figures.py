"""The likelihood profile, and the p-value or CLs against the quantity."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.frequentist.intervals.cls import CLsConstruction
from inference.frequentist.intervals.design import IntervalDesign
from inference.frequentist.intervals.inversion import Inversion
from inference.frequentist.intervals.neyman import SUMS_AT_ONCE, Construction
from inference.frequentist.profiles.profile import Profile
from inference.methods.fitting.best import Best
from inference.methods.fitting.uncertainty import uncertainty_of
from inference.model.model import Quantity
from inference.records import Figure, Layer, Panel, Row

MOST_PANELS = 6
PROFILE_WORK = 3e7
PROFILE = "Twice the fall in log likelihood, with any other parameters refitted. The interval is shaded."
P_VALUE = "The p-value of each value. An end of the interval lies where it crosses the line."
CLS = "CLs, with the bands expected from the background alone. The limit lies where it crosses the line."


def interval_figures(
    design: IntervalDesign,
    best: Best,
    quantities: Sequence[Quantity],
    inversions: Sequence[Inversion],
    rows: Sequence[Row],
) -> list[Figure]:
    profiles, tests = [], []
    for inversion in inversions[:MOST_PANELS]:
        view = view_of(inversion.profile, inversion.found, inversion)
        profiles.append(as_asked(profile_panel(inversion.profile, inversion.found, view), inversion))
        if inversion.constructions:
            panel = cls_panel(inversion) if design.method == "cls" else p_panel(inversion, view)
            tests.append(as_asked(panel, inversion))
    for quantity in [] if inversions else quantities[:MOST_PANELS]:
        # A definition may have no value at the best fit.
        with suppress(OutputFailed):
            profile = Profile(best, quantity, uncertainty_of(best))
            profiles.append(profile_panel(profile, rows, view_of(profile, rows)))
    drawn = (("profile", PROFILE, profiles), ("p-value", CLS if design.method == "cls" else P_VALUE, tests))
    return [Figure(name, caption, panels, min(len(panels), 2)) for name, caption, panels in drawn if panels]


def as_asked(panel: Panel, inversion: Inversion) -> Panel:
    """Against the definition, where a parameter stood in for it."""
    if (mapping := inversion.mapping) is None:
        return panel
    layers = []
    for layer in panel.layers:
        x = mapping(np.asarray(layer.x)) if len(layer.x) else layer.x
        layers.append(replace(layer, x=np.sort(x) if layer.mark == "span" else x))
    return replace(panel, layers=layers, x_label=mapping.definition.name)


def ends_of(rows: Sequence[Row], name: str, quantities: Sequence[str] = ("lower", "upper")) -> list[float]:
    level = max(row.level or 0 for row in rows)
    widest = [row for row in rows if row.of == name and row.level == level and row.quantity in quantities]
    return [row.value for row in widest if row.value is not None]


def view_of(profile: Profile, rows: Sequence[Row], inversion: Inversion | None = None) -> tuple[float, float]:
    ends = ends_of(rows, profile.quantity.name)
    marks = list(filter(math.isfinite, ends))
    if len(marks) == len(ends) or not marks:
        marks.append(profile.estimate)
    margin = 0.25 * float(np.ptp(marks)) or min(3 * profile.error, 3 * abs(marks[0]) or math.inf)
    low, high = (
        profile.edges.get(side, limit) for side, limit in zip((-1, 1), profile.poi.limits, strict=True)
    )
    x, q = profile.points()
    if profile.quantity.element is None and len(reached := x[np.isfinite(q)]) > 1:
        # A definition may end where no fit has yet gone.
        low, high = max(low, reached[0]), min(high, reached[-1])
    if inversion is not None and inversion.mapping is not None:
        # A definition may run off to infinity at the parameter's limit.
        low, high = (low + min(marks)) / 2, (high + max(marks)) / 2
    return max(min(marks) - margin, low), min(max(marks) + margin, high)


def grid_over(profile: Profile, low: float, high: float, points: float) -> Floats:
    grid = np.linspace(low, high, int(points))
    return np.unique(np.round(grid)) if profile.poi.is_integer else grid


def profile_panel(profile: Profile, rows: Sequence[Row], view: tuple[float, float]) -> Panel:
    affordable = PROFILE_WORK / profile.maximiser.cost(profile.best.batch)
    grid = grid_over(profile, *view, min(affordable, 61))
    if len(grid):
        profile.fits(grid)
    x, q = profile.points()
    shown = (x >= view[0]) & (x <= view[1]) & (q < 40)
    lowers, uppers = (ends_of(rows, profile.quantity.name, [end]) for end in ("lower", "upper"))
    spans = zip(lowers or [view[0]], uppers or [view[1]], strict=False) if lowers or uppers else ()
    layers = [Layer("span", np.clip(span, *view), colour=0) for span in spans]
    layers.append(Layer("line", x[shown], q[shown], colour=0))
    return Panel(
        layers, profile.poi.model.label(profile.quantity.name), "\N{MINUS SIGN}2 ln(likelihood ratio)"
    )


def alpha_line(design: IntervalDesign) -> Layer:
    alphas = list(map(design.alpha, design.levels))
    return Layer("hline", y=alphas, label=f"alpha = {alphas[0]:.3g}" * (len(alphas) == 1), colour=-1)


def calibrated_layers(construction: Construction, low: float, high: float) -> Iterator[Layer]:
    profile = construction.test.profile()
    if construction.simulations:
        x, mark = np.array(sorted(construction.simulations)), "toys"
    elif "enumerated" in construction.means:
        most = 12 if profile.quantity.element is None else 200
        x = grid_over(profile, low, high, np.clip(SUMS_AT_ONCE / construction.outcomes, 12, most))
        mark = "exact"
    else:
        x, mark = profile.points()[0], "exact"
    if construction.means and len(x := x[(x >= low) & (x <= high)]):
        yield Layer("points" if mark == "toys" else "line", x, construction.curve(x), label=mark)


def p_panel(inversion: Inversion, view: tuple[float, float]) -> Panel:
    design, profile = inversion.design, inversion.profile
    x, q = profile.points()
    shown = (x >= view[0]) & (x <= view[1])
    if len(design.sides) == 2:
        asymptotic = ndtr(-np.sqrt(q)) * (2 if design.is_unified else 1)
    else:
        signed = profile.signed(x, next(iter(inversion.constructions)))
        asymptotic = ndtr(-np.sign(signed) * np.sqrt(q))
    line = alpha_line(design)
    shown &= asymptotic > 1e-3 * min(line.y)
    layers = [Layer("dashed", x[shown], asymptotic[shown], label="asymptotic", colour=1)]
    middle = float(np.clip(profile.estimate, *view))
    for side, construction in inversion.constructions.items():
        low, high = view if len(design.sides) == 1 else sorted((middle, view[side > 0]))
        for layer in calibrated_layers(construction, low, high) if low < high else ():
            is_named = any(layer.label == other.label for other in layers)
            y = np.where(np.asarray(layer.y) > 1e-3 * min(line.y), layer.y, np.nan)
            layers.append(replace(layer, y=y, label="" if is_named else layer.label, colour=0))
    return Panel([*layers, line], profile.poi.model.label(profile.quantity.name), "p-value", log_y=True)


def cls_panel(inversion: Inversion) -> Panel:
    construction, profile = inversion.constructions[1], inversion.profile
    assert isinstance(construction, CLsConstruction)
    limits = [row.value for row in inversion.found if row.value is not None and math.isfinite(row.value)]
    start, highest = construction.test.limit or 0.0, max(limits, default=construction.test.typical)
    x = grid_over(profile, start, min(start + 1.15 * (highest - start), profile.poi.limits[1]), 33)[1:]
    x = np.array(sorted(construction.simulations)) if construction.simulations else x
    curves = construction.curves(x)
    layers = [
        Layer("band", x, low=curves[-2], high=curves[2], label="expected, 2 sigma", colour=1),
        Layer("band", x, low=curves[-1], high=curves[1], label="expected, 1 sigma", colour=2),
        Layer("dashed", x, curves[0], label="expected", colour=2),
        Layer("line", x, curves[None], label="observed", colour=0),
        alpha_line(inversion.design),
    ]
    return Panel(layers, profile.poi.model.label(profile.quantity.name), "CLs")
