"""Hessians from differences of the gradient, which for a large model are had sooner than a second program."""

from collections.abc import Callable

import numpy as np

from inference.arrays import Floats

# In conditional errors. Truncation and rounding then each leave some 1e-9 of the curvature.
STEP = 1e-4
# Forward and backward differences that part by more than this share have met a kink.
SMOOTH = 1e-2


@np.errstate(all="ignore")
def hessians(
    gradients_at: Callable[[Floats], Floats], thetas: Floats, gradients: Floats, information: Floats
) -> Floats | None:
    """(size, size, members), by central differences; None if any member lies at a kink or a wall.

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
    is_smooth = (np.abs(forward - backward) <= SMOOTH * (both := scale * scale[:, None])) | (both == 0)
    return (found + found.swapaxes(0, 1)) / 2 if is_smooth.all() and np.isfinite(found).all() else None
