"""Outputs whose budget buys too few toys."""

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
