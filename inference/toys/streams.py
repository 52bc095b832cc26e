"""Seeded random numbers, and blocks of work that the pipeline may checkpoint or share between processes."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

# What one block of simulation found: a few small arrays.
Tally: TypeAlias = dict[str, Any]
# Yields block(number) for each number, in order. The label names that work within one task, so
# a runner may take tallies from a checkpoint, or from another process that runs the same task.
Runner: TypeAlias = Callable[[str, range, Callable[[int], Tally]], Iterator[Tally]]
# Fewer separate works than this are better shared out block by block.
FEWEST_APART = 3


def run_here(label: str, numbers: range, block: Callable[[int], Tally]) -> Iterator[Tally]:
    return map(block, numbers)


@dataclass(frozen=True, kw_only=True)
class Streams:
    runner: Runner = run_here
    # Sets one part of the work apart from the others.
    part: str = ""

    @property
    def seed(self) -> tuple[object, ...]:
        return ()

    def within(self, part: str) -> Self:
        return replace(self, part=f"{self.part}/{part}")

    def rng(self, purpose: str, number: int = 0) -> np.random.Generator:
        """Random numbers that depend on nothing but the seed, the part and the arguments."""
        words = repr((*self.seed, self.part, purpose, number))
        return np.random.Generator(np.random.SFC64(int.from_bytes(hashlib.sha256(words.encode()).digest())))

    def repeat(
        self, label: str, block: Callable[[np.random.Generator], Tally], numbers: range, stream: str = ""
    ) -> Iterator[Tally]:
        """The tallies of numbered blocks, in order. Consume them all.

        A block must depend only on its label and its random numbers, and must not itself repeat.
        Labels that share a `stream` get common random numbers.
        """
        return self.runner(f"{self.part}/{label}", numbers, lambda n: block(self.rng(stream or label, n)))

    def each(self, label: str, works: Sequence[Callable[[Self], Tally]]) -> Iterator[Tally]:
        """The tallies of separate pieces of work, which may themselves repeat.

        Where there are several, each is one block, so that processes share their setting up too.
        """
        if len(works) < FEWEST_APART:
            return (work(self) for work in works)
        alone = replace(self, runner=run_here)
        return self.runner(f"{self.part}/{label}", range(len(works)), lambda n: works[n](alone))
