"""Whether open data tell of hidden ones that come from the same file.

It is tried on made-up rows, which fall on both sides of every cut, so that a refusal tells nothing either.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inference.arrays import Floats, Indices
from inference.formula.scope import Scope
from inference.formula.tree import Call, Index, Name, Node, Number, Text, children, reachable, walk
from inference.study.formulas import how_read

ROWS = 2000
FLAGS = ("<", "<=", ">", ">=", "==", "!=", "and", "or", "not")


class Column(NamedTuple):
    # Entries that read one file have the name of the first of them here.
    file: str
    header: str


Columns: TypeAlias = Mapping[Column, NDArray[Any]]


class Part(NamedTuple):
    """Some rows of a file on which a hidden value rests: by their number, or by their values in `columns`."""

    file: str
    rows: Indices
    columns: frozenset[Column]


def is_flag(node: Node, definitions: Mapping[str, Node]) -> bool:
    """Whether it is 0 or 1, whatever it reads."""
    match node:
        case Name(name) if name in definitions:
            return is_flag(definitions[name], definitions)
        case Call("*", parts) | Call("where", (_, *parts)):
            return all(is_flag(part, definitions) for part in parts)
    return node in (Number(0.0), Number(1.0)) or (isinstance(node, Call) and node.function in FLAGS)


def weight_of(node: Node) -> Node | None:
    """What each row adds to a total, if the node is one."""
    match node:
        case Call("len") | Call("histogram", (_, _)):
            return Number(1.0)
        case Call("sum", (weight,)) | Call("histogram", (_, _, weight)):
            return weight
    return None


@dataclass(frozen=True)
class Probe:
    # The data that are read from files: the entry of each, and its column.
    leaves: Mapping[str, tuple[str, Column]]
    # By entry: which rows it keeps.
    cuts: Mapping[str, list[Node]]
    definitions: Mapping[str, Node]
    # All other data.
    constants: Mapping[str, NDArray[Any]]
    functions: Mapping[str, Callable[..., Any]]

    def read_by(self, node: Node) -> list[str]:
        return [name for name in reachable(node, self.definitions) if name in self.leaves]

    def made_up(self, shapes: Mapping[str, tuple[int, ...]]) -> Columns:
        """At, between and beyond the numbers and labels in the formulas. `shapes` are those of no table."""
        trees = [*self.definitions.values(), *(cut for cuts in self.cuts.values() for cut in cuts)]
        nodes = [node for tree in trees for node in walk(tree)]
        read = [self.constants.get(node.name, np.zeros(0)) for node in nodes if isinstance(node, Name)]
        numbers = [node.value for node in nodes if isinstance(node, Number)]
        marks = np.hstack([0, *numbers, *(v.ravel()[:ROWS] for v in read if v.dtype.kind == "f")])
        marks = np.unique(marks[np.isfinite(marks)])
        marks = np.r_[marks, (marks[1:] + marks[:-1]) / 2, 2 * marks + 1, -marks - 1]
        # A histogram includes its last edge, but is no less beside the next for that.
        edges = np.hstack([[], *(v for name, v in self.constants.items() if name.endswith(".edges"))])
        marks = marks[~np.isin(marks, edges) | np.isin(marks, numbers)]
        labels = np.array(["", *(node.value for node in nodes if isinstance(node, Text))])
        texts = {self.leaves[name][1] for name in how_read(trees).as_text if name in self.leaves}
        rng = np.random.default_rng(0)
        return {
            column: rng.choice(labels if column in texts else marks, shapes.get(column.file, ROWS))
            for _, column in self.leaves.values()
        }

    def scope(self, columns: Columns) -> tuple[Scope, dict[str, Indices]]:
        """The data, and where in its column each value of a leaf lies."""
        whole = {name: columns[column] for name, (_, column) in self.leaves.items()}
        uncut, places = Scope(np, {**self.constants, **whole}, self.definitions, self.functions), {}
        for name, (entry, _) in self.leaves.items():
            is_kept = np.ones(len(whole[name]), bool)
            for cut in self.cuts.get(entry, ()):
                is_kept &= uncut.evaluate(cut) != 0
            places[name] = np.arange(whole[name].size).reshape(whole[name].shape)[is_kept]
        return uncut.where({name: whole[name].ravel()[own] for name, own in places.items()}), places

    def measured(self, node: Node) -> frozenset[Column]:
        """The columns whose values count in a formula, and not just which side of a cut they are on."""
        if isinstance(node, Name) and node.name in self.leaves:
            return frozenset([self.leaves[node.name][1]])
        if isinstance(node, Name) and node.name in self.definitions:
            return self.measured(self.definitions[node.name])
        parts = () if is_flag(node, self.definitions) else children(node)
        return frozenset[Column]().union(*map(self.measured, parts))

    def parts(self, node: Node, scope: Scope, places: Mapping[str, Indices]) -> Iterator[Part]:
        if not (read := self.read_by(node)):
            return
        file, rows = self.leaves[read[0]][1].file, places[read[0]]
        if (weight := weight_of(node)) is not None:
            counts = np.asarray(scope.evaluate(weight)) != 0
            if isinstance(node, Call) and node.function == "histogram":
                values, edges = map(scope.evaluate, node.arguments[:2])
                counts = counts & (values >= edges[0]) & (values <= edges[-1])
            yield Part(file, rows[counts] if counts.shape == rows.shape else rows, self.measured(weight))
        elif isinstance(node, Index) and np.shape(scope.evaluate(node.target)) == rows.shape:
            yield Part(file, rows[(*map(scope.index, node.indices),)], self.measured(node.target))
        elif isinstance(node, Name) and node.name in self.leaves:
            yield Part(file, rows, self.measured(node))
        else:
            for child in [self.definitions[node.name]] if isinstance(node, Name) else children(node):
                yield from self.parts(child, scope, places)

    @np.errstate(all="ignore")
    def telling(self, hidden: Node, opens: Collection[str], columns: Columns) -> list[str] | None:
        """The open data that tell of the hidden value. None if no row bears on that.

        Events that it counts must make no difference to them. Otherwise one of its columns must make none,
        as a count makes none to the exposure by which it is divided.
        """

        def changed(first: Columns, second: Columns) -> list[str]:
            one, other = self.scope(first)[0], self.scope(second)[0]
            return [name for name in opens if not is_same(one[name], other[name])]

        def among(file: str, kept: Indices) -> Columns:
            return {c: values[kept] if c.file == file else values for c, values in columns.items()}

        def shifted(column: Column) -> Columns:
            values = np.array(columns[column])
            rows = np.hstack([np.ravel(part.rows) for part in parts if column in part.columns])
            values.flat[rows] = "?" if values.dtype.kind == "U" else other_numbers(values.flat[rows])
            return {**columns, column: values}

        if not (parts := [part for part in self.parts(hidden, *self.scope(columns)) if np.size(part.rows)]):
            return None
        found = []
        for file, rows, _ in (counts := [part for part in parts if not part.columns]):
            size = next(len(values) for column, values in columns.items() if column.file == file)
            found += changed(columns, among(file, np.setdiff1d(np.arange(size), rows)))
            found += changed(among(file, rows), among(file, rows[:0]))
        candidates = sorted({column for part in parts for column in part.columns})
        return found if counts else min((changed(columns, shifted(c)) for c in candidates), key=len)


def other_numbers(values: Floats) -> Floats:
    return np.random.default_rng(0).normal(values, 1 + np.abs(values))


def is_same(first: Any, second: Any) -> bool:
    """Up to the rounding of a sum in another order."""
    if np.shape(first) != np.shape(second) or np.asarray(first).dtype.kind == "U":
        return np.array_equal(first, second)
    return np.allclose(first, second, rtol=1e-12, atol=0, equal_nan=True)
