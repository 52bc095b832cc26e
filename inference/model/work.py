"""Roughly how much arithmetic a model's likelihood takes, which sizes batches and limits on work."""

import numpy as np

from inference.arrays import Floats
from inference.formula.functions import BUILTINS
from inference.formula.tree import Call, Node, walk
from inference.model.formulas import SOLUTION
from inference.model.model import Model, by_form
from inference.model.ode.solver import Solver
from inference.model.ode.system import LANES

# Beside a row with a closed form, which counts one.
PER_ROW_OF_A_CONVOLUTION = 1500
# A fused kernel interpolates a density's convolution between some hundreds of points. As timed, a pass.
PER_INTERPOLANT = 1.5e5
# A covariance that the parameters move is built and factored in every evaluation. Timed on 10 to 200 rows.
PER_ENTRY_OF_A_COVARIANCE = 14
# For each state of differential equations, as timed: an interval of a system that is not stiff, of which the
# solver makes at least so many; each call of the rates that LSODA needs; and a matrix exponential's entry.
PER_INTERVAL, FEWEST_INTERVALS, PER_CALL, PER_ENTRY = 60, 20, 2.5, 8


@by_form
def weight_of(model: Model, is_fused: bool = False) -> float:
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
        if is_fused and (nested := [call for call in calls if "nests" in dict(call.keywords)]):
            total += PER_INTERPOLANT * len(nested)
            calls = [call for call in calls if call.function != "integral"]
        total += rows * max(1, sum(per_row(model, call, rows) for call in calls))
        total += sum(BUILTINS[call.function].call_cost for call in calls)
    return (total + solver_work(model)) / max(model.rows, 1)


def per_row(model: Model, call: Call, rows: int) -> float:
    if call.function == "mvnormal":
        is_factored = "inverse" in dict(call.keywords)
        return rows / 20 if is_factored else PER_ENTRY_OF_A_COVARIANCE * rows
    if call.function == "integral" and reads_rows(model, call.arguments[0]):
        return PER_ROW_OF_A_CONVOLUTION
    return BUILTINS[call.function].row_cost


def reads_rows(model: Model, node: Node) -> bool:
    values = {**model.formulas.constants, **model.data}
    return any(np.ndim(values.get(name, 0)) for name in model.formulas.reads(node))


def solver_of(model: Model) -> Solver | None:
    """That of `ode`, if the likelihood needs it."""
    program = model.formulas.program
    solver = program.functions[SOLUTION] if SOLUTION in program.definitions else None
    return solver if isinstance(solver, Solver) else None


def solver_work(model: Model) -> float:
    if (solver := solver_of(model)) is None:
        return 0.0
    states, (intervals, labels) = len(solver.system.states), solver.extent
    if solver.system.form != "general":
        return PER_ENTRY * states**2 * max(states / 2, 1) * intervals * labels
    return PER_INTERVAL * states * max(intervals, FEWEST_INTERVALS) * labels


def fewest_members(model: Model) -> int:
    """In a compiled call, to fill the lanes of the solver of `ode`."""
    solver = None if model.has_latent else solver_of(model)
    return 1 if solver is None else max(LANES // solver.extent[1], 1)


def underestimate(model: Model, theta: Floats) -> float:
    """How many times more work a solve takes at theta than `solver_work` guesses, as a stiff one does."""
    if (solver := solver_of(model)) is None:
        return 1.0
    model.formulas.evaluate(np, theta, model.data)
    calls = next((found.calls for found in reversed(solver.last.values())), 0)
    return max(PER_CALL * len(solver.system.states) * calls / solver_work(model), 1.0)
