"""The memory that a study's data and formulas will take, held to its limits before any is taken."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from inference.errors import FormulaError, InvalidStudy
from inference.formula.sizes import Size, Sizes
from inference.formula.tree import Name, Node
from inference.study.data.entries import Entries
from inference.study.document import KeyPath
from inference.study.formulas import ParsedHypothesis
from inference.study.limits import HELD_PER_VALUE_READ, MAX_DERIVED_VALUES, MAX_HELD_VALUES
from inference.study.source import dotted, mapping
from inference.tables.refusals import MAX_CELLS

_REMEDY = "Check the sizes, or use fewer or smaller arrays."


@dataclass
class Footprint:
    """Counted in numbers."""

    read: int = 0
    held: float = 0
    # The shape foreseen for each entry of `data`.
    sizes: dict[str, Size] = field(default_factory=dict)
    # Whether it depends on the values of the data, and not on their shapes alone.
    read_values: bool = False


def measure(entries: Entries, values: Mapping[str, Any], parameters: Mapping[str, int | None]) -> Footprint:
    """From the data that have `values` so far, and parameters' sizes. Raises InvalidStudy at a limit."""
    known = dict(_declared(entries, values))
    known |= {name: Size((size,) if size else (), varies=True) for name, size in parameters.items()}
    shapes = repr(([(name, v.shape, v.itemsize) for name, v in values.items()], known, entries.derived))
    opened = (*(table.opened for table in entries.tables.values()), *entries.matrices.values())
    step, inputs = ("footprint", len(values), any(parameters.values())), (entries.formulas, shapes, *opened)

    def work() -> Footprint:
        return _Tally(entries, values, known).total()

    earlier = entries.source.memo.get(key := entries.source.memo_key(step))
    found = entries.source.reuse(step, inputs, work)
    return work() if found.read_values and entries.source.memo[key] is earlier else found


def _declared(entries: Entries, values: Mapping[str, Any]) -> Iterator[tuple[str, Size]]:
    """The sizes that need no formula. How many rows a cut keeps is known only once it is made."""
    for spelt, (name, _) in entries.columns.items():
        form = entries.tables[name].form
        is_once = form.repeat is None and entries.source.resize is None
        if (
            spelt not in values
            and form.where is None
            and not form.only
            and form.missing == "error"
            and is_once
        ):
            yield spelt, Size((entries.tables[name].table.rows,))
    for name, key in entries.later.items():
        keys = mapping(entries.source.raw["data"][name])
        if name in entries.matrices and "rows" not in keys:
            table = entries.matrices[name].content.table
            if table.matrix is not None and len(table.fields) > 1:
                yield name, Size((table.rows, len(table.fields)))
        with suppress(TypeError, ValueError, OverflowError):
            count = entries.counts.get(name) or int(float(keys.get("bins" if key == "histogram" else key, 0)))
            if key != "matrix" and 0 < count <= MAX_DERIVED_VALUES:
                yield name, Size((count,), own=count)
                if key == "histogram":
                    yield f"{name}.edges", Size((count + 1,), own=count + 1)
                    yield f"{name}.centres", Size((count,), own=count)


@dataclass
class _Tally:
    entries: Entries
    values: Mapping[str, Any]
    known: dict[str, Size]
    found: Footprint = field(default_factory=Footprint)
    peak: float = 0

    def total(self) -> Footprint:
        entries, found = self.entries, self.found
        self.files()
        aliases = {name: Name(target) for name, target in entries.spellings.items() if name != target}
        data = Sizes(self.values, {**aliases, **entries.derived}, dict(self.known))
        derived = 0.0
        for name, size in self.known.items():
            self.add(("data", name.partition(".")[0]), size)
        for name, node in entries.derived.items():
            size = found.sizes[name] = self.measured(data, ("data", name), node, name)
            if (derived := derived + size.own) > MAX_DERIVED_VALUES:
                raise self.refusal(("data", name), f"Derived data hold over {MAX_DERIVED_VALUES:,} values.")
        found.read_values = data.read_values
        seen: set[KeyPath] = set()
        for hypothesis in entries.formulas.hypotheses.values():
            self.add_hypothesis(hypothesis, data, seen)
        return found

    def files(self) -> None:
        entries = self.entries
        columns = [(name, entries.tables[name].opened, header) for name, header in entries.columns.values()]
        parts = [(name, (id(opened), h), opened.content.size([h])) for name, opened, h in columns]
        parts += [(name, (id(opened), ""), opened.content.size) for name, opened in entries.matrices.items()]
        seen, copied = set(), 0
        for name, identity, size in parts:
            # Entries that read the same file share its values, until they cut them.
            self.found.read, copied = self.found.read + size * (identity not in seen), copied + size
            seen.add(identity)
            if self.found.read > MAX_CELLS or copied > 2 * MAX_CELLS:
                cause = f"The columns and matrices in use hold more than the limit of {MAX_CELLS:,} values."
                raise self.refusal(("data", name), cause, "Use fewer rows, or bin the data first.")

    def add_hypothesis(self, hypothesis: ParsedHypothesis, data: Sizes, seen: set[KeyPath]) -> None:
        """Adds the formulas of a hypothesis that the others do not share."""
        lines = hypothesis.lines["define"]
        definitions = {**data.definitions, **{name: use.node for name, use in lines.items()}}
        sizes = Sizes(self.values, definitions, {n: s for n, s in data.known.items() if n not in lines})
        for use in (*lines.values(), *hypothesis.roots):
            if use.path not in seen:
                seen.add(use.path)
                self.measured(sizes, use.path, use.node, str(use.path[-1]) if use.role == "define" else "")
        self.found.read_values |= sizes.read_values

    def measured(self, sizes: Sizes, path: KeyPath, node: Node, name: str) -> Size:
        try:
            size = sizes.of(node)
        except FormulaError as error:
            raise self.refusal(path, error.cause, error.remedy) from None
        except RecursionError:
            size = Size()  # It is measured once those that it reads have values.
        if name:
            sizes.known[name] = size
        self.add(path, size)
        return size

    def add(self, path: KeyPath, size: Size) -> None:
        self.found.held += size.own + size.constants
        self.peak = max(self.peak, size.peak - size.own - size.constants)
        if self.found.held + self.peak > (limit := MAX_HELD_VALUES + HELD_PER_VALUE_READ * self.found.read):
            raise self.refusal(path, f"Formulas would hold more than the limit of {limit:,} values at once.")

    def refusal(self, path: KeyPath, cause: str, remedy: str = _REMEDY) -> InvalidStudy:
        return InvalidStudy(self.entries.source.problem(path, f"`{dotted(path)}`: {cause}", remedy))
