"""Quantiles without a closed form: by search, or for counts from a table. NumPy only."""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.distributions.base import Distribution

MAX_TABLE = 1_000_000
MAX_ROW = 20_000
SIGN_BIT = np.int64(-(2**63))


def rank(x: Array) -> Array:
    """Floats as integers in the same order, and back again."""
    bits = np.asarray(x).view(np.int64)
    return np.where(bits < 0, SIGN_BIT - bits, bits)


def search_quantile(distribution: Distribution, p: Array, upper: Array = False) -> Floats:
    """The least value whose cdf reaches p; where `upper`, whose upper tail has fallen to p."""
    with np.errstate(divide="ignore"):
        return search_log_quantile(distribution, np.log(p), upper)


def search_log_quantile(distribution: Distribution, log_p: Array, upper: Array) -> Floats:
    """Bisection on the floats' ranks, which ends within 64 steps at any scale."""
    shape = np.broadcast_shapes(np.shape(log_p), distribution.shape)
    first, last = (np.broadcast_to(np.asarray(end, dtype=float), shape) for end in distribution.support())
    low, high = rank(first) - 1, rank(last)
    while True:
        middle = (low >> 1) + (high >> 1) + ((low | high) & 1)
        x = rank(middle).view(float)
        undecided = middle < high
        if distribution.discrete:
            undecided &= ~(np.floor(rank(low).view(float)) + 1 >= np.floor(rank(high).view(float)))
        if not undecided.any():
            break
        lower_tail, upper_tail = distribution.log_tails(x)
        reached = np.where(upper, upper_tail <= log_p, lower_tail >= log_p)
        low, high = np.where(undecided & ~reached, middle, low), np.where(undecided & reached, middle, high)
    found = rank(high).view(float)
    found = np.floor(found) if distribution.discrete else found
    return np.where(np.where(upper, log_p == -np.inf, log_p == 0), last, found)


@dataclass(frozen=True)
class CountTable:
    """Each row's cdf, end to end, with a guide to where a search starts (Chen and Asau 1974)."""

    cdf: Floats
    values: Floats
    # For each of a row's equal cells of probability, its first entry; and its value, or -1 if it has several.
    starts: Indices
    guide: Floats
    offsets: Indices
    cells: int

    def invert(self, u: Floats) -> Floats:
        cell = (u * self.cells).astype(np.intp)
        cell += self.offsets
        counts = self.guide.take(cell)
        pending = np.flatnonzero(counts < 0)
        target, entry = u.take(pending), self.starts.take(cell.take(pending))
        short = np.flatnonzero(self.cdf.take(entry) <= target)
        while short.size:
            entry[short] += 1
            short = short[self.cdf.take(entry[short]) <= target[short]]
        counts.put(pending, self.values.take(entry))
        return counts


def count_table(distribution: Distribution) -> CountTable | None:
    """A table that leaves out less probability than a uniform draw resolves; None if it would be large."""
    shape = distribution.shape
    centre, width = (np.broadcast_to(part, shape) for part in distribution.typical())
    first = np.maximum(np.floor(centre - 9 * width), 0)
    # A variance above the mean comes with a long geometric tail.
    length = np.max(
        centre + 9 * width + 20 + 40 * (width**2 / np.maximum(centre, 1e-300) - 1).clip(0) - first, initial=1
    )
    if not (length <= MAX_ROW and 0 < length * centre.size <= MAX_TABLE):
        return None
    size, rows = int(length) + 1, np.arange(centre.size)
    values = first + np.arange(size).reshape(-1, *[1] * len(shape))
    cdf = np.cumsum(np.exp(distribution.log_density(values)), axis=0).reshape(size, -1).T
    if not np.all(np.abs(cdf[:, -1] - 1) < 1e-10):
        return None
    cdf = cdf / cdf[:, -1:]
    cells = 2 ** int(np.log2(min(max(16 * size, 1024), max(2**16 // centre.size, size))))
    passed = np.ceil(cdf * cells).astype(np.intp) + (cells + 1) * rows[:, None]
    entries = np.cumsum(np.bincount(passed.ravel(), minlength=(cells + 1) * centre.size)).reshape(
        -1, cells + 1
    )
    starts, flat_cdf, flat_values = entries[:, :-1], cdf.ravel(), values.reshape(size, -1).T.ravel()
    single = flat_cdf[starts] >= np.arange(1, cells + 1) / cells
    guide = np.where(single, flat_values[starts], -1.0).ravel()
    return CountTable(flat_cdf, flat_values, starts.ravel(), guide, (rows * cells).reshape(shape), cells)
