"""The command that every rule runs: `python -m inference.pipeline.job WORK TOKEN LATENCY JOB`.

LATENCY is how many seconds another node's files may take to show. A job that computes runs the same command
again as its worker, with `first` or `retry` and a pipe's descriptor added. Under `inference run` a fork
server stands in for the new process. Imports are late, so that the first process is quick.
"""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from inference.pipeline import THREAD_SETTINGS, collect_garbage_seldom, exit_now

if TYPE_CHECKING:
    import subprocess

    from inference.pipeline.forkserver import Fork
    from inference.pipeline.plan import Plan

# Holds the user's XDG_CACHE_HOME while Snakemake is given another.
USER_CACHE = "INFERENCE_USER_CACHE"
# These hold the addresses of the fork servers, for workers and for the last job.
WORKER_SERVER, REPORT_SERVER = "INFERENCE_WORKER_SERVER", "INFERENCE_REPORT_SERVER"


def run_job(work: str, token: str, latency: str, name: str, attempt: str = "", pipe: str = "") -> int:
    arguments = [work, token, latency, name]
    # The study's own code may start another run, which must not find them.
    workers, reports = (os.environ.pop(variable, "") for variable in (WORKER_SERVER, REPORT_SERVER))

    def load() -> "Plan":
        from inference.pipeline.plan import Plan

        plan = Plan.load(Path(work))
        if plan.token != token:
            sys.exit("This job belongs to a run that a later one has replaced.")
        return plan

    if name not in ("adjust", "report"):
        from inference.pipeline import supervisor

        if attempt:
            return supervisor.work(load(), name, int(pipe), Path(work), attempt == "retry")
        return supervisor.supervise(lambda mode, end: _start(workers, [*arguments, mode], [end]), load, name)
    if reports:
        return _start(reports, arguments, []).wait()
    plan = load()
    if plan.remote:
        _wait_for_results(plan, float(latency))
    if name == "adjust":
        from inference.pipeline.adjusting import store_adjustments

        store_adjustments(plan)
    else:
        from inference.pipeline.publish import publish

        publish(plan, Path(work))
    return 0


def _wait_for_results(plan: "Plan", seconds: float) -> None:
    """Snakemake has waited for the jobs' markers, which may show before the results in another folder."""
    from inference.pipeline.sharing import comes_true
    from inference.store import Results

    keys = [plan.tasks[number].key for job in plan.jobs.values() for number in job.tasks]
    results = Results(Path(plan.folder))

    def all_show() -> bool:
        keys[:] = results.missing(keys)
        return not keys

    if not comes_true(all_show, seconds):
        sys.exit(f"A result that a job has written cannot be seen here after {seconds:g} s (`latency-wait`).")


def _start(server: str, arguments: list[str], passed: list[int]) -> "Fork | subprocess.Popen[bytes]":
    """`main` in another process, with the `passed` descriptors as its last arguments."""
    if server:
        from inference.pipeline.forkserver import Fork

        return Fork(server, arguments, passed)
    import subprocess

    command = [sys.executable, "-P", "-m", "inference.pipeline.job", *arguments, *map(str, passed)]
    return subprocess.Popen(command, pass_fds=passed)


def main(arguments: Sequence[str]) -> NoReturn:
    try:
        status = run_job(*arguments)
    except OSError as error:
        sys.exit(str(error))
    exit_now(1 if status else 0)


if __name__ == "__main__":
    collect_garbage_seldom()
    os.environ.update(THREAD_SETTINGS)
    if USER_CACHE in os.environ:
        os.environ["XDG_CACHE_HOME"] = os.environ.pop(USER_CACHE)
        # Some libraries would take an empty one for the current folder.
        if not os.environ["XDG_CACHE_HOME"]:
            del os.environ["XDG_CACHE_HOME"]
    main(sys.argv[1:])
