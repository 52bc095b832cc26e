"""Data that `blind` hides. They keep only their shape and count as planned, as does all that reads them."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.errors import FormulaError
from inference.formula.observables import observables
from inference.formula.tree import Call, Name, Node, Number, Text, called, names, reachable, walk
from inference.study.data.columns import DataTable
from inference.study.data.data import FileRecord
from inference.study.data.evaluator import Evaluator
from inference.study.data.files import full_path
from inference.study.data.leaks import Column, Columns, Probe, is_flag, weight_of
from inference.study.fields import Slip
from inference.study.formulas import texts, trees
from inference.study.source import Source, mapping

BIN_PARTS = (".edges", ".centres")
PARTS_OF_FILES = ("sheet", "hdu", "group", "tree")


def owner(name: str) -> str:
    """The entry of `data` to which a column or a part belongs."""
    return name.partition(".")[0]


def spellings(source: Source, name: str) -> list[str]:
    """The data that a name under `blind.observed` may stand for: a channel stands for its counts."""
    observed = mapping(source.section("channels").get(name)).get("observed")
    nodes = trees([observed]) if isinstance(observed, str) and observed != "planned" else []
    return [name, f"{name}.observed", *(node.name for node in nodes if isinstance(node, Name))]


def hidden_names(source: Source) -> list[str]:
    return [
        each for name in texts(source.section("blind").get("observed")) for each in spellings(source, name)
    ]


def hidden_events(source: Source) -> set[str]:
    """The hidden names that have a value for each event of a hidden `extended` line."""
    if not (hidden := hidden_names(source)):
        return set()
    definitions = {
        name: node for name, text in source.section("define").items() for node in trees([str(text)])
    }
    lines = [
        (observables(key), node)
        for key, text in source.section("model").items()
        for node in trees([str(text)])
    ]

    def plain(names: Iterable[str]) -> set[str]:
        return {name.rpartition(".")[2] for name in names}

    found: set[str] = set()
    for own, node in lines * 2:
        read = reachable(node, definitions)
        is_extended = any(
            "extended" in called(tree) for tree in (node, *filter(None, map(definitions.get, read)))
        )
        if (is_extended and plain(own[:1]) & plain(hidden)) or plain(read) & found:
            found |= plain(own)
    return {name for name in hidden if plain([name]) & found}


def withheld(record: FileRecord) -> FileRecord:
    """A file's digest, and even its number of rows, may tell of the hidden values in it."""
    return FileRecord(record.name, record.path, "", "blind, so nothing about it is recorded")


