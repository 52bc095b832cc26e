"""One rule for every piece, with no loop or branch, so that an integral can join a fused kernel.

It is the trapezoidal rule in the variable s of `Span`, whose error falls exponentially with the step
(Trefethen and Weideman 2014). Far out the steps grow, as in the rules of Takahasi and Mori 1974.
"""

import numpy as np

from inference.arrays import detached
from inference.distributions.quadrature.panels import Composite, Integral, Span

# A normal peak at an end is good to exp(-pi^2 / (2 STEP)), or 1e-10, while it is wider than about e^-EVEN of
# the piece. The outermost nodes are at s = 36.
STEP, EVEN = 0.21, 10.2
GRID = STEP * (np.arange(128) - 63.5)
NODES = GRID + 2 * np.exp(-EVEN) * np.sinh(GRID)
WEIGHTS = STEP * (1 + 2 * np.exp(-EVEN) * np.cosh(GRID))
# From here a formula may overflow, or x round to a singular end, without harm.
FAR = 20.0
# For a normal edge anywhere, good to 1e-9 down to a width of 0.3% of the range.
PANELS = Composite(16, np.linspace(0, 1, 49))


def by_fixed_rule(span: Span) -> Integral:
    """The error is from the outermost nodes, and the rule of twice the step, which has half the digits."""
    xp, axes = span.xp, (-1,) + (1,) * span.low.ndim
    nodes, weights = NODES.reshape(axes), WEIGHTS.reshape(axes)
    x, slope = span.position(nodes)
    heights = span.integrand(x)
    is_far = np.abs(nodes) > FAR
    is_lost = (is_far & (heights == 0)) | ((is_far | (span.low == span.high)) & ~xp.isfinite(heights))
    terms = xp.where(is_lost, 0.0, heights) * (slope * weights)
    still, signs = detached(xp, terms), (-1.0) ** np.arange(len(NODES)).reshape(axes)
    mass, gap = xp.sum(xp.abs(still), axis=0), xp.sum(still * signs, axis=0)
    error = 10 * gap * (gap / xp.maximum(mass, 1e-300)) + xp.abs(still[0]) + xp.abs(still[-1])
    return Integral(xp.sum(terms, axis=0), mass, error)


def by_even_panels(span: Span) -> Integral:
    """For a finite span whose features may lie anywhere."""
    xp, samples = span.xp, span.samples(PANELS)
    _, mass, error = PANELS.measure(xp, detached(xp, samples))
    return Integral(xp.sum(PANELS.weights.reshape(-1, *[1] * span.low.ndim) * samples, axis=0), mass, error)
