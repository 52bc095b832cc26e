"""The data of a study, with a record of where they came from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.formula.tree import Node


@dataclass(frozen=True)
class FileRecord:
    """How one entry of `data` was read from its file."""

    name: str
    # As written, from the study's folder; empty for a table given in the study itself.
    path: str
    sha256: str
    how: str
    # None for a file that is no table.
    rows: int | None = None
    kept: int | None = None
    # The number of rows left out, by reason.
    dropped: Mapping[str, int] = field(default_factory=dict)
    # The headers in use.
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class Data:
    # Everything that has a value, derived data too: read-only float64 arrays, or arrays of str for text.
    # A table's columns in use are here as `runs.x`; a histogram adds `n.edges` and the like.
    values: Mapping[str, NDArray[Any]]
    # The formulas of derived data; a histogram's is `histogram(mass, n.edges)`. Those that read
    # planned data have no value.
    formulas: Mapping[str, Node] = field(default_factory=dict)
    # Other spellings, as from `x` to `runs.x`.
    aliases: Mapping[str, str] = field(default_factory=dict)
    # Planned data, with the number of rows where it is given.
    planned: Mapping[str, int | None] = field(default_factory=dict)
    # The `where` of each table that has one, in terms of `runs.x`.
    filters: Mapping[str, Node] = field(default_factory=dict)
    files: tuple[FileRecord, ...] = ()
    # What a reader should know, such as how many values fell outside a histogram.
    notes: tuple[str, ...] = ()
    # The unit that a column's file gives it.
    units: Mapping[str, str] = field(default_factory=dict)
    # For columns, and data made from them: each row's place in its file, and its text there.
    places: Mapping[str, Callable[[int], str]] = field(default_factory=dict)
    written: Mapping[str, Callable[[], NDArray[np.str_]]] = field(default_factory=dict)
    # The observed names that `blind` hides, which count as planned; and those that hold expected values.
    hidden: frozenset[str] = frozenset()
    expected: frozenset[str] = frozenset()
    # The title that a histogram's file gives its axis, under `n.centres`.
    titles: Mapping[str, str] = field(default_factory=dict)
    # The order that `levels` gives the labels of a column.
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # The labels of observed categories. Their values are positions among these.
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Where those labels are numbers, the number of each, which is what formulas read.
    numbers: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    # Whether the size of some formula depends on a value, as that of `arange(n)` does.
    sets_sizes: bool = False

    def place(self, name: str, row: int) -> str:
        """Where the value at an index came from, for messages: "runs.csv, line 7", or "row 3" for index 2."""
        name = self.aliases.get(name, name)
        return self.places[name](row) if name in self.places else f"row {row + 1}"

    def spelling(self, name: str) -> str:
        """The shortest way to write a column."""
        return min([name, *(alias for alias, column in self.aliases.items() if column == name)], key=len)

    def labels(self, name: str) -> NDArray[np.str_]:
        """The text of each row, with numbers as they were written."""
        name = self.aliases.get(name, name)
        if name in self.written:
            return self.written[name]()
        values = self.values[name]
        return values if values.dtype.kind == "U" else np.char.mod("%.15g", values)
