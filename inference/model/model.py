"""A study under one hypothesis: something that can score data and simulate them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial, wraps
from itertools import compress
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.errors import FormulaError, nearest
from inference.formula.parser import parse
from inference.formula.recurrence import Recurrence
from inference.formula.tree import Call, Index, Name, Node, Number, called, reachable, walk
from inference.model import likelihood
from inference.model.compiler import Compiler, canonical, known_of
from inference.model.flags import formulas_in, spelt_out
from inference.model.formulas import ROW_WEIGHTS, DataSet, Formulas
from inference.model.layout import Layout
from inference.model.series import Series
from inference.records import label_slot
from inference.study.predictors import Derived, derived_of

MOST_KEPT_ROWS = 10_000
More = ParamSpec("More")
Fact = TypeVar("Fact")


@dataclass(frozen=True)
class Quantity:
    """One number to report: an element of a parameter, or of a definition."""

    name: str
    # The parameter or definition that it belongs to.
    parent: str
    node: Node
    # Its position in theta, if it is a parameter.
    element: int | None = None


@dataclass(frozen=True, eq=False)
class Model:
    """Theta holds every parameter. A fixed one has `lower == upper`, so nested hypotheses share a program."""

    # What the `under` column shows.
    name: str
    compiler: Compiler
    # The lines, each after those whose observed or latent names it reads.
    lines: Mapping[str, Node]
    formulas: Formulas
    # The observed data; where they are planned, stand-ins of the right shape.
    data: DataSet
    planned: bool
    lower: Floats
    upper: Floats
    # The `start` hints, or NaN.
    start: Floats
    # Parameters without effect under this hypothesis.
    dropped: Flags
    # Each parameter's prior, as written.
    priors: Mapping[str, Node]
    odds: float = 1.0
    # Whether fits pad the rows, for one of many models that differ in their number.
    is_padded: bool = False
    # For each line that reads its own earlier rows: those that are drawn with it.
    series: Mapping[str, Series] = field(default_factory=dict)
    # Whether its fits may be members of one batch with those of other sweep points.
    is_pooled: bool = False
    # The columns that say which rows are censored, as formulas of the flags that toys draw.
    flag_columns: Mapping[str, Node | None] = field(default_factory=dict)

    @cached_property
    def facts(self) -> dict[Any, Any]:
        """Shared by the models with the same formulas, shapes and free parameters."""
        shapes = tuple(array.shape for array in (*self.data.values(), *self.formulas.constants.values()))
        lines = tuple(self.lines.items())
        return known_of((self.compiler.form, lines, self.formulas.program, shapes, self.free.tobytes()))

    @property
    def layout(self) -> Layout:
        return self.compiler.layout

    @property
    def free(self) -> Flags:
        """The elements of theta that can vary and that matter, latent ones included."""
        return (self.lower < self.upper) & ~self.dropped

    @property
    def idle(self) -> Flags:
        """Those that can vary but have no effect on the likelihood. The data leave them wholly open."""
        return (self.lower < self.upper) & self.dropped

    def free_except(self, held: Indices) -> Flags:
        return self.free & ~np.isin(np.arange(len(self.lower)), held)

    @property
    def has_latent(self) -> bool:
        return self.layout.ordinary < len(self.lower)

    @cached_property
    def rows(self) -> int:
        return sum(int(np.size(self.data[name])) for name in self.lines if name in self.data)

    @property
    def is_discrete(self) -> bool:
        """Whether any of the data are counts."""
        return any(
            line.distribution.discrete for line in self.evaluated(self.example) if line.name in self.data
        )

    @property
    def reads_observed(self) -> bool:
        """Whether one line's distribution depends on another line's data, or on its own earlier rows."""
        roots = self.formulas.program.roots
        others = (set(self.formulas.reads(node)) & (set(roots) - {name}) for name, node in roots.items())
        return bool(self.series) or any(others)

    @property
    def has_lag(self) -> bool:
        """Whether the order of the rows matters."""
        compiler = self.compiler
        trees = (*self.lines.values(), *compiler.definitions.values(), *compiler.study.data.formulas.values())
        is_recursive = any(isinstance(function, Recurrence) for function in compiler.generated.values())
        return is_recursive or any("lag" in called(tree) for tree in trees)

    @property
    def is_weighted(self) -> bool:
        """Whether its events are a grid with weights, as Asimov data are. Its toys have none."""
        return any(name + ROW_WEIGHTS in self.data for name in self.compiler.ragged)

    def distribution_of(self, name: str, theta: Floats, data: DataSet) -> Any:
        return replace(self.formulas, program=self.formulas.program.only(name)).evaluate(np, theta, data)[
            name
        ]

    def log_likelihood(self, theta: Floats, data: DataSet | None = None) -> float:
        with np.errstate(all="ignore"):
            return float(likelihood.log_likelihood(np, self.formulas, theta, data or self.data))

    def evaluated(self, theta: Floats, data: DataSet | None = None) -> list[likelihood.Line]:
        if data is None and (lines := self._last_lines.get(theta.tobytes())) is not None:
            return lines
        with np.errstate(all="ignore"):
            lines = likelihood.lines(np, self.formulas, theta.copy(), data or self.data)
        if data is None and self.rows < MOST_KEPT_ROWS:
            self._last_lines.clear()
            self._last_lines[theta.tobytes()] = lines
        return lines

    @cached_property
    def _last_lines(self) -> dict[bytes, list[likelihood.Line]]:
        """Checks and summaries tend to look at the same theta, one after another."""
        return {}

    def parse(self, text: str, own_name: str = "") -> Node:
        node = canonical(parse(text), self.compiler.study, own_name)
        if not self.flag_columns:
            return node
        return spelt_out(node, formulas_in(self.compiler, self.lines), self.flag_columns)

    def compile(self, roots: Mapping[str, Node]) -> Formulas:
        """Further formulas of this model's parameters and data: priors, statistics, proposals."""
        return self.compiler.formulas(roots)

    def compile_as_observed(self, roots: Mapping[str, Node]) -> Formulas:
        """With the real data as constants, so that `s / n` is one function of theta in all toys."""
        return self._observed.formulas(roots)

    @cached_property
    def _observed(self) -> Compiler:
        compiler = self.compiler
        real = self.data.keys() & compiler.study.data.values.keys()
        examples, ragged = (
            {name: value for name, value in each.items() if name not in real}
            for each in (compiler.examples, compiler.ragged)
        )
        return replace(compiler, examples=examples, ragged=ragged)

    def values_of(self, quantities: Sequence[Quantity]) -> Formulas:
        """Formulas whose `vector` has one entry per quantity."""
        runs: list[list[Quantity]] = []
        for quantity in quantities:
            if runs and runs[-1][0].parent == quantity.parent:
                runs[-1].append(quantity)
            else:
                runs.append([quantity])
        roots: dict[str, Node] = {}
        for run in runs:
            # A whole vector is one root, however long it is.
            if len(run) > 1 and run == self.elements(run[0].parent):
                roots[str(len(roots))] = Name(run[0].parent)
            else:
                roots.update({str(len(roots) + i): quantity.node for i, quantity in enumerate(run)})
        return self.compile_as_observed(roots)

    def reads(self, node: Node) -> list[str]:
        return reachable(node, self.compiler.definitions)

    def elements_read(self, node: Node) -> Flags:
        return self.layout.mask([name for name in self.reads(node) if name in self.layout.positions])

    def is_latent(self, quantity: Quantity) -> bool:
        """Whether it is a latent value, or rests on one."""
        return self.has_latent and bool(self.elements_read(quantity.node)[self.layout.ordinary :].any())

    def quantities(self, of: Sequence[str] | None = None, latent: bool = False) -> list[Quantity]:
        """What `of` names, element by element; by default every free parameter."""
        if of is None:
            reported = self.compiler.study.reuse("reported", self.reported, self.layout)
            return list(compress(reported, self.free[: None if latent else self.layout.ordinary]))
        found, elements_of = [], cache(self.elements)
        for name in dict.fromkeys(of):
            parent = name.partition("[")[0]
            elements = elements_of(parent) if parent not in self.without_coefficients else []
            chosen = [quantity for quantity in elements if name in (parent, quantity.name)]
            for derived in self.derived.values():
                # `b.cor` is every correlation, but `b` is the coefficients alone.
                is_whole = name == derived.parent and name not in self.compiler.study.predictors
                if places := range(len(derived.labels)) if is_whole else derived.positions(name):
                    chosen += map(self.elements(derived.definition).__getitem__, places)
            if not chosen:
                raise FormulaError(f"There is no `{name}`.", nearest(name, [q.name for q in elements]))
            found += chosen
        return found

    @cached_property
    def derived(self) -> dict[str, Derived]:
        """By the name of the definition."""
        return {each.definition: each for each in derived_of(self.compiler.study.predictors)}

    @property
    def without_coefficients(self) -> set[str]:
        return self.compiler.study.predictors.keys() - self.layout.positions.keys()

    def reported(self) -> list[Quantity]:
        """One for each element of theta: itself, or the group effect or correlation that it serves."""
        instead = {each.parameter: each.definition for each in self.derived.values()}
        return [q for block in self.layout.blocks for q in self.elements(instead.get(block.name, block.name))]

    def elements(self, parent: str) -> list[Quantity]:
        layout, shown = self.layout, parent
        labels: Sequence[str] | None = layout.labels.get(parent)
        if parent in layout.positions:
            places: list[int | None] = list(layout.positions[parent].tolist())
        elif (derived := self.derived.get(parent)) is not None:
            shown, labels, places = derived.parent, derived.labels, [None] * len(derived.labels)
        else:
            study = self.compiler.study
            read = (study.data.values.get(name) for name in self.reads(Name(parent)))
            inputs = (layout, self.compiler.definitions, *read)
            shape = study.reuse(("shape", parent), partial(self.shape_of, parent), *inputs)
            labels = self.labels_like(parent, shape[0]) if shape else None
            places = [None] * math.prod(shape)
        if labels is None:
            return [Quantity(parent, parent, Name(parent), places[0])]
        # The sum keeps the position from being read as a group's label.
        nodes = [
            Index(Name(parent), (Call("+", (Number(float(i)), Number(0.0))),)) for i in range(len(labels))
        ]
        return [
            Quantity(f"{shown}[{label}]", parent, node, place)
            for label, node, place in zip(labels, nodes, places, strict=True)
        ]

    def shape_of(self, definition: str) -> tuple[int, ...]:
        value = self.compile({definition: Name(definition)}).evaluate(np, self.example, self.data)[definition]
        if not isinstance(value, float | np.ndarray | np.generic) or np.ndim(value) > 1:
            raise FormulaError(f"`{definition}` is not a number or a vector, so it cannot be reported.")
        return np.shape(value)

    def labels_like(self, definition: str, size: int) -> Sequence[str]:
        """A definition made element by element from a parameter with one element per group has its labels."""
        read = self.reads(Name(definition))
        trees = [self.compiler.definitions[n] for n in read if n in self.compiler.definitions]
        indexed = any(isinstance(part, Index) for tree in trees for part in walk(tree))
        alike = {labels for name in read if len(labels := self.layout.labels.get(name, ())) == size}
        return alike.pop() if len(alike) == 1 and not indexed else tuple(map(str, range(size)))

    @property
    def example(self) -> Floats:
        """Some theta within the limits. The likelihood need not exist there."""
        return self._example.copy()

    @cached_property
    def _example(self) -> Floats:
        return example_theta(self.lower, self.upper, self.start, self.layout)

    def label(self, name: str) -> str:
        """The axis label of a parameter, an element or a definition."""
        return label_slot(name)


