"""Credible intervals and regions, for real data and for batches of toys."""

import json

import numpy as np
import pytest
from scipy import optimize, stats

from inference.outputs.context import Context
from inference.outputs.interval import credible as intervals
from inference.outputs.load import load_study


def shortest(law, level):
    below = optimize.minimize_scalar(
        lambda p: law.ppf(p + level) - law.ppf(p), bounds=(0, 1 - level), options={"xatol": 1e-12}
    ).x
    return law.ppf([below, below + level])


def published(reference, prefix):
    entries = [
        e for e in json.loads((reference / "published.json").read_text()) if e["id"].startswith(prefix)
    ]
    assert entries
    return entries


def test_kraft_burrows_and_nousek(compute, rate, reference):
    for entry in published(reference, "kbn-"):
        given = entry["inputs"]
        found = compute(rate(given["n"], background=given["b"]), "interval", method="hdi", level=given["cl"])
        assert [found("lower"), found("upper")] == pytest.approx(entry["expected"], abs=entry["tolerance"])
        assert (found.row("lower")["status"] == "boundary") == (entry["expected"][0] == 0)


def test_jeffreys_limits_of_a_binomial(compute, reference):
    for entry in published(reference, "jeffreys-"):
        study = {
            "data": {"k": entry["inputs"]["k"], "n": entry["inputs"]["n"]},
            "parameters": {"p": {"min": 0, "max": 1}},
            "model": {"k": "binomial(n, p)"},
            "priors": {"p": "jeffreys"},
        }
        found = compute(study, "interval", method="credible", level=entry["inputs"]["cl"])
        assert [found("lower"), found("upper")] == pytest.approx(entry["expected"], abs=entry["tolerance"])


@pytest.mark.parametrize(("via", "within"), [("auto", 0.005), ("mcmc", 0)])
@pytest.mark.parametrize("method", ["credible", "hdi", "mode_centred"])
def test_the_three_methods_with_a_nuisance_parameter(compute, method, via, within):
    study = {
        "data": {"n": 10, "y": 0},
        "parameters": {"s": {"min": 0}, "b": None},
        "model": {"n": "poisson(s)", "y": "normal(b - s, 2)"},
        "priors": {"s": "flat", "b": "flat"},
    }
    law = stats.gamma(11)
    reach = optimize.brentq(lambda r: law.cdf(10 + r) - law.cdf(10 - r) - 0.9, 0, 10)
    right = {
        "credible": law.ppf([0.05, 0.95]),
        "hdi": shortest(law, 0.9),
        "mode_centred": (10 - reach, 10 + reach),
    }[method]
    found = compute(study, "interval", of="s", method=method, level=0.9, via=via)
    for side, end in zip(("lower", "upper"), right, strict=True):
        found.agrees(end, side, within=within * (2 if method == "mode_centred" else 1))
        assert (found.row(side)["mc_error"] or 0) <= 0.011 * np.ptp(right)


def test_a_definition_and_a_far_level(compute, rate):
    study = {**rate(10), "define": {"wait": "1 / s"}}
    found = compute(study, "interval", of="wait", method="hdi", level=0.9)
    assert [found("lower"), found("upper")] == pytest.approx(shortest(stats.invgamma(11), 0.9), abs=5e-5)
    far = compute(study, "interval", of="s", method="credible", side="upper", level="5 sigma")
    far.agrees(stats.gamma(11).isf(stats.norm.sf(5)), "upper", within=0.01)


@pytest.mark.parametrize(("via", "within"), [("auto", 5e-4), ("mcmc", 0.003)])
def test_separate_modes_give_separate_pieces(compute, via, within):
    study = {
        "data": {"y": 4, "x": 0.5},
        "parameters": {"t": None},
        "model": {"y": "normal(t^2, 0.2)", "x": "normal(t, 2)"},
        "priors": {"t": "uniform(-5, 5)"},
    }
    found = compute(study, "interval", method="hdi", via=via)
    assert len(found.rows) == 4
    for piece, ends in enumerate(((-2.08741, -1.90531), (1.89247, 2.10025)), 1):
        found.agrees(ends[0], "lower", piece=piece, within=within)
        found.agrees(ends[1], "upper", piece=piece, within=within)


