"""Formulas of data, evaluated on the data that have a value so far."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.errors import FormulaError
from inference.formula.scope import Scope
from inference.formula.sizes import Sizes
from inference.formula.tree import Call, Name, Node, Number, map_children, names, unparse
from inference.study.data.entries import CONSTANTS, Entries
from inference.study.data.footprint import Footprint
from inference.study.fields import Slip, tree
from inference.study.limits import HELD_PER_VALUE_READ, MAX_HELD_VALUES


class Evaluator:
    def __init__(self, entries: Entries, functions: Mapping[str, Callable[..., Any]]) -> None:
        self.entries = entries
        self.functions = functions
        self.values = dict(entries.arrays)
        self.footprint = Footprint()
        self.formulas: dict[str, Node] = {}
        self.planned: dict[str, int | None] = {}

    def awaits(self, name: str) -> bool:
        """Whether this is planned data, or derived from some."""
        return (
            name not in self.values
            and name not in self.entries.failed
            and (name in self.planned or name in self.formulas)
        )

    def counted(self, node: Node) -> Node:
        """The formula with the length of planned data filled in, where that is known."""
        match node:
            case Call("len", (Name(name),)) if rows := self.planned.get(name):
                return Number(float(rows))
        return map_children(node, self.counted) if self.planned else node

    def require(self, read: Iterable[str]) -> None:
        for name in read:
            if name in self.values or name in CONSTANTS:
                continue
            if self.awaits(name):
                raise Slip(
                    f"`{name}` is planned or blind, so it has no value yet.",
                    "Use a number, or constant data.",
                )
            if (
                name not in self.entries.tables
                and self.entries.is_taken(name)
                and not self.entries.is_entry(name)
            ):
                remedy = (
                    "A formula of parameters belongs under `define`; a column of that name is `table.column`."
                )
                raise Slip(f"`{name}` is not data, and only data can be used here.", remedy)
            raise self.entries.unknown(name)

    def evaluate(self, node: Node, columns: Mapping[str, NDArray[Any]] = {}) -> Any:
        self.require(name for name in names(node) if name not in columns)
        values = {**self.values, **columns} if columns else self.values
        if Sizes(values).of(node).peak > MAX_HELD_VALUES + HELD_PER_VALUE_READ * self.footprint.read:
            raise Slip(f"`{unparse(node)[:120]}` would hold too many values at once.", "Use smaller arrays.")
        result = np.asarray(Scope(np, values, functions=self.functions).evaluate(node))
        if result.dtype.kind not in "biufU":
            raise Slip(
                f"`{unparse(node)}` is not a value.", "A distribution belongs under `model` or `priors`."
            )
        return result if result.dtype.kind == "U" else result.astype(float, copy=False)

    def constant(self, formula: str) -> Any:
        """The value of a formula that stands for a number."""
        try:
            return self.evaluate(self.counted(self.entries.resolved(tree(formula))))
        except FormulaError as error:
            raise Slip(error.cause, error.remedy) from None
