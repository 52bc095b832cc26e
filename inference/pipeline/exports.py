"""An output's tables as CSV, and its draws as NetCDF in ArviZ's layout."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from inference.records import Draws, Result, Table
from inference.store import file_name
from inference.tabular import write_csv

MOST_HELD_ROWS = 1000
GROUPS = ("posterior", "sample_stats", "log_prior", "log_likelihood")


def export(results: Iterable[tuple[Mapping[str, Any], Result]], into: Path) -> None:
    """One output at its points. Draws and simulated data get a folder a point; other tables are stacked."""
    into.mkdir()
    files: dict[tuple[str, ...], Path] = {}
    stacked: dict[tuple[str, ...], list[tuple[Any, ...]]] = {}

    def flush() -> None:
        for layout, rows in stacked.items():
            write_csv(files[layout], layout[1:], rows, append=True)
        stacked.clear()

    for number, (point, result) in enumerate(results, 1):
        own = into / f"point-{number}" if point else into
        for name, table in result.tables.items():
            if name.startswith("data-"):
                own.mkdir(exist_ok=True)
                write_csv(own / f"{file_name(name)}.csv", list(table), _rows(table))
                continue
            if (layout := (name, *point, *table)) not in files:
                # A table's columns can differ between points, as when the model is swept.
                others = sum(known[0] == name for known in files)
                files[layout] = into / f"{file_name(name)}{f'.{others + 1}' if others else ''}.csv"
            stacked.setdefault(layout, []).extend((*point.values(), *row) for row in _rows(table))
        if sum(map(len, stacked.values())) > MOST_HELD_ROWS:
            flush()
        further = {f"draws-{name}": draws for name, draws in result.other_draws.items()}
        for name, draws in {"draws": result.draws, **further}.items():
            if draws:
                own.mkdir(exist_ok=True)
                write_draws(own / f"{file_name(name)}.nc", draws)
        if point and own.exists():
            write_csv(into / "points.csv", ["folder", *point], [[own.name, *point.values()]], append=True)
    flush()


def _rows(table: Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(c.tolist() if isinstance(c, np.ndarray) else c for c in table.values()), strict=True)


def write_draws(path: Path, draws: Draws) -> None:
    import h5netcdf
    import h5py

    groups = {name: getattr(draws, name) for name in GROUPS}
    # No other process has this file, and HDF5 fails where the file system has no locks.
    with h5netcdf.File(path, "w", locking=False) as file:
        for title, variables in groups.items():
            if not variables:
                continue
            group = file.create_group(title)
            group.attrs["inference_library"] = "inference"
            for name, values in variables.items():
                array = np.asarray(values)
                axes = _axes(name, array.shape, draws)
                axes["draw"] *= draws.log_likelihood_step if title == "log_likelihood" else 1
                for axis, labels in axes.items():
                    if axis not in group.dimensions:
                        group.dimensions[axis] = len(labels)
                        is_text = labels.dtype.kind in "OUT"
                        kind = h5py.string_dtype() if is_text else labels.dtype
                        group.create_variable(
                            axis, (axis,), kind, data=labels.astype(object) if is_text else labels
                        )
                is_flag = array.dtype == bool
                stored = array.astype(np.int8) if is_flag else array
                variable = group.create_variable(_free(name, ("chain", "draw")), tuple(axes), data=stored)
                if is_flag:
                    # NetCDF has no booleans; this is how xarray marks them.
                    variable.attrs["dtype"] = "bool"


def _axes(name: str, shape: tuple[int, ...], draws: Draws) -> dict[str, np.ndarray]:
    names = ["chain", "draw", *(f"{name}_dim_{number}" for number in range(len(shape) - 2))]
    axes = [(axis, np.arange(length)) for axis, length in zip(names, shape, strict=True)]
    if name in draws.dimensions and len(shape) > 2:
        axis, labels = draws.dimensions[name]
        axes[2] = (_free(axis, ("chain", "draw", *draws.posterior)), np.asarray(labels))
    return dict(axes)


def _free(name: str, taken: tuple[str, ...]) -> str:
    """Variables and dimensions share one set of names, in which a slash would mean a group."""
    return f"{name}_" if name in taken else name.replace("/", "_")
