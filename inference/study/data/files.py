"""Data files, each read once however many sweep points use it."""

import hashlib
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from inference.errors import InvalidStudy
from inference.study.data.forms import Matrix
from inference.study.document import KeyPath
from inference.study.extends import nearest_file
from inference.study.source import Source
from inference.tables.options import ReadOptions

if TYPE_CHECKING:
    from inference.tables.documents import JsonFile
    from inference.tables.histograms import HistogramFile
    from inference.tables.read import MatrixFile
    from inference.tables.table import Table

T = TypeVar("T", bound="Table | MatrixFile | JsonFile | HistogramFile")
# A sweep over many files keeps the latest, up to this total size, or a few of them up to the larger size.
KEPT_BYTES = 256_000_000
FEW_FILES, FEW_FILES_BYTES = 8, 1_000_000_000


@dataclass(frozen=True, eq=False)
class Opened(Generic[T]):
    content: T
    sha256: str = ""
    # In bytes, on disk or loaded, whichever is more.
    size: int = 0
    key: KeyPath = ()


def full_path(source: Source, name: str) -> Path:
    return source.folder / os.path.expanduser(name)  # noqa: PTH111 - it leaves `~name` alone if that is no user


def sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def open_file(
    source: Source, key: KeyPath, name: str, read: Callable[..., T], options: ReadOptions
) -> Opened[T]:
    keys = options.model_dump(include=set(ReadOptions.model_fields), exclude_unset=True)
    kept: dict[Any, Opened[Any]] = source.memo.setdefault("files", {})
    if (identity := (name, read, repr(keys))) in kept:
        return kept[identity]
    path = full_path(source, name)
    if not os.path.isfile(path):  # noqa: PTH113
        raise InvalidStudy(
            source.problem(key, f"There is no file `{name}` in {source.folder}.", nearest_file(path))
        )
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    try:
        with ThreadPoolExecutor(1) as beside:
            digest = beside.submit(sha256, path)
            content = read(shown, **keys)
            opened = Opened(content, digest.result(), max(path.stat().st_size, content.nbytes), key)
    except InvalidStudy as error:
        file, line = source.place(key)
        raise InvalidStudy(
            *(p if p.file else replace(p, file=file, line=line) for p in error.problems)
        ) from None
    total = source.memo.get("bytes", 0) + opened.size
    while len(kept) > FEW_FILES and total > KEPT_BYTES:
        total -= kept.pop(next(iter(kept))).size
    for earlier in [other for other in kept if kept[other].key == key] if total > FEW_FILES_BYTES else ():
        total -= kept.pop(earlier).size
    kept[identity], source.memo["bytes"] = opened, total
    return opened


def open_histogram_file(source: Source, name: str, file: str) -> "Opened[HistogramFile]":
    from inference.tables.histograms import open_histograms

    return open_file(source, ("data", name, "file"), file, open_histograms, ReadOptions())


def open_matrix_file(source: Source, name: str, form: Matrix) -> "Opened[MatrixFile]":
    from inference.tables.read import open_matrix

    return open_file(source, ("data", name, "matrix"), form.matrix, open_matrix, form)
