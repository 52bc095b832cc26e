"""What the text of an integrand tells of its shape: its steps and kinks, and whether it can hide a peak."""

from dataclasses import dataclass
from typing import NamedTuple

from inference.formula.elementwise import COMPARISONS, ELEMENTWISE
from inference.formula.tree import Call, Name, Node, Number, children, names

ZERO, ONE = Number(0.0), Number(1.0)
MAX_BREAKS = 16
# Their peaks fall off as powers at most, so that quadrature notices one from afar.
ALGEBRAIC = {"+", "-", "*", "/", "^", "negative", "sqrt", "log", "log10", "log1p", "arctan"}
LOGICAL = {"where", "and", "or", "not"}
# Each is smooth if its argument is linear, between the breaks that it causes.
OF_LINES = {"exp", "expm1", "sin", "cos", "abs", "sign", "min", "max", "interp", *COMPARISONS}
UNBOUNDED = {"normal", "student_t", "cauchy", "crystal_ball"}


class Line(NamedTuple):
    slope: Node
    intercept: Node


# A line, and the levels at which it causes a break.
Break = tuple[Line, Node]


def call(function: str, *arguments: Node) -> Call:
    return Call(function, arguments)


@dataclass(frozen=True)
class Features:
    """Trees must have the definitions that read the variable written out."""

    variable: str

    def varies(self, node: Node) -> bool:
        return self.variable in names(node)

    def lines(self, node: Node) -> list[Line]:
        """The straight lines that a formula follows piece by piece; none if it is curved."""
        if not self.varies(node):
            return [Line(ZERO, node)]
        match node:
            case Name():
                return [Line(ONE, ZERO)]
            case Call("+" | "-" as sign, (a, b)):
                right = self.lines(b)
                found = [Line(call(sign, s, t), call(sign, i, j)) for s, i in self.lines(a) for t, j in right]
            case Call("*" | "/" as operator, (a, b)) if not self.varies(b):
                found = [Line(call(operator, s, b), call(operator, i, b)) for s, i in self.lines(a)]
            case Call("*", (a, b)) if not self.varies(a):
                return self.lines(call("*", b, a))
            case Call("negative", (a,)):
                return self.lines(call("-", ZERO, a))
            case Call("abs", (a,)):
                found = self.lines(a)
                found += [Line(call("negative", s), call("negative", i)) for s, i in found]
            case _:
                return []
        return found if len(found) <= MAX_BREAKS else []

    def crossings(self, a: Node, b: Node) -> list[Break]:
        return [(line, ZERO) for line in self.lines(call("-", a, b))]

    def breaks(self, node: Node) -> list[Break]:
        if not (isinstance(node, Call) and self.varies(node)) or node.keywords:
            return []
        match node:
            case Call("abs" | "sign", (a,)):
                found = self.crossings(a, ZERO)
            case Call(function, (a, b)) if function in (*COMPARISONS, "min", "max"):
                found = self.crossings(a, b)
            case Call("interp", (x, xs, _)) if not self.varies(xs):
                found = [(line, xs) for line in self.lines(x)]
            case Call("pdf" | "cdf", (distribution, x)):
                found = [one for edge in self.edges(distribution) for one in self.crossings(x, edge)]
            case Call(function) if function in ELEMENTWISE:
                found = []
            case _:
                return []
        inner = (one for argument in node.arguments for one in self.breaks(argument))
        return list(dict.fromkeys([*found, *inner]))

    def edges(self, distribution: Node) -> list[Node]:
        """Where a density steps or has a kink."""
        match distribution:
            case Call("laplace", (mu, *_)):
                return [mu]
            case Call("uniform", (low, high)) | Call("truncated" | "power_law", (_, low, high)):
                return [low, high]
            case Call("mixture", arguments):
                return [edge for part in arguments[1::2] for edge in self.edges(part)]
            case Call(function) if function in UNBOUNDED:
                return []
        if self.varies(distribution):
            return []
        return [call("lowest value", distribution), call("highest value", distribution)]

    def is_steep(self, node: Node) -> bool:
        """Whether it may fall by many powers of ten between two nodes."""
        match node:
            case Call("^", (base, Number(exponent))) if abs(exponent) <= 8:
                return self.is_steep(base)
            case Call("exp" | "expm1" | "^"):
                return self.varies(node)
        return any(map(self.is_steep, children(node)))

    def is_smooth(self, node: Node, on_background: bool = False) -> bool:
        """Whether a few nodes in each piece, its ends among them, would notice any feature."""
        if isinstance(node, Name) or not self.varies(node):
            return True
        if not isinstance(node, Call) or node.keywords:
            return False
        varying = [argument for argument in node.arguments if self.varies(argument)]
        if node.function in OF_LINES or (node.function == "^" and self.is_steep(node)):
            if node.function in ("min", "max") and len(node.arguments) == 1:
                return False
            alone = len(varying) == 1 or node.function != "^"
            return alone and all(self.lines(argument) for argument in varying)
        # A steep factor times another makes a peak, which is missed only if something else is there.
        if node.function in ("*", "/") and on_background and len(varying) == 2 and self.is_steep(node):
            return False
        summed = on_background or node.function in ("+", "-")
        return node.function in ALGEBRAIC | LOGICAL and all(self.is_smooth(part, summed) for part in varying)


def hints(variable: str, body: Node) -> tuple[tuple[str, Node], ...]:
    """The keywords `smooth` and `breaks` of `integral` and `density`, where they apply."""
    features = Features(variable)
    breaks = features.breaks(body)
    if len(breaks) > MAX_BREAKS:
        return ()
    points = call("break points", *(part for line, levels in breaks for part in (*line, levels)))
    smooth = (("smooth", ONE),) if features.is_smooth(body) else ()
    return (*smooth, ("breaks", points)) if breaks else smooth
