"""Text files as people save them give the numbers of a clean one."""

import gzip

import numpy as np
import pytest

from inference.tables.read import read_table

CLEAN = "x,y\n1,2.1\n2,-3.9\n3,1006.25\n"
SAME = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "cp1252 in a unit": CLEAN.replace("x,y", "x (µm),y (°C)").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "dos end of file": CLEAN + "\x1a",
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 'x,y\n1,"2,1"\n2,"-3,9"\n3,"1006,25"\n',
    "commas in the header": "x, m;y, s\n1,0;2,1\n2,0;-3,9\n3,0;1006,25\n",
    "bars": CLEAN.replace(",", "|"),
    "comma and tab": CLEAN.replace(",", ",\t"),
    "announced separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "markdown": "| x | y |\n|---|---:|\n| 1 | 2.1 |\n| 2 | -3.9 |\n| 3 | 1006.25 |\n",
    "code fence": f"```csv\n{CLEAN}```\n",
    "underlined": "x    y\n---- ----\n1    2.1\n2    -3.9\n3    1006.25\n",
    "title": "Run 12 of the bench test\n\n" + CLEAN,
    "title with a comma": "Bench test, run 12\n" + CLEAN,
    "title from a spreadsheet": "Bench test,\n,\n" + CLEAN,
    "settings": "Device,ABC\nGain,2.5\nSamples,3\n\n" + CLEAN,
    "group names": "Set,Measured\n" + CLEAN,
    "comments": '# one, "two\n# 3,4\nx,y\n# a, b\n1,2.1\n#9,9\n2,-3.9\n# 5 more to come\n3,1006.25\n',
    "many comments": "# 1 2 3\n" * 1000 + CLEAN,
    "commented header": "# bench test\n#  x     y\n   1   2.1\n   2  -3.9\n   3 1006.25\n",
    "commented header with commas": "#" + CLEAN,
    "commented header and units": "# x y\n# m s\n1 2.1\n2 -3.9\n3 1006.25\n",
    "comment after a row": "x y\n1 2.1\n2 -3.9 # odd one\n3 1006.25\n",
    "units row": CLEAN.replace("y\n", "y\nm,km/s\n"),
    "units row with a gap": CLEAN.replace("y\n", "y\n,[furlong]\n"),
    "units in names": CLEAN.replace("x,y", "X [m],y (m/s)"),
    "units in aligned names": "x (m) y (s)\n1 2.1\n2 -3.9\n3 1006.25\n",
    "aligned labels": "run name   x   y\nRun #1     1   2.1\nRun #2     2   -3.9\nlast       3   1006.25\n",
    "printed by pandas": "    name x       y\n0  Run a 1    2.10\n1      b 2   -3.90\n2      c 3 1006.25\n",
    "fixed widths with a gap": "x z   y\n1 0.5 2.1\n2     -3.9\n3 0.7 1006.25\n",
    "dashes for units": "name,x,y\n,-,-\na,1,2.1\nb,2,-3.9\nc,3,1006.25\n",
    "aligned by tabs": "x\t\ty\n1\t2.1\n2\t\t-3.9\n3\t1006.25\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators in rows": "x,y\n1,2.1,\n2,-3.9,\n3,1006.25,\n",
    "some trailing separators": "x,y\n1,2.1,,\n2,-3.9\n3,1006.25\n",
    "empty rows": "\n\nx,y\n\n1,2.1\n,\n  \n2,-3.9\n3,1006.25\n,,,\n\n",
    "case and spaces": " X ,  Y \n1, 2.1\n2 , -3.9\n3, 1006.25\n",
    "quotes after spaces": 'x, note, y\n1, "a, b", 2.1\n2, "c", -3.9\n3, "d", 1006.25\n',
    "line breaks in cells": 'x,"y\n(m)",note\n1,2.1,"a,\n\n# b"\n2,-3.9,5" disc\n3,1006.25,\n',
    "semicolons in a note": "x,y,note\n1,2.1,a;b\n2,-3.9,c;d\n3,1006.25,e;f\n",
    "pandas index": ",x,y\n0,1,2.1\n1,2,-3.9\n2,3,1006.25\n",
    "row names from R": '"x" "y"\n"1" 1 2.1\n"2" 2 -3.9\n"3" 3 1006.25\n',
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "fortran": "x y\n1 2.1D+00\n+2 -39.d-1\n3 1.00625D+03\n",
    "thousands commas": CLEAN.replace("1006.25", '"1,006.25"'),
    "thousands points": "x;y\n1;2,1\n2;-3,9\n3;1.006,25\n",
    "thousands spaces": "x;y\n1;2,1\n2;-3,9\n3;1\N{NO-BREAK SPACE}006,25\n",
    "slips in an unused column": "x,y,z,z\n1,2.1,6?,\n2,-3.9,1,\n3,1006.25,2,\n",
    "labels with a hash": "run,x,y\n#1,1,2.1\n#2,2,-3.9\n#3,3,1006.25\n",
    "error in the first cell": "z,x,y\n#N/A,1,2.1\n5,2,-3.9\n#DIV/0!,3,1006.25\n",
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_gives_the_clean_numbers(column, content):
    assert column(content, "x") == [1, 2, 3]
    assert column(content, "y") == [2.1, -3.9, 1006.25]


