"""A study to a plan of tasks, the jobs that compute them, and the results folder that they fill."""

import atexit
import gc
import os
import sys
from typing import NoReturn

# To be set before NumPy loads: threads change the last bits of sums, and a process a core is faster anyway.
THREAD_SETTINGS = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "PJRT_NPROC": "1",
}


class RunStopped(Exception):
    """The run of a valid study did not reach its end. What it finished is kept for the next run."""


def collect_garbage_seldom() -> None:
    """For a process of our own. Libraries and a sweep's points make many objects, and few cycles."""
    gc.set_threshold(10_000, 20, 100)
    atexit.register(gc.freeze)


def exit_now(status: int) -> NoReturn:
    """Skips taking the libraries apart, which would keep the next job waiting, but ends a study's pools."""
    if multiprocessing := sys.modules.get("multiprocessing.process"):
        for child in multiprocessing.active_children():
            child.kill()
    os._exit(status)
