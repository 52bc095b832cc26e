"""A study as it was written, after `extends` and changes, with the place of every key."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np

from inference.errors import Problem
from inference.study.document import KeyPath

Place: TypeAlias = tuple[str, int | None]
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Source:
    """`raw` is never modified: a change copies the mappings on its path, and shares the rest."""

    raw: Mapping[str, Any]
    # The folder that the paths in `raw` start from.
    folder: Path
    # The study's file as it was named; empty for a dict.
    file: str = ""
    trust: bool = False
    places: Mapping[KeyPath, Place] = field(default_factory=dict)
    # Where the values that replaced those of the file came from.
    changed: Mapping[KeyPath, Place] = field(default_factory=dict)
    # The keys that changes made, which may be misspellings of those that they were meant to replace.
    added: tuple[KeyPath, ...] = ()
    # What was found wrong while reading.
    slips: tuple[Problem, ...] = ()
    # Work that the sweep points of one study share.
    memo: dict[Any, Any] = field(default_factory=dict, repr=False)
    # Once it is lowered: the study before that, and the key there that each generated entry came from.
    written: "Source | None" = field(default=None, repr=False)
    origins: Mapping[tuple[str, str], KeyPath] = field(default_factory=dict)
    # For a design of another size: a table, its column of groups or None for rows, and how many there are.
    resize: tuple[str, str | None, int] | None = None

    def section(self, name: str) -> Mapping[str, Any]:
        return mapping(self.raw.get(name))

    def origin(self, path: KeyPath) -> KeyPath:
        """The key that the user wrote, for one that may be generated."""
        origin = self.origins.get((str(path[0]), str(path[1])), path) if len(path) > 1 else path
        return path if origin == path[:2] else origin

    def place(self, path: KeyPath) -> Place:
        """The file and line of a key or, failing that, of the nearest key that holds it."""
        path = self.origin(path)
        starts = [path[:length] for length in range(len(path), 0, -1)]
        known = [
            places[start] for places in (self.changed, self.places) for start in starts if start in places
        ]
        return known[0] if known else (self.file, None)

    def problem(self, path: KeyPath, cause: str, remedy: str = "") -> Problem:
        file, line = self.place(path)
        origin = dotted(self.origin(path))
        return Problem(cause.replace(f"`{dotted(path)}`", f"`{origin}`"), remedy, file or origin, line)

    def reuse(self, step: Any, inputs: tuple[Any, ...], work: Callable[[], T]) -> T:
        """The result of a step, from its last call if that had the very same inputs."""
        last = self.memo.get(step := self.memo_key(step))
        if last is None or len(last[0]) != len(inputs) or not all(map(same, last[0], inputs)):
            last = self.memo[step] = (inputs, work())
        result: T = last[1]
        return result

    def memo_key(self, step: Any) -> Any:
        """A step may be taken both before and after lowering."""
        return step if self.written is None else (step, "lowered")

    def to_json(self) -> dict[str, Any]:
        return {"folder": str(self.folder), "file": self.file, "study": plain(self.raw)}

    @classmethod
    def from_json(cls, frozen: Mapping[str, Any], trust: bool = False) -> "Source":
        return cls(frozen["study"], Path(frozen["folder"]), frozen["file"], trust)


NOTHING: Mapping[str, Any] = {}


def mapping(value: Any) -> Mapping[str, Any]:
    """The value if it is a mapping. Whoever validates it reports one that is not."""
    return value if isinstance(value, dict) else NOTHING


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (frozenset, str) and a == b)


def dotted(path: KeyPath) -> str:
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")


def plain(value: Any) -> Any:
    """As strict JSON, in forms that a study reads back to the same values."""
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray):
        is_strict = value.dtype.kind != "f" or np.isfinite(value).all()
        return value.tolist() if is_strict else plain(value.tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value
