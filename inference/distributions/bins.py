"""The probabilities of a histogram's bins."""

from functools import partial

import numpy as np

from inference.arrays import Array, detached
from inference.distributions.base import Distribution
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
    tails = distribution.tail_shares
    if (
        type(distribution) is Truncated
        and isinstance(distribution.inner, Plain)
        and not (rows or distribution.discrete)
    ):
        # The inner tails' own differences serve, where each of the window's would take several logarithms.
        tails, low, high = (
            partial(distribution.inner.tails_over, log_unit=distribution.log_share()),
            distribution.low,
            distribution.high,
        )
        edges = xp.where(edges < low, low, xp.where(edges > high, high, edges))
    last = np.arange(len(edges)) == len(edges) - 1
    if rows and rows[-1] != 1:
        start = distribution.tail_shares(distribution.before(edges[:-1]))
        stop = distribution.tail_shares(xp.where(last[1:], edges[1:], distribution.before(edges[1:])))
    else:
        lower, upper = tails(xp.where(last, edges, distribution.before(edges)))
        start, stop = (lower[..., :-1], upper[..., :-1]), (lower[..., 1:], upper[..., 1:])
    is_lower = stop[0] < start[1]
    larger = xp.where(is_lower, stop[0], start[1])
    share = larger - xp.where(is_lower, start[0], stop[1])
    share = xp.where(share < 0, 0.0, share)
    if distribution.discrete:
        return share
    # The whole range is judged as one window.
    total, tail = detached(xp, share).sum(-1, keepdims=True), detached(xp, larger).max(-1, keepdims=True)
    window = Window(xp.log(total), log_rounding(xp, xp.log(tail)))
    return xp.where(window.is_resolved | (tail == 0) | (edges[0] == edges[-1]), share, np.nan)
