"""One set of checks that each distribution of single values must pass."""

import re
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, stats

from inference.distributions.base import Distribution
from inference.distributions.batch import leaves, sample_each
from inference.distributions.registry import DISTRIBUTIONS
from inference.fit.global_fit import totals
from inference.model.build import build_model
from inference.model.side_by_side import broadcasts, measured
from inference.numerics.lockstep import lockstep_map
from inference.outputs.load import open_points


class Case(NamedTuple):
    formula: str
    theta: tuple
    peer: object = None


CASES = [
    Case("normal(a, b)", (1, 2), stats.norm(1, 2)),
    Case("lognormal(a, b)", (1, 0.5), stats.lognorm(0.5, scale=np.e)),
    Case("student_t(a, b, c)", (9.5, 1, 2), stats.t(9.5, 1, 2)),
    Case("cauchy(a, b)", (1, 2), stats.cauchy(1, 2)),
    Case("laplace(a, b)", (1, 2), stats.laplace(1, 2)),
    Case("half_normal(a)", (2,), stats.halfnorm(0, 2)),
    Case("half_cauchy(a)", (2,), stats.halfcauchy(0, 2)),
    Case("uniform(a, b)", (1, 3), stats.uniform(1, 2)),
    Case("log_uniform(a, b)", (1, 30), stats.loguniform(1, 30)),
    Case("exponential(scale=a)", (2,), stats.expon(0, 2)),
    Case("gamma(a, rate=b)", (0.7, 2), stats.gamma(0.7, scale=0.5)),
    Case("inverse_gamma(a, b)", (7, 2), stats.invgamma(7, scale=2)),
    Case("weibull(a, b)", (1.7, 2), stats.weibull_min(1.7, scale=2)),
    Case("beta(a, b)", (0.8, 3), stats.beta(0.8, 3)),
    Case("lkj(a)", (2.5,), stats.beta(2.5, 2.5, -1, 2)),
    Case("chi2(a)", (5,), stats.chi2(5)),
    Case("power_law(a, b, c)", (2.5, 2, 20), stats.truncpareto(1.5, 10, scale=2)),
    Case("power_law(a, 1, 30)", (1,), stats.loguniform(1, 30)),
    Case("power_law(a, 2, inf)", (6.5,), stats.pareto(5.5, scale=2)),
    Case("power_law(a, 0, 2)", (-1.5,), stats.powerlaw(2.5, scale=2)),
    Case("crystal_ball(1, a, b, c)", (2, 1.2, 4), stats.crystalball(1.2, 4, 1, 2)),
    Case("crystal_ball(a, 2, b, c)", (1, -1.2, 4)),
    Case("double_crystal_ball(a, 2, b, c, 60, 2)", (1, 1.2, 4), stats.crystalball(1.2, 4, 1, 2)),
    Case("truncated(double_crystal_ball(1, a, 0.8, b, 1.1, c), -2.5, 9)", (1.5, 1, 0.6)),
    Case("voigt(a, b, c)", (1, 2, 0.7)),
    Case("truncated(voigt(a, b, c), -1, 4)", (1, 0.1, 2)),
    Case("exp_normal(a, b, c)", (1, 2, 3), stats.exponnorm(1.5, 1, 2)),
    Case("gev(a, b, c)", (1, 2, 0.3), stats.genextreme(-0.3, 1, 2)),
    Case("gev(a, b, c)", (1, 2, 0), stats.gumbel_r(1, 2)),
    Case("gev(1, a, -b)", (2, 0.4), stats.genextreme(0.4, 1, 2)),
    Case("von_mises(a, b)", (0, 2.5)),
    Case("truncated(von_mises(a, b), 0, 5)", (-0.5, 30)),
    Case("bernstein([a, b, 1, c], -1, 4)", (2, 0.3, 0.5)),
    Case("bernstein([0, 0, a, 0], 2, 5)", (2,), stats.beta(3, 2, 2, 3)),
    Case("poisson(a)", (3.5,), stats.poisson(3.5)),
    Case("poisson(exp(a))", (6,), stats.poisson(np.exp(6))),
    Case("continuous_poisson(a)", (3.5,), stats.poisson(3.5)),
    Case("binomial(12, a)", (0.3,), stats.binom(12, 0.3)),
    Case("binomial(12, logistic(a))", (0,), stats.binom(12, 0.5)),
    Case("bernoulli(a)", (0.3,), stats.bernoulli(0.3)),
    Case("negative_binomial(a, b)", (6, 2), stats.nbinom(2, 0.25)),
    Case("discrete_uniform(2, 9)", (1,), stats.randint(2, 10)),
    Case("categorical([a, b, 0.5])", (0.2, 0.3), stats.rv_discrete(values=([0, 1, 2], [0.2, 0.3, 0.5]))),
    Case(
        "ordered_logistic(a, [b, c])",
        (0.4, -1, 1.5),
        stats.rv_discrete(values=([0, 1, 2], np.diff(stats.logistic(0.4).cdf([-np.inf, -1, 1.5, np.inf])))),
    ),
    Case(
        "zero_inflated(a, binomial(2, b))",
        (0.2, 0.5),
        stats.rv_discrete(values=([0, 1, 2], [0.4, 0.4, 0.2])),
    ),
    Case("truncated(normal(a, b), 0, c)", (1, 2, 4), stats.truncnorm(-0.5, 1.5, 1, 2)),
    Case("truncated(normal(a, b), low=50)", (0, 1), stats.truncnorm(50, np.inf)),
    Case("truncated(exponential(scale=a), b, c)", (2, 1, 4), stats.truncexpon(1.5, 1, 2)),
    Case("truncated(gamma(a, scale=b), 60, 70)", (2, 1)),
    Case("truncated(poisson(a), 1, inf)", (1.5,)),
    Case("mixture(a, normal(b, 0.5), 2, exponential(rate=c))", (1, 3, 0.7)),
    Case("mixture(a, poisson(0), 1 - a, poisson(b))", (0.3, 4)),
    Case("truncated(mixture(a, cauchy(b, 1), 1, uniform(0, 3)), 1, 5)", (2, 2)),
    Case("density(x^a * exp(-b * x), 0, inf)", (2, 1.5), stats.gamma(3, scale=1 / 1.5)),
    Case("density(1 + a * x^2, -1, b)", (0.8, 1)),
    Case("censored(poisson(a), low=2, high=6)", (4,)),
]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.formula)
LEVELS = np.array([0.003, 0.21, 0.47, 0.83, 0.996])


