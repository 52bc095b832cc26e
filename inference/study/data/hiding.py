"""Data that `blind` hides. They keep only their shape and count as planned, as does all that reads them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from inference.formula.tree import Name, names, reachable
from inference.study.data.data import FileRecord
from inference.study.data.evaluator import Evaluator
from inference.study.fields import Slip
from inference.study.formulas import texts, trees
from inference.study.source import Source, mapping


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
        read = {n for n in read & built.values.keys() if not n.endswith((".edges", ".centres"))}
        given = {n for n in read if n not in built.formulas and self.is_in_file(n)}
        written = [n for n in sorted(read - given) if n not in built.formulas and built.values[n].ndim]
        if formula and names(formula) and (written or not given):
            raise Slip(
                f"It is blind, but follows from `{(written or names(formula))[0]}`, which would be stored.",
                f"Keep the real values in a file, or give them as `{name}` itself.",
            )
        self.sources |= given | {n for n in read if n in built.formulas and self.reads(n, given)}

    def is_in_file(self, name: str) -> bool:
        keys = mapping(self.entries.source.section("data").get(name.partition(".")[0]))
        return "file" in keys or "matrix" in keys

    def reads(self, name: str, others: set[str]) -> bool:
        formulas = self.built.formulas
        return name in formulas and not others.isdisjoint(reachable(formulas[name], formulas))

    def finish(
        self, files: Mapping[str, FileRecord], notes: list[str]
    ) -> tuple[dict[str, FileRecord], list[str]]:
        """Drops the sources. Returns the records of the files and the notes, less what tells of them."""
        built, secret = self.built, self.hidden | self.sources
        # A control region's counts stay, though they come from the same events.
        readers = {name for name in built.formulas if self.reads(name, self.sources)}
        for name in readers & built.values.keys():
            del built.formulas[name]
        for name in self.sources:
            del built.values[name]
        paths = {files[owner].path for name in secret if (owner := name.partition(".")[0]) in files} - {""}
        files = {name: withheld(record) if record.path in paths else record for name, record in files.items()}
        return files, [note for note in notes if not any(f"`{name}`" in note for name in secret | readers)]
