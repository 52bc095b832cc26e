"""From what a user asks for to a plan: which tasks are to run, and why."""

import os
import re
import shlex
import shutil
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from inference.errors import InvalidStudy, Problem
from inference.outputs.registry import specs
from inference.pipeline import software
from inference.pipeline.folder import Folder
from inference.pipeline.keys import changed_parts, digest
from inference.pipeline.logs import redact_logs, remove_logs
from inference.pipeline.places import portable
from inference.pipeline.plan import Plan, pack_jobs
from inference.pipeline.published import Published, is_reserved
from inference.pipeline.software import available_cores
from inference.pipeline.survey import Survey, files_named, survey
from inference.store import Results, Task
from inference.study.data.files import full_path
from inference.study.extends import read_source, with_files


@dataclass(frozen=True)
class Request:
    study: Path
    results: Path = Path("results")
    changes: Mapping[str, Any] = field(default_factory=dict)
    only: Sequence[str] = ()
    report: bool = True
    trust: bool = False
    # The processes to spread the work over; None leaves that to the amount of work, for a cluster.
    workers: int | None = 1
    device: str = "cpu"
    remote: bool = False
    # A frozen study, to run in place of the file.
    source: Any = None

    @cached_property
    def folder(self) -> Folder:
        return Folder.of(self.study, self.results)


