"""Formulas that follow straight lines in one variable, piece by piece."""

import operator
from collections.abc import Callable
from typing import NamedTuple

from inference.formula.tree import Call, Name, Node, Number

ZERO, ONE = Number(0.0), Number(1.0)
MOST_LINES = 16
ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


class Affine(NamedTuple):
    slope: Node
    intercept: Node


def call(function: str, *arguments: Node) -> Call:
    return Call(function, arguments)


def combined(symbol: str, a: Node, b: Node) -> Node:
    """`a symbol b`, worked out where the text alone gives the result."""
    if isinstance(a, Number) and isinstance(b, Number) and (b.value or symbol != "/"):
        return Number(ARITHMETIC[symbol](a.value, b.value) + 0.0)
    if (a == ZERO and symbol in "*/") or b == (ZERO if symbol in "+-" else ONE):
        return a
    return b if a == ZERO and symbol == "+" else call(symbol, a, b)


def lines_of(node: Node, variable: str, varies: Callable[[Node], bool]) -> list[Affine]:
    """The straight lines that a formula follows; none if it is curved, or they are too many."""

    def of(part: Node) -> list[Affine]:
        return lines_of(part, variable, varies)

    if not varies(node):
        return [Affine(ZERO, node)]
    match node:
        case Name(name) if name == variable:
            return [Affine(ONE, ZERO)]
        case Call("+" | "-" as sign, (a, b)):
            right = of(b)
            found = [Affine(combined(sign, s, t), combined(sign, i, j)) for s, i in of(a) for t, j in right]
        case Call("*" | "/" as symbol, (a, b)) if not varies(b):
            found = [Affine(combined(symbol, s, b), combined(symbol, i, b)) for s, i in of(a)]
        case Call("*", (a, b)) if not varies(a):
            return of(call("*", b, a))
        case Call("negative", (a,)):
            return of(call("-", ZERO, a))
        case Call("abs", (a,)):
            found = of(a)
            found += [Affine(combined("-", ZERO, s), combined("-", ZERO, i)) for s, i in found]
        case Call("min" | "max", (a, b)) if (left := of(a)) and (right := of(b)):
            found = left + right
        case _:
            return []
    return found if len(found) <= MOST_LINES else []
