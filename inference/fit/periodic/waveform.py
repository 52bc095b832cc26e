"""What a wave's shape and limits ask of its search: a finer grid, or both signs of the frequency."""

import numpy as np

from inference.arrays import Floats
from inference.fit.local.fitter import Space
from inference.fit.periodic.phases import WHOLE_TURN, turn_of
from inference.fit.search.frequencies import FrequencyGrid
from inference.model.formulas import DataSet
from inference.model.model import Model
from inference.model.waves import Wave

# The usual grid and phases resolve a wave whose typical harmonic is up to this one.
RESOLVED = 3.0
# The frequencies at which a wave is looked at, and the most by which a nudge then turns it, in radians.
LOOKS, NUDGE = 24, 0.02


def is_reversible(wave: Wave, model: Model, theta: Floats, data: DataSet, space: Space) -> bool:
    """Whether the limits, too, let its phases or amplitudes make up for the sign of the frequency."""
    lower, upper = space.lower.max(axis=1), space.upper.min(axis=1)
    if not wave.phases:
        return wave.is_reversible and np.array_equal(-lower[wave.amplitudes], upper[wave.amplitudes])
    widest = Space(lower[:, None], upper[:, None])
    return wave.is_reversible and all(
        (upper - lower)[phase.element]
        >= WHOLE_TURN * turn_of(phase, model, theta[:, None], data, widest)[1][0]
        for phase in wave.phases
    )


@np.errstate(all="ignore")
def sharpness_of(wave: Wave, model: Model, theta: Floats, data: DataSet, grid: FrequencyGrid) -> float:
    """How many times finer a grid its pulses need, from the rms slope of the line's mean in the angle over
    the rms of that mean. That ratio is 1 for a sinusoid, and n for its nth harmonic.
    """

    def seen(theta: Floats, place: float) -> tuple[Floats, Floats]:
        at = np.where(np.arange(len(theta)) == wave.element, grid.at(np.array([place])), theta)
        mean = model.distribution_of(wave.term.line, at, data).mean()
        return np.ravel(np.nan if mean is None else mean), wave.angle.vector(np, at, data)

    def harmonic(theta: Floats) -> float:
        looks = []
        for place in (len(grid.values) - 1) * ((np.arange(LOOKS) + 0.5) / LOOKS) ** 0.9:
            mean, angle = seen(theta, place)
            nudge = 1e-3 * NUDGE / np.abs(seen(theta, place + 1e-3)[1] - angle).max()
            moved = seen(theta, place + nudge)
            looks.append((mean, moved[0] - mean, moved[1] - angle))
        means, rises, turns = zip(*looks, strict=True)
        if np.shape(means) != np.shape(turns):
            return 1.0
        spread = np.var(means, axis=0)
        is_seen = spread.max() > 1e-20 * np.square(means).max()
        return (
            float(np.sqrt(np.square(rises).sum() / np.sum(spread * np.square(turns)))) if is_seen else np.nan
        )

    theta = np.concatenate([theta, model.example[len(theta) :]])
    found = harmonic(theta)
    # Under a null, or at a poor fit, the wave may have no height.
    if np.isnan(found):
        found = harmonic(np.where(model.free & (np.abs(theta) < 1e-9), model.example, theta))
    return float(np.fmax(found / (RESOLVED * wave.harmonics), 1.0))
