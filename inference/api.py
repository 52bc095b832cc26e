"""The Python API: `run` is the command, and `load` computes outputs in the calling process."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inference.answers import Answers
from inference.errors import InvalidStudy, Problem
from inference.records import Result, Row, as_shown
from inference.store import Task

if TYPE_CHECKING:
    from inference.outputs.context import Context
    from inference.study.points import Points
    from inference.study.study import Study

StudyPath = str | os.PathLike[str]


def run(
    path: StudyPath,
    *,
    results: StudyPath = "results",
    cores: int | None = None,
    set: Mapping[str, Any] | Sequence[str] = (),
    only: str | Sequence[str] = (),
    report: bool = True,
    no_report: bool = False,
    dry_run: bool = False,
    profile: str | None = None,
    account: str | None = None,
    partition: str | None = None,
    jobs: int | None = None,
    trust: bool = False,
    device: str | None = None,
    quiet: bool = False,
    budget: str | float | None = None,
) -> Answers:
    """Runs a study through Snakemake, as `inference run` does, and returns its results.

    Raises InvalidStudy if nothing could run, and RunStopped if the run did not reach its end.
    """
    from inference.pipeline.running import Session, Settings

    outputs = [only] if isinstance(only, str) else only
    settings = Settings(
        Path(results),
        cores,
        set,
        outputs,
        report and not no_report,
        profile,
        trust,
        device,
        quiet,
        account,
        partition,
        jobs,
        budget,
    )
    with Session([Path(path)], settings, dry_run) as session:
        (planner,) = session.planners
        if dry_run:
            return Answers((), lambda task: (), lambda task: Result(()), plan=planner.explain())
        return Answers.of(session.carry_out(planner))


def load(
    study: StudyPath | Mapping[str, Any], *, set: Mapping[str, Any] | None = None, trust: bool = False
) -> "Analysis":
    """Reads and validates a study: a YAML file, or a dict whose data may be arrays and DataFrames."""
    from inference.outputs.load import load_points
    from inference.pipeline.survey import check_point

    source = dict(study) if isinstance(study, Mapping) else Path(study)
    return Analysis(load_points(source, set or {}, trust, check=check_point), trust)


class Analysis:
    """A valid study, whose outputs can be computed one at a time. It writes no results."""

    def __init__(self, points: "Points", trust: bool) -> None:
        self._points, self._trust = points, trust

    @property
    def outputs(self) -> dict[str, str]:
        """The kind of each output, by name."""
        return dict(self._points.outputs)

    def compute(
        self, name: str, *, data: Mapping[str, Any] | None = None, set: Mapping[str, Any] | None = None
    ) -> Answers:
        """One output, at each of its sweep points.

        `data` replaces data by name and `set` any value by its dotted path, for this call alone.
        New numbers of the same shapes reuse the compiled program.
        """
        from inference.outputs.load import load_points
        from inference.pipeline.survey import check_point, no_such_output
        from inference.study.styles import style_of

        def check(point: Mapping[str, Any], study: "Study", outputs: Sequence[str]) -> list[Problem]:
            return check_point(point, study, [name] if name in outputs else [])

        points = self._points
        if changes := {f"data.{key}": value for key, value in (data or {}).items()} | dict(set or {}):
            points = load_points(points.source, changes, self._trust, check)
        if name not in points.outputs:
            raise InvalidStudy(no_such_output(name, points.outputs))
        found = (_adjust if points.kinds[points.outputs[name]].reads_results else _compute)(points, name)
        results = {task.key: result for task, result in found}
        tasks, style = [task for task, _ in found], style_of(points.study(points.of(name)[0]))
        return Answers(tasks, lambda t: results[t.key].rows, lambda t: results[t.key], _style=style)

    def __repr__(self) -> str:
        return f"<study with outputs {', '.join(f'{name} ({kind})' for name, kind in self.outputs.items())}>"


def _compute(points: "Points", name: str) -> list[tuple[Task, Result]]:
    """The named output at each sweep point, computed in this process, with its labels filled in."""
    from inference.numerics.lockstep import lockstep_map
    from inference.outputs.compute import compute
    from inference.outputs.plotting import redrawn
    from inference.packing import plain
    from inference.pipeline.description import labels_of
    from inference.pipeline.worker import MOST_IN_A_BATCH

    tasks = [Task(name, points.outputs[name], point, str(n)) for n, point in enumerate(points.of(name))]

    def one(task: Task) -> tuple[Task, Result]:
        context = _context(points, task)
        result, plot = compute(context), context.study.outputs[name].plot
        drawn = replace(result, figures=partial(redrawn, result, context)) if plot else result
        return task, as_shown(drawn, labels_of(context.study), None if task.point else plain(plot))

    return list(lockstep_map(one, tasks, MOST_IN_A_BATCH))


def _context(points: "Points", task: Task) -> "Context":
    """As a job would make it, so that the numbers are those of a run."""
    from inference.outputs.context import Context
    from inference.pipeline.costs import estimate_cost

    study = points.study(task.point)
    is_pooled = bool(task.point) and not estimate_cost(study, task.output).will_simulate
    return Context(study, task.output, task.point, is_pooled=is_pooled)


def _adjust(points: "Points", name: str) -> list[tuple[Task, Result]]:
    from inference.outputs.compute import compute
    from inference.pipeline.adjusting import adjusted
    from inference.pipeline.survey import survey

    def rows_of(test: Task) -> Sequence[Row]:
        return compute(_context(points, test)).rows

    found = survey(points.source, {}, points.source.trust, software="", check=False)
    mine = {task.key for task in found.tasks if task.output == name}
    families = [family for family in found.families if mine.intersection(family["tasks"])]
    return [pair for family in families for pair in adjusted(family, found.tasks, rows_of)]
