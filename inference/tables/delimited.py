"""Delimited and whitespace-separated text, parsed by Arrow once its layout is settled."""

import io
import re
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from inference.arrays import Indices
from inference.errors import InvalidStudy
from inference.tables.cells import is_commented, is_number
from inference.tables.grid import Grid, table_of_grid
from inference.tables.layout import TextLayout, is_rule
from inference.tables.options import ReadOptions
from inference.tables.refusals import MAX_CELLS, MAX_COLUMNS, MAX_LINE_BYTES, check_limit, excerpt, refusal
from inference.tables.regular import read_regular
from inference.tables.separators import WHITESPACE, Separator, lines_of, settle
from inference.tables.source import read_text
from inference.tables.table import Table, counted
from inference.tables.texts import Texts


def read_delimited(path: Path, options: ReadOptions) -> Table:
    if regular := read_regular(path, options):
        grid, separator, layout = regular
    else:
        body, separator, layout = _prepare(read_text(path, options.encoding), options)
        grid = _parse(body, separator, layout, options)
    return table_of_grid(grid, layout, options, separator.name, separator.character)


def _prepare(text: str, options: ReadOptions) -> tuple[bytes, Separator, TextLayout]:
    """The rows below the header, with one character between their cells."""
    if text.count("\0", 0, 1000) > 2 and "\N{REPLACEMENT CHARACTER}" in text[:1000]:
        raise refusal("The file is not text.", "Give it the extension of its format, such as .xlsx or .gz.")
    if options.skip:
        text = _without_lines(text, options.skip)
    separator, layout = settle(text, options)
    start = sum(len(line) + 1 for line in islice(lines_of(text), layout.first_line - 1))
    text = text[start:]
    if separator.cell:
        plain = separator is WHITESPACE and '"' not in text and text.isascii()
        delimited = io.StringIO()
        for line in lines_of(text):
            delimited.write(
                (separator.character.join(line.split()) if plain else separator.delimit(line)) + "\n"
            )
        text = delimited.getvalue()
    elif separator.pads_quotes(text):
        # Arrow sees a quote only at the very start of a cell.
        edge = rf"(?<![^\n{re.escape(separator.character)}])"
        text = re.sub(rf'{edge} *+("(?:[^"]|"")*+")', r"\1", text)
    return text.encode(), separator, layout


def _without_lines(text: str, numbers: list[int]) -> str:
    lines = text.split("\n", min(max(numbers), len(text)))
    for number in numbers:
        if number > len(lines):
            raise refusal(f"`skip` names line {number}, which is past the end.", "Lines count from 1.")
        lines[number - 1] = ""
    return "\n".join(lines)


@dataclass
class _OddRows:
    """Takes the rows that Arrow finds too short or too long, and mends those that are not in doubt."""

    separator: Separator
    layout: TextLayout
    options: ReadOptions
    width: int
    # By each row's place in the file: its cells, and the line breaks within them.
    mended: dict[int, tuple[list[str], int]] = field(default_factory=dict)
    ragged: str | None = None

    def __call__(self, row: pyarrow.csv.InvalidRow) -> str:
        cells = self._mend(row.text)
        if cells is None:
            self.ragged = row.text
            return "error"
        self.mended[row.number - 1] = (cells + [""] * self.width)[: self.width], row.text.count("\n")
        return "skip"

    def _mend(self, text: str) -> list[str] | None:
        cells = self.separator.split(text) if len(text) < 100_000 else text.split(self.separator.character)
        if not any(cells) or is_rule(cells) or cells == ["\x1a"]:
            return []
        if is_commented(cells[0]) and self.options.comments is not False and "\n" not in text:
            return ["#"]
        named = max((place + 1 for place, name in enumerate(self.layout.names) if name), default=self.width)
        if len(cells) < named:
            return cells if self.options.ragged else None
        extra = cells[named:]
        if extra and is_commented(extra[0]) and self.options.comments is not False:
            return cells[:named]
        # A stray separator pushes a number into a last column that is mostly empty.
        pushed = (
            len(cells) > self.width and is_number(cells[named - 1]) and named - 1 not in self.layout.numeric
        )
        return None if any(extra) or pushed else cells

    def refusal(self, body: bytes) -> InvalidStudy:
        text = self.ragged or ""
        offset = (b"\n" + body + b"\n").find(f"\n{text}\n".encode())
        offset = offset if offset >= 0 else body.find(text.encode())
        line = self.layout.first_line + body.count(b"\n", 0, offset)
        if "\n" in text.strip():
            return _open_quote(line)
        cells = text.count(self.separator.character) + 1
        expected = len(self.layout.names) or self.width
        remedy = (
            "If its last cells are missing, add `ragged: pad`"
            if cells < expected
            else "Quote a cell that holds the separator, or give the right `separator`"
        )
        return refusal(
            f"The row `{excerpt(text.replace(chr(0x1F), ' '))}` has {counted(cells, 'cell')}, "
            f"but the table has {counted(expected, 'column')}.",
            f"{remedy}. If it is not data, add `skip: [{line}]`.",
            line,
        )


