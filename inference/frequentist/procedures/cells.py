"""Cells: groups of like fits of the nuisance parameters, each calibrated once, at one of its members.

A real test is calibrated at its own fit. Doing that for every toy would nest toys in toys.
"""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.frequentist.procedures.batched import BatchedTest
from inference.model.simulate import Simulator
from inference.toys.budget import affordable

# How far the direction that moves the statistic's tail outweighs the others, for each unit of correlation.
EMPHASIS = 30
# Past the outermost cell, a critical value is extrapolated by up to this many times the last spacing.
FURTHEST = 2.0


@dataclass(frozen=True)
class Cells:
    # A column for each cell, of which only the `varying` rows differ.
    anchors: Floats
    varying: Flags
    # The matrix that takes those rows to where the nearest anchor is sought.
    metric: Floats
    # Whether every fit that occurs has a cell of its own.
    is_complete: bool

    @classmethod
    def over(cls, test: BatchedTest, fits: Floats, count: int) -> "Cells":
        """That many cells for the columns of fits, or one for each if there are at most twice as many."""
        if not len(points := fits[test.varying]):
            return cls(fits[:, :1], test.varying, np.empty((0, 0)), True)
        standardising = np.diag(1 / np.where((spread := points.std(axis=1)) > 0, spread, 1.0))
        distinct = np.unique(np.round(standardising @ points, 3), axis=1, return_index=True)[1]
        if len(distinct) <= 2 * count:
            return cls(fits[:, distinct], test.varying, standardising, True)
        metric = tail_metric(test, fits, standardising)
        return cls(
            fits[:, medoids(metric @ points, np.arange(fits.shape[1]), count)], test.varying, metric, False
        )

    def __len__(self) -> int:
        return int(self.anchors.shape[1])

    def neighbours(self, fits: Floats) -> tuple[Indices, Indices, Floats]:
        """Each fit's nearest cell, the next nearest, and the share of the way there at which it lies."""
        if len(self) == 1:
            return (first := np.zeros(fits.shape[1], int)), first, first * 0.0
        from scipy.spatial import KDTree

        origin = self.anchors[self.varying, :1]
        anchors, points = (
            np.nan_to_num(self.metric @ (x[self.varying] - origin)) for x in (self.anchors, fits)
        )
        first, second = KDTree(anchors.T).query(points.T, 2)[1].T
        between = anchors[:, second] - anchors[:, first]
        shares = ((points - anchors[:, first]) * between).sum(axis=0) / (between**2).sum(axis=0)
        return first, second, np.clip(np.nan_to_num(shares), -FURTHEST, 0.5)


def tail_metric(test: BatchedTest, fits: Floats, standardising: Floats) -> Floats:
    """A matrix that takes nuisance parameters to where nearness means a like critical value.

    A few cells cannot divide many parameters, so one null toy's statistic at each fit is regressed on them.
    """
    points = fits[test.varying]
    if len(points) < 2 or test.at_truths is not None:
        return standardising
    rng = test.streams.rng("cells")
    chosen = rng.integers(fits.shape[1], size=affordable(1e8, test.cost, 64, 4096))
    thetas = np.where(test.nuisance[:, None], fits[: len(test.start), chosen], test.start)
    values = test.statistic(Simulator(test.test.likelihood.model, thetas.T).draw(rng, len(chosen))).values
    heights = np.nan_to_num(np.clip(values, *np.nanquantile(values, [0.5, 0.995])), posinf=0.0)
    centred = (standardising @ (points - points.mean(axis=1, keepdims=True)))[:, chosen]
    heights = (heights - heights.mean()) / (heights.std() or 1.0)
    slopes = np.linalg.lstsq(centred.T, heights, rcond=1e-6)[0]
    # By chance alone, the sum of squares that is explained is a chi-square with a degree for each parameter.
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