@pytest.fixture
def at(evaluate, case):
    return lambda theta, xp=np: evaluate(case.formula, xp, **dict(zip("abc", theta, strict=False)))


@pytest.fixture
def theta(case):
    return np.array(case.theta, dtype=float)


def slopes(function, theta, step=1e-4):
    """Central differences of fourth order."""
    changes = [
        8 * (function(theta + h) - function(theta - h)) - function(theta + 2 * h) + function(theta - 2 * h)
        for h in step * np.eye(len(theta))
    ]
    return np.stack(changes, -1) / (12 * step)


def test_every_distribution_has_a_case():
    tested = {case.formula.split("(")[0] for case in CASES} | {
        "mvnormal",
        "multinomial",
        "extended",
        "product",
    }
    assert tested == {name for name in DISTRIBUTIONS if " " not in name}


@pytest.mark.parametrize("case", [case for case in CASES if case.peer], ids=lambda case: case.formula)
def test_agrees_with_scipy(case, at, theta):
    ours, peer = at(theta), case.peer
    x = peer.ppf(LEVELS)
    assert ours.quantile(LEVELS) == pytest.approx(x, rel=1e-5 if "density" in case.formula else 1e-8)
    x = np.r_[x, -3.0, 40.0]
    assert ours.log_density(x) == pytest.approx((peer.logpmf if ours.discrete else peer.logpdf)(x), rel=1e-9)
    assert ours.cdf(x) == pytest.approx(peer.cdf(x), rel=1e-9)
    assert np.exp(ours.log_sf(x)) == pytest.approx(peer.sf(x), rel=1e-9)
    if ours.mean() is not None:
        assert (ours.mean(), ours.variance()) == pytest.approx((peer.mean(), peer.var()), rel=1e-9)


@each_case
def test_density_integrates_to_the_cdf(at, theta):
    ours = at(theta)
    low, high = ours.quantile(np.array([0.1, 0.9]))
    if ours.discrete:
        area = np.exp(ours.log_density(np.arange(low + 1, high + 1))).sum()
    else:
        area = integrate.quad(lambda x: np.exp(ours.log_density(x)), low, high, epsabs=1e-8)[0]
        assert area == pytest.approx(0.8, abs=1e-5)
    assert area == pytest.approx(ours.cdf(high) - ours.cdf(low), abs=1e-7)
    assert np.logaddexp(*ours.log_tails(low)) == pytest.approx(0, abs=1e-9)
    assert ours.log_cdf(np.array([-np.inf, np.inf])).tolist() == [-np.inf, 0]


