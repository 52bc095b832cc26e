"""A formula that is linear in normal latent values, multiplied out.

Each element becomes a sum of terms: a constant weight, times a monomial in values that depend on theta alone,
times at most one standardised latent value z. So `a[g] * x` with `a: normal(mu, tau)` has the terms
x * mu and x * tau * z[g], however the formula is spelt.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.formula.functions import apply
from inference.formula.scope import Scope
from inference.formula.tree import Call, Index, Name, Node, Number, reachable
from inference.model.degenerate import as_written
from inference.model.linear import normal_arguments
from inference.model.model import Model

# Two monomials: 1, and any that differs from row to row or from toy to toy.
UNITY, ROW_WISE = 0, -1
# The elements of a value that is followed element by element, and the terms of one formula.
LARGEST_ATOM, MOST_TERMS = 3_000, 1_000


class NotLinear(Exception):
    """The formula has no such expansion, or too long a one."""


class Term(NamedTuple):
    """Each array has the value's shape, or is one number for all its elements."""

    weight: Floats
    monomial: Indices
    # The position of z among all latent values, and -1 where the term is absent. None for a term without.
    latent: Indices | None = None

    def mapped(self, change: Callable[[np.ndarray], np.ndarray]) -> "Term":
        return Term(*(part if part is None or not np.ndim(part) else change(part) for part in self))  # type: ignore[arg-type]

    def only(self, kept: np.ndarray) -> "Term":
        latent = None if self.latent is None else np.where(kept, self.latent, -1)
        return Term(np.where(kept, self.weight, 0.0), self.monomial, latent)


class Sum(NamedTuple):
    shape: tuple[int, ...]
    terms: list[Term]

    def rearranged(self, change: Callable[[np.ndarray], np.ndarray]) -> "Sum":
        """After a function that only picks, repeats or moves elements."""
        shape = np.shape(change(np.broadcast_to(False, self.shape)))
        return Sum(shape, [term.mapped(change) for term in self.terms])

    def broadcast(self, shape: tuple[int, ...]) -> "Sum":
        return self.rearranged(lambda part: np.broadcast_to(part, shape))

    def at(self, index: object) -> "Sum":
        return self.rearranged(lambda part: part[index])  # type: ignore[call-overload]

    @property
    def has_latent(self) -> bool:
        return any(term.latent is not None for term in self.terms)


def constant(value: Array) -> Sum:
    return Sum(np.shape(value), [Term(np.asarray(value, float), np.array(UNITY))])


def added(*parts: Sum) -> Sum:
    shape = np.broadcast_shapes(*(part.shape for part in parts))
    terms = [term for part in parts for term in part.broadcast(shape).terms if term.weight.any()]
    if len(terms) > MOST_TERMS:
        raise NotLinear
    return Sum(shape, terms)


