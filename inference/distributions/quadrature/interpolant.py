"""A density that holds an integral, as a convolution does, taken at some hundreds of points and interpolated.

The cost then hardly grows with the number of events. On each panel in the variable s of `Span`, the logarithm
is a Chebyshev series (Trefethen 2013), so that tails keep their digits.
"""

import math

import numpy as np
from numpy.polynomial import chebyshev

from inference.arrays import Array, Floats, detached
from inference.distributions.logs import log_or_minus_inf
from inference.distributions.quadrature.hints import Hints
from inference.distributions.quadrature.integrand import Integrand
from inference.distributions.quadrature.integrate import integrate, pieces, where_usable
from inference.distributions.quadrature.panels import DENSE, LOBATTO, TOLERANCE, Integral, Span

TO_SERIES = np.linalg.inv(chebyshev.chebvander(2 * LOBATTO.nodes - 1, len(LOBATTO.nodes) - 1))
# Edges in s. For features at the ends of a piece: a normal edge is good to 1e-8 down to 3e-4 of the piece.
GRADED, ENDS = np.linspace(-8.25, 8.25, 12), np.array([12.0, 19, 36])
# For features anywhere in a finite piece: a fused kernel's panels, which resolve 0.3% of it.
EVEN = 48
# NumPy's last edge, and how often it halves the panels that fall short.
LAST, HALVINGS = 230.0, 3
# A panel with less than this share of the mass need only be right for the events in it.
SLIGHT = 1e-13
# Nearer to a moving end than this share of the piece, the slope in x is lost to rounding.
NEAREST = math.exp(-17)


class Interpolant(Integrand):
    """Its panels are `fixed`, as in a fused kernel. Or NumPy refines them, and takes the formula itself where
    a series still falls short.
    """

    def __init__(self, span: Span, hints: Hints) -> None:
        self.xp, self.span, self.shape, self.is_slow = span.xp, span, (), span.integrand.is_slow
        self.is_fixed, self.edges = hints.fixed, edges_for(hints)
        # (3, nodes, panels, pieces): x, dx/ds times the panel's width, and the formula.
        self.samples = self.sampled(self.edges[:-1], self.edges[1:])
        self.fit_series()
        for _ in range(0 if hints.fixed else HALVINGS):
            if not (is_rough := (~self.is_resolved & ~self.is_slight & self.is_positive).any(axis=1)).any():
                break
            self.halve(is_rough)

    @property
    def exact(self) -> Integrand:
        return self.span.integrand

    def sampled(self, start: Floats, stop: Floats) -> list[Array]:
        x, slope = self.span.position(LOBATTO.points(start, stop)[..., None])
        return [x, slope * (stop - start)[:, None], self.exact(x.ravel()).reshape(x.shape)]

    def halve(self, chosen: Array) -> None:
        starts, middles = self.edges[:-1], (self.edges[:-1] + self.edges[1:])[chosen] / 2
        new = np.r_[starts[chosen], middles]
        halves = self.sampled(new, np.r_[middles, self.edges[1:][chosen]])
        order = np.argsort(np.r_[starts[~chosen], new])
        self.samples = list(np.concatenate([np.array(self.samples)[:, :, ~chosen], halves], 2)[:, :, order])
        self.edges = np.union1d(self.edges, middles)
        self.fit_series()

    def fit_series(self) -> None:
        xp, (_, widths, heights) = self.xp, self.samples
        is_defined = xp.isfinite(heights)
        is_positive = is_defined & (heights > 0)
        self.is_positive = is_positive.all(axis=0)
        self.series = xp.tensordot(TO_SERIES, xp.log(xp.where(is_positive, heights, 1.0)), 1)
        value, mass, error = LOBATTO.measure(xp, xp.where(is_defined, heights, 0.0) * widths)
        # The mass is in doubt beside points where the formula is undefined, and in the outermost panels.
        error = xp.where(is_defined.all(axis=0), error, mass).sum() + mass[0].sum() + mass[-1].sum()
        self.area = Integral(value.sum(), *detached(xp, (mass.sum(), error)))
        if not self.is_fixed:
            self.is_slight = mass < SLIGHT * mass.sum()
            self.is_resolved = self.is_positive & (np.abs(self.series[-2:]).sum(axis=0) < TOLERANCE)

    def interpolated(self, x: Array) -> tuple[Array, tuple[Array, Array], Array]:
        """The logarithm at x, its panel and piece, and whether x is in any."""
        xp, span, edges = self.xp, self.span, self.edges
        within = (x[..., None] >= span.low) & (x[..., None] <= span.high) & (span.low < span.high)
        piece = (within * np.arange(len(span.low))).max(axis=-1)
        s = Span(xp, self, span.low[piece], span.high[piece]).variable(x, NEAREST * self.is_fixed)
        s = xp.where(s < edges[0], edges[0], xp.where(s > edges[-1], edges[-1], s))
        panel = np.searchsorted(edges[1:-1], s) if xp is np else (s[..., None] > edges[1:-1]).sum(axis=-1)
        t = (s - xp.asarray(edges[:-1])[panel]) * xp.asarray(2 / np.diff(edges))[panel] - 1
        # Clenshaw's recurrence.
        series, twice, last, before = self.series[:, panel, piece], 2 * t, 0.0, 0.0
        for k in range(len(series) - 1, 0, -1):
            last, before = series[k] - before + twice * last, last
        logs = xp.where(self.is_positive[panel, piece], series[0] - before + t * last, -np.inf)
        return logs, (panel, piece), within.any(axis=-1)

    @np.errstate(all="ignore")
    def log(self, x: Array) -> Array:
        logs, place, is_within = self.interpolated(x := self.xp.asarray(x))
        if not self.is_fixed and (is_left := ~(is_within & self.is_resolved[place])).any():
            logs[is_left] = log_or_minus_inf(np, self.exact(x[is_left]))
        return logs

    @np.errstate(all="ignore")
    def __call__(self, x: Array) -> Array:
        logs, place, is_within = self.interpolated(x := self.xp.asarray(x))
        if self.is_fixed:
            return self.xp.exp(logs)
        heights = np.where(self.is_resolved[place], np.exp(logs), 0.0)
        if (is_left := ~(is_within & (self.is_resolved | self.is_slight)[place])).any():
            heights[is_left] = self.exact(x[is_left])
        return heights


def edges_for(hints: Hints) -> Floats:
    ends, count = (ENDS, EVEN) if hints.fixed else (np.r_[ENDS, LAST], DENSE.middle)
    middle = GRADED
    if not hints.smooth:
        even = np.log(np.arange(1, count) / np.arange(count - 1, 0, -1))
        middle = np.union1d(even, GRADED[np.abs(GRADED) > even[-1]])
    return np.concatenate([-ends[::-1], middle, ends])


@np.errstate(all="ignore")
def with_area(integrand: Integrand, low: Array, high: Array, hints: Hints) -> tuple[Integrand, Integral]:
    """A density's formula, or its interpolant if that is quicker, and its integral."""
    xp, has_rows = integrand.xp, integrand.shape or np.ndim(low) or np.ndim(high)
    if hints.nests and not has_rows and (hints.fixed or xp is np):
        integrand = found = Interpolant(pieces(integrand, low, high, hints.breaks), hints)
        if hints.fixed:
            return found, where_usable(xp, found.area)
    return integrand, integrate(integrand, low, high, hints)
