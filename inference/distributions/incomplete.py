"""Logarithms of the incomplete gamma and beta functions and the normal integral, in both tails.

A tail is its density times an integral that falls away from 1, taken by a fixed double-exponential rule
(Takahasi and Mori 1974). That never underflows, costs the same for any arguments, and has derivatives in
all of them. With NumPy it serves only where SciPy's quicker functions underflow.
"""

import math
from collections.abc import Callable

import numpy as np

from inference.arrays import Array, Namespace, detached, special
from inference.distributions.logs import LOG_ROOT_2PI, both_tails, digamma_above_1, log_binomial, log_poisson

STEP = 0.125
GRID = np.arange(-27, 37) * STEP
NODES = np.exp(GRID - np.exp(-GRID))
WEIGHTS = STEP * NODES * (1 + np.exp(-GRID))
# SciPy's tails lose digits to underflow below this.
SMALLEST = 1e-280
# Below this shape, one tail is so near 1 that its logarithm is taken term by term, lest the other be lost.
# Here rounding above, and the expansions' remainders below, are both under 1e-10.
TINY_SHAPE = 3e-5
# From here six terms of the normal tail's series are good to 4e-15.
FAR = 25.0

Tails = tuple[Array, Array]


def decay_integral(xp: Namespace, integrand: Callable[[Array], Array], rate: Array) -> Array:
    """The integral over s > 0 of a function that falls off at about that rate."""
    scale = 1 / detached(xp, rate)
    axes = (-1,) + (1,) * scale.ndim
    return scale * xp.sum(WEIGHTS.reshape(axes) * integrand(NODES.reshape(axes) * scale), axis=0)


def tiny_expm1(z: Array) -> Array:
    return z * (1 + z * (1 / 2 + z / 6))


def tiny_log_factorial(a: Array) -> Array:
    return a * (a * (math.pi**2 / 12) - np.euler_gamma)


def repaired(lower: Array, upper: Array, exact: Callable[..., Tails], *arguments: Array) -> Tails:
    """The logarithms of SciPy's tails, recomputed where one has underflowed."""
    smaller = np.minimum(lower, upper)
    lower, upper = both_tails(np, np.log(smaller), lower < upper)
    if np.any(lost := smaller < SMALLEST):
        lower[lost], upper[lost] = exact(np, *(np.broadcast_to(a, lost.shape)[lost] for a in arguments))
    return lower, upper


def gamma_tails(xp: Namespace, a: Array, x: Array) -> Tails:
    """ln P(a, x) and ln Q(a, x), for a > 0 and x > 0."""
    if xp is np:
        return repaired(special(np).gammainc(a, x), special(np).gammaincc(a, x), integrated_gamma, a, x)
    return integrated_gamma(xp, a, x)


def integrated_gamma(xp: Namespace, a: Array, x: Array) -> Tails:
    # In s = |ln(t / x)|. The lower tail steps to a + 1 first, so that it falls quickly even for small a.
    is_lower = x < a + 1
    sign, power = xp.where(is_lower, -1.0, 1.0), xp.where(is_lower, a + 1, a)
    is_tiny = is_lower & (a < TINY_SHAPE)
    tiny = xp.where(is_tiny, a, 0.0)

    def integrand(s: Array) -> Array:
        fall = xp.exp(sign * s * power - x * xp.expm1(sign * s))
        return fall * xp.where(is_tiny, tiny_expm1(tiny * s), 1.0)

    area = decay_integral(xp, integrand, xp.abs(x - power) + xp.sqrt(x))
    usual = log_poisson(xp, a, x) + xp.log(xp.where(is_lower, 1 + x * area, a * area))
    lost = xp.where(is_tiny, x * xp.exp(-x) * area, 0.0)
    by_terms = tiny * xp.log(x) - tiny_log_factorial(tiny) - lost * (1 + lost / 2)
    return both_tails(xp, xp.where(is_tiny, by_terms, usual), is_lower)


def beta_tails(xp: Namespace, a: Array, b: Array, x: Array, y: Array) -> Tails:
    """ln I_x(a, b) and ln I_y(b, a), where y is 1 - x."""
    if xp is not np:
        return integrated_beta(xp, a, b, x, y)
    # Only the smaller of x and y is known to full precision.
    flip = x > y
    given = np.where(flip, b, a), np.where(flip, a, b), np.minimum(x, y)
    near, far = special(np).betainc(*given), special(np).betaincc(*given)
    return repaired(np.where(flip, far, near), np.where(flip, near, far), integrated_beta, a, b, x, y)


def integrated_beta(xp: Namespace, a: Array, b: Array, x: Array, y: Array) -> Tails:
    is_lower = x * (b + 1) < y * (a + 1)
    a, b, x, y = (xp.where(is_lower, u, v) for u, v in ((a, b), (b, a), (x, y), (y, x)))
    odds, is_tiny = x / y, a < TINY_SHAPE
    tiny = xp.where(is_tiny, a, 0.0)

    def integrand(s: Array) -> Array:
        fall = xp.exp((b - 1) * xp.log1p(-odds * xp.expm1(-s)) - (a + 1) * s)
        return fall * xp.where(is_tiny, b * tiny_expm1(tiny * s) - tiny, 1.0)

    area = decay_integral(xp, integrand, xp.abs(a + 1 - (b - 1) * odds) + xp.sqrt(xp.abs(b - 1) * x) / y)
    usual = log_binomial(xp, a, b, x, y) + xp.log(b / (a + b) + b * odds * xp.where(is_tiny, 0.0, area))
    lost = xp.where(is_tiny, odds * xp.exp(-b * xp.log1p(odds)) * area, 0.0)
    # ln of Gamma(a + b) / Gamma(b).
    rising = tiny * digamma_above_1(xp, b + tiny / 2) - xp.log1p(tiny / b)
    by_terms = tiny * xp.log(x) + rising - tiny_log_factorial(tiny) - lost * (1 + lost / 2)
    return both_tails(xp, xp.where(is_tiny, by_terms, usual), is_lower)


def normal_tails(xp: Namespace, z: Array) -> Tails:
    """ln Phi(z) and ln Phi(-z)."""
    if xp is np:
        return special(np).log_ndtr(z), special(np).log_ndtr(-z)
    size = xp.where(z < 0, -z, z)
    return both_tails(
        xp, xp.log(scaled_tail(xp, size)) - xp.where(size > FAR, size**2 / 2 + LOG_ROOT_2PI, 0.0), z < 0
    )


def log_mills(xp: Namespace, z: Array) -> Array:
    """ln of Mills's ratio, Phi(-z) / phi(z)."""
    return xp.log(scaled_tail(xp, z)) + xp.where(z > FAR, 0.0, z**2 / 2 + LOG_ROOT_2PI)


def scaled_tail(xp: Namespace, z: Array) -> Array:
    """Phi(-z) by erfc, and past FAR Mills's ratio by its asymptotic series."""
    far = z > FAR
    near, t = xp.where(far, 0.0, z), xp.where(far, z, FAR)
    r = 1 / (t * t)
    mills = 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r * (1 - 11 * r)))))
    return xp.where(far, mills / t, special(xp).erfc(near / math.sqrt(2)) / 2)
