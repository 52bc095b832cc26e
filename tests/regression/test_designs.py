"""What `terms` stands for: columns, names, group effects and hypotheses. Nothing here is compiled."""

import numpy as np
import pytest
from scipy import stats

from inference.errors import InvalidStudy
from inference.model.linear import design_matrix
from inference.model.prior_draws import draw_prior
from inference.model.priors import build_prior
from inference.outputs.load import load_points, load_study
from inference.pipeline.description import describe
from inference.pipeline.keys import Keys


def means(model):
    return lambda theta: np.broadcast_to(model.evaluated(theta)[-1].distribution.mean(), 60)


def columns(model, name="b", theta=None):
    origin = np.zeros(model.layout.size) if theta is None else theta
    return design_matrix(means(model), origin, model.layout.positions[name])


@pytest.mark.parametrize(
    "terms",
    [
        "x + a",
        "a * f",
        "0 + f + a",
        "f * x - 1",
        "a + x:f",
        "f / x",
        "a / f",
        "0 + a:f",
        "(x + w + a)^2",
        "a * f * x - a:f:x",
        "a * f * x * w",
    ],
)
def test_columns_are_formulaics(terms, table, regression, model_of):
    formulaic, pandas = pytest.importorskip("formulaic"), pytest.importorskip("pandas")
    theirs = formulaic.model_matrix(terms, pandas.DataFrame(table))
    model = model_of(regression(terms))
    ours = dict(zip(model.layout.labels["b"], columns(model).T, strict=True))
    names = [name.replace("[T.", "=").replace("[", "=").replace("]", "") for name in theirs.columns]
    assert sorted(ours) == sorted(names)
    np.testing.assert_allclose([ours[name] for name in names], theirs.to_numpy(float).T, atol=1e-14)


@pytest.mark.parametrize(
    ("terms", "labels"),
    [
        ("f * a", "Intercept f=M f=H a=q f=M:a=q f=H:a=q"),
        ("x:a + w", "Intercept w x:a=p x:a=q"),
        ("factor(n) + log(w)", "Intercept n=10 log(w)"),
        ("a:factor(n)", "Intercept a=p:n=2 a=q:n=2 a=p:n=10"),
        (1, "Intercept"),
    ],
)
def test_names_and_order_are_rs(terms, labels, regression, model_of):
    model = model_of(regression(terms, {"levels": {"f": ["L", "M", "H"]}}))
    assert model.layout.labels["b"] == tuple(labels.split())


def test_formulas_awkward_headers_and_awkward_labels(table, regression, model_of):
    odd = np.where(table["a"] == "p", 'it\'s "so"', "z \u2212 1]")
    keys = {"table": {"body mass": table["w"], "kind": odd, "x": table["x"], "y": table["y"]}}
    study = regression("`body mass` + I(x/100) + I(`body mass` > 1.5):x + kind", keys)
    model = model_of({**study, "define": {"twice": '2 * b["I(x / 100)"]'}})
    expected = [np.ones(60), table["w"], table["x"] / 100, table["a"] == "q", (table["w"] > 1.5) * table["x"]]
    np.testing.assert_allclose(columns(model).T, expected)
    assert model.quantities(["b[kind=z \u2212 1]]"])[0].element == 3
    assert model.values_of(model.quantities(["twice"])).vector(np, np.arange(6.0), model.data) == [4]


