"""What a format means by its stored values: nulls, packing, orientation, merged cells and formulas."""

import json
import re
import zipfile

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn
from astropy.table import Table as AstropyTable
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal

from inference.tables import hdf5, parquet
from inference.tables.read import read_matrix, read_table

RESPONSE = np.array([[0.9, 0.3], [0.1, 0.7]])


def workbook(path, rows, merged=(), **rewritten):
    """`rewritten` holds a pattern and its replacement, for each part of the archive that it names."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            change = rewritten.get(name.rpartition("/")[2].removesuffix(".xml"))
            archive.writestr(name, re.sub(*change, text) if change else text)
    return path


@pytest.mark.parametrize(
    ("content", "name"),
    [
        ("Length,8,,1,5,\nStep,0.5,,2,6,\n,,,3,7,\n", "column4"),
        (",1,5\n,2,6\n,3,7\n", "column2"),
        ("a;;;b\n9;;;1\n9;;;2\n9;;;3\n", "column4"),
        ("|1|5|\n|2|6|\n|3|7|\n", "column1"),
    ],
)
def test_a_place_counts_empty_columns(column, content, name):
    assert column(content, name) == [1, 2, 3]


def test_a_place_in_a_sheet_counts_from_a(tmp_path):
    table = read_table(workbook(tmp_path / "a.xlsx", [[None, 1, None, 5], [None, 2, None, 6]]))
    assert table.headers == ["column2", "column4"]
    assert table.numbers("column4").tolist() == [5, 6]
    assert table.find("column3") is None
    assert "empty" in table.hint("column3")


@pytest.mark.parametrize(
    "content",
    [
        '"","Sat","Type"\n"1","Low","Tower"\n"2","High","Tower"\n',
        '"";"Sat"\n"1";"Low"\n"2";"High"\n',
        '"Sat"\n"1" "Low"\n"2" "High"\n',
        '"Sat" "Type"\n"1" "Low" "Tower"\n"2" "High" "Tower"\n',
        "Survey\n,Sat,Type\n0,Low,Tower\n1,High,Tower\n",
    ],
)
def test_labels_beside_unnamed_row_numbers(saved, content):
    assert read_table(saved(content)).labels("Sat").tolist() == ["Low", "High"]


def test_a_missing_first_number_is_no_header(saved):
    assert read_table(saved(",Low\n2,High\n3,Low\n")).rows == 3


def test_lines_too_long_for_one_cell(saved, refused):
    def content(width):
        return ",".join(f"gene_{i}" for i in range(width)) + "\n" + (",".join(["1.2345"] * width) + "\n") * 2

    assert "20,000 columns" in refused(read_table, saved(content(20_501))).cause
    assert read_table(saved(content(15_000))).numbers("gene_14999").tolist() == [1.2345] * 2


@pytest.mark.parametrize("names", [None, ["a", "b"]])
def test_a_matrix_from_pandas_is_never_transposed(saved, refused, names):
    frame = pd.DataFrame(RESPONSE, names, names)
    for orient in ("records", "split", "values", *["table"] * bool(names)):
        assert_array_equal(read_matrix(saved(frame.to_json(orient=orient), "a.json")), RESPONSE)
    for orient in ("columns", "index"):
        path = saved(frame.to_json(orient=orient), "a.json")
        assert "`orient" in refused(read_matrix, path).remedy
        assert_array_equal(read_matrix(path, orient=orient), RESPONSE)
    assert_array_equal(read_matrix(saved((frame + frame.T).to_json(), "a.json")), RESPONSE + RESPONSE.T)
    assert "does not apply" in refused(read_matrix, saved("[[1]]", "a.json"), orient="index").cause


@pytest.mark.parametrize("orient", ["columns", "index"])
def test_numbered_keys_that_were_sorted_as_text(saved, orient):
    matrix = np.arange(144).reshape(12, 12)
    content = json.dumps(json.loads(pd.DataFrame(matrix).to_json(orient=orient)), sort_keys=True)
    assert_array_equal(read_matrix(saved(content, "a.json"), orient=orient), matrix)


def test_the_index_of_a_frame_is_no_part_of_a_matrix(tmp_path):
    frame = pd.DataFrame(RESPONSE, pd.Index([7, 5], name="bin"), ["a", "b"])
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_json(tmp_path / "table.json", orient="table")
    frame.to_json(tmp_path / "columns.json")
    for path in tmp_path.iterdir():
        assert_array_equal(read_matrix(path), RESPONSE)


def test_nulls_in_a_fits_ascii_table(tmp_path):
    columns = [
        fits.Column("n", "I5", null="-99", array=[10, -99, 0]),
        fits.Column("x", "F8.2", null="-99.00", array=[1.5, -99, 0]),
        fits.Column("blank", "I5", array=[1, 77777, 0]),
    ]
    fits.TableHDU.from_columns(columns).writeto(path := tmp_path / "a.fits")
    path.write_bytes(path.read_bytes().replace(b"77777", b"     "))
    table = read_table(path)
    assert_array_equal(
        [table.numbers(name) for name in table.headers], [[10, nan, 0], [1.5, nan, 0], [1, nan, 0]]
    )


@pytest.mark.filterwarnings("ignore:.*NULL")
def test_null_logicals_and_scaled_nulls_in_fits(tmp_path):
    columns = [
        fits.Column("ok", "L", array=[True, False, False]),
        fits.Column("x", "B", null=65, array=np.array([66, 65, 67], "u1")),
    ]
    fits.BinTableHDU.from_columns(columns).writeto(path := tmp_path / "a.fits")
    fits.setval(path, "TSCAL2", value=0.1, ext=1)
    path.write_bytes(path.read_bytes().replace(b"TBFAFC", b"TB\0AFC"))
    assert_array_equal(read_table(path).numbers("ok"), [1, nan, 0])
    assert_allclose(read_table(path).numbers("x"), [6.6, nan, 6.7])


@pytest.mark.parametrize("kind", ["i2", "u2"])
def test_a_blank_pixel(tmp_path, refused, kind):
    image = fits.PrimaryHDU(np.array([[1, 2], [0, 4]], kind))
    image.header["BLANK"] = -32768 if kind == "u2" else 0
    image.writeto(tmp_path / "a.fits")
    assert "Row 2" in refused(read_matrix, tmp_path / "a.fits").cause


@pytest.mark.parametrize(
    ("stored", "attributes", "expected"),
    [
        ("i2", {"scale_factor": 0.5, "add_offset": 273.0, "_FillValue": -100}, [278, nan, 283]),
        ("i2", {"scale_factor": [0.5], "_FillValue": np.array([-100], "i2")}, [5, nan, 10]),
        ("f4", {"missing_value": [-100.0, 20.0]}, [10, nan, nan]),
        ("f4", {"_FillValue": -100.000001}, [10, nan, 20]),
        ("f8", {"missing_value": "-100"}, [10, nan, 20]),
        ("i2", {"add_offset": np.float32(2**30)}, [2**30 + 10, 2**30 - 100, 2**30 + 20]),
        ([("T", "i2")], {"_FillValue": np.array((-100,), [("T", "i2")])}, [10, nan, 20]),
        ("i8", {"_FillValue": -100}, [10, nan, 20]),
        ("i2", {"valid_range": [0, 15], "scale_factor": 2.0}, [20, nan, nan]),
        ("i2", {"valid_range": [0.0, 15.0], "scale_factor": 0.5}, [5, nan, 10]),
        ("i4", {"valid_min": [0]}, [10, nan, 20]),
        ("i1", {"_Unsigned": np.bytes_("true")}, [10, 156, 20]),
    ],
)
def test_packed_hdf5(tmp_path, stored, attributes, expected):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("T", data=np.array([10, -100, 20], stored)).attrs.update(attributes)
    assert_array_equal(read_table(tmp_path / "a.h5").numbers("T"), expected)


@pytest.mark.parametrize("name", ["a.h5", "a.parquet", "a.fits"])
def test_masks_that_astropy_saves(tmp_path, name):
    mask = [False, True, False]
    table = AstropyTable([MaskedColumn([1.0, 2, 3], "x", mask), MaskedColumn(["a", "b", "c"], "g", mask)])
    for column in table.itercols():
        column.info.serialize_method["fits"] = "data_mask"
    table.write(tmp_path / name, **({"path": "run", "serialize_meta": True} if name == "a.h5" else {}))
    assert_array_equal(read_table(tmp_path / name).numbers("x"), [1, nan, 3])
    assert read_table(tmp_path / name).labels("g").tolist() == ["a", "", "c"]


def test_columns_of_many_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(hdf5, "BLOCK_CELLS", 7)
    monkeypatch.setattr(parquet, "BLOCK_CELLS", 7)
    random = np.random.default_rng(0)
    columns = {"x": random.normal(size=50), "n": random.integers(9, size=50, dtype="i2"), "id": np.arange(50)}
    columns["id"][-1] = 2**60 + 1
    pairs, absent = random.normal(size=(50, 2)), np.arange(50) % 11 == 10
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, values in {**columns, "pair": pairs}.items():
            file.create_dataset(name, data=values, chunks=(3, *values.shape[1:]))
    lists = {"pair": pairs.tolist(), "gaps": pa.array(columns["n"], mask=absent), "ok": columns["x"] > 0}
    pyarrow.parquet.write_table(pa.table(columns | lists), tmp_path / "a.parquet", row_group_size=20)
    for table in map(read_table, (tmp_path / "a.h5", tmp_path / "a.parquet")):
        for name, values in {**columns, "pair": pairs}.items():
            assert_array_equal(table.numbers(name), values.astype(float))
        assert table.labels("id").tolist() == list(map(str, columns["id"]))
    assert_array_equal(table.numbers("gaps"), np.where(absent, nan, columns["n"]))
    assert_array_equal(table.numbers("ok"), columns["x"] > 0)


FORMULAS = [["x", "y"], [1, "=A2*2"], [0, "=A3*2"]]
NO_VALUE = r"<v ?/>|<v></v>"


@pytest.mark.parametrize("value", ["<v/>", "", "<v>0</v>"])
def test_formulas_that_were_never_calculated(tmp_path, refused, value):
    table = read_table(workbook(tmp_path / "a.xlsx", FORMULAS, sheet1=(NO_VALUE, value)))
    assert table.numbers("x").tolist() == [1, 0]
    assert "formula in B2" in refused(table.numbers, "y").cause


def test_formulas_that_were_calculated(tmp_path):
    zeros = {"sheet1": (NO_VALUE, "<v>0</v>"), "workbook": ('fullCalcOnLoad="1"', "")}
    assert read_table(workbook(tmp_path / "a.xlsx", FORMULAS, **zeros)).numbers("y").tolist() == [0, 0]
    values = iter(["<v>2</v>", "<v>0</v>"])
    path = workbook(tmp_path / "b.xlsx", FORMULAS, sheet1=(NO_VALUE, lambda _: next(values)))
    assert read_table(path).numbers("y").tolist() == [2, 0]


def test_an_uncalculated_total_can_be_dropped(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["run", "y"], ["a", 1], ["b", 2], ["Total", "=SUM(B2:B3)"]])
    assert read_table(path, totals="drop").numbers("y").tolist() == [1, 2]


def test_merged_cells(tmp_path, refused):
    rows = [["Trial"], ["site", "year", "y"], ["Oslo", 2020, 1], [None, None, 2], ["Bern", 2021, 3]]
    path = workbook(tmp_path / "a.xlsx", [*rows, [None, 2022, 4]], ["A1:C1", "A3:A4", "B3:B4", "A5:A9"])
    table = read_table(path)
    assert table.labels("site").tolist() == ["Oslo", "Oslo", "Bern", "Bern"]
    assert table.labels("year").tolist() == ["2020", "2020", "2021", "2022"]
    assert "B3 is merged" in refused(table.numbers, "year").cause


def test_what_cannot_be_seen_is_no_part_of_a_label(saved):
    table = read_table(saved("g,y\n\x1b[1;31mOslo\x1b[0m,1\nOslo,2\nOs\u200blo,3\n\u200eOslo,4\n"))
    assert table.labels("g").tolist() == ["Oslo"] * 4


def test_a_netcdf_dimension_without_values_is_no_column(tmp_path):
    import xarray

    xarray.Dataset({"v": (("i", "j"), [[1.0, 2], [3, 4]])}).to_netcdf(tmp_path / "a.h5", engine="h5netcdf")
    assert read_matrix(tmp_path / "a.h5").tolist() == [[1, 2], [3, 4]]
