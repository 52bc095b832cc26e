"""The formulas of `ode`, split into a system of the time and the states, and its inputs.

The parts that read neither stay in the model, which passes their values to the solver.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal, NamedTuple

import numpy as np

from inference.arrays import Array, Flags, Floats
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
from inference.formula.vectors import IN_ORDER
from inference.model.compiler import apart
from inference.model.influence import Influence
from inference.model.linear import Degree
from inference.model.ode.breaks import Breaks
from inference.model.ode.rows import ARRANGING, PICKING, Rows, label_codes
from inference.model.ode.system import Jump, System

# Definitions can double a rate at each level.
MOST_NODES = 50_000
JUMP_KEYS = ("at", "amount")
ARITHMETIC = ("+", "-", "*", "/", "^", "negative")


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
class Split:
    """A `system` and its `inputs`."""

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
                with self.rows.located("ode", "states", name, "add"):
                    jumps.append(Jump(place, *self.own_doses(at, amount)))
        start, breaks = self.formula(self.rows.ode.start, "start"), Breaks(self.rows.time, states)
        jumps += [Jump(None, node, ZERO) for node in breaks.located(rates)]
        degree, at_zero = Degree(states, {}), Influence(Scope(np, dict.fromkeys(states, 0.0)), set())
        form: Literal["general", "affine", "linear"] = "general"
        if all(degree.of(rate) <= 1 and breaks.is_level(rate) for rate in rates):
            form = "linear" if all(map(at_zero.is_zero, rates)) else "affine"
        by_label = tuple(name for name, given in self.inputs.items() if given.by_label)
        functions, hides = tuple(self.functions.items()), breaks.may_hide(rates, self.functions)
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

    def own_doses(self, at: Node, amount: Node) -> tuple[Node, Node]:
        """Without those of the other labels, whose amounts are zero but which would each stop the solver."""
        for name in names(amount):
            given = self.inputs.get(name)
            if (
                not given
                or not given.table
                or getattr(matches := given.table[0], "function", "") != "#matches"
            ):
                continue
            scope = Scope(np, {n: each.of(0, 0) for n, each in self.inputs.items()}, None, self.functions)
            are_lists = all(np.shape(scope.evaluate(node)) == scope[name].shape for node in (at, amount))
            if are_lists and Influence(Scope(np, {name: 0.0}), set()).is_zero(amount):
                rows = self.table(given.node, call("#matches_first", *children(matches)))
                return Index(at, (rows,)), Index(amount, (rows,))
        return at, amount

    @property
    def functions(self) -> dict[str, Callable[..., Array]]:
        return {apart(name): function for name, function in self.rows.study.functions.items()}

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
