"""Each fast path against the plain one, on seeded models."""

from dataclasses import replace

import numpy as np
import pytest

from inference.bayes.linear import reduced_regressions
from inference.fit.global_fit import space_of
from inference.fit.local.fitter import Fitter
from inference.fit.maximiser import Maximiser
from inference.frequentist.importance.products import ProductTable
from inference.likelihood import guard
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import BatchedNLL
from inference.likelihood.values import log_kernel_table
from inference.model import pieces
from inference.model.build import build_model
from inference.model.likelihood import log_kernel
from inference.model.padding import Padding
from inference.model.simulate import Simulator, batch_of, rows_of
from inference.outputs.compute import compute
from inference.outputs.context import Context
from inference.outputs.load import load_study
from inference.outputs.validation import check_study

LONG = pieces.FEWEST_ROWS + 77


def study_of(data, parameters, model, trust=False, **more):
    written = {"data": data, "parameters": parameters, "model": model}
    return load_study({**written, "outputs": {"fit": {"kind": "estimate"}}, **more}, trust=trust)


def estimates(study):
    return {row.of: row.value for row in compute(Context(study, "fit")).rows if row.quantity == "estimate"}


@pytest.mark.parametrize("name", ["across", "exp"])
def test_a_python_function_is_given_all_the_rows(tmp_path, name):
    (tmp_path / "own.py").write_text(f"import jax.numpy as jnp\ndef {name}(v):\n    return jnp.cumsum(v)\n")
    x = np.random.default_rng(0).uniform(1, 2, LONG)
    data, line = {"x": x, "y": 2 * np.cumsum(x)}, f"normal({name}(b * x), 1)"
    study = study_of(data, {"b": None}, {"y": line}, True, python=str(tmp_path / "own.py"))
    assert not pieces.has_separate_rows(build_model(study))
    assert estimates(study) == pytest.approx({"b": 2}, rel=1e-9)


def test_a_line_as_long_as_a_piece_counts_once():
    data = {"y": np.zeros(LONG), "z": np.ones(pieces.ROWS_PER_PIECE)}
    study = study_of(data, {"a": None}, dict.fromkeys(data, "normal(a, 1)"))
    assert estimates(study) == pytest.approx({"a": np.concatenate([*data.values()]).mean()})


@pytest.mark.parametrize(("body", "is_refused"), [("v - v.mean()", True), ("2 * v", False)])
def test_a_python_function_does_not_see_the_padding_of_events(tmp_path, body, is_refused):
    (tmp_path / "own.py").write_text(f"def own(v):\n    return {body}\n")
    lines = {"m": "extended(5, normal(a, 1))", "y": "normal(a * own(m), 1)"}
    data = {"m": [1, 2, 4], "y": [1, 0, 2]}
    problems = check_study(study_of(data, {"a": None}, lines, True, python=str(tmp_path / "own.py")))
    assert ["toys cannot follow" in problem.cause for problem in problems] == [True] * is_refused


# Each is positive at THETA, for x in (0, 1).
BY_ROW = [
    *("a * x", "exp(-b * x)", "x^c", "max(a, x)", "where(x > 0.5, a, b)", "logistic(b * x - a)", "g[group]"),
    *("a * x / mean(x)", "cdf(normal(a, b), x)", "b * len(x) / (1 + len(x))", "abs(x - a) + 0.1", "g[1]"),
]
COUPLED = [
    *("mean(exp(a * x))", "cumsum(b * x) / len(x)", "sd(c * x)", "max(a * x)", "(b * x)[0]", "(a * x)[::-1]"),
    *("median(c * x)", "a * x @ x / len(x)", "interp(0.5, x, a * x)", "sum(g)"),
]
INTEGRALS = [
    "integral(where(u < x, a, b), u, 0, 1)",
    "integral(exp(-c * u), u, 0, x)",
    "integral(u^2 < a * x, u, 0, 2)",
]
FAMILIES = [
    *("normal({}, c)", "poisson({})", "gamma(c, scale={})", "student_t(4, {}, b)", "bernoulli(logistic({}))"),
    *("truncated(normal({}, 1), 0, 9)", "censored(weibull(c, {}), high=2)", "negative_binomial({}, c)"),
    "mixture(a, normal({}, 1), x, cauchy(0, c))",
]
THETA = np.array([0.6, 0.8, 1.3, 0.5, 0.9, 1.1])


