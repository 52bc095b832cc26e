"""Latent values that do not separate."""

import numpy as np
import pytest
from scipy import special, stats

from inference.model.latent import accuracy
from inference.model.simulate import Simulator

POSITIVE = {"min": 0}


@pytest.mark.parametrize("theta", [(0.2, 0.7, 0.4), (0.2, 0.7, 0.0), (0.2, 0.0, 0.0)])
def test_crossed_normal_effects_are_exact(integrated, theta):
    rng = np.random.default_rng(0)
    person, item, y = np.arange(40) % 9, rng.permutation(np.arange(40) % 5), rng.normal(size=40)
    parameters = {"mu": {}, "sa": POSITIVE, "sb": POSITIVE, "a": {"index": "person"}, "b": {"index": "item"}}
    lines = {"a": "normal(mu, sa)", "b": "normal(0, sb)", "y": "normal(a[person] + b[item], 0.8)"}
    model = integrated({"person": person, "item": item, "y": y}, parameters, lines)

    def exact(mu, sa, sb):
        covariance = sa**2 * (person == person[:, None]) + sb**2 * (item == item[:, None]) + 0.64 * np.eye(40)
        return stats.multivariate_normal.logpdf(y, np.full(40, mu), covariance)

    assert (model.plan.slots, model.plan.shared) == (1, 5)
    model.check(exact, theta)
    found = accuracy(model.model, np.array(theta), rng)
    assert (found.method, found.error) == ("closed form", 0)


@pytest.mark.parametrize("tau", [0.8, 0.0])
def test_a_gaussian_process_is_exact(integrated, tau):
    t, y = np.arange(12.0), np.sin(np.arange(12.0))
    lines = {"f": "mvnormal(mu, tau^2 * exp(-abs(t[:, None] - t) / 3))", "y": "normal(f, 0.3)"}
    model = integrated({"t": t, "y": y}, {"mu": {}, "tau": POSITIVE, "f": {"size": 12}}, lines)

    def exact(mu, tau):
        covariance = tau**2 * np.exp(-np.abs(t[:, None] - t) / 3) + 0.09 * np.eye(12)
        return stats.multivariate_normal.logpdf(y, np.full(12, mu), covariance)

    model.check(exact, (0.3, tau), (1e-4, 5e-5))


def test_importance_sampling_measures_the_error(integrated):
    """Single yes-or-no rows are the worst case, and with a shared shift they have a nested quadrature."""
    hit = np.arange(20) % 3 == 0
    lines = {"shift": "normal(0, 0.5)", "u": "normal(mu, 2)", "hit": "bernoulli(logistic(u + shift))"}
    model = integrated({"hit": 1 * hit}, {"mu": {}, "shift": {}, "u": {"size": 20}}, lines)
    z, weights = np.polynomial.hermite_e.hermegauss(80)
    weights /= weights.sum()

    def error(mu):
        p = special.expit(mu + 0.5 * z[:, None] + 2 * z) @ weights
        return np.log(weights @ (p**7 * (1 - p) ** 13)) - model.value(mu)

    found = accuracy(model.model, np.array([-1.1]), np.random.default_rng(0))
    assert float(found.note.split()[-1].rstrip(".")) == pytest.approx(error(-1.1), abs=0.1)
    assert 0.5 < found.error / max(abs(error(-1.1 + side) - error(-1.1)) for side in (-0.9, 0.9)) < 2


def test_toys_of_a_process_with_no_spread_sit_at_its_mean(integrated):
    lines = {"f": "mvnormal(mu, tau^2 * [[1, 0.5], [0.5, 1]])", "y": "normal(f, 0.3)"}
    model = integrated({"y": [0, 1]}, {"mu": {}, "tau": POSITIVE, "f": {"size": 2}}, lines).model
    latent = Simulator(model, np.array([0.4, 0.0])).draw_with_latent(np.random.default_rng(0), 3)[1]
    assert latent["f"] == pytest.approx(np.full((3, 2), 0.4))


def test_rows_with_a_kink_are_refused(analyse):
    parameters = {"s": POSITIVE, "a": {"index": "person"}, "b": {"index": "item"}}
    lines = {"a": "normal(0, s)", "b": "normal(0, s)", "y": "laplace(a[person] + b[item], 1)"}
    data = {"person": np.arange(40) % 9, "item": np.arange(40) % 5, "y": np.sin(np.arange(40))}
    (row, *_) = analyse({"parameters": parameters, "model": lines}, data, kind="estimate").rows
    assert row.status == "failed" and "no curvature" in row.note
