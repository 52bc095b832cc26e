"""Continuous distributions between two limits."""

import math
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from inference.arrays import Array, Floats, Namespace, special
from inference.distributions.base import Condition, Information, Shape, finite, ordered, positive
from inference.distributions.incomplete import Tails, beta_tails
from inference.distributions.inversion import Searched
from inference.distributions.logs import (
    both_tails,
    log_binomial,
    log_exprel,
    log_or_minus_inf,
    trigamma,
    x_log,
)
from inference.distributions.plain import Plain


@dataclass(frozen=True)
class Uniform(Plain):
    low: Array
    high: Array

    def support(self) -> tuple[Array, Array]:
        return self.low, self.high

    def conditions(self) -> list[Condition]:
        return [ordered(self.low, self.high), finite("each limit", self.high - self.low)]

    def kernel(self, x: Array) -> Array:
        return -self.xp.log(self.high - self.low)

    def tails(self, x: Array) -> Tails:
        width = self.high - self.low
        return self.xp.log((x - self.low) / width), self.xp.log((self.high - x) / width)

    def quantile(self, p: Array) -> Floats:
        return np.asarray(self.low + p * (self.high - self.low))

    def mean(self) -> Array:
        return (self.low + self.high) / 2

    def variance(self) -> Array:
        return (self.high - self.low) ** 2 / 12


def log_ratio(xp: Namespace, high: Array, low: Array) -> Array:
    """ln(high / low), exact where they are close, and where their ratio would overflow."""
    is_close = high <= 2 * low
    return xp.where(
        is_close, xp.log1p((xp.where(is_close, high, low) - low) / low), xp.log(high) - xp.log(low)
    )


@dataclass(frozen=True)
class PowerLaw(Plain):
    """Falls as x^-index, so that ln x is exponential with rate index - 1."""

    index: Array
    low: Array
    high: Array

    may_lack_variance = True

    def support(self) -> tuple[Array, Array]:
        return self.low, self.high

    def conditions(self) -> list[Condition]:
        where = self.xp.where
        return [
            Condition(
                where(self.index < 1, where(self.low == 0, 1.0, self.low), self.low), "low must be positive"
            ),
            ordered(self.low, self.high),
            finite("the index", self.index),
            Condition(
                where(self.high == np.inf, self.index - 1, 1.0),
                "without an upper limit, the index must be above 1",
            ),
        ]

    def log_area(self, low: Array, high: Array) -> Array:
        """ln of the integral of x^-index between the limits, of which one may be 0 or infinite."""
        xp, power = self.xp, 1 - self.index
        from_zero, endless = low == 0, high == np.inf
        opened = from_zero | endless
        start = xp.where(from_zero, high, low)
        span = log_ratio(xp, xp.where(opened, 2 * start, high), start)
        closed = xp.log(span) + log_exprel(xp, power * span)
        return power * xp.log(start) + xp.where(opened, -xp.log(xp.abs(xp.where(opened, power, 1.0))), closed)

    def kernel(self, x: Array) -> Array:
        return x_log(self.xp, -self.index, x) - self.log_area(self.low, self.high)

    def tails(self, x: Array) -> Tails:
        xp, lower, upper = self.xp, self.log_area(self.low, x), self.log_area(x, self.high)
        smaller = xp.where(lower < upper, lower, upper) - self.log_area(self.low, self.high)
        return both_tails(xp, smaller, lower < upper)

    def quantile(self, p: Array) -> Floats:
        with np.errstate(all="ignore"):
            power, span = 1 - self.index, np.log(self.high) - np.log(self.low)
            # Measured from the end at which ln x is densest, so that nothing overflows.
            share = np.where(power > 0, 1 - p, p)
            step = np.log1p(share * np.expm1(-np.abs(power) * span)) / power
            half = np.exp(np.where(power == 0, p * span, step) / 2)
            x = np.where(power > 0, self.high, self.low) * half * half
        return np.asarray(np.clip(x, self.low, self.high))

    def moment(self, order: int) -> Array:
        area = PowerLaw(self.xp, self.index - order, self.low, self.high).log_area(self.low, self.high)
        diverges = (self.high == np.inf) & (self.index - order <= 1)
        return self.xp.where(diverges, np.inf, self.xp.exp(area - self.log_area(self.low, self.high)))

    def mean(self) -> Array:
        return self.moment(1)

    def variance(self) -> Array:
        second = self.moment(2)
        return second - self.xp.where(second == np.inf, 0.0, self.moment(1)) ** 2

    def typical(self) -> tuple[Array, Array]:
        xp = self.xp
        middle = xp.where(self.low == 0, self.high / 2, xp.minimum((self.low + self.high) / 2, 2 * self.low))
        return middle, middle - self.low


