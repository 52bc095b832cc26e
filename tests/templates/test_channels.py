"""The `channels` key, and the outputs of a template model."""

import numpy as np
import pytest
import yaml
from scipy import integrate, stats

from inference.model.build import build_model
from inference.outputs.load import load_points, load_study
from inference.pipeline.keys import Keys

FIT = {"fit": {"kind": "estimate"}}
STUDY = """
data: {n: [12, 7], sig: [3, 4], top: [8, 2], x: [1, 2], m: 1.1}
parameters:
  mu: {min: 0}
channels:
  SR:
    observed: n
    samples:
      signal: {nominal: sig, times: mu}
      top:
        nominal: top
        stat_error: [0.8, 0.5]
        norm: {xsec: [0.9, 1.2]}
        shape: {jes: [0.5 * top, [9, 1]]}
outputs:
  fit: {kind: estimate}
"""
TOP = "channels.SR.samples.top"
# One bin, whose mean is 10 mu + 400 + 20 a.
COUNTING = {
    "parameters": {"mu": None},
    "channels": {
        "SR": {
            "observed": 450,
            "samples": {
                "s": {"nominal": 10, "times": "mu"},
                "b": {"nominal": 400, "shape": {"a": [380, 420]}},
            },
        }
    },
}


def log_likelihood(changes, **values):
    model = build_model(load_study(yaml.safe_load(STUDY), changes))
    theta = model.start.copy()
    for name, value in values.items():
        theta[model.layout.positions[name]] = value
    return model.log_likelihood(theta)


def test_the_likelihood_at_the_variations():
    gamma = np.array([1.1, 0.7])
    mean = 2 * np.array([3, 4]) + 0.9 * gamma * [9, 1]
    right = stats.poisson.logpmf([12, 7], mean).sum() + 2 * stats.norm.logpdf(1)
    right += stats.norm.logpdf(1, gamma, [0.1, 0.25]).sum()
    at = {"mu": 2, "xsec": -1, "jes": 1, "staterror_SR": gamma}
    assert log_likelihood({}, **at) == pytest.approx(right)
    spellings = [
        {"channels.SR.samples.signal": {"nominal": "mu * sig"}},
        {"channels.SR.samples.signal": {"nominal": "sig / x", "times": "k"}, "define.k": "mu * x"},
        {"channels.SR.observed": [12, 7]},
    ]
    for changes in spellings:
        assert log_likelihood(changes, **at) == pytest.approx(right)
    beside = {"model.m": "normal(sum(SR.top) + `xsec`, 3)"}
    right += stats.norm.logpdf(1.1, 0.9 * gamma @ [9, 1] - 1, 3)
    assert log_likelihood(beside, **at) == pytest.approx(right)


def test_a_sample_may_turn_negative_but_not_the_total():
    assert np.isfinite(log_likelihood({}, mu=2, jes=3))
    assert log_likelihood({}, mu=0, jes=3) == -np.inf
    study = load_study(yaml.safe_load(STUDY), {f"{TOP}.shape.jes": [[8, 2], [8, -5]]})
    assert "makes the total of a bin negative in `SR`" in study.data.notes[0]


def test_a_sweep_of_data_changes_the_templates_and_not_the_program():
    points = load_points(yaml.safe_load(STUDY) | {"sweep": {"data.sig": [[3, 4], [5, 6]]}})
    first, second = (study for _, study, _ in points)
    assert second.lowered["templates"].channels[0].nominal.tolist() == [13, 8]
    assert first.parameters is second.parameters
    assert build_model(first).formulas.program == build_model(second).formulas.program


