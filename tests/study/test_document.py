import math

import pytest

from inference.errors import InvalidStudy
from inference.study.changes import parse_change
from inference.study.document import read_document


def problems(text):
    try:
        return read_document(text, "study.yaml").problems
    except InvalidStudy as error:
        return error.problems


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001),
        ("010", 10),
        ("0x10", 16),
        ("1.", 1.0),
        ("-.inf", -math.inf),
        ("no", "no"),
        ("on", "on"),
        ("12:30", "12:30"),
        ("2024-01-05", "2024-01-05"),
        ("1_000", "1_000"),
        ("'3'", "3"),
        ("true", True),
        ("~", None),
    ],
)
def test_scalars_follow_yaml_1_2(text, value):
    found = read_document(f"a: {text}", "").value["a"]
    assert (found, type(found)) == (value, type(value))


def test_every_key_is_text_and_keeps_its_line():
    document = read_document("null: 1\ntrue:\n\n  1: [2]\n", "")
    assert document.value == {"null": 1, "true": {"1": [2]}}
    assert document.lines == {("null",): 1, ("true",): 2, ("true", "1"): 4}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_in_any_form_and_windows_line_ends(encoding):
    assert read_document("a: µ\r\nb: [1, 2]\r\n".encode(encoding), "").value == {"a": "µ", "b": [1, 2]}


def test_aliases_and_merges():
    value = read_document("a: &x {min: 0, max: 1}\nb: *x\nc: {<<: *x, max: 2}", "").value
    assert value["b"] == value["a"] and value["c"] == {"min": 0, "max": 2}


@pytest.mark.parametrize(
    ("text", "line", "says"),
    [
        ("a: 1\nb: 2\na: 3", 3, "also on line 1"),
        ("a: 1\nb: {y: normal(mu, 1)}", 2, "quote"),
        ("a: 1\nb: {statistic: x[0]}", 2, "quote"),
        ("a: 1\nb: [1, 2] * 3\nc: 1", 2, "quote"),
        ("a: 1\ntitle: Run 1: cold", 2, "quote"),
        ("a: 1\nb: {min:0}", 2, "space after each colon"),
        ("a: 1\nb:2\nc: 3", 2, "space after each colon"),
        ("a:\n\tb: 1", 2, "tabs"),
        ('a: 1\nb: "C:\\data\\x.csv"', 2, "single quotes"),
        ("a: [1, 2\nb: 3\nc: 4", 1, "Close every bracket"),
        ("a: 1\nb: {n: 1,234}", 2, "thousands"),
        ("a: 1\nb: [1,234, 2,345]", 2, "`1,234`"),
        ("a: 1\nb: [980, 1,020.5]", 2, "`1,020.5`"),
        ("a: 1\nb: [1,000]", 2, "`1,000`"),
        ("a: 1\nb: [2,1, 3,9, 6]", 2, "`2,1`"),
        ("a: !!python/object/apply:math.sqrt [4]", 1, "tags"),
        ("a: &x [*x]", 1, "alias"),
        ("a: 1\n---\nb: 2", 2, "second"),
        ("a: é".encode("latin-1"), None, "UTF-8"),
    ],
)
def test_pitfalls_are_explained_at_their_line(text, line, says):
    (problem,) = problems(text)
    assert problem.line == line and says in str(problem)


@pytest.mark.parametrize(
    "text", ["[0,100]", "[1,234,567]", "[1,2,3, 4,5,6]", "[1,200,\n 3,400]", "[0.5,1, 2]"]
)
def test_lists_without_spaces_are_not_suspected(text):
    assert not problems(f"a: {text}")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a.b=1e3", 1000.0),
        ("a.b=[1,2]", [1, 2]),
        ("a.b={s: 0}", {"s": 0}),
        ("a.b=gamma(2, rate=1)", "gamma(2, rate=1)"),
        ("a.b=Run #1: cold", "Run #1: cold"),
        ("a.b=[1, 2] * 3", "[1, 2] * 3"),
    ],
)
def test_the_text_of_a_change(text, value):
    assert parse_change(text) == ("a.b", value)
