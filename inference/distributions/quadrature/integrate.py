"""An integral for each row, with a check of its accuracy."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from inference.arrays import Array, Namespace, detached
from inference.distributions.quadrature.accuracy_warnings import ACCURACY_WARNINGS, accuracy_warnings_to
from inference.distributions.quadrature.control import branch
from inference.distributions.quadrature.fixed import by_fixed_rule, by_halved_rule
from inference.distributions.quadrature.hints import Hints
from inference.distributions.quadrature.integrand import Integrand
from inference.distributions.quadrature.panels import (
    DENSE,
    SPARSE,
    TOLERANCE,
    UNDERFLOW,
    Composite,
    Integral,
    Panels,
    Rule,
    Scan,
    Span,
)
from inference.distributions.quadrature.shared import shared_integrals
from inference.errors import FormulaError

# Errors, as shares of the integral of |f|, past which a result is doubted, and past which it is NaN.
DOUBTFUL, USELESS = 1e-6, 1e-3
# Halving the step of the trapezoidal rule doubles its digits, so a change this small leaves next to none.
SETTLED = 3e-8
MOST_EXCHANGED = 4
MANY_ROWS, MAX_ROWS = 128, 200_000
# A check scans up to this many times as finely, as long as that makes no more rows than these.
CHECK_FINER, CHECK_ROWS = 32, 2_000
# Tried first, on the whole range.
QUICK = Rule(24)
# Tried instead on the few pieces of a peaked density. It resolves a peak at an end down to 1/500 of a piece.
GRADED, MOST_GRADED = Composite(24, np.r_[0, 4.0 ** np.r_[-4:0], 1 - 4.0 ** np.r_[-1:-5:-1], 1]), 8


@contextmanager
def checked_integrals() -> Iterator[list[str]]:
    """Within this, NumPy repeats each integral more finely, and lists a warning for each inaccurate one."""
    accuracy_warnings: list[str] = []
    with accuracy_warnings_to(accuracy_warnings):
        yield accuracy_warnings


def integrate(integrand: Integrand, low: Array, high: Array, hints: Hints) -> Integral:
    """The integral, NaN where it diverges."""
    xp, smooth, breaks = integrand.xp, hints.smooth, hints.breaks
    with np.errstate(all="ignore"):
        forward = low <= high
        span = pieces(integrand, xp.where(forward, low, high), xp.where(forward, high, low), breaks)
        if not integrand.shape and np.size(forward) > MANY_ROWS and not hints.fixed:
            refine = partial(adaptive, scan=SPARSE if smooth else DENSE)
            value, mass, error = shared_integrals(integrand, low, high, breaks, refine)
        else:
            value, mass, error = (xp.sum(part, axis=0) for part in over_span(span, hints))
        if xp is np and (accuracy_warnings := ACCURACY_WARNINGS.get()) is not None:
            accuracy_warnings.extend(
                warning
                for warning in check(span, Integral(value, mass, error), hints)
                if warning not in accuracy_warnings
            )
        value = xp.where(forward, value, xp.where(low > high, -value, np.nan))
        return where_usable(xp, Integral(value, mass, error))


def where_usable(xp: Namespace, found: Integral) -> Integral:
    is_usable = (found.error <= USELESS * found.mass) & (found.mass < np.inf)
    return found._replace(value=xp.where(is_usable, found.value, np.nan))


def pieces(integrand: Integrand, low: Array, high: Array, breaks: Array) -> Span:
    """The stretches between the breaks, on a first axis."""
    xp = integrand.xp
    try:
        rows = np.broadcast_shapes(integrand.shape, np.shape(low), np.shape(high))
    except ValueError:
        raise FormulaError(
            f"has {np.prod(integrand.shape):,} rows in its formula and {np.size(low):,} in its limits.",
            "Give both the same length.",
        ) from None
    edges = xp.stack([xp.broadcast_to(low, rows), xp.broadcast_to(high, rows)])
    if breaks is not None:
        cuts = xp.moveaxis(xp.broadcast_to(in_order(xp, breaks), (*rows, breaks.shape[-1])), -1, 0)
        cuts = xp.where(cuts > edges[0], xp.where(cuts < edges[1], cuts, edges[1]), edges[0])
        edges = xp.concatenate([edges[:1], cuts, edges[1:]])
    # A piece from infinity to infinity is empty, as is one between any two equal numbers.
    empty = xp.isinf(edges[:-1]) & (edges[:-1] == edges[1:])
    anywhere = detached(xp, xp.clip(1.0, low, high))
    anywhere = xp.where(xp.isfinite(anywhere), anywhere, 1.0)
    return Span(xp, integrand, xp.where(empty, anywhere, edges[:-1]), xp.where(empty, anywhere, edges[1:]))


def in_order(xp: Namespace, points: Array) -> Array:
    """Sorted along the last axis. A few are exchanged in pairs, which compiles sooner and runs faster."""
    if xp is np or not 0 < points.shape[-1] <= MOST_EXCHANGED:
        return xp.sort(points, axis=-1)
    each = [points[..., k] for k in range(points.shape[-1])]
    for i, j in combinations(range(len(each)), 2):
        swap = (each[j] < each[i]) | xp.isnan(each[i])
        each[i], each[j] = xp.where(swap, each[j], each[i]), xp.where(swap, each[i], each[j])
    return xp.stack(each, axis=-1)


def over_span(span: Span, hints: Hints) -> Integral:
    xp, smooth = span.xp, hints.smooth
    # Rows that share a formula can share one search for its peaks.
    shared = not span.integrand.shape and span.low[0].size > 1
    if not span.low.size:
        return Integral(*[xp.zeros(span.low.shape)] * 3)
    if hints.fixed:
        return by_fixed_rule(replace(span, unit=hints.unit))
    if not (smooth or shared):
        return adaptive(span, DENSE)
    if smooth and hints.wraps_last and xp is not np:
        # Both rules at every level would double, at each, a program that is already slow to compile.
        return adaptive(span, SPARSE)
    quick = (
        GRADED if hints.peaked and smooth and span.low[0].size == 1 < len(span.low) <= MOST_GRADED else QUICK
    )
    _, mass, error = detached(xp, quick.measure(xp, span.samples(quick)))
    enough = span.finite & (error <= TOLERANCE * mass) & xp.isfinite(mass)
    return branch(
        xp,
        ~enough if smooth else ~enough | ~featureless(span),
        lambda: refined(span) if smooth else adaptive(span, DENSE),
        lambda: Integral(quick.total(xp, span.samples(quick)), mass, error),
    )


def refined(span: Span) -> Integral:
    """For a smooth formula. NumPy first tries one rule that suits most, in a fifth of the time."""
    if span.xp is np and span.low.size <= MAX_ROWS:
        found = by_halved_rule(span)
        mass = found.mass.sum(axis=0)
        if np.all((found.error <= SETTLED * mass + UNDERFLOW) & (mass < np.inf)):
            return found
    return adaptive(span, SPARSE)


def featureless(span: Span) -> Array:
    """Whether the quick rule over all the rows' ranges finds what a dense scan finds."""
    xp = span.xp
    hull = Span(xp, span.integrand, *detached(xp, (xp.min(span.low), xp.max(span.high))))
    value, mass, error = detached(xp, QUICK.measure(xp, hull.samples(QUICK)))
    return error + xp.abs(Panels(hull, DENSE).estimate - value) <= TOLERANCE * mass


