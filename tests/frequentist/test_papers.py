"""Impacts, CLs at one value, Asimov data, yields and scans, against closed forms and SciPy."""

from contextlib import nullcontext

import numpy as np
import pytest
from scipy import optimize, stats

from inference.errors import InvalidStudy

LINEAR = """
data: {y: 10, control: 1, a_measured: 0, c_measured: 3}
parameters: {mu: , a: , c: }
define: {twice: 2 * mu}
model:
  y: normal(mu + 2 * a + 0.25 * c, 1)
  control: normal(2 * a, 1)
  a_measured: normal(a, 1)
  c_measured: normal(c, 2)
"""
SEARCH = """
data: {n: [58, 24], s: [5, 10], b: [50, 20], zero: 0}
parameters: {mu: {min: 0}, a: }
define: {signal: mu * s, background: b * 1.1^a}
model: {n: poisson(signal + background), zero: "normal(a, 1)"}
"""
COUNT = "{data: {n: 2}, parameters: {s: {min: 0}}, model: {n: poisson(s + 3)}}"
BAND = {"expected_m2": -2, "expected_m1": -1, "expected": 0, "expected_p1": 1, "expected_p2": 2}
S, B = np.array([5, 10]), np.array([50, 20])


def nll(mu, a, n=(58, 24), zero=0):
    mean = mu * S + B * 1.1**a
    return np.sum(mean - n * np.log(mean)) + (a - zero) ** 2 / 2


def least(function):
    return optimize.minimize_scalar(function, bracket=(-0.1, 0.1), tol=1e-10)


def profiled(mu, **data):
    return least(lambda a: nll(mu, a, **data))


BEST = least(lambda mu: profiled(mu).fun)


def test_impacts_of_a_linear_model(analyse):
    found = analyse(LINEAR, kind="impacts", groups={"scale": "c", "all": ["?"]})
    right = {
        ("pull", "a"): 0.4,
        ("constraint", "a"): 0.2**0.5,
        ("impact_up", "a"): -2 * 0.2**0.5,
        ("prefit_impact_up", "a"): -2,
        ("impact_down", "c"): 0.5,
        ("error", "mu"): 2.05**0.5,
        ("error_statistical", "mu"): 1,
        ("error_systematic", "mu"): 1.05**0.5,
        ("error", "scale"): 0.5,
        ("error", "all"): 1.05**0.5,
    }
    assert {key: found(*key) for key in right} == pytest.approx(right)
    assert {row.status for row in found.rows} == {"ok"}
    assert list(found.result.tables["ranking"]["parameter"]) == ["a", "c"]
    assert analyse(LINEAR, kind="impacts", of="twice")("impact_down", "c") == pytest.approx(1)


def test_a_lognormal_constraint_is_systematic(analyse):
    study = """
    data: {n: 22, measured: 10}
    parameters: {s: , b: {min: 0}}
    model: {n: poisson(s + b), measured: "lognormal(log(b), 0.2)"}
    """
    found = analyse(study, kind="impacts", of="s")
    right = {("error_statistical", "s"): 22**0.5, ("error_systematic", "s"): 2, ("constraint", "b"): 1}
    assert {key: found(*key) for key in right} == pytest.approx(right)


def test_impacts_are_refits_and_say_when_a_limit_stops_them(analyse):
    found = analyse(SEARCH, kind="impacts")
    a, error = found("pull", "a"), found("constraint", "a")
    assert a == pytest.approx(profiled(BEST.x).x, abs=1e-5)
    for name, held in (("impact_up", a + error), ("prefit_impact_down", a - 1)):
        assert found(name, "a") == pytest.approx(least(lambda mu, a=held: nll(mu, a)).x - BEST.x, abs=1e-4)
    deficit = analyse(SEARCH, {"n": [45, 12]}, kind="impacts")
    assert deficit("error", "mu") is None
    assert deficit.row("error", "mu").status == deficit.row("impact_up", "a").status == "boundary"
    assert deficit.row("pull", "a").status == "ok"


