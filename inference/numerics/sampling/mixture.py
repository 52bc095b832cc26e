"""Mixtures of multivariate t distributions, fitted to weighted points to serve as proposals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.numerics.sampling.metric import Dense, triangle_of
from inference.numerics.sampling.state import log_sum, normalised, squared


@dataclass(frozen=True)
class StudentMixture:
    weights: Floats
    parts: Sequence[Dense]
    dof: float = 5.0

    @cached_property
    def log_heights(self) -> Floats:
        size, dof = len(self.parts[0].centre), self.dof
        constant = math.lgamma((dof + size) / 2) - math.lgamma(dof / 2) - size / 2 * math.log(dof * math.pi)
        volumes = np.array([np.linalg.slogdet(part.factor)[1] for part in self.parts])
        return np.asarray(np.log(self.weights / self.weights.sum()) - volumes + constant)

    @cached_property
    def stacked(self) -> tuple[Floats, Floats, Floats]:
        """The parts' centres, factors and inverse factors."""
        centres, factors, inverses = zip(*((p.centre, p.factor, p.inverse) for p in self.parts), strict=True)
        return np.array(centres), np.array(factors), np.array(inverses)

    def whitened(self, x: Floats) -> Floats:
        """(parts, points, coordinates)"""
        return (x - self.stacked[0][:, None]) @ self.stacked[2]

    def log_terms(self, x: Floats) -> Floats:
        """(parts, points)"""
        falls: Floats = (self.dof + x.shape[1]) / 2 * np.log1p(squared(self.whitened(x)) / self.dof)
        return self.log_heights[:, None] - falls

    def log_density(self, x: Floats) -> Floats:
        return log_sum(self.log_terms(x), axis=0)

    def with_gradient(self, x: Floats) -> tuple[Floats, Floats]:
        terms, z = self.log_terms(x), self.whitened(x)
        total = log_sum(terms, axis=0)
        pulls = np.exp(terms - total) * (self.dof + x.shape[1]) / (self.dof + squared(z))
        return total, -((z * pulls[..., None]) @ self.stacked[2].mT).sum(axis=0)

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        centres, factors, _ = self.stacked
        z = rng.standard_normal((count, centres.shape[1]))
        z *= np.sqrt(self.dof / rng.chisquare(self.dof, (count, 1)))
        sums = np.cumsum(self.weights)
        owners = np.searchsorted(sums, rng.random(count) * sums[-1])
        return np.asarray(centres[owners] + (z @ factors)[owners, np.arange(count)])

    def widened(self, factor: float) -> "StudentMixture":
        return replace(self, parts=[Dense(part.centre, factor * part.factor) for part in self.parts])

    def joined(self, other: "StudentMixture", share: float) -> "StudentMixture":
        """With that share of the other mixture."""
        own, added = (each.weights / each.weights.sum() for each in (self, other))
        return StudentMixture(np.r_[(1 - share) * own, share * added], [*self.parts, *other.parts], self.dof)


def part_of(x: Floats, weights: Floats, effective: float) -> Dense:
    """The weighted mean and covariance factor of (points, coordinates), which are worth `effective` draws.

    A QR factorisation keeps correlations that a covariance matrix would round to one.
    """
    centre = weights @ x / weights.sum()
    residuals = (x - centre) * np.sqrt(weights / weights.sum())[:, None]
    spread = np.sqrt(squared(residuals.T)) + 1e-15 * np.abs(centre) + 1e-150
    ridge = 1e-10 if effective > 3 * len(centre) else 0.3
    return Dense(centre, triangle_of(np.vstack([residuals, np.diag(ridge * spread)])))


def refitted(mixture: StudentMixture, x: Floats, weights: Floats, rounds: int) -> StudentMixture:
    """Rounds of EM on weighted points (Cappe et al. 2008). A component with too few points is dropped."""
    size = x.shape[1]
    for _ in range(rounds):
        terms = mixture.log_terms(x)
        shares = np.exp(terms - log_sum(terms, axis=0)) * weights
        masses = shares.sum(axis=1)
        effective = masses**2 / (squared(shares) + 1e-300)
        kept = np.flatnonzero((effective > 2 * size + 4) & (masses > 1e-5) | (masses == masses.max()))
        parts = []
        for k in kept.tolist():
            near = np.flatnonzero(shares[k] > 1e-4 * shares[k].max())
            pull = (mixture.dof + size) / (mixture.dof + squared(mixture.parts[k].whiten(x[near])))
            parts.append(part_of(x[near], shares[k, near] * pull, effective[k]))
        mixture = StudentMixture(masses[kept], parts, mixture.dof)
    return mixture


def fit_mixture(x: Floats, log_weights: Floats, rng: np.random.Generator, most: int = 8) -> StudentMixture:
    """EM from k-means++, with as many components as the (points, coordinates) support."""
    weights, size = normalised(log_weights), x.shape[1]
    x, weights = x[weights > 0], weights[weights > 0]
    effective = float(1 / (weights @ weights))
    whole = part_of(x, weights, effective)
    count = int(np.clip(effective / (12 * (size + 1) * (size + 2)), 1, most))
    z, parts = whole.whiten(x), []
    distances = np.ones(len(x))
    for k in range(count if count > 1 else 0):
        sums = np.cumsum(weights * distances)
        chosen = np.searchsorted(sums, rng.random() * sums[-1])
        distances = np.minimum(distances if k else np.inf, squared(z - z[chosen]))
        parts.append(Dense(x[chosen], whole.factor * 0.5))
    parts += [whole] if count == 1 else []
    # In many dimensions, a t with few degrees of freedom is far from any posterior.
    start = StudentMixture(np.ones(len(parts)), parts, max(5.0, float(size)))
    return refitted(start, x, weights, 2 if len(parts) == 1 else 7)
