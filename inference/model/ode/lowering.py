"""The `ode` section as definitions: one that calls the solver, and one for each state that picks its rows.

The parts of the equations that read neither the time nor a state stay in the model, as the solver's inputs.
"""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.distributions.base import Distribution
from inference.distributions.registry import DISTRIBUTIONS
from inference.errors import FormulaError
from inference.formula.features import roles_of
from inference.formula.functions import shown
from inference.formula.lines import ONE, ZERO, call
from inference.formula.scope import Scope
from inference.formula.tree import (
    PRECEDENCE,
    Call,
    Index,
    Lambda,
    Name,
    NewAxis,
    Node,
    Number,
    Slice,
    Text,
    map_children,
    names,
    reachable,
    unparse,
)
from inference.formula.vectors import IN_ORDER, describe
from inference.model.compiler import Compiler, apart
from inference.model.formulas import SOLUTION
from inference.model.influence import Influence
from inference.model.linear import Degree
from inference.model.ode.breaks import Breaks, StepFinder
from inference.model.ode.rows import ARRANGING, Rows, time_table
from inference.model.ode.solver import Solver
from inference.model.ode.system import Jump, System, timed

# The implicit method inverts a dense matrix of the states, and definitions can double a rate at each level.
MOST_STATES, MOST_NODES = 100, 50_000
STEP_FINDER = "#steps"
JUMP_KEYS = ("at", "amount")
ARITHMETIC = ("+", "-", "*", "/", "^", "negative")


def with_states(
    compiler: Compiler,
    lines: Mapping[str, Node],
    theta: Floats,
    located: Callable[..., AbstractContextManager[None]],
) -> Compiler:
    """`located` of a key's path places errors there."""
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
    chosen = min((Lowering(rows, theta, splits) for splits in (False, True)), key=Lowering.directions)
    chosen.check_values()
    definitions, functions = chosen.definitions()
    return replace(
        compiler,
        study=rows.study,
        definitions={**compiler.definitions, **definitions},
        generated={**compiler.generated, **ARRANGING, **functions},
    )


class Input(NamedTuple):
    node: Node
    # At some theta, with a value for each row if it is `by_label`.
    example: Array
    by_label: bool


