"""Time to load a CSV of ten million rows, beside pandas' own reader: python benchmarks/read_csv.py [ROWS]"""

import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from inference.study.tables.read import read_table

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
    table = read_table(path)
    return {
        name: table.numbers(name) if table.is_numeric(name) else table.labels(name) for name in table.headers
    }


def timed(read: Callable[[Path], object], path: Path) -> float:
    start = time.perf_counter()
    read(path)
    return time.perf_counter() - start


def main() -> None:
    rows = int(float(sys.argv[1])) if len(sys.argv) > 1 else 10**7
    print(f"{rows:,} rows, best of {REPEATS}, pandas {pd.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "events.csv"
        for name, written in samples(rows):
            pyarrow.csv.write_csv(written, path)
            for header, values in ours(path).items():
                np.testing.assert_array_equal(values, written[header].to_numpy())
            times = [(timed(ours, path), timed(pd.read_csv, path)) for _ in range(REPEATS)]
            our_time, their_time = np.min(times, axis=0)
            print(
                f"{name:20} {path.stat().st_size / 1e6:4.0f} MB   inference {our_time:.2f} s   "
                f"pandas {their_time:.2f} s   ratio {our_time / their_time:.2f}"
            )


if __name__ == "__main__":
    main()
