"""The fused kernels against JAX's own derivatives, NumPy and closed forms."""

import numpy as np
import pytest

from inference.bayes import target
from inference.fit.global_fit import best_fit, fitter_at
from inference.formula.elementwise import ELEMENTWISE
from inference.likelihood import fused, guard, kernels
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import BatchedNLL, same
from inference.likelihood.values import log_kernel_table
from inference.model.build import build_model
from inference.model.simulate import Simulator, batch_of
from inference.numerics import vectorised
from inference.outputs.load import load_study

X = np.linspace(0.05, 0.95, 64)
THETA = np.array([0.6, 0.8, 1.3])
OF_ONE_NUMBER = [
    name for name, builtin in ELEMENTWISE.items() if name.isidentifier() and builtin.positional == "x"
]
FORMULAS = [
    *(" + ".join(f"{name}(a * x) * {name}(b) / c" for name in OF_ONE_NUMBER[first::3]) for first in range(3)),
    "(a * x)^c + c^(b * x) + (x - a)^3 + arctan2(a * x, b) + arctan2(c * x, 1)",
    "where(x > a, b * x, c) + max(a, x) * min(b, c * x)",
    "cumsum(a * x) / sum(exp(b * x)) + mean(c * x) + interp(a * x, x, x^2) + cdf(normal(a, b), x)",
]
LINES = [
    *(f"normal({formula}, c)" for formula in FORMULAS),
    "poisson(30 * a * exp(-b * x) + c)",
    "poisson(exp(a + b * x + c))",
    "binomial(20, logistic(a + b * x - c))",
    "negative_binomial(10 * a + b * x, c)",
    "student_t(3 * c, a * x, b)",
    "gamma(c, rate=a + b * x)",
    "beta(a + x, b * c)",
    "censored(weibull(c, a + b * x), low=0.2, high=1.5)",
    "mixture(a, truncated(cauchy(b, 0.2), 0, 4), 1 - a, truncated(exponential(rate=c), 0, 4))",
    "extended(90 * a, normal(b, 0.3), 40, lognormal(0, c))",
]


def model_of(line, y=None, **more):
    planned = "planned" if line.startswith("extended") else {"planned": len(X)}
    study = {
        "data": {"x": X, "y": planned if y is None else y},
        "parameters": dict.fromkeys("abc"),
        "model": {"y": line},
        "outputs": {"fit": {"kind": "estimate"}},
    }
    return build_model(load_study(study | more))


def both_ways(model, batch, thetas, kind, basis=None):
    members = np.arange(thetas.shape[1])
    assert Likelihood(model).is_fused
    return [
        BatchedNLL(Likelihood(model, may_fuse=may), batch, members, basis).objective(kind, on_theta=True)(
            thetas, members
        )
        for may in (True, False)
    ]


@pytest.mark.parametrize("kind", ["scoring", "hessian"])
@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:40])
def test_derivatives_are_those_of_jax(verdicts, line, kind):
    model, rng = model_of(line), np.random.default_rng(1)
    batch, thetas = Simulator(model, THETA).draw(rng, 11), THETA[:, None] * rng.uniform(0.95, 1.05, (3, 11))
    for ours, theirs in zip(*both_ways(model, batch, thetas, kind), strict=True):
        assert np.isfinite(theirs).all()
        assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-9 * np.abs(theirs).max())
    assert list(verdicts.values()) == [True]


def test_a_mild_basis_is_applied_afterwards_and_a_severe_one_within():
    model, rng = model_of("normal(a + b * x, c)"), np.random.default_rng(2)
    batch, mild = Simulator(model, THETA).draw(rng, 3), np.triu(rng.uniform(0.5, 1, (3, 3)))
    for ours, theirs in zip(
        *both_ways(model, batch, THETA[:, None].repeat(3, 1), "hessian", mild), strict=True
    ):
        assert ours == pytest.approx(theirs, rel=1e-11)
    severe = np.array([[1, 1, 0], [1, 1 + 1e-6, 0], [0, 0, 1]])
    assert BatchedNLL(Likelihood(model), batch, same(1), mild).is_fused
    assert not BatchedNLL(Likelihood(model), batch, same(1), severe).is_fused


