"""One rule for every piece, with no loop or branch, so that an integral can join a fused kernel.

It is the trapezoidal rule in the variable s of `Span`, whose error falls exponentially with the step
(Trefethen and Weideman 2014). Far out the steps grow, as in the rules of Takahasi and Mori 1974.
"""

from dataclasses import replace

import numpy as np

from inference.arrays import Array, Floats, detached
from inference.distributions.quadrature.control import in_chunks
from inference.distributions.quadrature.panels import Integral, Span

# A normal peak at an end is good to exp(-pi^2 / (2 STEP)), or 1e-10, while it is wider than about e^-EVEN of
# the piece.
STEP, EVEN = 0.21, 10.2
# From here a formula may overflow, or x round to a singular end, without harm.
FAR = 20.0


def rule(step: float, count: int) -> Floats:
    """(3, points): the nodes, their weights, and signs that compare the rule with that of twice the step."""
    # Off centre, since the signs would cancel for any symmetric formula.
    grid, stretch = step * (np.arange(count) - count / 2 + 0.25), 2 * np.exp(-EVEN)
    weights = step * (1 + stretch * np.cosh(grid))
    return np.array([grid + stretch * np.sinh(grid), weights, (-1.0) ** np.arange(count)])


# Their outermost nodes are at s = 36 and, past the last of an adaptive scan, at 316.
USUAL, HALVED = rule(STEP, 128), rule(STEP / 2, 304)
# The nodes that NumPy takes at once.
CHUNK = 16


def laid_out(span: Span) -> tuple[Span, Floats, int]:
    """The span and the usual rule, shaped to broadcast, and the axis of the nodes."""
    if span.integrand.shape:
        return span, USUAL.reshape(3, -1, *[1] * span.low.ndim), 0
    # A sum along the last axis is vectorised.
    return replace(span, low=span.low[..., None], high=span.high[..., None]), USUAL, -1


def sums(span: Span, nodes: Array, weights: Array, signs: Array, axis: int) -> list[Array]:
    """Of the terms, of their sizes, of the terms with those signs, and of the outermost ones' sizes."""
    xp, (x, slope) = span.xp, span.position(nodes)
    heights, is_far = span.integrand(x), np.abs(nodes) > FAR
    is_lost = (is_far & (heights == 0)) | ((is_far | (span.low == span.high)) & ~xp.isfinite(heights))
    terms = xp.where(is_lost, 0.0, heights) * (slope * weights)
    still = detached(xp, terms)
    outermost = xp.where(np.abs(nodes) >= USUAL[0, -1], xp.abs(still), 0.0)
    return [xp.sum(each, axis=axis) for each in (terms, xp.abs(still), still * signs, outermost)]


def by_fixed_rule(span: Span) -> Integral:
    """The error is from the outermost nodes, and the rule of twice the step, which has half the digits."""
    span, (nodes, weights, signs), axis = laid_out(span)
    value, mass, gap, ends = sums(span, nodes, weights, signs, axis)
    return Integral(value, mass, 10 * gap * (gap / span.xp.maximum(mass, 1e-300)) + ends)


def by_halved_rule(span: Span) -> Integral:
    """For NumPy: at half the step, with the whole difference from the usual step as its error."""

    def of_chunk(nodes: Floats, weights: Floats, signs: Floats) -> Floats:
        return np.stack(sums(span, nodes, weights, signs, 1), axis=1)

    value, mass, gap, ends = in_chunks(np, of_chunk, *HALVED.reshape(3, -1, CHUNK, *[1] * span.low.ndim)).sum(
        0
    )
    return Integral(value, mass, np.abs(gap) + ends)
