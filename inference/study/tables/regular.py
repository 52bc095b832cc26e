"""Large text files in which each line is one whole row: these Arrow can parse in place, on all cores."""

import mmap
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from inference.study.tables.grid import Grid
from inference.study.tables.layout import SAMPLE_ROWS, Layout
from inference.study.tables.options import ReadOptions
from inference.study.tables.refusals import MAX_BYTES, MAX_CELLS, check_limit
from inference.study.tables.separators import Separator, settle
from inference.study.tables.source import decode
from inference.study.tables.texts import Texts

_HEAD_BYTES = 2**20


def read_regular(path: Path, options: ReadOptions) -> tuple[Grid, Separator, Layout] | None:
    """The cells, or None for a file that must be read row by row."""
    if path.suffix.lower() == ".gz":
        return None
    if options.encoding or options.skip or not _HEAD_BYTES < path.stat().st_size <= MAX_BYTES:
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        head = content[:_HEAD_BYTES].splitlines(keepends=True)[:-1]
        if len(head) < 2 * SAMPLE_ROWS or b"\0" in content[:_HEAD_BYTES]:
            return None
        separator, layout = settle(decode(b"".join(head), None), options)
        start = sum(map(len, head[: layout.first_line - 1]))
        quoted = content.find(b'"', start) >= 0
    if separator.cell or layout.first_line > len(head) - SAMPLE_ROWS or len(layout.names) > layout.width:
        return None
    names = [str(place) for place in range(layout.width)]
    with pa.memory_map(str(path)) as source:
        body = source.read_buffer().slice(start)
        if body.size * layout.width > MAX_CELLS:
            check_limit(_count_lines(body) * layout.width, MAX_CELLS, "cells")
        try:
            parsed = pyarrow.csv.read_csv(
                pa.BufferReader(body),
                pyarrow.csv.ReadOptions(column_names=names),
                pyarrow.csv.ParseOptions(
                    delimiter=separator.character, newlines_in_values=quoted, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
    columns = [Texts(column) for column in parsed.columns]
    if quoted and any(column.holds(b'\n\r"') for column in columns):
        return None
    return Grid(columns, np.arange(layout.first_line, layout.first_line + parsed.num_rows)), separator, layout


def _count_lines(body: pa.Buffer) -> int:
    content = np.frombuffer(body, np.uint8)
    blocks = (content[start : start + _HEAD_BYTES] for start in range(0, len(content), _HEAD_BYTES))
    return sum(max(np.count_nonzero(block == end) for end in b"\n\r") for block in blocks)
