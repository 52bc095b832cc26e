"""Many integrals of one formula: each stretch between neighbouring limits is integrated once, and summed."""

from collections.abc import Callable

import numpy as np

from inference.arrays import Array, Namespace, detached
from inference.distributions.quadrature.control import branch, put
from inference.distributions.quadrature.integrand import Integrand
from inference.distributions.quadrature.panels import LOBATTO, TOLERANCE, Integral, Span

# Further cuts, evenly spaced, so that no stretch is wide enough to hide a peak.
EVEN_CUTS = np.arange(1, 257) / 257
# How many of the worst stretches are refined, with two more for each break up to the most. The errors of the
# rest are reported as they are.
REFINED, MOST_REFINED = 8, 64


def shared_integrals(
    integrand: Integrand, low: Array, high: Array, breaks: Array, refine: Callable[[Span], Integral]
) -> Integral:
    """The integral from the lesser to the greater of each pair of `low` and `high`.

    All limits and `breaks` are sorted into one list of cuts. The stretches between neighbours are integrated,
    the worst again by `refine`, and each integral is a difference of two running sums.
    """
    xp = integrand.xp
    limits = xp.concatenate([xp.ravel(low), xp.ravel(high)])
    fixed = detached(xp, limits)
    finite = xp.where(xp.isfinite(fixed), fixed, np.nan)
    first, last = xp.nan_to_num(xp.nanmin(finite)), xp.nan_to_num(xp.nanmax(finite))
    inner = [] if breaks is None else [xp.clip(xp.ravel(breaks), xp.nanmin(fixed), xp.nanmax(fixed))]
    cuts = xp.concatenate([limits, *inner, first + (last - first) * EVEN_CUTS])
    order = xp.argsort(detached(xp, cuts))
    # Where each cut stands once they are sorted.
    places = put(xp, xp.zeros_like(order), order, xp.arange(len(order)))
    count = min(REFINED + 2 * sum(map(len, inner)), MOST_REFINED)
    parts = stretches(Span(xp, integrand, cuts[order[:-1]], cuts[order[1:]]), refine, count)

    start = places[: np.size(low)].reshape(np.shape(low))
    stop = places[np.size(low) : len(limits)].reshape(np.shape(high))
    defined = xp.isfinite(parts.mass + parts.error)
    # The value, the integral of |f|, the error, and a count of the undefined stretches.
    columns = xp.stack([*(xp.where(defined, part, 0.0) for part in parts), 1.0 * ~defined], axis=1)
    sums, carried = sums_between(xp, columns, xp.minimum(start, stop), xp.maximum(start, stop))
    value, mass, error, undefined = xp.moveaxis(sums, -1, 0)
    error = xp.where(low == high, 0.0, xp.where(undefined == 0, xp.abs(error) + 1e-15 * carried, np.nan))
    # Equal limits may have been sorted either way round.
    value = xp.where((low == high) & (start > stop), -value, value)
    return Integral(value, detached(xp, mass), detached(xp, error))


def stretches(span: Span, refine: Callable[[Span], Integral], count: int) -> Integral:
    xp, low, high = span.xp, span.low, span.high
    _, mass, error = detached(xp, LOBATTO.measure(xp, span.samples(LOBATTO)))
    empty, defined = low == high, span.finite & xp.isfinite(mass)
    badness = xp.where(empty | (defined & (error <= TOLERANCE * mass)), 0.0, xp.where(defined, error, np.inf))
    # Those left out stand at a point where the formula has a derivative.
    safe = detached(xp, xp.nan_to_num((low + high)[xp.argmax(xp.where(defined, mass, -1.0))] / 2))

    def only(chosen: Array, index: Array) -> Span:
        return Span(
            xp, span.integrand, xp.where(chosen, low[index], safe), xp.where(chosen, high[index], safe)
        )

    value = LOBATTO.total(xp, only(defined, slice(None)).samples(LOBATTO))
    quick = Integral(
        value, *(xp.where(empty, 0.0, xp.where(defined, part, np.nan)) for part in (mass, error))
    )

    def improved() -> Integral:
        worst = xp.argpartition(-badness, count)[:count]
        needed = badness[worst] > 0
        pairs = zip(quick, refine(only(needed, worst)), strict=True)
        return Integral(*(put(xp, old, worst, xp.where(needed, new, old[worst])) for old, new in pairs))

    return branch(xp, badness > 0, improved, lambda: quick)


def sums_between(xp: Namespace, columns: Array, start: Array, stop: Array) -> tuple[Array, Array]:
    """Differences of running sums, from the end with less mass (column 1) before them; and that mass."""
    zero = xp.zeros_like(columns[:1])
    forward = xp.concatenate([zero, xp.cumsum(columns, axis=0)])
    backward = xp.concatenate([xp.cumsum(columns[::-1], axis=0)[::-1], zero])
    before, after = forward[start, 1], backward[stop, 1]
    sums = xp.where(
        (before <= after)[..., None], forward[stop] - forward[start], backward[start] - backward[stop]
    )
    # Stretches without mass add exactly nothing.
    return sums, xp.where(sums[..., 1] == 0, 0.0, xp.minimum(before, after))