def generated(seed, rows, terms):
    """A model with data drawn from it: a line by row, one of another length, and a single value."""
    rng = np.random.default_rng(seed)
    mean = rng.choice([" + ", " * "]).join(f"({term})" for term in rng.choice(terms, 2))
    lines = {"y": rng.choice(FAMILIES).format(mean), "z": "normal(a + c, 2)", "k": "poisson(9 * b * g[0])"}
    others = int(rng.choice([1, 5, 32, rows]))
    data = {"x": rng.uniform(0.01, 1, rows), "group": np.arange(rows) % 3}
    planned = {"y": {"planned": rows}, "z": {"planned": others}, "k": "planned"}
    parameters = {**dict.fromkeys("abc"), "g": {"index": "group"}}
    model = build_model(study_of(data | planned, parameters, lines))
    return replace(model, data=rows_of(Simulator(model, THETA).draw(rng, 1), 0), planned=False)


@pytest.mark.parametrize("seed", range(20))
def test_pieces_add_up_to_the_whole(seed):
    model = generated(seed, LONG, BY_ROW + COUPLED * (seed % 2))
    if not (rows := pieces.long_rows(model)):
        assert seed % 2
        return
    formulas, batch = pieces.cut(model.formulas, model.data, rows)
    parts = [log_kernel(np, formulas, THETA, rows_of(batch, i)) for i in range(len(batch["y"]))]
    assert np.mean(parts) == pytest.approx(log_kernel(np, model.formulas, THETA, model.data), rel=1e-11)


@pytest.mark.parametrize("seed", range(60))
def test_padding_adds_nothing(seed):
    rows = int(np.random.default_rng(seed).choice([4, 5, 20, 32, 33, 150]))
    model = generated(seed, rows, BY_ROW + [[], COUPLED, 4 * INTEGRALS][seed % 3])
    if (padding := Padding.of(replace(model, is_padded=True))) is None:
        assert seed % 3 == 1
        return
    data = rows_of(padding.batch(batch_of(model.data)), 0)
    wanted = log_kernel(np, model.formulas, THETA, model.data)
    assert log_kernel(np, padding.formulas(model.formulas), THETA, data) == pytest.approx(wanted, rel=1e-9)


@pytest.mark.parametrize(
    ("line", "has_table"),
    [
        ("normal(1e6 + a * sin(b * x), 2)", True),
        ("normal(a * x, b + x)", True),
        ("poisson(50 + a * exp(-(x - b)^2))", True),
        ("poisson(exp(a - b * x))", True),
        ("poisson(max(a - b * x, 0))", False),
        ("student_t(4, a * x, b)", False),
    ],
)
def test_a_matrix_product_gives_the_table_of_log_likelihoods(line, has_table):
    data, rng = {"x": [0, 1, 2, 3, 4], "y": [0] * 5, "z": 1}, np.random.default_rng(0)
    model = build_model(study_of(data, {"a": None, "b": None}, {"y": line, "z": "normal(b, 1)"}))
    table = ProductTable.of(model, thetas := rng.uniform(0.5, 2, (2, 40)))
    assert (table is not None) == has_table
    if table:
        toys = Simulator(model, thetas[:, 3]).draw(rng, 4)
        right = np.array([[model.log_likelihood(t, rows_of(toys, i)) for i in range(4)] for t in thetas.T])
        assert table(toys) == pytest.approx(right - right[0], abs=1e-8)


def test_bins_that_fill_a_room_by_chance_are_not_dealt_out():
    data = {"n": [3] * 32, "edges": list(range(33)), "c": [0.5] * 50}
    lines = {"n": "poisson((a * edges)[1:] - (a * edges)[:-1])", "c": "normal(a, 1)"}
    assert Padding.of(replace(build_model(study_of(data, {"a": None}, lines)), is_padded=True)) is None


