import math

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

from inference.errors import InvalidStudy
from inference.frequentist.intervals.ends import End
from inference.frequentist.intervals.inversion import NO_PIECE, merged
from inference.toys.loop import ToyLoop

COUNT = {"parameters": {"s": {"min": 0}}, "model": {"n": "poisson(s + b)"}}
ON_OFF = {
    "parameters": {"s": {"min": 0}, "b": {"min": 0}},
    "model": {"on": "poisson(s + b)", "off": "poisson(2 * b)"},
}
MEAN = {"parameters": {"mu": None, "sigma": {"min": 0}}, "model": {"x": "normal(mu, sigma)"}}
POSITIVE = {"parameters": {"mu": {"min": 0}}, "model": {"x": "normal(mu, 1)"}}
DECAY = {
    "parameters": {"rate": {"min": 0}},
    "define": {"life": "1 / rate"},
    "model": {"t": "exponential(rate=rate)"},
}
LINE = {
    "data": {"x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 7.8]},
    "parameters": {"a": None, "b": None},
    "model": {"y": "normal(a + b * x, 0.2)"},
}
SAMPLE = np.array([1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4])
BAND = {"expected_m2": -2, "expected_m1": -1, "expected": 0, "expected_p1": 1, "expected_p2": 2}


def ends(found, **columns):
    return [found("lower", **columns), found("upper", **columns)]


def both_near(found, right):
    most = 0.06 * (right[1] - right[0])
    return found.near(right[0], "lower", most_error=most) and found.near(right[1], "upper", most_error=most)


def test_students_interval_by_pivot_and_by_toys(analyse):
    right = stats.t.interval(0.95, 9, SAMPLE.mean(), stats.sem(SAMPLE))
    assert ends(analyse(MEAN, {"x": SAMPLE}, kind="interval", of="mu")) == approx(right)
    toys = analyse(MEAN, {"x": SAMPLE}, kind="interval", of="mu", via="toys")
    assert both_near(toys, right) and toys.row("upper").mc_error <= 0.011 * (right[1] - right[0])
    assert toys("lower_asymptotic") > right[0] + 0.05


def test_a_variance(analyse):
    found = analyse(MEAN, {"x": SAMPLE}, kind="interval", of="sigma", method="central")
    assert ends(found) == approx(np.sqrt(10 * SAMPLE.var() / stats.chi2.ppf([0.975, 0.025], 9)))


@pytest.mark.parametrize(("x", "right"), [(-1.0, (0, 0.81)), (0.5, (0, 2.14)), (2.0, (0.58, 3.64))])
def test_a_normal_mean_near_its_limit(analyse, x, right):
    """Feldman and Cousins 1998, table X."""
    assert ends(analyse(POSITIVE, {"x": x}, kind="interval", level=0.9)) == approx(right, abs=0.006)


@pytest.mark.parametrize("output", [{}, {"statistic": "sum(t)"}])
def test_a_definition_by_toys(analyse, output):
    found = analyse(DECAY, {"t": [1, 2, 4]}, kind="interval", of="life", method="central", **output)
    assert both_near(found, 7 / stats.gamma.ppf([0.975, 0.025], 3))


def test_a_ratio_has_fiellers_interval(analyse):
    study = {
        "parameters": {"a": None, "b": None},
        "define": {"ratio": "a / b"},
        "model": {"x": "normal([a, b], 1)"},
    }
    z2 = stats.chi2.ppf(0.95, 1)
    found = analyse(study, {"x": [3, 4]}, kind="interval", of="ratio", method="profile")
    assert ends(found) == approx(sorted(np.roots([16 - z2, -24, 9 - z2])), rel=1e-5)


def test_a_definition_that_levels_off(analyse):
    study = {
        **LINE,
        "define": {
            "risk": "logistic(a + 3 * b - 4)",
            "odds": "a + 3 * b - 4",
            "share": "1 / (1 + exp(-odds))",
        },
    }
    found = analyse(study, kind="interval", of=["risk", "odds", "share"], method="profile")
    right = 1 / (1 + np.exp(-np.array(ends(found, of="odds"))))
    assert ends(found, of="risk") == approx(right) and ends(found, of="share") == approx(right)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_an_end_at_any_scale(analyse, scale):
    study = {**COUNT, "model": {"n": "poisson(s / scale)"}}
    found = analyse(study, {"n": 3, "scale": scale}, kind="interval", side="upper", level=0.9)
    assert found("upper") / scale == approx(stats.gamma.ppf(0.9, 4))


@pytest.mark.parametrize(("study", "data"), [(COUNT, {"n": 0, "b": 3}), (POSITIVE, {"x": -2})])
def test_an_empty_limit_points_to_others(analyse, study, data):
    row = analyse(study, data, kind="interval", side="upper", level=0.9).row("upper")
    assert (row.value, row.status) == (None, "empty") and "cls" in row.note


@pytest.mark.parametrize("method", ["profile", "neyman"])
def test_an_open_end(analyse, method):
    study = {"parameters": {"b": None}, "model": {"y": "bernoulli(logistic(b * x))"}}
    found = analyse(study, {"x": [-2, -1, 1, 2], "y": [0, 0, 1, 1]}, kind="interval", method=method)
    assert found("upper") == math.inf and abs(found("lower")) < 0.5


@pytest.mark.parametrize("method", ["profile", "neyman"])
def test_two_pieces(analyse, method):
    found = analyse(
        {"parameters": {"t": None}, "model": {"y": "normal(t^2, 0.2)"}},
        {"y": 4},
        kind="interval",
        method=method,
    )
    right = np.sqrt(4 + 0.2 * stats.norm.ppf([0.025, 0.975]))
    assert ends(found, piece=2) == approx(right, abs=0.006) and ends(found, piece=1) == approx(
        -right[::-1], abs=0.006
    )


def test_a_piece_that_toys_join_to_a_rival_keeps_its_asymptotic_ends():
    def piece(lower, upper):
        return {-1: End(lower, "toys"), 1: End(upper, "toys")}

    lacking = dict.fromkeys((-1, 1), NO_PIECE)
    for first, second in ((lacking, piece(3, 6)), (piece(3, 6), lacking)):
        assert merged([(piece(1, 4), first), (piece(2, 7), second)]) == [(piece(1, 7), piece(3, 6))]


def test_an_integer(analyse):
    study = {"parameters": {"n": {"min": 1, "max": 200, "integer": True}}, "model": {"k": "binomial(n, 0.3)"}}
    n = np.arange(1, 201)
    accepted = n[(stats.binom.cdf(6, n, 0.3) >= 0.025) & (stats.binom.sf(5, n, 0.3) >= 0.025)]
    assert ends(analyse(study, {"k": 6}, kind="interval", method="central", statistic="k")) == [
        accepted[0],
        accepted[-1],
    ]


@pytest.mark.parametrize("method", ["neyman", "central", "profile", "wald", "bootstrap"])
def test_intervals_nest_by_level(analyse, method):
    found = analyse(
        DECAY,
        {"t": np.random.default_rng(0).exponential(size=12)},
        kind="interval",
        method=method,
        level=[0.68, 0.9, 0.99],
    )
    lower, upper = ([row.value for row in found.all(end)] for end in ("lower", "upper"))
    assert [*lower[::-1], *upper] == sorted([*lower, *upper])


def test_wald_and_bootstrap(analyse):
    right = 1.94 + 0.2 / math.sqrt(5) * stats.norm.ppf([0.025, 0.975])
    assert ends(analyse(LINE, kind="interval", of="b", method="wald")) == approx(right)
    assert both_near(analyse(LINE, kind="interval", of="b", method="bootstrap"), right)


def test_toys_agree_with_sums_for_a_nuisance(analyse):
    exact, toys = (
        analyse(ON_OFF, {"on": 12, "off": 6}, kind="interval", of="s", level=0.9, via=via)
        for via in ("auto", "toys")
    )
    assert exact.row("upper").via == "exact" and both_near(toys, ends(exact))


def test_a_five_sigma_interval_by_weighted_toys(analyse):
    found = analyse(DECAY, {"t": np.ones(30)}, kind="interval", side="upper", level="5 sigma")
    assert found.row("upper").via == "importance" and found.near(
        stats.gamma.isf(stats.norm.sf(5), 30) / 30, "upper"
    )


def counting_cls(n, b):
    return optimize.brentq(lambda s: stats.poisson.cdf(n, s + b) / stats.poisson.cdf(n, b) - 0.05, 0, 100)


@pytest.mark.parametrize("via", ["exact", "toys"])
def test_cls_for_a_count(analyse, via):
    found = analyse(COUNT, {"n": 4, "b": 6.3}, kind="interval", method="cls", via=via)
    counts = {
        "upper": 4,
        **{name: stats.poisson.ppf(stats.norm.cdf(sigmas), 6.3) for name, sigmas in BAND.items()},
    }
    for name, n in counts.items():
        assert (
            found(name) == approx(counting_cls(n, 6.3))
            if via == "exact"
            else found.near(counting_cls(n, 6.3), name)
        )


@pytest.mark.parametrize("via", ["exact", "asymptotic", "toys"])
def test_cls_for_a_normal_mean(analyse, via):
    found = analyse(POSITIVE, {"x": -0.7}, kind="interval", method="cls", via=via)
    for name, x in {"upper": -0.7, **BAND}.items():
        right = x + stats.norm.isf(0.05 * stats.norm.cdf(x))
        assert found.near(right, name) if via == "toys" else found(name) == approx(right)


def test_regions_for_a_line(analyse):
    ellipse = math.pi * 0.04 / math.sqrt(20) * stats.chi2.ppf(0.95, 2)
    for output in ({"method": "profile"}, {"via": "exact"}):
        assert analyse(LINE, kind="region", **output)("area") == approx(ellipse, rel=2e-3)
    fitted = {
        **LINE,
        "parameters": {**LINE["parameters"], "sigma": {"min": 0}},
        "model": {"y": "normal(a + b * x, sigma)"},
    }
    right = math.pi * 0.041 / math.sqrt(20) * 2 * stats.f.ppf(0.68, 2, 2)
    assert analyse(fitted, kind="region", of=["a", "b"], level=0.68)("area") == approx(right, rel=3e-3)
    assert analyse(fitted, kind="region", of=["a", "b"], level=0.68, via="toys").near(right, "area")


def test_a_region_cut_by_a_limit_and_one_left_open(analyse):
    study = {"parameters": {"a": {"min": 0}, "b": None}, "model": {"x": "normal([a, b], 1)"}}
    half = math.pi * stats.chi2.ppf(0.95, 2) / 2
    assert analyse(study, {"x": [0, 1]}, kind="region", method="profile")("area") == approx(half, rel=2e-3)
    study["model"] = {"x": "normal(a + b, 1)"}
    assert analyse(study, {"x": [0, 1]}, kind="region", method="profile")("area") == math.inf


def test_an_empty_central_interval_has_no_lower_end(analyse):
    found = analyse(COUNT, {"n": 0, "b": 5}, kind="interval", method="central")
    assert [(row.value, row.status) for row in found.rows] == [(None, "empty")] * 2


def test_a_bootstrap_at_a_limit_says_that_it_fails(analyse):
    row = analyse(COUNT, {"n": 0, "b": 0}, kind="interval", method="bootstrap").row("upper")
    assert row.status == "boundary" and "neyman" in row.note


def test_bootstrap_percentiles_of_counts_are_counts(analyse):
    found = analyse(COUNT, {"n": 12, "b": 0}, kind="interval", method="bootstrap", level=0.9, toys=40_000)
    assert ends(found) == approx(stats.poisson.ppf([0.05, 0.95], 12), abs=0.01)


def test_a_bootstrap_keeps_nothing_that_grows_with_its_toys(analyse, monkeypatch):
    run_to, sizes = ToyLoop.run_to, []

    def measured(self, toys):
        sizes.append(sum(np.size(total) for total in run_to(self, toys).sums.values()))
        return self

    monkeypatch.setattr(ToyLoop, "run_to", measured)
    found = analyse(DECAY, {"t": [1, 2, 4]}, kind="interval", method="bootstrap", level=0.999, toys=200_000)
    assert both_near(found, 3 / stats.gamma.ppf([0.9995, 0.0005], 3, scale=7 / 3))
    errors = analyse(LINE, kind="estimate", errors="bootstrap", toys=100_000)
    assert errors.near(0.2 / math.sqrt(5), "error", "b") and errors.near(
        -math.sqrt(5 / 6), "correlation", "a,b"
    )
    assert max(sizes) < 2000


@pytest.mark.parametrize("toys", [40, 200])
def test_cls_from_few_toys_is_right_or_empty(analyse, toys):
    found = analyse(POSITIVE, {"x": -1.8}, kind="interval", method="cls", toys=toys)
    for name, x in {"upper": -1.8, **BAND}.items():
        right = x + stats.norm.isf(0.05 * stats.norm.cdf(x))
        if found(name) is None:
            assert found.row(name).status == "imprecise"
        else:
            assert found.near(right, name, most_error=0.8 * right / math.sqrt(toys))


def test_the_cls_band_is_in_order_with_no_background_seen(analyse):
    found = analyse(ON_OFF, {"on": 4, "off": 0}, kind="interval", of="s", method="cls")
    band = [found(name) for name in BAND]
    assert band == sorted(band)


def test_a_statistic_is_refused_where_it_would_be_ignored(analyse):
    with pytest.raises(InvalidStudy, match="No asymptotic theory"):
        analyse(COUNT, {"n": 3, "b": 1}, kind="interval", method="central", statistic="n", via="asymptotic")


def test_the_paragraph_says_what_was_done(analyse):
    summed = analyse(ON_OFF, {"on": 3, "off": 2}, kind="interval", of="s", side="upper").result.procedure
    assert (
        all(words in summed for words in ("one-sided", "sums over", "Nuisance")) and "Feldman" not in summed
    )
    simulated = analyse(COUNT, {"n": 3, "b": 1}, kind="interval", toys=2000).result.procedure
    assert "simulated experiments" in simulated and "Nuisance" not in simulated