def test_group_effects_have_the_reported_covariance(table, regression, model_of):
    """Whatever the partial correlations are, the reported ones are those of the effects."""
    model = model_of(regression("1 + (x + w + a | g) + (1 | g:h) + (x || n)"))
    rng, places = np.random.default_rng(1), model.layout.positions
    for ends in (False, True):
        theta = np.zeros(model.layout.size)
        theta[places["b.sd"]] = sd = rng.uniform(0.5, 2, 7)
        theta[places["b.cor"]] = rng.uniform(-1, 1, 3)
        theta[places["b.partial"]] = [1, -1, 0.3] if ends else rng.uniform(-1, 1, 3)
        reported = model.quantities(["b.cor"])
        matrix = np.eye(4)
        matrix[np.triu_indices(4, 1)] = model.values_of(reported).vector(np, theta, model.data)
        matrix = matrix + matrix.T - np.eye(4)
        assert np.linalg.eigvalsh(matrix).min() > -1e-12
        z = design_matrix(means(model), theta, np.arange(model.layout.ordinary, model.layout.size))
        same = {name: np.equal.outer(table[name], table[name]) for name in "ghn"}
        slopes = np.c_[np.ones(60), table["x"], table["w"], table["a"] == "q"] * sd[:4]
        expected = same["g"] * (slopes @ matrix @ slopes.T + same["h"] * sd[4] ** 2)
        expected += same["n"] * (sd[5] ** 2 + sd[6] ** 2 * np.outer(table["x"], table["x"]))
        np.testing.assert_allclose(z @ z.T, expected, atol=1e-6)
    assert reported[3].name == "b.cor[x~w|g]"
    assert [q.name for q in model.quantities() if "~" in q.name] == [q.name for q in reported]


def test_names_of_nested_groups_and_their_effects(regression, model_of):
    model = model_of(regression("0 + (1 | g/h)"))
    assert [q.name for q in model.quantities()] == ["sigma", "b.sd[Intercept|g]", "b.sd[Intercept|g:h]"]
    (effect,) = model.quantities(["b[Intercept|g:h=B:2]"])
    assert len(model.quantities(["b[Intercept|g]"])) == 6
    theta = np.r_[1, 0, 2, np.zeros(6), np.arange(12.0)]
    assert model.values_of([effect]).vector(np, theta, model.data) == [6] == means(model)(theta)[15]


@pytest.mark.parametrize(
    ("drop", "held"),
    [
        ("f:a", "b[a=q:f=L] b[a=q:f=M]"),
        (["x", 1], "b[Intercept] b[x]"),
        ("(0 + x | g)", "b.sd[x|g] b.cor[Intercept~x|g]"),
        ("(x | g)", "b.sd[Intercept|g] b.sd[x|g] b.cor[Intercept~x|g]"),
    ],
)
def test_drop_holds_a_terms_elements_at_zero(drop, held, regression, model_of):
    outputs = {"fit": {"kind": "estimate", "under": {"drop": drop}}}
    study = regression("x + a * f + (x | g)", outputs=outputs, hypotheses={"less": {"drop": drop}})
    for under in ("less", load_study(study).outputs["fit"].under[0]):
        model = model_of(study, under)
        assert np.array(model.layout.names)[(model.lower == 0) & (model.upper == 0)].tolist() == held.split()


@pytest.mark.parametrize(
    ("terms", "sections", "message"),
    [
        ("y ~ x", {}, "right-hand side alone"),
        ("x + x^2", {}, r"I\(x\^2\)"),
        ("x + 1 | g", {}, "in brackets"),
        ("x + ww", {}, "`ww` is not defined.\n.*Did you mean `w`"),
        ("log(x)", {}, r"`log\(x\)` is not finite at `d`, row"),
        ("(1 | g) + (x | g)", {}, r"`Intercept\|g` twice"),
        ("x + __import__('os')", {}, "not a function"),
        ("x + y", {}, "depends on `y` itself"),
        ("x", {"model": {"y": "normal(0, sigma)"}}, r"`linear\(b\)`"),
        ("x + a", {"hypotheses": {"h": {"drop": "f"}}}, "no term `f`"),
        ("x + a", {"hypotheses": {"h": {"b[a=p]": 0}}}, r"Did you mean `b\[a=q\]`"),
        ("(1 | g)", {"hypotheses": {"h": {"b[Intercept|g=A]": 0}}}, "follows from other parameters"),
        ("x", {"priors": {"b[w]": "flat"}}, "no element `w`"),
        ("f", {"keys": {"levels": {"f": ["L", "M", "h"]}}}, "`H` is not among the `levels`"),
        ("f", {"keys": {"repeat": "w"}}, "whole number of rows"),
        ("k", {"keys": {"table": {"k": ["a", "A.", "b"], "y": [1, 2, 3]}}}, "similar_labels"),
        ("k", {"keys": {"table": {"k": ["a", None, "b"], "y": [1, 2, 3]}}}, "missing: drop"),
        ("k", {"keys": {"table": {"k": ["a", "NA", "b"], "y": [1, 2, 3]}}}, "missing_labels: drop"),
        ("x", {"model": {"h": "ordered_logistic(linear(b), [sigma])"}}, r"levels: \{h: \[1, 2\]\}"),
        ("(I(x + 1e5) | g)", {}, "Centre it"),
        ("x", {"model": {"f": "ordered_logistic(linear(b), [0, sigma])"}}, "`levels`"),
    ],
)
def test_refusals_name_their_cause(terms, sections, message, regression, model_of):
    with pytest.raises(InvalidStudy, match=message) as refusal:
        model_of(regression(terms, **sections))
    assert "codes" not in str(refusal.value)


