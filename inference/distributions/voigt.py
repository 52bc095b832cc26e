"""The Voigt profile: a Cauchy of half width gamma, convolved with a normal.

It is the Cauchy averaged over the normal by the trapezoidal rule, plus a term for the Cauchy's poles where
they lie near the real axis (Matta and Reichel 1971). The nodes are shifted so that the poles fall midway
between two. Every term is then positive, so the tails keep their digits, which a rational approximation of
the complex Faddeeva function does not do for a small gamma.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from inference.arrays import Array, Floats, detached, special
from inference.distributions.base import Condition, Shape, finite
from inference.distributions.incomplete import Tails
from inference.distributions.inversion import Searched
from inference.distributions.logs import both_tails, log_or_minus_inf
from inference.distributions.plain import Plain
from inference.distributions.real import Normal

# In units of sigma sqrt(2). The rule's error is exp(-(pi / STEP)^2), and the normal is nil past the nodes.
STEP = 0.52
NODES = STEP * (np.arange(24) - 11.5)
# Past this distance from the peak, exp(-x^2) underflows.
FAR = 27.0
ROOT_PI = math.sqrt(math.pi)
# For the integral of the poles' term, crowded towards 0.
_ROOTS, _WEIGHTS = leggauss(40)
POLE_NODES, POLE_WEIGHTS = ((_ROOTS + 1) / 2) ** 2, _WEIGHTS * (_ROOTS + 1) / 2


class Rule(NamedTuple):
    # Whether the poles count, and where they do the distance and gamma in units of sigma sqrt(2).
    near: Array
    x: Array
    y: Array
    # On a last axis: the normal's weights, and the distances from the Cauchy's centre at each.
    weights: Array
    distances: Array


@dataclass(frozen=True)
class Voigt(Searched, Plain):
    mu: Array
    sigma: Array
    gamma: Array

    closed = False

    def support(self) -> tuple[Array, Array]:
        return -np.inf, np.inf

    def conditions(self) -> list[Condition]:
        return [
            finite("mu", self.mu),
            Condition(self.sigma, "sigma must not be negative", closed=True),
            Condition(self.gamma, "gamma must not be negative", closed=True),
            Condition(self.sigma + self.gamma, "sigma or gamma must be positive"),
        ]

    def typical(self) -> tuple[Array, Array]:
        return self.mu, self.sigma + self.gamma

    def rule(self, distance: Array) -> Rule:
        xp, unit = self.xp, self.sigma * math.sqrt(2)
        near = (xp.abs(distance) < FAR * unit) & (self.gamma < math.pi / STEP * unit)
        inverse = xp.where(near, 1 / xp.where(unit > 0, unit, 1.0), 0.0)
        x = distance * inverse
        nodes = (x - STEP * detached(xp, xp.round(x / STEP)))[..., None] + NODES
        weights = STEP / ROOT_PI * xp.exp(-nodes * nodes)
        distances = xp.asarray(distance)[..., None] - xp.asarray(unit)[..., None] * nodes
        return Rule(near, x, self.gamma * inverse, weights, distances)

    def pole_size(self, x: Array, y: Array) -> Array:
        return 2 / ROOT_PI * self.xp.exp(y * y - x * x) / (1 + self.xp.exp(2 * math.pi / STEP * y))

    def normal(self) -> Normal:
        """It takes over where gamma is 0 and the tail underflows."""
        return Normal(self.xp, self.mu, self.xp.where(self.gamma == 0, self.sigma, 1.0))

    def height(self, distance: Array) -> Array:
        xp, gamma = self.xp, self.xp.asarray(self.gamma)
        if xp is np:
            return special(np).voigt_profile(distance, self.sigma, gamma)
        near, x, y, weights, distances = self.rule(distance)
        poles = self.pole_size(x, y) * xp.cos(2 * x * y) / (xp.where(near, self.sigma, 1.0) * math.sqrt(2))
        average = xp.sum(weights / (distances**2 + gamma[..., None] ** 2), axis=-1)
        return gamma / math.pi * average + xp.where(near, poles, 0.0)

    def kernel(self, x: Array) -> Array:
        xp, height = self.xp, self.height(x - self.mu)
        is_lost = (height < 1e-290) & (self.gamma == 0)
        return xp.where(is_lost, self.normal().log_density(x), log_or_minus_inf(xp, height))

    def tails(self, x: Array) -> Tails:
        """The tail is the normal's at gamma = 0, and grows with gamma as the profile's conjugate does."""
        xp, is_lower = self.xp, x < self.mu
        near, z, y, weights, distances = self.rule(xp.where(is_lower, self.mu - x, x - self.mu))
        sign = xp.where(near[..., None] & (distances < 0), -1.0, 1.0)
        angles = sign * xp.arctan2(xp.asarray(self.gamma)[..., None], sign * distances)
        heights = y[..., None] * POLE_NODES
        poles = self.pole_size(z[..., None], heights) * xp.sin(2 * z[..., None] * heights)
        rest = special(xp).erfc(z) / 2 - y * xp.sum(POLE_WEIGHTS * poles, axis=-1)
        tail = xp.sum(weights * angles, axis=-1) / math.pi + xp.where(near, rest, 0.0)
        size = self.normal().standard_tails(xp.abs(x - self.mu) / self.normal().scale)[1]
        is_lost = (tail < 1e-290) & (self.gamma == 0)
        return both_tails(xp, xp.where(is_lost, size, log_or_minus_inf(xp, tail)), is_lower)

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        cauchy = np.tan(math.pi * (rng.random(shape) - 0.5))
        return np.asarray(self.mu + self.sigma * rng.standard_normal(shape) + self.gamma * cauchy)
