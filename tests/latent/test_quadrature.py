"""Marginal likelihoods against closed forms and SciPy's quadrature."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from inference.fit.global_fit import space_of
from inference.fit.local.fitter import Fitter
from inference.likelihood.likelihood import Likelihood
from inference.model.latent import accuracy, modes

Y = np.array([0.1, 0.9, -0.4, 0.6, 1.5, 0.3])
SE = np.array([0.2, 0.3, 0.25, 0.2, 0.4, 0.15])
COUNTS = np.array([0, 1, 0, 5, 2, 9, 0, 3, 1, 140, 0, 2])
HITS = np.array([0, 3, 20, 7, 19, 1])
POSITIVE = {"min": 0}


def effects(integrated, line="normal(mu, tau)", y=Y, se=SE, **declared):
    parameters = {"mu": {}, "tau": POSITIVE, "u": {"size": len(y), **declared}}
    return integrated({"y": y, "se": se}, parameters, {"u": line, "y": "normal(u, se)"})


def gamma_poisson(integrated):
    parameters = {"m": POSITIVE, "k": POSITIVE, "rate": {"size": 12}}
    return integrated({"n": COUNTS}, parameters, {"rate": "gamma(k, rate=k / m)", "n": "poisson(rate)"})


def beta_binomial(integrated):
    parameters = {"a": POSITIVE, "b": POSITIVE, "p": {"size": 6, "min": 0, "max": 1}}
    return integrated({"k": HITS}, parameters, {"p": "beta(a, b)", "k": "binomial(20, p)"})


def normal_normal(mu, tau, y=Y, se=SE):
    return stats.norm.logpdf(y, mu, np.hypot(tau, se)).sum()


def convolved(prior, y=Y):
    """By the trapezoid rule on a fine grid."""
    low, high = prior.support()
    total = 0.0
    for value, se in zip(y, SE, strict=True):
        ends = max(low, min(value, prior.median()) - 12 * se), min(high, max(value, prior.median()) + 12 * se)
        u = np.unique(np.r_[np.linspace(*ends, 40_001), np.clip(prior.median(), *ends)])
        total += np.log(integrate.trapezoid(prior.pdf(u) * stats.norm.pdf(value, u, se), u))
    return total


@pytest.mark.parametrize("theta", [(0.4, 0.5), (0.4, 0.0), (-3, 0.01), (2, 3e4)])
def test_normal_effects_at_any_scale(integrated, theta):
    effects(integrated).check(normal_normal, theta, 3e-4 * np.hypot(0.2, [theta[1]] * 2), within=1e-6)


@pytest.mark.parametrize("unit", [1e-30, 1e25])
def test_units_do_not_matter(integrated, unit):
    def exact(mu, tau):
        return normal_normal(mu, tau, Y * unit, SE * unit)

    effects(integrated, y=Y * unit, se=SE * unit).check(exact, (0.4 * unit, 0.5 * unit))


def test_wild_values_are_never_too_high(integrated):
    model, rng = effects(integrated), np.random.default_rng(0)
    for mu, tau in 10.0 ** rng.uniform(-30, 30, (200, 2)) * rng.choice([-1, 1], (200, 2)):
        found = model.derivatives(mu, tau)[0]
        exact = normal_normal(mu, tau) if tau > 0 else -np.inf
        assert found <= exact + 1e-6 * abs(normal_normal(mu, tau)) or found < -100


def test_modes_are_the_shrunken_estimates(integrated):
    weights = 0.5**2 / (0.5**2 + SE**2)
    found = modes(effects(integrated).model, np.array([0.4, 0.5]))
    assert found == pytest.approx([0.4, 0.5, *(0.4 + weights * (Y - 0.4))])


@pytest.mark.parametrize("shape", [0.15, 2, 300])
def test_gamma_poisson_is_negative_binomial(integrated, shape):
    model = gamma_poisson(integrated)
    model.check(
        lambda m, k: stats.nbinom.logpmf(COUNTS, k, k / (k + m)).sum(), (9, shape), (0.003, shape / 1e3)
    )


@pytest.mark.parametrize("theta", [(2, 5), (0.3, 0.2)])
def test_beta_binomial(integrated, theta):
    model = beta_binomial(integrated)
    model.check(lambda a, b: stats.betabinom.logpmf(HITS, 20, a, b).sum(), theta)


@pytest.mark.parametrize("tau", [0, 1, 12])
def test_bernoulli_rows_by_group(integrated, tau):
    rng = np.random.default_rng(1)
    group = rng.permutation(np.repeat(np.arange(8), np.arange(1, 9)))
    hit = rng.random(36) < special.expit(rng.normal(0, 4, 8))[group]
    z = np.linspace(-10, 10, 8001)[:, None]

    def exact(mu, tau):
        rows = special.log_expit((2 * hit - 1) * (mu + tau * z))
        logs = rows @ (group[:, None] == np.arange(8)) + stats.norm.logpdf(z)
        return (special.logsumexp(logs, axis=0) + np.log(20 / 8000)).sum()

    parameters = {"mu": {}, "tau": POSITIVE, "a": {"index": "g"}}
    lines = {"a": "normal(mu, tau)", "hit": "bernoulli(logistic(a[g]))"}
    model = integrated({"hit": 1 * hit, "g": group}, parameters, lines)
    model.check(exact, (0.5, tau))
    assert accuracy(model.model, np.array([0.5, tau]), rng).error < 1e-4


@pytest.mark.parametrize(
    ("line", "declared", "prior"),
    [
        ("student_t(3, mu, tau)", {}, stats.t(3, 0.4, 0.5)),
        ("laplace(mu, tau)", {}, stats.laplace(0.4, 0.5)),
        ("lognormal(mu, tau)", {}, stats.lognorm(0.5, scale=np.exp(0.4))),
        ("uniform(mu - tau, mu + tau)", {}, stats.uniform(-0.1, 1)),
        ("normal(mu, tau)", {"min": 0}, stats.truncnorm(-0.8, np.inf, 0.4, 0.5)),
        ("truncated(normal(mu, tau), 0.6, 1)", {}, stats.truncnorm(0.4, 1.2, 0.4, 0.5)),
        ("half_normal(mu + tau)", {}, stats.halfnorm(0, 0.9)),
        ("weibull(1 / mu, tau)", {}, stats.weibull_min(2.5, 0, 0.5)),
        ("log_uniform(mu, 4 * tau)", {}, stats.loguniform(0.4, 2)),
    ],
)
def test_other_distributions(integrated, line, declared, prior):
    assert effects(integrated, line, **declared).value(0.4, 0.5) == pytest.approx(convolved(prior), abs=3e-5)


@pytest.mark.parametrize("far", [2, 3, 10, 40])
def test_an_outlier_gives_a_heavy_tail_a_second_peak(integrated, far):
    y = np.r_[far, 0.4 + SE[1:]]
    found = effects(integrated, "student_t(3, mu, tau)", y=y).value(0.4, 0.02)
    assert found == pytest.approx(convolved(stats.t(3, 0.4, 0.02), y), abs=1e-4)


def test_a_limited_latent_with_no_spread(integrated):
    effects(integrated, min=0).check(normal_normal, (0.4, 0), (1e-4, 1e-4))


def test_correlated_intercepts_and_slopes(integrated):
    rng = np.random.default_rng(2)
    group, x, y = rng.permutation(np.arange(30) % 7), rng.normal(size=30), rng.normal(size=30)
    lines = {"a": "normal(mu, sa)", "b": "normal(c * (a - mu), sb)", "y": "normal(line, s)"}
    parameters = {"mu": {}, "c": {}, "sa": POSITIVE, "sb": POSITIVE, "s": POSITIVE}
    parameters |= {"a": {"index": "g"}, "b": {"index": "g"}}
    model = integrated({"g": group, "x": x, "y": y}, parameters, lines, define={"line": "a[g] + b[g] * x"})

    def exact(mu, c, sa, sb, s):
        within = sa**2 * np.outer(1 + c * x, 1 + c * x) + sb**2 * np.outer(x, x)
        covariance = within * (group == group[:, None]) + s**2 * np.eye(30)
        return stats.multivariate_normal.logpdf(y, np.full(30, mu), covariance)

    assert (model.plan.groups, model.plan.slots) == (7, 2)
    model.check(exact, (0.2, 0.5, 0.7, 0.4, 0.9))
    model.check(exact, (0.2, 0.5, 0.7, 0.0, 0.9))


def test_a_scalar_latent_beside_rows_without_one(integrated):
    lines = {"shift": "normal(0, 0.3)", "y": "normal(mu + shift, se)", "aux": "normal(mu, 2)"}
    model = integrated({"y": Y, "se": SE, "aux": 1.0}, {"mu": {}, "shift": {}}, lines)
    exact = stats.multivariate_normal.logpdf(Y, np.full(6, 0.2), np.diag(SE**2) + 0.09)
    assert model.value(0.2) == pytest.approx(exact + stats.norm.logpdf(1, 0.2, 2))


def test_a_latent_yield_of_events(integrated):
    lines = {"n": "gamma(k, rate=0.5)", "t": "extended(n, exponential(rate=2))"}
    model = integrated({"t": SE}, {"k": POSITIVE, "n": {}}, lines)
    exact = stats.nbinom.logpmf(6, 3, 1 / 3) + special.gammaln(7) + stats.expon.logpdf(SE, scale=0.5).sum()
    assert model.value(3) == pytest.approx(exact, abs=1e-6)


def test_an_unseen_count_is_summed(integrated):
    seen = np.array([3, 0, 5, 2])
    parameters = {"m": POSITIVE, "N": {"size": 4, "integer": True, "min": 0, "max": 60}}
    model = integrated({"seen": seen}, parameters, {"N": "poisson(m)", "seen": "binomial(N, 0.4)"})
    model.check(lambda m: stats.poisson.logpmf(seen, 0.4 * m).sum(), (7,))


@pytest.mark.parametrize("share", [0.3, 0.0, 1.0])
def test_an_indicator_beside_a_continuous_latent(integrated, share):
    lines = {"odd": "bernoulli(f)", "u": "normal(mu, 0.5 + odd)", "y": "normal(u, se)"}
    parameters = {"mu": {}, "f": {"min": 0, "max": 1}, "odd": {"size": 6, "integer": True}, "u": {"size": 6}}

    def exact(mu, f):
        usual, odd = (stats.norm.pdf(Y, mu, np.hypot(SE, tau)) for tau in (0.5, 1.5))
        return np.log((1 - f) * usual + f * odd).sum()

    integrated({"y": Y, "se": SE}, parameters, lines).check(exact, (0.4, share))


@pytest.mark.parametrize("line", ["normal(mu, tau)", "normal(mu, sqrt(tau))"])
def test_fits_of_toys_leave_a_start_with_no_spread(integrated, line):
    model, y = effects(integrated, line).model, np.random.default_rng(0).normal(0.3, SE, (200, 6))
    fits = Fitter(Likelihood(model)).fit({"y": y}, np.array([[0.3], [0.0]]), space_of(model))
    weights = 1 / (np.linspace(0, 1, 4001)[:, None] ** 2 + SE**2)
    deviance = y**2 @ weights.T - (y @ weights.T) ** 2 / weights.sum(axis=1) - np.log(weights).sum(axis=1)
    # A fit climbs to the first maximum along tau.
    first = deviance[np.arange(200), (np.diff(deviance) > 0).argmax(axis=1)]
    assert np.all(fits.value < first / 2 + 3 * np.log(2 * np.pi) + 1e-3)
    assert (fits.theta[1] > 0).sum() > 30


def test_a_frailty_of_no_variance_is_poisson(integrated):
    parameters = {"m": POSITIVE, "v": POSITIVE, "f": {"size": 12}}
    model = integrated({"n": COUNTS % 14}, parameters, {"f": "gamma(1 / v, scale=v)", "n": "poisson(m * f)"})
    value, gradient, _ = model.derivatives(2, 0)
    assert value == pytest.approx(stats.poisson.logpmf(COUNTS % 14, 2).sum(), abs=1e-4)
    assert gradient[1] == pytest.approx(((COUNTS % 14 - 2) ** 2 - COUNTS % 14).sum() / 2, rel=1e-4)


@pytest.mark.parametrize("size", [1e7, 1e20, 1e40])
def test_a_very_narrow_latent_is_as_good_as_fixed(integrated, size):
    assert gamma_poisson(integrated).value(9, size) == pytest.approx(
        stats.poisson.logpmf(COUNTS, 9).sum(), abs=1e-7 + 1e4 / size
    )
    assert beta_binomial(integrated).value(size, 3 * size) == pytest.approx(
        stats.binom.logpmf(HITS, 20, 0.25).sum(), abs=1e-7 + 1e4 / size
    )
