"""Groups of like fits of the nuisance parameters, each of which is calibrated at one of its members."""

import numpy as np

from inference.arrays import Floats, Indices
from inference.frequentist.procedures.decisions import Subject
from inference.model.simulate import Simulator

# How far the direction that moves the statistic's tail outweighs the others, for each unit of correlation.
EMPHASIS = 30


def coordinates(subject: Subject, fits: Floats, standardising: Floats) -> Floats:
    """A matrix that takes nuisance parameters to where nearness means a like critical value."""
    points = fits[subject.varying]
    if len(points) < 2 or subject.closed is not None or subject.at_truths is not None:
        return standardising
    # A few cells cannot divide many parameters, so one null toy at each fit shows which of them matter.
    rng = subject.context.rng("cells")
    chosen = rng.integers(fits.shape[1], size=int(np.clip(1e8 / subject.cost, 64, 4096)))
    thetas = np.where(subject.nuisance[:, None], fits[: len(subject.start), chosen], subject.start)
    model = subject.null_fit.fitter.likelihood.model
    values = subject.statistic(Simulator(model, thetas.T).draw(rng, len(chosen))).values
    heights = np.nan_to_num(np.clip(values, *np.nanquantile(values, [0.5, 0.995])), posinf=0.0)
    centred = (standardising @ (points - points.mean(axis=1, keepdims=True)))[:, chosen]
    heights = (heights - heights.mean()) / (heights.std() or 1.0)
    slopes = np.linalg.lstsq(centred.T, heights, rcond=1e-6)[0]
    if np.sum((slopes @ centred) ** 2) < 2 * len(points) + 10:
        return standardising
    return np.vstack([standardising, EMPHASIS * slopes @ standardising])


def medoids(points: Floats, members: Indices, count: int) -> list[int]:
    """One member from the middle of each part, halving along the direction of greatest spread."""
    centred = points[:, members] - np.median(points[:, members], axis=1, keepdims=True)
    if count == 1 or len(members) < 2 or not centred.any():
        return [int(members[(centred**2).sum(axis=0).argmin()])]
    direction = np.linalg.eigh(centred @ centred.T)[1][:, -1]
    halves = np.array_split(members[np.argsort(direction @ centred, kind="stable")], 2)
    return [medoid for half in halves for medoid in medoids(points, half, count // 2)]
