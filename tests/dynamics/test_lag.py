"""`lag`, against loops written by hand and the closed forms of autoregressions."""

import numpy as np
import pytest
import yaml
from scipy import signal, stats

from inference.errors import InvalidStudy
from inference.model.build import build_model
from inference.model.prior_draws import draw_prior
from inference.model.priors import build_prior
from inference.model.simulate import Simulator
from inference.outputs.load import load_study

AR = """
parameters: {mu: , phi: {min: -1, max: 1}, sigma: {min: 0}}
model:
  y: normal(mu + phi * (lag(y, mu) - mu), where(arange(len(y)) == 0, sigma / sqrt(1 - phi^2), sigma))
"""
GARCH = """
parameters: {w: {min: 0}, a: {min: 0}, b: {min: 0, max: 1}}
define: {h: "w + a * lag(y^2, 1, by=g) + b * lag(h, 1, by=g)"}
model: {y: "student_t(6, 0, sqrt(h))"}
"""


def model_of(text, **data):
    return build_model(
        load_study(yaml.safe_load(text) | {"data": data, "outputs": {"fit": {"kind": "estimate"}}})
    )


def toys_of(model, theta, count):
    return Simulator(model, np.array(theta, float)).draw(np.random.default_rng(1), count)


def garch_variances(y, g, w, a, b):
    last, found = {}, []
    for value, label in zip(y, g, strict=True):
        square, h = last.get(label, (1, 1))
        found.append(w + a * square + b * h)
        last[label] = value**2, found[-1]
    return np.array(found)


def test_an_autoregression_has_the_likelihood_and_toys_of_its_covariance():
    y, (mu, phi, sigma) = np.random.default_rng(0).normal(size=6), (0.5, 0.7, 1.3)
    covariance = sigma**2 / (1 - phi**2) * phi ** np.abs(np.subtract.outer(*[np.arange(6)] * 2))
    model = model_of(AR, y=y)
    right = stats.multivariate_normal(np.full(6, mu), covariance).logpdf(y)
    assert model.log_likelihood(np.array([mu, phi, sigma])) == pytest.approx(right, rel=1e-12)
    toys = toys_of(model, [mu, phi, sigma], 100_000)["y"]
    assert toys.mean(axis=0) == pytest.approx(mu, abs=0.025)
    assert np.cov(toys.T) == pytest.approx(covariance, abs=0.06)


