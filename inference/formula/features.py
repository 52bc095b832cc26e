"""What the text of an integrand tells of its shape: where it steps, kinks or peaks, and what it may hide.

The range is cut at each such point. Quadrature nears the ends of a piece exponentially, so it resolves a
feature there whatever its width. A point is a formula where the variable enters linearly, and otherwise a
search (`quadrature/search.py`).
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

from inference.distributions.registry import DISTRIBUTIONS
from inference.distributions.signature import Trait
from inference.formula.functions import BUILTINS, has
from inference.formula.lines import ONE, ZERO, Affine, call, combined, lines_of
from inference.formula.scaled import is_mild_power
from inference.formula.tree import (
    Call,
    Index,
    Lambda,
    Name,
    Node,
    Number,
    Slice,
    children,
    names,
    reachable,
    walk,
)

# The peaks to look for in a curve whose text does not give them, and in one of untold periods.
USUAL_PEAKS, MOST_PEAKS = 2, 8
EXPONENTIALS = ("exp", "expm1", "sinh", "cosh")
# They choose among values, and the comparisons inside them make the steps.
LOGICAL = ("where", "and", "or", "not", "==", "!=")
# The argument that says where a distribution peaks, if it has one.
LOCATIONS = ("mu", "mean")
JOINTS = {"alpha": "-", "alpha_low": "-", "alpha_high": "+"}


class Breakpoints(NamedTuple):
    """A formula whose value has points on its last axis, and how many."""

    node: Node
    size: int = 1
    # Whether they are the points of all the terms in a sum, which may be very many.
    is_summed: bool = False

    def for_all_rows(self) -> "Breakpoints":
        return Breakpoints(call("all points", self.node), self.size, True)


def roles_of(node: Call) -> dict[str, Node]:
    roles = BUILTINS[node.function].positional.split() if node.function in BUILTINS else []
    return dict(zip(roles, node.arguments, strict=False)) | dict(node.keywords)


@dataclass(frozen=True)
class Features:
    variable: str
    low: Node
    high: Node
    # Those that were too large to write out, or do not read the variable.
    definitions: Mapping[str, Node]
    # Whether a formula reads a parameter.
    moves: Callable[[Node], bool]
    is_density: bool

    def varies(self, node: Node) -> bool:
        return self.variable in reachable(node, self.definitions)

    def varying(self, node: Node) -> list[Node]:
        return [part for part in children(node) if self.varies(part)]

    def lines(self, node: Node) -> list[Affine]:
        return lines_of(node, self.variable, self.varies)

    def points(self, node: Node, divides: bool = False) -> Iterator[Breakpoints]:
        """Where to cut for this formula. Within a divisor, a dip is a peak."""
        if not (isinstance(node, Call | Index) and self.varies(node)):
            return
        inner = [
            points
            for place, part in enumerate(children(node))
            for points in self.points(part, divides or (divisor_of(node) == place))
        ]
        if isinstance(node, Call):
            yield from self.own_points(node, divides)
            inner += self.nested_points(node)[0]
        # Where a sum runs over several lines, each line's points are points of every row.
        keeps_rows = has(node, Trait.ELEMENTWISE) or getattr(node, "function", "") in ("interp", "binned")
        yield from inner if keeps_rows else map(Breakpoints.for_all_rows, inner)

    def own_points(self, node: Call, divides: bool) -> list[Breakpoints]:
        given = roles_of(node)
        match node.function, list(given.values()) if node.keywords else list(node.arguments):
            case "floor", [x]:
                return self.zeros(call("sin", call("*", x, Number(math.pi))), is_step=True)
            case "<" | ">=", [a, b]:
                return self.zeros(call("-", b, a), is_step=True)
            case _, [a, *b] if has(node, Trait.STEP | Trait.KINK):
                return self.zeros(call("-", a, *b) if b else a, has(node, Trait.STEP))
            case _, [x] if has(node, Trait.SIGMOID):
                return self.zeros(x)
            case "interp", _ if not self.varies(given["xs"]):
                return [
                    Breakpoints(call("line meets", *line, given["xs"])) for line in self.lines(given["x"])
                ]
            case "pdf" | "cdf", _:
                return self.points_of(given["dist"], given["x"])
            case "binned", _:
                ends = Slice(stop=Number(-1.0)), Slice(start=ONE)
                return [
                    p for end in ends for p in self.points_of(given["dist"], Index(given["edges"], (end,)))
                ]
            case "*" | "/", [_, _] if (
                self.is_density and len(self.varying(node)) == 2 and self.is_steep(node)
            ):
                return [] if self.has_exponential_peak(node) else [self.peaks(node, 1)]
        if (exponent := self.exponent_of(node)) is not None:
            turns = self.turns(exponent)
            found = [self.peaks(node, self.peaks_in(exponent))] if turns is None else turns
            return found + (self.zeros(exponent) if divides or node.function == "cosh" else [])
        base = self.folded(node)
        return self.zeros(base) if base is not None and divides and not self.is_zero_below(base) else []

    def is_zero_below(self, node: Node) -> bool:
        """As 1 + u is from 0 upwards. Such a dip is left to its tails, which show it from afar."""
        roots = [
            literal(call("/", call("negative", line.intercept), line.slope)) for line in self.lines(node)
        ]
        return len(roots) == 1 and roots[0] < 0 == literal(self.low)

    def has_exponential_peak(self, node: Node) -> bool:
        """Whether a product's one steep factor is an exponential or a pdf, which then places its peak."""
        steep = [part for part in self.varying(node) if self.is_steep(part)]
        if isinstance(node, Call) and node.function in ("*", "/"):
            return len(steep) == 1 and self.has_exponential_peak(steep[0])
        return getattr(node, "function", "") != "^"

    def exponent_of(self, node: Call) -> Node | None:
        """What a function grows or falls with exponentially: it turns where that does."""
        match node:
            case Call(function, (x,)) if function in EXPONENTIALS:
                return x
            case Call("^", (base, power)) if self.varies(power):
                return call("*", power, call("log", base)) if self.varies(base) else power
            case Call("^", (base, power)) if not is_mild_power(power):
                return call("log", call("abs", base)) if not self.lines(base) else None
        return None

    def folded(self, node: Call) -> Node | None:
        """The argument at whose zeros the function turns."""
        match node:
            case Call("^", (_, Number(power))) if power % 2:
                return None
            case Call("^", (base, power)) if not self.varies(power):
                return base
            case Call("*", (a, b)) if a == b:
                return a
            case Call(_, (x,)) if has(node, Trait.EVEN):
                return x
        return None

    def turns(self, node: Node) -> list[Breakpoints] | None:
        """Where a formula has its maxima and minima; None if the text does not tell."""
        if len(self.lines(node)) == 1:
            return []
        if not isinstance(node, Call):
            return None
        if (base := self.folded(node)) is not None:
            inner = self.turns(base)
            return None if inner is None else inner + self.zeros(base)
        varying = self.varying(node)
        keeps_order = has(node, Trait.MONOTONE) or node.function == "^"
        if len(varying) == 1 and keeps_order and has(node, Trait.ELEMENTWISE):
            return self.turns(varying[0])
        return None

    def zeros(self, node: Node, is_step: bool = False) -> list[Breakpoints]:
        """Where a formula passes or touches 0."""
        if not self.varies(node):
            return []
        if lines := self.lines(node):
            return [Breakpoints(call("line meets", *line, ZERO)) for line in lines if self.may_cross(line)]
        match node:
            case Call("-", (a, Number(0))) | Call("-", (Number(0), a)) | Call("negative" | "abs", (a,)):
                return self.zeros(a, is_step)
            case Call("*" | "/", factors):
                return [points for factor in factors for points in self.zeros(factor, is_step)]
            case Call("^", (base, power)) if not self.varies(power):
                return self.zeros(base, is_step)
            case Call("exp"):
                return []
        # Between two turns there is one zero at most, however close they lie.
        turns = self.turns(node)
        if turns is None:
            most = self.peaks_in(node)
            turns = [self.peaks(call("exp", side), most) for side in (node, call("negative", node))]
            # A narrow feature within it may lie between the points of a scan.
            turns += dict.fromkeys(self.points(node))
        poles = sum(divisor_of(part) == 1 and self.varies(children(part)[1]) for part in walk(node))
        count = 1 + sum(points.size for points in turns) + poles
        keywords = (("among", joined(turns)),) if turns else ()
        strict = (("is_moving_step", ONE),) if is_step and self.moves(node) else ()
        search = self.search("zeros of", node, count)
        return [Breakpoints(replace(search, keywords=keywords + strict), count)]

    def may_cross(self, line: Affine) -> bool:
        """False if the text shows that the line is not 0 within the range."""
        root = combined("/", combined("-", ZERO, line.intercept), line.slope)
        if line.slope == ZERO or root in (self.low, self.high):
            return False
        numbers = [node.value for node in (root, self.low, self.high) if isinstance(node, Number)]
        return len(numbers) < 3 or min(numbers[1:]) < numbers[0] < max(numbers[1:])

    def search(self, function: str, node: Node, count: int) -> Call:
        return call(function, Lambda(self.variable, node), self.low, self.high, Number(float(count)))

    def peaks(self, node: Node, count: int) -> Breakpoints:
        return Breakpoints(self.search("peaks of", node, count), count)

    def peaks_in(self, node: Node) -> int:
        """How many maxima to allow for."""
        waves = [children(part)[0] for part in walk(node) if has(part, Trait.PERIODIC) and self.varies(part)]
        if not waves:
            return USUAL_PEAKS
        turns = 0.0
        for wave in waves:
            slopes = [literal(line.slope) for line in self.lines(wave)] or [math.nan]
            turns += abs(slopes[0] * (literal(self.high) - literal(self.low))) / (2 * math.pi)
        return max(1, math.ceil(turns - 1e-9)) if turns < MOST_PEAKS else MOST_PEAKS

    def points_of(self, distribution: Node, x: Node) -> list[Breakpoints]:
        """Where a distribution's density at x peaks, steps or kinks."""
        if not isinstance(distribution, Call) or distribution.function not in DISTRIBUTIONS:
            return []
        given, name = roles_of(distribution), distribution.function
        if name in ("mixture", "extended"):
            return [points for part in distribution.arguments[1::2] for points in self.points_of(part, x)]
        edges = [given[end] for end in ("low", "high") if end in given]
        centre = next((given[role] for role in LOCATIONS if role in given), None)
        if "dist" in given:
            peaks = self.points_of(given["dist"], x)
        elif centre is not None:
            peaks = self.zeros(call("-", x, call("exp", centre) if name == "lognormal" else centre))
            # Where a crystal ball's tails join its core.
            for role, side in JOINTS.items():
                if role in given and "crystal_ball" in name:
                    edges.append(call(side, centre, call("*", given[role], given["sigma"])))
        elif self.varies(distribution):
            peaks, edges = [] if edges else [self.peaks(call("pdf", distribution, x), 1)], edges or [ZERO]
        else:
            peaks = [] if edges else self.zeros(call("-", x, call("typical value", distribution)))
            edges = [call("lowest value", distribution), call("highest value", distribution)]
        found = peaks + [points for edge in edges for points in self.zeros(call("-", x, edge), is_step=True)]
        return found if has(distribution, Trait.ELEMENTWISE) else [*map(Breakpoints.for_all_rows, found)]

    def nested_points(self, node: Call) -> tuple[list[Breakpoints], bool]:
        """The points of an inner integrand that its own variable does not move, and whether those are all."""
        if not (node.arguments and isinstance(inner := node.arguments[0], Lambda) and self.varies(inner)):
            return [], True
        found = list(self.points(inner.body))
        still = [points for points in found if inner.variable not in reachable(points.node, self.definitions)]
        if len(still) == len(found) or (meetings := self.meetings(node, inner)) is None:
            return still, len(still) == len(found) and self.is_smooth(inner.body)
        return still + meetings, self.is_smooth(inner.body)

    def meetings(self, node: Call, inner: Lambda) -> list[Breakpoints] | None:
        """Where a convolution has its features: wherever two cuts or limits of its own range meet.

        None unless those that this variable moves follow straight lines.
        """
        given = roles_of(node)
        if not self.is_density or not {"low", "high"} <= given.keys():
            return None
        own = replace(self, variable=inner.variable, low=given["low"], high=given["high"], is_density=False)
        cuts = [end for end in (own.low, own.high) if "inf" not in names(end)]
        searched = []
        for points in dict.fromkeys(own.points(inner.body)):
            match points:
                case Breakpoints(Call("line meets", (slope, intercept, Number(0))), _, False):
                    cuts.append(combined("/", combined("-", ZERO, intercept), slope))
                case Breakpoints(Call("peaks of" | "zeros of") as found, _, False) if not self.varies(found):
                    searched.append(points)
                case _:
                    return None
        if not own.is_smooth(inner.body) or not all(map(self.lines, cuts)):
            return None
        met = [p for a, b in combinations(dict.fromkeys(cuts), 2) for p in self.zeros(call("-", a, b))]
        moving = [line for cut in dict.fromkeys(cuts) for line in self.lines(cut) if line.slope != ZERO]
        met += [p._replace(node=call("line meets", *line, p.node)) for line in moving for p in searched]
        return met if sum(points.size for points in met) <= MOST_PEAKS else None

    def is_steep(self, node: Node) -> bool:
        """Whether it may fall by many powers of ten between two nodes."""
        match node:
            case Call("^", (base, power)) if is_mild_power(power):
                return self.is_steep(base)
            case Call(function) if function in (*EXPONENTIALS, "^", "pdf"):
                return self.varies(node)
        return any(map(self.is_steep, children(node)))

    def may_peak(self, node: Node) -> bool:
        divisors = (children(part)[place] for part in walk(node) if (place := divisor_of(part)) is not None)
        return self.is_steep(node) or any(map(self.varies, divisors))

    def is_smooth(self, node: Node, on_background: bool = False) -> bool:
        """Whether a few nodes in each piece, its ends among them, would notice any feature."""
        if node == Name(self.variable) or not self.varies(node):
            return True
        if not isinstance(node, Call):
            return False
        name, varying = node.function, [part for part in self.varying(node) if not isinstance(part, Lambda)]
        if name == "interp" or (has(node, Trait.PERIODIC) and name != "tan"):
            return all(self.lines(part) for part in varying)
        # A steep factor times another makes a peak, which is missed only if something else is there.
        if name in ("*", "/") and on_background and len(varying) == 2 and self.is_steep(node):
            return False
        if (exponent := self.exponent_of(node)) is not None:
            return self.is_smooth(exponent) and self.peaks_in(exponent) < MOST_PEAKS
        is_located = name in (*LOGICAL, *DISTRIBUTIONS, "pdf", "cdf", "binned", "integral") or has(
            node, Trait.ALGEBRAIC | Trait.LINEAR | Trait.STEP | Trait.KINK | Trait.SIGMOID
        )
        summed = on_background or (has(node, Trait.LINEAR) and name != "negative")
        return (
            is_located
            and self.nested_points(node)[1]
            and all(self.is_smooth(part, summed) for part in varying)
        )


def divisor_of(node: Node) -> int | None:
    """The place of the argument that a call divides by, or may."""
    match node:
        case Call("/"):
            return 1
        case Call("^", (_, power)) if not literal(power) > 0:
            return 0
    return None


def literal(node: Node) -> float:
    """The value of plain arithmetic on numbers and pi, and otherwise NaN."""
    match node:
        case Number(value):
            return value
        case Name("pi"):
            return math.pi
        case Call("negative", (a,)):
            return -literal(a)
        case Call("+" | "-" | "*" | "/" as symbol, (a, b)):
            found = combined(symbol, Number(literal(a)), Number(literal(b)))
            return found.value if isinstance(found, Number) else math.nan
    return math.nan


def joined(points: list[Breakpoints]) -> Call:
    return call("break points", *(each.node for each in points))
