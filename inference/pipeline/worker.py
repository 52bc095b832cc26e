"""The work of one job: its own tasks, or for a shard whatever is left of any other job's."""

import errno
import shutil
import sys
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import chdir, nullcontext, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from inference.copies import altered
from inference.pipeline import RunStopped, exit_now
from inference.pipeline.folder import Folder
from inference.pipeline.places import without_paths
from inference.pipeline.plan import Plan
from inference.pipeline.sharing import Claims, FinishedElsewhere, SharedRunner, Tally
from inference.records import Figure, Result, Row
from inference.store import STORE, Results, Task, record_of

if TYPE_CHECKING:
    from inference.pipeline.keys import Keys
    from inference.study.points import Points

POLL_SECONDS, TASKS_PER_POLL = 0.03, 2000
# Shards wake one by one, so that a short run on many cores does not start a process on each.
SHARD_DELAY_SECONDS = 3.0
SHARD_STAGGER_SECONDS = 0.1
SHARD_IDLE_SECONDS = 120.0
# A batch grows until it takes this long, which an interruption may lose. Larger ones than this gain little.
BATCH_SECONDS, BATCH_GROWTH, MOST_IN_A_BATCH = 2.0, 8, 256
DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)
CHANGED = "A file that the study reads was changed during the run."
TRACEBACKS = f"{STORE}/tracebacks.log"


class NeedsToys(BaseException):
    """A task leaves its batch, so that its toys hold up no other and shards can share them."""


