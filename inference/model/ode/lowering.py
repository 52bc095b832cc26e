"""The `ode` section as definitions: one that calls the solver, and one for each state that picks its rows."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from inference.arrays import Array, Floats
from inference.errors import FormulaError
from inference.formula.lines import ZERO, call
from inference.formula.tree import Call, Index, Name, Node, Number
from inference.model.compiler import Compiler
from inference.model.formulas import SOLUTION
from inference.model.ode.checks import check_values
from inference.model.ode.rows import ARRANGING, PICKING, Rows, time_table
from inference.model.ode.solver import Solver
from inference.model.ode.split import Split
from inference.model.ode.stops import with_repeats

# The implicit method inverts a dense matrix of the states.
MOST_STATES = 100


def with_states(
    compiler: Compiler,
    lines: Mapping[str, Node],
    theta: Floats,
    limits: tuple[Floats, Floats],
    located: Callable[..., AbstractContextManager[None]],
) -> Compiler:
    """`limits` hold for theta throughout the study. `located` of a key's path places errors there."""
    ode = compiler.study.ode
    assert ode is not None
    with located("ode", "states"):
        if not 0 < len(ode.states) <= MOST_STATES:
            cause = f"`ode` has {len(ode.states)} states, and it may have from 1 to {MOST_STATES}."
            raise FormulaError(cause, "Write each as `x: {initial: 1, rate: -k * x}`.")
    rows = Rows(compiler, ode, lines, located)
    rows.check()
    # Elements that are equal in the example would hide that a formula differs between rows.
    theta = theta + np.random.default_rng(0).uniform(0, 0.01, len(theta)) * ~compiler.layout.integer
    # Each input that varies costs a sensitivity, so `2 * k` and `k / V` may be better left as `k` and `V`.
    chosen = min((Split(rows, theta, limits, splits) for splits in (False, True)), key=Split.directions)
    check_values(chosen)
    definitions, functions = definitions_of(chosen)
    return replace(
        compiler,
        study=rows.study,
        definitions={**compiler.definitions, **definitions},
        generated={**compiler.generated, **ARRANGING, **PICKING, **functions},
    )


def definitions_of(split: Split) -> tuple[dict[str, Node], dict[str, Callable[..., Array]]]:
    """With the functions that they call."""
    rows, system, scope = split.rows, split.system, split.example_scope
    times, firsts, *places = (call(function, Name(rows.time), rows.by) for function in ARRANGING)
    own = (split.inputs[name] for name in system.by_label)
    by_label = [given.table[0] if given.table else Index(given.node, (firsts,)) for given in own]
    shared = {name: given.node for name, given in split.inputs.items() if not given.by_label}
    numbers = frozenset(name for name in shared if not split.inputs[name].example.ndim)
    table, functions = time_table(rows.times, rows.labels), dict[str, Callable[..., Array]]()
    intervals = len(table) + sum(np.size(scope.evaluate(jump.at)) for jump in system.jumps)
    with rows.located("ode", "states"):
        system = with_repeats(split, functions, shared)
    functions[SOLUTION] = Solver(system, (intervals, table.shape[1]), numbers)
    # As a sum it becomes a constant, so that more effort needs no new program.
    effort = call("+", Number(float(rows.study.ode_effort)), ZERO)
    found: dict[str, Node] = {SOLUTION: Call(SOLUTION, (times, effort, *by_label), tuple(shared.items()))}
    for place, name in enumerate(system.states):
        found[name] = Index(Name(SOLUTION), (Number(float(place)), *places))
    return found, functions
