"""A density as a table, from which toys are drawn."""

import math
from dataclasses import dataclass

import numpy as np

from inference.arrays import Array, Floats, Namespace, detached
from inference.distributions.base import Condition, Distribution, Shape
from inference.distributions.incomplete import Tails
from inference.distributions.logs import log_or_minus_inf
from inference.distributions.quadrature.panels import Panels

# Cells in a panel of the quadrature, for one table and for a table in each row.
CELLS, CELLS_BY_ROW = 16, 4


def pick(xp: Namespace, table: Array, index: Array) -> Array:
    """Each row's entries at the indices, from tables along the last axis."""
    rows = np.arange(math.prod(table.shape[:-1])).reshape(table.shape[:-1])
    return xp.ravel(table)[rows * table.shape[-1] + index]


def cell_of(xp: Namespace, table: Array, values: Array) -> Array:
    """The last cell whose start, in a rising table, lies below each value."""
    last = table.shape[-1] - 2
    if table.ndim == 1:
        return xp.clip(xp.searchsorted(table, values) - 1, 0, last)
    cell = xp.zeros(np.broadcast_shapes(np.shape(values), table.shape[:-1]), dtype=int)
    for power in reversed(range(last.bit_length())):
        further = xp.minimum(cell + 2**power, last)
        cell = xp.where(pick(xp, table, further) < values, further, cell)
    return cell


@dataclass(frozen=True)
class Tabulated(Distribution):
    """In each cell the density is proportional to 1 + tilt * (2t - 1), as t goes from 0 to 1."""

    knots: Array
    cumulative: Array
    tilts: Array

    @property
    def own_axes(self) -> dict[str, int]:
        return dict.fromkeys(self.arguments, 1)

    @property
    def shape(self) -> Shape:
        return tuple(self.knots.shape[:-1])

    def support(self) -> tuple[Array, Array]:
        return self.knots[..., 0], self.knots[..., -1]

    def conditions(self) -> list[Condition]:
        return []

    def cell(self, table: Array, values: Array) -> tuple[Array, ...]:
        """The start, width, cdf at the start, probability and tilt of the cell that holds each value."""
        xp, index = self.xp, cell_of(self.xp, table, values)
        start, below = pick(xp, self.knots, index), pick(xp, self.cumulative, index)
        width, share = pick(xp, self.knots, index + 1) - start, pick(xp, self.cumulative, index + 1) - below
        return start, xp.maximum(width, 1e-300), below, xp.maximum(share, 1e-300), pick(xp, self.tilts, index)

    def log_kernel(self, x: Array) -> Array:
        start, width, _, share, tilt = self.cell(self.knots, x)
        height = share / width * (1 + tilt * (2 * (x - start) / width - 1))
        return log_or_minus_inf(self.xp, self.xp.where((x >= start) & (x <= start + width), height, 0.0))

    def log_tails(self, x: Array) -> Tails:
        xp = self.xp
        start, width, below, share, tilt = self.cell(self.knots, x)
        t = xp.clip(x - start, 0, width) / width
        cdf = xp.where(x >= self.support()[1], 1.0, below + share * t * (1 + tilt * (t - 1)))
        return log_or_minus_inf(xp, cdf), log_or_minus_inf(xp, 1 - cdf)

    def value_at(self, p: Array) -> Array:
        xp = self.xp
        start, width, below, share, tilt = self.cell(self.cumulative, p)
        u = xp.clip(p - below, 0, share) / share
        root = xp.sqrt(xp.abs((1 - tilt) ** 2 + 4 * tilt * u))
        return xp.minimum(start + width * 2 * u / xp.maximum(1 - tilt + root, 1e-300), self.support()[1])

    def quantile(self, p: Array) -> Floats:
        return np.asarray(self.value_at(p))

    def typical(self) -> tuple[Array, Array]:
        return self.value_at(0.5), (self.value_at(0.84) - self.value_at(0.16)) / 2


def tabulate(panels: Panels) -> Tabulated:
    """Cut the panels, whose second axis is their pieces, into cells, each with two Gauss points."""
    span = panels.span
    xp, rows = span.xp, panels.start.shape[2:]
    starts, stops = (span.position(end)[0].reshape(-1, *rows) for end in (panels.start, panels.stop))
    edges = xp.sort(xp.concatenate([starts, xp.max(stops, axis=0, keepdims=True)]), axis=0)
    cells = CELLS_BY_ROW if rows else CELLS
    steps = (np.arange(cells) / cells).reshape(-1, *[1] * len(rows))
    inner = edges[:-1, None] + xp.diff(edges, axis=0)[:, None] * steps
    knots = xp.concatenate([inner.reshape(-1, *rows), edges[-1:]])
    centres, widths = (knots[:-1] + knots[1:]) / 2, xp.diff(knots, axis=0)
    heights = span.integrand(xp.stack([centres - widths / 12**0.5, centres + widths / 12**0.5]))
    left, right = xp.where(xp.isfinite(heights) & (heights > 0), heights, 0.0)
    running = xp.cumsum(widths * (left + right), axis=0)
    cumulative = xp.concatenate([xp.zeros((1, *rows)), running / running[-1]])
    tilts = xp.clip(3**0.5 * (right - left) / xp.maximum(right + left, 1e-300), -1, 1)
    return Tabulated(xp, *(detached(xp, xp.moveaxis(table, 0, -1)) for table in (knots, cumulative, tilts)))
