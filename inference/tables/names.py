"""Column names: how loosely they match, and the units that come with them."""

import re
import unicodedata
from collections.abc import Sequence

_WITH_UNIT = re.compile(r"(.*?\S)(?:\s?\((.*)\)|\s?\[(.*)\]|(?: /|,) (.+))")
_SYMBOL = (
    "[fpnuµμmcdhkMGTP]?(?:m|g|s|A|K|mol|cd|Hz|N|Pa|J|W|C|V|F|Ω|[Oo]hms?|S|Wb|T|H|lm|lx|Bq|Gy|Sv|[lL]|M|eV"
    "|b|bar|rad|sr|pc|Jy|yr|G|Da|cal|Wh|B|mag|as|Torr|Ci|erg)"
)
_WORD = (
    "(?i:%|‰|Å|[°\ufffd][CFK]?|\ufffd[a-z]+|deg ?[CF]?|h|hr|d|min|sec|au|a\\.u\\.|arb\\.?|adu|ppm|ppb|rpm|psi"
    "|atm|mmhg|in|ft|lb|mph|cps|cts|px|dex|arcsec|arcmin|[mlr]_?sun|usd|eur|[$€£]|celsius|kelvin|percent"
    "|(?:count|event|unit|second|minute|hour|day|week|month|year|degree|volt|amp|pixel)s?"
    "|(?:kilo|centi|milli|micro|nano)?(?:meter|metre|gram|second|litre|liter)s?)"
)
_FACTOR = rf"(?:{_SYMBOL}|{_WORD}|c|1|10)(?:(?:\^|\*\*)?-?\d\d?|[⁻¹²³]+)?"
_UNIT = re.compile(rf"\(.*\)|\[.*\]|{_FACTOR}(?:[ */·.]{_FACTOR}){{0,5}}")


def is_unit(cell: str) -> bool:
    return len(cell) < 40 and _UNIT.fullmatch(cell) is not None


def split_unit(name: str) -> tuple[str, str]:
    """`x (m)`, `x [m]`, `x / m` and `x, m` as the name and the unit."""
    match = _WITH_UNIT.fullmatch(name) if len(name) < 200 else None
    return (match[1], match[2] or match[3] or match[4] or "") if match else (name, "")


def positional(place: int) -> str:
    return f"column{place + 1}"


def _loose(name: str) -> str:
    return re.sub(r"[\s_.-]+", "_", unicodedata.normalize("NFKC", name).lstrip("#%").strip())


def places_of(wanted: str, names: Sequence[str]) -> list[int]:
    """The columns that a name fits, at the strictest reading under which it fits any."""
    if wanted in names:
        return [place for place, name in enumerate(names) if name == wanted]
    for forms in (names, [split_unit(name)[0] for name in names]):
        for fold in (str, str.casefold):
            key = fold(_loose(wanted))
            if places := [place for place, form in enumerate(forms) if form and fold(_loose(form)) == key]:
                return places
    return []