def test_gzip(saved):
    assert read_table(saved(gzip.compress(CLEAN.encode()), "a.CSV.gz")).numbers("x").tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("y\n1,5\n2,25\n3\n", [1.5, 2.25, 3]),
        ("y\n1,5\n2,25\n", [1.5, 2.25]),
        ("A title\ny\n1\n2\n", [1, 2]),
        ("# y\n1.5\n2\n", [1.5, 2]),
        ("y\n# checked, again\n1,5\n2,25\n", [1.5, 2.25]),
        ("y\nmm\n1\n2\n", [1, 2]),
        ("x,y\n1,5\n", [5]),
        ("x y\n1 234\n2 345\n", [234, 345]),
        ("x,y\n1,234\n2,345\n", [234, 345]),
        ("x;y\n0,5;1,234\n1,5;2,345\n", [1.234, 2.345]),
        ("x;y\n1;1.234\n2;2.345\n", [1.234, 2.345]),
        ('x,y\n1,"1,234"\n2,"1,234,567"\n', [1234, 1234567]),
        ('x,y\n"1,000.5","1,234"\n2,5\n', [1234, 5]),
        ("x;y\n1.000,5;1.234\n2;5\n", [1234, 5]),
        ("x,y\n1,TRUE\n2,false\n", [1, 0]),
        ("x,y\n1,-inf\n2,Infinity\n", [-np.inf, np.inf]),
        ("Device,ABC\nGain,2.5\n\nname,y\na,1\nb,2\n", [1, 2]),
        ("x,y\n0,0\n1,2\n2,4\n3,6\n", [0, 2, 4, 6]),
        ("y,2020,2021\n1,2,3\n4,5,6\n", [1, 4]),
    ],
)
def test_small_tables(column, content, values):
    assert column(content) == values


def test_a_header_of_words_that_are_units_too(column):
    assert column("Bench test\ncounts\n5\n7\n", "counts") == [5, 7]
    assert column("Results of the test\nm\n5\n7\n", "m") == [5, 7]


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("middle", "label", "lines"),
    [
        ("b,2", "b", 1),
        ('"b, c",2', "b, c", 1),
        (' "b",2', "b", 1),
        ('"b\nc",2', "b\nc", 2),
        ("\n# note\nb,2,", "b", 3),
        (",\nZoë,2", "Zoë", 2),
    ],
)
def test_a_large_file_reads_as_a_small_one(saved, middle, label, lines, line_end):
    rows = ("a" * 100 + ",1.5\n") * 12_000
    text = f"\ufeffTitle é\nname,y\n{rows}{middle}\n{rows}".replace("\n", line_end)
    table = read_table(saved(text))
    assert table.numbers("y").tolist() == [1.5] * 12_000 + [2] + [1.5] * 12_000
    assert table.labels("name")[12_000] == label
    assert table.line(table.rows - 1) == 24_002 + lines