@dataclass(frozen=True)
class Beta(Plain):
    a: Array
    b: Array

    def support(self) -> tuple[Array, Array]:
        return 0.0, 1.0

    def interior(self) -> Array:
        return 0.5

    def conditions(self) -> list[Condition]:
        return positive(a=self.a, b=self.b)

    def kernel(self, x: Array) -> Array:
        xp, a, b = self.xp, self.a, self.b
        at_end = (x == 0) | (x == 1)
        p = xp.where(at_end, 0.5, x)
        inside = log_binomial(xp, a, b, p, 1 - p) + xp.log(a / (a + b) * b) - xp.log(p * (1 - p))
        near, far = xp.where(x == 0, a, b), xp.where(x == 0, b, a)
        return xp.where(at_end, x_log(xp, near - 1, 0.0) + xp.log(far), inside)

    def tails(self, x: Array) -> Tails:
        return beta_tails(self.xp, self.a, self.b, x, 1 - x)

    def quantile(self, p: Array) -> Floats:
        return np.asarray(special(np).betaincinv(self.a, self.b, p))

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        # With tiny arguments, draws round to an end, where the density is infinite.
        return np.asarray(np.clip(rng.beta(self.a, self.b, shape), 1e-300, 1 - 2**-53))

    def information(self) -> Information:
        xp, a, b = self.xp, self.a, self.b
        return [(a, trigamma(xp, a)), (b, trigamma(xp, b)), (a + b, -trigamma(xp, a + b))]

    def mean(self) -> Array:
        return self.a / (self.a + self.b)

    def variance(self) -> Array:
        return self.mean() * (1 - self.mean()) / (self.a + self.b + 1)


@dataclass(frozen=True)
class LKJ(Plain):
    """One correlation, with density proportional to (1 - x^2)^(eta - 1): a beta, stretched to start at -1."""

    eta: Array

    @property
    def halved(self) -> Beta:
        return Beta(self.xp, self.eta, self.eta)

    def support(self) -> tuple[Array, Array]:
        return -1.0, 1.0

    def conditions(self) -> list[Condition]:
        return positive(eta=self.eta)

    def kernel(self, x: Array) -> Array:
        return self.halved.kernel((1 - self.xp.abs(x)) / 2) - np.log(2)

    def tails(self, x: Array) -> Tails:
        return beta_tails(self.xp, self.eta, self.eta, (1 + x) / 2, (1 - x) / 2)

    def quantile(self, p: Array) -> Floats:
        return 2 * self.halved.quantile(p) - 1

    def mean(self) -> Array:
        return 0 * self.eta

    def variance(self) -> Array:
        return 1 / (2 * self.eta + 1)


@dataclass(frozen=True)
class Bernstein(Searched, Plain):
    """A polynomial of degree n, as a mixture of beta(k + 1, n + 1 - k) stretched over the range."""

    # For k from 0 to n, along the last axis.
    weights: Array
    low: Array
    high: Array

    @property
    def own_axes(self) -> dict[str, int]:
        return {"weights": 1}

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(self.weights.shape[:-1], np.shape(self.low), np.shape(self.high))

    def each_weight(self) -> list[Array]:
        return [self.weights[..., k] for k in range(self.weights.shape[-1])]

    def shares(self) -> list[Array]:
        total = sum(self.each_weight())
        return [weight / total for weight in self.each_weight()]

    def support(self) -> tuple[Array, Array]:
        return self.low, self.high

    def conditions(self) -> list[Condition]:
        return [
            *(
                Condition(weight, "weights must not be negative", closed=True)
                for weight in self.each_weight()
            ),
            Condition(sum(self.each_weight()), "a weight must be positive"),
            Condition(self.high - self.low, "the limits must be finite, with high above low"),
        ]

    def log_polynomial(self, coefficients: list[Array], x: Array) -> Array:
        width, n = self.high - self.low, len(coefficients) - 1
        t, s = (x - self.low) / width, (self.high - x) / width
        terms = (c * (float(math.comb(n, k)) * t**k * s ** (n - k)) for k, c in enumerate(coefficients))
        return log_or_minus_inf(self.xp, sum(terms))

    def kernel(self, x: Array) -> Array:
        shares = self.shares()
        return self.log_polynomial([share * len(shares) / (self.high - self.low) for share in shares], x)

    def tails(self, x: Array) -> Tails:
        """Each is a Bernstein polynomial of one degree more, with running sums as its coefficients."""
        below, above = ([0.0, *accumulate(self.shares()[::step])][::step] for step in (1, -1))
        return self.log_polynomial(below, x), self.log_polynomial(above, x)

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        u, shares = rng.random(shape), self.shares()
        k = sum((u >= passed for passed in accumulate(shares[:-1])), np.zeros(shape))
        return np.asarray(self.low + (self.high - self.low) * rng.beta(k + 1, len(shares) - k))

    def moment(self, order: int) -> Array:
        """Of the share of the range that lies below a value."""
        shares = self.shares()
        rising = (math.perm(k + order, order) * share for k, share in enumerate(shares))
        return sum(rising) / math.perm(len(shares) + order, order)

    def mean(self) -> Array:
        return self.low + (self.high - self.low) * self.moment(1)

    def variance(self) -> Array:
        return (self.high - self.low) ** 2 * (self.moment(2) - self.moment(1) ** 2)
