"""The fitted periods of a mean along a column."""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats
from inference.model.waves import terms_of
from inference.outputs.estimate.figures.rows import Rows

# With fewer cycles in the data, the plain curve shows them well enough.
FEWEST_CYCLES = 4


@dataclass(frozen=True)
class Cycle:
    period: float
    # Where the phase is 0, near the middle of the data.
    start: float

    def phase(self, x: Floats) -> Floats:
        return np.asarray((x - self.start) / self.period % 1)

    def at(self, phase: Floats) -> Floats:
        return self.start + phase * self.period

    @staticmethod
    def to_fold(rows: Rows, x: str) -> "Cycle | None":
        """The slowest cycle, if the others are its harmonics."""
        if not (cycles := cycles_of(rows, x)):
            return None
        slowest = max(cycles, key=lambda cycle: cycle.period)
        ratios = np.array([slowest.period / cycle.period for cycle in cycles])
        is_long = np.ptp(rows.values(x)) >= FEWEST_CYCLES * slowest.period
        return slowest if is_long and np.allclose(ratios, np.round(ratios), rtol=1e-6) else None


def cycles_of(rows: Rows, x: str) -> list[Cycle]:
    """One for each periodic function whose angle is linear in the column."""
    model, found = rows.fit.model, []
    if rows.is_factor(x) or rows.is_solved:
        return []
    values = rows.values(x)
    ends = [values.argmin(), values.argmax()]
    for term in terms_of(model):
        if term.line != rows.line.name or term.in_density or x not in rows.columns_of(term.angle):
            continue
        angle = model.compile({"": term.angle}).evaluate(np, rows.fit.theta, model.data)[""]
        if np.shape(angle) != values.shape or not (slope := np.diff(angle[ends])[0] / np.ptp(values)):
            continue
        if np.allclose(angle - angle[0], slope * (values - values[0]), atol=1e-3):
            period, zero = 2 * np.pi / abs(slope), values[0] - angle[0] / slope
            found.append(Cycle(period, zero + period * np.floor((np.median(values) - zero) / period)))
    return found