@dataclass
class Expander:
    """Expands formulas of the model's compiled program. Those that it cannot take apart become atoms."""

    model: Model
    atoms: list[Node] = field(default_factory=list)
    # Each monomial's number, by its factors: the number of an atom, and of an element of that.
    monomials: dict[tuple[tuple[int, int], ...], int] = field(default_factory=lambda: {(): UNITY})
    known: dict[Node, Sum] = field(default_factory=dict)

    @cached_property
    def scope(self) -> Scope:
        return self.model.formulas.scope(np, self.model.example, self.model.data)

    @cached_property
    def latents(self) -> set[str]:
        return {block.name for block in self.model.layout.blocks if block.latent}

    def reads(self, node: Node) -> set[str]:
        """Of the parameters and the observed data."""
        return set(reachable(node, self.scope.definitions)) & set(self.model.compiler.examples)

    def of(self, node: Node) -> Sum:
        if node not in self.known:
            if not (read := self.reads(node)):
                self.known[node] = constant(self.scope.evaluate(node))
            elif read & self.latents:
                self.known[node] = self.expanded(node)
            else:
                try:
                    found = self.expanded(node)
                    self.known[node] = found if found.shape or len(found.terms) < 2 else self.atom(node)
                except NotLinear:
                    self.known[node] = self.atom(node)
        return self.known[node]

    def atom(self, node: Node) -> Sum:
        shape = np.shape(self.scope.evaluate(node))
        if math.prod(shape) > LARGEST_ATOM or self.reads(node) & set(self.model.data):
            return Sum(shape, [Term(np.array(1.0), np.array(ROW_WISE))])
        numbers = [self.number(((len(self.atoms), i),)) for i in range(math.prod(shape))]
        self.atoms.append(node)
        return Sum(shape, [Term(np.array(1.0), np.reshape(numbers, shape))])

    def number(self, factors: tuple[tuple[int, int], ...]) -> int:
        return self.monomials.setdefault(tuple(sorted(factors)), len(self.monomials))

    def expanded(self, node: Node) -> Sum:
        of, scope = self.of, self.scope
        match node:
            case Name(name) if name in self.latents:
                return self.standardised(name)
            case Name(name) if name in scope.definitions:
                return of(scope.definitions[name])
            case Index(target, indices) if not any(map(self.reads, indices)):
                return of(target).at(tuple(map(scope.index, indices)))
            case Call("+", (a, b)):
                return added(of(a), of(b))
            case Call("-", (a, b)):
                return added(of(a), self.product(constant(-1), of(b)))
            case Call("negative", (a,)):
                return self.product(constant(-1), of(a))
            case Call("*", (a, b)):
                return self.product(of(a), of(b))
            case Call("/", (a, b)) if a != Number(1.0) and not self.reads(b) & self.latents:
                return self.product(of(a), of(Call("/", (Number(1.0), b))))
            case Call("only where", (_, a)):
                return of(a)
            case Call("where", (condition, a, b)) if not self.reads(condition):
                return self.chosen(np.asarray(scope.evaluate(condition) != 0), of(a), of(b))
            case Call("@", (a, b)):
                return self.matrix_product(of(a), of(b))
            case Call("sum" | "mean" as function, (a,), keywords):
                axis = int(scope.evaluate(keywords[0][1])) if keywords else None
                total = summed(of(a), axis)
                share = math.prod(total.shape) / math.prod(of(a).shape)
                return total if function == "sum" else self.product(constant(share), total)
            case Call("vector" | "stack" | "transpose", arguments, ()):
                return added(*gathered(node, [*map(of, arguments)]))
        raise NotLinear

    def standardised(self, name: str) -> Sum:
        """A normal latent value as its mean plus its scale times z."""
        layout = self.model.layout
        block = layout.block_of(layout.positions[name][0])
        parts = normal_arguments(self.model.formulas.program.roots[name], self.scope.definitions)
        if parts is None or parts[0] != "normal" or block.fixed or block.ordered or block.integer:
            raise NotLinear
        places = np.asarray(block.of(np.arange(layout.size) - layout.ordinary))
        z = Sum(places.shape, [Term(np.array(1.0), np.array(UNITY), places)])
        found = added(self.of(parts[1]), self.product(self.of(as_written(parts[2])), z))
        if found.shape != z.shape:
            raise NotLinear
        return found

    def chosen(self, condition: np.ndarray, a: Sum, b: Sum) -> Sum:
        shape = np.broadcast_shapes(condition.shape, a.shape, b.shape)
        kept, terms = np.broadcast_to(condition, shape), []
        for branch, taken in ((a, kept), (b, ~kept)):
            terms += [
                t._replace(weight=np.where(taken, t.weight, 0.0)) for t in branch.broadcast(shape).terms
            ]
        return added(Sum(shape, terms))

    def product(self, a: Sum, b: Sum) -> Sum:
        if (a.has_latent and b.has_latent) or len(a.terms) * len(b.terms) > MOST_TERMS:
            raise NotLinear
        shape = np.broadcast_shapes(a.shape, b.shape)
        terms = [
            Term(
                s.weight * t.weight,
                self.multiplied(s.monomial, t.monomial),
                t.latent if s.latent is None else s.latent,
            )
            for s in a.broadcast(shape).terms
            for t in b.broadcast(shape).terms
        ]
        return added(Sum(shape, terms))

    def multiplied(self, a: Indices, b: Indices) -> Indices:
        if (a == ROW_WISE).any() or (b == ROW_WISE).any():
            return np.array(ROW_WISE)
        if not a.any() or not b.any():
            return a if a.any() else b
        factors, count = list(self.monomials), len(self.monomials)
        pairs, places = np.unique(a * count + b, return_inverse=True)
        numbers = np.array([self.number(factors[p // count] + factors[p % count]) for p in pairs.tolist()])
        return np.asarray(numbers[places] if len(pairs) > 1 else numbers[0])

    def matrix_product(self, a: Sum, b: Sum) -> Sum:
        if not (0 < len(a.shape) <= 2 and 0 < len(b.shape) <= 2):
            raise NotLinear
        if (
            len(a.shape) == 2
            and len(b.shape) == len(a.terms) == 1
            and b.has_latent
            and np.ndim(a.terms[0].weight)
        ):
            # A design matrix of indicators: a row has a term only for each weight that is not zero.
            present = a.terms[0].weight != 0
            if 2 * (most := present.sum(axis=1).max()) <= a.shape[1]:
                columns = np.argsort(~present, axis=1, kind="stable")[:, :most]
                rows = np.arange(len(columns))[:, None]
                each = self.product(a.at((rows, columns)), b.at(columns))
                return summed(Sum(each.shape, [term.only(present[rows, columns]) for term in each.terms]), 1)
        if b.shape[0] > MOST_TERMS:
            raise NotLinear
        after = (None,) * (len(b.shape) - 1)
        return added(*(self.product(a.at((..., k, *after)), b.at(k)) for k in range(b.shape[0])))


def summed(value: Sum, axis: int | None) -> Sum:
    rows = value.rearranged(np.ravel if axis is None else lambda part: np.moveaxis(part, axis, 0))
    if rows.shape[0] > MOST_TERMS:
        raise NotLinear
    return added(*map(rows.at, range(rows.shape[0])))


def gathered(call: Call, arguments: list[Sum]) -> Iterator[Sum]:
    """Each argument's part in a function that only arranges elements, found by giving it their positions."""
    for own, argument in enumerate(arguments):
        marks = [
            np.arange(1.0, math.prod(a.shape) + 1).reshape(a.shape) * (i == own)
            for i, a in enumerate(arguments)
        ]
        places = np.asarray(apply(np, call, marks, {})).astype(int) - 1
        moved = argument.rearranged(np.ravel).at(places)
        yield Sum(moved.shape, [term.only(places >= 0) for term in moved.terms])
