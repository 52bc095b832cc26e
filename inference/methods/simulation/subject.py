"""The test, or the test behind an interval, that a simulation study applies to its toys."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Flags, Floats
from inference.methods.context import Context
from inference.methods.fitting.maximiser import Maximiser
from inference.methods.frequentist.statistics import Scores, Statistic
from inference.methods.frequentist.tails import Null
from inference.methods.frequentist.via import wants_weights
from inference.model.simulate import Batch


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
    # For CLs: a fit, moved to the background alone.
    background: Callable[[Floats], Floats] | None = None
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

    def scores(self, batch: Batch, truths: Floats | None = None) -> Scores:
        statistic = self.statistic if self.at_truths is None or truths is None else self.at_truths(truths)
        scores = statistic(batch)
        if scores.null is None and self.nuisance.any():
            return replace(scores, null=self.null_fit(batch, [self.start]))
        return scores

    def fits(self, scores: Scores) -> Floats:
        if scores.null is None or not self.nuisance.any():
            return self.start.repeat(len(scores.values), axis=1)
        return np.where(np.isfinite(scores.null.value), scores.null.theta, self.start)
