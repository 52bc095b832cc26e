"""Formulas in forms that are faster or more accurate, and equal in value."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import islice

from inference.distributions.signature import Trait
from inference.formula.elementwise import COMPARISONS, ELEMENTWISE
from inference.formula.functions import has
from inference.formula.integrals import needs_hints, with_hints
from inference.formula.lines import ONE, call
from inference.formula.tree import (
    Call,
    Lambda,
    Name,
    Node,
    Number,
    calls_in,
    map_children,
    names,
    reachable,
    resolved,
    walk,
)

# Definitions can double a tree at each level, so larger ones are left as they are written.
MAX_NODES, MAX_DEPTH = 400, 60


def simplify(
    node: Node,
    definitions: Mapping[str, Node],
    parameters: Collection[str],
    is_number: Callable[[Node], bool] = lambda node: False,
) -> Node:
    """`parameters` are all that the study declares. Definitions are simplified by calls of their own."""
    return Rewriter(definitions, frozenset(parameters), is_number).rewrite(node)


@dataclass(frozen=True)
class Rewriter:
    definitions: Mapping[str, Node]
    # The names that derivatives flow to.
    variables: frozenset[str]
    # Whether a tree's value is known to be a single number.
    is_number: Callable[[Node], bool] = lambda node: False

    def varies(self, node: Node) -> bool:
        return not self.variables.isdisjoint(reachable(node, self.definitions))

    def rewrite(self, node: Node) -> Node:
        match node:
            case Lambda(variable, body):
                return Lambda(variable, self.inside(variable).rewrite(body))
            case Call("where", (condition, a, b)) if self.varies(node) and is_small(condition):
                condition = self.rewrite(condition)
                return call(
                    "where", condition, self.branch(a, condition), self.branch(b, call("not", condition))
                )
            case Call(_, (Lambda(variable), *_)) if needs_hints(node):
                node = with_hints(node, self.definitions, lambda part: self.varies(Lambda(variable, part)))
            case Call("mvnormal", (mean, cov), ()) if parts := self.scaled_constant(cov):
                (times, constant), factor = parts, call("cholesky", parts[1])
                known = ("factor", factor), ("inverse", call("inverse factor", factor))
                node = Call(
                    "mvnormal", (mean, constant), known if times == ONE else (*known, ("times", times))
                )
            case Call("lag", _, keywords) if "by" in dict(keywords):
                named = dict(keywords)
                named["#rows"] = call("rows before", named.pop("by"))
                node = replace(node, keywords=tuple(named.items()))
            case Call("poisson", (mean,), ()) if (log := self.argument_of("exp", mean)) is not None:
                node = call("poisson of log", log)
            case Call("bernoulli", (p,), ()) if (log := self.argument_of("logistic", p)) is not None:
                node = call("bernoulli of logit", log)
            case Call("binomial", (n, p), ()):
                node = self.binomial(n, p)
        return map_children(node, self.rewrite)

    def inside(self, variable: str) -> "Rewriter":
        definitions = {name: tree for name, tree in self.definitions.items() if name != variable}
        return Rewriter(definitions, self.variables | {variable})

    def scaled_constant(self, node: Node) -> tuple[Node, Node] | None:
        """A number and a constant whose product it is, if it has that form."""
        if not self.varies(node):
            return ONE, node
        match node:
            case Name(name) if name in self.definitions:
                return self.scaled_constant(self.definitions[name])
            case Call("*", (a, b)) if self.is_number(a) and not self.is_number(b):
                return self.scaled_constant(call("*", b, a))
            case Call("*" | "/" as operator, (a, b)) if self.is_number(b) and not self.is_number(a):
                parts = self.scaled_constant(a)
                return parts and (call(operator, parts[0], b), parts[1])
        return None

    def binomial(self, n: Node, p: Node) -> Node:
        logit = self.argument_of("logistic", p)
        flags = [("logit", logit is not None), ("known_n", not self.varies(n))]
        return Call("binomial", (n, logit or p), tuple((flag, ONE) for flag, applies in flags if applies))

    def argument_of(self, function: str, node: Node) -> Node | None:
        match resolved(node, self.definitions):
            case Call(called, (argument,), ()) if called == function:
                return argument
            case Call("/", (Number(1), Call("+", (Number(1), Call("exp", (odds,)))))) if (
                function == "logistic"
            ):
                return call("negative", odds)
        return None

    def written_out(self, node: Node, wanted: Callable[[Name], bool]) -> Node | None:
        """The tree with the wanted definitions in place of their names; None if that is too large."""
        room = MAX_NODES

        def expand(part: Node, depth: int) -> Node:
            nonlocal room
            room = room - 1 if depth < MAX_DEPTH else -1
            # Inside a Lambda a name may mean something else.
            if room < 0 or isinstance(part, Lambda):
                return part
            if isinstance(part, Name) and part.name in self.definitions and wanted(part):
                return expand(self.definitions[part.name], depth + 1)
            return map_children(part, lambda child: expand(child, depth + 1))

        expanded = expand(node, 0)
        hidden = (Name(name) for name in names(expanded) if name in self.definitions)
        return expanded if room >= 0 and not any(map(wanted, hidden)) else None

    def branch(self, node: Node, taken: Node) -> Node:
        """A branch of `where`, which passes no gradient back from its unused rows: 0 * NaN would be NaN."""
        # A generated definition, such as the solution of `ode`, is too costly to repeat.
        written = self.written_out(node, lambda name: "#" not in name.name and self.varies(name))
        if not isinstance(written, Call):
            return self.rewrite(node)
        return self.guarded(self.rewrite(written), taken)

    def guarded(self, node: Node, taken: Node) -> Node:
        if not self.varies(node):
            return node
        match node:
            case Call(function) if function in (*COMPARISONS, "and", "or", "not"):
                return node
            case Call(function) if (function in ELEMENTWISE or is_pairwise(node)) and not self.is_harmless(
                node
            ):
                return map_children(node, lambda child: self.guarded(child, taken))
        return call("only where", taken, node)

    def is_harmless(self, node: Node) -> bool:
        calls = calls_in(node)
        return all(has(part, Trait.FINITE) for part in calls) and self.variables.issuperset(names(node))


def is_pairwise(node: Call) -> bool:
    return node.function in ("min", "max") and len(node.arguments) == 2


def is_small(node: Node) -> bool:
    return not any(islice(walk(node), MAX_NODES // 8, None))
