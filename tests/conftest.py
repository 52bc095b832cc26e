"""Fixtures for every area. Tests run on one thread, as jobs do."""

import os
import subprocess
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pytest

from inference.pipeline import collect_garbage_seldom

collect_garbage_seldom()
ROOT = Path(__file__).resolve().parent.parent
# The largest `mc_error` that `near` accepts unless told another, so that a wide error cannot excuse a wrong
# number: as a share of the value, or of a rate's distance from 0 or 1. Each is a little over what the
# default precision gives.
LOOSEST = 0.03
LOOSEST_RATES = {"p": 0.07, "p_local": 0.07, "power": 0.1, "size": 0.1, "coverage": 0.1, "auc": 0.07}


@pytest.fixture(scope="session")
def root():
    """The checkout."""
    return ROOT


@pytest.fixture(scope="session")
def reference():
    """The folder of public reference data beside the checkout."""
    folder = ROOT.parent / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("The reference data are not beside the checkout.")
    return folder


@pytest.fixture
def command(tmp_path):
    """Runs `inference ARGUMENTS` in the test's folder, and checks its exit status."""

    def call(*arguments, status=0, **options):
        line = [sys.executable, "-P", "-m", "inference", *map(str, arguments)]
        done = subprocess.run(
            line, capture_output=True, text=True, timeout=600, **{"cwd": tmp_path, **options}
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    return call


class Found:
    """The rows of one output. `found("p")` is a value, and `found.row("p")` its whole row."""

    def __init__(self, result):
        self.result, self.rows = result, result.rows

    def all(self, quantity, **columns):
        return [
            r
            for r in self.rows
            if r.quantity == quantity and all(getattr(r, k) == v for k, v in columns.items())
        ]

    def row(self, quantity, of=None, **columns):
        (row,) = self.all(quantity, **columns, **({} if of is None else {"of": of}))
        return row

    def __call__(self, quantity, of=None, **columns):
        return self.row(quantity, of, **columns).value

    def near(self, right, quantity, of=None, most_error=None, **columns):
        """Whether a simulated number is sound, precise, and within four of its errors of the right one."""
        row = self.row(quantity, of, **columns)
        if most_error is None:
            size = min(right, 1 - right) if quantity in LOOSEST_RATES else abs(right)
            most_error = LOOSEST_RATES.get(quantity, LOOSEST) * size
        assert row.status in ("ok", "boundary"), row
        assert row.mc_error <= most_error, row
        assert abs(row.value - right) <= 4 * row.mc_error, row
        return True


@pytest.fixture(scope="session")
def analyse():
    """Computes one output, given as keywords, of a study given as YAML or a dict; and its figures."""
    import yaml

    from inference.errors import InvalidStudy
    from inference.outputs.compute import compute
    from inference.outputs.context import Context
    from inference.outputs.load import load_study
    from inference.outputs.validation import check_study

    def call(study, data=None, **output):
        study = yaml.safe_load(study) if isinstance(study, str) else dict(study)
        study["data"] = {**study.get("data", {}), **(data or {})}
        study["outputs"] = {**study.get("outputs", {}), "it": output}
        loaded = load_study(study)
        if problems := check_study(loaded):
            raise InvalidStudy(*problems)
        result = compute(Context(loaded, "it"))
        result.figures()
        return Found(result)

    return call
