"""Posteriors that are easy to get quietly wrong, against closed forms and plain integrals."""

from dataclasses import replace

import h5netcdf
import numpy as np
import pytest
from scipy import integrate, special, stats

import inference
from inference.bayes import evidence
from inference.bayes.search import search
from inference.bayes.target import Target
from inference.errors import InvalidStudy
from inference.model.build import build_model
from inference.model.priors import build_prior
from inference.numerics.sampling.trace import Trace
from inference.outputs.context import Context
from inference.outputs.interval import credible as intervals
from inference.outputs.load import load_study
from inference.pipeline.exports import Export
from inference.store import Results, record_of, result_path
from inference.verdicts import Verdict

SHARE, POSITIVE = {"min": 0, "max": 1}, {"min": 0}


def study_of(data, parameters, model, priors, **more):
    return {"data": data, "parameters": parameters, "model": model, "priors": priors, **more}


def coin(heads, prior="flat", **more):
    return study_of({"k": heads}, {"p": SHARE}, {"k": "binomial(10, p)"}, {"p": prior}, **more)


def test_each_hypothesis_keeps_its_draws(compute, tmp_path):
    hypotheses = {"sure": {"priors": {"p": "beta(50, 50)"}}, "fair": {"fix": {"p": 0.5}}}
    answers = compute(coin(7, hypotheses=hypotheses), under=["full", "sure", "fair"]).answers
    assert np.mean(answers.draws(under="full").posterior["p"]) == pytest.approx(8 / 12, abs=0.005)
    assert np.mean(answers.draws(under="sure").posterior["p"]) == pytest.approx(57 / 110, abs=0.005)
    for without in ("fair", "unknown"):
        with pytest.raises(LookupError, match=without):
            answers.draws(under=without)
    result_path(tmp_path, "key").parent.mkdir(parents=True)
    Results(tmp_path).write({"key": record_of(answers.result(), [], {})})
    stored = Results(tmp_path).result("key")
    others = {f"draws-{name}": draws for name, draws in stored.other_draws.items() if draws}
    Export(tmp_path / "out").add({}, {}, {"draws": stored.draws, **others})
    means = {}
    for path in (tmp_path / "out").iterdir():
        with h5netcdf.File(path) as file:
            means[path.name] = file["posterior/p"][...].mean()
    assert means == pytest.approx({"draws.nc": 8 / 12, "draws-sure.nc": 57 / 110}, abs=0.005)


def test_an_ordered_latent_line_is_renormalised(compute):
    lines = {"t": "normal(0, 1)", "y": "normal(t, 1000)"}
    study = study_of({"y": [0, 0, 0]}, {"t": {"size": 3, "ordered": True}}, lines, {})
    found = compute(study, "compare", hypotheses=["full"])
    found.agrees(3 * stats.norm.logpdf(0, 0, 1000), "log_evidence")


@pytest.mark.parametrize("section", ["model", "priors"])
def test_an_order_whose_chance_moves_with_a_parameter_is_refused(compute, section):
    parameters = {"t": {"size": 2, "ordered": True}, "a": None}
    study = study_of({"y": [0, 1]}, parameters, {"y": "normal(t, 1)"}, {"a": "normal(0, 2)"})
    study[section]["t"] = "normal(a * [0, 1], 1)"
    with pytest.raises(InvalidStudy, match=rf"{section}\.t.*not alike"):
        compute(study)


def test_map_reports_a_parameter_that_only_a_prior_reads(compute):
    priors = {"m": "normal(a, 1)", "a": "normal(0, 2)"}
    study = study_of({"x": 3}, {"m": None, "a": None}, {"x": "normal(m, 1)"}, priors)
    found = compute(study, "estimate", method="map")
    assert [found("estimate", name) for name in "ma"] == pytest.approx([2.5, 2], rel=1e-4)
    assert [found("error", name) ** 2 for name in "ma"] == pytest.approx([5 / 6, 4 / 3], rel=1e-3)


QUASI_SEPARATED = study_of(
    {"y": [0, 0, 1, 0, 1, 1], "x": [1, 2, 3, 3, 4, 5]},
    {"a": None, "b": None},
    {"y": "bernoulli(logistic(a + b * x))"},
    {"a": "flat", "b": "flat"},
)
HALDANE = coin(0, "density(1 / (p * (1 - p)))")


@pytest.mark.parametrize(("study", "seeds"), [(HALDANE, 4), (QUASI_SEPARATED, 2)])
def test_a_plateau_or_a_level_ridge_is_improper(compute, study, seeds):
    for seed in range(seeds):
        row = compute({**study, "seed": seed}).rows[0]
        assert row["status"] == "failed"
        assert "improper" in row["note"]


