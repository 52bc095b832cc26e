"""The last job of a run: stored results to the files that people read, which replace the old ones."""

import gc
import shutil
from collections.abc import Mapping
from contextlib import chdir, nullcontext
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from inference import packing
from inference.outputs.registry import wording_of
from inference.pipeline.folder import Folder
from inference.pipeline.forks import MOST_PROCESSES, in_a_copy, map_shares, may_fork
from inference.pipeline.plan import Plan
from inference.pipeline.provenance import provenance
from inference.pipeline.published import Published
from inference.pipeline.summary import Summary
from inference.store import Run, file_name, redrawn_path, result_path
from inference.study.plot import CONTENT_KEYS

# The numbers of so many tasks take long enough to be written by a process of their own.
FEWEST_BESIDE_THE_REPORT = 1000
# The report takes longer, so that process gives way to it.
NICENESS = 10


def publish(plan: Plan, work: Path) -> None:
    folder = Folder(Path(plan.folder))
    for abandoned in folder.store.glob("staging-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    staging = folder.store / f"staging-{plan.token}"
    staging.mkdir()
    run = Run(folder.path, {}, plan.tasks, plan.record["description"])
    cores, write = min(plan.record["cores"], MOST_PROCESSES), partial(_write_numbers, plan, run, staging)
    is_long = plan.report and cores > 1 and len(plan.tasks) >= FEWEST_BESIDE_THE_REPORT and may_fork()
    if is_long:
        # The report keeps all the lines that it reads, so the collector would go through them in vain.
        gc.disable()
    try:
        with in_a_copy(write, NICENESS) if is_long else nullcontext(cache(write)) as numbers:
            report = None
            try:
                _redraw(plan, run)
                if plan.report:
                    from inference.report.page import write_report

                    write_report(run, staging, wording_of, map_shares, cores, lambda: numbers()["provenance"])
                    report = plan.record["report_code"]
            except OSError:
                raise
            except Exception:
                # A fault in the report must not withhold the numbers.
                _commit(plan, work, numbers(), staging, None)
                raise
            _commit(plan, work, numbers(), staging, report)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    shutil.copyfile(folder.path / "summary.csv", work / "summary.csv")


def _write_numbers(plan: Plan, run: Run, staging: Path) -> dict[str, Any]:
    """Returns what they add to the record of the run."""
    summary = Summary(run.results, plan.tasks)
    summary.write(staging)
    if searches := [task for task in plan.tasks if task.output in summary.searches]:
        from inference.report.exclusion import write_exclusions
        from inference.report.outputs import gather

        for search in gather(replace(run, tasks=searches), wording_of):
            write_exclusions(search, staging / file_name(search.name))
    return {
        "provenance": provenance(plan, staging / "summary.csv", summary.seconds, summary.devices),
        "has_failed": not summary.statuses.isdisjoint(("failed", "not_converged")),
    }


def _redraw(plan: Plan, run: Run) -> None:
    """Stores the figures whose content `plot` changes. They come from stored fits, and take no new one."""
    shutil.rmtree(store := redrawn_path(run.folder, ""), ignore_errors=True)
    plots = {name: options.get("plot") or {} for name, options in run.study["outputs"].items()}
    asked = [t for t in plan.tasks if any(plots.get(t.output, {}).get(key) for key in CONTENT_KEYS)]
    found = [(task, result) for task in asked if (result := run.results.result(task.key)).figures()]
    if not found:
        return
    from inference.outputs.context import Context
    from inference.outputs.load import open_points
    from inference.outputs.plotting import redrawn
    from inference.study.source import Source

    store.mkdir()
    points = open_points(Source.from_json(plan.source, plan.trust), trust=plan.trust)
    with chdir(plan.record["python_directory"] or "."):
        for task, result in found:
            try:
                figures = redrawn(result, Context(points.study(task.point), task.output, task.point))
            except Exception as error:
                # A fault here spares the report, which says what it shows in its place.
                note = f" This is the default plot, since `plot` failed: {type(error).__name__}."
                figures = [replace(each, caption=each.caption + note) for each in result.figures()]
            packing.write(redrawn_path(run.folder, task.key), figures)


def _commit(plan: Plan, work: Path, numbers: Mapping[str, Any], staging: Path, report: str | None) -> None:
    if Plan.load(work).token != plan.token:
        raise SystemExit("A later run has replaced this one.")
    folder = Folder(Path(plan.folder))
    record = {**numbers, "study": plan.record["description"], "tasks": [vars(task) for task in plan.tasks]}
    written = {"identity": plan.record["identity"], "report": report, "code": plan.software}
    # They spare an unchanged rerun its checks. Any left out are found again by those.
    written["python_reads"] = [name for name in plan.record["python_reads"] if not Path(name).is_absolute()]
    Published(folder).commit(staging, record, written, set(plan.record["inputs"]))
    # A job may end as soon as its last result is stored, before it has removed the checkpoints.
    for path in folder.checkpoints("").iterdir():
        if packing.is_whole(result_path(folder.path, path.name)):
            shutil.rmtree(path, ignore_errors=True)
