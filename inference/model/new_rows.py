"""A line's formula for rows that are not in the data. Nothing here loads JAX.

Columns take their new values. What sums the old rows up, as `mean(x)` does, keeps its value. The latent
values of a group that is left out, and other observed columns, become random inputs with lines of their own.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import numpy as np

from inference.arrays import Array, Floats
from inference.distributions.registry import DISTRIBUTIONS
from inference.distributions.signature import Trait
from inference.errors import FormulaError, nearest
from inference.formula.features import roles_of
from inference.formula.functions import has, shown
from inference.formula.lines import ONE, call
from inference.formula.parser import parse
from inference.formula.tree import (
    Call,
    Index,
    Lambda,
    Name,
    Node,
    children,
    map_children,
    names,
    reachable,
    resolved,
)
from inference.formula.vectors import REDUCTIONS
from inference.model.compiler import canonical
from inference.model.formulas import SOLUTION, Formulas
from inference.model.linear import free_names, normal_parts
from inference.model.model import Model
from inference.model.ode.rows import ARRANGING, LABELS, PICKING
from inference.model.ode.solver import Solver
from inference.model.ode.system import is_before
from inference.study.data.levels import level_of
from inference.study.predictors import Codes, coded_labels

# The root of the distribution that is predicted.
TARGET = "#predicted"
OF_LABELS = ("categorical", "ordered_logistic")
NO_ROW_BEFORE = (
    "The prediction reads earlier rows through `lag`, and a new row has none.",
    "Write the forecast under `define`, and ask `estimate` or `posterior` for it.",
)
Point = dict[str, float | str]


@dataclass(frozen=True)
class NewRows:
    model: Model
    # The lines of the random inputs, each after those that it reads, and then the target.
    formulas: Formulas
    # The settings of each new row.
    points: list[Point]
    # False for a definition, the probability of a label or a row of `mvnormal`, which only have a mean.
    is_observation: bool

    @property
    def inputs(self) -> list[str]:
        return [name for name in self.formulas.program.roots if name != TARGET]

    @property
    def parameters(self) -> list[str]:
        read = {name for root in self.formulas.program.roots.values() for name in self.formulas.reads(root)}
        return [block.name for block in self.model.layout.blocks if block.name in read]

    @property
    def reads_latent(self) -> bool:
        """Whether it is for groups of the data, whose latent values those data bear on."""
        return any(name in self.model.lines for name in self.parameters)

    def evaluated(self, theta: Floats, inputs: float = 1.0) -> dict[str, Any]:
        """Each root's distribution, with every input at one value."""
        data = {**self.model.data, **dict.fromkeys(self.inputs, np.full(len(self.points), inputs))}
        return self.formulas.evaluate(np, theta, data)


def new_rows(model: Model, of: str, at: Mapping[str, Sequence[float | str]]) -> NewRows:
    """For an observed, latent or defined name, on the product of some grids."""
    compiler, data = model.compiler, model.compiler.study.data
    name = data.aliases.get(of, of)
    node, grids = uncensored(model.lines[name], model) if name in model.lines else Name(name), dict(at)
    shape = np.shape(model.compile({name: Name(name)}).evaluate(np, model.example, model.data)[name])
    if name in compiler.ragged or len(shape) > 1:
        raise FormulaError(f"`{of}` is not a column of single values.", "Predict a definition instead.")
    labels: Sequence[float | str] = ()
    has_scatter = name in model.lines
    if name in model.data and (parts := normal_parts(node, model)) and parts[0] == "mvnormal":
        # The covariance says nothing of a new row, which has only a mean.
        node, has_scatter = parts[1], False
    if isinstance(node, Call) and node.function in OF_LABELS:
        line = next(line for line in model.evaluated(model.example) if line.name == name)
        grids[of] = labels = data.categories.get(name) or range(
            int(np.max(line.distribution.support()[1])) + 1
        )
    points = [dict(zip(grids, values, strict=True)) for values in product(*grids.values())]
    mover = Mover(model, {data.aliases.get(key, key): [point[key] for point in points] for key in at})
    node = mover.moved(node, shape[0] if shape else -1)
    mover.check()
    mover.check_start(shape[0] if shape else -1, len(points))
    if labels:
        node = call(
            "bernoulli", call("pdf", node, mover.constant([labels.index(point[of]) for point in points]))
        )
    elif not has_scatter:
        node = call("normal", node, ONE)
    found = NewRows(model, mover.formulas(node, len(points)), points, has_scatter and not labels)
    if any(
        each.event_ndim or each.shape not in ((), (len(points),))
        for each in found.evaluated(model.example).values()
    ):
        remedy = "Write it row by row, with a distribution of single values."
        raise FormulaError(
            f"The model of `{of}` ties its rows together, so it says nothing of new ones.", remedy
        )
    return found


