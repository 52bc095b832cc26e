"""Low counts, rival branches, open nulls and trends, each against a value found another way."""

import math

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, special, stats

from inference.errors import InvalidStudy
from inference.model.build import build_model
from inference.outputs.load import load_study

SIGNAL = {"s": {"min": 0}}
RAMP = np.arange(1, 21) / 210
PEAK = np.diff(stats.norm.cdf(np.linspace(-5, 5, 31)))


@pytest.mark.parametrize(
    ("rate", "data"),
    [
        ("(s + 0.8) / 40", {"n": np.zeros(40)}),
        ("s * shape + 0.5", {"n": np.zeros(20), "shape": RAMP}),
        ("s * shape + 1.5", {"n": np.zeros(30), "shape": PEAK}),
    ],
)
def test_cls_of_an_empty_spectrum_is_that_of_no_background(analyse, rate, data):
    study = {"parameters": SIGNAL, "model": {"n": f"poisson({rate})"}}
    row = analyse(study, data, kind="interval", method="cls").row("upper")
    assert row.status == "ok" and row.value == approx(-math.log(0.05), abs=0.02)


@pytest.mark.parametrize(("n", "b"), [(2, 0.8), (3, 25)])
def test_cls_by_toys_at_low_counts(analyse, n, b):
    right = optimize.brentq(lambda s: stats.poisson.cdf(n, s + b) / stats.poisson.cdf(n, b) - 0.05, 0, 50)
    study = {"parameters": SIGNAL, "model": {"n": f"poisson(s + {b})"}}
    found = analyse(study, {"n": n}, kind="interval", method="cls", via="toys")
    assert found.near(right, "upper") and found.row("upper").mc_error < 0.02 * right


def test_cls_after_a_deficit_of_unbinned_events(analyse):
    study = {"parameters": SIGNAL, "model": {"m": "extended(s, uniform(0, 1), 14, uniform(0, 1))"}}
    right = optimize.brentq(lambda s: stats.poisson.cdf(1, s + 14) / stats.poisson.cdf(1, 14) - 0.05, 0, 50)
    assert analyse(study, {"m": [0.3]}, kind="interval", method="cls").near(right, "upper")


def test_toys_too_few_to_check_an_end_do_not_pass_it(analyse):
    study = {"parameters": {"rate": {"min": 0}}, "model": {"t": "exponential(rate=rate)"}}
    row = analyse(study, {"t": [1.0] * 9}, kind="interval", max_toys=200).row("upper")
    assert (row.status, row.via) == ("imprecise", "toys")


BINS = {
    "s": np.array([30.0, 35, 0, 0]),
    "b": np.array([150.0, 220, 105, 100]),
    "odd": np.array([15, 15, 7.5, 12.5]),
    "even": np.array([0, -8.75, -0.3125, 0.3125]),
}
TWO_MINIMA = {
    "data": {**BINS, "n": [170, 220, 110, 105], "zero": 0},
    "parameters": {"mu": {"min": 0}, "a": None},
    "define": {"bend": "where(abs(a) > 1, 8 * abs(a), a^2 * (15 - 10 * a^2 + 3 * a^4))"},
    "model": {"n": "poisson(mu * s + b + odd * a + even * bend)", "zero": "normal(a, 1)"},
}


def scanned(mu, n, zero):
    """Twice minus the log likelihood at the best of a fine grid in `a`, that `a`, and its expected counts."""
    a = np.linspace(-2.5, 2.5, 10_001)[:, None]
    bend = np.where(abs(a) > 1, 8 * abs(a), a**2 * (15 - 10 * a**2 + 3 * a**4))
    rates = mu * BINS["s"] + BINS["b"] + BINS["odd"] * a + BINS["even"] * bend
    values = 2 * (rates - n * np.log(rates)).sum(axis=1) + (a[:, 0] - zero) ** 2
    return values.min(), a[values.argmin(), 0], rates[values.argmin()]


