"""The labels of a column as the levels of a factor: their order, and each row's position among them."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from inference.arrays import Floats
from inference.study.data.data import Data


def level_of(label: str) -> str:
    """A whole number is one level, whether it is written `2` or `2.0`."""
    return whole[1] if (whole := re.fullmatch(r"(-?[0-9]+)\.0*", label)) else label


def in_order(labels: Iterable[str], declared: Sequence[str] = ()) -> tuple[str, ...]:
    """The distinct labels as `levels` lists them, or else sorted, so that the rows' order does not matter."""
    distinct = [str(label) for label in dict.fromkeys(labels)]
    if declared:
        return tuple(sorted(distinct, key=lambda label: (declared.index(level_of(label)), label)))
    try:
        return tuple(sorted(distinct, key=lambda label: (float(label), label)))
    except ValueError:
        return tuple(sorted(distinct))


def codes_of(labels: NDArray[np.str_], levels: Sequence[str]) -> NDArray[np.intp]:
    """Each row's position among the levels, or -1."""
    distinct, inverse = np.unique(labels, return_inverse=True)
    positions = {level: i for i, level in enumerate(levels)}
    return np.array([positions.get(level_of(label), -1) for label in distinct.tolist()], np.intp)[inverse]


def levels_in(labels: NDArray[np.str_], declared: Sequence[str] = ()) -> tuple[str, ...]:
    return in_order(map(level_of, set(labels.ravel().tolist())), declared)


def numbers_of(levels: Sequence[str], codes: Floats, values: Floats) -> tuple[float, ...]:
    """The number of each level: as its rows were read, or else as it is written. NaN if it has none."""
    present, rows = np.unique(codes, return_index=True)
    found = dict(zip(present.tolist(), values[rows].tolist(), strict=True))
    for code, level in enumerate(levels):
        with suppress(ValueError):
            found.setdefault(code, float(level))
    return tuple(found.get(code, np.nan) for code in range(len(levels)))


def level_codes(data: Data, columns: Sequence[str]) -> tuple[tuple[tuple[str, ...], ...], Floats]:
    """The combinations of some columns' levels that occur, in order, and each row's position among them."""
    labels = [data.labels(column) for column in columns]
    levels = [
        levels_in(own, data.levels.get(column, ())) for column, own in zip(columns, labels, strict=True)
    ]
    found, codes = np.unique(np.transpose(list(map(codes_of, labels, levels))), axis=0, return_inverse=True)
    combined = tuple(tuple(own[i] for own, i in zip(levels, row, strict=True)) for row in found.tolist())
    return combined, codes.ravel().astype(float)
