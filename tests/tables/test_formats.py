"""Each format, on files that its usual library wrote."""

import datetime
import gzip
import json
import sys

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import uproot
from astropy.io import fits
from astropy.table import MaskedColumn
from astropy.table import Table as AstropyTable

from inference.tables.read import read_matrix, read_table, table_from_frame

X, Y, NAMES = [1, 2, 3], [0.1, np.nan, -1 / 3], ["NA", "007", "Run #1"]
COLUMNS = {"x": np.array(X), "y": np.array(Y), "name": np.array(NAMES)}
FRAME = pd.DataFrame(COLUMNS)
RECORDS = np.array(list(zip(X, Y, NAMES, strict=True)), [("x", "i4"), ("y", "f8"), ("name", "S8")])
MATRIX = np.array([[1, 0.5, 0], [0.5, 2, -0.25], [0, -0.25, 1.5]])


def hdf5(path, contents):
    with h5py.File(path, "w") as file:
        file.update(contents)


def root(path, trees):
    with uproot.recreate(path) as file:
        for name, branches in trees.items():
            file.mktree(name, branches)


def rntuple(path):
    with uproot.recreate(path) as file:
        file.mkrntuple("events", {"x": X, "y": Y, "name": NAMES})


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


WRITERS = {
    "a.csv": lambda path: FRAME.to_csv(path),
    "a.tsv.gz": lambda path: FRAME.to_csv(path, sep="\t", index=False),
    "a.xlsx": lambda path: FRAME.to_excel(path, startrow=2, startcol=1),
    "a.parquet": lambda path: FRAME.to_parquet(path),
    "a.npy": lambda path: np.save(path, RECORDS),
    "a.npz": lambda path: np.savez_compressed(path, scale=2.0, **COLUMNS),
    "a.fits": lambda path: AstropyTable(COLUMNS).write(path),
    "a.fits.gz": lambda path: AstropyTable(COLUMNS).write(path),
    "records.h5": lambda path: hdf5(path, {"run/events": RECORDS}),
    "columns.h5": lambda path: hdf5(path, {"run/x": X, "run/y": Y, "run/name": NAMES}),
    "tree.root": lambda path: root(path, {"events": {"x": X, "y": Y, "name": NAMES}}),
    "rntuple.root": rntuple,
    "lists.json": lambda path: path.write_text(json.dumps({"n": 3, "x": X, "y": Y, "name": NAMES})),
    "a.jsonl": lambda path: path.write_text("\n".join(map(json.dumps, FRAME.to_dict("records")))),
}


def assert_is_the_table(table, digits=None):
    assert table.rows == 3
    assert table.numbers("x").tolist() == X
    np.testing.assert_allclose(table.numbers("y"), Y, rtol=10.0**-digits if digits else 0)
    assert table.labels("name").tolist() == NAMES
    assert table.labels("x").tolist() == ["1", "2", "3"]
    assert table.is_numeric("y")


@pytest.mark.parametrize("name", WRITERS)
def test_format(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert_is_the_table(read_table(tmp_path / name))


@pytest.mark.parametrize("orient", ["records", "columns", "index", "split", "table"])
def test_json_from_pandas(saved, orient):
    assert_is_the_table(read_table(saved(FRAME.to_json(orient=orient), "a.json")), digits=9)


@pytest.mark.parametrize(
    "frame",
    [FRAME, FRAME.convert_dtypes(), FRAME.set_index("name"), COLUMNS, RECORDS, FRAME.to_dict("list")],
)
def test_frames(frame):
    assert_is_the_table(table_from_frame(frame))


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "a.csv"])
def test_a_file_cut_short_is_refused(tmp_path, refused, name):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:60])
    assert refused(read_table, path).file == str(path)


def test_several_parts_need_their_key(tmp_path, refused):
    first, second = {"x": np.array([1.0])}, {"x": np.array([2.0])}
    workbook(tmp_path / "a.xlsx", one=[["x"], [1]], two=[["x"], [2]])
    hdf5(tmp_path / "a.h5", {"one/x": [1], "two/x": [2]})
    root(tmp_path / "a.root", {"one": first, "two": second})
    hdus = [
        fits.BinTableHDU(AstropyTable(first), name="one"),
        fits.BinTableHDU(AstropyTable(second), name="two"),
    ]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(tmp_path / "a.fits")
    (tmp_path / "a.json").write_text('{"one": [{"x": 1}], "two": [{"x": 2}]}')
    for suffix, key in {
        "xlsx": "sheet",
        "h5": "group",
        "root": "tree",
        "fits": "hdu",
        "json": "group",
    }.items():
        path = tmp_path / f"a.{suffix}"
        assert f"`{key}`" in refused(read_table, path).remedy
        assert "`two`" in refused(read_table, path, **{key: "twoo"}).remedy.lower()
        assert read_table(path, **{key: "Two"}).numbers("x").tolist() == [2]
    assert read_table(tmp_path / "a.fits", hdu=2).numbers("x").tolist() == [2]
    assert read_table(tmp_path / "a.xlsx", sheet=2).numbers("x").tolist() == [1]


def test_a_sheet_as_people_lay_it_out(tmp_path, refused):
    day = datetime.date(1970, 1, 3)
    rows = [["Bench test"], [], ["# of runs", "Y", "day"], [None, "mm"], [1, 2.5, day], [], [2, "3.5", day]]
    path = workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=[*rows, ["Total", 6]])
    assert refused(read_table, path).line == 8
    table = read_table(path, totals="drop")
    assert table.numbers("Y").tolist() == [2.5, 3.5]
    assert table.find("# of runs")
    assert (table.unit("Y"), table.line(1)) == ("mm", 7)
    assert "is a date" in refused(table.numbers, "day").cause
    assert read_table(path, totals="drop", dates="days").numbers("day").tolist() == [2, 2]