def adaptive(span: Span, scan: Scan, finer: int = 1) -> Integral:
    xp = span.xp
    if xp is np and span.low.size > MAX_ROWS:
        raise FormulaError(
            f"needs an adaptive rule for over {MAX_ROWS:,} rows.", "Use fewer rows, or bin them."
        )
    panels = Panels(span, scan, finer)
    return Integral(panels.integral(), panels.mass, xp.where(span.low == span.high, 0.0, panels.error))


def check(span: Span, found: Integral, hints: Hints) -> list[str]:
    if not span.low.size:
        return []
    low, high, rows = span.low, span.high, np.arange(np.size(found.value))
    if not span.integrand.shape:
        # Of rows that share a formula, the widest stands for all.
        rows = np.argmax((high[-1] - low[0]).ravel(), keepdims=True)
        low, high = (end.reshape(len(end), -1)[:, rows] for end in (low, high))
    is_costly = span.integrand.is_slow or hints.nests
    finer = int(np.clip(CHECK_ROWS // low.size, 1, 2 if is_costly else CHECK_FINER))
    scan = SPARSE if is_costly and (hints.smooth or len(low) > 2) else DENSE
    again = adaptive(Span(np, span.integrand.exact, low, high), scan, finer)
    error, mass = np.array(found.error), np.array(found.mass)
    error.flat[rows] += np.abs(again.value.sum(axis=0).ravel() - np.ravel(found.value)[rows])
    mass.flat[rows] = np.maximum(mass.flat[rows], again.mass.sum(axis=0).ravel())
    # A feature must be wider than the spacing of floats, or rounding sets its area.
    ends = np.concatenate([low, high])
    grain = np.abs(span.integrand(ends) * np.spacing(ends))
    error.flat[rows] += np.where(np.isfinite(grain), grain, 0.0).max(axis=0).ravel()
    bad = np.flatnonzero(~(error <= DOUBTFUL * mass) | np.isinf(mass))
    if not bad.size:
        return []
    row, share = bad[0], np.ravel(error / mass)[bad[0]]
    where = f"from {span.low[0].flat[row]:g} to {span.high[-1].flat[row]:g}"
    where += f" in row {row + 1}" if np.size(error) > 1 else ""
    flaw = f"is off by {share:.1g} of its size" if share <= USELESS else "diverges or is undefined"
    return [f"The integral {where} {flaw}, or has a feature too narrow for that range."]