@pytest.mark.parametrize("rows", [40, 900])
def test_a_definition_reads_itself_within_interleaved_labels(rows):
    rng = np.random.default_rng(rows)
    y, g, theta = rng.normal(size=rows), rng.choice(["b", "a", "c"], rows), np.array([0.2, 0.15, 0.6])
    model = model_of(GARCH, y=y, g=list(map(str, g)))
    right = stats.t.logpdf(y, 6, 0, np.sqrt(garch_variances(y, g, *theta))).sum()
    assert model.log_likelihood(theta) == pytest.approx(right, rel=1e-12)
    toys = toys_of(model, theta, 20_000 // rows)["y"]
    innovations = np.concatenate([toy / np.sqrt(garch_variances(toy, g, *theta)) for toy in toys])
    assert stats.kstest(innovations, stats.t(6).cdf).pvalue > 1e-3


def test_counts_that_drive_each_other_are_drawn_row_by_row():
    study = """
    parameters: {c: {min: 0}}
    model: {x: "poisson(1 + c * lag(y, 4))", y: "poisson(2 + 0.5 * x + 0.1 * lag(y, 0))"}
    """
    toys = toys_of(model_of(study, x={"planned": 5}, y={"planned": 5}), [0.8], 100_000)
    means, y, own = [], 4, 0
    for _ in range(5):
        x = 1 + 0.8 * y
        y = own = 2 + 0.5 * x + 0.1 * own
        means.append((x, y))
    assert np.c_[toys["x"].mean(axis=0), toys["y"].mean(axis=0)] == pytest.approx(np.array(means), abs=0.04)


def test_a_moving_average_is_fitted_by_its_conditional_sum_of_squares(analyse):
    y = signal.lfilter([1, 0.5], [1], np.random.default_rng(2).normal(size=300))
    study = {
        "parameters": {"theta": {"min": -1, "max": 1}},
        "define": {"nu": "theta * lag(e, 0)", "e": "y - nu"},
        "model": {"y": "normal(nu, 1)"},
    }
    grid = np.linspace(0.2, 0.8, 6001)
    right = grid[np.argmin([np.sum(signal.lfilter([1], [1, t], y) ** 2) for t in grid])]
    assert analyse(study, {"y": y}, kind="estimate")("estimate", "theta") == pytest.approx(right, abs=1e-4)


def test_a_recursion_without_a_column_takes_the_rows_of_its_line():
    study = "{parameters: {r: }, define: {N: 'lag(r * N, 3)'}, model: {n: poisson(N)}}"
    n = np.array([2.0, 7, 11, 25])
    right = stats.poisson.logpmf(n, 3 * 2.0 ** np.arange(4)).sum()
    assert model_of(study, n=n).log_likelihood(np.array([2.0])) == pytest.approx(right, rel=1e-12)


def test_a_latent_random_walk_is_integrated_out(analyse):
    y = np.array([0.3, 1.1, 2.4, 1.9, 3.5, 5.2])
    study = """
    parameters: {tau: {fixed: 0.9}, mu: , u: {size: 6}}
    model: {u: "normal(lag(u, 0), tau)", y: "normal(mu + u, 0.5)"}
    """
    inverse = np.linalg.inv(0.81 * (1 + np.minimum.outer(*[np.arange(6)] * 2)) + 0.25 * np.eye(6))
    found = analyse(study, {"y": y}, kind="estimate")
    assert found("estimate", "mu") == pytest.approx((inverse @ y).sum() / inverse.sum(), rel=1e-6)
    assert found("error", "mu") == pytest.approx(inverse.sum() ** -0.5, rel=1e-5)


def test_a_latent_random_walk_has_its_posterior_and_its_prior_draws(analyse):
    y, steps = np.array([0.3, 1.1, 2.4, 1.9, 3.5, 5.2]), 1 + np.minimum.outer(*[np.arange(6)] * 2)
    study = """
    parameters: {tau: {min: 0}, u: {size: 6}}
    model: {u: "normal(lag(u, 0), tau)", y: "normal(u, 0.5)"}
    priors: {tau: half_normal(2)}
    """
    taus = np.linspace(0.01, 10, 500)
    weights = [stats.multivariate_normal(cov=tau**2 * steps + 0.25 * np.eye(6)).pdf(y) for tau in taus]
    right = np.average(taus, weights=weights * stats.norm(0, 2).pdf(taus))
    assert analyse(study, {"y": y}, kind="posterior", of="tau").near(right, "mean")
    model = model_of(study, y=y)
    draws = draw_prior(build_prior(model), np.random.default_rng(0), 50_000, ["tau", "u"], model.example)
    assert np.cov((draws[:, 1:] / draws[:, :1]).T) == pytest.approx(steps, rel=0.05)


@pytest.mark.parametrize(
    ("line", "define", "says"),
    [
        ("normal(a * lag(y, mean(y)), 1)", {}, "depends on `y` itself"),
        ("normal(a * lag(cumsum(y), 0), 1)", {}, "`cumsum\\(y\\)` does not work row by row"),
        ("normal(m, 1)", {"m": "a + m"}, "read the row before with `lag`"),
        ("normal(a * lag(y, 0, by=g) + lag(y, 0), 1)", {}, "differ in their `by=`"),
        ("normal(a * lag(y), 1)", {}, "lag\\(x, first\\)"),
        ("normal(lag(a, 0), 1)", {}, "needs a value for each row"),
    ],
)
def test_what_cannot_be_a_series_is_refused(analyse, line, define, says):
    study = {"parameters": {"a": None}, "define": define, "model": {"y": line}}
    with pytest.raises(InvalidStudy, match=says):
        analyse(study, {"y": [1, 2, 3, 4], "g": [1, 1, 2, 2]}, kind="estimate")


@pytest.mark.parametrize(
    ("more", "output", "says"),
    [
        ({}, {"kind": "estimate", "asimov": {"a": 0.5}}, "reads its own earlier rows"),
        ({"blind": {"observed": "y", "truth": {"a": 0.5}}}, {"kind": "estimate"}, "its own earlier rows"),
        ({}, {"kind": "predict", "of": "y"}, "a new row has none"),
        (
            {"define": {"m": "a * lag(m, 0) + x"}},
            {"kind": "predict", "of": "m", "at": {"x": [1]}},
            "has none",
        ),
        (
            {"outputs": {"t": {"kind": "test", "h0": {"a": 0}}}},
            {
                "kind": "power",
                "test": "t",
                "truth": {"a": 0.5},
                "solve": {"for": "rows.d", "between": [4, 99]},
            },
            "in their order",
        ),
    ],
)
def test_what_needs_independent_rows_is_refused(analyse, more, output, says):
    study = {"parameters": {"a": None}, "model": {"y": "normal(a * lag(y, 0) + x, 1)"}, **more}
    with pytest.raises(InvalidStudy, match=says):
        analyse(study, {"d": {"table": {"y": [1, 3, 2, 4], "x": [0, 1, 0, 1]}}}, **output)


PANEL = {"y": [1, 5, 2, 6, 3, 4, 7], "g": list("ababaab"), "t": [1, 1, 2, 2, 3, 4, 3]}
HOLED = {**PANEL, "y": [1, 5, None, 6, 3, 4, 7]}
WALK = "parameters: {x: {size: 6}, s: {min: 0}}\nmodel: {x: 'normal(lag(x, 0), s)', y: 'normal(x, 1)'}"
CHANGES = "parameters: {mu: }\nmodel: {change: 'normal(mu, 1)'}"


@pytest.mark.parametrize(
    ("study", "table", "more"),
    [
        (AR, {"table": HOLED, "missing": "drop"}, {}),
        (AR, {"table": PANEL, "where": "y != 2"}, {}),
        (GARCH, {"table": HOLED, "missing": "drop"}, {}),
        (GARCH, {"table": {**PANEL, "g": ["a", "b", None, "b", "a", "a", "b"]}, "missing": "drop"}, {}),
        (AR, {"table": HOLED, "missing": "drop", "only": {"g": "a"}}, {}),
        (WALK, {"table": HOLED, "missing": "drop"}, {}),
        (CHANGES, {"table": HOLED, "missing": "drop"}, {"change": "y - lag(y, 0)"}),
    ],
)
def test_a_gap_in_a_series_is_refused_unless_it_may_be_spanned(study, table, more):
    with pytest.raises(InvalidStudy, match=r"(?s)Row 3.*either side.*gaps: span"):
        model_of(study, d=table, **more)
    assert model_of(study, d={**table, "gaps": "span"}, **more).data


@pytest.mark.parametrize(
    ("study", "table", "more", "rows"),
    [
        (AR, {"table": {"y": [None, 1, 3, 2, None]}, "missing": "drop"}, {}, [1, 3, 2]),
        (AR, {"table": PANEL, "where": 'g == "a" and t < 4'}, {}, [1, 2, 3]),
        (AR, {"table": HOLED, "missing": "drop", "only": {"g": "b"}}, {}, [5, 6, 7]),
        (GARCH, {"table": PANEL, "where": "t < 4"}, {}, [1, 5, 2, 6, 3, 7]),
        (
            GARCH,
            {"table": {"y": [1, None, 3, 2], "t": [1, 2, 3, 4]}, "missing": "drop"},
            {"g": "t - arange(3)"},
            [1, 3, 2],
        ),
        (AR, {"table": {"z": [1, None, 2]}, "missing": "drop"}, {"y": [1, 3, 2], "w": "sum(z)"}, [1, 3, 2]),
    ],
)
def test_rows_left_out_at_the_ends_or_from_other_series_make_no_gap(study, table, more, rows):
    assert [values.tolist() for values in model_of(study, d=table, **more).data.values()] == [rows]


def test_a_where_does_not_excuse_the_gaps_of_missing_values():
    table = {"t": list(range(8)), "y": [9, 1, None, 2, None, 3, None, 4]}
    with pytest.raises(InvalidStudy, match=r"(?s)Row 3.*either side"):
        model_of(AR, d={"table": table, "missing": "drop", "where": "t > 0"})
    assert model_of(AR, d={"table": table, "missing": "drop", "where": "t / 2 > floor(t / 2)"}).data


@pytest.mark.parametrize(
    ("before", "more"),
    [
        ("lag(y, 0, by=plot)", {}),
        ("lag(y, 0, by=g)", {"g": "plot"}),
        ("before", {"before": "lag(y, 0, by=plot)"}),
    ],
)
def test_labels_that_are_alike_as_numbers_have_their_own_series(before, more, tmp_path):
    (path := tmp_path / "plots.csv").write_text("plot,y\n1.1,1\n1.1,2\n1.10,3\n1.10,4\n")
    study = f"{{parameters: {{phi: }}, model: {{y: 'normal(phi * {before}, 1)'}}}}"
    model = model_of(study, d={"file": str(path)}, **more)
    assert model.log_likelihood(np.ones(1)) == pytest.approx(stats.norm.logpdf([1, 1, 3, 1]).sum())


def test_a_long_series_has_the_estimate_and_the_error_of_least_squares(analyse):
    y = signal.lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=70_000))
    study = {"parameters": {"phi": None}, "model": {"y": "normal(phi * lag(y, 0), 1)"}}
    found, squares = analyse(study, {"y": y}, kind="estimate", errors="hessian"), y[:-1] @ y[:-1]
    assert found("estimate", "phi") == pytest.approx(y[1:] @ y[:-1] / squares, abs=1e-6)
    assert found("error", "phi") == pytest.approx(squares**-0.5, rel=1e-6)
