"""An output's tables as CSV, and its draws."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from inference.records import Draws, Table
from inference.store import file_name
from inference.tabular import write_csv

MOST_HELD_ROWS = 1000


class Export:
    """One output at its points. Draws and simulated data get a folder a point; other tables are stacked."""

    def __init__(self, into: Path) -> None:
        into.mkdir(exist_ok=True)
        self.into, self.count, self.held = into, 0, 0
        self.files: dict[tuple[str, ...], Path] = {}
        self.begun: set[Path] = set()
        self.stacked: dict[tuple[str, ...], list[tuple[Any, ...]]] = {}

    def add(self, point: Mapping[str, Any], tables: Mapping[str, Table], draws: Mapping[str, Draws]) -> None:
        self.count += 1
        apart = {name: table for name, table in tables.items() if name.startswith("data-")}
        for name, table in tables.items():
            if name not in apart:
                self._stack(name, point, table)
        if not (apart or draws):
            return
        own = self.into / f"point-{self.count}" if point else self.into
        own.mkdir(exist_ok=True)
        for name, table in apart.items():
            write_csv(own / f"{file_name(name)}.csv", list(table), _rows(table))
        for name, each in draws.items():
            from inference.pipeline.netcdf import write_draws

            write_draws(own / f"{file_name(name)}.nc", each)
        if point:
            self._append(self.into / "points.csv", ["folder", *point], [[own.name, *point.values()]])

    def _append(self, path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
        """An attempt that was cut short may have left the file."""
        write_csv(path, header, rows, append=path in self.begun)
        self.begun.add(path)

    def _stack(self, name: str, point: Mapping[str, Any], table: Table) -> None:
        if (layout := (name, *point, *table)) not in self.files:
            # A table's columns can differ between points, as when the model is swept.
            others = sum(known[0] == name for known in self.files)
            self.files[layout] = self.into / f"{file_name(name)}{f'.{others + 1}' if others else ''}.csv"
        rows = [(*point.values(), *row) for row in _rows(table)]
        self.stacked.setdefault(layout, []).extend(rows)
        self.held += len(rows)
        if self.held > MOST_HELD_ROWS:
            self.flush()

    def flush(self) -> None:
        for layout, rows in self.stacked.items():
            self._append(self.files[layout], layout[1:], rows)
        self.stacked, self.held = {}, 0


def _rows(table: Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(c.tolist() if hasattr(c, "tolist") else c for c in table.values()), strict=True)
