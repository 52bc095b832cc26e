"""Distributions of counts."""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Array, Floats, Namespace, special
from inference.distributions.base import Condition, Information, Shape, finite, positive
from inference.distributions.incomplete import Tails, beta_tails, gamma_tails
from inference.distributions.inversion import Tabled, search_quantile
from inference.distributions.logs import poisson_kernel, poisson_kernel_given, poisson_peak
from inference.distributions.plain import Plain

# Log odds beyond which the smaller chance, or its square, would underflow.
FAR_LOGIT = 200.0


def reciprocal(xp: Namespace, variance: Array) -> Array:
    """The weight of a row in the information. A row that cannot vary has none."""
    return xp.where(variance > 1e-300, 1 / xp.where(variance > 1e-300, variance, 1.0), 0.0)


def whole(xp: Namespace, value: Array, name: str) -> Condition:
    return Condition(xp.where(value == xp.floor(value), 1.0, -1.0), f"{name} must be a whole number")


def draw_poisson(rng: np.random.Generator, mean: Array, shape: Shape) -> Floats:
    # NumPy's rejection test loses its digits at large means, where the skew-corrected normal is exact enough.
    large = mean > 1e10
    counts = np.asarray(rng.poisson(np.where(large, 0.0, mean), shape), dtype=float)
    if np.any(large):
        z = rng.standard_normal(shape)
        return np.where(large, np.round(mean + np.sqrt(mean) * z + (z * z - 1) / 6), counts)
    return counts


@dataclass(frozen=True)
class Count(Plain, Tabled):
    discrete = True

    def support(self) -> tuple[Array, Array]:
        return 0.0, np.inf

    def interior(self) -> Array:
        return 0.0

    def quantile(self, p: Array) -> Floats:
        return search_quantile(self, p)


@dataclass(frozen=True)
class Poisson(Count):
    mu: Array

    def conditions(self) -> list[Condition]:
        return [Condition(self.mean(), "the mean must not be negative", closed=True)]

    def kernel(self, x: Array) -> Array:
        return poisson_kernel(self.xp, x, self.mu)

    def log_base(self, x: Array) -> Array:
        return poisson_peak(self.xp, x)

    def tails(self, x: Array) -> Tails:
        xp, mu = self.xp, self.mean()
        upper, lower = gamma_tails(xp, x + 1, xp.where(mu == 0, 1.0, mu))
        return xp.where(mu == 0, xp.where(x == 0, -mu, 0.0), lower), xp.where(mu == 0, -np.inf, upper)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Floats:
        return draw_poisson(rng, self.mean(), shape)

    def information(self) -> Information:
        return [(self.mu, reciprocal(self.xp, self.mu))]

    def mean(self) -> Array:
        return self.mu

    def variance(self) -> Array:
        return self.mean()


@dataclass(frozen=True)
class LogPoisson(Poisson):
    """A Poisson whose `mu` is the logarithm of the mean."""

    def kernel(self, x: Array) -> Array:
        xp = self.xp
        log_ratio = self.mu - xp.log(xp.where(x > 0, x, 1.0))
        excess = xp.expm1(log_ratio)
        return xp.where(x > 0, x * (log_ratio - excess), -self.mean())

    def information(self) -> Information:
        return [(self.mu, self.mean())]

    def mean(self) -> Array:
        return self.xp.exp(self.mu)


@dataclass(frozen=True)
class ContinuousPoisson(Poisson):
    """Poisson's formula for counts that need not be whole. Its toys are whole."""

    def contains(self, x: Array) -> Array:
        return x >= 0


