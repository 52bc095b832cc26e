"""P-values corrected for their number (Holm 1979; Bonferroni 1936; Benjamini and Hochberg 1995)."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from inference.arrays import Floats, Indices
from inference.outputs.adjust.spec import Adjust
from inference.records import NEUTRAL, Figure, Layer, Panel, Result, Row
from inference.verdicts import Verdict

METHODS = {
    "holm": "Holm's step-down method (Holm 1979), which controls the family-wise error rate",
    "bonferroni": "Bonferroni's method (Bonferroni 1936), which controls the family-wise error rate",
    "benjamini_hochberg": "Benjamini and Hochberg's (1995) method, which controls the false discovery rate",
}
NEAR_ALPHA = Verdict("imprecise", "The adjusted p is within two Monte Carlo errors of alpha.")
ROUGH_SETTER = Verdict("imprecise", "It is set by another test's p, which is imprecise or missing.")
MOST_NAMED = 12


def adjusted(p: Floats, method: str) -> tuple[Floats, Indices]:
    """Each adjusted p, and which of the p-values sets it."""
    count, order = len(p), np.argsort(p, kind="stable")
    ranks = np.arange(count)
    if method == "benjamini_hochberg":
        scaled = p[order] * count / (ranks + 1)
        bound = np.minimum.accumulate(scaled[::-1])[::-1]
        source = np.minimum.accumulate(np.where(scaled == bound, ranks, count)[::-1])[::-1]
    else:
        scaled = p[order] * (count - ranks if method == "holm" else count)
        bound = np.maximum.accumulate(scaled)
        source = np.maximum.accumulate(np.where(scaled == bound, ranks, 0))
    back = np.argsort(order)
    return np.minimum(bound, 1.0)[back], order[source][back]


def run(options: Adjust, tests: Sequence[tuple[Mapping[str, Any], str, Sequence[Row]]]) -> list[Result]:
    """`tests` are (point, name, rows). Gives one Result for each point, in order of first appearance."""
    members = [
        (repr(dict(point)), replace(row, of=f"{name}[{row.of}]" if row.of else name))
        for point, name, rows in tests
        for row in rows
        if row.quantity in ("p", "cls")
    ]
    # A test that failed still counts among those that were tried.
    p = np.array([1.0 if row.value is None else row.value for _, row in members])
    values, sources = adjusted(p, options.method)
    points: dict[str, list[Row]] = {repr(dict(point)): [] for point, _, _ in tests}
    for (point, row), value, source in zip(members, values, sources, strict=True):
        points[point] += adjusted_rows(options, row, float(value), members[source][1])
    procedure = f"The {len(p):,} p-values were adjusted by {METHODS[options.method]}."
    results = [Result(rows, procedure) for rows in points.values()]
    if len(p):
        names = [row.of for _, row in members]
        results[0] = replace(results[0], figures=lambda: [ranks_figure(p, values, names, options.alpha)])
    return results


def adjusted_rows(options: Adjust, own: Row, value: float, setter: Row) -> list[Row]:
    """`own` is the test's p, and `setter` the p of which its adjusted one is a multiple."""
    row = replace(own, quantity="p_adjusted", method=options.method, mc_error=None)
    if own.value is None:
        return [row, replace(row, quantity="reject")]
    if setter is not own and setter.status in ("imprecise", "failed") and value < 1:
        row = ROUGH_SETTER.on(row)
    error = setter.mc_error * value / setter.value if setter.mc_error and setter.value else None
    reject = replace(row, quantity="reject", value=float(value <= options.alpha * (1 + 1e-12)))
    is_near = error is not None and abs(value - options.alpha) < 2 * error
    return [replace(row, value=value, mc_error=error), NEAR_ALPHA.on(reject) if is_near else reject]


def ranks_figure(p: Floats, values: Floats, names: Sequence[str], alpha: float) -> Figure:
    order = np.argsort(p, kind="stable")
    is_named = len(set(names)) == len(names) <= MOST_NAMED
    x = np.array(names)[order] if is_named else np.arange(1, len(p) + 1)
    layers = [
        Layer("points", x, p[order], label="p", colour=NEUTRAL),
        Layer("points", x, values[order], label="adjusted", colour=0),
        Layer("hline", y=[alpha], label=f"alpha = {alpha:.3g}", colour=NEUTRAL),
    ]
    panel = Panel(layers, "test" if is_named else "rank", "p", log_y=True)
    return Figure("adjusted", "The p-values in order, before and after adjustment.", [panel])
