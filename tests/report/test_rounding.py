import math
import random

import pytest

from inference.outputs.registry import wording_of
from inference.report import rounding
from inference.report.outputs import gather
from inference.report.quantities import rounded


@pytest.mark.parametrize(
    ("quantities", "expected"),
    [
        ({"estimate": 878.34861, "error": 0.24052}, ["878.35", "0.24"]),
        ({"estimate": 126.1406, "error": 16.937}, ["126", "17"]),
        ({"estimate": 12345.0, "error": 996.0}, ["12300", "1000"]),
        ({"estimate": -0.0004, "error": 0.31}, ["0.00", "0.31"]),
        ({"estimate": 1.2345e-20, "error": 2.2e-22}, ["1.234e-20", "2.2e-22"]),
        ({"estimate": 3.14159e30, "error": 2.2e28}, ["3.142e30", "2.2e28"]),
        ({"estimate": 1700000000.1234, "error": 0.021}, ["1700000000.123", "0.021"]),
        ({"estimate": 1891.0, "error": None}, ["1891", "\N{EM DASH}"]),
        ({"lower": 0.0012345, "upper": 25.678}, ["0.0012", "25.7"]),
        ({"lower": 1e9 + 0.1234, "upper": 1e9 + 0.5678}, ["1000000000.123", "1000000000.568"]),
        ({"lower": 0.0, "upper": math.inf}, ["0", "inf"]),
        ({"p": 0.0, "log10_p": -1571.5}, ["3.2e-1572", "-1571.50"]),
        ({"p": 2.8665e-7, "reject": 1.0}, ["2.87e-7", "yes"]),
        ({"power": 0.99996, "correlation": -0.999992}, ["0.99996", "-0.999992"]),
    ],
)
def test_numbers_keep_the_digits_that_matter(stored, rows, quantities, expected):
    (line,) = gather(stored(("out", "estimate", {}, rows(**quantities))), wording_of)[0].lines
    assert [rounded(line, name)[0] for name in quantities] == expected


def test_monte_carlo_error_ends_the_digits_and_shows_where_it_reaches_them(stored, rows):
    found = rows(p=(0.014873, 0.00071), power=(0.62981, 1e-9), size=(0.0003, 0.002), p_local=(0.001962, 6e-5))
    (line,) = gather(stored(("out", "test", {}, found)), wording_of)[0].lines
    assert rounded(line, "p") == ("0.0149", "0.0007")
    assert rounded(line, "power") == ("0.630", "")
    assert rounded(line, "size") == ("0.0003", "0.002")
    assert rounded(line, "p_local") == ("0.00196", "0.00006")


def test_rounded_text_is_within_half_a_last_place_at_any_scale():
    generator = random.Random(1)
    for _ in range(3000):
        power = generator.randint(-290, 290)
        value, place = generator.uniform(-10, 10) * 10.0**power, power - generator.randint(-2, 10)
        text = rounding.at_place(value, place)
        assert abs(float(text) - value) <= 0.5001 * 10.0**place
        assert len(text) < 24


def test_levels_and_percentages_near_one_are_not_shown_as_certain():
    assert [rounding.level(v) for v in (0.9, 0.9544997, 0.99999942670)] == ["90%", "95.45%", "99.999943%"]
    assert [rounding.percent(v) for v in (0.0, 0.0523, 0.99996, 1.0)] == ["0%", "5.23%", "99.996%", "100%"]
