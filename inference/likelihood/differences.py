"""Derivatives by differences: central ones with checks, or one-sided ones, which serve on a limit too."""

from collections.abc import Callable

import numpy as np

from inference.arrays import Floats, Indices
from inference.model.model import Model
from inference.numerics.linear import add_to_diagonal, diagonal

# In conditional errors. A central difference is then wrong by some 1e-9 of the curvature, and a one-sided one
# by this share of the skewness.
STEP = 1e-4
# Forward and backward differences that part by more than this share have met a kink.
SMOOTH = 1e-2
# The asymmetry shows the noise, which may be this share of the curvature in the weakest direction.
ACCURACY = 1e-5


@np.errstate(all="ignore")
def hessians(
    gradients_at: Callable[[Floats, Indices], Floats], thetas: Floats, gradients: Floats, information: Floats
) -> Floats | None:
    """(size, size, members), by central differences; None at a kink or a wall, or if too noisy.

    `information` is the diagonal of the Fisher information. It, `thetas` and `gradients` are (size, members),
    and `gradients_at` is a function for `stepped`.
    """
    size = len(thetas)
    unit = np.fmin(information**-0.5, np.maximum(np.abs(thetas), 1.0))
    steps, sides = (thetas + STEP * unit) - thetas, []
    for wanted in (steps, -steps):
        after, taken = stepped(gradients_at, thetas, np.eye(size), wanted)
        if not np.array_equal(taken, wanted):
            return None
        sides.append((after - gradients[:, None]) / taken)
    forward, backward = sides
    found = (forward + backward) / 2
    scale = np.sqrt(np.maximum(information, np.abs(np.einsum("iib->ib", found))))
    # Parameters without effect are left out.
    weights = np.where((both := scale * scale[:, None]) > 0, 1 / both, 0.0)
    if not (np.abs(forward - backward) * weights <= SMOOTH).all():
        return None
    mean, noise = (found + found.swapaxes(0, 1)) / 2, np.abs(found - found.swapaxes(0, 1)) * weights
    add_to_diagonal(scaled := mean * weights, 1.0 * (scale == 0))
    least = np.abs(np.linalg.eigvalsh(np.moveaxis(scaled, -1, 0))).min(axis=1)
    return mean if (noise.max(axis=(0, 1)) < ACCURACY * least).all() else None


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
def one_sided_hessians(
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
