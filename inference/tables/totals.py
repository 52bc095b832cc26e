"""Rows that sum up the others, as spreadsheets have them."""

import numpy as np

from inference.arrays import Flags
from inference.tables.cells import is_number
from inference.tables.numbers import Notation, parse_numbers
from inference.tables.refusals import BadCell
from inference.tables.texts import Texts

_TOTAL = (
    r"\s*(?:(?:grand |sub-?)?totals?|totale|totaal|sum|summe|suma|somme|gesamt|итого|合计|合計|Σ)\s*[:=]?\s*"
)
# Words that are labels as often as not, unless they close the table.
_SUMMARY = r"\s*(?:mean|average|avg|median|std\.? ?dev\.?|overall|mittelwert|moyenne)\s*[:=]?\s*"
_CLOSING_ROWS = 5
_MAX_SUMMED_ROWS = 100_000


def totals_rows(columns: list[Texts], notation: Notation) -> Flags:
    rows = len(columns[0])
    totals = np.zeros(rows, bool)
    if rows < 2:
        return totals
    # A table that opens with nothing but totals uses the word as a label.
    if columns[0].floats is None and not columns[0].head(2).matches(_TOTAL).all():
        totals = columns[0].matches(_TOTAL)
    closing = np.arange(max(1, rows - _CLOSING_ROWS), rows)
    named = totals[closing]
    for column in (column for column in columns[:20] if column.floats is None):
        found = column.take(closing).matches(f"{_TOTAL}|{_SUMMARY}")
        if found.any() and not column.head(closing[found][0]).matches(f"{_TOTAL}|{_SUMMARY}").any():
            named |= found
    totals[closing] |= np.logical_and.accumulate(named[::-1])[::-1]
    totals[-1] |= rows <= _MAX_SUMMED_ROWS and _ends_in_sums(columns, notation)
    return totals


def _ends_in_sums(columns: list[Texts], notation: Notation) -> bool:
    """Whether every number of the last row is its column's sum, and chance is an unlikely cause."""
    last = [column[len(column) - 1].strip() for column in columns]
    evidence = int(any(not cell or cell.lower().startswith("total") for cell in last))
    sums = 0
    for column, cell in zip(columns, last, strict=True):
        if is_number(cell):
            try:
                *_, total = values = parse_numbers(column, notation)
            except BadCell:
                continue
            above = values[:-1][np.isfinite(values[:-1])]
            with np.errstate(all="ignore"):
                if not np.isclose(above.sum(), total, rtol=1e-9, atol=0):
                    return False
            sums += bool(np.count_nonzero(above) >= 3 and total not in above and total != 0)
    return sums > 0 and sums + evidence >= 2
