"""Studies that are refused before anything runs, with a message that names the cause."""

import pytest

from inference.errors import InvalidStudy

MEAN = {"parameters": {"mu": None}, "model": {"y": "normal(mu, errors)"}}
PEAK = {
    "parameters": {"s": {"min": 0}, "m": None},
    "model": {"y": "normal(s * exp(-(arange(3) - m)^2), errors)"},
}
CLEAN = {"y": [1, 2, 3], "errors": 1}


def model(line, **parameters):
    return {"parameters": parameters or {"mu": None}, "model": {"y": line}}


@pytest.mark.parametrize(
    ("study", "data", "says"),
    [
        (MEAN, {"y": [1, 2, 3], "errors": [1, 1]}, ["`errors`", "3 values"]),
        (MEAN, {"y": 1, "errors": [1, 1]}, ["a single value"]),
        (MEAN, {"y": [1, 2, 3], "errors": [1, 0, 1]}, ["errors", "row", "positive"]),
        (model("poisson(mu)"), {"y": [1, 2.5]}, ["2.5", "continuous_poisson"]),
        (model("poisson(mu * x)"), {"y": [1, 2], "x": [0, 1]}, ["impossible", "row"]),
        (model("binomial(5, p)", p={"min": 0, "max": 1}), {"y": 7}, ["7", "impossible"]),
        (model("uniform(0, top)", top={"min": 0, "max": 5}), {"y": [1, 7]}, ["7", "impossible"]),
        (model("mvnormal(mu, cov)"), {"y": [1, 2], "cov": [[1, 2], [2, 1]]}, ["positive definite", "row"]),
        (
            {**MEAN, "model": {**MEAN["model"], "total": "normal(3 * mu, 1)"}},
            {**CLEAN, "total": "sum(y)"},
            ["count twice"],
        ),
        (model("mu + 1"), {"y": 1}, ["not a distribution"]),
        (model("normal(mu[3], 1)", mu={"size": 2}), {"y": 1}, ["outside"]),
    ],
)
def test_faults_of_the_model(analyse, study, data, says):
    with pytest.raises(InvalidStudy) as raised:
        analyse(study, data, kind="estimate")
    assert all(words in str(raised.value) for words in says), str(raised.value)


@pytest.mark.parametrize(
    ("study", "data", "output", "says"),
    [
        (MEAN, CLEAN, {"kind": "test", "h0": {"mu": 0}, "statistic": "sum(y) - mu"}, "parameter `mu`"),
        (MEAN, CLEAN, {"kind": "test", "h0": {"mu": 0}, "statistic": "y"}, "1 number"),
        (
            MEAN,
            CLEAN,
            {"kind": "test", "h0": {"mu": 0}, "statistic": "sum(y)", "via": "asymptotic"},
            "No asymptotic",
        ),
        (MEAN, CLEAN, {"kind": "estimate", "errors": "least_squares"}, "sigma is a free parameter"),
        (MEAN, CLEAN, {"kind": "interval", "of": "mu", "under": {"mu": 1}}, "cannot vary"),
        (MEAN, {"y": {"planned": 3}, "errors": 1}, {"kind": "fisher"}, "leaves out `mu`"),
        (
            MEAN | {"priors": {"mu": "flat"}},
            CLEAN,
            {"kind": "posterior", "under": {"mu": 1}},
            "No parameter is free",
        ),
        (
            model("normal(mu, w)", mu=None, w={"fixed": 1}) | {"priors": {"mu": "flat"}},
            {"y": 1},
            {"kind": "posterior", "via": "metropolis", "proposal": {"w": "normal(w, 1)"}},
            "is fixed",
        ),
        (PEAK, CLEAN, {"kind": "test", "h0": {"s": 0}}, "`min` and a `max`"),
        (model("poisson(mu)"), {"y": 1}, {"kind": "fisher", "truth": {"mu": -1}}, "undefined at mu = -1"),
        (
            model("bernoulli(logistic(mu))"),
            {"y": [0, 1]},
            {"kind": "goodness_of_fit", "statistic": "pearson"},
            "anderson_darling",
        ),
    ],
)
def test_faults_of_an_output(analyse, study, data, output, says):
    with pytest.raises(InvalidStudy) as raised:
        analyse(study, data, **output)
    assert says in str(raised.value)


@pytest.mark.parametrize(
    ("line", "status"),
    [("exponential(scale=tau)", "failed"), ("truncated(exponential(scale=tau), 0.5, inf)", "ok")],
)
def test_a_cut_needs_a_truncation(analyse, tmp_path, line, status):
    (tmp_path / "t.csv").write_text("t\n0.1\n0.7\n1.2\n2.9\n")
    study = {"parameters": {"tau": {"min": 0}}, "model": {"t": line}}
    row = analyse(
        study, {"decays": {"file": str(tmp_path / "t.csv"), "where": "t > 0.5"}}, kind="estimate"
    ).row("estimate")
    assert row.status == status
    assert "truncated" in row.note if status == "failed" else row.value == pytest.approx(1.1)


def test_a_misspelt_definition_is_the_only_fault_reported(analyse):
    study = {**model("normal(levle, 1)"), "define": {"level": "2 * mu"}}
    with pytest.raises(InvalidStudy) as raised:
        analyse(study, {"y": 1}, kind="estimate")
    assert [problem.remedy for problem in raised.value.problems] == ["Did you mean `level`?"]
