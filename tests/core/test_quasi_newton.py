"""Fits of toys by gradients and one typical curvature."""

import numpy as np
import pytest
from scipy import optimize

from inference.frequentist.statistics.base import tuned_maximiser, tuning_toys
from inference.likelihood.likelihood import Likelihood
from inference.model.build import build_model
from inference.model.simulate import Simulator, batch_of
from inference.numerics.quasi_newton import Preconditioner, minimise
from inference.outputs.load import load_study


@pytest.mark.parametrize("guess", [1.0, 0.2, 5.0])
def test_minima_within_limits_from_a_wrong_curvature(guess):
    rng = np.random.default_rng(2)
    design, targets = rng.normal(size=(30, 8)), rng.normal(size=(30, 50))
    lower, upper = np.full((8, 50), -np.inf), np.full((8, 50), np.inf)
    lower[:2], upper[2], lower[3], upper[3] = 0.0, 0.1, 0.05, 0.05

    def slopes(x, members):
        misses = design @ x - targets[:, members]
        return (misses**2).sum(axis=0) / 2, design.T @ misses

    typical = Preconditioner(guess * np.diag((design**2).sum(axis=0)))
    x, values, converged = minimise(slopes, np.full((8, 50), 0.05), lower, upper, typical, 1e-7)
    bounds = lower[:, 0], upper[:, 0] + 1e-14
    right = [optimize.lsq_linear(design, target, bounds, "bvls") for target in targets.T]
    assert converged.mean() > 0.9 and (x >= lower).all() and (x <= upper).all()
    assert values[converged] == pytest.approx(np.array([fit.cost for fit in right])[converged], abs=1e-6)


def test_a_member_without_a_likelihood_has_not_converged():
    def slopes(x, members):
        return np.where(members == 1, np.nan, (x**2).sum(axis=0) / 2), x

    far = np.full((2, 3), np.inf)
    assert minimise(slopes, np.ones((2, 3)), -far, far, Preconditioner(np.eye(2)), 1e-6)[2].tolist() == [
        True,
        False,
        True,
    ]


def test_each_member_holds_its_own_coordinates():
    rng = np.random.default_rng(5)
    root, vectors, held = rng.normal(size=(9, 6)), rng.normal(size=(6, 40)), rng.random((6, 40)) < 0.3
    held[0], curvature = True, root.T @ root
    found = Preconditioner(curvature).solve(np.where(held, 0, vectors), held, np.arange(6) == 0)
    for solution, vector, free in zip(found.T, vectors.T, ~held.T, strict=True):
        assert solution[free] == pytest.approx(np.linalg.solve(curvature[np.ix_(free, free)], vector[free]))
    nearly_singular = Preconditioner(np.ones((6, 6)) + 1e-14 * np.eye(6))
    assert np.isnan(nearly_singular.solve(vectors, held, np.zeros(6, bool))).all()


def test_toys_of_many_bins_and_parameters_share_a_curvature():
    rng = np.random.default_rng(3)
    shapes, signal = rng.normal(0, 0.1, (40, 14)), np.linspace(0, 3, 40) ** 2
    study = {
        "data": {"shapes": shapes.tolist(), "s": signal.tolist(), "n": [20] * 40, "m": [0.0] * 14},
        "parameters": {"mu": {"min": 0}, "nu": {"size": 14}},
        "model": {"n": "poisson(mu * s + 20 * exp(shapes @ nu))", "m": "normal(nu, 1)"},
        "outputs": {"it": {"kind": "estimate"}},
    }
    model, truth = build_model(load_study(study)), np.r_[0.1, np.zeros(14)]
    maximiser = tuned_maximiser(model, truth[:, None], tuning_toys(model, truth, rng))
    toys = Simulator(model, truth).draw(rng, 100)
    fits = maximiser(toys, [truth[:, None]])
    assert maximiser.fitter.shares_curvature and fits.converged.all()
    assert 10 < (fits.theta[0] == 0).sum() < 60

    def nll(theta, n, m):
        mean = theta[0] * signal + 20 * np.exp(shapes @ theta[1:])
        return np.sum(mean - n * np.log(mean)) + np.sum((m - theta[1:]) ** 2) / 2

    for toy in range(10):
        data, bounds = (toys["n"][toy], toys["m"][toy]), [(0, None), *[(None, None)] * 14]
        right = optimize.minimize(nll, truth, data, "SLSQP", "3-point", bounds=bounds, tol=1e-12)
        assert nll(fits.theta[:, toy], *data) == pytest.approx(right.fun, abs=3e-5)


def test_impacts_with_a_parameter_in_each_of_many_bins(analyse):
    rng, bins = np.random.default_rng(4), 250
    shapes, signal = rng.normal(0.02, 0.1, (bins, 3)), np.linspace(0, 2, bins) ** 2
    n = rng.poisson(20 + signal)
    study = {
        "data": {"a": shapes.tolist(), "s": signal.tolist(), "n": n.tolist()},
        "parameters": {"mu": {"min": 0}, "nu": {"size": 3}, "gamma": {"size": bins, "min": 0}},
        "model": {
            "n": "poisson(gamma * (mu * s + 20 * exp(a @ nu)))",
            "m": "normal(nu, 1)",
            "aux": "poisson(50 * gamma)",
        },
    }
    study["data"] |= {"m": [0.0] * 3, "aux": [50] * bins}
    model = build_model(load_study(study | {"outputs": {"it": {"kind": "estimate"}}}))
    assert Likelihood(model).prefers_gradients(batch_of(model.data))

    def nll(x, last_gamma):
        expected = x[0] * signal + 20 * np.exp(shapes @ x[1:])
        # Each bin's own parameter has its maximum in closed form.
        gamma = (n + 50) / (expected + 50)
        gamma[-1] = last_gamma or gamma[-1]
        terms = gamma * (expected + 50) - n * np.log(expected) - (n + 50) * np.log(gamma)
        return np.sum(terms - 50 + n * np.log(20) - n) + x[1:] @ x[1:] / 2

    def fit(last_gamma=None):
        return optimize.minimize(nll, [1, 0, 0, 0], (last_gamma,), "BFGS", "3-point", tol=1e-8).x

    best = fit()
    gamma = (n[-1] + 50) / (best[0] * signal[-1] + 20 * np.exp(shapes[-1] @ best[1:]) + 50)
    found = analyse(study, kind="impacts", of="mu")
    assert {row.status for row in found.rows} == {"ok"}
    assert found("estimate") == pytest.approx(best[0], abs=1e-6)
    for side, name in ((1, "prefit_impact_up"), (-1, "prefit_impact_down")):
        right = fit(gamma + side / np.sqrt(50))[0] - best[0]
        assert found(name, f"gamma[{bins - 1}]") == pytest.approx(right, abs=1e-5)
