import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import inference
from inference.errors import InvalidStudy

MEAN = {
    "data": {"x": {"planned": 5}},
    "parameters": {"mu": None, "sigma": {"min": 0}},
    "model": {"x": "normal(mu, sigma)"},
}
DECAY = {
    "data": {"t": {"planned": 8}},
    "parameters": {"r": {"min": 0}},
    "model": {"t": "exponential(rate=r)"},
    "priors": {"r": "gamma(5, rate=2)"},
}
COUNT = {"data": {"n": "planned"}, "parameters": {"s": {"min": 0}}, "model": {"n": "poisson(s + 2)"}}
ON_OFF = {
    "data": {"on": "planned", "off": "planned"},
    "parameters": {"s": {"min": 0}, "b": {"min": 0}},
    "model": {"on": "poisson(s + b)", "off": "poisson(2 * b)"},
}


def covering(analyse, study, truth, more=None, **interval):
    study = {**study, "outputs": {"range": {"kind": "interval", **interval}}}
    return analyse(study, kind="coverage", interval="range", truth=truth, **(more or {}))


@pytest.mark.parametrize(
    ("interval", "t"),
    [
        ({}, stats.t.isf(0.025, 4)),
        ({"via": "toys"}, stats.t.isf(0.025, 4)),
        ({"method": "central"}, stats.t.isf(0.025, 4)),
        ({"method": "wald"}, 1.959964),
        ({"method": "profile"}, math.sqrt(4 * math.expm1(3.841459 / 5))),
        ({"method": "bootstrap"}, 1.959964 * math.sqrt(0.8)),
    ],
)
def test_coverage_and_width_for_a_normal_mean(analyse, interval, t):
    found = covering(analyse, MEAN, {"mu": 1, "sigma": 2}, {"precision": 0.01}, of="mu", **interval)
    assert found.near(1 - 2 * stats.t.sf(t, 4), "coverage")
    assert found.near(2 * t * 2 * stats.chi.mean(4) / math.sqrt(4 * 5), "mean_width")


def test_exact_coverage_and_width_of_a_limit(analyse):
    found, n = (
        covering(analyse, {**COUNT, "model": {"n": "poisson(s)"}}, {"s": 4}, side="upper", level=0.9),
        np.arange(40),
    )
    limits = stats.gamma.ppf(0.9, n + 1)
    assert found("coverage") == approx(stats.poisson.pmf(n, 4) @ (limits >= 4))
    assert found("mean_width") == approx(stats.poisson.pmf(n, 4) @ limits, rel=1e-5)


@pytest.mark.parametrize("via", ["exact", "toys", "asymptotic"])
def test_cls_covers_more_than_it_must(analyse, via):
    study = {"data": {"x": "planned"}, "parameters": {"mu": {"min": 0}}, "model": {"x": "normal(mu, 1)"}}
    x = np.linspace(-6, 6, 100_001)
    lowest = x[np.argmax(x + stats.norm.isf(0.05 * stats.norm.cdf(x)) >= 2)]
    assert covering(analyse, study, {"mu": 2}, method="cls", via=via).near(
        stats.norm.sf(lowest - 2), "coverage"
    )


def test_the_default_interval_covers_where_the_asymptotic_one_does_not(analyse):
    truth = {"s": [0.5, 1, 2, 3, 5], "b": 0.3}
    default, profile = (
        [row.value for row in covering(analyse, ON_OFF, truth, of="s", level=0.9, method=m).all("coverage")]
        for m in ("neyman", "profile")
    )
    assert min(default) > 0.895 and min(profile) < 0.87


@pytest.mark.parametrize("method", ["credible", "neyman"])
def test_coverage_averaged_over_the_prior(analyse, method):
    assert covering(analyse, DECAY, {"r": "prior"}, {"precision": 0.01}, method=method, level=0.8).near(
        0.8, "coverage"
    )


def test_pulls_with_a_parameter_in_each_of_many_bins_are_standard(analyse):
    nominal = np.linspace(400, 900, 24)
    samples = {"all": {"nominal": nominal.tolist(), "times": "mu", "stat_error": (0.03 * nominal).tolist()}}
    study = {
        "data": {"n": nominal.round()},
        "parameters": {"mu": {"min": 0}},
        "channels": {"SR": {"observed": "n", "samples": samples}},
        "outputs": {"fit": {"kind": "estimate", "of": "mu"}},
    }
    found = analyse(study, kind="recovery", estimate="fit", truth={"mu": 1}, toys=1500)
    assert found.near(1, "pull_sd", "mu")
    assert found.near(np.sum(1 / (1 / nominal + 0.03**2)) ** -0.5, "sd", "mu")


