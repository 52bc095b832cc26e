"""Linear maps under which a posterior looks like a standard normal: the mass matrix of a sampler.

They are fitted to draws and gradients together, as the geometric mean of the draws' covariance and the
inverse of the gradients' (as the nutpie sampler does). For a normal that is exact from few draws.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from inference.arrays import Floats

# In more dimensions the mass matrix is diagonal plus low rank, with at most twice MOST_DIRECTIONS.
LARGEST_DENSE = 120
MOST_DIRECTIONS = 64


@dataclass(frozen=True)
class Dense:
    """x = centre + z @ factor, for points as the rows of (draws, size) arrays.

    `colour` maps a step in z to one in x, `whiten` a point x to z, and `pull` a gradient in x to one in z.
    """

    centre: Floats
    factor: Floats

    @cached_property
    def inverse(self) -> Floats:
        scale = np.abs(self.factor).max(axis=0)
        return np.asarray(np.linalg.inv(self.factor / scale) / scale[:, None])

    def colour(self, z: Floats) -> Floats:
        return z @ self.factor

    def pull(self, gradient: Floats) -> Floats:
        return gradient @ self.factor.T

    def whiten(self, x: Floats) -> Floats:
        return (x - self.centre) @ self.inverse

    def fitted(self, x: Floats, gradient: Floats | None) -> "Dense":
        """Works in the present coordinates, so that repeated fits resolve any correlation."""
        pulled = None if gradient is None else self.pull(gradient)
        lengths, axes = axes_of_spread(self.whiten(x), pulled)
        return Dense(x.mean(axis=0), (axes * lengths) @ axes.T @ self.factor)


@dataclass(frozen=True)
class LowRank:
    """A scale for each coordinate, and a further stretch along a few orthonormal directions."""

    centre: Floats
    scale: Floats
    directions: Floats
    stretch: Floats

    def stretched(self, z: Floats, factors: Floats) -> Floats:
        return z + ((z @ self.directions.T) * (factors - 1)) @ self.directions if len(factors) else z

    def colour(self, z: Floats) -> Floats:
        return self.stretched(z, self.stretch) * self.scale

    def pull(self, gradient: Floats) -> Floats:
        return self.stretched(gradient * self.scale, self.stretch)

    def whiten(self, x: Floats) -> Floats:
        return self.stretched((x - self.centre) / self.scale, 1 / self.stretch)

    def fitted(self, x: Floats, gradient: Floats | None) -> "LowRank":
        centre, spread = x.mean(axis=0), x.std(axis=0)
        scale = spread if gradient is None else np.sqrt(spread / gradient.std(axis=0))
        scale = np.where(np.isfinite(scale) & (scale > 0), scale, self.scale)
        if gradient is None:
            return LowRank(centre, scale, self.directions[:0], self.stretch[:0])
        z, pulled = (x - centre) / scale, (gradient - gradient.mean(axis=0)) * scale
        basis = np.linalg.qr(np.vstack([widest(z), widest(pulled)]).T)[0]
        stretch, turn = axes_of_spread(z @ basis, pulled @ basis)
        kept = np.abs(np.log(stretch)) > 0.35
        return LowRank(centre, scale, (basis @ turn[:, kept]).T, stretch[kept])


Metric: TypeAlias = Dense | LowRank


def metric_of(centre: Floats, factor: Floats) -> Metric:
    """`factor` is a square matrix, or just its diagonal."""
    if len(centre) <= LARGEST_DENSE:
        return Dense(centre, np.diag(factor) if factor.ndim == 1 else factor)
    scale = factor if factor.ndim == 1 else np.linalg.norm(factor, axis=0)
    return LowRank(centre, scale, np.zeros((0, len(centre))), np.zeros(0))


def triangle_of(rows: Floats) -> Floats:
    """An upper triangle with the same inner products between its columns."""
    return np.asarray(np.linalg.qr(rows, mode="r"))


def widest(rows: Floats) -> Floats:
    """Roughly the leading principal directions, by subspace iteration from some of the rows."""
    directions = rows[:: max(1, len(rows) // MOST_DIRECTIONS)][:MOST_DIRECTIONS].T
    for _ in range(2):
        directions = np.linalg.qr(rows.T @ (rows @ directions))[0]
    return directions.T


def root_of(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of its square root, and their vectors as columns."""
    values, vectors = np.linalg.eigh(matrix)
    return np.sqrt(np.maximum(values, 1e-15 * values[-1] + 1e-300)), vectors


def axes_of_spread(z: Floats, gradient: Floats | None) -> tuple[Floats, Floats]:
    """`root_of` the geometric mean of cov(z) and the inverse of cov(gradient).

    Both are (draws, size). Without gradients, it is the root of a shrunk cov(z).
    """

    def covariance(rows: Floats, pull: float) -> Floats:
        centred = rows - rows.mean(axis=0)
        return np.asarray(centred.T @ centred / len(rows) + pull * np.eye(rows.shape[1]))

    if gradient is None:
        return root_of(covariance(z, z.shape[1] / len(z) * float(z.var(axis=0).min()) + 1e-6))
    # The ridge leaves alone the directions that too few draws have not seen.
    spread, (lengths, axes) = covariance(z, 1e-5), root_of(covariance(gradient, 1e-5))
    between, turn = root_of((axes * lengths).T @ spread @ (axes * lengths))
    factor = (axes / lengths) @ turn
    return root_of((factor * between) @ factor.T)
