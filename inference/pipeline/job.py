"""The command that every rule runs: `python -m inference.pipeline.job WORK TOKEN JOB`."""

import os
import sys
from pathlib import Path

from inference.pipeline.plan import Plan

THREAD_SETTINGS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "PJRT_NPROC",
)


def run_job(work: Path, token: str, name: str) -> int:
    plan = Plan.load(work)
    if plan.token != token:
        sys.exit("This job belongs to a run that a later one has replaced.")
    if name == "adjust":
        from inference.pipeline.adjusting import store_adjustments

        store_adjustments(plan)
    elif name == "report":
        from inference.pipeline.publish import publish

        publish(plan, work)
    else:
        from inference.pipeline.supervisor import supervise

        return supervise(plan, name)
    return 0


if __name__ == "__main__":
    # Before NumPy loads: threads change the last bits of sums, and a process a core is faster anyway.
    os.environ.update(dict.fromkeys(THREAD_SETTINGS, "1"))
    try:
        status = run_job(Path(sys.argv[1]), *sys.argv[2:])
    except OSError as error:
        sys.exit(str(error))
    # Taking the libraries apart would only keep the next job waiting.
    os._exit(1 if status else 0)
