"""One column, stored as text or as numbers, and given as either."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inference.arrays import Floats, Indices
from inference.tables import cells
from inference.tables.dates import fits_format, parse_dates
from inference.tables.numbers import ENCODING_REMEDY, Notation, mostly_numbers, parse_numbers
from inference.tables.options import ReadOptions
from inference.tables.refusals import BadCell, refusal, uneven_rows
from inference.tables.texts import Texts

Labels: TypeAlias = NDArray[np.object_]
# A terminal's colour codes, soft hyphens, zero-width spaces and marks of direction. Joiners shape letters.
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]")


@dataclass(frozen=True)
class TextColumn:
    texts: Texts
    notation: Notation

    def is_numeric(self) -> bool:
        return self._holds_dates() or mostly_numbers(self.texts)

    def numbers(self) -> Floats:
        if self._holds_dates():
            return parse_dates(self.texts, self.notation.options)
        return parse_numbers(self.texts, self.notation)

    def labels(self) -> Labels:
        distinct, places = self.texts.distinct
        for place, label in enumerate(distinct):
            # Two names that differ in one undecodable letter would become one group.
            if "\N{REPLACEMENT CHARACTER}" in label:
                raise BadCell(int(np.argmax(places == place)), "has an unreadable letter", ENCODING_REMEDY)
        return np.array([tidy(label) for label in distinct], dtype=object)[places]

    def spellings(self) -> list[str]:
        return list(dict.fromkeys(map(tidy, self.texts.distinct[0])))

    def _holds_dates(self) -> bool:
        options = self.notation.options
        if not options.dates:
            return False
        texts = self.texts.stripped()
        first = texts.where(~texts.among(cells.MISSING)).head(100).tolist()
        dates = [re.fullmatch(cells.DATE, cell, re.I) or fits_format(cell, options) for cell in first]
        return 2 * sum(map(bool, dates)) > len(first)


@dataclass(frozen=True)
class NumberColumn:
    values: NDArray[Any]

    def is_numeric(self) -> bool:
        return True

    def numbers(self) -> Floats:
        if not np.ma.is_masked(self.values):
            return np.ascontiguousarray(self.values, np.float64)
        values = np.array(self.values, np.float64)
        values[np.ma.getmask(self.values)] = np.nan
        return values

    def labels(self) -> Labels:
        if self.values.ndim > 1:
            raise refusal("A column with several numbers in each row cannot serve as labels.")
        distinct, places = np.unique(np.ma.getdata(self.values), return_inverse=True)
        spelt = ["" if value != value else str(value).removesuffix(".0") for value in distinct]
        return np.where(np.ma.getmaskarray(self.values), "", np.array(spelt, dtype=object)[places])

    def spellings(self) -> list[str]:
        return []


Column: TypeAlias = TextColumn | NumberColumn


def numbers_at(column: Column, rows: Indices) -> Floats:
    try:
        # The whole column is the better witness to its decimal mark.
        return column.numbers()[rows]
    except BadCell:
        assert isinstance(column, TextColumn)
        try:
            return TextColumn(column.texts.take(rows), column.notation).numbers()
        except BadCell as bad:
            raise BadCell(int(rows[bad.row]), bad.cause, bad.remedy) from None


def tidy(text: str) -> str:
    """Text without the differences that cannot be seen: padding, kinds of space, ways to store accents."""
    visible = text if text.isprintable() else _INVISIBLE.sub("", text)
    return unicodedata.normalize("NFC", visible).replace("\N{NO-BREAK SPACE}", " ").strip("\0").strip()


def column_of(values: Any, options: ReadOptions) -> Column:
    """The column for an array of any type."""
    if isinstance(values, Texts):
        return TextColumn(values, Notation(options))
    array = np.asanyarray(values)
    if array.dtype == object and array.size and isinstance(array.flat[0], list | tuple | np.ndarray):
        if len({np.shape(row) for row in array}) > 1:
            raise uneven_rows()
        array = np.array(array.tolist(), dtype=np.float64)
    if array.dtype.kind in "biuf":
        return NumberColumn(array)
    if array.ndim > 1 or array.dtype.kind in "cV":
        raise refusal(f"It holds values of type {array.dtype}, neither real numbers nor labels.")
    if array.dtype.kind in "Mm":
        array = array.astype(str)
    spelt = (cells.spell(value, options.decimal) for value in array.tolist())
    return TextColumn(Texts.of(spelt), Notation(options))
