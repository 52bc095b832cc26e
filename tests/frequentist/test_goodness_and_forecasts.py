import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

MEAN = {"parameters": {"mu": None, "sigma": {"min": 0}}, "model": {"x": "normal(mu, sigma)"}}
COUNTS = {"parameters": {"mu": {"min": 0}}, "model": {"n": "poisson(mu)"}}


@pytest.mark.parametrize("via", ["auto", "toys"])
def test_chi_square_of_a_weighted_mean(analyse, via):
    study = {"parameters": {"mu": None}, "model": {"x": "normal(mu, [1, 1, 2])"}}
    found, chi2 = analyse(study, {"x": [0, 3, 6]}, kind="goodness_of_fit", via=via), 4 + 1 + 4
    assert (found("statistic"), found("dof"), found("p_asymptotic")) == approx((chi2, 2, math.exp(-chi2 / 2)))
    assert (
        found("p") == approx(math.exp(-chi2 / 2)) if via == "auto" else found.near(math.exp(-chi2 / 2), "p")
    )


@pytest.mark.parametrize(("statistic", "power"), [("pearson", 1), ("deviance", 0)])
def test_counts_against_a_direct_simulation(analyse, statistic, power):
    n = np.array([0, 2, 7, 1, 3, 0, 4, 2])
    found = analyse(COUNTS, {"n": n}, kind="goodness_of_fit", statistic=statistic)
    observed = stats.power_divergence(n, lambda_=power).statistic
    toys = stats.power_divergence(
        np.random.default_rng(0).poisson(n.mean(), (300_000, 8)), lambda_=power, axis=1
    ).statistic
    assert found("statistic") == approx(observed) and found.near(np.mean(toys >= observed - 1e-9), "p")


def test_anderson_darling_refits_each_toy(analyse):
    rng = np.random.default_rng(3)
    x = rng.gamma(3, size=25)
    found = analyse(MEAN, {"x": x}, kind="goodness_of_fit")

    def distance(rows):
        u = stats.norm.cdf(np.sort(stats.zscore(rows, axis=-1)))
        return -25 - (np.arange(1, 50, 2) * (np.log(u) + np.log1p(-u[..., ::-1]))).mean(axis=-1)

    assert found.row("p").method == "anderson_darling" and found("statistic") == approx(distance(x))
    assert found.near(np.mean(distance(rng.normal(size=(100_000, 25))) >= distance(x)), "p")


def test_kolmogorov_smirnov_with_nothing_fitted(analyse):
    x = np.random.default_rng(0).normal(0.4, 1, 30)
    found, right = (
        analyse(MEAN, {"x": x}, kind="goodness_of_fit", statistic="ks", under={"mu": 0, "sigma": 1}),
        stats.kstest(x, "norm"),
    )
    assert found("statistic") == approx(right.statistic) and found.near(right.pvalue, "p")
    assert found("p_asymptotic") == approx(right.pvalue, rel=0.05)


def test_correlated_rows(analyse):
    cov, y = np.array([[1, 0.5, 0], [0.5, 2, 0.3], [0, 0.3, 1.5]]), np.array([1.0, 3, -1])
    study = {"parameters": {"mu": {"min": -50}}, "model": {"y": "mvnormal(mu, cov)"}}
    found, weights = analyse(study, {"y": y, "cov": cov}, kind="goodness_of_fit"), np.linalg.inv(cov)
    residuals = y - weights.sum(axis=0) @ y / weights.sum()
    assert found.near(stats.chi2.sf(residuals @ weights @ residuals, 2), "p")


def test_a_forecast_on_planned_data(analyse):
    found = analyse(MEAN, {"x": {"planned": 50}}, kind="fisher", truth={"mu": 0, "sigma": [1, 2]})
    assert [row.value for row in found.all("error")] == approx([50**-0.5, 0.1, 2 * 50**-0.5, 0.2])


def test_a_forecast_without_a_closed_form(analyse):
    study = {"parameters": {"r": {"min": 0}}, "model": {"t": "censored(exponential(rate=r), high=2)"}}
    assert analyse(study, {"t": {"planned": 40}}, kind="fisher", truth={"r": 0.5}).near(
        0.5 / math.sqrt(-40 * math.expm1(-1)), "error"
    )


def test_kolmogorov_smirnov_of_many_rows_sees_no_false_ties(analyse):
    x = np.random.default_rng(1).normal(size=10_000)
    found = analyse(
        MEAN, {"x": x}, kind="goodness_of_fit", statistic="ks", under={"mu": 0, "sigma": 1}, toys=2000
    )
    assert found.near(stats.kstest(x, "norm").pvalue, "p")
