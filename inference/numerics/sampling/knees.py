"""Softening a logarithm: for a parameter piled up at a limit, it gives one long tail and one steep wall.

A softened coordinate x follows the logarithm w below its knee, and the parameter itself above it:
w = knee + ln softplus(x - knee).
"""

from typing import NamedTuple

import numpy as np

from inference.arrays import Floats, Indices
from inference.numerics.sampling.state import Density

# How much closer to a normal, in nats, a coordinate must come.
LEAST_GAIN = 0.035
MOST_KNEES = 32


class Knees(NamedTuple):
    columns: Indices
    places: Floats

    def logarithms(self, x: Floats) -> Floats:
        w = x.copy()
        w[:, self.columns] = self.places + np.log(softplus(x[:, self.columns] - self.places))
        return w

    def softened(self, w: Floats) -> Floats:
        x = w.copy()
        x[:, self.columns] = softened(w[:, self.columns], self.places)[0]
        return x

    def density(self, of_logarithms: Density, x: Floats) -> tuple[Floats, Floats]:
        above = x[:, self.columns] - self.places
        plus, w = softplus(above), x.copy()
        w[:, self.columns] = self.places + np.log(plus)
        value, gradient = of_logarithms(w)
        logistic = -np.expm1(-plus)
        slope, gradient = logistic / plus, gradient.copy()
        gradient[:, self.columns] = np.fmax(slope * (gradient[:, self.columns] - 1) + 1 - logistic, -1e300)
        return np.fmax(value + np.log(slope).sum(axis=1), -np.inf), gradient


def softplus(x: Floats) -> Floats:
    return np.asarray(np.logaddexp(0.0, x))


def softened(w: Floats, knee: Floats) -> tuple[Floats, Floats]:
    """x, and ln dx / dw."""
    plus = np.exp(w - knee)
    log_logistic = np.log(-np.expm1(-plus))
    return knee + plus + log_logistic, w - knee - log_logistic


@np.errstate(all="ignore")
def best_knees(w: Floats, columns: Indices) -> Knees | None:
    """For each of those columns, the knee that brings its draws nearest to a normal, if that is worth it."""
    if not 0 < len(columns) <= MOST_KNEES:
        return None
    draws = w[:, columns]
    places = np.median(draws, axis=0) + np.array([-0.8, -0.3, 0.2, 0.8])[:, None]
    x, log_slopes = softened(draws, places[:, None])
    gains = np.log(draws.std(axis=0) / x.std(axis=1)) + log_slopes.mean(axis=1)
    chosen = np.flatnonzero(gains.max(axis=0) > LEAST_GAIN)
    return Knees(columns[chosen], places[gains.argmax(axis=0)[chosen], chosen]) if len(chosen) else None
