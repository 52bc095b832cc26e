"""The density and both tails of each shape at x, from their definitions, in arbitrary precision."""

from functools import cache

import numpy as np
from mpmath import mp, mpf
from scipy import integrate, special

# Of continued fractions and series, which is plenty unless a large shape has its peak at x.
TERMS = 60


def normal(x, mu, sigma):
    z = (x - mu) / sigma
    return mp.npdf(z) / sigma, mp.ncdf(z), mp.ncdf(-z)


def two_normals(x, mu, sigma, weight):
    both = zip(normal(x, mu, sigma), normal(x, -mu, 1), strict=True)
    return [(first + weight * second) / (1 + weight) for first, second in both]


def lognormal(x, mu, sigma):
    density, *tails = normal(mp.log(x), mu, sigma)
    return density / x, *tails


def half_normal(x, sigma):
    density, _, upper = normal(x, 0, sigma)
    return 2 * density, mp.erf(x / sigma / mp.sqrt(2)), 2 * upper


def cauchy(x, mu, scale):
    z = (x - mu) / scale
    return 1 / (mp.pi * scale * (1 + z * z)), mp.atan2(1, -z) / mp.pi, mp.atan2(1, z) / mp.pi


def half_cauchy(x, scale):
    density, _, upper = cauchy(x, 0, scale)
    return 2 * density, 1 - 2 * upper, 2 * upper


def symmetric(density, tail, z):
    return (density, tail, 1 - tail) if z < 0 else (density, 1 - tail, tail)


def laplace(x, mu, scale):
    tail = mp.exp(-abs(x - mu) / scale) / 2
    return symmetric(tail / scale, tail, x - mu)


def incomplete_beta(a, b, x):
    """Both tails, by the continued fraction of DLMF 8.17.22 on the side where it converges soon."""
    if x > (a + 1) / (a + b + 2):
        return incomplete_beta(b, a, 1 - x)[::-1]
    rest = mpf(1)
    for m in range(TERMS, -1, -1):
        rest = 1 - (a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1) * rest)
        rest = 1 + m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m) * rest) if m else rest
    lower = x**a * (1 - x) ** b / (a * mp.beta(a, b) * rest)
    return lower, 1 - lower


def student_t(x, nu, mu, sigma):
    z = (x - mu) / sigma
    density = (1 + z * z / nu) ** (-(nu + 1) / 2) / (mp.sqrt(nu) * mp.beta(nu / 2, 0.5) * sigma)
    return symmetric(density, incomplete_beta(nu / 2, mpf(0.5), nu / (nu + z * z))[0] / 2, z)


def beta(x, a, b):
    return x ** (a - 1) * (1 - x) ** (b - 1) / mp.beta(a, b), *incomplete_beta(a, b, x)


def gamma(x, k, rate):
    t = rate * x
    front = t**k * mp.exp(-t) * mp.rgamma(k)
    if t < k + 20:
        lower = front / k * mp.hyp1f1(1, k + 1, t, maxterms=20 * TERMS)
        return front / x, lower, 1 - lower
    # Legendre's continued fraction, DLMF 8.9.2.
    rest = mpf(0)
    for i in range(TERMS, 0, -1):
        rest = i * (k - i) / (t + 2 * i + 1 - k + rest)
    upper = front / (t + 1 - k + rest)
    return front / x, 1 - upper, upper


def inverse_gamma(x, k, scale):
    density, lower, upper = gamma(1 / x, k, scale)
    return density / x**2, upper, lower


def weibull(x, k, scale):
    # Further out, the exponent alone would fill the memory.
    hazard = min((x / scale) ** k, mpf(10) ** 400)
    return k / x * hazard * mp.exp(-hazard), -mp.expm1(-hazard), mp.exp(-hazard)


def power_law(x, index, low, high):
    first, here, last = (mpf(end) ** (1 - index) / (1 - index) for end in (low, x, high))
    return x**-index / (last - first), (here - first) / (last - first), (last - here) / (last - first)


