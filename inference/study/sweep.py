"""A `sweep` as axes, whose product is indexed without being built."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

from inference.errors import InvalidStudy, Problem, nearest
from inference.formula.tree import Name, names
from inference.study import fields
from inference.study.build import read_data
from inference.study.changes import parse_value, split, with_changes
from inference.study.data.files import open_file
from inference.study.document import KeyPath
from inference.study.extends import FILE_KEY, seen_from
from inference.study.fields import NumberContext, Slip
from inference.study.limits import MAX_POINTS
from inference.study.lowering.templates.files import WorkspaceFiles
from inference.study.options import Kinds
from inference.study.sections import Outline
from inference.study.source import Place, Source, as_list, dotted, mapping, plain
from inference.study.validation import Unavailable
from inference.tables.options import ReadOptions
from inference.tabular import COLUMNS

if TYPE_CHECKING:
    from inference.tables.table import Table

# The swept paths and their values. For `each`, the column's dotted name and a label.
Point: TypeAlias = Mapping[str, Any]
# The summary's own columns, and paths without a dot. A label of `each` must not take their place.
TAKEN = {*COLUMNS, "seed", "budget"}


@dataclass(frozen=True)
class Axis:
    """Paths that change together, and their values at each step."""

    paths: tuple[str, ...]
    steps: Sequence[tuple[Any, ...]]
    place: Place
    # For `each`: the path in the study that takes the label.
    target: str = ""
    # For a patch set, whose labels are the paths: the name that `target` takes at each step.
    names: Mapping[tuple[Any, ...], str] = field(default_factory=dict)
    # For `table`: the file as written, and its sha256.
    file: tuple[str, str] | None = None


@dataclass(frozen=True)
class Product:
    """Every combination of steps, the last axis changing fastest. With no axes, the one point `{}`."""

    axes: tuple[Axis, ...] = ()

    def __len__(self) -> int:
        return self.size

    @cached_property
    def size(self) -> int:
        return math.prod(len(axis.steps) for axis in self.axes)

    def __iter__(self) -> Iterator[Point]:
        return map(self.__getitem__, range(self.size))

    def __getitem__(self, index: int) -> Point:
        rest, stride = range(self.size)[index], self.size
        point: dict[str, Any] = {}
        for axis in self.axes:
            stride //= len(axis.steps)
            step, rest = divmod(rest, stride)
            point.update(zip(axis.paths, axis.steps[step], strict=True))
        return point

    def extremes(self) -> list[Point]:
        """The last point, the first, and that with the largest number on each axis."""

        def size(step: tuple[Any, ...]) -> float:
            return max((value for value in step if isinstance(value, int | float)), default=-math.inf)

        largest = {
            path: value
            for axis in self.axes
            for path, value in zip(axis.paths, max(axis.steps, key=size), strict=True)
        }
        ends = [self[-1], self[0]]
        return ends if largest in ends else [*ends, largest]


@dataclass
class SweepReader:
    source: Source
    kinds: Kinds
    problems: list[Problem] = field(default_factory=list)
    steps: int = 0

    def axes(self, path: KeyPath, written: Any) -> list[Axis]:
        found: list[Axis] = []
        # A sweep may supply what the study lacks, so `each` reads the data at the other axes' first step.
        for key, value in sorted(mapping(written).items(), key=lambda pair: pair[0] == "each"):
            if self.steps > 2 * MAX_POINTS:
                raise InvalidStudy(self.source.problem(path, *too_many(self.steps).args))
            place = (*path, key)
            try:
                if key == "each":
                    axis = self.each(value, place, found)
                else:
                    axis = self.table(value, place) if key == "table" else self.grid(key, value, place)
                    for swept in axis.paths:
                        check_path(swept, [earlier for other in found for earlier in other.paths])
                fields.distinct([step[0] if len(step) == 1 else step for step in axis.steps])
                found.append(axis)
                self.steps += len(axis.steps)
            except InvalidStudy as error:
                self.problems += error.problems
            except Slip as slip:
                cause = f"`{dotted(place)}`: {slip.cause}"
                self.problems.append(self.source.problem(place, cause, slip.remedy))
        return sorted(found, key=lambda axis: not axis.target)

    def constant(self, formula: str) -> Any:
        builder = read_data(self.source, self.kinds, frozenset(names(fields.tree(formula))))
        try:
            return builder.constant(formula)
        except Unavailable:
            raise InvalidStudy(*builder.entries.problems) from None

    def grid(self, key: str, value: Any, path: KeyPath) -> Axis:
        if isinstance(value, dict) and key in self.source.raw and key != "seed":
            raise Slip("A sweep's keys are dotted paths.", f"Write `{key}.{next(iter(value), 'name')}: […]`.")
        if isinstance(value, dict | str):
            value = fields.grid(value, NumberContext(self.constant))  # type: ignore[arg-type]
        elif not isinstance(value, list):
            cause = f"This is {fields.shown(value)}, where a grid should be."
            raise Slip(cause, "Write a list, or `{from, to, steps}`.")
        if not key.startswith("data.") and any(step != step for item in value for step in as_list(item)):
            raise Slip("One of these values is missing (NaN).", "Give a number, or `null` for none.")
        return Axis((key,), [(tidy(step),) for step in value], self.source.place(path))

    def table(self, name: Any, path: KeyPath) -> Axis:
        from inference.tables.read import read_table

        opened = open_file(self.source, path, name := fields.text(name), read_table, ReadOptions())
        table = opened.content
        if table.rows > MAX_POINTS:
            raise too_many(table.rows)
        steps = list(zip(*(self.cells(table, header, name) for header in table.headers), strict=True))
        return Axis(tuple(table.headers), steps, self.source.place(path), file=(name, opened.sha256))

    def cells(self, table: "Table", header: str, file: str) -> list[Any]:
        cells: list[str] = table.labels(header).tolist()
        if "" in cells:
            raise InvalidStudy(
                table.problem(cells.index(""), f"`{header}` has no value here.", "Fill it in.")
            )
        if FILE_KEY.fullmatch(header):
            return [seen_from(self.source.folder, (self.source.folder / file).parent, cell) for cell in cells]
        if ".only." in header:
            return cells
        values = [parse_value(cell, file) for cell in cells]
        # The table's reader knows its decimal mark; whole numbers, such as long seeds, stay exact.
        if table.is_numeric(header) and not any(
            isinstance(v, str) and re.search("[*^(/]", v) for v in values
        ):
            pairs = zip(values, table.numbers(header).tolist(), strict=True)
            values = [
                v if n != n or type(v) is bool or (type(v) is int and v >= 2**53) else n for v, n in pairs
            ]
        return list(map(tidy, values))

    def each(self, column: Any, path: KeyPath, others: list[Axis]) -> Axis:
        column, place = fields.text(column), self.source.place(path)
        first = Product(tuple(others))[0]
        source = with_changes(self.source, first, dict.fromkeys(first, place))
        if column.startswith("workspace.") and source.raw.get("workspace") is not None:
            axis = self.patches(column, source, place)
            check_path(axis.target, list(first))
            return axis
        entries = (builder := read_data(source, self.kinds)).entries
        spelt = entries.column(column)
        if spelt not in entries.columns:
            slip = entries.unknown(column)
            if isinstance(slip, Unavailable):
                raise InvalidStudy(*entries.problems)
            remedy = "Make it one, as in `runs: {table: {…}}`." if entries.is_entry(column) else slip.remedy
            raise Slip(f"`{column}` is not a column of a table.", remedy)
        if spelt in builder.hiding.sources | builder.hiding.hidden or builder.hiding.tells_of_events(
            Name(spelt)
        ):
            raise Slip(f"The labels of `{column}` would show what `blind` hides.", "Sweep another column.")
        name, header = entries.columns[spelt]
        for swept in first:
            parts = split(swept)
            if parts[:2] == ("data", name) and parts[2:] not in (("where",), ("missing",)):
                raise Slip(f"The groups of `{name}` would change with `{swept}`.", "Sweep one or the other.")
        table = entries.tables[name]
        if name not in builder.selections:
            raise InvalidStudy(*entries.problems)
        labels = table.labels(header)
        # Where the cut may change from point to point, no group is left out for being cut at the first.
        if table.form.where is None or not any(p.startswith("data.") for p in first):
            labels = labels[builder.selections[name].rows]
        groups = [label for label in dict.fromkeys(labels.tolist()) if label]
        if len(groups) > MAX_POINTS:
            raise too_many(len(groups))
        target = f"data.{name}.only.{spelt.partition('.')[2]}"
        return Axis((spelt if column in TAKEN else column,), [(label,) for label in groups], place, target)

    def patches(self, key: str, source: Source, place: Place) -> Axis:
        files = {".".join(map(str, (*one.path, "patch"))): one for one in WorkspaceFiles.of(source)}
        if key not in files or (patches := files[key].patch_set()) is None:
            remedy = (
                "Give one there, or sweep a list of patch files." if key in files else nearest(key, files)
            )
            raise Slip(f"`{key}` does not name a patch set.", remedy)
        steps = [tuple(map(tidy, values)) for values in patches.values.values()]
        names = dict(zip(steps, patches.values, strict=True))
        labels = tuple(f"patch.{label}" if label in TAKEN else label for label in patches.labels)
        return Axis(labels, steps, place, f"{key.removesuffix('patch')}name", names)


def tidy(value: Any) -> Any:
    """A value as plain JSON, and the same for 2 and 2.0, since it seeds the random numbers."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else plain(value)


def too_many(count: int) -> Slip:
    cause = f"The sweep has {count:,} points; the limit is {MAX_POINTS:,}."
    return Slip(cause, "Use coarser grids, or several studies.")


def check_path(path: str, earlier: list[str]) -> None:
    parts = split(path)
    if parts[0] not in Outline.model_fields:
        known = {*Outline.model_fields, "table", "each"} - {"sweep", "extends"}
        whole = f"Write its whole path, such as `data.{path}`."
        remedy = nearest(parts[0], known) if len(parts) > 1 else whole
        raise Slip(f"`{path}` is not a path in the study.", remedy)
    is_layout = parts[0] == "outputs" and (len(parts) < 3 or parts[2] in ("kind", "sweep", "plot"))
    if parts[0] in ("sweep", "extends", "title", "description", "plot") or is_layout:
        remedy = "Sweep a value that the results depend on, or write several outputs."
        raise Slip(f"`{path}` cannot be swept.", remedy)
    for other in earlier:
        if overlap(path, other):
            raise Slip(f"`{path}` is already swept as `{other}`.", "Sweep it once.")


def overlap(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")