def test_sums_keep_the_order_in_which_they_are_written():
    # Adding `b` to `a` first would lose `a`, which is far under the rounding of the times.
    since = 256.0 * np.arange(64)
    model = model_of("normal((t - b) - a, c)", data={"t": 2.0**60 + since, "y": since})
    objective = BatchedNLL(Likelihood(model), batch_of(model.data), same(1)).objective("scoring")
    assert objective(np.array([[3.0], [2.0**60], [1.0]]), same(1))[0] == pytest.approx(64 * 3**2 / 2)


def test_the_logarithm_is_as_close_as_numpys():
    rng = np.random.default_rng(3)
    x = np.r_[10 ** rng.uniform(-307, 308, 5000), 1 + rng.normal(0, 1e-9, 100), rng.uniform(0.5, 2, 5000)]
    x = np.r_[x, 1.0, 0.0, -0.0, -1.0, np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(vectorised.compiled(vectorised.log)(x), np.log(x), rtol=5e-16)
        x = np.r_[x, x - 1, 1e-300, -1e-17]
        found = vectorised.compiled(vectorised.log1p)(x, np.int64(0))
        np.testing.assert_allclose(found, np.log1p(x), rtol=8e-16)


def test_the_derivatives_of_many_sinusoids_are_those_of_jax(verdicts):
    x, rng = np.linspace(0, 900, 2500), np.random.default_rng(1)
    model = model_of("normal(a * sin(b * x + c) + cos(c * x), 1)", data={"x": x, "y": {"planned": len(x)}})
    batch, thetas = Simulator(model, THETA).draw(rng, 3), THETA[:, None] * rng.uniform(0.95, 1.05, (3, 3))
    for ours, theirs in zip(*both_ways(model, batch, thetas, "hessian"), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-9, abs=1e-9 * np.abs(theirs).max())
    assert list(verdicts.values()) == [True]


@pytest.mark.parametrize(("is_sine", "right"), [(True, np.sin), (False, np.cos)])
def test_sines_and_cosines_are_as_close_as_their_arguments_allow(is_sine, right):
    rng, zero = np.random.default_rng(3), np.int64(0)
    sinusoid = vectorised.compiled(vectorised.sinusoid, static_argnames="is_sine")
    x = rng.choice([-1, 1], 9000) * 10 ** rng.uniform(-12, 10, 9000)
    x = np.r_[x, np.pi / 2 * np.arange(-50, 50), np.inf, -np.inf, np.nan]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(sinusoid(x, zero, is_sine), right(x), rtol=0, atol=6e-16)
    small, huge = 10 ** rng.uniform(-300, -1, 500), 10 ** rng.uniform(10, 300, 5000)
    np.testing.assert_allclose(sinusoid(small, zero, is_sine), right(small), rtol=5e-16)
    assert np.all(np.abs(sinusoid(huge, zero, is_sine) - right(huge)) <= np.minimum(np.spacing(huge), 2.001))


def test_a_wrongly_compiled_kernel_is_set_aside(monkeypatch):
    y = np.random.default_rng(4).poisson(20, len(X))
    model = model_of("poisson(a)", y, parameters={"a": {"min": 0}})
    right = fused.derivatives
    monkeypatch.setattr(fused, "derivatives", lambda f, thetas, *rest: right(f, thetas + 1, *rest))
    assert best_fit(model).theta == pytest.approx([y.mean()], rel=1e-9)
    assert not fitter_at(model, np.array([20.0]), batch_of(model.data)).likelihood.is_fused


@pytest.mark.parametrize("line", [LINES[5], *LINES[-2:]], ids=lambda line: line[:40])
def test_a_posterior_has_the_density_and_gradient_that_jax_gives(line):
    rng = np.random.default_rng(5)
    y = Simulator(model_of(line), THETA).draw(rng, 1)["y"][0]
    limits = {"a": {"min": 0, "max": 1}, "b": {"min": 0}, "c": {"min": 0}}
    priors = {"a": "beta(2, 3)", "b": "half_cauchy(1)", "c": "lognormal(log(b), 1)"}
    posterior = target.Target.of(model_of(line, y[~np.isnan(y)], parameters=limits, priors=priors))
    x = rng.normal(0, 0.5, (posterior.width, 3))
    assert posterior.is_fused
    assert np.column_stack(posterior.density(x)) == pytest.approx(
        np.asarray(posterior.plain_kernel(x)), rel=1e-10
    )


def test_a_wrongly_compiled_posterior_fails(monkeypatch, analyse):
    right = target.scored_by_rows
    monkeypatch.setattr(target, "scored_by_rows", lambda *given: np.asarray(right(*given)) * 1.01)
    counts = {
        "parameters": {"a": {"min": 0}},
        "model": {"y": "poisson(a)"},
        "priors": {"a": "half_normal(9)"},
    }
    row = analyse(counts, {"y": np.arange(40.0)}, kind="posterior").row("mean")
    assert row.status == "failed" and "disagrees" in row.note


@pytest.mark.parametrize("may_fuse", [True, False])
@pytest.mark.parametrize(
    "line",
    [
        "negative_binomial(c * a, b)",
        "truncated(negative_binomial(c * a, b), 0, 50)",
        "beta(c * a, b)",
        "truncated(normal(c * a, b), 0, 20)",
    ],
)
def test_rounding_makes_no_maximum_at_extreme_arguments(line, may_fuse):
    rng = np.random.default_rng(6)
    model = model_of(line, Simulator(model_of(line), THETA).draw(rng, 1)["y"][0])
    sizes = 10 ** np.r_[rng.uniform(-1, 1, 40), rng.uniform(-30, 20, 30), rng.uniform(20, 200, 15)]
    thetas = np.stack([*np.meshgrid(sizes, sizes), np.ones((len(sizes),) * 2)]).reshape(3, -1)
    surface = BatchedNLL(Likelihood(model, may_fuse=may_fuse), batch_of(model.data), same(thetas.shape[1]))
    values = surface.objective("scoring")(thetas, np.arange(thetas.shape[1]))[0]
    assert np.nanmin(values) > values[(np.abs(np.log10(thetas)) <= 1).all(axis=0)].min() - 3


@pytest.fixture
def verdicts(monkeypatch):
    monkeypatch.setattr(guard, "VERDICTS", found := {})
    return found


def counts():
    model = model_of("poisson(30 * a * exp(-b * x) + c)")
    return model, Simulator(model, THETA).draw(np.random.default_rng(7), 11), np.outer(THETA, np.ones(11))


@pytest.mark.parametrize("kind", ["scoring", "hessian"])
@pytest.mark.parametrize("entry", [(3, slice(None)), (5, slice(None)), (12, 9)], ids=str)
def test_a_wrong_gradient_or_curvature_is_replaced(monkeypatch, verdicts, kind, entry):
    right = fused.carried_derivatives

    def wrong(*given):
        found = np.array(right(*given))
        found[entry] *= 1.02
        return found

    monkeypatch.setattr(fused, "carried_derivatives", wrong)
    for ours, theirs in zip(*both_ways(*counts(), kind), strict=True):
        assert ours == pytest.approx(theirs, rel=1e-9)
    assert list(verdicts.values()) == [False]


def test_a_wrong_table_of_log_likelihoods_is_replaced(monkeypatch, verdicts):
    right, (model, batch, thetas) = fused.values, counts()
    monkeypatch.setattr(fused, "values", lambda *given, **named: right(*given, **named) + 1e-3)
    ours, theirs = (log_kernel_table(Likelihood(model, may_fuse=may), batch, thetas) for may in (True, False))
    assert ours == pytest.approx(theirs, rel=1e-12)
    assert list(verdicts.values()) == [False]


@pytest.mark.parametrize("kind", ["scoring", "hessian"])
@pytest.mark.parametrize("line", LINES[len(FORMULAS) :], ids=lambda line: line[:40])
def test_a_right_kernel_is_confirmed_without_compiling_another(monkeypatch, verdicts, line, kind):
    model, members = model_of(line), np.arange(11)
    batch = Simulator(model, THETA).draw(np.random.default_rng(1), 11)
    monkeypatch.delattr(kernels, "derivatives")
    BatchedNLL(Likelihood(model), batch, members).objective(kind)(np.outer(THETA, np.ones(11)), members)
    assert list(verdicts.values()) == [True]


def test_a_posterior_with_a_wrong_gradient_fails(monkeypatch, analyse):
    right = target.scored_by_rows
    monkeypatch.setattr(target, "scored_by_rows", lambda *given: np.asarray(right(*given)) * [1, 1.01])
    study = {"parameters": {"a": {"min": 0}}, "model": {"y": "poisson(a)"}, "priors": {"a": "half_normal(9)"}}
    assert analyse(study, {"y": np.arange(40.0)}, kind="posterior").row("mean").status == "failed"
