"""Test statistics of a batch of data sets. Large values count against the null."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.fit.global_fit import fitter_at, space_of
from inference.fit.local.fitter import FINE_TOLERANCE, Fits, Space
from inference.fit.maximiser import STEPS_PER_FIT, Maximiser, trial_batch
from inference.fit.search.grids import search_positions
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.values import data_values, log_constants
from inference.model.model import Model
from inference.model.simulate import Batch, Simulator, rows_of, size_of
from inference.toys.budget import affordable, require

# The rows in all the toys on which fits are tuned.
TUNING_ROWS = 3e5
# Tuning, and then a hundred toys or so.
FEWEST_FITS = 400
# The relative error that rounding may leave in a sum of many terms.
ROUNDING = 1e-11


@dataclass(frozen=True)
class StatisticValues:
    values: Floats
    # Data sets whose statistic could not be had. See `toys/failures.py`.
    failed: Flags
    # The fits under the null, where the statistic needed them.
    null: Fits | None = None


class Statistic(Protocol):
    @property
    def tie(self) -> float:
        """Values this close are equal but for rounding."""

    def __call__(self, batch: Batch) -> StatisticValues: ...

    def cost(self, batch: Batch) -> float: ...

    def finer(self) -> "Statistic":
        """The same, as accurate as exact sums need it."""


def less_ties(observed: Floats | float, statistic: Statistic) -> Floats:
    """The least value that counts as reaching the observed one."""
    return np.asarray(np.minimum(observed * (1 - ROUNDING), observed * (1 + ROUNDING)) - statistic.tie)


@dataclass(frozen=True)
class LikelihoodRatio:
    """Twice the log ratio of the two maxima. A toy fails here, in `compare`, if a fit did not converge."""

    null: Maximiser
    alternative: Maximiser
    # Where the fits under the null start; and those under the alternative, unless it holds the null.
    start: Floats
    other_start: Floats | None = None
    # For a one-sided statistic: whether each fit lies on the side of the null that counts against it.
    is_against: Callable[[Batch, Indices, Fits, Space], Flags] | None = None

    @property
    def tie(self) -> float:
        return max(10 * self.null.fitter.tolerance, 2e-9)

    @property
    def is_nested(self) -> bool:
        return self.other_start is None

    def moved(self, held: Space, start: Floats) -> "LikelihoodRatio":
        """For another null of the same kind, whose fits are tuned alike."""
        return replace(self, null=replace(self.null, space=held), start=start)

    def __call__(self, batch: Batch) -> StatisticValues:
        null = self.null(batch, [self.start])
        start = null if self.other_start is None else [self.other_start]
        return self.compare(
            batch, np.arange(size_of(batch)), null, self.alternative(batch, start), self.null.space
        )

    def compare(
        self, batch: Batch, rows: Indices, null: Fits, alternative: Fits, space: Space
    ) -> StatisticValues:
        """The statistic from both fits, whose values are NLLs. It is marked as failed if NaN or unconverged.

        An infinite NLL is no failure: the data are impossible under that hypothesis.
        """
        values = 2 * (null.value - alternative.value)
        first, second = self.null.fitter.likelihood, self.alternative.fitter.likelihood
        if first.model.formulas.program != second.model.formulas.program:
            values += 2 * (
                log_constants(second, batch, alternative.theta) - log_constants(first, batch, null.theta)
            )
        if self.is_nested:
            values = np.maximum(values, 0.0)
        if self.is_against is not None:
            values = np.where(self.is_against(batch, rows, alternative, space), values, -values)
        settled = (null.converged | np.isinf(null.value)) & (
            alternative.converged | np.isinf(alternative.value)
        )
        return StatisticValues(values, ~settled | np.isnan(values), null)

    def cost(self, batch: Batch) -> float:
        return self.null.cost(batch) + self.alternative.cost(batch)

    def finer(self) -> "LikelihoodRatio":
        return replace(self, null=finer(self.null), alternative=finer(self.alternative))


def tuning_toys(model: Model, theta: Floats, rng: np.random.Generator) -> Batch:
    """A few toys on which to choose how the others are fitted."""
    toys = Simulator(model, theta).draw(rng, affordable(TUNING_ROWS, model.rows + 1, 4, 128))
    require(FEWEST_FITS * STEPS_PER_FIT * Likelihood(model).cost(toys))
    return toys


def tuned_maximiser(model: Model, thetas: Floats, sample: Batch, prior: Any = None) -> Maximiser:
    """For data like the sample, fitted from the first column of thetas. The others are rival maxima."""
    fitter, space = fitter_at(model, thetas[:, 0], rows_of(sample, slice(1)), prior), space_of(model, prior)
    batch, positions = trial_batch(sample, fitter), search_positions(model, space)
    return Maximiser.plain(fitter, space).tuned(batch, thetas[:, :1], thetas, positions)


def finer(maximiser: Maximiser) -> Maximiser:
    return replace(maximiser, fitter=replace(maximiser.fitter, tolerance=FINE_TOLERANCE), screen=None)


@dataclass(frozen=True)
class DataStatistic:
    """A statistic that needs no fit."""

    function: Callable[[Batch], Floats]
    tie: float
    operations: float
    sign: float = 1.0

    def __call__(self, batch: Batch) -> StatisticValues:
        values = self.sign * np.asarray(self.function(batch))
        return StatisticValues(values, np.isnan(values))

    def cost(self, batch: Batch) -> float:
        return self.operations

    def finer(self) -> "DataStatistic":
        return self


def formula_statistic(likelihood: Likelihood, text: str, typical: Batch) -> DataStatistic:
    """`typical` data set the size of the rounding, for a statistic whose terms cancel."""
    formulas = likelihood.model.compile({"statistic": likelihood.model.parse(text)})

    def function(batch: Batch) -> Floats:
        return np.asarray(data_values(likelihood, formulas, batch)[0])

    values, rows = function(typical), sum(data[0].size for data in typical.values())
    size = np.median(np.abs(values[np.isfinite(values)])) if np.isfinite(values).any() else 0.0
    return DataStatistic(function, ROUNDING * float(size), 20.0 + 3 * rows)
