"""Adaptive quadrature: scan the range in panels, then halve the worst again and again (Piessens et al. 1983).

The variable s runs over the real line and nears the limits exponentially, which tames infinite ranges
and singular ends alike. Arrays have the panels on their first axis, then the rows.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from inference.arrays import Array, Namespace, detached
from inference.distributions.quadrature.control import branch, in_chunks, put, repeat
from inference.distributions.quadrature.integrand import Integrand

# The error that refining aims for, and the share below which a panel is left out, of the integral of |f|.
TOLERANCE = 1e-9
NEGLIGIBLE = 1e-17
# An error this small may come from underflow, which no refining mends.
UNDERFLOW = 1e-304
SPLITS = 144
# Past this s, a panel lies within 4e-14 of a finite piece from its end. Holding under this share of the
# mass, it counts in the integral but not in its derivatives, which spares a third of their work.
SLIVER, SLIGHT = 31.0, 1e-11


class Scan(NamedTuple):
    """The first panels: how many cross the middle, and their edges in s towards a finite or an open end."""

    middle: int
    finite_ends: Array
    open_ends: Array

    @property
    def points(self) -> int:
        return (self.middle + 2 * len(self.finite_ends)) * len(LOBATTO.nodes)


# Enough for a peak of 1e-4 of the range. Each has a whole number of JAX_CHUNK panels.
DENSE = Scan(130, np.r_[6:37:2, 42, 50, 64, 80, 110, 160, 230], np.r_[14:49:2, 56, 70, 100, 150, 230])
# Enough for a formula whose features lie at the ends. Where x starts to round to a finite end, near s = 30,
# panels stay short, since one in which a singular formula is undefined is lost whole.
SPARSE = Scan(
    12,
    np.r_[5, 9, 14, 20, 25, 29:38:2, 50, 90, 160, 230],
    np.r_[15:28:4, 30:37:2, 42, 50, 70, 100, 150, 230],
)


class Integral(NamedTuple):
    value: Array
    # The integral of |f|, without derivatives.
    mass: Array
    error: Array


class Rule:
    """Lobatto's rule on [0, 1]. Its error estimate is the last two Legendre coefficients."""

    def __init__(self, size: int) -> None:
        # With nodes at the ends no step can hide between panels. They stand just inside, clear of a 0 / 0.
        points = np.r_[-1 + 1e-10, legendre.Legendre.basis(size - 1).deriv().roots().real, 1 - 1e-10]
        coefficients = np.linalg.inv(legendre.legvander(points, len(points) - 1))
        self.nodes, self.weights, self.last = (points + 1) / 2, coefficients[0], coefficients[-2:]

    def points(self, start: Array, stop: Array) -> Array:
        return start + (stop - start) * self.nodes.reshape(-1, *[1] * np.ndim(start))

    def total(self, xp: Namespace, values: Array) -> Array:
        return xp.tensordot(self.weights, values, 1)

    def measure(self, xp: Namespace, values: Array) -> tuple[Array, Array, Array]:
        """The integral, that of the absolute value, and the error."""
        error = xp.sum(xp.abs(xp.tensordot(self.last, values, 1)), axis=0)
        return self.total(xp, values), self.total(xp, xp.abs(values)), error


class Composite(Rule):
    """Lobatto's rule on each of some panels of [0, 1]."""

    def __init__(self, size: int, edges: Array) -> None:
        one, widths = Rule(size), np.diff(edges)
        self.nodes = (edges[:-1, None] + np.outer(widths, one.nodes)).ravel()
        self.weights, self.last = np.kron(widths, one.weights), np.kron(np.diag(widths), one.last)


LOBATTO = Rule(16)


@dataclass(frozen=True)
class Span:
    """An integrand between limits, low <= high, as a function of s."""

    xp: Namespace
    integrand: Integrand
    low: Array
    high: Array
    # In an endless span, how far s = 0 lies from the finite end.
    unit: Array = 1.0

    @property
    def finite(self) -> Array:
        return self.xp.isfinite(self.high - self.low)

    def position(self, s: Array) -> tuple[Array, Array]:
        """x and |dx/ds|."""
        xp = self.xp
        no_low, no_high = self.low == -np.inf, self.high == np.inf
        low, high = xp.where(no_low, 0.0, self.low), xp.where(no_high, 0.0, self.high)
        rising = xp.exp(s)
        falling = 1 / rising
        below, above = 1 / (1 + falling), 1 / (1 + rising)
        between = xp.where(s < 0, low + (high - low) * below, high - (high - low) * above)
        up, down = xp.where(no_high, self.unit * rising, 0.0), xp.where(no_low, self.unit * falling, 0.0)
        return (
            xp.where(no_low | no_high, low + high + up - down, between),
            xp.where(no_low | no_high, up + down, (high - low) * below * above),
        )

    def variable(self, x: Array, nearest: float) -> Array:
        """The s of each x, kept the share `nearest` of the span from its ends by moving x."""
        xp, least = self.xp, nearest * self.xp.where(self.finite, self.high - self.low, 1.0)
        above, below = (
            xp.where(xp.isinf(end), 1.0, gap + detached(xp, xp.maximum(least - gap, 0.0)))
            for end, gap in ((self.low, x - self.low), (self.high, self.high - x))
        )
        return xp.where(xp.isinf(self.low) & xp.isinf(self.high), xp.arcsinh(x / 2), xp.log(above / below))

    def samples(self, rule: Rule) -> Array:
        """What one rule across the whole of a finite span adds up."""
        width, values = self.high - self.low, self.integrand(rule.points(self.low, self.high))
        return self.xp.where((width == 0) & ~self.xp.isfinite(values), 0.0, values) * width

    def values(self, start: Array, stop: Array) -> Array:
        x, slope = self.position(LOBATTO.points(start, stop))
        return self.integrand(x) * slope * (stop - start)

    def measure(self, start: Array, stop: Array) -> Array:
        """Each panel's start, stop, integral, mass and error, on a last axis."""
        parts = LOBATTO.measure(self.xp, self.values(start, stop))
        return detached(self.xp, self.xp.stack([start, stop, *parts], axis=-1))

    def first_edges(self, scan: Scan, finer: int) -> Array:
        middle = scan.middle
        shares = np.arange(1, middle + 2) / (middle + 2)
        choices = []
        for ends, inner in (
            (scan.finite_ends, np.log(shares / (1 - shares))),
            (scan.open_ends, np.linspace(-12, 12, middle + 1)),
        ):
            edges = np.r_[-ends[::-1], inner, ends]
            steps = np.arange((len(edges) - 1) * finer + 1) / finer
            choices.append(
                np.interp(steps, np.arange(len(edges)), edges).reshape(-1, *[1] * np.ndim(self.low))
            )
        return self.xp.where(self.finite, *choices)


