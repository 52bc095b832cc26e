"""A ladder of ever finer rules for the integral of a peak at 0 of width 1."""

from functools import cache
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Floats

# Gauss-Hermite rules, after that of one node. It takes three more nodes to gain an order of accuracy (Jin and
# Andersson 2020), so closer rules may agree and both be wrong.
HERMITE_ORDERS = (4, 8, 16)
# Beyond those the peak is far from normal, and the trapezoid rule in x = c sinh(t) is better (Takahasi and
# Mori 1974). Each entry is the number of nodes, c, and the largest x.
STRETCHED = ((32, 4, 14), (64, 3, 30), (128, 2, 80), (384, 2, 300), (1248, 2, 700))
# A rule is used if the mean group's log likelihood is this close to that by the rule before. For smooth
# integrands, its own error is then about 1e-6 or less.
AGREEMENT = (1e-6, 1e-5, 3e-5, 3e-5, 1e-4, 1e-4, 1e-4, 1e-4)
# The corners of a product of Gauss-Hermite rules are left out where their weight is below this.
NEGLIGIBLE = 1e-13
LARGEST_GRID = 70_000
# A fit stops refining at this many nodes or, beyond the smaller rules, at this many nodes times rows.
MOST_NODES_IN_FIT, MOST_WORK_IN_FIT, ALWAYS_AFFORDABLE = 3_000, 4_000_000, 250
NODES_AT_ONCE = 4
# With this many groups, rules need agree less once the peaks' root mean square z passes FAR_OUT.
FAR_OUT, MANY_GROUPS = 3.0, 10
# Caps a node's log height above the peak, so that its square is finite.
LARGEST_EXPONENT = 150.0


class Ladder(NamedTuple):
    """The rules end to end, in bunches of nodes. Rule i has the bunches from edges[i] to edges[i + 1]."""

    # (bunches, nodes, slots)
    nodes: Array
    log_weights: Array
    edges: Array
    # The lowest and highest rule to use.
    first: Array
    last: Array

    @property
    def sizes(self) -> Array:
        return np.diff(self.edges) * self.nodes.shape[1]


def hermite(order: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.hermite_e.hermegauss(order)
    return nodes, np.log(weights) + nodes**2 / 2


def stretched(count: int, bend: float, reach: float) -> tuple[Floats, Floats]:
    end = np.arcsinh(reach / bend)
    t, step = np.linspace(-end, end, count, retstep=True)
    return bend * np.sinh(t), np.log(bend * np.cosh(t) * step)


@cache
def rules(slots: int) -> list[tuple[Floats, Floats]]:
    """Product rules in that many dimensions: (bunches, nodes, slots) points, and their log weights."""
    found = []
    for nodes, log_weights in (*map(hermite, HERMITE_ORDERS), *(stretched(*rule) for rule in STRETCHED)):
        if len(nodes) ** slots > LARGEST_GRID:
            break
        grid = np.indices([len(nodes)] * slots).reshape(slots, -1).T
        points, logs = nodes[grid], log_weights[grid].sum(axis=1)
        # By symmetry, what is kept still fills whole bunches.
        kept = (logs - (points**2).sum(axis=1) / 2 > np.log(NEGLIGIBLE)) | (len(nodes) > HERMITE_ORDERS[-1])
        found.append((points[kept].reshape(-1, NODES_AT_ONCE, slots), logs[kept].reshape(-1, NODES_AT_ONCE)))
    return found


def ladder_for(slots: int, rows: int, heavy: bool) -> Ladder:
    """The rules, and the range that a fit can afford. The finest is kept back, to check the others."""
    if not slots:
        return Ladder(np.zeros((1, 1, 0)), np.zeros((1, 1)), np.arange(2), np.int64(0), np.int64(0))
    found = rules(slots)
    bunches = np.array([len(nodes) for nodes, _ in found])
    most = np.clip(MOST_WORK_IN_FIT / rows, ALWAYS_AFFORDABLE, MOST_NODES_IN_FIT)
    last = np.clip((bunches * NODES_AT_ONCE <= most).sum() - 1, 1, len(found) - 2)
    # Two small rules may agree only because neither reaches a second peak.
    first = min(len(HERMITE_ORDERS) + 1 if slots == 1 else 1, last) if heavy else 0
    nodes, log_weights = map(np.concatenate, zip(*found, strict=True))
    return Ladder(nodes, log_weights, np.r_[0, np.cumsum(bunches)], np.int64(first), np.int64(last))
