"""The interface of a sampling distribution, and what it answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from inference.arrays import Floats
from inference.frequentist.theory.laws import mills_ratio, z_of
from inference.verdicts import Verdict

# Alpha counts as met when it is passed only by rounding.
ROUNDING = 1 + 1e-12


@dataclass(frozen=True)
class PValue:
    log_p: float
    via: str
    # The standard error over p; None when exact.
    relative_error: float | None = None
    verdict: Verdict = field(default_factory=Verdict)
    # How it was found, for the methods paragraph.
    how: str = ""
    # The smallest p that plain toys could have given.
    floor: float = 0.0
    # Gives x and P(statistic >= x), for plots.
    curve: Callable[[], tuple[Floats, Floats]] | None = None

    @property
    def p(self) -> float:
        return math.exp(self.log_p)

    def significance(self) -> tuple[float, float | None]:
        """The one-sided z, which is 0 for p above one half, and its error."""
        z = max(float(z_of(self.log_p)), 0.0)
        return z, None if self.relative_error is None else self.relative_error * mills_ratio(z)


@dataclass(frozen=True)
class CriticalValue:
    """The largest statistic that is not rejected."""

    value: float
    # The critical value if the tail were two Monte Carlo errors heavier, or lighter.
    high: float
    low: float
    # Where the tail would be alpha if it fell smoothly from each value of a discrete statistic to the next.
    smooth: float
    # The effective sample size of the toys past it.
    effective: float = math.inf

    @classmethod
    def known(cls, value: float) -> "CriticalValue":
        return cls(value, value, value, value)


class SamplingDistribution(ABC):
    """The distribution of a statistic under one null. Large values count against it, and ties count."""

    via: str
    # For an exact sum: the number of its outcomes, and the operations that it took.
    outcomes = 0
    work: float = 0.0

    @abstractmethod
    def p_value(self, observed: float) -> PValue: ...

    @abstractmethod
    def critical_value(self, alpha: float) -> CriticalValue: ...

    @abstractmethod
    def tails(self, values: Floats) -> tuple[Floats, Floats]:
        """The p-values of many statistics at once, and their errors."""

    def refine(self, toys: float) -> None:  # noqa: B027
        """Goes on to that many toys, as far as its budget allows. An exact distribution needs none."""

    @property
    def toys(self) -> int:
        return 0


class CLsDistribution(SamplingDistribution):
    """Its `p_value` is CLs: the tail under the signal over that under the background alone (Read 2002)."""

    @abstractmethod
    def expected(self, sigmas: int) -> PValue:
        """CLs for a background that fluctuates up by that many sigmas."""


@dataclass(frozen=True)
class TailTable:
    """A statistic's values, the largest first, with P(statistic >= value) at each and its error."""

    values: Floats
    tails: Floats
    errors: Floats

    def at(self, least: Floats) -> tuple[Floats, Floats]:
        last = np.searchsorted(-self.values, -least, side="right") - 1
        return np.where(last < 0, 0.0, self.tails[last]), np.where(last < 0, np.inf, self.errors[last])

    def critical_value(self, alpha: float, tie: float) -> CriticalValue:
        tails = np.maximum.accumulate(self.tails)
        place = min(int(np.searchsorted(tails, alpha * ROUNDING, side="right")), len(tails) - 1)
        error = self.errors[place]
        places = np.searchsorted(tails, alpha * ROUNDING + np.array([0, -2, 2]) * error, side="right")
        # Toys cannot tell what lies past the largest of them.
        largest = self.values[0] if self.errors[0] == 0 else np.inf
        value, high, low = np.where(places == 0, largest, np.r_[self.values, -np.inf][places]).tolist()
        effective = (self.tails[place] / error) ** 2 if error else math.inf
        return CriticalValue(value, high, low, self.crossing(tails, alpha, value, tie), effective)

    def crossing(self, tails: Floats, alpha: float, critical: float, tie: float) -> float:
        """Where the tail is alpha, if its log is linear from the critical value to the one beside it."""
        falling = -self.values
        higher, own = np.searchsorted(falling, [-critical - tie, -critical + tie], side="right") - 1
        other = higher
        if higher < 0 or not tails[higher] > 0 or math.isinf(falling[higher]):
            other = np.searchsorted(falling, falling[min(own + 1, len(tails) - 1)] + tie, side="right") - 1
        if math.isinf(critical) or math.isinf(falling[other]) or tails[other] == tails[own]:
            return critical
        share = np.log(alpha / tails[own]) / np.log(tails[other] / tails[own])
        return float(critical + share * (self.values[other] - critical))
