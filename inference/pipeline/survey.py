"""Validates every point of a study, and lists its tasks."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from inference.errors import InvalidStudy, Problem, nearest
from inference.numerics.lockstep import lockstep_map
from inference.outputs.load import open_points
from inference.outputs.registry import specs
from inference.packing import plain
from inference.pipeline.costs import Cost, estimate_cost
from inference.pipeline.description import describe, labels_of, outside
from inference.pipeline.forks import forked_map
from inference.pipeline.keys import Keys, digest, with_code_inputs
from inference.pipeline.places import portable
from inference.store import Task
from inference.study.data.data import FileRecord
from inference.study.data.files import full_path
from inference.study.extends import with_files
from inference.study.formulas import texts
from inference.study.options import NOT_COMPUTED
from inference.study.points import PointOutputs, Points, refuse_any
from inference.study.python import files_read, watches
from inference.study.source import Source
from inference.study.study import Study
from inference.study.sweep import Point
from inference.study.watch import content_digest

# In a longer sweep, points have no figures of their own.
MOST_POINTS_WITH_FIGURES = 12
# More would gain little, and put off the refusal of an invalid sweep.
MOST_CHECKED_TOGETHER = 64


@dataclass
class Survey:
    # The study after `extends` and changes, from which jobs and `verify` load it.
    source: dict[str, Any] = field(default_factory=dict)
    # By output, then by point.
    tasks: list[Task] = field(default_factory=list)
    # By task key, in the order of the points.
    costs: dict[str, Cost] = field(default_factory=dict)
    # For each adjustment, its options and the keys of its `tests` and its own `tasks`.
    families: list[dict[str, Any]] = field(default_factory=list)
    # The tests that each `adjust` output names.
    adjusts: dict[str, set[str]] = field(default_factory=dict)
    # The first point as the report describes it.
    description: dict[str, Any] = field(default_factory=dict)
    # How each data file was read, by its name in the study and its path.
    files: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)
    # The sha256 of every data file and table of sweep points, by its path from the study's folder.
    digests: dict[str, str] = field(default_factory=dict)
    # The same of the modules and files that the study's Python code reads, and one digest of them all.
    python_reads: dict[str, str | None] = field(default_factory=dict)
    code_inputs: str = ""
    # The real path of every file that the study reads.
    inputs: set[str] = field(default_factory=set)

    def needed_by(self, outputs: Iterable[str]) -> set[str]:
        """Those outputs, and the tests that they adjust."""
        needed, known = set(outputs), {task.output for task in self.tasks}
        if unknown := sorted(needed - known):
            raise InvalidStudy(*(no_such_output(name, known, "--only") for name in unknown))
        return needed.union(*(self.adjusts.get(output, ()) for output in needed))


def no_such_output(name: str, known: Iterable[str], place: str = "") -> Problem:
    return Problem(f"The study has no output `{name}`.", nearest(name, known), place)


def check_point(point: Mapping[str, Any], study: Study, outputs: Sequence[str]) -> list[Problem]:
    from inference.outputs.validation import check_study

    return check_study(study, outputs, point)


@dataclass
class Visit:
    """What one point adds to a survey."""

    problems: Sequence[Problem] = ()
    # Each task with its cost and, for an adjustment, its options.
    tasks: list[tuple[Task, Cost, dict[str, Any] | None]] = field(default_factory=list)
    files: Sequence[FileRecord] = ()
    # For the first point alone.
    description: dict[str, Any] | None = None


def visit(points: Points, keys: Keys, check: bool, first: PointOutputs, here: PointOutputs) -> Visit:
    point, outputs = here
    try:
        study = points.study(point)
        if check and (problems := check_point(point, study, outputs)):
            return Visit(problems)
    except InvalidStudy as error:
        return Visit(error.problems)
    found = Visit(files=study.data.files, description=describe(study) if here is first else None)
    for output in outputs:
        options = study.outputs[output]
        adjustment = options.model_dump(exclude=NOT_COMPUTED) if options.reads_results else None
        task = keys.task(study, output, point)
        if len(points.of(output)) <= MOST_POINTS_WITH_FIGURES:
            task = replace(task, labels=labels_of(study))
        elif options.plot and (idle := list(options.plot.less(point).content)):
            cause = f"Over {MOST_POINTS_WITH_FIGURES} points have no plots of their own for `{idle[0]}`."
            return Visit([study.problem(("outputs", output, "plot", idle[0]), cause, "Remove it.")])
        cost = study.reuse(("cost", output), partial(estimate_cost, study, output))
        found.tasks.append((task, cost, adjustment))
    return found


def survey(
    source: Any,
    changes: Mapping[str, Any],
    trust: bool,
    software: str,
    check: bool = True,
    cores: int = 1,
    python_reads: Iterable[str] = (),
) -> Survey:
    """Without `check`, the model is taken to be valid, as it is when all its results exist.

    Its Python functions are then not called, so `python_reads` has to name the files that they read.
    """
    found, points = Survey(), open_points(source, changes, trust)
    todo = points.with_outputs()
    adjust_options: dict[str, dict[str, Any]] = {}

    def recorded(visits: Iterable[Visit]) -> Iterator[tuple[Point, Sequence[Problem]]]:
        for (point, _), seen in zip(todo, visits, strict=True):
            found.description = seen.description or found.description
            for record in seen.files:
                if (record.name, record.path) not in found.files:
                    found.files[record.name, record.path] = plain(record)
            for task, cost, adjustment in seen.tasks:
                found.tasks.append(task)
                found.costs[task.key] = cost
                if adjustment:
                    adjust_options[task.key] = adjustment
            yield point, seen.problems

    one = partial(visit, points, Keys(software), check, todo[0])
    with closing(forked_map(one, todo, cores, partial(lockstep_map, most=MOST_CHECKED_TOGETHER))) as visits:
        refuse_any(recorded(visits))

    _list_inputs(found, points, python_reads)
    if found.code_inputs:
        tasks = {task.key: with_code_inputs(task, found.code_inputs) for task in found.tasks}
        found.tasks = list(tasks.values())
        found.costs = {tasks[key].key: cost for key, cost in found.costs.items()}
        adjust_options = {tasks[key].key: options for key, options in adjust_options.items()}
    found.source = points.source.to_json()
    order = {output: number for number, output in enumerate(points.outputs)}
    found.tasks.sort(key=lambda task: order[task.output])
    _families(found, adjust_options)
    return found


def _list_inputs(found: Survey, points: Points, python_reads: Iterable[str]) -> None:
    source = points.source
    digests = {
        path: file["sha256"] for (_, path), file in found.files.items() if path and file["sha256"]
    } | points.files
    found.digests = {portable(path, source.folder): sha256 for path, sha256 in digests.items()}
    if watched := watches(source):
        found.python_reads = {name: content_digest(full_path(source, name)) for name in python_reads}
        found.python_reads |= portable_reads(source)
        libraries = [watch.libraries() for watch in watched]
        if found.python_reads or any(libraries):
            found.code_inputs = digest([sorted(found.python_reads.items()), libraries])
    read = [name for name, sha256 in found.python_reads.items() if sha256]
    names = [*digests, *read, *files_named(source)]
    found.inputs = {os.path.realpath(full_path(source, name)) for name in names}
    # A file that is named may be replaced at every point of a sweep, and so not read.
    found.description["outside_files"] = outside(source, filter(os.path.isfile, found.inputs))


def portable_reads(source: Source) -> dict[str, str | None]:
    return {portable(path, source.folder): sha256 for path, sha256 in files_read(source).items()}


def files_named(source: Source) -> list[str]:
    """The study's own files, and those that its keys name, as seen from its folder."""
    places = {file for file, _ in source.places.values()}
    names = [str(Path(file).absolute()) for file in places]

    def note(name: str) -> str:
        names.append(name)
        return name

    with_files(dict(source.raw), "", note)
    return names