class Panels:
    """A partition of a span that is fine enough, chosen without derivatives."""

    def __init__(self, span: Span, first: Scan, finer: int = 1) -> None:
        xp = span.xp
        self.span = span
        edges = span.first_edges(first, finer)
        scan, lost = without_undefined(xp, in_chunks(xp, span.measure, edges[:-1], edges[1:]))

        def unfinished(table: Array) -> Array:
            return xp.sum(table[..., 4], axis=0) > TOLERANCE * xp.sum(table[..., 3], axis=0) + UNDERFLOW

        def split(number: Array, table: Array) -> Array:
            worst = xp.argmax(table[..., 4], axis=0)[None, ..., None]
            panel = xp.take_along_axis(table, worst, axis=0)[0]
            start, stop = panel[..., 0], panel[..., 1]
            centre = (start + stop) / 2
            halves = span.measure(xp.stack([start, centre]), xp.stack([centre, stop]))
            table = np.concatenate([table, halves[1:]]) if xp is np else table
            return put(xp, table, xp.concatenate([worst, 0 * worst + len(scan) + number]), halves)

        # NumPy's table grows as it needs to.
        spare = xp.zeros((0 if xp is np else SPLITS * finer, *scan.shape[1:]))
        table = repeat(xp, SPLITS * finer, unfinished, split, xp.concatenate([scan, spare]))
        start, stop, integrals, masses, errors = xp.moveaxis(table, -1, 0)
        self.estimate, self.mass = xp.sum(integrals, axis=0), xp.sum(masses, axis=0)
        self.error = xp.sum(errors, axis=0) + lost
        # An integrand that is 0 throughout may still have a derivative.
        ordinary = (self.mass == 0) & (stop > start) & (xp.abs(start) < 30)
        self.kept = (masses > NEGLIGIBLE * self.mass) | ordinary
        # Where a formula overflows or underflows its derivative is NaN, so the rest stand on a safe panel.
        safest = xp.argmax(xp.where(self.mass == 0, -xp.abs(start), masses), axis=0)[None]
        self.start, self.stop = (
            xp.where(self.kept, end, xp.take_along_axis(end, safest, axis=0)) for end in (start, stop)
        )

        is_sliver = span.finite & ((start >= SLIVER) | (stop <= -SLIVER)) & (masses < SLIGHT * self.mass)
        self.moving = self.kept & ~is_sliver
        self.still = xp.sum(xp.where(self.kept & is_sliver, integrals, 0.0), axis=0)

    def integral(self) -> Array:
        xp = self.span.xp
        if xp is np:
            return self.estimate

        def integrals(start: Array, stop: Array, kept: Array) -> Array:
            return branch(
                xp,
                kept,
                lambda: xp.where(kept, LOBATTO.total(xp, self.span.values(start, stop)), 0.0),
                lambda: xp.zeros(kept.shape),
            )

        return self.still + xp.sum(in_chunks(xp, integrals, self.start, self.stop, self.moving), axis=0)


def without_undefined(xp: Namespace, scan: Array) -> tuple[Array, Array]:
    """The scan with its undefined panels emptied, and what they and the range's far ends might hold.

    Formulas often overflow where they no longer matter. The panels next door show whether they do.
    """
    defined = xp.isfinite(scan[..., 3])
    scan = xp.where(defined[..., None] | (np.arange(5) < 2), scan, 0.0)
    beyond = xp.zeros_like(defined[:1])
    flanked = xp.concatenate([beyond, defined[:-1]]) & xp.concatenate([defined[1:], beyond])
    heights = scan[..., 3] / (scan[..., 1] - scan[..., 0])
    lost = 3 * xp.sum(xp.where(flanked, 0.0, heights), axis=0)
    return scan, xp.where(xp.any(defined, axis=0), lost, np.nan)
