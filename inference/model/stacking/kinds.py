"""Which trees are alike: they make the same elementwise calls, and differ only in what their leaves read."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

import numpy as np

from inference.arrays import Array, Indices
from inference.distributions.base import Shape
from inference.distributions.signature import Trait
from inference.formula.functions import PLAIN, has
from inference.formula.scope import Scope
from inference.formula.tree import Call, Index, Name, Node, Number, Slice, children, resolved
from inference.model.formulas import HELD_THETA, THETA
from inference.model.layout import Block

# Fewer compile quickly as they are written, and fused kernels then follow each parameter alone.
FEWEST_LINES, FEWEST_TERMS = 6, 10
# The observed values that stacks read, end to end.
OBSERVED = "#observed"
SOURCES = (THETA, HELD_THETA, OBSERVED)


def is_elementwise(node: Node) -> bool:
    """`extended` is not, since its line has a term for the number of rows."""
    is_scalar = has(node, Trait.ELEMENTWISE) and has(node, Trait.FUSES)
    return is_scalar and isinstance(node, Call) and node.function != "extended"


@dataclass
class Kinds:
    """Reads trees, through their definitions. Stacking adds to the definitions and the constants."""

    # NumPy's values of the program as written.
    example: Scope
    definitions: dict[str, Node]
    constants: dict[str, Array]
    blocks: dict[str, Block]
    # The observed names of fixed length.
    observed: Collection[str]
    # Where each of them starts in OBSERVED, once it has been asked for.
    offsets: dict[str, int] = field(default_factory=dict)
    _end: int = 0
    _numbers: dict[Hashable, int] = field(default_factory=dict)
    _kinds: dict[Node, int] = field(default_factory=dict)
    _mergeable: dict[Node, bool] = field(default_factory=dict)
    _shapes: dict[Node, Shape] = field(default_factory=dict)

    def named(self, value: Node | Array) -> Name:
        """A new name for a tree or a constant."""
        name = f"#s{len(self.definitions)}.{len(self.constants)}"
        (self.definitions if isinstance(value, Node) else self.constants)[name] = value
        return Name(name)

    def resolved(self, node: Node) -> Node:
        return resolved(node, self.definitions)

    def constant(self, node: Node) -> Array | None:
        if isinstance(node, Name):
            return self.constants.get(node.name)
        return node.value if isinstance(node, Number) else None

    def source(self, node: Node) -> Node | None:
        """The vector from which a leaf is gathered, if it is."""
        match self.resolved(node):
            case Name(name) if block := self.blocks.get(name):
                return Name(HELD_THETA if block.fixed or block.integer else THETA)
            case Name(name) if name in SOURCES:
                return node
            case Name(name) if name in self.observed:
                return Name(OBSERVED)
            case Index(target, (index,)) if isinstance(index, Slice) or self.constant(index) is not None:
                return self.source(target) or (target if len(self.shape(target)) == 1 else None)
        return None

    def places(self, node: Node) -> Indices:
        """Where in its source each element of a leaf lies."""
        match self.resolved(node):
            case Index(target, (index,)):
                chosen = Scope(np, self.constants).index(index)
                if isinstance(target, Name) and target.name in SOURCES:
                    return np.asarray(chosen)
                whole = self.places(target) if self.source(target) else np.arange(*self.shape(target))
                return np.asarray(whole[chosen])
            case Name(name) if block := self.blocks.get(name):
                return np.asarray(block.offset + (0 if block.size is None else np.arange(block.size)))
            case Name(name):
                shape, size = np.shape(self.example[name]), np.size(self.example[name])
                if name not in self.offsets:
                    self.offsets[name], self._end = self._end, self._end + size
                return np.asarray(self.offsets[name] + np.arange(size).reshape(shape))
        raise ValueError(f"{node} is not gathered.")

    def shape(self, node: Node) -> Shape:
        node = self.resolved(node)
        if node not in self._shapes:
            if is_elementwise(node) and self.is_mergeable(node):
                shapes = {self.shape(part) for part in children(node)} - {()}
                found = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
            elif (value := self.constant(node)) is not None:
                found = np.shape(value)
            elif isinstance(node, Index) and self.source(node):
                found = self.places(node).shape
            else:
                found = getattr(self.example.evaluate(node), "shape", ())
            self._shapes[node] = found
        return self._shapes[node]

    def kind(self, node: Node) -> int:
        """A number that like trees share."""
        node = self.resolved(node)
        if node not in self._kinds:
            self._kinds[node] = self._numbers.setdefault(self.form(node), len(self._numbers))
        return self._kinds[node]

    def form(self, node: Node) -> Hashable:
        match node:
            case Call("^", (base, Number(power))):
                # A power that is written out is taken by multiplying, which allows a negative base.
                return "^", self.kind(base), repr(power)
            case Call(function, _, keywords) if is_elementwise(node):
                return function, *(key for key, _ in keywords), *map(self.kind, children(node))
            case _ if self.constant(node) is not None:
                return "constant"
        # Anything else is like nothing but itself.
        return ("gathered", source) if (source := self.source(node)) else node

    def is_mergeable(self, node: Node) -> bool:
        """Whether every leaf is a number or an array, as `mvnormal` or a `density` is not."""
        node = self.resolved(node)
        if node not in self._mergeable:
            if is_elementwise(node):
                found = all(map(self.is_mergeable, children(node)))
            elif self.constant(node) is not None or self.source(node):
                found = True
            else:
                value = self.example.evaluate(node)
                found = isinstance(value, PLAIN) and np.asarray(value).dtype.kind in "fiub"
                self._shapes[node] = getattr(value, "shape", ())
            self._mergeable[node] = found
        return self._mergeable[node]