def test_limits_follow_the_higher_of_two_branches(analyse):
    n = np.array(TWO_MINIMA["data"]["n"])
    _, a, expected = scanned(0, n, 0)
    least = min(scanned(mu, n, 0)[0] for mu in np.linspace(0, 1, 201))

    def log_cls(mu):
        typical = math.sqrt(scanned(mu, expected, a)[0] - scanned(0, expected, a)[0])
        observed = math.sqrt(scanned(mu, n, 0)[0] - least)
        return special.log_ndtr(-observed) - special.log_ndtr(typical - observed), special.log_ndtr(-typical)

    found = analyse(TWO_MINIMA, kind="interval", of="mu", method="cls", via="asymptotic")
    assert log_cls(found("upper"))[0] == approx(math.log(0.05), abs=0.005)
    assert log_cls(found("expected"))[1] == approx(math.log(0.025), abs=0.005)
    upper = analyse(TWO_MINIMA, kind="interval", of="mu", method="profile")("upper")
    assert scanned(upper, n, 0)[0] - least == approx(stats.chi2.ppf(0.95, 1), abs=0.005)


def test_a_region_follows_the_higher_of_two_branches(analyse):
    study = {
        **TWO_MINIMA,
        "parameters": {**TWO_MINIMA["parameters"], "c": None},
        "model": {**TWO_MINIMA["model"], "z": "normal(c, 1)"},
    }
    profile = np.array([scanned(mu, np.array(study["data"]["n"]), 0)[0] for mu in np.linspace(0, 3, 601)])
    heights = 2 * np.sqrt(np.maximum(stats.chi2.ppf(0.95, 2) - profile + profile.min(), 0))
    found = analyse(study, {"z": 0}, kind="region", of=["mu", "c"], method="profile")
    assert found("area") == approx(np.trapezoid(heights, dx=0.005), rel=0.005)


@pytest.mark.parametrize("seed", range(5))
def test_the_profile_of_a_separated_intercept_is_one_ray(analyse, seed):
    rng = np.random.default_rng(seed)
    group, x = np.repeat([0, 1, 2], [15, 12, 5]), rng.normal(20, 5, 32)
    y = np.where(group == 1, rng.random(32) < special.expit((x - 20) / 5), group == 2).astype(float)
    study = {
        "parameters": dict.fromkeys(["a", "second", "third", "b"]),
        "model": {"y": "bernoulli(logistic(a + second * (g == 1) + third * (g == 2) + b * x))"},
    }
    found = analyse(
        study, {"g": group, "x": x, "y": y}, kind="interval", of=["a", "second"], method="profile"
    )

    def least(a):
        def nll(p):
            odds = (np.where(group == 1, p[0], a) + p[1] * x)[group < 2]
            return np.logaddexp(0, odds).sum() - odds @ y[group < 2]

        return optimize.minimize(nll, [0, 0]).fun

    assert (found("lower", "a"), found("upper", "second")) == (-math.inf, math.inf)
    assert 2 * (least(found("upper", "a")) - least(-1e3)) == approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def at_most(limit, **test):
    return {
        "data": {"y": [3.3, 2.8, 3.4, 3.1]},
        "parameters": {"mu": None},
        "model": {"y": "normal(mu, 1)"},
        "hypotheses": {"low": {"range": {"mu": [limit, 0]}}},
        "outputs": {"t": {"kind": "test", "h0": "low", **test}},
    }


def test_the_worst_case_far_inside_an_open_null(analyse):
    assert analyse(at_most(-math.inf), kind="test", h0="low", statistic="mean(y)^2")("p") > 0.999
    found = analyse(at_most(-math.inf, statistic="mean(y)^2"), kind="power", test="t", truth={"mu": 3})
    assert found("power") < 0.01 and found.near(0.05, "size")


@pytest.mark.parametrize("limit", [-math.inf, -100])
def test_the_worst_case_between_the_points_of_a_grid(analyse, limit):
    found = analyse(at_most(limit), {"y": [-7.2] * 4}, kind="test", h0="low", statistic="-abs(mean(y) + 7.5)")
    assert found.near(1 - 2 * stats.norm.sf(0.6), "p")


def test_a_worst_case_at_the_end_of_an_open_null_stays_there(analyse):
    found = analyse(at_most(-math.inf), {"y": [0.9] * 4}, kind="test", h0="low", statistic="mean(y)")
    assert found.near(stats.norm.sf(1.8), "p")


