"""How many toys to draw, and the running sums over them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from inference.arrays import Floats
from inference.methods.context import Context
from inference.numerics.device import block_scale
from inference.study.outputs.base import WithToys
from inference.toys.streams import Tally
from inference.verdicts import Verdict

# The default limit on an output's work, in operations: some 30 seconds on one core.
WORK = 1.2e10
BLOCK_WORK = 4e7
LARGEST_BLOCK, MANY_BLOCKS = 4096, 64
FEWEST_TOYS = 200


@dataclass(frozen=True)
class Effort:
    precision: float
    most: int
    block: int
    # Whether the user set the number of toys, which is then `most`.
    is_fixed: bool

    def first(self, toys: float = 1000) -> int:
        return self.most if self.is_fixed else min(math.ceil(toys), self.most)

    def more(self, toys: int, excess: float) -> int:
        """The toys needed when the error is `excess` times what is wanted. No more than `toys` means stop."""
        if self.is_fixed or excess <= 1:
            return toys
        growth = min(1.1 * excess**2, 30.0) if math.isfinite(excess) else 8.0
        return min(math.ceil(toys * growth), self.most)

    def verdict(self, excess: float) -> Verdict:
        if self.is_fixed or excess <= 1:
            return Verdict()
        return Verdict("imprecise", f"The limit of {self.most:,} toys was reached first: raise `max_toys`.")


def permitted(via: str, options: WithToys) -> str:
    """A fixed number of toys rules out the routes that draw none."""
    return "toys" if via == "auto" and options.toys is not None else via


def effort_of(options: WithToys, cost: float, precision: float, parts: float = 1) -> Effort:
    """`cost` is the operations for one toy, and `parts` the number of simulations that share the limit."""
    scale = block_scale()
    usual = scale * BLOCK_WORK / cost
    # Larger blocks have less overhead, and waste nothing where many of them are sure to be needed.
    wanted = np.clip((options.toys or 0) / MANY_BLOCKS, usual, 4 * usual)
    block = int(np.clip(2 ** np.floor(np.log2(wanted)), 4, scale * LARGEST_BLOCK))
    most = options.toys or options.max_toys or max(int(WORK / cost / parts), FEWEST_TOYS)
    return Effort(options.precision or precision, most, block, options.toys is not None)


@dataclass
class Sums:
    """Tallies added up over ever more toys. Entries named in `kept` are joined end to end instead."""

    context: Context
    label: str
    block: Callable[[np.random.Generator, int], Tally]
    effort: Effort
    stream: str = ""
    kept: tuple[str, ...] = ()
    toys: int = 0
    totals: Tally = field(default_factory=dict)

    def reach(self, toys: int) -> "Sums":
        """Goes on to whole blocks, but never past the limit."""
        size, stream = self.effort.block, self.stream or self.label
        wanted = min(-(-toys // size) * size, self.effort.most)
        if wanted <= self.toys:
            return self
        numbers, rest = range(self.toys // size, wanted // size), wanted % size
        joined: dict[str, list[Floats]] = {name: [self.totals.pop(name)] for name in self.kept if self.totals}
        runs = [
            (self.label, size, numbers),
            (f"{self.label}/rest", rest, range(numbers.stop, numbers.stop + bool(rest))),
        ]
        for label, count, blocks in runs:
            for tally in self.context.repeat(label, self.counted(count), blocks, stream) if blocks else ():
                for name, value in tally.items():
                    if name in self.kept:
                        joined.setdefault(name, []).append(value)
                    else:
                        self.totals[name] = self.totals.get(name, 0) + value
        self.totals |= {name: np.concatenate(parts) for name, parts in joined.items()}
        self.toys = wanted
        return self

    def counted(self, count: int) -> Callable[[np.random.Generator], Tally]:
        return lambda rng: self.block(rng, count)

    def until(self, first: int, excess: Callable[["Sums"], float]) -> Verdict:
        """Runs until `excess`, the error over the wanted one, is at most 1."""
        self.reach(first)
        while (more := self.effort.more(self.toys, excess(self))) > self.toys:
            self.reach(more)
        return self.effort.verdict(excess(self))

    def __getitem__(self, name: str) -> Floats:
        return np.asarray(self.totals[name], float)

    def mean(self, name: str) -> Floats:
        return self[name] / self.toys

    def error(self, name: str) -> Floats:
        """The standard error of `mean`, for a tally that comes with its `<name>_squared`."""
        return np.sqrt(
            np.maximum(self.mean(f"{name}_squared") - self.mean(name) ** 2, 0) / max(self.toys - 1, 1)
        )


def share_error(hits: Floats | float, toys: int) -> Floats:
    """The standard error of a share, which is not zero just because no toy, or every toy, was a hit."""
    share = (np.asarray(hits) + 1) / (toys + 2)
    return np.asarray(np.sqrt(share * (1 - share) / toys))


def sums_above(values: Floats, edges: Floats, weights: Floats | None = None) -> Floats:
    """The weight of the values at or above each of the sorted edges."""
    counts = np.bincount(np.searchsorted(edges, values, side="right"), weights, len(edges) + 1)
    return np.cumsum(counts[::-1], dtype=float)[::-1][1:]


def failure_verdict(failed: float, toys: int, matters: bool) -> Verdict:
    if not failed:
        return Verdict()
    note = f"{failed:,.0f} of {toys:,} toys could not be analysed, even on a retry"
    return Verdict("imprecise" if matters else "ok", f"{note}, and were counted against the result.")
