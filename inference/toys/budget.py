"""How many toys to draw. Work is counted in operations, so that results are alike on any machine."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace

import numpy as np

from inference.errors import OutputFailed
from inference.numerics.device import block_scale
from inference.verdicts import Verdict

# The operations that one core gets through in a second, timed on fits of toys.
WORK_PER_SECOND = 4e8
# A block takes about a tenth of a second, which hides the cost of its checkpoint.
BLOCK_WORK = 4e7
LARGEST_BLOCK, MANY_BLOCKS = 4096, 64
# A long run's blocks may be this many times larger.
LONG_RUN = 4
# However many simulations share the work, each gets enough toys to see a tail of 0.05.
FEWEST_TOYS = 40
# With fewer toys past a critical value, it says less than the asymptotic one does.
FEWEST_IN_TAIL = 5
# An error from few toys is itself rough, so their number grows by at most this factor at a time.
MOST_GROWTH = 30.0
# The study's `budget` in seconds, and whether a simulation that cannot keep to it is given up.
_limit = ContextVar("limit", default=(30.0, False))


class OverBudget(OutputFailed):
    """Even the least simulation that is of any use would take more than the limit on work."""


@contextmanager
def work_limited_to(seconds: float, is_strict: bool) -> Iterator[None]:
    """Sets the study's `budget` while one output is computed."""
    token = _limit.set((seconds, is_strict))
    try:
        yield
    finally:
        _limit.reset(token)


def work_limit(per_second: float = WORK_PER_SECOND) -> float:
    """The operations that the present output may spend in all."""
    return per_second * _limit.get()[0]


def can_afford(work: float) -> bool:
    return work <= work_limit() or not _limit.get()[1]


def require(work: float) -> None:
    if not can_afford(work):
        seconds = 2 * work / WORK_PER_SECOND
        enough = f"{math.ceil(seconds)}s" if seconds < 100 else f"{math.ceil(seconds / 60)}m"
        raise OverBudget(f"Toys of this model are too dear for the budget: try `--budget {enough}` or more.")


@dataclass(frozen=True)
class Budget:
    """A wanted error and a limit on toys; or a fixed number of them."""

    precision: float
    toys: int | None = None
    max_toys: int | None = None
    # How many simulations share the limit on work.
    parts: float = 1
    # The operations for one toy.
    cost: float = 1
    # The toys in a block, if that is not to follow from the cost.
    block_size: int | None = None

    def shared(self, among: float) -> "Budget":
        return replace(self, parts=self.parts * among)

    def at_cost(self, cost: float) -> "Budget":
        return replace(self, cost=cost)

    @property
    def work(self) -> float:
        return work_limit() / self.parts

    @property
    def is_fixed(self) -> bool:
        return self.toys is not None

    @property
    def most(self) -> int:
        return self.toys or self.max_toys or max(int(self.work / self.cost), FEWEST_TOYS)

    @property
    def block(self) -> int:
        if self.block_size is not None:
            return self.block_size
        usual = (scale := block_scale()) * BLOCK_WORK / self.cost
        # Larger blocks have less overhead, and waste nothing where many of them are sure to be needed.
        sure, largest = (self.toys or 0) / MANY_BLOCKS, scale * LARGEST_BLOCK
        wanted = min(np.clip(sure, usual, LONG_RUN * usual), np.clip(sure, largest, LONG_RUN * largest))
        return int(max(2 ** np.floor(np.log2(wanted)), 4))

    def resolving(self, alpha: float) -> "Budget":
        """Itself, if each of its parts can afford to find a critical value at that level or at 0.05."""
        require(self.parts * self.cost * FEWEST_IN_TAIL / max(alpha, 0.05))
        return self

    def first(self, toys: float = 1000) -> int:
        """The toys to draw before the first look at the error."""
        return self.toys or min(math.ceil(toys), self.most)

    def more(self, toys: int, excess: float) -> int:
        """The toys needed when the error is `excess` times what is wanted. No more than `toys` means stop."""
        if self.is_fixed or excess <= 1:
            return toys
        growth = min(1.1 * excess**2, MOST_GROWTH) if math.isfinite(excess) else 8.0
        return min(math.ceil(toys * growth), self.most)

    def verdict(self, excess: float) -> Verdict:
        if self.is_fixed or excess <= 1:
            return Verdict()
        note = f"The limit of {self.most:,} toys was reached first: raise `budget` or `max_toys`."
        return Verdict("imprecise", note, "out_of_toys")


def affordable(work: float, cost: float, fewest: float, most: float) -> int:
    """The size of a sample that only prepares a simulation, as a pilot that places a histogram's edges."""
    return int(np.clip(work / cost, fewest, most))
