"""Integrals of a formula over its largest value, so that the formula may be past the range of a float."""

from collections.abc import Callable

import numpy as np

from inference.arrays import Array, detached
from inference.distributions.logs import log_or_minus_inf
from inference.distributions.quadrature.control import at, branch
from inference.distributions.quadrature.fixed import laid_out
from inference.distributions.quadrature.hints import Hints
from inference.distributions.quadrature.integrand import Formula, Integrand
from inference.distributions.quadrature.integrate import MANY_ROWS, integrate, pieces
from inference.distributions.quadrature.interpolant import with_area
from inference.distributions.quadrature.panels import Integral, Span

# Where each piece is searched for its largest value, in the variable of `Span`. Peaks are at its ends.
PROBES = np.array([-230.0, -80, -34, -28, -18, -10, -5, -2, 0, 2, 5, 10, 18, 28, 34, 80, 230])
# Rows whose largest logarithms differ by less than this can be measured from the same one.
SHARED_RANGE = 200.0


class Rescaled(Integrand):
    """factor * exp(exponent - shift), where the shift may differ by row."""

    def __init__(
        self, factor: Callable[[Array], Array], exponent: Integrand, shift: Array, rows: tuple[int, ...]
    ) -> None:
        self.xp, self.factor, self.exponent, self.shift = exponent.xp, factor, exponent, shift
        self.shape = np.broadcast_shapes(rows, np.shape(shift))
        self.is_slow = exponent.is_slow

    def __call__(self, x: Array) -> Array:
        xp, factor = self.xp, self.factor(x)
        # Where the factor is 0 the exponent may be anything.
        gap = self.exponent(x) - self.shift
        return factor * xp.exp(xp.where((factor == 0) & ~(gap < SHARED_RANGE), SHARED_RANGE, gap))

    def log(self, x: Array) -> Array:
        """-inf where the formula is not positive."""
        return log_or_minus_inf(self.xp, self.factor(x)) + (self.exponent(x) - self.shift)


def largest_logarithm(span: Span, factor: Callable[[Array], Array], exponent: Integrand) -> Array:
    xp = span.xp
    probes = detached(xp, span.position(PROBES.reshape(-1, *[1] * span.low.ndim)))
    x, slope = (values.reshape(-1, *span.low.shape[1:]) for values in probes)
    logs = detached(xp, xp.log(xp.abs(factor(x))) + exponent(x))
    logs = xp.where(xp.isfinite(logs), logs, -np.inf)
    shift = xp.where(xp.isfinite(top := xp.max(logs, axis=0)), top, 0.0)
    if xp is np:
        return shift
    # The shift moves as the exponent does where the mass is, so that large derivatives cancel early.
    bulk = exponent(at(xp, x, xp.argmax(logs + xp.log(slope), axis=0)))
    return shift + xp.where(xp.isfinite(bulk), bulk - detached(xp, bulk), 0.0)


def largest_exponent(span: Span, factor: Callable[[Array], Array], exponent: Integrand) -> Array:
    """At the nodes of the fixed rule, where the kernel takes the formula anyway."""
    xp, (span, (nodes, _, _), axis) = span.xp, laid_out(span)
    x = span.position(nodes)[0]
    exponents = detached(xp, xp.where(factor(x) != 0, exponent(x), -np.inf))
    top = xp.max(xp.where(xp.isfinite(exponents), exponents, -np.inf), axis=(0, axis or 1))
    return xp.where(xp.isfinite(top), top, 0.0)


def rescaled_integral(
    plain: Integrand, formula: Formula, low: Array, high: Array, hints: Hints
) -> tuple[Integrand, Integral]:
    """The formula times a constant for each row, and its integral."""
    xp, example = plain.xp, formula.scaled(plain.xp.ones(()))
    if example.exponent is None:
        return with_area(plain, low, high, hints)

    def part(which: int) -> Integrand:
        zero = xp.zeros(plain.shape)
        return Integrand(xp, lambda x: formula.scaled(x)[which] + zero)

    # A plain number is no array, and so does not depend on the variable.
    is_constant = type(example.factor) is float
    factor: Callable[[Array], Array] = (lambda _: example.factor) if is_constant else part(0)
    exponent = part(1)
    with np.errstate(all="ignore"):
        span = pieces(plain, xp.minimum(low, high), xp.maximum(low, high), hints.breaks)
        shift = (largest_exponent if hints.fixed and not hints.nests else largest_logarithm)(
            span, factor, exponent
        )
    own = Rescaled(factor, exponent, shift, plain.shape)
    if plain.shape or np.size(shift) <= MANY_ROWS:
        return with_area(own, low, high, hints)

    def shared() -> Integral:
        found = integrate(Rescaled(factor, exponent, xp.max(shift), ()), low, high, hints)
        ratio = xp.exp(xp.max(shift) - shift)
        return Integral(found.value * ratio, *(part * detached(xp, ratio) for part in found[1:]))

    apart = xp.max(shift) - xp.min(shift) > SHARED_RANGE
    return own, branch(xp, apart, lambda: integrate(own, low, high, hints), shared)
