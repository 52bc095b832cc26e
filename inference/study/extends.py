"""A file or a dict to a Source, merged with the studies that it extends."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from inference.errors import InvalidStudy, Problem, nearest
from inference.study.document import KeyPath, read_document
from inference.study.formulas import LINE_ROLES
from inference.study.limits import MAX_EXTENDED_FILES, MAX_EXTENDS, MAX_FILE_BYTES
from inference.study.objects import from_python
from inference.study.plot import STYLE_FILE
from inference.study.source import Source, as_list, dotted, plain

REMOVE = "remove"
# The dotted paths that hold the name of a file, in the study or in one of its sweeps.
FILE_KEY = re.compile(
    r"((outputs\.[^.]+\.)?sweep\.)?(python|data\.[^.]+\.(file|matrix)|workspace(\.[0-9]+)?(\.file|\.patch)?)"
    r"|(outputs\.[^.]+\.)?sweep\.table"
)


def read_source(source: str | os.PathLike[str] | Mapping[str, Any], trust: bool) -> Source:
    if isinstance(source, Mapping):
        chain = [Source(from_python(source), Path.cwd())]
    else:
        chain = [read_file(Path(source), lambda cause, remedy: Problem(cause, remedy, str(source)))]
    return replace(resolved(chain, count(1)), file=chain[0].file, trust=trust)


def resolved(chain: list[Source], files_read: Iterator[int]) -> Source:
    """The last study of a chain with those that it extends, and its paths as seen from the first."""
    child, merged = chain[-1], Source({}, chain[0].folder)
    if "extends" in child.raw:
        for name in as_list(child.raw["extends"]) or [None]:
            base = read_base(chain, name, next(files_read))
            merged = combined(merged, resolved([*chain, base], files_read), child)
    return extended(merged, child)


def read_file(path: Path, problem: Callable[[str, str], Problem]) -> Source:
    if not os.path.isfile(path):  # noqa: PTH113 - unlike Path.is_file, it never raises
        raise InvalidStudy(problem(f"There is no study file `{path}`.", nearest_file(path)))
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidStudy(
            problem(f"`{path}` cannot be read: {error.strerror}.", "Check its permissions.")
        ) from None
    if len(content) > MAX_FILE_BYTES:
        cause = f"`{path}` is over {MAX_FILE_BYTES // 10**6} MB, the limit for a study file."
        raise InvalidStudy(problem(cause, "Keep long data in a file of their own: `{file: runs.csv}`."))
    document = read_document(content, str(path))
    if not isinstance(document.value, dict):
        remedy = "A study has the keys `data`, `parameters`, `model` and `outputs`: see `inference new`."
        raise InvalidStudy(Problem("This file holds no keys, so it is not a study.", remedy, str(path), 1))
    places = {key: (str(path), line) for key, line in document.lines.items()}
    folder = path.absolute().parent.resolve()
    return Source(document.value, folder, str(path), places=places, slips=tuple(document.problems))


def nearest_file(path: Path) -> str:
    remedy = ""
    with suppress(OSError, ValueError):
        remedy = nearest(path.name, [file.name for file in path.parent.glob(f"*{path.suffix}")])
    return remedy or "Check the path."


def read_base(chain: list[Source], name: Any, files_read: int) -> Source:
    child = chain[-1]

    def problem(cause: str, remedy: str) -> Problem:
        return child.problem(("extends",), cause, remedy)

    if not isinstance(name, str):
        remedy = "Write `extends: base.yaml`, or `extends: [a.yaml, b.yaml]`."
        raise InvalidStudy(problem("`extends` must name study files.", remedy))
    base = read_file(Path(child.file).parent / name, problem)
    if any(study.file and Path(study.file).samefile(base.file) for study in chain):
        circle = " -> ".join(Path(study.file).name for study in [*chain, base] if study.file)
        raise InvalidStudy(problem(f"`extends` goes round in a cycle: {circle}.", "Remove one `extends`."))
    if len(chain) > MAX_EXTENDS:
        raise InvalidStudy(problem(f"`extends` goes over {MAX_EXTENDS} files deep.", "Merge some of them."))
    if files_read > MAX_EXTENDED_FILES:
        raise InvalidStudy(
            problem(f"`extends` reads over {MAX_EXTENDED_FILES} files.", "Merge some of them.")
        )
    return base


def combined(first: Source, second: Source, child: Source) -> Source:
    """Two studies as one. What they set differently is a problem, unless `child` sets it too."""
    slips, places = [*first.slips, *second.slips], {**second.places, **first.places}

    def differ(path: KeyPath) -> None:
        if not sets(child.raw, path):
            cause = f"`{dotted(path)}` differs between {first.place(path)[0]} and {second.place(path)[0]}."
            slips.append(child.problem(("extends",), cause, "Set it in this file, or rename one of them."))

    def merge(one: Any, other: Any, path: KeyPath) -> Any:
        if one is None or other is None or in_full(one, path) == in_full(other, path):
            return other if one is None else one
        if path == ("workspace",):
            return workspaces()
        # An entry of `data` that took keys from both, such as a `where`, would be the data of neither.
        is_mapping = isinstance(one, dict) and isinstance(other, dict)
        if not is_mapping or (len(path) == 2 and path[0] == "data"):
            differ(path)
        if not is_mapping:
            return one
        return {key: merge(one.get(key), other.get(key), (*path, key)) for key in {**one, **other}}

    def workspaces() -> list[Any]:
        found: dict[str, Any] = {}
        for study in (first, second):
            for position, keys in enumerate(as_list(study.raw["workspace"])):
                if (meaning := repr(in_full(keys, ("workspace",)))) not in found:
                    places["workspace", len(found)] = study.place(("workspace", position))
                    found[meaning] = keys
        return list(found.values())

    return replace(first, raw=merge(first.raw, second.raw, ()), places=places, slips=tuple(slips))


def in_full(value: Any, path: KeyPath) -> Any:
    """The value in a form to compare, where two paths to one file are equal."""
    return with_files(plain(value), ".".join(map(str, path)), os.path.normpath)


def sets(raw: Any, path: KeyPath) -> bool:
    """Whether a study gives a value at that path, or replaces something that holds it."""
    if not path or not isinstance(raw, dict):
        return raw is not None
    return path[0] in raw and sets(raw[path[0]], path[1:])


def extended(base: Source, child: Source) -> Source:
    slips = [*base.slips, *child.slips]

    def merge(old: Any, new: Any, path: KeyPath) -> Any:
        if not isinstance(new, dict):
            return old if new is None and len(path) == 1 and isinstance(old, dict) else new
        merged = dict(old) if isinstance(old, dict) else {}
        for key, value in new.items():
            if not removes((*path, key), value, key in merged):
                merged[key] = merge(merged.get(key), value, (*path, key))
            elif key in merged:
                del merged[key]
            else:
                cause = f"There is no `{dotted((*path, key))}` in an extended study to remove."
                slips.append(child.problem((*path, key), cause, nearest(key, merged) or "Delete this key."))
        return merged

    own = {key: value for key, value in child.raw.items() if key != "extends"}
    if child.folder != base.folder:
        own = with_files(own, "", lambda name: seen_from(base.folder, child.folder, name))
    raw = merge(base.raw, own, ())
    return replace(base, raw=raw, places={**base.places, **child.places}, slips=tuple(slips))


def removes(path: KeyPath, value: Any, exists: bool) -> bool:
    """Whether `remove` deletes this key now. As a new line of a hypothesis it is kept, to act there."""
    is_hypothesis_line = len(path) == 4 and path[0] == "hypotheses" and path[2] in LINE_ROLES
    return isinstance(value, str) and value == REMOVE and (exists or not is_hypothesis_line)


def seen_from(folder: Path, origin: Path, name: str) -> str:
    """A path written in `origin`, as it would be written in `folder`."""
    if Path(name).is_absolute() or name.startswith("~"):
        return name
    return (Path(os.path.relpath(origin, folder)) / name).as_posix()


def with_files(value: Any, path: str, change: Callable[[str], str]) -> Any:
    """The value at a dotted path, with the name of every file in it changed."""
    if isinstance(value, dict):
        return {key: with_files(item, f"{path}.{key}".lstrip("."), change) for key, item in value.items()}
    if isinstance(value, list) and ("sweep." in path or path == "workspace"):
        return [with_files(item, path, change) for item in value]
    is_file = FILE_KEY.fullmatch(path) or (path == "plot.style" and str(value).endswith(STYLE_FILE))
    return change(value) if isinstance(value, str) and value != REMOVE and is_file else value
