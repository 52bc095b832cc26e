"""Where a posterior has many narrow modes, the global search of the fits says where to look for them."""

from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.bayes.search import TOO_MANY_MODES, ModeSearch, first_scales, from_priors
from inference.bayes.target import NUMBERS_PER_SECOND, Target
from inference.errors import OutputFailed
from inference.fit.global_fit import FitResult, best_fit, fitter_at
from inference.fit.local.fitter import Space
from inference.fit.maximiser import Maximiser
from inference.fit.periodic.phases import turn_of
from inference.fit.periodic.scan import FrequencySearch, frequency_searches
from inference.likelihood.nll import same
from inference.model.simulate import Batch, rows_of
from inference.model.waves import terms_of, waves_and_phases
from inference.numerics.integration.modes import MOST_MODES, NEGLIGIBLE, Peaks, find_modes, guessed
from inference.verdicts import Verdict

# Modes are scattered if this many gaps between them are over so many widths.
FEWEST_GAPS, APART = 2, 5.0
# Over so few widths, the thousand points that were screened already lie in every mode.
SCREENED = 100
DRAWS = 2000
# A clear signal may lie in a prior's tail, so the range of its draws is stretched this many times.
STRETCH = 3.0
# A peak that is left out may be this much above the rest, in log likelihood, and still be met by sampling.
SHALLOW = 7.0
# And it may be this much below the highest, where a hundred like it hold under a hundredth of the mass.
WEIGHTLESS = 9.5
# What the fits' search costs a small model, which matters where each toy has one.
SEARCH_WORK = 0.15 * NUMBERS_PER_SECOND


def seeded_by_fit(target: Target, found: ModeSearch, rng: np.random.Generator) -> ModeSearch:
    """With the modes near the likelihood's maxima, if a frequency varies or the modes found are scattered."""
    model, size, varies = target.model, target.model.layout.ordinary, target.prior.varies
    theta = target.thetas(found.peaks.x[:1])[0]
    waves = [w.element for w in waves_and_phases(model, theta, model.data)[0] if varies[w.element]]
    if not target.parts.lines or not (waves or is_scattered(target, found.peaks)):
        return found
    lower, upper = support_of(target, theta)
    target.meter.spent += SEARCH_WORK
    try:
        best = best_fit(replace(model, lower=lower, upper=upper), hints=theta[:size, None], for_toys=False)
    except OutputFailed:
        # A likelihood without a maximum may still have a posterior, whose priors tame it.
        return replace(found, verdict=TOO_MANY_MODES) if waves else found
    if waves:
        thetas, is_complete = every_peak(best, waves, likely_range(target, theta, lower, upper, rng))
        verdict = Verdict() if is_complete else TOO_MANY_MODES
    else:
        thetas, verdict = best.modes.theta, TOO_MANY_MODES if best.is_doubtful else found.verdict
    whole = np.tile(theta, (thetas.shape[1], 1))
    whole[:, :size] = np.where(best.space.free, thetas.T, theta[:size])
    x = target.inwards(whole)
    x = x[np.isfinite(x).all(axis=1)]
    x = x[np.argsort(-target.density(x)[0], kind="stable")[: 2 * MOST_MODES]]
    # A position is known far better than its size says, and the first steps must keep to its peak.
    starts = found.peaks.dense().joined(guessed(x, 1e-2 * first_scales(target, x)))
    return replace(found, peaks=find_modes(target.density, starts), verdict=verdict)


def support_of(target: Target, theta: Floats) -> tuple[Floats, Floats]:
    """The limits of each element, which is held at theta unless it varies."""
    lower, upper = (np.where(target.prior.varies, end, theta) for end in target.space.limits)
    return lower, upper


def highest_peaks(target: Target, batch: Batch, near: Floats) -> Floats | None:
    """(toys, coordinates): each toy's maximum likelihood over the frequencies. None if none varies.

    `near` is any one point that the priors allow.
    """
    if not terms_of(target.model):
        return None
    theta, size = target.thetas(near[None])[0], target.model.layout.ordinary
    lower, upper = support_of(target, theta)
    space = Space(lower[:size, None], upper[:size, None])
    fitter = fitter_at(target.model, theta[:size], rows_of(batch, slice(1)))
    if not (searches := frequency_searches(fitter, space, theta[:size], rows_of(batch, 0))):
        return None
    fits = replace(Maximiser.plain(fitter, space), frequencies=tuple(searches))(batch, [theta[:size, None]])
    thetas = np.tile(theta, (len(fits.value), 1))
    thetas[:, :size] = fits.theta.T
    x = target.inwards(thetas)
    return np.where(np.isfinite(x), x, near)


