"""Priors given as a bare shape in one variable: its logarithm, whether it integrates, and draws from it."""

from collections.abc import Callable

import numpy as np

from inference.arrays import Floats
from inference.formula.tree import Call, Node, Number

MOST_WHOLE_VALUES = 100_000


def log_of(node: Node) -> Node:
    """The log of a formula that is not negative, taken factor by factor so that no tail underflows."""
    match node:
        case Call("exp", (exponent,)):
            return exponent
        case Call("*" | "/" as operator, (a, b)):
            return Call("+" if operator == "*" else "-", (log_of(a), log_of(b)))
        case Call("^", (base, Number(power))) if power:
            return Call("*", (Number(power), log_of(base)))
    return Call("log", (Call("abs", (node,)),))


def diverges(log_shape: Callable[[float], float], low: float, high: float, integer: bool) -> bool:
    """Whether the mass per decade fails to fall towards either limit."""
    for end, inwards in ((low, 1), (high, -1)):
        if np.isinf(end):
            points = -inwards * np.array([1e40, 1e70])
            distances = np.abs(points)
        elif integer:
            continue
        else:
            steps = (
                np.array([1e-40, 1e-70]) if end == 0 else min(abs(end), high - low) * np.array([1e-6, 1e-10])
            )
            points = end + inwards * steps
            distances = np.abs(points - end)
        with np.errstate(all="ignore"):
            near, far = np.array([log_shape(x) for x in points]) + np.log(distances)
        if far > -np.inf and far > near - 0.005:
            return True
    return False


def draw_shape(
    log_shape: Callable[[float], float], low: float, high: float, integer: bool, uniform: Floats
) -> Floats:
    """The quantiles of a proper shape, from a table that is refined where the mass is."""

    def masses(x: Floats) -> Floats:
        logs = np.nan_to_num([log_shape(value) for value in x], nan=-np.inf, posinf=-np.inf, neginf=-np.inf)
        return np.asarray(np.exp(logs - logs.max()))

    if integer:
        first = max(low, min(high - MOST_WHOLE_VALUES, -MOST_WHOLE_VALUES // 2))
        values = np.arange(first, min(high, first + MOST_WHOLE_VALUES) + 1)
        sums = np.cumsum(masses(values))
        return np.asarray(values[np.searchsorted(sums, uniform * sums[-1])])
    decades = np.logspace(-40, 40, 321)
    edges = np.concatenate([origin + side * decades for origin in (0, low, high) for side in (-1, 1)])
    if np.isfinite(high - low):
        edges = np.concatenate([edges, np.linspace(low, high, 200)])
    for _ in range(4):
        edges = np.unique(edges[np.isfinite(edges) & (edges >= low) & (edges <= high)])
        sums = np.concatenate([[0], np.cumsum(masses((edges[1:] + edges[:-1]) / 2) * np.diff(edges))])
        table, held = edges, np.flatnonzero(np.diff(sums) > 1e-9 * sums[-1])
        # The cells next to those with mass are refined too: a narrow peak may straddle an edge.
        span = np.linspace(edges[max(held[0] - 1, 0)], edges[min(held[-1] + 2, len(edges) - 1)], 100)
        edges = np.concatenate([edges, span, np.interp(np.linspace(0, sums[-1], 300), sums, edges)])
    return np.asarray(np.interp(uniform * sums[-1], sums, table))
