"""A table in a study: which names mean its columns, and which of its rows are kept."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from inference.arrays import Flags, Indices
from inference.errors import InvalidStudy, Problem, nearest
from inference.study.data.data import FileRecord
from inference.study.data.files import Opened, open_file
from inference.study.data.forms import FileTable, InlineTable
from inference.study.data.inline import label_array, with_formulas_evaluated
from inference.study.data.levels import codes_of, level_of, levels_in
from inference.study.data.spellings import LabelUse, difference, folded, like_missing, merged, similar_sets
from inference.study.fields import Slip
from inference.study.source import Source
from inference.tables.refusals import excerpt

if TYPE_CHECKING:
    from inference.tables.table import Table

# `either` is numbers if most cells are; `labels` only if all are.
Mode = Literal["numbers", "text", "either", "labels"]


@dataclass(frozen=True, eq=False)
class Selection:
    """Rows of a table, with the reasons why the others were left out."""

    # A range while none is left out, which takes no memory.
    kept: Indices | range
    # The columns in use by header, at those rows.
    values: Mapping[str, NDArray[Any]]
    dropped: Mapping[str, int]
    # For a header, the positions in `rows` of each of its labels.
    groups: dict[str, dict[str, Indices]] = field(default_factory=dict)
    # The labels of the columns whose groups have been copied.
    relabelled: Mapping[str, NDArray[np.str_]] = field(default_factory=dict)
    # The rows of the table that `missing: drop` left out.
    incomplete: tuple[Indices, ...] = ()

    @cached_property
    def rows(self) -> Indices:
        return np.arange(len(self.kept)) if isinstance(self.kept, range) else self.kept

    def at(self, positions: Indices, reason: str) -> "Selection":
        values = {header: column[positions] for header, column in self.values.items()}
        dropped = {**self.dropped, reason: len(self.kept) - len(positions)}
        kept = positions if isinstance(self.kept, range) else self.kept[positions]
        return Selection(kept, values, dropped, incomplete=self.incomplete)


@dataclass(frozen=True)
class DataTable:
    name: str
    form: FileTable | InlineTable
    opened: "Opened[Table]"
    source: Source
    # The labels that the study's formulas quote, whose spelling a merge keeps.
    quoted: frozenset[str] = frozenset()

    @property
    def table(self) -> "Table":
        return self.opened.content

    def header(self, name: str) -> str | None:
        """The header that a name in a formula stands for."""
        step, written = ("header", self.name, name), self.form.columns.get(name, name)
        return self.source.reuse(step, (self.opened, written), lambda: self.table.find(written))

    def required(self, name: str) -> str:
        if (header := self.header(name)) is None:
            written = self.form.columns.get(name, name)
            raise Slip(f"The table has no column `{written}`.", self.table.hint(written))
        return header

    def spelling(self, header: str, asked: str) -> str:
        """The one name of a column, however it is asked for."""
        renamed = next((name for name in self.form.columns if self.header(name) == header), None)
        is_plain = header.isidentifier() and header not in self.form.columns
        name = renamed or (header if is_plain else asked)
        # The model keeps names such as `y#weights` for what it generates from the column `y`.
        is_taken = "#" in name and self.header(name.partition("#")[0]) is not None
        return f"{self.name}.{name.replace('#', ' #') if is_taken else name}"

    def labels(self, header: str) -> NDArray[np.str_]:
        step = ("labels", self.name, header)
        labels = self.source.reuse(step, (self.opened,), lambda: label_array(self.table.labels(header)))
        if self.form.similar_labels != "merge" or not (sets := self.similar(header)):
            return labels
        step, inputs = ("merged", self.name, header), (labels, repr(sorted(self.quoted)))
        return self.source.reuse(step, inputs, lambda: merged(labels, sets, self.quoted))

    def similar(self, header: str) -> list[list[str]]:
        step = ("similar", self.name, header)
        return self.source.reuse(step, (self.opened,), lambda: similar_sets(self.table.spellings(header)))

    def check_similar(self, header: str, kept: Indices | range, use: Callable[[], LabelUse]) -> None:
        """Stops at labels in use, in some rows, that may be one label or several."""
        if self.form.similar_labels or not (sets := self.similar(header)):
            return
        labels = self.labels(header) if isinstance(kept, range) else self.labels(header)[kept]
        if found := list(use().ambiguous(sets, labels)):
            remedy = (
                f"Add `similar_labels: merge` to `data.{self.name}` if they mean the same, or `keep` if not."
            )
            row = max(int(np.argmax(labels == label)) for label in found[0][:2])
            raise InvalidStudy(self.table.problem(int(kept[row]), difference(header, found), remedy))

    def merges_labels(self, header: str) -> bool:
        """Whether some labels are alike as numbers, as 1.1 and 1.10 are."""
        present = ~is_missing(values := self.column(header, "labels"))
        return len(np.unique(values[present])) < len(np.unique(self.labels(header)[present]))

    def column(self, header: str, mode: Mode, rows: Indices | None = None) -> NDArray[Any]:
        if mode == "numbers" or (mode != "text" and self.table.is_numeric(header)):
            try:
                return self.table.numbers(header, rows)
            except InvalidStudy:
                if mode != "labels":
                    raise
        return self.labels(header) if rows is None else self.labels(header)[rows]

    def select(
        self,
        in_use: Mapping[str, Mode],
        in_where: Mapping[str, Mode],
        where: Callable[[Mapping[str, NDArray[Any]]], Any],
        may_be_empty: bool,
    ) -> Selection:
        """Applies `where`, then `missing`: a row that is cut anyway may lack values."""
        selection = Selection(range(self.table.rows), {}, {})
        if self.form.where is not None:
            selection = self.complete(selection, in_where)
            holds = np.asarray(where(selection.values))
            if holds.shape != (len(selection.kept),) or not np.isin(holds, (0, 1)).all():
                cause = f"`where: {self.form.where}` is not true or false for each row."
                raise Slip(cause, "Compare a column with something, as in `x > 0`.")
            selection = selection.at(np.flatnonzero(holds), f"`where: {self.form.where}`")
            if not len(selection.kept) and not may_be_empty:
                raise Slip(
                    f"`where: {self.form.where}` leaves none of the {self.table.rows:,} rows.", "Loosen it."
                )
        return self.complete(selection, {**in_where, **in_use})

    def complete(self, selection: Selection, modes: Mapping[str, Mode]) -> Selection:
        """Those of the rows that have a value in each of some columns."""
        given = len(selection.kept)
        rows = None if given == self.table.rows else selection.rows
        values: dict[str, NDArray[Any]] = {}
        problems: list[Problem] = []
        for header, mode in modes.items():
            try:
                values[header] = self.column(header, mode, rows)
            except InvalidStudy as error:
                problems += error.problems
        selection = Selection(selection.kept, values, selection.dropped, incomplete=selection.incomplete)
        for header in values:
            if not (absent := is_missing(selection.values[header])).any():
                continue
            if self.form.missing == "drop":
                selection = replace(selection, incomplete=(*selection.incomplete, selection.rows[absent]))
                selection = selection.at(np.flatnonzero(~absent), f"`{header}` is missing")
                continue
            others = f", and in {absent.sum() - 1:,} more rows" if absent.sum() > 1 else ""
            remedy = f"Fill it in, or add `missing: drop` to `data.{self.name}` to leave out such rows."
            row = int(selection.kept[int(absent.argmax())])
            problems.append(self.table.problem(row, f"The value of `{header}` is missing{others}.", remedy))
        if problems:
            raise InvalidStudy(*problems)
        if given and not len(selection.kept):
            raise Slip("No row has a value in every column in use.", "Check the file and its empty cells.")
        return selection

    def doubtful(self, header: str) -> list[str]:
        step = ("doubtful", self.name, header)
        return self.source.reuse(step, (self.opened,), lambda: like_missing(self.table.spellings(header)))

    def labelled(self, selection: Selection, marks: Mapping[str, Collection[str]]) -> Selection:
        """The rows without the labels that may mark a missing value, once the study says that they do."""
        for header, own in marks.items():
            labels = selection.values[header]
            if not (absent := np.isin(labels, list(own))).any():
                continue
            if self.form.missing_labels is None:
                first = int(absent.argmax())
                cause = f"`{labels[first]}` in `{header}` may be a label or a missing value."
                remedy = (
                    f"Add `missing_labels: drop` to `data.{self.name}` to leave out such rows, "
                    "or `keep` if it is a label."
                )
                raise InvalidStudy(self.table.problem(int(selection.kept[first]), cause, remedy))
            if absent.all():
                raise Slip(f"`{header}` is missing in every row.", "Check `missing_labels`.")
            selection = selection.at(np.flatnonzero(~absent), f"`{header}` is marked as missing")
        return selection

    def groups(self, selection: Selection, header: str) -> dict[str, Indices]:
        """The positions of each label's rows, in order of first appearance."""
        if header not in selection.groups:
            labels, inverse = np.unique(self.labels(header)[selection.rows], return_inverse=True)
            parts = np.split(np.argsort(inverse, kind="stable"), np.cumsum(np.bincount(inverse)))[:-1]
            pairs = sorted(zip(labels.tolist(), parts, strict=True), key=lambda pair: pair[1][0])
            selection.groups[header] = dict(pairs)
        return selection.groups[header]

    def narrowed(self, selection: Selection, is_secret: bool) -> Selection:
        """To the rows that `only` names. If `is_secret`, a refusal would show which labels there are."""
        for name, label in self.form.only.items():
            groups = self.groups(selection, header := self.required(name))
            self.check_similar(header, selection.kept, partial(LabelUse, sought={label}))
            if self.form.similar_labels == "merge" and label not in groups:
                label = next((other for other in groups if folded(other) == folded(label)), label)
            if label not in groups and not is_secret:
                raise Slip(
                    f"No row that is kept has `{label}` in `{name}`.", nearest(label, list(groups)[:1000])
                )
            selection = selection.at(groups.get(label, np.zeros(0, int)), f"`{name}` is not `{label}`")
        return selection

    def labels_at(self, selection: Selection, header: str) -> NDArray[np.str_]:
        relabelled = selection.relabelled.get(header)
        return self.labels(header)[selection.rows] if relabelled is None else relabelled

    def levels(self, name: str, selection: Selection) -> tuple[str, ...]:
        """As `levels` lists them for a column, which may have no others."""
        header, declared = self.required(name), tuple(map(level_of, self.form.levels[name]))
        labels = self.labels_at(selection, header)
        present = levels_in(labels)
        if self.form.similar_labels == "merge":
            spellings = {folded(label): label for label in present}
            declared = tuple(spellings.get(folded(level), level) for level in declared)
        if len(set(declared)) < len(declared):
            raise Slip(f"The `levels` of `{name}` list a label twice.", "List each once.")
        if unlisted := [label for label in present if label and label not in declared]:
            row = int(selection.kept[int(np.argmax(codes_of(labels, unlisted[:1]) == 0))])
            cause = f"`{excerpt(unlisted[0])}` is not among the `levels` of `{name}`."
            remedy = f"List it, or leave its rows out with `where`. {nearest(unlisted[0], declared)}"
            raise InvalidStudy(self.table.problem(row, cause, remedy.strip()))
        return declared

    def record(self, selection: Selection) -> FileRecord:
        path = self.form.file if isinstance(self.form, FileTable) else ""
        how = self.source.reuse(("how", self.name), (self.opened,), self.table.describe)
        for header, values in selection.values.items() if self.form.similar_labels == "merge" else ():
            for alike in self.similar(header)[:5] if values.dtype.kind == "U" else ():
                how = f"{how[:-1]}; {', '.join(f'`{excerpt(label)}`' for label in alike[:8])} merged."
        if self.form.repeat:
            how = f"{how[:-1]}; each row repeated `{self.form.repeat}` times."
        dropped = {reason: count for reason, count in selection.dropped.items() if count}
        counts = self.table.rows, len(selection.kept)
        return FileRecord(self.name, path, self.opened.sha256, how, *counts, dropped, tuple(selection.values))

    def place(self, selection: Selection, position: int) -> str:
        row = int(selection.kept[position])
        line = self.table.line(row)
        file = self.form.file if isinstance(self.form, FileTable) else f"`{self.name}`"
        return f"{file}, line {line}" if line else f"{file}, row {row + 1}"


