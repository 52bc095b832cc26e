"""The plan for a Snakefile, whether `inference run` made it or plain `snakemake` has to."""

import hashlib
import inspect
import math
import subprocess
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from inference.errors import InvalidStudy, Problem, nearest
from inference.outputs.registry import wording_of
from inference.pipeline.folder import Folder, file_digest
from inference.pipeline.plan import Plan
from inference.pipeline.software import default_device, shipped
from inference.store import Results, Run

SETTINGS = ("study", "results", "set", "only", "report", "trust", "device")
# Open until Snakemake exits.
_locks: dict[Path, IO[bytes]] = {}


class Workload:
    """No path or name of a user's is in the graph or in a command: those are in the plan alone."""

    def __init__(self, config: Mapping[str, Any], workflow: Any) -> None:
        self.launched = "plan" in config
        self.settled = False
        self.workflow = workflow
        executor, self.on_cluster = _executor(workflow)
        if self.launched:
            self.work = Path(config["plan"])
            self.plan = Plan.load(self.work)
        else:
            self._prepare(config, workflow)
        if executor == "slurm":
            from inference.pipeline.slurm import Executor

            Executor.serve(self.is_spare)

    def _prepare(self, config: Mapping[str, Any], workflow: Any) -> None:
        study = Path(str(config.get("study", shipped("config") / "challenger.yaml")))
        results = Path(str(config.get("results", "results")))
        name = hashlib.sha256(bytes(Folder.of(study, results).path)).hexdigest()[:12]
        self.work = Path(".snakemake/inference") / name
        try:
            self.plan = (
                self._plan(study, results, config, workflow)
                if workflow.is_main_process
                else Plan.load(self.work)
            )
        except InvalidStudy as error:
            print(error, file=sys.stderr)
            sys.exit(2)

    def _plan(self, study: Path, results: Path, config: Mapping[str, Any], workflow: Any) -> Plan:
        from inference.pipeline.request import Planner, Request

        if unknown := [key for key in config if key not in SETTINGS]:
            raise InvalidStudy(
                *(Problem(f"`{k}` is not a setting.", nearest(k, SETTINGS), "config") for k in unknown)
            )
        cores, only = workflow.resource_settings.cores, config.get("only", [])
        on_cluster = self.on_cluster
        request = Request(
            study,
            results,
            changes=config.get("set", {}),
            only=only if isinstance(only, list) else [only],
            report=str(config.get("report")).lower() != "false",
            trust=str(config.get("trust")).lower() == "true",
            workers=None if on_cluster else cores or 1,
            device=config.get("device") or default_device(on_cluster),
            remote=on_cluster,
        )
        planner, folder = Planner(request), request.folder
        dry_run = workflow.output_settings.dryrun
        if not dry_run and folder.path not in _locks:
            _locks[folder.path] = folder.lock()
            self._drop_stale_locks()
        self.settled = (
            planner.up_to_date
            and file_digest(self.work / "summary.csv") == file_digest(folder.path / "summary.csv")
            and not Run.open(folder.path).has_failed
        )
        return planner.plan() if dry_run or self.settled else planner.freeze(self.work)

    def _drop_stale_locks(self) -> None:
        """We hold the folder, so a lock of Snakemake's on our files is that of a run that was killed."""
        for lock in Path(".snakemake/locks").glob("*.output.lock"):
            if f"{self.work}/" in lock.read_text():
                lock.with_name(lock.name.replace("output", "input")).unlink(missing_ok=True)
                lock.unlink()

    def path(self, name: str) -> str:
        return str(self.work / self.plan.token / name)

    def command(self) -> list[str]:
        """What every rule runs, but for the job's name."""
        settings = self.workflow.execution_settings
        latency = settings.latency_wait if settings and self.plan.remote else 0
        job = [sys.executable, "-P", "-m", "inference.pipeline.job", str(self.work), self.plan.token]
        return [*job, str(latency)]

    @cached_property
    def results(self) -> Results:
        return Results(Path(self.plan.folder))

    def is_stored(self, job: str) -> bool:
        """Whether the tasks of that job have their results, whichever job computed them."""
        return not self.results.missing(self.plan.tasks[number].key for number in self.plan.jobs[job].tasks)

    def is_spare(self, output: str) -> bool:
        """Whether that is the output of one of our jobs, for which no work is left."""
        job = Path(output).stem
        if job not in self.plan.jobs or output != self.path(f"{job}.done"):
            return False
        return all(map(self.is_stored, [job] if self.plan.jobs[job].tasks else self.plan.jobs))

    def memory_mb(self, job: str, attempt: int) -> int:
        return int(self.plan.jobs[job].memory_mb * 2 ** (attempt - 1))

    def minutes(self, job: str, attempt: int) -> int:
        """Generous, since the estimate is rough. A job that still runs out resumes from its checkpoints."""
        return min(int((15 + math.ceil(self.plan.jobs[job].seconds / 6)) * 3 ** (attempt - 1)), 24 * 60)

    def conclude(self) -> None:
        """Prints the results, as `inference run` does, and ends with its exit status."""
        if not self.launched:
            from inference.report.terminal import Printer

            run = Run.open(Path(self.plan.folder))
            Printer(wording_of).finish(run)
            print(*(() if self.settled else run.remarks), f"Results: {run.folder}", sep="\n")
            if run.has_failed:
                sys.exit(1)

    def recover(self) -> None:
        """Publishes, and ends as a run that succeeded, if other jobs did the work of those that failed."""
        failed = [job for job in self.plan.jobs if not Path(self.path(f"{job}.done")).exists()]
        if not failed or not all(map(self.is_stored, failed)):
            return
        print(f"Every task is stored, without {', '.join(failed)}.", file=sys.stderr, flush=True)
        for job in ["adjust"] * bool(self.plan.adjustments) + ["report"]:
            with Path(self.path(f"{job}.log")).open("w") as log:
                if subprocess.run([*self.command(), job], stdout=log, stderr=log).returncode:
                    return
        self.conclude()
        sys.exit(0)


def _executor(workflow: Any) -> tuple[str | None, bool]:
    """The name of Snakemake's executor, and whether it sends jobs to other machines.

    Snakemake tells a workflow only after reading it, so this looks in the call from its command line.
    """
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "args_to_api":
        frame = frame.f_back
    if frame is None:
        # Through its API, a limit on the number of jobs is the only sign of a cluster.
        return None, workflow.resource_settings.nodes is not None
    plugin = frame.f_locals["executor_plugin"]
    return plugin.name, plugin.common_settings.non_local_exec
