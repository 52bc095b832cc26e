"""Each shape, whole, censored, in a window and in bins, with arguments over 36 orders of magnitude."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mpmath import mp, mpf
from scipy import optimize, stats

from inference.numerics.jets import jets_of, rewritten
from inference.numerics.vectorised import compiled
from tests.distributions import exact

POINTS = 48
# The formula, its exact form, and each argument's range: real (r), positive (p), above 1 (g) or up to 1 (u).
SHAPES = [
    ("normal(a, b)", exact.normal, "rp"),
    ("lognormal(a, b)", exact.lognormal, "rp"),
    ("half_normal(a)", exact.half_normal, "p"),
    ("cauchy(a, b)", exact.cauchy, "rp"),
    ("half_cauchy(a)", exact.half_cauchy, "p"),
    ("laplace(a, b)", exact.laplace, "rp"),
    ("student_t(a, b, c)", exact.student_t, "prp"),
    ("beta(a, b)", exact.beta, "pp"),
    ("exponential(rate=a)", lambda x, rate: exact.gamma(x, 1, rate), "p"),
    ("gamma(a, rate=b)", exact.gamma, "pp"),
    ("inverse_gamma(a, b)", exact.inverse_gamma, "pp"),
    ("weibull(a, b)", exact.weibull, "pp"),
    ("power_law(a, 0.1, 20)", lambda x, index: exact.power_law(x, index, 0.1, 20), "r"),
    ("crystal_ball(a, b, c, d)", exact.crystal_ball, "rppg"),
    ("double_crystal_ball(a, b, 1.5, c, 0.7, d)", exact.double_crystal_ball, "rpgg"),
    ("exp_normal(a, b, c)", exact.exp_normal, "rpp"),
    ("poisson(a)", exact.poisson, "p"),
    ("binomial(30, a)", lambda x, p: exact.binomial(x, 30, p), "u"),
    ("negative_binomial(a, b)", exact.negative_binomial, "pp"),
    ("mixture(1, normal(a, b), c, normal(-a, 1))", exact.two_normals, "rpp"),
]


def arguments(ranges):
    rng = np.random.default_rng(0)
    sizes = 10 ** (rng.uniform(-1, 1, (len(ranges), POINTS)) * rng.choice([2, 8, 18], (len(ranges), POINTS)))
    signs = rng.choice([-1, 1], POINTS)
    return np.array(
        [
            {"r": size * signs, "p": size, "g": 1 + 1e-15 + size, "u": 1 / (1 + 1e-15 + size)}[kind]
            for kind, size in zip(ranges, sizes, strict=True)
        ]
    )


def exact_logs(shape, theta, start, x, stop):
    """The density and both tails at x: of the whole shape, and then of its window."""

    def between(a, b):
        return b[1] - a[1] if b[1] < a[2] else a[2] - b[2]

    first, here, last = (shape(mpf(point), *theta) for point in (start, x, stop))
    whole = between(first, last)
    # Between the peaks of a mixture, even these digits may not be enough.
    whole = whole if whole > 1e-45 * min(last[1], first[2]) else mp.nan
    values = (*here, here[0] / whole, between(first, here) / whole, between(here, last) / whole)
    return [mp.log(value) if value > 0 else mp.nan for value in values]


def assert_close(found, right, tolerance, where=True):
    with np.errstate(invalid="ignore"):
        wrong = ~(np.abs(found - right) <= tolerance * (1 + np.abs(right))) & where & (np.abs(right) < 1e300)
    assert not wrong.any(), (np.argwhere(wrong), found[wrong], right[wrong])


@pytest.mark.parametrize(("formula", "shape", "ranges"), SHAPES, ids=[shape[0] for shape in SHAPES])
def test_a_value_is_right_or_outside_the_model(evaluate, formula, shape, ranges):
    thetas = arguments(ranges)
    low, x, high = (0.1, 0.3, 0.7) if formula.startswith("beta") else (1.0, 3.0, 7.0)

    window = f"truncated({formula}, {low}, {high})"

    def at(text, theta, xp=np):
        return evaluate(text, xp, **dict(zip("abcd", theta, strict=False)))

    def logs(theta, xp=np):
        whole, cut = at(formula, theta, xp), at(window, theta, xp)
        return [whole.log_density(x), *whole.log_tails(x), cut.log_density(x), *cut.log_tails(x)]

    discrete = at(formula, thetas).discrete
    # Derivatives are along a line on which every argument grows in proportion to its distance from its limit.
    origins = np.array([[kind == "g"] for kind in ranges], float)
    along = (thetas - origins) * np.array([1.0, 0.7, 0.4, 0.2])[: len(ranges), None]
    along = np.where(np.array([[kind == "u"] for kind in ranges]), thetas * (1 - thetas), along)
    with mp.workdps(90):
        h, right, slopes, bends = mpf(10) ** -15, [], [], []
        for theta, direction in zip(thetas.T, along.T, strict=True):
            back, here, on = (
                exact_logs(
                    shape,
                    [mpf(t) + k * h * d for t, d in zip(theta, direction, strict=True)],
                    low - discrete,
                    x,
                    high,
                )
                for k in (-1, 0, 1)
            )
            right.append(here)
            slopes.append((on[3] - back[3]) / (2 * h))
            bends.append((on[3] - 2 * here[3] + back[3]) / h**2)
    right, slopes, bends = np.array(right, float).T, np.array(slopes, float), np.array(bends, float)

    def fused(steps, zero):
        jet = jets_of(lambda s: at(window, list(thetas + s[0] * along), jnp).log_density(x), [steps], 2, zero)
        return rewritten(lambda: jnp.stack(logs(thetas + steps, jnp)), zero), jet.full((0,)), jet.full((0, 0))

    by_jax, slope, bend = map(np.asarray, compiled(fused)(np.zeros(POINTS), np.int64(0)))
    with np.errstate(all="ignore"):
        by_numpy = np.array(logs(thetas))
        shares = at(f"binned({formula}, [{low}, {x + discrete}, {high}])", thetas[:, :, None])
    kept = by_numpy[3] > -np.inf
    assert kept.mean() > 0.4
    assert np.array_equal(kept, by_jax[3] > -np.inf)
    for found in by_numpy, by_jax:
        assert_close(found[:3], right[:3], 1e-9)
        assert_close(found[3:], right[3:], 1e-8, kept)
    assert_close(slope, slopes, 1e-7, kept)
    assert_close(bend, bends, 1e-5, kept)
    counted = shares.sum(axis=1) > 1e-290
    with np.errstate(all="ignore"):
        assert_close(shares.T / shares.sum(axis=1), np.exp(right[4:]), 1e-8, counted)
    middling = kept & (right[4:] > -10).all(axis=0)
    cut = at(window, thetas[:, middling])
    assert cut.quantile(np.exp(right[4, middling]) - 1e-7 * discrete) == pytest.approx(x, abs=1e-5)


@pytest.mark.parametrize(
    ("formula", "x", "right"),
    [
        ("truncated(normal(0, 1e30), 1, 7)", 2.0, -np.log(6)),
        ("truncated(cauchy(1e20, 1), 1, 7)", 2.0, -np.log(6)),
        ("truncated(uniform(-1e15, 1e15), 1, 7)", 2.0, -np.log(6)),
        ("truncated(normal(0, 1), 1, 1 + 2^-40)", 1.0, 40 * np.log(2)),
        ("truncated(exponential(rate=0.3), low=1e15)", 1e15 + 1, np.log(0.3) - 0.3),
        ("truncated(gamma(1e-15, rate=1e-30), 1, 7)", 2.0, -np.log(2 * np.log(7))),
        (
            "truncated(mixture(1, normal(-20, 1), 1, normal(20, 1)), -1, 1)",
            1.0,
            stats.norm.logpdf(19) - stats.norm.logsf(19) - np.log(2),
        ),
        ("truncated(mixture(1, normal(1e9, 1), 1, uniform(0, 9)), 1, 7)", 2.0, -np.log(6)),
    ],
)
def test_windows_that_tails_cannot_measure(evaluate, formula, x, right):
    assert evaluate(formula).log_density(x) == pytest.approx(right, rel=1e-11)


@pytest.mark.parametrize("xp", [np, jnp], ids=["NumPy", "JAX"])
@pytest.mark.parametrize(
    ("formula", "shape", "xs", "arguments"),
    [
        (
            "voigt(0, 1, a)",
            exact.voigt,
            [0, 0.3, -2, 5, 8.5, -20, 39, 1e3, -1e9],
            [0, 1e-20, 1e-7, 0.02, 1, 8.5, 8.6, 1e8],
        ),
        ("von_mises(1, a)", exact.von_mises, [-3.14, -2.2, 0.9, 1, 3, 3.1415], [0, 1e-4, 0.5, 15, 40, 3e3]),
        ("gev(0, 1, a)", exact.gev, [-3, -0.1, 0, 4, 900], [-1e-3, -1e-13, 1e-18, 2e-3, 0.3]),
    ],
    ids=["voigt", "von_mises", "gev"],
)
def test_far_tails(evaluate, formula, shape, xs, arguments, xp):
    x, a = np.meshgrid(np.array(xs, float), np.array(arguments, float))
    ours = evaluate(formula, xp, a=a)
    found = np.array([ours.log_density(x), *ours.log_tails(x)])
    assert_close(found, exact.logs(shape, tuple(xs), tuple(arguments)), 1e-11)


def test_draws_from_a_window_far_narrower_than_its_shape(evaluate):
    draws = evaluate("truncated(normal(5, 1e20), 1, 7)").sample(np.random.default_rng(0), (5000,))
    assert stats.kstest(draws, stats.uniform(1, 6).cdf).pvalue > 1e-3


@pytest.mark.parametrize("low", [-np.inf, -1, 19, 24.9, 26, 300])
def test_bins_of_a_window(evaluate, low):
    high = max(low, 0) + 0.3
    edges = np.r_[-np.inf, high - np.array([2, 0.299, 0.29, 0.1, -1]), np.inf]
    right = -np.diff(stats.truncnorm.sf(edges, low, high))
    for shape in "normal(0, 1)", "exp_normal(0, 1, 1e-14)":
        found = evaluate(f"binned(truncated({shape}, low, high), edges)", low=low, high=high, edges=edges)
        assert found == pytest.approx(right, rel=1e-8, abs=0)


def test_bins_between_two_peaks(evaluate):
    shares = evaluate("binned(mixture(1, normal(-20, 1), 1, normal(20, 1)), [-1, 1])")
    assert shares == pytest.approx([stats.norm.sf(19)], rel=1e-11, abs=0)


def test_reverse_derivatives_pass_an_open_window(evaluate):
    def log_density(a):
        return evaluate("truncated(normal(a, 1), low=0)", jnp, a=a).log_density(1.0)

    assert jax.grad(log_density)(0.0) == pytest.approx(1 - 2 * stats.norm.pdf(0))


@pytest.mark.parametrize(
    ("formula", "peer", "background"),
    [
        ("truncated(normal(a, b), 1, 7)", lambda a, b: stats.norm(a, b), 0),
        (
            "truncated(lognormal(a / 3, b / 10), 1, 7)",
            lambda a, b: stats.lognorm(b / 10, scale=np.exp(a / 3)),
            0,
        ),
        (
            "mixture(0.8, truncated(weibull(a, b), 1, 7), 0.2, uniform(1, 7))",
            lambda a, b: stats.weibull_min(a, scale=b),
            0.2,
        ),
    ],
)
def test_a_shape_in_a_window_has_one_maximum(analyse, formula, peer, background):
    rng, truth = np.random.default_rng(0), (2.5, 3.0)
    x = peer(*truth).ppf(rng.uniform(*peer(*truth).cdf([1, 7]), 300))
    x = np.where(rng.random(300) < background, rng.uniform(1, 7, 300), x)

    def nll(theta):
        density = peer(*theta).pdf(x) / np.diff(peer(*theta).cdf([1, 7]))
        return -np.log((1 - background) * density + background / 6).sum()

    right = optimize.minimize(nll, truth, method="Nelder-Mead", options={"xatol": 1e-7})
    least = {"min": 0} if background else None
    study = {"parameters": {"a": least, "b": {"min": 0}}, "model": {"x": formula}}
    found = analyse(study, {"x": x.tolist()}, kind="estimate")
    assert [found("estimate", name) for name in "ab"] == pytest.approx(right.x, abs=1e-4)
    assert {row.status for row in found.rows} == {"ok"}
