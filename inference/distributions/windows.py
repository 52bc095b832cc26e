"""The probability between two points, with a bound on its rounding.

A difference of two tails loses digits where they are nearly equal, and a logarithm where it is huge. A search
would find maxima in that noise, so arguments at which too few digits remain are outside the parameter space.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from inference.arrays import Array, Namespace, detached
from inference.distributions.base import Distribution
from inference.distributions.incomplete import Tails
from inference.distributions.logs import log_difference

LOG_EPSILON = math.log(np.finfo(float).eps)
# The largest relative error allowed: a million rows then move the log likelihood by about 0.001.
LOG_TOLERANCE = math.log(1e-9)
# The outer nodes of the three-point Gauss-Legendre rule lie this share of the width from the middle.
NODE = math.sqrt(0.15)


class Window(NamedTuple):
    """The logarithms of a window's probability, and of its absolute error."""

    log_share: Array
    log_error: Array

    @property
    def is_resolved(self) -> Array:
        """False also where the window is empty."""
        return self.log_error - self.log_share < LOG_TOLERANCE


def log_rounding(xp: Namespace, log_p: Array) -> Array:
    """ln of the absolute error of a probability whose logarithm was rounded."""
    log_p = detached(xp, log_p)
    return log_p + LOG_EPSILON + xp.log(1 + xp.abs(xp.where(log_p > -np.inf, log_p, 0.0)))


def at_each(
    distribution: Distribution, function: Callable[[Array], Sequence[Array]], *points: Array
) -> list[Any]:
    """The function's values at each point. Single numbers share one call, which compiles far sooner."""
    if len(points) < 2 or distribution.shape or any(map(np.ndim, points)):
        return [function(point) for point in points]
    values = function(distribution.xp.stack([distribution.xp.asarray(point, float) for point in points]))
    return [tuple(value[i] for value in values) for i in range(len(points))]


def between(xp: Namespace, start: Tails, stop: Tails) -> Window:
    """P(start < X <= stop), as the difference of the lower tails or the upper, whichever cancels less."""
    lower = stop[0] < start[1]
    larger, smaller = xp.where(lower, stop[0], start[1]), xp.where(lower, start[0], stop[1])
    return Window(log_difference(xp, larger, smaller), log_rounding(xp, larger))


def by_midpoint(distribution: Distribution, low: Array, high: Array) -> tuple[Window, Array]:
    """The width times the density in the middle, and the rise of the log density across the window.

    The error is judged from the three-point Gauss-Legendre rule, so the density must hide no narrow peak.
    """
    xp = distribution.xp
    finite = (high - low < np.inf) & (high > low)
    low, width = xp.where(finite, low, 0.0), xp.where(finite, high - low, 1.0)
    nodes = (low + width * (0.5 + s) for s in (-NODE, 0.0, NODE))
    (left,), (middle,), (right,) = at_each(distribution, lambda x: [distribution.log_density(x)], *nodes)
    log_share, rise = middle + xp.log(width), (right - left) / (2 * NODE)
    error = xp.abs(left + right - 2 * middle) + rise**2 / 24 + math.exp(LOG_EPSILON) * (1 + xp.abs(middle))
    log_error = xp.where(finite, log_share + xp.log(error), np.nan)
    return Window(log_share, detached(xp, log_error)), rise
