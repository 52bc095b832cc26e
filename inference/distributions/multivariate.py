"""Distributions whose arguments are whole vectors and matrices."""

from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from inference.arrays import Array, Floats, Namespace, detached
from inference.distributions.base import Condition, Distribution, Information, Shape, finite
from inference.distributions.counts import Binomial, reciprocal, whole
from inference.distributions.incomplete import Tails
from inference.distributions.logs import LOG_ROOT_2PI, log_or_minus_inf, poisson_kernel, poisson_peak
from inference.distributions.plain import countable
from inference.distributions.real import Normal
from inference.errors import FormulaError

# How far two mirrored correlations may differ, as they do in a file of rounded numbers.
ASYMMETRY = 1e-4
# The information of a covariance takes a matrix for each parameter.
LARGEST_INFORMATIVE = 32


def linalg(xp: Namespace) -> Any:
    return import_module("scipy.linalg" if xp is np else "jax.scipy.linalg")


def cholesky(xp: Namespace, matrix: Array) -> Array:
    """The lower factor, with NaN in the rows at which the matrix is not symmetric and positive definite."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise FormulaError("needs a square covariance matrix.", "For a vector of variances, use `diag`.")
    variances, symmetric = xp.diagonal(matrix), (matrix + matrix.T) / 2
    if xp is np:
        factor, failed_at = linalg(np).lapack.dpotrf(symmetric, lower=True)
        factor[failed_at - 1 if failed_at else len(factor) :] = np.nan
    else:
        factor = xp.linalg.cholesky(symmetric)
    allowed = ASYMMETRY**2 * xp.abs(xp.outer(variances, variances))
    mirrored = xp.all((matrix - matrix.T) ** 2 <= allowed, axis=1)
    regular = xp.diagonal(factor) ** 2 > 1e-14 * variances
    return xp.where((mirrored & regular)[:, None], factor, np.nan)


def solve_lower(xp: Namespace, factor: Array, right: Array) -> Array:
    return linalg(xp).solve_triangular(factor, right, lower=True, check_finite=False)


def inverse_factor(xp: Namespace, factor: Array) -> Array:
    return solve_lower(xp, factor, xp.eye(len(factor)))


@dataclass(frozen=True)
class Multivariate(Distribution):
    """An observation is the data's last axis. The cdf, quantile and moments are those of each element."""

    event_ndim = 1

    def marginal(self) -> Distribution:
        raise NotImplementedError

    def allowed(self) -> Array:
        return self.xp.all(self.xp.atleast_1d(super().allowed()), axis=-1)

    @property
    def shape(self) -> Shape:
        return self.marginal().shape

    def support(self) -> tuple[Array, Array]:
        return self.marginal().support()

    def log_tails(self, x: Array) -> Tails:
        return self.marginal().log_tails(x)

    def quantile(self, p: Array) -> Floats:
        return self.marginal().quantile(p)

    def mean(self) -> Array:
        return self.marginal().mean()

    def variance(self) -> Array:
        return self.marginal().variance()


@dataclass(frozen=True)
class MultivariateNormal(Multivariate):
    mu: Array
    # The covariance's Cholesky factor is `scale` times `root`. A constant root's inverse is worth keeping.
    root: Array
    inverse: Array = None
    scale: Array = 1.0

    @property
    def factor(self) -> Array:
        return self.scale * self.root

    @property
    def own_axes(self) -> dict[str, int]:
        return {"root": 1, "inverse": 1}

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(np.shape(self.mu), self.root.shape[:-1])

    def marginal(self) -> Normal:
        return Normal(self.xp, self.mu, self.scale * self.xp.linalg.norm(self.root, axis=-1))

    def support(self) -> tuple[Array, Array]:
        return -np.inf, np.inf

    def diagonal(self) -> Array:
        return self.scale * self.xp.diagonal(self.root, axis1=-2, axis2=-1)

    def conditions(self) -> list[Condition]:
        definite = Condition(self.diagonal(), "the covariance must be symmetric and positive definite")
        return [definite, finite("the mean", self.mu)]

    def whiten(self, residuals: Array) -> Array:
        """Residuals as independent standard normals."""
        size = len(self.root)
        residuals = (
            self.xp.broadcast_to(residuals, np.broadcast_shapes(np.shape(residuals), (size,))) / self.scale
        )
        if self.inverse is not None:
            return self.xp.einsum("ij,...j->...i", self.inverse, residuals, optimize=True)
        return solve_lower(self.xp, self.root, residuals.reshape(-1, size).T).T.reshape(residuals.shape)

    def log_kernel(self, x: Array) -> Array:
        xp, known = self.xp, self.xp.isfinite(x)
        with np.errstate(all="ignore"):
            z = self.whiten(xp.where(known, x, 0.0) - self.mu)
            value = -0.5 * xp.sum(z * z, axis=-1) - xp.sum(xp.log(self.diagonal()))
        return xp.where(xp.all(xp.atleast_1d(known), axis=-1) & ~xp.isnan(value), value, -np.inf)

    def log_base(self, x: Array) -> Array:
        return -len(self.root) * LOG_ROOT_2PI

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        z = rng.standard_normal(shape)
        residuals = z @ self.root.T if self.root.ndim == 2 else (self.root @ z[..., None])[..., 0]
        return np.asarray(self.mu + self.scale * residuals)

    def information(self) -> Information | None:
        if self.inverse is not None:
            mean = (replace(self, scale=1.0).whiten(self.mu), self.scale**-2)
            return (
                [mean]
                if isinstance(self.scale, float) and self.scale == 1
                else [mean, (self.scale, 2 * len(self.root) / self.scale**2)]
            )
        if len(self.root) > LARGEST_INFORMATIVE:
            return None
        inverse = detached(self.xp, inverse_factor(self.xp, self.root))
        relative = inverse @ self.root
        mean = MultivariateNormal(self.xp, self.mu, self.root, inverse).whiten(self.mu)
        return [(mean, 1.0), *((row, 0.5) for row in relative @ relative.T)]


