"""The probabilities of a histogram's bins."""

import numpy as np

from inference.arrays import Array, Namespace, detached
from inference.distributions.base import Distribution
from inference.distributions.incomplete import Tails
from inference.distributions.mixture import Mixture
from inference.distributions.plain import Plain
from inference.distributions.truncated import Truncated
from inference.distributions.windows import Window, log_rounding


@np.errstate(all="ignore")
def bin_shares(distribution: Distribution, edges: Array) -> Array:
    """The (..., bins) probabilities, as differences of tails; NaN where they are lost to rounding.

    A bin includes its lower edge, and the last includes both.
    """
    xp, rows = distribution.xp, distribution.shape
    if isinstance(distribution, Mixture):
        # Between two peaks, the tails of the whole differ by less than their rounding.
        weighted = zip(distribution.shares(), distribution.parts, strict=True)
        return sum(weight * bin_shares(part, edges) for weight, part in weighted)
    if rows and rows[-1] != 1:
        last = np.arange(len(edges) - 1) == len(edges) - 2
        stop = distribution.tail_shares(xp.where(last, edges[1:], distribution.before(edges[1:])))
        share, larger = differences(xp, distribution.tail_shares(distribution.before(edges[:-1])), stop)
    elif (
        type(distribution) is Truncated
        and isinstance(distribution.inner, Plain)
        and not (rows or distribution.discrete)
    ):
        return truncated_shares(distribution, edges)
    else:
        last = np.arange(len(edges)) == len(edges) - 1
        tails = distribution.tail_shares(xp.where(last, edges, distribution.before(edges)))
        share, larger = between_neighbours(xp, tails)
    return share if distribution.discrete else where_resolved(xp, share, larger, edges)


def truncated_shares(distribution: Truncated, edges: Array) -> Array:
    """From the inner tails at the edges and the limits, where the window's own would take many logarithms."""
    xp, low, high = distribution.xp, distribution.low, distribution.high
    edges = xp.where(edges < low, low, xp.where(edges > high, high, edges))
    # The unit only keeps a far window within the range of a float, and cancels.
    unit = detached(xp, distribution.log_share())
    lower, upper = distribution.inner.tails_over(xp.hstack([low, edges, high]), unit)
    whole, _ = differences(xp, (lower[0], upper[0]), (lower[-1], upper[-1]))
    return where_resolved(xp, *between_neighbours(xp, (lower[1:-1], upper[1:-1])), edges) * (1 / whole)


def differences(xp: Namespace, start: Tails, stop: Tails) -> tuple[Array, Array]:
    """Of the lower tails or the upper, whichever cancel less; and the larger term of each."""
    is_lower = stop[0] < start[1]
    larger = xp.where(is_lower, stop[0], start[1])
    share = larger - xp.where(is_lower, start[0], stop[1])
    return xp.where(share < 0, 0.0, share), larger


def between_neighbours(xp: Namespace, tails: Tails) -> tuple[Array, Array]:
    lower, upper = tails
    return differences(xp, (lower[..., :-1], upper[..., :-1]), (lower[..., 1:], upper[..., 1:]))


def where_resolved(xp: Namespace, share: Array, larger: Array, edges: Array) -> Array:
    """The whole range is judged as one window."""
    total, tail = detached(xp, share).sum(-1, keepdims=True), detached(xp, larger).max(-1, keepdims=True)
    window = Window(xp.log(total), log_rounding(xp, xp.log(tail)))
    return xp.where(window.is_resolved | (tail == 0) | (edges[0] == edges[-1]), share, np.nan)
