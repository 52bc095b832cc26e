"""Correlations between estimates, as rows."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from inference.arrays import Floats
from inference.numerics.linear import lengths
from inference.records import Row

# Past this many quantities, correlations are given as a table only.
MOST_CORRELATED = 40


def correlations(spread: Floats) -> Floats:
    unit = spread / lengths(spread)[:, None]
    return np.asarray(np.maximum(np.minimum(unit @ unit.T, 1.0), -1.0))


def correlation_rows(
    names: Sequence[str], correlation: Floats, relative_error: float | None
) -> Iterator[Row]:
    for i, j in combinations(range(len(names) if len(names) <= MOST_CORRELATED else 0), 2):
        value = correlation[i, j]
        error = None if relative_error is None else math.sqrt(2) * relative_error * (1 - value**2)
        yield Row("correlation", value, f"{names[i]},{names[j]}", error)
