"""The command that every rule runs: `python -m inference.pipeline.job WORK TOKEN LATENCY JOB`.

LATENCY is how many seconds another node's files may take to show. A job that computes runs the same command
again as its worker, with a pipe's descriptor added, and `retry` after a crash. Imports are late, so that the
first process is quick.
"""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from inference.pipeline import collect_garbage_seldom

if TYPE_CHECKING:
    from inference.pipeline.plan import Plan

THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "PJRT_NPROC",
)
# Holds the user's XDG_CACHE_HOME while Snakemake is given another.
USER_CACHE = "INFERENCE_USER_CACHE"


def run_job(work: str, token: str, latency: str, name: str, pipe: str | None = None, retry: str = "") -> int:
    def load() -> "Plan":
        from inference.pipeline.plan import Plan

        plan = Plan.load(Path(work))
        if plan.token != token:
            sys.exit("This job belongs to a run that a later one has replaced.")
        return plan

    if name not in ("adjust", "report"):
        from inference.pipeline import supervisor

        if pipe is not None:
            return supervisor.work(load(), name, int(pipe), Path(work), bool(retry))
        command = [sys.executable, "-P", "-m", "inference.pipeline.job", work, token, latency, name]
        return supervisor.supervise(command, load, name)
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


if __name__ == "__main__":
    collect_garbage_seldom()
    # Before NumPy loads: threads change the last bits of sums, and a process a core is faster anyway.
    os.environ.update(dict.fromkeys(THREAD_SETTINGS, "1"))
    if USER_CACHE in os.environ:
        os.environ["XDG_CACHE_HOME"] = os.environ.pop(USER_CACHE)
    try:
        status = run_job(*sys.argv[1:])
    except OSError as error:
        sys.exit(str(error))
    # Taking the libraries apart would only keep the next job waiting.
    os._exit(1 if status else 0)
