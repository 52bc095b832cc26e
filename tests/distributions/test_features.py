"""Narrow lines, moving steps and densities past the range of a float, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, special, stats

from inference.distributions.quadrature.integrate import checked_integrals
from inference.errors import FormulaError, InvalidStudy

ROOT_2PI = np.sqrt(2 * np.pi)
# Each has the area 1, a position `a` and a width `b`.
LINES = [
    "exp(-0.5 * ((u - a) / b)^2) / (b * sqrt(2 * pi))",
    "exp(-(u - a) * (u - a) / (2 * b^2)) / (b * sqrt(2 * pi))",
    "10^(-z^2 / (2 * log(10))) / (b * sqrt(2 * pi))",
    "exp(-(log(u / a) * a / b)^2 / 2) * a / (u * b * sqrt(2 * pi))",
    "exp(-z^2 / 2 - z^2 / 2) / (b * sqrt(pi))",
    "exp(-z - exp(-z)) / b",
    "exp(-abs(z)) / (2 * b)",
    "z^2 * exp(-z^2 / 2) / (b * sqrt(2 * pi))",
    "2 / (pi * b * (1 + z^2)^2)",
    "2 * (1 + z^2)^-2 / (pi * b)",
    "4 * u * (a * b)^3 / (pi * ((u^2 - a^2)^2 + (a * b)^2)^2)",
    "1 / (2 * b * cosh(z)^2)",
    "logistic(z) * logistic(-z) / b",
    "1 / ((1 + exp(z)) * (1 + exp(-z)) * b)",
    "(erf(z + 1) - erf(z - 1)) / (4 * b)",
    "pdf(normal(a, b), u)",
    "pdf(normal(sigma=b, mu=u), a)",
    "pdf(shape, u)",
    "pdf(gamma((a / 0.3)^2, scale=0.09 / a), u)",
    "pdf(lognormal(log(a), b / a), u)",
    "pdf(mixture(1, normal(a, b), 2, truncated(laplace(a / 3, b), 0, a)), u)",
    "(cdf(normal(a, b), u + b) - cdf(normal(a, b), u)) / b",
    "sum(binned(normal(u, b), [a, a + b, a + 2 * b])) / (2 * b)",
    "(u > a and u < a + b) / b",
    "(z^2 < 1) / (2 * b)",
    "(abs(sqrt(u) - sqrt(a)) < b / 100) * 25 / (b * sqrt(a))",
    "(u^2 - 2 * a * u + a^2 < 1) / 2",
    "max(0, 1 - z^2) * 0.75 / b",
    "mean(pdf(normal([a, a / 2, a / 7], b), u))",
    " + ".join(f"pdf(normal(a / {k}, b), u) / 20" for k in range(1, 21)),
]
DEFINE = {"z": "(u - a) / b", "shape": "student_t(9, a, b)"}


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[:50])
def test_a_narrow_line_of_any_shape_is_found(evaluate, line):
    rng = np.random.default_rng(0)
    for a, b in zip(rng.uniform(1000, 9000, 2), (1e-2, 1e-4), strict=True):
        with checked_integrals() as accuracy_warnings:
            found = evaluate(f"integral(0.001 + {line}, u, 0, 10000)", define=DEFINE, a=a, b=b)
        assert (found, accuracy_warnings) == (pytest.approx(11, rel=1e-7), [])


def derivatives(function, at):
    def both(theta):
        gradient = jax.grad(lambda theta: function(*theta))
        return jnp.hstack([function(*theta), *jax.jvp(gradient, [theta], [theta])])

    return np.asarray(jax.jit(both)(np.array(at)))


@pytest.mark.parametrize(
    ("formula", "closed"),
    [
        ("integral(where(u^2 < a, b, 0), u, 0, 10)", lambda a, b: b * jnp.sqrt(a)),
        ("integral(log(u) > a / b, u, 0, 10)", lambda a, b: 10 - jnp.exp(a / b)),
        ("integral(u * (u * (b - u) > a), u, -inf, inf)", lambda a, b: b * jnp.sqrt(b * b - 4 * a) / 2),
        ("integral(min(sqrt(u), a * b), u, 0, 9)", lambda a, b: 9 * a * b - (a * b) ** 3 / 3),
        ("integral(cos(u) > a / b, u, -pi, pi)", lambda a, b: 2 * jnp.arccos(a / b)),
        ("integral(floor(u / a), u, 0, b)", lambda a, b: 2 * b - 3 * a),
        ("integral(sum(u^3 < [a, b]), u, 0, 5)", lambda a, b: a ** (1 / 3) + b ** (1 / 3)),
        ("integral(1 + a * pdf(normal(b, 1e-5), u) * u, u, 0, 1000)", lambda a, b: 1000 + a * b),
    ],
)
def test_derivatives_follow_a_step_or_a_line_as_it_moves(evaluate, formula, closed):
    found = derivatives(lambda a, b: evaluate(formula, jnp, a=a, b=b), [0.7, 2.0])
    assert found == pytest.approx(derivatives(closed, [0.7, 2.0]), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("rows", [3, 300])
def test_steps_and_lines_by_row(evaluate, rows):
    z = np.random.default_rng(1).uniform(1, 9, rows)
    assert evaluate("integral(u^2 < a * z, u, 0, 10)", a=2.0, z=z) == pytest.approx(np.sqrt(2 * z))
    assert evaluate("integral(u^2 < a, u, 0, z)", a=20.0, z=z) == pytest.approx(np.minimum(z, np.sqrt(20)))
    comb = " + ".join(f"pdf(normal({k}, 1e-7), u)" for k in range(1, 9))
    assert evaluate(f"integral(1 + {comb}, u, 0, z)", z=z) == pytest.approx(z + np.floor(z))


@pytest.mark.parametrize(
    ("formula", "says"),
    [
        ("integral(sin(a * u) > 0.5, u, 0, 60)", "steps or more that move"),
        ("integral(1 + pdf(normal(a, 1e-20), u), u, 0, 5)", "too narrow"),
        ("integral(1 + sum(pdf(normal(a * arange(100), 1e-6), u)), u, 0, 200)", "split the sum"),
    ],
)
def test_what_cannot_be_resolved_is_doubted(evaluate, formula, says):
    with checked_integrals() as accuracy_warnings:
        evaluate(formula, a=1.3)
    assert says in accuracy_warnings[0]


def von_mises(x):
    return 5000 * (np.cos(x - 1) - 1) - np.log(2 * np.pi * special.i0e(5000))


@pytest.mark.parametrize(
    ("formula", "x", "exact"),
    [
        ("density(exp(a * cos(x - 1)), -pi, pi)", 1.01, von_mises),
        ("density(exp(cos(x - 1))^a, -pi, pi)", -2.0, von_mises),
        ("density(x^a * exp(-x), 0, inf)", 5100.0, stats.gamma(5001).logpdf),
        ("density(x^(200 * a) / exp(x), 0, inf)", 1e6, stats.gamma(1e6 + 1).logpdf),
        ("density(x^a * (1 - x)^(2 * a), 0, 1)", 0.33, stats.beta(5001, 10001).logpdf),
        ("density(x^-a, 1000, inf)", 1000.1, stats.pareto(4999, scale=1000).logpdf),
        ("density((1 + x^2 / a)^(-(a + 1) / 2), -inf, inf)", 300.0, stats.t(5000).logpdf),
        ("density(exp(a - x) + 3 * exp(a - 2 * x), 0, inf)", 2000.0, lambda x: -x - np.log(2.5)),
        ("density(where(x < 0, exp(x - a), exp(-x - a)), -inf, inf)", 900.0, lambda x: -x - np.log(2)),
        (
            "density(sqrt(pdf(normal(a, 1), x)), 0, 1)",
            1.0,
            stats.truncnorm(-5000 / 2**0.5, -4999 / 2**0.5, 5000, 2**0.5).logpdf,
        ),
        ("density(1 / cosh(x - a)^2, -inf, inf)", 0.0, stats.logistic(5000, 0.5).logpdf),
        ("density(1 / expm1(x), a, inf)", 5001.0, stats.expon(5000).logpdf),
        ("density(sum([1, 3] * exp(a - [1, 2] * x)), 0, inf)", 2000.0, lambda x: -x - np.log(2.5)),
    ],
)
def test_a_density_may_be_past_the_range_of_a_float(evaluate, formula, x, exact):
    with checked_integrals() as accuracy_warnings:
        found = evaluate(formula, a=5000.0).log_density(np.array(x))
    assert (found, accuracy_warnings) == (pytest.approx(exact(x), rel=1e-7), [])


@pytest.mark.parametrize("spread", [1, 1e5])
def test_each_row_of_a_density_has_its_own_scale(evaluate, spread):
    low = spread * np.random.default_rng(2).random(200)
    found = evaluate("density(exp(-a * x), low, low + 50)", a=2.0, low=low).log_density(low + 1)
    assert found == pytest.approx(np.log(2) - 2, rel=1e-8)


def test_a_weight_of_zero_in_a_density_keeps_its_slope(evaluate):
    def ours(a, b):
        return evaluate("density(a * exp(800 - x) + exp(800 - b * x), 0, inf)", jnp, a=a, b=b).log_density(
            1.0
        )

    def closed(a, b):
        return jnp.log((a * jnp.exp(-1.0) + jnp.exp(-b)) / (a + 1 / b))

    assert derivatives(ours, [0.0, 2.0]) == pytest.approx(derivatives(closed, [0.0, 2.0]), rel=1e-6)


def test_a_fit_goes_past_where_its_density_would_overflow(analyse):
    th = stats.vonmises.rvs(1500, 1, size=25, random_state=3)
    length = np.abs(np.exp(1j * th).mean())
    kappa = optimize.brentq(lambda k: special.i1e(k) / special.i0e(k) - length, 1, 1e5)
    study = {
        "parameters": {"mu": {"min": "-pi", "max": "pi"}, "kappa": {"min": 0}},
        "model": {"th": "density(exp(kappa * cos(th - mu)), -pi, pi)"},
    }
    row = analyse(study, {"th": th}, kind="estimate").row("estimate", "kappa")
    assert kappa > 710 and (row.status, row.value) == ("ok", pytest.approx(kappa, rel=1e-4))


@pytest.mark.parametrize("section", ["data", "define"])
def test_a_constant_integral_finds_its_line_too(analyse, section):
    study = {"parameters": {"a": None}, "model": {"y": "normal(a * area, 1)"}}
    study[section] = {"area": "integral(1e-5 + exp(-0.5 * ((u - 6563.3) / 0.01)^2), u, 0, 10000)"}
    found = analyse(study, {"y": 50}, kind="estimate")("estimate", "a")
    assert found == pytest.approx(50 / (0.1 + 0.01 * ROOT_2PI), rel=1e-7)


def test_integrals_nested_too_deep_are_refused(analyse, evaluate):
    with pytest.raises(FormulaError, match="over 3 deep"):
        evaluate("integral(integral(integral(integral(a, s, 0, t), t, 0, u), u, 0, v), v, 0, 1)", a=1.0)
    levels = {f"f{k}": f"integral(f{k - 1}, u{k - 1}, 0, u{k})" for k in (1, 2, 3)}
    study = {
        "parameters": {"a": None},
        "define": {"f0": "a * u0", **levels},
        "model": {"y": "normal(integral(f3, u3, 0, 1), 1)"},
    }
    with pytest.raises(InvalidStudy, match="over 3 deep"):
        analyse(study, {"y": 1}, kind="estimate")


def test_nested_integrals_are_refused_by_their_size(evaluate):
    cube = "integral(integral(integral(exp(-u - v - w), u, 0, {0}), v, 0, {0}), w, 0, {0})"
    with checked_integrals() as accuracy_warnings:
        assert (evaluate(cube.format(1)), accuracy_warnings) == (pytest.approx((1 - np.exp(-1)) ** 3), [])
    with pytest.raises(FormulaError, match="points, and the limit is"):
        evaluate(cube.format("inf"))


def test_a_reported_integral_that_cannot_be_resolved_fails(analyse):
    study = {
        "parameters": {"a": None},
        "define": {"lit": "integral(sin(a * u) > 0.5, u, 0, 60)"},
        "model": {"y": "normal(a, 0.1)"},
    }
    row = analyse(study, {"y": 1.3}, kind="estimate", of="lit").row("estimate")
    assert row.status == "failed" and "steps" in row.note


def test_toys_of_a_density_hold_its_narrow_line(evaluate):
    shape = evaluate("density(1 + 1000 * pdf(normal(a, 1e-4), x), 0, 1000)", a=437.3)
    draws = shape.sample(np.random.default_rng(4), (20_000,))
    near = draws[np.abs(draws - 437.3) < 1e-3]
    assert stats.binomtest(len(near), len(draws)).pvalue > 1e-3
    assert stats.kstest(near, stats.norm(437.3, 1e-4).cdf).pvalue > 1e-3
