"""Data that `blind` hides. They keep only their shape and count as planned, as does all that reads them."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Flags
from inference.formula.tree import Call, Name, names, reachable
from inference.study.data.data import FileRecord
from inference.study.data.evaluator import Evaluator
from inference.study.data.files import full_path
from inference.study.fields import Slip
from inference.study.formulas import texts, trees
from inference.study.source import Source, mapping

BIN_PARTS = (".edges", ".centres")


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


def withheld(record: FileRecord) -> FileRecord:
    """A file's digest, and even its number of rows, may tell of the hidden values in it."""
    return FileRecord(record.name, record.path, "", "blind, so nothing about it is recorded")


@dataclass
class Hiding:
    built: Evaluator

    def __post_init__(self) -> None:
        self.entries = self.built.entries
        self.asked = {self.entries.spellings.get(name, name) for name in hidden_names(self.entries.source)}
        self.hidden: set[str] = set()
        # The data from files that hidden ones are computed from, such as the events of a histogram.
        self.sources: set[str] = set()
        # For each hidden histogram of events: their tables, and which of them it counts.
        self.counted: dict[str, tuple[set[str], Flags]] = {}

    @cached_property
    def public(self) -> set[str]:
        """What the model itself reads."""
        return {self.entries.spellings.get(name, name) for name in self.entries.formulas.wanted}

    def hide_column(self, name: str, rows: int) -> None:
        self.built.planned[name] = rows
        self.hidden.add(name)

    def hide(self, name: str) -> None:
        """Takes an entry's values away, if they are to be hidden, before any other entry reads them."""
        built = self.built
        if name not in self.asked or name not in built.values:
            return
        value, formula = built.values.pop(name), built.formulas.pop(name, None)
        built.planned[name] = len(value) if value.ndim else None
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
                f"Keep the real values in a file, or give them as `{name}` itself.",
            )
        self.sources |= given | {n for n in read if n in built.formulas and self.reads(n, given)}
        if isinstance(formula, Call) and formula.function == "histogram":
            values, edges, *weights = map(built.evaluate, formula.arguments)
            # With other weights the rows may be bins, whose further columns are no secret.
            if np.isin(weight := weights[0] if weights else 1, (0, 1)).all():
                counted = (values >= edges[0]) & (values <= edges[-1]) & (weight != 0)
                self.counted[name] = set(map(owner, given)), counted

    def is_in_file(self, name: str) -> bool:
        keys = mapping(self.entries.source.section("data").get(owner(name)))
        return "file" in keys or "matrix" in keys

    def reads(self, name: str, others: set[str]) -> bool:
        formulas = self.built.formulas
        return name in formulas and not others.isdisjoint(reachable(formulas[name], formulas))

    def check_bins(self, name: str) -> None:
        keys = mapping(self.entries.source.section("data")[name])
        for node in map(self.entries.resolved, trees(texts([keys.get("bins"), keys.get("range")]))):
            if read := self.sources.intersection(reachable(node, self.built.formulas)):
                raise Slip(
                    f"Its bins follow from `{min(read)}`, which is blind.", "Give the edges as numbers."
                )

    def check_readers(self, tables: set[str], counted: Flags) -> None:
        """What the model reads must be the same without the events that a hidden histogram counts."""
        built = self.built
        rest = {
            name: values[~counted]
            for name, values in built.values.items()
            if owner(name) in tables and values.shape == counted.shape
        }
        for name, formula in built.formulas.items():
            if name in built.values and not rest.keys().isdisjoint(names(formula)):
                rest[name] = built.evaluate(formula, rest)
        for name in sorted(self.public & rest.keys()):
            if not np.array_equal(rest[name], built.values[name]):
                cause = f"It is blind, but `{name}` depends on the events that it counts."
                raise Slip(cause, f"Take `{name}` from the other events alone.")

    def finish(
        self, files: Mapping[str, FileRecord], notes: list[str]
    ) -> tuple[dict[str, FileRecord], list[str]]:
        """Drops the sources. Returns the records of the files and the notes, less what tells of them."""
        built, entries = self.built, self.entries
        for name in (name for name, key in entries.later.items() if key == "histogram"):
            with entries.reporting(name):
                self.check_bins(name)
        for name, (tables, counted) in self.counted.items():
            with entries.reporting(name):
                self.check_readers(tables, counted)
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

        secret = self.hidden | sources
        paths = {path(files[owner(name)]) for name in secret if owner(name) in files} - {""}
        files = {name: withheld(one) if path(one) in paths else one for name, one in files.items()}
        return files, [note for note in notes if not any(f"`{name}`" in note for name in secret | readers)]
