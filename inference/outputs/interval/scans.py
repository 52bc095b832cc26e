"""The curves that an interval's figures show. They take more fits, so are found only on demand."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.fit.global_fit import FitResult
from inference.fit.uncertainty import uncertainty_of
from inference.frequentist.intervals.cls import CLsConstruction
from inference.frequentist.intervals.inversion import Inversion
from inference.frequentist.intervals.neyman import SUMS_AT_ONCE, Construction
from inference.frequentist.profiles.profile import Profile
from inference.likelihood.nll import same
from inference.model.model import Quantity
from inference.outputs.interval.figures import ScanCurves, Series
from inference.records import Row

MOST_PANELS = 6
# In margins of the view.
NEAR_LIMIT = 20
# The profile gets this many points, or as many as this much work pays for.
PROFILE_POINTS, PROFILE_WORK = 61, 3e7


def scans_of(
    best: FitResult, quantities: Sequence[Quantity], inversions: Sequence[Inversion], rows: Sequence[Row]
) -> Iterator[ScanCurves]:
    for inversion in inversions[:MOST_PANELS]:
        scan = profile_scan(inversion.profile, inversion.found, inversion)
        if inversion.constructions and inversion.design.method == "cls":
            scan = replace(scan, cls=cls_curves(inversion))
        elif inversion.constructions:
            scan = replace(scan, p_values=list(p_curves(inversion, scan.view)))
        yield scan
    for quantity in [] if inversions else quantities[:MOST_PANELS]:
        # A definition may have no value at the best fit.
        with suppress(OutputFailed):
            yield profile_scan(Profile(best, quantity, uncertainty_of(best)), rows)


def profile_scan(profile: Profile, rows: Sequence[Row], inversion: Inversion | None = None) -> ScanCurves:
    """The profile likelihood to draw around the interval in `rows`, with further fits if they are cheap."""
    view, name = view_of(profile, rows, inversion), profile.quantity.name
    affordable = PROFILE_WORK / profile.maximiser.cost(profile.best.batch)
    if len(grid := grid_over(profile, *view, min(affordable, PROFILE_POINTS))):
        profile.fits(grid)
    lowers, uppers = (ends_of(rows, name, [end]) for end in ("lower", "upper"))
    pieces = list(zip(lowers or [view[0]], uppers or [view[1]], strict=False)) if lowers or uppers else []
    kind = "interval" if lowers and uppers else "lower limit" if lowers else "upper limit"
    label = f"{100 * max(row.level or 0 for row in rows):.6g}% {kind}"
    scan = ScanCurves(profile.poi.model.label(name), view, without_spikes(profile), pieces, label)
    mapping = inversion and inversion.mapping
    return replace(scan, label=mapping.definition.name, mapping=mapping) if mapping else scan


def without_spikes(profile: Profile) -> Series:
    """A point above both its neighbours may be on a lower branch, so it is refitted from each of theirs."""
    x, q = profile.points()
    if len(peaks := np.flatnonzero((q[1:-1] > q[:-2]) & (q[1:-1] > q[2:])) + 1):
        starts = [profile.fits(x[peaks + side]).theta for side in (-1, 1)]
        fits = profile.maximiser(profile.best.batch, starts, profile.poi.held(x[peaks]), same(len(peaks)))
        q[peaks] = np.fmin(q[peaks], np.maximum(2 * (fits.value - profile.best.value), 0))
    return x, q


def ends_of(rows: Sequence[Row], name: str, quantities: Sequence[str] = ("lower", "upper")) -> list[float]:
    """The ends of a quantity's interval at the highest level."""
    level = max(row.level or 0 for row in rows)
    widest = [row for row in rows if row.of == name and row.level == level and row.quantity in quantities]
    return [row.value for row in widest if row.value is not None]


def view_of(profile: Profile, rows: Sequence[Row], inversion: Inversion | None) -> tuple[float, float]:
    """The range to show: the estimate and the ends, with a margin, within the limits."""
    ends = ends_of(rows, profile.quantity.name)
    marks = list(filter(math.isfinite, ends))
    if len(marks) == len(ends) or not marks:
        marks.append(profile.estimate)
    margin = 0.25 * float(np.ptp(marks)) or min(3 * profile.error, 3 * abs(marks[0]) or math.inf)
    low, high = profile.edges.get(-1, profile.poi.limits[0]), profile.edges.get(1, profile.poi.limits[1])
    if len(ends) == 1:
        # A limit holds all the values up to the parameter's own limit, which is shown if it is near.
        own = low if ends_of(rows, profile.quantity.name, ["upper"]) else high
        marks += [own] * bool(abs(own - ends[0]) < NEAR_LIMIT * margin)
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


def p_curves(inversion: Inversion, view: tuple[float, float]) -> Iterator[tuple[str, Series]]:
    """The asymptotic p-value, and then each side's as it was calibrated."""
    design, profile = inversion.design, inversion.profile
    x, q = profile.points()
    if len(design.sides) == 2:
        asymptotic = ndtr(-np.sqrt(q)) * (2 if design.is_unified else 1)
    else:
        signed = profile.signed(x, next(iter(inversion.constructions)))
        asymptotic = ndtr(-np.sign(signed) * np.sqrt(q))
    yield "asymptotic", (x, asymptotic)
    middle = float(np.clip(profile.estimate, *view))
    for side, construction in inversion.constructions.items():
        low, high = view if len(design.sides) == 1 else sorted((middle, view[side > 0]))
        yield from calibrated_curve(construction, low, high) if low < high else ()


def calibrated_curve(construction: Construction, low: float, high: float) -> Iterator[tuple[str, Series]]:
    profile = construction.test.profile()
    if construction.simulations:
        x, via = np.array(sorted(construction.simulations)), "toys"
    elif "enumerated" in construction.means:
        most = 12 if profile.quantity.element is None else 200
        x = grid_over(profile, low, high, np.clip(SUMS_AT_ONCE / construction.outcomes, 12, most))
        via = "exact"
    else:
        x, via = profile.points()[0], "exact"
    if construction.means and len(x := x[(x >= low) & (x <= high)]):
        yield via, (x, construction.curve(x))


def cls_curves(inversion: Inversion) -> tuple[Floats, Mapping[int | None, Floats]]:
    construction, profile = inversion.constructions[1], inversion.profile
    assert isinstance(construction, CLsConstruction)
    limits = [row.value for row in inversion.found if row.value is not None and math.isfinite(row.value)]
    start, highest = construction.test.limit or 0.0, max(limits, default=construction.test.typical)
    x = grid_over(profile, start, min(start + 1.15 * (highest - start), profile.poi.limits[1]), 33)[1:]
    x = np.array(sorted(construction.simulations)) if construction.simulations else x
    return x, construction.curves(x)
