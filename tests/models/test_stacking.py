"""Stacked programs against the programs as written, on seeded models of many like lines and terms."""

import numpy as np
import pytest
from scipy import stats

from inference.bayes.pointwise import pointwise_in_parts
from inference.bayes.target import Target
from inference.likelihood import kernels
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import BatchedNLL
from inference.model import simulate
from inference.model.build import build_model
from inference.model.likelihood import log_likelihood
from inference.model.priors import build_prior
from inference.model.simulate import Simulator, rows_of
from inference.model.stacking.stack import stack_of, stacked_prior
from inference.outputs.load import load_study

# `{i}` is the line's number, `{j}` that of the line before, and `{r}` a number of its own.
LINES = [
    "normal(a + b * x{i}, s)",
    "normal(c{i} + b * x{i}^2, {r})",
    "normal(m{i} * m{i}, exp(c{i} - {r}))",
    "normal(a * w{j} + v[{k}], sqrt(s^2 + x{i}))",
    "poisson(exp(a + c{i} * x{i}))",
    "poisson(total * {r} + v[g{i}])",
    "binomial(12, logistic(c{i} - x{i}))",
    "student_t(4, where(x{i} > 1, log(c{i} * x{i}), b), s)",
    "gamma(1 + m{i}, rate=f + c{i})",
    "truncated(normal(m{i}, s), 0, 9 + {r})",
    "censored(normal(c{i}, s), above=x{i} > 1.2)",
    "censored(normal(c{i}, s), low=-{r})",
    "mixture(a, normal(c{i}, s), {r}, shared)",
    "lognormal(min(a, x{i}) + sum(v), f)",
]
TERMS = [
    "c{i} * z{i}",
    "(1 + 0.1 * c{i} * z{i})",
    "z{i}^(0.2 * c{i})",
    "exp(-(z0 - c{i})^2 / (9 + s))",
    "(n{i} + {r}) / 2",
    "c{i}",
    "(1 + v[g] * {r} / 9)",
    "(z0 * a)",
    "(z{i} > 1)^c{i} + 1",
    "{r}^(c{i} - z{i})",
]
COUNT = 10


def model_of(**sections):
    return build_model(load_study({**sections, "outputs": {"fit": {"kind": "estimate"}}}))


