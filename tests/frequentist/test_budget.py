"""Outputs whose budget buys too few toys."""

import numpy as np
import pytest
from scipy import stats

STUDY = {
    "data": {"x": [1.2, 2.1, 4.3, 3.0, 2.5, 7.1]},
    "parameters": {"mu": None, "s": {"min": 0}},
    "model": {"x": "student_t(4, mu, s)"},
    "budget": "0.0001s",
}


def test_the_default_falls_back_on_asymptotics_and_says_so(analyse):
    found = analyse(STUDY, kind="test", h0={"mu": 1})
    row = found.row("p")
    assert (row.via, row.status) == ("asymptotic", "imprecise")
    assert "--budget" in row.note
    assert row.value == pytest.approx(stats.chi2.sf(found("statistic"), 1))
    end = analyse(STUDY, kind="interval", of="mu").row("upper")
    assert (end.via, end.status) == ("asymptotic", "imprecise")
    assert end.value == pytest.approx(
        analyse(STUDY, kind="interval", of="mu", method="profile")("upper"), rel=1e-4
    )


def test_toys_that_are_asked_for_by_name_fail_unless_their_number_is_given(analyse):
    row = analyse(STUDY, kind="test", h0={"mu": 1}, via="toys").row("p")
    assert row.status == "failed"
    assert "--budget" in row.note
    assert analyse(STUDY, kind="test", h0={"mu": 1}, toys=500).row("p").via == "toys"


def test_dear_toys_give_students_interval_within_their_errors(analyse):
    x = np.array(STUDY["data"]["x"])
    study, misses = STUDY | {"model": {"x": "normal(mu, s)"}, "budget": "1s"}, []
    ends = stats.t.interval(0.95, len(x) - 1, x.mean(), stats.sem(x))
    for seed in range(25):
        found = analyse(study | {"seed": seed}, kind="interval", of="mu", via="toys")
        rows = found.row("lower"), found.row("upper")
        misses += [
            (row.value - end) / row.mc_error * side
            for row, end, side in zip(rows, ends, (-1, 1), strict=True)
        ]
    assert abs(np.mean(misses)) < 3.5 / np.sqrt(len(misses))
    assert 0.5 < np.std(misses) < 1.4


def test_an_end_that_the_budget_no_longer_reaches_is_asymptotic_and_says_so(analyse, monkeypatch):
    monkeypatch.setattr("inference.frequentist.intervals.neyman.OVERDRAFT", 1e-3)
    end = analyse(STUDY | {"budget": "1s"}, kind="interval", of="mu").row("upper")
    assert (end.via, end.status) == ("asymptotic", "imprecise") and "budget" in end.note
    profile = analyse(STUDY, kind="interval", of="mu", method="profile")
    assert end.value == pytest.approx(profile("upper"), rel=1e-4)
