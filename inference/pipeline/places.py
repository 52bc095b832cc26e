"""Paths as a results folder may record them: with nothing of this machine's folders, users or name."""

import hashlib
import os
import re
import socket
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from inference.cache import cache_folder, cache_root
from inference.pipeline.software import PACKAGE

# Some 2,500 folders.
MOST_REMEMBERED_BYTES = 10_000_000
_FOLDERS_OF_A_PATH = re.compile(r"(?<![\w.)\]…/])(/[\w.@+~-]+)+(?=/)")


@dataclass(frozen=True)
class Place:
    """A study's folder. Digests recognise it without naming it; its path is kept in the user's cache."""

    # From the results folder. None where that would spell out folders outside the project.
    relative: str | None
    relative_sha256: str
    absolute_sha256: str

    @classmethod
    def of(cls, folder: Path, results: Path) -> "Place":
        relative, shared = os.path.relpath(folder, results), Path(os.path.commonpath([folder, results]))
        is_project = shared.is_relative_to(Path.cwd()) and not _is_above_projects(shared)
        return cls(relative if shared == folder or is_project else None, _sha256(relative), _sha256(folder))

    @classmethod
    def read(cls, record: Mapping[str, Any]) -> tuple["Place", Path | None]:
        """With the absolute path, where that is known. Format 1 recorded it."""
        if "absolute" in record:
            relative, absolute = record["relative"], record["absolute"]
            return cls(relative, _sha256(relative), _sha256(absolute)), Path(absolute)
        place = cls(**record)
        try:
            return place, Path(os.fsdecode((cache_root() / "places" / place._name).read_bytes()))
        except OSError:
            return place, None

    def remember(self, folder: Path) -> None:
        with suppress(OSError):
            (cache_folder("places", MOST_REMEMBERED_BYTES) / self._name).write_bytes(bytes(folder))

    @property
    def _name(self) -> str:
        return _sha256(self.absolute_sha256)

    def seen_from(self, results: Path) -> Path | None:
        return None if self.relative is None else Path(os.path.normpath(results.resolve() / self.relative))

    def matches(self, other: "Place") -> bool:
        return self.absolute_sha256 == other.absolute_sha256 or self.relative_sha256 == other.relative_sha256


def candidates(record: Mapping[str, Any], results: Path) -> list[Path]:
    """Where the study's folder of a record may be now, the likeliest first."""
    place, absolute = Place.read(record)
    return [folder for folder in (place.seen_from(results), absolute, Path.cwd()) if folder]


def portable(name: str, folder: Path) -> str:
    """An absolute path as seen from the study's folder or from the home folder, if it is near either."""
    if not Path(name).is_absolute():
        return name
    path, home = Path(os.path.realpath(Path(name).parent), Path(name).name), _home()
    if not _is_above_projects(Path(os.path.commonpath([path, folder]))):
        return os.path.relpath(path, folder)
    return f"~/{path.relative_to(home)}" if home.parent != home and path.is_relative_to(home) else name


def shortened(name: str) -> str:
    """A path that is only for show, less its folders if it is absolute."""
    return f"…/{Path(name).name}" if Path(name).is_absolute() else name


def without_paths(text: str, folders: Iterable[Path]) -> str:
    """A message or log, less the folders in its absolute paths. Those given may hold spaces and such."""
    known = {str(folder) for folder in (*folders, PACKAGE.parent, Path(sys.prefix), _home())} - {"/"}
    for folder in sorted(known, key=len, reverse=True):
        text = re.sub(rf"(?<![\w.…]){re.escape(folder)}(?![\w-])", "…", text)
    return _FOLDERS_OF_A_PATH.sub("…", text)


def without_host(log: str) -> str:
    log = re.sub(r"(?im)^\s*(host|user):.*\n", "", log)
    return re.sub(rf"\b{re.escape(socket.gethostname().partition('.')[0])}\b(\.[\w-]+)*", "…", log)


def _is_above_projects(folder: Path) -> bool:
    """Such as / and /home, a path down from which names a user."""
    return folder.parent == folder or folder in _home().parents


def _home() -> Path:
    return Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 - unlike Path.home, it never raises


def _sha256(path: str | Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()
