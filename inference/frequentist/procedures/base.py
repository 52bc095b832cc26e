"""The interface of a procedure: what an experiment does with its data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

import numpy as np

from inference.arrays import Floats
from inference.model.simulate import Batch

Found = TypeVar("Found")
# Draws that many toys, and gives the parameters behind them: a column for each, or one for all.
Draw = Callable[[np.random.Generator, int], tuple[Batch, Floats]]


class Procedure(ABC, Generic[Found]):
    # The work of a whole simulation, with what `prepare` draws, over that of its toys alone.
    overhead = 1
    # Whether `exactly` may succeed, so that outcomes are worth listing.
    can_be_exact = False

    @property
    @abstractmethod
    def cost(self) -> float:
        """The operations for one data set."""

    @abstractmethod
    def __call__(self, batch: Batch, truths: Floats | None = None) -> Found:
        """What it finds in each data set. Only a procedure that tests the truth itself reads `truths`."""

    def prepare(self, draws: Mapping[str, Draw]) -> None:
        """Gets ready for toys from those sources. It may simulate, which a block of toys may not."""

    def exactly(self, outcomes: Batch) -> Found | None:
        """What it finds in each outcome, with no Monte Carlo error. None if that cannot be afforded."""
        return self(outcomes)
