"""P-values corrected for their number (Holm 1979; Bonferroni 1936; Benjamini and Hochberg 1995)."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from inference.arrays import Floats, Indices
from inference.records import Figure, Layer, Panel, Result, Row
from inference.study.outputs.kinds import Adjust

METHODS = {
    "holm": "Holm's step-down method (Holm 1979), which controls the family-wise error rate",
    "bonferroni": "Bonferroni's method (Bonferroni 1936), which controls the family-wise error rate",
    "benjamini_hochberg": "the method of Benjamini and Hochberg (1995), which controls the false discovery rate",
}


def adjusted(p: Floats, method: str) -> tuple[Floats, Indices]:
    """Each adjusted p, and which of the p-values sets it."""
    count, order = len(p), np.argsort(p, kind="stable")
    ranks = np.arange(count)
    factors = {"bonferroni": count, "holm": count - ranks, "benjamini_hochberg": count / (ranks + 1)}[method]
    scaled = p[order] * factors
    if method == "benjamini_hochberg":
        bound = np.minimum.accumulate(scaled[::-1])[::-1]
        source = np.minimum.accumulate(np.where(scaled == bound, ranks, count)[::-1])[::-1]
    else:
        bound = np.maximum.accumulate(scaled)
        source = np.maximum.accumulate(np.where(scaled == bound, ranks, 0))
    back = np.argsort(order)
    return np.minimum(bound, 1.0)[back], order[source][back]


def run(options: Adjust, tests: Sequence[tuple[Mapping[str, Any], str, Sequence[Row]]]) -> list[Result]:
    """`tests` are (point, name, rows). Gives one Result for each point, in order of first appearance."""
    found = [next((row for row in rows if row.quantity == "p"), None) for _, _, rows in tests]
    members = [(test, row) for test, row in zip(tests, found, strict=True) if row is not None]
    # A test that failed still counts among those that were tried.
    p = np.array([1.0 if row.value is None else row.value for _, row in members])
    values, sources = adjusted(p, options.method)
    points: dict[str, list[Row]] = {repr(dict(point)): [] for point, _, _ in tests}
    for ((point, name, _), row), value, source in zip(members, values, sources, strict=True):
        setter = members[source][1]
        error = setter.mc_error * value / p[source] if setter.mc_error and p[source] else None
        shared: dict[str, Any] = {
            "status": row.status,
            "note": row.note,
            "method": options.method,
            "via": row.via,
        }
        known = row.value is not None
        reject = Row("reject", float(value <= options.alpha) if known else None, name, **shared)
        if known and error and abs(value - options.alpha) < 2 * error:
            shared_doubt = {
                **shared,
                "status": "imprecise",
                "note": "The adjusted p is within two Monte Carlo errors of alpha.",
            }
            reject = Row("reject", reject.value, name, **shared_doubt)
        points[repr(dict(point))] += [
            Row("p_adjusted", float(value) if known else None, name, error and float(error), **shared),
            reject,
        ]
    procedure = f"The {len(p):,} p-values were adjusted by {METHODS[options.method]}."
    results = [Result(rows, procedure) for rows in points.values()]
    if len(p):
        results[0] = Result(
            results[0].rows, procedure, figures=lambda: [ranks_figure(p, values, options.alpha)]
        )
    return results


def ranks_figure(p: Floats, values: Floats, alpha: float) -> Figure:
    order, ranks = np.argsort(p, kind="stable"), np.arange(1, len(p) + 1)
    layers = [
        Layer("points", ranks, p[order], label="p", colour=-1),
        Layer("points", ranks, values[order], label="adjusted", colour=0),
        Layer("hline", y=[alpha], colour=-1),
    ]
    return Figure(
        "adjusted",
        "The p-values in order, before and after adjustment.",
        [Panel(layers, "rank", "p", log_y=True)],
    )
