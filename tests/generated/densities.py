"""Peers for the shapes that SciPy lacks, or has without a cdf."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special, stats

NODES, WEIGHTS = special.roots_sh_legendre(120)


@dataclass(frozen=True)
class Peer:
    """With SciPy's methods. The first two arguments are a place and a width."""

    pdf: Callable
    cdf: Callable

    def sf(self, x, *arguments):
        return 1 - self.cdf(x, *arguments)

    def logpdf(self, x, *arguments):
        return np.log(self.pdf(x, *arguments))

    def logcdf(self, x, *arguments):
        return np.log(self.cdf(x, *arguments))

    def logsf(self, x, *arguments):
        return np.log(self.sf(x, *arguments))

    def ppf(self, p, place, width, *rest):
        angle = np.zeros(np.shape(p))
        for step in np.pi / 2.0 ** np.arange(2, 40):
            angle += np.where(self.cdf(place + width * np.tan(angle), place, width, *rest) < p, step, -step)
        return place + width * np.tan(angle)


def voigt_cdf(x, mu, sigma, gamma):
    x, mu, sigma, gamma = (value[..., None] for value in np.broadcast_arrays(x, mu, sigma, gamma))
    end = np.arcsinh((x - mu) / (width := sigma + gamma))
    heights = special.voigt_profile(width * np.sinh(end * NODES), sigma, gamma) * np.cosh(end * NODES)
    return 0.5 + (width * end * heights) @ WEIGHTS


def double_crystal_ball(cumulative, x, mu, sigma, alpha):
    """Each half is that of a single crystal ball, over its height at the peak."""
    z, ball = (x - mu) / sigma, stats.crystalball
    sides = [(alpha, 4), (1.5, 3)]
    function = ball.cdf if cumulative else ball.pdf
    low, high = (function(-np.abs(z), *side) / ball.pdf(0, *side) for side in sides)
    area = sum(ball.cdf(0, *side) / ball.pdf(0, *side) for side in sides)
    return (
        np.where(z < 0, low, area - high) / area if cumulative else np.where(z < 0, low, high) / area / sigma
    )


def bernstein(function, x, low, width, *weights):
    parts = (w * function(x, k + 1, len(weights) - k, low, width) for k, w in enumerate(weights))
    return sum(parts) / sum(weights)


VOIGT = Peer(lambda x, mu, sigma, gamma: special.voigt_profile(x - mu, sigma, gamma), voigt_cdf)
DOUBLE_CRYSTAL_BALL = Peer(partial(double_crystal_ball, False), partial(double_crystal_ball, True))
BERNSTEIN = Peer(partial(bernstein, stats.beta.pdf), partial(bernstein, stats.beta.cdf))
