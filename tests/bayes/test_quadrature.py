"""Posteriors of one or two parameters, against closed forms."""

import numpy as np
import pytest
from scipy import integrate, special, stats


def normal_mean(x, sigma, prior):
    return {
        "data": {"x": x, "e": sigma},
        "parameters": {"mu": None},
        "model": {"x": "normal(mu, e)"},
        "priors": {"mu": prior},
    }


def matches(found, law, of=None, tolerance=2e-4):
    right = {
        "mean": law.mean(),
        "sd": law.std(),
        "median": law.median(),
        "q05": law.ppf(0.05),
        "q95": law.ppf(0.95),
    }
    for quantity, value in right.items():
        assert found.row(quantity, of)["mc_error"] is None
        found.agrees(value, quantity, of, within=tolerance * law.std())


@pytest.mark.parametrize(
    ("x", "sigma", "prior"),
    [
        (3e-20, 1e-21, "flat"),
        (2e30, 1e29, "flat"),
        (1.7e9, 0.01, "flat"),
        (1.7e9, 0.01, "uniform(0, 4e9)"),
        (123456.0, 1e-3, "uniform(-1e6, 1e6)"),
    ],
)
def test_a_peak_is_found_at_any_scale(compute, x, sigma, prior):
    matches(compute(normal_mean(x, sigma, prior)), stats.norm(x, sigma), tolerance=1e-3)


@pytest.mark.parametrize(("k", "a"), [(0, 0.5), (7, 0.5), (7, 0.02), (3, 0.02)])
def test_singular_priors(compute, k, a):
    study = {
        "data": {"k": k, "a": a},
        "parameters": {"p": {"min": 0, "max": 1}},
        "model": {"k": "binomial(7, p)"},
        "priors": {"p": "beta(a, a)"},
    }
    matches(compute(study), stats.beta(k + a, 7 - k + a))
    evidence = np.log(special.comb(7, k)) + special.betaln(k + a, 7 - k + a) - special.betaln(a, a)
    compute(study, "compare", hypotheses=["full"]).agrees(evidence, "log_evidence", within=1e-5)


def test_unknown_mean_and_scatter(compute):
    x = np.array([1.2, 2.4, 1.3, 1.3, 0.0, 1.0])
    study = {
        "data": {"x": x.tolist()},
        "parameters": {"mu": None, "sigma": {"min": 0}},
        "define": {"variance": "sigma^2", "positive": "mu > 1"},
        "model": {"x": "normal(mu, sigma)"},
        "priors": {"mu": "flat", "sigma": "log_uniform"},
    }
    found, law = compute(study, of=["mu", "variance", "positive"]), stats.t(5, x.mean(), stats.sem(x))
    matches(found, law, "mu", 1e-3)
    found.agrees(stats.invgamma(2.5, scale=2.5 * x.var(ddof=1)).median(), "median", "variance", within=3e-4)
    found.agrees(law.sf(1), "mean", "positive", within=2e-4)


def test_a_line_through_timestamps(compute):
    t, y = 1.7e9 + np.arange(6.0) * 10, np.array([0.1, 1.2, 1.9, 3.1, 4.2, 4.8])
    study = {
        "data": {"t": t.tolist(), "y": y.tolist()},
        "parameters": {"a": None, "b": None},
        "model": {"y": "normal(a + b * t, 0.2)"},
        "priors": {"a": "flat", "b": "flat"},
    }
    law = stats.norm(np.polyfit(t - t[0], y, 1)[0], 0.2 / np.sqrt(6 * t.var()))
    matches(compute(study), law, "b", 1e-3)
    sampled = compute(study, via="mcmc")
    sampled.agrees(law.mean(), "mean", "b")
    sampled.agrees(law.std(), "sd", "b")


def test_a_thin_curved_ridge_is_followed_to_its_ends(compute):
    study = {
        "data": {"y": 2},
        "parameters": {"a": None, "b": None},
        "model": {"y": "normal(a * b, 0.02)"},
        "priors": {"a": "uniform(0, 10)", "b": "uniform(0, 10)"},
    }
    # The product of two uniforms has the density ln(100 / c) / 100, and given c, a is log-uniform.
    evidence = integrate.quad(lambda c: stats.norm.pdf(2, c, 0.02) * np.log(100 / c) / 100, 1.8, 2.2)[0]
    compute(study, "compare", hypotheses=["full"]).agrees(np.log(evidence), "log_evidence", within=1e-3)
    compute(study).agrees(9.8 / np.log(50), "mean", "a", within=3e-3)


