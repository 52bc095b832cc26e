"""The fit of each toy, and the errors that it would report."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from inference.arrays import Flags, Floats
from inference.fit.global_fit import fitter_at, space_of
from inference.fit.local.fitter import Fits
from inference.fit.maximiser import Maximiser, trial_batch
from inference.fit.search.grids import search_positions
from inference.fit.uncertainty import flatness, values_and_slopes
from inference.frequentist.statistics.base import tuning_toys
from inference.likelihood.curvature import root_at
from inference.likelihood.nll import BatchedNLL, turned
from inference.model.model import Model, Quantity
from inference.model.simulate import Batch, Simulator, rows_of
from inference.numerics.linear import lengths


@dataclass(frozen=True)
class Refits:
    model: Model
    quantities: Sequence[Quantity]
    # Columns: where the toys are drawn, then any rival maxima.
    thetas: Floats
    prior: Any = None
    # For a bootstrap within each toy.
    resamples: int = 199

    @cached_property
    def sample(self) -> Batch:
        return tuning_toys(self.model, self.thetas[:, 0], np.random.default_rng(0))

    @cached_property
    def maximiser(self) -> Maximiser:
        fitter = fitter_at(self.model, self.thetas[:, 0], rows_of(self.sample, slice(1)), self.prior)
        plain = Maximiser.plain(fitter, space_of(self.model, self.prior))
        return plain.tuned(
            trial_batch(self.sample, fitter),
            self.thetas[:, :1],
            self.thetas,
            search_positions(self.model, plain.space),
        )

    @property
    def cost(self) -> float:
        return self.maximiser.cost(self.sample) + 4 * self.model.rows

    def fit(self, batch: Batch, start: Floats | None = None) -> Fits:
        return self.maximiser(batch, [self.thetas[:, :1] if start is None else start])

    def values(self, batch: Batch, thetas: Floats) -> Floats:
        """(quantities, toys)"""
        return values_and_slopes(self.maximiser.fitter.likelihood, batch, self.quantities, thetas)[0]

    def resampled(self, batch: Batch, fits: Fits) -> Floats:
        """(quantities, toys, resamples): each toy's own bootstrap."""
        seed = hashlib.sha256(b"".join(values.tobytes() for values in batch.values())).digest()
        rng, parts = np.random.default_rng(list(seed)), []
        for thetas in np.array_split(
            fits.theta, math.ceil(len(fits.value) * self.resamples * (self.model.rows + 50) / 2e6), axis=1
        ):
            if (thetas := thetas.repeat(self.resamples, axis=1)).size:
                toys = Simulator(self.model, thetas.T).draw(rng, thetas.shape[1])
                parts.append(self.values(toys, self.fit(toys, thetas).theta))
        return np.hstack(parts).reshape(len(self.quantities), -1, self.resamples)

    @cached_property
    def basis(self) -> Floats:
        likelihood, theta = self.maximiser.fitter.likelihood.fitted_at(self.thetas[:, 0])
        free: Flags = self.maximiser.space.free & ~likelihood.integer
        return root_at(likelihood, rows_of(self.sample, slice(1)), theta, free).whitened(flatness(likelihood))

    def errors(self, batch: Batch, fits: Fits, method: str) -> Floats:
        """(quantities, toys); NaN where the estimate would give none."""
        likelihood, space, count = self.maximiser.fitter.likelihood, self.maximiser.space, len(fits.value)
        rank, members = self.basis.shape[1], np.arange(count)
        kind = "hessian" if method in ("hessian", "bootstrap") or not likelihood.can_score else "information"
        fitted, coordinates = likelihood.fitted_at(fits.theta)
        if fits.last is not None and self.maximiser.fitter.is_exact and kind == "hessian":
            curvature = turned((fits.last.value, fits.last.gradient, fits.last.curvature), self.basis)[2]
        else:
            nll = BatchedNLL(
                fitted, batch, members, np.pad(self.basis, ((0, 0), (0, likelihood.size - rank)))
            )
            curvature = nll.objective(kind, on_theta=True)(coordinates, members)[2][:rank, :rank]
        curvature = np.nan_to_num(curvature)
        slopes = values_and_slopes(likelihood, batch, self.quantities, fits.theta)[1]
        if likelihood.origins is not None:
            slopes = np.einsum("qpb,pcb->qcb", slopes, likelihood.origins.jacobian(coordinates))
        at_limit = space.free[:, None] & ((fits.theta <= space.lower) | (fits.theta >= space.upper))
        # A parameter on its limit is held there, as by a curvature without bound.
        rigid = self.basis / np.maximum(np.linalg.norm(self.basis, axis=1, keepdims=True), 1e-300)
        curvature += 1e9 * np.einsum("pi,pj,pb->ijb", rigid, rigid, at_limit)
        values, vectors = np.linalg.eigh(np.moveaxis(curvature, -1, 0))
        along = np.einsum("qpb,pi,bij->qbj", slopes, self.basis, vectors, optimize=True)
        errors = lengths(along / np.sqrt(np.where(values > 0, values, np.nan)))
        if method == "least_squares":
            errors *= least_squares_factor(self.model, rank)
        return np.where(((slopes != 0) & at_limit).any(axis=1) | (errors == 0), np.nan, errors)


def least_squares_factor(model: Model, determined: int) -> float:
    """From the fitted scale to the one on n - p degrees of freedom. `determined` counts the scale too."""
    return math.sqrt(model.rows / max(model.rows - (determined - 1), 1))