def assert_drawn_from(ours, draws):
    x = ours.quantile(LEVELS)
    share, expected = (draws.reshape(-1, 1) <= x).mean(axis=0), ours.cdf(x)
    assert np.all(
        np.abs(share - expected) <= 4.5 * np.sqrt(np.abs(expected * (1 - expected)) / draws.size) + 1e-12
    )
    assert np.isfinite(ours.log_density(draws)).all()


@each_case
def test_draws_follow_the_cdf(at, theta):
    assert_drawn_from(at(theta), at(theta).sample(np.random.default_rng(1), (100, 100)))


@pytest.mark.parametrize(
    "formula", ["density(x^2 * exp(-x), 0, inf)", "double_crystal_ball(0, 1, 1, 2, 2, 3)"]
)
def test_draws_from_a_table_invert_the_cdf(evaluate, formula):
    ours, shape = evaluate(formula), (7, 20_000)
    levels = ours.cdf(ours.sample(np.random.default_rng(5), shape))
    assert np.abs(levels - np.random.default_rng(5).random(shape)).max() < 1e-7


@each_case
def test_draws_follow_each_toys_own_arguments(at, theta):
    pair = at(theta), at(theta * 1.2 + 0.05)
    batched = [np.stack(both) for both in zip(*map(leaves, pair), strict=True)]
    for ours, draws in zip(
        pair, sample_each(pair[0], batched, np.random.default_rng(2), (2, 2000)), strict=True
    ):
        assert_drawn_from(ours, draws)


@each_case
def test_jax_values_and_gradients(at, theta):
    x = np.r_[at(theta).quantile(LEVELS), -3.0]

    def values(point, xp=np):
        ours = at(point, xp)
        own_shares = ours.tail_shares(x) if type(ours).tail_shares is not Distribution.tail_shares else ()
        return xp.stack([ours.log_density(x), *ours.log_tails(x), *own_shares])

    expected = values(theta)
    assert np.array(at(theta).tail_shares(x)) == pytest.approx(np.exp(expected[1:3]), rel=1e-9, abs=0)
    finite = np.isfinite(expected)
    mix = np.where(finite, np.random.default_rng(3).uniform(1, 2, finite.shape), 0)

    def total(point, xp=np):
        found = values(point, xp)
        return xp.sum(mix * xp.where(finite, found, 0)), found

    gradient, found = jax.jit(jax.grad(lambda point: total(point, jnp), has_aux=True))(theta)
    assert np.asarray(found) == pytest.approx(expected, rel=1e-9, abs=1e-12)
    assert np.asarray(gradient) == pytest.approx(
        slopes(lambda point: total(point)[0], theta), rel=1e-5, abs=1e-5
    )


@each_case
def test_information_is_the_variance_of_the_score(at, theta):
    pairs = at(theta).information()
    if pairs is None:
        return
    gradients = slopes(lambda point: np.array([a for a, _ in at(point).information()]), theta)
    claimed = sum(w * np.outer(g, g) for (_, w), g in zip(pairs, gradients, strict=True))
    draws = at(theta).sample(np.random.default_rng(4), (40_000,))
    score = slopes(lambda point: at(point).log_kernel(draws), theta)
    products = score[:, :, None] * score[:, None, :]
    assert np.all(
        np.abs(products.mean(axis=0) - claimed) <= 4.5 * products.std(axis=0) / 200 + 1e-4 * np.abs(claimed)
    )


@each_case
def test_sweep_points_side_by_side_score_as_each_does_alone(case, at, theta):
    """There are as many points as rows, so that a sum along the wrong axis would go unrefused."""
    samples = at(theta).sample(np.random.default_rng(0), (3, 3))
    names = sorted({*re.findall(r"\b[abc]\b", case.formula)})
    study = {
        "parameters": dict.fromkeys(names),
        "model": {"x": case.formula, "z": "normal(unused, 1)"},
        "outputs": {"fit": {"kind": "estimate"}},
    }
    study["parameters"]["unused"] = None
    sources = (open_points({**study, "data": {"x": x.tolist(), "z": 1}}, {}, False) for x in samples)
    models = [build_model(points.study({})) for points in sources]
    pairs = [(m, np.r_[theta[: len(names)] * k, k]) for m, k in zip(models, (1, 1.01, -1), strict=True)]
    assert broadcasts(models[0]) or re.search(r"\[|density", case.formula)
    together = list(lockstep_map(lambda pair: measured(totals, *pair), pairs, 3))
    assert together == [measured(totals, *pair) for pair in pairs]
    with np.errstate(all="ignore"):
        alone = [totals(model.evaluated(there)) for model, there in pairs]
    assert np.array(together, float) == pytest.approx(np.array(alone, float), rel=1e-12)
