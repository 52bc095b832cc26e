"""Distributions on the whole real line, each a standard shape moved to `mu` and stretched by `scale`."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from inference.arrays import Array, Floats, detached, special
from inference.distributions.base import HUGE, Condition, Information, Shape, cross_term, finite, positive
from inference.distributions.incomplete import FAR, Tails, beta_tails, normal_tails, scaled_tail
from inference.distributions.logs import (
    LOG_2,
    LOG_ROOT_2PI,
    both_tails,
    log_complement,
    log_difference,
    poisson_peak,
    trigamma,
)
from inference.distributions.plain import Plain


@dataclass(frozen=True)
class LocationScale(Plain):
    mu: Array
    scale: Array

    closed = False
    scale_name: ClassVar[str] = "sigma"

    @abstractmethod
    def standard_kernel(self, z: Array) -> Array: ...

    @abstractmethod
    def standard_tails(self, z: Array) -> Tails: ...

    @abstractmethod
    def standard_quantile(self, p: Array) -> Array: ...

    def standard_sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self.standard_quantile(rng.random(shape))

    def support(self) -> tuple[Array, Array]:
        return -np.inf, np.inf

    def conditions(self) -> list[Condition]:
        return [finite("mu", self.mu), *positive(**{self.scale_name: self.scale})]

    def interior(self) -> Array:
        return 0.0

    def kernel(self, x: Array) -> Array:
        return self.standard_kernel((x - self.mu) * (1 / self.scale)) - self.xp.log(self.scale)

    def tails(self, x: Array) -> Tails:
        return self.standard_tails((x - self.mu) / self.scale)

    def quantile(self, p: Array) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(self.mu + self.scale * self.standard_quantile(np.asarray(p)))

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        return np.asarray(self.mu + self.scale * self.standard_sample(rng, shape))

    def typical(self) -> tuple[Array, Array]:
        return self.mu, self.scale


@dataclass(frozen=True)
class Normal(LocationScale):
    def standard_kernel(self, z: Array) -> Array:
        return -0.5 * z * z

    def log_base(self, x: Array) -> Array:
        return -LOG_ROOT_2PI

    def standard_tails(self, z: Array) -> Tails:
        return normal_tails(self.xp, z)

    def standard_quantile(self, p: Array) -> Array:
        return special(np).ndtri(p)

    def tail_shares(self, x: Array) -> Tails:
        xp, (z, rise) = self.xp, self.expanded(x, 0.0)
        tail = special(xp).erfc(xp.abs(z) / math.sqrt(2)) / 2
        return xp.where(z < 0, tail, 1 - tail) + rise, xp.where(z < 0, 1 - tail, tail) - rise

    def tails_over(self, x: Array, log_unit: Array) -> Tails:
        xp, (z, rise) = self.xp, self.expanded(x, log_unit)
        exponent = xp.where(xp.abs(z) > FAR, -z * z / 2 - LOG_ROOT_2PI, 0.0) - log_unit
        tail = scaled_tail(xp, xp.abs(z)) * xp.exp(xp.minimum(exponent, HUGE))
        rest = xp.exp(xp.minimum(-log_unit, HUGE)) - xp.where(log_unit < -HUGE / 2, 0.0, tail)
        return xp.where(z < 0, tail, rest) + rise, xp.where(z < 0, rest, tail) - rise

    def expanded(self, x: Array, log_unit: Array) -> tuple[Array, Array]:
        """The standard score without derivatives; and 0 with the first four of the cdf over e^log_unit.

        They are Hermite polynomials times the density, which compile far sooner than those of erfc.
        """
        xp, endless = self.xp, self.xp.isinf(x)
        moving = (xp.where(endless, 0.0, x) - self.mu) / self.scale
        z = xp.where(endless, x, still := detached(xp, moving))
        if xp is np:
            return z, 0.0
        height, step = xp.exp(xp.minimum(-z * z / 2 - LOG_ROOT_2PI - log_unit, HUGE)), moving - still
        w = xp.where(height > 0, z, 0.0)
        series = 1 + step * (-w / 2 + step * ((w * w - 1) / 6 + step * (w * (3 - w * w) / 24)))
        return z, height * step * series

    def tail_quantile(self, log_tail: Array, upper: Array) -> Floats:
        z = special(np).ndtri_exp(log_tail)
        return np.asarray(self.mu + self.scale * np.where(upper, -z, z))

    def standard_sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.standard_normal(shape)

    def information(self) -> Information:
        return [(self.mu, 1 / self.scale**2), (self.scale, 2 / self.scale**2)]

    def mean(self) -> Array:
        return self.mu

    def variance(self) -> Array:
        return self.scale**2


@dataclass(frozen=True)
class StudentT(LocationScale):
    nu: Array

    may_lack_variance = True

    def conditions(self) -> list[Condition]:
        return [*super().conditions(), *positive(nu=self.nu)]

    def standard_kernel(self, z: Array) -> Array:
        xp, nu = self.xp, self.nu
        # The ratio of gamma functions, in a form that holds for very large nu.
        ratio = poisson_peak(xp, nu / 2) - poisson_peak(xp, (nu + 1) / 2) + (nu - 1) / 2 * xp.log1p(1 / nu)
        return ratio - 0.5 - (nu + 1) / 2 * xp.log1p(z * z / nu)

    def log_base(self, x: Array) -> Array:
        return -LOG_ROOT_2PI

    def standard_tails(self, z: Array) -> Tails:
        xp, nu = self.xp, self.nu
        central = z * z < 1e-16 * xp.minimum(nu, 1.0)
        square = xp.where(central, 1.0, z * z)
        outside = beta_tails(xp, nu / 2, 0.5, nu / (nu + square), 1 / (1 + nu / square))[0]
        inside = 2 * xp.where(central, xp.where(z < 0, -z, z), 0.0) * xp.exp(self.standard_kernel(0.0))
        tail = xp.where(central, xp.log1p(-inside / math.sqrt(2 * math.pi)), outside)
        return both_tails(xp, tail - LOG_2, z < 0)

    def standard_quantile(self, p: Array) -> Array:
        return np.where(p == 0, -np.inf, special(np).stdtrit(self.nu, p))

    def standard_sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.standard_t(self.nu, shape)

    def information(self) -> Information:
        """Lange, Little and Taylor 1989, appendix B."""
        xp, nu = self.xp, self.nu
        of_nu = (trigamma(xp, nu / 2) - trigamma(xp, (nu + 1) / 2)) / 4
        return [
            (self.mu, (nu + 1) / (nu + 3) / self.scale**2),
            (self.scale, 2 * nu / (nu + 3) / self.scale**2),
            (nu, of_nu - (nu + 5) / (2 * nu * (nu + 1) * (nu + 3))),
            *cross_term(nu, xp.log(self.scale), -2 / ((nu + 1) * (nu + 3))),
        ]

    def mean(self) -> Array:
        return self.xp.where(self.nu > 1, self.mu, np.nan)

    def variance(self) -> Array:
        excess = self.xp.where(self.nu > 2, self.nu - 2, 1.0)
        return self.xp.where(self.nu > 2, self.scale**2 * self.nu / excess, np.inf)


@dataclass(frozen=True)
class Cauchy(LocationScale):
    scale_name = "scale"

    def standard_kernel(self, z: Array) -> Array:
        return -self.xp.log1p(z * z)

    def log_base(self, x: Array) -> Array:
        return -math.log(math.pi)

    def standard_tails(self, z: Array) -> Tails:
        xp = self.xp
        return xp.log(xp.arctan2(1.0, -z) / math.pi), xp.log(xp.arctan2(1.0, z) / math.pi)

    def standard_quantile(self, p: Array) -> Array:
        return np.sign(p - 0.5) / np.tan(math.pi * np.minimum(p, 1 - p))

    def information(self) -> Information:
        return [(self.mu, 0.5 / self.scale**2), (self.scale, 0.5 / self.scale**2)]


@dataclass(frozen=True)
class Laplace(LocationScale):
    scale_name = "scale"

    def standard_kernel(self, z: Array) -> Array:
        return -self.xp.abs(z)

    def log_base(self, x: Array) -> Array:
        return -LOG_2

    def standard_tails(self, z: Array) -> Tails:
        return both_tails(self.xp, self.xp.where(z < 0, z, -z) - LOG_2, z < 0)

    def standard_quantile(self, p: Array) -> Array:
        return np.sign(0.5 - p) * np.log(2 * np.minimum(p, 1 - p))

    def information(self) -> Information:
        return [(self.mu, 1 / self.scale**2), (self.scale, 1 / self.scale**2)]

    def mean(self) -> Array:
        return self.mu

    def variance(self) -> Array:
        return 2 * self.scale**2


@dataclass(frozen=True)
class CrystalBall(LocationScale):
    """A normal core with a power-law tail (Skwarnicki 1986): below the peak, or above it if alpha < 0."""

    alpha: Array
    n: Array

    def conditions(self) -> list[Condition]:
        return [
            *super().conditions(),
            Condition(self.xp.abs(self.alpha), "alpha must not be 0"),
            Condition(self.n - 1, "n must be above 1"),
        ]

    def pieces(self) -> tuple[Array, Array, Array]:
        """|alpha|, and the logarithms of the tail's area and of the core's."""
        xp, cut = self.xp, self.xp.abs(self.alpha)
        tail = xp.log(self.n / (cut * (self.n - 1))) - cut * cut / 2
        return cut, tail, LOG_ROOT_2PI + normal_tails(xp, cut)[0]

    def depth(self, z: Array, cut: Array) -> Array:
        """ln of the power law's base, which is 0 at the join and in the core."""
        return self.xp.log1p(self.xp.where(z < -cut, -z - cut, 0.0) * (cut / self.n))

    def standard_kernel(self, z: Array) -> Array:
        cut, tail, core = self.pieces()
        z, area = z * self.xp.sign(self.alpha), self.xp.logaddexp(tail, core)
        return self.xp.where(z < -cut, -cut * cut / 2 - self.n * self.depth(z, cut), -0.5 * z * z) - area

    def standard_tails(self, z: Array) -> Tails:
        xp = self.xp
        cut, tail, core = self.pieces()
        z = z * xp.sign(self.alpha)
        below, above = normal_tails(xp, z)
        fall = (self.n - 1) * self.depth(z, cut)
        # Each side is a sum of areas. As a complement, a small one would be lost to rounding.
        core_below = LOG_ROOT_2PI + log_difference(xp, below, normal_tails(xp, -cut)[0])
        lower = xp.logaddexp(tail - fall, core_below)
        upper = xp.logaddexp(tail + log_complement(xp, -fall), xp.where(z < -cut, core, LOG_ROOT_2PI + above))
        smaller = xp.where(lower < upper, lower, upper) - xp.logaddexp(tail, core)
        lower, upper = both_tails(xp, smaller, lower < upper)
        return xp.where(self.alpha > 0, lower, upper), xp.where(self.alpha > 0, upper, lower)

    def standard_quantile(self, p: Array) -> Array:
        cut, tail, core = self.pieces()
        area = np.logaddexp(tail, core)
        lower, upper = np.where(self.alpha > 0, p, 1 - p), np.where(self.alpha > 0, 1 - p, p)
        depth = (tail - area - np.log(lower)) / (self.n - 1)
        in_core = -special(np).ndtri(upper * np.exp(area - LOG_ROOT_2PI))
        return np.sign(self.alpha) * np.where(depth > 0, -cut - self.n / cut * np.expm1(depth), in_core)