@pytest.mark.parametrize(
    ("line", "is_padded"),
    [
        ("normal(sum(g) * x, 1)", True),
        ("normal(matrix @ g, 1)", True),
        ("categorical(g / sum(g))", True),
        ("normal([a, 2 * a, 3 * a], 1)", False),
        ("normal(mean(a * x), 1)", False),
        ("mvnormal(a * x, diag([a, a, a]))", False),
    ],
)
def test_rows_are_padded_unless_they_are_coupled_or_matched_by_a_formula(line, is_padded):
    data = {"x": [1, 2, 4], "y": [0, 1, 1], "z": 0, "matrix": [[1, 2], [3, 4], [5, 7]]}
    model = build_model(
        study_of(data, {"a": None, "g": {"size": 2}}, {"y": line, "z": "normal(a + g[0], 1)"})
    )
    padding = Padding.of(replace(model, is_padded=True))
    assert (padding is not None) == is_padded
    if padding:
        theta, padded = np.array([0.5, 0.2, 0.9]), rows_of(padding.batch(batch_of(model.data)), 0)
        wanted = log_kernel(np, model.formulas, theta, model.data)
        assert log_kernel(np, padding.formulas(model.formulas), theta, padded) == pytest.approx(wanted)


@pytest.mark.parametrize("seed", range(3))
def test_fused_kernels_agree_with_plain_ones(monkeypatch, seed):
    monkeypatch.setattr(guard, "VERDICTS", verdicts := {})
    model, rng = generated(seed, 40, BY_ROW + COUPLED[:4]), np.random.default_rng(seed)
    batch, members = Simulator(model, THETA).draw(rng, 9), np.arange(9)
    thetas = THETA[:, None] * rng.uniform(0.9, 1.1, (6, 9))
    fused, plain = (
        BatchedNLL(Likelihood(model, may_fuse=may), batch, members).objective("scoring")(thetas, members)
        for may in (True, False)
    )
    for ours, theirs in zip(fused, plain, strict=True):
        assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-9 * np.abs(theirs).max())
    table = [
        [log_kernel(np, model.formulas, theta, rows_of(batch, i)) for i in members] for theta in thetas.T
    ]
    assert log_kernel_table(Likelihood(model), batch, thetas) == pytest.approx(np.array(table), rel=1e-10)
    assert list(verdicts.values()) == [True, True]


LINEAR = [
    "a",
    "b * x",
    "x^2 * c / 3",
    "-g[group]",
    "(a - b) * sin(x)",
    "1e6",
    "2 * (x + g[0])",
    "mean(x) * a",
]
CURVED = ["a * b", "exp(c) * x", "x / b", "abs(a)", "cumsum(a * x)", "where(x > a, b, 0)", "a^2"]


@pytest.mark.parametrize("seed", range(40))
def test_a_linear_line_reduced_to_a_triangle_keeps_its_likelihood(seed):
    rng = np.random.default_rng(seed)
    mean = " + ".join(rng.choice(LINEAR + CURVED * (seed % 2), 3))
    sigma = rng.choice(
        ["s", "s * x", "x / s", "2", "sqrt(s) * x * s", *["s + x", "x^s", "g[group]"] * (seed % 2)]
    )
    data = {"x": rng.uniform(0.1, 1, 50), "group": np.arange(50) % 3, "y": rng.normal(size=50), "k": 1}
    parameters = {**dict.fromkeys("abcs"), "g": {"index": "group"}}
    lines = {"y": f"normal({mean}, {sigma})", "k": "normal(a + b + c + s + g[0], 1)"}
    model = build_model(study_of(data, parameters, lines))
    if (triangle := reduced_regressions(model).get("y")) is None:
        assert seed % 2
        return
    for theta in rng.uniform(0.2, 3, (3, 7)):
        line = next(line for line in model.evaluated(theta) if line.name == "y")
        assert triangle.log_kernel(np, line, theta) == pytest.approx(line.log_kernel(), rel=1e-9)


def agrees_with_toys(analyse, study, **test):
    exact, toys = (
        analyse(study, kind="test", **test, **how).row("p") for how in ({}, {"via": "toys", "toys": 20_000})
    )
    assert (exact.via, exact.status, toys.via) == ("exact", "ok", "toys")
    assert exact.value == pytest.approx(
        toys.value, abs=4 * np.sqrt(exact.value * (1 - exact.value) / 20_000) + 1e-4
    )


