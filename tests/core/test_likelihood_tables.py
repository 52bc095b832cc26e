"""Likelihoods that are evaluated in groups or in pieces, against SciPy."""

import numpy as np
import pytest
from scipy import stats

from inference.likelihood.likelihood import Likelihood
from inference.likelihood.values import log_kernel_table
from inference.model.build import build_model
from inference.model.formulas import ROW_WEIGHTS
from inference.model.pieces import ROWS_PER_PIECE, cut
from inference.outputs.load import load_study


def model_of(data, line):
    study = {"data": data, "parameters": {"a": {"min": 0}}, "model": line}
    return build_model(load_study({**study, "outputs": {"fit": {"kind": "estimate"}}}))


@pytest.mark.parametrize(("points", "toys"), [(3, 40), (8, 8), (21, 700)])
def test_every_data_set_at_every_theta(points, toys):
    x, a = np.arange(1.0, 6), np.linspace(0, 3, points)
    n = np.random.default_rng(0).poisson(x, (toys, 5)).astype(float)
    likelihood = Likelihood(model_of({"x": x, "n": n[0]}, {"n": "poisson(a * x)"}))
    found = log_kernel_table(likelihood, {"n": n}, a[None])
    true = stats.poisson.logpmf(n, a[:, None, None] * x).sum(axis=2)
    np.testing.assert_allclose(found - found[-1], true - true[-1], atol=1e-9)


@pytest.mark.parametrize("spare", [0, 1, 2, 1000])
def test_pieces_count_each_row_once(spare):
    x = np.arange(1.0, 3 * ROWS_PER_PIECE + spare + 1)
    _, pieces = cut(model_of({"x": x}, {"x": "normal(a, 1)"}).formulas, {"x": x}, len(x))
    assert (pieces["x"] * pieces["x" + ROW_WEIGHTS]).sum(axis=1).mean() == x.sum()