def is_scattered(target: Target, peaks: Peaks) -> bool:
    """Whether the modes lie at several places along some coordinate, each many widths from the next."""
    widths = np.median(peaks.widths, axis=0)
    gaps = np.diff(np.sort(peaks.x[:, : target.smooth], axis=0), axis=0)
    is_wide = gaps.sum(axis=0) > SCREENED * widths
    return not target.space.followers and bool(
        (is_wide & ((gaps > APART * widths).sum(axis=0) >= FEWEST_GAPS)).any()
    )


def every_peak(best: FitResult, frequencies: list[int], likely: Space) -> tuple[Floats, bool]:
    """Columns of thetas at the peaks over each frequency, aliases and turns included; and if that is all."""
    chosen = np.isin(np.arange(len(best.theta)), frequencies)[:, None] & best.space.free[:, None]
    space = Space(
        np.where(chosen, likely.lower, best.space.lower), np.where(chosen, likely.upper, best.space.upper)
    )
    searches = frequency_searches(
        best.fitter, space, best.theta, best.fitter.likelihood.model.data, aliases=True
    )
    seeds, is_complete = [best.modes.theta], True
    for search in searches:
        fits = search.maxima(best.batch, same(1), best.theta[:, None], space, MOST_MODES)[0]
        order = np.argsort(fits.value, kind="stable")[:MOST_MODES]
        order = order[fits.value[order] < fits.value.min() + 2 * NEGLIGIBLE]
        seeds.append(fits.theta[:, order])
        matters = min(search.floor(space) - SHALLOW, fits.value.min() + WEIGHTLESS)
        is_cut = len(order) == MOST_MODES and fits.value[order[-1]] < matters
        is_complete &= search.is_exhaustive(space) and not is_cut
    thetas = np.hstack(seeds)
    for search in searches:
        thetas, has_all = with_turns(search, thetas, likely)
        is_complete &= has_all
    return thetas, is_complete


def likely_range(
    target: Target, theta: Floats, lower: Floats, upper: Floats, rng: np.random.Generator
) -> Space:
    """The priors' support or, where that has no end or ends at zero, well beyond their draws."""
    draws = target.thetas(from_priors(target, np.tile(theta, (DRAWS, 1)), rng))
    low, high = np.nanmin(draws, axis=0), np.nanmax(draws, axis=0)
    margin = (STRETCH - 1) / 2 * (high - low)
    is_drawn = high > low
    low = np.where(low > 0, np.maximum(low - margin, low / STRETCH), low - margin)
    low = np.where(is_drawn & (np.isinf(lower) | (lower == 0)), np.maximum(low, lower), lower)
    high = np.where(is_drawn & np.isinf(upper), high + margin, upper)
    size = target.model.layout.ordinary
    return Space(low[:size, None], high[:size, None])


def with_turns(search: FrequencySearch, thetas: Floats, likely: Space) -> tuple[Floats, bool]:
    """Copies with each phase whole turns on, or half turns with its amplitude negated; and if that is all."""
    has_all = True
    for phase in search.wave.phases:
        element, half = phase.element, turn_of(phase, search.model, thetas, search.data, likely)[1] / 2
        needed = (likely.upper[element, 0] - likely.lower[element, 0]) / half[0]
        has_all &= bool(needed < MOST_MODES)
        reach = int(min(needed, MOST_MODES)) + 1
        halves = np.arange(-reach, reach + 1).repeat(thetas.shape[1])
        copies, lengths = np.tile(thetas, 2 * reach + 1), np.tile(half, 2 * reach + 1)
        copies[element] += halves * lengths
        own = phase.amplitudes
        copies[own] *= (-1.0) ** halves
        inside = np.clip(copies, likely.lower, likely.upper)
        # A mode just past a limit of the phase still has mass inside it.
        is_near = np.abs(inside[element] - copies[element]) < lengths / 4
        is_allowed = (np.sign(inside[own]) == np.sign(copies[own])).all(axis=0) & (
            (halves % 2 == 0) | (len(own) > 0)
        )
        copies[element] = inside[element] + 1e-3 * lengths * np.sign(inside[element] - copies[element])
        thetas = copies[:, (is_near & is_allowed) | (halves == 0)]
    return thetas, has_all
