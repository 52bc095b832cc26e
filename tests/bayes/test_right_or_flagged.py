"""Posteriors at the edge of what can be computed: each number is right, or its status is not `ok`."""

import numpy as np
import pytest
from scipy import special, stats

from inference.bayes import batched, factor
from inference.bayes.locate import locate
from inference.bayes.target import Target
from inference.errors import InvalidStudy
from inference.fit.search import multistart
from inference.model.build import build_model
from inference.outputs.load import load_study

PRIORS = {"a": "uniform(0, 2)", "b": "normal(3, 2)", "c": "log_uniform(1, 100)"}
MEANS = {"a": 1, "b": 3, "c": 99 / np.log(100)}


def idle(mean, names="abc", **priors):
    return {
        "data": {"y": 0.3, "use": 0},
        "parameters": dict.fromkeys(names),
        "model": {"y": f"normal({mean}, 1)"},
        "priors": {name: (PRIORS | priors)[name] for name in names},
    }


@pytest.mark.parametrize(
    ("names", "via"),
    [("abc", "auto"), ("abc", "nuts"), ("abc", "smc"), ("ac", "quadrature"), ("b", "laplace")],
)
def test_a_constant_likelihood_leaves_the_priors(compute, names, via):
    study = idle(f"use * ({' + '.join(names)})", names)
    found = compute(study, via=via)
    for name in names:
        found.agrees(MEANS[name], "mean", name, within=1e-3)
    if via != "nuts":
        evidence = compute(study, "compare", hypotheses=["full"], via=via)
        evidence.agrees(stats.norm.logpdf(0.3), "log_evidence", within=1e-6)


def test_an_idle_parameter_is_reported_if_it_can_be(compute):
    def reported(study, **options):
        return {row["of"] for row in compute(study, **options).rows if row["quantity"] == "mean"}

    assert reported(idle("b + use * a", "ab")) == {"a", "b"}
    assert reported(idle("b + use * a", "ab", a="flat")) == {"b"}
    assert reported(idle("a + b + use * c"), via="quadrature") == {"a", "b"}
    with pytest.raises(InvalidStudy, match="proper prior"):
        compute(idle("use * a", "a", a="flat"))


YEARS = np.arange(1990, 2021, 2)
COUNTS = np.array([1838, 1032, 528, 310, 131, 97, 40, 25, 12, 13, 6, 3, 0, 2, 1, 0])


def decline(counts, limits, prior):
    return {
        "data": {"year": YEARS.tolist(), "n": counts.tolist()},
        "parameters": {"a": limits, "k": None},
        "model": {"n": "poisson(a * exp(-k * year))"},
        "priors": {"a": prior, "k": "normal(0, 1)"},
    }


def rate_and_log_evidence(counts, power):
    """Under the prior a^(power - 1), which integrates to a gamma function."""
    k, shape = np.linspace(-0.5, 0.5, 10_001), counts.sum() + power
    logs = special.gammaln(shape) - shape * special.logsumexp(-k[:, None] * YEARS, axis=1)
    logs += stats.norm.logpdf(k) - k * (counts @ YEARS) - special.gammaln(counts + 1).sum()
    return special.softmax(logs) @ k, special.logsumexp(logs) + np.log(1e-4)


@pytest.mark.parametrize("via", ["quadrature", "mcmc"])
@pytest.mark.parametrize(
    ("counts", "limits", "prior"),
    [
        (COUNTS, {"min": 0}, "log_uniform"),
        (COUNTS, {"min": 1, "max": 1e300}, "log_uniform"),
        (COUNTS[::-1], {"min": 0}, "log_uniform"),
        (COUNTS[::-1], {"min": 0}, "flat"),
    ],
)
def test_an_amplitude_near_the_ends_of_floating_point(compute, counts, limits, prior, via):
    found = compute(decline(counts, limits, prior), via=via)
    found.agrees(rate_and_log_evidence(counts, prior == "flat")[0], "mean", "k", within=1e-5)
    # It is lognormal with a sigma of 10, so its mean lies ten sigma out.
    assert found.row("mean", "a")["status"] != "ok"


@pytest.mark.parametrize("counts", [COUNTS, COUNTS[::-1]])
def test_the_evidence_of_such_an_amplitude(compute, counts):
    study = decline(counts, {"min": 1e-300, "max": 1e300}, "log_uniform")
    right = rate_and_log_evidence(counts, 0)[1] - np.log(600 * np.log(10))
    compute(study, "compare", hypotheses=["full"]).agrees(right, "log_evidence", within=1e-3)


@pytest.mark.parametrize(("limits", "cause"), [({"min": 0}, "floating point"), (None, "curved ridge")])
def test_an_amplitude_that_cannot_be_reached_fails(compute, limits, cause):
    row = compute(decline(COUNTS, limits, "flat")).rows[0]
    assert row["status"] == "failed" and cause in row["note"]


