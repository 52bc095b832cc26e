"""Logarithms of sums, differences and factorials that lose no digits, in value or in gradient."""

import math
from functools import reduce

import numpy as np

from inference.arrays import Array, Namespace, detached, special

LOG_2 = math.log(2)
LOG_ROOT_2PI = math.log(2 * math.pi) / 2


def log_or_minus_inf(xp: Namespace, x: Array) -> Array:
    return xp.where(x > 0, xp.log(xp.where(x > 0, x, 1.0)), -np.inf)


def x_log(xp: Namespace, x: Array, y: Array) -> Array:
    """x ln y, which is 0 where both are 0."""
    at_zero = xp.where(x == 0, 0.0, xp.where(x > 0, -np.inf, np.inf))
    return xp.where(y == 0, at_zero, x * xp.log(xp.where(y == 0, 1.0, y)))


def log_complement(xp: Namespace, log_p: Array) -> Array:
    """ln(1 - p) (Maechler 2012)."""
    large = log_p > -LOG_2
    near = log_or_minus_inf(xp, -xp.expm1(xp.where(large, log_p, -1.0)))
    return xp.where(large, near, xp.log1p(-xp.exp(xp.where(large, -1.0, log_p))))


def log_difference(xp: Namespace, larger: Array, smaller: Array) -> Array:
    """ln(e^larger - e^smaller), or -inf where that is not positive."""
    apart = larger > smaller
    gap = xp.where(apart, smaller, -1.0) - xp.where(apart, larger, 0.0)
    return xp.where(apart, larger + log_complement(xp, gap), -np.inf)


def log_sum(xp: Namespace, *logs: Array) -> Array:
    """ln of the sum of e^log, with derivatives also where some are -inf."""
    top = detached(xp, reduce(xp.maximum, logs))
    top = xp.where(xp.isfinite(top), top, 0.0)
    return top + log_or_minus_inf(xp, sum(xp.exp(log - top) for log in logs))


def log_logistic(xp: Namespace, x: Array) -> Array:
    """ln(1 / (1 + e^-x))."""
    return xp.where(x < 0, x, 0.0) - xp.log1p(xp.exp(xp.where(x < 0, x, -x)))


def both_tails(xp: Namespace, log_tail: Array, is_lower: Array) -> tuple[Array, Array]:
    """The lower and upper tails, from one of them."""
    other = log_complement(xp, log_tail)
    return xp.where(is_lower, log_tail, other), xp.where(is_lower, other, log_tail)


def tails_within(
    xp: Namespace, tails: tuple[Array, Array], before: Array, after: Array
) -> tuple[Array, Array]:
    """The log tails, made exact where x is before all the probability or after it."""
    lower = xp.where(before, -np.inf, xp.where(after, 0.0, tails[0]))
    return lower, xp.where(before, 0.0, xp.where(after, -np.inf, tails[1]))


def poisson_kernel(xp: Namespace, count: Array, mean: Array) -> Array:
    """ln of Poisson(count | mean) / Poisson(count | count). Rounding the ratio barely moves it."""
    regular = (count > 0) & (mean > 0)
    ratio = xp.where(regular, mean / xp.where(count > 0, count, 1.0), 1.0)
    return xp.where(regular, count * (xp.log(ratio) - (ratio - 1)), xp.where(count > 0, -np.inf, -mean))


def poisson_kernel_given(xp: Namespace, count: Array, mean: Array, excess: Array) -> Array:
    """`poisson_kernel` from `excess` = mean - count, since a huge count multiplies the ratio's rounding."""
    is_near = xp.abs(excess) < count / 2
    share = xp.where(is_near, excess, 0.0) / xp.where(is_near, count, 1.0)
    return xp.where(is_near, count * (xp.log1p(share) - share), poisson_kernel(xp, count, mean))


def poisson_peak(xp: Namespace, count: Array) -> Array:
    """ln Poisson(count | count). NumPy looks up the usual counts."""
    if xp is np and ((places := np.fmin(np.abs(count), len(PEAKS) - 1).astype(int)) == count).all():
        return PEAKS[places]
    return stirling_peak(xp, count)


def stirling_peak(xp: Namespace, count: Array) -> Array:
    """By Stirling's series, where the direct form would cancel (Loader 2000).

    A small count is first raised by 8. JAX's own `gammaln` takes far longer to compile with its derivatives.
    """
    small = count < 8
    m = xp.where(small & (count >= 0), count, 0.0)
    n = xp.where(small, m + 8, count)
    inverse, log_n = 1 / n, xp.log(n)
    r = inverse * inverse
    series = 1 / 1680 - r * (1 / 1188 - r * (691 / 360360 - r / 156))
    peak = -LOG_ROOT_2PI - log_n / 2 - inverse * (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * series)))
    # (m + 1) ... (m + 8) / n^8, with the factors in pairs.
    u = m * (m + 9)
    product = (u + 8) * (u + 14) * (u + 18) * (u + 20) * xp.where(small, (r * r) ** 2, 1.0)
    lowered = peak + (xp.log(product) + 8) + (x_log(xp, m, m) - m * log_n)
    return xp.where(small, lowered, peak)


PEAKS = stirling_peak(np, np.arange(4096.0))


def digamma_above_1(xp: Namespace, m: Array) -> Array:
    """psi(1 + m) to 1e-10, by six steps of its recurrence and then its series. It too compiles quickly."""
    u, inverse = m * (m + 7), 1 / (m + 7)
    r, steps = inverse * inverse, (2 * m + 7) * (1 / (u + 6) + 1 / (u + 10) + 1 / (u + 12))
    return xp.log(m + 7) - inverse / 2 - r * (1 / 12 - r * (1 / 120 - r * (1 / 252 - r / 240))) - steps


def log_poisson(xp: Namespace, count: Array, mean: Array) -> Array:
    return poisson_kernel(xp, count, mean) + poisson_peak(xp, count)


def log_binomial(xp: Namespace, a: Array, b: Array, p: Array, q: Array) -> Array:
    """ln of the probability of a successes and b failures, neither necessarily whole; q is 1 - p."""
    n, excess = a + b, b * p - a * q
    kernels = poisson_kernel_given(xp, a, n * p, excess) + poisson_kernel_given(xp, b, n * q, -excess)
    return kernels + poisson_peak(xp, a) + poisson_peak(xp, b) - poisson_peak(xp, n)


def log_exprel(xp: Namespace, z: Array) -> Array:
    """ln((e^z - 1) / z), smooth through z = 0."""
    small = xp.abs(z) < 0.1
    size, s = xp.where(small, 1.0, xp.abs(z)), z * z
    series = z / 2 + s * (1 / 24 - s * (1 / 2880 - s * (1 / 181440 - s / 9676800)))
    return xp.where(small, series, xp.where(z > 0, z, 0.0) + xp.log(-xp.expm1(-size) / size))


def trigamma(xp: Namespace, x: Array) -> Array:
    return special(xp).polygamma(1, x)
