"""Shards and checkpoints are sound only if a block depends on nothing but its label and its number."""

import pytest

from inference.outputs.compute import compute
from inference.outputs.context import Context
from inference.outputs.load import load_study
from inference.pipeline.sharing import Claims, SharedRunner

TRUTH = {"rate": 1}
STUDY = {
    "data": {"x": [0.3, 1.2, 0.1, 2.4, 0.7]},
    "parameters": {"rate": {"min": 0}},
    "model": {"x": "weibull(2, 1 / rate)"},
    "outputs": {
        "fit": {"kind": "estimate"},
        "bootstrap": {"kind": "estimate", "errors": "bootstrap", "toys": 3000},
        "test": {"kind": "test", "h0": {"rate": 1.3}, "via": "toys", "precision": 0.02},
        "tail": {"kind": "test", "h0": {"rate": 2}, "via": "importance", "precision": 0.1},
        "range": {"kind": "interval", "via": "toys", "precision": 0.03},
        "goodness": {"kind": "goodness_of_fit"},
        "power": {"kind": "power", "test": "test", "truth": TRUTH, "precision": 0.02},
        "roc": {"kind": "roc", "test": "test", "truth": TRUTH, "toys": 3000},
        "coverage": {"kind": "coverage", "interval": "range", "truth": TRUTH, "toys": 1000},
        "recovery": {"kind": "recovery", "estimate": "fit", "truth": TRUTH, "toys": 3000},
    },
}


@pytest.mark.parametrize("output", list(STUDY["outputs"])[1:])
def test_blocks_in_any_order_or_from_a_checkpoint_give_the_same_rows(tmp_path, output):
    shared = SharedRunner(tmp_path / "task", Claims(tmp_path / "claims"), lambda: False)

    def backwards(label, numbers, block):
        return reversed(list(shared(label, numbers[::-1], block)))

    def replay(label, numbers, block):
        return shared(label, numbers, lambda number: pytest.fail(f"{label} asked for a new block"))

    study = load_study(STUDY)
    rows = compute(Context(study, output)).rows
    assert all(row.status != "failed" for row in rows)
    assert compute(Context(study, output, runner=backwards)).rows == rows
    assert any(shared.folder.iterdir())
    assert compute(Context(study, output, runner=replay)).rows == rows
