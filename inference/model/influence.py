"""Which parameters still affect a model once others are fixed: with s = 0, `s * peak(m)` loses m."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from inference.arrays import Flags
from inference.distributions.signature import Trait
from inference.errors import FormulaError
from inference.formula.features import roles_of
from inference.formula.functions import has
from inference.formula.scope import CONSTANTS, Scope
from inference.formula.tree import Call, Index, Lambda, Name, Node, Number, children, reached


@dataclass
class Influence:
    """`scope` holds the fixed values; `varying` names the free parameters and the observed data."""

    scope: Scope
    varying: set[str]
    # For each varying vector that is indexed by position: which of its elements are fixed at zero.
    vectors: Mapping[str, Flags] = field(default_factory=dict)
    cache: dict[str, set[str]] = field(default_factory=dict)
    zeros: dict[Node, bool] = field(default_factory=dict)

    @property
    def definitions(self) -> Mapping[str, Node]:
        return self.scope.definitions

    def is_settled(self, name: str) -> bool:
        is_known = name in self.scope.values or name in self.definitions or name in CONSTANTS
        return is_known and name not in self.varying

    def value(self, node: Node) -> np.ndarray | None:
        """The formula's value, if nothing in it can vary."""
        if isinstance(node, Lambda) or not all(map(self.is_settled, reached(node, self.definitions))):
            return None
        try:
            value = np.asarray(self.scope.evaluate(node))
        except FormulaError:
            # A group's label is no position until the formula is compiled.
            return None
        return value if value.dtype.kind == "f" else None

    def element(self, node: Node) -> tuple[str, int] | None:
        """The vector and the position in `a[1]`."""
        match node:
            case Index(Name(name), (Number(place),)) if name in self.vectors:
                return (name, int(place)) if place in range(len(self.vectors[name])) else None
        return None

    def is_zero(self, node: Node) -> bool:
        if node not in self.zeros:
            self.zeros[node] = self.vanishes(node)
        return self.zeros[node]

    def vanishes(self, node: Node) -> bool:
        if (value := self.value(node)) is not None:
            return not value.any()
        if element := self.element(node):
            return bool(self.vectors[element[0]][element[1]])
        match node:
            case Name(name) if name in self.definitions:
                return self.is_zero(self.definitions[name])
            case Call("*" | "@" | "outer", factors):
                return any(map(self.is_zero, factors))
            case Call("where", (condition, _, no)) if self.is_zero(condition):
                return self.is_zero(no)
            case Call("+" | "-" | "vector", terms) | Call("where", (_, *terms)):
                return all(map(self.is_zero, terms))
            case Call(_, (first, *_)) if has(node, Trait.KEEPS_ZERO):
                return self.is_zero(first)
            case Index(inner) | Lambda(_, inner):
                return self.is_zero(inner)
        return False

    def on(self, node: Node) -> set[str]:
        """The varying names that the formula's value depends on, and the single elements, as "a[1]"."""
        if element := self.element(node):
            return {"{}[{}]".format(*element)}
        if isinstance(node, Name):
            if node.name in self.definitions and node.name not in self.cache:
                self.cache[node.name] = self.on(self.definitions[node.name])
            return self.cache.get(node.name, {node.name} & self.varying)
        return set().union(*map(self.on, self.live_parts(node)))

    def live_parts(self, node: Node) -> tuple[Node, ...]:
        match node:
            case Call("*" | "@" | "outer" | "/" | "^") if self.is_zero(node):
                return ()
            case Call("^", (_, exponent)) if self.is_zero(exponent):
                return ()
            case Call("mixture" | "extended", parts):
                pairs = zip(parts[::2], parts[1::2], strict=False)
                return tuple(part for pair in pairs if not self.is_zero(pair[0]) for part in pair)
            case Call("von_mises") if self.is_zero(kappa := roles_of(node).get("kappa", node)):
                return (kappa,)
            case Call("where", (condition, yes, no)):
                if (value := self.value(condition)) is not None and (value.all() or not value.any()):
                    return (yes,) if value.all() else (no,)
                if self.same(yes, no):
                    return (yes,)
        return children(node)

    def same(self, a: Node, b: Node) -> bool:
        """Whether two formulas agree, once terms of zero and factors of one are left out."""
        if (first := self.value(a)) is not None and (second := self.value(b)) is not None:
            return np.array_equal(first, second)
        return self.reduced(a) == self.reduced(b)

    def reduced(self, node: Node) -> Node:
        match node:
            case Name(name) if name in self.definitions:
                return self.reduced(self.definitions[name])
            case Call("+" | "-", (kept, other)) if self.is_zero(other):
                return self.reduced(kept)
            case Call("+", (other, kept)) if self.is_zero(other):
                return self.reduced(kept)
            case Call("*" | "/", (kept, other)) if self.is_one(other):
                return self.reduced(kept)
            case Call("*", (other, kept)) if self.is_one(other):
                return self.reduced(kept)
        return node

    def is_one(self, node: Node) -> bool:
        return (value := self.value(node)) is not None and bool((value == 1).all())
