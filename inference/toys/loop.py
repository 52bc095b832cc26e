"""The toy loop: draws toys in seeded blocks, and adds up what each block found."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from inference.arrays import Floats
from inference.toys.budget import Budget
from inference.toys.streams import Streams, Tally
from inference.verdicts import Verdict

# Draws that many toys, analyses them, and returns sums over them.
Block = Callable[[np.random.Generator, int], Tally]


@dataclass(kw_only=True)
class Totals:
    """Sums over toys. With no toys, they are sums over outcomes, each weighted by its probability."""

    sums: Tally = field(default_factory=dict)
    toys: int = 0

    def __getitem__(self, name: str) -> Floats:
        return np.asarray(self.sums[name], float)

    def mean(self, name: str) -> Floats:
        return self[name] / (self.toys or 1)

    def error(self, name: str) -> Floats:
        """The standard error of `mean`, for a sum that comes with its `<name>_squared`."""
        variance = np.maximum(self.mean(f"{name}_squared") - self.mean(name) ** 2, 0)
        return np.sqrt(variance / max(self.toys - 1, 1))


@dataclass
class ToyLoop(Totals):
    streams: Streams
    label: str
    block: Block
    budget: Budget
    # Loops that share a stream have common random numbers.
    stream: str = ""
    # These entries of a tally are joined end to end, not added, and so grow with the toys.
    kept: tuple[str, ...] = ()

    def run_to(self, toys: int) -> "ToyLoop":
        """Goes on to whole blocks, but never past the budget's limit."""
        size = self.budget.block
        wanted = min(-(-toys // size) * size, self.budget.most)
        if wanted <= self.toys:
            return self
        whole, rest = divmod(wanted, size)
        joined = {name: [self.sums[name]] if self.toys else [] for name in self.kept}
        for tally in chain(
            self.blocks(self.label, size, range(self.toys // size, whole)),
            self.blocks(f"{self.label}/rest", rest, range(whole, whole + bool(rest))),
        ):
            for name, value in tally.items():
                if name in self.kept:
                    joined[name].append(value)
                else:
                    self.sums[name] = self.sums.get(name, 0) + value
        self.sums |= {name: np.concatenate(parts) for name, parts in joined.items()}
        self.toys = wanted
        return self

    def blocks(self, label: str, size: int, numbers: range) -> Iterator[Tally]:
        if numbers:
            stream = self.stream or self.label
            yield from self.streams.repeat(label, lambda rng: self.block(rng, size), numbers, stream)

    def until(self, excess: Callable[[Totals], float], first: float = 1000) -> Verdict:
        """Runs until `excess`, the error over the wanted one, is at most 1, or the budget is spent."""
        self.run_to(self.budget.first(first))
        while (more := self.budget.more(self.toys, found := excess(self))) > self.toys:
            self.run_to(more)
        return self.budget.verdict(found)


def share_error(hits: Floats | float, toys: int) -> Floats:
    """The standard error of a share, which is not zero just because no toy, or every toy, was a hit."""
    share = (np.asarray(hits) + 1) / (toys + 2)
    return np.asarray(np.sqrt(share * (1 - share) / toys))


def sums_above(values: Floats, edges: Floats, weights: Floats | None = None) -> Floats:
    """The weight of the values at or above each of the sorted edges."""
    counts = np.bincount(np.searchsorted(edges, values, side="right"), weights, len(edges) + 1)
    return np.cumsum(counts[::-1], dtype=float)[::-1][1:]


def plot_edges(sample: Floats, observed: float) -> Floats:
    """Evenly spaced levels, from a sample's lowest to a little past its highest or the observed one."""
    values = np.r_[sample[np.isfinite(sample)], observed if np.isfinite(observed) else []]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    return np.linspace(low, high + 0.15 * (high - low or 1.0), 81)
