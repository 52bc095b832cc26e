"""Far tails, huge counts and the edges of the parameter space, against 60-digit arithmetic."""

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
from scipy import special, stats

from inference.distributions.incomplete import integrated_beta, integrated_gamma, normal_tails


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(60):
        yield


def test_incomplete_gamma_and_beta_agree_with_scipy():
    rng = np.random.default_rng(0)
    a, b = 10 ** rng.uniform(-3, 5, (2, 3000))
    p = special.expit(rng.normal(0, 8, 3000))
    x = np.maximum(special.gammaincinv(a, p), 1e-100)
    expected = np.array([special.gammainc(a, x), special.gammaincc(a, x)])
    assert np.exp(integrated_gamma(np, a, x)) == pytest.approx(expected, rel=1e-8, abs=0)
    x = np.clip(special.betaincinv(a, b, p), 1e-100, 1 - 1e-15)
    expected = np.array([special.betainc(a, b, x), special.betaincc(a, b, x)])
    assert np.exp(integrated_beta(np, a, b, x, 1 - x)) == pytest.approx(expected, rel=1e-8, abs=0)


def test_normal_tails_under_jax():
    z = np.r_[-1e4, np.linspace(-30, 30, 241)]
    assert np.asarray(jax.jit(lambda z: normal_tails(jnp, z)[0])(z)) == pytest.approx(
        special.log_ndtr(z), rel=1e-12, abs=0
    )


def test_tails_that_underflow(evaluate):
    def log(value):
        return pytest.approx(float(mpmath.log(value)), rel=1e-12)

    assert evaluate("poisson(2)").log_sf(400.0) == log(mpmath.gammainc(401, 0, 2, regularized=True))
    assert evaluate("chi2(3)").log_sf(4000.0) == log(mpmath.gammainc(1.5, 2000, regularized=True))
    assert evaluate("binomial(5000, 0.5)").log_cdf(3.0) == log(
        mpmath.betainc(4997, 4, 0, 0.5, regularized=True)
    )
    tail = mpmath.betainc(150, 0.5, 0, mpmath.mpf(300) / (300 + 10**8), regularized=True) / 2
    assert evaluate("student_t(300, 0, 1)").log_cdf(-1e4) == log(tail)
    assert evaluate("binned(normal(0, 1), [30, 31])")[0] == pytest.approx(stats.norm.sf(30), rel=1e-11, abs=0)


@pytest.mark.parametrize("xp", [np, jnp])
def test_huge_counts(evaluate, xp):
    count, mean = 4e15, 4e15 + 1e8
    run = jax.jit if xp is jnp else lambda function: function
    n, m = mpmath.mpf(count), mpmath.mpf(mean)
    exact = n * mpmath.log(m) - m - mpmath.loggamma(n + 1)
    assert run(lambda a, x: evaluate("poisson(a)", xp, a=a).log_density(x))(mean, count) == pytest.approx(
        float(exact), abs=1e-7
    )
    p = mpmath.mpf(0.25 + 1e-8)
    exact = mpmath.log(mpmath.binomial(4 * n, n)) + n * mpmath.log(p) + 3 * n * mpmath.log(1 - p)
    for formula, a in (
        ("binomial(16e15, a)", float(p)),
        ("binomial(16e15, logistic(a))", float(mpmath.log(p / (1 - p)))),
    ):
        found = run(lambda a, x, formula=formula: evaluate(formula, xp, a=a).log_density(x))(a, count)
        assert found == pytest.approx(float(exact), abs=1e-6)


def test_draws_of_huge_counts(evaluate):
    draws = evaluate("poisson(4e15)").sample(np.random.default_rng(0), (20_000,))
    assert stats.kstest((draws - 4e15) / 4e15**0.5, "norm").pvalue > 1e-3


def with_derivatives(function, at):
    (value, slope), (_, curvature) = jax.jit(lambda a: jax.jvp(jax.value_and_grad(function), [a], [1.0]))(at)
    return [float(value), float(slope), float(curvature)]


LOG_10 = np.log(10)
TWICE_NORMAL = 2 * stats.norm.pdf(0.5)


