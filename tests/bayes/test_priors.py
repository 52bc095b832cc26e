"""Priors: their densities and draws, and what is refused."""

import numpy as np
import pytest
from scipy import integrate, stats

import inference
from inference.bayes.locate import locate
from inference.bayes.target import Target
from inference.errors import InvalidStudy
from inference.model.build import build_model
from inference.model.prior_draws import draw_prior
from inference.model.priors import build_prior
from inference.outputs.load import load_study


def study_of(parameters, priors, line="normal(a, 1)", **more):
    return {"data": {"x": 1}, "parameters": parameters, "model": {"x": line}, "priors": priors, **more}


def prior_of(*arguments, **more):
    model = build_model(
        load_study({**study_of(*arguments, **more), "outputs": {"fit": {"kind": "estimate"}}})
    )
    return model, build_prior(model)


@pytest.mark.parametrize(
    ("limits", "prior", "law"),
    [
        ({"min": 0, "max": 2}, "normal(1.5, 1)", stats.truncnorm(-1.5, 0.5, 1.5)),
        ({"min": 2, "max": 5}, "flat", stats.uniform(2, 3)),
        ({"min": 1, "max": 100}, "log_uniform", stats.loguniform(1, 100)),
        ({"min": 0}, "density(a^2 * exp(-a))", stats.gamma(3)),
        ({}, "density(exp(-(a - 1000)^2 / 2))", stats.norm(1000)),
    ],
)
def test_priors_are_cut_normalised_and_drawn_from(compute, limits, prior, law):
    model, built = prior_of({"a": limits}, {"a": prior})
    assert (
        stats.kstest(
            draw_prior(built, np.random.default_rng(0), 5000, ["a"], model.example)[:, 0], law.cdf
        ).pvalue
        > 1e-3
    )
    study = study_of({"a": limits}, {"a": prior}, "normal(a, 300)")
    evidence = integrate.quad(lambda a: law.pdf(a) * stats.norm.pdf(1, a, 300), *law.ppf([1e-10, 1 - 1e-10]))[
        0
    ]
    compute(study, "compare", hypotheses=["full"]).agrees(np.log(evidence), "log_evidence", within=1e-5)


@pytest.mark.parametrize(
    ("limits", "prior", "improper"),
    [
        ({"min": 0}, "flat", True),
        ({"min": 0, "max": 1}, "log_uniform", True),
        ({"min": 1}, "density(1 / a)", True),
        ({"min": 1}, "density(1 / a^2)", False),
        ({"min": 0, "max": 1}, "density(1 / sqrt(a * (1 - a)))", False),
        ({"min": 0, "max": 1}, "density(1 / (1 - a))", True),
        ({}, "jeffreys", True),
        ({"min": 0, "max": 1}, "jeffreys", False),
    ],
)
def test_improper_priors_are_recognised(limits, prior, improper):
    assert prior_of({"a": limits}, {"a": prior})[1].improper[0] == improper


@pytest.mark.parametrize(
    ("line", "shape"),
    [
        ("poisson(a + 2)", lambda a: (a + 2) ** -0.5),
        ("binomial(5, a)", lambda a: (a * (1 - a)) ** -0.5),
        ("normal(0, a)", lambda a: 1 / a),
        ("truncated(normal(0, a), 0, inf)", lambda a: 1 / a),
    ],
)
def test_jeffreys_follows_the_information(line, shape):
    prior = prior_of({"a": {"min": 0, "max": 1}}, {"a": "jeffreys"}, line)[1]
    logs = [prior.log_density(np, np.array([a])) - np.log(shape(a)) for a in (0.1, 0.4, 0.8)]
    assert np.ptp(logs) < 1e-3


