"""Intervals of definitions, and of quantities that the data leave open."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import special, stats

COIN = {
    "parameters": {"p": {"min": 0, "max": 1}},
    "define": {"odds": "p / (1 - p)", "log_odds": "logit(p)", "miss": "1 - p"},
    "model": {"k": "binomial(20, p)"},
}
TWO_RATES = {
    "parameters": {"a": {"min": 0}, "b": {"min": 0}},
    "define": {"ratio": "a / b", "excess": "(a - b) / b"},
    "model": {"x": "poisson(a)", "y": "poisson(b)"},
}
SUM = {"data": {"x": [1, 2, 1.5]}, "parameters": {"a": None, "b": None}, "model": {"x": "normal(a + b, 1)"}}


def ends(found, **columns):
    return [found("lower", **columns), found("upper", **columns)]


@pytest.mark.parametrize(("k", "p"), [(0, (0, 1 - 0.025**0.05)), (20, (0.025**0.05, 1))])
def test_definitions_that_are_infinite_at_the_estimate(analyse, k, p):
    found = analyse(COIN, {"k": k}, kind="interval", method="central", of=["odds", "log_odds", "miss"])
    assert ends(found, of="log_odds") == approx(special.logit(p), rel=1e-5)
    assert ends(found, of="odds") == approx(np.exp(special.logit(p)), rel=1e-5)
    assert ends(found, of="miss") == approx([1 - p[1], 1 - p[0]], rel=1e-5)


def test_a_limit_on_a_definition_that_falls(analyse):
    found = analyse(COIN, {"k": 5}, kind="interval", of="miss", side="lower")
    assert [row.quantity for row in found.rows] == ["lower", "lower_asymptotic"]
    assert found("lower") == approx(stats.beta.ppf(0.05, 15, 6), rel=1e-5)


def test_a_ratio_whose_denominator_is_fitted_as_zero(analyse):
    found = analyse(TWO_RATES, {"x": 6, "y": 0}, kind="interval", of="ratio", method="profile")
    assert ends(found) == approx([1 / math.expm1(stats.chi2.ppf(0.95, 1) / 12), math.inf], rel=1e-4)


def test_a_ratio_of_counts_against_a_direct_construction(analyse):
    x, y = np.meshgrid(np.arange(45), np.arange(45), indexing="ij")
    total = np.maximum(x + y, 1)

    def p_value(ratio):
        share = ratio / (1 + ratio)
        q = 2 * (special.xlogy(x, x / total / share) + special.xlogy(y, y / total / (1 - share)))
        chances = np.outer(*(stats.poisson.pmf(np.arange(45), 12 * part) for part in (share, 1 - share)))
        return chances[q >= q[8, 4] - 1e-9].sum()

    grid = np.geomspace(0.4, 10, 700)
    accepted = grid[[p_value(ratio) > 0.05 for ratio in grid]]
    found = analyse(TWO_RATES, {"x": 8, "y": 4}, kind="interval", of="ratio")
    assert ends(found) == approx(accepted[[0, -1]], rel=0.01) and found.row("lower").status == "ok"


def test_a_definition_near_the_edge_of_its_values(analyse):
    """It is 0 only where s is, which the data exclude."""
    study = {
        "parameters": {"s": {"min": 0}, "b": {"min": 0}},
        "define": {"ratio": "s / b"},
        "model": {"on": "poisson(s + b)", "off": "poisson(3 * b)"},
    }
    assert analyse(study, {"on": 10, "off": 12}, kind="test", h0={"s": 0})("p") < 0.05
    assert analyse(study, {"on": 10, "off": 12}, kind="interval", of="ratio")("lower") > 0.1


@pytest.mark.parametrize("method", ["profile", "neyman"])
def test_fiellers_two_rays(analyse, method):
    study = {
        "parameters": {"a": None, "b": None},
        "define": {"r": "a / b"},
        "model": {"x": "normal([a, b], 1)"},
    }
    z2 = stats.chi2.ppf(0.95, 1)
    low, high = sorted(np.roots([1 - z2, -6, 9 - z2]))
    found = analyse(study, {"x": [3, 1]}, kind="interval", of="r", method=method)
    assert ends(found, piece=1) + ends(found, piece=2) == approx([-math.inf, low, high, math.inf], rel=1e-4)


def test_a_piece_that_only_the_calibrated_test_accepts(analyse):
    """Where a line reaches 10, when its slope is significant asymptotically but not by Student's t."""
    x, y = np.arange(5) - 2.0, np.array([0.3, 0.1, 1.9, 1.0, 2.4])
    study = {
        "parameters": {"a": None, "b": None, "sigma": {"min": 0}},
        "define": {"reached": "(10 - a) / b"},
        "model": {"y": "normal(a + b * x, sigma)"},
    }
    slope, gap = x @ y / 10, 10 - y.mean()
    bound = stats.t.ppf(0.975, 3) ** 2 * np.sum((y - y.mean() - slope * x) ** 2) / 3
    low, high = sorted(np.roots([slope**2 - bound / 10, -2 * slope * gap, gap**2 - bound / 5]))
    found = analyse(study, {"x": x, "y": y}, kind="interval", of="reached")
    assert ends(found, piece=1) + ends(found, piece=2) == approx([-math.inf, low, high, math.inf], rel=1e-4)
    assert found.row("lower", piece=2).via == "exact"