def test_typed_numbers_are_not_reread_under_a_decimal_comma(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["y"], [1.234], ["2,5"]])
    assert read_table(path, decimal=",").numbers("y").tolist() == [1.234, 2.5]


def test_an_error_in_a_sheet_is_a_missing_value_and_not_an_empty_row(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[["y"], [1], ["#DIV/0!"], [2]])
    np.testing.assert_array_equal(read_table(path).numbers("y"), [1, np.nan, 2])


def test_nulls_of_whole_numbers_are_missing(tmp_path):
    AstropyTable([MaskedColumn([1, 2], "n", mask=[False, True], unit="ct")]).write(tmp_path / "a.fits")
    pd.DataFrame({"n": pd.array([1, None], "Int64")}).to_parquet(tmp_path / "a.parquet")
    for name in ("a.fits", "a.parquet"):
        table = read_table(tmp_path / name)
        np.testing.assert_array_equal(table.numbers("n"), [1, np.nan])
        assert table.labels("n").tolist() == ["1", ""]


def test_awkward_columns_count_only_when_used(tmp_path, refused):
    import awkward

    root(tmp_path / "a.root", {"events": {"x": [1.0, 2.0], "jets": awkward.Array([[1.0], [2.0, 3.0]])}})
    np.savez(tmp_path / "a.npz", x=[1.0, 2.0], z=[1j, 2], pairs=[[1, 2], [3, 4]], jets=[1, 2, 3])
    for name in ("a.root", "a.npz"):
        table = read_table(tmp_path / name)
        assert table.numbers("x").tolist() == [1, 2]
        assert "`jets`" in refused(table.numbers, "jets").cause
    assert "complex" in refused(table.numbers, "z").cause
    assert table.numbers("pairs").tolist() == [[1, 2], [3, 4]]


def test_damaged_offsets_in_a_root_file_are_refused(tmp_path, refused):
    path = tmp_path / "a.root"
    with uproot.recreate(path, compression=None) as file:
        file.mkrntuple("events", {"name": NAMES})
    offsets = np.cumsum([len(name) for name in NAMES], dtype="<i8")
    assert offsets.tobytes() in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(offsets.tobytes(), (offsets * [-(10**9), 1, 1]).tobytes()))
    assert "damaged" in refused(read_table(path).labels, "name").cause


def test_timestamps_are_not_silently_numbers(refused):
    table = table_from_frame(pd.DataFrame({"t": pd.to_datetime(["2024-01-02", None])}))
    assert refused(table.numbers, "t").cause.startswith("Row 1: `2024-01-02")


@pytest.mark.parametrize("save", [np.save, np.savez])
def test_pickles_are_never_loaded(tmp_path, refused, save):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    path = tmp_path / ("a.npy" if save is np.save else "a.npz")
    save(path, np.array([Marker()]))
    assert "pickled" in refused(read_table, path).cause
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("module", "extra"), [("astropy.io.fits", "fits"), ("uproot", "root")])
def test_a_missing_extra_gives_its_command(saved, refused, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in refused(read_table, saved("", f"a.{extra}")).remedy


@pytest.mark.parametrize(
    ("content", "says"),
    [('{"x": [1],\n"x": [2]}', "repeated"), ('{"x": [1,\n2,]}', "not valid JSON"), ("[" * 10**5, "nested")],
)
def test_bad_json(saved, refused, content, says):
    assert says in refused(read_table, saved(content, "a.json")).cause


MATRIX_WRITERS = {
    "a.txt": lambda path: np.savetxt(path, MATRIX, header="the covariance matrix"),
    "a.csv": lambda path: np.savetxt(path, MATRIX, delimiter=",", fmt="%g"),
    "named.csv": lambda path: pd.DataFrame(MATRIX, list("abc"), list("abc")).to_csv(
        path, sep=";", decimal=","
    ),
    "numbered.csv": lambda path: pd.DataFrame(MATRIX).to_csv(path),
    "size-first.cov": lambda path: np.savetxt(path, [3, *MATRIX.flat], fmt="%g"),
    "a.txt.gz": lambda path: path.write_bytes(gzip.compress(b"1 .5 0\n.5 2 -.25\n0 -.25 1.5")),
    "a.npy": lambda path: np.save(path, MATRIX),
    "a.npz": lambda path: np.savez(path, cov=MATRIX),
    "a.json": lambda path: path.write_text(json.dumps({"cov": MATRIX.tolist()})),
    "a.h5": lambda path: hdf5(path, {"cov": MATRIX}),
    "a.fits": lambda path: fits.writeto(path, MATRIX),
    "a.xlsx": lambda path: workbook(path, cov=MATRIX.tolist()),
}


@pytest.mark.parametrize("name", MATRIX_WRITERS)
def test_matrix(tmp_path, name):
    MATRIX_WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(read_matrix(tmp_path / name), MATRIX)


@pytest.mark.parametrize("content", ["1,0\n,1\n", "1 0 0\n0 1\n0 0 1\n", "1 0\n0 l\n"])
def test_a_gap_in_a_matrix_is_located(saved, refused, content):
    assert refused(read_matrix, saved(content)).line == 2
