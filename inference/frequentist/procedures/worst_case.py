"""The least favourable point of a composite null: where in its range the statistic's tail is heaviest."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from inference.arrays import Floats, Indices
from inference.distributions.mixture import Extended
from inference.model.model import Model

GRID_POINTS, MOST_RANGED = 7, 6
# The distances tried along an open side, in units of the end's distance from zero or from the alternative.
LADDER = np.r_[10 ** np.arange(-2, 2.5, 0.5), 1e3, 1e5, 1e8]
MOST_ZOOMS = 8
# Where few toys reach the observed statistic, tails are compared at this quantile of the heaviest.
QUANTILE = 0.97
# A point is passed over if its toys would hold this many times the observed events.
MOST_GROWTH = 100


def grid_over(null: Model, ranged: Indices, theta: Floats, points: int = GRID_POINTS) -> Floats:
    """Columns: theta, and theta moved over a grid on the null's range, its finite ends included."""
    each = points if len(ranged) == 1 else 3 if len(ranged) == 2 else 2
    found = [theta]
    for point in product(*(axis_of(null, e, each) for e in ranged[:MOST_RANGED])) if len(ranged) else ():
        found.append(moved := theta.copy())
        moved[ranged[:MOST_RANGED]] = point
    return np.unique(np.array([t for t in found if can_draw(null, t)] or found[:1]), axis=0).T


def axis_of(null: Model, element: int, points: int) -> Floats:
    ends = [end for end in (null.lower[element], null.upper[element]) if np.isfinite(end)]
    values = np.linspace(ends[0], ends[-1], points if len(ends) == 2 else 1)
    return np.unique(np.round(values) if null.layout.integer[element] else values)


def can_draw(null: Model, theta: Floats) -> bool:
    lines = [] if null.has_latent else [line.distribution for line in null.evaluated(theta)]
    events = sum(float(np.max(line.mean_count())) for line in lines if isinstance(line, Extended))
    return all(np.all(line.allowed()) for line in lines) and events < MOST_GROWTH * (null.rows + 100)


@dataclass
class WorstCase:
    """Compares toys, on common random numbers, at points of the null's range."""

    null: Model
    ranged: Indices
    # The statistics of toys at a theta.
    sample_at: Callable[[Floats], Floats]
    # The least statistic that reaches the observed one, and by how much rounding may lower any other.
    observed: float
    tie: float
    # Sets the nuisance parameters of each column to suit its point.
    completed: Callable[[Floats], Floats] = lambda thetas: thetas
    samples: dict[bytes, Floats] = field(default_factory=dict)

    def sample(self, theta: Floats) -> Floats:
        if (key := theta.tobytes()) not in self.samples:
            values = self.sample_at(theta) if can_draw(self.null, theta) else np.full(1, np.nan)
            self.samples[key] = np.where(np.isnan(values), -np.inf, values)
        return self.samples[key]

    def heaviest(self, thetas: Floats) -> tuple[int, Floats, float]:
        """Which column has the heaviest tail, the share of each in it, and the noise of their differences."""
        samples = [self.sample(theta) for theta in thetas.T]
        level = min(self.observed, max(np.quantile(values, QUANTILE, method="lower") for values in samples))
        shares = np.array([np.mean(values >= level - self.tie) for values in samples])
        best = max(range(len(samples)), key=lambda i: (shares[i], np.mean(np.minimum(samples[i], level))))
        return best, shares, math.sqrt(2 * (shares[best] * (1 - shares[best]) + 1e-3) / len(samples[best]))

    def off_grid(self, grid: Floats, alternative: Floats) -> Floats:
        """A column that is clearly worse than any of the grid's, or no column.

        Each ranged parameter in turn is moved out along any open side, and then zoomed in on its worst value.
        """
        first = theta = grid[:, self.heaviest(grid)[0]]
        for element in np.tile(self.ranged[:MOST_RANGED], min(len(self.ranged), 2)):
            theta = self.along(theta, element, alternative[element])
        _, shares, noise = self.heaviest(np.c_[first, theta])
        return theta[:, None] if shares[1] - shares[0] > 3 * noise else grid[:, :0]

    def along(self, theta: Floats, element: int, alternative: float) -> Floats:
        low, high = self.null.lower[element], self.null.upper[element]
        values = axis_of(self.null, element, GRID_POINTS)
        if math.isinf(high - low):
            unit = max(abs(values[0]), abs(alternative - values[0])) or 1.0
            values = np.r_[values, values[0] + (unit if math.isinf(high) else -unit) * LADDER]
        for _ in range(MOST_ZOOMS):
            values = np.r_[values, theta[element]]
            values = np.unique(np.round(values) if self.null.layout.integer[element] else values)
            # Of points that are as bad, the nearest is taken.
            values = values[::-1] if math.isinf(low) else values
            thetas = theta[:, None].repeat(len(values), axis=1)
            thetas[element] = values
            best, shares, noise = self.heaviest(thetas := self.completed(thetas))
            theta, around = thetas[:, best], slice(max(best - 1, 0), best + 2)
            if shares[best] == 1 or np.ptp(shares[around]) < 3 * noise:
                break
            values = np.linspace(values[around][0], values[around][-1], GRID_POINTS)
        return theta
