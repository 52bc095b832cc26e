"""Predictions, against Student's t and against repeated experiments."""

import numpy as np
import pytest
from scipy import stats

from inference.errors import InvalidStudy
from inference.formula.parser import parse
from inference.formula.scope import Scope
from inference.model.new_rows import TARGET, new_rows
from inference.model.predictive import Predictive, own_moments

ENDS = ("lower", "upper", "prediction_lower", "prediction_upper")


def students_limits(x, y, new, level=0.95):
    """The mean of a new row, then the limits for that mean and for an observation."""
    estimates, (squares,), *_ = np.linalg.lstsq(x, y, rcond=None)
    dof, leverage = len(y) - x.shape[1], new @ np.linalg.solve(x.T @ x, new)
    widths = stats.t(dof).isf((1 - level) / 2) * np.sqrt(squares / dof * np.array([leverage, 1 + leverage]))
    return new @ estimates + np.r_[0, np.outer(widths, [-1, 1]).ravel()]


def line(table):
    return np.c_[np.ones(60), table["x"]]


def test_a_linear_model_has_exact_limits(analyse, regression, table):
    """`mean(x)` stays that of the data, and a label gives its contrast."""
    found = analyse(regression("I(x - mean(x)) + a"), kind="predict", at={"x": [1, 5], "a": "q"}, level=0.9)
    right = students_limits(np.c_[line(table), table["a"] == "q"], table["y"], np.array([1, 5, 1]), 0.9)
    at = {"x": 5, "a": "q"}
    assert [found(quantity, "y", at=at) for quantity in ("mean", *ENDS)] == pytest.approx(right)
    assert {(row.via, row.status) for row in found.rows} == {("exact", "ok")}


def test_correlated_rows_of_unknown_scale_have_students_limits_for_the_mean(analyse, table):
    cov = 0.6 ** np.abs(np.arange(60) - np.arange(60)[:, None])
    study = {
        "data": {"x": table["x"], "y": table["y"], "cov": cov},
        "parameters": {"b": {"terms": "x"}, "sigma": {"min": 0}},
        "model": {"y": "mvnormal(linear(b), sigma^2 * cov)"},
    }
    whiten = np.linalg.inv(np.linalg.cholesky(cov))
    right = students_limits(whiten @ line(table), whiten @ table["y"], np.array([1, 2]))
    found = analyse(study, kind="predict", at={"x": 2})
    assert [row.value for row in found.rows] == pytest.approx(right[:3], abs=1e-6)
    assert {(row.via, row.status) for row in found.rows} == {("exact", "ok")}
    found = analyse(study, kind="predict", at={"x": 2}, toys=5000)
    assert found.near(right[2], "upper", most_error=0.03 * (right[2] - right[1]))


def test_a_known_group_that_is_well_measured_has_the_limits_of_its_own_mean(analyse):
    rng = np.random.default_rng(3)
    y = 30 * rng.normal(size=(8, 1)) + rng.normal(size=(8, 3))
    study = "parameters: {b: {terms: (1 | g)}, s: {min: 0}}\nmodel: {y: 'normal(linear(b), s)'}"
    found = analyse(study, {"g": np.arange(8).repeat(3), "y": y.ravel()}, kind="predict", at={"g": 2})
    right = students_limits(np.eye(8).repeat(3, axis=0), y.ravel(), np.eye(8)[2])
    assert all(found.near(value, end, most_error=0.06) for end, value in zip(ENDS, right[1:], strict=True))


def test_calibration_finds_the_exact_limits_of_a_lognormal(analyse, table):
    """With 7 rows they are far wider than those of the fitted distribution."""
    x, y = table["x"][:7], table["y"][:7]
    study = {
        "data": {"x": x, "y": np.exp(y)},
        "parameters": {"b": {"terms": "x"}, "sigma": {"min": 0}},
        "model": {"y": "lognormal(linear(b), sigma)"},
    }
    found = analyse(study, kind="predict", at={"x": 2}, level=0.9, toys=20000)
    right = np.exp(students_limits(line(table)[:7], y, np.array([1, 2]), 0.9))
    for end, value in zip(ENDS[2:], right[3:], strict=True):
        assert found.near(value, end, most_error=0.05 * value)


