"""From the cells below a header to a table: which rows are data, and what was left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from inference.arrays import Flags, Indices
from inference.tables.cells import SPREADSHEET_ERRORS, is_number
from inference.tables.columns import TextColumn
from inference.tables.frames import Stored, table_of_arrays
from inference.tables.layout import TextLayout, is_rule
from inference.tables.numbers import MARK_NAMES, Notation, groupings_shown, marks_shown
from inference.tables.options import ReadOptions
from inference.tables.refusals import excerpt, refusal
from inference.tables.table import Field, Table, counted
from inference.tables.texts import Texts
from inference.tables.totals import totals_rows


@dataclass(frozen=True)
class Grid:
    columns: list[Texts]
    lines: Indices | range

    def lines_at(self, rows: Flags) -> Indices:
        if isinstance(self.lines, range):
            return self.lines.start + np.flatnonzero(rows)
        return self.lines[rows]

    def without(self, rows: Flags) -> "Grid":
        if not rows.any():
            return self
        return Grid([column.where(~rows) for column in self.columns], self.lines_at(~rows))

    def cells(self, row: int) -> list[str]:
        return [column[row].strip() for column in self.columns]


def table_of_grid(
    grid: Grid, layout: TextLayout, options: ReadOptions, form: str, separator: str = ""
) -> Table:
    """`form` describes the file, and `separator` is empty for a sheet."""
    comments, empty = _rows_without_data(grid, layout, options, has_comments=bool(separator))
    left_out = {"comments": grid.lines_at(comments), "`skip`": np.array(sorted(options.skip or []))}
    grid = grid.without(comments | empty)
    header_line = layout.header.line if layout.header else None
    if not len(grid.lines):
        empty_columns = table_of_arrays(
            [Stored.of(name, np.zeros(0)) for name in layout.names], options, form
        )
        return Table(empty_columns.fields, 0, [form], grid.lines, header_line)
    _check_named(grid, layout)
    notation = _notation(grid, layout, options, separator)
    if options.totals != "keep":
        totals = totals_rows(grid.columns, notation)
        if totals.any() and options.totals is None:
            row = int(totals.argmax())
            raise refusal(
                f"The row `{excerpt(' '.join(filter(None, grid.cells(row))))}` looks like totals, not data.",
                "Add `totals: drop` to leave it out, or `totals: keep` if it is data.",
                int(grid.lines[row]),
            )
        left_out["totals"], grid = grid.lines_at(totals), grid.without(totals)
    reading = [form, *_describe(layout, notation)]
    reading += [f"{_listed(lines)} left out ({why})" for why, lines in left_out.items() if len(lines)]
    return Table(
        _fields(grid, layout, notation, separator), len(grid.lines), reading, grid.lines, header_line
    )


def _rows_without_data(
    grid: Grid, layout: TextLayout, options: ReadOptions, has_comments: bool
) -> tuple[Flags, Flags]:
    """The comments, and the rows that are empty or only a line drawn across the table."""
    comments, empty = np.zeros((2, len(grid.lines)), bool)
    first, *others = grid.columns
    odd = ~first.starts_plainly() if first.floats is None else np.isnan(first.floats)
    for column in others if first.floats is not None else []:
        if odd.any() and column.floats is not None:
            odd &= np.isnan(column.floats)
    if odd.any():
        rows = grid.without(~odd)
        empty[odd] = _empty_rows(rows)
        if has_comments and options.comments is not False:
            comments[odd] = _comment_rows(rows, layout, options, alone=bool(odd.all()))
    return comments, empty


def _empty_rows(grid: Grid) -> Flags:
    empty = np.ones(len(grid.lines), bool)
    drawn = np.zeros_like(empty)
    for column in grid.columns:
        if empty.any():
            cells = column.where(empty)
            drawn[empty] = cells.matches(r"\s*(:?---|===|```).*")
            empty[empty] = ~cells.filled()
    for row in np.flatnonzero(drawn).tolist():
        empty[row] = is_rule(grid.cells(row))
    return empty


def _comment_rows(grid: Grid, layout: TextLayout, options: ReadOptions, alone: bool) -> Flags:
    """`alone` says that the table has no other rows than these."""
    first = grid.columns[0].stripped()
    marked = first.starts_with("#") & ~first.among(SPREADSHEET_ERRORS)
    if options.comments:
        return marked
    bare = first.among(["#"])
    if alone and not (first.filled() & ~marked).any():
        return bare  # Every label starts with the sign.
    if 0 not in layout.numeric:
        for row in np.flatnonzero(marked & ~bare).tolist():
            cells = grid.cells(row)
            if any(map(is_number, cells)) or not (layout.numeric or cells[0].startswith("# ")):
                raise refusal(
                    f"`{excerpt(cells[0])}` may be a label, or the start of a comment.",
                    "Add `comments: false` if such rows are data, or `comments: true` to leave them out.",
                    int(grid.lines[row]),
                )
    return marked


def _check_named(grid: Grid, layout: TextLayout) -> None:
    """Cells past the header's end mean that the names may sit over the wrong columns."""
    for column in grid.columns[len(layout.names) :] if layout.names else []:
        cells = column.stripped()
        filled = cells.filled() & ~cells.starts_with("#")
        if filled.any():
            row = int(filled.argmax())
            raise refusal(
                f"The row has more cells than the header's {counted(len(layout.names), 'name')}: "
                f"`{excerpt(cells[row])}` is left over.",
                "Quote cells that hold the separator, such as numbers with decimal commas, "
                "or name every column with `header: [a, b, …]`.",
                int(grid.lines[row]),
            )


def _notation(grid: Grid, layout: TextLayout, options: ReadOptions, separator: str) -> Notation:
    cells = (cell for place in layout.numeric[:100] for cell in grid.columns[place].head(200).tolist())
    sample = Texts.of(cells).stripped()
    return Notation(options, marks_shown(sample), groupings_shown(sample), semicolons=separator == ";")


def _fields(grid: Grid, layout: TextLayout, notation: Notation, separator: str) -> list[Field]:
    places = range(len(grid.columns))
    names = layout.names + [""] * len(places)
    units = layout.units.at(places) if layout.units else [""] * len(places)
    used = [
        place
        for place, column in enumerate(grid.columns)
        if names[place] or column.head(1).filled().any() or column.filled().any()
    ]
    # Bars at both ends of each line are the table's frame.
    frame = int(separator == "|" and places[0] not in used and places[-1] not in used)
    return [
        Field(names[i], i - frame, partial(TextColumn, grid.columns[i], notation), units[i].strip("()[]-"))
        for i in used
    ]


def _describe(layout: TextLayout, notation: Notation) -> list[str]:
    marks = notation.stated_decimal or sorted(notation.marks_seen, reverse=True) or "."
    phrases = ["decimal " + " and ".join(MARK_NAMES[mark] for mark in marks)]
    top = layout.header.line if layout.header else layout.first_line
    phrases.append(f"header on line {top}" if layout.header else "no header")
    if layout.units:
        phrases.append(f"units on line {layout.units.line}")
    if top > 1:
        phrases.append(f"{counted(top - 1, 'line')} above it skipped")
    return phrases


def _listed(lines: Sequence[int] | Indices) -> str:
    more = f" and {len(lines) - 5:,} more" if len(lines) > 5 else ""
    return f"line{'s' * (len(lines) > 1)} {', '.join(map(str, lines[:5]))}{more}"