def test_solving_for_a_datum_depends_on_how_the_templates_read_it():
    power = {"kind": "power", "test": "t", "truth": {"mu": 1}}
    power["solve"] = {"for": "data.k", "power": 0.8, "between": [0.5, 9]}
    changes = {"data.k": 1, "outputs.t": {"kind": "test", "h0": {"mu": 0}}, "outputs.p": power}
    studies = [
        load_study(yaml.safe_load(STUDY), changes | {f"{TOP}.nominal": text})
        for text in ("k * top", "top / k")
    ]
    assert len({Keys("").task(study, "p", {}).key for study in studies}) == 2


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [
        ("times: mu", "times: mu * nu", 9, "`channels.SR.samples.signal.times`: `nu` is not defined"),
        (
            "times: mu",
            "times: 'mu * [1, 2, 3]'",
            9,
            "signal.times`: This has 3 values, but the channel has 2",
        ),
        ("times: mu", "times: mu * SR.top", 9, "It reads `SR.top`, but no sample may"),
        ("nominal: sig", "nominal: sgi", 9, "Did you mean `sig`?"),
        ("nominal: top", "nominal: [1, 2, 3]", 11, "This has 3 values, but the channel has 2"),
        ("nominal: top", "nominal: mu * top", 11, "it must be data, which `mu` is not"),
        ("stat_error:", "staterror:", 12, "Did you mean `stat_error`?"),
        ("[0.8, 0.5]", "[0.8, -0.5]", 12, "The error -0.5 is negative"),
        ("[0.9, 1.2]", "0.1", 13, "Write `[down, up]`"),
        ("[0.9, 1.2]", "[-0.1, 0.1]", 13, "write `[0.95, 1.05]`"),
        ("[9, 1]", "[9, 1, 1]", 14, "top.shape.jes`: This has 3 values"),
        ("{xsec:", "{x:", 13, "`x` is under both `data` and `parameters`"),
        ("observed: n", "observed: m2", 7, "`m2` is not defined"),
        ("n: [12, 7]", "n: [12, -7]", 6, "-7"),
        ("outputs:", "model: {n: poisson(1)}\noutputs:", 15, "`channels.SR` already makes `n`"),
    ],
)
def test_a_problem_is_placed_at_the_key_that_was_written(old, new, line, said, save, refusal):
    text = refusal(save(STUDY.replace(old, new), "study.yaml"))
    assert said in text and f"study.yaml:{line}:" in text


def test_toys_redraw_the_auxiliary_measurements(analyse):
    """With the measurement of `a` held, the estimates would scatter by 2.1 and not 2.9."""
    study = COUNTING | {"outputs": {"fit": {"kind": "estimate"}}}
    found = analyse(study, kind="recovery", estimate="fit", of="mu", truth={"mu": 5, "a": 0}, toys=4000)
    assert found.near(np.sqrt(450 + 400) / 10, "rmse", "mu")


def test_power_and_coverage(analyse):
    outputs = {
        "test": {"kind": "test", "h0": {"mu": 0}, "via": "asymptotic"},
        "range": {"kind": "interval", "of": "mu", "method": "profile", "level": 0.68},
    }
    study, truth = COUNTING | {"outputs": outputs}, {"mu": 0, "a": 0}
    assert analyse(study, kind="power", test="test", truth=truth, toys=6000).near(0.05, "power")
    assert analyse(study, kind="coverage", interval="range", truth=truth, toys=2000).near(0.68, "coverage")


def test_a_constraint_acts_as_the_prior(analyse):
    study = COUNTING | {"parameters": {"mu": {"min": 0}}, "priors": {"mu": "flat"}}
    mu, a = np.meshgrid(np.linspace(0, 25, 801), np.linspace(-7, 7, 401))
    density = stats.poisson.pmf(450, 10 * mu + 400 + 20 * a) * stats.norm.pdf(a)
    right = integrate.simpson(integrate.simpson(mu * density)) / integrate.simpson(integrate.simpson(density))
    assert analyse(study, kind="posterior")("mean", "mu") == pytest.approx(right, rel=1e-3)


def one_channel(observed, parameters, **top):
    samples = {"top": {"nominal": [50, 35, 30, 20], "times": "k", **top}}
    channels = {"SR": {"observed": "n", "samples": samples}}
    return {"data": {"n": observed}, "parameters": {"k": {"min": 0}, **parameters}, "channels": channels}


def test_the_constraints_of_fixed_parameters_are_no_degrees_of_freedom(analyse):
    counts, keys = [62, 22, 43, 12], {"kind": "goodness_of_fit", "statistic": "deviance", "toys": 4000}
    study = one_channel(counts, {"a": {"fixed": 0}}, stat_error=[0] * 4, norm={"a": [0.9, 1.1]})
    found = analyse(study, **keys)
    assert found("dof") == 3
    assert found("p") == pytest.approx(stats.chi2.sf(found("statistic"), 3), abs=0.003)


def test_a_channel_is_no_constraint(analyse):
    study = one_channel([100, 70, 60, 40], {})
    assert analyse(study, kind="yields", prefit={"k": 1})("prefit", "SR.top") == 135


def test_a_planned_truth_leaves_constrained_parameters_as_measured(analyse):
    study = one_channel("planned", {}, norm={"a": [1 / 1.1, 1.1]})
    found = analyse(study, kind="fisher", of="k", truth={"k": 1})
    assert found("error") == pytest.approx(np.hypot(135**-0.5, np.log(1.1)), rel=1e-3)
