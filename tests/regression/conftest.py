import numpy as np
import pytest

from inference.errors import InvalidStudy
from inference.model.build import build_model
from inference.outputs.load import load_study
from inference.outputs.validation import check_study


@pytest.fixture(scope="session")
def table():
    """Sixty rows: two numbers, three factors, two columns of groups and an outcome."""
    rng = np.random.default_rng(19)
    return {
        "x": rng.normal(size=60).round(3),
        "w": rng.uniform(1, 2, 60).round(3),
        "a": np.tile(["q", "p"], 30),
        "f": np.tile(np.repeat(["M", "L", "H"], 2), 10),
        "n": np.tile(np.repeat([10, 2], 6), 5),
        "g": np.repeat(list("ABCDEF"), 10),
        "h": np.tile(np.repeat([1, 2], 5), 6),
        "y": rng.normal(size=60).round(3),
    }


@pytest.fixture(scope="session")
def regression(table):
    """A study of `y` on some terms. `keys` are those of its table, and the rest replace its sections."""

    def make(terms, keys=None, **sections):
        return {
            "data": {"d": {"table": table, **(keys or {})}},
            "parameters": {"b": {"terms": terms}, "sigma": {"min": 0}},
            "model": {"y": "normal(linear(b), sigma)"},
            "outputs": {"fit": {"kind": "estimate"}},
            **sections,
        }

    return make


@pytest.fixture(scope="session")
def model_of():
    def build(study, under="full"):
        loaded = load_study(study)
        if problems := check_study(loaded):
            raise InvalidStudy(*problems)
        return build_model(loaded, under)

    return build
