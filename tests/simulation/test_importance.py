"""Weighted toys against plain ones near p = 1e-3, and against exact answers far out."""

import math

import numpy as np
import pytest
from scipy import optimize, special, stats

from inference.frequentist.importance import search

X = np.arange(12.0)
SPECTRUM = {
    "data": {"x": X, "n": [21, 18, 17, 13, 12, 20, 19, 8, 7, 5, 6, 4]},
    "parameters": {"s": {"min": 0}, "b": {"min": 0}, "k": None},
    "model": {"n": "poisson(s * exp(-(x - 5.5)^2) + b * exp(-k * x))"},
}
CENSORED = {
    "data": {"t": [2, 2, 2, 2, 2, 2, 1.7, 1.2]},
    "parameters": {"r": {"min": 0}},
    "model": {"t": "censored(exponential(rate=r), high=2)"},
}
EVENTS = {
    "data": {"x": [0.4, 0.45, 0.48, 0.5, 0.53, 0.56, 0.1, 0.9]},
    "parameters": {"s": {"min": 0}, "b": {"min": 0}},
    "model": {"x": "extended(s, normal(0.5, 0.05), b, uniform(0, 1))"},
}


def normal(y, mean, parameters):
    return {"data": {"y": y}, "parameters": parameters, "model": {"y": f"normal({mean})"}}


def spike(bins, height, **limits):
    parameters = {"s": limits or None, "k": {"min": 0, "max": bins - 1, "integer": True}}
    return normal([height] + [0] * (bins - 1), f"s * (arange({bins}) == k), 1", parameters)


def weighted(analyse, study, h0, **more):
    return analyse(study, kind="test", h0=h0, via="importance", **more)


@pytest.mark.parametrize(
    ("study", "h0"),
    [(SPECTRUM, {"s": 0}), (CENSORED, {"r": 0.8}), (EVENTS, {"s": 0})],
    ids=["binned", "censored", "unbinned"],
)
def test_agreement_with_plain_toys(analyse, study, h0):
    plain = analyse(study, kind="test", h0=h0, via="toys", precision=0.1).row("p")
    found = weighted(analyse, study, h0).row("p")
    assert 2e-4 < plain.value < 6e-3 and found.status == plain.status == "ok"
    assert abs(found.value - plain.value) < 4 * math.hypot(found.mc_error, plain.mc_error)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("rows", "t"), [(30, 7), (8, 20)])
def test_both_sides_of_a_t_test(analyse, rows, t, seed):
    assert weighted(analyse, shifted_scores(rows, t, seed), {"mu": 0}).near(2 * stats.t.sf(t, rows - 1), "p")


@pytest.mark.parametrize("argument", ["rate", "scale"])
def test_a_side_that_lies_orders_of_magnitude_away(analyse, argument):
    study = {
        "data": {"t": [9] * 3},
        "parameters": {"r": {"min": 0}},
        "model": {"t": f"exponential({argument}=r)"},
    }
    short = optimize.brentq(lambda u: u - math.log(u) - 9 + math.log(9), 1e-9, 1)
    right = stats.gamma.sf(27, 3) + stats.gamma.cdf(3 * short, 3)
    assert weighted(analyse, study, {"r": 1}, precision=0.015).near(right, "p")


def test_three_degrees_of_freedom(analyse):
    study = normal([6, 2, 0], "mu, 1", {"mu": {"size": 3}})
    assert weighted(analyse, study, {"mu": 0}).near(stats.chi2.sf(40, 3), "p")


def test_a_logistic_slope_against_a_sum_over_its_sufficient_statistics(analyse):
    x, y = np.array([0, 1, 4, 5, 5, 6, 6, 7, 8, 9]), np.array([6, 5, 1, 0, 0, 0, 0, 0, 0, 0])
    chances = np.zeros((61, 6 * x.sum() + 1))
    chances[0, 0] = 1
    for step in x.repeat(6):
        chances = 0.8 * chances + 0.2 * np.roll(chances, (1, step), (0, 1))
    counts, moments = np.nonzero(chances > 1e-18)
    totals = np.c_[np.r_[counts, y.sum()], np.r_[moments, y @ x]]
    design, fits = np.c_[np.ones(10), x], np.zeros(totals.shape)
    for _ in range(60):
        p = special.expit(fits @ design.T)
        information = np.einsum("or,ri,rj->oij", 6 * p * (1 - p) + 1e-12, design, design)
        steps = np.linalg.solve(information, (totals - 6 * p @ design)[..., None])[..., 0]
        fits += steps / np.maximum(1, np.abs(steps).max(axis=1, keepdims=True))
    ratios = (fits * totals).sum(axis=1) - 6 * np.logaddexp(0, fits @ design.T).sum(axis=1)
    ratios += 60 * (special.entr(totals[:, 0] / 60) + special.entr(1 - totals[:, 0] / 60))
    right = chances[counts, moments][ratios[:-1] >= ratios[-1] - 1e-6].sum()
    study = {
        "data": {"x": x, "y": y},
        "parameters": {"a": None, "b": None},
        "model": {"y": "binomial(6, logistic(a + b * x))"},
    }
    assert right < 1e-9 and weighted(analyse, study, {"b": 0}).near(right, "p")


def test_a_search_on_both_sides(analyse):
    assert weighted(analyse, spike(20, 5.5), {"s": 0}).near(40 * stats.norm.sf(5.5), "p")


def test_a_search_over_many_positions(analyse):
    found = weighted(analyse, spike(150, 6, min=0), {"s": 0}, toys=1000)
    assert found.near(150 * stats.norm.sf(6), "p", most_error=1.5e-8)


def test_a_search_too_fine_to_cover_is_refused(analyse, monkeypatch):
    monkeypatch.setattr(search, "GRIDS", (4, 8))
    assert weighted(analyse, spike(20, 5.5), {"s": 0}).row("p").status == "failed"


def test_a_tail_unlike_any_alternative_is_not_trusted(analyse):
    study = normal([5.5] + [0] * 9, "mu, 1", {"mu": None})
    found = analyse(study, kind="test", h0={"mu": 0}, statistic="max(y)", max_toys=30_000).row("p")
    assert found.status == "imprecise" and found.value > 10 * stats.norm.sf(5.5)


def shifted_scores(rows, t, seed=0):
    y = stats.zscore(np.arange(rows), ddof=1) + t / math.sqrt(rows)
    return normal(y, "mu, sigma", {"mu": None, "sigma": {"min": 0}}) | {"seed": seed}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("rows", "t"), [(5, 40), (12, 30), (100, 50)])
def test_a_thin_tail_is_covered(analyse, rows, t, seed):
    assert weighted(analyse, shifted_scores(rows, t, seed), {"mu": 0}).near(2 * stats.t.sf(t, rows - 1), "p")


def test_a_tail_too_thin_to_cover_says_so(analyse):
    row = weighted(analyse, shifted_scores(4, 1000), {"mu": 0}).row("p")
    assert row.status == "imprecise" and "too thin" in row.note