def by_form(analysis: Callable[Concatenate[Model, More], Fact]) -> Callable[Concatenate[Model, More], Fact]:
    """Marks an analysis that reads no number of the data or the limits, so that a sweep makes it once."""

    @wraps(analysis)
    def remembered(model: Model, /, *more: More.args, **named: More.kwargs) -> Fact:
        if (key := (analysis, *more, *named.items())) not in model.facts:
            model.facts[key] = analysis(model, *more, **named)
        fact: Fact = model.facts[key]
        return fact

    return remembered


def once_per_model(analysis: Callable[[Model], Fact]) -> Callable[[Model], Fact]:
    """Marks an analysis whose result is kept for as long as its model is."""
    known: WeakKeyDictionary[Model, Fact] = WeakKeyDictionary()

    @wraps(analysis)
    def remembered(model: Model) -> Fact:
        if model not in known:
            known[model] = analysis(model)
        return known[model]

    return remembered


def with_idle_moved(model: Model, theta: Floats) -> Floats:
    """Theta with each idle element elsewhere, by unlike shares so that no two moves cancel."""
    lower, upper, idle = (each[: len(theta)] for each in (model.lower, model.upper, model.idle))
    above, below = upper - theta, theta - lower
    room = np.minimum(np.maximum(above, below), 1 + np.abs(theta))
    steps = np.where(above >= below, room, -room) / np.sqrt(2 + np.arange(len(theta)))
    steps = np.where(model.layout.integer[: len(theta)], np.sign(steps), steps)
    return np.where(idle, theta + steps, theta)


@np.errstate(all="ignore")
def idle_behind(model: Model, quantity: Quantity) -> str:
    """The name of an idle element that the quantity moves with, if there is one."""
    if not (idle := model.idle & model.elements_read(quantity.node)).any():
        return ""
    formulas, thetas = model.values_of([quantity]), (model.example, with_idle_moved(model, model.example))
    (here,), (there,) = (formulas.vector(np, theta, model.data) for theta in thetas)
    return model.layout.names[int(idle.argmax())] if abs(there - here) > 1e-12 * abs(here) else ""


def example_theta(lower: Floats, upper: Floats, start: Floats, layout: Layout) -> Floats:
    with np.errstate(invalid="ignore"):
        both, only_lower, only_upper = np.isfinite(upper - lower), np.isfinite(lower), np.isfinite(upper)
        middle = (lower + upper) / 2
        above, below = lower + np.maximum(1, abs(lower)), upper - np.maximum(1, abs(upper))
    theta = np.where(both, middle, np.where(only_lower, above, np.where(only_upper, below, 1.0)))
    theta = np.where(np.isnan(start), theta, start)
    return np.asarray(np.clip(np.where(layout.integer, np.floor(theta), theta), lower, upper))
