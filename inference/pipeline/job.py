"""The command that every rule runs: `python -m inference.pipeline.job WORK TOKEN JOB`."""

import os
import sys
from pathlib import Path

from inference.errors import InvalidStudy
from inference.pipeline import RunStopped
from inference.pipeline.plan import Plan


def run_job(work: Path, token: str, name: str) -> None:
    plan = Plan.load(work)
    if plan.token != token:
        raise RunStopped("This job belongs to a run that a later one has replaced.")
    if name == "adjust":
        from inference.pipeline.adjusting import store_adjustments

        store_adjustments(plan)
    elif name == "report":
        from inference.pipeline.publish import publish

        publish(plan, work)
    else:
        from inference.pipeline.worker import Worker

        if not plan.jobs[name].gpu:
            os.environ["JAX_PLATFORMS"] = "cpu"
        Worker(plan, name).run()


def main(work: str, token: str, name: str) -> None:
    # Set before NumPy loads: threads change the last bits of sums, and a process a core is faster anyway.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
    try:
        run_job(Path(work), token, name)
    except (RunStopped, InvalidStudy, OSError) as error:
        sys.exit(str(error))
    # Taking JAX or matplotlib apart would only keep the next job waiting.
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