def test_a_thin_ridge_that_ends_is_proper(compute):
    data = {"y": [0, 0, 1, 0, 1, 1], "x": [1001, 1002, 1002.9, 1003, 1004, 1005]}
    assert compute({**QUASI_SEPARATED, "data": data}).row("median", "b")["status"] == "ok"


def test_the_moments_of_a_whole_number_with_a_long_tail(compute):
    def tanks(serials):
        parameters = {"N": {"min": 1, "integer": True}}
        return compute(study_of({"x": serials}, parameters, {"x": "discrete_uniform(1, N)"}, {"N": "flat"}))

    mean, square = special.zeta([3, 2], 60) / special.zeta(4, 60)
    assert tanks([12, 47, 60, 33])("sd") == pytest.approx(np.sqrt(square - mean**2), rel=1e-3)
    three = tanks([12, 47, 60])
    assert three("mean") == pytest.approx(special.zeta(2, 60) / special.zeta(3, 60), rel=1e-3)
    assert three.row("sd")["status"] == "unidentified"


def test_both_modes_of_a_whole_number_are_summed(compute):
    study = study_of({"x": 9000}, {"N": {"integer": True}}, {"x": "normal(abs(N), 2)"}, {"N": "flat"})
    assert compute({**study, "define": {"up": "N > 0"}}, of="up")("mean") == pytest.approx(0.5)


def test_thirty_two_modes_are_all_weighed(compute):
    z = np.linspace(0.1, 0.5, 5)
    lines = {"y": "normal(t^2, 0.05)", "z": "normal(t, 1)"}
    study = study_of({"y": [4] * 5, "z": z.tolist()}, {"t": {"size": 5}}, lines, {"t": "uniform(-5, 5)"})
    right = np.log((stats.norm.pdf(2 - z) + stats.norm.pdf(2 + z)) / 40).sum()
    compute(study, "compare", hypotheses=["full"]).agrees(right, "log_evidence")


def test_the_narrowest_interval_at_five_sigma(compute):
    study = study_of({"x": 0}, {"m": None}, {"x": "normal(m, 1)"}, {"m": "flat"})
    found = compute(study, "interval", method="hdi", level="5 sigma")
    assert [found("lower"), found("upper")] == pytest.approx([-5, 5], abs=0.02)


def test_mirror_images_tie_in_a_bayes_factor(compute):
    found = compute(coin(7), "test", h0={"p": 0.5}, statistic="bayes_factor")
    assert found("p") == pytest.approx(2 * stats.binom.sf(6, 10, 0.5))


def log_jeffreys(line, *theta, data=(1, 2, 5), limits=POSITIVE):
    names = "ab"[: len(theta)]
    study = study_of({"x": list(data)}, dict.fromkeys(names, limits), {"x": line}, {})
    study |= {"priors": dict.fromkeys(names, "jeffreys"), "outputs": {"fit": {"kind": "estimate"}}}
    return float(build_prior(build_model(load_study(study))).log_density(np, np.array(theta)))


def narrow(function):
    """Integrates a function of a narrow peak's density from 0 to 10."""
    x = np.linspace(0, 10, 5001)
    return integrate.trapezoid(function(stats.norm.pdf(x, 3, 0.02)), x)


@pytest.mark.parametrize(
    ("line", "information"),
    [
        ("censored(exponential(rate=a), high=5)", lambda a: 3 * -np.expm1(-5 * a) / a**2),
        (
            "extended(a, normal(3, 0.02), 4, uniform(0, 10))",
            lambda a: narrow(lambda peak: peak**2 / (a * peak + 0.4)),
        ),
        (
            "mixture(a, normal(3, 0.02), 1 - a, uniform(0, 10))",
            lambda a: 3 * narrow(lambda peak: (peak - 0.1) ** 2 / (a * peak + (1 - a) / 10)),
        ),
    ],
)
def test_jeffreys_without_a_closed_form(line, information):
    for a in (0.05, 0.6):
        assert log_jeffreys(line, a, limits=SHARE) == pytest.approx(np.log(information(a)) / 2, abs=0.005)


def test_jeffreys_is_zero_where_the_model_is_undefined():
    line, options = "multinomial(8, [a, b, 1 - a - b])", {"limits": SHARE}
    assert log_jeffreys(line, 0.2, 0.3, **options) == pytest.approx(np.log(8 / np.sqrt(0.03)))
    assert log_jeffreys(line, 0.7, 0.7, **options) == -np.inf


