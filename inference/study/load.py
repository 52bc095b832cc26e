"""A path or a dict to a Source, with the caller's changes made."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

from inference.errors import InvalidStudy, Problem
from inference.study.blind import without_hidden_values
from inference.study.changes import with_changes
from inference.study.extends import read_source, seen_from, with_files
from inference.study.objects import from_python
from inference.study.source import Source

StudyLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Source


def load_source(source: StudyLike, changes: Mapping[str, Any], trust: bool) -> Source:
    read = source if isinstance(source, Source) else read_source(source, trust)
    read = replace(read, trust=trust or read.trust)

    def located(name: str) -> str:
        """A file named in a change may be seen from the study's folder, or from the working one."""
        here, there = Path(name), read.folder / name
        if not os.path.exists(here):  # noqa: PTH110 - unlike Path.exists, it never raises
            return name
        if not there.exists():
            return seen_from(read.folder, Path.cwd(), name)
        if not here.samefile(there):
            cause = f"`{name}` is both in the working folder and in the study's."
            raise InvalidStudy(Problem(cause, "Give the whole path.", "--set"))
        return name

    values = {
        path: with_files(from_python(value, tuple(path.split("."))), path, located)
        for path, value in changes.items()
    }
    return without_hidden_values(with_changes(read, values) if changes else read)
