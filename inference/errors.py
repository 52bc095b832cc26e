"""What the product raises on purpose."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Problem:
    """One thing wrong with a study or its data: where, why, and what to do about it."""

    cause: str
    remedy: str = ""
    file: str = ""
    line: int | None = None
    # For the two kinds that callers treat apart: YAML that cannot be read, and a value that it has cut up.
    code: Literal["", "syntax", "cut"] = ""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        text = f"{place}: {self.cause}" if place else self.cause
        return f"{text}\n  {self.remedy}" if self.remedy else text


class InvalidStudy(Exception):
    """The study or its data cannot be run. The command exits with status 2."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = tuple(dict.fromkeys(problems))

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class FormulaError(Exception):
    """A formula cannot be read or evaluated. The caller knows its place, and makes it a Problem."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}".strip()


class OutputFailed(Exception):
    """A valid output has no trustworthy answer. The message is the note of its `failed` rows."""


def closest(name: str, known: Iterable[str]) -> str | None:
    """The known name of which this may be a misspelling."""
    by_case = {candidate.lower(): candidate for candidate in sorted(known)}
    close = difflib.get_close_matches(name.lower(), by_case, n=1, cutoff=0.55)
    return by_case[close[0]] if close else None


def nearest(name: str, known: Iterable[str]) -> str:
    """A remedy for a misspelt name: the nearest valid one, or else a few to choose from."""
    choices = sorted(set(known))
    if (meant := closest(name, choices)) is not None:
        return f"Did you mean `{meant}`?"
    shown = ", ".join(f"`{choice}`" for choice in choices[:20])
    return f"Choose from {shown}{', …' if len(choices) > 20 else '.'}" if shown else ""
