"""Large text files in which each line is one whole row: these are parsed in blocks, on all cores."""

import mmap
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from inference.tables.converted import LabelTexts, NumberTexts
from inference.tables.grid import Grid
from inference.tables.layout import SAMPLE_ROWS, TextLayout
from inference.tables.options import ReadOptions
from inference.tables.refusals import MAX_BYTES, MAX_CELLS, check_limit, refusal
from inference.tables.separators import Separator, settle
from inference.tables.source import decode
from inference.tables.texts import Texts

_BLOCK_BYTES = 2**20
_HEAD_ROWS = 1000
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]
_CODED = pa.dictionary(pa.int32(), pa.string())
_NAN = Texts.of(["nan"]).cells.cast(pa.float64())[0]


def read_regular(path: Path, options: ReadOptions) -> tuple[Grid, Separator, TextLayout] | None:
    """The cells, or None for a file that must be read row by row."""
    if path.suffix.lower() == ".gz" or options.encoding or options.skip:
        return None
    if not _BLOCK_BYTES < path.stat().st_size <= MAX_BYTES:
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        head = content[:_BLOCK_BYTES].splitlines(keepends=True)[:-1]
        if len(head) < SAMPLE_ROWS or head[-1].endswith(b"\r") or b"\0" in content[:_BLOCK_BYTES]:
            return None
        separator, layout = settle(decode(b"".join(head), None), options)
        if separator.cell or layout.first_line > len(head) // 2 or len(layout.names) > layout.width:
            return None
        start = sum(map(len, head[: layout.first_line - 1]))
        edges = [start, start + sum(map(len, head[layout.first_line - 1 :][:_HEAD_ROWS]))]
        end = len(content) - 1000 + len(content[-1000:].rstrip(b"\r\n"))
        while edges[-1] < end:
            edges.append(content.find(b"\n", edges[-1] + _BLOCK_BYTES, end) + 1 or end)
    try:
        columns = _Blocks(path, edges, separator.character, layout.width).columns()
    except pa.ArrowInvalid:
        return None
    lines = range(layout.first_line, layout.first_line + len(columns[0]))
    return Grid(columns, lines), separator, layout


class _Blocks:
    """The lines below the header. Any that is not a plain row raises ArrowInvalid."""

    def __init__(self, path: Path, edges: list[int], separator: str, width: int) -> None:
        self.path, self.modified = path, path.stat().st_mtime_ns
        self.spans = list(pairwise(edges))
        self.separator = separator
        self.names = [str(place) for place in range(width)]
        self.first_rows = np.cumsum([0, *self._map(_count_lines, self.spans)])
        check_limit(int(self.first_rows[-1]) * width, MAX_CELLS, "cells")

    def columns(self) -> list[Texts]:
        as_text = dict.fromkeys(self.names, pa.string())
        (head,) = self._map(lambda _, block: self._parse(block, as_text), self.spans[:1])
        heads = {name: Texts(head[name]) for name in self.names}
        types = {name: _likely_type(heads[name]) for name in self.names}
        try:
            columns = self._read(types)
        except pa.ArrowInvalid:
            columns, types = self._read(as_text), as_text
        kinds = {pa.float64(): NumberTexts, _CODED: LabelTexts}
        return [
            kinds[types[name]](column, heads[name], partial(self._text, name))
            if types[name] in kinds
            else Texts(column)
            for name, column in columns.items()
        ]

    def _text(self, name: str) -> pa.ChunkedArray:
        return self._read({name: pa.string()})[name]

    def _read(self, types: dict[str, pa.DataType]) -> dict[str, Any]:
        """Numbers go straight into one NumPy array a column, and the rest stay Arrow's chunks."""
        numbers = {name: np.empty(self.first_rows[-1]) for name in types if types[name] == pa.float64()}

        def read_block(place: int, block: pa.Buffer) -> pa.Table:
            parsed = self._parse(block, types)
            first, end = self.first_rows[place : place + 2]
            rest = parsed.drop_columns(list(numbers))
            if parsed.num_rows != end - first or any(map(_has_quote_or_break, rest.columns)):
                raise pa.ArrowInvalid("A line is not one row.")
            for name, values in numbers.items():
                (chunk,) = parsed[name].chunks
                values[first:end] = np.from_dlpack(chunk.fill_null(_NAN) if chunk.null_count else chunk)
            return rest

        rest = pa.concat_tables(self._map(read_block, self.spans))
        return {name: numbers[name] if name in numbers else rest[name] for name in types}

    def _parse(self, block: pa.Buffer, types: dict[str, pa.DataType]) -> pa.Table:
        return pyarrow.csv.read_csv(
            pa.BufferReader(block),
            pyarrow.csv.ReadOptions(column_names=self.names, use_threads=False, block_size=block.size + 1),
            pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=_MISSING),
        )

    def _map(self, function: Callable[[int, pa.Buffer], Any], spans: list[tuple[int, int]]) -> list[Any]:
        if self.path.stat().st_mtime_ns != self.modified:
            raise refusal("The file changed while it was in use.", "Load the study again.")
        with pa.memory_map(str(self.path)) as file, ThreadPoolExecutor(pa.cpu_count()) as threads:
            content = file.read_buffer()
            return list(
                threads.map(function, range(len(spans)), (content[start:end] for start, end in spans))
            )


def _count_lines(_: int, block: pa.Buffer) -> int:
    return 1 + int(np.count_nonzero(np.frombuffer(block, np.uint8)[:-1] == ord("\n")))


def _likely_type(head: Texts) -> pa.DataType:
    if head.where(~head.among(word.lower() for word in _MISSING)).floats is not None:
        return pa.float64()
    return _CODED if 4 * len(head.distinct[0]) < len(head) else pa.string()


def _has_quote_or_break(column: pa.ChunkedArray) -> bool:
    chunks = (chunk.dictionary if column.type == _CODED else chunk for chunk in column.chunks)
    contents = (chunk.buffers()[2].to_pybytes() for chunk in chunks)
    return any(letter in content for content in contents for letter in b'\n\r"')
