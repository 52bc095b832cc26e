"""A statistic's distribution under a null, from an exact sum or from plain or weighted toys."""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats

# Alpha counts as met when it is passed only by rounding.
ROUNDING = 1 + 1e-12


@dataclass(frozen=True)
class Sample:
    """The values, the largest first, with the tail at each and its error."""

    values: Floats
    tails: Floats
    errors: Floats

    @classmethod
    def plain(cls, values: Floats) -> "Sample":
        """Each tail is (k + 1) / (N + 1), as a p-value from toys is."""
        tails = np.arange(2, len(values) + 2) / (len(values) + 1)
        return cls(-np.sort(-values), tails, np.sqrt(tails * (1 - tails) / len(values)))

    @classmethod
    def weighted(cls, values: Floats, weights: Floats) -> "Sample":
        order, toys = np.argsort(-values, kind="stable"), len(values)
        tails, squares = (np.cumsum(weights[order] ** power) / toys for power in (1, 2))
        return cls(values[order], tails, np.sqrt(np.maximum(squares - tails**2, 0) / toys))

    def at(self, least: Floats) -> tuple[Floats, Floats]:
        """The tail at those values, and its error."""
        last = np.searchsorted(-self.values, -least, side="right") - 1
        return np.where(last < 0, 0.0, self.tails[last]), np.where(last < 0, np.inf, self.errors[last])

    def place_of(self, alpha: float) -> int:
        """Of the first value whose tail is over alpha, or else of the last."""
        return min(int(np.argmax(np.r_[self.tails, np.inf] > alpha * ROUNDING)), len(self.tails) - 1)

    def critical(self, alpha: float) -> Floats:
        """The largest value that is not rejected: as found, and with the tail two errors higher and lower."""
        levels = alpha * ROUNDING + np.array([0, -2, 2]) * self.errors[self.place_of(alpha)]
        places = np.searchsorted(np.maximum.accumulate(self.tails), levels, side="right")
        # Toys cannot tell what lies past the largest of them.
        largest = self.values[0] if self.errors[0] == 0 else np.inf
        return np.where(places == 0, largest, np.r_[self.values, -np.inf][places])

    def crossing(self, alpha: float, tie: float) -> float:
        """Where the tail would be alpha if it fell smoothly from each distinct value to the next."""
        tails = np.maximum.accumulate(self.tails)
        kept = np.r_[-np.diff(self.values) > tie, True] & np.isfinite(self.values) & (tails > 0)
        log_tails, first = np.unique(np.log(tails[kept]), return_index=True)
        return float(extrapolated(np.log([alpha]), log_tails, self.values[kept][first])[0])

    def over(self, other: "Sample") -> "Sample":
        """This tail divided by another, as in CLs."""
        below, error = other.at(self.values - 1e-9)
        ratio = np.where(below > 0, self.tails / below, 0.0)
        relative_error = np.nan_to_num(np.hypot(self.errors / self.tails, error / below))
        return Sample(self.values, ratio, ratio * relative_error)


def extrapolated(x: Floats, knots: Floats, values: Floats) -> Floats:
    """Linear between the knots, and on past the ends."""
    if len(knots) == 1:
        return np.full(len(x), values[0])
    left = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 2)
    return np.asarray(values[left] + (np.diff(values) / np.diff(knots))[left] * (x - knots[left]))
