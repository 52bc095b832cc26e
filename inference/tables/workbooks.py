"""What calamine does not tell of a sheet: its size before it is loaded, and which formulas lack a value."""

import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias
from xml.etree import ElementTree

from inference.tables.refusals import MAX_OBJECT_BYTES, MAX_OBJECT_CELLS, check_expansion, check_limit

# A row and a column, from 0.
Cell: TypeAlias = tuple[int, int]

_BLOCK_BYTES = 2**22
# An XML parser would take several times as long as calamine does to read the whole sheet.
_PREFIX = rb"(?:\w+:)?"
_FILLED = rb"<%sc [^>]*?\br=.([A-Z]+)(\d+)[^>/]*>" % _PREFIX
_PLACE = re.compile(_FILLED)
_SHARED_TEXT = re.compile(rb" t=.s[\"'][^>]*>\s*<%sv>(\d+)" % _PREFIX)
_FORMULA = re.compile(
    rb"(%s)\s*<%sf\b([^>]*)>(?:[^<]*</%sf>)?\s*(?:<%s(?:v|is)\b[^>]*>(<\w|[^<]*))?"
    % (_FILLED, *[_PREFIX] * 3)
)
_ARRAY_END = re.compile(rb"\bref=.[A-Z]+\d+:([A-Z]+)(\d+)")


@dataclass
class SheetSurvey:
    height: int = 0
    width: int = 0
    uncalculated: list[Cell] = field(default_factory=list)


@dataclass
class Workbook:
    archive: zipfile.ZipFile
    packed_bytes: int

    def survey(self, name: str) -> SheetSurvey:
        """Refuses a sheet too large for calamine, which allots every cell and copies shared text."""
        survey, characters = SheetSurvey(), 0
        formulas: dict[int, list[tuple[Cell, bytes | None]]] = defaultdict(list)
        for block in self._blocks(self._member(name)):
            if places := _PLACE.findall(block):
                survey.width = max(survey.width, *map(_column, {letters for letters, _ in places}))
                survey.height = max(survey.height, *(int(row) for _, row in places))
            cells = survey.width * survey.height
            check_limit(cells, MAX_OBJECT_CELLS, "cells in a sheet, from A1 to its last cell")
            uses = Counter(_SHARED_TEXT.findall(block))
            characters += sum(count * self._shared_lengths[int(index)] for index, count in uses.items())
            self.check_text(characters)
            for cell, value in _formulas(block):
                formulas[cell[1]].append((cell, value))
        for column in formulas.values():
            # A program that cannot calculate writes no value, or writes 0 and asks for a calculation.
            blank = self._asks_for_calculation and {value for _, value in column} <= {None, b"0", b""}
            survey.uncalculated += [cell for cell, value in column if blank or value is None]
        return survey

    def check_text(self, characters: int) -> None:
        check_expansion(
            self.packed_bytes, characters, "Shorten or remove a long text that many cells repeat."
        )
        check_limit(characters, MAX_OBJECT_BYTES, "characters in a sheet")

    @cached_property
    def _book(self) -> ElementTree.Element:
        return ElementTree.fromstring(self._read("workbook.xml"))

    @cached_property
    def _asks_for_calculation(self) -> bool:
        return any(part.get("fullCalcOnLoad") in ("1", "true") for part in self._book.iterfind("{*}calcPr"))

    @cached_property
    def _shared_lengths(self) -> list[int]:
        """In bytes, with their markup."""
        pattern = rb"<%ssi\b" % _PREFIX
        return [len(text) for text in re.split(pattern, self._read("sharedStrings.xml"))[1:]]

    def _find(self, ending: str) -> str:
        ending = f"/{ending.lower().lstrip('/')}"
        return next(n for n in self.archive.namelist() if f"/{n}".replace("\\", "/").lower().endswith(ending))

    def _read(self, ending: str) -> bytes:
        return self.archive.read(self._find(ending))

    def _member(self, name: str) -> str:
        sheet = next(sheet for sheet in self._book.iterfind(".//{*}sheet") if sheet.get("name") == name)
        identity = next(value for key, value in sheet.items() if key.endswith("}id"))
        links = ElementTree.fromstring(self._read("workbook.xml.rels"))
        return self._find(next(link.attrib["Target"] for link in links if link.get("Id") == identity))

    def _blocks(self, member: str) -> Iterator[bytes]:
        """The sheet's XML, cut between rows."""
        rest = b""
        with self.archive.open(member) as stream:
            while block := stream.read(_BLOCK_BYTES):
                rows, _, rest = (rest + block).rpartition(b"row>")
                yield rows
        yield rest


def _formulas(block: bytes) -> Iterator[tuple[Cell, bytes | None]]:
    """Each cell that a formula fills, with the saved value."""
    if not any(tag in block for tag in (b"<f", b":f")):
        return
    for found in _FORMULA.finditer(block):
        tag, letters, row, attributes, value = found.groups()
        value = value if value or b"str" in tag else None
        end = _ARRAY_END.search(attributes) if b"array" in attributes else None
        # An array formula is written in its first cell alone: its top row stands for the rest.
        for column in range(_column(letters) - 1, _column(end[1] if end else letters)):
            yield (int(row) - 1, column), value


def _column(letters: bytes) -> int:
    """From 1, for A."""
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


def cell_name(row: int, column: int) -> str:
    """As a spreadsheet shows it: B3 for row 2 and column 1."""
    letters, column = "", column + 1
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row + 1}"
