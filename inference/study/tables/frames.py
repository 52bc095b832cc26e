"""Tables from arrays: those in memory, and those that a binary file gives when asked."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from inference.study.tables.columns import Column, column_of
from inference.study.tables.options import ReadOptions
from inference.study.tables.refusals import MAX_CELLS, MAX_COLUMNS, check_limit, refusal
from inference.study.tables.table import Field, Table, counted


@dataclass(frozen=True)
class Stored:
    """An array whose shape is known before its values are read."""

    name: str
    shape: tuple[int, ...]
    read: Callable[[], Any]
    unit: str = ""

    @classmethod
    def of(cls, name: str, values: Any, unit: str = "") -> "Stored":
        return cls(name, values.shape, lambda: values, unit)


def table_of_arrays(arrays: Sequence[Stored], options: ReadOptions, form: str) -> Table:
    """A column for each array. One that is not of the commonest length is refused only if it is used."""
    check_limit(len(arrays), MAX_COLUMNS, "columns")
    lengths = Counter(array.shape[0] for array in arrays if array.shape)
    rows = lengths.most_common(1)[0][0] if lengths else 0
    if not rows:
        raise refusal("The table has no rows of data.", "Check that it was saved in full.")
    check_limit(rows, MAX_CELLS, "cells")
    fields = [Field(array.name, partial(_load, array, rows, options), array.unit) for array in arrays]
    return Table(fields, rows, [form])


def _load(array: Stored, rows: int, options: ReadOptions) -> Column:
    if array.shape[:1] != (rows,):
        size = counted(array.shape[0], "row") if array.shape else "a single value"
        raise refusal(
            f"It has {size}, but the table has {counted(rows, 'row')}.", "Give all the same length."
        )
    check_limit(math.prod(array.shape), MAX_CELLS, "cells")
    return column_of(array.read(), options)


def table_of_array(array: Stored, options: ReadOptions, form: str) -> Table:
    """A column for each field of a record array, or for each column of a matrix."""
    check_limit(math.prod(array.shape), MAX_CELLS, "cells")
    if len(array.shape) not in (1, 2):
        raise refusal(f"The array has {len(array.shape)} dimensions.", "A table has one or two.")
    check_limit(math.prod(array.shape[1:]), MAX_COLUMNS, "columns")
    values = array.read()
    if values.dtype.names:
        columns = [Stored.of(name, values[name]) for name in values.dtype.names]
    elif values.ndim == 1:
        columns = [Stored.of(array.name, values, array.unit)]
    else:
        columns = [Stored.of("", column) for column in values.T]
    if isinstance(options.header, list):
        if len(options.header) != len(columns):
            cause = f"`header` lists {len(options.header)} names, but the array has {len(columns)} columns."
            raise refusal(cause, "Name each.")
        columns = [Stored(name, c.shape, c.read) for name, c in zip(options.header, columns, strict=True)]
    table = table_of_arrays(columns, options, form)
    table.renamed = True
    return table


def arrays_of_frame(frame: Any) -> list[Stored]:
    """The columns of a pandas, Polars or Arrow table, a record array or a mapping."""
    if any(getattr(getattr(frame, "index", None), "names", [])):
        frame = frame.reset_index(drop=any(name in frame.columns for name in frame.index.names))
    if hasattr(frame, "items"):
        return [Stored.of(str(name), as_array(values)) for name, values in frame.items()]
    names = getattr(frame, "column_names", None) or getattr(frame, "columns", None) or frame.dtype.names
    return [Stored.of(name, as_array(frame[name])) for name in names]


def as_array(values: Any) -> Any:
    if isinstance(values, list | tuple):
        if all(type(value) is float for value in values):
            return np.array(values)
        # NumPy would make text of the numbers beside a label, and refuse lists of unequal length.
        return np.fromiter(values, object, len(values))
    array = np.asanyarray(values)
    if array.dtype == object and hasattr(values, "isna"):
        return np.where(values.isna(), np.array(None), array)
    return array
