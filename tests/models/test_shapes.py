"""Studies of ordered, inflated and several observables, beside SciPy."""

import numpy as np
import pytest
from scipy import optimize, special, stats


def best(nll, start):
    return optimize.minimize(nll, start, method="BFGS", options={"gtol": 1e-6}).x


def assert_fits(found, right, tolerance=1e-3):
    assert {name: found("estimate", name) for name in right} == pytest.approx(right, abs=tolerance)
    assert {row.status for row in found.rows} == {"ok"}


def test_ordered_regression(analyse):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = np.searchsorted([-1, 0.3, 2], 0.8 * x + rng.logistic(size=300))

    def nll(theta):
        cuts = np.r_[-np.inf, theta[1:], np.inf]
        return -np.log(
            special.expit(cuts[y + 1] - theta[0] * x) - special.expit(cuts[y] - theta[0] * x)
        ).sum()

    study = {
        "parameters": {"b": None, "c": {"size": 3, "ordered": True}},
        "model": {"y": "ordered_logistic(b * x, c)"},
    }
    found = analyse(study, {"x": x.tolist(), "y": y.tolist()}, kind="estimate")
    assert_fits(found, dict(zip(["b", "c[0]", "c[1]", "c[2]"], best(nll, [1, -1, 0, 2]), strict=True)))


def test_zeros_beside_a_continuous_distribution(analyse):
    rng = np.random.default_rng(1)
    y = np.where(rng.random(200) < 0.3, 0, rng.exponential(2, 200))
    study = {
        "parameters": {"p": {"min": 0, "max": 1}, "tau": {"min": 0}},
        "model": {"y": "zero_inflated(p, exponential(scale=tau))"},
    }
    found = analyse(study, {"y": y.tolist()}, kind="estimate")
    assert_fits(found, {"p": np.mean(y == 0), "tau": y[y > 0].mean()})


def test_reductions_along_an_axis_have_derivatives(analyse):
    rng = np.random.default_rng(2)
    x = rng.uniform(1, 2, 40)
    y = rng.normal(1.5 * x * (x + 0.7), 0.1)
    study = {"parameters": {"a": None, "b": None}, "model": {"y": "normal(mean, 0.1)"}}
    right = best(lambda theta: -stats.norm.logpdf(y, theta[0] * x * (x + theta[1]), 0.1).sum(), [1, 1])
    for mean in "prod(stack(a, x, x + b), axis=1)", "a * sum(transpose(stack(x^2, b * x)), axis=0)":
        found = analyse(
            study | {"define": {"mean": mean}}, {"x": x.tolist(), "y": y.tolist()}, kind="estimate"
        )
        assert_fits(found, {"a": right[0], "b": right[1]})