def peak(rows, height, seed):
    """A peak one row wide, its log Bayes factor against noise, and the sd of its position."""
    rng, x = np.random.default_rng(seed), np.arange(rows)
    y = height * np.exp(-((x - rng.uniform(0, rows)) ** 2) / 2) + rng.normal(size=rows)
    places = (np.arange(20 * rows) + 0.5) / 20
    near = places.astype(int)[:, None] + np.arange(-8, 9)
    shapes = np.exp(-((near - places[:, None]) ** 2) / 2) * ((near >= 0) & (near < rows))
    precision = (shapes**2).sum(axis=1) + 1 / 25
    logs = (shapes * y[near % rows]).sum(axis=1) ** 2 / precision / 2 - np.log(25 * precision) / 2
    study = {
        "data": {"x": x.tolist(), "y": y.tolist()},
        "parameters": {"s": None, "m": None},
        "model": {"y": "normal(s * exp(-(x - m)^2 / 2), 1)"},
        "priors": {"s": "normal(0, 5)", "m": f"uniform(0, {rows})"},
        "hypotheses": {"none": {"fix": {"s": 0}}},
    }
    spread = np.sqrt(np.cov(places, aweights=special.softmax(logs), ddof=0))
    return study, special.logsumexp(logs) - np.log(len(places)), spread


@pytest.mark.parametrize(("height", "seed"), [(5, 0), (5, 1), (6, 2), (9, 3)])
@pytest.mark.parametrize("via", ["auto", "mcmc"])
def test_the_spread_of_a_narrow_peak_under_a_wide_prior(compute, height, seed, via):
    study, _, spread = peak(1000, height, seed)
    found = compute(study, of="m", via=via)
    assert found.row("median")["status"] in ("ok", "multimodal")
    if found.row("sd")["status"] != "imprecise" or height == 9:
        found.agrees(spread, "sd", within=0.02 * spread)


def test_a_scan_finds_the_peak_among_thousands_of_modes():
    study = peak(6000, 8, 5)[0]
    model = build_model(load_study({**study, "outputs": {"out": {"kind": "posterior"}}}))
    for seed in range(3):
        target, found = locate(Target.of(model).widened(), np.random.default_rng(seed))
        assert target.thetas(found.peaks.x)[0, 1] == pytest.approx(np.argmax(study["data"]["y"]), abs=1.5)


def test_a_scan_that_is_too_long_says_so(compute, monkeypatch):
    monkeypatch.setattr(multistart, "SCANNING_WORK", 10)
    monkeypatch.setattr(multistart, "MOST", 24)
    row = compute(peak(3000, 0, 0)[0], "compare", hypotheses=["full"]).row("log_evidence")
    assert row["status"] == "imprecise" and "more modes than could be found" in row["note"]


def test_a_bayes_factor_finds_a_narrow_peak_in_a_wide_range(statistic_of):
    cases = [peak(150, height, seed) for seed, height in enumerate([0, 0, 4, 6, 9, 9])]
    found = statistic_of(cases[0][0])({"y": np.array([study["data"]["y"] for study, *_ in cases])})
    assert found == pytest.approx([right for _, right, _ in cases], abs=0.05)


def test_a_bayes_factor_with_too_many_modes_is_refused(compute, monkeypatch):
    monkeypatch.setattr(factor, "MOST_WORK", 1e6)
    row = compute(peak(200, 0, 0)[0], "test", h0="none", statistic="bayes_factor").rows[0]
    assert row["status"] == "failed" and "`compare`" in row["note"]


def test_a_toy_on_a_ridge_too_thin_to_integrate_fails(statistic_of):
    study = {
        "data": {"gain": [1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4]},
        "parameters": {"effect": None, "sd": {"min": 0}},
        "model": {"gain": "normal(effect * sd, sd)"},
        "priors": {"effect": "cauchy(0, 1)", "sd": "log_uniform"},
        "hypotheses": {"none": {"fix": {"effect": 0}}},
    }
    toys = np.random.default_rng(1).normal(0.3, np.geomspace(1e-5, 1, 16)[:, None], (16, 10))
    t, log_g = stats.ttest_1samp(toys, 0, axis=1).statistic[:, None], np.linspace(-10, 60, 7001)
    # The Cauchy is a normal whose variance g is inverse gamma (Rouder et al. 2009, equation 1).
    stretch = 1 + 10 * np.exp(log_g)
    logs = 5 * (np.log1p(t**2 / 9) - np.log1p(t**2 / 9 / stretch)) - np.log(stretch) / 2
    right = special.logsumexp(logs + stats.invgamma.logpdf(np.exp(log_g), 0.5, scale=0.5) + log_g, axis=1)
    misses = statistic_of(study)({"gain": toys}) - right - np.log(0.01)
    assert not (np.abs(misses) > 2 * batched.AGREEMENT).any()
    assert np.isfinite(misses[7:]).all()


def test_chains_too_short_to_judge_are_not_ok(compute, schools):
    assert compute(schools, draws=4, chains=256).row("median", "mu")["status"] == "not_converged"
