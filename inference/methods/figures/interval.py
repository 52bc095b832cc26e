"""The likelihood profile, and the p-value or CLs against the quantity."""

import math
from collections.abc import Sequence

import numpy as np

from inference.arrays import Floats
from inference.methods.fitting.best import Best
from inference.methods.fitting.uncertainty import uncertainty_of
from inference.methods.frequentist.cls import CLs
from inference.methods.frequentist.inversion import Inversion
from inference.methods.frequentist.profile import Profile
from inference.model.model import Quantity
from inference.records import Figure, Layer, Panel, Row
from inference.study.outputs.kinds import Interval

MOST_PANELS = 6
PROFILE_WORK = 3e7


def interval_figures(
    options: Interval,
    best: Best,
    quantities: Sequence[Quantity],
    inversions: Sequence[Inversion],
    rows: Sequence[Row],
) -> list[Figure]:
    profiles = [inversion.profile for inversion in inversions[:MOST_PANELS]]
    if not inversions:
        profiles = [Profile(best, quantity, uncertainty_of(best)) for quantity in quantities[:MOST_PANELS]]
    panels = [profile_panel(profile, rows) for profile in profiles]
    caption = "Twice the fall in log likelihood from its maximum, with the other parameters refitted. The interval is shaded."
    figures = [Figure("profile", caption, panels, min(len(panels), 2))]
    tested = [
        cls_panel(i, options) if options.method == "cls" else p_panel(i, options)
        for i in inversions[:MOST_PANELS]
    ]
    if shown := [panel for panel in tested if panel is not None]:
        what = (
            "CLs, with the bands expected from the background alone"
            if options.method == "cls"
            else "The p-value of each value tested"
        )
        figures.append(
            Figure("p-value", f"{what}. An end lies where it crosses the line.", shown, min(len(shown), 2))
        )
    return figures


def ends_of(rows: Sequence[Row], name: str) -> list[float]:
    level = max(row.level or 0 for row in rows)
    return [
        row.value
        for row in rows
        if row.of == name
        and row.level == level
        and row.quantity in ("lower", "upper")
        and row.value is not None
    ]


def view_of(profile: Profile, ends: Sequence[float]) -> tuple[float, float]:
    marks = [
        x for x in (*ends, *([] if any(map(math.isinf, ends)) else [profile.estimate])) if math.isfinite(x)
    ] or [profile.estimate]
    margin = 0.25 * (max(marks) - min(marks)) or max(3 * profile.error, 0.0)
    low, high = (
        profile.edges.get(side, limit) for side, limit in zip((-1, 1), profile.family.limits, strict=True)
    )
    return max(min(marks) - margin, low), min(max(marks) + margin, high)


def profile_panel(profile: Profile, rows: Sequence[Row]) -> Panel:
    ends = ends_of(rows, profile.quantity.name)
    low, high = view_of(profile, ends)
    affordable = PROFILE_WORK / profile.maximiser.cost(profile.best.batch)
    grid = np.linspace(low, high, int(np.clip(affordable, 0, 61)))
    if profile.quantity.element is None:
        # A definition may end where no fit has yet gone.
        known = profile.points()
        grid = (
            grid[
                (grid >= known[0][np.isfinite(known[1])].min())
                & (grid <= known[0][np.isfinite(known[1])].max())
            ]
            if len(known[0]) > 1
            else grid
        )
    profile.fits(np.unique(np.round(grid)) if profile.family.is_whole else grid) if len(grid) else None
    x, q = profile.points()
    shown = (x >= low) & (x <= high) & (q < 40)
    spans = (
        ends if len(ends) > 1 else [low, *ends] if any(r.quantity == "upper" for r in rows) else [*ends, high]
    )
    layers = [
        Layer("span", np.clip(spans[i : i + 2], low, high), colour=0) for i in range(0, len(spans) - 1, 2)
    ]
    layers.append(Layer("line", x[shown], q[shown], colour=0))
    return Panel(layers, profile.family.model.label(profile.quantity.name), "-2 ln(likelihood ratio)")


def curve_of(points: dict[float, float]) -> tuple[Floats, Floats]:
    x = np.array(sorted(value for value, log_p in points.items() if log_p > -12))
    return x, np.exp([points[value] for value in x])


def p_panel(inversion: Inversion, options: Interval) -> Panel | None:
    curves = [curve_of(construction.curve) for construction in inversion.constructions.values()]
    if not any(len(x) for x, _ in curves):
        return None
    mark = "points" if any(construction.toys for construction in inversion.constructions.values()) else "line"
    layers = [Layer(mark, x, p, colour=0) for x, p in curves]  # type: ignore[arg-type]
    alphas = [
        (1 - level) / (2 if options.method == "central" and options.side == "both" else 1)
        for level in options.level
    ]
    profile = inversion.profile
    return Panel(
        [*layers, Layer("hline", y=alphas, colour=-1)],
        profile.family.model.label(profile.quantity.name),
        "p-value",
        log_y=True,
    )


def cls_panel(inversion: Inversion, options: Interval) -> Panel | None:
    construction = inversion.constructions[1]
    assert isinstance(construction, CLs)
    tried = [x for x in construction.profile.known if math.isfinite(x) and x > construction.background]
    reach = min(max(1.15 * construction.typical, np.median(tried)), construction.profile.family.limits[1])
    x = np.linspace(construction.background, reach, 25)[1:]
    x = np.unique(np.round(x)) if construction.profile.family.is_whole else x
    curves = {}
    for sigmas in (None, -2, -1, 0, 1, 2):
        construction.for_curve(sigmas)
        if construction.sums:
            x = np.array(sorted(construction.sums))
            curves[sigmas] = np.exp([construction.toy_cls(value, 0)[0] for value in x])
        elif "exact" in inversion.routes and not construction.linear:
            curves[sigmas] = np.exp(construction.log_sums(x))
        else:
            curves[sigmas] = np.exp([construction.log_asymptotic(value) for value in x])
    layers = [
        Layer("band", x, low=curves[-2], high=curves[2], label="expected, 2 sigma", colour=1),
        Layer("band", x, low=curves[-1], high=curves[1], label="expected, 1 sigma", colour=2),
        Layer("dashed", x, curves[0], label="expected", colour=2),
        Layer("line", x, curves[None], label="observed", colour=0),
        Layer("hline", y=[1 - level for level in options.level], colour=-1),
    ]
    return Panel(layers, construction.profile.family.model.label(construction.profile.quantity.name), "CLs")
