"""Large text files in which each line is one whole row: these Arrow can parse in place, on all cores.

Numbers and repeated labels are converted as they are parsed. Their text is read again if it is needed.
"""

import mmap
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from inference.arrays import Flags, Floats, Indices
from inference.study.tables.grid import Grid
from inference.study.tables.layout import SAMPLE_ROWS, Layout
from inference.study.tables.options import ReadOptions
from inference.study.tables.refusals import MAX_BYTES, MAX_CELLS, check_limit, refusal
from inference.study.tables.separators import Separator, settle
from inference.study.tables.source import decode
from inference.study.tables.texts import Texts, per_cell

_HEAD_BYTES = 2**20
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]
_CODED = pa.dictionary(pa.int32(), pa.string())


def read_regular(path: Path, options: ReadOptions) -> tuple[Grid, Separator, Layout] | None:
    """The cells, or None for a file that must be read row by row."""
    if path.suffix.lower() == ".gz" or options.encoding or options.skip:
        return None
    if not _HEAD_BYTES < path.stat().st_size <= MAX_BYTES:
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        head = content[:_HEAD_BYTES].splitlines(keepends=True)[:-1]
        if len(head) < 2 * SAMPLE_ROWS or b"\0" in content[:_HEAD_BYTES]:
            return None
        separator, layout = settle(decode(b"".join(head), None), options)
        end = len(content) - 1000 + len(content[-1000:].rstrip(b"\r\n"))
    if separator.cell or layout.first_line > len(head) - SAMPLE_ROWS or len(layout.names) > layout.width:
        return None
    start = sum(map(len, head[: layout.first_line - 1]))
    body = _Body(path, start, end, separator.character, layout.width, head[-1][-1])
    try:
        columns = body.columns(sum(map(len, head[: layout.first_line + 2000])))
    except pa.ArrowInvalid:
        return None
    if not columns:
        return None
    return Grid(columns, np.arange(layout.first_line, layout.first_line + len(columns[0]))), separator, layout


class _Body:
    """The bytes below the header."""

    def __init__(self, path: Path, start: int, end: int, separator: str, width: int, line_end: int) -> None:
        self.path, self.start, self.end, self.separator = path, start, end, separator
        self.names = [str(place) for place in range(width)]
        self.line_end = line_end
        self.modified = path.stat().st_mtime_ns

    def columns(self, head_end: int) -> list[Texts] | None:
        self._check_size()
        head = self._parse(dict.fromkeys(self.names, pa.string()), head_end)
        heads = {name: Texts(head[name]) for name in self.names}
        try:
            parsed = self._parse({name: _likely_type(heads[name]) for name in self.names}, self.end)
        except pa.ArrowInvalid:
            parsed = self._parse(dict.fromkeys(self.names, pa.string()), self.end)
        if any(_has_quote_or_break(column) for column in parsed.columns):
            return None
        kinds = {pa.float64(): _Numbers, _CODED: _Labels}
        return [
            kinds[column.type](column, heads[name], partial(self._text, name))
            if column.type in kinds
            else Texts(column)
            for name, column in zip(self.names, parsed.columns, strict=True)
        ]

    def _text(self, name: str) -> pa.ChunkedArray:
        if self.path.stat().st_mtime_ns != self.modified:
            raise refusal("The file changed while it was in use.", "Load the study again.")
        return self._parse({name: pa.string()}, self.end)[name]

    def _parse(self, types: dict[str, pa.DataType], end: int) -> pa.Table:
        with pa.memory_map(str(self.path)) as file:
            return pyarrow.csv.read_csv(
                pa.BufferReader(file.read_buffer()[self.start : end]),
                pyarrow.csv.ReadOptions(column_names=self.names),
                pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=types, include_columns=list(types), null_values=_MISSING
                ),
            )

    def _check_size(self) -> None:
        """Each empty line becomes a whole row, so a small file can claim much memory."""
        if self.end * len(self.names) > MAX_CELLS:
            content = np.memmap(self.path, mode="r")
            blocks = np.array_split(np.asarray(content), self.end // _HEAD_BYTES + 1)
            lines = sum(np.count_nonzero(block == self.line_end) for block in blocks)
            check_limit(lines * len(self.names), MAX_CELLS, "cells")


def _likely_type(head: Texts) -> pa.DataType:
    if head.where(~head.among(word.lower() for word in _MISSING)).floats is not None:
        return pa.float64()
    return _CODED if 4 * len(head.distinct[0]) < len(head) else pa.string()


def _has_quote_or_break(column: pa.ChunkedArray) -> bool:
    if column.type == pa.float64():
        return False
    chunks = (chunk.dictionary if column.type == _CODED else chunk for chunk in column.chunks)
    contents = (chunk.buffers()[2].to_pybytes() for chunk in chunks)
    return any(letter in content for content in contents for letter in b'\n\r"')


class _Converted(Texts):
    def __init__(self, converted: pa.ChunkedArray, head: Texts, read: Callable[[], pa.ChunkedArray]) -> None:
        self._converted, self._head, self._read = converted, head, read

    @cached_property
    def cells(self) -> pa.ChunkedArray:
        return self._read()

    def __len__(self) -> int:
        return len(self._converted)

    def head(self, count: int) -> Texts:
        return self._head.head(count) if count <= len(self._head) else super().head(count)


class _Numbers(_Converted):
    @cached_property
    def floats(self) -> Floats:
        return per_cell(self._converted, _nulls_as_nan, np.float64)


def _nulls_as_nan(chunk: pa.Array) -> pa.Array:
    return chunk.fill_null(Texts.of(["nan"]).cells.cast(pa.float64())[0]) if chunk.null_count else chunk


class _Labels(_Converted):
    @cached_property
    def distinct(self) -> tuple[list[str], Indices]:
        coded = self._converted.unify_dictionaries()
        return coded.chunks[0].dictionary.to_pylist(), per_cell(coded, lambda chunk: chunk.indices, np.int32)

    def take(self, rows: Indices) -> Texts:
        labels, places = self.distinct
        return Texts.of(labels).take(places[rows])

    def _test(self, function: Callable[[pa.Array], pa.Array]) -> Flags:
        labels, places = self.distinct
        passed = Texts.of(labels)._test(function)
        return np.full(len(places), passed[0]) if passed.all() or not passed.any() else passed[places]
