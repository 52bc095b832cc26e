"""Definitions and lines that read themselves through `lag`: how they are scored, and drawn row by row."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from inference.arrays import Array, Floats
from inference.distributions.base import Distribution
from inference.distributions.registry import DISTRIBUTIONS
from inference.distributions.signature import Trait
from inference.errors import OutputFailed
from inference.formula.features import roles_of
from inference.formula.functions import has
from inference.formula.lines import ONE, ZERO, call
from inference.formula.recurrence import Recurrence, compiled, cycles, unrolled
from inference.formula.scope import Scope
from inference.formula.tree import Call, Index, Name, Node, Number, called, map_children, names, reachable


def without_cycles(
    definitions: Mapping[str, Node], lines: Mapping[str, Node], rows: Mapping[str, int]
) -> tuple[dict[str, Node], dict[str, Recurrence]]:
    """Each cycle of definitions as a call of a function, and those functions. `rows` are the lines'."""
    found, functions = dict(definitions), {}
    for cycle in cycles(definitions):
        readers = (n for n in rows if cycle[0] in reachable(lines[n], definitions))
        name, length = f"recurrence.{cycle[0]}", next(map(rows.get, readers), None)
        functions[name], arguments = unrolled({n: definitions[n] for n in cycle}, cycle, length)
        found[name] = Call(name, tuple(arguments))
        found |= {member: Index(Name(name), (Number(float(k)),)) for k, member in enumerate(cycle)}
    return found, functions


def with_lengths(node: Node, rows: Mapping[str, int]) -> Node:
    """Asking for a line's length does not read it."""
    match node:
        case Call("len", (Name(name),)) if name in rows:
            return Number(float(rows[name]))
    return map_children(node, lambda child: with_lengths(child, rows))


def line_cycles(
    definitions: Mapping[str, Node], lines: Mapping[str, Node], rows: Mapping[str, int]
) -> list[list[str]]:
    """The names in each cycle that holds a line."""
    trees = {**definitions, **lines}
    if not any("lag" in called(tree) for tree in trees.values()):
        return []
    found = cycles({name: with_lengths(tree, rows) for name, tree in trees.items()})
    return [cycle for cycle in found if not lines.keys().isdisjoint(cycle)]


@dataclass(frozen=True)
class Series:
    """Lines that are drawn together, one row after another."""

    lines: tuple[str, ...]
    recurrence: Recurrence
    arguments: tuple[Node, ...]
    # If every line has a location and a scale: its standard form, whose draws are among the arguments.
    # The loop then draws nothing, and so can be compiled.
    innovations: tuple[Call, ...] = ()

    @classmethod
    def of(cls, members: Mapping[str, Node], lines: Collection[str]) -> "Series":
        drawn = tuple(name for name in members if name in lines)
        forms = [standard_form(members[name], members) for name in drawn]
        if None in forms:
            recurrence, arguments = unrolled(members, drawn)
            steps = tuple((n, call("draw", tree) if n in drawn else tree) for n, tree in recurrence.members)
            return cls(drawn, Recurrence(steps, recurrence.states, drawn), tuple(arguments))
        trees, innovations = dict(members), []
        for name, (standard, location, scale) in zip(drawn, filter(None, forms), strict=True):
            value = call("+", location, call("*", scale, Name(f"{name}#innovation")))
            trees[name] = call("where", call(">", scale, ZERO), value, Number(np.nan))
            innovations.append(standard)
        recurrence, arguments = unrolled(trees, drawn, late=[f"{name}#innovation" for name in drawn])
        return cls(drawn, recurrence, tuple(arguments), tuple(innovations))

    @property
    def inputs(self) -> dict[str, Node]:
        """All that it reads from outside the cycle, by the names under which `draw` wants their values."""
        shapes = (part for standard in self.innovations for part in standard.arguments)
        own = {Name(f"{name}#innovation") for name in self.lines}
        return {repr(node): node for node in (*self.arguments, *shapes) if node not in own}

    def driven(self, inputs: Mapping[str, Array], innovations: Array) -> Array:
        """(rows): the one line's values, given those of its standard form."""
        values = {**inputs, repr(Name(f"{self.lines[0]}#innovation")): innovations}
        return self.recurrence(*(values[repr(node)] for node in self.arguments))[0]

    def draw(self, inputs: Mapping[str, Array], rng: np.random.Generator, shape: tuple[int, int]) -> Floats:
        """(lines, toys, rows). `shape` is (toys, rows), which each input has, or has without the rows."""
        values, shape = {name: np.asarray(value).T for name, value in inputs.items()}, shape[::-1]
        for name, standard in zip(self.lines, self.innovations, strict=False):
            named = Call(standard.function, tuple(Name(repr(part)) for part in standard.arguments))
            values[repr(Name(f"{name}#innovation"))] = sampled(Scope(np, values).evaluate(named), rng, shape)
        arguments = [values[repr(node)] for node in self.arguments]
        if self.innovations:
            found = np.asarray(compiled()(self.recurrence, shape, arguments))
        else:
            found = self.recurrence.run(np, shape, arguments, {"draw": lambda d: sampled(d, rng, shape[1:])})
        if not np.isfinite(found).all():
            raise OutputFailed(
                f"Toys of `{self.lines[0]}` cannot be drawn at these parameter values: the series overflows, "
                "or leaves the range that its distribution allows."
            )
        return np.ascontiguousarray(found.swapaxes(1, 2))


def sampled(distribution: Distribution, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    return distribution.sample(rng, shape) if np.all(distribution.allowed()) else np.full(shape, np.nan)


def standard_form(line: Node, members: Mapping[str, Node]) -> tuple[Call, Node, Node] | None:
    """The distribution at location 0 and scale 1, with its own location and scale."""
    if not (isinstance(line, Call) and has(line, Trait.LOCATION_SCALE)):
        return None
    given = roles_of(line)
    *shapes, location, scale = (given[role] for role in DISTRIBUTIONS[line.function].positional.split())
    if any(name in members for part in shapes for name in names(part)):
        return None
    return Call(line.function, (*shapes, ZERO, ONE)), location, scale