def is_name(header: str) -> bool:
    """Whether a formula can spell it, as it can `ph.ecog`."""
    return all(part.isidentifier() for part in header.split("."))


def is_missing(column: NDArray[Any]) -> Flags:
    absent = column == "" if column.dtype.kind == "U" else np.isnan(column)
    return np.asarray(absent.any(axis=tuple(range(1, absent.ndim))) if absent.ndim > 1 else absent)


def open_table(
    source: Source, name: str, form: FileTable | InlineTable, quoted: frozenset[str], may_be_empty: bool
) -> DataTable:
    from inference.tables.read import read_events, read_table, table_from_frame

    if isinstance(form, FileTable):
        opened = open_file(
            source, ("data", name, "file"), form.file, read_events if may_be_empty else read_table, form
        )
    else:
        columns = source.raw["data"][name]["table"]
        if any(isinstance(column, str) for column in columns.values()):
            columns = with_formulas_evaluated(columns, source.section("data"), bool(source.raw.get("blind")))
        lengths = {len(c) if isinstance(c, list | np.ndarray) else None for c in columns.values()}
        if len(lengths) != 1 or None in lengths or (0 in lengths and not may_be_empty):
            raise Slip(
                "The columns of `table` must be lists, or formulas, of one length.",
                "Write `table: {x: [1, 2], y: [3, 4]}`.",
            )
        opened = source.reuse(
            ("frame", name), (columns,), lambda: Opened(table_from_frame(columns, may_be_empty))
        )
    table = DataTable(name, form, opened, source, quoted)
    for column in (*form.columns, *form.only, *form.levels, *filter(None, [form.repeat])):
        table.required(column)
    return table
