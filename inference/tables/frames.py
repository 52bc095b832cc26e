"""Tables from arrays: those in memory, and those that a binary file gives when asked."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from inference.tables.columns import Column, column_of
from inference.tables.options import ReadOptions
from inference.tables.refusals import MAX_CELLS, MAX_COLUMNS, check_limit, refusal, uneven_rows
from inference.tables.table import Field, Table, counted
from inference.tables.texts import Texts

# Values read at a time: 8 MB of floats, which is small beside a large column.
BLOCK_CELLS = 2**20
_EXACT_IN_A_FLOAT = 2**53


@dataclass(frozen=True)
class Stored:
    """An array whose shape is known before its values are read."""

    name: str
    shape: tuple[int, ...]
    read: Callable[[], Any]
    unit: str = ""
    # The type of a record array.
    record: np.dtype[Any] | None = None

    @classmethod
    def of(cls, name: str, values: Any, unit: str = "") -> "Stored":
        return cls(name, values.shape, lambda: values, unit)


def gathered(blocks: Callable[[], Iterable[Any]], rows: int) -> Any:
    """Blocks of rows as one array. Numbers as wide as a float become floats here, which spares a copy."""
    values, missing, start = None, None, 0
    for block in blocks():
        is_wide = block.dtype.kind in "iuf" and block.itemsize == 8
        if is_wide and block.dtype.kind != "f" and np.any(abs(block) > _EXACT_IN_A_FLOAT):
            # As labels, these need every digit.
            return np.ma.concatenate(list(blocks()))  # type: ignore[no-untyped-call]
        if values is None:
            values = np.empty((rows, *block.shape[1:]), np.float64 if is_wide else block.dtype)
        if block.shape[1:] != values.shape[1:]:
            raise uneven_rows()
        span = slice(start, start := start + len(block))
        values[span] = np.ma.getdata(block)
        if np.ma.is_masked(block) and values.dtype.kind == "f":
            values[span][block.mask] = np.nan
        elif np.ma.is_masked(block):
            missing = np.zeros(values.shape, bool) if missing is None else missing
            missing[span] = block.mask
    if start != rows:
        raise refusal("Its stored values are damaged.", "Check that the file is whole.")
    return values if missing is None else np.ma.masked_array(values, missing)


def table_of_arrays(arrays: Sequence[Stored], options: ReadOptions, form: str) -> Table:
    """A column for each array. One that is not of the commonest length is refused only if it is used."""
    check_limit(len(arrays), MAX_COLUMNS, "columns")
    lengths = Counter(array.shape[0] for array in arrays if array.shape)
    rows = lengths.most_common(1)[0][0] if lengths else 0
    check_limit(rows, MAX_CELLS, "cells")
    fields = [
        Field(array.name, place, partial(_load, array, rows, options), array.unit, math.prod(array.shape[1:]))
        for place, array in enumerate(_masked(arrays))
    ]
    return Table(fields, rows, [form])


def _masked(arrays: Sequence[Stored]) -> list[Stored]:
    """Astropy saves the mask of a column `x` as a column `x.mask`."""

    def read(array: Stored, mask: Stored) -> Any:
        values, flags = array.read(), np.asarray(mask.read())
        if flags.dtype != bool:
            return values
        return np.ma.masked_array(values.tolist() if isinstance(values, Texts) else values, flags)

    by_name = {array.name: array for array in arrays}
    return [
        replace(array, read=partial(read, array, mask))
        if (mask := by_name.get(f"{array.name}.mask")) and mask.shape == array.shape
        else array
        for array in arrays
    ]


def _load(array: Stored, rows: int, options: ReadOptions) -> Column:
    if array.shape[:1] != (rows,):
        size = counted(array.shape[0], "row") if array.shape else "a single value"
        raise refusal(
            f"It has {size}, but the table has {counted(rows, 'row')}.", "Give all the same length."
        )
    check_limit(math.prod(array.shape), MAX_CELLS, "cells")
    return column_of(array.read() if rows else np.zeros(array.shape), options)


def table_of_array(array: Stored, options: ReadOptions, form: str) -> Table:
    """A column for each field of a record array, or for each column of a matrix."""
    check_limit(math.prod(array.shape), MAX_CELLS, "cells")
    if len(array.shape) not in (1, 2):
        raise refusal(f"The array has {len(array.shape)} dimensions.", "A table has one or two.")
    check_limit(math.prod(array.shape[1:]), MAX_COLUMNS, "columns")
    whole = cache(array.read)

    def part(key: Any) -> Any:
        return whole()[key]

    if (record := array.record) is not None:
        columns = [Stored(n, array.shape + record[n].shape, partial(part, n)) for n in record.names or ()]
        return table_of_columns(columns, options, form)
    if len(array.shape) == 1:
        return table_of_columns([array], options, form)
    columns = [Stored("", array.shape[:1], partial(part, np.s_[:, j])) for j in range(array.shape[1])]
    return replace(table_of_columns(columns, options, form), matrix=whole)


def table_of_columns(columns: Sequence[Stored], options: ReadOptions, form: str) -> Table:
    """The table for the columns of one array, which `header` may name."""
    if isinstance(options.header, list):
        if len(options.header) != len(columns):
            cause = f"`header` lists {len(options.header)} names, but the array has {len(columns)} columns."
            raise refusal(cause, "Name each.")
        columns = [replace(c, name=name) for name, c in zip(options.header, _masked(columns), strict=True)]
    return replace(table_of_arrays(columns, options, form), renamed=True)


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
        kinds = set(map(type, values))
        if kinds == {float} or (kinds == {int} and max(map(abs, values)) < _EXACT_IN_A_FLOAT):
            return np.array(values)
        # NumPy would make text of the numbers beside a label, and refuse lists of unequal length.
        return np.fromiter(values, object, len(values))
    array = np.array(values, subok=True)  # A copy, since its owner may change it.
    if array.dtype == object and hasattr(values, "isna"):
        return np.where(values.isna(), np.array(None), array)
    return array
