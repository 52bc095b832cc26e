"""Long stretches of sampling as numbered blocks, which the pipeline saves and shares between processes.

How a stretch is cut up follows from its counted work alone, so the draws are the same on any number of cores.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import numpy as np

from inference.arrays import Floats
from inference.bayes.sample import AT_ONCE
from inference.bayes.target import NUMBERS_PER_SECOND, OVERHEAD, Target
from inference.numerics.sampling.hamiltonian import Tuning
from inference.numerics.sampling.sampler import Sampler
from inference.numerics.sampling.state import State
from inference.numerics.sampling.trace import Trace
from inference.numerics.sampling.warp import Warp
from inference.toys.streams import Streams, Tally

# A shorter stretch does not repay compiling for narrower calls, or starting other processes.
LONG = 5 * NUMBERS_PER_SECOND
BLOCK_WORK = NUMBERS_PER_SECOND
# A group of chains is wide enough for a call's overhead to be under a third of it, and no wider than this.
WIDEST_GROUP = 256


@dataclass
class LongRuns:
    streams: Streams
    rounds: int = 0
    # The target that was last narrowed, and that for one group of chains.
    narrowed: list[Target] = field(default_factory=list)

    def blocks(
        self, target: Target, count: int, work: Callable[[int, np.random.Generator], Tally]
    ) -> list[Tally]:
        """One round of blocks. The meter ends the same, whether they were computed here or read."""
        meter, label, self.rounds = target.meter, f"chains/{self.rounds}", self.rounds + 1
        before = meter.spent

        def block(number: int) -> Tally:
            meter.spent = before
            tally = work(number, self.streams.rng(label, number))
            return tally | {"work": meter.spent - before}

        tallies = list(self.streams.runner(f"{self.streams.part}/{label}", range(count), block))
        meter.spent = before + sum(tally["work"] for tally in tallies)
        return tallies

    def warm_up(self, target: Target, sampler: Sampler, length: int | None, patience: float) -> Floats:
        """`Sampler.warm_up` as one block, since it tunes on all the chains together."""

        def work(_: int, rng: np.random.Generator) -> Tally:
            own = replace(sampler)
            seen = own.warm_up(rng, length, patience)
            metric, *tuning = values_of(own.tuning)
            arrays = {"seen": seen, "state": own.state, "metric": values_of(metric)}
            return arrays | {"tuning": tuning, "iterations": own.iterations}

        (found,) = self.blocks(target, 1, work)
        # Sums round by the order in memory, which is C's once an array has been saved.
        state, metric = (map(np.ascontiguousarray, found[name]) for name in ("state", "metric"))
        sampler.state, sampler.iterations = State(*state), found["iterations"]
        sampler.tuning = Tuning(type(sampler.tuning.metric)(*metric), *found["tuning"])
        return np.ascontiguousarray(found["seen"])

    def run(
        self, target: Target, warp: Warp, sampler: Sampler, count: int, thin: int, pace: float
    ) -> Iterator[Trace]:
        """`Sampler.run` in rounds, with a block for each group of chains. `pace` is the work of one draw."""
        chains = len(sampler.state.x)
        width = chains if sampler.own else np.clip(2 * OVERHEAD // target.cost, 2, WIDEST_GROUP)
        groups = np.array_split(np.arange(chains), 2 ** int(np.log2(max(chains / width, 1))))
        if not self.narrowed or self.narrowed[0] is not target:
            self.narrowed = [target, replace(target, width=len(groups[0]))]
            self.narrowed[1].confirm(sampler.state.x[0])
        rounds = max(count * pace / len(groups) / BLOCK_WORK, count * sampler.state.x.size / AT_ONCE)
        for draws in np.array_split(np.arange(count), int(np.clip(rounds, 1, count))):

            def work(number: int, rng: np.random.Generator, length: int = len(draws)) -> Tally:
                own = replace(sampler, density=partial(warp.pulled_back, self.narrowed[1].density))
                own.state = sampler.state.pick(groups[number])
                return {"trace": own.run(length, rng, thin), "state": own.state}

            found = self.blocks(target, len(groups), work)
            sampler.state = State(*map(np.concatenate, zip(*(each["state"] for each in found), strict=True)))
            yield Trace.joined([Trace(*map(np.ascontiguousarray, each["trace"])) for each in found], axis=1)
        sampler.iterations += count * thin


def values_of(record: Any) -> list[Any]:
    return [getattr(record, each.name) for each in fields(record)]
