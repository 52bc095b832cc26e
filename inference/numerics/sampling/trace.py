"""The draws of chains, and a record of them that keeps within a size."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from inference.arrays import Flags, Floats

# Draws of each chain that there is always room for, whatever their size.
LEAST_ROOM = 100


class Trace(NamedTuple):
    """Arrays shaped (draws, chains, …)."""

    x: Floats
    log_density: Floats
    acceptance: Floats
    energy: Floats
    divergent: Flags

    @classmethod
    def empty(cls, draws: int, chains: int, size: int) -> "Trace":
        shape = (draws, chains)
        return cls(
            np.empty((*shape, size)), np.empty(shape), np.empty(shape), np.empty(shape), np.zeros(shape, bool)
        )

    @classmethod
    def joined(cls, runs: Sequence["Trace"], axis: int = 0) -> "Trace":
        parts = zip(*runs, strict=True)
        return cls(*(np.concatenate(part, axis) for part in parts)) if len(runs) > 1 else runs[0]

    def thinned(self, step: int = 2, first: int = 0) -> "Trace":
        """A copy of one draw in `step`. One is divergent if any trajectory that it stands for was."""
        divergent = np.logical_or.reduceat(self.divergent, np.arange(first, len(self.x), step))
        x, log_density, acceptance, energy = (part[first::step].copy("K") for part in self[:4])
        return Trace(x, log_density, acceptance, energy, divergent)


@dataclass
class ThinnedTrace:
    """One draw in `step`, which doubles whenever they would hold over `most` numbers."""

    most: int
    step: int = 1
    # Of each chain, kept or not.
    drawn: int = 0
    parts: list[Trace] = field(default_factory=list)

    @property
    def whole(self) -> Trace:
        self.parts = [Trace.joined(self.parts)]
        return self.parts[0]

    def has_room(self, more: Trace) -> bool:
        return self.drawn + len(more.x) <= self.step * max(self.most // max(more.x[0].size, 1), LEAST_ROOM)

    def add(self, more: Trace) -> None:
        while not self.has_room(more):
            self.parts, self.step = self.parts and [self.whole.thinned()], 2 * self.step
        self.parts.append(more if self.step == 1 else more.thinned(self.step, -self.drawn % self.step))
        self.drawn += len(more.x)
