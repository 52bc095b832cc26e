"""Profiles of a definition where the best fit lies on a parameter's limit."""

import numpy as np
import pytest
from scipy.optimize import brentq

import inference


def ends(formula, n, m):
    study = {
        "data": {"n": n, "m": m},
        "parameters": {"s": {"min": 0}, "b": {"min": 0}},
        "define": {"f": formula},
        "model": {"n": "poisson(s + b)", "m": "poisson(2 * b)"},
        "outputs": {"range": {"kind": "interval", "method": "profile", "of": "f", "level": "1 sigma"}},
    }
    return [row["value"] for row in inference.load(study).compute("range").rows]


def test_a_purity_with_no_background_counts_has_its_closed_form():
    """Given the total, the profile is -2 n ln(1 / (1 + 2 (1 - f)))."""
    assert ends("s / (s + b)", 20, 0) == pytest.approx([1 - np.expm1(1 / 40) / 2, 1], rel=1e-6)


def test_an_asymmetry_whose_slope_is_only_rounding_has_both_its_ends():
    """With f = (1 - a) / 2 the background's share, all 9 counts fall in `m` with chance 2f / (1 + 2f)."""
    share = brentq(lambda f: -18 * np.log(3 * f / (1 + 2 * f)) - 1, 0.1, 1)
    assert ends("(s - b) / (s + b)", 0, 9) == pytest.approx([-1, 1 - 2 * share], rel=1e-5)


def test_a_purity_of_no_counts_at_all_may_be_anything():
    assert ends("s / (s + b)", 0, 0) == pytest.approx([0, 1], abs=1e-9)
