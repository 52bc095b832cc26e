"""Leave-one-out prediction, against closed forms, and the draws that ArviZ needs for its own."""

import numpy as np
import pytest
from pytest import approx
from scipy import integrate, stats

import inference
from inference.errors import InvalidStudy


def exact_loo(y, covariance):
    """Each element's log density given the others, under a normal of mean 0."""
    precision = np.linalg.inv(covariance)
    return stats.norm.logpdf(precision @ y / np.diag(precision), 0, np.diag(precision) ** -0.5)


def line(x, y, noise="normal(a + b * x, 0.5)", **data):
    return {
        "data": {"x": list(x), "y": list(y), **data},
        "parameters": {"a": None, "b": None},
        "model": {"y": noise},
        "priors": {"a": "normal(0, 2)", "b": "normal(0, 2)"},
        "hypotheses": {"level": {"fix": {"b": 0}}},
    }


def by_loo(compute, study, hypotheses=("level", "full"), **options):
    return compute(study, "compare", method="loo", hypotheses=list(hypotheses), **options)


@pytest.mark.parametrize("correlation", [0, 0.5])
def test_a_row_of_high_leverage_is_refitted(compute, correlation):
    x = np.r_[np.linspace(-1, 1, 11), 14]
    y = np.r_[np.random.default_rng(1).normal(1 + x[:-1], 0.5), 8]
    noise = 0.25 * correlation ** np.abs(np.subtract.outer(np.arange(12), np.arange(12)))
    study = line(x, y, "mvnormal(a + b * x, C)", C=noise.tolist()) if correlation else line(x, y)
    found = by_loo(compute, study)
    level, full = exact_loo(y, noise + 4), exact_loo(y, noise + 4 + 4 * np.outer(x, x))
    assert found("pareto_k_max", "full") > 0.7
    found.agrees(full.sum(), "elpd_loo", "full")
    found.agrees(full.sum() - level.sum(), "elpd_difference", "full/level")
    assert found("elpd_difference_se") == approx(12**0.5 * (full - level).std(), rel=0.02)


def test_each_rows_latent_value_is_integrated_out(compute):
    y = np.random.default_rng(2).normal(1, 2, 40)
    study = {
        "data": {"y": list(y)},
        "parameters": {"mu": None, "tau": {"min": 0}, "theta": {"size": 40}},
        "model": {"theta": "normal(mu, tau)", "y": "normal(theta, 0.2)"},
        "priors": {"mu": "normal(0, 5)", "tau": "half_normal(3)"},
    }
    taus = np.linspace(0.5, 5, 200)

    def log_evidence(some):
        covariances = (25 + (tau**2 + 0.04) * np.eye(len(some)) for tau in taus)
        heights = [stats.multivariate_normal.pdf(some, cov=each) for each in covariances]
        return np.log(integrate.trapezoid(heights * stats.halfnorm.pdf(taus, scale=3), taus))

    taus = taus[::5]
    right = 40 * log_evidence(y) - sum(log_evidence(np.delete(y, row)) for row in range(40))
    found = by_loo(compute, study, ["full"])
    found.agrees(right, "elpd_loo")
    assert set(found.answers.result("out").tables["pointwise-full"]["method"]) == {"integrated"}


def test_a_positive_latent_value_is_integrated_out(compute):
    n = np.random.default_rng(3).negative_binomial(2, 1 / 21, 30)
    study = {
        "data": {"n": n.tolist()},
        "parameters": {"rate": {"size": 30, "min": 0}},
        "model": {"n": "poisson(rate)"},
        "priors": {"rate": "gamma(2, scale=20)"},
    }
    right = stats.nbinom.logpmf(n, 2, 1 / 21).sum()
    by_loo(compute, study, ["full"], ess=1000).agrees(right, "elpd_loo", within=1e-4)


def test_a_constraint_is_kept_in(compute):
    x = np.linspace(-1, 1, 12)
    y = np.random.default_rng(4).normal(x, 0.5)
    study = line(x, y, measured=0.0)
    study["model"]["measured"], study["priors"]["a"] = "normal(a, 2)", "flat"
    right = exact_loo(y, 0.25 * np.eye(12) + 4 + 4 * np.outer(x, x))
    by_loo(compute, study).agrees(right.sum(), "elpd_loo", "full")