def test_joint_jeffreys_of_a_mean_and_a_scatter(compute):
    x = np.array([1.2, 2.4, 1.3, 1.3, 0.0])
    study = study_of({"a": None, "s": {"min": 0}}, {"a": "jeffreys", "s": "jeffreys"}, "normal(a, s)")
    found = compute({**study, "data": {"x": x.tolist()}})
    # The prior is 1 / s^2, which adds a degree of freedom.
    found.agrees(stats.t(5, x.mean(), x.std() / 5**0.5).ppf(0.95), "q95", "a", within=1e-3)


def test_a_parameter_that_only_a_prior_reads_is_sampled(compute):
    study = study_of({"a": None, "m": None}, {"a": "normal(m, 1)", "m": "normal(0, 1)"})
    found = compute(study)
    found.agrees(1 / 3, "mean", "m", within=1e-4)
    found.agrees(2 / 3, "mean", "a", within=1e-4)
    model, prior = prior_of(study["parameters"], study["priors"])
    drawn = draw_prior(prior, np.random.default_rng(0), 20_000, ["a", "m"], model.example)
    assert np.cov(drawn.T) == pytest.approx(np.array([[2, 1], [1, 1]]), abs=0.08)


def test_a_support_that_moves_with_another_parameter(compute):
    study = study_of(
        {"a": None, "top": None}, {"a": "uniform(0, top)", "top": "uniform(0, 1)"}, "normal(a, 1e4)"
    )
    compute(study).agrees(0.25, "mean", "a", within=1e-4)
    compute(study, via="mcmc").agrees(0.5, "mean", "top")


@pytest.mark.parametrize("prior", ["uniform(0, 1)", "normal([0, 1], 1)"])
def test_an_ordered_prior_integrates_to_one(compute, prior):
    study = study_of({"a": {"size": 2, "ordered": True}}, {"a": prior}, "normal(sum(a), 1e4)")
    compute(study, "compare", hypotheses=["full"]).agrees(
        stats.norm.logpdf(0, 0, 1e4), "log_evidence", within=1e-4
    )


def test_a_hypothesis_cuts_the_prior_and_fixes_an_element(compute):
    hypotheses = {"part": {"fix": {"a[0]": 0}, "range": {"a[1]": [0, "inf"]}}}
    study = study_of({"a": {"size": 2}}, {"a": "normal(0, 1)"}, "normal(sum(a), 1)", hypotheses=hypotheses)
    right = integrate.quad(lambda a: stats.halfnorm.pdf(a) * stats.norm.pdf(1, a), 0, 10)[0]
    compute(study, "compare", hypotheses=["part"]).agrees(np.log(right), "log_evidence", within=1e-5)


POSTERIOR = {"kind": "posterior"}


@pytest.mark.parametrize(
    ("parameters", "priors", "output", "says"),
    [
        ({"a": None}, {}, POSTERIOR, "needs a prior for `a`"),
        ({"a": None, "m": None}, {"a": "normal(m, 1)"}, POSTERIOR, "needs a prior for `m`"),
        ({"a": None}, {"a": "3 + 1"}, POSTERIOR, "distribution"),
        ({"a": None}, {"a": "normal([0, 1], 1)"}, POSTERIOR, "2 values"),
        ({"a": None}, {"a": "normal(0, -1)"}, POSTERIOR, "positive"),
        ({"a": None}, {"a": "poisson(3)"}, POSTERIOR, "integer"),
        ({"a": None}, {"a": "log_uniform"}, POSTERIOR, "min: 0"),
        ({"a": {"min": 5}}, {"a": "uniform(0, 1)"}, POSTERIOR, "outside its limits"),
        ({"a": None, "m": None}, {"a": "normal(m, 1)", "m": "normal(a, 1)"}, POSTERIOR, "each other|cycle"),
        ({"a": None}, {"a": "flat"}, {"kind": "compare", "hypotheses": ["full"]}, "improper"),
        ({"a": None}, {"a": "flat"}, {"kind": "predictive", "from": "prior"}, "improper"),
        ({"a": None}, {"a": "flat"}, {"kind": "simulate", "truth": {"a": "prior"}}, "improper"),
        ({"a": {"integer": True}}, {"a": "flat"}, {**POSTERIOR, "via": "laplace"}, "whole numbers"),
        (
            {"a": None},
            {"a": "flat"},
            {**POSTERIOR, "via": "metropolis", "proposal": {"a": "a + 1"}},
            "distribution",
        ),
        ({"a": None}, {"a": "flat"}, {**POSTERIOR, "draws": 10**8}, "limit"),
    ],
)
def test_what_cannot_work_is_refused_before_it_runs(parameters, priors, output, says):
    with pytest.raises(InvalidStudy, match=says):
        inference.load(study_of(parameters, priors, outputs={"out": output})).compute("out")


