"""What a formula's text tells quadrature, from the keywords that `formula/integrals.py` adds to its call."""

from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Namespace, detached
from inference.distributions.quadrature.accuracy_warnings import ACCURACY_WARNINGS
from inference.distributions.quadrature.integrand import Integrand
from inference.errors import FormulaError

KEYWORDS = "located smooth nests wraps_last peaked steady steep fixed unit breaks summed"
# Cutting at each term of a sum costs the square of their number, so longer sums are only scanned.
MOST_SUMMED = 64
# The scan is trusted if, this share of the range to either side of each term, the sum bends by under BENT.
STEP, BENT = 1e-5, 1e-3


class Hints(NamedTuple):
    # Whether no peak can hide between the nodes of a piece.
    smooth: bool = False
    # Steps, kinks and peaks, on a last axis. As ends of pieces they move with the parameters, which keeps
    # the derivatives right.
    breaks: Array = None
    # Whether the formula holds integrals, and whether those hold no more.
    nests: bool = False
    wraps_last: bool = False
    # Whether it is a density that may fall steeply from the ends of its pieces.
    peaked: bool = False
    # Whether one fixed rule is to serve, as in a fused kernel.
    fixed: bool = False
    # The length about which that rule spaces its points in an endless piece.
    unit: Array = 1.0


def hints_of(integrand: Integrand, low: Array, high: Array, keywords: dict[str, Array]) -> Hints:
    xp, breaks, summed = integrand.xp, keywords.get("breaks"), keywords.get("summed")
    hints = Hints(
        "smooth" in keywords, breaks, *(key in keywords for key in ("nests", "wraps_last", "peaked", "fixed"))
    )
    if "unit" in keywords:
        hints = hints._replace(unit=detached(xp, xp.where(keywords["unit"] < np.inf, keywords["unit"], 1.0)))
    if summed is None:
        return hints
    if len(summed) <= MOST_SUMMED:
        return hints._replace(breaks=summed if breaks is None else break_points(xp, breaks, summed))
    if (
        xp is np
        and (accuracy_warnings := ACCURACY_WARNINGS.get()) is not None
        and is_sharp(integrand, summed, low, high)
    ):
        accuracy_warnings.append(
            f"An integral sums over more than {MOST_SUMMED} narrow lines or steps: split the sum."
        )
    return hints._replace(smooth=False)


def is_sharp(integrand: Integrand, points: Array, low: Array, high: Array) -> bool:
    first, last = np.min(np.minimum(low, high)), np.max(np.maximum(low, high))
    x = points[(points > first) & (points < last)].reshape(-1, *[1] * len(integrand.shape))
    step = STEP * (last - first if np.isfinite(last - first) else np.abs(x))
    before, middle, after = (integrand(x + side * step) for side in (-1, 0, 1))
    return bool(np.any(np.abs(before + after - 2 * middle) > BENT * np.abs(middle).max(axis=0, initial=0)))


def break_points(xp: Namespace, *points: Array) -> Array:
    """Sets of points, end to end along their last axis."""
    try:
        rows = np.broadcast_shapes(*(each.shape[:-1] for each in points))
    except ValueError:
        raise FormulaError("An integral compares its variable with vectors whose lengths differ.") from None
    return xp.concatenate([xp.broadcast_to(each, (*rows, each.shape[-1])) for each in points], axis=-1)
