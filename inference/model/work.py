"""Roughly how much arithmetic a model's likelihood takes, which sizes batches and limits on work."""

import numpy as np

from inference.formula.functions import BUILTINS
from inference.formula.tree import Call, Node, walk
from inference.model.model import Model

# Beside a row with a closed form, which counts one.
PER_ROW_OF_A_CONVOLUTION = 1500


def weight_of(model: Model) -> float:
    """The work of one evaluation, over the number of rows."""
    program, total = model.formulas.program, 0.0
    for name, root in program.roots.items():
        rows = np.size(model.data[name]) if name in model.data else 0
        trees = [
            root,
            *(program.definitions[n] for n in model.formulas.reads(root) if n in program.definitions),
        ]
        calls = [
            node
            for tree in trees
            for node in walk(tree)
            if isinstance(node, Call) and node.function in BUILTINS
        ]
        total += rows * max(1, sum(per_row(model, call, rows) for call in calls))
        total += sum(BUILTINS[call.function].call_cost for call in calls)
    return total / max(model.rows, 1)


def per_row(model: Model, call: Call, rows: int) -> float:
    if "mvnormal" in call.function:
        return rows / 20
    if call.function == "integral" and reads_rows(model, call.arguments[0]):
        return PER_ROW_OF_A_CONVOLUTION
    return BUILTINS[call.function].row_cost


def reads_rows(model: Model, node: Node) -> bool:
    values = {**model.formulas.constants, **model.data}
    return any(np.ndim(values.get(name, 0)) for name in model.formulas.reads(node))
