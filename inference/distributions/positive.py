"""Continuous distributions of positive values."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from inference.arrays import Array, Floats, special
from inference.distributions.base import Condition, Information, Shape, cross_term, finite, positive
from inference.distributions.incomplete import Tails, gamma_tails, normal_tails
from inference.distributions.logs import (
    LOG_ROOT_2PI,
    both_tails,
    log_complement,
    log_poisson,
    trigamma,
    x_log,
)
from inference.distributions.plain import Plain


@dataclass(frozen=True)
class Positive(Plain):
    # The arguments that must be positive, by their names in formulas where those differ.
    positives: ClassVar[dict[str, str]]

    def support(self) -> tuple[Array, Array]:
        return 0.0, np.inf

    def interior(self) -> Array:
        return 1.0

    def conditions(self) -> list[Condition]:
        return positive(**{shown: getattr(self, name) for name, shown in self.positives.items()})


@dataclass(frozen=True)
class LogNormal(Positive):
    mu: Array
    sigma: Array

    closed = False

    def conditions(self) -> list[Condition]:
        return [finite("mu", self.mu), *positive(sigma=self.sigma)]

    def kernel(self, x: Array) -> Array:
        return -0.5 * ((self.xp.log(x) - self.mu) / self.sigma) ** 2 - self.xp.log(self.sigma)

    def log_base(self, x: Array) -> Array:
        return -self.xp.log(self.xp.where(x > 0, x, 1.0)) - LOG_ROOT_2PI

    def tails(self, x: Array) -> Tails:
        return normal_tails(self.xp, (self.xp.log(x) - self.mu) / self.sigma)

    def quantile(self, p: Array) -> Floats:
        return np.asarray(np.exp(self.mu + self.sigma * special(np).ndtri(p)))

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        return np.asarray(np.exp(self.mu + self.sigma * rng.standard_normal(shape)))

    def information(self) -> Information:
        return [(self.mu, 1 / self.sigma**2), (self.sigma, 2 / self.sigma**2)]

    def mean(self) -> Array:
        return self.xp.exp(self.mu + self.sigma**2 / 2)

    def variance(self) -> Array:
        return self.mean() ** 2 * self.xp.expm1(self.sigma**2)

    def typical(self) -> tuple[Array, Array]:
        return self.xp.exp(self.mu), self.xp.exp(self.mu) * self.sigma


@dataclass(frozen=True)
class HalfNormal(Positive):
    sigma: Array

    positives: ClassVar = {"sigma": "sigma"}

    def kernel(self, x: Array) -> Array:
        return -0.5 * (x / self.sigma) ** 2 - self.xp.log(self.sigma)

    def log_base(self, x: Array) -> Array:
        return math.log(2) - LOG_ROOT_2PI

    def tails(self, x: Array) -> Tails:
        xp, z = self.xp, x / self.sigma
        lower, upper = xp.log(special(xp).erf(z / math.sqrt(2))), math.log(2) + normal_tails(xp, z)[1]
        return both_tails(xp, xp.where(z < 1, lower, upper), z < 1)

    def quantile(self, p: Array) -> Floats:
        return np.asarray(self.sigma * math.sqrt(2) * special(np).erfinv(p))

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        return np.asarray(self.sigma * np.abs(rng.standard_normal(shape)))

    def information(self) -> Information:
        return [(self.sigma, 2 / self.sigma**2)]

    def mean(self) -> Array:
        return self.sigma * math.sqrt(2 / math.pi)

    def variance(self) -> Array:
        return self.sigma**2 * (1 - 2 / math.pi)


@dataclass(frozen=True)
class HalfCauchy(Positive):
    scale: Array

    positives: ClassVar = {"scale": "scale"}

    def kernel(self, x: Array) -> Array:
        return -self.xp.log1p((x / self.scale) ** 2) - self.xp.log(self.scale)

    def log_base(self, x: Array) -> Array:
        return math.log(2 / math.pi)

    def tails(self, x: Array) -> Tails:
        lower, upper = self.xp.arctan2(x, self.scale), self.xp.arctan2(self.scale, x)
        return self.xp.log(lower / (math.pi / 2)), self.xp.log(upper / (math.pi / 2))

    def quantile(self, p: Array) -> Floats:
        return np.where(p == 1, np.inf, self.scale * np.tan(math.pi / 2 * p))

    def information(self) -> Information:
        return [(self.scale, 0.5 / self.scale**2)]

    def typical(self) -> tuple[Array, Array]:
        return self.scale, self.scale


@dataclass(frozen=True)
class Exponential(Positive):
    rate: Array

    positives: ClassVar = {"rate": "the rate or scale"}

    def kernel(self, x: Array) -> Array:
        return self.xp.log(self.rate) - self.rate * x

    def tails(self, x: Array) -> Tails:
        return log_complement(self.xp, -self.rate * x), -self.rate * x

    def quantile(self, p: Array) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(-np.log1p(-p) / self.rate)

    def tail_shares(self, x: Array) -> Tails:
        xp, endless = self.xp, x == np.inf
        exponent = -self.rate * xp.where((x > 0) & ~endless, x, 0.0)
        return xp.where(endless, 1.0, -xp.expm1(exponent)), xp.where(endless, 0.0, xp.exp(exponent))

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        return np.asarray(rng.standard_exponential(shape) / self.rate)

    def information(self) -> Information:
        return [(self.rate, 1 / self.rate**2)]

    def mean(self) -> Array:
        return 1 / self.rate

    def variance(self) -> Array:
        return 1 / self.rate**2


@dataclass(frozen=True)
class Gamma(Positive):
    k: Array
    rate: Array

    positives: ClassVar = {"k": "the shape", "rate": "the rate or scale"}

    def kernel(self, x: Array) -> Array:
        xp, inner = self.xp, self.xp.where(x > 0, x, 1.0)
        inside = log_poisson(xp, self.k, self.rate * inner) + xp.log(self.k) - xp.log(inner)
        return xp.where(x > 0, inside, x_log(xp, self.k - 1, 0.0) + xp.log(self.rate))

    def tails(self, x: Array) -> Tails:
        return gamma_tails(self.xp, self.k, self.rate * x)

    def quantile(self, p: Array) -> Floats:
        return np.asarray(special(np).gammaincinv(self.k, p) / self.rate)

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        # With a tiny shape, draws round to 0, where the density is infinite.
        return np.asarray(np.maximum(rng.standard_gamma(self.k, shape) / self.rate, 1e-300))

    def information(self) -> Information:
        return [(self.xp.log(self.mean()), self.k), (self.k, trigamma(self.xp, self.k) - 1 / self.k)]

    def mean(self) -> Array:
        return self.k / self.rate

    def variance(self) -> Array:
        return self.k / self.rate**2


@dataclass(frozen=True)
class Chi2(Gamma):
    positives: ClassVar = {"k": "dof"}


@dataclass(frozen=True)
class InverseGamma(Positive):
    k: Array
    scale: Array

    closed = False
    may_lack_variance = True
    positives: ClassVar = {"k": "the shape", "scale": "scale"}

    def kernel(self, x: Array) -> Array:
        return log_poisson(self.xp, self.k, self.scale / x) + self.xp.log(self.k) - self.xp.log(x)

    def tails(self, x: Array) -> Tails:
        return gamma_tails(self.xp, self.k, self.scale / x)[::-1]

    def quantile(self, p: Array) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray(self.scale / special(np).gammainccinv(self.k, p))

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        return 1 / Gamma(np, self.k, self.scale).sample(rng, shape)

    def information(self) -> Information:
        return Gamma(self.xp, self.k, self.scale).information()

    def mean(self) -> Array:
        return self.xp.where(self.k > 1, self.scale / self.xp.where(self.k > 1, self.k - 1, 1.0), np.inf)

    def variance(self) -> Array:
        excess = self.xp.where(self.k > 2, self.k - 2, 1.0)
        return self.xp.where(self.k > 2, self.mean() ** 2 / excess, np.inf)

    def typical(self) -> tuple[Array, Array]:
        return self.scale / self.k, self.scale / self.k**1.5


@dataclass(frozen=True)
class Weibull(Positive):
    k: Array
    scale: Array

    positives: ClassVar = {"k": "the shape", "scale": "scale"}

    def kernel(self, x: Array) -> Array:
        xp = self.xp
        log_z = xp.log(xp.where(x > 0, x, 1.0)) - xp.log(self.scale)
        shape = xp.where(x > 0, (self.k - 1) * log_z - xp.exp(self.k * log_z), x_log(xp, self.k - 1, 0.0))
        return shape + (xp.log(self.k) - xp.log(self.scale))

    def tails(self, x: Array) -> Tails:
        xp = self.xp
        log_hazard = self.k * (xp.log(x) - xp.log(self.scale))
        upper = -xp.exp(log_hazard)
        return xp.where(log_hazard < -40, log_hazard, log_complement(xp, xp.minimum(upper, -1e-30))), upper

    def quantile(self, p: Array) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(self.scale * (-np.log1p(-p)) ** (1 / self.k))

    def information(self) -> Information:
        log_k, log_scale, shift = self.xp.log(self.k), self.xp.log(self.scale), 1 - np.euler_gamma
        return [
            (log_scale, self.k**2),
            (log_k, shift**2 + math.pi**2 / 6),
            *cross_term(log_k, log_scale, -shift * self.k),
        ]

    def moment(self, order: int) -> Array:
        return self.scale**order * self.xp.exp(special(self.xp).gammaln(1 + order / self.k))

    def mean(self) -> Array:
        return self.moment(1)

    def variance(self) -> Array:
        return self.moment(2) - self.moment(1) ** 2

    def typical(self) -> tuple[Array, Array]:
        return self.scale, self.scale / self.k
