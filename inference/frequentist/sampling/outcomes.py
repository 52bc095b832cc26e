"""Every outcome of a counting experiment that is not negligible, for sums in place of toys."""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.values import log_constants, log_kernel_table
from inference.model.likelihood import Line
from inference.model.model import Model
from inference.model.simulate import Batch, size_of

# Even with two values each, more rows than this have too many outcomes.
MOST_ROWS = 24


@dataclass(frozen=True)
class Outcomes:
    batch: Batch
    # ln of a bound on the probability of all other outcomes.
    log_left_out: float

    @property
    def count(self) -> int:
        return size_of(self.batch)

    def log_probabilities(self, likelihood: Likelihood, thetas: Floats) -> Floats:
        """(thetas, outcomes)"""
        return log_kernel_table(likelihood, self.batch, thetas) + log_constants(
            likelihood, self.batch, thetas[:, :1]
        )


def can_enumerate(model: Model) -> bool:
    if model.has_latent or model.reads_observed or model.compiler.ragged or model.rows > MOST_ROWS:
        return False
    lines = model.evaluated(model.example)
    return len(lines) == len(model.data) and all(
        line.distribution.discrete and not line.distribution.event_ndim and not np.any(line.x % 1)
        for line in lines
    )


def outcomes_at(model: Model, thetas: Floats, most: int, depth: float) -> Outcomes | None:
    """The outcomes that matter at any column of thetas, or None if there are more than `most`.

    Each row's values are cut off where their tail is under e^-depth.
    """
    if not can_enumerate(model):
        return None
    # The columns at which some parameter is at its lowest or highest, and a few between, span the rest.
    spanning = np.unique(
        np.r_[thetas.argmin(axis=1), thetas.argmax(axis=1), np.arange(4) * (thetas.shape[1] - 1) // 3]
    )
    found = [[window(line, depth) for line in model.evaluated(theta)] for theta in thetas.T[spanning]]
    lows, highs = (
        np.array([np.concatenate([w[end] for w in windows]) for windows in found]) for end in (0, 1)
    )
    low, sizes = lows.min(axis=0), highs.max(axis=0) - lows.min(axis=0) + 1
    if not np.prod(sizes) <= most:
        return None
    table = low + np.indices(sizes.astype(int)).reshape(len(sizes), -1).T
    ends = np.cumsum([np.size(model.data[name]) for name in model.lines])
    columns = np.split(table, ends[:-1], axis=1)
    batch = {
        name: rows.reshape(-1, *np.shape(model.data[name]))
        for name, rows in zip(model.lines, columns, strict=True)
    }
    return Outcomes(batch, max(float(np.logaddexp.reduce([w[2] for w in windows])) for windows in found))


def window(line: Line, depth: float) -> tuple[Floats, Floats, float]:
    """Each row's lowest and highest value that matters, and ln of the probability outside them."""
    distribution, shape = line.distribution, np.shape(line.x)
    centre = np.round(np.broadcast_to(np.nan_to_num(distribution.typical()[0]), shape))
    # Distances from the centre: every small one, then ever fewer.
    distances = np.unique(np.round(np.r_[np.arange(60), 60 * 1.03 ** np.arange(400)])).reshape(
        -1, *[1] * len(shape)
    )
    ends, tails = [], []
    for values, tail in (
        (centre - distances, distribution.log_cdf(centre - distances - 1)),
        (centre + distances, distribution.log_sf(centre + distances)),
    ):
        negligible = ~(tail > -depth)
        first = negligible.argmax(axis=0)[None]
        ends.append(np.where(negligible.any(axis=0), np.take_along_axis(values, first, 0)[0], np.nan).ravel())
        tails.append(np.take_along_axis(tail, first, 0).ravel())
    return ends[0], ends[1], float(np.logaddexp.reduce(np.concatenate(tails)))
