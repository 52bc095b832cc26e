"""`integral` and `density`, given what their text tells: where to cut the range, and how deep they nest."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from inference.distributions.quadrature.integrate import QUICK
from inference.distributions.quadrature.panels import DENSE, SPARSE
from inference.distributions.registry import DISTRIBUTIONS
from inference.errors import FormulaError
from inference.formula.features import USUAL_PEAKS, Features, joined, roles_of
from inference.formula.functions import shown
from inference.formula.lines import ONE
from inference.formula.tree import Call, Lambda, Name, Node, map_children, names, reachable, walk

# Definitions can double a tree at each level, so past these the rest keep their names, and are not read.
MAX_NODES, MAX_DEPTH = 4000, 60
# Each level multiplies the size of the compiled program, and the points at which the formula is taken.
MAX_NESTING, MAX_POINTS = 3, 100_000_000
NESTING_REMEDY = "Work out an inner one by hand, or tabulate it and use `interp`."


def needs_hints(node: Node) -> bool:
    match node:
        case Call("integral" | "density", (Lambda(), *_), keywords):
            return "located" not in dict(keywords) and {"low", "high"} <= roles_of(node).keys()
    return False


def with_hints(node: Call, definitions: Mapping[str, Node], moves: Callable[[Node], bool]) -> Call:
    """The call with the keywords that `quadrature/hints.py` reads. `moves` tells what reads a parameter."""
    if (depth := depth_of(node, definitions)) > MAX_NESTING:
        cause = f"{shown(node)} nests integrals over {MAX_NESTING} deep, which is the limit."
        raise FormulaError(cause, NESTING_REMEDY)
    if depth > 1 and (size := size_of(node, definitions)) > MAX_POINTS:
        cause = f"{shown(node)} would take its formula at {size:.2g} points, and the limit is {MAX_POINTS:,}."
        raise FormulaError(cause, f"Give finite limits. {NESTING_REMEDY}")
    features, body = features_of(node, definitions, moves)
    is_smooth, is_steep = features.is_smooth(body), depth == 1 and features.may_peak(body)
    # Even where the text does not tell where a convolution bends, it is as smooth as its kernel.
    is_convolution = depth == 2 and features.is_density and (is_smooth or not is_open(features))
    is_steady = is_smooth if depth == 1 else is_convolution
    flags = {
        "located": True,
        "smooth": is_smooth,
        "steady": is_steady and features.peaks_in(body) <= USUAL_PEAKS,
        "steep": is_steep,
        "nests": depth > 1,
        "wraps_last": depth == 2,
        "peaked": features.is_density and is_steep,
    }
    hints: list[tuple[str, Node]] = [(flag, ONE) for flag, applies in flags.items() if applies]
    every = dict.fromkeys(features.points(body))
    for keyword, is_summed in (("breaks", False), ("summed", True)):
        if points := [each for each in every if each.is_summed == is_summed]:
            hints.append((keyword, joined(points)))
    return replace(node, keywords=(*node.keywords, *hints))


def features_of(
    node: Call, definitions: Mapping[str, Node], moves: Callable[[Node], bool] = lambda _: False
) -> tuple[Features, Node]:
    formula, given = node.arguments[0], roles_of(node)
    assert isinstance(formula, Lambda)
    definitions = {name: tree for name, tree in definitions.items() if name != formula.variable}
    is_density = node.function == "density"
    features = Features(formula.variable, given["low"], given["high"], definitions, moves, is_density)
    return features, written_out(formula, definitions)


def is_open(features: Features) -> bool:
    return any("inf" in names(end) for end in (features.low, features.high))


def size_of(node: Call, definitions: Mapping[str, Node]) -> float:
    """The fewest evaluations of the innermost integrand that a nested integral needs, for one data row.

    At each level, that is the pieces of the range times the quadrature nodes in each.
    """
    features, body = features_of(node, definitions)
    nodes = (
        DENSE.points
        if not features.is_smooth(body)
        else SPARSE.points
        if is_open(features)
        else len(QUICK.nodes)
    )
    pieces = 1 + sum(points.size for points in dict.fromkeys(features.points(body)))
    inner = (
        part for part in walk(body) if isinstance(part, Call) and needs_hints(part) and features.varies(part)
    )
    return pieces * nodes * max((size_of(part, features.definitions) for part in inner), default=1)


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


def depth_of(node: Call, definitions: Mapping[str, Node]) -> int:
    """How deep its integrals nest, through definitions too, counted up to one past the limit."""
    level, depth = {part.body for part in node.arguments if isinstance(part, Lambda)}, 0
    while level and depth <= MAX_NESTING:
        read = {name for tree in level for name in reachable(tree, definitions) if name in definitions}
        trees = [*level, *(definitions[name] for name in read)]
        level, depth = (
            {part.body for tree in trees for part in walk(tree) if isinstance(part, Lambda)},
            depth + 1,
        )
    return depth
