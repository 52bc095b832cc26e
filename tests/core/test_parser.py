import pytest

from inference.errors import FormulaError
from inference.formula.parser import MAX_DEPTH, MAX_LENGTH, parse
from inference.formula.tree import names, unparse


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("-x^2", "-(x^2)"),
        ("2^3^2", "2^(3^2)"),
        ("2**-x", "2^(-x)"),
        ("a - b - c", "(a - b) - c"),
        ("a / b * c", "(a / b) * c"),
        ("0 < x <= 1", "(0 < x) and (x <= 1)"),
        ("not a or b and c", "(not a) or (b and c)"),
        ("a \N{MINUS SIGN} 2 \N{MULTIPLICATION SIGN} b", "a - (2 * b)"),
        ("[1, 2,]", "[1, 2]"),
    ],
)
def test_precedence(text, meaning):
    assert parse(text) == parse(meaning)


@pytest.mark.parametrize(
    "text",
    ["(-2)^2", "a - (b - c)", "x[1:, None]", "x[::2]", 'gamma(2, rate=k) == "a"', "integral(u^2, u, 0, z)"],
)
def test_a_formula_reads_back_from_its_own_text(text):
    assert parse(unparse(parse(text))) == parse(text)


def test_an_integral_binds_its_variable():
    assert names(parse("integral(a * u, u, 0, runs.z)")) == ["a", "runs.z"]


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("2 x", "Write `*`"),
        ("normal(mu", "quote"),
        ("a = 1", "=="),
        ("a & b", "and"),
        ("f(k=1, 2)", "out of order"),
        ("integral(u, 0, 1)", "variable"),
        ("", "a value"),
        ("(" * (MAX_DEPTH + 1) + "1" + ")" * (MAX_DEPTH + 1), "deep"),
        ("+".join("x" * 1000), "deep"),
        ("1" * (MAX_LENGTH + 1), "characters"),
    ],
    ids=lambda text: text[:12],
)
def test_faults_are_named(text, says):
    with pytest.raises(FormulaError) as raised:
        parse(text)
    assert says in str(raised.value)