SCATTER = {"a": None, "s": {"min": 0}}


@pytest.mark.parametrize("via", ["auto", "mcmc"])
@pytest.mark.parametrize(
    ("x", "parameters", "priors", "line"),
    [
        (500, {"a": {"min": 0}}, {"a": "log_uniform"}, "poisson(a + 3)"),
        (7, {"a": {"min": 0, "max": 1}}, {"a": "density(1 / (a * (1 - a)))"}, "binomial(7, a)"),
        (1, {"a": None, "s": None}, {"a": "flat", "s": "flat"}, "normal(a + 3 * s, 1)"),
        ([1, 2], SCATTER, {"a": "flat", "s": "flat"}, "normal(a, s)"),
        (
            [0, 0, 1, 1],
            {"a": None, "s": None},
            {"a": "flat", "s": "flat"},
            "bernoulli(logistic(a + s * [1, 2, 3, 4]))",
        ),
        (
            3,
            {"a": {"min": 3, "integer": True}, "s": {"min": 0, "max": 1}},
            {"a": "flat", "s": "flat"},
            "binomial(a, s)",
        ),
    ],
)
def test_a_posterior_that_diverges_is_failed(compute, via, x, parameters, priors, line):
    found = compute({**study_of(parameters, priors, line), "data": {"x": x}}, via=via)
    assert {(row["status"], row["value"]) for row in found.rows} == {("failed", None)}
    assert "improper" in found.rows[0]["note"]


@pytest.mark.parametrize("seed", range(8))
def test_a_log_uniform_scale_of_a_hierarchy_diverges(compute, schools, seed):
    found = compute({**schools, "seed": seed, "priors": {"mu": "flat", "tau": "log_uniform"}})
    assert found.rows[0]["status"] == "failed"
    assert "`tau`" in found.rows[0]["note"]


@pytest.mark.parametrize("rows", [5, 8, 1000])
def test_a_proper_posterior_under_improper_priors_is_never_failed(rows):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        t = rng.normal(rng.choice([0, 70]), 3, rows)
        study = study_of(
            {**SCATTER, "b": None}, {"a": "flat", "b": "flat", "s": "log_uniform"}, "normal(a + b * t, s)"
        )
        study |= {
            "data": {"t": t, "x": rng.normal(0, 10.0 ** rng.integers(-3, 4), rows)},
            "outputs": {"out": POSTERIOR},
        }
        _, found = locate(Target.of(build_model(load_study(study))), rng)
        assert found.peaks.x[0, 2] == pytest.approx(
            np.polyfit(t, study["data"]["x"], 1)[0], abs=0.01 * np.abs(found.peaks.factor[0, :, 2]).max()
        )


def test_a_prior_that_reduces_another_parameter_is_drawn_toy_by_toy():
    model, prior = prior_of({"a": None, "m": {"size": 2}}, {"a": "normal(sum(m), 1)", "m": "normal(0, 1)"})
    drawn = draw_prior(prior, np.random.default_rng(0), 2000, ["a", "m"], model.example)
    assert np.std(drawn[:, 0] - drawn[:, 1:].sum(axis=1)) == pytest.approx(1, abs=0.07)
