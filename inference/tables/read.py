"""Reading a table or a matrix, in the format that the file's extension names."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from inference.arrays import Floats
from inference.errors import InvalidStudy, Problem, nearest
from inference.tables import binary
from inference.tables.columns import NumberColumn
from inference.tables.delimited import read_delimited
from inference.tables.frames import arrays_of_frame, table_of_arrays
from inference.tables.hdf5 import read_hdf5
from inference.tables.json_tables import read_json
from inference.tables.options import ReadOptions
from inference.tables.parquet import read_parquet
from inference.tables.refusals import MAX_CELLS, check_limit, reading, refusal
from inference.tables.sheets import read_sheet
from inference.tables.table import Table


@dataclass(frozen=True)
class Format:
    name: str
    read: Callable[[Path, ReadOptions], Table]
    suffixes: str
    # The keys that it takes, besides those on the spelling of cells.
    keys: str = ""
    gzipped: bool = False


_SPELLING_KEYS = {"decimal", "thousands", "dates", "date_format"}
_TEXT = Format("text", read_delimited, "", "separator encoding header skip comments totals ragged", True)
_FORMATS = [
    Format("a workbook", read_sheet, ".xlsx .xlsm", "sheet header skip totals"),
    Format("JSON", read_json, ".json .jsonl .ndjson", "group encoding header orient", True),
    Format("Parquet", read_parquet, ".parquet .pq"),
    Format("npy", binary.read_npy, ".npy", "header"),
    Format("npz", binary.read_npz, ".npz", "group header"),
    Format("HDF5", read_hdf5, ".h5 .hdf5 .hdf .he5", "group header"),
    Format("FITS", binary.read_fits, ".fits .fit .fts", "hdu header", True),
    Format("ROOT", binary.read_root, ".root", "tree"),
]


def read_table(path: Path | str, *, may_be_empty: bool = False, **keys: Any) -> Table:
    """The table in a file. The keys are those of `ReadOptions`."""
    table = _open(path, keys, may_be_empty)
    if table.transposable and all(map(str.isdigit, table.headers)):
        raise _unknown_orientation(table)
    return table


# A search may have found no events.
read_events = partial(read_table, may_be_empty=True)


def _with_rows(table: Table, may_be_empty: bool) -> Table:
    if not table.rows and not (may_be_empty and table.fields):
        raise refusal("The table has no rows of data.", "Check that it was saved in full.", table.header_line)
    return table


def _open(path: Path | str, keys: Mapping[str, Any], may_be_empty: bool = False) -> Table:
    options = ReadOptions(**keys)
    with reading(str(path)):
        format_ = _format_of(Path(path))
        _check_keys(options, format_)
        table = _with_rows(format_.read(Path(path), options), may_be_empty)
        if options.header is not None and table.lines is None and not table.renamed:
            raise refusal("`header` does not apply: this file names its own columns.", "Use `columns`.")
    table.file = str(path)
    return table


def table_from_frame(frame: Any, may_be_empty: bool = False) -> Table:
    """The table for a data frame, a record array or a mapping of names to arrays."""
    with reading(""):
        return _with_rows(
            table_of_arrays(arrays_of_frame(frame), ReadOptions(), "given with the study"), may_be_empty
        )


@dataclass
class MatrixFile:
    """The numbers in a file, less any names of rows and columns. They are counted before they are read."""

    table: Table

    @property
    def size(self) -> int:
        return self.table.size(self.table.headers)

    @property
    def nbytes(self) -> int:
        return 8 * self.size

    @cached_property
    def values(self) -> Floats:
        table = self.table
        with reading(table.file):
            check_limit(self.size, MAX_CELLS, "cells")
            whole = table.matrix() if table.matrix else None
        if whole is not None and whole.dtype.kind in "biuf":
            matrix = NumberColumn(whole).numbers()
        else:
            matrix = self._stacked()
        if np.isnan(matrix.min()):
            row, column = divmod(int(np.isnan(matrix).argmax()), matrix.shape[1])
            cause = f"The matrix has a missing value in column {column + 1}."
            raise InvalidStudy(table.problem(row, cause, "Write out every element, zeros included."))
        if table.transposable and not np.array_equal(matrix, matrix.T):
            raise _unknown_orientation(table)
        # Supernova covariances come as their size, and then one element a line.
        size = math.isqrt(len(matrix) - 1)
        if matrix.shape == (size**2 + 1, 1) and size > 1 and matrix[0, 0] == size:
            return matrix[1:].reshape(size, size)
        return matrix

    def _stacked(self) -> Floats:
        table = self.table
        headers = [header for header in table.headers if header not in table.row_names]
        unnamed_index = not table.fields[0].name and any(field.name for field in table.fields)
        if len(headers) > 1 and (unnamed_index or not table.is_numeric(headers[0])):
            headers = headers[1:]
        columns = [table.numbers(header) for header in headers]
        if len(columns) > 1 and any(column.ndim > 1 for column in columns):
            cause = f"The file holds several arrays: {', '.join(headers[:20])}."
            raise InvalidStudy(Problem(cause, "Choose one with `group`.", table.file))
        return np.column_stack(columns)


def open_matrix(path: Path | str, **keys: Any) -> MatrixFile:
    if _format_for(Path(path)).read in (read_delimited, read_sheet):
        keys["totals"] = keys.get("totals") or "keep"
    return MatrixFile(_open(path, keys))


def read_matrix(path: Path | str, **keys: Any) -> Floats:
    return open_matrix(path, **keys).values


def _unknown_orientation(table: Table) -> InvalidStudy:
    cause = "The outer keys of the JSON may name its columns or its rows."
    remedy = "Add `orient: columns`, as for pandas' plain `to_json()`, or `orient: index` for rows."
    return InvalidStudy(Problem(cause, remedy, table.file))


def _format_for(path: Path) -> Format:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    return next((format_ for format_ in _FORMATS if suffix in format_.suffixes.split()), _TEXT)


def _format_of(path: Path) -> Format:
    if not path.exists():
        beside = [entry.name for entry in path.parent.glob("*")]
        remedy = nearest(path.name, beside) or "Paths are relative to the study file."
        raise refusal("There is no such file.", remedy)
    if not path.is_file():
        raise refusal("This is not an ordinary file.", "Give the path of one data file.")
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers", ".pkl", ".pickle", ".zip", ".bz2", ".xz"):
        raise refusal(f"Files of type {path.suffix} are not read.", "Save the table as CSV, xlsx or Parquet.")
    format_ = _format_for(path)
    if path.suffix.lower() == ".gz" and not format_.gzipped:
        raise refusal(f"Gzipped {format_.name} is not read.", "Unpack it first.")
    return format_


def _check_keys(options: ReadOptions, format_: Format) -> None:
    for key in options.model_dump(exclude_none=True):
        if key not in _SPELLING_KEYS and key not in format_.keys.split():
            raise refusal(f"`{key}` does not apply: the file is read as {format_.name}.", "Remove the key.")
    if options.decimal and options.decimal == options.thousands:
        raise refusal("`decimal` and `thousands` are the same mark.", "Give only one of them.")
    if options.date_format and not options.dates:
        raise refusal("`date_format` needs `dates`.", "Add `dates: days` (or `seconds`, or `years`).")
