"""A test's critical value for any data set, from the sampling distributions of a few cells."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.frequentist.procedures.batched import BatchedTest, FittedStatistics
from inference.frequentist.procedures.cells import Cells
from inference.frequentist.sampling.base import CriticalValue
from inference.frequentist.sampling.via import Distributions
from inference.frequentist.statistics.base import Statistic, less_ties


class Decisions(NamedTuple):
    statistics: FittedStatistics
    # Each data set's nearest cell.
    cells: Indices
    # Whether each rejects, by a critical value interpolated between cells to follow its own fit.
    rejected: Flags
    # (3, data sets): by the nearest cell's critical value alone, and by its `high` and `low` bounds.
    by_cell: Flags


@dataclass
class CriticalValues:
    test: BatchedTest
    # Its `tie` says how close to a critical value counts as equal to it.
    statistic: Statistic
    cells: Cells
    # One for each cell. A test with a threshold has none.
    distributions: Distributions

    @cached_property
    def levels(self) -> list[CriticalValue]:
        if self.test.threshold is not None:
            return [CriticalValue.known(self.test.threshold)] * len(self.cells)
        return [each.critical_value(self.test.alpha) for each in self.distributions]

    def refine(self, toys: Floats) -> None:
        for each, count in zip(self.distributions, toys, strict=True):
            each.refine(count)
        vars(self).pop("levels", None)

    @property
    def toys(self) -> Floats:
        return np.array([each.toys for each in self.distributions], float)

    @property
    def is_weighted(self) -> bool:
        return any(each.via == "importance" for each in self.distributions)

    @property
    def work(self) -> float:
        return sum(each.work + each.toys * self.test.cost for each in self.distributions)

    def decide(self, found: FittedStatistics) -> Decisions:
        cells, others, shares = self.cells.neighbours(found.fits)
        *bounds, smooth = np.array([(each.value, each.high, each.low, each.smooth) for each in self.levels]).T
        by_cell = less_ties(found.values, self.statistic) > np.array(bounds)[:, cells]
        if self.cells.is_complete:
            return Decisions(found, cells, by_cell[0], by_cell)
        here = smooth[cells]
        shift = np.nan_to_num(shares * (smooth[others] - smooth[cells]), posinf=0, neginf=0)
        is_alike = (found.values > here) == (found.values > here + shift)
        return Decisions(found, cells, np.where(is_alike, by_cell[0], shift < 0), by_cell)

    def tails(self, values: Floats, cells: Indices) -> tuple[Floats, Floats]:
        """The p-value of each statistic in its cell, and the error of that."""
        found = np.zeros((2, len(values)))
        for cell in np.unique(cells):
            found[:, cells == cell] = self.distributions[cell].tails(values[cells == cell])
        return found[0], found[1]
