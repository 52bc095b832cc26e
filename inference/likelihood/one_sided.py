"""Derivatives by one-sided differences, which serve on a limit too, where variances often lie."""

from collections.abc import Callable

import numpy as np

from inference.arrays import Floats, Indices
from inference.model.model import Model
from inference.numerics.linear import diagonal

# In conditional standard errors. A forward difference is wrong by about that share of the skewness.
STEP = 1e-4


@np.errstate(all="ignore")
def steps_along(model: Model, thetas: Floats, directions: Floats, curvature: Floats, share: float) -> Floats:
    """(directions, members): that share of the curvature's width, towards the further limit."""
    widths = np.abs(diagonal(curvature)) ** -0.5
    sizes = np.abs(directions) @ np.abs(thetas) / (directions**2).sum(axis=1, keepdims=True)
    widths = np.where(np.isfinite(widths) & (widths > 0), widths, np.where(sizes > 0, sizes, 1.0))
    limits = np.stack(
        [model.layout.spread(model.compiler.study, end)[: len(thetas)] for end in ("min", "max")]
    )
    rooms = []
    for own in directions:
        reach = (limits[:, own != 0, None] - thetas[own != 0]) / own[own != 0, None]
        rooms.append([-reach.min(axis=0).max(axis=0), reach.max(axis=0).min(axis=0)])
    behind, ahead = np.reshape(rooms, (len(directions), 2, -1)).swapaxes(0, 1)
    return np.asarray(
        share * np.where(ahead >= behind, np.minimum(widths, ahead), -np.minimum(widths, behind))
    )


def stepped(
    function: Callable[[Floats, Indices], Floats], thetas: Floats, directions: Floats, steps: Floats
) -> tuple[Floats, Floats]:
    """The function (values, directions, members) after each step; and the steps, reversed where it was not
    finite. It takes thetas, and the member to which each belongs.
    """
    which, members = np.indices(steps.shape).reshape(2, -1)
    flat = steps.flatten()
    found = function(thetas[:, members] + directions.T[:, which] * flat, members)
    if len(lost := np.flatnonzero(~np.isfinite(found).all(axis=0))):
        flat[lost] *= -1
        found[:, lost] = function(
            thetas[:, members[lost]] + directions.T[:, which[lost]] * flat[lost], members[lost]
        )
    return found.reshape(len(found), *steps.shape), flat.reshape(steps.shape)


@np.errstate(all="ignore")
def hessian_by_differences(
    model: Model,
    evaluate: Callable[[Floats, Indices], tuple[Floats, Floats, Floats]],
    thetas: Floats,
    directions: Floats,
) -> tuple[Floats, Floats, Floats]:
    """`evaluate` gives the value, the gradient along the directions, and a rough curvature."""

    def slopes(points: Floats, members: Indices) -> Floats:
        value, gradient, _ = evaluate(points, members)
        return np.where(np.isfinite(value), gradient, np.nan)

    value, gradient, curvature = evaluate(thetas, np.arange(thetas.shape[1]))
    if len(moving := np.flatnonzero(directions.any(axis=1))):
        steps = steps_along(model, thetas, directions[moving], curvature[np.ix_(moving, moving)], STEP)
        after, steps = stepped(slopes, thetas, directions[moving], steps)
        curvature[:, moving] = (after - gradient[:, None]) / steps
    return value, gradient, (curvature + curvature.swapaxes(0, 1)) / 2