class Planner:
    """Validates on creation, and writes nothing until `freeze`."""

    def __init__(self, request: Request) -> None:
        self.request, self.folder = request, request.folder
        self.started = time.time()
        if request.remote:
            _check_cluster_paths(self.folder.path)
        self.software = f"{software.numbers_digest()} {request.device}"
        # Checking the model is the slow part, and needless if this very study has been run.
        unchanged = self.folder.seems_to_hold(request.study)
        written = self.folder.record("written.json") if unchanged else {}
        self.found = self._survey(check=not unchanged, python_reads=written.get("python_reads", ()))
        if unchanged and self.identity(self.found.tasks) != written.get("identity"):
            self.found = self._survey(check=True)
        self.asked = self.found.needed_by(request.only or [task.output for task in self.found.tasks])
        self.folder.check_owner(request.study)
        if reserved := sorted(path for path in self.found.inputs if is_reserved(self.folder, path)):
            cause = f"The study reads {reserved[0]}, which its own run would replace."
            raise InvalidStudy(Problem(cause, "Read a copy of that file.", str(request.study)))

    def _survey(self, check: bool, python_reads: Sequence[str] = ()) -> Survey:
        request = self.request
        source = request.source or request.study
        return survey(source, request.changes, request.trust, self.software, check, self.cores, python_reads)

    @property
    def cores(self) -> int:
        """For the work that stays on this machine."""
        return min(self.request.workers or sys.maxsize, available_cores())

    def identity(self, tasks: Sequence[Task]) -> str:
        """Of all that the published files depend on, the report's code apart."""
        found = self.found
        keys = [task.key for task in tasks]
        described = [found.description[key] for key in ("outside_files", "plot")]
        return digest([keys, found.source["study"], found.digests, *described])

    def inputs(self) -> set[str]:
        """With those of the study as it is written, which a look with `--set` must spare too."""
        if not self.request.changes or self.request.source:
            return self.found.inputs
        source = read_source(self.request.study, trust=False)
        return self.found.inputs | {os.path.realpath(full_path(source, n)) for n in files_named(source)}

    @cached_property
    def missing(self) -> set[str]:
        return Results(self.folder.path).not_reusable([task.key for task in self.found.tasks])

    @cached_property
    def left_out(self) -> list[str]:
        """The outputs that were not asked for, and have no current result."""
        outputs = (task.output for task in self.found.tasks if task.key in self.missing)
        return [output for output in dict.fromkeys(outputs) if output not in self.asked]

    @cached_property
    def tasks(self) -> list[Task]:
        return [task for task in self.found.tasks if task.output not in self.left_out]

    @cached_property
    def pending(self) -> list[Task]:
        return [task for task in self.tasks if task.key in self.missing]

    @cached_property
    def up_to_date(self) -> bool:
        report = software.report_digest() if self.request.report else None
        return not self.pending and Published(self.folder).holds(self.identity(self.tasks), report)

    def explain(self) -> list[str]:
        """A line for each output, on what would run and why."""
        before = {(task.output, digest(task.point)): task for task in self.folder.last_tasks()}
        known = {output for output, _ in before}
        reasons: dict[str, Counter[str]] = {task.output: Counter() for task in self.tasks}
        for task in self.pending:
            reasons[task.output][_reason(task, before.get((task.output, digest(task.point))), known)] += 1
        points = Counter(task.output for task in self.tasks)
        lines = []
        for output, counts in reasons.items():
            share = f" at {counts.total()} of {points[output]} points" if points[output] > 1 else ""
            lines.append(
                f"{output}: would run{share} ({'; '.join(counts)})" if counts else f"{output}: up to date"
            )
        lines += [f"{output}: not asked for, and has no current result" for output in self.left_out]
        lines += [
            f"{output}: would leave the results" for output in sorted(known - {*points, *self.left_out})
        ]
        files = "The summary and the report" if self.request.report else "The summary"
        return [*lines, "Nothing to do." if self.up_to_date else f"{files} would be written."]

    def plan(self) -> Plan:
        request, found = self.request, self.found
        keys = {task.key for task in self.pending}
        costs = {key: cost for key, cost in found.costs.items() if key in keys}
        folder = Path(found.source["folder"])
        # Swept paths stay as they are, since the summary shows them and the random numbers follow them.
        fixed = {
            k: v for k, v in found.source["study"].items() if k in ("data", "python", "workspace", "plot")
        }
        record = {
            "owner": self.folder.owner_record(request.study, self.is_blind),
            "study": found.source["study"] | with_files(fixed, "", lambda name: portable(name, folder)),
            "identity": self.identity(self.tasks),
            "report_code": software.report_digest() if request.report else None,
            "description": found.description,
            "files": [file | {"path": portable(file["path"], folder)} for file in found.files.values()],
            "digests": found.digests,
            "started": self.started,
            "cores": self.cores,
            "computed": len(self.pending),
            "inputs": sorted(self.inputs()),
            "python_reads": found.python_reads,
            "code_inputs": found.code_inputs,
            "python_directory": str(Path.cwd()) if found.description["python_digest"] else None,
        }
        return Plan(
            token=os.urandom(4).hex(),
            folder=str(self.folder.path),
            source=found.source,
            trust=request.trust,
            report=request.report,
            remote=request.remote,
            software=self.software,
            tasks=self.tasks,
            jobs=pack_jobs(self.tasks, costs, request.workers, request.device),
            simulating=[key for key, cost in costs.items() if cost.will_simulate],
            adjustments=[family for family in found.families if keys.intersection(family["tasks"])],
            record=record,
        )

    @property
    def is_blind(self) -> bool:
        return bool(self.found.description["blind"])

    @property
    def private_folders(self) -> list[Path]:
        return [self.folder.path, Path(self.found.source["folder"]), Path.cwd()]

    def freeze(self, work: Path) -> Plan:
        """Saves the plan in place of any earlier one. The caller holds the folder's lock."""
        self.folder.claim(self.request.study, self.is_blind)
        Results(self.folder.path).discard({task.key for task in self.pending})
        remove_logs(self.folder.store)
        redact_logs(self.folder.store, self.private_folders)
        shutil.rmtree(work, ignore_errors=True)
        plan = self.plan()
        plan.save(work)
        return plan


def _check_cluster_paths(results: Path) -> None:
    """Snakemake's executors put these into shell commands, with little or no quoting."""
    if odd := re.search(r"[^\w ./@+=,:-]", str(results)):
        cause = f"A cluster's job scripts cannot safely hold the `{odd[0]}` in this path."
        raise InvalidStudy(Problem(cause, "Rename the study, or choose another `--results`.", str(results)))
    if shlex.quote(sys.executable) != sys.executable:
        cause = "Snakemake cannot start jobs on a cluster from a Python with a space or such in its path."
        raise InvalidStudy(Problem(cause, "Install it elsewhere, or call it through a link.", sys.executable))


def _reason(task: Task, before: Task | None, known_outputs: set[str]) -> str:
    if before is None:
        return "new sweep point" if task.output in known_outputs else "no earlier result"
    if before.key == task.key:
        return "its stored result is missing or damaged, or may not last"
    if specs()[task.kind].reads_results:
        return "its tests or options changed"
    return f"changed: {', '.join(changed_parts(before, task))}"
