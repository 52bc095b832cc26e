"""`integral` and `density`, given what their text tells: where to cut the range, and how deep they nest."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from inference.distributions.registry import DISTRIBUTIONS
from inference.errors import FormulaError
from inference.formula.features import Features, joined, roles_of
from inference.formula.functions import shown
from inference.formula.lines import ONE
from inference.formula.tree import Call, Lambda, Name, Node, map_children, reachable, walk

# Definitions can double a tree at each level, so past these the rest keep their names, and are not read.
MAX_NODES, MAX_DEPTH = 4000, 60
# Each level multiplies the program's size by about ten, and the work by 24 to 3,000.
MAX_NESTING = 3


def needs_hints(node: Node) -> bool:
    match node:
        case Call("integral" | "density", (Lambda(), *_), keywords):
            return "located" not in dict(keywords) and {"low", "high"} <= roles_of(node).keys()
    return False


def with_hints(node: Call, definitions: Mapping[str, Node], moves: Callable[[Node], bool]) -> Call:
    """The call with the keywords that `quadrature/hints.py` reads. `moves` tells of parameters."""
    formula, given = node.arguments[0], roles_of(node)
    assert isinstance(formula, Lambda)
    check_nesting(node, definitions)
    definitions = {name: tree for name, tree in definitions.items() if name != formula.variable}
    body = written_out(formula, definitions)
    is_density = node.function == "density"
    features = Features(formula.variable, given["low"], given["high"], definitions, moves, is_density)
    hints: list[tuple[str, Node]] = [("located", ONE)]
    if features.is_smooth(body):
        hints.append(("smooth", ONE))
    every = dict.fromkeys(features.points(body))
    for keyword, is_summed in (("breaks", False), ("summed", True)):
        if points := [each for each in every if each.is_summed == is_summed]:
            hints.append((keyword, joined(points)))
    return replace(node, keywords=(*node.keywords, *hints))


def written_out(formula: Lambda, definitions: Mapping[str, Node]) -> Node:
    """The body, with the definitions that read its variable, and distributions, in place of their names."""
    room = MAX_NODES

    def expand(part: Node, depth: int, bound: frozenset[str]) -> Node:
        nonlocal room
        room -= 1
        if room < 0 or depth > MAX_DEPTH:
            return part
        if isinstance(part, Name) and part.name in definitions and part.name not in bound:
            tree = definitions[part.name]
            if getattr(tree, "function", "") in DISTRIBUTIONS or not bound.isdisjoint(
                reachable(tree, definitions)
            ):
                return expand(tree, depth + 1, bound)
        inner = bound | {part.variable} if isinstance(part, Lambda) else bound
        return map_children(part, lambda child: expand(child, depth + 1, inner))

    return expand(formula.body, 0, frozenset([formula.variable]))


def check_nesting(node: Call, definitions: Mapping[str, Node]) -> None:
    level: set[Node] = {node}
    for _ in range(MAX_NESTING + 1):
        read = {name for tree in level for name in reachable(tree, definitions) if name in definitions}
        trees = [*level, *(definitions[name] for name in read if level != {node})]
        level = {part.body for tree in trees for part in walk(tree) if isinstance(part, Lambda)}
    if level:
        raise FormulaError(
            f"{shown(node)} nests integrals over {MAX_NESTING} deep, which is the limit.",
            "Work out an inner one by hand, or tabulate it and use `interp`.",
        )
