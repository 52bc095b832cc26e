"""Files past a limit are refused before they can exhaust memory."""

import gzip
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import openpyxl
import pytest

READ_UNDER_A_CAP = """
import resource, sys
from inference.errors import InvalidStudy
from inference.study.tables.read import read_table

resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9, 2 * 10**9))
for path in sys.argv[1:]:
    try:
        table = read_table(path)
        print(table.numbers(table.headers[0]), table.labels(table.headers[0]), "pandas" in sys.modules)
    except InvalidStudy as error:
        print(error.problems[0].cause)
"""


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
    paths = sorted(tmp_path.iterdir())
    causes = read_apart(paths)
    assert [path.name for path, cause in zip(paths, causes, strict=True) if "limit" not in cause] == []


@pytest.mark.skipif(sys.platform != "linux", reason="The cap on memory needs Linux.")
def test_text_is_read_without_importing_pandas(saved):
    assert read_apart([saved("Title\nx;y\n1,5;2\n# note\n2;3\n")]) == ["[1.5 2. ] ['1,5' '2'] False"]
