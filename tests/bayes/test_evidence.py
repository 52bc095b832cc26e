"""Evidence and Bayes factors, against closed forms and sums on grids."""

import numpy as np
import pytest
from scipy import special, stats

SLEEP = {
    "data": {"gain": [1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4]},
    "parameters": {"effect": None, "sd": {"min": 0}},
    "model": {"gain": "normal(effect * sd, sd)"},
    "priors": {"effect": "cauchy(0, 1 / sqrt(2))", "sd": "log_uniform"},
    "hypotheses": {"none": {"fix": {"effect": 0}}},
}


def linear(size, rows=30):
    """A regression with known errors, and its log evidence."""
    rng = np.random.default_rng(size)
    design = rng.normal(size=(rows, size))
    y = design @ rng.normal(0, 2, size) + rng.normal(size=rows)
    study = {
        "data": {"X": design.tolist(), "y": y.tolist()},
        "parameters": {"b": {"size": size}},
        "model": {"y": "normal(X @ b, 1)"},
        "priors": {"b": "normal(0, 3)"},
    }
    return study, stats.multivariate_normal(cov=9 * design @ design.T + np.eye(rows)).logpdf(y)


@pytest.mark.parametrize(
    ("size", "via"), [(2, "quadrature"), (4, "laplace"), (4, "smc"), (15, "smc"), (60, "smc")]
)
def test_the_evidence_of_a_regression(compute, size, via):
    study, right = linear(size, 80)
    found = compute(study, "compare", hypotheses=["full"], via=via)
    found.agrees(right, "log_evidence", within=1e-5)
    assert (found.row("log_evidence")["mc_error"] or 0) <= 0.02
    assert found("log_occam") == pytest.approx(found("log_evidence") - found("log_max_likelihood"))


def test_laplace_owns_up_to_its_error(compute, rate):
    found = compute(rate(0, "gamma(0.3, rate=1)"), "compare", hypotheses=["full"], via="laplace")
    row = found.row("log_evidence")
    assert row["status"] == "imprecise"
    assert abs(row["value"] - 0.3 * np.log(0.5)) < 2 * row["mc_error"]


def test_heavy_tails_in_twenty_dimensions(compute):
    y = np.linspace(-8, 4, 20)
    study = {
        "data": {"y": y.tolist()},
        "parameters": {"t": {"size": 20}},
        "model": {"y": "student_t(4, t, 0.3)"},
        "priors": {"t": "normal(0, 3)"},
    }
    grid = np.linspace(-30, 30, 6001)[:, None]
    right = np.log((stats.t.pdf(y, 4, grid, 0.3) * stats.norm.pdf(grid, 0, 3)).sum(axis=0) * 0.01).sum()
    compute(study, "compare", hypotheses=["full"]).agrees(right, "log_evidence")


def test_the_evidence_of_a_hierarchy(compute, schools):
    y, sigma = (np.array(schools["data"][name], float) for name in ("y", "sigma"))
    taus = stats.halfcauchy(scale=5).ppf((np.arange(1000) + 0.5) / 1000)
    right = np.mean([stats.multivariate_normal(cov=np.diag(sigma**2 + tau**2) + 25).pdf(y) for tau in taus])
    compute(schools, "compare", hypotheses=["full"]).agrees(np.log(right), "log_evidence")


def test_a_shared_improper_prior_leaves_only_ratios(compute):
    found = compute(SLEEP, "compare", hypotheses=["none", "full"])
    found.agrees(np.log(17.259), "log_bayes_factor", within=1e-4)
    found.agrees(17.259 / 18.259, "probability", "full", within=1e-5)
    assert found("log_evidence", "full") is None
    assert "`full` is strong" in found.row("log_bayes_factor")["note"]


def test_the_bayes_factor_is_plotted_against_the_width_of_the_prior(compute):
    study = {
        "data": {"x": 3},
        "parameters": {"mu": None},
        "model": {"x": "normal(mu, 1)"},
        "priors": {"mu": "normal(0, 2)"},
        "hypotheses": {"none": {"fix": {"mu": 0}, "odds": 3}},
    }
    found = compute(study, "compare", hypotheses=["none", "full"])
    assert found("log_odds") == pytest.approx(found("log_bayes_factor") - np.log(3))
    curve = found.answers.result().figures()[1].panels[0].layers[0]
    known = np.isfinite(curve.y)
    right = stats.norm.logpdf(3, 0, np.hypot(1, 2 * curve.x)) - stats.norm.logpdf(3)
    assert known.sum() > 18
    assert curve.y[known] == pytest.approx(right[known], abs=0.01)


def test_the_statistic_is_the_bayes_factor_of_each_toy(compute, statistic_of):
    toys = np.vstack(
        [SLEEP["data"]["gain"], np.random.default_rng(0).normal(0.3, [[1e-3], [1], [50]], (3, 10))]
    )
    statistic = statistic_of(SLEEP)
    found = statistic({"gain": toys})
    for toy, value in zip(toys, found, strict=True):
        full = compute({**SLEEP, "data": {"gain": toy.tolist()}}, "compare", hypotheses=["none", "full"])
        assert value == pytest.approx(full("log_bayes_factor"), abs=2e-3)
    assert statistic({"gain": toys[2:3]})[0] == pytest.approx(found[2], abs=1e-9)


@pytest.mark.parametrize("whole", [False, True])
def test_the_statistic_of_a_search(whole, statistic_of):
    x, toys = np.arange(40.0), np.random.default_rng(0).normal(size=(40, 40))
    toys[:10] += 3 * np.exp(-((x - 11) ** 2) / 2)
    study = {
        "data": {"y": "planned"},
        "parameters": {"s": None, "m": {"min": 0, "max": 39, "integer": whole}},
        "model": {"y": "normal(s * exp(-(arange(40) - m)^2 / 2), 1)"},
        "priors": {"s": "normal(0, 2)", "m": "flat"},
        "hypotheses": {"none": {"fix": {"s": 0}}},
    }
    places = x if whole else (np.arange(2000) + 0.5) * 39 / 2000
    shapes = np.exp(-((x - places[:, None]) ** 2) / 2)
    precision = (shapes**2).sum(axis=1) + 1 / 4
    right = special.logsumexp(
        (toys @ shapes.T) ** 2 / precision / 2 - np.log(4 * precision) / 2, axis=1
    ) - np.log(len(places))
    misses = statistic_of(study)({"y": toys}) - right
    assert np.sqrt(np.mean(misses**2)) < (1e-3 if whole else 0.05)


@pytest.mark.parametrize(
    ("line", "rival", "status"),
    [
        ("poisson(2)", "normal(2, 1)", "imprecise"),
        ("zero_inflated(0.2, lognormal(0, 1))", "normal(2, 1)", "imprecise"),
        ("censored(normal(1, 1), high=3)", "normal(2, 1)", "imprecise"),
        ("censored(normal(1, 1), high=5)", "normal(2, 1)", "ok"),
        ("zero_inflated(0.2, lognormal(0, 1))", "censored(normal(2, 1), low=0)", "ok"),
    ],
)
def test_a_probability_against_a_density_is_flagged(analyse, line, rival, status):
    study = {"model": {"y": line}, "hypotheses": {"rival": {"model": {"y": rival}}}}
    found = analyse(study, {"y": [0, 1, 3]}, kind="compare", hypotheses=["full", "rival"])
    assert {row.status for row in found.all("log_bayes_factor") + found.all("probability")} == {status}
    assert {row.status for row in found.all("log_evidence")} == {"ok"}
