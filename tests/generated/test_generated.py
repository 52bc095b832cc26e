"""A few generated studies. `python -m benchmarks.generated` runs every family, with many seeds."""

from dataclasses import replace

import numpy as np
import pytest

from inference.distributions.registry import DISTRIBUTIONS
from tests.generated.families import FAMILIES
from tests.generated.verdicts import DEARER, Verdict, estimate, judge

QUICK = [
    "plain gamma",
    "truncated normal",
    "censored weibull",
    "binned cauchy",
    "mixed lognormal",
    "truncated poisson",
    "regression growth curve",
    "rescaled regression decay",
]


def test_every_distribution_is_in_some_family():
    lines = [
        line for make in FAMILIES.values() for line in make(np.random.default_rng(0)).study["model"].values()
    ]
    assert {name for name in DISTRIBUTIONS if " " not in name and f"{name}(" not in " ".join(lines)} == set()


@pytest.mark.parametrize("family", QUICK)
def test_fits_agree_with_scipy(family):
    for seed in range(4):
        verdict = judge(family, seed)
        assert (verdict.wrong, verdict.needless, verdict.statuses) == ([], [], {"estimate": "ok"}), seed


def test_a_test_an_interval_and_a_posterior_agree_with_scipy():
    verdict = judge("truncated normal", 0, DEARER)
    assert (verdict.wrong, verdict.needless) == ([], [])
    assert verdict.statuses == dict.fromkeys(("estimate", *DEARER), "ok")


def test_a_model_that_is_slightly_off_is_caught():
    problem, verdict = FAMILIES["truncated normal"](np.random.default_rng(0)), Verdict("", 0)
    data = problem.study["data"]
    wider = data | {"high": data["high"] + 0.01 * (data["high"] - data["low"])}
    estimate(verdict, replace(problem, study=problem.study | {"data": wider}))
    assert any("log_likelihood" in fault for fault in verdict.wrong)
    assert any("estimate a" in fault for fault in verdict.wrong)


def test_a_spike_on_one_event_does_not_hide_the_peak():
    verdict = judge("peak as a yield", 77)
    assert verdict.wrong == [] and verdict.statuses["estimate"] in ("ok", "multimodal")
