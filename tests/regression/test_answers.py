"""Tables of coefficients, tests of terms, robust errors and residuals, against least squares in NumPy."""

import numpy as np
import pytest
from scipy import stats

import inference
from inference.errors import InvalidStudy


def least_squares(table, *columns):
    """The estimates, the inverse of X^T X, the residuals and X, with an intercept first."""
    x = np.column_stack([np.ones(60), *columns]).astype(float)
    estimates = np.linalg.lstsq(x, table["y"], rcond=None)[0]
    return estimates, np.linalg.inv(x.T @ x), table["y"] - x @ estimates, x


def dummies(table):
    return table["x"], table["f"] == "L", table["f"] == "M"


def test_the_table_of_coefficients_and_the_residuals(analyse, regression, table):
    found = analyse(regression("x + f"), kind="estimate")
    estimates, inverse, residuals, _ = least_squares(table, *dummies(table))
    scatter = np.sqrt(residuals @ residuals / 56)
    t = estimates / scatter / np.sqrt(np.diag(inverse))
    assert found("residual_sd") == pytest.approx(scatter)
    assert [row.value for row in found.all("t")] == pytest.approx(t)
    assert [row.value for row in found.all("p")] == pytest.approx(2 * stats.t(56).sf(abs(t)))
    assert found.result.tables["residuals"]["residual"] == pytest.approx(residuals, abs=1e-7)
    assert "residuals" not in analyse(regression("x + f"), kind="estimate", residuals=False).result.tables


@pytest.mark.parametrize("cluster", [None, "g"])
def test_sandwich_errors_are_whites(cluster, analyse, regression, table):
    found = analyse(regression("x + f"), kind="estimate", errors="sandwich", cluster=cluster)
    _, inverse, residuals, x = least_squares(table, *dummies(table))
    scores = x * residuals[:, None]
    scores = scores.reshape(6, 10, 4).sum(axis=1) if cluster else scores
    errors = np.linalg.norm(scores @ inverse, axis=0)
    assert [row.value for row in found.all("error")][:4] == pytest.approx(errors, rel=1e-6)
    assert not found.all("p")
    assert found("p_asymptotic", "b[x]") == pytest.approx(2 * stats.norm.sf(abs(found("z", "b[x]"))))
    assert ("only 6" in found.row("error", "b[x]").note) == bool(cluster)


def test_toys_get_sandwich_errors_too(analyse):
    """With a sigma that is assumed three times too small, only the robust pulls have a width near 1."""
    study = {
        "data": {"x": "linspace(1, 2, 200)", "y": "planned"},
        "parameters": {"k": None},
        "model": {"y": "normal(k * x, 3)"},
        "hypotheses": {"narrow": {"model": {"y": "normal(k * x, 1)"}}},
        "outputs": {"fit": {"kind": "estimate", "errors": "sandwich", "under": "narrow"}},
    }
    found = analyse(study, kind="recovery", estimate="fit", truth={"k": 1}, toys=2000)
    assert found.near(1.0, "pull_sd")


def test_terms_are_tested_by_exact_f(analyse, regression, table):
    def f_test(kept, dropped):
        less, more = (least_squares(table, *columns)[2] for columns in (kept, [*kept, *dropped]))
        residual = 59 - len(kept) - len(dropped)
        f = (less @ less - more @ more) / len(dropped) / (more @ more / residual)
        return pytest.approx([len(dropped), f, stats.f(len(dropped), residual).sf(f)], rel=1e-6)

    x, *f = dummies(table)
    found = analyse(regression("x * f + w"), kind="terms")
    assert [row.of for row in found.all("p")] == ["w", "x:f"]
    assert [found(q, "x:f") for q in ("dof", "f", "p")] == f_test([x, *f, table["w"]], [x * f[0], x * f[1]])
    found = analyse(regression("x * f + w"), kind="terms", under={"drop": "x:f"})
    assert [row.of for row in found.all("p")] == ["x", "f", "w"]
    assert [found(q, "f") for q in ("dof", "f", "p")] == f_test([x, table["w"]], f)
    assert {row.via for row in found.rows} == {"exact"}


def test_what_an_aliased_design_does_not_determine_is_flagged(analyse, regression, table):
    study = regression("x + w + I(2 * x)")
    found = analyse(study, kind="estimate")
    assert found.row("estimate", "b[x]").status == "unidentified"
    assert "`b[I(2 * x)]` is aliased" in found.row("estimate", "b[x]").note
    assert found("estimate", "b[w]") == pytest.approx(least_squares(table, table["x"], table["w"])[0][2])
    found = analyse(study, kind="terms", via="asymptotic")
    assert [row.status for row in found.all("p")] == ["unidentified", "ok", "unidentified"]


