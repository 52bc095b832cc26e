"""A posterior by quadrature: up to two continuous parameters, summed over the values of whole numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Floats, Indices
from inference.bayes.search import ModeSearch, first_scales
from inference.bayes.target import Target
from inference.numerics.integration.cubature import Cubature
from inference.numerics.integration.modes import Peaks, climb, guessed, polished, shared
from inference.numerics.sampling.metric import triangle_of
from inference.numerics.sampling.state import State, log_sum

# The most combinations of whole numbers to sum over, by the number of continuous parameters beside them.
MOST_COMBINATIONS = (2_000_000, 3000, 300)
# Numbers handled, beyond which chains are quicker.
WORK = 1e9
# The points that a slice takes, and those that chains do.
USUAL_POINTS, CHAIN_POINTS = (1, 1200, 25_000), 10_000
# The estimate of the relative error is a pessimistic one.
SOUND_ERROR = 2e-3
# The log of the share of mass that may lie outside a window of integers: 1e-6, or 4e-11 where that is cheap.
LOG_LOST = (-14, -24)


@dataclass(frozen=True)
class PosteriorIntegral:
    log_integral: float
    error: float
    # Points and log weights, given the share of the usual number of them.
    points: Callable[[float], tuple[Floats, Floats]]
    # The share of the usual effort that it was given.
    effort: float = 1.0

    @property
    def is_sound(self) -> bool:
        return self.error * min(self.effort, 1.0) < SOUND_ERROR


def integer_combinations(target: Target) -> float:
    """How many there are to sum over, with the least window for each integer that has no limits."""
    return math.prod(span + 1 if span < 1e6 else 64 for span in target.spans.tolist())


def can_integrate(target: Target) -> bool:
    if target.smooth > 2 or integer_combinations(target) > MOST_COMBINATIONS[target.smooth]:
        return False
    points = integer_combinations(target) * USUAL_POINTS[target.smooth]
    return points < CHAIN_POINTS or points * target.cost < WORK


def integrate(target: Target, found: ModeSearch, effort: float = 1.0) -> PosteriorIntegral | None:
    """Adaptive quadrature for each combination of the integers, in a window that grows until it holds them.

    None if integers without limits spread over too many values.
    """
    if not len(target.spans):
        highest, owners = found.peaks.pick(np.arange(1)), np.zeros(len(found.peaks.x), int)
        return over_slices(target, highest, found.peaks, owners, found, effort)
    low, high = (end[target.columns[target.smooth :]] for end in target.space.limits)
    centre, reach = np.rint(found.peaks.x[0, target.smooth :]), np.where(target.spans < 1e6, np.inf, 32.0)
    # No slope leads to a whole number's other modes, so a plain sum takes in the likely places for them.
    room = min(MOST_COMBINATIONS[0], WORK / target.cost)
    for candidate in () if target.smooth else (centre + 1000, *found.screened.x[:20], -centre):
        wider = np.maximum(reach, np.ceil(1.2 * np.abs(candidate - centre)))
        reach = wider if np.prod(np.minimum(2 * wider, high - low) + 1) < room else reach
    while True:
        first, last = np.maximum(low, centre - reach), np.minimum(high, centre + reach)
        if np.prod(last - first + 1) > 10 * MOST_COMBINATIONS[target.smooth]:
            return None
        grids = np.meshgrid(*(np.arange(a, b + 1) for a, b in zip(first, last, strict=True)), indexing="ij")
        whole = np.stack([grid.ravel() for grid in grids], axis=1)
        peaks, owners = slice_peaks(target, found, whole)
        mass = np.nan_to_num(peaks.log_mass, nan=-np.inf, neginf=-np.inf)
        cut = ((whole == first) & (first > low) | (whole == last) & (last < high))[owners].any(axis=1)
        # A tail may be long, so it is its height times the window's width that must be negligible.
        lost = log_sum(mass[cut]) + np.log(len(whole)) - log_sum(mass) if cut.any() else -np.inf
        # The sd needs more of a tail than the mass does, and gets it where that is cheap.
        if lost < LOG_LOST[len(whole) < MOST_COMBINATIONS[target.smooth] / 10]:
            break
        centre, reach = whole[owners[mass.argmax()]], reach * 3
    if not target.smooth:
        total, possible = float(log_sum(mass)), mass > -np.inf
        return PosteriorIntegral(total, 0.0, lambda _: (peaks.x[possible], mass[possible] - total))
    order = np.flatnonzero(mass > mass.max() - 25)
    order = order[np.argsort(-mass[order], kind="stable")]
    _, leaders, slices = np.unique(owners[order], return_index=True, return_inverse=True)
    highest = polished(shared(target.density), peaks.pick(order[leaders]))
    return over_slices(target, highest, peaks.pick(order), slices, None, effort)


def slice_peaks(target: Target, found: ModeSearch, whole: Floats) -> tuple[Peaks, Indices]:
    """The modes for each row of `whole`, (combinations, integers), and the row that each belongs to."""
    smooth = target.smooth
    if not smooth:
        return climb(shared(target.density), guessed(whole, np.zeros((len(whole), 0)))), np.arange(len(whole))
    spread = found.screened.x[np.linspace(0, len(found.screened.x) - 1, 60).astype(int)]
    starts = np.vstack([found.peaks.x, found.screened.x[:20], spread])[:, :smooth]
    x = np.concatenate(
        [np.broadcast_to(starts, (len(whole), *starts.shape)), np.repeat(whole[:, None], len(starts), 1)], 2
    )
    values = target.density(x.reshape(-1, target.size))[0].reshape(x.shape[:2])
    best = np.argsort(-values, axis=1, kind="stable")[:, [0, 4, 15]]
    x = np.take_along_axis(x, best[..., None], axis=1).reshape(-1, target.size)
    peaks = climb(shared(target.density), guessed(x, first_scales(target, x)))
    return peaks, np.repeat(np.arange(len(whole)), best.shape[1])


def over_slices(
    target: Target, slices: Peaks, peaks: Peaks, owners: Indices, found: ModeSearch | None, effort: float
) -> PosteriorIntegral:
    """One cubature over all slices: a slice is the continuous parameters at fixed integers.

    `slices` has the highest mode of each, and `owners` the slice of each of the other `peaks`.
    """
    around = np.vstack([np.zeros(target.smooth), *(r * np.eye(target.smooth) for r in (-3, 3))])
    seeds = State.at(target.density, peaks.offset(around).reshape(-1, target.size))
    owners = np.repeat(owners, len(around))
    if found is not None:
        high = np.flatnonzero(found.screened.log_density > slices.log_density[0] - 15)[:300]
        seeds = State.at(target.density, np.vstack([seeds.x, found.screened.x[high]]))
        owners = np.zeros(len(seeds.x), int)
    budget = int(np.clip(3 * effort * WORK / target.cost, 20_000, 800_000 * effort))
    cubature = Cubature(target.density, box_axes(slices), seeds, owners, budget, max(1.0, effort**-4))
    return PosteriorIntegral(cubature.log_integral, cubature.error, cubature.fine, effort)


def box_axes(peaks: Peaks) -> Peaks:
    """The modes with the axes of their boxes as factors.

    Edges and long tails run along the coordinates, so the boxes lean only for a strong correlation.
    """
    triangle = triangle_of(peaks.factor)
    widths = np.linalg.norm(triangle, axis=1)
    leaning = np.abs(triangle[:, -1, -1]) < 0.4 * widths[:, -1]
    straight = widths[..., None] * np.eye(widths.shape[1])
    return replace(peaks, factor=np.where(leaning[:, None, None], triangle, straight))
