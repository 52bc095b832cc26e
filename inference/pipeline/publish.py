"""The last job of a run: stored results to the files that people read, which replace the old ones."""

import shutil
from pathlib import Path

from inference import packing
from inference.outputs.registry import wording_of
from inference.pipeline.folder import Folder
from inference.pipeline.plan import Plan
from inference.pipeline.provenance import provenance
from inference.pipeline.published import Published
from inference.store import Results, Run, Task, file_name, result_path
from inference.tabular import further_columns, summary_columns, summary_record, write_csv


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
            if plan.report:
                from inference.report.page import write_report

                write_report(run, staging, wording_of)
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


def _write_numbers(plan: Plan, staging: Path) -> Run:
    results = Results(folder := Path(plan.folder))
    seconds = dict.fromkeys((task.output for task in plan.tasks), 0.0)
    devices = set()
    headings: dict[str, None] = {}
    exported: dict[str, list[Task]] = {}
    for task in plan.tasks:
        stored = results.record(task.key)
        seconds[task.output] += stored["about"].get("seconds", 0)
        devices.add(stored["about"].get("device", "cpu"))
        for row in stored["rows"]:
            headings |= dict.fromkeys(further_columns(row.get("truth", {}), task.point))
        if stored["tables"] or stored["draws"] or stored["other_draws"]:
            exported.setdefault(task.output, []).append(task)

    columns = summary_columns([headings])
    records = (
        summary_record(task.output, task.kind, task.point, row)
        for task in plan.tasks
        for row in results.rows(task.key)
    )
    write_csv(staging / "summary.csv", columns, (map(record.get, columns) for record in records))
    for output, tasks in exported.items():
        from inference.pipeline.exports import export

        export(((task.point, results.result(task.key)) for task in tasks), staging / file_name(output))

    record = provenance(plan, staging / "summary.csv", seconds, devices)
    return Run(folder, record, plan.tasks, plan.record["description"])


def _commit(plan: Plan, work: Path, run: Run, staging: Path, report: str | None) -> None:
    if Plan.load(work).token != plan.token:
        raise SystemExit("A later run has replaced this one.")
    record = {"provenance": run.provenance, "study": run.study, "tasks": [vars(task) for task in run.tasks]}
    written = {"identity": plan.record["identity"], "report": report, "code": plan.software}
    # They spare an unchanged rerun its checks. Any left out are found again by those.
    written["python_reads"] = [name for name in plan.record["python_reads"] if not Path(name).is_absolute()]
    Published(Folder(run.folder)).commit(staging, record, written, set(plan.record["inputs"]))
    # A job may end as soon as its last result is stored, before it has removed the checkpoints.
    for path in Folder(run.folder).checkpoints("").iterdir():
        if packing.is_whole(result_path(run.folder, path.name)):
            shutil.rmtree(path, ignore_errors=True)
