"""Toys whose maxima lie at a support's end, or at the far end of a valley, against closed forms."""

import numpy as np
from scipy.special import xlogy


def test_a_change_point_whose_rate_may_run_to_zero(analyse):
    n = np.array([0, 1, 0, 0, 1, 0, 2, 1, 3, 1, 2, 2])
    parameters = {"r": {"min": 0}, "d": None, "k": {"integer": True, "min": 1, "max": 11}}
    study = {"parameters": parameters, "model": {"n": "poisson(r * exp(d * (arange(12) >= k)))"}}
    found = analyse(study, {"n": n}, kind="test", h0={"d": 0}, toys=4000)

    def ratio(n):
        before, total, k = np.cumsum(n, axis=-1)[..., :-1], n.sum(axis=-1, keepdims=True), np.arange(1, 12)
        split = xlogy(before, before / k) + xlogy(total - before, (total - before) / (12 - k))
        return 2 * (split - xlogy(total, total / 12)).max(axis=-1)

    toys = np.random.default_rng(0).poisson(n.mean(), (200_000, 12))
    assert found.near(np.mean(ratio(toys) >= ratio(n) - 1e-9), "p")


def test_the_end_of_a_support(analyse):
    study = {"parameters": {"top": {"min": 0}}, "model": {"x": "uniform(0, top)"}}
    found = analyse(study, {"x": [0.3, 1.7, 0.9, 1.2]}, kind="test", h0={"top": 3}, toys=4000)
    assert found.near((1.7 / 3) ** 4, "p")


def test_ordered_latent_values_are_drawn_in_order(analyse):
    parameters = {"mu": None, "u": {"size": 2, "ordered": True}}
    study = {"parameters": parameters, "model": {"u": "normal(mu, 1)", "y": "normal(u, 1e-9)"}}
    y = analyse(study, {"y": "planned"}, kind="simulate", truth={"mu": 0}, toys=50).result.tables["data-y"][
        "y"
    ]
    assert (y[::2] < y[1::2]).all()
