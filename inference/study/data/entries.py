"""The entries of `data` as they are written, and the columns that the study's names stand for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from inference.errors import FormulaError, InvalidStudy, Problem, closest, nearest
from inference.formula.tree import Lambda, Name, Node, Text, map_children, names, walk
from inference.study.data.columns import DataTable, Mode, is_name, open_table
from inference.study.data.files import Opened, open_matrix_file
from inference.study.data.forms import FORMS, FileTable, InlineTable
from inference.study.data.inline import inline
from inference.study.fields import Slip, tree
from inference.study.formulas import ParsedFormulas, Reading, how_read, texts, trees
from inference.study.limits import MAX_PROBLEMS
from inference.study.source import Source, mapping
from inference.study.validation import Unavailable, key_remedy, validate
from inference.tables.refusals import MAX_CELLS

if TYPE_CHECKING:
    from inference.tables.read import MatrixFile

CONSTANTS = ("pi", "inf")
FILE_KEYS = ("matrix", "file")


@dataclass
class Entries:
    source: Source
    formulas: ParsedFormulas
    tables: dict[str, DataTable] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    derived: dict[str, Node] = field(default_factory=dict)
    # Matrices, histograms and planned data, by the key that marks their form. These may read other data.
    later: dict[str, str] = field(default_factory=dict)
    matrices: "dict[str, Opened[MatrixFile]]" = field(default_factory=dict)
    # The rows of planned data, once they are known.
    counts: dict[str, int | None] = field(default_factory=dict)
    # From each spelling of a column to its one name, and from that to its table and header.
    spellings: dict[str, str] = field(default_factory=dict)
    columns: dict[str, tuple[str, str]] = field(default_factory=dict)
    # Names that two tables have a column for.
    ambiguous: dict[str, list[str]] = field(default_factory=dict)
    failed: set[str] = field(default_factory=set)
    # Whether a table could not be read, so that any name might have been one of its columns.
    open_ended: bool = False
    problems: list[Problem] = field(default_factory=list)

    @contextmanager
    def reporting(self, name: str) -> Iterator[None]:
        """Records what goes wrong with an entry, and carries on to the next."""
        try:
            yield
        except MemoryError:
            self.failed.add(name)
            cause = f"`data.{name}` does not fit in memory."
            self.problems.append(self.source.problem(("data", name), cause, "Use less data, or more memory."))
        except (Slip, FormulaError, InvalidStudy) as error:
            self.failed.add(name)
            if isinstance(error, InvalidStudy):
                self.problems += error.problems
            elif not isinstance(error, Unavailable):
                self.problems.append(
                    self.source.problem(("data", name), f"`data.{name}`: {error.cause}", error.remedy)
                )

    def form(self, name: str, key: str, constants: Any = None) -> Any:
        result = validate(FORMS[key], self.source.raw["data"][name], ("data", name), self.source, constants)
        if result.problems or not result.whole:
            raise InvalidStudy(*result.problems)
        return result.value

    def read(self) -> None:
        written = self.source.section("data")
        for name, value in written.items():
            if isinstance(value, dict):
                with self.reporting(name):
                    self.read_mapping(name, value)
        self.open_ended = any(
            written[name].keys().isdisjoint(("matrix", "histogram")) for name in self.failed
        )
        own = how_read(trees(value for value in written.values() if isinstance(value, str)))
        labels = self.formulas.indexed | self.formulas.reading.as_text | own.as_text
        for name, value in written.items():
            if isinstance(value, str) and value == "planned":
                self.later[name] = "planned"
            elif not isinstance(value, dict):
                with self.reporting(name):
                    self.read_inline(name, value, name in labels)

    def read_mapping(self, name: str, keys: Mapping[str, Any]) -> None:
        key = next((key for key in FORMS if key in keys), None)
        if key is None:
            remedy = key_remedy(next(iter(keys), ""), "", FORMS)
            raise Slip(f"It has none of the keys {', '.join(f'`{key}`' for key in FORMS)}.", remedy)
        if key in ("file", "table"):
            form: FileTable | InlineTable = self.form(name, key)
            quoted = self.quoted() if form.similar_labels == "merge" else frozenset()
            self.tables[name] = open_table(self.source, name, form, quoted, self.may_be_empty)
        else:
            # Past the limit the study is refused, and the rest need not be opened.
            if key == "matrix" and sum(m.content.size for m in set(self.matrices.values())) <= MAX_CELLS:
                self.matrices[name] = open_matrix_file(self.source, name, self.form(name, key))
            self.later[name] = key

    @property
    def may_be_empty(self) -> bool:
        """A list of events may have none, and to refuse a blind one for that would give it away."""
        return self.formulas.has_events or bool(self.source.section("blind"))

    def quoted(self) -> frozenset[str]:
        written = (mapping(value).get("where", value) for value in self.source.section("data").values())
        nodes = [
            *trees(text for text in written if isinstance(text, str)),
            *(u.node for u in self.formulas.uses),
        ]
        return frozenset(part.value for node in nodes for part in walk(node) if isinstance(part, Text))

    def read_inline(self, name: str, value: Any, is_text: bool) -> None:
        def is_data(other: str) -> bool:
            is_entry = other.partition(".")[0] in self.source.section("data")
            return other != name and (is_entry or other in CONSTANTS or self.column(other) != other)

        if isinstance(value, list | np.ndarray) and not len(value) and self.may_be_empty:
            self.arrays[name] = np.zeros(0, str if is_text else float)
            return
        inputs = (value, is_text, self.layout, *(table.opened for table in self.tables.values()))
        result = self.source.reuse(("inline", name), inputs, lambda: inline(value, is_text, is_data))
        if isinstance(result, np.ndarray):
            self.arrays[name] = result
        else:
            self.derived[name] = result

    @cached_property
    def layout(self) -> frozenset[str]:
        """The names under `data`, as the same object while they stay the same: that is quick to compare."""
        found = frozenset(self.source.section("data"))
        return self.source.reuse("names", (found,), lambda: found)

    def is_taken(self, name: str) -> bool:
        definitions = (hypothesis.lines["define"] for hypothesis in self.formulas.hypotheses.values())
        sections = (self.source.section("parameters"), *definitions, CONSTANTS)
        return self.is_entry(name) or any(name in section for section in sections)

    def is_entry(self, name: str) -> bool:
        """A table has no value of its own, so a column may share its name."""
        return name in self.source.section("data") and name not in self.tables

    def column(self, name: str, own: str = "") -> str:
        """The one name of the column that a name stands for, or else the name itself.

        In the `where` of the table `own`, that table's columns come before all but other data.
        """
        prefix, dot, rest = name.partition(".")
        if prefix in self.tables and dot and self.tables[prefix].header(rest):
            asked, tables = rest, [self.tables[prefix]]
        elif dot and (prefix in self.later or prefix in self.source.section("parameters")):
            # Parts such as `n.edges` come first, unless a header is spelt just so.
            asked, tables = name, [t for t in self.tables.values() if name in t.table.headers]
            tables = [] if self.later.get(prefix) == "histogram" else tables
        elif own and not self.is_entry(name) and name not in CONSTANTS and self.tables[own].header(name):
            asked, tables = name, [self.tables[own]]
        else:
            asked, tables = name, [] if self.is_taken(name) else list(self.tables.values())
        found = [(table, header) for table in tables if (header := table.header(asked)) is not None]
        if len(found) > 1:
            found = [pair for pair in found if pair[1] == asked or asked in pair[0].form.columns] or found
        if len(found) > 1:
            self.ambiguous[name] = [f"{table.name}.{asked}" for table, _ in found]
        if len(found) != 1:
            return name
        table, header = found[0]
        earlier = (spelt for spelt, column in self.columns.items() if column == (table.name, header))
        spelt = next(earlier, None) or table.spelling(header, asked)
        self.columns[spelt] = table.name, header
        if not own:
            self.spellings[name] = spelt
        return spelt

    def resolved(self, node: Node, own: str = "") -> Node:
        return substituted(node, {name: Name(self.column(name, own)) for name in names(node)})

    def numbers_in(self, name: str) -> list[Node]:
        """The formulas in a histogram or in planned data."""
        value = self.source.raw["data"][name]
        return trees(texts(value)) if isinstance(value, dict) and value.keys().isdisjoint(FILE_KEYS) else []

    def where(self, table: DataTable) -> Node | None:
        return None if table.form.where is None else self.resolved(tree(table.form.where), table.name)

    def mode(self, spelt: str, *readings: Reading) -> Mode:
        asked = {spelt, *(name for name, target in self.spellings.items() if target == spelt)}
        table, header = self.columns[spelt]
        has_levels = header in map(self.tables[table].header, self.tables[table].form.levels)
        if has_levels and any(name in asked for name, _ in self.formulas.categorical):
            return "labels"
        if any(asked & reading.as_numbers for reading in readings):
            return "numbers"
        if any(asked & reading.as_text for reading in readings):
            return "text"
        return "labels" if has_levels or asked & self.formulas.indexed else "either"

    def candidates(self) -> list[str]:
        """The names that a misspelt one may have meant."""
        found = [
            name for name in (self.source.written or self.source).section("data") if name not in self.tables
        ]
        found += [
            f"{n}.{part}"
            for n, key in self.later.items()
            if key == "histogram"
            for part in ("edges", "centres", "errors")
            if part != "errors" or {"file", "weights"} & self.source.raw["data"][n].keys()
        ]
        for table in self.tables.values():
            columns = [name for name in (*table.form.columns, *table.table.headers) if is_name(name)]
            found += [*columns, *(f"{table.name}.{name}" for name in columns)]
        return found

    def alternatives(self, name: str, others: tuple[str, ...]) -> list[str]:
        """Of `others` and the candidates, those that are written like this name: with its table or not."""
        known = [*others, *self.candidates()]
        return known if "." in name else [n for n in known if n.partition(".")[0] not in self.tables]

    def unknown(self, name: str, others: tuple[str, ...] = ()) -> Slip:
        """Why a name is not data."""
        if name in self.ambiguous:
            choices = " or ".join(f"`{choice}`" for choice in self.ambiguous[name])
            return Slip(f"Several tables have a column `{name}`.", f"Write {choices}.")
        if name in self.tables:
            columns = [c for c in self.candidates() if c.startswith(f"{name}.")]
            return Slip(
                f"`{name}` is a table, not a value.", f"Name one of its columns. {nearest('', columns)}"
            )
        if self.open_ended or len(self.problems) > MAX_PROBLEMS or name.partition(".")[0] in self.failed:
            return Unavailable("")
        if name.endswith(".errors") and self.later.get(owner := name.removesuffix(".errors")) == "histogram":
            return Slip(f"`{owner}` has no weights, and so no `.errors`.", "Add `weights: 1` to it.")
        known, column = self.alternatives(name, others), name.rpartition(".")[2]
        remedy, tables = nearest(name, known), [table.table for table in self.tables.values()]
        if closest(name, known) is None:
            if doubtful := [table for table in tables if table.header_doubts()]:
                remedy = doubtful[-1].hint(column)
            if awkward := [header for table in tables for header in table.headers if not is_name(header)]:
                header = closest(name, awkward) or min(awkward)
                key = f'columns: {{{column}: "{header}"}}'
                remedy += f" To use a header such as `{header}`, add `{key}` to its table."
        return Slip(
            f"`{name}` is not defined.", remedy.strip() or "Add it under `data`, `parameters` or `define`."
        )


def substituted(node: Node, replacements: Mapping[str, Node]) -> Node:
    if isinstance(node, Name):
        return replacements.get(node.name, node)
    if isinstance(node, Lambda):
        replacements = {name: value for name, value in replacements.items() if name != node.variable}
    return map_children(node, lambda child: substituted(child, replacements))