def test_asymptotic_cls_follows_cowans_formulas(analyse):
    a = profiled(0).x
    asimov = {"n": B * 1.1**a, "zero": a}
    signal = np.sqrt(2 * (profiled(2, **asimov).fun - nll(0, a, **asimov)))
    root = np.sqrt(2 * (profiled(2).fun - BEST.fun))
    found = analyse(SEARCH, kind="test", h0={"mu": 2}, method="cls", via="asymptotic")
    assert found("cls") == pytest.approx(stats.norm.sf(root) / stats.norm.sf(root - signal), rel=1e-4)
    for name, n in BAND.items():
        assert found(name) == pytest.approx(stats.norm.sf(signal - n) / stats.norm.cdf(n), rel=1e-4)
    assert found("reject") == 1


def test_cls_of_a_count_by_sums_and_by_toys_and_its_power(analyse):
    def cls(n):
        return stats.poisson.cdf(n, 7) / stats.poisson.cdf(n, 3)

    test = {"kind": "test", "h0": {"s": 4}, "method": "cls", "alpha": 0.1}
    exact = analyse(COUNT, **test)
    assert exact("cls") == pytest.approx(cls(2), rel=1e-5)
    for name, n in BAND.items():
        assert exact(name) == pytest.approx(cls(stats.poisson.ppf(stats.norm.cdf(n), 3)), rel=1e-5)
    assert analyse(COUNT, **test, via="toys").near(cls(2), "cls", most_error=0.05 * cls(2))
    study = {"data": {"n": 2}, "parameters": {"s": {"min": 0}}, "model": {"n": "poisson(s + 3)"}}
    power = analyse({**study, "outputs": {"t": test}}, kind="power", test="t", truth={"s": 0})
    largest = max(n for n in range(10) if cls(n) <= 0.1)
    assert power("power") == pytest.approx(stats.poisson.cdf(largest, 3), rel=1e-4)
    assert power("size") == pytest.approx(stats.poisson.cdf(largest, 7), rel=1e-4)


def test_a_smooth_cls_limit_from_toys_meets_the_closed_form(analyse):
    study = '{data: {y: 0.5}, parameters: {mu: {min: 0}}, model: {y: "normal(mu, 1)"}}'
    found = analyse(study, kind="interval", method="cls", via="toys")
    for name, y in {"upper": 0.5, **BAND}.items():
        right = y + stats.norm.isf(0.05 * stats.norm.cdf(y))
        assert found.near(right, name, most_error=(0.0101 if name == "upper" else 0.031) * right)


def test_asimov_data_replace_real_and_planned_ones(analyse):
    expected = {"n": S + B, "zero": 0}
    z = np.sqrt(2 * (profiled(0, **expected).fun - nll(1, 0, **expected)))
    test = {"kind": "test", "h0": {"mu": 0}, "via": "asymptotic", "asimov": {"mu": 1}}
    assert analyse(SEARCH, {"n": "planned"}, **test)("z") == pytest.approx(z, rel=1e-5)
    fit = analyse(SEARCH, kind="estimate", asimov={"mu": 1})
    assert (fit("estimate", "mu"), fit("estimate", "a")) == pytest.approx((1, profiled(1).x), abs=1e-4)
    assert analyse(SEARCH, kind="impacts", asimov={"mu": 1})("pull", "a") == pytest.approx(0, abs=1e-4)


def test_yields_have_the_errors_of_the_constraints_and_of_the_fit(analyse):
    found, fit = analyse(SEARCH, kind="yields", prefit={"mu": 2}), analyse(SEARCH, kind="estimate", of="mu")
    assert found("prefit", "n.total") == pytest.approx(100)
    assert found("prefit_error", "n.total") == pytest.approx(70 * np.log(1.1))
    assert found("postfit", "n.background") == pytest.approx(70 * 1.1 ** profiled(BEST.x).x, rel=1e-5)
    assert found("postfit_error", "n.signal") == pytest.approx(15 * fit("error", "mu"))
    assert found("observed", "n.total") == 82
    assert list(found.result.tables["bins"]["prefit"]) == pytest.approx([10, 20, 50, 20, 60, 40])


def test_a_scan_refits_at_each_value(analyse):
    table = analyse(SEARCH, kind="scan", of="mu", range=[0, 6], points=4).result.tables["scan"]
    assert table["value"] == [0, 2, 4, 6]
    assert table["q"] == pytest.approx([2 * (profiled(mu).fun - BEST.fun) for mu in table["value"]], rel=1e-6)
    heights = analyse(LINEAR, kind="scan", of="mu", points=3).result.tables["scan"]["q"]
    assert heights == pytest.approx([9, 0, 9], abs=1e-5)