def _parse(body: bytes, separator: Separator, layout: TextLayout, options: ReadOptions) -> Grid:
    width = max(layout.width, len(layout.names))
    check_limit(width, MAX_COLUMNS, "columns")
    if len(body) * width > MAX_CELLS:
        check_limit(body.count(b"\n") * width, MAX_CELLS, "cells")
    names = [str(place) for place in range(width)]
    odd = _OddRows(separator, layout, options, width)
    try:
        parsed = pyarrow.csv.read_csv(
            pa.BufferReader(body or b"\n"),
            # Only a single thread numbers the odd rows.
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=MAX_LINE_BYTES),
            pyarrow.csv.ParseOptions(
                delimiter=separator.character,
                newlines_in_values=b'"' in body,
                ignore_empty_lines=False,
                invalid_row_handler=odd,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
        )
    except pa.ArrowInvalid:
        if odd.ragged is not None:
            raise odd.refusal(body) from None
        raise refusal(
            f"A row is longer than the limit of {MAX_LINE_BYTES:,} bytes.", "Look for a quote left open."
        ) from None
    columns = [Texts(column) for column in parsed.columns]
    if odd.mended:
        places = np.fromiter(odd.mended, np.intp)
        regular = np.delete(np.arange(parsed.num_rows + len(places)), places)
        order = np.argsort(np.concatenate([regular, places]), kind="stable")
        mended = zip(*(cells for cells, _ in odd.mended.values()), strict=True)
        columns = [
            (column + Texts.of(cells)).take(order) for column, cells in zip(columns, mended, strict=True)
        ]
    lines = layout.first_line + np.arange(len(columns[0]))
    if b'"' in body and body.count(b"\n", 0, -1) >= len(lines):
        lines = _allow_for_line_breaks(lines, columns, separator)
    return Grid(columns, lines)


def _allow_for_line_breaks(lines: Indices, columns: list[Texts], separator: Separator) -> Indices:
    breaks = np.array([column.count("\n") for column in columns])
    lines += np.cumsum(breaks.sum(axis=0)) - breaks.sum(axis=0)
    for row, place in np.argwhere(breaks.T):
        text = columns[place][row]
        pieces = re.split(f"[\n{re.escape(separator.character)}]", text.partition("\n")[2])
        inner_lines = sum(bool(line.strip()) for line in text.split("\n")[1:])
        # A stray quote swallows whole rows, which a note of several lines does not resemble.
        if text.count(separator.character) >= inner_lines * (len(columns) - 1) and any(
            is_number(piece.strip()) for piece in pieces
        ):
            raise _open_quote(int(lines[row]))
    return lines


def _open_quote(line: int) -> InvalidStudy:
    return refusal("A quote opens here and takes in the rows below.", "Close it or remove it.", line)