def test_limits_for_counts_hold_their_level(analyse):
    """Far from the data, where the fitted distribution's own 90% limits would hold about half."""
    rng, x = np.random.default_rng(5), np.linspace(0, 1, 8)
    study = {"parameters": {"b": {"terms": "x"}}, "model": {"y": "poisson(exp(linear(b)))"}}
    truth, held = stats.poisson(np.exp(3 + 0.5 * 2)), []
    for seed in range(40):
        data = {"x": x, "y": rng.poisson(np.exp(3 + 0.5 * x))}
        found = analyse({**study, "seed": seed}, data, kind="predict", at={"x": 2}, level=0.9, toys=256)
        held.append(truth.cdf(found("prediction_upper")) - truth.cdf(found("prediction_lower") - 1))
    assert abs(np.mean(held) - 0.9) < 3 * stats.sem(held) < 0.1


def test_the_posterior_with_reference_priors_gives_students_limits(analyse, regression, table):
    study = regression("x", priors={"b": "flat", "sigma": "log_uniform"})
    found = analyse(study, kind="predict", at={"x": 4}, **{"from": "posterior"})
    right = students_limits(line(table), table["y"], np.array([1, 4]))
    for quantity, value in zip(("mean", *ENDS), right, strict=True):
        assert found.near(value, quantity, most_error=0.04)


def test_labels_are_predicted_by_their_probabilities(analyse, regression, table):
    lines = {"f": "ordered_logistic(linear(b), [0, sigma])"}
    study = regression("1", {"levels": {"f": ["L", "M", "H"]}}, model=lines)
    found = analyse(study, kind="predict", toys=200)
    assert [row.at for row in found.all("mean")] == [{"f": label} for label in "LMH"]
    assert [row.value for row in found.all("mean")] == pytest.approx([1 / 3] * 3, abs=1e-5)
    assert 0.15 < found("lower", at={"f": "M"}) < 0.28
    assert not found.all("prediction_lower")


def test_a_group_that_is_left_out_is_new(regression, model_of):
    model = model_of(regression("x + (x | g) + (1 | g:h)"))
    theta = np.arange(model.layout.size) / 100
    new, partly, known = (
        new_rows(model, "y", {"x": [2], **at}) for at in ({}, {"g": ["B"]}, {"g": ["B"], "h": [2]})
    )
    assert [len(rows.inputs) for rows in (new, partly, known)] == [3, 1, 0]
    assert [rows.reads_latent for rows in (new, partly, known)] == [False, True, True]
    names = ["b[Intercept]", "b[x]", "b[Intercept|g=B]", "b[x|g=B]", "b[Intercept|g:h=B:2]"]
    effects = model.values_of(model.quantities(names)).vector(np, theta, model.data)
    assert known.formulas.evaluate(np, theta, model.data)[TARGET].mean() == pytest.approx(
        effects @ [1, 2, 1, 2, 1]
    )


def test_groups_and_derived_data_written_by_hand(model_of, regression, table):
    study = regression(
        "",
        parameters={"k": None, "tau": {"min": 0}, "u": {"index": "g"}, "shift": {"index": "h"}},
        model={"u": "normal(0, tau)", "y": "normal(k * z + u[g] + shift[h], 1)"},
    )
    study["data"]["z"] = "(x - mean(x)) / sd(x)"
    model = model_of(study)
    theta = np.arange(model.layout.size) + 1.0
    rows = new_rows(model, "y", {"x": [3], "g": ["C"], "h": [2]})
    z = (3 - table["x"].mean()) / table["x"].std(ddof=1)
    assert rows.formulas.evaluate(np, theta, model.data)[TARGET].mean() == pytest.approx(z + 7 + 4)
    assert len(new_rows(model, "y", {"z": [0], "h": [1]}).inputs) == 1


@pytest.mark.parametrize(
    ("terms", "keys", "message"),
    [
        ("x + a", {"at": {"x": 1}}, "needs values of `a`"),
        ("x", {"at": {"x": 1, "w": 2}}, "does not read `w`"),
        ("a", {"at": {"a": "r"}}, "No row of `a` is `r`"),
        ("x", {"at": {"x": "high"}}, "holds numbers"),
        ("cumsum(x)", {"at": {"x": 1}}, "mixes the rows"),
        ("x", {"of": "sigma"}, "no line in `model`"),
        ("x", {"at": {"x": 1}, "from": "posterior"}, "needs a prior"),
    ],
)
def test_refusals(terms, keys, message, analyse, regression):
    with pytest.raises(InvalidStudy, match=message):
        analyse(regression(terms), kind="predict", **keys)


