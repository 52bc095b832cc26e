"""A test of one null, applied to many data sets: each one's statistic, and its fit under the null."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inference.arrays import Flags, Floats
from inference.fit.maximiser import Maximiser
from inference.frequentist.sampling.nulls import HypothesisTest, Nulls
from inference.frequentist.sampling.via import Distributions, Route
from inference.frequentist.statistics.base import Statistic, StatisticValues
from inference.model.simulate import Batch
from inference.toys.streams import Streams


@dataclass(frozen=True)
class FittedStatistics(StatisticValues):
    # Columns: the fit on which each data set's critical value depends. For CLs, two fits end to end.
    fits: Floats = field(kw_only=True)


@dataclass(frozen=True)
class BatchedTest:
    streams: Streams
    test: HypothesisTest
    # How the test would be calibrated for real data.
    route: Route
    alpha: float
    null_fit: Maximiser
    # A column: where the fits under the null start. Then which parameters differ between those fits.
    start: Floats
    nuisance: Flags
    # A critical value that is given outright.
    threshold: float | None = None
    # For the test of a quantity: the value that each column of fits holds, or one for all.
    values_of: Callable[[Floats], Floats | None] = lambda fits: None
    # For CLs: each data set's fit with no signal.
    background: Callable[[Batch], Floats] | None = None
    # Where the value tested is each toy's own truth: the statistic for toys drawn at those thetas.
    at_truths: Callable[[Floats], Statistic] | None = None

    def nulls(self, fits: Floats, label: str) -> Nulls:
        thetas, size = fits[: len(self.start)], len(self.start)
        backgrounds = fits[size:] if len(fits) > size else None
        return Nulls(self.test, self.streams, label, thetas, self.values_of(thetas), backgrounds)

    def analytic(self, fits: Floats) -> Distributions | None:
        if self.threshold is not None:
            return None
        return self.route.closed_form(lambda exact: self.test.analytic(self.values_of(fits), exact))

    @cached_property
    def needs_calibration(self) -> bool:
        return self.threshold is None and self.analytic(self.start) is None

    @cached_property
    def statistic(self) -> Statistic:
        return self.nulls(self.start, "typical")[0].statistic

    @cached_property
    def cost(self) -> float:
        return self.nulls(self.start, "typical")[0].cost

    @property
    def varying(self) -> Flags:
        """The rows of the fits on which the critical value depends."""
        matters = self.needs_calibration or self.at_truths is not None
        return np.tile(self.nuisance & matters, 2 if self.background and self.needs_calibration else 1)

    def apply(self, statistic: Statistic, batch: Batch) -> FittedStatistics:
        found = statistic(batch)
        fits = self.start.repeat(len(found.values), axis=1)
        if self.nuisance.any() and (found.null or self.varying.any()):
            null = found.null or self.null_fit(batch, [self.start])
            fits = np.where(np.isfinite(null.value), null.theta, fits)
        if self.background and self.needs_calibration:
            fits = np.vstack([fits, self.background(batch)])
        return FittedStatistics(found.values, found.failed, fits=fits)

    def __call__(self, batch: Batch, truths: Floats | None) -> FittedStatistics:
        return self.apply(
            self.statistic if self.at_truths is None or truths is None else self.at_truths(truths), batch
        )