def test_jeffreys_is_refused_for_flagged_rows():
    line = {"t": "censored(exponential(rate=r), above=c)"}
    study = study_of({"t": [1, 2, 5], "c": [0, 0, 1]}, {"r": POSITIVE}, line, {"r": "jeffreys"})
    with pytest.raises(InvalidStudy, match="not available"):
        inference.load({**study, "outputs": {"out": {"kind": "posterior"}}}).compute("out")


def test_a_jeffreys_prior_is_normalised_with_the_parameters_that_it_reads(compute):
    priors = {"p": "jeffreys", "e": "flat"}
    study = study_of({"k": 3}, {"p": SHARE, "e": SHARE}, {"k": "binomial(10, p * e)"}, priors)
    # The product's prior is proportional to sqrt((1 - q) / q), a beta(1/2, 3/2).
    found = compute(study, "compare", hypotheses=["full"])
    found.agrees(stats.betabinom.logpmf(3, 10, 0.5, 1.5), "log_evidence", within=1e-3)


def test_each_toys_interval_holds_its_level_with_three_parameters():
    design = np.column_stack([np.ones(8), np.arange(8) - 3.5])
    study = study_of(
        {"y": "planned", "x": design[:, 1].tolist()},
        {"a": None, "b": None, "s": POSITIVE},
        {"y": "normal(a + b * x, s)"},
        {"a": "flat", "b": "flat", "s": "log_uniform"},
        outputs={"range": {"kind": "interval", "method": "credible", "level": 0.9, "of": ["b", "s"]}},
    )
    study["outputs"]["cover"] = {"kind": "coverage", "interval": "range", "truth": {"a": 0, "b": 0, "s": 1}}
    context, toys = Context(load_study(study), "cover"), np.random.default_rng(0).normal(size=(100, 8))
    ends = intervals.prepare_pieces(context.study.outputs["range"], context)({"y": toys})[:, :, 0, 0]
    (_, slopes), squares, *_ = np.linalg.lstsq(design, toys.T)
    of_slope = stats.t.cdf(ends[:, 0].T, 6, slopes, np.sqrt(squares / 6 / 42))
    of_scale = stats.chi2.sf(squares / ends[:, 1].T ** 2, 6)
    for exact in (of_slope, of_scale):
        assert np.diff(exact, axis=0).mean() == pytest.approx(0.9, abs=0.003)


def test_a_search_that_cannot_find_every_mode_says_so():
    study = study_of({"y": [4] * 9}, {"t": {"size": 9}}, {"y": "normal(t^2, 0.05)"}, {"t": "uniform(-5, 5)"})
    model = build_model(load_study({**study, "outputs": {"out": {"kind": "posterior"}}}))
    assert search(Target.of(model), np.random.default_rng(0)).verdict.status == "imprecise"


def test_thinning_keeps_every_divergence():
    flags = np.array([[False], [True], [False], [False], [True]])
    assert Trace(*[flags] * 5).thinned().divergent.ravel().tolist() == [True, False, True]


def test_a_long_run_stops_close_to_its_ess(compute, schools):
    found = compute(schools, ess=50_000)
    assert 50_000 <= min(row["value"] for row in found.rows if row["quantity"].startswith("ess_")) < 57_500
    found.agrees(3.598, "mean", "tau", within=0.01)


@pytest.mark.filterwarnings("error")
def test_replicates_may_hold_no_events(compute):
    line, prior = {"x": "extended(s, uniform(0, 10))"}, {"s": "exponential(rate=1)"}
    found = compute(
        study_of({"x": [1, 2]}, {"s": POSITIVE}, line, prior), "predictive", statistics={"n": "len(x)"}
    )
    found.agrees(stats.nbinom.sf(1, 3, 2 / 3), "p")
    assert "replicates" in [figure.name for figure in found.answers.result().figures()]


def test_an_unsound_constant_of_the_prior_fails_the_evidence(compute, monkeypatch):
    exact = evidence.integral_of

    def unsound_for_priors(target, *others):
        found = exact(target, *others)
        return found if target.parts.lines else replace(found, error=0.4, verdict=Verdict("imprecise"))

    monkeypatch.setattr(evidence, "integral_of", unsound_for_priors)
    row = compute(coin(7, "jeffreys"), "compare", hypotheses=["full"]).row("log_evidence")
    assert (row["status"], "normalises" in row["note"]) == ("failed", True)
