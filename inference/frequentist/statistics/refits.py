"""The fit of each toy, and the errors that it would report."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from inference.arrays import Flags, Floats
from inference.fit.local.fitter import Fits
from inference.fit.maximiser import Maximiser
from inference.fit.uncertainty import flatness, values_and_slopes
from inference.frequentist.statistics.base import tuned_maximiser, tuning_toys
from inference.likelihood.curvature import root_at
from inference.likelihood.evaluators import turned
from inference.likelihood.nll import BatchedNLL
from inference.likelihood.scores import clusters_of, sandwich_factors
from inference.model.model import Model, Quantity
from inference.model.simulate import Batch, Simulator, rows_of
from inference.model.work import solver_of
from inference.numerics.linear import lengths

# Of a bootstrap within each toy. With one more it is 200, so that the usual percentiles are order statistics.
RESAMPLES = 199
# The numbers that such bootstraps hold in memory at once, counting 50 for each fit beside its rows.
MOST_RESAMPLED = 2e6
# With few parameters: the work of a fit with its errors, over that of the fit alone.
WITH_ERRORS = 1.5


@dataclass(frozen=True)
class Refits:
    model: Model
    quantities: Sequence[Quantity]
    # Columns: where the toys are drawn, then any rival maxima.
    thetas: Floats
    prior: Any = None
    # The column of clusters, for `sandwich` errors.
    cluster: str | None = None

    @cached_property
    def sample(self) -> Batch:
        return tuning_toys(self.model, self.thetas[:, 0], np.random.default_rng(0))

    @cached_property
    def maximiser(self) -> Maximiser:
        return tuned_maximiser(self.model, self.thetas, self.sample, self.prior)

    @property
    def cost(self) -> float:
        return self.maximiser.cost(self.sample) + 4 * self.model.rows

    @property
    def cost_with_errors(self) -> float:
        """With many parameters, the Hessian's differences and its eigenvalues outweigh the fit."""
        likelihood = self.maximiser.fitter.likelihood
        each = likelihood.gradient_cost if likelihood.has_quick_gradient else likelihood.cost
        is_differenced = likelihood.low_rank or solver_of(self.model)
        differences = 2 * likelihood.size * each(self.sample) if is_differenced else 0.0
        return max(WITH_ERRORS * self.cost, self.cost + differences + 2 * likelihood.size**3)

    def fit(self, batch: Batch, start: Floats | None = None) -> Fits:
        return self.maximiser(batch, [self.thetas[:, :1] if start is None else start])

    def values(self, batch: Batch, thetas: Floats) -> Floats:
        """(quantities, toys)"""
        return values_and_slopes(self.maximiser.fitter.likelihood, batch, self.quantities, thetas)[0]

    def resampled(self, batch: Batch, fits: Fits) -> Floats:
        """(quantities, toys, resamples): each toy's own bootstrap."""
        seed = hashlib.sha256(b"".join(values.tobytes() for values in batch.values())).digest()
        rng, parts = np.random.default_rng(list(seed)), []
        count = math.ceil(len(fits.value) * RESAMPLES * (self.model.rows + 50) / MOST_RESAMPLED)
        for thetas in np.array_split(fits.theta, min(count, len(fits.value)), axis=1):
            starts = thetas.repeat(RESAMPLES, axis=1)
            toys = Simulator(self.model, starts.T).draw(rng, starts.shape[1])
            parts.append(self.values(toys, self.fit(toys, starts).theta))
        return np.hstack(parts).reshape(len(self.quantities), -1, RESAMPLES)

    @cached_property
    def basis(self) -> Floats:
        likelihood, theta = self.maximiser.fitter.likelihood.fitted_at(self.thetas[:, 0])
        free: Flags = self.maximiser.space.free & ~likelihood.integer
        return root_at(likelihood, rows_of(self.sample, slice(1)), theta, free).whitened(flatness(likelihood))

    def factors(self, batch: Batch, fits: Fits, method: str) -> Floats:
        """(toys, parameters, directions): roots of the covariances; NaN in a direction with no curvature."""
        likelihood, count = self.maximiser.fitter.likelihood, len(fits.value)
        rank, members = self.basis.shape[1], np.arange(count)
        kind = "hessian" if method in ("hessian", "sandwich") or not likelihood.can_score else "information"
        fitted, coordinates = likelihood.fitted_at(fits.theta)
        if fits.last is not None and self.maximiser.fitter.is_exact and kind == "hessian":
            curvature = turned((fits.last.value, fits.last.gradient, fits.last.curvature), self.basis)[2]
        else:
            nll = BatchedNLL(
                fitted, batch, members, np.pad(self.basis, ((0, 0), (0, likelihood.size - rank)))
            )
            curvature = nll.objective(kind, on_theta=True)(coordinates, members)[2][:rank, :rank]
        curvature = np.nan_to_num(curvature)
        # A parameter on its limit is held there, as by a curvature without bound.
        rigid = self.basis / np.maximum(np.linalg.norm(self.basis, axis=1, keepdims=True), 1e-300)
        held = (rigid.T * self.at_limit(fits).T[:, None]) @ rigid
        values, vectors = np.linalg.eigh(np.moveaxis(curvature, -1, 0) + 1e9 * held)
        factors = self.basis @ vectors / np.sqrt(np.where(values > 0, values, np.nan))[:, None]
        if likelihood.origins is not None:
            factors = np.moveaxis(likelihood.origins.jacobian(coordinates), -1, 0) @ factors
        if method == "sandwich":
            return sandwich_factors(
                self.model, batch, fits.theta.T, factors, clusters_of(self.model, self.cluster)
            )
        return np.asarray(
            factors * (least_squares_factor(self.model, rank) if method == "least_squares" else 1)
        )

    def at_limit(self, fits: Fits) -> Flags:
        space = self.maximiser.space
        return np.asarray(space.free[:, None] & ((fits.theta <= space.lower) | (fits.theta >= space.upper)))

    def errors(self, batch: Batch, fits: Fits, method: str) -> Floats:
        """(quantities, toys): standard errors by the delta method; NaN where `estimate` would give none."""
        slopes = values_and_slopes(self.maximiser.fitter.likelihood, batch, self.quantities, fits.theta)[1]
        errors = lengths(np.swapaxes(np.moveaxis(slopes, -1, 0) @ self.factors(batch, fits, method), 0, 1))
        return np.where(((slopes != 0) & self.at_limit(fits)).any(axis=1) | (errors == 0), np.nan, errors)


def least_squares_factor(model: Model, determined: int) -> float:
    """From the fitted scale to the one on n - p degrees of freedom. `determined` counts the scale too."""
    return math.sqrt(model.rows / max(model.rows - (determined - 1), 1))
