import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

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


def test_recovery_of_a_rate(analyse):
    study = {**DECAY, "outputs": {"fit": {"kind": "estimate"}}}
    found, estimate = (
        analyse(study, kind="recovery", estimate="fit", truth={"r": 2}),
        stats.invgamma(8, scale=16),
    )
    assert found.near(estimate.mean() - 2, "bias") and found.near(estimate.std(), "sd")
    assert found.near(math.hypot(estimate.mean() - 2, estimate.std()), "rmse")
    assert (
        found.near(0, "pull_mean")
        and found.near(1, "pull_sd")
        and found("cramer_rao") == approx(2 / math.sqrt(8))
    )
    assert analyse(DECAY, kind="recovery", estimator="7 / sum(t)", of="r", truth={"r": 2}).near(0, "bias")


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
    (tmp_path / "make.yaml").write_text(
        f"data: {{x: arange(9), y: planned}}\n{model}outputs: {{fake: {{kind: simulate, truth: {{a: 1, b: 2}}, toys: 3}}}}"
    )
    command("run", "make.yaml", "--no-report")
    (tmp_path / "read.yaml").write_text(
        f"data: {{t: {{file: results/make/fake/data-y.csv, where: toy == 2}}}}\n{model}outputs: {{fit: {{kind: estimate}}}}"
    )
    import inference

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
