"""The entries of `data` to values, each after those that it reads."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from inference.errors import InvalidStudy
from inference.formula.observables import observables
from inference.formula.sizes import Size, Sizes
from inference.formula.tree import Call, Name, Node, names, reachable, unparse, walk
from inference.study.data.columns import DataTable, Mode, Selection
from inference.study.data.data import Data, FileRecord
from inference.study.data.entries import Entries, substituted
from inference.study.data.evaluator import Evaluator
from inference.study.data.files import open_histogram_file
from inference.study.data.footprint import measure
from inference.study.data.forms import Histogram, Matrix
from inference.study.data.hiding import Hiding
from inference.study.data.levels import codes_of, levels_in, numbers_of
from inference.study.data.rows import repeated, resized
from inference.study.data.shapes import bin_edges, kept_block, outside_note, with_centres
from inference.study.data.spellings import LabelUse, difference, similar_sets
from inference.study.fields import Slip, tree
from inference.study.formulas import ParsedFormulas, cycle_message, depth, how_read, topological_order
from inference.study.limits import MAX_DEFINITION_DEPTH, MAX_DERIVED_VALUES
from inference.study.source import Source
from inference.study.validation import Unavailable

MAX_FILTER_SIZE = 10_000
# Derived data up to this size (80 MB) are made without measuring the whole study anew.
FEW_VALUES = 10_000_000


class DataBuilder(Evaluator):
    def __init__(
        self,
        source: Source,
        formulas: ParsedFormulas,
        functions: Mapping[str, Callable[..., Any]],
        sizes_only: bool = False,
    ) -> None:
        self.source = source
        entries = Entries(source, formulas)
        entries.read()
        for name in sorted(formulas.wanted):
            with entries.reporting(name):
                entries.column(name)
        super().__init__(entries, functions)
        self.filters: dict[str, Node] = {}
        self.selections: dict[str, Selection] = {}
        self.files: dict[str, FileRecord] = {}
        self.notes: list[str] = []
        self.units: dict[str, str] = {}
        self.titles: dict[str, str] = {}
        self.places: dict[str, Callable[[int], str]] = {}
        self.written: dict[str, Callable[[], NDArray[np.str_]]] = {}
        self.levels: dict[str, tuple[str, ...]] = {}
        self.categories: dict[str, tuple[str, ...]] = {}
        self.derived_size = 0
        self.is_too_large = False
        self.numbers: dict[str, tuple[float, ...]] = {}
        codes: dict[str, NDArray[Any]] = {}
        reads = self.dependencies()
        self.hiding = Hiding(self, self.filters)
        if self.check_sizes() and not sizes_only:
            self.build(reads)
            codes = self.code_categories()
        if self.hiding.hidden:
            self.files, self.notes = self.hiding.finish(self.files, self.notes)
        aliases = {name: target for name, target in entries.spellings.items() if name != target}
        files = tuple(self.files[name] for name in source.section("data") if name in self.files)
        self.data = Data(
            *(self.values | codes, self.formulas, aliases, self.planned, self.filters),
            *(files, tuple(self.notes), self.units, self.places, self.written),
            titles=self.titles,
            levels=self.levels,
            categories=self.categories,
            numbers=self.numbers,
            hidden=frozenset(self.hiding.hidden),
        )

    def check_sizes(self, parameters: Mapping[str, int | None] | None = None) -> bool:
        """Whether all that can be foreseen by now is within the limits. If not, nothing more is made."""
        entries = self.entries
        if not self.is_too_large:
            try:
                self.footprint = measure(
                    entries, self.values, parameters or dict.fromkeys(self.source.section("parameters"))
                )
            except InvalidStudy as error:
                entries.problems += error.problems
                entries.failed.update(self.source.section("data").keys() - self.values.keys())
                self.is_too_large = entries.open_ended = True
        return not self.is_too_large

    def build(self, reads: Mapping[str, list[str]]) -> None:
        entries = self.entries
        order, cycles = topological_order(reads)
        for cycle in cycles:
            with entries.reporting(cycle[0]):
                entries.failed.update(cycle)
                raise Slip(
                    cycle_message(cycle),
                    "Give each a name of its own; a table's column is also `table.column`.",
                )
        entries.failed.update(reads.keys() - set(order))
        for name, array in entries.arrays.items():
            self.hiding.hide(name)
            if array.dtype.kind == "U":
                with entries.reporting(name):
                    self.check_list(name, array)
        for name in order:
            if name in entries.failed or name not in reads:
                continue
            with entries.reporting(name):
                if name in entries.tables:
                    self.table(entries.tables[name])
                elif name in entries.derived:
                    self.derive(name, entries.derived[name])
                else:
                    {"matrix": self.matrix, "histogram": self.histogram, "planned": self.plan}[
                        entries.later[name]
                    ](name)
                self.hiding.hide(name)

    def dependencies(self) -> dict[str, list[str]]:
        entries = self.entries
        nodes: dict[str, list[Node]] = {}
        for name, node in entries.derived.items():
            with entries.reporting(name):
                entries.derived[name] = entries.resolved(node)
                nodes[name] = [entries.derived[name]]
        for name, key in entries.later.items():
            with entries.reporting(name):
                nodes[name] = [entries.resolved(node) for node in entries.numbers_in(name)]
                if key == "matrix":
                    nodes[name] = [Name(str(self.source.raw["data"][name].get("rows")))]
        self.reading = how_read(node for group in nodes.values() for node in group)
        self.in_use = {*entries.spellings.values()}
        for name, table in entries.tables.items():
            with entries.reporting(name):
                if where := entries.where(table):
                    self.filters[name] = self.in_columns(where, name)
                nodes[name] = [self.filters[name]] if where else []
        reads = {
            name: [n.partition(".")[0] for node in group for n in names(node)]
            for name, group in nodes.items()
        }
        self.read = {n for read in reads.values() for n in read} | {t for t, _ in entries.columns.values()}
        return {
            name: [n for n in read if n != name or name not in entries.tables] for name, read in reads.items()
        }

    def in_columns(self, where: Node, table: str) -> Node:
        """A filter with the data derived from its own table spelt out, since they come after it."""
        derived = self.entries.derived
        for _ in range(50):
            own = [n for n in names(where) if n in derived]
            own = [n for n in own if any(r.startswith(f"{table}.") for r in reachable(Name(n), derived))]
            if not own:
                return where
            where = substituted(where, {name: derived[name] for name in own})
            is_large = next(islice(walk(where), MAX_FILTER_SIZE, None), None) is not None
            if is_large or depth(where, {}) > MAX_DEFINITION_DEPTH:
                break
        raise Slip(
            "Its `where` depends on derived data too deeply, or in a cycle.", "Write it with the columns."
        )

    @cached_property
    def series_labels(self) -> set[str]:
        """The columns that the `by=` of a lag names, directly or through other names for them."""
        entries, found = self.entries, set()
        for hypothesis in entries.formulas.hypotheses.values():
            trees = {
                **entries.derived,
                **{name: use.node for name, use in hypothesis.lines["define"].items()},
            }
            others = {name: node for name, node in trees.items() if isinstance(node, Name)}
            for name in entries.formulas.reading.as_labels | self.reading.as_labels:
                found |= {entries.spellings.get(each, each) for each in reachable(Name(name), others)}
        return found

    def table(self, table: DataTable) -> None:
        entries, where = self.entries, self.filters.get(table.name)
        headers = {spelt: header for spelt, (owner, header) in entries.columns.items() if owner == table.name}
        read = names(where) if where else []
        in_where = {headers[n]: entries.mode(n, how_read([where])) for n in read if n in headers and where}
        in_use: dict[str, Mode] = {}
        # A hidden column is never read, unless it holds events, which `where` may cut.
        hidden = [spelt for spelt in headers if spelt in self.hiding.asked - self.hiding.events]
        chosen_by = {*in_where, *map(table.required, filter(None, (*table.form.only, table.form.repeat)))}
        for spelt in (spelt for spelt in hidden if headers.pop(spelt) in chosen_by):
            raise Slip(f"Its rows are chosen by `{spelt}`, which is blind.", "Choose them by other columns.")
        for spelt in sorted(self.in_use & headers.keys()):
            in_use[headers[spelt]] = entries.mode(spelt, entries.formulas.reading, self.reading)
            if spelt in self.series_labels and table.merges_labels(headers[spelt]):
                if in_use[headers[spelt]] == "numbers":
                    raise Slip(
                        f"`{spelt}` is read as numbers, so `by=` would merge labels such as 1.1 and 1.10.",
                        "Give the labels a column of their own, or spell equal ones alike.",
                    )
                in_use[headers[spelt]] = "text"

        for name in table.form.only:
            in_use.setdefault(table.required(name), "text")
        if table.form.repeat:
            in_use[table.required(table.form.repeat)] = "numbers"

        def holds(columns: Mapping[str, NDArray[Any]]) -> Any:
            assert where is not None
            return self.evaluate(where, {spelt: columns[h] for spelt, h in headers.items() if h in columns})

        may_be_empty = entries.may_be_empty
        choices = repr(
            (
                where,
                table.form.missing,
                in_use,
                in_where,
                may_be_empty,
                table.form.similar_labels,
                sorted(table.quoted),
            )
        )
        inputs = (table.opened, choices, self.functions, *(self.values.get(name) for name in read))
        for spelt in (name for name in read if name in headers and in_where[headers[name]] != "numbers"):
            if where and (in_where[headers[spelt]] == "text" or not table.table.is_numeric(headers[spelt])):
                table.check_similar(
                    headers[spelt], range(table.table.rows), partial(LabelUse.of, [spelt], [where])
                )
        selection = self.source.reuse(
            ("rows", table.name), inputs, lambda: table.select(in_use, in_where, holds, may_be_empty)
        )
        if marks := self.missing_marks(table, selection, headers):
            given = (selection, repr((marks, table.form.missing_labels)))
            labelled = partial(table.labelled, selection, marks)
            selection = self.source.reuse(("labelled", table.name), given, labelled)
        every, selection = selection, table.narrowed(selection, table.name in self.hiding.event_tables)
        for spelt in sorted(self.in_use & headers.keys()):
            if self.is_indexed(spelt) or selection.values[headers[spelt]].dtype.kind == "U":
                table.check_similar(headers[spelt], selection.kept, partial(self.label_use, spelt))
        self.files[table.name] = table.record(selection)
        self.read_levels(table, every, {spelt: h for spelt, h in headers.items() if spelt in self.in_use})
        selection = self.selections[table.name] = self.multiplied(table, selection, headers)
        for spelt in hidden:
            self.hiding.hide_column(spelt, len(selection.kept))
        for spelt, header in headers.items():
            if header in selection.values:
                self.values[spelt] = selection.values[header]
                self.values[spelt].flags.writeable = False
                self.places[spelt] = partial(table.place, selection)
                self.written[spelt] = partial(table.labels_at, selection, header)
                if unit := table.table.unit(header):
                    self.units[spelt] = unit
                self.hiding.hide(spelt)

    def missing_marks(
        self, table: DataTable, selection: Selection, headers: Mapping[str, str]
    ) -> dict[str, list[str]]:
        """For each text column, the labels such as `NA` that the study does not name as real ones."""
        marks: dict[str, list[str]] = {}
        chosen = set(map(table.required, table.form.only))
        for spelt, header in headers.items() if table.form.missing_labels != "keep" else ():
            # R would leave such rows out of a regression. Elsewhere labels stay as they are written.
            is_modelled = self.names_of(spelt) & self.entries.formulas.in_terms or self.lines_of(spelt)
            if not (is_modelled or table.form.missing_labels) or header in chosen:
                continue
            is_text = header in selection.values and selection.values[header].dtype.kind == "U"
            if is_text and (doubtful := table.doubtful(header)):
                formulas = [*self.formulas_outside_filters(), *self.filters.values()]
                named = LabelUse.of(self.names_of(spelt), formulas).sought
                named.update(*(own for n, own in table.form.levels.items() if table.header(n) == header))
                marks[header] = [label for label in doubtful if label not in named]
        return marks

    def read_levels(self, table: DataTable, selection: Selection, headers: Mapping[str, str]) -> None:
        """From the rows before `only`, so that the groups of a sweep number their categories alike."""
        declared = {table.required(name): name for name in table.form.levels}
        for spelt, header in headers.items():
            if header in declared:
                step, inputs = ("levels", spelt), (selection, repr(table.form.levels))
                self.levels[spelt] = self.source.reuse(
                    step, inputs, partial(table.levels, declared[header], selection)
                )
            elif "categorical" in self.lines_of(spelt) and selection.values[header].dtype.kind == "U":
                find = partial(levels_in, selection.values[header])
                self.categories[spelt] = self.source.reuse(("categories", spelt), (selection,), find)

    def multiplied(self, table: DataTable, selection: Selection, headers: Mapping[str, str]) -> Selection:
        if table.form.repeat:
            counts = table.required(table.form.repeat)
            repeat = partial(repeated, table, selection, counts)
            selection = self.source.reuse(("repeat", table.name), (selection, counts), repeat)
        if self.source.resize is None or self.source.resize[0] != table.name:
            return selection
        _, unit, count = self.source.resize
        entries = self.entries

        def behind(written: Iterable[str]) -> set[str]:
            """The headers of the columns that those names are, or are derived from."""
            nodes = (Name(entries.spellings.get(name, name)) for name in written)
            return {headers[n] for node in nodes for n in reachable(node, entries.derived) if n in headers}

        groups = behind(entries.formulas.grouping)
        observed = behind(name for key in self.source.section("model") for name in observables(key))
        selection = resized(table, selection, count, unit and headers[unit], groups, observed)
        # The copies of groups are not among any `levels`.
        self.levels = {n: own for n, own in self.levels.items() if headers.get(n) not in selection.relabelled}
        return selection

    def lines_of(self, spelt: str) -> set[str]:
        """Those of its distributions that are of categories."""
        spellings = self.entries.spellings
        return {
            line for name, line in self.entries.formulas.categorical if spellings.get(name, name) == spelt
        }

    def code_categories(self) -> dict[str, NDArray[Any]]:
        """The positions of observed labels, which are what their distributions count."""
        spellings, codes = self.entries.spellings, {}
        for name, line in self.entries.formulas.categorical:
            if (values := self.values.get(spelt := spellings.get(name, name))) is None:
                continue
            if spelt in self.levels:
                self.categories[spelt] = self.levels[spelt]
            elif line == "categorical" and values.dtype.kind == "U":
                self.categories.setdefault(spelt, levels_in(values))
        for spelt, levels in self.categories.items():
            labels = self.written.setdefault(spelt, partial(np.asarray, self.values[spelt]))()
            codes[spelt] = codes_of(labels, levels).astype(float)
            codes[spelt].flags.writeable = False
            if self.values[spelt].dtype.kind == "f":
                self.numbers[spelt] = numbers_of(levels, codes[spelt], self.values[spelt])
        return codes

    def check_list(self, name: str, labels: NDArray[np.str_]) -> None:
        """Stops at labels in use that may be one label or several, as in a table."""
        cells = labels.ravel()
        sets = self.source.reuse(
            ("similar in list", name), (labels,), lambda: similar_sets(dict.fromkeys(cells.tolist()))
        )
        if not sets or name not in {*self.read, *self.entries.formulas.wanted}:
            return
        if found := list(self.label_use(name).ambiguous(sets, cells)):
            table = f"{name}: {{table: {{{name}: […]}}, similar_labels: keep}}"
            raise Slip(difference(name, found), f"Spell them alike, or if they do differ write `{table}`.")

    def is_indexed(self, spelt: str) -> bool:
        return any(self.entries.spellings.get(name, name) == spelt for name in self.entries.formulas.indexed)

    def names_of(self, spelt: str) -> set[str]:
        return {spelt, *(name for name, target in self.entries.spellings.items() if target == spelt)}

    def formulas_outside_filters(self) -> list[Node]:
        return [*(use.node for use in self.entries.formulas.uses), *self.entries.derived.values()]

    def label_use(self, spelt: str) -> LabelUse:
        entries, asked, formulas = self.entries, self.names_of(spelt), self.formulas_outside_filters()
        formulas += self.filters.values() if spelt in entries.arrays else ()
        every = self.is_indexed(spelt) or asked & entries.formulas.in_terms or self.lines_of(spelt)
        return LabelUse(every=True) if every else LabelUse.of(asked, formulas)

    def derive(self, name: str, node: Node) -> None:
        node = self.formulas[name] = self.counted(node)
        read = names(node)
        if any(self.awaits(other) for other in read):
            self.require(other for other in read if not self.awaits(other))
            return
        inputs = (repr(node), self.functions, *(self.values.get(other) for other in read))
        value = self.source.reuse(("derived", name), inputs, partial(self.made, name, node))
        value.flags.writeable = False
        origins = [
            other for other in read if other in self.places and self.values[other].shape == value.shape
        ]
        if origins:
            self.places[name] = self.places[origins[0]]
        if isinstance(node, Name) and node.name in self.written:
            self.written[name] = self.written[node.name]
        if value.dtype.kind == "f" and (undefined := np.isnan(value)).any():
            row = int(np.argwhere(np.atleast_1d(undefined))[0][0])
            place = f" at {self.places[name](row) if origins else f'row {row + 1}'}" if value.ndim else ""
            raise Slip(
                f"`{unparse(node)[:120]}` has no value{place}.", "Check for 0 / 0, or a root or log below 0."
            )
        if not (value.size or self.entries.may_be_empty):
            raise Slip("It holds no values.", "Check the sizes in its formula.")
        self.derived_size += value.size
        if self.derived_size > MAX_DERIVED_VALUES:
            raise Slip(
                f"Derived data hold over {MAX_DERIVED_VALUES:,} values.", "Check the sizes in its formula."
            )
        self.values[name] = value

    def made(self, name: str, node: Node) -> NDArray[Any]:
        # A size that waited for a cut, or for other values, may put the rest past a limit.
        size = Sizes(self.values).of(node)
        is_foreseen = size.shape == self.footprint.sizes.get(name, Size()).shape
        if self.derived_size + size.peak > FEW_VALUES and not is_foreseen and not self.check_sizes():
            raise Unavailable("")
        return np.asarray(self.evaluate(node)).view()

    def histogram(self, name: str) -> None:
        form: Histogram = self.entries.form(name, "histogram", self.constant)
        if form.file is not None:
            self.stored_histogram(name, form, form.file)
            return
        inputs = (repr((form.bins, form.range)),)
        edges, centres = self.source.reuse(("edges", name), inputs, lambda: bin_edges(form))
        self.values[f"{name}.edges"], self.values[f"{name}.centres"] = edges, centres
        counted = self.entries.resolved(tree(form.histogram))
        arguments = (counted, Name(f"{name}.edges"))
        if form.weights is None:
            self.derive(name, Call("histogram", arguments))
        else:
            weights = self.entries.resolved(tree(form.weights))
            self.derive(name, Call("histogram", (*arguments, weights)))
            squares = Call("histogram", (*arguments, Call("*", (weights, weights))))
            self.derive(f"{name}.errors", Call("sqrt", (squares,)))
        if name in self.values and name not in self.hiding.asked and not self.hiding.tells_of_events(counted):
            self.notes += self.source.reuse(
                ("outside", name),
                (self.values[name],),
                lambda: outside_note(name, form, self.evaluate(counted), edges),
            )

    def stored_histogram(self, name: str, form: Histogram, file: str) -> None:
        for key in ("bins", "range", "weights"):
            if getattr(form, key) is not None:
                raise Slip(f"`{key}` has no effect on a histogram from a file.", f"Remove `{key}`.")
        opened = open_histogram_file(self.source, name, file)
        try:
            stored = opened.content.histogram(form.histogram)
        except InvalidStudy as error:
            raise Slip(f"`{file}`: {error.problems[0].cause}", error.problems[0].remedy) from None
        edges, centres = self.source.reuse(("edges", name), (stored,), lambda: with_centres(stored.edges))
        self.values[name], self.values[f"{name}.errors"] = stored.counts, stored.errors
        self.values[f"{name}.edges"], self.values[f"{name}.centres"] = edges, centres
        self.files[name] = FileRecord(name, file, opened.sha256, f"the ROOT histogram `{form.histogram}`")
        if stored.title:
            self.titles[f"{name}.centres"] = stored.title
        if stored.underflow or stored.overflow:
            flows = f"underflow, {stored.underflow:.4g}, and its overflow, {stored.overflow:.4g}"
            self.notes.append(f"`{name}` leaves out its {flows}.")

    def matrix(self, name: str) -> None:
        form: Matrix = self.entries.form(name, "matrix")
        opened = self.entries.matrices[name]
        value = whole = opened.content.values
        if form.rows is not None:
            if form.rows in self.entries.failed:
                raise Unavailable("")
            selection = self.selections.get(form.rows)
            block = partial(kept_block, whole, form.rows, self.entries.tables, selection)
            value = self.source.reuse(("block", name), (opened, selection), block)
        value.flags.writeable = False
        self.values[name] = value
        dropped = {f"`rows: {form.rows}`": len(whole) - len(value)} if len(value) < len(whole) else {}
        how = f"a matrix of {whole.shape[0]:,} by {whole.shape[1]:,}"
        self.files[name] = FileRecord(name, form.matrix, opened.sha256, how, len(whole), len(value), dropped)

    def plan(self, name: str) -> None:
        has_size = isinstance(self.source.raw["data"][name], dict)
        self.planned[name] = self.entries.form(name, "planned", self.constant).planned if has_size else None
        self.entries.counts[name] = self.planned[name]