def test_a_whole_number(compute):
    study = {
        "data": {"k": 3},
        "parameters": {"n": {"min": 0, "integer": True}},
        "model": {"k": "binomial(n, 0.5)"},
        "priors": {"n": "poisson(20)"},
    }
    found = compute(study, "interval", method="credible", level=0.9)
    assert [found("lower"), found("upper")] == list(stats.poisson(10, loc=3).ppf([0.05, 0.95]))


@pytest.mark.parametrize(("via", "tolerance"), [("auto", 0.004), ("mcmc", 0.005)])
def test_the_area_of_a_correlated_normal(compute, via, tolerance):
    study = {
        "data": {"y": [1, 3]},
        "parameters": {"a": None, "b": None},
        "model": {"y": "normal([a + b, b], [0.1, 1])"},
        "priors": {"a": "flat", "b": "flat"},
    }
    found = compute(study, "region", method="hdi", of=["a", "b"], level=[0.68, 0.95], via=via)
    table = {name: np.asarray(column) for name, column in found.answers.result().tables["contours"].items()}
    for level in (0.68, 0.95):
        radius = stats.chi2(2).ppf(level)
        found.agrees(np.pi * 0.1 * radius, "area", level=level, within=tolerance * np.pi * 0.1 * radius)
        a, b = (table[name][table["level"] == level] for name in "ab")
        assert np.median(((a + b - 1) / 0.1) ** 2 + (b - 3) ** 2) == pytest.approx(radius, rel=0.05)


def test_a_region_in_the_corner_of_two_limits(compute):
    study = {
        "data": {"n": [0, 0]},
        "parameters": {"a": {"min": 0}, "b": {"min": 0}},
        "model": {"n": "poisson([a, b])"},
        "priors": {"a": "flat", "b": "flat"},
    }
    compute(study, "region", method="hdi", level=0.9).agrees(
        stats.gamma(2).ppf(0.9) ** 2 / 2, "area", within=0.03
    )


@pytest.mark.parametrize("method", ["credible", "hdi", "mode_centred"])
def test_toys_get_the_intervals_that_real_data_would(compute, rate, method):
    options = {"method": method, "level": 0.9}
    context = Context(
        load_study({**rate(3, background=2), "outputs": {"out": {"kind": "interval", **options}}}), "out"
    )
    counts = [0, 4, 12, 4, 900]
    pieces = intervals.prepare_pieces(context.study.outputs["out"], context)({"n": np.array(counts, float)})
    for toy, n in enumerate(counts):
        found = compute(rate(n, background=2), "interval", **options)
        ends = [found("lower"), found("upper")]
        assert pieces[toy, 0, 0, 0] == pytest.approx(ends, abs=0.005 * np.ptp(ends))


def test_toys_with_a_nuisance_parameter_get_student_intervals():
    study = {
        "data": {"x": {"planned": 5}},
        "parameters": {"m": None, "s": {"min": 0}},
        "model": {"x": "normal(m, s)"},
        "priors": {"m": "flat", "s": "log_uniform"},
        "outputs": {"out": {"kind": "interval", "method": "credible", "of": "m", "level": 0.9}},
    }
    context, x = Context(load_study(study), "out"), np.random.default_rng(0).normal(1e3, 0.01, (600, 5))
    lower, upper = intervals.prepare_pieces(context.study.outputs["out"], context)({"x": x})[:, 0, 0, 0].T
    law = stats.t(4, x.mean(axis=1), stats.sem(x, axis=1))
    assert np.mean(law.cdf(upper.ravel()) - law.cdf(lower.ravel())) == pytest.approx(0.9, abs=0.002)


def test_a_thin_curved_region_is_right_or_flagged(analyse):
    """A shear keeps areas, so it has that of an ellipse."""
    study = {
        "data": {"x": 0, "y": 0},
        "parameters": {"a": None, "b": None},
        "model": {"x": "normal(a, 1)", "y": "normal(b - a^2, 0.1)"},
        "priors": {"a": "flat", "b": "flat"},
    }
    along, across = (
        analyse(study, kind="region", method="hdi", of=list(of)).row("area") for of in ("ab", "ba")
    )
    assert (along.value, along.status) == (
        pytest.approx(0.1 * np.pi * stats.chi2.ppf(0.95, 2), rel=2e-3),
        "ok",
    )
    assert across.status == "imprecise"