def test_an_aliased_design_keeps_its_exact_laws(analyse, regression, table):
    """One cell of a by f is empty, so the interaction has one degree of freedom, and one column is 0."""
    a = np.where(table["f"] == "M", "p", table["a"])
    study = regression("x + a * f", data={"d": {"table": table | {"a": a}}})
    kept, cell = [*dummies(table), a == "q"], (a == "q") & (table["f"] == "L")
    less, (estimates, inverse, more, _) = least_squares(table, *kept)[2], least_squares(table, *kept, cell)
    f = (less @ less - more @ more) / (more @ more / 54)
    found = analyse(study, kind="terms")
    assert [found(q, "a:f") for q in ("dof", "f", "p")] == pytest.approx([1, f, stats.f(1, 54).sf(f)])
    found = analyse(study, kind="interval", of="b[x]")
    right = stats.t(54, estimates[1], np.sqrt(more @ more / 54 * inverse[1, 1])).interval(0.95)
    assert [found("lower"), found("upper")] == pytest.approx(right, abs=1e-5)
    assert found.row("lower").via == "exact"


def test_repeated_rows_are_scored_as_a_table(analyse):
    """The ratio of a two by three table is its G statistic, whose tail is here near chi-square's."""
    counts = np.array([[210, 150, 140], [140, 170, 220]])
    rows = {"a": np.repeat([0, 1], 3), "f": np.tile(list("LMN"), 2), "n": counts.ravel()}
    study = {
        "data": {"d": {"table": rows, "repeat": "n"}},
        "parameters": {"b": {"terms": "f"}},
        "model": {"a": "bernoulli(logistic(linear(b)))"},
    }
    right = stats.chi2_contingency(counts, lambda_="log-likelihood")
    found = analyse(study, kind="test", h0={"drop": "f"})
    assert found("statistic") == pytest.approx(right.statistic)
    assert found.near(right.pvalue, "p")


def test_offsets_written_by_hand_get_a_hint(analyse, regression):
    parameters = {"mu": None, "offset": {"index": "f"}}
    study = regression("", parameters=parameters, model={"y": "normal(mu + offset[f], 1)"})
    assert "`terms: factor(f)`" in analyse(study, kind="estimate").row("estimate", "offset[L]").note


@pytest.mark.parametrize(
    ("terms", "output", "message"),
    [
        ("1", {"kind": "terms"}, "no term to drop"),
        ("x", {"kind": "estimate", "cluster": "g"}, "without `errors: sandwich`"),
        ("x", {"kind": "estimate", "errors": "sandwich", "cluster": "gg"}, "no column `gg`"),
    ],
)
def test_refusals(terms, output, message, analyse, regression):
    with pytest.raises(InvalidStudy, match=message):
        analyse(regression(terms), **output)


def test_simulated_tables_hold_the_labels(analyse, regression, table):
    study = regression(
        "a", {"levels": {"f": ["L", "M", "H"]}}, model={"f": "ordered_logistic(linear(b), [0, sigma])"}
    )
    (drawn,) = analyse(study, kind="simulate", truth={"b": 0, "sigma": 1}).result.tables.values()
    assert drawn["a"].tolist() == table["a"].tolist()
    assert set(drawn["f"]) == {"L", "M", "H"}


def test_a_label_with_one_row_is_determined_without_a_closed_information(analyse):
    """An exponential's log scale has an error of 1 / sqrt(events) in each group."""
    t = np.random.default_rng(3).exponential(size=101)
    study = {
        "data": {"t": t, "lost": np.arange(101) < 20, "rare": np.arange(101) == 100},
        "parameters": {"b": {"terms": "rare"}},
        "model": {"t": "censored(exponential(scale=exp(linear(b))), above=lost)"},
    }
    found = analyse(study, kind="estimate")
    assert found("estimate", "b[rare]") == pytest.approx(np.log(t[100] * 80 / t[:100].sum()), abs=1e-4)
    assert [row.value for row in found.all("error")] == pytest.approx(np.sqrt([1 / 80, 1 + 1 / 80]), rel=1e-4)


def test_adjust_takes_each_term_as_a_test(regression, table):
    outputs = {
        "anova": {"kind": "terms"},
        "slope": {"kind": "test", "h0": {"drop": "x"}},
        "family": {"kind": "adjust", "tests": ["anova", "slope"], "method": "benjamini_hochberg"},
    }
    rows = inference.load(regression("x + w", outputs=outputs)).compute("family").summary
    estimates, inverse, residuals, _ = least_squares(table, table["x"], table["w"])
    p = 2 * stats.t(57).sf(abs(estimates) / np.sqrt(np.diag(inverse) * (residuals @ residuals) / 57))
    rows = rows[rows.quantity == "p_adjusted"]
    assert list(rows.of) == ["anova[x]", "anova[w]", "slope"]
    assert list(rows.value) == pytest.approx(stats.false_discovery_control(p[[1, 2, 1]]))
