"""An integral for each row, with a check of its accuracy."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, detached
from inference.distributions.quadrature.control import branch
from inference.distributions.quadrature.integrand import Integrand
from inference.distributions.quadrature.panels import DENSE, SPARSE, TOLERANCE, Panels, Rule, Span
from inference.errors import FormulaError

# Errors, as shares of the integral of |f|, past which a result is doubted, and past which it is NaN.
DOUBTFUL, USELESS = 1e-6, 1e-3
MAX_ROWS = 200_000
# A check scans up to this many times as finely, as long as that makes no more rows than these.
CHECK_FINER, CHECK_ROWS = 32, 2_000
GAUSS = Rule(np.polynomial.legendre.leggauss(24)[0])

DOUBTS: ContextVar[list[str] | None] = ContextVar("doubts", default=None)


@contextmanager
def checked_integrals() -> Iterator[list[str]]:
    """Within this, NumPy repeats each integral more finely, and lists a sentence for each that is in doubt."""
    doubts: list[str] = []
    token = DOUBTS.set(doubts)
    try:
        yield doubts
    finally:
        DOUBTS.reset(token)


class Integral(NamedTuple):
    value: Array
    # The integral of |f|, without derivatives.
    mass: Array
    error: Array


def integrate(
    integrand: Integrand, low: Array, high: Array, smooth: bool = False, breaks: Array = None
) -> Integral:
    """The integral, NaN where it diverges.

    A `smooth` integrand can hide no peak between nodes. `breaks` has its steps and kinks on a first axis:
    as ends of pieces they move with the parameters, which keeps the derivatives right.
    """
    xp = integrand.xp
    with np.errstate(all="ignore"):
        forward = low <= high
        span = pieces(integrand, xp.where(forward, low, high), xp.where(forward, high, low), breaks)
        value, mass, error = (xp.sum(part, axis=0) for part in over_span(span, smooth))
        if xp is np and (doubts := DOUBTS.get()) is not None:
            doubts.extend(doubt for doubt in check(span, Integral(value, mass, error)) if doubt not in doubts)
        usable = (error <= USELESS * mass) & ~xp.isnan(low) & ~xp.isnan(high)
        return Integral(xp.where(usable, xp.where(forward, value, -value), np.nan), mass, error)


def pieces(integrand: Integrand, low: Array, high: Array, breaks: Array) -> Span:
    """The stretches between the breaks, on a first axis."""
    xp = integrand.xp
    cuts = (
        []
        if breaks is None
        else [xp.where(cut > low, xp.where(cut < high, cut, high), low) for cut in breaks]
    )
    try:
        rows = np.broadcast_shapes(integrand.shape, *map(np.shape, (low, high, *cuts)))
    except ValueError:
        raise FormulaError(
            f"has {np.prod(integrand.shape):,} rows in its formula and {np.size(low):,} in its limits.",
            "Give both the same length.",
        ) from None
    edges = xp.stack([xp.broadcast_to(edge, rows) for edge in (low, *cuts, high)])
    edges = xp.sort(edges, axis=0) if len(cuts) > 1 else edges
    # A piece from infinity to infinity is empty, as is one between any two equal numbers.
    empty = xp.isinf(edges[:-1]) & (edges[:-1] == edges[1:])
    anywhere = detached(xp, xp.clip(1.0, low, high))
    anywhere = xp.where(xp.isfinite(anywhere), anywhere, 1.0)
    return Span(xp, integrand, xp.where(empty, anywhere, edges[:-1]), xp.where(empty, anywhere, edges[1:]))


def over_span(span: Span, smooth: bool) -> Integral:
    xp = span.xp
    # Rows that share a formula can share one search for its peaks.
    shared = not span.integrand.shape and span.low[0].size > 1
    if not span.low.size:
        return Integral(*[xp.zeros(span.low.shape)] * 3)
    if not (smooth or shared):
        return adaptive(span, DENSE)
    _, mass, error = detached(xp, GAUSS.measure(xp, gauss_values(span)))
    enough = span.finite & (error <= TOLERANCE * mass) & xp.isfinite(mass)
    return branch(
        xp,
        ~enough if smooth else ~enough | ~featureless(span),
        lambda: adaptive(span, SPARSE if smooth else DENSE),
        lambda: Integral(GAUSS.total(xp, gauss_values(span)), mass, error),
    )


def gauss_values(span: Span) -> Array:
    width = span.high - span.low
    return (
        span.xp.where(
            width == 0,
            span.xp.nan_to_num(values := span.integrand(GAUSS.points(span.low, span.high))),
            values,
        )
        * width
    )


def featureless(span: Span) -> Array:
    """Whether one Gauss rule over all the rows' ranges finds what a dense scan finds."""
    xp = span.xp
    hull = Span(xp, span.integrand, *detached(xp, (xp.min(span.low), xp.max(span.high))))
    value, mass, error = detached(xp, GAUSS.measure(xp, gauss_values(hull)))
    return error + xp.abs(Panels(hull, DENSE).estimate - value) <= TOLERANCE * mass


def adaptive(span: Span, middle: int, finer: int = 1) -> Integral:
    xp = span.xp
    if xp is np and span.low.size > MAX_ROWS:
        raise FormulaError(
            f"needs an adaptive rule for over {MAX_ROWS:,} rows.", "Use fewer rows, or bin them."
        )
    panels = Panels(span, middle, finer)
    return Integral(panels.integral(), panels.mass, xp.where(span.low == span.high, 0.0, panels.error))


def check(span: Span, found: Integral) -> list[str]:
    error, mass = found.error, found.mass
    if not span.low.size:
        return []
    if span.integrand.shape or span.low[0].size == 1:
        finer = adaptive(span, DENSE, int(np.clip(CHECK_ROWS // span.low.size, 1, CHECK_FINER)))
        error, mass = (
            error + np.abs(finer.value.sum(axis=0) - found.value),
            np.maximum(mass, finer.mass.sum(axis=0)),
        )
    else:
        # Of rows that share a formula, the widest stands for all.
        widest = np.argmax((span.high[-1] - span.low[0]).ravel())
        low, high = (end.reshape(len(end), -1)[:, widest] for end in (span.low, span.high))
        finer = adaptive(Span(np, span.integrand, low, high), DENSE, CHECK_FINER)
        error, mass = np.array(error), np.array(mass)
        error.flat[widest] += np.abs(finer.value.sum() - found.value.flat[widest])
        mass.flat[widest] = max(mass.flat[widest], finer.mass.sum())
    bad = np.flatnonzero(~(error <= DOUBTFUL * mass))
    if not bad.size:
        return []
    row, share = bad[0], np.ravel(error / mass)[bad[0]]
    where = f"from {span.low[0].flat[row]:g} to {span.high[-1].flat[row]:g}"
    where += f" in row {row + 1}" if np.size(error) > 1 else ""
    if share <= USELESS:
        return [f"The integral {where} is only accurate to {share:.1g} of its size."]
    return [f"The integral {where} diverges, is undefined, or has a peak too narrow for that range."]
