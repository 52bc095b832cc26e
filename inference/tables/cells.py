"""What a cell holds, judged by its spelling. The patterns suit both Python and Arrow."""

import datetime
import re
from typing import Any

SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv"}
MISSING = {"", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat", "null", "none", "?", ".", "..", "..."}
MISSING |= {"-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}"} | SPREADSHEET_ERRORS

MINUS = "[\N{MINUS SIGN}\N{EN DASH}\N{FIGURE DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}]"
GAP = "[ '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}]"
SIGN = f"(?:[-+]|{MINUS})?"
EXPONENT = f"(?:[ed]{SIGN}[0-9]+)?"
DATE = (
    r"(?:[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}|[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2,4}"
    r"|[0-9]{1,2}[- ][a-z]{3,9}[- ][0-9]{2,4}|[a-z]{3,9} [0-9]{1,2},? [0-9]{4})(?:[t ][0-9].*)?"
)


def grouped(mark: str) -> str:
    """The pattern of a whole number with `mark` between its thousands."""
    return f"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+"


def number(decimal: str, thousands: str = GAP) -> str:
    """The pattern of a number written with these marks."""
    digits = f"(?:[0-9]+|{grouped(thousands)})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return f"{SIGN}(?:(?:{digits}){EXPONENT}|inf|infinity|\N{INFINITY})"


ANY_NUMBER = "|".join([number(".,"), number(".", ","), number(",", "[.]")])
_NUMBER = re.compile(ANY_NUMBER, re.IGNORECASE)
_NEAR_NUMBER = re.compile(rf"[<>~≤≥(]?\s?{SIGN}[.,]?\d")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_figure(cell: str) -> bool:
    """Whether a cell is a number, even a spoilt one like `<0.1`."""
    return _NEAR_NUMBER.match(cell) is not None or is_number(cell)


def is_word(cell: str) -> bool:
    return not (is_missing(cell) or is_figure(cell))


def is_commented(cell: str) -> bool:
    return cell.startswith("#") and cell.lower() not in SPREADSHEET_ERRORS


def spell(value: Any, decimal: str | None = None) -> str:
    """A typed value as the text that reads back as the same value."""
    if value is None or value != value:
        return ""
    if isinstance(value, float):
        return repr(float(value)).removesuffix(".0").replace(".", decimal or ".")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, datetime.date):
        return value.isoformat()
    return str(value)
