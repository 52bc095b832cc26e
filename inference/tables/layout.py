"""Where the header, the units and the data lie among the first rows of a text file or a sheet.

The last of those rows show which columns hold numbers. The header is the nearest row above the
data that has words in those columns, and every row below it is data, however spoilt.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from inference.tables.cells import is_commented, is_figure, is_missing, is_number, is_word
from inference.tables.names import is_unit
from inference.tables.options import ReadOptions
from inference.tables.refusals import refusal

SAMPLE_ROWS = 400
_RULE = re.compile(r"(?=.*[-=_]{4})[-=+:|_ ]+|:?---:?|```\w*")


@dataclass(frozen=True)
class TextRow:
    line: int
    cells: list[str]
    # A quoted cell can hold line breaks.
    last_line: int
    quoted: bool = False

    def at(self, columns: Sequence[int]) -> list[str]:
        return [self.cells[column] if column < len(self.cells) else "" for column in columns]

    @property
    def extent(self) -> int:
        """The number of cells, less the empty ones at the end."""
        return max((place + 1 for place, cell in enumerate(self.cells) if cell), default=0)


@dataclass(frozen=True)
class TextLayout:
    first_line: int
    # The cells in a usual row, and the columns in which those are numbers.
    width: int
    numeric: list[int]
    header: TextRow | None = None
    units: TextRow | None = None
    names: list[str] = field(default_factory=list)


def is_rule(cells: Sequence[str]) -> bool:
    """Whether a row is only a line drawn across the table."""
    drawn = [cell for cell in cells if cell]
    # One cell of three dashes is a missing value.
    return drawn not in ([], ["---"]) and all(_RULE.fullmatch(cell) for cell in drawn)


def find_layout(rows: Sequence[TextRow], options: ReadOptions, *, spaced: bool = False) -> TextLayout:
    """`spaced` says that spaces part the cells, so that any sentence looks like a row."""
    rows = [row for row in rows if any(row.cells) and not is_rule(row.cells)]
    if not rows:
        raise refusal("The file is empty.", "Check that it was saved in full.")
    stated = options.header if type(options.header) is int else 0
    data = _without_comments([row for row in rows if row.line > stated] or rows, options)
    width, numeric = _profile(data)
    layout = TextLayout(data[0].line, width, numeric)
    if stated:
        header = next((_as_header(row, layout, spaced) for row in rows if row.line == stated), None)
        if header is None:
            raise refusal(f"`header: {stated}` names a line with no names on it.", "Lines count from 1.")
    else:
        header = None if options.header is False else _find_header(rows, data, layout, spaced, options)
    if header:
        layout = _below(header, rows, layout, spaced)
    elif options.header is not False:
        layout = replace(
            layout, first_line=next((r for r in data if not _is_title(r, data, layout)), data[0]).line
        )
    return _renamed(layout, data, options.header) if isinstance(options.header, list) else layout


def _without_comments(rows: list[TextRow], options: ReadOptions) -> list[TextRow]:
    plain = [row for row in rows if not is_commented(row.cells[0])]
    if options.comments is False:
        return rows
    if options.comments or any(is_number(cell) for row in plain for cell in row.cells):
        return plain or rows
    # With no numbers elsewhere, rows that start like `#1` are the data.
    return [row for row in rows if not re.match(r"#(\s|#|$)", row.cells[0])] or rows


def _profile(rows: list[TextRow]) -> tuple[int, list[int]]:
    with_numbers = [row for row in rows if any(map(is_number, row.cells))] or rows
    last = with_numbers[(len(with_numbers) - 1) // 2 :][-40:]
    widths, overall = (Counter(len(row.cells) for row in some) for some in (last, rows))
    width = max(widths, key=lambda width: (widths[width], overall[width], width))
    columns = zip(*(row.cells for row in last if len(row.cells) == width), strict=True)
    return width, [
        place
        for place, cells in enumerate(columns)
        if sum(map(is_number, cells)) >= max(1, sum(map(is_word, cells)))
    ]


def _find_header(
    rows: list[TextRow], data: list[TextRow], layout: TextLayout, spaced: bool, options: ReadOptions
) -> TextRow | None:
    if not layout.numeric:
        full = [row for row in data if len(row.cells) >= layout.width]
        return _as_header(max(full[:20], key=lambda row: row.extent), layout, spaced)
    data = _past_metadata(data, layout)
    start = next((row for row in data if _is_data(row, layout)), data[-1])
    if start.cells[1:] == [str(place) for place in range(layout.width - 1)] and not start.cells[0]:
        return start  # as pandas heads unnamed columns
    above = [row for row in rows if row.line < start.line]
    if layout.numeric == [0] and above and _heads_row_numbers(above[-1], data, layout):
        return above[-1]
    plain = [row for row in above if options.comments is False or not is_commented(row.cells[0])]
    for candidates in (plain, above):
        headers = [_as_header(row, layout, spaced) for row in candidates]
        headers = [row for row in headers if _could_head(row, layout, spaced)]
        headers = [row for row in headers if not any(map(is_figure, row.at(layout.numeric)))] or headers
        if len(headers) > 1 and _is_units(headers[-1], layout) and _are_names(headers[-2], headers[-1]):
            return headers[-2]
        if headers:
            return headers[-1]
    # Too few names are a header still, and its rows are then refused as ragged.
    short = [row for row in plain if row.extent > 1 and all(map(is_word, row.cells))]
    return short[-1] if short and (not spaced or short[-1].quoted) else None


def _heads_row_numbers(row: TextRow, data: list[TextRow], layout: TextLayout) -> bool:
    """R and pandas give the row numbers no name."""
    names = row.cells[1:] if not row.cells[0] else row.cells if row.quoted else []
    return 0 < len(names) == layout.width - 1 and all(map(is_word, names)) and not _recurs(row, data)


def _recurs(row: TextRow, data: list[TextRow]) -> bool:
    """Whether one of its words stands in the same column further down, as labels do and names do not."""
    pairs = (zip(row.cells, other.cells, strict=False) for other in data if other.line > row.line)
    return any(upper == lower and is_word(upper) for cells in pairs for upper, lower in cells)


def _past_metadata(rows: list[TextRow], layout: TextLayout) -> list[TextRow]:
    """Settings such as `Gain,2.5` can pass for data, but a gap and a new header end them."""
    for place, row in enumerate(rows[:-1]):
        if is_number(row.cells[0]) or (row.extent > 2 and _is_data(row, layout)):
            break
        after_gap = place and row.line > rows[place - 1].last_line + 1
        if after_gap and all(map(is_word, row.at(range(layout.width)))) and _is_data(rows[place + 1], layout):
            seen = {cell.casefold() for earlier in rows[:place] for cell in earlier.cells}
            return rows if seen & {cell.casefold() for cell in row.cells if cell} else rows[place:]
    return rows


def _is_data(row: TextRow, layout: TextLayout) -> bool:
    cells = row.at(layout.numeric)
    filled = 2 * sum(map(bool, cells)) > len(cells) and len(row.cells) > layout.numeric[-1]
    return filled and any(map(is_number, cells)) and not any(map(is_word, cells))


def _is_title(row: TextRow, data: list[TextRow], layout: TextLayout) -> bool:
    in_numbers = len(row.cells) == layout.width and any(map(is_number, row.at(layout.numeric)))
    lacks_numbers = len(row.cells) == layout.width and all(map(is_missing, row.at(layout.numeric)))
    return any(map(is_word, row.cells)) and not in_numbers and not (lacks_numbers and _recurs(row, data))


def _could_head(row: TextRow, layout: TextLayout, spaced: bool) -> bool:
    cells = row.at(layout.numeric)
    wide_enough = len(row.cells) == layout.width if spaced else len(row.cells) > layout.numeric[-1]
    # An index column often has no name.
    filled = 2 * sum(map(bool, cells)) > len(cells) or (not cells[0] and all(cells[1:]))
    return wide_enough and filled and any(map(is_word, cells))


def _are_names(upper: TextRow, lower: TextRow) -> bool:
    """Names such as `m` and `s` look like units, so the row above must pass for their header."""
    names = [cell for cell in upper.cells if cell]
    if len(names) == 1 and len(names[0].split()) > 2:
        return False
    return (
        lower.line == upper.last_line + 1 and len(set(names)) == len(names) and upper.extent >= lower.extent
    )


def _is_units(row: TextRow, layout: TextLayout) -> bool:
    filled = [cell for cell in row.cells if not is_missing(cell) and cell != "1"]
    if not all(is_word(cell) or (is_unit(cell) and not re.fullmatch(r"[\d\W]+", cell)) for cell in filled):
        return False
    if not filled:
        # Dashes for pure numbers: only where a label is absent too, or this is a row of missing values.
        return (
            len(row.cells) > len(layout.numeric) and set(row.at(layout.numeric)) == {"-"} and "" in row.cells
        )
    units = [cell for cell in row.at(layout.numeric) if cell in filled and is_unit(cell)]
    if "1" in row.cells:
        return len(units) == len(filled) > 1
    return bool(units) and 2 * sum(map(is_unit, filled)) > len(filled)


def _as_header(row: TextRow, layout: TextLayout, spaced: bool) -> TextRow:
    """The row without its comment sign, and with `x (m)` as one cell again."""
    first = re.sub(r"^(#+|//|%+(?=\s|$))\s*" if spaced else r"^(#+|//)\s*(?=[^#])", "", row.cells[0])
    cells = [first, *row.cells[1:]]
    if spaced:
        cells = cells[1:] if row.cells[0] and not first and len(cells) > 1 else cells
        if len(cells) > layout.width:
            cells = re.findall(r"\S+(?: \([^()]*\)| \[[^][]*\])?", " ".join(cells)) or cells
    return replace(row, cells=cells)


def _below(header: TextRow, rows: list[TextRow], layout: TextLayout, spaced: bool) -> TextLayout:
    below = [row for row in rows if row.line > header.last_line]
    names, units = header.cells, None
    if below and _is_units(second := _as_header(below[0], layout, spaced), layout):
        units = second
    # R quotes its row names, and gives them no header.
    if header.quoted and len(names) == layout.width - 1 and below and all(row.quoted for row in below):
        names = names if not below[-1].cells[-1] else ["", *names]
    return replace(
        layout, first_line=(units or header).last_line + 1, header=header, units=units, names=names
    )


def _renamed(layout: TextLayout, data: list[TextRow], names: list[str]) -> TextLayout:
    extent = max((row.extent for row in data if len(row.cells) == layout.width), default=layout.width)
    if not extent <= len(names) <= layout.width:
        raise refusal(f"`header` lists {len(names)} names, but the rows have {extent} cells.", "Name each.")
    return replace(layout, names=names)
