"""A short multistart for tame models: the best of some random points are fitted together, for a few steps."""

from typing import Any

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.model.model import Model
from inference.model.structure import saturates

# A tame model needs no more than this many candidates and fits from the best of them, if those agree.
FIRST_LOOK, RACING, RACE_STEPS = 192, 16, 25
# In log likelihood: maxima this close are the same, and those this far below the best are forgotten.
AGREEMENT, FORGOTTEN = 1e-3, 15.0
RACE_TOLERANCE = AGREEMENT / 10


def starters(values: Floats) -> Indices:
    """(…, RACING): the places of the best candidates, from their NLLs along the last axis."""
    return np.argsort(values, kind="stable")[..., :RACING]


def race_manner(model: Model) -> dict[str, Any]:
    """The race ends once the share `quorum` has converged: later, if a slow step-like fit could win."""
    return {"quorum": 0.6} if saturates(model) else {"quorum": 5 / RACING, "hasty": True}


@np.errstate(invalid="ignore")
def winners(values: Floats, converged: Flags) -> tuple[Indices, Flags]:
    """Of fits (…, RACING): the first to reach the best maximum, and whether at least four reach it and none
    a rival. If not, the full search is called for.
    """
    behind = values - values.min(axis=-1, keepdims=True)
    agree = converged & (behind < AGREEMENT)
    # Past the six best starts, one that ends far behind has most likely stopped on a plateau.
    counted = converged & ((behind < FORGOTTEN) | (np.arange(RACING) < 6))
    return agree.argmax(axis=-1), (agree == counted).all(axis=-1) & (agree.sum(axis=-1) >= 4)


def is_level(bends: Floats, thetas: Floats) -> Flags:
    """Whether each element has no effect at theta, by the diagonal of the curvature there."""
    return np.asarray(~(bends * thetas**2 > 1e-12) & (thetas != 0))
