"""The maxima of one data set's likelihood, in a model with free frequencies."""

import math
from dataclasses import replace
from itertools import combinations

import numpy as np

from inference.arrays import Floats
from inference.fit.local.fitter import Fits
from inference.fit.periodic.phases import fit_across_turns, turn_of, wrapped
from inference.fit.periodic.scan import ALL_PEAKS, FrequencySearch, frequency_searches
from inference.fit.periodic.waveform import sharpness_of
from inference.fit.search.frequencies import Cycles, alias_spacing, grid_of
from inference.fit.search.multistart import FEWEST, Maxima, Multistart
from inference.fit.search.race import FORGOTTEN
from inference.likelihood.nll import same
from inference.model.waves import Phase, waves_and_phases

MOST_ROUNDS = 5
# In log likelihood: fits this close are taken for the same wave, and a round must gain this much.
SAME, GAIN = 1e-4, 1e-2
# Noise alone gains about the logarithm of the grid's points. A gain this much higher is a signal's.
ABOVE_NOISE = 10.0
# Dispersed starts find the maximum among so few cycles.
FEW_CYCLES = 10
# The rounding of the rows alone may favour an alias, so one is taken only if it gains this much.
CLEAR, MOST_IMAGES = 3.0, 256
# A search still finds pulses that are this many times narrower than it was made for.
SHARPER = 1.5


