import math

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from inference.fit.local.descent import Descent
from inference.outputs.adjust import run as adjust
from inference.outputs.adjust.spec import Adjust
from inference.records import Row

COUNT = {"parameters": {"s": {"min": 0}}, "model": {"n": "poisson(s + b)"}}
ON_OFF = {
    "parameters": {"s": {"min": 0}, "b": {"min": 0}},
    "model": {"on": "poisson(s + b)", "off": "poisson(2 * b)"},
}
MEAN = {"parameters": {"mu": None, "sigma": {"min": 0}}, "model": {"x": "normal(mu, sigma)"}}
DECAY = {"parameters": {"rate": {"min": 0}}, "model": {"t": "exponential(rate=rate)"}}
SPIKE = {
    "parameters": {"s": {"min": 0}, "k": {"min": 0, "max": 19, "integer": True}},
    "model": {"y": "normal(s * (arange(20) == k), 1)"},
}
SAMPLE = [1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4]


@pytest.mark.parametrize("via", ["auto", "toys", "importance"])
def test_students_t_by_each_route(analyse, via):
    found, right = (
        analyse(MEAN, {"x": SAMPLE}, kind="test", h0={"mu": 0}, via=via),
        stats.ttest_1samp(SAMPLE, 0).pvalue,
    )
    assert found.row("p").via == ("exact" if via == "auto" else via)
    assert found("p") == approx(right, rel=1e-8) if via == "auto" else found.near(right, "p")


def test_analysis_of_variance(analyse):
    groups = np.random.default_rng(0).normal([[0], [0.5], [1]], 1, (3, 8))
    study = {
        "parameters": {"mu": None, "a": None, "b": None, "sigma": {"min": 0}},
        "model": {"y": "normal(mu + a * (g == 1) + b * (g == 2), sigma)"},
    }
    found = analyse(
        study, {"y": groups.ravel(), "g": np.repeat([0, 1, 2], 8)}, kind="test", h0={"a": 0, "b": 0}
    )
    assert found("p") == approx(stats.f_oneway(*groups).pvalue, rel=1e-7)


def test_a_variance_by_pivot_and_by_toys(analyse):
    exact, toys = (
        analyse(MEAN, {"x": SAMPLE}, kind="test", h0={"sigma": 0.8}, via=via) for via in ("exact", "toys")
    )
    assert toys.near(exact("p"), "p")


@pytest.mark.parametrize(("n", "b"), [(5, 2), (40, 10), (1000, 10)])
def test_counts_are_summed_in_logarithms(analyse, n, b):
    found = analyse(COUNT, {"n": n, "b": b}, kind="test", h0={"s": 0})
    right = np.logaddexp.reduce(stats.poisson.logpmf(np.arange(n, n + 300), b))
    assert found("log10_p") * math.log(10) == approx(right, rel=1e-8)


def test_an_excess_that_the_null_rules_out(analyse):
    found = analyse(COUNT, {"n": 1, "b": 0}, kind="test", h0={"s": 0})
    assert (found("p"), found("reject")) == (0, 1)


@pytest.mark.parametrize("via", ["toys", "importance"])
def test_simulation_agrees_with_the_sum_for_a_nuisance(analyse, via):
    exact, simulated = (
        analyse(ON_OFF, {"on": 14, "off": 8}, kind="test", h0={"s": 0}, via=v) for v in ("exact", via)
    )
    assert simulated.near(exact("p"), "p")


@pytest.mark.parametrize(
    ("study", "data", "output", "right"),
    [
        (ON_OFF, {"on": 281, "off": 330}, {"h0": {"s": 0}}, None),
        (DECAY, {"t": [4.0] * 12}, {"h0": {"rate": 1}, "statistic": "sum(t)"}, stats.gamma.sf(48, 12)),
        (SPIKE, {"y": [5.5] + [0] * 19}, {"h0": {"s": 0}}, -math.expm1(20 * stats.norm.logcdf(5.5))),
    ],
    ids=["nuisance", "formula", "search"],
)
def test_far_tails(analyse, study, data, output, right):
    right = right or analyse(study, data, kind="test", via="exact", **output)("p")
    found = analyse(study, data, kind="test", via="importance", **output)
    assert right < 1e-6 and found.near(right, "p") and found.row("p").mc_error <= 0.05 * found("p")


def test_a_search_gives_local_and_global_p(analyse):
    found = analyse(SPIKE, {"y": [0] * 7 + [2.8] + [0] * 12}, kind="test", h0={"s": 0})
    local = stats.norm.sf(2.8)
    assert found("p_local") == approx(local) and found("p_asymptotic") is None
    assert found.near(1 - (1 - local) ** 20, "p") and found.near(
        (1 - (1 - local) ** 20) / local, "trials_factor"
    )