@dataclass
class Hiding:
    built: Evaluator
    # The `where` of each table that has one.
    filters: Mapping[str, Node]

    def __post_init__(self) -> None:
        entries = self.entries = self.built.entries
        self.asked = {entries.spellings.get(name, name) for name in hidden_names(entries.source)}
        self.events = {entries.spellings.get(name, name) for name in hidden_events(entries.source)}
        self.hidden: set[str] = set()
        # The data from files that hidden ones are computed from, such as the events of a histogram.
        self.sources: set[str] = set()

    @cached_property
    def public(self) -> set[str]:
        """What the model itself reads."""
        return {self.entries.spellings.get(name, name) for name in self.entries.formulas.wanted}

    @cached_property
    def definitions(self) -> dict[str, Node]:
        """Of derived data and histograms, before any is built."""
        entries, found = self.entries, dict(self.entries.derived)
        for name in (name for name, key in entries.later.items() if key == "histogram"):
            keys = mapping(entries.source.section("data")[name])
            nodes = trees(str(keys[key]) for key in ("histogram", "weights") if keys.get(key) is not None)
            if nodes and "file" not in keys:
                values, *weights = map(entries.resolved, nodes)
                found[name] = Call("histogram", (values, Name(f"{name}.edges"), *weights))
        return found

    @cached_property
    def event_tables(self) -> set[str]:
        """The tables of each file whose rows are hidden events, so that even their number is a secret."""
        if not self.asked:
            return set()
        definitions, tables = self.definitions, self.entries.tables
        read = {name for hidden in self.asked for name in reachable(Name(hidden), definitions)}
        counts = [*map(Name, self.events)] + [
            node
            for name in read & definitions.keys()
            for node in walk(definitions[name])
            if (weight := weight_of(node)) is not None and is_flag(weight, definitions)
        ]
        own = {owner(name) for node in counts for name in reachable(node, definitions)} & tables.keys()
        return {name for name in tables if self.file_of(name) in map(self.file_of, own)}

    def file_of(self, table: str) -> str:
        """The first of the tables that read the same rows of the same file."""

        def is_same(other: DataTable) -> bool:
            parts = ((getattr(one.form, key, None) for one in (own, other)) for key in PARTS_OF_FILES)
            is_alike = bool(own.opened.sha256) and own.opened.sha256 == other.opened.sha256
            return other is own or (is_alike and all(len(set(pair) - {None}) < 2 for pair in parts))

        own = self.entries.tables[table]
        return next(name for name, other in self.entries.tables.items() if is_same(other))

    def tells_of_events(self, node: Node) -> bool:
        return bool(self.event_tables) and not self.event_tables.isdisjoint(
            map(owner, reachable(node, self.definitions))
        )

    def hide_column(self, name: str, rows: int) -> None:
        self.built.planned[name] = rows
        self.hidden.add(name)

    def hide(self, name: str) -> None:
        """Takes an entry's values away, if they are to be hidden, before any other entry reads them."""
        built = self.built
        if name not in self.asked or name not in built.values:
            return
        value, formula = built.values.pop(name), built.formulas.pop(name, None)
        built.planned[name] = len(value) if value.ndim and name not in self.events else None
        self.hidden.add(name)
        for made in (built.values, built.formulas):
            made.pop(f"{name}.errors", None)
        read = set(reachable(formula, built.formulas) if formula else ()) - self.public
        read = {n for n in read & built.values.keys() if not n.endswith(BIN_PARTS)}
        given = {n for n in read if n not in built.formulas and self.is_in_file(n)}
        written = [n for n in sorted(read - given) if n not in built.formulas and built.values[n].ndim]
        if formula and names(formula) and (written or not given):
            raise Slip(
                f"It is blind, but follows from `{(written or names(formula))[0]}`, which would be stored.",
                f"Keep the real values in a file that only `data` reads, or give them as `{name}` itself.",
            )
        self.sources |= given | {n for n in read if n in built.formulas and self.reads(n, given)}

    def is_in_file(self, name: str) -> bool:
        keys = mapping(self.entries.source.section("data").get(owner(name)))
        return "file" in keys or "matrix" in keys

    def reads(self, name: str, others: set[str]) -> bool:
        formulas = self.built.formulas
        return name in formulas and not others.isdisjoint(reachable(formulas[name], formulas))

    def check_settings(self, name: str) -> None:
        """Bins, numbers of rows and cuts show in the results, whatever data they shape."""
        keys = mapping(self.entries.source.section("data")[name])
        nodes = map(
            self.entries.resolved, trees(texts([keys.get(key) for key in ("bins", "range", "planned")]))
        )
        for node in [self.filters[name]] if name in self.filters else nodes:
            for read in sorted(set(reachable(node, self.built.formulas))):
                if owner(read) != name and (read in self.sources or owner(read) in self.event_tables):
                    what = "bins" if "histogram" in keys else "rows"
                    raise Slip(f"Its {what} follow from `{read}`, which is blind.", "Use plain numbers.")

    def probes(self, files: Mapping[str, FileRecord]) -> Iterator[tuple[Probe, Columns]]:
        """With made-up rows; then, in case none of those passes the cuts, with each table's real ones."""
        built, tables = self.built, self.entries.tables
        leaves = {n: (t, Column(self.file_of(t), header)) for n, (t, header) in self.entries.columns.items()}
        shapes: dict[str, tuple[int, ...]] = {}
        for name in (name for name in files if name not in tables):
            file = repr((files[name].sha256, files[name].how))
            shapes[file] = np.shape(built.values[name]) if name in built.values else shapes.get(file, (1,))
            leaves |= dict.fromkeys((name, f"{name}.errors"), (name, Column(file, "")))
        cuts = {name: [self.filters[name]] if name in self.filters else [] for name in tables}
        for name, table in tables.items():
            for key, label in table.form.only.items():
                leaves[f"{name}#{key}"] = name, Column(self.file_of(name), table.required(key))
                sought = Number(float(label)) if label.isdecimal() else Text(label)
                cuts[name].append(Call("==", (Name(f"{name}#{key}"), sought)))
        definitions = {**self.definitions, **built.formulas}
        constants = {n: v for n, v in built.values.items() if n not in definitions and n not in leaves}
        probe = Probe(leaves, cuts, definitions, constants, built.functions)
        yield probe, probe.made_up(shapes)
        real = {n: (t, Column(t, column.header)) for n, (t, column) in leaves.items() if n in built.values}
        yield replace(probe, leaves=real, cuts={}), {real[name][1]: built.values[name] for name in real}

    def check_open_data(self, name: str, probes: Sequence[tuple[Probe, Columns]]) -> None:
        built = self.built
        awaited = {n: formula for n, formula in built.formulas.items() if n not in built.values}
        opens = {n for public in self.public for n in reachable(Name(public), awaited)} & built.values.keys()
        hidden = Call("len", (Name(name),)) if name in self.events else Name(name)
        for probe, columns in probes:
            with suppress(FormulaError):
                suspects = sorted(n for n in opens if probe.read_by(Name(n)))
                if not suspects or (telling := probe.telling(hidden, suspects, columns)) == []:
                    return
                if telling:
                    cause = f"It is blind, but `{telling[0]}` depends on the events or values behind it."
                    raise Slip(cause, f"Take `{telling[0]}` from the others alone, or hide it too.")

    def finish(
        self, files: Mapping[str, FileRecord], notes: list[str]
    ) -> tuple[dict[str, FileRecord], list[str]]:
        """Drops the sources. Returns the records of the files and the notes, less what tells of them."""
        built, entries = self.built, self.entries
        for name in (*entries.later, *self.filters):
            with entries.reporting(name):
                self.check_settings(name)
        probes = [] if entries.problems else list(self.probes(files))
        for name in sorted(self.hidden):
            with entries.reporting(owner(name)):
                self.check_open_data(name, probes)
        self.sources |= {name for name in built.values if owner(name) in self.event_tables} - self.public
        # The rest of a table or a ROOT histogram goes too, unless the model reads some of it.
        parts = [name for name in built.values if not name.endswith(BIN_PARTS)]
        closed = set(map(owner, self.sources)) - {owner(name) for name in parts if name in self.public}
        sources = self.sources | {name for name in parts if owner(name) in closed}
        # A control region's counts stay, though they come from the same events.
        readers = {name for name in built.formulas if self.reads(name, sources)}
        for name in readers & built.values.keys():
            del built.formulas[name]
        needed = self.public.union(*map(names, built.formulas.values()))
        for name in sources | (readers - needed):
            built.values.pop(name, None)

        def path(record: FileRecord) -> str:
            return record.path and os.path.realpath(full_path(entries.source, record.path))

        secret = self.hidden | sources | self.event_tables
        paths = {path(files[owner(name)]) for name in secret if owner(name) in files} - {""}
        files = {name: withheld(one) if path(one) in paths else one for name, one in files.items()}
        return files, [note for note in notes if not any(f"`{name}`" in note for name in secret | readers)]