def test_recovery_of_a_rate(analyse):
    study = {**DECAY, "outputs": {"fit": {"kind": "estimate"}}}
    found, estimate = (
        analyse(study, kind="recovery", estimate="fit", truth={"r": 2}),
        stats.invgamma(8, scale=16),
    )
    assert found.near(estimate.mean() - 2, "bias") and found.near(estimate.std(), "sd")
    assert found.near(math.hypot(estimate.mean() - 2, estimate.std()), "rmse")
    assert (
        found.near(0, "pull_mean", most_error=0.012)
        and found.near(1, "pull_sd")
        and found("cramer_rao") == approx(2 / math.sqrt(8))
    )
    assert analyse(DECAY, kind="recovery", estimator="7 / sum(t)", of="r", truth={"r": 2}).near(
        0, "bias", most_error=0.01
    )


def test_roc_with_ties(analyse):
    tests = {
        "count": {"kind": "test", "h0": {"s": 0}, "statistic": "n"},
        "any": {"kind": "test", "h0": {"s": 0}, "statistic": "n > 2"},
    }
    found = analyse({**COUNT, "outputs": tests}, kind="roc", test=list(tests), truth={"s": 2})
    difference, null, signal = stats.skellam(4, 2), stats.poisson.sf(2, 2), stats.poisson.sf(2, 4)
    assert found.near(difference.sf(0) + difference.pmf(0) / 2, "auc", "count")
    assert found.near(0.5 + (signal - null) / 2, "auc", "any")


def test_simulated_data_read_back(command, tmp_path):
    model = "parameters: {a: , b: }\nmodel: {y: 'normal(a + b * x, 0.001)'}\n"
    make = "outputs: {fake: {kind: simulate, truth: {a: 1, b: 2}, toys: 3}}"
    (tmp_path / "make.yaml").write_text(f"data: {{x: arange(9), y: planned}}\n{model}{make}")
    command("run", "make.yaml", "--no-report")
    data = "data: {t: {file: results/make/fake/data-y.csv, where: toy == 2}}"
    (tmp_path / "read.yaml").write_text(f"{data}\n{model}outputs: {{fit: {{kind: estimate}}}}")
    summary = inference.load(tmp_path / "read.yaml").compute("fit").summary
    assert list(summary[summary.quantity == "estimate"].value) == approx([1, 2], abs=0.01)


def test_simulated_events_vary_in_number(analyse):
    study = {
        "data": {"x": "planned"},
        "parameters": {"s": {"min": 0}},
        "model": {"x": "extended(s, normal(0, 1))"},
    }
    table = analyse(study, kind="simulate", truth={"s": 20}, toys=2000).result.tables["data-x"]
    counts = np.bincount(table["toy"])[1:]
    assert (counts.mean(), counts.var()) == approx((20, 20), rel=0.12) and np.isfinite(table["x"]).all()


def test_simulated_bins_come_with_their_edges(analyse):
    study = {
        "data": {"edges": [0, 1, 2, 4], "toy": "planned"},
        "parameters": {"s": {"min": 0}},
        "model": {"toy": "poisson(s * binned(uniform(0, 4), edges))"},
    }
    table = analyse(study, kind="simulate", truth={"s": 20}, toys=2).result.tables["data-toy"]
    assert list(table["edges_high"]) == [1, 2, 4] * 2 and list(table["toy_"]) == [1, 1, 1, 2, 2, 2]


def garwood(n):
    return np.nan_to_num(stats.gamma.ppf(0.025, n)), stats.gamma.ppf(0.975, n + 1)


@pytest.mark.parametrize(("s", "interval"), [(3, {}), (3, {"via": "toys"}), (40, {})])
def test_the_mean_width_for_counts_by_toys(analyse, s, interval):
    study, n = {**COUNT, "model": {"n": "poisson(s)"}}, np.arange(200)
    more = {"via": "toys", "precision": 0.01}
    found, (low, high) = covering(analyse, study, {"s": s}, more, method="central", **interval), garwood(n)
    assert found.near(stats.poisson.pmf(n, s) @ (high - low), "mean_width")


def test_coverage_for_counts_averaged_over_the_prior(analyse):
    study = {**COUNT, "model": {"n": "poisson(s)"}, "priors": {"s": "gamma(3, rate=1)"}}
    n = np.arange(100)
    low, high = stats.gamma.cdf(garwood(n), n + 3, scale=0.5)
    right = stats.nbinom.pmf(n, 3, 0.5) @ (high - low)
    assert covering(analyse, study, {"s": "prior"}, method="central").near(right, "coverage")


LINE = {
    "data": {"x": [0, 1], "y": "planned"},
    "parameters": {"a": None, "b": None},
    "define": {"end": "a + b"},
    "model": {"y": "normal(a + b * x, 1)"},
    "hypotheses": {"flat": {"fix": {"b": 0}}, "small": {"range": {"a": [-1, 1]}}},
}


@pytest.mark.parametrize("method", ["neyman", "wald"])
def test_coverage_of_the_truth_under_a_wrong_hypothesis(analyse, method):
    found = covering(analyse, LINE, {"a": 0, "b": 2}, of="end", under="flat", method=method)
    assert found.near(stats.ncx2.cdf(stats.chi2.isf(0.05, 1), 1, 2), "coverage")


