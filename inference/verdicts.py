"""How far a number can be trusted: a status, a note for the reader, and a code for the program."""

from dataclasses import dataclass, field
from typing import get_args

from inference.records import Row, Status

GRAVITY = get_args(Status)


@dataclass(frozen=True)
class Verdict:
    """Adding two keeps the graver status and both notes. Logic asks for a `code`, and never reads a note."""

    status: Status = "ok"
    note: str = ""
    code: str = ""
    # The verdicts of which this is the sum.
    parts: tuple["Verdict", ...] = field(default=(), compare=False, repr=False)

    def __add__(self, other: "Verdict") -> "Verdict":
        note = self.note if other.note in self.note else f"{self.note} {other.note}".strip()
        parts = dict.fromkeys((*(self.parts or [self]), *(other.parts or [other])))
        return Verdict(max(self.status, other.status, key=GRAVITY.index), note, parts=tuple(parts))

    def has(self, code: str) -> bool:
        return any(part.code == code for part in self.parts or [self])

    def without(self, code: str) -> "Verdict":
        return sum((part for part in self.parts or [self] if part.code != code), Verdict())

    def on(self, row: Row) -> Row:
        if self.status == "ok" and not self.note:
            return row
        both = Verdict(row.status, row.note) + self
        return row.but(status=both.status, note=both.note)
