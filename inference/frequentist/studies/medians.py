"""The median experiment among toys, from running counts, so that no toy need be kept."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.frequentist.procedures.critical_values import CriticalValues
from inference.frequentist.procedures.decisions import Fitted
from inference.frequentist.sampling.toys import Sums, sums_above
from inference.frequentist.studies.rate import Middle
from inference.toys.streams import Tally

# A calibration gives a p-value only where it knows it to this share.
RESOLVED = 0.15


@dataclass(frozen=True)
class Medians:
    rule: CriticalValues
    # Its values are the edges between which the toys are counted.
    pilot: Fitted

    def measures(self, scores: Fitted) -> list[Floats]:
        """The statistic and, where the rule is calibrated, minus ln p."""
        values = np.where(scores.failed, -np.inf, scores.values)
        if not self.rule.samples:
            return [values]
        return [values, -np.log(self.rule.tails(values, self.rule.cells_of(scores))[0])]

    @cached_property
    def edges(self) -> list[Floats]:
        return [np.unique(values[np.isfinite(values)]) for values in self.measures(self.pilot)]

    def tally(self, scores: Fitted) -> Tally:
        tally = {}
        for i, (values, edges) in enumerate(zip(self.measures(scores), self.edges, strict=True)):
            tie = (self.rule.subject.statistic.tie if i == 0 else 0.0) + 1e-11 * np.abs(edges)
            tally[f"above {i}"] = np.array([sums_above(values, edges - tie), sums_above(values, edges + tie)])
        return tally

    def middle(self, sums: Sums) -> Middle | None:
        if not len(self.edges[0]):
            return None
        statistic, values = median_of(self.edges[0], sums.mean("above 0"), sums.toys), self.pilot.values
        central = np.argsort(np.abs(values - statistic[0]), kind="stable")[: len(values) // 2]
        middle = Middle(statistic, np.median(self.pilot.fits[:, central], axis=1))
        if not self.rule.samples or not len(self.edges[1]):
            return middle
        cells = self.rule.cells_of(self.pilot)[central]
        tails, errors = self.rule.tails(np.full(len(cells), statistic[2]), cells)
        is_known = (errors < RESOLVED * tails) & (tails > 1e-5 * self.rule.subject.alpha * (errors == 0))
        if is_known.mean() < 0.8:
            return middle
        # Toys of one cell share its error, and those of different cells do not.
        shares = np.bincount(cells[is_known], (errors / tails)[is_known]) / is_known.sum()
        log_p = -median_of(self.edges[1], sums.mean("above 1"), sums.toys)
        return replace(middle, log_p=log_p, log_p_error=float(np.linalg.norm(shares)))


def median_of(edges: Floats, above: Floats, toys: int) -> Floats:
    """The median and its bounds. `above` holds the shares of toys that reach each edge, and that pass it."""
    shares = 0.5 + np.array([0, 0.5, -0.5]) / math.sqrt(toys)
    return np.asarray(np.interp(-shares, -np.minimum.accumulate(above.T.ravel()), edges.repeat(2)))
