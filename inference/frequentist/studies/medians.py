"""The median experiment, and the significance that it would report."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.frequentist.procedures.critical_values import CriticalValues, Decisions
from inference.frequentist.procedures.decider import LEAST_P
from inference.frequentist.sampling.nulls import Nulls
from inference.frequentist.sampling.via import Route, p_value
from inference.frequentist.statistics.base import LikelihoodRatio
from inference.frequentist.theory.laws import z_of
from inference.records import Row
from inference.toys.budget import Budget
from inference.toys.failures import at_worst
from inference.toys.loop import Totals, sums_above
from inference.toys.streams import Streams, Tally

# A cell gives a p-value only where it knows it to this share.
RESOLVED = 0.15
# Relative errors of the median experiment's p: wanted, and good enough. In z they are some 0.02 and 0.05.
PRECISION, GOOD_ENOUGH = 0.07, 0.2


@dataclass(frozen=True)
class MedianExperiment:
    """`statistic` and `log_p` each hold a median, then the same one Monte Carlo error either way."""

    statistic: Floats
    # The fit under the null of data with such a statistic.
    fit: Floats
    # Ln p, each data set's by its own cell; None where the cells do not reach so far.
    log_p: Floats | None = None
    # The cells' error on ln p.
    log_p_error: float = 0.0

    def row(self, via: str) -> Row:
        assert self.log_p is not None
        z, low, high = np.maximum(z_of(self.log_p), 0.0)
        less, more = np.maximum(z_of(self.log_p[0] + np.array([1, -1]) * self.log_p_error), 0.0)
        error = None if via == "exact" else math.hypot(high - low, more - less) / 2
        return Row("median_z", z, mc_error=error, via=via)


def exact_median(critical: CriticalValues, found: Decisions, chances: Floats) -> MedianExperiment:
    def middle(values: Floats) -> int:
        order = np.argsort(values, kind="stable")
        return int(order[np.argmax(np.cumsum(chances[order]) >= 0.5)])

    values, typical = found.statistics.values, middle(found.statistics.values)
    median = MedianExperiment(np.full(3, values[typical]), found.statistics.fits[:, typical])
    if not critical.test.needs_calibration:
        return median
    tails = critical.tails(values, found.cells)[0]
    p = tails[middle(-tails)]
    return replace(median, log_p=np.full(3, np.log(p))) if p > LEAST_P * critical.test.alpha else median


@dataclass(frozen=True)
class MedianCounts:
    """Finds the median of toys from their counts between a pilot's values, so that no toy need be kept."""

    critical: CriticalValues
    pilot: Decisions

    def measures(self, found: Decisions) -> list[Floats]:
        """The statistic and, where the cells give one, minus ln p."""
        values = at_worst(found.statistics.values, found.statistics.failed, -np.inf)
        if not self.critical.test.needs_calibration:
            return [values]
        return [values, -np.log(self.critical.tails(values, found.cells)[0])]

    @cached_property
    def edges(self) -> list[Floats]:
        return [np.unique(values[np.isfinite(values)]) for values in self.measures(self.pilot)]

    def tally(self, found: Decisions) -> Tally:
        tally = {}
        for i, (values, edges) in enumerate(zip(self.measures(found), self.edges, strict=True)):
            tie = (self.critical.statistic.tie if i == 0 else 0.0) + 1e-11 * np.abs(edges)
            tally[f"above {i}"] = np.array([sums_above(values, edges - tie), sums_above(values, edges + tie)])
        return tally

    def median_of(self, totals: Totals, i: int) -> Floats:
        shares = 0.5 + np.array([0, 0.5, -0.5]) / math.sqrt(totals.toys)
        # The shares of toys that reach each edge, and that pass it.
        above = np.minimum.accumulate(totals.mean(f"above {i}").T.ravel())
        return np.asarray(np.interp(-shares, -above, self.edges[i].repeat(2)))

    def median(self, totals: Totals) -> MedianExperiment | None:
        if not len(self.edges[0]):
            return None
        statistic, values = self.median_of(totals, 0), self.pilot.statistics.values
        central = np.argsort(np.abs(values - statistic[0]), kind="stable")[: len(values) // 2]
        median = MedianExperiment(statistic, np.median(self.pilot.statistics.fits[:, central], axis=1))
        if len(self.edges) < 2 or not len(self.edges[1]):
            return median
        cells = self.pilot.cells[central]
        tails, errors = self.critical.tails(np.full(len(cells), statistic[2]), cells)
        is_known = (errors < RESOLVED * tails) & (tails > LEAST_P * self.critical.test.alpha * (errors == 0))
        if is_known.mean() < 0.8:
            return median
        # Toys of one cell share its error, and those of different cells do not.
        shares = np.bincount(cells[is_known], (errors / tails)[is_known]) / is_known.sum()
        return replace(median, log_p=-self.median_of(totals, 1), log_p_error=float(np.linalg.norm(shares)))


def far_median(nulls: Nulls, statistic: Floats, parts: float, streams: Streams) -> Tally:
    """Past the cells' reach, the median statistic is tested as real data would be, at a typical fit."""
    null = (nulls := replace(nulls, streams=streams))[0]
    budget = Budget(PRECISION, max_toys=Budget(PRECISION, parts=parts, cost=null.cost).most)
    found = p_value(nulls, Route("auto", budget), float(statistic[0]))
    # Ln p is nearly in proportion to a likelihood ratio, and to the square of other statistics.
    base = 0.0 if isinstance(null.statistic, LikelihoodRatio) else np.nanmedian(null.pilot(256, "base"))
    growth = (statistic - base) / (statistic[0] - base or 1.0)
    log_p = found.log_p * np.abs(np.r_[1.0, growth[1:]]) ** (1 if base == 0 else 2)
    error = found.relative_error or 0.0
    verdict = found.verdict.without("out_of_toys") if error < GOOD_ENOUGH else found.verdict
    return {"log_p": log_p, "error": error, "via": found.via, "status": verdict.status, "note": verdict.note}
