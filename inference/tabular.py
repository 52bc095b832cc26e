"""The records of the summary, and CSV files whose text no spreadsheet takes for a formula."""

import csv
import io
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from inference.records import Row

COLUMNS = (
    *("output", "kind", "method", "via", "of", "quantity", "value", "mc_error", "status", "note"),
    *("level", "piece", "under"),
)
_BLANK = dict.fromkeys(COLUMNS[2:])
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r\n]")
_NUMBER = re.compile(r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|inf)")


def summary_record(output: str, kind: str, point: Mapping[str, Any], row: Row) -> dict[str, Any]:
    """One line of the summary. It has a key for a truth or a swept path only where that applies."""
    record: dict[str, Any] = {"output": output, "kind": kind, **_BLANK, **vars(row)}
    del record["truth"], record["at"]
    for name in ("value", "mc_error", "level"):
        if record[name] is not None:
            record[name] = float(record[name])
    for name, value in row.truth.items():
        record[f"truth.{name}"] = value
    for name, value in row.at.items():
        record[f"at.{name}"] = value
    for path, value in point.items():
        record[path] = json.dumps(value, ensure_ascii=False) if isinstance(value, (list, dict)) else value
    return record


def summary_columns(records: Iterable[Mapping[str, Any]]) -> list[str]:
    extra = dict.fromkeys(name for record in records for name in record if name not in COLUMNS)
    return [*COLUMNS, *sorted(extra, key=lambda name: not name.startswith(("truth.", "at.")))]


def cell(value: Any) -> str:
    """Numbers at full precision. Text that would start a formula gets an apostrophe, as OWASP advises."""
    if isinstance(value, str):
        return as_text(value)
    if value is None or value != value:
        return ""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, (list, dict)) else str(value)


@lru_cache(maxsize=1024)
def as_text(value: str) -> str:
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


def csv_field(value: Any) -> str:
    """The `cell` as it stands in a line of CSV."""
    return cell(value) if isinstance(value, int | float) else _quoted(cell(value))


@lru_cache(maxsize=1024)
def _quoted(text: str) -> str:
    csv.writer(line := io.StringIO()).writerow([text, ""])
    return line.getvalue().removesuffix(",\r\n")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]], append: bool = False) -> None:
    with path.open("a" if append else "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        if not file.tell():
            writer.writerow(map(cell, header))
        writer.writerows(map(cell, row) for row in rows)
