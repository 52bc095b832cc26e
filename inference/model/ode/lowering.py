"""The `ode` section as definitions: one that calls the solver, and one for each state that picks its rows.

The parts of the equations that read neither the time nor a state stay in the model, as the solver's inputs.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from inference.arrays import Array, Flags, Floats, Indices
from inference.distributions.base import Distribution
from inference.distributions.registry import DISTRIBUTIONS
from inference.distributions.signature import Trait
from inference.errors import FormulaError
from inference.formula.features import roles_of
from inference.formula.functions import has, shown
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
    calls_in,
    children,
    map_children,
    names,
    reachable,
    unparse,
    walk,
)
from inference.formula.vectors import IN_ORDER, REDUCTIONS, describe
from inference.model.compiler import Compiler, apart
from inference.model.formulas import SOLUTION
from inference.model.influence import Influence
from inference.model.linear import Degree
from inference.model.ode.breaks import Breaks, CycleCounter, StepFinder, cycle_ends, is_floor
from inference.model.ode.rows import ARRANGING, PICKING, Rows, first_rows, label_codes, time_table
from inference.model.ode.solver import Solver
from inference.model.ode.system import Jump, System, is_before, timed
from inference.model.ragged import substitute

# The implicit method inverts a dense matrix of the states, and definitions can double a rate at each level.
MOST_STATES, MOST_NODES = 100, 50_000
STEP_FINDER, CYCLE_COUNTER = "#steps", "#cycles"
JUMP_KEYS = ("at", "amount")
ARITHMETIC = ("+", "-", "*", "/", "^", "negative")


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
    chosen = min((Lowering(rows, theta, limits, splits) for splits in (False, True)), key=Lowering.directions)
    chosen.check_values()
    definitions, functions = chosen.definitions()
    return replace(
        compiler,
        study=rows.study,
        definitions={**compiler.definitions, **definitions},
        generated={**compiler.generated, **ARRANGING, **PICKING, **functions},
    )


class Input(NamedTuple):
    node: Node
    # At some theta, with a value for each row if it is `by_label`.
    example: Array
    by_label: bool
    # For a table that differs by label: its formula and its example, with the labels on a last axis.
    table: tuple[Node, Array] | None = None

    def of(self, row: int, label: int) -> Array:
        return self.table[1][:, label] if self.table else self.example[row] if self.by_label else self.example


@dataclass
class Lowering:
    """Splits the formulas into a `system` and its `inputs`."""

    rows: Rows
    theta: Floats
    limits: tuple[Floats, Floats]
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
        hides = breaks.may_hide(rates, dict(functions))
        return System(
            self.rows.time,
            tuple(states),
            rates,
            initial,
            start,
            tuple(jumps),
            form,
            by_label,
            functions,
            hides,
        )

    def directions(self) -> int:
        varying = (given for given in self.inputs.values() if self.varies(given.node))
        return sum(np.size(given.of(0, 0)) for given in varying)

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
                is_wanted |= any(map(self.rows.matched, walk(inner)))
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
        if (labels := self.rows.matched(node)) is not None:
            return self.table(node, call("#matches", self.like_by(labels), self.rows.wanted))
        is_value = function not in DISTRIBUTIONS and not isinstance(node, Slice | Lambda)
        if is_value and moving.isdisjoint(names(node)):
            # In `first + 24 * arange(7)`, a column meets a list of another length.
            is_list = key in JUMP_KEYS and function in (*ARITHMETIC, "vector")
            is_list |= bool(self.rows.lists) and any(map(self.rows.matched, walk(node)))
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
        parts: list[Node]
        if moving.isdisjoint(names(xs)) and self.is_by_label(xs):
            if not moving.isdisjoint(names(ys)):
                raise FormulaError(f"{shown(ys)} changes within the solve.", "Apply that outside `interp`.")
            self.check_unpooled(node, xs)
            rows = call("#label_rows", self.rows.by, xs if is_known else ZERO, self.rows.wanted)
            parts, is_sorted = [self.table(part, Index(part, (rows,))) for part in (xs, ys)], is_known
        else:
            parts = [self.entries(part, moving, key) for part in (xs, ys)]
            values = self.example(xs) if is_known and not isinstance(parts[0], Call) else np.array([1, 0])
            is_sorted = bool((np.diff(values.ravel()) >= 0).all())
        return Call("interp", (self.split(x, moving, key), *parts), ((IN_ORDER, ONE),) * is_sorted)

    def entries(self, node: Node, moving: frozenset[str], key: str) -> Node:
        """A table that is written as a list may hold columns, which differ by label."""
        if isinstance(node, Call) and node.function == "vector":
            fixed = (item for item in node.arguments if moving.isdisjoint(names(item)))
            if any(self.example(item).ndim for item in fixed):
                return map_children(node, lambda item: self.split(item, moving, key))
        return self.split(node, moving, "table")

    def is_by_label(self, xs: Node) -> bool:
        """Whether the `xs` of an `interp` are a column of the rows, so that each label has its own."""
        rows = self.rows
        if not rows.leaders.any() or getattr(xs, "function", "") == "vector":
            return False
        if (values := self.example(xs)).shape != rows.times.shape:
            return False
        read, own = rows.sources(xs), rows.sources(Name(rows.time))
        if tables := rows.tables(xs):
            return bool(tables & rows.tables(Name(rows.time)))
        if read & own or np.array_equal(values, rows.times) or len(np.unique(values)) < len(values):
            return True
        if not read & rows.study.data.values.keys() - rows.study.data.formulas.keys():
            return False
        raise FormulaError(
            f"{shown(xs)} is as long as the rows, so it may be one table or one for each label.",
            "For one, give it a table of its own under `data`. Otherwise put it in that of the rows.",
        )

    def check_unpooled(self, node: Call, xs: Node) -> None:
        """Outside the equations, `interp` would mix the labels."""
        lines, definitions = self.rows.lines.values(), self.rows.compiler.definitions
        read = (
            definitions[name]
            for line in lines
            for name in reachable(line, definitions)
            if name in definitions
        )
        if any(part.function == "interp" and roles_of(part)["xs"] == xs for part in calls_in(*lines, *read)):
            raise FormulaError(
                f"{shown(node)} has a table for each label, which `model` would read as one.",
                f"In `model`, read {shown(roles_of(node)['ys'])} itself.",
            )

    def like_by(self, labels: Node) -> Node:
        """Another table's labels, which must be text if those of `by` are."""
        assert isinstance(labels, Name)
        if (self.rows.study.data.values[labels.name].dtype.kind == "U") != (
            self.rows.labels.dtype.kind == "U"
        ):
            cause = f"Of {shown(labels)} and `{self.rows.ode.by}`, only one is read as numbers."
            raise FormulaError(cause, "Write the labels alike in both tables, with a letter in each.")
        return labels

    def table(self, node: Node, by_label: Node) -> Name:
        """An input with a list for each label."""
        compiler = self.rows.compiler
        compiler = replace(
            compiler, study=self.rows.study, generated={**compiler.generated, **ARRANGING, **PICKING}
        )
        example = np.asarray(compiler.formulas({"": by_label}).evaluate(np, self.theta, {})[""], float)
        return self.named(Input(node, example, True, (by_label, example)))

    def example(self, node: Node, theta: Floats | None = None) -> Array:
        formulas = self.rows.compiler.formulas({"": node})
        return np.asarray(formulas.evaluate(np, self.theta if theta is None else theta, {})[""], float)

    def input(self, node: Node, key: str) -> Name:
        example = self.example(node)
        by_label = key != "table" and example.ndim == 1 and example.shape == self.rows.times.shape
        if self.rows.lists and (tables := self.rows.tables(node)):
            by_label &= not tables <= self.rows.lists
        for part, differs in self.differences(node, set()) if by_label else ():
            if differs.any():
                if key not in JUMP_KEYS or self.rows.ode.by:
                    raise self.differing(part, key, int(differs.argmax()))
                by_label = False
        return self.named(Input(node, example, by_label))

    def named(self, given: Input) -> Name:
        name, table = unparse(given.node, max(PRECEDENCE.values())), given.table and given.table[0]
        while (old := self.inputs.get(name)) and (old.by_label, old.table and old.table[0]) != (
            given.by_label,
            table,
        ):
            name += "'"
        self.inputs[name] = given
        return Name(name)

    def differences(self, node: Node, seen: set[Node]) -> Iterator[tuple[Node, Flags]]:
        """Where parts of a formula differ from their label's first row.

        A formula of parameters may be level at any one theta, so it is judged by what it reads.
        """
        if node in seen or isinstance(node, Text | Lambda):
            return
        seen.add(node)
        compiler, parts = self.rows.compiler, children(node)
        function = getattr(node, "function", "")
        if function in DISTRIBUTIONS or self.varies(node):
            if isinstance(node, Name) and node.name in compiler.definitions:
                parts = (compiler.definitions[node.name],)
            elif (
                isinstance(node, Index) and len(node.indices) == 1 and not isinstance(node.indices[0], Slice)
            ):
                parts = node.indices
            elif isinstance(node, Call) and function == "interp":
                parts = (roles_of(node)["x"],)
            elif not (has(node, Trait.ELEMENTWISE) or function in (*DISTRIBUTIONS, *compiler.functions)):
                parts = ()
            for part in parts:
                yield from self.differences(part, seen)
            if parts and not isinstance(node, Index):
                return
        values = self.example(node) if self.varies(node) else compiler.known.evaluate(node)
        if isinstance(values, np.ndarray) and values.shape == self.rows.times.shape:
            firsts = values[self.rows.leaders]
            is_text = values.dtype.kind == "U"
            yield node, values != firsts if is_text else ~np.isclose(values, firsts, 1e-12, 0, True)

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
        label = int(label_codes(self.rows.times, self.rows.labels).flat[0])
        return self.system.scope(np, {name: given.of(0, label) for name, given in self.inputs.items()})

    def check_values(self) -> None:
        """That each formula gives one number, and that nothing comes before a known start."""
        system, scope = self.system, self.example_scope
        now = scope.where({system.time: float(self.rows.times.min()), **dict.fromkeys(system.states, 1.0)})
        for name, initial, rate in zip(system.states, system.initial, system.rates, strict=True):
            self.number(scope, initial, "states", name, "initial")
            with self.rows.located("ode", "states", name, "rate"):
                self.check_reductions(now, rate)
            self.number(now, rate, "states", name, "rate")
        # What parameters set is NaN, which comes before nothing.
        unknown = {name: np.nan if self.varies(given.node) else 1 for name, given in self.inputs.items()}
        for label, first in enumerate(first_rows(self.rows.times, self.rows.labels)):
            own = {name: given.of(first, label) for name, given in self.inputs.items()}
            known = system.scope(np, {name: value * unknown[name] for name, value in own.items()})
            self.check_order(known, system.scope(np, own), np.flatnonzero(self.rows.leaders == first))

    def check_reductions(self, now: Scope, node: Node) -> None:
        """Elsewhere `max(t)` runs over the rows, and in a rate it would be just `t`."""
        if isinstance(node, Call) and node.function in (*REDUCTIONS, "cumsum") and len(node.arguments) == 1:
            read = [name for name in names(node) if name in (self.system.time, *self.system.states)]
            if read and not np.ndim(now.evaluate(node.arguments[0])):
                remedy = (
                    f"For that of all rows, name it under `data`, as in `overall: {unparse(node)}`."
                    if read == [self.system.time]
                    else "To sum a state over time, add a state with it as the `rate`."
                )
                raise FormulaError(
                    f"In a rate `{read[0]}` is its current value, so {shown(node)} has only that.", remedy
                )
        for child in () if isinstance(node, Lambda) else children(node):
            self.check_reductions(now, child)

    def check_order(self, scope: Scope, example: Scope, own_rows: Indices) -> None:
        rows, start = self.rows, self.number(scope, self.system.start, "start")
        earliest = own_rows[rows.times.ravel()[own_rows].argmin()]
        if is_before(time := rows.times.flat[earliest], start):
            where = rows.study.data.place(rows.time, earliest)
            with rows.located("ode", "start"):
                raise FormulaError(
                    f"The time {time:g} ({where}) is before `start`, {start:g}.",
                    "Set `start` to the time at which `initial` holds, at or before the rows.",
                )
        for state, at, amount in self.system.jumps:
            if state is not None:
                with rows.located("ode", "states", self.system.states[state], "add"):
                    times, amounts = timed(np, scope.evaluate(at), example.evaluate(amount))
                    if (is_before(times, start) & (amounts != 0)).any():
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
        own = (self.inputs[name] for name in system.by_label)
        by_label = [given.table[0] if given.table else Index(given.node, (firsts,)) for given in own]
        shared = {name: given.node for name, given in self.inputs.items() if not given.by_label}
        numbers = frozenset(name for name in shared if not self.inputs[name].example.ndim)
        table, functions = time_table(rows.times, rows.labels), dict[str, Callable[..., Array]]()
        intervals = len(table) + sum(np.size(scope.evaluate(jump.at)) for jump in system.jumps)
        with rows.located("ode", "states"):
            system = self.with_repeats(functions, shared)
        functions[SOLUTION] = Solver(system, (intervals, table.shape[1]), numbers)
        # As a sum it becomes a constant, so that more effort needs no new program.
        effort = call("+", Number(float(rows.study.ode_effort)), ZERO)
        found: dict[str, Node] = {SOLUTION: Call(SOLUTION, (times, effort, *by_label), tuple(shared.items()))}
        for place, name in enumerate(system.states):
            found[name] = Index(Name(SOLUTION), (Number(float(place)), *places))
        return found, functions

    def with_repeats(self, functions: dict[str, Callable[..., Array]], shared: dict[str, Node]) -> System:
        """With stops at the steps and peaks that repeat. It adds the functions and inputs that they need."""
        system, time = self.system, Name(self.rows.time)
        breaks, stops = Breaks(system.time, system.states), list[Node]()
        others = breaks.other_steps(system.rates)
        floors = [step for step in others if is_floor(step) and self.is_known(step)]
        for step in others:
            if step not in floors and (line := breaks.cycle(step)) and self.is_number(step):
                slope = substitute(line.slope, {name: given.node for name, given in self.inputs.items()})
                frequency, name = (
                    -self.lowest(call("negative", call("abs", slope))),
                    f"{CYCLE_COUNTER}{len(stops)}",
                )
                functions[name] = CycleCounter(step, frequency, self.earliest(step))
                functions[name](self.rows.times)
                shared[name] = call(name, time)
                floors.append(step)
                stops.append(cycle_ends(line, system.start, Name(name)))
        others = [s for s in others if s in floors or not breaks.is_located(breaks.after(s, floors, [ZERO]))]
        steps = list(filter(self.is_known, others))
        marks = list(filter(self.is_known, breaks.wave_marks(system.rates)))
        if steps or marks:
            start = self.rows.tree(self.rows.ode.start)
            if self.varies(start):
                is_bounded = steps or np.isfinite(self.lowest(start))
                start = Number(self.earliest([*steps, *marks][0])) if is_bounded else call("min", time)
            read = (name for step in (*steps, *marks) for name in names(step) if name != time.name)
            given = {name: self.settled(self.inputs[name].node) for name in read}
            functions[STEP_FINDER] = StepFinder(system.time, tuple(steps), tuple(marks), system.functions)
            shared[STEP_FINDER] = Call(STEP_FINDER, (time, start), tuple(given.items()))
            stops.append(Name(STEP_FINDER))
        within = breaks.located([breaks.after(rate, floors, [system.start, *stops]) for rate in system.rates])
        located = {jump.at for jump in system.jumps}
        jumps = (Jump(None, at, ZERO) for at in (*stops, *within) if at not in located)
        unplaced = tuple(step for step in others if step not in (*floors, *steps))
        return replace(system, jumps=(*system.jumps, *jumps), unplaced=unplaced)

    def earliest(self, step: Node) -> float:
        if not np.isfinite(start := self.lowest(self.rows.tree(self.rows.ode.start))):
            raise FormulaError(
                f"The steps of {shown(step)} cannot be counted, since `start` has no lower limit.",
                "Give the parameters in `start` a `min` and a `max`.",
            )
        return start

    def is_number(self, step: Node) -> bool:
        """Whether it reads only the time and single numbers."""
        read = (name for name in names(step) if name != self.rows.time)
        return all(name in self.inputs and not np.ndim(self.inputs[name].of(0, 0)) for name in read)

    def is_known(self, step: Node) -> bool:
        """Whether it reads only the time and numbers that are data or fixed."""
        read = (self.inputs[name].node for name in names(step) if name != self.rows.time)
        return self.is_number(step) and not any(self.varies(self.settled(node)) for node in read)

    def settled(self, node: Node) -> Node:
        """With the values of the single parameters that are always fixed."""
        compiler, (lower, upper) = self.rows.compiler, self.limits
        if not isinstance(node, Name) or not self.varies(node):
            return map_children(node, self.settled)
        if node.name in compiler.definitions:
            return self.settled(compiler.definitions[node.name])
        if node.name in compiler.layout.positions and not np.ndim(compiler.examples[node.name]):
            (place,) = compiler.layout.positions[node.name]
            return Number(float(lower[place])) if lower[place] == upper[place] else node
        return node

    def lowest(self, node: Node) -> float:
        """Of a formula that rises or falls with each parameter on either side of 0, within their limits."""
        theta, read = np.clip(self.theta, *self.limits), reachable(node, self.rows.compiler.definitions)
        for block in (block for block in self.rows.compiler.layout.blocks if block.name in read):
            ends = [theta.copy() for _ in range(4)]
            for end, limit in zip(ends, (*self.limits, np.clip(0, *self.limits)), strict=False):
                end[block.span] = limit[block.span]
            theta = ends[np.argmin([self.example(node, end).min() for end in ends])]
        return float(self.example(node, theta).min())
