"""The shape of a formula's value, and the memory that making it takes, found without making it."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from inference.distributions.registry import DISTRIBUTIONS
from inference.errors import FormulaError
from inference.formula.elementwise import COMPARISONS, ELEMENTWISE
from inference.formula.functions import apply, shown
from inference.formula.scope import Scope
from inference.formula.tree import Call, Index, Lambda, Name, NewAxis, Node, Number, Slice, Text, children
from inference.formula.vectors import MAX_ELEMENTS, check_size

Shape: TypeAlias = tuple[int, ...]
# NumPy gives a character 4 bytes, and a number 8.
_CHARACTERS_IN_A_NUMBER = 2
_MAKING_VECTORS = ("arange", "linspace", "vector", "concatenate")


class Size(NamedTuple):
    """Memory is counted in numbers. What cannot be told, or is in error, counts as a single number."""

    shape: Shape = ()
    # Whether it depends on a parameter.
    varies: bool = False
    # The memory of one element, which is more than 1 for text.
    width: float = 1
    # The memory that the value takes beside the names that it reads, and the most taken while it is made.
    own: float = 0
    peak: float = 0
    # That of its constant parts, which a model computes once and keeps.
    constants: float = 0
    # All the values that are made on the way, with those of the definitions that it reads.
    work: float = 0

    @classmethod
    def of(cls, value: Any) -> "Size":
        return cls(value.shape, width=max(1, value.itemsize / 8))


@dataclass
class Sizes:
    values: Mapping[str, Any]
    definitions: Mapping[str, Node] = field(default_factory=dict)
    # Names with a size and no value yet. Definitions join them as they are measured.
    known: dict[str, Size] = field(default_factory=dict)
    # Whether a size depended on the values of the data, and not on their shapes alone.
    read_values: bool = False
    _numbers: dict[str, float | None] = field(default_factory=dict)

    def of(self, node: Node) -> Size:
        """Raises FormulaError where one step would make more values than a formula may."""
        if isinstance(node, Name):
            return self._named(node.name)
        if isinstance(node, Text):
            return Size(width=max(1, len(node.value) / _CHARACTERS_IN_A_NUMBER))
        if not (nodes := children(node)):
            return Size()
        parts = [self.of(child) for child in nodes]
        shape: Shape = ()
        if any(part.shape for part in parts) or getattr(node, "function", "") in _MAKING_VECTORS:
            with suppress(IndexError, TypeError, ValueError, ArithmeticError):
                shape = self._shape(node, [part.shape for part in parts])
        count, function = math.prod(shape), node.function if isinstance(node, Call) else ""
        if count > MAX_ELEMENTS and count > max(math.prod(part.shape) for part in parts):
            try:
                check_size(count)
            except FormulaError as error:
                raise FormulaError(f"{shown(node)} {error.cause}", error.remedy) from None
        width = 1 if function in COMPARISONS or function == "len" else max(part.width for part in parts)
        varies = function != "len" and any(part.varies for part in parts)
        held = peak = constants = work = 0.0
        for part in parts:
            peak, held, work = max(peak, held + part.peak), held + part.own, work + part.work
            constants += part.constants if part.varies else part.own
        # A distribution only holds its arguments.
        own, peak = (
            (held, peak) if function in DISTRIBUTIONS else (count * width, max(peak, held + count * width))
        )
        work = math.inf if isinstance(node, Lambda) else work + own
        return Size(shape, varies, width, own, peak, constants * varies, work)

    def _named(self, name: str) -> Size:
        if name in self.values:
            return Size.of(self.values[name])
        if name not in self.known:
            self.known[name] = Size()  # A cycle is reported elsewhere.
            if name in self.definitions:
                self.known[name] = self.of(self.definitions[name])
        size = self.known[name]
        return Size(size.shape, size.varies, size.width, work=size.work)

    def _shape(self, node: Node, shapes: list[Shape]) -> Shape:
        match node:
            case Index(_, indices):
                return self._indexed(shapes[0], indices, shapes[1:])
            case Call("arange", arguments):
                ends = [self._required(argument) for argument in arguments]
                start, stop, step = (0.0, ends[0], 1.0) if len(ends) == 1 else (*ends, 1.0)[:3]
                return (max(0, math.ceil((stop - start) / step)),)
            case Call("linspace", arguments, keywords):
                return (max(0, int(self._required(dict(keywords).get("number") or arguments[2]))),)
            case Call("vector"):
                return (len(shapes), *shapes[0])
            case Call("concatenate"):
                return (sum(map(math.prod, shapes)),)
            case Call("histosys"):
                return shapes[1][1:]
            case Call("normsys"):
                return shapes[0][1:]
            case Call("@"):
                return shapes[0][:-1] + shapes[1][1:] if shapes[0][-1] == shapes[1][0] else ()
            case Call("outer"):
                return shapes[0] + shapes[1]
            case Call("diag"):
                return shapes[0] * 2 if len(shapes[0]) == 1 else (min(shapes[0]),)
            case Call("histogram"):
                return (shapes[1][0] - 1,)
            case Call("interp"):
                return shapes[0]
            case Call("transpose"):
                return shapes[0][::-1]
            case Call("stack"):
                return max(shapes)[0], sum(math.prod(shape[1:]) for shape in shapes)
            case Call(function, _, (*_, ("axis", Number(axis)))) if function != "cumsum":
                return tuple(np.delete(shapes[0], int(axis)).tolist())
            case Call("sum" | "prod" | "mean" | "sd" | "median" | "len") | Call("min" | "max", (_,)):
                return ()
        return _broadcast(shapes)

    def _indexed(self, shape: Shape, indices: Sequence[Node], shapes: list[Shape]) -> Shape:
        """NumPy indexes an array of elements that take no memory."""
        index: list[Any] = []
        for part in indices:
            if isinstance(part, Slice):
                ends = (part.start, part.stop, part.step)
                index.append(slice(*(None if end is None else int(self._required(end)) for end in ends)))
            else:
                index.append(None if isinstance(part, NewAxis) else 0)
        plain = np.empty(shape, "V0")[tuple(index)].shape
        picked = _broadcast([own for own, part in zip(shapes, index, strict=True) if part == 0])
        before = next((place for place, part in enumerate(index) if part == 0), 0)
        return (*plain[:before], *picked, *plain[before:])

    def _required(self, node: Node) -> float:
        if (number := self._number(node)) is None:
            raise ValueError("The number is not known yet.")
        return number

    def _number(self, node: Node) -> float | None:
        """A number that sets a size, if it is quickly had."""
        with suppress(FormulaError, TypeError, ValueError), np.errstate(all="ignore"):
            match node:
                case Call("len", (argument,)):
                    return float((*self.of(argument).shape, 1)[0])
                case Name(name) if name in self.definitions and name not in self.values:
                    if name not in self._numbers:
                        self._numbers[name] = None
                        self._numbers[name] = self._number(self.definitions[name])
                    return self._numbers[name]
                case Call(function, arguments, ()) if function in ELEMENTWISE:
                    return float(apply(np, node, [self._required(argument) for argument in arguments], {}))
            self.read_values |= bool(children(node)) or isinstance(node, Name)
            if self.of(node).work <= MAX_ELEMENTS:
                return float(Scope(np, self.values, self.definitions).evaluate(node))
        return None


def _broadcast(shapes: Sequence[Shape]) -> Shape:
    distinct = set(shapes) - {()}
    return np.broadcast_shapes(*distinct) if len(distinct) > 1 else next(iter(distinct), ())