def test_a_latent_series_is_refitted(compute):
    y = np.cumsum(np.random.default_rng(6).normal(0, 0.5, 8))
    study = {
        "data": {"y": list(y)},
        "parameters": {"h": {"size": 8}},
        "model": {"h": "normal(lag(h, 0), 1)", "y": "normal(h, 0.3)"},
    }
    right = exact_loo(y, np.minimum.outer(np.arange(1, 9), np.arange(1, 9)) + 0.09 * np.eye(8))
    by_loo(compute, study, ["full"]).agrees(right.sum(), "elpd_loo")
    assert compute(study, "predictive").row("elpd_loo")["status"] == "imprecise"


EVENTS = {
    "data": {"m": list(np.linspace(0.02, 0.98, 25))},
    "parameters": {"s": {"min": 0}},
    "model": {"m": "extended(s, uniform(0, 1))"},
    "priors": {"s": "gamma(1, scale=100)"},
    "hypotheses": {"known": {"fix": {"s": 10}}},
}


def test_events_are_left_out_of_a_poisson_process(compute):
    """Without one of the 25 events the yield is gamma(25, 1.01), and with them all gamma(26, 1.01)."""
    found, gain = by_loo(compute, EVENTS, ["known", "full"]), np.log(25 / 1.01 / 10)
    found.agrees(25 * gain - 26 / 1.01 + 10, "elpd_difference")
    assert found("elpd_difference_se") == approx(5 * gain, rel=0.01)
    assert found("p_loo", "full") == approx(25 * np.log(26 / 25), rel=0.05)


def test_hypotheses_that_score_other_things_are_refused(compute):
    study = EVENTS | {"hypotheses": {"shape": {"model": {"m": "uniform(0, 1)"}}}}
    with pytest.raises(InvalidStudy, match="number of events"):
        compute(study, "compare", hypotheses=["shape", "full"])
    study = line([0, 1], [3, 7], "poisson(exp(a + b * x))")
    study["hypotheses"] = {"shares": {"model": {"y": "multinomial(10, [1 - logistic(b), logistic(b)])"}}}
    with pytest.raises(InvalidStudy, match="number 1 under one hypothesis and 2"):
        by_loo(compute, study, ["shares", "full"])


def test_what_cannot_be_left_out_is_refused(compute):
    with pytest.raises(InvalidStudy, match="earlier rows"):
        by_loo(compute, line([1, 2, 3], [1, 2, 4], "normal(a + b * lag(y, 0), 1)"))
    with pytest.raises(InvalidStudy, match="precision"):
        by_loo(compute, line([1, 2, 3], [1, 2, 4]), precision=0.1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("most", [10**7, 30_000])
def test_arviz_finds_what_it_needs_in_the_draws(monkeypatch, most):
    arviz = pytest.importorskip("arviz")
    monkeypatch.setattr("inference.outputs.posterior.draws.MOST_POINTWISE", most)
    x = np.linspace(-1, 1, 12)
    y = np.random.default_rng(5).normal(x, 0.5)
    outputs = {"belief": {"kind": "posterior", "via": "mcmc"}}
    draws = inference.load({**line(x, y), "outputs": outputs}).compute("belief").to_arviz()
    right = exact_loo(y, 0.25 * np.eye(12) + 4 + 4 * np.outer(x, x))
    assert arviz.loo(draws).elpd_loo == approx(right.sum(), abs=0.2)
    assert arviz.bfmi(draws).mean() == approx(1, abs=0.25)
    a, b, logs = draws.posterior.a, draws.posterior.b, draws.log_likelihood.y
    assert draws.log_prior.lprior.values == approx(stats.norm.logpdf([a, b], 0, 2).sum(axis=0))
    first = (a - b).sel(draw=logs.draw)
    assert logs[..., 0].values == approx(stats.norm.logpdf(y[0], first, 0.5), abs=1e-5)
    assert logs.size < 1.05 * most