def periodic_maxima(search: Multistart, hints: Floats | None) -> Maxima | None:
    """None if no frequency is free. Each is searched in turn beside the others, until none gains."""
    model, space, batch = search.model, search.space, search.batch
    theta = model.example[: search.fitter.likelihood.size]
    if not (scans := frequency_searches(search.fitter, space, theta, model.data)):
        return None
    elements = scans[0].frequencies

    def afresh(theta: Floats) -> Fits:
        """The other parameters, searched from dispersed starts with the frequencies held."""
        held = replace(search, space=space.holding(elements, theta[elements, None]))
        fits = with_phases_wrapped(held, held.explore(theta[:, None]).fits)
        return fits.pick(np.argsort(fits.value, kind="stable")[:4])

    def released(thetas: Floats) -> Fits:
        return with_phases_wrapped(search, search.fit(thetas, steps=30, wary=False))

    for i, scan in enumerate(scans):
        theta[scan.wave.element] = scan.grid.values[(i + 1) * len(scan.grid.values) // (len(scans) + 2)]
    theta = afresh(theta).theta[:, 0]
    own = search.promising(np.random.default_rng(0), FEWEST)[:, :2]
    is_hinted = not np.isnan(model.start[elements]).all()
    fits = search.fit(own if is_hinted else np.column_stack([theta, theta]), steps=60)
    fits = fits if hints is None else Fits.joined([fits, released(hints)])
    theta = (fits := with_phases_wrapped(search, fits)).best.theta[:, 0]
    for _ in range(MOST_ROUNDS):
        before = fits.value.min()
        for i in range(len(scans)):
            scans = frequency_searches(search.fitter, space, theta, model.data) or scans
            scan = scans[min(i, len(scans) - 1)]
            fits = Fits.joined([fits, scan.maxima(batch, same(1), theta[:, None], space, ALL_PEAKS)[0]])
            theta = fits.best.theta[:, 0]
        scanned = fits.value.min()
        for start in (theta, *(start for scan in scans for start in at_highest_power(scan, search, theta))):
            fits = Fits.joined([fits, released(afresh(start).theta)])
        if len(scans) > 1:
            fits = Fits.joined([fits, released(exchanged(scans, fits.best.theta[:, 0]))])
        theta = fits.best.theta[:, 0]
        if not fits.value.min() < (before if len(scans) > 1 else scanned) - GAIN and not is_sharper(
            scans, theta
        ):
            break
    for scan in scans:
        if (
            images := at_images(scan, search, fits.best.theta)
        ) and images.value.min() < fits.value.min() - CLEAR:
            fits = Fits.joined([fits, images, released(afresh(images.best.theta[:, 0]).theta)])
    fits = without_aliases(fits, scans, 2 * is_hinted)
    doubts = " ".join(filter(None, (doubt_of(scan, search, fits.best) for scan in scans)))
    return Maxima(fits, are_many=True, doubt=doubts, note=" ".join(filter(None, map(note_of, scans))))


def is_sharper(scans: list[FrequencySearch], theta: Floats) -> bool:
    """Whether a fit has narrowed some pulses past what their search could see."""
    return any(
        sharpness_of(scan.wave, scan.model, theta, scan.data, scan.grid) > SHARPER * scan.wave.sharpness
        for scan in scans
        if not scan.is_exact
    )


def at_images(scan: FrequencySearch, search: Multistart, theta: Floats) -> Fits | None:
    """The maxima at the aliases of theta's frequency, which precise data may tell apart after all."""
    wave, space, spacing = scan.wave, search.space, alias_spacing(scan.wave)
    if not spacing or not scan.grid.has_aliases:
        return None
    grid = (
        grid_of(wave, scan.theta, scan.data, space, scan.model.start[wave.element], aliases=True) or scan.grid
    )
    own = Cycles(wave, scan.theta, scan.data)(theta[wave.element])
    misses = (grid.bins * grid.step + np.array([own, -own]) + spacing / 2) % spacing - spacing / 2
    places = np.flatnonzero(np.abs(misses).min(axis=0) <= grid.step / 2)[:MOST_IMAGES].astype(float)
    rows = same(len(places))
    whole = replace(scan, grid=grid)
    return whole.fits_at(search.batch, rows, theta[:, rows], space.among(rows), places) if len(rows) else None


def at_highest_power(scan: FrequencySearch, search: Multistart, theta: Floats) -> list[Floats]:
    """Theta at the periodogram's peak and at half of it, in case the scan had the wave's shape wrong."""
    if scan.is_exact or scan.periodogram is None:
        return []
    place = scan.peaks(scan.power(search.batch, same(1)), 1)[0][0, 0]
    half = np.abs(scan.grid.bins - scan.grid.bins[round(place)] / 2).argmin()
    chosen = np.arange(len(theta)) == scan.wave.element
    return [np.where(chosen, value, theta) for value in scan.grid.at(np.array([place, half]))]


def exchanged(scans: list[FrequencySearch], theta: Floats) -> Floats:
    """Columns: theta with each pair of waves swapped, as the first always takes the strongest."""
    found = []
    for first, second in combinations((scan.wave for scan in scans), 2):
        found.append(swapped := theta.copy())
        phases = ([phase.element for phase in wave.phases] for wave in (first, second))
        for one, other in (
            [[first.element], [second.element]],
            (first.amplitudes, second.amplitudes),
            phases,
        ):
            if len(one) == len(other):
                swapped[one], swapped[other] = theta[other], theta[one]
    return np.column_stack(found)


def without_aliases(fits: Fits, scans: list[FrequencySearch], hinted: int) -> Fits:
    """Equally high fits take the lowest frequency among them, or that of the first `hinted` fits."""
    order = np.flatnonzero(fits.converged & (fits.value < fits.value.min() + FORGOTTEN))
    if not len(order):
        return fits
    values = [fits.theta[scan.wave.element, order] for scan in scans]
    cycles = sum(
        Cycles(scan.wave, scan.theta, scan.data)(own) + 0.1 * (own < 0)
        for scan, own in zip(scans, values, strict=True)
    )
    ranks = np.where(np.abs(fits.value[order] - fits.value[order, None]) < SAME, cycles, np.inf)
    leaders = np.where(np.isfinite(ranks) & (order < hinted), -1.0, ranks).argmin(axis=1)
    moved = np.abs(cycles - np.asarray(cycles)[leaders]) > 0.05
    fits.put(order[moved], fits.pick(order[leaders[moved]]))
    return fits


def with_phases_wrapped(search: Multistart, fits: Fits) -> Fits:
    """Each phase that repeats is brought into one turn. Far outside it, rounding makes maxima of its own."""
    model, space = search.model, search.space

    def repeats(phase: Phase) -> bool:
        pair = wrapped([phase], model, fits.theta[:, [fits.value.argmin()] * 2], model.data, space)
        pair[phase.element, 1] += turn_of(phase, model, pair, model.data, space)[1][1]
        return bool(np.ptp(search.values(pair)) < SAME)

    for whole in waves_and_phases(model, model.example, model.data)[1]:
        # A tangent or a squared sine repeats in half a turn.
        turns = (replace(whole, turn=math.pi), whole) if space.free[whole.element] else ()
        if (phase := next(filter(repeats, turns), None)) is None:
            continue
        thetas = wrapped([phase], model, fits.theta, model.data, space)
        if len(moved := np.flatnonzero((thetas != fits.theta).any(axis=0) & np.isfinite(fits.value))):
            again = fit_across_turns(
                search.fitter,
                [phase],
                model.data,
                search.batch,
                thetas[:, moved],
                space,
                same(len(moved)),
                20,
            )
            fits.put(moved, again)
    return fits


def with_usual_signs(search: Multistart, fits: Fits) -> tuple[Fits, str]:
    """Amplitudes are positive, or like their `start`, where half a turn of the phase makes up for it."""
    model, space, notes = search.model, search.space, []
    phases = waves_and_phases(model, fits.best.theta[:, 0], model.data)[1]
    for amplitudes in dict.fromkeys(tuple(phase.amplitudes) for phase in phases if len(phase.amplitudes)):
        own, first = [phase for phase in phases if tuple(phase.amplitudes) == amplitudes], amplitudes[0]
        mirror = fits.theta.copy()
        mirror[list(amplitudes)] *= -1
        for phase in own:
            mirror[phase.element] += turn_of(phase, model, mirror, model.data, space)[1] / 2
        mirror = wrapped(own, model, mirror, model.data, space)
        is_same = np.abs(search.values(mirror) - search.values(fits.theta)) < SAME
        if space.lower[first, 0] < 0 < space.upper[first, 0] and is_same[fits.value.argmin()]:
            is_wanted = is_same & ((mirror[first] > 0) != (model.start[first] < 0))
            fits.theta[:, is_wanted] = mirror[:, is_wanted]
            size, angle = (model.layout.names[element] for element in (first, own[0].element))
            notes.append(f"The other sign of `{size}`, with `{angle}` half a turn on, is the same wave.")
    return fits, " ".join(notes)


def doubt_of(scan: FrequencySearch, search: Multistart, best: Fits) -> str:
    grid, name = scan.grid, search.model.layout.names[scan.wave.element]
    if not scan.is_exhaustive(search.space) and len(grid.values) * grid.step > FEW_CYCLES:
        return f"A full grid over `{name}` is too large, so there may be a higher maximum: narrow its limits."
    if not grid.is_open:
        return ""
    gain = replace(scan, theta=best.theta[:, 0]).floor(search.space) - best.value[0]
    if gain > math.log(len(grid.values)) + ABOVE_NOISE:
        return ""
    return (
        f"No wave stands out from the noise for `{name}` from {grid.values.min():.3g} to "
        f"{grid.values.max():.3g}, and higher frequencies were not searched: give it a `min` and a `max`."
    )


def note_of(scan: FrequencySearch) -> str:
    name = scan.model.layout.names[scan.wave.element]
    if not scan.grid.has_aliases:
        return ""
    chosen = (
        "of equal ones, the lowest frequency is given"
        if math.isnan(scan.model.start[scan.wave.element])
        else "its `start` picks one"
    )
    return f"The rows are evenly spaced, so `{name}` has aliases: {chosen}."