def test_a_truth_outside_the_hypothesis_is_never_covered(analyse):
    assert (
        covering(analyse, LINE, {"a": 1.2, "b": 0}, of="a", under="small", method="profile")("coverage") == 0
    )


def test_the_width_of_an_interval_ordered_by_a_formula(analyse):
    more = {"precision": 0.01}
    found = covering(analyse, DECAY, {"r": 2}, more, method="central", statistic="sum(t)", level=0.9)
    assert found.near(0.9, "coverage")
    assert found.near(np.diff(stats.gamma.ppf([0.05, 0.95], 8))[0] * 2 / 7, "mean_width")


def test_roc_draws_from_an_alternative_with_a_model_of_its_own(analyse):
    study = {
        "data": {"x": "planned"},
        "parameters": {"d": None},
        "model": {"x": "normal(0 * d, 1)"},
        "hypotheses": {"shifted": {"model": {"x": "normal(d, 1)"}}},
        "outputs": {"large": {"kind": "test", "h0": "full", "h1": "shifted", "statistic": "x"}},
    }
    assert analyse(study, kind="roc", test="large", truth={"d": 1}).near(stats.norm.cdf(0.5**0.5), "auc")


def test_roc_ranks_the_same_toys_with_every_test(analyse):
    study = {
        **LINE,
        "model": {"y": "normal(a + 0 * b * x, 1)"},
        "parameters": {"a": {"min": 0}, "b": {"fixed": 0}},
    }
    study["hypotheses"] = {}
    study["outputs"] = {
        "ratio": {"kind": "test", "h0": {"a": 0}, "h1": {"a": 1}},
        "total": {"kind": "test", "h0": {"a": 0}, "statistic": "sum(y)"},
    }
    found = analyse(study, kind="roc", test=["ratio", "total"], truth={"a": 1})
    assert found("auc", "ratio") == approx(found("auc", "total"), abs=1e-6)
    assert found.near(stats.norm.cdf(1), "auc", "total")


def test_the_bound_is_that_of_the_estimates_own_hypothesis(analyse):
    study = {**LINE, "outputs": {"fit": {"kind": "estimate", "under": "flat"}}}
    found = analyse(study, kind="recovery", estimate="fit", truth={"a": 1, "b": 0})
    assert found("cramer_rao") == approx(0.5**0.5) and found.near(0.5**0.5, "sd")


def test_an_infinite_estimate_has_no_bias(analyse):
    found = analyse(COUNT, kind="recovery", estimator="1 / n", of="s", truth={"s": 1})
    assert (found("bias"), found.row("bias").status) == (None, "unidentified")


def test_a_forecast_for_censored_data(analyse):
    study = {**DECAY, "model": {"t": "censored(exponential(rate=r), high=0.5)"}}
    assert analyse(study, kind="fisher", truth={"r": 2}).near(2 / math.sqrt(-8 * math.expm1(-1)), "error")


def test_no_forecast_where_a_parameter_limits_the_data(analyse):
    found = analyse({**DECAY, "model": {"t": "uniform(0, r)"}}, kind="fisher", truth={"r": 2})
    assert (found("error"), found.row("error").status) == (None, "unidentified")


def test_a_forecast_refuses_a_truth_from_the_prior(analyse):
    with pytest.raises(InvalidStudy, match="fixed values"):
        analyse(DECAY, kind="fisher", truth={"r": "prior"})


def test_cls_is_calibrated_at_each_outcomes_own_background(analyse):
    # Only an empty signal region excludes s = 3, where CLs is exp(-3) whatever the background.
    found = covering(analyse, ON_OFF, {"s": 3, "b": 0.3}, of="s", method="cls")
    assert found("coverage") == approx(-math.expm1(-3.3))


def test_the_error_of_a_width_covers_its_nuisance_parameters(analyse):
    """Ordered by the plain mean, each end solves |mean - mu| = z * sqrt(mean((x - mu)^2) / 5)."""
    more, z = {"precision": 0.02}, stats.norm.isf(0.1)
    found = covering(
        analyse, MEAN, {"mu": 1, "sigma": 2}, more, of="mu", method="central", statistic="mean(x)", level=0.8
    )
    row, right = found.row("mean_width"), 2 * z / math.sqrt(5 - z**2) * 2 * stats.chi.mean(4) / math.sqrt(5)
    assert abs(row.value - right) < 4 * row.mc_error < 2.8
    assert row.status == ("imprecise" if row.mc_error > 0.15 * row.value else "ok")


def test_an_asymptotic_limit_is_studied_as_real_data_get_it(analyse):
    """With its allowance for the parameter's limit it is exact for a normal mean."""
    study = {"data": {"x": "planned"}, "parameters": {"mu": {"min": 0}}, "model": {"x": "normal(mu, 1)"}}
    found = covering(
        analyse, study, {"mu": 1.4}, {"toys": 50_000}, side="upper", level=0.99, via="asymptotic"
    )
    assert found.near(0.99, "coverage")
