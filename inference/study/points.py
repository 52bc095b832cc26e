"""The sweep points of each output, and the study at any one of them."""

import gc
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from inference.errors import InvalidStudy, Problem
from inference.study.blind import written_values
from inference.study.build import build_study, estimate_size, refusal
from inference.study.changes import split, with_changes
from inference.study.data.build import FEW_VALUES
from inference.study.data.hiding import hidden_names
from inference.study.formulas import texts
from inference.study.limits import MAX_POINTS, MAX_PROBLEMS
from inference.study.options import Kinds
from inference.study.renumbering import BuiltPoint
from inference.study.source import Source, dotted, mapping
from inference.study.study import Study
from inference.study.sweep import Axis, Point, Product, SweepReader, overlap, too_many

# Further checks of the study at a point, given the outputs that are computed there.
Check: TypeAlias = Callable[[Point, Study, tuple[str, ...]], Iterable[Problem]]
# A point, and the outputs that are computed there.
PointOutputs: TypeAlias = tuple[Point, tuple[str, ...]]
# After this many invalid points, the rest are likely to be invalid alike.
MAX_INVALID_POINTS = 20
# In bytes of data.
MOST_UNCOLLECTED = 100_000_000


class Points:
    def __init__(self, source: Source, kinds: Kinds) -> None:
        self.source, self.kinds = source, kinds
        self.last: BuiltPoint | None = None
        self.last_arrays: dict[int, int] = {}
        self.uncollected = 0
        written = {name: mapping(options) for name, options in source.section("outputs").items()}
        # Each output's kind.
        self.outputs: dict[str, str] = {name: str(options.get("kind")) for name, options in written.items()}
        reader = SweepReader(source, kinds)
        self.shared = Product(tuple(reader.axes(("sweep",), source.raw.get("sweep"))))
        self.own: dict[str, Product] = {}
        for name, options in written.items():
            if axes := reader.axes(("outputs", name, "sweep"), options.get("sweep")):
                self.own[name] = Product((*self.inherited(name, axes, reader.problems), *axes))
        self.axes = [*self.shared.axes, *(axis for product in self.own.values() for axis in product.axes)]
        self.places = {axis.target or path: axis.place for axis in self.axes for path in axis.paths}
        # The sha256 of each table of points.
        self.files: dict[str, str] = dict(axis.file for axis in self.axes if axis.file)
        if (count := sum(product.size for product, _ in self.groups())) > MAX_POINTS:
            path = ("outputs", next(iter(self.own)), "sweep") if self.own else ("sweep",)
            raise refusal(source, [source.problem(path, *too_many(count).args)])
        if problems := [*reader.problems, *self.overridden(), *self.revealing()]:
            raise refusal(source, [*problems, *self.problems_at(self.shared[0])])

    def inherited(self, output: str, own: list[Axis], problems: list[Problem]) -> Iterator[Axis]:
        """The study's axes, less any that an output's own sweep replaces."""
        paths = [path for axis in own for path in axis.paths]
        read = self.read_by(output)
        for axis in own:
            for parts in map(split, axis.paths):
                if parts[0] == "outputs" and not axis.target and parts[1] not in read:
                    cause = f"`{output}` does not depend on `{'.'.join(parts)}`, which it sweeps."
                    problems.append(Problem(cause, f"Move that sweep to `{parts[1]}`.", *axis.place))
        for axis in self.shared.axes:
            shared = [path for path in axis.paths if any(overlap(path, other) for other in paths)]
            if not shared:
                yield axis
            elif not set(axis.paths) <= set(paths):
                cause = f"`{shared[0]}` is swept both here and by `{output}`."
                problems.append(Problem(cause, "Sweep it in one place.", *axis.place))

    def read_by(self, output: str) -> set[str]:
        options = mapping(self.source.section("outputs")[output])
        return {output, *texts([options.get(key) for key in self.kinds.output_keys.references])}

    def overridden(self) -> Iterator[Problem]:
        """A problem for each `--set` that a sweep would undo."""
        for keys, place in self.source.changed.items():
            for path in (path for axis in self.shared.axes for path in (*axis.paths, axis.target)):
                if f"{dotted(keys)}.".startswith(f"{path}."):
                    remedy = f"Change the sweep instead, as in `--set sweep.{path}=[1,2]`."
                    yield Problem(f"`{path}` is swept, which would undo this change.", remedy, *place)

    def revealing(self) -> Iterator[Problem]:
        """A problem for each sweep whose points, which are shown, would hold hidden values."""
        if "blind" not in self.source.raw:
            return
        hidden = hidden_names(self.source)
        secret = ["blind.observed", *(dotted(path) for path, _ in written_values(self.source))]
        for axis in self.axes:
            for path in axis.paths:
                plain = path.partition("[")[0]
                if {path, plain.removeprefix("data.")} & {*hidden} or any(overlap(plain, s) for s in secret):
                    cause = f"A sweep of `{path}` would show what `blind` hides."
                    yield Problem(cause, "Sweep `blind.truth`, or remove `blind`.", *axis.place)

    def groups(self) -> list[tuple[Product, tuple[str, ...]]]:
        """Each list of points, with the outputs that are computed at them."""
        others = tuple(name for name in self.outputs if name not in self.own)
        shared = [(self.shared, others)] if others or not self.own else []
        return [*shared, *((product, (name,)) for name, product in self.own.items())]

    def of(self, output: str) -> Product:
        return self.own.get(output, self.shared)

    def source_at(self, point: Point) -> Source:
        changes = dict(point)
        for axis in self.axes:
            if axis.target and changes.keys() >= set(axis.paths):
                step = tuple(map(changes.pop, axis.paths))
                changes[axis.target] = axis.names.get(step, step[0])
        return with_changes(self.source, changes, self.places) if changes else self.source

    def study(self, point: Point) -> Study:
        source = self.source_at(point)
        if self.last and (study := self.last.renumbered(point, source)):
            return study
        study = build_study(source, self.kinds)
        self._collect_garbage(study)
        # The paths of `each` are columns, and not keys of the study.
        self.last = None if any(axis.target for axis in self.axes) else BuiltPoint(point, study)
        return study

    def _collect_garbage(self, study: Study) -> None:
        """Earlier points' data lie in cycles, and Python's collector counts objects, not their bytes."""
        arrays = {id(values): values.nbytes for values in study.data.values.values()}
        self.uncollected += sum(size for key, size in arrays.items() if key not in self.last_arrays)
        self.last_arrays = arrays
        if self.uncollected > MOST_UNCOLLECTED:
            gc.collect()
            self.uncollected = 0

    def with_outputs(self) -> list[PointOutputs]:
        self.check_sizes()
        return [(point, outputs) for product, outputs in self.groups() for point in product]

    def __iter__(self) -> Iterator[tuple[Point, Study, tuple[str, ...]]]:
        return ((point, self.study(point), outputs) for point, outputs in self.with_outputs())

    def problems_at(
        self, point: Point, outputs: tuple[str, ...] = (), check: Check | None = None
    ) -> list[Problem]:
        try:
            study = self.study(point)
            return list(check(point, study, outputs)) if check else []
        except InvalidStudy as error:
            return list(error.problems)

    def check_sizes(self) -> None:
        """Refuses a sweep with a point that is too large, before any is built. Small sweeps skip this."""

        def held(point: Point) -> float:
            try:
                count, problems = estimate_size(self.source_at(point), self.kinds)
            except InvalidStudy:
                return 0  # Other faults are reported point by point.
            if problems:
                raise InvalidStudy(*(at_point(problem, point) for problem in problems))
            return count

        for product, _ in self.groups():
            if len(product) > 1 and max(map(held, product.extremes())) > FEW_VALUES:
                for point in product:
                    held(point)

    def validate(self, check: Check | None = None) -> None:
        refuse_any((point, self.problems_at(point, outputs, check)) for point, outputs in self.with_outputs())


def refuse_any(findings: Iterable[tuple[Point, Sequence[Problem]]]) -> None:
    """Raises the problems of all points. A problem that not all points share names the first that has it."""
    first: dict[Problem, Point] = {}
    counts: dict[Problem, int] = {}
    seen = invalid = 0
    for point, problems in findings:
        for problem in dict.fromkeys(problems):
            first.setdefault(problem, point)
            counts[problem] = counts.get(problem, 0) + 1
        seen, invalid = seen + 1, invalid + bool(problems)
        if invalid >= MAX_INVALID_POINTS or len(first) >= MAX_PROBLEMS:
            break
    if first:
        raise InvalidStudy(*(p if counts[p] == seen else at_point(p, point) for p, point in first.items()))


def at_point(problem: Problem, point: Mapping[str, Any]) -> Problem:
    values = ", ".join(f"{path} = {str(value)[:60]}" for path, value in point.items())
    return replace(problem, cause=f"At {values}: {problem.cause}") if point else problem
