"""The statistic of a goodness-of-fit test: how far the data lie from their own best fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Floats
from inference.distributions.base import Distribution
from inference.fit.maximiser import Maximiser
from inference.frequentist.statistics.base import StatisticValues, finer
from inference.frequentist.statistics.trends import Predictor, Trend
from inference.frequentist.theory import residuals
from inference.likelihood.values import log_kernels_each
from inference.model.constraints import stand_in_rows
from inference.model.model import Model
from inference.model.simulate import Batch, Simulator, size_of
from inference.toys.budget import BLOCK_WORK, affordable

# What each statistic needs of a row.
Term = Callable[[Distribution, Floats], Floats]
TERMS: dict[str, Term] = {
    "deviance": residuals.deviances,
    "pearson": lambda distribution, x: residuals.pulls(distribution, x) ** 2,
    "ks": residuals.cdf_values,
    "trend": residuals.cdf_values,
    "anderson_darling": residuals.cdf_values,
}
# A row's cdf is averaged over this many quantiles of the latent parameters.
LATENT_QUANTILES = 9


@dataclass(frozen=True)
class Distance:
    name: str
    maximiser: Maximiser
    start: Floats
    trend: Trend | None = None

    @property
    def model(self) -> Model:
        return self.maximiser.fitter.likelihood.model

    @property
    def tie(self) -> float:
        # Only the deviance is level at the fit; the others move with the fit's own small error.
        tolerance = self.maximiser.fitter.tolerance
        if self.name == "deviance":
            return 10 * tolerance + 1e-9
        slopes = {"pearson": 1.0, "ks": 0.1 / math.sqrt(max(self.model.rows, 1))}
        return math.sqrt(tolerance) * slopes.get(self.name, 0.1)

    def __call__(self, batch: Batch) -> StatisticValues:
        fits = self.maximiser(batch, [self.start])
        terms = self.by_row(batch, fits.theta)
        values = self.of(terms)
        if self.name == "deviance":
            # The fit's value looks ahead to the very maximum.
            values -= 2 * (
                -log_kernels_each(self.maximiser.fitter.likelihood, batch, fits.theta) - fits.value
            )
        if self.trend is not None:
            values = np.maximum(
                values, self.trend(batch, self.residuals(batch, fits.theta, terms)).max(axis=0)
            )
        return StatisticValues(values, ~fits.converged | np.isnan(values), fits)

    def of(self, terms: Batch) -> Floats:
        rows = np.hstack([values.reshape(len(values), -1) for values in terms.values()])
        if self.name == "trend":
            return np.full(len(rows), -np.inf)
        return (
            np.nansum(rows, axis=1)
            if self.name in residuals.BY_COUNTS
            else residuals.distance_from_uniform(rows, self.name)
        )

    def residuals(self, batch: Batch, thetas: Floats, terms: Batch) -> Batch:
        """Each row's residual, which has a mean of zero under the model."""
        if self.name in residuals.BY_COUNTS:
            return self.by_row(batch, thetas, residuals.pulls)
        return {name: values - 0.5 for name, values in terms.items()}

    def with_trend(self, predictors: list[Predictor], rng: np.random.Generator, weight: float) -> "Distance":
        simulator = Simulator(self.model, self.start[:, 0])
        batch = simulator.draw(rng, affordable(BLOCK_WORK, self.cost(simulator.draw(rng, 1)), 50, 400))
        terms = self.by_row(batch, thetas := self.maximiser(batch, [self.start]).theta)
        distances = None if self.name == "trend" else self.of(terms)
        trend = Trend.scaled(predictors, batch, self.residuals(batch, thetas, terms), distances, weight)
        return replace(self, trend=trend)

    def by_row(self, batch: Batch, thetas: Floats, term: Term | None = None) -> Batch:
        term = term or TERMS[self.name]
        simulator, count = Simulator(self.model, thetas.T), size_of(batch)
        totals: dict[str, Floats] = {}
        shares = (np.arange(LATENT_QUANTILES) + 0.5) / LATENT_QUANTILES if self.model.has_latent else [0.5]
        for share in shares:
            known = dict(batch)
            for name, line in simulator.lines.items():
                shape = batch[name].shape if name in batch else (count, *np.shape(line.x))
                distribution = simulator.given(name, known, shape)
                if name in batch:
                    totals[name] = totals.get(name, 0.0) + term(distribution, batch[name]) / len(shares)
                else:
                    known[name] = distribution.quantile(np.full(shape, share))
        stand_ins = stand_in_rows(self.model)
        return totals | {name: np.where(rows, np.nan, totals[name]) for name, rows in stand_ins.items()}

    def cost(self, batch: Batch) -> float:
        per_row = (
            6 if self.name in residuals.BY_COUNTS else 60 * (LATENT_QUANTILES if self.model.has_latent else 1)
        )
        per_row += 0 if self.trend is None else 6 * len(self.trend.predictors)
        return self.maximiser.cost(batch) + per_row * sum(values[0].size for values in batch.values())

    def finer(self) -> "Distance":
        return replace(self, maximiser=finer(self.maximiser))
