"""Heavy-tailed hierarchies, long runs and the budget."""

import numpy as np
import pytest
from scipy import special, stats

import inference
from inference.bayes import long_runs
from inference.bayes.target import Target
from inference.model.build import build_model
from inference.outputs.compute import compute as compute_in
from inference.outputs.context import Context
from inference.outputs.load import load_study
from inference.pipeline.sharing import Claims, SharedRunner

Y = np.array([0.1, -0.4, 0.7, 1.2, -1.0, 0.3, 2.9, -4.0, 12.0, 40.0])
SCALES = {"tau": {"min": 0}, "local": {"size": 10, "min": 0}}
HALF_CAUCHY = {"tau": "half_cauchy(1)", "local": "half_cauchy(1)"}
SPELLINGS = {
    "centred": {
        "parameters": {"beta": {"size": 10}, **SCALES},
        "priors": {"beta": "normal(0, tau * local)", **HALF_CAUCHY},
    },
    "non-centred": {
        "parameters": {"z": {"size": 10}, **SCALES},
        "define": {"spread": "tau * local", "beta": "z * spread"},
        "priors": {"z": "normal(0, 1)", **HALF_CAUCHY},
    },
    "cauchy": {
        "parameters": {"beta": {"size": 10}, "tau": {"min": 0}},
        "priors": {"beta": "cauchy(0, tau)", "tau": "half_cauchy(1)"},
    },
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_heavy_tailed_means_converge(compute, spelling):
    tau, local = np.exp(np.linspace(-8, 6, 200))[:, None], np.exp(np.linspace(-12, 14, 400))
    # A Cauchy is a normal whose precision is chi-square.
    mixing = stats.halfnorm.logpdf(1 / local) - np.log(local)
    mixing = mixing if spelling == "cauchy" else stats.halfcauchy.logpdf(local) + np.log(local)
    variance = (tau * local) ** 2
    logs = stats.norm.logpdf(Y[:, None, None], 0, np.sqrt(1 + variance)) + mixing
    of_tau = special.logsumexp(logs, axis=2).sum(axis=0) + (stats.halfcauchy.logpdf(tau) + np.log(tau))[:, 0]
    kept = (special.softmax(logs, axis=2) * variance / (1 + variance)).sum(axis=2) @ special.softmax(of_tau)
    study = {"data": {"y": Y.tolist()}, "model": {"y": "normal(beta, 1)"}, **SPELLINGS[spelling]}
    found = compute(study, of="beta")
    for k, right in enumerate(kept * Y):
        found.agrees(right, "mean", f"beta[{k}]")


def test_a_horseshoe_with_rival_predictors_converges(compute):
    """Either of two like predictors explains the data, so the search finds two modes."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, 10))
    x[:, 1] = x[:, 0] + 0.05 * x[:, 1]
    # Swapping the two halves of the rows swaps the rivals, so their posteriors are the same.
    x = np.vstack([x, x[:, [1, 0, *range(2, 10)]]])
    y = np.tile(x[:40, :2].sum(axis=1) + rng.normal(0, 0.5, 40), 2)
    study = {"data": {"X": x.tolist(), "y": y.tolist()}, "model": {"y": "normal(X @ beta, 0.5)"}}
    found = compute({**study, **SPELLINGS["centred"], "define": {"gap": "beta[0] - beta[1]"}}, of="gap")
    assert found.row("mean")["via"] == "smc"
    found.agrees(0, "mean")


@pytest.mark.parametrize(
    ("mean", "scaled"),
    [
        ("a + tau * z[g]", True),
        ("a + (z / tau)[g]", True),
        ("tau * (a + z)[g]", True),
        ("a + tau + z[g]", False),
        ("a + tau * z[0]", False),
    ],
)
def test_a_hierarchy_written_non_centred_is_recognised(mean, scaled):
    study = {
        "data": {"y": [1, 2, 3, 4], "g": [0, 1, 1, 2]},
        "parameters": {"a": None, "tau": {"min": 0}, "z": {"size": 3}},
        "model": {"y": f"normal({mean}, 1)"},
        "priors": {"a": "flat", "tau": "half_normal(1)", "z": "normal(0, 1)"},
        "outputs": {"belief": {"kind": "posterior"}},
    }
    assert bool(Target.of(build_model(load_study(study))).space.shifted) == scaled


def test_a_long_run_resumes_to_the_same_draws(schools, monkeypatch, tmp_path):
    monkeypatch.setattr("inference.bayes.chains.LONG", 0)
    monkeypatch.setattr(long_runs, "WIDEST_GROUP", 32)
    monkeypatch.setattr(long_runs, "BLOCK_WORK", long_runs.BLOCK_WORK / 400)
    study = load_study({**schools, "outputs": {"belief": {"kind": "posterior"}}})
    whole = compute_in(Context(study, "belief"))
    tau = next(row for row in whole.rows if (row.quantity, row.of) == ("mean", "tau"))
    assert tau.status == "ok" and abs(tau.value - 3.598) < 4.5 * tau.mc_error
    runner = SharedRunner(tmp_path / "blocks", Claims(tmp_path / "claims"), lambda: False)
    compute_in(Context(study, "belief", runner=runner))
    saved = sorted((tmp_path / "blocks").glob("*-*"))
    assert len(saved) > 8
    for path in saved[::3]:
        path.unlink()
    resumed = compute_in(Context(study, "belief", runner=runner))
    assert resumed.rows == whole.rows
    assert resumed.draws.posterior["theta"].tobytes() == whole.draws.posterior["theta"].tobytes()


@pytest.mark.parametrize(("budget", "status"), [("0.2s", "imprecise"), ("0.01s", "failed")])
def test_chains_keep_to_the_budget(schools, compute, monkeypatch, budget, status):
    meters, of = [], Target.of
    monkeypatch.setattr(
        Target, "of", lambda *given, **named: meters.append(of(*given, **named)) or meters[-1]
    )
    row = compute({**schools, "budget": budget}, via="metropolis").rows[0]
    assert row["status"] in (status, "not_converged") and "budget" in row["note"]
    assert meters[-1].meter.spent < 0.4 * long_runs.NUMBERS_PER_SECOND


def test_a_failure_names_the_parameters_at_fault():
    study = {
        "data": {"y": [0.3, -0.2]},
        "parameters": {"m": None, "v": None, "x": {"size": 5}},
        "model": {"y": "normal(m, 1)", "none": "normal(x, exp(v))"},
        "priors": {"m": "flat", "v": "normal(-10, 4)", "x": "normal(0, 10)"},
        "budget": "2s",
        "outputs": {"belief": {"kind": "posterior"}},
    }
    study["data"]["none"] = [0] * 5
    row = inference.load(study).compute("belief").rows[0]
    assert row["status"] == "not_converged" and "`v`" in row["note"] and "improper" not in row["note"]


def test_two_groups_leave_a_flat_scale_improper(compute, schools):
    study = {**schools, "data": {"y": [1, 5], "sigma": 1}, "priors": {"mu": "flat", "tau": "flat"}}
    row = compute({**study, "parameters": {**schools["parameters"], "theta": {"size": 2}}}).rows[0]
    assert row["status"] == "failed" and "`tau` rises" in row["note"]


def test_many_flat_effects_beside_an_intercept_are_improper(compute):
    study = {
        "data": {"y": np.random.default_rng(0).normal(size=300).tolist(), "g": [*range(150)] * 2},
        "parameters": {"a": None, "b": {"size": 150}},
        "model": {"y": "normal(a + b[g], 1)"},
        "priors": {"a": "flat", "b": "flat"},
    }
    row = compute(study).rows[0]
    assert row["status"] == "failed" and "`a`" in row["note"] and "`b`" in row["note"]


def test_a_hierarchy_with_mirrored_modes_says_so(compute, schools):
    study = {**schools, "data": {**schools["data"], "square": 400}}
    study["model"] = {**schools["model"], "square": "normal(root^2, 20)"}
    study["parameters"] = {**schools["parameters"], "root": None}
    found = compute({**study, "priors": {**schools["priors"], "root": "normal(5, 20)"}}, of="root")
    assert found.row("mean")["status"] == "multimodal"
    root = np.linspace(-30, 30, 6001)
    found.agrees(
        special.softmax(-(((root**2 - 400) / 20) ** 2) / 2 - ((root - 5) / 20) ** 2 / 2) @ root, "mean"
    )


def test_a_large_hierarchy_does_not_pass_one_mode_for_the_whole(compute, schools):
    study = {
        **schools,
        "data": {"y": np.random.default_rng(0).normal(0, 3, 150).tolist(), "sigma": 1, "square": 400},
        "parameters": {**schools["parameters"], "theta": {"size": 150}, "root": None},
        "model": {**schools["model"], "square": "normal(root^2, 20)"},
        "priors": {**schools["priors"], "root": "normal(8, 20)"},
        "budget": "2s",
    }
    row = compute(study, of="root").row("mean")
    assert row["status"] == "not_converged" and "`root`" in row["note"]
