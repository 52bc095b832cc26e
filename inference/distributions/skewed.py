"""Peaks whose two sides differ."""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Array, Floats, detached, special
from inference.distributions.base import Condition, Shape, finite, positive
from inference.distributions.incomplete import Tails, log_mills, normal_tails
from inference.distributions.inversion import Searched
from inference.distributions.logs import LOG_ROOT_2PI, both_tails, log_complement, log_sum
from inference.distributions.plain import Plain
from inference.distributions.real import LocationScale

# Under this ratio of sigma to the scale, two tails of the normal are too alike to subtract.
SHARP = 1e-4
# Under this shape, the moments of an extreme value are Gumbel's, as nearly as rounding lets them differ.
GUMBEL = 1e-8
# Under this, ln(1 + u) / u is taken from its series, whose first term left out is then 1e-17.
SMALL = 0.01


@dataclass(frozen=True)
class ExpNormal(Searched, Plain):
    """The sum of a normal and an exponential with mean `scale`."""

    mu: Array
    sigma: Array
    scale: Array

    closed = False

    def support(self) -> tuple[Array, Array]:
        return -np.inf, np.inf

    def conditions(self) -> list[Condition]:
        return [finite("mu", self.mu), *positive(sigma=self.sigma, scale=self.scale)]

    def log_height(self, z: Array) -> Array:
        """ln of the density times the scale, which is exp(r^2 / 2 - r z) Phi(z - r) for r = sigma / scale."""
        xp, r = self.xp, self.sigma / self.scale
        rising = z < r
        mills = log_mills(xp, xp.where(rising, r - z, z - r)) - LOG_ROOT_2PI
        falling = r * (r / 2 - z) + xp.log1p(-xp.exp(mills - (z - r) ** 2 / 2))
        return xp.where(rising, mills - z * z / 2, falling)

    def kernel(self, x: Array) -> Array:
        return self.log_height((x - self.mu) * (1 / self.sigma)) - self.xp.log(self.scale)

    def tails(self, x: Array) -> Tails:
        """They are the normal's, less and plus the density times the scale."""
        xp, z, r = self.xp, (x - self.mu) / self.sigma, self.sigma / self.scale
        (below, above), height = normal_tails(xp, z), self.log_height(z)
        depth, middle = xp.where(z < 0, -z, 0.0), xp.where(z < -1e3, 0.0, z - r / 2)
        # ln of the height over the normal's lower tail: for a small r, from its slope in r.
        gap = xp.where(z < 0, log_mills(xp, depth + r) - log_mills(xp, depth), height - below)
        slope = middle + xp.exp(-log_mills(xp, xp.where(middle < 20, -middle, -20.0)))
        gap = xp.where(z < -1e3, -xp.log1p(r / xp.maximum(depth, 1.0)), xp.where(r < SHARP, -r * slope, gap))
        lower, upper = below + log_complement(xp, gap), log_sum(xp, above, height)
        return both_tails(xp, xp.where(lower < upper, lower, upper), lower < upper)

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        delay = self.scale * rng.standard_exponential(shape)
        return np.asarray(self.mu + self.sigma * rng.standard_normal(shape) + delay)

    def mean(self) -> Array:
        return self.mu + self.scale

    def variance(self) -> Array:
        return self.sigma**2 + self.scale**2


@dataclass(frozen=True)
class GeneralisedExtremeValue(LocationScale):
    """Its cdf is exp(-(1 + xi z)^(-1 / xi)) (Coles 2001), which is Gumbel's at xi = 0."""

    xi: Array

    scale_name = "scale"
    may_lack_variance = True

    def conditions(self) -> list[Condition]:
        return [*super().conditions(), finite("shape", self.xi)]

    def support(self) -> tuple[Array, Array]:
        xp = self.xp
        end = self.mu - self.scale / xp.where(self.xi == 0, 1.0, self.xi)
        return xp.where(self.xi > 0, end, -np.inf), xp.where(self.xi < 0, end, np.inf)

    def interior(self) -> Array:
        return detached(self.xp, self.mu)

    def gumbel(self, z: Array) -> Array:
        """ln(1 + xi z) / xi, which has Gumbel's distribution."""
        xp, u = self.xp, self.xi * z
        small = xp.abs(u) < SMALL
        near, series = xp.where(small, u, 0.0), 0.0
        for power in range(8, 0, -1):
            series = 1 / power - near * series
        return xp.where(small, z * series, xp.log1p(u) / xp.where(small, 1.0, self.xi))

    def standard_kernel(self, z: Array) -> Array:
        y = self.gumbel(z)
        return -(1 + self.xi) * y - self.xp.exp(-y)

    def standard_tails(self, z: Array) -> Tails:
        xp, y = self.xp, self.gumbel(z)
        lower = -xp.exp(-y)
        return lower, xp.where(y > 30, lower / 2 - y, log_complement(xp, lower))

    def standard_quantile(self, p: Array) -> Array:
        y = -np.log(-np.log(p))
        return np.where(self.xi == 0, y, np.expm1(self.xi * y) / np.where(self.xi == 0, 1.0, self.xi))

    def log_gamma_slope(self, times: int) -> Array:
        """ln Gamma(1 - u) / u at u = times * xi, wherever that moment exists."""
        xp, u = self.xp, times * self.xi
        small = xp.abs(u) < SMALL
        near, far, series = xp.where(small, u, 0.0), xp.where(small | (u >= 1), 0.5, u), 0.0
        for power in range(9, 1, -1):
            series = near * (float(special(np).zeta(power)) / power + series)
        return xp.where(small, np.euler_gamma + series, special(xp).gammaln(1 - far) / far)

    def mean(self) -> Array:
        """mu + scale (Gamma(1 - xi) - 1) / xi."""
        slope = self.log_gamma_slope(1)
        return self.xp.where(self.xi < 1, self.mu + self.scale * slope * self.growth(self.xi * slope), np.inf)

    def variance(self) -> Array:
        """scale^2 (Gamma(1 - 2 xi) - Gamma(1 - xi)^2) / xi^2."""
        xp, slope, is_gumbel = self.xp, self.log_gamma_slope(1), self.xp.abs(self.xi) < GUMBEL
        excess = 2 * (self.log_gamma_slope(2) - slope) / xp.where(is_gumbel, 1.0, self.xi)
        excess = xp.where(is_gumbel, np.pi**2 / 6, excess)
        standard = xp.exp(2 * self.xi * slope) * excess * self.growth(self.xi**2 * excess)
        return xp.where(self.xi < 0.5, self.scale**2 * standard, np.inf)

    def growth(self, u: Array) -> Array:
        """(e^u - 1) / u."""
        xp, is_tiny = self.xp, self.xp.abs(u) < GUMBEL
        return xp.where(is_tiny, 1 + u / 2, xp.expm1(u) / xp.where(is_tiny, 1.0, u))
