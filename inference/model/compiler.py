"""From a study's formulas to Formulas: names resolved, and whatever is constant computed once."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial, reduce
from typing import Any

import numpy as np

from inference.arrays import Array
from inference.distributions.base import Distribution
from inference.errors import FormulaError, nearest
from inference.formula.functions import BUILTINS
from inference.formula.lines import call, combined
from inference.formula.rewrite import simplify
from inference.formula.scope import Scope
from inference.formula.tree import (
    Call,
    Index,
    Lambda,
    Name,
    NewAxis,
    Node,
    Number,
    Slice,
    Text,
    map_children,
    names,
    reachable,
    unparse,
    walk,
)
from inference.model.formulas import Formulas, Program
from inference.model.layout import Layout, group_labels
from inference.model.ragged import mask_reductions, ragged_source
from inference.study.data.levels import codes_of, level_of
from inference.study.predictors import element_of
from inference.study.study import Study

# Their arguments set a shape, so they are evaluated before anything is traced.
SHAPING = ("len", "arange", "linspace")
UNUSED_LEVEL = "Take the label that no row has out of `levels`."


def apart(function: str) -> str:
    """The name of a study's own function, changed if a built-in has it, whose traits it need not share."""
    return f"python.{function}" if function in BUILTINS else function


def canonical(node: Node, study: Study, own_name: str = "") -> Node:
    """The tree with each alias spelt out, and each `density` made a function of the line's own name.

    Observed categories are held as positions, so their labels and numbers are put in terms of those.
    """
    data, aliases = study.data, study.data.aliases
    match node:
        case Name(name):
            name = aliases.get(name, name)
            return by_position(name, data.numbers[name]) if name in data.numbers else Name(name)
        case Call("==" | "!=" as sign, (Name(name), Text(label)) | (Text(label), Name(name))):
            if (levels := data.categories.get(name := aliases.get(name, name))) is not None:
                return Call(sign, (Name(name), Number(float(codes_of(np.array([label]), levels)[0]))))
        case Index(Name(vector), (Name(name),)) if vector in study.parameters:
            column = study.parameters[vector].index
            if column and (levels := data.categories.get(name := aliases.get(name, name))):
                labels = list(map(level_of, group_labels(study, column)))
                if absent := [level for level in levels if level not in labels]:
                    raise FormulaError(f"`{vector}` has no element for `{absent[0]}`.", UNUSED_LEVEL)
                return Index(Name(vector), (by_position(name, list(map(labels.index, levels))),))
    node = map_children(node, lambda child: canonical(child, study, own_name))
    match node:
        case Call(function, arguments, keywords) if function in study.functions:
            return Call(apart(function), arguments, keywords)
        case Index(Name(name), (Text(label),)) if any(name in p.names for p in study.predictors.values()):
            return element_of(study.predictors, name, label)
        case Lambda(variable, body):
            return Lambda(aliases.get(variable, variable), body)
        case Call("density", (body, *limits), keywords) if not isinstance(body, Lambda):
            if not own_name:
                raise FormulaError("`density` is written in the name of a line of `model` or `priors`.")
            return Call("density", (Lambda(own_name, body), *limits), keywords)
    return node


def by_position(name: str, numbers: Sequence[float]) -> Node:
    """The one of some numbers that the value of a name points to, exactly."""
    if np.isnan(numbers).any():
        raise FormulaError(f"`{name}` is read as a number, but one of its `levels` is none.", UNUSED_LEVEL)
    if all(number == int(numbers[0]) + k for k, number in enumerate(numbers)):
        return combined("+", Name(name), Number(float(numbers[0])))
    terms = (
        call("*", Number(float(number)), call("==", Name(name), Number(float(k))))
        for k, number in enumerate(numbers)
    )
    return reduce(partial(call, "+"), terms)


@lru_cache(maxsize=128)
def known_of(form: Hashable) -> dict[Any, Any]:
    """Where the models of a sweep keep what follows from their form alone, whatever their numbers."""
    return {}


