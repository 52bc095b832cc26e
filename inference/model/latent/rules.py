"""A ladder of ever finer rules for the integral of a peak at 0 of width 1."""

from functools import cache
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Floats
from inference.model.latent.plan import Plan

# It takes three more nodes to gain an order of accuracy (Jin and Andersson 2020), so closer rules may agree
# and both be wrong.
HERMITE_ORDERS = (1, 4, 8, 16)
# Beyond those the peak is far from normal, and the trapezoid rule in x = 2 sinh(t) is better (Takahasi and
# Mori 1974). Each pair is the steps per unit of t, and the largest t.
STRETCHED = ((4, 4.5), (8, 5.0), (16, 5.5), (32, 6.0), (96, 6.5))
# The corners of a product of Gauss-Hermite rules are left out where their weight is below this.
NEGLIGIBLE = 1e-13
LARGEST_GRID = 70_000
# A fit stops refining at this many nodes or, beyond the smaller rules, at this many nodes times rows.
MOST_NODES_IN_FIT, MOST_WORK_IN_FIT, ALWAYS_AFFORDABLE = 8_000, 4_000_000, 250


class Ladder(NamedTuple):
    """The rules end to end. Rule i has the nodes from edges[i] to edges[i + 1]."""

    nodes: Array
    log_weights: Array
    edges: Array
    # The lowest and highest rule to use.
    first: Array
    last: Array


def hermite(order: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    return nodes, np.log(weights) + nodes**2 / 2


def stretched(density: int, reach: float) -> tuple[Floats, Floats]:
    t = np.arange(-reach * density, reach * density + 1) / density
    return 2 * np.sinh(t), np.log(2 * np.cosh(t) / density)


@cache
def rules(dimensions: int) -> list[tuple[Floats, Floats]]:
    found = []
    for rung, (nodes, log_weights) in enumerate(
        [*map(hermite, HERMITE_ORDERS), *(stretched(*s) for s in STRETCHED)]
    ):
        if len(nodes) ** dimensions > LARGEST_GRID:
            break
        grid = np.indices([len(nodes)] * dimensions).reshape(dimensions, -1).T
        points, logs = nodes[grid], log_weights[grid].sum(axis=1)
        kept = (logs - (points**2).sum(axis=1) / 2 > np.log(NEGLIGIBLE)) | (rung >= len(HERMITE_ORDERS))
        found.append((points[kept], logs[kept]))
    return found


def ladder_for(plan: Plan) -> Ladder:
    """The finest rule is kept back, to check the others."""
    found = rules(max(plan.slots, 1))
    sizes = np.array([len(nodes) for nodes, _ in found])
    affordable = sizes <= np.clip(MOST_WORK_IN_FIT / plan.rows, ALWAYS_AFFORDABLE, MOST_NODES_IN_FIT)
    last = np.clip(affordable.sum() - 1, 2, len(found) - 2)
    # Two small rules may agree only because neither reaches a second peak.
    first = min(len(HERMITE_ORDERS) if plan.slots == 1 else 2, last - 1) if plan.heavy else 0
    nodes, log_weights = map(np.concatenate, zip(*found, strict=True))
    return Ladder(nodes, log_weights, np.r_[0, np.cumsum(sizes)], np.int64(first), np.int64(last))
