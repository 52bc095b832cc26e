"""One command's runs: validate every study, then for each lock, plan, and let Snakemake do the rest."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inference.errors import InvalidStudy, Problem
from inference.pipeline import RunStopped, launch
from inference.pipeline.folder import Folder
from inference.pipeline.forks import may_fork
from inference.pipeline.logs import redact_logs, remove_logs
from inference.pipeline.profiles import Queue, SnakemakeProfile
from inference.pipeline.software import available_cores, default_device
from inference.store import Run

if TYPE_CHECKING:
    from inference.pipeline.preloading import Servers
    from inference.pipeline.request import Planner
    from inference.report.terminal import Printer


@dataclass(frozen=True)
class Settings:
    """The options of `inference run`."""

    results: Path = Path("results")
    cores: int | None = None
    # Values by dotted path, or texts such as "data.n=3".
    changes: Mapping[str, Any] | Sequence[str] = ()
    only: Sequence[str] = ()
    report: bool = True
    profile: str | None = None
    trust: bool = False
    device: str | None = None
    quiet: bool = False
    account: str | None = None
    partition: str | None = None
    jobs: int | None = None
    budget: str | float | None = None


class Session:
    """On entry, raises InvalidStudy unless all the studies can run.

    With `is_command` the process is ours alone, and jobs may be forked from it.
    """

    def __init__(
        self,
        studies: Sequence[Path],
        settings: Settings,
        dry_run: bool = False,
        source: Any = None,
        is_command: bool = False,
    ) -> None:
        self.studies, self.settings, self.dry_run, self.source = studies, settings, dry_run, source
        self.engine, self.is_command = launch.Engine(), is_command
        self.servers: Servers | None = None
        self.planners: list[Planner] = []

    def __enter__(self) -> "Session":
        first = self.studies[0]
        if not self.dry_run and not Folder.of(first, self.settings.results).seems_to_hold(first):
            self.engine.start()
        try:
            self._validate()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self.engine.stop()
        if self.servers:
            self.servers.stop()

    def _validate(self) -> None:
        from inference.pipeline.request import Planner, Request

        settings = self.settings
        if settings.cores is not None and settings.cores < 1:
            raise InvalidStudy(Problem("A run needs at least one core.", "", "--cores"))
        if settings.device not in (None, "cpu", "gpu"):
            raise InvalidStudy(
                Problem(f"`{settings.device}` is no device.", "Choose `cpu` or `gpu`.", "--device")
            )
        profile = SnakemakeProfile.load(settings.profile)
        given, remote = profile.settings, profile.remote
        local_cores = given["cores"] if isinstance(given.get("cores"), int) else available_cores()
        workers = settings.cores or (None if remote else local_cores)
        device = settings.device or default_device(remote)
        queue = Queue(settings.account, settings.partition, settings.jobs)
        self.invocation = launch.Invocation.of(profile, queue, workers, device != "cpu")
        # A profile of the user's may run jobs in an environment of its own.
        if self.is_command and not self.dry_run and not settings.profile and device == "cpu" and may_fork():
            self._start_servers()

        changes, problems = read_changes(settings.changes), []
        if settings.budget is not None:
            if "budget" in changes:
                raise InvalidStudy(Problem("`--set` gives a budget too.", "Keep one of them.", "--budget"))
            changes = {**changes, "budget": read_budget(settings.budget)}
        owners: dict[Path, Path] = {}
        for study in dict.fromkeys(self.studies):
            request = Request(
                study,
                settings.results,
                changes,
                settings.only,
                settings.report,
                settings.trust,
                workers,
                device,
                remote,
                self.source,
            )
            if (other := owners.setdefault(request.folder.path, study)) != study:
                cause = f"This study and {other} would share the folder {request.folder.path}."
                problems.append(
                    Problem(cause, "Rename one, or run them with different `--results`.", str(study))
                )
            try:
                self.planners.append(Planner(request))
            except InvalidStudy as error:
                problems += error.problems
        if problems:
            raise InvalidStudy(*problems)

    def _start_servers(self) -> None:
        """Before any study is read, so that they hold nothing of one, nor of its Python code."""
        from inference.pipeline.preloading import Servers

        engine = self.engine.process
        self.servers = Servers(unused=[engine.stdin] if engine and engine.stdin else [])
        if engine:
            self.servers.warm_up()

    def carry_out(self, planner: "Planner", prints_results: bool = False) -> Run:
        from inference.outputs.registry import wording_of
        from inference.report.terminal import Printer

        printer = Printer(wording_of) if prints_results else None
        run = self._run(planner, printer)
        if printer:
            printer.finish(run)
        return run

    def _run(self, planner: "Planner", printer: "Printer | None") -> Run:
        folder = planner.folder
        try:
            with folder.lock(), ExitStack() as stack:
                if planner.up_to_date:
                    folder.claim(planner.request.study, planner.is_blind)
                    remove_logs(folder.store)
                    return Run.open(folder.path)
                # Whatever happens, Snakemake ends before its logs are redacted, and before the lock ends.
                stack.callback(redact_logs, folder.store, planner.private_folders)
                stack.callback(self.engine.stop)
                plan, tick = planner.freeze(folder.store / launch.WORK), None
                invocation = self.invocation
                if self.servers:
                    invocation = replace(invocation, environment=self.servers.ready_for(plan))
                if not self.settings.quiet:
                    from inference.pipeline.progress import watching

                    tick = stack.enter_context(watching(plan, folder.store / launch.WORK, printer))
                self.engine.run(folder.store, invocation, tick)
                remove_logs(folder.store)
                run = Run.open(folder.path)
                for remark in () if self.settings.quiet else run.remarks:
                    print(f"{folder.path}: {remark}", file=sys.stderr)
                return run
        except OSError as error:
            place = error.filename or folder.path
            raise RunStopped(f"The run stopped: {place}: {error.strerror}.\n  {launch.CARRY_ON}") from error


def read_changes(changes: Mapping[str, Any] | Sequence[str]) -> Mapping[str, Any]:
    from inference.study.changes import parse_change

    if isinstance(changes, Mapping):
        return changes
    return dict(map(parse_change, [changes] if isinstance(changes, str) else changes))


def read_budget(budget: str | float) -> str | float:
    from inference.study.fields import Slip, duration

    try:
        duration(budget)
    except Slip as slip:
        raise InvalidStudy(Problem(slip.cause, slip.remedy, "--budget")) from None
    return budget