@pytest.mark.parametrize("seed", range(4))
def test_a_pivot_gives_the_p_value_that_toys_do(analyse, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0.2, 2, rows := rng.integers(4, 9))
    sigma = ["s", "s * x", "x", "1"][seed % 4]
    parameters = {"a": None, "b": {"min": 0} if rng.random() < 0.5 else None}
    parameters |= {"s": {"min": 0}} if "s" in sigma else {}
    study = {
        "data": {"x": x, "y": 1 + x + rng.normal(size=rows)},
        "parameters": parameters,
        "model": {"y": f"normal(a + b * {rng.choice(['x', 'log(x)', 'cumsum(x) / 4'])}, {sigma})"},
    }
    nulls = [{"b": 0}, *([] if parameters["b"] else [{"a": 1, "b": 0.5}, {"s" if "s" in sigma else "a": 1}])]
    agrees_with_toys(analyse, study, h0=nulls[rng.integers(len(nulls))])


@pytest.mark.parametrize("seed", range(4))
def test_a_sum_over_outcomes_gives_the_p_value_that_toys_do(analyse, seed):
    rng = np.random.default_rng(seed)
    counts = [
        "poisson({})",
        "binomial(12, ({}) / 30)",
        "negative_binomial({}, 6)",
        "truncated(poisson({}), 1, 15)",
    ]
    study = {
        "data": {"n": int(rng.integers(3, 9)), "m": int(rng.integers(1, 6))},
        "parameters": {"s": {"min": 0, "max": 15}, "b": {"min": 0, "max": 14}},
        "model": {
            "n": counts[seed % 4].format("s + b"),
            "m": rng.choice(["poisson(2 * b)", "binomial(9, b / 14)"]),
        },
    }
    agrees_with_toys(analyse, study, h0={"s": int(rng.choice([0, 2]))})


def spectrum_maximiser(first=0):
    x = np.linspace(first, first + 1, 12)
    parameters = {"s": {"min": 0}, "b": None, "k": None}
    line = "poisson(s * exp(-50 * (x - 0.5)^2) + b * exp(-k * x))"
    model = build_model(study_of({"x": x, "n": "planned"}, parameters, {"n": line}))
    return model, Maximiser.plain(Fitter(Likelihood(model)), space_of(model))


@pytest.mark.parametrize(
    ("start", "truth", "is_predicted"),
    [
        ([0, 300, 2], [0, 300, 2], True),
        # Toys that are nothing like the pilot's.
        ([0, 300, 2], [60, 330, 2], True),
        ([0, 300, 2], [0, 3000, -1], True),
        # Too few counts for any quadratic.
        ([0, 1.5, 2], [0, 30, 2], False),
    ],
)
def test_predicted_starts_reach_the_same_maxima(start, truth, is_predicted):
    model, maximiser = spectrum_maximiser()
    start, space = np.array(start, float)[:, None], maximiser.space.holding([0], np.zeros((1, 1)))
    toys = Simulator(model, np.array(truth, float)).draw(np.random.default_rng(1), 4096)
    fits = maximiser(toys, [start], space)
    right = replace(maximiser.fitter, tolerance=1e-11).fit(toys, start, space)
    assert [each is not None for each in maximiser.predictors.values()] == [is_predicted]
    assert fits.converged.all() and fits.value == pytest.approx(right.value, abs=1e-5)
    assert (np.abs(fits.theta - right.theta).max(axis=1) <= 0.01 * right.theta.std(axis=1)).all()


@pytest.mark.parametrize("first", [0, 20])
def test_predicted_starts_take_one_evaluation_and_leave_no_bias(first):
    model, maximiser = spectrum_maximiser(first)
    start = np.array([[0], [300 * np.exp(2 * first)], [2]])
    space = maximiser.space.holding([0], np.zeros((1, 1)))
    toys = Simulator(model, start[:, 0]).draw(np.random.default_rng(2), 4096)
    right = replace(maximiser.fitter, tolerance=1e-13).fit(toys, start, space)
    maximiser(toys, [start], space)
    (evaluations := maximiser.fitter.likelihood.evaluations).clear()
    misses = (maximiser(toys, [start], space).theta - right.theta)[1:]
    assert 4096 <= evaluations.total() < 1.2 * 4096
    assert (np.abs(misses.mean(axis=1)) < 1e-5 * right.theta[1:].std(axis=1)).all()
