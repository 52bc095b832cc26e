"""The rows of a system: their times and labels, and the functions that arrange them for the solver."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.errors import FormulaError
from inference.formula.lines import ZERO, call
from inference.formula.parser import parse
from inference.formula.scope import Scope
from inference.formula.tree import Call, Index, Lambda, Name, Node, calls_in, reachable, walk
from inference.formula.vectors import describe
from inference.model.compiler import Compiler, canonical
from inference.study.ode import Ode
from inference.study.study import Study

LABELS = "the labels of `by`"


def label_codes(time: Floats, by: Array) -> Indices:
    """The number of each row's label."""
    return np.unique(np.broadcast_to(by, np.shape(time)), return_inverse=True)[1].reshape(np.shape(time))


def first_rows(time: Floats, by: Array) -> Indices:
    return np.unique(label_codes(time, by), return_index=True)[1]


def time_ranks(time: Floats, by: Array) -> Indices:
    """The place of each row's time among the distinct times of its label."""
    codes, ranks = label_codes(time, by), np.unique(time, return_inverse=True)[1].reshape(np.shape(time))
    pairs, places = np.unique(codes * np.size(time) + ranks, return_inverse=True)
    return np.asarray(places.reshape(codes.shape) - np.searchsorted(pairs, codes * np.size(time)))


def time_table(time: Floats, by: Array) -> Floats:
    """(times, labels): each label's distinct times in order, the last being repeated to fill its column."""
    ranks, codes = time_ranks(time, by), label_codes(time, by)
    table = np.full((ranks.max() + 1, codes.max() + 1), -np.inf)
    table[ranks, codes] = time
    return np.maximum.accumulate(table, axis=0)


def matches(own: Array, wanted: Array) -> Floats:
    """(rows, labels): 1 where a row of a table has the label."""
    return np.asarray(own[:, None] == wanted, float)


def matches_first(own: Array, wanted: Array) -> Indices:
    """(places, labels): the rows of a table that have the label, and then others to fill its column."""
    is_other = own[:, None] != wanted
    return np.argsort(is_other, axis=0, kind="stable")[: (~is_other).sum(axis=0).max(initial=1)]


def label_rows(own: Array, order: Array, wanted: Array) -> Indices:
    """(places, labels): each label's rows, by rising `order`, the last being repeated to fill its column."""
    rows = np.lexsort((np.broadcast_to(order, own.shape), own))
    first, end = (np.searchsorted(own[rows], wanted, side) for side in ("left", "right"))
    return np.asarray(rows[np.minimum(first + np.arange((end - first).max())[:, None], end - 1)])


# Their last argument is the labels that are solved for, and the others belong to a table.
PICKING: dict[str, Callable[..., Array]] = {f"#{f.__name__}": f for f in (matches, matches_first, label_rows)}
ARRANGING = {
    f"#{function.__name__}": function for function in (time_table, first_rows, time_ranks, label_codes)
}


@dataclass(frozen=True)
class Rows:
    compiler: Compiler
    ode: Ode
    lines: Mapping[str, Node]
    # Given a key's path, it places errors there.
    located: Callable[..., AbstractContextManager[None]]

    def tree(self, text: str) -> Node:
        return canonical(parse(text), self.compiler.study)

    @cached_property
    def time(self) -> str:
        return self.column(self.ode.time, "time")

    @cached_property
    def times(self) -> Floats:
        return self.compiler.study.data.values[self.time]

    def column(self, written: str, key: str) -> str:
        data, tree = self.compiler.study.data, self.tree(written)
        with self.located("ode", key):
            if not isinstance(tree, Name) or tree.name not in data.values or data.values[tree.name].ndim > 1:
                raise FormulaError(
                    f"`{key}` must name a column of data, which `{written}` does not.",
                    "Give its values, or their formula, a name under `data`.",
                )
            if not self.lines.keys().isdisjoint(reachable(tree, self.compiler.definitions)):
                raise FormulaError(
                    f"`{written}` follows a line of `model`, so toys would change it.",
                    f"Give `{key}` data that are known beforehand.",
                )
        return tree.name

    @cached_property
    def study(self) -> Study:
        """With the labels as text, if some are alike as numbers, as 1.1 and 1.10 are."""
        study = self.compiler.study
        if self.ode.by is None:
            return study
        labels = study.data.labels(by := self.column(self.ode.by, "by"))
        if len(np.unique(labels)) == len(np.unique(study.data.values[by])):
            return study
        return replace(study, data=replace(study.data, values={**study.data.values, LABELS: labels}))

    @cached_property
    def by(self) -> Node:
        if self.ode.by is None:
            return ZERO
        return Name(LABELS) if LABELS in self.study.data.values else self.tree(self.ode.by)

    @cached_property
    def labels(self) -> Array:
        return Scope(np, self.study.data.values).evaluate(self.by)

    @cached_property
    def leaders(self) -> Indices:
        """For each row, the first row of its label."""
        return first_rows(self.times, self.labels)[label_codes(self.times, self.labels)]

    @cached_property
    def wanted(self) -> Node:
        """The label of each solve."""
        return Index(self.by, (call("#first_rows", Name(self.time), self.by),))

    def sources(self, node: Node) -> set[str]:
        """The names that a formula reads, through definitions and the formulas of data."""
        study = self.compiler.study
        derived = {name: canonical(tree, study) for name, tree in study.data.formulas.items()}
        return set(reachable(node, {**derived, **self.compiler.definitions}))

    def tables(self, node: Node) -> set[str]:
        files = {file.name for file in self.compiler.study.data.files}
        return files & {name.partition(".")[0] for name in self.sources(node) if "." in name}

    def matched(self, node: Node) -> Node | None:
        """In `doses.id == obs.id`, the other table's labels."""
        if self.ode.by and isinstance(node, Call) and node.function == "==":
            by = self.tree(self.ode.by)
            for one, other in (node.arguments, node.arguments[::-1]):
                if one == by and isinstance(other, Name) and self.tables(other) - self.tables(by):
                    return other
        return None

    @cached_property
    def lists(self) -> set[str]:
        """The tables that are `matched`. Their columns are lists, even if they are as long as the rows."""
        texts = (text for state in self.ode.states.values() for text in state.formulas)
        trees = (*map(self.tree, texts), *self.compiler.definitions.values())
        return {
            table for node in calls_in(*trees) if (own := self.matched(node)) for table in self.tables(own)
        }

    def check(self) -> None:
        own = (self.tree(text) for state in self.ode.states.values() for text in (state.initial, state.rate))
        trees, times = (*own, *self.lines.values(), *self.compiler.definitions.values()), self.times
        with self.located("ode", "time"):
            if times.dtype.kind != "f" or not times.size or not np.isfinite(times).all():
                raise FormulaError(f"`{self.ode.time}` is not a finite number in every row.", "Correct it.")
            if any(
                isinstance(part, Lambda) and part.variable == self.time
                for tree in trees
                for part in walk(tree)
            ):
                raise FormulaError(
                    f"`{self.ode.time}` is the time of `ode`, so it cannot be the variable of an integral.",
                    "Rename the variable. To integrate a state over time, add a state with it as the `rate`.",
                )
        if (
            self.ode.by
            and (labels := self.study.data.labels(self.column(self.ode.by, "by"))).shape != times.shape
        ):
            with self.located("ode", "by"):
                cause = f"`by` has {describe(labels.shape)}, and `time` has {describe(times.shape)}."
                raise FormulaError(cause, "Give a label for each time.")
