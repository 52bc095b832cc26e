import math
import operator
import random
import re
import statistics

import numpy as np
import pytest

from inference.errors import FormulaError
from inference.formula.functions import FUNCTIONS, check_call
from inference.formula.parser import parse
from inference.formula.scope import Scope

VALUES = {"x": np.array([3.0, 1, 2]), "one": np.array([5.0]), "band": np.array(["g", "r", "g"])}


def evaluate(text):
    return Scope(np, VALUES).evaluate(parse(text))


KNOWN = {
    "exp(1) + log(2) + log10(1000)": math.e + math.log(2) + 3,
    "log1p(1e-20) / expm1(2e-20)": 0.5,
    "sqrt(abs(-4)) * sign(-3) + floor(-1.5)": -4,
    "sin(1) + cos(1) * tan(1)": 2 * math.sin(1),
    "arcsin(1) + arccos(0) + arctan(1) + arctan2(1, -1)": 2 * math.pi,
    "sinh(1) + cosh(1) * tanh(1)": 2 * math.sinh(1),
    "erf(1) - erfc(1) + gammaln(5)": 2 * math.erf(1) - 1 + math.log(24),
    "[logistic(log(3)), logit(0.75), logistic(-1000)]": [0.75, math.log(3), 0],
    'where(band == "g", x, -1)': [3, -1, 2],
    'where(x > 2, "g", "r") != band': [0, 0, 1],
    "[min(x), max(x), sum(x), mean(x), median(x), len(x), len(band)]": [1, 3, 6, 2, 2, 3, 3],
    "min(x, 2) + max(x, 2)": [5, 3, 4],
    "[prod(x), prod(arange(0)), prod(outer(x, x))]": [6, 1, 6**6],
    "sum(stack(1, x, x^2), axis=1) + prod(transpose(stack(x, 2)), axis=0)": [19, 5, 11],
    "mean(stack(x, -x), axis=0) + max(stack(x, 7), axis=-2) + sd(stack(x, 1), axis=0)": [6, 5],
    "cumsum(stack(x, diag(x)), axis=0)[2] + median(stack(1, 2, 3, 4), axis=0)": [7, 5, 4, 6],
    "lag(x, 9) + lag(x, -x, by=band)": [6, 2, 4],
    "concatenate(x, 7, one)": [3, 1, 2, 7, 5],
    "sd(x^2)": statistics.stdev([9, 1, 4]),
    "cumsum(x) + arange(3) + linspace(0, 1, 3)": [3, 5.5, 9],
    "arange(1, 7, 2) @ diag(x) @ x": 32,
    "sum(outer(x, x) - x[:, None] * x)": 0,
    "interp([0, 1.5, 2.5, 9], x, [30, 10, 40])": [10, 25, 35, 30],
    "pdf(normal(0, sigma=2), 0) + cdf(exponential(scale=2), 2)": 1 / math.sqrt(8 * math.pi) + 1 - 1 / math.e,
    "binned(discrete_uniform(0, 9), [0, 2, 9])": [0.2, 0.8],
    "binned(exponential(rate=[1, 2]), [0, 1, inf])": [1 - math.exp(-1), math.exp(-2)],
    "integral(u, u, 0, x)": [4.5, 0.5, 2],
    "histogram([0, 1, 1, 2, 3, 0 / 0], [0, 1, 2])": [1, 3],
    "[1 / 0, 10^400, exp(1000), -log(0)]": [math.inf] * 4,
    "[(-8)^0.5, sqrt(-1), 0 / 0, sd(one), max(arange(0)), pdf(normal(0, -1), 0)]": [math.nan] * 6,
    "(x > 1) - (x > 1 and x < 3) - (not x)": [1, 0, 0],
}


@pytest.mark.parametrize("formula", KNOWN)
def test_known_values(formula):
    assert evaluate(formula) == pytest.approx(KNOWN[formula], nan_ok=True)


def test_every_function_has_a_known_value():
    assert set(FUNCTIONS) <= set(re.findall(r"(\w+)\(", " ".join(KNOWN)))


