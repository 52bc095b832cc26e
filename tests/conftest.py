"""Fixtures for every area. Tests run on one thread, as jobs do."""

import os
import subprocess
import sys
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pytest

ROOT = Path(__file__).resolve().parent.parent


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
