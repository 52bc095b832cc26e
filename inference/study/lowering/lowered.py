"""What a lowering is given, and what it makes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from inference.study.data.build import DataBuilder
from inference.study.data.data import FileRecord
from inference.study.document import KeyPath
from inference.study.predictors import Predictor
from inference.study.source import Source


class Entry(NamedTuple):
    # As it would be written in a study: a formula's text, an array, the keys of a parameter, or `remove`.
    value: Any
    # The key that the user wrote, at which its problems are placed.
    origin: KeyPath


@dataclass
class Lowered:
    """Entries to add to a study, by section and name. A name may be any text: see `formula.tree.quoted`."""

    entries: dict[tuple[str, str], Entry] = field(default_factory=dict)
    # Plain accounts of what was lowered, which become `Study.lowered`.
    descriptions: dict[str, Any] = field(default_factory=dict)
    files: list[FileRecord] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # The parameters of interest, to which `of` defaults.
    poi: tuple[str, ...] = ()
    # Of each parameter with `terms`.
    predictors: dict[str, Predictor] = field(default_factory=dict)
    # The names of the study's own data that were read.
    reads: frozenset[str] = frozenset()

    def add(self, section: str, name: str, value: Any, origin: KeyPath) -> None:
        """A name that the study has too is an error, unless `origin` is that very key or lies within it."""
        self.entries[section, name] = Entry(value, origin)

    def update(self, other: "Lowered") -> None:
        self.entries |= other.entries
        self.descriptions |= other.descriptions
        self.predictors |= other.predictors
        self.files += other.files
        self.notes += other.notes
        self.poi += other.poi


class Lowering(NamedTuple):
    # Whether the study uses it. This is asked at every sweep point of every study.
    applies: Callable[[Source], bool]
    # The names of the data that it reads. They count as in use, so `missing: drop` keeps the same rows.
    reads: Callable[[Source], Iterable[str]]
    # From the study as written, and a function that gives its data. It raises InvalidStudy.
    # `Source.reuse` spares a sweep the work that its points share.
    lower: Callable[[Source, Callable[[], DataBuilder]], Lowered]
