"""A results folder as the pipeline stores it and the report reads it. It holds data only, never code."""

import errno
import hashlib
import json
import os
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from inference import packing
from inference.records import Draws, Figure, Labels, Layer, Panel, Result, Row, as_shown

# Format 1 had no digests of its own files, and named the study's folder by its absolute path.
FORMAT = 2
STORE = ".store"
# For more results than this, listing their folder is quicker than asking for each.
MOST_LOOKED_UP = 1000
_GONE = "A result is no longer stored, as after `inference clean`. Run the study again"
_SEAL = b', "record_sha256": "%s"}\n'
_DEFAULTS = vars(Row("", None)) | {"quantity": ..., "value": ...}


@dataclass(frozen=True)
class Task:
    """One output at one sweep point. The key is a digest of everything that its result depends on."""

    output: str
    kind: str
    point: Mapping[str, Any]
    key: str
    # A short digest of each part of that, by which a rerun can say what changed.
    inputs: str = ""
    # For its figures. They are no part of the key.
    labels: Labels = field(default_factory=dict)


@dataclass(frozen=True)
class Run:
    """A finished run of a study."""

    folder: Path
    # What provenance.json holds.
    provenance: Mapping[str, Any]
    # In the order of summary.csv: by output, then by point.
    tasks: Sequence[Task]
    # The study as validated, at its first point: title, description, data, parameters, define, model,
    # priors, hypotheses, and the outputs with their defaults filled in.
    study: Mapping[str, Any] = field(default_factory=dict)
    # What the run did to spare files of the user's.
    remarks: Sequence[str] = ()
    # Whether an output failed or did not converge. Release 0.1.0 did not record it.
    has_failed: bool = False

    @classmethod
    def open(cls, folder: Path) -> "Run":
        record = read_record(folder / STORE / "run.json")
        tasks = [Task(**task) for task in record["tasks"]]
        more = record.get("remarks", ()), record.get("has_failed", False)
        return cls(folder, record["provenance"], tasks, record["study"], *more)

    @cached_property
    def results(self) -> "Results":
        return Results(self.folder)

    def result(self, task: Task) -> Result:
        result = self.results.result(task.key)
        if (path := redrawn_path(self.folder, task.key)).exists():
            result = replace(result, figures=lambda: list(map(_figure, packing.read(path))))
        plot = self.study.get("outputs", {}).get(task.output, {}).get("plot")
        return as_shown(result, task.labels, None if task.point else plot)

    def task_rows(self, task: Task) -> list[Row]:
        """The rows alone, which is quicker than the whole result and loads no NumPy."""
        return self.results.rows(task.key)

    def rows(self) -> Iterator[tuple[Task, Row]]:
        return ((task, row) for task in self.tasks for row in self.task_rows(task))


def file_name(name: str) -> str:
    """A user's name as one part of a path: itself where that is safe, and never that of another."""
    if re.fullmatch(r"\w[\w-]{0,59}", name):
        return name
    stem = re.sub(r"[^\w-]+", "_", name)[:40].strip("_-")
    return f"{stem}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def result_path(folder: Path, key: str, lasting: bool = True) -> Path:
    """A result that is not lasting, such as a failure for lack of memory, serves one run only."""
    return folder.joinpath(STORE, "tasks", key if lasting else f"{key}.once")