@pytest.mark.parametrize(
    ("formula", "says"),
    [
        ("x + [1, 2]", "`x` has 3 values and `[1, 2]` has 2 values"),
        ("one * x", "`one` has 1 value and `x` has 3 values"),
        ("normal(x, one)", "`x` has 3 values and `one` has 1 value"),
        ("x @ [1, 2]", "multiplies 3 values with 2 values"),
        ("sum(x, axis=1)", "has no axis 1 in 3 values"),
        ("sum(x, axis=one)", "needs a plain number as its `axis`"),
        ("min(x, 2, axis=0)", "wrong arguments"),
        ("stack(x, one)", "needs columns of one length"),
        ("[1, x]", "mixes entries"),
        ("band + 1", "uses the text `band` as a number"),
        ("band == 1", "only be compared with text"),
        ("2 * normal(0, 1)", "the distribution `normal(0, 1)` where a number goes"),
        ("pdf(x, 1)", "`x` where a distribution goes"),
        ("integral(normal(u, 1), u, 0, 1)", "value is a number"),
        ("integral(u[None], u, -1, x)", "has a value for each row"),
        ("arange(1e12)", "limit is 50,000,000"),
        ("linspace(0, 1, 1e12)", "limit is 50,000,000"),
        ("diag(arange(1e5))", "limit is 50,000,000"),
        ("arange(1e5)[:, None] * arange(1e5)", "limit is 50,000,000"),
        ("arange(0, 1, 0)", "step of 0"),
        ("interp(1, x, [1, 2])", "3 values in `xs` and 2 in `ys`"),
    ],
)
def test_bad_values(formula, says):
    with pytest.raises(FormulaError, match=re.escape(says)):
        evaluate(formula)


@pytest.mark.parametrize(
    ("formula", "says"),
    [
        ("poison(1)", "Did you mean `poisson`?"),
        ("ln(2)", "Did you mean `log`?"),
        ("normal(1)", "Write `normal(mu, sigma)`."),
        ("normal(1, 2, mu=1)", "wrong arguments"),
        ("normal(1, sd=2)", "wrong arguments"),
        ("exponential(2)", "must name its `rate` or `scale`"),
        ("gamma(2, 3)", "`gamma(shape, rate=…)` or `gamma(shape, scale=…)`"),
        ("exponential(rate=1, scale=1)", "wrong arguments"),
        ("censored(normal(0, 1))", "wrong arguments"),
        ("censored(normal(0, 1), low=0, above=1)", "wrong arguments"),
        ("mixture(1, normal(0, 1), 2)", "mixture(w1, dist1, w2, dist2, …)"),
        ("max(1, 2, 3)", "`max(x)` or `max(a, b)`"),
    ],
)
def test_bad_calls(formula, says):
    with pytest.raises(FormulaError, match=re.escape(says)):
        check_call(parse(formula))


BINARY = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "**": math.pow}
UNARY = {"-": operator.neg, "abs": abs, "sqrt": math.sqrt, "exp": math.exp, "arctan": math.atan}


def random_formula(rng, depth):
    """A formula, and its value by Python's arithmetic."""
    if depth == 0 or rng.random() < 0.15:
        return str(value := rng.choice([0, 1, 2, 3, 0.5, 1.25])), value
    text, value = random_formula(rng, depth - 1)
    if rng.random() < 0.25:
        name = rng.choice(list(UNARY))
        return f"{name}({text})", UNARY[name](value)
    symbol, (other, operand) = rng.choice(list(BINARY)), random_formula(rng, depth - 1)
    return f"({text}) {symbol} ({other})", BINARY[symbol](value, operand)


def test_agrees_with_python_arithmetic():
    rng, compared = random.Random(0), 0
    while compared < 500:
        try:
            text, expected = random_formula(rng, 4)
        except (ArithmeticError, ValueError):
            continue
        assert evaluate(text) == pytest.approx(expected, rel=1e-9), text
        compared += 1