def normalised(xp: Namespace, weights: Array) -> Array:
    with np.errstate(all="ignore"):
        return weights / xp.sum(weights, axis=-1, keepdims=True)


@dataclass(frozen=True)
class Multinomial(Multivariate):
    # With a last axis of length 1.
    n: Array
    weights: Array

    discrete = True

    def marginal(self) -> Binomial:
        return Binomial(self.xp, self.n, normalised(self.xp, self.weights))

    def conditions(self) -> list[Condition]:
        xp = self.xp
        return [
            Condition(self.weights, "probabilities must not be negative", closed=True),
            Condition(xp.sum(self.weights, axis=-1, keepdims=True), "a probability must be positive"),
            Condition(self.n, "n must not be negative", closed=True),
            whole(xp, self.n, "n"),
        ]

    def log_kernel(self, x: Array) -> Array:
        xp = self.xp
        with np.errstate(all="ignore"):
            complete = xp.abs(xp.sum(xp.atleast_1d(x), axis=-1, keepdims=True) - self.n) < 0.5
            counts = (x >= 0) & countable(xp, x) & complete
            value = xp.sum(poisson_kernel(xp, xp.where(counts, x, 0.0), self.mean()), axis=-1)
            return xp.where(xp.all(counts, axis=-1) & self.allowed(), value, -np.inf)

    def log_base(self, x: Array) -> Array:
        xp, x = self.xp, self.xp.atleast_1d(x)
        return xp.sum(poisson_peak(xp, x), axis=-1) - poisson_peak(xp, xp.sum(x, axis=-1))

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        trials = np.broadcast_to(self.n[..., 0], shape[:-1]).astype(np.int64)
        return rng.multinomial(trials, normalised(np, self.weights)).astype(float)

    def information(self) -> Information:
        p = normalised(self.xp, self.weights)
        return [(p, self.n * reciprocal(self.xp, p))]


@dataclass(frozen=True)
class Categorical(Distribution):
    """One of 0, 1, 2, …, whose probabilities lie along the last axis."""

    weights: Array

    discrete = True

    @property
    def own_axes(self) -> dict[str, int]:
        return {"weights": 1}

    @property
    def shape(self) -> Shape:
        return tuple(self.weights.shape[:-1])

    @property
    def p(self) -> Array:
        return normalised(self.xp, self.weights)

    @property
    def categories(self) -> Floats:
        return np.arange(self.weights.shape[-1], dtype=float)

    def support(self) -> tuple[Array, Array]:
        return 0.0, self.categories[-1]

    def conditions(self) -> list[Condition]:
        each = self.xp.moveaxis(self.weights, -1, 0)
        return [
            *(Condition(weight, "probabilities must not be negative", closed=True) for weight in each),
            Condition(self.xp.sum(each, axis=0), "a probability must be positive"),
        ]

    def log_share(self, chosen: Array) -> Array:
        return log_or_minus_inf(self.xp, self.xp.sum(self.xp.where(chosen, self.p, 0.0), axis=-1))

    def log_kernel(self, x: Array) -> Array:
        xp = self.xp
        return xp.where(self.allowed(), self.log_share(self.categories == xp.expand_dims(x, -1)), -np.inf)

    def log_tails(self, x: Array) -> Tails:
        reached = self.categories <= self.xp.expand_dims(x, -1)
        return self.log_share(reached), self.log_share(~reached)

    def quantile(self, p: Array) -> Floats:
        passed = np.cumsum(self.p, axis=-1)[..., :-1] < np.expand_dims(p, -1)
        return np.asarray(np.sum(passed, axis=-1), dtype=float)

    def information(self) -> Information:
        return [(p, reciprocal(self.xp, p)) for p in self.xp.moveaxis(self.p, -1, 0)]

    def mean(self) -> Array:
        return self.p @ self.categories

    def variance(self) -> Array:
        return self.p @ self.categories**2 - self.mean() ** 2