def _families(found: Survey, options_of: Mapping[str, dict[str, Any]]) -> None:
    """An adjustment has a task at each point of its tests, and each reads all of their results.

    Where its own options are swept, each of their values makes a family of its own.
    """
    order = list(dict.fromkeys(task.output for task in found.tasks))
    tasks = [task for task in found.tasks if task.key not in options_of]
    firsts = {(t.output, digest(_own_values(t.output, t))): t for t in found.tasks if t.key in options_of}
    adjusted = []
    for first in firsts.values():
        options, own = options_of[first.key], _own_values(first.output, first)
        named = set(texts([options[key] for key in specs()[first.kind].references]))
        tests = [t for t in tasks if t.output in named and _own_values(first.output, t) in (own, {})]
        name = digest([first.output, options, [test.key for test in tests]])
        points = {digest(test.point): {**test.point, **own} for test in tests}
        family = [replace(first, point=point, key=digest([name, point])[:32]) for point in points.values()]
        found.families.append(
            {
                "options": options,
                "tests": [test.key for test in tests],
                "tasks": [task.key for task in family],
            }
        )
        found.adjusts.setdefault(first.output, set()).update(named)
        adjusted += family
    found.tasks = sorted(tasks + adjusted, key=lambda task: order.index(task.output))


def _own_values(output: str, task: Task) -> dict[str, Any]:
    return {path: value for path, value in task.point.items() if f"{path}.".startswith(f"outputs.{output}.")}
