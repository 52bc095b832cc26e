"""Text to numbers: which marks a column uses, and a refusal where that cannot be told."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from inference.arrays import Flags, Floats
from inference.tables import cells
from inference.tables.options import ReadOptions
from inference.tables.refusals import BadCell
from inference.tables.texts import Texts

OTHER_MARK = {".": ",", ",": "."}
MARK_NAMES = {".": "point", ",": "comma"}
_JUDGED_ROWS = 20_000
ENCODING_REMEDY = "The file is not in UTF-8: give its `encoding`, such as `encoding: cp1252`."


@dataclass(frozen=True)
class Notation:
    """What the options, and the file as a whole, say about the spelling of numbers."""

    options: ReadOptions
    # The decimal marks that the first rows show beyond doubt, in any column.
    marks_seen: frozenset[str] = frozenset()
    # Likewise the marks that they show between thousands.
    groupings_seen: frozenset[str] = frozenset()
    # Semicolons between cells hint at a country where a point groups thousands.
    semicolons: bool = False

    def groupings(self) -> frozenset[str]:
        """The marks that group thousands, and mark decimals nowhere."""
        return self.groupings_seen - self.marks_seen

    @property
    def stated_decimal(self) -> str | None:
        return self.options.decimal or OTHER_MARK.get(self.options.thousands or "")


def marks_shown(texts: Texts) -> frozenset[str]:
    """The marks that some cell uses as only a decimal mark can be used: `2,5`, but not `2,500`."""
    shown = set()
    for mark, other in OTHER_MARK.items():
        marked = texts.where(texts.count(mark) > 0)
        spelt = marked.matches(f"{cells.number(mark)}|{cells.number(mark, f'[{other}]')}")
        if (spelt & ~_either_way(marked, mark)).any():
            shown.add(mark)
    return frozenset(shown)


def groupings_shown(texts: Texts) -> frozenset[str]:
    """The marks that some cell uses as only a mark between thousands can be used: `1,234.5`, `1,234,567`."""
    return frozenset(
        mark
        for mark, other in OTHER_MARK.items()
        if texts.matches(
            f"{cells.SIGN}{cells.grouped(f'[{mark}]')}([{mark}][0-9]{{3}}|[{other}][0-9]+)"
        ).any()
    )


def parse_numbers(texts: Texts, notation: Notation) -> Floats:
    """The numbers, with NaN for missing cells."""
    values = _parse_plain(texts, notation)
    if values is not None:
        return values
    texts = texts.stripped()
    present = ~texts.among(cells.MISSING)
    values = np.full(len(texts), np.nan)
    try:
        plain = _parse_plain(texts.where(present), notation)
        values[present] = _parse_spelt(texts.where(present), notation) if plain is None else plain
    except BadCell as bad:
        raise BadCell(int(np.flatnonzero(present)[bad.row]), bad.cause, bad.remedy) from None
    return values


def mostly_numbers(texts: Texts) -> bool:
    if texts.floats is not None:
        return True
    texts = texts.take(np.arange(0, len(texts), len(texts) // _JUDGED_ROWS + 1)).stripped()
    texts = texts.where(~texts.among(cells.MISSING))
    return _are_flags(texts) or 2 * int(texts.matches(cells.ANY_NUMBER).sum()) >= len(texts)


def _parse_plain(texts: Texts, notation: Notation) -> Floats | None:
    doubtful_points = notation.semicolons or "," in notation.marks_seen
    if notation.stated_decimal == "," or (doubtful_points and "." not in notation.marks_seen):
        return None
    values = texts.floats
    return None if values is None or np.isinf(values).any() else values


def _parse_spelt(texts: Texts, notation: Notation) -> Floats:
    if _are_flags(texts):
        return texts.among(["true"]).astype(np.float64)
    decimal = notation.stated_decimal or _decimal_mark(texts, notation)
    other = OTHER_MARK[decimal]
    valid = texts.matches(cells.number(decimal))
    if not valid.all():
        if other in {notation.options.thousands, *notation.groupings(), *groupings_shown(texts)}:
            valid |= texts.matches(cells.number(decimal, f"[{other}]"))
        _refuse_first(texts, ~valid, lambda cell: _why_not(cell, decimal))
    texts = texts.replace(other, "").replace(decimal, ".")
    values = texts.floats
    if values is None:
        texts = texts.substitute(cells.GAP, "").substitute(cells.MINUS, "-")
        values = texts.substitute("[dD]", "e").replace("\N{INFINITY}", "inf").floats
    assert values is not None
    if np.isinf(values).any():
        too_large = np.isinf(values) & texts.matches(".*[0-9]")
        _refuse_first(texts, too_large, lambda _: ("is too large a number", "The largest is 1.8e308."))
    return values


def _decimal_mark(texts: Texts, notation: Notation) -> str:
    """The column's own evidence comes first, and then that of the other columns."""
    shown = marks_shown(texts.head(1000)) or marks_shown(texts)
    if len(shown) == 1:
        return next(iter(shown))
    if shown:
        return max(sorted(shown, reverse=True), key=lambda mark: (texts.count(mark) > 0).sum())
    if "." in groupings_shown(texts) | notation.groupings():
        return ","
    commas, points = _either_way(texts, ","), _either_way(texts, ".")
    if "," in notation.marks_seen or (notation.semicolons and not points.all()):
        _refuse_first(texts, points & ("." not in notation.marks_seen), lambda _: _ambiguous("."))
    return "," if commas.any() and notation.marks_seen == {","} else "."


def _either_way(texts: Texts, mark: str) -> Flags:
    return texts.matches(f"{cells.SIGN}[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}")


def _are_flags(texts: Texts) -> bool:
    return bool(texts.among(["true", "false"]).all())


def _refuse_first(texts: Texts, bad: Flags, why: Callable[[str], tuple[str, str]]) -> None:
    if bad.any():
        row, others = int(bad.argmax()), int(bad.sum()) - 1
        cause, remedy = why(texts[row])
        raise BadCell(row, f"{cause} (and {others:,} more below)" if others else cause, remedy)


def _ambiguous(mark: str) -> tuple[str, str]:
    return (
        f"is ambiguous: its {MARK_NAMES[mark]} may mark decimals or thousands",
        f'Say which, with `decimal: "{mark}"` or `thousands: "{mark}"`.',
    )


def _why_not(cell: str, decimal: str) -> tuple[str, str]:
    other = OTHER_MARK[decimal]
    if _either_way(Texts.of([cell]), other)[0]:
        return _ambiguous(other)
    if cells.is_number(cell):
        return (
            f"has a decimal {MARK_NAMES[other]}, but the column is read with a decimal {MARK_NAMES[decimal]}",
            f'Use one mark throughout the column. `decimal: "{other}"` chooses this one.',
        )
    if re.fullmatch(cells.DATE, cell, re.IGNORECASE):
        return "is a date, not a number", "To use it as one, add `dates: days` (or `seconds`, or `years`)."
    if "\N{REPLACEMENT CHARACTER}" in cell:
        return "is not a number", ENCODING_REMEDY
    return "is not a number", "Correct it, or empty it and add `missing: drop`."