X = np.linspace(-3, 3, 200)
LINES = {
    "bernoulli(logistic(a + b * x))": lambda rng, f: (rng.random(200) < special.expit(f)).astype(float),
    "poisson(exp(a + b * x))": lambda rng, f: rng.poisson(np.exp(f / 2 - 1)),
    "exponential(rate=exp(a + b * x))": lambda rng, f: rng.exponential(np.exp(f / 4)),
    "normal(a + b * x, sigma)": lambda rng, f: rng.normal(f / 4),
}


def judged(analyse, line, y, **options):
    parameters = {"a": None, "b": None} | ({"sigma": {"min": 0}} if "sigma" in line else {})
    study = {"parameters": parameters, "model": {"y": line}}
    return analyse(study, {"x": X, "y": y}, kind="goodness_of_fit", **options).row("p")


@pytest.mark.parametrize("line", LINES)
def test_goodness_of_fit_sees_a_hump(analyse, line):
    row = judged(analyse, line, LINES[line](np.random.default_rng(0), 2 - X**2), toys=2000)
    assert row.value < 0.005 and "along `x`" in row.note


@pytest.mark.parametrize("line", list(LINES)[:2])
def test_goodness_of_fit_with_trends_is_calibrated(analyse, line):
    rng = np.random.default_rng(0)
    p = [judged(analyse, line, LINES[line](rng, X / 2), toys=99).value for _ in range(60)]
    assert stats.kstest(p, "uniform").pvalue > 0.01


def test_an_exact_chi_square_gives_way_only_to_a_trend(analyse):
    y, line = np.random.default_rng(0).normal(size=200), "normal(a + b * x, 1)"
    plain = judged(analyse, line, y)
    assert plain.via == "exact" and plain.value == judged(analyse, line, y, statistic="deviance").value
    assert judged(analyse, line, y + X**2 / 6, statistic="deviance").value > 0.01
    assert judged(analyse, line, y + X**2 / 6, max_toys=3000).value < 0.002


@pytest.mark.parametrize("position", ["c[0]", "c[1]"])
def test_fixing_one_element_at_zero_makes_a_search(analyse, position):
    parameters = {"a": {"size": 2, "min": 0}, "c": {"size": 2, "min": 0, "max": 9}}
    line = f"normal(a[0] * c[0] + a[1] * exp(-(x - {position})^2), 1)"
    study = {"data": {"x": "arange(10)", "y": [1] * 10}, "parameters": parameters, "model": {"y": line}}
    dropped = build_model(load_study(study | {"outputs": {"fit": {"kind": "estimate"}}}), {"a[1]": 0}).dropped
    assert dropped.tolist() == [False, False, False, position == "c[1]"]


def test_rayleighs_test_allows_for_the_direction(analyse):
    angles = stats.vonmises.ppf((np.arange(100) + 0.5) / 100, 0.7)
    study = {"parameters": {"mu": None, "kappa": {"min": 0}}, "model": {"a": "von_mises(mu, kappa)"}}
    found = analyse(study, {"a": angles}, kind="test", h0={"kappa": 0})
    length = np.abs(np.exp(1j * angles).sum())
    # Zar's (1999) approximation.
    right = np.exp(np.sqrt(401 + 4 * (100**2 - length**2)) - 201)
    assert (found.row("p").status, found("p_asymptotic")) == ("ok", None)
    assert right < 1e-3 and found("p") == approx(right, rel=0.2)


@pytest.mark.parametrize(
    ("formula", "line", "status"),
    [
        ("log(flux)", "normal(mu, 1)", "failed"),
        ("1 / flux", "normal(mu, 0.3)", "failed"),
        ("log(flux)", "truncated(normal(mu, 1), 0)", "ok"),
    ],
)
def test_a_cut_on_the_source_of_observed_data_is_seen(analyse, formula, line, status):
    table = {"table": {"flux": np.random.default_rng(0).lognormal(0, 1, 60).tolist()}, "where": "flux > 1"}
    study = {"data": {"t": table, "y": formula}, "parameters": {"mu": None}, "model": {"y": line}}
    assert analyse(study, kind="estimate").row("estimate").status == status


def test_a_column_of_a_table_cannot_be_a_formula_of_observed_data(analyse):
    data = {"t": {"table": {"y": [1, 2], "twice": "2 * y"}}}
    with pytest.raises(InvalidStudy, match="toys draw anew"):
        analyse({"data": data, "parameters": {"mu": None}, "model": {"y": "normal(mu, 1)"}}, kind="estimate")
