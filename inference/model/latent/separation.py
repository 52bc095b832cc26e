"""Which latent values and rows belong together, read from the formulas.

Each element of a value carries a mark: the number of one latent value that it depends on, or -1. Where two
marks meet, they are linked, and the groups are the connected components of those links.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from inference.arrays import Indices
from inference.distributions.quadrature.hints import KEYWORDS
from inference.distributions.signature import Trait
from inference.errors import FormulaError
from inference.formula.functions import has
from inference.formula.scope import Scope
from inference.formula.tree import Call, Index, Lambda, Name, Node, children, reachable
from inference.model.formulas import SOLUTION
from inference.model.layout import Block
from inference.model.likelihood import Line
from inference.model.model import Model

NONE = np.array(-1)


@dataclass(frozen=True)
class Groups:
    count: int
    # The group of each element of a latent parameter, and of each row of a line; -1 for none.
    elements: dict[str, Indices]
    rows: dict[str, Indices]


def separate(model: Model, blocks: Sequence[Block], lines: Sequence[Line]) -> Groups:
    """The groups that these latent parameters fall into when all others are given."""
    own, total = {}, 0
    for block in blocks:
        own[block.name] = total + np.arange(block.size or 1).reshape(block.size or ())
        total += block.size or 1
    scope, rows = model.formulas.scope(np, model.example, model.data), {}
    tracer = Tracer(scope, dict(own), set(model.compiler.examples))
    for line in lines:
        marks, x = tracer.marks(model.formulas.program.roots[line.name]), own.get(line.name, NONE)
        marks = tracer.joined(marks, tracer.merged(x) if line.distribution.event_ndim else x)
        with np.errstate(all="ignore"):
            shape = np.shape(line.log_kernels())
        rows[line.name] = np.broadcast_to(marks, shape).ravel()
    group = np.append(components(total, tracer.links), -1)
    return Groups(
        int(group.max()) + 1,
        {name: group[marks.ravel()] for name, marks in own.items()},
        {name: group[marks] for name, marks in rows.items()},
    )


def by_rows(call: Call, is_latent: Callable[[Node], bool]) -> bool:
    """Whether each element of the value depends only on the same element of the latent arguments."""
    if call.function == "ordered_logistic" and call.arguments:
        return not any(map(is_latent, children(call)[1:]))
    return has(call, Trait.ELEMENTWISE)


def components(count: int, links: list[Indices]) -> Indices:
    """The connected parts of a graph, numbered in order of their first members."""
    root, pairs = np.arange(count), np.hstack([np.zeros((2, 0), int), *links])
    while (apart := root[pairs[0]] != root[pairs[1]]).any():
        ends = root[pairs[:, apart]]
        np.minimum.at(root, ends.max(axis=0), ends.min(axis=0))
        while (root[root] != root).any():
            root = root[root]
    return np.unique(root, return_inverse=True)[1]


@dataclass
class Tracer:
    """Carries marks through a formula, and notes their links. Marks broadcast against their values."""

    scope: Scope
    known: dict[str, Indices]
    # The parameters and the observed data.
    varying: set[str]
    links: list[Indices] = field(default_factory=list)

    @property
    def definitions(self) -> Mapping[str, Node]:
        return self.scope.definitions

    def joined(self, a: Indices, b: Indices) -> Indices:
        """The marks of an elementwise combination of two values."""
        pairs = np.stack(np.broadcast_arrays(a, b))
        self.links.append(pairs[:, (pairs >= 0).all(axis=0) & (pairs[0] != pairs[1])])
        return np.asarray(pairs.max(axis=0))

    def merged(self, *parts: Indices) -> Indices:
        """One mark for a value that mixes all the elements of its parts."""
        marks = np.concatenate([NONE.ravel(), *(part.ravel() for part in parts)])
        self.joined(marks, highest := np.array(marks.max()))
        return highest

    def marks(self, node: Node) -> Indices:
        if isinstance(node, Name):
            if node.name in self.definitions and node.name not in self.known:
                self.known[node.name] = self.marks(self.definitions[node.name])
            return self.known.get(node.name, NONE)
        if isinstance(node, Call) and node.function in ("integral", "density"):
            # The keywords are hints that come from the integrand.
            keywords = tuple(k for k in node.keywords if k[0] not in KEYWORDS.split())
            node = Call(node.function, node.arguments, keywords)
        parts = [self.marks(child) for child in children(node)]
        if all((part < 0).all() for part in parts):
            return NONE
        try:
            return self.through(node, parts)
        except FormulaError:
            # A part of an integrand has no value outside its integral.
            return self.merged(*parts)

    def through(self, node: Node, parts: list[Indices]) -> Indices:
        """A node's marks from its children's. Any but a known elementwise node links them all."""
        match node:
            case Lambda():
                return parts[0]
            case Index(target, indices):
                if not any(self.varying.intersection(reachable(i, self.definitions)) for i in indices):
                    return np.asarray(self.spread(target, parts[0])[tuple(map(self.scope.index, indices))])
                if len(indices) == 1 == np.ndim(self.scope.evaluate(target)):
                    return self.joined(self.merged(parts[0]), parts[1])
            case Call(function, by_label) if function == SOLUTION:
                # A table has a row of marks for each of its entries.
                own = (row for part in parts[: len(by_label)] for row in (part if part.ndim > 1 else [part]))
                return reduce(self.joined, own, self.merged(*parts[len(by_label) :]))
            case Call(function) if function in self.scope.functions:
                if self.keeps_rows_apart(node, parts):
                    return reduce(self.joined, parts)
            case Call("pdf", (distribution, _)) if self.scope.evaluate(distribution).event_ndim:
                return self.merged(*parts)
            case Call() if by_rows(node, lambda child: bool((self.marks(child) >= 0).any())):
                return reduce(self.joined, (part for part in parts if (part >= 0).any()))
            case Call("interp", (_, _, _)):
                return self.joined(parts[0], self.merged(*parts[1:]))
            case Call("vector", items):
                return np.stack([self.spread(item, part) for item, part in zip(items, parts, strict=True)])
            case Call("@", (matrix, _)) if not self.varying.intersection(reachable(matrix, self.definitions)):
                return self.product(self.scope.evaluate(matrix), parts[1])
        return self.merged(*parts)

    def spread(self, node: Node, marks: Indices) -> Indices:
        return np.broadcast_to(marks, np.shape(self.scope.evaluate(node)))

    def product(self, matrix: np.ndarray, marks: Indices) -> Indices:
        """A row of a constant design matrix links only the elements that it has a weight for."""
        if matrix.ndim != 2 or marks.shape != matrix.shape[1:]:
            return self.merged(marks)
        each = np.where(matrix != 0, marks, -1)
        self.joined(each, highest := each.max(axis=1, keepdims=True))
        return np.asarray(highest[:, 0])

    def keeps_rows_apart(self, node: Call, parts: list[Indices]) -> bool:
        """For the study's own function, which is not read: whether changing some rows leaves the rest."""
        values, rng = [self.scope.evaluate(child) for child in children(node)], np.random.default_rng(0)
        count, keywords = len(node.arguments), [keyword for keyword, _ in node.keywords]

        def result(changes: np.ndarray) -> np.ndarray:
            given = [v + changes if part.ndim else v for v, part in zip(values, parts, strict=True)]
            named = dict(zip(keywords, given[count:], strict=True))
            with np.errstate(all="ignore"):
                return np.asarray(self.scope.functions[node.function](*given[:count], **named))

        shape = np.shape(self.scope.evaluate(node))
        if any(part.shape not in ((), shape) for part in parts):
            return False
        base = result(offsets := rng.random(shape))
        kept = rng.random((24, *shape)) < 0.5
        return bool(np.isfinite(base).all() and np.ptp(base) > 0) and all(
            np.array_equal(result(np.where(same, offsets, offsets + 1))[same], base[same]) for same in kept
        )
