"""Parameters that repeat: a phase plus a whole turn gives the same model."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inference.arrays import Floats, Indices
from inference.fit.local.fitter import Fits, Fitter, Space
from inference.fit.search.frequencies import angles_at
from inference.model.formulas import DataSet
from inference.model.model import Model
from inference.model.simulate import Batch
from inference.model.waves import Phase

# Limits typed as -3.14 and 3.14 still mean a whole turn.
WHOLE_TURN = 0.98
# Beside a faint amplitude, Newton's step in a phase is endless. This far, an angle keeps ten digits.
MOST_TURNS = 1e5


@np.errstate(all="ignore")
def turn_of(phase: Phase, model: Model, thetas: Floats, data: DataSet, space: Space) -> tuple[Floats, Floats]:
    """For each member: where the turn begins in which the phase is reported, and its length.

    It is centred on the `start`, or on zero, or for an epoch on the data, as far as the limits allow.
    """
    element, count = phase.element, thetas.shape[1]
    moved = thetas.copy()
    moved[element] += (nudge := 1 + 1e-3 * np.abs(thetas[element]))
    angles = angles_at(phase.angle, np.hstack([thetas, moved]), data, phase.entries).mean(axis=0)
    slope = (angles[count:] - angles[:count]) / nudge
    length = np.nan_to_num(phase.turn / np.abs(slope), nan=0.0, posinf=0.0)
    centre = np.nan_to_num(thetas[element] - angles[:count] / slope) if phase.is_epoch else 0.0
    centre = centre if math.isnan(model.start[element]) else model.start[element]
    lower, upper = space.lower[element], space.upper[element]
    return np.maximum(np.minimum(centre - length / 2, upper - length), lower), length


@np.errstate(all="ignore")
def wrapped(phases: Sequence[Phase], model: Model, thetas: Floats, data: DataSet, space: Space) -> Floats:
    """Each phase moved by whole turns into the one that is reported."""
    thetas = thetas.copy()
    for phase in phases:
        first, length = turn_of(phase, model, thetas, data, space)
        turns = np.nan_to_num(np.floor((thetas[phase.element] - first) / length), posinf=0.0, neginf=0.0)
        thetas[phase.element] -= turns * length
    return np.clip(thetas, space.lower, space.upper)


@np.errstate(all="ignore")
def turned_towards(
    starts: Floats, phases: Sequence[Phase], model: Model, thetas: Floats, data: DataSet, space: Space
) -> Floats:
    """Each phase moved by whole turns to lie nearest its start, where its limits allow."""
    thetas = thetas.copy()
    for phase in phases:
        here, length = thetas[element := phase.element], turn_of(phase, model, thetas, data, space)[1]
        moved = here + length * np.round((starts[element] - here) / length)
        thetas[element] = np.where(
            (space.lower[element] <= moved) & (moved <= space.upper[element]), moved, here
        )
    return thetas


def unwrapped(phases: Sequence[Phase], model: Model, thetas: Floats, data: DataSet, space: Space) -> Space:
    """The space in which a phase that may make a whole turn can make many, and so meets no limit."""
    lower, upper = (np.broadcast_to(end, thetas.shape).copy() for end in (space.lower, space.upper))
    for phase in phases:
        length = turn_of(phase, model, thetas, data, space)[1]
        is_whole = (upper[phase.element] - lower[phase.element] >= WHOLE_TURN * length) & (length > 0)
        here, reach = thetas[phase.element, is_whole], MOST_TURNS * length[is_whole]
        lower[phase.element, is_whole], upper[phase.element, is_whole] = here - reach, here + reach
    return replace(space, lower=lower, upper=upper)


def fit_across_turns(
    fitter: Fitter,
    phases: Sequence[Phase],
    data: DataSet,
    batch: Batch,
    thetas: Floats,
    space: Space,
    rows: Indices,
    steps: int,
) -> Fits:
    """Local fits in which the phases wrap round. `data` are like the batch's."""
    model = fitter.likelihood.model
    fits = fitter.fit(batch, thetas, unwrapped(phases, model, thetas, data, space), rows, steps)
    thetas = wrapped(phases, model, fits.theta, data, space)
    if len(moved := np.flatnonzero((thetas != fits.theta).any(axis=0))):
        # Scored again, since a limit may have cut the turn short, or the phase may not repeat after all.
        held = Space(thetas[:, moved], thetas[:, moved])
        values = fitter.fit(batch, thetas[:, moved], held, rows[moved], 0).value
        fits.converged[moved] &= np.abs(values - fits.value[moved]) < 10 * max(fitter.tolerance, 1e-6)
        fits.theta, fits.value[moved], fits.last = thetas, values, None
    return fits