def test_the_predictor_itself_has_a_mean_alone(analyse, regression, table):
    found = analyse(regression("x"), kind="predict", of="linear(b)", at={"x": [1, 5]})
    right = students_limits(line(table), table["y"], np.array([1, 5]))
    assert [row.value for row in found.rows if row.at == {"x": 5}] == pytest.approx(right[:3])


def test_a_cell_with_no_rows_has_no_prediction(analyse, regression):
    study = regression("a * f", {"where": 'a == "p" or f != "M"'})
    found = analyse(study, kind="predict", at={"a": "q", "f": ["L", "M"]}, toys=100)
    assert [row.status for row in found.all("mean")] == ["ok", "unidentified"]


HINGE = {
    "data": {"x": list(range(10)), "y": [1.3, 2.8, 3.3, 2.7, 5.9, 6.4, 6.5, 8.6, 9.4, 10.3]},
    "parameters": {"a": None, "b": None, "c": {"start": 100}, "s": {"min": 0}},
    "define": {"beyond": "a + 20 * b + 8 * c", "within": "a + 5 * b + 0 * c"},
    "model": {"y": "normal(a + b * x + c * max(x - 12, 0), s)"},
}


@pytest.mark.parametrize("keys", [{}, {"toys": 200}])
def test_a_parameter_that_no_row_touches_leaves_open_the_predictions_that_it_does(analyse, keys):
    found = analyse(HINGE, kind="predict", at={"x": [5, 20]}, **keys)
    right = np.polyval(np.polyfit(*HINGE["data"].values(), 1), 5)
    assert found("mean", at={"x": 5}) == pytest.approx(right)
    assert {(row.value, row.status) for row in found.rows if row.at == {"x": 20}} == {(None, "unidentified")}


def test_it_leaves_open_the_definitions_that_move_with_it(analyse):
    truth = {"a": 1, "b": 1, "c": 1, "s": 1}
    for quantity, keys in (("estimate", {"kind": "estimate"}), ("error", {"kind": "fisher", "truth": truth})):
        found = analyse(HINGE, of=["within", "beyond"], **keys)
        assert [row.status for row in found.all(quantity)] == ["ok", "unidentified"]
    assert {row.status for row in analyse(HINGE, kind="interval", of="within").rows} == {"ok"}
    with pytest.raises(InvalidStudy, match="`beyond` moves with `c`"):
        analyse(HINGE, kind="interval", of="beyond")


def test_such_a_definition_has_no_bias_or_spread_to_recover(analyse):
    study, truth = HINGE | {"outputs": {"fit": {"kind": "estimate"}}}, {"a": 1, "b": 1, "c": 1, "s": 1}
    found = analyse(study, kind="recovery", estimate="fit", of=["within", "beyond", "c"], truth=truth)
    assert {(row.value, row.status) for row in found.rows if row.of != "within"} == {(None, "unidentified")}
    x = np.array(HINGE["data"]["x"])
    right = np.sqrt(1 / len(x) + (5 - x.mean()) ** 2 / np.sum((x - x.mean()) ** 2))
    assert found("sd", of="within") == pytest.approx(right, rel=0.05)


@pytest.mark.parametrize(
    ("other", "variance"), [("u[away]", 2 * 9 + 1), ("u[host]", 1), ("w[away]", 5 * 9 + 1)]
)
def test_each_index_has_its_own_new_group(other, variance, model_of):
    games = {"home": list("ABC"), "away": list("BCA"), "y": [1, 2, 4]}
    study = {
        "data": {"d": {"table": games}, "host": "home"},
        "parameters": {"mu": None, "u": {"index": "home"}},
        "define": {"w": "2 * u"} if "w[" in other else {},
        "model": {"u": "normal(0, 3)", "y": f"normal(mu + u[home] - {other}, 1)"},
        "outputs": {"fit": {"kind": "estimate"}},
    }
    model = model_of(study)
    new = Predictive(new_rows(model, "y", {}))
    assert new.moments(model.example[None], 256)[1].item() == pytest.approx(variance)
    # A posterior's predictions are these draws.
    draws = new.draws(np.tile(model.example, (4096, 1)), np.random.default_rng(0))
    assert draws.var() == pytest.approx(variance, rel=0.1)


