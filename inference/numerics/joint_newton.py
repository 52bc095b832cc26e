"""The Newton fits of tasks in `lockstep` as one batch, in which each task keeps its own objective.

A small fit's time goes on the loop's overhead, which they then share. Only a curvature of low rank is solved
with the same last bits in any batch, whatever its size.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from inference.arrays import Floats, Indices
from inference.numerics.lockstep import together
from inference.numerics.newton import Minimum, Objective, Point, minimise


class Request(NamedTuple):
    objective: Objective
    first: Point
    lower: Floats
    upper: Floats
    options: dict[str, Any]


@np.errstate(all="ignore")
def minimise_jointly(
    objective: Objective, start: Floats | Point, lower: Floats, upper: Floats, **options: Any
) -> Minimum:
    """As `newton.minimise`."""
    if not isinstance(start, Point):
        x = np.clip(start, lower, upper)
        start = Point(x, *objective(x, np.arange(x.shape[1])))
    kind = start.curvature.shape[:2], *options.items()
    return together(_minimised, kind, Request(objective, start, lower, upper, options))


def _minimised(requests: Sequence[Request]) -> list[Minimum]:
    objectives, firsts, lowers, uppers, (options, *_) = zip(*requests, strict=True)
    counts = [len(first.value) for first in firsts]
    edges = np.cumsum([0, *counts])

    def objective(x: Floats, members: Indices) -> tuple[Floats, Floats, Floats]:
        cuts = members.searchsorted(edges).tolist()
        parts = [
            own(x[:, begin:end], members[begin:end] - edge)
            for own, edge, begin, end in zip(objectives, edges, cuts, cuts[1:], strict=False)
            if begin < end
        ]
        value, gradient, curvature = (np.concatenate(part, axis=-1) for part in zip(*parts, strict=True))
        return value, gradient, curvature

    groups = np.repeat(np.arange(len(counts)), counts)
    found = minimise(
        objective, Point.joined(firsts), np.hstack(lowers), np.hstack(uppers), groups=groups, **options
    )
    return [found.pick(np.arange(begin, end)) for begin, end in pairwise(edges)]
