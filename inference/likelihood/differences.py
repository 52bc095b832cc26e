"""Hessians from differences of the gradient, which for a large model are had sooner than a second program."""

from collections.abc import Callable

import numpy as np

from inference.arrays import Floats
from inference.numerics.linear import add_to_diagonal

# In conditional errors. Truncation and rounding then each leave some 1e-9 of the curvature.
STEP = 1e-4
# Forward and backward differences that part by more than this share have met a kink.
SMOOTH = 1e-2
# The asymmetry shows the noise, which may be this share of the curvature in the weakest direction.
ACCURACY = 1e-5


@np.errstate(all="ignore")
def hessians(
    gradients_at: Callable[[Floats], Floats], thetas: Floats, gradients: Floats, information: Floats
) -> Floats | None:
    """(size, size, members), by central differences; None at a kink or a wall, or if too noisy.

    `information` is the diagonal of the Fisher information. It, `thetas` and `gradients` are (size, members),
    and `gradients_at` takes and gives (size, points, members).
    """
    size = len(thetas)
    unit = np.fmin(information**-0.5, np.maximum(np.abs(thetas), 1.0))
    moves = np.eye(size)[..., None] * (steps := (thetas + STEP * unit) - thetas)
    forward, backward = (
        sign * (gradients_at(thetas[:, None] + sign * moves) - gradients[:, None]) / steps for sign in (1, -1)
    )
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
