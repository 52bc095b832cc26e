"""Formulas ready to run on parameters and data, with NumPy or inside a compiled program."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

from inference.arrays import Array, Namespace, detached
from inference.formula.scope import Scope
from inference.formula.tree import Lambda, Node, reachable, walk
from inference.model.layout import Block

# One data set by name. In a batch, each array has a leading axis of toys.
DataSet: TypeAlias = Mapping[str, Array]


# After the name of a line whose data are in pieces, padded or expected: how many rows each row stands for.
ROW_WEIGHTS = "#weights"
# All of theta, from which a stacked program gathers parameters; and the same without derivatives.
THETA, HELD_THETA = "#theta", "#held"
# The name of the solution of `ode`, (states, times, labels), and of the function that finds it.
SOLUTION = "#ode"


def presence(name: str) -> str:
    """The name of what each of a random number of events counts for, which is 0 in their padding."""
    return f"{name}#present"


@dataclass(frozen=True, eq=False)
class Program:
    """Trees without their constants. Equal programs share their compiled code."""

    roots: Mapping[str, Node]
    definitions: Mapping[str, Node]
    blocks: tuple[Block, ...]
    # Observed data whose length is random, and which are padded with NaN.
    ragged: tuple[str, ...]
    functions: Mapping[str, Callable[..., Any]]
    # For a program that gathers from THETA: the parameters that it also reads by name.
    named: tuple[str, ...] | None = None

    @cached_property
    def key(self) -> str:
        return repr((self.roots, self.definitions, self.blocks, self.ragged, self.functions, self.named))

    @cached_property
    def integrates(self) -> bool:
        """Whether it holds integrals or differential equations."""
        nodes = (node for tree in (*self.roots.values(), *self.definitions.values()) for node in walk(tree))
        return SOLUTION in self.definitions or any(isinstance(node, Lambda) for node in nodes)

    @cached_property
    def names(self) -> set[str]:
        """Those that the roots read, without any suffix such as that of `presence`."""
        read = (name for root in self.roots.values() for name in reachable(root, self.definitions))
        return {name.partition("#")[0] for name in read}

    def only(self, root: str) -> "Program":
        return replace(self, roots={root: self.roots[root]})

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self.key == other.key


@dataclass(frozen=True)
class Formulas:
    """A program and its constants. `model.traced` lets it be an argument of a jitted function."""

    program: Program
    constants: Mapping[str, Array]

    @cached_property
    def stacks(self) -> dict[object, Any]:
        """Where `stacking` keeps its work, for all the models that share these formulas."""
        return {}

    def reads(self, node: Node) -> list[str]:
        return reachable(node, self.program.definitions)

    def pruned(self) -> "Formulas":
        """Without the constants that no root reads, each of which would be an argument of every call."""
        read = {name for root in self.program.roots.values() for name in self.reads(root)}
        return replace(self, constants={name: v for name, v in self.constants.items() if name in read})

    def holding(self, names: Collection[str]) -> "Formulas":
        """These formulas with some parameters kept out of all derivatives."""
        blocks = tuple(replace(b, fixed=True) if b.name in names else b for b in self.program.blocks)
        return replace(self, program=replace(self.program, blocks=blocks))

    def scope(self, xp: Namespace, theta: Array, data: DataSet) -> Scope:
        """Every name's value at one theta and one data set. Theta may stop short of the latent parameters."""
        values = {**self.constants, **data}
        if (named := self.program.named) is not None:
            values |= {THETA: theta[:], HELD_THETA: detached(xp, theta[:])}
        for block in self.program.blocks:
            if block.offset < theta.shape[0] and (named is None or block.name in named):
                value = block.of(theta)
                values[block.name] = detached(xp, value) if block.fixed or block.integer else value
        for name in self.program.ragged:
            if name in data:
                present = ~xp.isnan(data[name])
                values[presence(name)] = present * data.get(name + ROW_WEIGHTS, 1.0)
                # Formulas see a real value in place of padding, so that no NaN enters a derivative.
                values[name] = xp.where(present, data[name], xp.nan_to_num(data[name][0], nan=1.0))
        return Scope(xp, values, self.program.definitions, self.program.functions)

    def evaluate(self, xp: Namespace, theta: Array, data: DataSet) -> dict[str, Any]:
        """The value of each root."""
        scope = self.scope(xp, theta, data)
        return {name: scope.evaluate(node) for name, node in self.program.roots.items()}

    def vector(self, xp: Namespace, theta: Array, data: DataSet) -> Array:
        """The values of all roots, end to end."""
        return xp.concatenate(
            [xp.ravel(xp.asarray(v, float)) for v in self.evaluate(xp, theta, data).values()]
        )
