"""Mixed models, however they are spelt, against dense matrices."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import optimize, special, stats

from inference.fit.global_fit import space_of
from inference.fit.local.fitter import Fitter
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import BatchedNLL, same
from inference.likelihood.values import log_kernel_table, log_kernels_each
from inference.model.build import build_model
from inference.model.latent import accurate_mixed
from inference.model.latent.closed_form import ByCrossProducts, ByRows
from inference.model.latent.group_quadrature import GroupQuadrature
from inference.model.latent.sparse_laplace import SparseLaplace
from inference.model.simulate import Simulator, batch_of
from inference.outputs.load import load_study

ROWS, POSITIVE = 60, {"min": 0}
RNG = np.random.default_rng(0)
DATA = {
    "g": np.r_[np.arange(12), RNG.integers(12, size=ROWS - 12)],
    "h": RNG.permutation(np.arange(ROWS) % 10),
    "x": RNG.normal(size=ROWS).round(2),
    "se": RNG.uniform(0.5, 2, ROWS).round(2),
    "y": RNG.normal(1, 2, ROWS).round(2),
    "k": RNG.poisson(2, ROWS),
}
DATA |= {
    "school": DATA["g"] // 3,
    "school_of": np.arange(12) // 3,
    "other": (DATA["g"] + DATA["h"] % 5 + 1) % 12,
}
SE = DATA["se"]
PARAMETERS = {
    **{"a": {}, "b": {}, "s": POSITIVE, "t": POSITIVE, "sigma": POSITIVE, "r": {"min": -1, "max": 1}},
    **{"u": {"size": 12}, "v": {"size": 12}},
}
THETA = np.array([0.6, -0.4, 1.3, 0.7, 0.9, 0.35])
STANDARD = {"u": "normal(0, 1)", "v": "normal(0, 1)"}
SLOPES = "a + s * u[g] + (b + t * (r * u + sqrt(1 - r^2) * v)[g]) * x"
CENTRED = {"u": "normal(a, s)", "v": "normal(0, t)"}


def model_of(lines):
    data = {name: values.tolist() for name, values in DATA.items()}
    # A hypothesis reads the parameters that these lines do not.
    other = {"all": {"model": {next(iter(lines.keys() & DATA.keys())): f"normal({SLOPES}, sigma)"}}}
    study = {"data": data, "parameters": PARAMETERS, "model": lines, "hypotheses": other}
    study["outputs"] = {"fit": {"kind": "estimate"}}
    return build_model(load_study(study))


def by_joint_density(model, theta):
    """Laplace's method with dense matrices, from NumPy's own evaluation of the lines as they were written."""
    name = next(name for name in model.lines if name in model.data)

    def lines_at(latent):
        return {line.name: line.distribution for line in model.evaluated(np.r_[theta, latent])}

    def predictor(z):
        latent = np.zeros(24)
        for own in (name for name in model.lines if name in ("u", "v")):
            places, line = model.layout.positions[own] - len(theta), lines_at(latent)[own]
            latent[places] = line.mu + line.scale * z[places]
        mean = lines_at(latent)[name].mean() + np.zeros(ROWS)
        return mean if name == "y" else np.log(mean)

    mean = predictor(np.zeros(24))
    design = np.transpose([predictor(z) - mean for z in np.eye(24)])
    if name == "y":
        covariance = design @ design.T + np.diag(lines_at(np.zeros(24))["y"].scale ** 2 + np.zeros(ROWS))
        return -stats.multivariate_normal.logpdf(DATA["y"], mean, covariance)
    z = np.zeros(24)
    for _ in range(30):
        rate = np.exp(mean + design @ z)
        curvature = np.eye(24) + design.T @ (rate[:, None] * design)
        z += np.linalg.solve(curvature, design.T @ (DATA["k"] - rate) - z)
    return -stats.poisson.logpmf(DATA["k"], rate).sum() + z @ z / 2 + np.linalg.slogdet(curvature)[1] / 2


def at(likelihood, theta, curvature="scoring"):
    objective = BatchedNLL(likelihood, batch_of(likelihood.model.data), same(1)).objective(curvature)
    return [part[..., 0] for part in objective(np.array(theta, float)[:, None], same(1))]


SPELLINGS = {
    "slopes": (ByCrossProducts, {**STANDARD, "y": f"normal({SLOPES}, sigma)"}),
    "slopes from a matrix": (
        ByCrossProducts,
        {
            **STANDARD,
            "y": "normal(sum(stack(1 + 0 * x, x) * (stack(u, v) @ [[s, r], [0, t]])[g], axis=1), se)",
        },
    ),
    "centred and crossed": (ByCrossProducts, {**CENTRED, "y": "normal(u[g] + b * x - v[h] / 2, sigma * se)"}),
    "nested": (
        ByCrossProducts,
        {"v": "normal(a, t)", "u": "normal(v[school_of], s)", "y": "normal(u[g] + b * x, sigma)"},
    ),
    "pairs, which have no blocks": (
        ByCrossProducts,
        {**CENTRED, "y": "normal(u[g] - u[other] + where(x > 0, v[g] - v[other], b), sigma)"},
    ),
    "indicators": (
        ByCrossProducts,
        {**CENTRED, "y": "normal((g[:, None] == arange(12)) @ u + x * mean(v), sigma)"},
    ),
    "a curve": (ByRows, {**CENTRED, "y": "normal(u[g] + v[h] + exp(b * x), sqrt(sigma^2 + se^2))"}),
    "crossed counts": (
        SparseLaplace,
        {**STANDARD, "k": "poisson(exp(a + s * u[h] + (b + t * v[g]) * x / 2))"},
    ),
    "nested, in a distribution that JAX differentiates": (
        SparseLaplace,
        {**CENTRED, "k": "continuous_poisson(exp(u[g] + v[floor(g / 6)] + b * x))"},
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_the_likelihood_and_its_derivatives_are_those_of_dense_matrices(name):
    kind, lines = SPELLINGS[name]
    model = model_of(lines)
    likelihood = Likelihood(model)
    assert type(likelihood.mixed) is kind
    value, gradient, hessian = at(likelihood, THETA, "hessian")
    step = 1e-3 * np.random.default_rng(1).normal(size=6)
    below, here, above = (by_joint_density(model, THETA + k * step) for k in (-1, 0, 1))
    assert value == pytest.approx(here, abs=1e-8)
    assert gradient @ step == pytest.approx((above - below) / 2, abs=1e-6)
    assert step @ hessian @ step == pytest.approx(above - 2 * here + below, rel=2e-3)
    for edge in ([0.6, -0.4, 0, 0.7, 0.9, 1], [0.6, -0.4, 1.3, 0, 0.9, -1]):
        value, gradient, curvature = at(likelihood, edge)
        assert value == pytest.approx(by_joint_density(model, np.array(edge)), abs=1e-8)
        assert np.isfinite(gradient + curvature).all()


@pytest.mark.parametrize(
    "mean", ["exp(u[g]) + v[h]", "u[g] * v[h]", "exp(b * x) * u[0] + v[g]", "max(u[g], v[g])"]
)
def test_other_models_take_the_general_path(mean):
    assert Likelihood(model_of({**CENTRED, "y": f"normal({mean}, sigma)"})).mixed is None


def test_data_that_measure_the_effects_too_closely_take_the_general_path():
    model = model_of(SPELLINGS["slopes"][1])
    assert accurate_mixed(model, THETA) is not None
    assert accurate_mixed(model, THETA * [1, 1, 1, 1, 1e-6, 1]) is None


@pytest.mark.parametrize(
    ("line", "log_pmf"),
    [
        ("binomial(9, logistic({}))", lambda k, x, sigma: stats.binom.logpmf(k, 9, special.expit(x))),
        (
            "poisson((sigma + se) * exp({}))",
            lambda k, x, sigma: stats.poisson.logpmf(k, (sigma + SE) * np.exp(x)),
        ),
        ("poisson(sigma + exp({}))", lambda k, x, sigma: stats.poisson.logpmf(k, sigma + np.exp(x))),
    ],
)
def test_quadrature_of_two_effects_in_each_group_is_that_of_a_fine_grid(line, log_pmf):
    likelihood = Likelihood(model_of({**STANDARD, "k": line.format(f"({SLOPES}) / 2")}))
    assert type(likelihood.mixed) is GroupQuadrature
    u, v = np.meshgrid(*[np.linspace(-7, 7, 71)] * 2)
    u, v, log_weights = (
        u.reshape(-1, 1),
        v.reshape(-1, 1),
        stats.norm.logpdf([u, v]).sum(axis=0).reshape(-1, 1),
    )

    def exact(a, b, s, t, sigma, r):
        rows = log_pmf(
            DATA["k"], (a + s * u + (b + t * (r * u + np.sqrt(1 - r * r) * v)) * DATA["x"]) / 2, sigma
        )
        return -special.logsumexp(rows @ np.eye(12)[DATA["g"]] + log_weights + np.log(0.04), axis=0).sum()

    step = 1e-3 * np.random.default_rng(1).normal(size=6)
    below, here, above = (exact(*THETA + k * step) for k in (-1, 0, 1))
    value, gradient, hessian = at(likelihood, THETA, "hessian")
    assert value == pytest.approx(here, abs=2e-5)
    assert gradient @ step == pytest.approx((above - below) / 2, abs=1e-6)
    assert step @ hessian @ step == pytest.approx(above - 2 * here + below, rel=2e-3)


def test_toys_reach_the_highest_maximum_at_a_variance_of_zero_or_a_correlation_of_one():
    model = model_of(SPELLINGS["slopes"][1])
    truth = np.array([0.6, -0.4, 0.3, 0.0, 0.9, 0.0])
    toys = Simulator(model, truth).draw(np.random.default_rng(2), 400)
    fits = Fitter(Likelihood(model)).fit(toys, truth[:, None], space_of(model))
    assert fits.converged.all()
    assert (fits.theta[2:4] < 1e-3).any(axis=0).sum() > 10 < (np.abs(fits.theta[5]) == 1).sum()
    same_group, x = DATA["g"] == DATA["g"][:, None], DATA["x"]

    def nll(free, y):
        """In the entries of a Cholesky factor, which have no limits."""
        first, second = free[2] + free[3] * x, free[4] * x
        covariance = same_group * (np.outer(first, first) + np.outer(second, second)) + free[5] ** 2 * np.eye(
            ROWS
        )
        residuals = y - free[0] - free[1] * x
        return (
            np.linalg.slogdet(2 * np.pi * covariance)[1] + residuals @ np.linalg.solve(covariance, residuals)
        ) / 2

    for toy in np.argsort(fits.theta[2:4].min(axis=0))[:24:2]:
        lowest = optimize.minimize(nll, [0.6, -0.4, 0.3, 0.1, 0.2, 0.9], (toys["y"][toy],)).fun
        assert fits.value[toy] == pytest.approx(lowest, abs=1e-4)


@pytest.mark.parametrize("line", ["binomial(9, logistic({}))", "poisson(se * exp({}))"])
def test_a_table_of_likelihoods_holds_those_of_each_pair(line):
    model = model_of({"u": "normal(a, s)", "v": "normal(0, 1)", "k": line.format("u[g] + b * x")})
    likelihood, toys = Likelihood(model), Simulator(model, THETA).draw(np.random.default_rng(0), 8)
    thetas = np.repeat(THETA[:, None], 8, axis=1)
    thetas[2] = [0, 0.1, 0.3, 0.5, 0.8, 1.2, 2, 5]
    assert 0.2 < np.isfinite(likelihood.mixed.table(thetas, toys)).mean() < 1
    each = [log_kernels_each(likelihood, toys, theta[:, None].repeat(8, axis=1)) for theta in thetas.T]
    assert log_kernel_table(likelihood, toys, thetas) == pytest.approx(np.array(each), abs=1e-3)


def test_toys_of_groups_that_do_not_differ_are_fitted_alike_one_by_one_and_together():
    model = model_of({"u": "normal(a, s)", "v": "normal(0, 1)", "k": "binomial(9, logistic(u[g] + b * x))"})
    likelihood, theta = Likelihood(model), THETA * [1, 1, 0, 1, 1, 1]
    toys = Simulator(model, theta).draw(np.random.default_rng(0), 2)
    together = BatchedNLL(likelihood, toys, same(1)).objective("scoring")(theta[:, None], same(1))
    alone = at(Likelihood(replace(model, data={"k": toys["k"][0]})), theta)
    chances = special.expit(theta[0] + theta[1] * DATA["x"])
    assert together[0][0] == pytest.approx(-stats.binom.logpmf(toys["k"][0], 9, chances).sum())
    for one, other in zip(together, alone, strict=True):
        assert one[..., 0] == pytest.approx(other)