def generated(seed, with_priors=False):
    """Two kinds of line, with unequal lengths, and a line with a long sum or product."""
    rng = np.random.default_rng(seed)
    positive = {"min": 0}
    parameters = {"a": positive, "b": None, "s": positive, "f": {"fixed": 0.7}, "v": {"size": 3, "min": 0}}
    data = {"g": rng.integers(3, size=5).tolist()}
    define, lines = {"total": "sum(v) + a", "shared": "normal(b, 2)"}, {}
    for i in range(COUNT):
        parameters[f"c{i}"] = positive
        rows = int(rng.integers(1, 5))
        shaped = (lambda values: values.tolist()) if rows > 1 else (lambda values: float(values[0]))
        data |= {f"x{i}": shaped(rng.uniform(0.5, 2, rows)), f"g{i}": shaped(rng.integers(3, size=rows))}
        data |= {f"z{i}": rng.uniform(0.5, 2, 5).tolist(), f"w{i}": float(rng.normal())}
        define |= {f"m{i}": f"a * exp(-x{i} / c{i})", f"n{i}": f"logistic(c{i} * z{i} - b)"}
        lines[f"w{i}"] = f"normal(c{i}, 1)"
        for name, kind in (("y", seed), ("u", 5 * seed + 3)):
            own = {"i": i, "j": (i + 1) % COUNT, "k": i % 3, "r": round(rng.uniform(0.5, 1.5), 2)}
            lines[f"{name}{i}"] = LINES[kind % len(LINES)].format(**own)
            data[f"{name}{i}"] = shaped(rng.integers(1, 6, rows))
    first, second = (("+", "-"), ("*", "/"), ("*", "*"))[seed % 3]
    chain = "a" + "".join(
        f" {operator} ({TERMS[kind % len(TERMS)].format(i=i, r=round(rng.uniform(0.5, 1.5), 2))})"
        for i in range(COUNT)
        for operator, kind in ((first, seed), (second, seed // 2 + 1))
    )
    lines["t"], data["t"] = f"normal({chain}, 1)", rng.normal(size=5).tolist()
    lines["all"], data["all"] = "normal(a + b + f + total + sum(m0) + sum(n0), s)", 1.0
    text = repr((lines, define))
    data = {name: values for name, values in data.items() if name in text}
    priors = {name: "normal(0, 5)" for name in parameters if with_priors and name != "f"}
    model = model_of(parameters=parameters, data=data, define=define, model=lines, priors=priors)
    return model, np.where(model.lower < model.upper, rng.uniform(0.6, 1.4, len(model.lower)), model.lower)


def differences(function, theta, direction, step=1e-3):
    values = [function(theta + k * step * direction) for k in range(-2, 3)]
    return np.dot([1, -8, 0, 8, -1], values) / 12 / step, np.dot([-1, 16, -30, 16, -1], values) / 12 / step**2


@pytest.mark.parametrize("seed", range(42))
def test_toys_have_the_same_likelihood(seed):
    model, theta = generated(seed)
    stack, toys = stack_of(model), Simulator(model, theta).draw(np.random.default_rng(seed), 3)
    assert len(stack.formulas.program.roots) <= 5
    assert stack.formulas.program.functions
    assert stack.suits(toys)
    for toy in range(3):
        found = log_likelihood(np, stack.formulas, theta, rows_of(stack.batch(toys), toy))
        assert np.isfinite(found)
        assert found == pytest.approx(model.log_likelihood(theta, rows_of(toys, toy)), rel=1e-12)


@pytest.mark.parametrize("seed", [1, 2, 6])
def test_compiled_derivatives_are_those_of_the_model_as_written(seed):
    model, theta = generated(seed)
    rng = np.random.default_rng(seed)
    toys = Simulator(model, theta).draw(rng, 2)
    nll = BatchedNLL(Likelihood(model, widest=2), toys, np.arange(2))
    _, gradient, curvature = nll.objective("hessian")(np.tile(theta[:, None], 2), np.arange(2))
    assert nll.stacked
    for toy in range(2):
        way = rng.normal(size=len(theta)) * (model.lower < model.upper) / 4
        slope, bend = differences(
            lambda at, toy=toy: -model.log_likelihood(at, rows_of(toys, toy)), theta, way
        )
        assert way @ gradient[:, toy] == pytest.approx(slope, rel=1e-6)
        assert way @ curvature[..., toy] @ way == pytest.approx(bend, rel=1e-5)


@pytest.mark.parametrize("seed", [1, 4])
def test_a_posteriors_log_densities_keep_the_order_of_the_lines(seed):
    model, theta = generated(seed, with_priors=True)
    target = Target.of(model)
    (found,) = pointwise_in_parts(target, theta[None])
    assert target.stack
    wanted = [np.ravel(line.log_densities()) for line in model.evaluated(theta)]
    assert found[0] == pytest.approx(np.concatenate(wanted), rel=1e-9)


def test_toys_at_many_thetas_are_drawn_as_without_shared_programs(monkeypatch):
    seed = 3
    model, theta = generated(seed)
    thetas = np.where(model.free, theta * np.random.default_rng(seed).uniform(0.9, 1.1, (4, 1)), theta)
    found = simulate.simulate_each(model, thetas, np.random.default_rng(seed))
    monkeypatch.setattr(simulate, "FEWEST_LINES", np.inf)
    for name, wanted in simulate.simulate_each(model, thetas, np.random.default_rng(seed)).items():
        np.testing.assert_allclose(found[name], wanted, rtol=1e-10)


def test_a_factor_of_zero_has_its_derivatives():
    names = [f"c{i}" for i in range(COUNT)]
    model = model_of(
        parameters=dict.fromkeys(names),
        data={"y": 2.0},
        model={"y": f"normal({' * '.join(f'(1 + {name})' for name in names)}, 1)"},
    )
    theta, axes = np.r_[-1, -1, np.linspace(0, 1, COUNT - 2)][None], np.eye(COUNT)
    batch = {"y": np.array([2.0])}
    found, wanted = (
        kernels.derivatives(formulas, None, theta, batch, axes, 0.0, 100.0, "hessian")
        for formulas in (stack_of(model).formulas, model.formulas)
    )
    assert np.abs(wanted[1:]).max() > 1
    np.testing.assert_allclose(found, wanted, atol=1e-12)


def test_priors_are_the_same():
    rng = np.random.default_rng(0)
    kinds = ["normal({r}, 2)", "flat", "log_uniform", "gamma(2, rate={r} + top)", "density(exp(-{n} * {r}))"]
    parameters, priors = {"top": {"min": 0}}, {"top": "half_normal(1)"}
    for i in range(8 * len(kinds)):
        parameters[f"c{i}"] = {"min": 0, **({"size": 2} if i % 3 == 0 and i % 5 < 4 else {})}
        priors[f"c{i}"] = kinds[i % 5].format(r=round(rng.uniform(0.5, 2), 2), n=f"c{i}")
    mean = " + ".join(f"sum({name})" for name in parameters)
    model = model_of(parameters=parameters, priors=priors, data={"y": 1.0}, model={"y": f"normal({mean}, 1)"})
    prior = build_prior(model)
    stacked = stacked_prior(prior, model)
    assert len(stacked.formulas.program.roots) == 1 + len(kinds)
    for theta in rng.uniform(0.1, 3, (3, len(model.lower))):
        assert stacked.log_density(np, theta) == pytest.approx(prior.log_density(np, theta), rel=1e-12)


def channels(count=40):
    """Each has its own number of rows and its own offset, which a further line measures."""
    rng = np.random.default_rng(1)
    study, rows = {"parameters": {"mu": None}, "data": {}, "model": {}, "priors": {"mu": "flat"}}, []
    for i in range(count):
        y, offset = rng.normal(0.1, 1, 2 + i % 4), rng.normal(0, 0.5)
        study["parameters"][f"b{i}"], study["priors"][f"b{i}"] = None, "flat"
        study["data"] |= {f"y{i}": y.tolist(), f"aux{i}": offset}
        study["model"] |= {f"y{i}": f"normal(mu + b{i}, 1)", f"aux{i}": f"normal(b{i}, 0.5)"}
        rows.append((y.mean() - offset, 1 / (1 / len(y) + 0.25)))
    means, weights = np.transpose(rows)
    return study, means @ weights / weights.sum(), weights.sum() ** -0.5


def test_fit_and_toys_of_many_channels(analyse):
    study, mu, error = channels()
    fit = analyse(study, kind="estimate", of=["mu"])
    assert fit("estimate", "mu") == pytest.approx(mu, abs=1e-4 * error)
    assert fit("error", "mu") == pytest.approx(error, rel=1e-6)
    test = analyse(study, kind="test", h0={"mu": float(mu - error)}, via="toys", toys=2000)
    assert test.near(2 * stats.norm.sf(1), "p")


def test_posterior_of_many_channels(analyse):
    study, mu, error = channels(12)
    found = analyse(study, kind="posterior", of=["mu"])
    assert found.near(mu, "mean", "mu", most_error=0.05 * error)
    assert found.near(error, "sd", "mu")


def test_posterior_with_limits_that_alternate(analyse):
    """Nine pairs of independent parameters: a rate with a gamma posterior, and a normal mean."""
    study = {"parameters": {}, "data": {}, "model": {}, "priors": {}}
    for i in range(9):
        study["parameters"] |= {f"rate{i}": {"min": 0}, f"mean{i}": None}
        study["priors"] |= {f"rate{i}": f"gamma({2 + i}, rate=1)", f"mean{i}": f"normal({i}, 1)"}
        study["data"] |= {f"n{i}": 3 * i, f"y{i}": 2.0 * i}
        study["model"] |= {f"n{i}": f"poisson(rate{i})", f"y{i}": f"normal(mean{i}, 1)"}
    found = analyse(study, kind="posterior", of=["rate4", "mean7"])
    assert found.near((6 + 12) / 2, "mean", "rate4")
    assert found.near((7 + 14) / 2, "mean", "mean7")


def test_a_parameter_held_at_an_infinite_slope_spoils_no_other():
    count = 7
    model = model_of(
        parameters={f"v{i}": {"min": -1, "max": 1} for i in range(count)},
        data={f"y{i}": 0.1 * i for i in range(count)},
        model={f"y{i}": f"normal(arcsin(v{i}), 1)" for i in range(count)},
    )
    batch, theta = simulate.batch_of(model.data), np.r_[1.0, np.zeros(count - 1)]
    nll = BatchedNLL(Likelihood(model, widest=1, may_fuse=False), batch, np.zeros(1, int), held=("v0",))
    gradient = nll.objective("scoring")(theta[:, None], np.zeros(1, int))[1]
    assert nll.stacked
    np.testing.assert_allclose(gradient[:, 0], -0.1 * np.arange(count), atol=1e-12)