def test_a_continuous_search_against_a_dense_scan(analyse):
    rng, x = np.random.default_rng(1), np.arange(60.0)
    y = rng.normal(size=60) + 1.6 * np.exp(-0.5 * ((x - 22.3) / 1.2) ** 2)
    study = {
        "parameters": {"s": {"min": 0}, "m": {"min": 2, "max": 57}},
        "model": {"y": "normal(s * exp(-0.5 * ((x - m) / 1.2)^2), 1)"},
    }
    found = analyse(study, {"x": x, "y": y}, kind="test", h0={"s": 0}, toys=10_000)
    shapes = np.exp(-0.5 * ((x[:, None] - np.linspace(2, 57, 1101)) / 1.2) ** 2)
    shapes /= np.linalg.norm(shapes, axis=0)
    assert found("statistic") == approx((y @ shapes).max() ** 2, rel=1e-3)
    highest = np.concatenate([(rng.normal(size=(10_000, 60)) @ shapes).max(axis=1) for _ in range(15)])
    assert found.near(np.mean(highest >= (y @ shapes).max()), "p")


@pytest.mark.parametrize("via", ["auto", "toys"])
def test_the_worst_case_over_a_range(analyse, via):
    study = {
        "parameters": {"p": {"min": 0, "max": 1}},
        "model": {"k": "binomial(14, p)"},
        "hypotheses": {"no_better": {"range": {"p": [0, 0.5]}}},
    }
    found = analyse(study, {"k": 11}, kind="test", h0="no_better", via=via)
    assert (
        found("p") == approx(stats.binom.sf(10, 14, 0.5))
        if via == "auto"
        else found.near(stats.binom.sf(10, 14, 0.5), "p")
    )


def test_hypotheses_that_are_not_nested(analyse):
    rng = np.random.default_rng(0)
    t = rng.lognormal(0, 0.8, 15)
    other = {"model": {"t": "lognormal(mu, sigma)"}}
    study = {
        **DECAY,
        "parameters": {**DECAY["parameters"], "mu": None, "sigma": {"min": 0}},
        "hypotheses": {"lognormal": other},
    }
    found = analyse(study, {"t": t}, kind="test", h0="full", h1="lognormal", toys=8000)

    def ratio(t):
        logs = np.log(t)
        return 30 * (
            np.log(t.mean(axis=-1))
            + 0.5
            - logs.mean(axis=-1)
            - np.log(logs.std(axis=-1) * math.sqrt(2 * math.pi))
        )

    assert found("statistic") == approx(ratio(t))
    assert found.near(np.mean(ratio(rng.exponential(size=(300_000, 15))) >= ratio(t)), "p")


def test_a_width_that_enters_squared(analyse):
    """Its likelihood has no slope at zero, where the fits under the null end."""
    x = np.array([1.9, -1.4, 0.3, 2.2, -1.7, 0.9])
    study = {"parameters": {"extra": {"min": 0}}, "model": {"x": "normal(0, sqrt(1 + extra^2))"}}
    assert analyse(study, {"x": x}, kind="test", h0={"extra": 0}).near(stats.chi2.sf(x @ x, 6), "p")


def test_a_statistic_of_a_random_number_of_events(analyse):
    study = {
        "parameters": {"s": {"min": 0}},
        "model": {"x": "extended(s, normal(5, 0.3), 10, uniform(0, 10))"},
    }
    found = analyse(
        study,
        {"x": [4.8, 5.1, 5.3, 4.5, 5.0, 1.0, 9.0]},
        kind="test",
        h0={"s": 0},
        statistic="sum(abs(x - 5) < 1)",
    )
    assert found("statistic") == 5 and found.near(stats.poisson.sf(4, 2), "p")


def test_too_few_toys_do_not_decide(analyse):
    found = analyse(COUNT, {"n": 1000, "b": 10}, kind="test", h0={"s": 0}, toys=999, alpha="5 sigma")
    assert (found("p"), found.row("p").status, found("reject")) == (approx(0.001), "imprecise", None)


