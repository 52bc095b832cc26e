"""The Voigt profile: a Cauchy of half width gamma, convolved with a normal."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite import hermgauss
from numpy.polynomial.legendre import leggauss

from inference.arrays import Array, Floats, special
from inference.distributions.base import Condition, Shape, finite
from inference.distributions.faddeeva import (
    HIGHEST_POLE,
    NODES,
    ROOT_PI,
    STEP,
    pole_size,
    real_faddeeva,
    shift_of,
)
from inference.distributions.incomplete import Tails
from inference.distributions.inversion import Searched
from inference.distributions.logs import both_tails, log_or_minus_inf
from inference.distributions.plain import Plain
from inference.distributions.real import Normal

# In units of sigma sqrt(2). From this distance or gamma, four Cauchys at Hermite's nodes are good to 2e-12.
FAR = 40.0
FAR_NODES, FAR_WEIGHTS = hermgauss(4)
# For the integral of the poles' term, crowded towards 0.
_ROOTS, _WEIGHTS = leggauss(40)
POLE_NODES, POLE_WEIGHTS = ((_ROOTS + 1) / 2) ** 2, _WEIGHTS * (_ROOTS + 1) / 2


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

    def scaled(self, distance: Array, highest: float) -> tuple[Array, Array, Array]:
        """Whether the distance is under FAR and gamma under `highest`, and if so both over sigma sqrt(2)."""
        xp, unit = self.xp, self.sigma * math.sqrt(2)
        near = (xp.abs(distance) < FAR * unit) & (self.gamma < highest * unit)
        inverse = 1 / xp.where(unit > 0, unit, 1.0)
        return near, xp.where(near, distance * inverse, 0.0), xp.where(near, self.gamma * inverse, 0.0)

    def normal(self) -> Normal:
        """It takes over where gamma is 0 and the tail underflows."""
        return Normal(self.xp, self.mu, self.xp.where(self.gamma == 0, self.sigma, 1.0))

    def height(self, distance: Array) -> Array:
        xp, unit = self.xp, self.sigma * math.sqrt(2)
        if xp is np:
            return special(np).voigt_profile(distance, self.sigma, self.gamma)
        near, x, y = self.scaled(distance, FAR)
        nodes = zip(FAR_NODES.tolist(), FAR_WEIGHTS.tolist(), strict=True)
        far = sum(weight / ((distance - unit * node) ** 2 + self.gamma**2) for node, weight in nodes)
        close = real_faddeeva(xp, x, y) * (1 / xp.where(unit > 0, unit, 1.0))
        return xp.where(near, close, self.gamma / math.pi * far) / ROOT_PI

    def kernel(self, x: Array) -> Array:
        xp, height = self.xp, self.height(x - self.mu)
        is_lost = (height < 1e-290) & (self.gamma == 0)
        return xp.where(is_lost, self.normal().log_density(x), log_or_minus_inf(xp, height))

    def tails(self, x: Array) -> Tails:
        """The normal's tail, plus the integral of Im w over gamma, term by term of `faddeeva`'s rule."""
        xp, is_lower = self.xp, x < self.mu
        distance = xp.where(is_lower, self.mu - x, x - self.mu)
        near, z, y = self.scaled(distance, HIGHEST_POLE)
        nodes = shift_of(xp, z)[..., None] + NODES
        weights = STEP / ROOT_PI * xp.exp(-nodes * nodes)
        distances = distance[..., None] - xp.asarray(self.sigma * math.sqrt(2))[..., None] * nodes
        sign = xp.where(near[..., None] & (distances < 0), -1.0, 1.0)
        angles = sign * xp.arctan2(xp.asarray(self.gamma)[..., None], sign * distances)
        heights = y[..., None] * POLE_NODES
        poles = pole_size(xp, z[..., None], heights) / ROOT_PI * xp.sin(2 * z[..., None] * heights)
        rest = special(xp).erfc(z) / 2 - y * xp.sum(POLE_WEIGHTS * poles, axis=-1)
        tail = xp.sum(weights * angles, axis=-1) / math.pi + xp.where(near, rest, 0.0)
        size = self.normal().standard_tails(xp.abs(x - self.mu) / self.normal().scale)[1]
        is_lost = (tail < 1e-290) & (self.gamma == 0)
        return both_tails(xp, xp.where(is_lost, size, log_or_minus_inf(xp, tail)), is_lower)

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        cauchy = np.tan(math.pi * (rng.random(shape) - 0.5))
        return np.asarray(self.mu + self.sigma * rng.standard_normal(shape) + self.gamma * cauchy)
