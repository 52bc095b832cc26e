"""The test, or the test behind an interval, that a simulation study applies to its toys."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inference.arrays import Flags, Floats
from inference.frequentist.sampling.nulls import Null
from inference.frequentist.sampling.via import wants_weights
from inference.frequentist.statistics.base import Statistic, StatisticValues
from inference.methods.context import Context
from inference.methods.fitting.maximiser import Maximiser
from inference.model.simulate import Batch


@dataclass(frozen=True)
class Fitted(StatisticValues):
    # Columns: what each data set's calibration depends on. For CLs, two fits end to end.
    fits: Floats = field(kw_only=True)


@dataclass(frozen=True)
class Subject:
    context: Context
    statistic: Statistic
    null_fit: Maximiser
    # Where the fits under the null start, and which of their parameters are nuisances.
    start: Floats
    nuisance: Flags
    null_at: Callable[[Floats, str], Null]
    alpha: float
    via: str
    # Columns: a fit, moved over the null's range.
    range_points: Callable[[Floats], Floats] = lambda theta: theta[:, None]
    # Where no simulation is needed: the critical value, given a data set's fit.
    closed: Callable[[Floats], float] | None = None
    # For CLs: each data set's fit with no signal.
    background: Callable[[Batch], Floats] | None = None
    # Where the value tested is each toy's own truth: the statistic for toys drawn at those thetas.
    at_truths: Callable[[Floats], Statistic] | None = None

    @cached_property
    def cost(self) -> float:
        return self.null_at(self.start[:, 0], "cost").cost

    @property
    def may_sum(self) -> bool:
        return self.via in ("auto", "exact")

    @property
    def is_weighted(self) -> bool:
        return wants_weights(self.via, self.alpha) and self.background is None

    @property
    def varying(self) -> Flags:
        """The rows of `Fitted.fits` that differ between data sets."""
        return np.tile(self.nuisance, 2 if self.background else 1)

    def scores(self, batch: Batch, truths: Floats | None = None) -> Fitted:
        statistic = self.statistic if self.at_truths is None or truths is None else self.at_truths(truths)
        scores = statistic(batch)
        fits = self.start.repeat(len(scores.values), axis=1)
        if self.nuisance.any():
            null = scores.null or self.null_fit(batch, [self.start])
            fits = np.where(np.isfinite(null.value), null.theta, fits)
        if self.background:
            fits = np.vstack([fits, self.background(batch)])
        return Fitted(scores.values, scores.failed, fits=fits)
