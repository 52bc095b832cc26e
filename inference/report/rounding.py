"""Numbers as text, with the digits that their errors justify."""

import math
import re
from decimal import Context, Decimal

SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
MINUS, TIMES = "\N{MINUS SIGN}", "\N{MULTIPLICATION SIGN}"
EXPONENT = re.compile(r"e(-?\d+)")
_EXACT = Context(prec=60)


def last_place(scale: float, digits: int) -> int:
    """The power of ten of the last of so many significant digits."""
    return int(f"{scale:.{digits - 1}e}".partition("e")[2]) - digits + 1


def is_scale(value: float | None) -> bool:
    return value is not None and 0 < value < math.inf


def at_place(value: float, place: int) -> str:
    """The value rounded to a power of ten, with an exponent where it would need a run of zeros."""
    if not math.isfinite(value):
        return str(value)
    if value:
        place = max(place, last_place(value, 16))
    rounded = Decimal(value).quantize(Decimal(1).scaleb(place), context=_EXACT)
    if not rounded:
        return f"{abs(rounded):f}" if -6 <= place < 0 else "0"
    if rounded.adjusted() < -4 or (place > 0 and rounded.adjusted() > 5):
        return f"{rounded:e}".replace("+", "")
    return f"{rounded:f}"


def significant(value: float, digits: int = 3) -> str:
    if not value or not math.isfinite(value):
        return at_place(value, 0)
    return at_place(value, last_place(value, digits))


def brief(value: float, digits: int = 6) -> str:
    """As `significant`, without trailing zeros, and with whole numbers in full."""
    if abs(value) < 1e15 and value == round(value):
        return str(round(value))
    mantissa, e, exponent = significant(value, digits).partition("e")
    return (mantissa.rstrip("0").rstrip(".") if "." in mantissa else mantissa) + e + exponent


def share_place(share: float) -> int:
    """Three digits of a probability, and enough that one near 1 is not shown as 1."""
    if not 0 < share < 1:
        return 0
    return min(last_place(share, 3), max(last_place(1 - share, 1), -6))


def percent(share: float) -> str:
    return f"{at_place(100 * share, share_place(share) + 2 if 0 < share < 1 else 0)}%"


def level(share: float) -> str:
    return f"{brief(100 * share, max(4, -last_place(1 - share, 2)))}%"


def from_log10(log10: float, digits: int = 3) -> str:
    """A number that may be too small or large for a float."""
    if not math.isfinite(log10) or abs(log10) < 300:
        return significant(10**log10, digits)
    exponent = math.floor(log10)
    mantissa, _, carry = f"{10 ** (log10 - exponent):.1e}".partition("e")
    return f"{mantissa}e{exponent + int(carry)}"


def typeset(number: str) -> str:
    """A rounded number with a true minus sign and a raised exponent. Never for users' text."""
    number = EXPONENT.sub(lambda found: f"{TIMES}10{found[1].translate(SUPERSCRIPTS)}", number)
    return number.replace("-", MINUS).replace("inf", "∞")
