"""REML and conditional modes, against closed forms and lme4."""

import numpy as np
import pytest
import yaml
from scipy import stats

from inference.errors import InvalidStudy
from inference.model.build import build_model
from inference.model.latent import accuracy
from inference.outputs.load import load_study

GROUPS, EACH = 7, 4
GROUP = np.arange(GROUPS).repeat(EACH)
RNG = np.random.default_rng(3)
Y = (RNG.normal(5, 2, GROUPS)[GROUP] + RNG.normal(size=GROUPS * EACH)).round(3)
MEANS = Y.reshape(GROUPS, EACH).mean(axis=1)
ONE_WAY = """
parameters: {mu: , tau: {min: 0}, sigma: {min: 0}, u: {index: g}}
define: {gap: "u[0] - u[1]"}
model: {u: "normal(mu, tau)", y: "normal(u[g], sigma)"}
"""
DATA = {"g": GROUP.tolist(), "y": Y.tolist()}


def test_reml_of_balanced_groups_is_the_analysis_of_variance(analyse):
    found = analyse(ONE_WAY, DATA, kind="estimate", method="reml")
    within, between = ((Y - MEANS[GROUP]) ** 2).sum() / (len(Y) - GROUPS), MEANS.var(ddof=1)
    assert found("estimate", "sigma") ** 2 == pytest.approx(within, rel=1e-6)
    assert found("estimate", "tau") ** 2 == pytest.approx(between - within / EACH, rel=1e-6)
    assert found("error", "mu") ** 2 == pytest.approx(between / GROUPS, rel=1e-4)
    assert found("error", "sigma") ** 2 == pytest.approx(within / 2 / (len(Y) - GROUPS), rel=1e-3)


@pytest.mark.parametrize("origin", [0, 1e5])
def test_reml_without_latent_values_divides_by_the_degrees_of_freedom(analyse, origin):
    study = 'parameters: {a: , b: , sigma: {min: 0}}\nmodel: {y: "normal(a + b * g, sigma)"}'
    found = analyse(study, {**DATA, "g": (GROUP + origin).tolist()}, kind="estimate", method="reml")
    line = stats.linregress(GROUP, Y)
    variance, dof = ((Y - line.intercept - line.slope * GROUP) ** 2).sum() / (len(Y) - 2), len(Y) - 2
    assert found("estimate", "sigma") ** 2 == pytest.approx(variance, rel=1e-6)
    assert found("error", "b") == pytest.approx(line.stderr, rel=1e-4)
    log_determinant = np.log(len(Y) ** 2 * GROUP.var())
    assert found("log_likelihood") == pytest.approx(
        -(dof * np.log(2 * np.pi * np.e * variance) + log_determinant) / 2
    )


def test_group_effects_are_shrunken_means_with_the_errors_of_predictions(analyse):
    known = ONE_WAY.replace("tau: {min: 0}, sigma: {min: 0}", "tau: {fixed: 2}, sigma: {fixed: 1}")
    found = analyse(known, DATA, kind="estimate", of=["u", "gap"])
    share = 4 / (4 + 1 / EACH)
    assert found("estimate", "u[3]") == pytest.approx(Y.mean() + share * (MEANS[3] - Y.mean()))
    # Henderson's prediction error variance, which counts the error of mu.
    assert found("error", "u[3]") ** 2 == pytest.approx(share / EACH + (1 - share) / EACH / GROUPS, rel=1e-4)
    assert found("error", "gap") ** 2 == pytest.approx(2 * share / EACH, rel=1e-4)


def test_groups_that_do_not_differ_have_no_effects(analyse):
    data = {**DATA, "y": (Y - MEANS[GROUP] + 0.01 * GROUP).tolist()}
    found = analyse(ONE_WAY, data, kind="estimate", method="reml", of=["tau", "gap"])
    assert [found("estimate", name) for name in ("tau", "gap")] == pytest.approx([0, 0], abs=1e-6)
    assert {found.row("error", name).status for name in ("tau", "gap")} == {"boundary"}


def test_random_slopes_are_those_of_lme4(analyse, reference):
    study = {
        "data": {"d": {"file": str(reference / "regression" / "sleepstudy.csv")}},
        "parameters": {"b": {"terms": "Days + (Days | Subject)"}, "sigma": {"min": 0}},
        "model": {"Reaction": "normal(linear(b), sigma)"},
    }
    found = analyse(study, kind="estimate", method="reml", of=["b[Days]", "b.sd", "b[Days|Subject=308]"])
    assert found("log_likelihood") == pytest.approx(-871.814136, abs=1e-5)
    assert found("error", "b[Days]") == pytest.approx(1.54579, abs=1e-5)
    assert found("estimate", "b.sd[Days|Subject]") == pytest.approx(5.9221, abs=1e-4)
    assert found("estimate", "b[Days|Subject=308]") == pytest.approx(9.19898, abs=1e-4)


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ("student_t(5, u[g], sigma)", {"method": "reml"}, "that of `y` is neither"),
        ("normal(exp(u[g]), sigma)", {"method": "reml"}, "enter the means linearly"),
        ("normal(u[g], sigma)", {"method": "reml", "errors": "fisher"}, "Use `hessian` or `bootstrap`"),
        ("normal(u[g], sigma)", {"of": "u", "errors": "bootstrap"}, "draws the latent values anew"),
    ],
)
def test_what_has_no_meaning_is_refused(analyse, line, options, message):
    with pytest.raises(InvalidStudy, match=message):
        analyse(ONE_WAY.replace("normal(u[g], sigma)", line), DATA, kind="estimate", **options)


@pytest.mark.parametrize(("size", "error"), [(1e3, 0.0), (1e7, np.inf)])
def test_errors_that_rounding_affects_are_not_trusted(size, error):
    data = {**DATA, "y": (Y + size * (GROUP - 3)).tolist()}
    study = load_study({**yaml.safe_load(ONE_WAY), "data": data, "outputs": {"fit": {"kind": "estimate"}}})
    theta = np.array([5, 2 * size, 1])
    assert accuracy(build_model(study, "full"), theta, np.random.default_rng(0)).error == error
