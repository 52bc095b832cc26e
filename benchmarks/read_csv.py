"""Time to load a CSV of ten million rows, beside pandas' own reader: `python -m benchmarks.read_csv`."""

import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import Measurement, table
from inference.tables.read import read_table

Columns = dict[str, np.ndarray]
REPEATS = 3


def samples(rows: int) -> Iterator[tuple[str, pa.Table]]:
    rng = np.random.default_rng(0)
    numbers = {
        "mass": rng.normal(125, 10, rows).round(4),
        "weight": rng.random(rows),
        "hits": rng.poisson(20, rows),
    }
    yield "numbers", pa.table(numbers)
    gaps = pa.array(numbers["mass"], mask=rng.random(rows) < 0.01)
    yield "with empty cells", pa.table(numbers | {"mass": gaps})
    labels = pa.array(["signal", "top", "other"]).take(rng.integers(3, size=rows))
    yield "with quoted labels", pa.table({"sample": labels} | numbers)


def ours(path: Path) -> Columns:
    read = read_table(path)
    return {name: read.numbers(name) if read.is_numeric(name) else read.labels(name) for name in read.headers}


def timed(read: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def measure(rows: int = 10**7) -> list[Measurement]:
    found = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "events.csv"
        for name, written in samples(rows):
            pyarrow.csv.write_csv(written, path)
            for header, values in ours(path).items():
                np.testing.assert_array_equal(values, written[header].to_numpy())
            times = [(timed(ours, path), timed(pd.read_csv, path)) for _ in range(REPEATS)]
            our_time, their_time = np.min(times, axis=0)
            note = f"best of {REPEATS}; the target is 1.5 times the peer's time"
            found.append(
                Measurement(f"{rows:,} rows, {name}", our_time, "pandas", their_time, 0.67, note=note)
            )
    return found


if __name__ == "__main__":
    print(table(measure()))
