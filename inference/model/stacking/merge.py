"""One tree for many like ones, whose leaves are arrays of theirs: end to end, or along a new first axis."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from inference.arrays import Array
from inference.formula.observables import is_distribution
from inference.formula.tree import Call, Index, Name, Node, Number, children
from inference.model.stacking.kinds import Kinds


@dataclass
class Merger(ABC):
    kinds: Kinds
    done: dict[tuple[Node, ...], Node] = field(default_factory=dict, kw_only=True)

    @abstractmethod
    def arranged(self, arrays: Sequence[Array]) -> Array:
        """One array, from one for each tree."""

    @abstractmethod
    def shared(self, node: Node) -> Node:
        """For a part that all the trees have."""

    def leaf(self, node: Node) -> Node:
        return node

    def defined(self, node: Node) -> Node:
        return self.kinds.named(node)

    def gathered(self, source: Node, places: Sequence[Array]) -> Node:
        return Index(source, (self.kinds.named(self.arranged(places)),))

    def merged(self, nodes: tuple[Node, ...]) -> Node:
        if nodes not in self.done:
            self.done[nodes] = self.of(nodes)
        return self.done[nodes]

    def of(self, written: tuple[Node, ...]) -> Node:
        kinds = self.kinds
        nodes = tuple(map(kinds.resolved, written))
        first = nodes[0]
        if not is_distribution(first) and all(node == first for node in nodes):
            return first if isinstance(first, Number) else self.shared(written[0])
        if kinds.constant(first) is not None:
            values = [np.asarray(kinds.constant(node), float) for node in nodes]
            return self.leaf(kinds.named(self.arranged(values)))
        if source := kinds.source(first):
            return self.leaf(self.gathered(source, [kinds.places(node) for node in nodes]))
        assert isinstance(first, Call)
        call = self.called(first, nodes)
        # What the study named may be read many times, and is worked out once.
        return self.defined(call) if isinstance(written[0], Name) and not is_distribution(first) else call

    def called(self, first: Call, nodes: tuple[Node, ...]) -> Node:
        parts, count = [*map(self.merged, zip(*map(children, nodes), strict=True))], len(first.arguments)
        keywords = zip((key for key, _ in first.keywords), parts[count:], strict=True)
        return Call(first.function, tuple(parts[:count]), tuple(keywords))


@dataclass
class EndToEnd(Merger):
    """For lines, each with its own number of rows."""

    rows: Sequence[int]

    def __post_init__(self) -> None:
        self.by_line = EndToEnd(self.kinds, [1] * len(self.rows)) if max(self.rows) > 1 else None

    def arranged(self, arrays: Sequence[Array]) -> Array:
        if not any(map(np.ndim, arrays)):
            return np.repeat(arrays, self.rows)
        return np.concatenate([np.broadcast_to(a, rows) for a, rows in zip(arrays, self.rows, strict=True)])

    def shared(self, node: Node) -> Node:
        shape = self.kinds.shape(node)
        return self.gathered(node, [np.arange(*shape)] * len(self.rows)) if shape else node

    def called(self, first: Call, nodes: tuple[Node, ...]) -> Node:
        if self.by_line is None or is_distribution(first) or any(map(self.kinds.shape, nodes)):
            return super().called(first, nodes)
        # One number for each line is worked out once, and then repeated for its rows.
        numbers = self.by_line.called(first, nodes)
        return self.gathered(numbers, range(len(nodes))) if self.kinds.shape(numbers) else numbers


@dataclass
class SideBySide(Merger):
    """For terms. The tree is closed: it reads only its `arguments`, by number, and its own definitions."""

    # The axes of one term.
    ndim: int
    arguments: dict[Node, str] = field(default_factory=dict)
    definitions: dict[str, Node] = field(default_factory=dict)

    def arranged(self, arrays: Sequence[Array]) -> Array:
        stacked = np.stack(np.broadcast_arrays(*arrays))
        return stacked.reshape(len(stacked), *[1] * (self.ndim + 1 - stacked.ndim), *stacked.shape[1:])

    def shared(self, node: Node) -> Node:
        return self.leaf(node)

    def leaf(self, node: Node) -> Node:
        return Name(self.arguments.setdefault(node, str(len(self.arguments))))

    def defined(self, node: Node) -> Node:
        self.definitions[name := f"#{len(self.definitions)}"] = node
        return Name(name)
