"""The tree of a formula, and ways to walk it."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import is_
from typing import TypeAlias

WORD = r"[^\W\d]\w*"
PLAIN_NAME = re.compile(rf"(?!(and|or|not|None)$){WORD}(\.{WORD})*")


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Text:
    value: str


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Call:
    """A function, distribution or operator. `[a, b]` calls "vector", and `-a` calls "negative"."""

    function: str
    arguments: tuple["Node", ...] = ()
    keywords: tuple[tuple[str, "Node"], ...] = ()

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Kept, since trees are looked up at every level."""
        return hash((self.function, self.arguments, self.keywords))


@dataclass(frozen=True)
class Slice:
    start: "Node | None" = None
    stop: "Node | None" = None
    step: "Node | None" = None


@dataclass(frozen=True)
class NewAxis:
    """`None` among indices."""


@dataclass(frozen=True)
class Index:
    target: "Node"
    indices: tuple["Node", ...]


@dataclass(frozen=True)
class Lambda:
    """A formula as a function of one variable: the first argument of `integral` and `density`."""

    variable: str
    body: "Node"


Node: TypeAlias = Number | Text | Name | Call | Slice | NewAxis | Index | Lambda


def children(node: Node) -> tuple[Node, ...]:
    match node:
        case Call(_, arguments, keywords):
            return (*arguments, *(value for _, value in keywords)) if keywords else arguments
        case Index(target, indices):
            return (target, *indices)
        case Slice(start, stop, step):
            return tuple(part for part in (start, stop, step) if part is not None)
        case Lambda(_, body):
            return (body,)
    return ()


def map_children(node: Node, change: Callable[[Node], Node]) -> Node:
    """A call whose children all stay is itself returned, so that what is cached of it is quick to find."""
    match node:
        case Call(function, arguments, keywords):
            given, named = (
                tuple(map(change, arguments)),
                keywords and tuple((k, change(v)) for k, v in keywords),
            )
            return node if not keywords and all(map(is_, given, arguments)) else Call(function, given, named)
        case Index(target, indices):
            return Index(change(target), tuple(map(change, indices)))
        case Slice(start, stop, step):
            return Slice(*(None if part is None else change(part) for part in (start, stop, step)))
        case Lambda(variable, body):
            return Lambda(variable, change(body))
    return node


def walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (current := pending.pop())
        pending.extend(reversed(children(current)))


def calls_in(*trees: Node) -> Iterator[Call]:
    return (node for tree in trees for node in walk(tree) if isinstance(node, Call))


@lru_cache(maxsize=4096)
def called(node: Node) -> frozenset[str]:
    """The functions and operators in a tree."""
    return frozenset(call.function for call in calls_in(node))


def resolved(node: Node, definitions: Mapping[str, Node]) -> Node:
    """The formula that a name stands for, through any number of definitions."""
    while isinstance(node, Name) and node.name in definitions:
        node = definitions[node.name]
    return node


def summands(node: Node, definitions: Mapping[str, Node]) -> Iterator[Node]:
    """The terms of a sum, which may itself be a definition. A term that has a name keeps it."""
    if isinstance(node, Name) and node.name in definitions:
        yield from summands(definitions[node.name], definitions)
    elif isinstance(node, Call) and node.function == "+":
        yield from (term for part in node.arguments for term in summands(part, {}))
    else:
        yield node


def names(node: Node) -> list[str]:
    """The names that a formula reads, in order of appearance, less those that it binds itself."""
    return [node.name] if isinstance(node, Name) else list(_names(node))


@lru_cache(maxsize=4096)
def _names(node: Node) -> tuple[str, ...]:
    found = dict.fromkeys(name for child in children(node) for name in names(child))
    return tuple(name for name in found if not (isinstance(node, Lambda) and name == node.variable))


def reachable(node: Node, definitions: Mapping[str, Node]) -> list[str]:
    """The names that a formula reads, directly or through definitions.

    The variable of an integral is bound in the definitions that its formula reads, too.
    """
    return list(dict.fromkeys(reached(node, definitions)))


def reached(node: Node, definitions: Mapping[str, Node]) -> Iterator[str]:
    """`reachable`, one by one and perhaps with repeats."""
    pending, seen = [(node, frozenset[str]())], set()
    while pending:
        tree, outer = pending.pop()
        for name, inner in _reads(tree):
            if name in (bound := outer | inner) or (name, bound) in seen:
                continue
            seen.add((name, bound))
            yield name
            if name in definitions:
                pending.append((definitions[name], bound))


@lru_cache(maxsize=4096)
def _reads(node: Node) -> tuple[tuple[str, frozenset[str]], ...]:
    """Each name in a tree, with the variables that are bound where it stands."""
    if isinstance(node, Name):
        return ((node.name, frozenset()),)
    if isinstance(node, Lambda):
        return tuple((name, bound | {node.variable}) for name, bound in _reads(node.body))
    return tuple(dict.fromkeys(read for child in children(node) for read in _reads(child)))


# How tightly each operator binds.
PRECEDENCE = {
    "or": 1,
    "and": 2,
    "not": 3,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), 4),
    **dict.fromkeys(("+", "-"), 5),
    **dict.fromkeys(("*", "/", "@"), 6),
    "negative": 7,
    "^": 8,
}


def quoted(name: str) -> str:
    """Any name as a formula spells it: between backticks, as in R, unless it is a plain one."""
    return name if PLAIN_NAME.fullmatch(name) else f"`{name.replace('`', '``')}`"


def unparse(node: Node, outer: int = 0) -> str:
    """The formula as text, for messages."""
    match node:
        case Number(value):
            return f"({value:.15g})" if value < 0 and outer > PRECEDENCE["negative"] else f"{value:.15g}"
        case Text(value):
            return f'"{value}"'
        case Name(name):
            return name
        case NewAxis():
            return "None"
        case Lambda(_, body):
            return unparse(body)
        case Slice(start, stop, step):
            parts = (start, stop) if step is None else (start, stop, step)
            return ":".join("" if part is None else unparse(part) for part in parts)
        case Index(target, indices):
            return f"{unparse(target, 9)}[{', '.join(map(unparse, indices))}]"
        case Call("given others", (own, _)):
            return unparse(own)
        case Call("vector", items):
            return f"[{', '.join(map(unparse, items))}]"
        case Call(operator, operands) if operator in PRECEDENCE:
            rank = PRECEDENCE[operator]
            if len(operands) == 1:
                text = ("-" if operator == "negative" else "not ") + unparse(operands[0], rank)
            elif operator == "^":
                text = f"{unparse(operands[0], rank + 1)}^{unparse(operands[1], rank)}"
            else:
                text = f"{unparse(operands[0], rank)} {operator} {unparse(operands[1], rank + 1)}"
            return f"({text})" if rank < outer else text
        case Call("integral", (Lambda(variable, body), *limits)):
            return unparse(Call("integral", (body, Name(variable), *limits)))
    shown = [*map(unparse, node.arguments), *(f"{k}={unparse(v)}" for k, v in node.keywords)]
    return f"{node.function}({', '.join(shown)})"