@pytest.mark.parametrize(
    ("formula", "x", "at", "expected"),
    [
        ("poisson(a)", 0, 0.0, [0, -1, 0]),
        ("binomial(5, a)", 0, 0.0, [0, -5, -5]),
        ("binomial(5, a)", 5, 1.0, [0, 5, -5]),
        ("negative_binomial(a, 2)", 0, 0.0, [0, -1, 0.5]),
        ("bernoulli(logistic(a))", 0, 800.0, [-800, -1, 0]),
        ("bernoulli(1 / (1 + exp(-a)))", 1, 0.0, [-np.log(2), 0.5, -0.25]),
        ("poisson(exp(a))", 1, -800.0, [-800, 1, 0]),
        ("power_law(a, 1, 10)", 1, 1.0, [-np.log(LOG_10), LOG_10 / 2, -(LOG_10**2) / 12]),
        (
            "mixture(a, normal(0, 1), 1, uniform(0, 2))",
            0.5,
            0.0,
            [-np.log(2), TWICE_NORMAL - 1, 1 - TWICE_NORMAL**2],
        ),
        ("mixture(1, lognormal(a, 1), 1, normal(-1, 1))", -1, 0.0, [np.log(stats.norm.pdf(0) / 2), 0, 0]),
        ("mixture(1, normal(a, 1), 1, normal(-a, 1))", 100, 1.0, [stats.norm.logpdf(99) - np.log(2), 99, -1]),
        ("truncated(exponential(rate=a), 1000, inf)", 1001, 2.0, [np.log(2) - 2, -0.5, -0.25]),
        ("density(exp(-a * x), 1000, 2000)", 1001, 2.0, [np.log(2) - 2, -0.5, -0.25]),
        ("density(2 / exp((x - a)^2 / 2), -99, 99)", 50, 0.0, [stats.norm.logpdf(50), 50, -1]),
        ("student_t(1e14, a, 1)", 1, 0.0, [stats.norm.logpdf(1), 1, -1]),
    ],
)
def test_awkward_points(evaluate, formula, x, at, expected):
    found = with_derivatives(lambda a: evaluate(formula, jnp, a=a).log_density(float(x)), at)
    assert found == pytest.approx(expected, rel=1e-10, abs=1e-12)


@pytest.mark.parametrize(
    ("formula", "at", "expected"),
    [
        ("sum(x^a)", 2.0, [1, 0, 0]),
        ("sum((x / a)^(a / 2))", 1.0, [1, -0.5, -0.25]),
        ("a^2 + a^1 + a^0", 0.0, [1, 1, 2]),
        ("a^(x[1] + 1)", 0.0, [0, 0, 2]),
        ("sum(sqrt(a * x))", 4.0, [2, 0.25, -1 / 32]),
        ("sum(where(x > 0, a * log(x) + a^2 / x, 0))", 1.0, [1, 2, 2]),
        ("sum(where(x < a, root, a))", 0.25, [0.75, 2, -2]),
        ("where(a > 0, log(a), where(a < -5, sqrt(-5 - a), a^2))", -1.0, [1, -2, 2]),
        ("cdf(student_t(4, 0, 1), a)", 0.0, [0.5, 0.375, 0]),
        ("sum(binned(normal(a, 1), [-inf, 0, inf]) * x)", 0.0, [0.5, stats.norm.pdf(0), 0]),
        ("logistic(a)", -800.0, [0, 0, 0]),
    ],
)
def test_derivatives_of_functions(evaluate, formula, at, expected):
    define, x = {"root": "sqrt(a - x)"}, np.array([0.0, 1.0])
    assert with_derivatives(lambda a: evaluate(formula, jnp, define, a=a, x=x), at) == pytest.approx(
        expected, abs=1e-12
    )


@pytest.mark.parametrize(
    ("formula", "x"),
    [
        ("poisson(-1)", 0),
        ("poisson(0)", 1),
        ("poisson(inf)", 1),
        ("poisson(2)", 1.5),
        ("normal(0, 0)", 0),
        ("normal(0 / 0, 1)", 0),
        ("binomial(3, 1.1)", 3),
        ("binomial(3, 0.5)", 4),
        ("bernoulli(logistic(inf))", 0),
        ("binomial(inf, 2)", 1),
        ("mixture(inf, chi2(1))", 1),
        ("censored(poisson(inf), below=1)", 1),
        ("uniform(0, inf)", 1),
        ("power_law(1, 1, inf)", 2),
        ("log_uniform(0, 1)", 0.5),
        ("gamma(2, scale=0)", 1),
        ("crystal_ball(0, 1, 1, 1)", 0),
        ("truncated(uniform(0, 1), 2, 3)", 2.5),
        ("mixture(-1, normal(0, 1), 2, normal(1, 1))", 0),
        ("censored(normal(0, -1), low=0)", 0),
    ],
)
def test_impossible_is_minus_infinity(evaluate, formula, x):
    assert evaluate(formula).log_density(float(x)) == -np.inf