@dataclass(frozen=True)
class Compiler:
    study: Study
    layout: Layout
    # Definitions, and the formulas of data that follow the toys.
    definitions: Mapping[str, Node]
    # A value of the right shape for each parameter and each observed name: all that varies.
    examples: Mapping[str, Array]
    # For each observed name of random length, the `extended` line whose events it follows.
    ragged: Mapping[str, str]
    # The functions that stand for `ode`, and for definitions which read themselves through `lag`.
    generated: Mapping[str, Callable[..., Array]] = field(default_factory=dict)

    @cached_property
    def functions(self) -> dict[str, Callable[..., Array]]:
        own = {apart(name): function for name, function in self.study.functions.items()}
        return {**own, **self.generated}

    @cached_property
    def known(self) -> Scope:
        values = {name: v for name, v in self.study.data.values.items() if name not in self.definitions}
        return Scope(np, {**values, **self.examples}, self.definitions, self.functions)

    @cached_property
    def masked_definitions(self) -> dict[str, Node]:
        """Those that cannot be masked are refused only if something reads them."""
        masked = {}
        for name, node in self.definitions.items():
            with suppress(FormulaError):
                masked[name] = mask_reductions(node, self.ragged, self.definitions)
        return {**self.definitions, **masked}

    @cached_property
    def form(self) -> Hashable:
        """All but the numbers. A function of the study's own may read any, so it makes the form unique."""
        groups = tuple(declared.index for declared in self.study.parameters.values())
        # `simplify` tells single numbers from arrays.
        ranks = tuple((name, values.ndim) for name, values in self.study.data.values.items())
        names = ranks, tuple(self.examples), tuple(self.ragged.items())
        return (
            object()
            if self.functions
            else (tuple(self.definitions.items()), self.layout.blocks, groups, names)
        )

    def formulas(
        self, roots: Mapping[str, Node], around: Callable[[str], AbstractContextManager[object]] = nullcontext
    ) -> Formulas:
        """Roots must have been through `canonical`. Each is compiled within `around` of its name."""
        known = self.known_of(roots)
        # Constants that are at fault are reported below, where their root is known.
        with suppress(FormulaError):
            if known:
                trees = known["trees"].items()
                return Formulas(known["program"], {n: as_number(t, self.known.evaluate(t)) for n, t in trees})
        every = [*roots.values(), *self.definitions.values()]
        bound = {part.variable for tree in every for part in walk(tree) if isinstance(part, Lambda)}
        lifting, lifted = Lifting(self, bound), {}
        for name, node in roots.items():
            with around(name):
                lifted[name] = lifting.prepare(node)
        program = Program(lifted, lifting.definitions, self.layout.blocks, tuple(self.ragged), self.functions)
        if not lifting.has_read_numbers and lifting.trees.keys() == lifting.constants.keys():
            known.update(program=program, trees=lifting.trees)
        return Formulas(program, lifting.constants)

    def known_of(self, roots: Mapping[str, Node]) -> dict[str, Any]:
        """Their `program` and the `trees` of its constants, once they are found not to depend on numbers."""
        return known_of((self.form, tuple(roots.items())))

    def positions(self, target: Node, index: Node) -> Array:
        """The element of `target[index]` that each row reads."""
        codes = self.group_codes(target, index)
        return np.asarray(self.known.evaluate(index) if codes is None else codes).astype(int)

    def group_codes(self, target: Node, index: Node) -> Array | None:
        """The positions meant by `a[county]` or `a["Aitkin"]`; None for an ordinary index."""
        parameters, values = self.study.parameters, self.study.data.values
        grouped = {
            name: self.study.data.aliases.get(column, column)
            for name in reachable(target, self.definitions)
            if name in parameters and (column := parameters[name].index) is not None
        }
        direct = isinstance(target, Name) and target.name in grouped
        if isinstance(index, Name) and index.name in values and index.name not in self.examples:
            owners = [name for name, column in grouped.items() if column == index.name]
            if not owners and not (direct or (grouped and values[index.name].dtype.kind in "UO")):
                return None
            wanted = np.asarray(self.study.data.labels(index.name), str)
        elif grouped and isinstance(index, Text):
            owners, wanted = [], np.asarray(index.value)
        elif direct and isinstance(index, Number):
            owners, wanted = [], np.asarray(unparse(index))
        else:
            return None
        owner = (owners or list(grouped))[0]
        positions = {label: i for i, label in enumerate(self.layout.labels[owner])}
        distinct, inverse = np.unique(wanted, return_inverse=True)
        for label in distinct:
            if label not in positions:
                raise FormulaError(f"`{owner}` has no element for `{label}`.", nearest(label, positions))
        return np.array([positions[label] for label in distinct])[inverse].reshape(wanted.shape)


