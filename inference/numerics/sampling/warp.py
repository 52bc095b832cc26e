"""Monotone maps that make skewed coordinates nearly normal, which no mass matrix can.

The logarithm of a scale that may be near zero has an exponential tail, in which trajectories linger. The map
is linear on one side and quadratic on the other, so that such a tail becomes a normal one.
"""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np

from inference.arrays import Floats, Indices, special
from inference.numerics.sampling.state import Density, State

# The candidates: the quadratic's strength, and the normal score at which it sets in.
BENDS, KNEES = np.array([*product((0.15, 0.3, 0.6, 1.2, 2.5, 5), (0, 1, 2))]).T
# On the posteriors tried, a smaller skewness cost the chains less than the map did.
LEAST_SKEWNESS = 0.6
# With a greater `misfit` even when warped, a coordinate lies on a ridge, which the map would bend.
MOST_MISFIT = 1.35
# A new map must bring the worst misfit down to this share, to repay another warm-up.
WORTHWHILE = 0.9
# Inverting starts where the map is too high, and it is convex, so Newton's method cannot overshoot.
NEWTON_STEPS = 8


def curve(z: Floats, bend: Floats) -> tuple[Floats, Floats, Floats]:
    """z + bend * h^2, where h is a smooth max(z, 0); its slope; and the derivative of the slope's log."""
    root = np.hypot(z, 1.0)
    rise = bend / 4 * np.square(root + z)
    added = 2 * rise / root
    slope = 1 + added
    return z + rise, slope, added * (2 - z / root) / (root * slope)


class Warp(NamedTuple):
    """x = centre + width * curve(z, bend), in some columns. A negative width puts the long tail below."""

    columns: Indices = np.zeros(0, int)
    centre: Floats = np.zeros(0)
    width: Floats = np.zeros(0)
    bend: Floats = np.zeros(0)

    def outwards(self, z: Floats) -> Floats:
        """x at (…, coordinates) z."""
        if not len(self.columns):
            return z
        x = z.copy()
        x[..., self.columns] = self.centre + self.width * curve(z[..., self.columns], self.bend)[0]
        return x

    def inwards(self, state: State) -> State:
        """The same points in z, with their log density and gradient there."""
        z, wanted = state.x.copy(), (state.x[:, self.columns] - self.centre) / self.width
        found = np.minimum(wanted, np.sqrt(np.abs(wanted) / self.bend))
        for _ in range(NEWTON_STEPS):
            value, slope, _ = curve(found, self.bend)
            found -= (value - wanted) / slope
        z[:, self.columns] = found
        return State(z, *self.pulled_back(lambda _: (state.log_density, state.gradient.copy()), z))

    def pulled_back(self, density: Density, z: Floats) -> tuple[Floats, Floats]:
        """A density of x as one of z, up to a constant."""
        if not len(self.columns):
            return density(z)
        x, (value, slope, turn) = z.copy(), curve(z.take(self.columns, axis=1), self.bend)
        x[:, self.columns] = self.centre + self.width * value
        value, gradient = density(x)
        gradient[:, self.columns] = gradient.take(self.columns, axis=1) * self.width * slope + turn
        return np.fmax(value + np.log(slope).sum(axis=1), -np.inf), gradient


@lru_cache(maxsize=4)
def candidates(count: int) -> Floats:
    """(candidates, count): the order statistics that each would give."""
    scores = special(np).ndtri((np.arange(count) + 0.5) / count)
    return curve(scores - KNEES[:, None], BENDS[:, None])[0]


def fit_warp(x: Floats, columns: Indices) -> Warp:
    """For each of those columns of (draws, coordinates) that is skewed, the candidate with the straightest
    probability plot (Filliben 1975).
    """
    centred = x[:, columns] - x[:, columns].mean(axis=0)
    skewness = (centred * centred * centred).mean(axis=0) / centred.std(axis=0) ** 3
    if not (is_skewed := np.abs(skewness) > LEAST_SKEWNESS).any():
        return Warp()
    columns, side = columns[is_skewed], np.sign(skewness[is_skewed])
    ordered, shapes = np.sort(side * x[:, columns], axis=0), candidates(len(x))
    means, spreads = shapes.mean(axis=1), shapes.std(axis=1)
    fits = (shapes - means[:, None]) / spreads[:, None] @ ordered / len(x)
    best = fits.argmax(axis=0)
    width = fits.max(axis=0) / spreads[best]
    return Warp(columns, side * (ordered.mean(axis=0) - width * means[best]), side * width, BENDS[best])


def misfit(state: State) -> Floats:
    """For each coordinate: 1 if it is normal and independent of the rest, and else more (Cramer and Rao)."""
    return np.asarray(state.x.std(axis=0) * state.gradient.std(axis=0))


def better_warp(density: Density, x: Floats, columns: Indices, present: Warp) -> Warp:
    """One fitted to those columns of (draws, coordinates), or the present one if that is nearly as good."""
    if not len((fitted := fit_warp(x, columns)).columns):
        return present
    seen = State.at(density, x)
    before, after = (misfit(warp.inwards(seen))[fitted.columns] for warp in (present, fitted))
    is_kept = after < np.minimum(MOST_MISFIT, misfit(seen)[fitted.columns])
    if is_kept.any() and after[is_kept].max() < WORTHWHILE * before[is_kept].max():
        return Warp._make(part[is_kept] for part in fitted)
    return present
