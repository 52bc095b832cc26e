"""Tree to value, with NumPy or JAX."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from inference.arrays import Array, Namespace
from inference.distributions.quadrature.integrand import Scaled
from inference.errors import FormulaError, nearest
from inference.formula.functions import apply
from inference.formula.integrals import needs_hints, with_hints
from inference.formula.scaled import Scaling
from inference.formula.tree import Call, Index, Lambda, Name, NewAxis, Node, Number, Slice, Text, unparse

CONSTANTS = {"pi": math.pi, "inf": math.inf}


class Scope:
    """Values and definitions by name. Each definition is evaluated once, when first read.

    `functions` are the study's own, from its `python` file.
    """

    def __init__(
        self,
        xp: Namespace,
        values: Mapping[str, Array],
        definitions: Mapping[str, Node] | None = None,
        functions: Mapping[str, Callable[..., Array]] | None = None,
    ) -> None:
        self.xp = xp
        self.values = values
        self.definitions = definitions or {}
        self.functions = functions or {}
        self.cache: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name in self.values:
            return self.values[name]
        if name in self.definitions:
            if name not in self.cache:
                self.cache[name] = self.evaluate(self.definitions[name])
            return self.cache[name]
        if name in CONSTANTS:
            return CONSTANTS[name]
        raise FormulaError(f"`{name}` is not defined.", nearest(name, [*self.values, *self.definitions]))

    def where(self, values: Mapping[str, Array]) -> "Scope":
        """This scope with some values added or replaced."""
        return Scope(self.xp, {**self.values, **values}, self.definitions, self.functions)

    def evaluate(self, node: Node) -> Any:
        """An array, or the Distribution that the formula names."""
        match node:
            case Name(name):
                return self[name]
            case Number(value) | Text(value):
                return value
            case Lambda(variable, body):
                return Function(self, variable, body)
            case Index(target, indices):
                return self.element(node, self.evaluate(target), tuple(map(self.index, indices)))
            case Call() if needs_hints(node):
                # It has not been compiled, as in a formula of data, so no derivative is wanted.
                definitions = {n: tree for n, tree in self.definitions.items() if n not in self.values}
                return self.evaluate(with_hints(node, definitions, lambda _: False))
            case Call(function, arguments, keywords):
                given = [self.evaluate(argument) for argument in arguments]
                named = {keyword: self.evaluate(value) for keyword, value in keywords}
                with np.errstate(all="ignore"):
                    if function in self.functions:
                        return self.functions[function](*given, **named)
                    return apply(self.xp, node, given, named)
        raise FormulaError(f"`{unparse(node)}` is not a value.")

    def index(self, node: Node) -> Any:
        if isinstance(node, NewAxis):
            return None
        if isinstance(node, Slice):
            ends = [None if end is None else self.index(end) for end in (node.start, node.stop, node.step)]
            if not all(end is None or (isinstance(end, np.ndarray) and end.ndim == 0) for end in ends):
                raise FormulaError(f"The ends of the slice `{unparse(node)}` must be constant numbers.")
            return slice(*(None if end is None else int(end) for end in ends))
        value = self.evaluate(node)
        if not isinstance(value, float | str | np.ndarray | np.generic):
            return self.xp.asarray(value).astype(int)
        value = np.asarray(value)
        if value.dtype.kind not in "fiu" or not np.all(np.abs(value) < 2**53) or np.any(value % 1):
            raise FormulaError(
                f"The index `{unparse(node)}` is not a whole number.",
                "For one parameter per group, declare the parameter with `index:` and that column.",
            )
        return value.astype(int)

    def element(self, node: Index, target: Array, indices: tuple[Any, ...]) -> Array:
        try:
            return self.xp.asarray(target)[indices]
        except (IndexError, TypeError, ValueError) as error:
            raise FormulaError(
                f"`{unparse(node)}` is outside `{unparse(node.target)}`, whose shape is {np.shape(target)}.",
                "Indices count from 0.",
            ) from error


@dataclass(frozen=True, eq=False)
class Function:
    """The value of a Lambda."""

    scope: Scope
    variable: str
    body: Node

    def __call__(self, x: Array) -> Array:
        return self.scope.where({self.variable: x}).evaluate(self.body)

    def scaled(self, x: Array) -> Scaled:
        with np.errstate(all="ignore"):
            return Scaling(self.scope.where({self.variable: x})).of(self.body)