class Worker:
    def __init__(self, plan: Plan, name: str, on_start: Callable[[Task], None] = lambda task: None) -> None:
        self.plan, self.folder, self.on_start = plan, Folder(Path(plan.folder)), on_start
        rule, _, number = name.partition("-")
        self.shard = int(number) if rule == "shard" else None
        own = plan.jobs[name]
        jobs = [own] if self.shard is None else [job for job in plan.jobs.values() if job.gpu == own.gpu]
        self.tasks = [plan.tasks[position] for job in jobs for position in job.tasks]
        if self.shard is not None:
            self.tasks.reverse()
        # On one machine, a job that ends early takes the last points of its rule's other jobs.
        is_helpful = not plan.remote and self.shard is None
        others = [job for n, job in plan.jobs.items() if n.startswith(f"{rule}-") and job.gpu == own.gpu]
        self.spare = [plan.tasks[p] for job in others if is_helpful and job is not own for p in job.tasks][
            ::-1
        ]
        self.claims = Claims(self.folder.store / "claims")
        self.points_of = Counter(task.output for task in plan.tasks)
        self.simulating = set(plan.simulating)
        self.results, self.most_in_a_batch = Results(self.folder.path), MOST_IN_A_BATCH
        # The outputs that have turned out to need toys.
        self.unbatched: set[str] = set()

    def run(self) -> None:
        if self.shard is not None and (self.shard or not self.simulating):
            self._wait_for_long_work(min(SHARD_DELAY_SECONDS + self.shard * SHARD_STAGGER_SECONDS, 10))
        waiting, busy = self.tasks, time.monotonic()
        while waiting := self._unfinished(waiting):
            if self._take_free_tasks(waiting) or self._join_a_task(waiting):
                busy = time.monotonic()
            elif self.shard is not None and time.monotonic() > busy + SHARD_IDLE_SECONDS:
                return
            else:
                time.sleep(POLL_SECONDS)
        self._take_free_tasks(self._unfinished([*filter(self._is_pooled, self.spare)]))

    def is_finished(self, task: Task) -> bool:
        return not self.results.missing([task.key])

    def _unfinished(self, tasks: Sequence[Task]) -> list[Task]:
        missing = set(self.results.missing(task.key for task in tasks))
        return [task for task in tasks if task.key in missing]

    def exit_when_all_are_finished(self) -> None:
        """A process that is still compiling must not hold up a run whose results are all there."""
        tasks = [*self.tasks, *self.spare]
        for task in tasks:
            while task.key not in self.results.parts and not self.is_finished(task):
                # A long sweep has many files to look through, and compiles little.
                time.sleep(POLL_SECONDS * max(len(tasks) / TASKS_PER_POLL, 1))
        exit_now(0)

    def _wait_for_long_work(self, seconds: float) -> None:
        """The first shard starts as soon as any task has begun on its blocks."""
        deadline = time.monotonic() + seconds
        keys = {task.key for task in self.tasks}
        while time.monotonic() < deadline:
            if not self.shard and any(path.name in keys for path in self.folder.checkpoints("").iterdir()):
                return
            time.sleep(POLL_SECONDS)

    def _is_pooled(self, task: Task) -> bool:
        return bool(task.point) and task.key not in self.simulating

    def _take_free_tasks(self, tasks: Sequence[Task]) -> bool:
        """Sweep points are taken in batches, and then the other tasks one by one."""
        worked, size = False, 1
        queue = deque(sorted(tasks, key=lambda task: not self._is_pooled(task)))
        while claimed := list(self._claim(queue, size)):
            start = time.process_time()
            if batch := self._unfinished(claimed):
                self._compute(batch)
                each = (time.process_time() - start) / len(batch)
                # Batches shrink towards the end, so that the jobs finish together, but each has its overhead.
                seconds = min(max(each * len(queue) / 2, BATCH_SECONDS / 2), BATCH_SECONDS)
                worked, size = (
                    True,
                    max(min(int(seconds / each), BATCH_GROWTH * size, self.most_in_a_batch), 1),
                )
            for task in claimed:
                self.claims.release(task.key)
        return worked

    def _claim(self, queue: deque[Task], most: int) -> Iterator[Task]:
        """Takes from the queue the next free tasks that can share a batch."""
        count = 0
        while queue and count < most:
            is_alone = not self._is_pooled(queue[0]) or queue[0].output in self.unbatched
            if is_alone and count:
                return
            if (task := queue.popleft()).key not in self.results.parts and self.claims.take(task.key):
                count += most if is_alone else 1
                yield task

    def _join_a_task(self, tasks: Sequence[Task]) -> bool:
        shared = [t for t in tasks if t.key in self.simulating or self.folder.checkpoints(t.key).exists()]
        if shared:
            self._compute([shared[(self.shard or 0) % len(shared)]])
        return bool(shared)

    @cached_property
    def _study(self) -> tuple["Points", "Keys"]:
        from inference.outputs.load import open_points
        from inference.pipeline.keys import Keys
        from inference.study.source import Source

        source = Source.from_json(self.plan.source, self.plan.trust)
        return open_points(source, trust=self.plan.trust), Keys(self.plan.software)

    def _compute(self, batch: Sequence[Task]) -> None:
        from inference.numerics.lockstep import in_lockstep

        self.on_start(batch[0])
        start = time.perf_counter()
        # By whether the results can last, and then by key.
        found: dict[bool, dict[str, tuple[Result, Sequence[Figure]]]] = {True: {}, False: {}}

        def compute(task: Task) -> None:
            with suppress(FinishedElsewhere, NeedsToys):
                result, figures, lasting = self._result(task, is_alone=len(batch) == 1)
                found[lasting and not self._unplanned_reads()][task.key] = result, figures

        # A study's Python code finds its files as it did when it was checked.
        with chdir(directory) if (directory := self.plan.record["python_directory"]) else nullcontext():
            in_lockstep(partial(compute, task) for task in batch)
        about = {"seconds": (time.perf_counter() - start) / len(batch), "device": _device()}
        for lasting, some in found.items():
            self.results.write({key: record_of(*both, about) for key, both in some.items()}, lasting)
        if len(batch) == 1 and found[True]:
            shutil.rmtree(self.folder.checkpoints(batch[0].key), ignore_errors=True)

    def _result(self, task: Task, is_alone: bool) -> tuple[Result, Sequence[Figure], bool]:
        """The result, its figures, and whether a later run could expect the same."""
        from inference.outputs.compute import compute, failed_rows
        from inference.outputs.context import Context
        from inference.pipeline.keys import with_code_inputs
        from inference.pipeline.survey import MOST_POINTS_WITH_FIGURES

        points, keys = self._study
        study = points.study(task.point)
        reads_files = study.python_digest or any(record.path for record in study.data.files)
        if reads_files:
            now = with_code_inputs(keys.task(study, task.output, task.point), self.plan.record["code_inputs"])
            if now.key != task.key:
                raise RunStopped(CHANGED)
        shared: list[SharedRunner] = []

        def runner(label: str, numbers: range, block: Callable[[int], Tally]) -> Iterator[Tally]:
            self.unbatched.add(task.output)
            if not is_alone:
                raise NeedsToys
            if not shared:
                checkpoints = self.folder.checkpoints(task.key)
                shared.append(SharedRunner(checkpoints, self.claims, partial(self.is_finished, task)))
            return shared[0](label + self._unplanned_reads(), numbers, block)

        context = Context(study, task.output, task.point, runner=runner, is_pooled=self._is_pooled(task))
        lasting = True
        result: Result | None = None
        figures: Sequence[Figure] = ()
        try:
            result = compute(context)
            if self.points_of[task.output] <= MOST_POINTS_WITH_FIGURES:
                figures = list(result.figures())
        except RunStopped:
            raise
        except Exception as error:
            if isinstance(error, OSError) and error.errno in DISK_ERRORS:
                raise
            self._log(task)
            lasting = not (
                isinstance(error, MemoryError | OSError | ImportError) or "RESOURCE_EXHAUSTED" in str(error)
            )
            if not lasting and self.shard is not None:
                # The task's own job may well succeed, and the more likely with this one's memory.
                sys.exit(0)
            # A fault in drawing spares the numbers.
            result = result or Result(failed_rows(study.outputs[task.output], context, _note(error, lasting)))
        rows = [r.but(note=self._redacted(r.note)) if "/" in r.note else r for r in result.rows]
        # The figures' function would keep the whole fit in memory.
        return altered(result, rows=rows, figures=tuple), figures, lasting

    def _unplanned_reads(self) -> str:
        """Empty if the keys cover all that the study's Python code has read. Otherwise no result can last."""
        if not self.plan.record["python_directory"]:
            return ""
        from inference.pipeline.survey import portable_reads

        planned, read = self.plan.record["python_reads"], portable_reads(self._study[0].source)
        if any(planned.get(name, sha256) != sha256 for name, sha256 in read.items()):
            raise RunStopped(CHANGED)
        return "".join(f"{name} {read[name]}" for name in sorted(read.keys() - planned.keys()))

    def _redacted(self, text: str) -> str:
        return without_paths(text, [self.folder.path, Path(self.plan.source["folder"])])

    def store_crash(self, task: Task, signal: str) -> None:
        note = f"Its process died twice ({signal}), most likely for lack of memory. The next run tries again."
        result = Result([Row(task.kind, None, status="failed", note=note)])
        self.results.write({task.key: record_of(result, (), {})}, lasting=False)

    def _log(self, task: Task) -> None:
        text = f"{task.output} {dict(task.point) or ''}\n{traceback.format_exc()}\n"
        print(text, file=sys.stderr)
        with (self.folder.path / TRACEBACKS).open("a", encoding="utf-8") as file:
            file.write(self._redacted(text))


def _note(error: Exception, lasting: bool) -> str:
    cause = "An unexpected error" if lasting else "A lack of memory, a file or a library"
    return f"{cause} stopped this output ({type(error).__name__}). The details are in {TRACEBACKS}."


def _device() -> str:
    jax = sys.modules.get("jax")
    return str(jax.devices()[0].device_kind) if jax else "cpu"