def test_many_narrow_modes(compute):
    t = np.array([0.0, 1.3, 2.9, 7.1, 20.2])
    y = np.sin(7.3 * t)
    study = {
        "data": {"t": t.tolist(), "y": y.tolist()},
        "parameters": {"w": None},
        "model": {"y": "normal(sin(w * t), 0.2)"},
        "priors": {"w": "uniform(0, 50)"},
    }
    grid = np.linspace(0, 50, 400_001)
    density = stats.norm.pdf(y, np.sin(grid[:, None] * t), 0.2).prod(axis=1)
    found = compute(study)
    found.agrees(grid @ density / density.sum(), "mean", within=1e-3)
    assert found.row("mean")["status"] == "multimodal"


def test_an_edge_set_by_the_likelihood(compute):
    study = {
        "data": {"x": [1.0, 3.5, 2.2, 0.4, 3.1, 2.0]},
        "parameters": {"top": {"min": 0}},
        "model": {"x": "uniform(0, top)"},
        "priors": {"top": "log_uniform"},
    }
    matches(compute(study), stats.pareto(6, scale=3.5))


def test_a_whole_number_without_limits(compute):
    study = {
        "data": {"k": 30},
        "parameters": {"n": {"min": 0, "integer": True}},
        "model": {"k": "binomial(n, 0.1)"},
        "priors": {"n": "poisson(400)"},
    }
    matches(compute(study), stats.poisson(360, loc=30))


def test_the_coal_mining_change_point(compute, coal):
    found = compute(coal, of=["K", "early", "late", "in_1891"])
    assert found.row("mean", "K")["via"] == "quadrature"
    for of, mean, within in (
        ("K", 1890.071, 1e-3),
        ("early", 3.0642, 2e-4),
        ("late", 0.9224, 1e-4),
        ("in_1891", 0.2450, 1e-4),
    ):
        found.agrees(mean, "mean", of, within=within)
    found.agrees(0.2846, "sd", "early", within=2e-4)
    compute(coal, "compare", hypotheses=["steady", "full"]).agrees(28.942, "log_bayes_factor", within=1e-3)


def test_moments_that_do_not_exist_are_left_empty(compute):
    study = {**normal_mean(1.0, 1.0, "flat"), "model": {"x": "cauchy(mu, e)"}}
    found = compute(study)
    assert (found("mean"), found("sd"), found.row("mean")["status"]) == (None, None, "unidentified")
    found.agrees(stats.cauchy(1).ppf(0.95), "q95", within=1e-3)
    ratio = compute({**normal_mean(1.0, 1.0, "flat"), "define": {"r": "1 / mu"}}, of="r")
    assert ratio("sd") is None


def test_prior_sensitivity_is_the_power_scaling_distance(compute):
    def distance(power):
        grid, precision = np.linspace(-2.2, 5.2, 200_001), 1 + power
        p, q = stats.norm.cdf(grid, 1.5, 0.5**0.5), stats.norm.cdf(grid, 3 / precision, precision**-0.5)
        both = [
            (a * np.log2(2 * a / (a + b)) + b * np.log2(2 * b / (a + b))).sum() / (a + b).sum()
            for a, b in ((p, q), (1 - p, 1 - q))
        ]
        return np.sqrt(max(both))

    right = (distance(1 / 1.01) + distance(1.01)) / (2 * np.log2(1.01))
    assert compute(normal_mean(3.0, 1.0, "normal(0, 1)"))("prior_sensitivity") == pytest.approx(
        right, rel=0.01
    )
    assert (
        "prior dominates" in compute(normal_mean(3.0, 30.0, "normal(0, 1)")).row("prior_sensitivity")["note"]
    )
    assert compute(normal_mean(3.0, 0.01, "normal(0, 1)")).row("prior_sensitivity")["note"] in ("", None)


def test_a_mode_in_a_corner_of_the_support(analyse):
    """With n rows that span 1, the upper end lies 1 / (n - 3) past them on average. Two rows are too few."""
    study = {
        "parameters": {"a": None, "b": None},
        "model": {"x": "uniform(a, b)"},
        "priors": {"a": "flat", "b": "flat"},
    }
    found = analyse(study, {"x": np.linspace(0, 1, 10)}, kind="posterior", of="b").row("mean")
    assert (found.value, found.status) == (pytest.approx(1 + 1 / 7, rel=1e-4), "ok")
    assert "improper" in analyse(study, {"x": [0, 1]}, kind="posterior", of="b").row("mean").note