@dataclass
class Lowering:
    """Splits the formulas into a `system` and its `inputs`."""

    rows: Rows
    theta: Floats
    splits_arithmetic: bool
    inputs: dict[str, Input] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.system = self.with_inputs()

    def with_inputs(self) -> System:
        states, jumps = self.rows.ode.states, []
        rates = tuple(self.formula(state.rate, "states", name, "rate") for name, state in states.items())
        initial = tuple(
            self.formula(state.initial, "states", name, "initial") for name, state in states.items()
        )
        for place, (name, state) in enumerate(states.items()):
            if state.add is not None:
                at, amount = (
                    self.formula(getattr(state.add, key), "states", name, "add", key)
                    for key in ("at", "amount")
                )
                jumps.append(Jump(place, at, amount))
        start, breaks = self.formula(self.rows.ode.start, "start"), Breaks(self.rows.time, states)
        jumps += [Jump(None, node, ZERO) for node in breaks.located(rates)]
        degree, at_zero = Degree(states, {}), Influence(Scope(np, dict.fromkeys(states, 0.0)), set())
        form: Literal["general", "affine", "linear"] = "general"
        if all(degree.of(rate) <= 1 and breaks.is_level(rate) for rate in rates):
            form = "linear" if all(map(at_zero.is_zero, rates)) else "affine"
        by_label = tuple(name for name, given in self.inputs.items() if given.by_label)
        functions = tuple((apart(name), function) for name, function in self.rows.study.functions.items())
        return System(
            self.rows.time, tuple(states), rates, initial, start, tuple(jumps), form, by_label, functions
        )

    def directions(self) -> int:
        varying = (given for given in self.inputs.values() if self.varies(given.node))
        return sum(1 if given.by_label else given.example.size for given in varying)

    def varies(self, node: Node) -> bool:
        read = reachable(node, self.rows.compiler.definitions)
        return any(name in self.rows.compiler.examples or name in self.rows.lines for name in read)

    def formula(self, text: str, *path: str) -> Node:
        """In terms of the inputs and, for a rate, of the time and the states."""
        key, tree = path[-1], self.rows.tree(text)
        with self.rows.located("ode", *path):
            if key != "rate" and (
                read := self.rows.ode.states.keys() & set(reachable(tree, self.rows.compiler.definitions))
            ):
                raise FormulaError(
                    f"`{key}` reads the state `{min(read)}`, which only a `rate` may.",
                    "Write it in terms of parameters and data.",
                )
            moving = frozenset([self.rows.time, *self.rows.ode.states] if key == "rate" else [])
            return self.split(self.written_out(tree, moving, key), moving, key)

    def written_out(self, tree: Node, moving: frozenset[str], key: str) -> Node:
        """With the definitions that the solver must evaluate in place of their names."""
        definitions, nodes = self.rows.compiler.definitions, count()

        def expand(node: Node, moving: frozenset[str]) -> Node:
            if next(nodes) > MOST_NODES:
                raise FormulaError(f"With its definitions, it has over {MOST_NODES:,} parts.", "Simplify it.")
            if isinstance(node, Name) and (inner := definitions.get(node.name)) is not None:
                is_wanted = key in JUMP_KEYS or getattr(inner, "function", "") in DISTRIBUTIONS
                if is_wanted or not moving.isdisjoint(reachable(inner, definitions)):
                    return expand(inner, moving)
            inside = moving | {node.variable} if isinstance(node, Lambda) else moving
            return map_children(node, lambda child: expand(child, inside))

        return expand(tree, moving)

    def split(self, node: Node, moving: frozenset[str], key: str) -> Node:
        """`key` is that of the formula, or "table" for values that are looked up in."""
        function = getattr(node, "function", "")
        if isinstance(node, Number | Text | NewAxis) or (isinstance(node, Name) and node.name in moving):
            return node
        is_value = function not in DISTRIBUTIONS and not isinstance(node, Slice | Lambda)
        if is_value and moving.isdisjoint(names(node)):
            # In `first + 24 * arange(7)`, a column meets a list of another length.
            is_list = key in JUMP_KEYS and function in (*ARITHMETIC, "vector")
            if not is_list and not (self.splits_arithmetic and function in ARITHMETIC and self.varies(node)):
                return self.input(node, key)
        match node:
            case Lambda(variable, body):
                return Lambda(variable, self.split(body, moving | {variable}, key))
            case Index(target, indices):
                return Index(
                    self.split(target, moving, "table"), tuple(self.split(i, moving, key) for i in indices)
                )
            case Call("interp"):
                return self.interpolation(node, moving, key)
            case Call(function) if function == "lag" or function in self.rows.compiler.generated:
                raise FormulaError(
                    "`lag` steps through rows, which a rate does not have.",
                    "Delay through a chain of states.",
                )
        return map_children(node, lambda child: self.split(child, moving, key))

    def interpolation(self, node: Call, moving: frozenset[str], key: str) -> Call:
        """A table whose `xs` are known to be in order is not sorted at every step."""
        x, xs, ys = (roles_of(node)[role] for role in ("x", "xs", "ys"))
        is_known = moving.isdisjoint(names(xs)) and not self.varies(xs)
        is_sorted = is_known and bool((np.diff(self.example(xs).ravel()) >= 0).all())
        parts = self.split(x, moving, key), self.split(xs, moving, "table"), self.split(ys, moving, "table")
        return Call("interp", parts, ((IN_ORDER, ONE),) * is_sorted)

    def example(self, node: Node) -> Array:
        formulas = self.rows.compiler.formulas({"": node})
        return np.asarray(formulas.evaluate(np, self.theta, {})[""], float)

    def input(self, node: Node, key: str) -> Name:
        example = self.example(node)
        by_label = key != "table" and example.ndim == 1 and example.shape == self.rows.times.shape
        if by_label and not (same := np.isclose(example, example[self.rows.leaders], 1e-12, 0, True)).all():
            if key not in JUMP_KEYS or self.rows.ode.by:
                raise self.differing(node, key, int(same.argmin()))
            by_label = False
        name = unparse(node, max(PRECEDENCE.values()))
        while name in self.inputs and self.inputs[name].by_label != by_label:
            name += "'"
        self.inputs[name] = Input(node, example, by_label)
        return Name(name)

    def differing(self, node: Node, key: str, row: int) -> FormulaError:
        data, by = self.rows.study.data, self.rows.ode.by
        among = f"the rows whose `{by}` is `{data.labels(by)[row]}`" if by else "rows"
        remedy = (
            f"Make it the same for each `{by}`."
            if by
            else "To solve once for each group, name its column as `by`."
        )
        if key == "rate":
            remedy += " Write what changes with time under `define`, as a formula of the time or an `interp`."
        elif key in JUMP_KEYS:
            remedy += " Give several jumps as a list, which may hold columns."
        where = data.place(self.rows.time, row)
        return FormulaError(f"`{key}` reads {shown(node)}, which differs between {among} ({where}).", remedy)

    @property
    def example_scope(self) -> Scope:
        """Of the first row's label."""
        system = self.system
        return system.scope(
            np, {n: v.example[0] if v.by_label else v.example for n, v in self.inputs.items()}
        )

    def check_values(self) -> None:
        """That each formula gives one number, and that nothing comes before a known start."""
        system, scope = self.system, self.example_scope
        now = scope.where({system.time: float(self.rows.times.min()), **dict.fromkeys(system.states, 1.0)})
        for name, initial, rate in zip(system.states, system.initial, system.rates, strict=True):
            self.number(scope, initial, "states", name, "initial")
            self.number(now, rate, "states", name, "rate")
        # What parameters set is NaN, which comes before nothing.
        known = {n: v.example * (np.nan if self.varies(v.node) else 1) for n, v in self.inputs.items()}
        for first in np.unique(self.rows.leaders):
            own = {name: known[name][first] for name in system.by_label}
            self.check_order(system.scope(np, known | own), np.flatnonzero(self.rows.leaders == first))

    def check_order(self, scope: Scope, own_rows: Indices) -> None:
        rows, start = self.rows, self.number(scope, self.system.start, "start")
        earliest = own_rows[rows.times.ravel()[own_rows].argmin()]
        if (time := rows.times.flat[earliest]) < start:
            where = rows.study.data.place(rows.time, earliest)
            with rows.located("ode", "start"):
                raise FormulaError(
                    f"The time {time:g} ({where}) is before `start`, {start:g}.",
                    "Set `start` to the time at which `initial` holds, at or before the rows.",
                )
        for state, at, amount in self.system.jumps:
            if state is not None:
                with rows.located("ode", "states", self.system.states[state], "add"):
                    if (timed(np, scope.evaluate(at), scope.evaluate(amount))[0] < start).any():
                        raise FormulaError(f"A time in `at` is before `start`, {start:g}.", "Start earlier.")

    def number(self, scope: Scope, node: Node, *path: str) -> float:
        with self.rows.located("ode", *path):
            value = scope.evaluate(node)
            if isinstance(value, Distribution | str) or np.ndim(value):
                what = describe(np.shape(value)) if hasattr(value, "ndim") else "no number"
                raise FormulaError(
                    f"`{path[-1]}` gives {what}, where one number should be.",
                    "Write a state for each element. For a value that differs by label, write `a[label]`.",
                )
            return float(value)

    def definitions(self) -> tuple[dict[str, Node], dict[str, Callable[..., Array]]]:
        """With the functions that they call."""
        rows, system, scope = self.rows, self.system, self.example_scope
        times, firsts, *places = (call(function, Name(rows.time), rows.by) for function in ARRANGING)
        by_label = [Index(self.inputs[name].node, (firsts,)) for name in system.by_label]
        shared = {name: given.node for name, given in self.inputs.items() if not given.by_label}
        numbers = frozenset(name for name in shared if not self.inputs[name].example.ndim)
        table, functions = time_table(rows.times, rows.labels), dict[str, Callable[..., Array]]()
        intervals = len(table) + sum(np.size(scope.evaluate(jump.at)) for jump in system.jumps)
        if steps := tuple(filter(self.is_known, Breaks(rows.time, system.states).other_steps(system.rates))):
            functions[STEP_FINDER] = StepFinder(rows.time, steps, system.functions)
            shared[STEP_FINDER] = self.finder_of(steps)
            system = replace(system, jumps=(*system.jumps, Jump(None, Name(STEP_FINDER), ZERO)))
        functions[SOLUTION] = Solver(system, (intervals, table.shape[1]), numbers)
        # As a sum it becomes a constant, so that more effort needs no new program.
        effort = call("+", Number(float(rows.study.ode_effort)), ZERO)
        found: dict[str, Node] = {SOLUTION: Call(SOLUTION, (times, effort, *by_label), tuple(shared.items()))}
        for place, name in enumerate(system.states):
            found[name] = Index(Name(SOLUTION), (Number(float(place)), *places))
        return found, functions

    def is_known(self, step: Node) -> bool:
        """Whether it reads only the time and numbers that are data."""
        given = [self.inputs.get(name) for name in names(step) if name != self.rows.time]
        return all(v and not self.varies(v.node) and (v.by_label or not v.example.ndim) for v in given)

    def finder_of(self, steps: tuple[Node, ...]) -> Call:
        """The call of a `StepFinder`. Where `start` is a parameter, it looks from the first row on."""
        time, start = Name(self.rows.time), self.rows.tree(self.rows.ode.start)
        read = {name: self.inputs[name].node for step in steps for name in names(step) if name != time.name}
        return Call(
            STEP_FINDER, (time, call("min", time) if self.varies(start) else start), tuple(read.items())
        )
