"""Whole studies from files, on simulated data with known truth."""

import numpy as np
import pytest
from scipy import optimize, stats

import inference

LINE = """
data:
  sources: {file: sources.csv}
parameters:
  intercept:
  slope:
  scatter: {min: 0}
  centre:
  spread: {min: 0}
  true_x: {size: len(x)}
model:
  true_x: normal(centre, spread)
  x: normal(true_x, x_error)
  y: censored(normal(intercept + slope * true_x, sqrt(scatter^2 + y_error^2)), below=upper_limit)
outputs:
  fit: {kind: estimate}
"""

META_ANALYSIS = """
data:
  trials: {file: trials.csv}
parameters:
  mu:
  tau: {min: 0}
  true_effect: {size: len(effect)}
model:
  true_effect: normal(mu, tau)
  effect: normal(true_effect, se)
outputs:
  fit: {kind: estimate}
  heterogeneity: {kind: test, h0: {tau: 0}, via: toys, toys: 2000}
"""


def load(folder, study, table, **columns):
    np.savetxt(
        folder / table,
        np.column_stack([*columns.values()]),
        delimiter=",",
        header=",".join(columns),
        comments="",
    )
    (folder / "study.yaml").write_text(study)
    return inference.load(folder / "study.yaml")


def values(answers, quantity):
    rows = [row for row in answers.rows if row["quantity"] == quantity]
    assert {row["status"] for row in rows} == {"ok"}
    return np.array([row["value"] for row in rows])


def maximum(log_likelihood, start):
    options = {"xatol": 1e-7, "fatol": 1e-10, "maxfev": 5000}
    return optimize.minimize(
        lambda theta: -log_likelihood(*theta), start, method="Nelder-Mead", options=options
    ).x


def test_a_line_with_errors_in_both_variables_scatter_and_upper_limits(tmp_path):
    rng, truth = np.random.default_rng(0), np.array([0.5, 1.0, 0.4, 1.0, 1.2])
    true_x, x_error, y_error = (
        rng.normal(1.0, 1.2, 150),
        rng.uniform(0.3, 0.9, 150),
        rng.uniform(0.1, 0.4, 150),
    )
    x, y = rng.normal(true_x, x_error), rng.normal(0.5 + true_x, np.hypot(0.4, y_error))
    limit = rng.uniform(0, 1, 150)
    y, unseen = np.maximum(y, limit), y < limit
    study = load(
        tmp_path, LINE, "sources.csv", x=x, y=y, x_error=x_error, y_error=y_error, upper_limit=unseen
    )
    fit = study.compute("fit")

    def exact(intercept, slope, scatter, centre, spread):
        """Given its x, a row's y is normal."""
        share = spread**2 / (spread**2 + x_error**2)
        mean = intercept + slope * (centre + share * (x - centre))
        sigma = np.sqrt(scatter**2 + y_error**2 + slope**2 * share * x_error**2)
        of_y = np.where(unseen, stats.norm.logcdf(y, mean, sigma), stats.norm.logpdf(y, mean, sigma))
        return (of_y + stats.norm.logpdf(x, centre, np.hypot(spread, x_error))).sum()

    estimates, errors = values(fit, "estimate"), values(fit, "error")
    assert estimates == pytest.approx(maximum(exact, truth), abs=1e-5)
    assert np.all(np.abs(estimates - truth) < 3 * errors)


def test_a_random_effects_meta_analysis(tmp_path):
    rng = np.random.default_rng(0)
    se = rng.uniform(0.1, 0.4, 25)
    effect = rng.normal(rng.normal(0.3, 0.15, 25), se)
    study = load(tmp_path, META_ANALYSIS, "trials.csv", effect=effect, se=se)
    fit = study.compute("fit")
    estimates, errors = values(fit, "estimate"), values(fit, "error")
    exact = maximum(lambda mu, tau: stats.norm.logpdf(effect, mu, np.hypot(tau, se)).sum(), (0.3, 0.15))
    assert estimates == pytest.approx(np.abs(exact), abs=1e-5)
    assert np.all(np.abs(estimates - (0.3, 0.15)) < 3 * errors)

    def likelihood_ratio(y):
        """With mu profiled in closed form, on a grid of tau."""
        weights = 1 / (np.linspace(0, 0.5, 251)[:, None] ** 2 + se**2)
        total = weights.sum(axis=1)
        deviance = y**2 @ weights.T - (y @ weights.T) ** 2 / total - np.log(weights).sum(axis=1)
        return deviance[..., 0] - deviance.min(axis=-1)

    p = np.mean(likelihood_ratio(rng.normal(0, se, (40_000, 25))) >= likelihood_ratio(effect))
    assert values(study.compute("heterogeneity"), "p") == pytest.approx(
        p, abs=4 * np.sqrt(p * (1 - p) / 2000)
    )
