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


@pytest.mark.parametrize(("groups", "scatter"), [(4, 3.0), (15, 1.0)])
def test_the_far_tail_of_a_variance_is_that_of_f(groups, scatter, analyse):
    """With equal groups, the likelihood ratio rises with the F of the analysis of variance."""
    rng = np.random.default_rng(groups)
    y = 100 + scatter * rng.normal(size=(groups, 1)) + rng.normal(size=(groups, 12))
    study = "parameters: {b: {terms: (1 | g)}, s: {min: 0}}\nmodel: {y: 'normal(linear(b), s)'}"
    data, right = {"g": np.arange(groups).repeat(12), "y": y.ravel()}, stats.f_oneway(*y).pvalue
    assert right < 1e-12 and analyse(study, data, kind="test", h0={"drop": "(1 | g)"}).near(right, "p")


def test_the_far_tail_of_an_effect_between_groups_is_that_of_t(analyse):
    """The groups differ so much that their variance is never fitted as 0."""
    rng, arm = np.random.default_rng(1), np.arange(10) % 2
    y = 20 * rng.normal(8 * arm)[:, None] + rng.normal(size=(10, 4))
    study = "parameters: {b: {terms: arm + (1 | g)}, s: {min: 0}}\nmodel: {y: 'normal(linear(b), s)'}"
    data = {"g": np.arange(10).repeat(4), "arm": arm.repeat(4), "y": y.ravel()}
    right = stats.ttest_ind(y[::2].mean(axis=1), y[1::2].mean(axis=1)).pvalue
    assert right < 1e-5 and analyse(study, data, kind="test", h0={"drop": "arm"}).near(right, "p")


def sandwich(log_likelihoods, theta):
    """The errors, from each cluster's log likelihood by central differences."""

    def slopes(function, point):
        return np.array([function(point + h) - function(point - h) for h in 1e-4 * np.eye(len(theta))]) / 2e-4

    hessian = slopes(lambda point: slopes(log_likelihoods, point).sum(axis=1), theta)
    return np.linalg.norm(np.linalg.solve(hessian, slopes(log_likelihoods, theta)), axis=1)


def clustered(seed):
    """Eight schools of three classes, with more scatter where x is large."""
    rng, school = np.random.default_rng(seed), np.arange(8).repeat(12)
    room, x = np.arange(24).repeat(4), rng.normal(size=96)
    y = rng.normal(x + rng.normal(size=8)[school] + rng.normal(size=24)[room], 0.3 + abs(x))
    return {
        "school": school,
        "room": room,
        "x": x,
        "y": y,
        "k": rng.poisson(np.exp(y / 2)),
        "w": 1 + room % 2,
    }


def test_sandwich_errors_of_nested_groups(analyse):
    d, names = clustered(2), ["b[Intercept]", "b[x]", "b.sd[Intercept|school]", "b.sd[Intercept|room]", "s"]
    study = "parameters: {b: {terms: x + (1 | school) + (1 | room)}, s: {min: 0}}\n"
    study += "model: {y: 'normal(linear(b), s * w)'}"
    found = analyse(study, d, kind="estimate", errors="sandwich")

    def log_likelihoods(theta):
        residuals = (d["y"] - theta[0] - theta[1] * d["x"]).reshape(8, 12)
        shared = theta[2] ** 2 + theta[3] ** 2 * np.kron(np.eye(3), np.ones((4, 4)))
        covariances = (shared + np.diag(theta[4] * w) ** 2 for w in d["w"].reshape(8, 12))
        return np.array([*map(stats.multivariate_normal.logpdf, residuals, [None] * 8, covariances)])

    right = sandwich(log_likelihoods, np.array([found("estimate", name) for name in names]))
    assert [found("error", name) for name in names] == pytest.approx(right, rel=2e-3)
    split = analyse(study, d, kind="estimate", errors="sandwich", cluster="room").rows[0]
    assert split.status == "failed" and "must be in one `cluster`" in split.note


def test_sandwich_errors_of_counts_in_clusters_of_groups(analyse):
    d, names = clustered(2), ["b[Intercept]", "b[x]", "b.sd[Intercept|room]"]
    study = "parameters: {b: {terms: x + (1 | room)}}\nmodel: {k: 'poisson(exp(linear(b)))'}"
    found = analyse(study, d, kind="estimate", errors="sandwich", cluster="school")
    z = np.linspace(-8, 8, 801)[:, None]

    def log_likelihoods(theta):
        rows = stats.poisson.pmf(d["k"], np.exp(theta[0] + theta[1] * d["x"] + theta[2] * z))
        rooms = (rows.reshape(-1, 24, 4).prod(axis=2) * stats.norm.pdf(z)).sum(axis=0)
        return np.log(rooms).reshape(8, 3).sum(axis=1)

    right = sandwich(log_likelihoods, np.array([found("estimate", name) for name in names]))
    assert [found("error", name) for name in names] == pytest.approx(right, rel=2e-3)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_slope_without_scatter_is_no_rival_maximum_of_reml(seed, analyse):
    """There the correlation has no effect, and with its other sign the scatter grows again."""
    rng, g, x = np.random.default_rng(seed), np.arange(27).repeat(4), np.tile([8, 10, 12, 14], 27)
    effects = rng.multivariate_normal([16, 0.7], [[7.8, -0.48], [-0.48, 0.05]], 27)[g]
    data = {"g": g, "x": x, "y": rng.normal(effects[:, 0] + effects[:, 1] * x, 1.3)}
    study = "parameters: {b: {terms: x + (x | g)}, s: {min: 0}}\nmodel: {y: 'normal(linear(b), s)'}"
    found = analyse(study, data, kind="estimate", method="reml")
    assert {row.status for row in found.rows} <= {"ok", "boundary"}


@pytest.mark.parametrize("method", ["mle", "reml"])
@pytest.mark.parametrize(("terms", "size"), [("a + (1 | id)", 1), ("t + (t | id)", 2)])
def test_variances_that_count_only_in_sums_are_unidentified(terms, size, method, analyse, regression, table):
    ids = np.arange(60) // size
    rows = {**table, "id": ids, "t": np.arange(60) % 2, "y": table["y"] + table["x"][ids]}
    found = analyse(regression(terms, {"table": rows}), kind="estimate", method=method)
    for row in (row for row in found.rows if row.quantity == "estimate"):
        assert row.status == ("ok" if row.of.startswith("b[") else "unidentified"), row.of


def test_one_row_in_each_group_predicts_only_new_groups(analyse, regression, table):
    study = regression("1 + (1 | id)", {"table": {**table, "id": np.arange(60)}})
    assert {row.status for row in analyse(study, kind="predict", at={"id": 3}, toys=100).rows} == {
        "unidentified"
    }
    assert {row.status for row in analyse(study, kind="predict", toys=100).rows} == {"ok"}
