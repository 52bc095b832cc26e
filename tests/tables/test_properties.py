"""Seeded random tables read back exactly, and damaged ones never raise anything but a problem."""

import random

import pytest

from inference.errors import InvalidStudy
from inference.tables.read import read_matrix, read_table

PIECES = [
    *',;\t |"#\n\r.-e1x\0()[]{}:',
    "\n\n",
    "Total",
    "NA",
    "1,234",
    "1e999",
    "é",
    "---",
    "2024-01-02",
    "sep=",
]


def random_table(rng):
    """A text in a random dress, and the columns that it holds."""
    rows = rng.choice([1, 2, 3, 5, 30])
    separator = rng.choice([",", ", ", ";", "\t", "|", " ", "   "])
    decimal = "." if "," in separator else rng.choice(".,")
    columns = {}
    for name in rng.sample(["x", "y", "m", "t", "mass", "name"], rng.randint(1, 4)):
        digits = rng.choice([0, 1, 2, 6])
        if name == "name":
            columns[name] = [rng.choice(["a", "B7", "north", "x_1"]) for _ in range(rows)]
        else:
            columns[name] = [float(f"{rng.uniform(-90, 900):.{digits}f}") for _ in range(rows)]
    if list(columns) == ["name"]:
        return random_table(rng)
    spelt = [
        [cell if name == "name" else f"{cell!r}".removesuffix(".0").replace(".", decimal) for cell in column]
        for name, column in columns.items()
    ]
    end = rng.choice(["", "", separator]) if len(columns) > 1 else ""
    lines = [separator.join(row) + end for row in zip(*spelt, strict=True)]
    lines.insert(rng.randint(0, rows), rng.choice(["", "", "# checked, again"]))
    top = rng.choice(
        [[], [], ["Bench test of 12 May", ""], ["# made by: daq 2.1", "#"], ["Results; final, v2"]]
    )
    return "\n".join([*top, separator.join(columns) + end, *lines]) + "\n", columns


def mutated(content, rng):
    for _ in range(rng.randint(1, 4)):
        start = rng.randint(0, len(content))
        piece = rng.choice([*PIECES, ""]).encode()
        content = content[:start] + piece + content[start + rng.choice([0, 0, 1, 3, 20]) :]
    return content


def use_all(path, **keys):
    """Everything that a study can ask of a file. A fault of the reader's own is raised."""

    def attempt(call, *arguments, **keys):
        try:
            return call(*arguments, **keys)
        except InvalidStudy as error:
            if error.__cause__:
                raise

    attempt(read_matrix, path, **keys)
    if table := attempt(read_table, path, **keys):
        assert table.rows > 0
        assert table.describe()
        for header in table.headers:
            assert table.find(header) == header
            table.line(table.rows - 1)
            attempt(table.is_numeric, header)
            for values in (attempt(table.numbers, header), attempt(table.labels, header)):
                assert values is None or len(values) == table.rows


def test_random_tables_read_back(saved):
    rng = random.Random(0)
    for _ in range(300):
        text, columns = random_table(rng)
        table = read_table(saved(text))
        for name, cells in columns.items():
            assert name in table.headers, text
            assert (table.labels(name) if name == "name" else table.numbers(name)).tolist() == cells, text


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_damaged_tables(saved, name):
    rng = random.Random(0)
    for _ in range(200):
        text = random_table(rng)[0] if name == "a.csv" else '{"x": [1, 2.5], "y": [[1], [2]], "z": {"a": 1}}'
        use_all(saved(mutated(text.encode(), rng), name))