def uncensored(node: Node, model: Model) -> Node:
    """A line's distribution before any censoring, however much of it is written under `define`."""
    node = resolved(node, model.compiler.definitions)
    is_censored = isinstance(node, Call) and node.function == "censored"
    return uncensored(roles_of(node)["dist"], model) if isinstance(node, Call) and is_censored else node


@dataclass
class Mover:
    """Rewrites trees for the new rows, and collects the data, definitions and inputs that they then read."""

    model: Model
    at: Mapping[str, list[float | str]]
    values: dict[str, Array] = field(default_factory=dict)
    definitions: dict[str, Node] = field(default_factory=dict)
    inputs: dict[str, Node] = field(default_factory=dict)
    # The columns that were needed: given, or not.
    used: set[str] = field(default_factory=set)
    missing: list[str] = field(default_factory=list)
    bound: tuple[str, ...] = ()
    # Within `u[group]`, the element that each old row reads. Indices that agree in all the old rows mean one
    # new group, and others, such as `home` and `away`, one each.
    elements: Array | None = None
    groups: dict[bytes, int] = field(default_factory=dict)

    def formulas(self, target: Node, rows: int) -> Formulas:
        """Of the random inputs and of a moved tree, for that many new rows."""
        compiler, data = self.model.compiler, self.model.compiler.study.data
        return replace(
            compiler,
            study=replace(compiler.study, data=replace(data, values={**data.values, **self.values})),
            definitions={**compiler.definitions, **self.definitions},
            examples={**compiler.examples, **dict.fromkeys(self.inputs, np.ones(rows))},
        ).formulas({**self.inputs, TARGET: target})

    def constant(self, values: Any) -> Node:
        array = np.asarray(values)
        self.values[name := f"new {len(self.values)}"] = (
            array if array.dtype.kind == "U" else array.astype(float)
        )
        return Name(name)

    def spelling(self, name: str) -> str:
        return self.model.compiler.study.data.spelling(name)

    def check(self) -> None:
        if unread := [name for name in self.at if name not in self.used]:
            name, known = self.spelling(unread[0]), map(self.spelling, (*self.missing, *self.used))
            raise FormulaError(
                f"The prediction does not read `{name}`.", nearest(name, known) or "Remove it."
            )
        if missing := list(map(self.spelling, dict.fromkeys(self.missing))):
            cause = f"The prediction needs values of {', '.join(f'`{name}`' for name in missing)}."
            raise FormulaError(cause, f"Give them under `at`, as in `at: {{{missing[0]}: […]}}`.")

    def check_start(self, rows: int, count: int) -> None:
        """That no new row comes before a `start` of `ode` that is known."""
        model, study = self.model, self.model.compiler.study
        if study.ode is None or not any(name.startswith(f"new {SOLUTION}") for name in self.definitions):
            return
        trees = [
            self.moved(canonical(parse(text), study), rows) for text in (study.ode.time, study.ode.start)
        ]
        read = set(reachable(trees[1], {**model.compiler.definitions, **self.definitions}))
        if read & {*self.inputs, *free_names(model)}:
            return
        data = {**model.data, **dict.fromkeys(self.inputs, np.ones(count))}
        values = (self.formulas(tree, count).evaluate(np, model.example, data)[TARGET] for tree in trees)
        times, starts = np.broadcast_arrays(*map(np.atleast_1d, values))
        for row in np.flatnonzero(is_before(times, starts)):
            raise FormulaError(
                f"The time {times[row]:g} is before the `start` of `ode`, {starts[row]:g}.",
                "Leave it out, or start earlier.",
            )

    def moved(self, node: Node, rows: int) -> Node:
        """`rows` is the length of the vectors that have a value for each row."""
        match node:
            case Name(name) if name not in self.bound:
                return self.moved_name(name, rows)
            case Lambda(variable, body):
                return Lambda(variable, replace(self, bound=(*self.bound, variable)).moved(body, rows))
            case Call("lag"):
                raise FormulaError(*NO_ROW_BEFORE)
            case Index(Name(name), (_,)) if name in self.model.compiler.generated:
                raise FormulaError(*NO_ROW_BEFORE)
            case Index(target, (Call(function) as index,)) if function in PICKING:
                return Index(target, (self.moved(index, rows),))
            case Call(function, (*table, wanted)) if function in PICKING:
                # It refuses a label that the rows do not have.
                for name in self.at.keys() & set(names(children(wanted)[0])):
                    self.labels(name)
                return call(function, *table, self.moved(wanted, rows))
            case Index(target, (index,)) if not getattr(index, "function", "").startswith("#"):
                return self.gathered(target, index, rows)
            case Call(function, (_,), ()) if function in REDUCTIONS:
                return node
            case Call(function, (time, _)) if function in ARRANGING:
                # Each new row is solved by itself, since what the equations read may differ between any two.
                count = max(map(len, self.at.values()), default=1)
                return call(function, self.moved(time, rows), self.constant(np.arange(count)))
            case Call(function, arguments, shared) if function == SOLUTION:
                solver = self.model.compiler.functions[function]
                assert isinstance(solver, Solver)
                # Tables and lists of times stay as they are.
                given = (
                    (n, self.moved(v, rows) if n in solver.numbers or "#" in n else v) for n, v in shared
                )
                return Call(function, tuple(self.moved(part, rows) for part in arguments), tuple(given))
            case Call("@", (left, right)):
                return call("@", self.moved(left, rows), right)
            case Call("interp"):
                x, *table = (roles_of(node)[role] for role in ("x", "xs", "ys"))
                return call("interp", self.moved(x, rows), *table)
        new = map_children(node, lambda child: self.moved(child, rows))
        if new != node and isinstance(node, Call) and not self.is_by_row(node, rows):
            remedy = "Give it a name under `data`, and that name its values under `at`."
            raise FormulaError(f"{shown(node)} mixes the rows, so it has no value in a new one.", remedy)
        return new

    def is_by_row(self, node: Call, rows: int) -> bool:
        function, compiler = node.function, self.model.compiler
        if function not in compiler.functions or function in compiler.generated:
            along_rows = function in REDUCTIONS and dict(node.keywords).get("axis") == ONE
            keeps_rows = function in ("stack", *DISTRIBUTIONS) or function.startswith("#") or along_rows
            return keeps_rows or has(node, Trait.ELEMENTWISE)
        # The study's own function cannot be read, so it is tried on every second row.
        parts = self.model.compile({str(i): part for i, part in enumerate(children(node))})
        given = list(parts.evaluate(np, self.model.example, self.model.data).values())

        def value(chosen: slice) -> Array:
            cut = [v[chosen] if np.shape(v)[:1] == (rows,) else v for v in given]
            named = dict(zip(dict(node.keywords), cut[len(node.arguments) :], strict=True))
            return np.asarray(compiler.functions[function](*cut[: len(node.arguments)], **named))

        whole, some = value(slice(None)), value(slice(None, None, -2))
        return whole.shape[:1] == (rows,) and np.allclose(whole[::-2], some, equal_nan=True)

    def moved_name(self, name: str, rows: int) -> Node:
        model, compiler = self.model, self.model.compiler
        elements = np.arange(rows) if self.elements is None else self.elements
        study, group = compiler.study, self.groups.setdefault(elements.tobytes(), len(self.groups))
        new = f"new {name} {group}"
        if name in self.at:
            return self.constant(self.given(name))
        if name == LABELS and study.ode and study.ode.by:
            by = study.data.aliases.get(study.ode.by, study.ode.by)
            return self.constant(self.labels(by)) if self.is_given(by) else self.moved_name(by, rows)
        if new in self.definitions or new in self.inputs:
            return Name(new)
        if codes := coded_labels(study.predictors).get(name):
            return self.coded(codes)
        if name in compiler.definitions:
            before = len(self.missing)
            tree = self.moved(compiler.definitions[name], rows)
            if tree == compiler.definitions[name] or len(self.missing) > before:
                return Name(name)
            self.definitions[new] = tree
            return Name(new)
        is_by_row = np.shape(compiler.known.values.get(name, 0.0))[:1] == (rows,)
        if name in model.lines:
            if is_by_row:
                self.inputs[new] = self.moved(model.lines[name], rows)
            return Name(new if is_by_row else name)
        if name in study.data.formulas and self.is_given(name):
            tree = canonical(study.data.formulas[name], study)
            if (moved := self.moved(tree, rows)) != tree:
                return moved
        self.missing += [name] if is_by_row and name not in study.parameters else []
        return Name(name)

    def given(self, name: str) -> Array:
        """The new values of a column, of the same type as its old ones."""
        self.used.add(name)
        data, values = self.model.compiler.study.data, self.at[name]
        if name in data.categories:
            return np.array(
                [data.categories[name].index(level_of(label)) for label in self.labels(name)], float
            )
        if name in data.values and data.values[name].dtype.kind == "U":
            return self.labels(name)
        if texts := [value for value in values if isinstance(value, str)]:
            raise FormulaError(
                f"`{self.spelling(name)}` holds numbers, and `{texts[0]}` is none.", "Give numbers."
            )
        return np.array(values, float)

    def labels(self, name: str) -> Array:
        """The new rows' labels, as the data spell them."""
        study = self.model.compiler.study
        if name in self.at:
            self.used.add(name)
            values = self.at[name]
        else:
            tree = self.moved_name(name, len(study.data.values[name]))
            values = self.model.compiler.known.where(self.values).evaluate(tree).tolist()
        known = dict(zip(study.data.labels(name).tolist(), study.data.values[name].tolist(), strict=True))
        spellings: dict[float | str, str] = {value: label for label, value in known.items()}
        spellings |= {level_of(label): label for label in known}
        found = [spellings.get(v if isinstance(v, str) else f"{v:.15g}", spellings.get(v)) for v in values]
        if None in found:
            absent = str(values[found.index(None)]).removesuffix(".0")
            remedy = nearest(absent, list(known)[:1000])
            cause = f"No row of `{self.spelling(name)}` is `{absent}`."
            raise FormulaError(cause, f"{remedy} For a new group, leave the column out.")
        return np.array(found)

    def is_given(self, name: str) -> bool:
        return not self.at.keys().isdisjoint(reachable(Name(name), self.model.compiler.study.data.formulas))

    def coded(self, codes: Codes) -> Node:
        if absent := [column for column in codes.columns if not self.is_given(column)]:
            self.missing += absent
            return ONE
        positions = {level: i for i, level in enumerate(codes.levels)}
        wanted = list(zip(*(map(level_of, self.labels(column)) for column in codes.columns), strict=True))
        if unseen := [level for level in wanted if level not in positions]:
            raise FormulaError(
                f"There is no group `{':'.join(unseen[0])}`.", "Leave a new group's column out."
            )
        return self.constant([positions[level] for level in wanted])

    def gathered(self, target: Node, index: Node, rows: int) -> Node:
        """`u[group]`: a group of the data if its label is given, and otherwise a new one."""
        model, before = self.model, len(self.missing)
        is_label = isinstance(index, Name) and model.compiler.group_codes(target, index) is not None
        if isinstance(index, Name) and is_label and self.is_given(index.name):
            return Index(target, (self.constant(self.labels(index.name)),))
        moved = self.moved(index, rows)
        if len(self.missing) == before:
            return Index(target, (moved,))
        groups = len(model.compile({"": target}).evaluate(np, model.example, model.data)[""])
        absent, self.missing[before:] = self.missing[before:], []
        elements = model.compiler.positions(target, index)
        if self.elements is not None and elements.shape == (rows,):
            elements = elements[self.elements]
        new = replace(self, elements=elements).moved(target, groups)
        definitions = {**model.compiler.definitions, **self.definitions}
        if self.inputs.keys().isdisjoint(reachable(new, definitions)):
            self.missing[before:] = absent
        return new
