"""The last job of a run: stored results to the files that people read, which replace the old ones."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

from inference import packing
from inference.outputs.registry import wording_of
from inference.pipeline.exports import Export
from inference.pipeline.folder import Folder
from inference.pipeline.forks import MOST_PROCESSES, map_shares
from inference.pipeline.plan import Plan
from inference.pipeline.provenance import provenance
from inference.pipeline.published import Published
from inference.records import Draws, Row
from inference.store import Results, Run, Task, file_name, redrawn_path, result_path
from inference.study.plot import CONTENT_KEYS
from inference.tabular import summary_columns, summary_record, write_csv


def publish(plan: Plan, work: Path) -> None:
    folder = Folder(Path(plan.folder))
    for abandoned in folder.store.glob("staging-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    staging = folder.store / f"staging-{plan.token}"
    staging.mkdir()
    try:
        run = _write_numbers(plan, staging)
        report = None
        try:
            _redraw(plan, run)
            if plan.report:
                from inference.report.page import write_report

                write_report(run, staging, wording_of, map_shares, min(plan.record["cores"], MOST_PROCESSES))
                report = plan.record["report_code"]
        except OSError:
            raise
        except Exception:
            # A fault in the report must not withhold the numbers.
            _commit(plan, work, run, staging, None)
            raise
        _commit(plan, work, run, staging, report)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    shutil.copyfile(folder.path / "summary.csv", work / "summary.csv")


class _Reader:
    """Reads each result once for the summary, exports its tables and draws `into` a folder if there is one,
    and notes what else publishing needs of it.
    """

    def __init__(self, results: Results, tasks: Sequence[Task], into: Path | None) -> None:
        self.results, self.tasks, self.into = results, tasks, into
        self.seconds = dict.fromkeys((task.output for task in tasks), 0.0)
        self.devices: set[str] = set()
        self.statuses: set[str] = set()
        # The summary's columns, as keys.
        self.headings: dict[str, Any] = {}
        self.exports: dict[str, Export] = {}
        # The outputs that may exclude a signal along a sweep.
        self.searches: set[str] = set()

    def records(self) -> Iterator[dict[str, Any]]:
        for task in self.tasks:
            stored = self.results.record(task.key, arrays=self.into is not None)
            self.seconds[task.output] += stored["about"].get("seconds", 0)
            self.devices.add(stored["about"].get("device", "cpu"))
            if self.into and (stored["tables"] or stored["draws"] or stored["other_draws"]):
                self._export(task, stored, self.into)
            for row in stored["rows"]:
                record = summary_record(task.output, task.kind, task.point, Row(**row))
                self.statuses.add(record["status"])
                if not self.headings.keys() >= record.keys():
                    self.headings |= record
                if task.point and record["method"] == "cls":
                    self.searches.add(task.output)
                yield record
        for export in self.exports.values():
            export.flush()

    def _export(self, task: Task, stored: Mapping[str, Any], into: Path) -> None:
        if task.output not in self.exports:
            self.exports[task.output] = Export(into / file_name(task.output))
        draws = {"draws": stored["draws"]} | {f"draws-{n}": each for n, each in stored["other_draws"].items()}
        given = {name: Draws(**each) for name, each in draws.items() if each}
        self.exports[task.output].add(task.point, stored["tables"], given)


def _write_numbers(plan: Plan, staging: Path) -> Run:
    results = Results(folder := Path(plan.folder))
    columns = summary_columns(task.point for task in plan.tasks)
    into: Path | None = staging
    # Only the rows can tell if there are columns for truths, and the summary is then written again.
    while True:
        reader, into = _Reader(results, plan.tasks, into), None
        write_csv(staging / "summary.csv", columns, (map(record.get, columns) for record in reader.records()))
        if columns == (columns := summary_columns([reader.headings])):
            break

    record = provenance(plan, staging / "summary.csv", reader.seconds, reader.devices)
    has_failed = not reader.statuses.isdisjoint(("failed", "not_converged"))
    run = Run(folder, record, plan.tasks, plan.record["description"], has_failed=has_failed)
    if searches := [task for task in plan.tasks if task.output in reader.searches]:
        from inference.report.exclusion import write_exclusions
        from inference.report.outputs import gather

        for search in gather(replace(run, tasks=searches), wording_of):
            write_exclusions(search, staging / file_name(search.name))
    return run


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


def _commit(plan: Plan, work: Path, run: Run, staging: Path, report: str | None) -> None:
    if Plan.load(work).token != plan.token:
        raise SystemExit("A later run has replaced this one.")
    record: dict[str, Any] = {
        "provenance": run.provenance,
        "study": run.study,
        "tasks": [vars(task) for task in run.tasks],
    }
    record["has_failed"] = run.has_failed
    written = {"identity": plan.record["identity"], "report": report, "code": plan.software}
    # They spare an unchanged rerun its checks. Any left out are found again by those.
    written["python_reads"] = [name for name in plan.record["python_reads"] if not Path(name).is_absolute()]
    Published(Folder(run.folder)).commit(staging, record, written, set(plan.record["inputs"]))
    # A job may end as soon as its last result is stored, before it has removed the checkpoints.
    for path in Folder(run.folder).checkpoints("").iterdir():
        if packing.is_whole(result_path(run.folder, path.name)):
            shutil.rmtree(path, ignore_errors=True)
