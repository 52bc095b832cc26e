"""Files past a limit are refused before they can exhaust memory."""

import gzip
import subprocess
import sys
import tracemalloc
import zipfile

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest

from inference.errors import InvalidStudy
from inference.tables import source
from inference.tables.read import read_table

READ_UNDER_A_CAP = """
import resource, sys
from inference.errors import InvalidStudy
from inference.tables.read import read_table

resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
for path in sys.argv[1:]:
    try:
        table = read_table(path)
        print(table.numbers(table.headers[0]), table.labels(table.headers[0]), "pandas" in sys.modules)
    except InvalidStudy as error:
        print(error.problems[0].cause)
"""


def repeat_text(model, path):
    """A workbook whose every row points to the same long text."""
    rows = "".join(f'<row r="{i}"><c r="A{i}" t="s"><v>0</v></c></row>' for i in range(1, 100_000))
    parts = {
        "xl/sharedStrings.xml": f"<sst><si><t>{'x' * 32_000}</t></si></sst>",
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
    }
    with zipfile.ZipFile(model) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in {*old.namelist(), *parts}:
            new.writestr(name, parts.get(name) or old.read(name))


def read_apart(paths):
    command = [sys.executable, "-c", READ_UNDER_A_CAP, *map(str, paths)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory needs Linux.")
def test_oversized_files(tmp_path):
    (tmp_path / "bomb.csv.gz").write_bytes(gzip.compress(b"0\n" * 5 * 10**6) * 1000)
    (tmp_path / "line.csv").write_text("1" * 5 * 10**6)
    (tmp_path / "wide.csv").write_text("1," * 30_000)
    (tmp_path / "hollow.csv").write_text("1," * 1000 + "\n" + ("1," * 1000 + "\n") * 60 + "\n" * 10**6)
    with (tmp_path / "sparse.csv").open("wb") as file:
        file.truncate(3 * 10**9)
    with (tmp_path / "claim.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**11,)}
        )
    with zipfile.ZipFile(tmp_path / "bomb.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(7 * 10**7))
    with h5py.File(tmp_path / "unwritten.h5", "w") as file:
        file.create_dataset("x", (10**11,), "f8", chunks=(1000,))
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "corner.xlsx")
    repeat_text(tmp_path / "corner.xlsx", tmp_path / "repeated.xlsx")
    (tmp_path / "lists.json.gz").write_bytes(gzip.compress(b"[" + b"0," * 21 * 10**6 + b"0]"))
    labels = pa.DictionaryArray.from_arrays(np.zeros(10**6, "i4"), ["x" * 30_000])
    pyarrow.parquet.write_table(pa.table({"g": labels}), tmp_path / "coded.parquet", write_statistics=False)
    paths = sorted(tmp_path.iterdir())
    causes = read_apart(paths)
    assert [path.name for path, cause in zip(paths, causes, strict=True) if "limit" not in cause] == []


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory needs Linux.")
def test_text_is_read_without_importing_pandas(saved):
    assert read_apart([saved("Title\nx;y\n1,5;2\n# note\n2;3\n")]) == ["[1.5 2. ] ['1,5' '2'] False"]


@pytest.mark.parametrize("name", ["a.h5", "a.parquet"])
@pytest.mark.parametrize("kind", ["f8", "i8"])
def test_a_column_loads_in_little_more_than_its_size(tmp_path, name, kind):
    values = np.zeros(10**7, kind)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = values
    pyarrow.parquet.write_table(pa.table({"x": values}), tmp_path / "a.parquet")
    tracemalloc.start()
    try:
        assert read_table(tmp_path / name).numbers("x").shape == values.shape
        assert tracemalloc.get_traced_memory()[1] < 1.4 * values.nbytes
    finally:
        tracemalloc.stop()


def test_a_gzip_file_that_is_measured_before_it_is_kept(saved, monkeypatch):
    monkeypatch.setattr(source, "_KEPT_UNMEASURED_BYTES", 1_500_000)
    content = np.random.default_rng(0).bytes(3_500_000)
    assert source.read_bytes(saved(gzip.compress(content, 1), "a.gz")) == content


def test_a_gzip_file_past_the_limit_is_refused_from_its_start_and_its_stated_size(saved, monkeypatch):
    monkeypatch.setattr(source, "_KEPT_UNMEASURED_BYTES", 1_500_000)
    digits = np.random.default_rng(0).integers(48, 58, 9_000_000, "u1").tobytes()
    packed = gzip.compress(digits, 1)
    # The damage would be the error, if the file were read that far.
    middle = len(packed) // 2
    path = saved(packed[:middle] + b"\xff" * 100 + packed[middle + 100 :], "a.gz")
    with pytest.raises(InvalidStudy, match="limit of 8,000,000 bytes"):
        source.read_bytes(path, 8_000_000)
    # One whose start packs far better than the rest is within the limit.
    content = bytes(3_000_000) + digits[:4_000_000]
    assert source.read_bytes(saved(gzip.compress(content, 1), "b.gz"), 8_000_000) == content