def crystal_ball(x, mu, sigma, alpha, n):
    z, root = (x - mu) / sigma, mp.sqrt(2 * mp.pi)
    tail, core = n / alpha / (n - 1) * mp.exp(-(alpha**2) / 2), root * mp.ncdf(alpha)
    if z < -alpha:
        base = 1 - alpha / n * (z + alpha)
        height, lower = mp.exp(-(alpha**2) / 2) * base**-n, tail * base ** (1 - n)
        upper = tail - lower + core
    else:
        height, upper = mp.exp(-z * z / 2), root * mp.ncdf(-z)
        lower = tail + root * (mp.ncdf(z) - mp.ncdf(-alpha))
    return height / sigma / (tail + core), lower / (tail + core), upper / (tail + core)


def double_crystal_ball(x, mu, sigma, n_low, n_high):
    def half(z, alpha, n):
        """The height at z >= 0, and the area beyond."""
        base = 1 + alpha / n * max(z - alpha, 0)
        tail = n / alpha / (n - 1) * mp.exp(-(alpha**2) / 2) * base ** (1 - n)
        core = mp.sqrt(2 * mp.pi) * (mp.ncdf(-min(z, alpha)) - mp.ncdf(-alpha))
        return mp.exp(-(min(z, alpha) ** 2) / 2) * base**-n, tail + core

    z, sides = (x - mu) / sigma, ((mpf(1.5), n_low), (mpf(0.7), n_high))
    area = sum(half(0, *side)[1] for side in sides)
    height, tail = half(abs(z), *sides[z > 0])
    return symmetric(height / sigma / area, tail / area, z)


def exp_normal(x, mu, sigma, scale):
    z, r = (x - mu) / sigma, sigma / scale
    # The exponent may have 70 digits before its point.
    with mp.extradps(80):
        height = mp.exp(r * (r / 2 - z)) * mp.ncdf(z - r)
        return height / scale, mp.ncdf(z) - height, mp.ncdf(-z) + height


def voigt(x, gamma):
    """By Cauchy and Riemann's equations, the tail grows with gamma as the profile's imaginary part."""
    if max(abs(x), gamma) > 1e7 or not gamma:
        return cauchy(x, 0, gamma) if gamma else normal(x, 0, 1)
    z = mp.mpc(abs(x), gamma) / mp.sqrt(2)
    with mp.extradps(40):
        density = (mp.exp(-z * z) * mp.erfc(-1j * z)).real / mp.sqrt(2 * mp.pi)
    grown = integrate.quad(
        lambda y: special.wofz(float(z.real) + 1j * y).imag, 0, float(z.imag), epsabs=0, epsrel=1e-13
    )
    return symmetric(density, mp.ncdf(-abs(x)) + grown[0] / mp.sqrt(mp.pi), x)


def von_mises(x, kappa):
    def area(a, b):
        """By SciPy, in units of the arc's greatest height."""
        top = 1 if a < 1 < b else max(np.cos(a - 1), np.cos(b - 1))
        found = integrate.quad(
            lambda t: np.exp(float(kappa) * (np.cos(t - 1) - top)), a, b, epsabs=0, epsrel=1e-12
        )
        return found[0] * mp.exp(kappa * top)

    whole = 2 * mp.pi * mp.besseli(0, kappa)
    return (
        mp.exp(kappa * mp.cos(x - 1)) / whole,
        area(-np.pi, float(x)) / whole,
        area(float(x), np.pi) / whole,
    )


def gev(x, xi):
    t = mp.exp(-mp.log1p(xi * x) / xi)
    return t ** (xi + 1) * mp.exp(-t), mp.exp(-t), -mp.expm1(-t)


@cache
def logs(shape, xs, arguments):
    """Of the density and both tails, shaped (3, arguments, xs)."""
    values = [[[mp.log(value) for value in shape(mpf(x), mpf(a))] for x in xs] for a in arguments]
    return np.moveaxis(np.array(values, float), -1, 0)


def poisson(x, mean):
    return mean**x * mp.exp(-mean) / mp.factorial(x), *gamma(mean, x + 1, 1)[:0:-1]


def binomial(x, n, p):
    return mp.binomial(n, x) * p**x * (1 - p) ** (n - x), *incomplete_beta(x + 1, n - x, p)[::-1]


def negative_binomial(x, mean, k):
    p = mean / (mean + k)
    return mp.binomial(x + k - 1, x) * p**x * (1 - p) ** k, *incomplete_beta(x + 1, k, p)[::-1]
