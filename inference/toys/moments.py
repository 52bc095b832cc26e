"""Means and spreads with their errors, from running sums of powers."""

import math
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from inference.arrays import Floats
from inference.records import Row
from inference.verdicts import Verdict

WILD = Verdict("imprecise", "A few wild toys dominate, so the mean and the spread may not exist.")


def power_sums(values: Floats) -> Floats:
    """The sums of powers 0 to 4 over the last axis, passing over NaN."""
    is_known = ~np.isnan(values)
    powers = accumulate([np.where(is_known, values, 0.0)] * 4, np.multiply, initial=1.0 * is_known)
    return np.array([power.sum(axis=-1) for power in powers])


@dataclass(frozen=True)
class Moments:
    count: float
    mean: float
    # About the mean.
    second: float
    third: float
    fourth: float

    @classmethod
    def of(cls, sums: Floats, origin: float = 0.0) -> "Moments":
        """`sums` are of the values less the origin."""
        m1, m2, m3, m4 = sums[1:] / sums[0]
        third, fourth = m3 - 3 * m1 * m2 + 2 * m1**3, m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
        return cls(sums[0], m1 + origin, max(m2 - m1**2, 0.0), third, fourth)

    def rows(self, names: tuple[str, ...], toys: int) -> list[Row]:
        """The mean, the spread and the root mean square, for as many of them as there are names."""
        if self.count < 2:
            return [
                Row(name, None, status="unidentified", note="Too few toys gave this number.")
                for name in names
            ]
        if not math.isfinite(self.fourth):
            note = "Some toys gave an infinite estimate, so the mean and the spread do not exist."
            return [Row(name, None, status="unidentified", note=note) for name in names]
        count, mean, variance = self.count, self.mean, self.second
        scatter, square = self.fourth - variance**2, variance + mean**2
        found = [
            (mean, math.sqrt(variance / count)),
            (math.sqrt(variance * count / (count - 1)), self.spread_error),
            (math.sqrt(square), self.root_error(square, scatter + 4 * mean * (self.third + mean * variance))),
        ]
        # A kurtosis that grows with the count comes from a few values. A normal's is 3.
        verdict = WILD if self.fourth > (0.05 * count + 6) * variance**2 else Verdict()
        if count < toys:
            note = (
                f"{toys - count:,.0f} of {toys:,} toys gave no such number, as at a limit, and are not in it."
            )
            verdict += Verdict("boundary", note)
        return [
            verdict.on(Row(name, x, mc_error=error)) for name, (x, error) in zip(names, found, strict=False)
        ]

    @property
    def spread_error(self) -> float:
        return self.root_error(self.second, self.fourth - self.second**2)

    def root_error(self, mean: float, variance: float) -> float:
        """The error of the root of a mean of squares, given their mean and variance."""
        return math.sqrt(max(variance, 0) / self.count / (4 * mean)) if mean > 0 else 0.0
