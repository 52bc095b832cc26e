"""Where a formula peaks or changes sign: a scan of the range, and then repeated section of each bracket.

Results have the rows first and the points last. A point that is not there is -inf.
"""

import numpy as np

from inference.arrays import Array, Namespace, detached
from inference.distributions.quadrature.accuracy_warnings import ACCURACY_WARNINGS
from inference.distributions.quadrature.control import at, first_largest, repeat
from inference.distributions.quadrature.integrand import Formula, Integrand
from inference.distributions.quadrature.panels import DENSE, Span

# Each section keeps one part of a root's bracket, or two of a peak's. 32^12 and 16^15 pass 2^60.
PARTS, MOST_FOR_ROOTS, MOST_FOR_PEAKS = 32, 12, 15
# A peak is found once its logarithm varies by less than this across the bracket.
FLAT = 1e-3
# Differences under this share of a value may be rounding.
NOISE = 1e-12
LARGEST = 1e300
# Each step of the chord method makes one more order of a root's derivatives exact.
CHORD_STEPS = 3


def scan_points(integrand: Integrand, low: Array, high: Array) -> Array:
    """(points, rows), rising. Rows that share a formula share one scan."""
    xp = integrand.xp
    low, high = detached(xp, (xp.minimum(low, high), xp.maximum(low, high)))
    if not integrand.shape:
        low, high = xp.min(low, initial=np.inf), xp.max(high, initial=-np.inf)
    span = Span(xp, integrand, *xp.broadcast_arrays(low, high, xp.zeros(integrand.shape))[:2])
    return span.position(span.first_edges(DENSE, 1))[0]


def sections(xp: Namespace, start: Array, stop: Array) -> Array:
    shares = (np.arange(PARTS + 1) / PARTS).reshape(-1, *[1] * start.ndim)
    return xp.where(shares < 1, start + (stop - start) * shares, stop)


@np.errstate(all="ignore")
def peaks(xp: Namespace, formula: Formula, low: Array, high: Array, most: float) -> Array:
    """The highest local maxima of the formula's size, which is taken in logarithms. Without derivatives."""
    logs = Integrand(xp, lambda x: formula.scaled(x).log_size(xp))

    def heights(x: Array) -> Array:
        return xp.clip(xp.nan_to_num(detached(xp, logs(x)), nan=-LARGEST), -LARGEST, LARGEST)

    x = scan_points(logs, low, high)
    values = heights(x)
    rises, noise = xp.diff(values, axis=0), NOISE * xp.abs(values[1:-2])
    before, after, later = rises[:-2], rises[1:-1], rises[2:]
    is_peak = (before > noise) & (after <= noise) & ((after < -noise) | (later < -noise))
    ranks = xp.where(is_peak, -values[1:-2], np.inf)
    order = first_largest(xp, -ranks)[None] if most == 1 else xp.argsort(ranks, axis=0)[: int(most)]
    found, start, stop = (xp.take_along_axis(part, order, axis=0) for part in (is_peak, x, x[2:]))

    def narrowed(_: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        points = sections(xp, *state[:2])
        values = heights(points)
        top = at(xp, values, best := first_largest(xp, values))
        best = xp.clip(best, 1, PARTS - 1)
        # A top near 0 is resolved further, since a search for zeros must know its sign.
        drop = top - xp.minimum(at(xp, values, best - 1), at(xp, values, best + 1))
        unfinished = found & (drop > FLAT * xp.minimum(1, xp.abs(top)))
        return at(xp, points, best - 1), at(xp, points, best + 1), unfinished

    start, stop, _ = repeat(xp, MOST_FOR_PEAKS, lambda state: state[2], narrowed, (start, stop, found))
    return detached(xp, xp.moveaxis(xp.where(found, (start + stop) / 2, -np.inf), 0, -1))


@np.errstate(all="ignore")
def zeros(
    xp: Namespace,
    formula: Formula,
    low: Array,
    high: Array,
    most: float,
    among: Array = None,
    is_moving_step: Array = None,
) -> Array:
    """The first points where the formula becomes positive or stops being so. `among` join the scan."""
    function = Integrand(xp, formula)
    x = scan_points(function, low, high)
    if among is not None:
        more = xp.moveaxis(xp.broadcast_to(detached(xp, among), (*x.shape[1:], among.shape[-1])), -1, 0)
        x = xp.sort(xp.concatenate([x, xp.clip(more, x[0], x[-1])]), axis=0)
    values = detached(xp, function(x))
    changes = ((values[:-1] > 0) != (values[1:] > 0)) & ~xp.isnan(values[:-1]) & ~xp.isnan(values[1:])
    accuracy_warnings = ACCURACY_WARNINGS.get() if xp is np and is_moving_step is not None else None
    if accuracy_warnings is not None and (count := np.max(changes.sum(axis=0), initial=0)) > most:
        accuracy_warnings.append(
            f"An integral has {count} steps or more that move, and only {most:g} can be followed."
        )
    order = xp.argsort(~changes, axis=0, stable=True)[: int(most)]
    found, start, stop, rises = (
        xp.take_along_axis(part, order, axis=0) for part in (changes, x, x[1:], values[1:] > 0)
    )

    def narrowed(_: Array, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        points = sections(xp, *bracket)
        past = xp.argmax((detached(xp, function(points[1:])) > 0) == rises, axis=0)
        return at(xp, points, past), at(xp, points, past + 1)

    start, stop = repeat(xp, MOST_FOR_ROOTS, lambda _: found, narrowed, (start, stop))
    roots = xp.where(rises, stop, start)
    if xp is not np:
        # Those that are not there stand where the formula is likeliest to have a derivative.
        centred = xp.abs(np.arange(len(x)) - len(x) / 2).reshape(-1, *[1] * (x.ndim - 1))
        safe = at(xp, x, xp.argmin(xp.where(xp.isfinite(values), centred, np.inf), axis=0))
        roots = moving(function, xp.where(found, roots, safe))
    return xp.moveaxis(xp.where(found, roots, -np.inf), 0, -1)


def moving(function: Integrand, roots: Array) -> Array:
    """The roots, with the derivatives that the implicit function theorem gives them."""
    import jax

    xp = function.xp
    level, slope = detached(xp, jax.jvp(function, (roots,), (xp.ones_like(roots),)))
    is_regular = xp.isfinite(level) & xp.isfinite(slope) & (slope != 0)
    for _ in range(CHORD_STEPS):
        value = function(roots)
        roots -= xp.where(is_regular, value - detached(xp, value), 0.0) / xp.where(is_regular, slope, 1.0)
    return roots
