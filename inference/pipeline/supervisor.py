"""Runs a job's worker in a child process, so that a crash costs one task and not the rest of its pack."""

import os
import signal
import sys
import threading
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inference.pipeline.plan import Plan
    from inference.store import Task

CRASHES = {signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGFPE}
ATTEMPTS = 2
# Otherwise the first process takes most of the card's memory.
ON_A_GPU = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
# Timing rival kernels takes long, and which of them wins would change the last bits from run to run.
DETERMINISTIC = "--xla_gpu_deterministic_ops=true --xla_gpu_autotune_level=0"
# glibc's M_TRIM_THRESHOLD and M_MMAP_THRESHOLD. With its own, it hands each batch's arrays back to the
# system, and the next batch pays to get them again.
MALLOC_OPTIONS = {-1: 2**27, -3: 2**25}


def supervise(start: Callable[[str, int], Any], load_plan: Callable[[], "Plan"], name: str) -> int:
    """The job's exit status. `start` gives a process that calls `work`, and is used again after a crash."""
    deaths = Counter[str]()
    while True:
        status, key = _run_worker(start, "retry" if deaths else "first")
        if -status not in CRASHES | {signal.SIGKILL}:
            return status
        from inference.pipeline.worker import Worker

        worker = Worker(load_plan(), name)
        if worker.shard is not None:
            # A shard only helps: each task has a job of its own, which sees it through.
            return 0
        # SIGKILL is how a machine answers a lack of memory. A cluster is asked again, for more.
        if not key or (worker.plan.remote and -status == signal.SIGKILL):
            return status
        deaths[key] += 1
        if deaths[key] > ATTEMPTS:
            return status
        if deaths[key] == ATTEMPTS:
            task = next(task for task in worker.tasks if task.key == key)
            worker.store_crash(task, signal.Signals(-status).name)


def _run_worker(start: Callable[[str, int], Any], attempt: str) -> tuple[int, str]:
    """The exit status, and the key of the last task begun."""
    reading, writing = os.pipe()
    child = start(attempt, writing)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        keys = pipe.read().split()
    return child.wait(), keys[-1] if keys else ""


def work(plan: "Plan", name: str, pipe: int, folder: Path, is_retry: bool) -> int:
    """The child's side. It writes the key of each task, or of a batch's first, to the pipe before it begins.

    After a crash it makes no batches, so that the next one shows which task is to blame.
    """
    os.set_inheritable(pipe, False)
    os.environ["JAX_PLATFORMS"] = "cuda,cpu" if plan.jobs[name].gpu else "cpu"
    if plan.jobs[name].gpu:
        # Of two settings of one flag, XLA takes the later: the user's.
        flags = f"{DETERMINISTIC} {os.environ.get('XLA_FLAGS', '')}"
        os.environ.update(ON_A_GPU | os.environ | {"XLA_FLAGS": flags.strip()})
    import ctypes
    import traceback

    from inference.errors import InvalidStudy
    from inference.pipeline import RunStopped
    from inference.pipeline.activity import Activity
    from inference.pipeline.worker import Worker

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        for option, value in MALLOC_OPTIONS.items():
            mallopt(option, value)
    activity = Activity(folder / f"{name}.activity")

    def announce(task: "Task") -> None:
        activity.begin(task.output)
        os.write(pipe, f"{task.key}\n".encode())

    try:
        worker = Worker(plan, name, announce)
        if is_retry:
            worker.most_in_a_batch, worker.spare = 1, []
        threading.Thread(target=worker.exit_when_all_are_finished, daemon=True).start()
        threading.Thread(target=activity.report, daemon=True).start()
        worker.run()
    except (RunStopped, InvalidStudy, OSError) as error:
        print(error, file=sys.stderr, flush=True)
        return 1
    except SystemExit as end:
        return 1 if end.code else 0
    except BaseException:
        traceback.print_exc()
        return 1
    return 0
