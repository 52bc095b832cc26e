"""Stored results to summary.csv, and to each output's own files, in one reading."""

import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from inference.pipeline.exports import Export
from inference.records import Draws, Row
from inference.store import Results, Task, file_name, form_of
from inference.tabular import csv_field, summary_columns, summary_record

# Notes that hold numbers make a form for every row.
MOST_FORMS = 10_000


class Summary:
    """Writes the files, and notes what else publishing needs of the results."""

    def __init__(self, results: Results, tasks: Sequence[Task]) -> None:
        self.results, self.tasks = results, tasks
        self.seconds = dict.fromkeys((task.output for task in tasks), 0.0)
        self.devices: set[str] = set()
        self.statuses: set[str] = set()
        # The outputs that may exclude a signal along a sweep.
        self.searches: set[str] = set()
        # The columns that the rows have, as keys.
        self.headings: dict[str, Any] = {}

    def write(self, folder: Path) -> None:
        columns = summary_columns(task.point for task in self.tasks)
        self._write(folder, columns, self._exported(folder))
        # Only the rows can tell if there are columns for truths.
        if (found := summary_columns([self.headings])) != columns:
            self._write(folder, found, self.results.records([task.key for task in self.tasks]))

    def _exported(self, folder: Path) -> Iterator[dict[str, Any]]:
        exports: dict[str, Export] = {}
        records = self.results.records([task.key for task in self.tasks], arrays=True)
        for task, stored in zip(self.tasks, records, strict=True):
            self.seconds[task.output] += stored["about"].get("seconds", 0)
            self.devices.add(stored["about"].get("device", "cpu"))
            if stored["tables"] or stored["draws"] or stored["other_draws"]:
                if task.output not in exports:
                    exports[task.output] = Export(folder / file_name(task.output))
                exports[task.output].add(task.point, stored["tables"], _draws(stored))
            yield stored
        for export in exports.values():
            export.flush()

    def _write(self, folder: Path, columns: Sequence[str], records: Iterator[dict[str, Any]]) -> None:
        lines: dict[Hashable, str] = {}
        with (folder / "summary.csv").open("w", encoding="utf-8", newline="") as file:
            file.write(",".join(map(csv_field, columns)) + "\r\n")
            for task, stored in zip(self.tasks, records, strict=True):
                point, where = [*map(csv_field, task.point.values())], (task.output, *task.point)
                for row in stored["rows"]:
                    if (line := lines.get(form := (where, form_of(row)))) is None:
                        line = lines[form] = self._line(task, Row(**row), columns)
                    error = _number(row["mc_error"]) if "mc_error" in row else ""
                    file.write(line.format(_number(row["value"]), error, *point))
                if len(lines) > MOST_FORMS:
                    lines.clear()

    def _line(self, task: Task, row: Row, columns: Sequence[str]) -> str:
        """That of all rows of one form, with slots for the value, its error and the point."""
        record = summary_record(task.output, task.kind, task.point, row)
        self.headings |= record
        self.statuses.add(row.status)
        if task.point and row.method == "cls":
            self.searches.add(task.output)
        slots = {name: f"{{{place}}}" for place, name in enumerate(("value", "mc_error", *task.point))}
        texts = (csv_field(record.get(name)).replace("{", "{{").replace("}", "}}") for name in columns)
        return ",".join(map(slots.get, columns, texts)) + "\r\n"


def _number(value: float | None) -> str:
    return "" if value is None or math.isnan(value) else repr(float(value))


def _draws(stored: Mapping[str, Any]) -> dict[str, Draws]:
    named = {"draws": stored["draws"]} | {f"draws-{name}": d for name, d in stored["other_draws"].items()}
    return {name: Draws(**each) for name, each in named.items() if each}
