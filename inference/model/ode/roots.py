"""Fractional powers of the states. A solver's error takes a base that nears 0 a little below it."""

import math
from collections.abc import Collection

from inference.formula.features import divisor_of, literal
from inference.formula.lines import ONE, ZERO, call
from inference.formula.tree import Call, Node, Number, children, map_children, names, walk

HALF = Number(0.5)


def power_in(node: Node, states: Collection[str]) -> tuple[Node, Node] | None:
    """The base and exponent of a power of the states that may be fractional."""
    if isinstance(node, Call) and node.function in ("^", "sqrt") and not node.keywords:
        base, exponent = (*node.arguments, HALF)[:2]
        if not literal(exponent).is_integer() and reads(base, states):
            return base, exponent
    return None


def reads(node: Node, states: Collection[str]) -> bool:
    return any(name in states for name in names(node))


def is_whole(exponent: Node) -> Node:
    return call("==", exponent, call("floor", exponent))


def continued(node: Node, states: Collection[str]) -> Node:
    """With each such power going on below 0: at 0, as when a tank is empty, or mirrored if it has a pole."""
    node = map_children(node, lambda child: continued(child, states))
    if (power := power_in(node, states)) is None:
        return node
    base, exponent = power
    divides = any(
        (place := divisor_of(part)) is not None and reads(children(part)[place], states)
        for part in walk(base)
    )
    below = ONE if divides else call("<", exponent, ZERO)
    if math.isnan(literal(exponent)):
        sign = call("where", is_whole(call("*", exponent, HALF)), ONE, Number(-1.0))
        below = call("where", is_whole(exponent), sign, below)
    size = call("sqrt", call("abs", base)) if exponent == HALF else call("^", call("abs", base), exponent)
    return call("*", size, call("where", call("<", base, ZERO), below, ONE))


def bases(node: Node, states: Collection[str]) -> list[Node]:
    """The formulas that may not truly fall below 0."""
    if getattr(node, "function", "") == "where":
        condition, *branches = children(node)
        taken = (condition, call("not", condition))
        return bases(condition, states) + [
            call("where", is_taken, base, ZERO)
            for is_taken, branch in zip(taken, branches, strict=True)
            for base in bases(branch, states)
        ]
    found = [base for child in children(node) if isinstance(node, Call) for base in bases(child, states)]
    if (power := power_in(node, states)) is not None:
        found.append(call("where", is_whole(power[1]), ZERO, continued(power[0], states)))
    return found
