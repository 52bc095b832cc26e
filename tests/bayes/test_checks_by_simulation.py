"""Predictive checks, leave-one-out prediction and calibration."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import inference
from inference.outputs.calibration import run as calibration

Y = np.array([0.3, -1.2, 0.8, 2.1, -0.4, 0.0, 1.1, -0.7, 0.5, 0.2])
MEAN = {
    "data": {"y": Y.tolist()},
    "parameters": {"mu": None},
    "model": {"y": "normal(mu, 1)"},
    "priors": {"mu": "normal(0, 2)"},
}


def left_out(covariance):
    precision = np.linalg.inv(covariance)
    return stats.norm.logpdf(precision @ Y / precision.diagonal(), 0, precision.diagonal() ** -0.5).sum()


@pytest.mark.parametrize("via", ["auto", "mcmc"])
def test_a_posterior_check_and_leave_one_out(compute, via):
    found = compute(MEAN, "predictive", statistics={"scatter": "sd(y)", "misfit": "sum((y - mu)^2)"}, via=via)
    found.agrees(stats.chi2(9).sf(9 * Y.var(ddof=1)), "p", "scatter")
    mu = stats.norm(Y.sum() / 10.25, 10.25**-0.5).ppf((np.arange(2000) + 0.5) / 2000)
    found.agrees(stats.chi2(10).sf(((Y - mu[:, None]) ** 2).sum(axis=1)).mean(), "p", "misfit")
    found.agrees(left_out(np.eye(10) + 4), "elpd_loo")
    assert found("pareto_k_max") < 0.7
    assert len(found.answers.result().figures()) == 3


def test_leave_one_out_of_correlated_data(compute):
    covariance = 0.5 ** np.abs(np.subtract.outer(np.arange(10), np.arange(10)))
    study = {
        **MEAN,
        "data": {"y": Y.tolist(), "C": covariance.tolist()},
        "model": {"y": "mvnormal(mu + zero, C)"},
    }
    study["data"]["zero"] = [0] * 10
    compute(study, "predictive").agrees(left_out(covariance + 4), "elpd_loo")


def test_an_observation_that_sways_the_posterior_is_flagged(compute):
    found = compute({**MEAN, "data": {"y": [*Y, 40]}}, "predictive")
    assert found.row("elpd_loo")["status"] == "imprecise"


def test_a_prior_check_with_a_fixed_number_of_toys(compute):
    found = compute(MEAN, "predictive", statistics={"level": "mean(y)"}, toys=5001, **{"from": "prior"})
    found.agrees(stats.norm(0, 4.1**0.5).sf(Y.mean()), "p")
    assert "5,001" in found.answers.result().procedure


def calibrate(toys, **posterior):
    study = {
        "data": {"x": {"planned": 8}},
        "parameters": {"r": {"min": 0}},
        "model": {"x": "exponential(rate=r)"},
        "priors": {"r": "gamma(5, rate=2)"},
        "outputs": {
            "belief": {"kind": "posterior", **posterior},
            "ranks": {"kind": "calibration", "posterior": "belief", "toys": toys},
        },
    }
    answers = inference.load(study).compute("ranks")
    assert len(answers.result().tables["ranks"]["r"]) == toys
    assert answers.result().figures()[0].name == "ranks"
    return answers.rows[0]


@pytest.mark.parametrize("via", ["quadrature", "mcmc"])
def test_calibration_passes_a_right_posterior(via):
    row = calibrate(130, via=via)
    assert (row["status"], row["via"]) == ("ok", via)
    assert row["value"] > 0.001


@pytest.mark.parametrize(
    "fault", [lambda v: 1.2 * v, lambda v: v.mean() + 0.55 * (v - v.mean())], ids=["biased", "narrow"]
)
def test_calibration_catches_a_wrong_sampler(monkeypatch, fault):
    infer = calibration.infer

    def wrong(*arguments):
        belief = infer(*arguments)
        return replace(belief, values=fault(belief.values))

    monkeypatch.setattr(calibration, "infer", wrong)
    row = calibrate(130, via="mcmc")
    assert row["value"] < 0.001
    assert "not uniform" in row["note"]


@pytest.mark.parametrize(("flag", "codes"), [("1 - died", (0, 1)), ("alive", (0, 1)), ("died == 1", (1, 2))])
def test_a_statistic_reads_the_censoring_of_each_replicate(compute, flag, codes):
    """Every row is followed until time 1, so a replicate's deaths are binomial."""
    t = np.minimum(np.random.default_rng(0).exponential(1, 20), 1)
    study = {
        "data": {"t": list(t), "died": [codes[int(each < 1)] for each in t], "alive": "1 - died"},
        "parameters": {"tau": {"min": 0}},
        "define": {"deaths": f"sum((died == {codes[1]}) * (t > 0))"},
        "model": {"t": f"censored(exponential(scale=tau), above={flag})"},
        "priors": {"tau": "uniform(0.999, 1.001)"},
    }
    found = compute(study, "predictive", statistics={"many": "deaths"}, **{"from": "prior"})
    found.agrees(stats.binom.sf((t < 1).sum() - 1, 20, 1 - np.exp(-1)), "p")
