"""A table whose columns are converted only when they are asked for."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from inference.arrays import Floats, Indices
from inference.errors import InvalidStudy, Problem, nearest
from inference.tables.cells import is_word
from inference.tables.columns import Column, Labels, TextColumn, numbers_at, tidy
from inference.tables.names import places_of, positional, split_unit
from inference.tables.numbers import ENCODING_REMEDY
from inference.tables.refusals import BadCell, excerpt, reading

T = TypeVar("T")
# Columns stay loaded up to this total (400 MB), so that a sweep over large ones does not pile them up.
KEPT_VALUES = 50_000_000


@dataclass(frozen=True)
class Field:
    """A column's name as written, if it has one, and the way to its values."""

    name: str
    # From 0, counting the empty columns that the table leaves out.
    place: int
    load: Callable[[], Column]
    unit: str = ""
    # The values in each row.
    width: int = 1


@dataclass
class Table:
    fields: Sequence[Field]
    rows: int
    # Phrases on how the file was read.
    reading: list[str]
    # Each row's line in the file, for formats that have lines.
    lines: Indices | range | None = None
    header_line: int | None = None
    # Whether `header` could name the columns of a format without lines.
    renamed: bool = False
    file: str = ""
    # The columns that the file marks as naming its rows.
    row_names: Sequence[str] = ()
    # Whether the file would look the same with its rows and columns exchanged.
    transposable: bool = False
    # Reads all the columns at once, where they are those of one array.
    matrix: Callable[[], Any] | None = None
    _loaded: dict[str, Column] = field(default_factory=dict, repr=False)

    @cached_property
    def headers(self) -> list[str]:
        """A distinct name for each column: `column3` for a third whose own is absent or repeated."""
        taken = Counter(self._names)
        headers = []
        for place, name in zip(self._places, self._names, strict=True):
            if not name or taken[name] > 1:
                name = positional(place)
                while name in taken:
                    name += "_"
            headers.append(name)
        return headers

    def find(self, name: str) -> str | None:
        """The header that a name stands for, whatever its case, spacing or unit."""
        if name in self._fields:
            return name
        places = places_of(tidy(name), self._names)
        if not places and self.header_line and name.isalpha() and len(name) > 3:
            # Under a title, a header such as `year, counts` passes for a row of units.
            places = [place for place, field in enumerate(self.fields) if field.unit.lower() == name.lower()]
        places = places or [i for i, place in enumerate(self._places) if positional(place) == name]
        found = [self.headers[place] for place in places]
        if len(found) > 1:
            listed = " and ".join(f"`{excerpt(header)}`" for header in found[:5])
            cause = f"The header `{name}` is repeated or ambiguous: it fits {listed}."
            remedy = f'Choose one, as in `columns: {{{name}: "{excerpt(found[0])}"}}`.'
            raise InvalidStudy(Problem(cause, remedy, self.file, self.header_line))
        return found[0] if found else None

    def hint(self, name: str) -> str:
        """The remedy for a name that `find` does not know."""
        advice = [nearest(name, map(excerpt, self.headers))]
        if name in map(positional, range(self._places[-1])):
            advice.insert(0, "That column is empty.")
        return " ".join([*advice, *self.header_doubts()])

    def header_doubts(self) -> list[str]:
        """The ways in which the header may have been misread, each with its remedy."""
        advice = [ENCODING_REMEDY] if any("\N{REPLACEMENT CHARACTER}" in h for h in self.headers) else []
        if self.lines is not None and self.header_line is None:
            advice.append("No header was found: give its line, or a list of names, with `header`.")
        elif self.lines is not None and self.header_line != 1:
            advice.append(f"Line {self.header_line} was taken as the header: `header` can name another.")
        return advice

    def is_numeric(self, header: str) -> bool:
        """Whether most cells are numbers, so that the others are slips and not labels."""
        return self._convert(header, lambda column: column.is_numeric())

    def numbers(self, header: str, rows: Indices | None = None) -> Floats:
        """The values, with NaN for missing cells. Given `rows`, only the cells there need be numbers."""
        return self._convert(
            header, lambda column: column.numbers() if rows is None else numbers_at(column, rows)
        )

    def labels(self, header: str) -> Labels:
        """The cells as written, less surrounding spaces. A missing one is empty."""
        return self._convert(header, lambda column: column.labels())

    def spellings(self, header: str) -> list[str]:
        """The distinct labels of a column that is stored as text, in order of first appearance."""
        return self._convert(header, lambda column: column.spellings())

    def size(self, headers: Iterable[str]) -> int:
        """The number of values in some columns, without reading them."""
        return self.rows * sum(self._fields[header].width for header in headers)

    @property
    def nbytes(self) -> int:
        """The memory of the columns that may stay loaded, as numbers."""
        return 8 * max(self.rows, min(self.rows * len(self.fields), KEPT_VALUES))

    def unit(self, header: str) -> str:
        return self._fields[header].unit or split_unit(header)[1]

    def line(self, row: int) -> int | None:
        return None if self.lines is None else int(self.lines[row])

    def problem(self, row: int, cause: str, remedy: str = "") -> Problem:
        """A problem placed by its line or, in a format without lines, by its row."""
        where = f"Row {row + 1}: " if self.lines is None else ""
        return Problem(where + cause, remedy, self.file, self.line(row))

    def describe(self) -> str:
        size = f"{counted(self.rows, 'row')} of {counted(len(self.fields), 'column')}"
        return "; ".join([size, *self.reading]) + "."

    @cached_property
    def _names(self) -> list[str]:
        return [" ".join(tidy(field.name).split()) for field in self.fields]

    @cached_property
    def _places(self) -> list[int]:
        return [field.place for field in self.fields]

    @cached_property
    def _fields(self) -> dict[str, Field]:
        return dict(zip(self.headers, self.fields, strict=True))

    def _convert(self, header: str, convert: Callable[[Column], T]) -> T:
        load = self._fields[header].load
        try:
            if header not in self._loaded:
                while self._loaded and self.rows * (len(self._loaded) + 1) > KEPT_VALUES:
                    del self._loaded[next(iter(self._loaded))]
                with reading(self.file):
                    self._loaded[header] = load()
            return convert(self._loaded[header])
        except InvalidStudy as error:
            first = error.problems[0]
            cause = f"Column `{excerpt(header)}` cannot be used. {first.cause}"
            raise InvalidStudy(Problem(cause, first.remedy, self.file)) from None
        except BadCell as bad:
            column = self._loaded[header]
            assert isinstance(column, TextColumn)
            cause = f"`{excerpt(column.texts[bad.row].strip())}` in column `{excerpt(header)}` {bad.cause}."
            remedy = bad.remedy
            if bad.row == 0 and self.lines is not None and is_word(column.texts[0].strip()):
                remedy += f" If this line holds units, add `skip: [{self.line(0)}]`."
            raise InvalidStudy(self.problem(bad.row, cause, remedy)) from None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
