"""What cannot be told gets its line and the key that settles it, and that key does."""

import math

import numpy as np
import pytest

from inference.tables.read import read_table

SETTLED = [
    ('x,y\n1,12\n2,"1,234"\n', 3, {"thousands": ","}, [12, 1234]),
    ("x;y\n1;12\n2;1,234\n", 3, {"decimal": ","}, [12, 1.234]),
    ("y\n1,234\n2,345\n", 2, {"decimal": ","}, [1.234, 2.345]),
    ('x,y\n1,2.5\n2,"1,234"\n', 3, {"thousands": ","}, [2.5, 1234]),
    ("x;y\n0,5;1.234\n1,5;2.345\n", 2, {"thousands": "."}, [1234, 2345]),
    ("x;y\n1;987\n2;1.234\n", 3, {"decimal": "."}, [987, 1.234]),
    ("x,y\n1,2\n2,5\nTotal,7\n", 4, {"totals": "drop"}, [2, 5]),
    ("name,y\na,2\nb,5\nTOTAL:,7\n", 4, {"totals": "keep"}, [2, 5, 7]),
    ("name,y\na,2\nSubtotal,2\nb,5\nMean,3.5\n", 3, {"totals": "drop"}, [2, 5]),
    ("name,y\na,2\nb,5\nc,1.5\n,8.5\n", 5, {"totals": "drop"}, [2, 5, 1.5]),
    ("x,y\n1,2\n2,5\n4,1.5\n7,8.5\n", 5, {"totals": "drop"}, [2, 5, 1.5]),
    ("x,y,z\n1,2,3\n4,5\n6,7,8\n", 3, {"ragged": "pad"}, [2, 5, 7]),
    ("x,y\n1,2\n3,4,5\n6,7\n", 3, {"skip": [3]}, [2, 7]),
    ("x,y\n1,2\n3,4\nSource: the lab\n", 4, {"skip": [4]}, [2, 4]),
    ("x,y\n1,2,3\n4,5,6\n", 2, {"header": ["n", "x", "y"]}, [3, 6]),
    ("name,y\na,1\n#b,2\nc,3\n", 3, {"comments": False}, [1, 2, 3]),
    ("name,y\na,1\n#b,2\nc,3\n", 3, {"comments": True}, [1, 3]),
    ("x,y\n1,1970-01-03\n2,1971-01-01T12:00\n", 2, {"dates": "days"}, [2, 365.5]),
]


@pytest.mark.parametrize(("content", "line", "keys", "values"), SETTLED)
def test_the_named_key_settles_it(column, refused, content, line, keys, values):
    problem = refused(column, content)
    assert problem.file.endswith("points.csv")
    assert problem.line == line
    assert f"`{next(iter(keys))}" in problem.remedy
    assert column(content, **keys) == values


@pytest.mark.parametrize(
    ("content", "line", "says"),
    [
        ("x,y\n1,2.1\n2,6.2?\n3,7\n", 3, "`6.2?`"),
        ("y\n6.2?\n1\n2\n", 2, "`6.2?`"),
        ("name,y\na,<0.1\nb,2\nc,3\n", 2, "`<0.1`"),
        ("x,y\n1,failed\n2,2\n3,3\n", 2, "`failed`"),
        ("x;y\n1;2,5\n2;3.5\n3;4,5\n", 3, "decimal point"),
        ("x,y\n1,2\n2,1e999\n", 3, "too large"),
        ("x,y\n1,2\n2,0x10\n3,4\n", 3, "not a number"),
        ("x,y\n1,2\n2,\x1b[31m\n3,4\n", 3, "`\\x1b[31m`"),
        ("x,y\n1,2\n\nx,y\n3,4\n", 4, "`y`"),
        ("x,y,note\n1,2,\n3,4,5,\n6,7,\n", 3, "4 cells"),
        ('x,y,note\n1,2,"big\n3,4,a\n5,6,b\n', 2, "quote"),
        ('x,y,note\n1,2,"\n3,4,"\n5,6,b\n', 2, "quote"),
        ('note,x,y\na,1,2\n"big,3,4\nb,5,6\nc,7,8\n', 3, "quote"),
        ("x,y,y\n1,2,3\n", 1, "column3"),
        ("x,y (m),y (ft)\n1,2,3\n", 1, "ambiguous"),
        ("x,y\n", 1, "no rows"),
        ("", None, "empty"),
        (b"PK\x03\x04\x14\0\0\0\x08\0\xff\xfe", None, "not text"),
    ],
)
def test_slips_are_located(column, refused, content, line, says):
    problem = refused(column, content)
    assert problem.line == line
    assert says in problem.cause


def test_a_slip_does_not_make_a_column_text(saved):
    table = read_table(saved("name,y\na,1\nb,6.2?\n3,2\n"))
    assert table.is_numeric("y")
    assert not table.is_numeric("name")


def test_only_the_rows_in_use_need_be_numbers(saved, refused):
    table = read_table(saved("x,y\n1,2.5\n2,failed\n3,4\n4,6.2?\n"))
    assert table.numbers("y", np.array([0, 2])).tolist() == [2.5, 4]
    assert refused(table.numbers, "y", np.array([2, 3])).line == 5


def test_a_repeated_header_is_reached_by_its_place(column):
    assert column("x,y,y\n1,2,3\n", "column3") == [3]


def test_header_names_the_line(saved, column):
    content = "x,y\nwidgets,gadgets\n1,2\n"
    assert "Line 2 was taken as the header" in read_table(saved(content)).hint("y")
    assert column(content, header=1, skip=[2]) == [2]


def test_labels_in_another_encoding_are_not_merged(saved, refused):
    path = saved("name,y\nMüller,1\nMöller,2\n".encode("cp1252"))
    assert "`encoding" in refused(read_table(path).labels, "name").remedy
    assert read_table(path, encoding="cp1252").labels("name").tolist() == ["Müller", "Möller"]


def test_dates(column, refused):
    content = "x,y\n1,02/07/2023 12:00\n2,\n"
    assert "`date_format" in refused(column, content, dates="years").remedy
    year, missing = column(content, dates="years", date_format="%d/%m/%Y %H:%M")
    assert year == 2023.5
    assert math.isnan(missing)
    assert column("y\n1970-01-01T02:00:30+02:00\n", dates="seconds") == [30]


@pytest.mark.parametrize(
    "keys",
    [
        {"sheet": "a"},
        {"separator": "::"},
        {"encoding": "klingon"},
        {"skip": [99]},
        {"header": 99},
        {"header": ["a", "b", "c"]},
        {"date_format": "%Y"},
        {"decimal": ",", "thousands": ","},
    ],
)
def test_a_key_that_cannot_be_honoured_is_refused(column, refused, keys):
    assert f"`{next(iter(keys))}" in refused(column, "x,y\n1,2\n", **keys).cause


def test_a_missing_file_gets_the_nearest_name(saved, refused):
    assert "`points.csv`" in refused(read_table, saved("").with_name("point.csv")).remedy
