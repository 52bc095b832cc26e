"""A results folder as the pipeline stores it and the report reads it. It holds data only, never code."""

import errno
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from inference import packing
from inference.records import Draws, Figure, Labels, Layer, Panel, Result, Row, with_labels

# Format 1 had no digests of its own files, and named the study's folder by its absolute path.
FORMAT = 2
STORE = ".store"
_SEAL = b', "record_sha256": "%s"}\n'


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

    @classmethod
    def open(cls, folder: Path) -> "Run":
        record = read_record(folder / STORE / "run.json")
        tasks = [Task(**task) for task in record["tasks"]]
        return cls(folder, record["provenance"], tasks, record["study"], record.get("remarks", ()))

    def result(self, task: Task) -> Result:
        return with_labels(read_result(self.folder, task.key), task.labels)

    def task_rows(self, task: Task) -> list[Row]:
        """The rows alone, which is quicker than the whole result and loads no NumPy."""
        return read_rows(self.folder, task.key)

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


def stored_path(folder: Path, key: str) -> Path:
    path = result_path(folder, key)
    return path if path.exists() else result_path(folder, key, lasting=False)


def write_result(path: Path, result: Result, figures: Sequence[Figure], about: Mapping[str, Any]) -> None:
    record = {
        "rows": packing.plain(result.rows),
        "procedure": result.procedure,
        "tables": result.tables,
        "figures": figures,
        "draws": result.draws,
        "other_draws": result.other_draws,
        "about": about,
    }
    packing.write(path, record)


def read_rows(folder: Path, key: str) -> list[Row]:
    return [Row(**row) for row in packing.read(stored_path(folder, key), arrays=False)["rows"]]


def read_result(folder: Path, key: str) -> Result:
    record = packing.read(stored_path(folder, key))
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


def _figure(record: dict[str, Any]) -> Figure:
    panels = [
        Panel(**{**panel, "layers": [Layer(**layer) for layer in panel["layers"]]}) if panel else None
        for panel in record["panels"]
    ]
    return Figure(**{**record, "panels": panels})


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