class Results:
    """The stored results of a folder, by key. One that was computed in a batch shares the batch's file."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.batches = folder, folder / STORE / "batches"
        self.parts: dict[str, packing.Part] = {}
        self.seen: set[str] = set()

    def _look_for_batches(self) -> None:
        with suppress(FileNotFoundError):
            for name in sorted(set(os.listdir(self.batches)) - self.seen):  # noqa: PTH208
                if parts := "." not in name and packing.parts_of(self.batches / name):
                    self.parts |= {part.name: part for part in parts}
                    self.seen.add(name)

    def missing(self, keys: Iterable[str]) -> list[str]:
        """Those that have no result by now, lasting or not."""
        self._look_for_batches()
        stem = f"{result_path(self.folder, '')}/"
        if len(rest := [key for key in keys if key not in self.parts]) > MOST_LOOKED_UP:
            with suppress(FileNotFoundError):
                stored = {name.removesuffix(".once") for name in os.listdir(stem)}  # noqa: PTH208
                return [key for key in rest if key not in stored]
        return [
            key
            for key in rest
            if not (os.access(stem + key, os.F_OK) or os.access(f"{stem}{key}.once", os.F_OK))
        ]

    def _place(self, key: str) -> Path | packing.Part:
        if key not in self.parts:
            for path in (result_path(self.folder, key), result_path(self.folder, key, lasting=False)):
                if path.exists():
                    return path
            self._look_for_batches()
        return self.parts.get(key) or result_path(self.folder, key)

    def not_reusable(self, keys: Sequence[str]) -> set[str]:
        """Those whose results are missing or damaged, or may not last."""
        lost = set(self.missing(keys))
        places = (
            (key, self.parts.get(key) or result_path(self.folder, key)) for key in keys if key not in lost
        )
        return lost.union(key for key, place in places if not packing.is_whole(place))

    def _open(self, key: str) -> tuple[IO[bytes], Path | packing.Part]:
        try:
            return packing.path_of(place := self._place(key)).open("rb"), place
        except FileNotFoundError:
            # `inference clean` may have moved it to another batch's file.
            self.parts, self.seen = {}, set()
        if self.missing([key]):
            raise FileNotFoundError(errno.ENOENT, _GONE, str(self.folder))
        return packing.path_of(place := self._place(key)).open("rb"), place

    def records(self, keys: Iterable[str], arrays: bool = False) -> Iterator[dict[str, Any]]:
        """A batch's file stays open while the keys are its own."""
        with ExitStack() as stack:
            opened = None
            for key in keys:
                place: Path | packing.Part | None = self.parts.get(key)
                if place is None or packing.path_of(place) is not opened:
                    stack.close()
                    file, place = self._open(key)
                    opened = packing.path_of(place)
                    stack.enter_context(file)
                yield packing.read_from(file, place, arrays)

    def record(self, key: str, arrays: bool = False) -> dict[str, Any]:
        (record,) = self.records([key], arrays)
        return record

    def rows(self, key: str) -> list[Row]:
        return [Row(**row) for row in self.record(key)["rows"]]

    def result(self, key: str) -> Result:
        record = self.record(key, arrays=True)
        return Result(
            rows=[Row(**row) for row in record["rows"]],
            procedure=record["procedure"],
            tables=record["tables"],
            figures=lambda: [_figure(figure) for figure in record["figures"]],
            draws=Draws(**record["draws"]) if record["draws"] else None,
            other_draws={
                name: Draws(**draws) if draws else None for name, draws in record["other_draws"].items()
            },
        )

    def write(self, records: Mapping[str, Any], lasting: bool = True) -> None:
        """Stores what `record_of` has made, by key."""
        if lasting and len(records) > 1:
            self._write_batch({key: b"".join(packing.packed(key, one)) for key, one in records.items()})
        else:
            for key, record in records.items():
                packing.write(result_path(self.folder, key, lasting), record)

    def _write_batch(self, packed: Mapping[str, bytes]) -> None:
        packing.write_many(self.batches / os.urandom(16).hex(), packed)

    def discard(self, keys: Collection[str]) -> None:
        for key in set(keys).difference(self.missing(keys)):
            result_path(self.folder, key).unlink(missing_ok=True)
            result_path(self.folder, key, lasting=False).unlink(missing_ok=True)
        for name in self.seen if not self.parts.keys().isdisjoint(keys) else ():
            parts = packing.parts_of(path := self.batches / name)
            if len(kept := [part for part in parts if part.name not in keys]) < len(parts):
                content = path.read_bytes()
                if kept:
                    self._write_batch({p.name: content[p.start : p.start + p.size] for p in kept})
                path.unlink()
        self.parts, self.seen = {}, set()


def record_of(result: Result, figures: Sequence[Figure], about: Mapping[str, Any]) -> dict[str, Any]:
    """A row is stored without the fields that have their defaults."""
    rows = [
        {name: packing.plain(value) for name, value in vars(row).items() if value != _DEFAULTS[name]}
        for row in result.rows
    ]
    return {
        "rows": rows,
        "procedure": result.procedure,
        "tables": result.tables,
        "figures": figures,
        "draws": result.draws,
        "other_draws": result.other_draws,
        "about": about,
    }


def form_of(row: Mapping[str, Any]) -> Hashable:
    """All of a stored row but its value and that value's error. A sweep repeats a few forms many times."""
    rest = {**row, "value": None, "mc_error": None}
    return repr(rest) if "truth" in rest or "at" in rest else tuple(rest.items())


def _figure(record: dict[str, Any]) -> Figure:
    return Figure(**{**record, "panels": list(map(_panel, record["panels"]))})


def _panel(record: dict[str, Any] | None) -> Panel | None:
    if record is None:
        return None
    layers = [Layer(**layer) for layer in record["layers"]]
    return Panel(**{**record, "layers": layers, "below": _panel(record.get("below"))})


def redrawn_path(folder: Path, key: str) -> Path:
    """Of a task's figures as `plot` asks for them. Its result keeps the default ones."""
    return folder / STORE / "redrawn" / key


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def write_json(path: Path, value: Any) -> None:
    packing.write_whole(path, [json.dumps(value).encode()])


def write_record(path: Path, record: Mapping[str, Any], indent: int | None = None) -> None:
    """JSON whose last key is the SHA-256 of the text before it."""
    text = json.dumps({"format": FORMAT, **record}, indent=indent).encode().removesuffix(b"}").rstrip()
    packing.write_whole(path, [text, _seal(text)])


def read_record(path: Path) -> dict[str, Any]:
    """Raises OSError for a record that is absent or damaged."""
    if not is_intact(path):
        raise OSError(errno.EBADMSG, "This stored file is missing or damaged", str(path))
    return dict(read_json(path))


def is_intact(path: Path) -> bool:
    try:
        content, size = path.read_bytes(), len(_seal(b""))
        if content[-size:] == _seal(content[:-size]):
            return True
        record = json.loads(content)
        return bool(record["format"] == 1 and "record_sha256" not in record)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _seal(text: bytes) -> bytes:
    return _SEAL % hashlib.sha256(text).hexdigest().encode()
