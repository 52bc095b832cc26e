"""A scan along any parameter whose posterior has many narrow modes, such as the position of a peak.

No slope leads from one such mode to another, so a search from dispersed points may miss the highest.
"""

from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.bayes.search import ModeSearch
from inference.bayes.target import Target
from inference.numerics.integration.modes import Peaks, climb, find_modes, shared
from inference.verdicts import Verdict

# A parameter is scanned if the modes lie at this many places along it, each so many widths from the next.
FEWEST_PLACES, APART = 3, 5.0
# The scan starts from each of this many modes, since their other parameters may suit the highest badly.
BASES = 4
# The points' spacing in widths of the mode, so that one lies within a width of any mode as wide.
SPACING = 2.0
# Numbers handled, which take some ten seconds; and points.
WORK, MOST_POINTS = 4e9, 400_000
# Crests and troughs of each scan that are climbed from. A trough is a mode of the opposite amplitude.
CRESTS, TROUGHS = 8, 2
# A mode with this much more log mass than all the others is no fluctuation of noise.
OUTSTANDING = 10.0


def scanned(target: Target, found: ModeSearch) -> ModeSearch:
    """With the modes that the scans add; `imprecise` if a scan is too long and no mode stands out."""
    peaks, verdict = found.peaks, found.verdict
    if len(peaks.x) < FEWEST_PLACES or target.space.followers:
        return found
    thetas, starts = target.thetas(peaks.x), peaks
    room = min(WORK / target.cost, MOST_POINTS)
    for column, element in enumerate(target.columns[: target.smooth].tolist()):
        moved = peaks.x.copy()
        moved[:, column] += np.linalg.norm(peaks.factor[:, :, column], axis=1)
        places = thetas[:, element]
        widths = np.abs(target.thetas(moved)[:, element] - places)
        if np.sum(np.diff(np.sort(places)) > APART * np.median(widths)) < FEWEST_PLACES - 1:
            continue
        # The modes found are a sample of the range, so it may go further on either side.
        limits = (end[element] for end in target.space.limits)
        low, high = np.clip(
            np.array([places.min(), places.max()]) + np.ptp(places) * np.array([-1, 1]), *limits
        )
        counts = (high - low) / (SPACING * np.maximum(widths, np.median(widths) / 4))[:BASES]
        affordable = np.flatnonzero(np.cumsum(counts) < room)
        room -= counts[affordable].sum()
        for base in affordable.tolist():
            grid = np.tile(thetas[base], (int(counts[base]) + 3, 1))
            grid[:, element] = np.linspace(low, high, len(grid) + 2)[1:-1]
            starts = starts.joined(extremes(target, peaks, base, target.inwards(grid)))
        if not len(affordable) and peaks.log_mass[0] < peaks.log_mass[1] + OUTSTANDING:
            verdict += Verdict(
                "imprecise",
                f"The posterior has too many narrow modes in `{target.model.layout.names[element]}` to "
                "visit, so the highest may be missed. Narrow its prior.",
            )
    if starts is not peaks:
        peaks = find_modes(target.density, starts)
    return replace(found, peaks=peaks, verdict=verdict)


def extremes(target: Target, peaks: Peaks, base: int, x: Floats) -> Peaks:
    """The modes reached from the highest crests and deepest troughs along x, with the widths of `base`."""
    x = x[np.isfinite(x).all(axis=1)]
    values = target.density(x)[0] if len(x) else np.zeros(0)
    turns = 1 + np.flatnonzero(np.diff(np.sign(np.diff(values))))
    ranked = turns[np.argsort(-values[turns], kind="stable")]
    chosen = np.union1d(ranked[:CRESTS], ranked[-TROUGHS:])
    starts = replace(peaks.pick(np.full(len(chosen), base)), x=x[chosen])
    return climb(shared(target.density), starts) if len(chosen) else starts