@pytest.mark.parametrize(
    ("method", "right"), [("neyman", math.inf), ("profile", math.inf), ("wald", None), ("bootstrap", None)]
)
def test_a_parameter_that_the_data_do_not_determine(analyse, method, right):
    row = analyse(SUM, kind="interval", of="a", method=method).row("upper")
    assert (row.value, row.status) == (right, "unidentified")


@pytest.mark.parametrize("of", [["twice", "b"], ["b", "twice"]])
def test_a_region_is_closed_where_a_definition_ends(analyse, of):
    study = {
        "parameters": {"a": {"min": 0}, "b": None},
        "define": {"twice": "2 * a"},
        "model": {"x": "normal([a, b], 1)"},
    }
    found = analyse(study, {"x": [0, 1]}, kind="region", of=of, method="profile")
    assert found("area") == approx(math.pi * stats.chi2.ppf(0.95, 2), rel=0.01)


def test_a_definition_keeps_the_real_data_in_its_toys(analyse):
    lines, define = {"y": "normal(a + b * x, 1)"}, {"miss": "a + 3 * b - y[0]"}
    study = {"parameters": {"a": None, "b": None}, "define": define, "model": lines}
    found = analyse(study, {"x": [-1, 1], "y": [1, 2]}, kind="interval", of="miss", via="toys", toys=4000)
    assert ends(found) == approx(2 + stats.norm.ppf([0.025, 0.975]) * 5**0.5, abs=0.3)


def test_a_gap_between_ordered_values_ends_at_zero(analyse):
    study = {"parameters": {"m": {"size": 2, "ordered": True}}, "define": {"d": "m[1] - m[0]"}}
    study["model"] = {"y": "normal(m, 0.3)"}
    found = analyse(study, {"y": [1.0, 1.3]}, kind="interval", of="d", method="profile")
    assert ends(found) == approx([0, 0.3 + stats.norm.ppf(0.975) * 0.3 * 2**0.5], abs=1e-5)


def test_an_angle_near_half_a_turn_comes_back_from_the_other_end(analyse):
    study = {
        "parameters": {"a": None, "b": None},
        "define": {"phase": "arctan2(b, a)"},
        "model": {"x": "normal([a, b], 1)"},
    }
    found = analyse(study, {"x": [-5, 0.5]}, kind="interval", of="phase", method="profile")
    centre, half = math.atan2(0.5, -5), math.asin(stats.norm.ppf(0.975) / math.hypot(5, 0.5))
    assert [row.value for row in found.all("lower")] == approx([-math.pi, centre - half], abs=1e-4)
    assert [row.value for row in found.all("upper")] == approx([centre + half - math.tau, math.pi], abs=1e-4)


PAIR = {"parameters": {"a": None, "b": None}, "model": {"y": "normal([a, b], 1)"}}


def test_an_amplitude_ends_at_zero(analyse):
    study = PAIR | {"define": {"r": "sqrt(a^2 + b^2)"}}
    found = analyse(study, {"y": [0.3, 0.4]}, kind="interval", of="r", method="profile")
    assert ends(found) == approx([0, 0.5 + stats.norm.ppf(0.975)], rel=1e-5, abs=1e-12)


def test_quantities_that_determine_each_other_have_no_region(analyse):
    study = PAIR | {"define": {"u": "a + b", "v": "exp(a + b)"}}
    row = analyse(study, {"y": [0.3, 0.4]}, kind="region", of=["u", "v"], method="profile").rows[0]
    assert row.status == "failed" and "determines the other" in row.note


def test_a_region_follows_limits_that_are_slanted_in_its_plane(analyse):
    """About a corner, it is a quarter of a disc, whose area the sum and the difference double."""
    study = PAIR | {"parameters": {"a": {"min": 0}, "b": {"min": 0}}, "define": {"u": "a + b", "v": "a - b"}}
    found = analyse(study, {"y": [0, 0]}, kind="region", of=["u", "v"], method="profile", level=0.9)
    assert found("area") == approx(np.pi * stats.chi2.ppf(0.9, 2) / 2, rel=3e-3)