def test_an_asymptotic_p_that_toys_cannot_check_is_never_ok(analyse):
    many = analyse(DECAY, {"t": [1.1] * 400}, kind="test", h0={"rate": 1}, max_toys=300, precision=0.01)
    assert many.row("p").status == "imprecise" and many.row("p").via != "asymptotic"
    far = analyse(
        DECAY, {"t": [1.5] * 400}, kind="goodness_of_fit", statistic="ks", under={"rate": 1}, max_toys=300
    )
    assert (far.row("p").via, far.row("p").status, far("p")) == (
        "asymptotic",
        "imprecise",
        far("p_asymptotic"),
    )
    parameters = {"mu": None, "w": {"min": 0}}
    few = analyse(
        {"parameters": parameters, "model": {"x": "lognormal(mu, w)"}},
        {"x": [2, 3.5]},
        kind="test",
        h0={"mu": 0},
        max_toys=2000,
        precision=0.01,
    )
    assert few.row("p").status == "imprecise" and few.row("p").via != "asymptotic"


def test_toys_that_cannot_be_fitted_count_against_us(analyse, monkeypatch):
    surely = Descent.surely

    def failing(self, start):
        found = surely(self, start)
        if len(found.value) > 20:
            found.converged[self.nll.batch["t"][self.nll.rows, 0] > 1.6] = False
        return found

    monkeypatch.setattr(Descent, "surely", failing)
    monkeypatch.setattr("inference.fit.local.fitter.Fits.improve", lambda *arguments: None)
    row = analyse(DECAY, {"t": [4.0] * 12}, kind="test", h0={"rate": 1}, toys=2000).row("p")
    assert (
        row.value == approx(math.exp(-1.6), abs=0.04)
        and row.status == "imprecise"
        and "could not be analysed" in row.note
    )


def test_adjustments_against_their_definitions():
    p = np.random.default_rng(0).uniform(0, 0.2, 12)
    assert adjust.adjusted(p, "benjamini_hochberg")[0] == approx(stats.false_discovery_control(p))
    assert adjust.adjusted(p, "bonferroni")[0] == approx(np.minimum(12 * p, 1))
    holm = [max(min((12 - np.sum(p < other)) * other, 1) for other in p[p <= one]) for one in p]
    assert adjust.adjusted(p, "holm")[0] == approx(holm)


def test_nuisance_parameters_are_refitted_across_a_range(analyse):
    """The spread is fitted at each mean of the null; the far end then gives the largest p."""
    x, study = np.array([0.9, 1.4, 0.6, 1.1]), {**MEAN, "hypotheses": {"low": {"range": {"mu": [-3, 0]}}}}
    found = analyse(study, {"x": x}, kind="test", h0="low", statistic="max(x)")
    means = np.linspace(-3, 0, 7)
    spreads = np.sqrt(((x[:, None] - means) ** 2).mean(axis=0))
    assert found.near((1 - stats.norm.cdf(1.4, means, spreads) ** 4).max(), "p")


def test_an_adjusted_p_is_no_better_than_the_one_that_sets_it():
    rows = {"rough": Row("p", 0.010, status="imprecise", mc_error=0.01), "sound": Row("p", 0.012)}
    options = Adjust(kind="adjust", tests=list(rows), method="holm")
    (result,) = adjust.run(options, [({}, name, [row]) for name, row in rows.items()])
    assert [(row.value, row.status) for row in result.rows[::2]] == [(approx(0.02), "imprecise")] * 2


def test_a_restriction_that_changes_nothing_is_no_degree_of_freedom(analyse):
    study = {"parameters": {"mu": None, "a": {"size": 3}}, "model": {"y": "normal(mu + a, 1)"}}
    found = analyse(study, {"y": [0, 1, 5]}, kind="test", h0={"a": 0}, via="asymptotic")
    assert (found("p"), found("p_asymptotic")) == approx([stats.chi2.sf(14, 2)] * 2)


def test_toys_stop_once_the_tail_is_out_of_their_reach(analyse):
    def p(largest, **keys):
        study = {"data": {"x": [0.0] * 9 + [largest]}, "parameters": {"mu": None}}
        study["model"] = {"x": "normal(mu, 1)"}
        return analyse(study, kind="test", h0={"mu": 0}, statistic="max(x)", via="toys", **keys).row("p")

    hopeless = p(20, max_toys=1_000_000)
    assert hopeless.status == "imprecise" and 1e-5 < hopeless.value < 1e-3 and "limit of" not in hopeless.note
    # A bound that could still decide the test is pursued, and so is a tail that some toys will reach.
    assert p(20, max_toys=1_000_000, alpha=1e-5).value < 2e-6
    far = p(4.5, max_toys=1_000_000)
    assert far.value == approx(10 * stats.norm.sf(4.5), abs=4 * far.mc_error) and far.mc_error < far.value / 3