@dataclass(frozen=True)
class Binomial(Count):
    n: Array
    p: Array
    # Whether `p` holds the log odds.
    logit: bool = False
    # Whether no parameter affects `n`, so that the binomial coefficient belongs to `log_base`.
    known_n: bool = False

    def chances(self) -> tuple[Array, Array]:
        if self.logit:
            return special(self.xp).expit(self.p), special(self.xp).expit(-self.p)
        return self.p, 1 - self.p

    def support(self) -> tuple[Array, Array]:
        return 0.0, self.n

    def conditions(self) -> list[Condition]:
        of_n = [Condition(self.n, "n must not be negative", closed=True)]
        if self.known_n:
            of_n.append(whole(self.xp, self.n, "n"))
        if self.logit:
            return [*of_n, Condition(self.xp.where(self.xp.isnan(self.p), -1.0, 1.0), "p must be a number")]
        return [
            Condition(self.p, "p must not be negative", closed=True),
            Condition(1 - self.p, "p must not be above 1", closed=True),
            *of_n,
        ]

    def coefficient(self, x: Array) -> Array:
        """What the binomial coefficient adds to the two Poisson kernels."""
        xp, n = self.xp, self.n
        return poisson_peak(xp, x) + poisson_peak(xp, n - x) - poisson_peak(xp, n)

    def kernel(self, x: Array) -> Array:
        """As two Poisson kernels, of successes and failures, which cancel nothing (Loader 2000)."""
        xp, n = self.xp, self.n
        value = 0.0 if self.known_n else self.coefficient(x)
        if self.logit:
            # Further out a chance would underflow, and its logarithm is a straight line.
            near = xp.where(xp.abs(self.p) > FAR_LOGIT, FAR_LOGIT * xp.sign(self.p), self.p)
            up, against = self.p > 0, xp.where(self.p > 0, n - x, -x)
            odds = xp.exp(xp.where(up, -near, near))
            p, q = xp.where(up, 1.0, odds) / (1 + odds), xp.where(up, odds, 1.0) / (1 + odds)
            value -= xp.where(against == 0, 0.0, against * (self.p - near))
        else:
            p, q = self.chances()
        return value + poisson_kernel(xp, x, n * p) + poisson_kernel(xp, n - x, n * q)

    def log_base(self, x: Array) -> Array:
        return self.xp.nan_to_num(self.coefficient(x)) if self.known_n else 0.0

    def tails(self, x: Array) -> Tails:
        xp, (p, q) = self.xp, self.chances()
        sure = (p == 0) | (q == 0)
        rest = xp.where(self.n > x, self.n - x, 1.0)
        upper, lower = beta_tails(xp, x + 1, rest, xp.where(sure, 0.5, p), xp.where(sure, 0.5, q))
        return (
            xp.where(sure, xp.where(p == 0, 0.0, -np.inf), lower),
            xp.where(sure, xp.where(p == 0, -np.inf, 0.0), upper),
        )

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        if np.all(self.n == 1):
            return np.asarray(rng.random(shape) >= self.chances()[1], dtype=float)
        return super().sample(rng, shape)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Floats:
        trials = np.round(self.n).astype(np.int64)
        return np.asarray(rng.binomial(trials, self.chances()[0], shape), dtype=float)

    def information(self) -> Information:
        p, q = self.chances()
        return [(self.p, self.n * (p * q if self.logit else reciprocal(self.xp, p * q)))]

    def mean(self) -> Array:
        return self.n * self.chances()[0]

    def variance(self) -> Array:
        return self.mean() * self.chances()[1]


@dataclass(frozen=True)
class LogitBernoulli(Binomial):
    """One trial, for which the direct form is quicker and cancels nothing."""

    def kernel(self, x: Array) -> Array:
        xp, up = self.xp, self.p > 0
        against = xp.where(up, 1 - x, -x)
        odds = xp.exp(xp.where(up, -self.p, self.p))
        return -xp.where(against == 0, 0.0, against * self.p) - xp.log1p(odds)

    def log_base(self, x: Array) -> Array:
        return 0.0


@dataclass(frozen=True)
class NegativeBinomial(Count):
    mu: Array
    k: Array

    def conditions(self) -> list[Condition]:
        return [Condition(self.mu, "the mean must not be negative", closed=True), *positive(shape=self.k)]

    def kernel(self, x: Array) -> Array:
        xp, k = self.xp, self.k
        stretch = (x + k) / (self.mu + k)
        excess = (x - self.mu) * (k / (self.mu + k))
        kernels = poisson_kernel(xp, x, self.mu * stretch) + poisson_kernel_given(xp, k, k * stretch, excess)
        return kernels + poisson_peak(xp, k) - poisson_peak(xp, x + k) - xp.log1p(x / k)

    def log_base(self, x: Array) -> Array:
        return poisson_peak(self.xp, x)

    def tails(self, x: Array) -> Tails:
        xp, mu = self.xp, self.xp.where(self.mu == 0, 1.0, self.mu)
        upper, lower = beta_tails(xp, x + 1, self.k, mu / (mu + self.k), self.k / (mu + self.k))
        return xp.where(self.mu == 0, 0.0, lower), xp.where(self.mu == 0, -np.inf, upper)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Floats:
        return draw_poisson(rng, rng.standard_gamma(self.k, shape) * self.mu / self.k, shape)

    def mean(self) -> Array:
        return self.mu

    def variance(self) -> Array:
        return self.mu + self.mu**2 / self.k


@dataclass(frozen=True)
class DiscreteUniform(Plain):
    low: Array
    high: Array

    discrete = True

    def support(self) -> tuple[Array, Array]:
        return self.low, self.high

    def conditions(self) -> list[Condition]:
        return [
            Condition(self.high - self.low, "high must not be below low", closed=True),
            finite("each limit", self.size),
        ]

    @property
    def size(self) -> Array:
        return self.high - self.low + 1

    def kernel(self, x: Array) -> Array:
        return -self.xp.log(self.size)

    def tails(self, x: Array) -> Tails:
        return self.xp.log((x - self.low + 1) / self.size), self.xp.log((self.high - x + 0.0) / self.size)

    def quantile(self, p: Array) -> Floats:
        return np.asarray(self.low + np.maximum(np.ceil(p * self.size) - 1, 0))

    def mean(self) -> Array:
        return (self.low + self.high) / 2

    def variance(self) -> Array:
        return (self.size**2 - 1) / 12
