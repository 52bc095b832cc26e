"""The local significance along each parameter that a test searches."""

from collections.abc import Iterator

import numpy as np

from inference.arrays import Floats
from inference.fit.global_fit import FitResult
from inference.fit.periodic.phases import turn_of, unwrapped
from inference.fit.search.frequencies import grid_of
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.likelihood.nll import same
from inference.model.waves import waves_and_phases

MOST_SEARCHED, POINTS = 4, 240
# A frequency gets its own grid if this many operations pay for a step of each fit on it.
MOST_POINTS, WORK = 4000, 3e7
# The starts of a phase, in turns. One of them lies within an eighth of a turn of the best.
TURNS = np.array([0.125, 0.375, 0.625, 0.875])


def local_significances(
    null: FitResult, best: FitResult, pair: HypothesisPair
) -> Iterator[tuple[str, Floats, Floats]]:
    """Its label, a grid and the local z there. Phases are refitted, and the others held at their best."""
    model, data = pair.h1, {name: values[0] for name, values in best.batch.items()}
    waves, phases = waves_and_phases(model, best.theta, data)
    phases = [phase for phase in phases if pair.searched[phase.element]]
    searched = np.setdiff1d(np.flatnonzero(pair.searched), [phase.element for phase in phases])
    turns = TURNS if phases else TURNS[:1]
    most = np.clip(WORK / len(turns) / best.fitter.likelihood.cost(best.batch), POINTS, MOST_POINTS)
    for element in searched[:MOST_SEARCHED]:
        here, ends = best.theta[element], (model.lower[element], model.upper[element])
        low, high = (end if np.isfinite(end) else here + POINTS / 2 * np.sign(end) for end in ends)
        x = np.linspace(low, high, POINTS)
        for wave in (wave for wave in waves if wave.element == element):
            if grid := grid_of(wave, best.theta, data, best.space, here, aliases=False):
                nearest = np.abs(grid.values - here).argmin()
                x = grid.values[int(max(nearest - most / 2, 0)) :][: int(most)]
        x = np.union1d(x[np.isfinite(x)], here)
        x = np.unique(np.round(x)) if model.layout.integer[element] else x
        starts = null.theta[:, None].repeat(len(turns) * len(x), axis=1)
        starts[searched], starts[element] = best.theta[searched, None], np.tile(x, len(turns))
        for phase in phases:
            first, length = turn_of(phase, model, starts, data, best.space)
            starts[phase.element] = first + turns.repeat(len(x)) * length
        space = unwrapped(phases, model, starts, data, best.space).holding(searched, starts[searched])
        fits = best.fitter.fit(
            best.batch, np.clip(starts, space.lower, space.upper), space, same(starts.shape[1])
        )
        fall = null.value - np.fmin.reduce(fits.value.reshape(len(turns), -1))
        yield model.label(model.layout.names[element]), x, np.sqrt(np.maximum(2 * fall, 0))
