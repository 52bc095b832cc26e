import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, special, stats

from inference.distributions.batch import leaves, sample_each
from inference.distributions.quadrature.integrate import checked_integrals
from inference.errors import FormulaError
from inference.formula.parser import parse
from inference.formula.scope import Scope

ROOT_2PI = math.sqrt(2 * math.pi)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("integral(u^2, u, 0, 3)", 9),
        ("integral(u^2, u, 3, 0)", -9),
        ("integral(1 / u, u, 0, 0)", 0),
        ("integral(2, u, 1, 4)", 6),
        ("integral(exp(-u^2 / 2), u, -inf, inf)", ROOT_2PI),
        ("integral(exp(u), u, -inf, 1)", math.e),
        ("integral(1 / (1 + u^2), u, 0, inf)", math.pi / 2),
        ("integral(u^3 / (exp(u) - 1), u, 0, inf)", math.pi**4 / 15),
        ("integral(u^4 * exp(u) / (exp(u) - 1)^2, u, 0, inf)", 4 * math.pi**4 / 15),
        ("integral(exp(-u / 1e-19), u, 0, inf)", 1e-19),
        ("integral(exp(-u), u, 0, 1e9)", 1),
        ("integral(1 + 1e6 * u^2 * exp(-u), u, 0, 1e6)", 3e6),
        ("integral(u^-0.9, u, 0, 1)", 10),
        ("integral(log(u), u, 0, 1)", -1),
        ("integral(1 / sqrt(1 - u^2), u, -1, 1)", math.pi),
        ("integral(sin(u) / u, u, -10, 10)", 2 * special.sici(10)[0]),
        ("integral(sin(u)^2, u, 0, 100 * pi)", 50 * math.pi),
        ("integral(abs(u - 3.3) < 1e-5, u, 0, 1000)", 2e-5),
        ("integral(u^2 > 2, u, 0, 3)", 3 - math.sqrt(2)),
        ("integral(interp(u, arange(500), arange(500)^2), u, 0, 499)", 499**3 / 3 + 499 / 6),
        ("integral(pdf(uniform(7, 7.001), u), u, -inf, inf)", 1),
        ("integral(sum([1, 2] * exp(-[1, 4] * u)), u, 0, inf)", 1.5),
        ("integral(integral(u * v, v, 0, u), u, 0, 2)", 2),
    ],
)
def test_known_integrals(evaluate, formula, expected):
    with checked_integrals() as accuracy_warnings:
        assert evaluate(formula) == pytest.approx(expected, rel=1e-7, abs=0)
    assert not accuracy_warnings


@pytest.mark.parametrize(
    ("peak", "area"),
    [
        ("pdf(normal(a, 0.1), u)", lambda m: 1),
        ("0.1 / ((u - a)^2 + 0.01)", lambda m: np.arctan((1000 - m) / 0.1) + np.arctan(m / 0.1)),
    ],
)
def test_a_narrow_peak_is_found_wherever_it_lies(evaluate, peak, area):
    places = np.random.default_rng(0).uniform(1, 999, 100)
    total = jax.jit(jax.vmap(lambda a: evaluate(f"integral(1 + {peak}, u, 0, 1000)", jnp, a=a)))(places)
    assert np.asarray(total) - 1000 == pytest.approx(area(places), rel=1e-6)


@pytest.mark.parametrize(
    "formula",
    [
        "integral(1 / u, u, 0, 1)",
        "integral(1 / u, u, 1, inf)",
        "integral(1, u, 0, inf)",
        "integral(1 / (u - 0.3)^2, u, 0, 1)",
        "integral(sqrt(5 - u)^3, u, 0, 10)",
        "integral(log(-u), u, 1, 2)",
        "integral(exp(u), u, 0, inf)",
    ],
)
def test_an_integral_that_does_not_exist_is_nan_and_doubted(evaluate, formula):
    with checked_integrals() as accuracy_warnings:
        assert np.isnan(evaluate(formula))
    assert "diverges" in accuracy_warnings[0]


@pytest.mark.parametrize("high", [1000.0, np.array([2.0, 1000.0])])
def test_the_check_finds_a_peak_that_the_fit_misses(evaluate, high):
    with checked_integrals() as accuracy_warnings:
        tree = parse("integral(1 + line(u), u, 0, z)")
        found = Scope(np, {"z": high}, functions={"line": stats.norm(437.3, 0.004).pdf}).evaluate(tree)
    assert np.max(found) == pytest.approx(1000)
    assert "too narrow" in accuracy_warnings[0]


@pytest.mark.parametrize(
    ("formula", "closed"),
    [
        ("integral(u^a, u, 0, b)", lambda a, b: b ** (a + 1) / (a + 1)),
        ("integral(exp(-a * (u - b)^2), u, -inf, inf)", lambda a, b: jnp.sqrt(jnp.pi / a)),
        ("integral(b * u^3 / (exp(u / a) - 1), u, 0, inf)", lambda a, b: b * a**4 * jnp.pi**4 / 15),
        ("integral(where(u < a, u, 5), u, 0, b)", lambda a, b: a * a / 2 + 5 * (b - a)),
        ("integral(exp(-abs(u - a) * b), u, 0, inf)", lambda a, b: (2 - jnp.exp(-a * b)) / b),
        ("integral((a - 0.7) * exp(-u^2) * b, u, -inf, inf)", lambda a, b: (a - 0.7) * b * jnp.sqrt(jnp.pi)),
    ],
)
def test_first_and_second_derivatives(evaluate, formula, closed):
    def both(function):
        gradient = jax.grad(lambda theta: function(*theta))
        return np.asarray(
            jax.jit(lambda theta: jnp.stack(jax.jvp(gradient, [theta], [theta])))(np.array([0.7, 2.0]))
        )

    assert both(lambda a, b: evaluate(formula, jnp, a=a, b=b)) == pytest.approx(
        both(closed), rel=1e-6, abs=1e-8
    )


