"""Mixed models written with `terms`, against lme4 and against closed forms."""

import numpy as np
import pytest
from scipy import stats


def test_three_correlated_effects_are_lme4s(analyse, reference):
    """The values are from lme4's `lmer(…, REML = FALSE)` on its sleepstudy data (Belenky et al. 2003)."""
    study = {
        "data": {"d": {"file": str(reference / "regression" / "sleepstudy.csv")}, "c": "(Days - 4.5) / 3"},
        "parameters": {"b": {"terms": "c + I(c^2) + (c + I(c^2) | Subject)"}, "sigma": {"min": 0}},
        "model": {"Reaction": "normal(linear(b), sigma)"},
    }
    found = analyse(study, kind="estimate", of=["b.sd", "b.cor"])
    right = [39.92143, 17.58015, 12.59642, 0.683158, -0.419276, -0.025031]
    assert [row.value for row in found.all("estimate")] == pytest.approx(right, abs=1e-4)
    assert found("log_likelihood") == pytest.approx(-868.8088296, abs=1e-6)
    assert {row.status for row in found.rows} == {"ok"}


@pytest.mark.parametrize("via", ["auto", "asymptotic"])
def test_with_six_groups_only_the_default_test_holds_its_size(via, analyse):
    """Three groups an arm. On their means the ratio is 6 log(1 + t^2 / 4), so chi-square rejects in 13%."""
    study = {
        "data": {"g": "floor(arange(30) / 5)", "arm": "g >= 3", "y": "planned"},
        "parameters": {"b": {"terms": "arm + (1 | g)"}, "sigma": {"min": 0}},
        "model": {"y": "normal(linear(b), sigma)"},
        "outputs": {"effect": {"kind": "test", "h0": {"drop": "arm"}, "via": via}},
    }
    found = analyse(study, kind="power", test="effect", truth={"b": 0, "b.sd": 3, "sigma": 1}, toys=4000)
    inflated = stats.f(1, 4).sf(4 * np.expm1(stats.chi2(1).isf(0.05) / 6))
    assert found.near(0.05 if via == "auto" else inflated, "size", most_error=0.007)


@pytest.mark.parametrize("method", ["mle", "reml"])
def test_the_origin_of_a_covariate_changes_no_slope(method, analyse):
    rng = np.random.default_rng(4)
    g = np.arange(12).repeat([1, 1, 2, 9, 14, 5, 7, 12, 3, 10, 8, 6])
    x = rng.integers(-4, 5, len(g))
    y = 2 * rng.normal(size=12)[g] + x * rng.normal(1, 0.5, 12)[g] + rng.normal(size=len(g))
    study = "parameters: {b: {terms: x + (x | g)}, s: {min: 0}}\nmodel: {y: 'normal(linear(b), s)'}"
    near, far = (
        analyse(
            study,
            {"g": g.tolist(), "x": (x + year).tolist(), "y": y.tolist()},
            kind="estimate",
            method=method,
        )
        for year in (0, 2015)
    )
    assert {row.status for row in far.rows} == {"ok"}
    assert far("log_likelihood") == pytest.approx(near("log_likelihood"), abs=1e-6)
    for name in ("b[x]", "b.sd[x|g]", "s"):
        assert far("estimate", name) == pytest.approx(near("estimate", name), rel=1e-4)
        assert far("error", name) == pytest.approx(near("error", name), rel=2e-3)
