"""What a system must satisfy before it is solved: single numbers, and times in order."""

import numpy as np

from inference.arrays import Indices
from inference.distributions.base import Distribution
from inference.errors import FormulaError
from inference.formula.functions import shown
from inference.formula.scope import Scope
from inference.formula.tree import Call, Lambda, Node, children, names, unparse
from inference.formula.vectors import REDUCTIONS, describe
from inference.model.ode.rows import first_rows
from inference.model.ode.split import Split
from inference.model.ode.system import is_before, timed


def check_values(split: Split) -> None:
    """That each formula gives one number, and that nothing comes before a known start."""
    system, scope = split.system, split.example_scope
    now = scope.where({system.time: float(split.rows.times.min()), **dict.fromkeys(system.states, 1.0)})
    for name, initial, rate in zip(system.states, system.initial, system.rates, strict=True):
        number(split, scope, initial, "states", name, "initial")
        with split.rows.located("ode", "states", name, "rate"):
            check_reductions(split, now, rate)
        number(split, now, rate, "states", name, "rate")
    # What parameters set is NaN, which comes before nothing.
    unknown = {name: np.nan if split.varies(given.node) else 1 for name, given in split.inputs.items()}
    for label, first in enumerate(first_rows(split.rows.times, split.rows.labels)):
        own = {name: given.of(first, label) for name, given in split.inputs.items()}
        known = system.scope(np, {name: value * unknown[name] for name, value in own.items()})
        check_order(split, known, system.scope(np, own), np.flatnonzero(split.rows.leaders == first))


def check_reductions(split: Split, now: Scope, node: Node) -> None:
    """Elsewhere `max(t)` runs over the rows, and in a rate it would be just `t`."""
    if isinstance(node, Call) and node.function in (*REDUCTIONS, "cumsum") and len(node.arguments) == 1:
        read = [name for name in names(node) if name in (split.system.time, *split.system.states)]
        if read and not np.ndim(now.evaluate(node.arguments[0])):
            remedy = (
                f"For that of all rows, name it under `data`, as in `overall: {unparse(node)}`."
                if read == [split.system.time]
                else "To sum a state over time, add a state with it as the `rate`."
            )
            raise FormulaError(
                f"In a rate `{read[0]}` is its current value, so {shown(node)} has only that.", remedy
            )
    for child in () if isinstance(node, Lambda) else children(node):
        check_reductions(split, now, child)


def check_order(split: Split, scope: Scope, example: Scope, own_rows: Indices) -> None:
    rows, start = split.rows, number(split, scope, split.system.start, "start")
    earliest = own_rows[rows.times.ravel()[own_rows].argmin()]
    if is_before(time := rows.times.flat[earliest], start):
        where = rows.study.data.place(rows.time, earliest)
        with rows.located("ode", "start"):
            raise FormulaError(
                f"The time {time:g} ({where}) is before `start`, {start:g}.",
                "Set `start` to the time at which `initial` holds, at or before the rows.",
            )
    for state, at, amount in split.system.jumps:
        if state is not None:
            with rows.located("ode", "states", split.system.states[state], "add"):
                times, amounts = timed(np, scope.evaluate(at), example.evaluate(amount))
                if (is_before(times, start) & (amounts != 0)).any():
                    raise FormulaError(f"A time in `at` is before `start`, {start:g}.", "Start earlier.")


def number(split: Split, scope: Scope, node: Node, *path: str) -> float:
    with split.rows.located("ode", *path):
        value = scope.evaluate(node)
        if isinstance(value, Distribution | str) or np.ndim(value):
            what = describe(np.shape(value)) if hasattr(value, "ndim") else "no number"
            raise FormulaError(
                f"`{path[-1]}` gives {what}, where one number should be.",
                "Write a state for each element. For a value that differs by label, write `a[label]`.",
            )
        return float(value)
