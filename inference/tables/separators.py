"""Which separator a text file uses: the one under which its first rows make the best table."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import dropwhile, pairwise, takewhile

from inference.tables.cells import is_commented, is_number
from inference.tables.layout import SAMPLE_ROWS, TextLayout, TextRow, find_layout
from inference.tables.options import ReadOptions
from inference.tables.refusals import MAX_COLUMNS, MAX_LINE_BYTES, check_limit, refusal

_SAMPLE_CHARACTERS = 100_000
_MAX_PREAMBLE_LINES = 100_000
_UNIT_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Separator:
    name: str
    character: str
    # Where runs of spaces part the cells, the pattern of a cell.
    cell: re.Pattern[str] | None = None
    # In a table of fixed widths, where each column but the first begins.
    cuts: tuple[int, ...] = ()

    def delimit(self, line: str) -> str:
        """The line with exactly one `character` between its cells."""
        if self.cuts and all(line[cut : cut + 1] in " " for cut in self.cuts):
            cells = (line[start:end].strip() for start, end in pairwise([0, *self.cuts, len(line)]))
            return self.character.join(cells).rstrip(self.character)
        return self.character.join(self.cell.findall(line)) if self.cell else line

    def pads_quotes(self, text: str) -> bool:
        """Whether spaces come before some cell's opening quote."""
        return ' "' in text and re.search(rf'(?:^|[\n{re.escape(self.character)}]) +"', text) is not None

    def split(self, text: str) -> list[str]:
        cells = next(csv.reader([text], delimiter=self.character, skipinitialspace=True), [])
        return [cell.strip() for cell in cells]


WHITESPACE = Separator("separated by spaces", _UNIT_SEPARATOR, re.compile(r'"[^"]*"(?![^ \t])|[^ \t]+'))
ALIGNED = Separator("in aligned columns", _UNIT_SEPARATOR, re.compile(r"[^ \t]+(?: [^ \t]+)*"))
NONE = Separator("one value a line", _UNIT_SEPARATOR)
# Strongest first: the weaker a separator, the likelier it is to occur within a cell.
_CHARACTERS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ","}
_NAMED = {name: Separator(f"separated by {name}s", character) for name, character in _CHARACTERS.items()}
_NAMED |= {"whitespace": WHITESPACE, "aligned": ALIGNED}
_SPELLINGS = {character: name for name, character in _CHARACTERS.items()}
_SPELLINGS |= {"\\t": "tab", " ": "whitespace", "space": "whitespace", "\\s+": "whitespace"}


def named_separator(name: str) -> Separator:
    if known := _NAMED.get(_SPELLINGS.get(name, name.lower())):
        return known
    if len(name) != 1 or not name.isascii() or name in '"\r\n\0':
        raise refusal(f"`separator: {name}` is not known.", "Give one character, `tab` or `whitespace`.")
    return Separator(f"separated by `{name}`", name)


def lines_of(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text) + 1
        check_limit(end - start, MAX_LINE_BYTES, "characters in a line")
        yield text[start : end - 1]
        start = end


def settle(text: str, options: ReadOptions) -> tuple[Separator, TextLayout]:
    lines = _first_lines(text, options)
    if announced := re.fullmatch(r'"?sep=(.)"?\W*', lines[0], re.IGNORECASE):
        lines[0] = ""
    if options.separator or announced:
        candidates = [named_separator(options.separator or (announced[1] if announced else ""))]
    else:
        sample = "".join(lines)
        candidates = [
            separator
            for separator in _NAMED.values()
            if (re.search("[ \t]", sample) if separator.cell else separator.character in sample)
            and separator.character != options.decimal
        ]
        # A file with decimal commas may still have commas between its cells, if it quotes them.
        candidates += [_NAMED["comma"]] * (options.decimal == "," and '"' in sample) + [
            *_fixed_widths(lines),
            NONE,
        ]
    readings: list[tuple[float, Separator, list[TextRow]]] = []
    for separator in candidates:
        rows = _rows(lines, separator)
        if any(any(row.cells) for row in rows) or (separator is candidates[-1] and not readings):
            if not rows and lines[0].strip():
                check_limit(len(lines[0]), csv.field_size_limit(), "characters in its first cell")
            layout = find_layout(rows, _unnamed(options), spaced=separator.cell is not None)
            if layout.width > 1 or separator is candidates[-1]:
                readings.append((_score(rows, layout, separator), separator, rows))
    _, separator, rows = max(readings, key=lambda reading: round(reading[0], 6))
    return separator, find_layout(rows, options, spaced=separator.cell is not None)