@pytest.mark.parametrize("xp", [np, jnp])
def test_limits_and_vectors_by_row(evaluate, xp):
    z, k = np.array([0.0, 0.01, 0.5, 2.3, 1090]), np.arange(1.0, 6)
    run = jax.jit if xp is jnp else lambda function: function
    define = {"E": "sqrt(a * (1 + u)^3 + 1 - a)"}
    distances = run(lambda a: evaluate("integral(1 / E, u, 0, z)", xp, define, a=a, z=z))(0.3)
    exact = [
        integrate.quad(lambda u: (0.3 * (1 + u) ** 3 + 0.7) ** -0.5, 0, end, epsrel=1e-11)[0] for end in z
    ]
    assert np.asarray(distances) == pytest.approx(exact, rel=1e-10)
    tails = run(lambda a: evaluate("integral(exp(-a * k * u), u, z, inf)", xp, a=a, z=z, k=k))(0.1)
    assert np.asarray(tails) == pytest.approx(np.exp(-0.1 * k * z) / (0.1 * k), rel=1e-10, abs=0)


def test_a_sum_over_the_variable_is_never_taken_for_rows(evaluate):
    k = np.array([1.0, 2.0])
    assert evaluate("integral(sum(k * u), u, 0, k)", k=k) == pytest.approx([1.5, 6])
    with pytest.raises(FormulaError, match="sums over its variable"):
        evaluate("integral(k * sum(k * u^2), u, 0, k)", k=k)


def test_a_density_must_not_be_negative_or_improper(evaluate):
    def broken(formula, a):
        return [c.requirement for c in evaluate(formula, a=a).conditions() if not np.all(c.holds)]

    assert broken("density(1 + a * x^2, -1, 1)", -1.0) == []
    assert broken("density(1 + a * x^2, -1, 1)", -1.001) == ["the density must not be negative"]
    assert broken("density(1 - 2 * exp(-((x - a) / 0.001)^2), -1, 1)", 0.3) == [
        "the density must not be negative"
    ]
    assert broken("density(x^-a, 1, inf)", 1.0) == ["the density must have a finite, positive integral"]


def test_a_density_for_each_row_and_toy(evaluate):
    k, thetas = np.array([1.0, 30.0]), np.tile([1.0, 3.0], 20)

    def at(a, xp):
        return evaluate("density(exp(-((x - k) / a)^2 / 2), -inf, inf)", xp, a=a, k=k)

    first, rng = at(1.0, np), np.random.default_rng(0)
    assert first.log_density(np.array([0.0, 31.0])) == pytest.approx(stats.norm.logpdf([1, 1]))
    assert stats.kstest((first.sample(rng, (5000, 2)) - k).ravel(), "norm").pvalue > 1e-3
    batched = jax.jit(jax.vmap(lambda a: leaves(at(a, jnp))))(thetas)
    draws = sample_each(first, batched, rng, (40, 200, 2))
    assert stats.kstest(((draws - k) / thetas[:, None, None]).ravel(), "norm").pvalue > 1e-3


def test_the_variable_hides_a_definition_of_the_same_name(evaluate):
    assert evaluate("integral(where(u > 1, u, 0), u, 0, 3)", define={"u": "2 * a"}, a=5.0) == pytest.approx(4)


@pytest.mark.parametrize(
    ("formula", "closed"),
    [
        ("integral(u^-a, u, 0, z)", lambda a, z: z ** (1 - a) / (1 - a)),
        ("integral(exp(-100 * a * u), u, z, inf)", lambda a, z: jnp.exp(-100 * a * z) / (100 * a)),
        ("integral(where(u < a, 1, 0), u, z, 0)", lambda a, z: -jnp.minimum(a, z)),
        ("integral(1 + pdf(normal(a, 0.0003), u), u, a * z - 3, z + 1)", lambda a, z: z + 5 - a * z),
    ],
)
def test_many_rows_of_one_formula(evaluate, formula, closed):
    z = np.random.default_rng(0).uniform(0, 2, 300)

    def both(function):
        return jax.jit(lambda a: (function(a), jax.grad(lambda a: jnp.log(function(a) ** 2).sum())(a)))(0.7)

    values, slope = both(lambda a: evaluate(formula, jnp, a=a, z=z))
    expected, expected_slope = both(lambda a: closed(a, z))
    with checked_integrals() as accuracy_warnings:
        assert evaluate(formula, a=0.7, z=z) == pytest.approx(np.asarray(expected), rel=1e-8, abs=0)
    assert not accuracy_warnings
    assert np.asarray(values) == pytest.approx(np.asarray(expected), rel=1e-8, abs=0)
    assert float(slope) == pytest.approx(float(expected_slope), rel=1e-6)


def test_an_undefined_stretch_spoils_only_the_rows_that_cross_it(evaluate):
    z = np.linspace(0, 2, 200)
    assert evaluate("integral(sqrt(1 - u), u, 0, z)", z=z)[:99] == pytest.approx(
        (1 - (1 - z[:99]) ** 1.5) / 1.5
    )
    assert np.isnan(evaluate("integral(sqrt(1 - u), u, 0, z)", z=z)[101:]).all()