def test_aliased_columns_are_named(regression):
    (note,) = load_study(regression("x + w + a + I(2 * x - w)")).data.notes
    assert "`b[I(2 * x - w)]` is aliased: it is a combination of those of `b[x]`, `b[w]`." in note
    assert not load_study(regression("I(x + 1e7) + a * f")).data.notes


def test_rows_with_a_missing_label_or_a_count(regression, model_of):
    rows = {"k": ["a", None, "b", "B", "c"], "y": [1, 2, 3, 4, 5], "count": [2, 1, 1, 2, 0]}
    keys = {"table": rows, "missing": "drop", "similar_labels": "merge", "repeat": "count"}
    model = model_of(regression("k", keys))
    assert model.layout.labels["b"] == ("Intercept", "k=b")
    assert model.data["d.y"].tolist() == [1, 1, 3, 4, 4]


def test_labels_as_an_outcome(table, regression, model_of):
    lines = {"f": "ordered_logistic(linear(b), [0, sigma])", "y": 'normal(f == "M", 1)'}
    model = model_of(regression("x", {"levels": {"f": ["L", "M", "H"]}}, model=lines))
    assert model.data["d.f"].tolist() == ["LMH".index(label) for label in table["f"]]
    np.testing.assert_array_equal(means(model)(model.example), table["f"] == "M")
    model = model_of(regression("x", model={"a": "categorical(stack(sigma, exp(linear(b))))"}))
    assert model.data["d.a"].tolist() == (table["a"] == "q").tolist()


def test_a_predictor_that_is_observed_follows_the_toys(regression, model_of):
    lines = {"h": "binomial(2, 0.5)", "x": "normal(0, 1)", "y": "normal(linear(b), sigma)"}
    model = model_of(regression("0 + x + factor(h)", model=lines))
    toy = {**model.data, "d.x": np.full(60, 3.0), "d.h": np.full(60, 2.0)}
    assert set(model.evaluated(np.array([1.0, 10, 100, 1]), toy)[-1].distribution.mean()) == {103}


def test_the_report_shows_terms_as_they_were_written(regression):
    shown = describe(load_study(regression("f + (x | g)")))
    assert list(shown["parameters"]) == ["b", "sigma", "b.sd", "b.cor"]
    assert (list(shown["model"]), shown["define"]) == (["y"], {})
    assert set(shown["data"]) == {"d.y", "d.f", "d.x", "d.g"}


def test_results_are_computed_again_for_another_reference_or_other_labels(regression, table):
    renamed = {"table": {**table, "f": np.char.add(table["f"], "x")}}
    tables = ({}, {"levels": {"f": ["L", "M", "H"]}}, renamed, {"repeat": "h"})
    keys = {Keys("").task(load_study(regression("f", each)), "fit", {}).key for each in tables}
    assert len(keys) == 4


