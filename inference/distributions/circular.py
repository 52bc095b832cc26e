"""Angles, in radians. Their distribution lies on one turn, which is chosen to suit where it is used."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.polynomial.legendre import leggauss

from inference.arrays import Array, Floats, detached, special
from inference.distributions.base import Condition, Distribution, Information, Shape, finite
from inference.distributions.incomplete import Tails
from inference.distributions.inversion import Searched
from inference.distributions.logs import both_tails, log_or_minus_inf
from inference.distributions.mixture import LARGEST_EXPONENT, Mixture
from inference.distributions.plain import Plain

TURN = 2 * math.pi
# An angle that was rounded to two decimals may lie this far outside its turn.
ROUNDING = 0.01
# An arc is integrated until the density has fallen by e^-FALL, which this rule follows to 1e-14.
FALL = 40.0
_ROOTS, _WEIGHTS = leggauss(32)
NODES, WEIGHTS = (_ROOTS + 1) / 2, _WEIGHTS / 2


@dataclass(frozen=True)
class VonMises(Searched, Plain):
    mu: Array
    kappa: Array
    start: Array = -math.pi

    def support(self) -> tuple[Array, Array]:
        return self.start, self.start + TURN

    def contains(self, x: Array) -> Array:
        return (x >= self.start - ROUNDING) & (x <= self.start + TURN + ROUNDING)

    def conditions(self) -> list[Condition]:
        return [finite("mu", self.mu), Condition(self.kappa, "kappa must not be negative", closed=True)]

    def on_turn(self, x: Array) -> Array:
        return x - TURN * detached(self.xp, self.xp.floor((x - self.start) / TURN))

    def typical(self) -> tuple[Array, Array]:
        return self.on_turn(self.mu), (self.kappa + 0.3) ** -0.5

    def log_normaliser(self) -> Array:
        # The derivatives of JAX's Bessel function fail at 0, where its series serves.
        xp, is_small = self.xp, self.kappa < 1e-3
        scaled = xp.log(special(xp).i0e(xp.where(is_small, 1.0, self.kappa)))
        return math.log(TURN) + xp.where(
            is_small, self.kappa**2 * (1 / 4 - self.kappa**2 / 64) - self.kappa, scaled
        )

    def kernel(self, x: Array) -> Array:
        return -2 * self.kappa * self.xp.sin((x - self.mu) / 2) ** 2 - self.log_normaliser()

    def log_arc(self, a: Array, b: Array) -> Array:
        """ln of the probability from a to b, which are measured from the peak and at most a turn apart.

        The arc is cut at the peaks and troughs into three pieces, each integrated from its higher end.
        """
        xp, kappa = self.xp, self.xp.asarray(self.kappa)[..., None]
        a, b = a[..., None], b[..., None]
        halves = detached(xp, xp.floor(a / math.pi)) + np.arange(3)
        first, last = math.pi * halves, math.pi * (halves + 1)
        start, stop = (xp.where(x < first, first, xp.where(x >= last, last, x)) for x in (a, b))
        falls = halves % 2 == 0
        top = xp.where(falls, start, stop)
        depth = xp.sin(top / 2) ** 2
        lowest = depth + FALL / 2 / kappa
        reach = detached(xp, 2 * (xp.arcsin(xp.sqrt(lowest)) - xp.arcsin(xp.sqrt(depth))))
        width = xp.where(reach < stop - start, xp.maximum(reach, FALL / detached(xp, kappa)), stop - start)
        angles = top[..., None] + xp.where(falls, width, -width)[..., None] * NODES
        logs = -2 * kappa[..., None] * xp.sin(angles / 2) ** 2
        level = detached(xp, -2 * kappa * xp.min(xp.where(width > 0, depth, 1.0), axis=-1, keepdims=True))
        heights = xp.exp(xp.minimum(logs - level[..., None], LARGEST_EXPONENT))
        area = xp.sum(width[..., None] * WEIGHTS * heights, axis=(-2, -1))
        return log_or_minus_inf(xp, area) + level[..., 0] - self.log_normaliser()

    def tails(self, x: Array) -> Tails:
        xp = self.xp
        low, x, high, _ = xp.broadcast_arrays(self.start, x, self.start + TURN, np.empty(self.shape))
        lower, upper = self.log_arc(xp.stack([low, x]) - self.mu, xp.stack([x, high]) - self.mu)
        return both_tails(xp, xp.where(lower < upper, lower, upper), lower < upper)

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        return np.asarray(self.on_turn(self.mu + rng.vonmises(0.0, self.kappa, shape)))

    def information(self) -> Information:
        xp, kappa = self.xp, self.xp.maximum(self.kappa, 1e-8)
        length = special(xp).i1e(kappa) / special(xp).i0e(kappa)
        spread = xp.where(kappa < 1e6, 1 - length / kappa - length**2, 0.5 / kappa**2)
        return [(self.mu, kappa * length), (self.kappa, spread)]


def is_circular(distribution: Distribution) -> bool:
    if isinstance(distribution, Mixture):
        return any(map(is_circular, distribution.parts))
    return isinstance(distribution, VonMises)


def turned(distribution: Distribution, low: Array, high: Array) -> Distribution:
    """With its angles on the turn that starts at `low`, or failing that ends at `high`."""
    xp = distribution.xp
    if isinstance(distribution, VonMises):
        start = xp.where(xp.isfinite(low), low, xp.where(xp.isfinite(high), high - TURN, distribution.start))
        return replace(distribution, start=start)
    if isinstance(distribution, Mixture):
        return replace(distribution, parts=tuple(turned(part, low, high) for part in distribution.parts))
    return distribution


def around(distribution: Distribution, x: Array) -> Distribution:
    """With its angles on the turn around x, so that their density repeats."""
    if not is_circular(distribution):
        return distribution
    return turned(distribution, detached(distribution.xp, x - math.pi), np.inf)


def on_one_turn(parts: Sequence[Distribution]) -> tuple[Distribution, ...]:
    """The parts of a mixture, with any angles on the range of the others, as that of a flat background."""
    others = [part for part in parts if not is_circular(part)]
    if len(others) in (0, len(parts)):
        return tuple(parts)
    low = reduce(parts[0].xp.minimum, (part.support()[0] for part in others))
    return tuple(turned(part, low, np.inf) for part in parts)
