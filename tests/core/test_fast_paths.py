"""Each fast path against the plain one, on seeded models."""

import numpy as np
import pytest

from inference.methods.compute import compute
from inference.methods.context import Context
from inference.model import pieces
from inference.model.build import build_model
from inference.study.load import load_study

LONG = pieces.FEWEST_ROWS + 77


def study_of(data, parameters, model, trust=False, **more):
    written = {"data": data, "parameters": parameters, "model": model}
    return load_study({**written, "outputs": {"fit": {"kind": "estimate"}}, **more}, trust=trust)


def estimates(study):
    return {row.of: row.value for row in compute(Context(study, "fit")).rows if row.quantity == "estimate"}


@pytest.mark.parametrize("name", ["across", "exp"])
def test_a_python_function_is_given_all_the_rows(tmp_path, name):
    (tmp_path / "own.py").write_text(f"import jax.numpy as jnp\ndef {name}(v):\n    return jnp.cumsum(v)\n")
    x = np.random.default_rng(0).uniform(1, 2, LONG)
    data, line = {"x": x, "y": 2 * np.cumsum(x)}, f"normal({name}(b * x), 1)"
    study = study_of(data, {"b": None}, {"y": line}, True, python=str(tmp_path / "own.py"))
    assert not pieces.has_separate_rows(build_model(study))
    assert estimates(study) == pytest.approx({"b": 2}, rel=1e-9)


def test_a_line_as_long_as_a_piece_counts_once():
    data = {"y": np.zeros(LONG), "z": np.ones(pieces.ROWS_PER_PIECE)}
    study = study_of(data, {"a": None}, dict.fromkeys(data, "normal(a, 1)"))
    assert estimates(study) == pytest.approx({"a": np.concatenate([*data.values()]).mean()})
