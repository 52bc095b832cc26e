"""Quantiles without a closed form: by search, or for counts from a table. NumPy only."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from inference.arrays import Array, Floats, Indices
from inference.distributions.base import Distribution, Shape

# Entries in a table of counts, in all and for one row. A larger one costs more to build than it saves.
MAX_TABLE, MAX_ROW = 1_000_000, 20_000
# Draws inverted at once, which stay in the processor's cache.
BATCH = 64_000
# A quantile is straight across one of these cells if its neighbours' widths differ by less than this share.
# The cdf is then off by under STRAIGHT / 8 / CELLS, or 8e-8.
CELLS, STRAIGHT = 2**14, 0.01
SIGN_BIT = np.int64(-(2**63))


def rank(x: Array) -> Array:
    """Floats as integers in the same order, and back again."""
    bits = np.asarray(x).view(np.int64)
    return np.where(bits < 0, SIGN_BIT - bits, bits)


def search_quantile(distribution: Distribution, p: Array) -> Floats:
    """The least value whose cdf reaches p."""
    with np.errstate(divide="ignore"):
        return search_log_quantile(distribution, np.log(p), upper=False)


def search_log_quantile(distribution: Distribution, log_p: Array, upper: Array) -> Floats:
    """Inverts the lower tail, or where `upper` the upper one, by halving the floats' ranks 64 times."""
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
class Searched(Distribution):
    """A continuous distribution with no quantile in closed form. It has a `sample` of its own."""

    is_searched = True

    def quantile(self, p: Array) -> Floats:
        return search_quantile(self, p)


@dataclass(frozen=True)
class Interpolated(Distribution):
    """A continuous distribution whose quantile is slow, so that many draws read it from a table."""

    @cached_property
    @np.errstate(all="ignore")
    def cells(self) -> tuple[Floats, Floats]:
        """The start and width of each cell of equal probability. The width is NaN where the density bends."""
        edges = self.quantile(np.arange(CELLS + 1) / CELLS)
        widths = np.diff(edges)
        alike = np.abs(np.diff(widths)) < STRAIGHT * np.minimum(widths[:-1], widths[1:])
        return edges[:-1], np.where(np.r_[False, alike] & np.r_[alike, False], widths, np.nan)

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        if self.shape or math.prod(shape) < CELLS:
            return super().sample(rng, shape)
        (starts, widths), values = self.cells, rng.random(shape)
        flat, bent, levels = values.reshape(-1), [], []
        for first in range(0, len(flat), BATCH):
            u = flat[first : first + BATCH]
            cell = (place := u * CELLS).astype(np.intp)
            found = starts.take(cell) + (place - cell) * widths.take(cell)
            bent.append(first + np.flatnonzero(np.isnan(found)))
            levels.append(flat[bent[-1]])
            u[...] = found
        flat[np.concatenate(bent)] = self.quantile(np.concatenate(levels))
        return values


@dataclass(frozen=True)
class CountTable:
    """Each row's cdf, end to end, with a guide to where a search starts (Chen and Asau 1974)."""

    cdf: Floats
    values: Floats
    length: int
    # The cdf plus twice the row's number, which rises throughout.
    ranks: Floats
    # For each of a row's equal cells of probability: its count, or if it has several, ~(its first entry).
    guide: NDArray[np.int32]
    offsets: Indices
    cells: int

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        """Draws by inversion, shaped (toys, *the data's shape)."""
        counts = np.empty(shape)
        step = max(1, BATCH // max(math.prod(shape[1:]), 1))
        for start in range(0, shape[0], step):
            self.invert(rng.random(out=counts[start : start + step]))
        return counts

    def invert(self, u: Floats) -> None:
        """Replace each uniform number by its count."""
        cell = (u * self.cells).astype(np.intp)
        cell += self.offsets
        found = self.guide.take(cell, mode="clip")
        pending = np.flatnonzero(found < 0)
        target, entry = u.take(pending), ~found.take(pending)
        entry += self.cdf.take(entry) <= target
        short = np.flatnonzero(self.cdf.take(entry) <= target)
        # The few that remain lie in a tail, where a cell holds many counts.
        entry[short] = np.searchsorted(self.ranks, 2 * (entry[short] // self.length) + target[short])
        u[...] = found
        u.put(pending, self.values.take(entry))


def count_table(distribution: Distribution) -> CountTable | None:
    """A table that leaves out less probability than a uniform draw resolves; None if it would be large."""
    shape = distribution.shape
    centre, width = (np.broadcast_to(part, shape) for part in distribution.typical())
    first = np.maximum(np.floor(centre - 9 * width), 0)
    # A variance above the mean comes with a long geometric tail.
    overdispersion = (width**2 / np.maximum(centre, 1e-300) - 1).clip(0)
    length = np.max(centre + 9 * width + 20 + 40 * overdispersion - first, initial=1)
    if not (length <= MAX_ROW and 0 < length * centre.size <= MAX_TABLE and first.max() < 2**30):
        return None
    size, rows = int(length) + 1, np.arange(centre.size)
    values = first + np.arange(size).reshape(-1, *[1] * len(shape))
    cdf = np.cumsum(np.exp(distribution.log_density(values)), axis=0).reshape(size, -1).T
    if not np.all(np.abs(cdf[:, -1] - 1) < 1e-10):
        return None
    cdf = cdf / cdf[:, -1:]
    cells = 2 ** int(np.log2(min(max(16 * size, 1024), max(2**16 // centre.size, size))))
    passed = np.ceil(cdf * cells).astype(np.intp) + (cells + 1) * rows[:, None]
    entries = np.bincount(passed.ravel(), minlength=(cells + 1) * centre.size).cumsum().reshape(-1, cells + 1)
    starts, flat_cdf, flat_values = entries[:, :-1], cdf.ravel(), values.reshape(size, -1).T.ravel()
    single = flat_cdf[starts] >= np.arange(1, cells + 1) / cells
    guide = np.where(single, flat_values[starts], ~starts).astype(np.int32).ravel()
    ranks = (cdf + 2 * rows[:, None]).ravel()
    return CountTable(flat_cdf, flat_values, size, ranks, guide, (rows * cells).reshape(shape), cells)


@dataclass(frozen=True)
class Tabled(Distribution):
    """Samples counts from a `CountTable` where one is worth building, and anything else by `draw`."""

    @cached_property
    def table(self) -> CountTable | None:
        return count_table(self) if self.discrete else None

    def sample(self, rng: np.random.Generator, shape: Shape) -> Floats:
        # Arguments with an axis of toys would need a table for each single draw.
        if len(self.shape) < len(shape) and self.table is not None:
            return self.table.sample(rng, shape)
        return self.draw(rng, shape)

    def draw(self, rng: np.random.Generator, shape: Shape) -> Floats:
        return self.quantile(rng.random(shape))
