"""A scan along any parameter that has many narrow maxima, such as the position of a peak in a long series.

No slope leads from one such maximum to another, so the maxima already found set the range and the step.
"""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats, Indices
from inference.fit.local.fitter import Fits, Space
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import BatchedNLL, same
from inference.model.simulate import Batch
from inference.numerics.linear import diagonal

# A parameter is scanned if the highest maxima lie at this many places along it, so many errors apart.
HIGHEST, FEWEST_PLACES, APART = 12, 4, 10.0
# The step, in errors, so that a point lies within one error of any maximum as wide.
SPACING = 2.0
# The operations for all scans, some five seconds' worth; and the most parameters scanned.
SCANNING_WORK, MOST_ELEMENTS = 3e9, 3
# The crests and troughs of a scan that are fitted. A trough is a maximum of the opposite amplitude.
CRESTS, TROUGHS = 8, 3


@dataclass(frozen=True)
class Ruggedness:
    element: int
    low: float
    high: float
    points: int


@np.errstate(all="ignore")
def rugged_elements(likelihood: Likelihood, batch: Batch, space: Space, fits: Fits) -> list[Ruggedness]:
    """Those along which the highest separate maxima are scattered, the most rugged first."""
    fits = fits.pick(np.flatnonzero(fits.converged))
    thetas = fits.theta[:, np.unique(fits.value.round(2), return_index=True)[1][:HIGHEST]]
    members = np.arange(thetas.shape[1])
    curvature = BatchedNLL(likelihood, batch, same(len(members))).objective(likelihood.usual)(
        thetas, members
    )[2]
    errors, found = np.median(np.abs(diagonal(curvature)) ** -0.5, axis=1), []
    for element in np.flatnonzero(space.free & ~likelihood.integer & (errors > 0)):
        places = np.sort(thetas[element])
        if np.sum(np.diff(places) > APART * errors[element]) >= FEWEST_PLACES - 1:
            # The maxima are a sample of the range, and the outermost may have run off.
            ends = places[[1, -2]] + np.ptp(places[1:-1]) * np.array([-1, 1])
            low, high = np.clip(ends, space.lower[element], space.upper[element])
            found.append(
                Ruggedness(int(element), low, high, int(min((high - low) / errors[element] / SPACING, 1e15)))
            )
    return sorted(found, key=lambda each: -each.points)[:MOST_ELEMENTS]


def extremes(values: Floats) -> Indices:
    """The places of the deepest dips, and of the highest humps, of minus the log likelihood along a scan."""
    turns = 1 + np.flatnonzero(np.diff(np.sign(np.diff(values))))
    ranked = turns[np.argsort(values[turns], kind="stable")]
    return np.union1d(ranked[:CRESTS], ranked[-TROUGHS:])