def test_each_group_of_a_sweep_has_its_own_design(regression):
    rows = {"site": list("AAABBB"), "k": list("uvwuww"), "y": [1, 2, 3, 4, 5, 6]}
    points = load_points(regression("k", {"table": rows}, sweep={"each": "d.site"}))
    labels = [study.predictors["b"].labels["b"] for _, study, _ in points]
    assert labels == [("Intercept", "k=v", "k=w"), ("Intercept", "k=w")]


@pytest.mark.parametrize(
    ("own", "log_density"),
    [
        ("normal(3, 10)", stats.norm(3, 10).logpdf),
        ("student_t(3, 0, 5)", stats.t(3, 0, 5).logpdf),
        ("flat", lambda x: 0),
    ],
)
def test_a_prior_on_one_coefficient(own, log_density, regression, model_of):
    priors = {"b": "normal(0, 2)", "b[Intercept]": own, "sigma": "flat"}
    prior = build_prior(model_of(regression("x + w", priors=priors)))
    expected = log_density(200.0) + stats.norm(0, 2).logpdf([1, -3]).sum()
    assert prior.log_density(np, np.array([200.0, 1, -3, 1])) == pytest.approx(expected)
    assert ("b" in prior.names(prior.improper)) == (own == "flat")


def test_lkj_gives_every_correlation_the_same_known_marginal(regression, model_of):
    """Each of d correlations is a beta with shape eta - 1 + d / 2 (Lewandowski et al. 2009)."""
    priors = {"b": "normal(0, 1)", "b.sd": "half_normal(1)", "b.cor": "lkj(2)", "sigma": "half_normal(1)"}
    model = model_of(regression("1 + (x + w + a | g)", priors=priors))
    drawn = ["b.cor", "b.partial"]
    thetas = draw_prior(build_prior(model), np.random.default_rng(2), 1500, drawn, model.example)
    values = model.values_of(model.quantities(["b.cor"]))
    for correlations in np.transpose([values.vector(np, theta, model.data) for theta in thetas]):
        assert stats.kstest(correlations, stats.beta(3, 3, -1, 2).cdf).pvalue > 0.001


@pytest.mark.parametrize(
    ("terms", "drop", "held"),
    [
        ("n + factor(n)", "factor(n)", "b[n=10]"),
        ("n + factor(n)", "n", "b[n]"),
        ("factor(n)", "n", "b[n=10]"),
    ],
)
def test_a_column_and_its_factor_are_different_terms(terms, drop, held, regression, model_of):
    model = model_of(regression(terms, hypotheses={"less": {"drop": drop}}), "less")
    assert [name for name, free in zip(model.layout.names, model.free, strict=True) if not free] == [held]


@pytest.mark.parametrize("levels", [[1, 2, 3], [3, 0.1, 20]])
@pytest.mark.parametrize("mean", ["lik", "lik == 3", "top", "linear(b)", "v[lik]"])
def test_other_formulas_read_the_numbers_of_an_outcome_with_levels(levels, mean, model_of):
    lik = np.array(levels)[[2, 0, 1, 1]]
    vector = {"linear(b)": {"b": {"terms": "0 + lik"}}, "v[lik]": {"v": {"index": "lik"}}}.get(mean, {})
    study = {
        "data": {
            "d": {"table": {"lik": lik, "y": [1, 2, 3, 4]}, "levels": {"lik": levels}},
            "top": "lik == 3",
        },
        "parameters": {**vector, "c": None},
        "model": {"lik": "ordered_logistic(c, [0, 1])", "y": f"normal({mean}, 1)"},
        "outputs": {"fit": {"kind": "estimate"}},
    }
    model = model_of(study)
    theta = np.array([*levels, 0.0] if vector else [0.0])
    line = next(line for line in model.evaluated(theta) if line.name == "d.y")
    assert line.distribution.mu.tolist() == (lik == 3 if mean in ("lik == 3", "top") else lik).tolist()
    assert model.data["d.lik"].tolist() == [2, 0, 1, 1]