def test_a_large_file_keeps_its_gaps_and_its_spelling(saved, refused):
    rows = "007,0.12500000000000000000000000000000000000,a\n" * 15_000
    path = saved(f"id,y,name\n{rows}NA,,b\n{rows}8,1e999,a\n\n")
    table = read_table(path)
    assert table.rows == 30_002
    assert np.flatnonzero(np.isnan(table.numbers("id"))).tolist() == [15_000]
    assert table.labels("id")[[0, 15_000]].tolist() == ["007", "NA"]
    assert table.labels("name")[[0, 15_000]].tolist() == ["a", "b"]
    assert refused(table.numbers, "y").line == 30_003
    assert refused(read_table, saved(f"id,y,name\n{rows}{rows},1,Total\n")).line == 30_002


def test_no_header(saved, column):
    table = read_table(saved("Some readings taken\n1 2\n3 4\n"))
    assert table.headers == ["column1", "column2"]
    assert "`header`" in table.hint("x")
    assert column("1 2\n3 4\n", header=["x", "y"]) == [2, 4]
    assert column("a,b\n1,2\n3,4\n", header=["x", "y"]) == [2, 4]


def test_labels_stay_as_written(saved):
    labels = ["NA", "007", "Run #1", "1.50", "null", "Zoë"]
    rows = "".join(f"{label},{place}\n" for place, label in enumerate(labels))
    table = read_table(saved("name,y\n" + rows.replace("ë", "e\N{COMBINING DIAERESIS}")))
    assert table.labels("name").tolist() == labels


def test_a_table_of_labels_alone(saved):
    table = read_table(saved('data.runs.file,priors.s\na.csv,flat\nb.csv,"uniform(0, 5)"\n'))
    assert table.labels("priors.s").tolist() == ["flat", "uniform(0, 5)"]
    assert not table.is_numeric("priors.s")


@pytest.mark.parametrize("cell", ["", "NA", "n/a", "NaN", "#N/A", "-", " "])
@pytest.mark.parametrize("row", [0, 1, 2])
def test_missing_cells_keep_their_rows(column, cell, row):
    cells = ["1", "2", "3"]
    cells[row] = cell
    values = column("name,y\n" + "".join(f"a,{cell}\n" for cell in cells))
    assert np.isnan(values).tolist() == [place == row for place in range(3)]


def test_lines_count_everything_in_the_file(saved):
    table = read_table(saved('Title\n\nx,note\nm,\n1,"a\nb"\n\n# c\n2,d,\n3,e\n'))
    assert [table.line(row) for row in range(table.rows)] == [5, 9, 10]
    assert table.unit("x") == "m"
    assert table.describe() == (
        "3 rows of 2 columns; separated by commas; decimal point; header on line 3; units on line 4; "
        "2 lines above it skipped; line 8 left out (comments)."
    )


def test_lines_hold_across_the_parser_s_blocks(saved, refused):
    rows = ["123456789.125,1" + "0" * 80] * 60_000
    rows[30_000], rows[55_000], rows[59_000] = "# note", "1,2,", "1,oops"
    table = read_table(saved("x,y\n" + "\n".join(rows)))
    assert table.numbers("x")[54_999] == 1
    assert refused(table.numbers, "y").line == 59_002


@pytest.mark.parametrize("decimal", ".,")
def test_numbers_are_correctly_rounded(column, decimal):
    rng = np.random.default_rng(1)
    cells = [
        f"{value:.{rng.integers(15, 25)}e}"
        for value in rng.normal(size=2000) * 10.0 ** rng.integers(-300, 300, 2000)
    ]
    cells += ["9007199254740993", "2.2250738585072011e-308", "4.9e-324", "18446744073709551617"]
    text = "x;y\n" + "".join(f"1;{cell.replace('.', decimal)}\n" for cell in cells)
    assert column(text) == [float(cell) for cell in cells]


def test_names_match_strictly_before_loosely(saved):
    table = read_table(saved("m,M,Peak mass (GeV),T (K),t (s)\n1,2,3,4,5\n"))
    found = [table.find(name) for name in ("m", "M", "peak_mass", "t", "column2", "z")]
    assert found == ["m", "M", "Peak mass (GeV)", "t (s)", "M", None]
    assert table.unit("T (K)") == "K"
