"""The reference posteriors, with default settings."""

import runpy
from pathlib import Path

import numpy as np
import pytest

STUDIES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "posteriordb.py"))


@pytest.mark.parametrize("name", STUDIES["NAMES"])
def test_a_reference_posterior(compute, reference, name):
    found = compute(STUDIES["study"](name))
    assert {row["status"] for row in found.rows} == {"ok"}
    for of, right in STUDIES["reference"](name).items():
        mean, sd = found.row("mean", of), found.row("sd", of)
        assert abs(mean["value"] - right["mean"]) < 4 * np.hypot(mean["mc_error"], right["mcse_mean"])
        assert abs(sd["value"] - right["sd"]) < 0.03 * right["sd"] + 3 * sd["mc_error"]
        assert found("r_hat", of) < 1.01
        assert min(found("ess_bulk", of), found("ess_tail", of)) >= 4000