@pytest.mark.parametrize(
    ("name", "line"),
    [("w", "censored(normal(linear(b), sigma), low=1)"), ("f", "ordered_logistic(linear(b), [0, sigma])")],
)
def test_a_line_under_define_predicts_the_same(name, line, regression, model_of):
    keys, found = {"levels": {"f": ["L", "M", "H"]}}, []
    for sections in ({"model": {name: line}}, {"model": {name: "own"}, "define": {"own": line}}):
        model = model_of(regression("x", keys, **sections))
        found.append(Predictive(new_rows(model, name, {"x": [0]})).moments(model.example[None], 64))
    assert found[1] == pytest.approx(found[0])


def test_wide_counts_without_a_closed_mean_have_a_slope():
    rates = np.array([[1000, 1000.001]])
    wide = Scope(np, {"rate": rates}).evaluate(parse("truncated(poisson(rate), low=1)"))
    means = own_moments(wide, rates.shape, 8, is_rough=True)[0]
    assert np.diff(means).item() == pytest.approx(0.001, rel=0.02)


def test_the_mean_of_truncated_counts_has_an_interval(analyse):
    counts = np.repeat([1, 2, 3, 4, 5], [30, 30, 20, 12, 8])
    study = {
        "data": {"k": counts},
        "parameters": {"rate": {"min": 0}},
        "model": {"k": "truncated(poisson(rate), low=1)"},
    }
    found, rate = (
        analyse(study, kind="predict", toys=2000),
        analyse(study, kind="estimate")("estimate", "rate"),
    )
    mean = counts.mean()
    error = np.sqrt(mean * (1 + rate - mean) / len(counts))
    assert found("mean") == pytest.approx(mean, abs=1e-3)
    assert [found("lower"), found("upper")] == pytest.approx(
        [mean - 1.96 * error, mean + 1.96 * error], abs=error / 2
    )


def test_an_arm_of_zeros_leaves_the_others_their_intervals(analyse):
    study = {
        "data": {"d": {"table": {"arm": list("ppppppqqq"), "k": [2, 6, 4, 1, 0, 3, 0, 0, 0]}}},
        "parameters": {"b": {"terms": "arm"}},
        "model": {"k": "poisson(exp(linear(b)))"},
    }
    found = analyse(study, kind="predict", at={"arm": ["p", "q"]})
    limits = [found(end, "k", at={"arm": "p"}) for end in ENDS[:2]]
    assert limits == pytest.approx(16 / 6 * np.exp([-1.96 / 4, 1.96 / 4]), rel=0.03)
    assert found.row("upper", "k", at={"arm": "q"}).status == "unidentified"


def test_a_variance_that_some_toys_lack_does_not_widen_the_limits(analyse):
    """The plug-in limits are 0.30 and 4.4, which 40 rows widen only a little."""
    law, study = stats.invgamma(2.6, scale=2), {"parameters": {"k": {"min": 0}}}
    study["model"] = {"y": "inverse_gamma(k, 2)"}
    found = analyse(study, {"y": law.ppf((np.arange(40) + 0.5) / 40)}, kind="predict", toys=4000)
    assert [found(end) for end in ENDS[2:]] == pytest.approx(law.ppf([0.025, 0.975]), rel=0.25)


@pytest.mark.parametrize("line", ["gev(0, 1, a)", "truncated(gev(0, 1, a), low=-9)"])
@np.errstate(all="ignore")
def test_whether_there_is_a_mean_depends_on_the_fit(model_of, line):
    study = {"data": {"y": [0, 1]}, "parameters": {"a": None}, "model": {"y": line}}
    new = Predictive(new_rows(model_of({**study, "outputs": {"fit": {"kind": "estimate"}}}), "y", {}))
    thetas = np.array([[-0.3], [1.2]])
    means = np.where([new.has_mean(theta) for theta in thetas], new.moments(thetas, 4096)[0], np.inf)
    assert means.ravel() == pytest.approx([stats.genextreme.mean(0.3), np.inf], rel=1e-4)
