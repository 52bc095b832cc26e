"""The real part of Faddeeva's function w(x + iy), by arithmetic alone, so that a loop over rows vectorises.

w is the Cauchy kernel averaged over a normal. That is taken by the trapezoidal rule, plus a term for the
kernel's pole where it lies near the real axis (Matta and Reichel 1971). The nodes are shifted so that the
pole falls midway between two. Every term of the real part is then positive, so the tails keep their digits,
which they do not in a rational approximation when y is small.
"""

import math

import numpy as np

from inference.arrays import Array, Namespace, detached

# The rule's error is exp(-(pi / STEP)^2), and the normal is nil past the nodes.
STEP = 0.52
NODES = STEP * (np.arange(24) - 11.5)
# From this y the pole no longer counts.
HIGHEST_POLE = math.pi / STEP
# Laplace's approximation, with its own Hessian, takes this many derivatives.
ORDER = 4
ROOT_PI = math.sqrt(math.pi)

# The real and the imaginary part.
Complex = tuple[Array, Array]


def times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def shift_of(xp: Namespace, x: Array) -> Array:
    """What to add to the nodes."""
    return x - STEP * detached(xp, xp.floor(x / STEP + 0.5))


def pole_size(xp: Namespace, x: Array, y: Array) -> Array:
    return 2 * xp.exp(y * y - x * x) / (1 + xp.exp(2 * math.pi / STEP * y))


def rotation(xp: Namespace, angle: Array) -> Complex:
    """exp(i angle), by the series of a quarter of it. XLA's sine is not vectorised."""
    quarter = (angle - 2 * math.pi * xp.floor(angle / (2 * math.pi) + 0.5)) / 4
    square, cosine, sine = quarter * quarter, 0.0, 0.0
    for power in range(14, -1, -2):
        cosine, sine = (
            1 / math.factorial(power) - square * cosine,
            1 / math.factorial(power + 1) - square * sine,
        )
    half = times((cosine, quarter * sine), (cosine, quarter * sine))
    return times(half, half)


def faddeeva(xp: Namespace, x: Array, y: Array) -> Complex:
    """The sum is one fraction, and each weight follows from the last, to spare divisions and exps."""
    shift = shift_of(xp, x)
    # Without the maximum, XLA would turn each product of exponentials into another exponential.
    centre, square, ratio = x - shift, y * y, xp.maximum(xp.exp(-2 * STEP * shift), 0.1)
    weight, real, imaginary, below = xp.exp(-shift * (shift + 2 * NODES[0])), 0.0, 0.0, 1.0
    for node in NODES.tolist():
        distance = centre - node
        size, term = distance * distance + square, weight * below * (STEP / math.pi * math.exp(-node * node))
        real, imaginary = real * size + term, imaginary * size + term * distance
        below, weight = below * size, weight * ratio
    pole = xp.where(y < HIGHEST_POLE, pole_size(xp, x, xp.minimum(y, HIGHEST_POLE)), 0.0)
    cosine, sine = rotation(xp, 2 * x * y)
    # XLA stores a quotient, where it would work out a sum anew for each use.
    return (y * real + pole * below * cosine) / below, (imaginary - pole * below * sine) / below


def real_faddeeva(xp: Namespace, x: Array, y: Array) -> Array:
    """Its derivatives come from a Taylor series, whose terms follow from w' = 2i / sqrt(pi) - 2 z w.

    Each order loses a factor 2 |z|^2 to rounding, so this is for moderate x and y.
    """
    z = detached(xp, (x, y))
    terms = [(0.0, -1 / ROOT_PI), faddeeva(xp, *z)]
    for order in range(1, ORDER + 1):
        real, imaginary = times(z, terms[-1])
        terms.append((-2 / order * (real + terms[-2][0]), -2 / order * (imaginary + terms[-2][1])))
    total, step = terms[-1], (x - z[0], y - z[1])
    for term in terms[-2:0:-1]:
        real, imaginary = times(total, step)
        total = real + term[0], imaginary + term[1]
    return total[0]