def as_number(node: Node, value: Array) -> Array:
    if np.asarray(value).dtype.kind not in "fiub":
        raise FormulaError(
            f"`{unparse(node)}` is text, where a number is needed.",
            'Compare it with quoted text, as in `state == "censored"`, or use it as an `index`.',
        )
    return np.asarray(value, float)


@dataclass
class Lifting:
    """Replaces each largest constant part of a tree by a name, so that new numbers need no new program."""

    compiler: Compiler
    # The variables of integrals and densities.
    bound: set[str]
    definitions: dict[str, Node] = field(default_factory=dict)
    constants: dict[str, Array] = field(default_factory=dict)
    # The tree of each constant that is just its value.
    trees: dict[str, Node] = field(default_factory=dict)
    # Whether other numbers might have given another program.
    has_read_numbers: bool = False

    def prepare(self, node: Node) -> Node:
        compiler = self.compiler
        node = mask_reductions(node, compiler.ragged, compiler.definitions)
        return self.lift(
            simplify(node, compiler.masked_definitions, compiler.study.parameters, self.is_number)
        )

    def is_number(self, node: Node) -> bool:
        with suppress(FormulaError), np.errstate(all="ignore"):
            return not np.ndim(self.compiler.known.evaluate(node))
        return False

    def is_constant(self, node: Node) -> bool:
        read = reachable(node, self.compiler.definitions)
        return not any(name in self.compiler.examples or name in self.bound or "#" in name for name in read)

    def constant(self, value: Array, tree: Node | None = None) -> Node:
        name = f"#{len(self.constants)}"
        self.constants[name] = np.asarray(value) if tree is None else as_number(tree, value)
        if tree is not None:
            self.trees[name] = tree
        return Name(name)

    def lift(self, node: Node) -> Node:
        known = self.compiler.known
        match node:
            case Number() | Text() | NewAxis():
                return node
            case Slice():
                self.has_read_numbers |= bool(names(node))
                return map_children(node, lambda end: Number(float(known.index(end))))
            case Call(function, arguments) if function in SHAPING:
                for argument in () if function == "len" else arguments:
                    self.require_constant(argument, function)
                return self.constant(known.evaluate(node), node)
            case Index(target, (index,)) if (codes := self.compiler.group_codes(target, index)) is not None:
                return Index(self.lift(target), (self.constant(codes),))
        if not isinstance(node, Lambda) and self.is_constant(node):
            value = known.evaluate(node)
            if not isinstance(value, Distribution):
                return self.constant(value, node)
        if isinstance(node, Name):
            self.keep(node.name)
        if isinstance(node, Index):
            self.has_read_numbers |= any(each.index for each in self.compiler.study.parameters.values())
            self.check_indices(node)
        return map_children(node, self.lift)

    def keep(self, name: str) -> None:
        if name in self.compiler.definitions and name not in self.definitions:
            self.definitions[name] = self.prepare(self.compiler.definitions[name])
        elif name not in self.compiler.examples and name in self.compiler.known.values:
            # The variable of an integral may share its name with data.
            self.constants[name] = self.compiler.known[name]

    def check_indices(self, node: Index) -> None:
        if ragged_source(node.target, self.compiler.ragged, self.compiler.definitions):
            raise FormulaError(f"`{unparse(node)}` picks from events whose number is random.")

    def require_constant(self, argument: Node, function: str) -> None:
        def without_lengths(node: Node) -> Node:
            is_length = isinstance(node, Call) and node.function == "len"
            if isinstance(node, Name) and node.name in self.compiler.definitions:
                return without_lengths(self.compiler.definitions[node.name])
            return Number(0.0) if is_length else map_children(node, without_lengths)

        if not self.is_constant(without_lengths(argument)):
            raise FormulaError(
                f"`{function}` is given `{unparse(argument)}`, which varies with the parameters or the toys.",
                "Give it constants, and scale or shift its result.",
            )