@pytest.mark.parametrize(
    ("data", "output", "message"),
    [
        ({}, {"kind": "impacts", "groups": {"jets": "JET_*"}}, "matches no parameter"),
        ({}, {"kind": "test", "method": "cls", "h0": {"mu": 0}}, "no positive signal"),
        ({}, {"kind": "test", "method": "cls", "h0": {"mu": 1, "a": 0}}, "one value of one signal"),
        ({}, {"kind": "scan", "of": "mu", "range": [-1, 1]}, "passes the limits"),
        ({}, {"kind": "yields", "prefit": {"a": 1}}, "has a constraint"),
        ({}, {"kind": "estimate", "asimov": {"mu": -1}}, "outside the limits"),
        ({"n": "planned"}, {"kind": "estimate", "asimov": {"a": 0}}, "leaves out `mu`"),
    ],
)
def test_what_cannot_be_done_is_refused(analyse, data, output, message):
    with pytest.raises(InvalidStudy, match=message):
        analyse(SEARCH, data, **output)


BUMP = """
data: {x: [0, 1, 2, 3, 4], n: [20, 25, 18, 22, 19]}
parameters: {s: {min: 0}, m: {min: 1, max: 3}}
channels: {SR: {observed: n, samples: {flat: {nominal: 20}, bump: {nominal: exp(-(x - m)^2), times: s}}}}
"""


def test_the_asymptotic_formulas_do_not_pass_for_a_signal_of_free_position(analyse):
    limit = analyse(BUMP, kind="interval", of="s", method="cls", via="asymptotic")
    point = analyse(BUMP, kind="test", h0={"s": 9}, method="cls", via="asymptotic")
    for row in (limit.row("upper"), limit.row("expected"), point.row("cls"), point.row("expected")):
        assert row.status == "imprecise" and "`m` has no effect" in row.note
    with pytest.raises(InvalidStudy, match="no search"):
        analyse(BUMP, kind="test", h0={"s": 0}, via="asymptotic")


@pytest.mark.parametrize(
    ("mean", "limits", "says"),
    [
        ("5 * 10^x + 10", {"min": -3, "max": 3}, "far below"),
        ("100 / x^4 + 10", {"min": 0.5}, "as it grows"),
        ("50 * (1 - exp(-x))", {"min": 0}, None),
        ("10 * exp(x)", {}, None),
    ],
)
def test_cls_needs_a_signal_that_vanishes_at_zero(analyse, mean, limits, says):
    study = {"data": {"n": 12}, "parameters": {"x": limits}, "model": {"n": f"poisson({mean})"}}
    for keys in ({"kind": "interval", "of": "x"}, {"kind": "test", "h0": {"x": 1.5}}):
        with pytest.raises(InvalidStudy, match=says) if says else nullcontext():
            assert analyse(study, method="cls", via="asymptotic", **keys).rows


def test_the_cls_limit_of_a_definition_after_a_deficit(analyse):
    study = {"data": {"y": -2}, "parameters": {"a": None}, "model": {"y": "normal(twice, 1)"}}
    found = analyse(
        study | {"define": {"twice": "2 * a"}}, kind="interval", of="twice", method="cls", via="asymptotic"
    )
    assert found("upper") == pytest.approx(-2 - stats.norm.ppf(0.05 * stats.norm.cdf(-2)), rel=1e-4)


def test_a_yield_before_the_fit_has_the_covariance_of_its_constraint(analyse):
    covariance = [[25, 11, 4], [11, 6.25, 2], [4, 2, 1]]
    study = {
        "data": {"n": [58, 31, 12], "b0": [50, 25, 10], "s": [1, 2, 3], "C": covariance},
        "parameters": {"mu": {"min": 0}, "b": {"size": 3}},
        "model": {"n": "poisson(mu * s + b)", "b0": "mvnormal(b, C)"},
    }
    assert analyse(study, kind="yields")("prefit_error", "n.b") == pytest.approx(np.sum(covariance) ** 0.5)


def test_a_yield_of_events_cannot_be_declared_negative(analyse):
    lines = {"m": "extended(s, normal(0, 1), 9, normal(0, 3))"}
    with pytest.raises(InvalidStudy, match="stop at 0"):
        analyse({"data": {"m": [1, 2]}, "parameters": {"s": {"min": -5}}, "model": lines}, kind="estimate")
