"""The loop, the budget, the rule for failures, verdicts and expectations, each alone."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from inference.errors import OutputFailed
from inference.frequentist.procedures.base import Procedure
from inference.frequentist.sampling.via import Route
from inference.frequentist.studies.expectation import Summary, expectations
from inference.frequentist.studies.truths import Truth
from inference.model.build import build_model
from inference.outputs.calibration import run as calibration
from inference.outputs.load import load_study
from inference.toys.budget import Budget
from inference.toys.failures import failure_tally, failure_verdict
from inference.toys.loop import ToyLoop
from inference.toys.streams import Streams
from inference.verdicts import Verdict


def normals(rng, count):
    x = rng.normal(size=count)
    return {"x": x.sum(), "x_squared": x @ x, "count": count, "each": x}


def loop_of(budget, label="toys", **keys):
    return ToyLoop(Streams(), label, normals, budget, kept=("each",), **keys)


def test_a_fixed_number_of_toys_is_met_to_the_last_one():
    loop = loop_of(Budget(1e-9, toys=1234, block_size=100))
    assert loop.until(lambda totals: np.inf) == Verdict() and loop["count"] == len(loop["each"]) == 1234


def test_the_loop_stops_near_the_precision_or_says_why_not():
    def run(**limits):
        loop = loop_of(Budget(0.01, block_size=100, **limits))
        return loop.until(lambda totals: totals.error("x") / 0.01), loop.toys

    verdict, toys = run()
    assert verdict == Verdict() and 9500 < toys < 13_000
    verdict, toys = run(max_toys=2050)
    assert (verdict.status, verdict.has("out_of_toys"), toys) == ("imprecise", True, 2050)


def test_toys_do_not_depend_on_the_steps_or_the_label_of_their_stream():
    budget = Budget(0.01, block_size=64)
    stepwise = loop_of(budget, "one", stream="common").run_to(100).run_to(500)
    assert np.array_equal(stepwise["each"], loop_of(budget, "other", stream="common").run_to(500)["each"])
    assert not np.array_equal(stepwise["each"], loop_of(budget, "other").run_to(500)["each"])


def test_parts_share_the_default_limit_but_not_the_users():
    assert (
        Budget(0.01, cost=1e3).shared(4).most
        == Budget(0.01, cost=4e3).most
        == Budget(0.01, cost=1e3).most / 4
    )
    assert Budget(0.01, max_toys=500).shared(4).most == 500


@pytest.mark.parametrize(("every", "status"), [(1000, "ok"), (50, "imprecise")])
def test_failures_matter_once_they_reach_half_the_error(every, status):
    def block(rng, count):
        return failure_tally(np.arange(count) % every == 0)

    verdict = failure_verdict(
        ToyLoop(Streams(), "toys", block, Budget(1, block_size=1000)).run_to(4000), 0.01
    )
    assert verdict.status == status and f"{4000 // every} of 4,000" in verdict.note


def test_a_sum_of_verdicts_keeps_its_codes():
    both = Verdict("boundary", "At a limit.", "at_limit") + Verdict("imprecise", "Too few.", "out_of_toys")
    assert both.status == "imprecise" and both.has("at_limit") and not both.has("gaps")
    assert both.without("out_of_toys") == Verdict("boundary", "At a limit.")


class Root(Procedure):
    cost, can_be_exact = 10.0, True

    def __call__(self, batch, truths=None):
        return np.sqrt(batch["n"]).ravel()


@dataclass
class Mean(Summary):
    truth: Truth

    def tally(self, found, experiments):
        return {"x": np.sum(found * experiments.weights), "x_squared": np.sum(found**2 * experiments.weights)}

    def excess(self, totals, precision):
        return totals.error("x") / precision


@pytest.mark.parametrize("via", ["exact", "toys"])
def test_an_expectation_by_a_sum_and_by_toys(via):
    study = {"data": {"n": "planned"}, "parameters": {"s": {"min": 0}}, "model": {"n": "poisson(s)"}}
    model = build_model(load_study({**study, "outputs": {"fit": {"kind": "estimate"}}}), "full")
    summaries = [Mean(Truth(model, {"s": s}, np.array([s]))) for s in (0.5, 7.0)]
    with np.errstate(all="ignore"):
        found = expectations(Streams(), Root(), summaries, Route(via, Budget(0.003)))
    for each, s in zip(found, (0.5, 7.0), strict=True):
        right = stats.poisson(s).expect(np.sqrt)
        assert each.via == via and each.totals.mean("x") == approx(
            right, abs=0.012 if each.totals.toys else 1e-8
        )


def test_an_undefined_replicate_raises_a_predictive_p(analyse):
    study = {"data": {"x": 1.0}, "parameters": {"mu": None}, "model": {"x": "normal(mu, 1)"}}
    study["priors"] = {"mu": "normal(0, 1)"}
    found = analyse(study, kind="predictive", statistics={"root": "sqrt(x)"}, toys=4000, **{"from": "prior"})
    row = found.row("p", "root")
    assert row.value == approx(0.5 + stats.norm.sf(0.5**0.5), abs=4 * row.mc_error)
    assert row.status == "imprecise" and "counted against the result" in row.note


def test_a_toy_with_no_posterior_counts_against_a_calibration(analyse, monkeypatch):
    infer, calls = calibration.infer, itertools.count(1)

    def failing(*arguments):
        if next(calls) % 20 == 0:
            raise OutputFailed("No posterior.")
        return infer(*arguments)

    monkeypatch.setattr(calibration, "infer", failing)
    study = {"data": {"x": 1.0}, "parameters": {"mu": None}, "model": {"x": "normal(mu, 1)"}}
    study |= {"priors": {"mu": "normal(0, 1)"}, "outputs": {"post": {"kind": "posterior"}}}
    found = analyse(study, kind="calibration", posterior="post", toys=40)
    row, ranks = found.row("p"), found.result.tables["ranks"]["mu"]
    assert row.status == "imprecise" and "2 of 40 toys" in row.note
    assert len(ranks) == 38 and row.value > calibration.neyman_smooth_test(ranks, 38)
