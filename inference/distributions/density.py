"""A distribution of any shape, normalised numerically."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Array, Floats, Namespace, detached
from inference.distributions.base import Condition, Shape, ordered
from inference.distributions.incomplete import Tails
from inference.distributions.inversion import Interpolated
from inference.distributions.logs import log_or_minus_inf, tails_within
from inference.distributions.quadrature.control import at
from inference.distributions.quadrature.hints import Hints, hints_of
from inference.distributions.quadrature.integrand import Formula, Integrand
from inference.distributions.quadrature.integrate import integrate, pieces
from inference.distributions.quadrature.interpolant import Interpolant
from inference.distributions.quadrature.panels import DENSE, Integral, Panels, Span
from inference.distributions.quadrature.rescaled import rescaled_integral
from inference.distributions.tabulated import Tabulated, tabulate

# Past this many values NumPy reads the table, whose error is absolute, and does not integrate for each.
MOST_FOR_CDF, MOST_FOR_TAILS = 200, 2_000
SHARES = np.linspace(1e-12, 1 - 1e-12, 64)
# Where the sign of the formula is tested, in the variable of `Span`.
FINITE_PROBES, OPEN_PROBES = np.log(SHARES / (1 - SHARES)), np.linspace(-8, 8, len(SHARES))


@dataclass(frozen=True)
class Density(Interpolated):
    # The shape, times a constant for each row that keeps it within the range of a float.
    formula: Integrand
    low: Array
    high: Array
    hints: Hints
    area: Integral

    @property
    def shape(self) -> Shape:
        return np.shape(self.area.value)

    def support(self) -> tuple[Array, Array]:
        return self.low, self.high

    def probes(self) -> tuple[Array, Array]:
        """Points across the range, and the formula there, without derivatives."""
        if isinstance(self.formula, Interpolant):
            x, _, heights = (detached(self.xp, each.ravel()) for each in self.formula.samples)
            return x, self.xp.where(self.xp.isfinite(heights), heights, 0.0)
        xp, axes = self.xp, (-1,) + (1,) * len(self.shape)
        span = Span(xp, self.formula, *(xp.broadcast_to(end, self.shape) for end in self.support()))
        with np.errstate(all="ignore"):
            x = span.position(xp.where(span.finite, FINITE_PROBES.reshape(axes), OPEN_PROBES.reshape(axes)))[
                0
            ]
            heights = self.formula(x)
        return detached(xp, x), detached(xp, xp.where(xp.isfinite(heights), heights, 0.0))

    def conditions(self) -> list[Condition]:
        xp, (x, heights) = self.xp, self.probes()
        top = xp.maximum(xp.max(xp.abs(heights), axis=0), 1e-300)
        # A tail that merely fades to 0 is no boundary of the parameter space.
        seen = xp.abs(heights) > 1e-30 * top
        heights = xp.where(seen, heights, np.inf)
        # Only the barrier, which no fused kernel has, needs its derivatives.
        lowest = (
            xp.min(heights, axis=0)
            if self.hints.fixed
            else self.formula(at(xp, x, xp.argmin(heights, axis=0)))
        )
        slack = xp.where(xp.any(seen, axis=0), lowest / top, 1.0)
        dips = self.area.mass - self.area.value > 1e-9 * self.area.mass
        return [
            ordered(self.low, self.high),
            Condition(xp.where(dips & (slack >= 0), -1.0, slack), "the density must not be negative", True),
            Condition(self.area.value, "the density must have a finite, positive integral"),
        ]

    def interior(self) -> Array:
        x, heights = self.probes()
        return at(self.xp, x, self.xp.argmax(heights, axis=0))

    def log_kernel(self, x: Array) -> Array:
        xp = self.xp
        with np.errstate(all="ignore"):
            inside = (x >= self.low) & (x <= self.high) & xp.isfinite(x)
            # Derivatives that are carried forward, as a fixed rule's are, take no harm from a NaN left out.
            height = self.formula.log(x if self.hints.fixed else xp.where(inside, x, self.interior()))
            inside = inside & self.allowed() & ~xp.isnan(height)
            return xp.where(inside, height - xp.log(self.area.value), -np.inf)

    def cdf(self, x: Array) -> Array:
        return self.table.cdf(x) if self.has_many(x, MOST_FOR_CDF) else super().cdf(x)

    def has_many(self, x: Array, most: int) -> bool:
        return self.xp is np and np.size(x) > most * np.size(self.area.value)

    def log_tails(self, x: Array) -> Tails:
        xp = self.xp
        if self.has_many(x, MOST_FOR_TAILS):
            return self.table.log_tails(x)
        before, after = x <= self.low, x >= self.high
        inner = xp.where(before | after, self.interior(), x)
        low, high, inner, _ = xp.broadcast_arrays(self.low, self.high, inner, self.area.value)
        parts = integrate(self.formula.exact, xp.stack([low, inner]), xp.stack([inner, high]), self.hints)
        with np.errstate(all="ignore"):
            lower, upper = log_or_minus_inf(xp, parts.value / xp.sum(parts.value, axis=0))
        return tails_within(xp, (lower, upper), before, after)

    def tabulated(self) -> Tabulated:
        with np.errstate(all="ignore"):
            return tabulate(Panels(pieces(self.formula, self.low, self.high, self.hints.breaks), DENSE))

    @cached_property
    def table(self) -> Tabulated:
        return self.tabulated()

    def quantile(self, p: Array) -> Floats:
        return self.table.quantile(p)

    def typical(self) -> tuple[Array, Array]:
        return (self.table if self.xp is np else self.tabulated()).typical()


def density(xp: Namespace, formula: Formula, low: Array, high: Array, **keywords: Array) -> Density:
    plain = Integrand(xp, formula)
    hints = hints_of(plain, low, high, keywords)
    integrand, area = rescaled_integral(plain, formula, low, high, hints)
    return Density(xp, integrand, low, high, hints, area)
