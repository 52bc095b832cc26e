"""Formulas that read themselves through `lag`, as one step that is repeated over the rows."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from inference.arrays import Array, Namespace
from inference.distributions.signature import Trait
from inference.errors import FormulaError
from inference.formula.features import roles_of
from inference.formula.functions import PLAIN, has, shown
from inference.formula.lags import is_lag
from inference.formula.observables import is_distribution
from inference.formula.rewrite import simplify
from inference.formula.scope import Scope
from inference.formula.tree import Call, Name, Node, Number, called, map_children, names, reachable, walk
from inference.formula.vectors import describe

# NumPy takes some 50 microseconds for a step, so with more rows it pays to load JAX and compile the loop.
MOST_ROWS_UNCOMPILED = 500


def in_same_row(node: Node) -> Node:
    """The tree less what it reads from earlier rows."""
    if isinstance(node, Call) and is_lag(node):
        node = Call("lag", (), tuple(part for part in roles_of(node).items() if part[0] != "x"))
    return map_children(node, in_same_row)


def cycles(trees: Mapping[str, Node]) -> list[list[str]]:
    """The sets of names that read each other through `lag`: strongly connected components."""
    found: list[list[str]] = []
    for name, tree in trees.items():
        if "lag" not in called(tree):
            continue
        lagged = (part for part in walk(tree) if is_lag(part))
        if not any(name in cycle for cycle in found) and any(name in reachable(p, trees) for p in lagged):
            read = reachable(tree, trees)
            found.append([n for n in trees if n in read and name in reachable(trees[n], trees)])
    return found


@dataclass(frozen=True)
class Recurrence:
    """One step, in which `#state0`… are the values of the lags and `#input0`… all else that it reads."""

    members: tuple[tuple[str, Node], ...]
    # What each state becomes in the next row.
    states: tuple[Node, ...]
    outputs: tuple[str, ...]
    # The number of rows, should no argument have any.
    rows: int | None = None

    def __call__(self, *arguments: Array) -> Array:
        """(outputs, rows), from the arguments that `unrolled` lists."""
        lengths = {np.shape(value) for value in arguments} - {()} or {(self.rows,)}
        if len(lengths) > 1 or len(shape := lengths.pop()) > 1 or shape[0] is None:
            given = " and ".join(map(describe, sorted({np.shape(value) for value in arguments})))
            raise FormulaError(
                f"`{self.outputs[0]}` reads itself through `lag`, so it needs one set of rows, not {given}.",
                "Let it read single numbers and columns of one table, or add `0 * t` for a column `t`.",
            )
        is_plain = all(isinstance(value, PLAIN) for value in arguments)
        if is_plain and shape[0] <= MOST_ROWS_UNCOMPILED:
            return self.run(np, shape, arguments)
        found = compiled()(self, shape, arguments)
        return np.asarray(found) if is_plain else found

    def run(
        self,
        xp: Namespace,
        shape: tuple[int, ...],
        arguments: Sequence[Array],
        functions: Mapping[str, Callable[..., Array]] | None = None,
    ) -> Array:
        """`shape` is (rows, …), which each argument has, or has without the rows. Gives (outputs, *shape)."""
        (order, inverse, before), given = arguments[:3], dict(enumerate(arguments[3:]))
        by_row = {k: xp.asarray(value) for k, value in given.items() if np.ndim(value) == len(shape)}
        begins = xp.arange(shape[0]) == 0
        if is_grouped := np.ndim(order) == len(shape):
            order, inverse, before = (xp.reshape(a, (shape[0], -1))[:, 0] for a in (order, inverse, before))
            order, inverse = order.astype(int), inverse.astype(int)
            begins, by_row = before[order] < 0, {k: value[order] for k, value in by_row.items()}
        count, members = len(self.states), dict(self.members)

        def full(value: Array) -> Array:
            return xp.broadcast_to(xp.asarray(value, float), shape[1:])

        def step(states: list[Array], row: tuple[Array, dict[int, Array]]) -> tuple[list[Array], Array]:
            now = given | row[1]
            values = {f"#state{k}": xp.where(row[0], now[k], states[k]) for k in range(count)}
            values |= {f"#input{k - count}": now[k] for k in range(count, len(now))}
            scope = Scope(xp, values, members, functions)
            outputs = xp.stack([full(scope[name]) for name in self.outputs])
            return [full(scope.evaluate(state)) for state in self.states], outputs

        found = scan(xp, step, [xp.zeros(shape[1:])] * count, (begins, by_row))
        return xp.swapaxes(found[inverse] if is_grouped else found, 0, 1)


def scan(xp: Namespace, step: Callable[..., Any], states: list[Array], rows: tuple[Array, Any]) -> Array:
    if xp is not np:
        import jax

        return jax.lax.scan(step, states, rows)[1]
    found = []
    for row, begins in enumerate(rows[0]):
        states, outputs = step(states, (begins, {k: values[row] for k, values in rows[1].items()}))
        found.append(outputs)
    return np.array(found)


@cache
def compiled() -> Any:
    import inference.numerics.jax_setup  # noqa: F401

    # isort: split
    import jax

    return jax.jit(lambda each, shape, given: each.run(jax.numpy, shape, given), static_argnums=(0, 1))


@dataclass
class Unrolling:
    """Cuts the trees of a cycle into a step, and the parts that can be worked out for all rows at once."""

    members: Collection[str]
    # Names that have no value before the loop is run, and so are inputs by themselves.
    late: Collection[str]
    lags: dict[Call, Node] = field(default_factory=dict)
    inputs: dict[Node, Name] = field(default_factory=dict)

    def is_cyclic(self, node: Node) -> bool:
        return any(name in self.members or name in self.late for name in names(node))

    def step(self, node: Node) -> Node:
        if isinstance(node, Number) or (isinstance(node, Name) and node.name in self.members):
            return node
        if isinstance(node, Name) or not (self.is_cyclic(node) or is_distribution(node)):
            return self.inputs.setdefault(node, Name(f"#input{len(self.inputs)}"))
        if isinstance(node, Call) and is_lag(node):
            if node not in self.lags:
                self.lags[node] = node
                self.lags[node] = self.step(roles_of(node)["x"])
            return Name(f"#state{list(self.lags).index(node)}")
        if not has(node, Trait.ELEMENTWISE):
            raise FormulaError(
                f"{shown(node)} does not work row by row, as a formula that reads itself by `lag` must.",
                "Use operators, functions of single numbers and `where`, with distributions of one value.",
            )
        return map_children(node, self.step)


def unrolled(
    members: Mapping[str, Node], outputs: Sequence[str], rows: int | None = None, late: Collection[str] = ()
) -> tuple[Recurrence, list[Node]]:
    """The recurrence, and its arguments: three that order the rows, the lags' first values, and inputs."""
    unrolling = Unrolling(members, late)
    steps = {name: unrolling.step(tree) for name, tree in members.items()}
    lags = [roles_of(lag) for lag in unrolling.lags]
    if len(labels := {lag.get("by") for lag in lags}) > 1:
        raise FormulaError(
            f"The lags of `{outputs[0]}` differ in their `by=`.", "Give them all the same one."
        )
    ordering: list[Node] = [Number(0.0)] * 3
    if (by := labels.pop()) is not None:
        order = Call("label order", (by,))
        ordering = [order, Call("label order", (order,)), Call("rows before", (by,))]
    varying = {name for tree in (*steps.values(), *unrolling.lags.values()) for name in names(tree)}
    recurrence = Recurrence(
        tuple((name, simplify(tree, {}, varying)) for name, tree in steps.items()),
        tuple(simplify(tree, {}, varying) for tree in unrolling.lags.values()),
        tuple(outputs),
        rows,
    )
    return recurrence, [*ordering, *(lag["first"] for lag in lags), *unrolling.inputs]
