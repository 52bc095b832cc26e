"""A line of several observables, as a line for each, by the chain rule: p(m, t) = p(m) p(t | m).

In `m, t: extended(s, product(A, B), b, product(C, D))`, the line of m is `extended(s, A, b, C)`. That of t is
a mixture of B and D, whose weights are s A(m) and b C(m).
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from inference.distributions.registry import DISTRIBUTIONS
from inference.errors import FormulaError
from inference.formula.functions import check_call
from inference.formula.lines import call
from inference.formula.tree import Call, Lambda, Name, Node, map_children, reachable, walk

NAME = r"\s*[^\W\d][\w.]*\s*"
MIXTURES = ("mixture", "extended")
# Definitions that hold distributions are written out this deep. A cycle is reported elsewhere.
MAX_DEPTH = 8


def observables(key: str) -> list[str]:
    """The names that a key of `model` gives a line to."""
    is_joint = "," in key and re.fullmatch(f"{NAME}(,{NAME})+", key)
    return [name.strip() for name in key.split(",")] if is_joint else [key]


def lines_of(key: str, node: Node, definitions: Mapping[str, Node]) -> dict[str, Node]:
    """Each observable's line, given those before it."""
    if len(names := observables(key)) == 1:
        return {key: node}
    if len(set(names)) < len(names):
        raise FormulaError(f"`{key}` names an observable twice.")
    joint = Joint(written_out(node, definitions), names)
    if (count := width(joint.node)) != len(names):
        raise FormulaError(
            f"`{key}` are {len(names)} observables, and their distribution has {count}.",
            "Give each its own, in the same order, as in `product(normal(mu, sigma), exponential(rate=k))`.",
        )
    lines = {name: joint.given_earlier(name) for name in names}
    for place, (name, line) in enumerate(lines.items()):
        if later := [other for other in names[place + 1 :] if other in reachable(line, definitions)]:
            raise FormulaError(
                f"The distribution of `{name}` reads `{later[0]}`, which comes after it.",
                f"Put `{later[0]}` first, in the line's key and in each `product`.",
            )
    return lines


def written_out(node: Node, definitions: Mapping[str, Node], depth: int = 0) -> Node:
    """With the definitions that hold distributions in place of their names."""
    if isinstance(node, Name) and node.name in definitions and depth < MAX_DEPTH:
        inner = written_out(definitions[node.name], definitions, depth + 1)
        return inner if is_distribution(inner) else node
    if is_distribution(node):
        return map_children(node, lambda child: written_out(child, definitions, depth))
    return node


def is_distribution(node: Node) -> bool:
    return isinstance(node, Call) and node.function in DISTRIBUTIONS


def width(node: Node) -> int:
    """How many observables a distribution is for."""
    match node:
        case Call("product", factors):
            check_call(node)
            return sum(map(width, factors))
        case Call(function, arguments) if function in MIXTURES:
            check_call(node)
            if len(widths := set(map(width, arguments[1::2]))) > 1:
                raise FormulaError(f"The parts of `{function}` are for different numbers of observables.")
            return widths.pop()
    if any(isinstance(part, Call) and part.function == "product" for part in walk(node)):
        raise FormulaError(
            "A `product` can stand only within `product`, `mixture` and `extended`.",
            "Truncate or censor each of its distributions.",
        )
    return 1


@dataclass(frozen=True)
class Joint:
    node: Node
    names: Sequence[str]

    def given_earlier(self, name: str) -> Node:
        """The distribution of one observable, given those before it."""
        match self.node:
            case Call("product", factors):
                first = 0
                for factor in factors:
                    if name in (own := self.names[first : first + width(factor)]):
                        if getattr(factor, "function", "") == "extended":
                            raise FormulaError("`extended` is inside a `product`.", "Put it outermost.")
                        return Joint(factor, own).given_earlier(name)
                    first += len(own)
            case Call(function, arguments) if function in MIXTURES:
                parts = (Joint(part, self.names).as_part(name) for part in arguments[1::2])
                pairs = (item for pair in zip(arguments[::2], parts, strict=True) for item in pair)
                return call(function if name == self.names[0] else "mixture", *pairs)
        return in_terms_of(name, self.node)

    def as_part(self, name: str) -> Node:
        """The same as a part of a mixture, with the log density of the earlier ones to weigh it by."""
        earlier = self.names[: self.names.index(name)]
        logs: list[Node] = [call("log pdf", self.given_earlier(other), Name(other)) for other in earlier]
        own = self.given_earlier(name)
        return call("given others", own, reduce(lambda a, b: call("+", a, b), logs)) if logs else own


def in_terms_of(name: str, node: Node) -> Node:
    """With each `density` a function of that name, since it may come to stand in another's line."""
    match node := map_children(node, lambda child: in_terms_of(name, child)):
        case Call("density", (body, *limits), keywords):
            return Call("density", (Lambda(name, body), *limits), keywords)
    return node