def _fixed_widths(lines: list[str]) -> list[Separator]:
    """Columns parted where the last lines are all blank, which allows empty cells and spaces in labels."""
    table = list(
        takewhile(
            lambda line: line.strip() and line[0] != "#",
            dropwhile(lambda line: not line.strip(), lines[::-1]),
        )
    )
    if len(table) < 3 or any(len(line) > 1000 or "\t" in line for line in table):
        return []
    filled = {place for line in table for place, letter in enumerate(line) if letter != " "}
    cuts = [place for place in sorted(filled)[1:] if place - 1 not in filled]
    separator = replace(WHITESPACE, name="in columns of fixed width", cuts=tuple(cut - 1 for cut in cuts))
    first, *names = separator.delimit(table[-1]).split(separator.character)
    # A column without a name is likelier a piece of its neighbour, unless it numbers the rows.
    named = first or table[0].split()[0].isdigit()
    return [separator] if cuts and named and all(names) and len(names) == len(cuts) else []


def _unnamed(options: ReadOptions) -> ReadOptions:
    return options.model_copy(update={"header": None}) if isinstance(options.header, list) else options


def _first_lines(text: str, options: ReadOptions) -> list[str]:
    lines: list[str] = []
    rows = characters = 0
    for line in lines_of(text):
        lines.append(line)
        past_header = type(options.header) is not int or len(lines) > options.header
        if past_header and line.strip() and not (line.startswith("#") and not rows):
            rows, characters = rows + 1, characters + len(line)
        if rows >= SAMPLE_ROWS or (characters > _SAMPLE_CHARACTERS and rows >= 5):
            break
        check_limit(len(lines) - rows, _MAX_PREAMBLE_LINES, "empty or comment lines at its top")
    return lines or [""]


def _rows(lines: list[str], separator: Separator) -> list[TextRow]:
    # A quote in a comment opens no cell.
    delimited = (line.replace('"', "") if re.match("# ", line) else line for line in lines)
    reader = csv.reader(
        (separator.delimit(line) + "\n" for line in delimited),
        delimiter=separator.character,
        skipinitialspace=True,
    )
    rows, line = [], 1
    try:
        for cells in reader:
            quoted = lines[line - 1].startswith('"')
            rows.append(TextRow(line, [cell.strip() for cell in cells], reader.line_num, quoted))
            line = reader.line_num + 1
    except csv.Error:
        pass  # A cell too long for this reader: the rows before it must do.
    check_limit(max((len(row.cells) for row in rows), default=0), 10 * MAX_COLUMNS, "cells in a line")
    return rows


def _score(rows: list[TextRow], layout: TextLayout, separator: Separator) -> float:
    """Rows of one width, numbers, cells with no sign of another separator, and a header that fits them."""
    body = [row for row in rows if row.line >= layout.first_line and any(row.cells)]
    body = ([row for row in body if not is_commented(row.cells[0])] or body)[:50]
    order = "".join(_CHARACTERS.values())
    stronger = order.partition(separator.character)[0]

    def is_whole(cell: str) -> bool:
        if is_number(cell):
            return separator is not NONE or " " not in cell
        several_numbers = " " in cell and all(map(is_number, cell.split()))
        return not (several_numbers or cell.endswith(tuple(order)) or any(mark in cell for mark in stronger))

    def wholeness(row: TextRow) -> float:
        return sum(map(is_whole, row.cells[:50])) / len(row.cells[:50])

    score = sum((len(row.cells) == layout.width) + wholeness(row) for row in body) / max(len(body), 1)
    header = layout.header
    commented = header and is_commented(_first_cell(rows, header.line))
    if header and body and not (commented and separator is NONE):
        fits = header.extent <= layout.width <= len(layout.names) + (not body[-1].cells[-1])
        score += (0.6 if fits else 0.3) * (0.8 if commented else 1) * wholeness(header)
    # A reading that makes a title of rows with numbers in them is the worse for it.
    lost = [row for row in rows if row.line < layout.first_line and any(map(is_number, row.cells))]
    return score + 0.5 * bool(layout.numeric) - 0.1 * len(lost) / len(rows)


def _first_cell(rows: list[TextRow], line: int) -> str:
    return next(row.cells[0] for row in rows if row.line == line)
