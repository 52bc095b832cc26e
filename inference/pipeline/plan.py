"""The frozen plan of one run: its tasks, and the jobs that Snakemake is to schedule."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from inference.pipeline.costs import Cost
from inference.store import Task, read_json, write_json

# A job has to be worth its start: that of a process here, and a wait in the queue on a cluster.
LOCAL_JOB_SECONDS = 1.5
CLUSTER_JOB_SECONDS = 120.0
CLUSTER_WORKERS = 1000
MOST_TASKS_IN_A_JOB = 50_000
# On one machine. Drawing toys and steering fits takes more than one core to keep a card busy.
PROCESSES_ON_A_GPU = 8


@dataclass(frozen=True)
class Job:
    # Positions in the plan's tasks. A shard has none of its own.
    tasks: Sequence[int]
    seconds: float
    memory_mb: int
    gpu: bool = False


@dataclass(frozen=True)
class Plan:
    # Sets this run apart from any job that an earlier one left behind.
    token: str
    folder: str
    source: Mapping[str, Any]
    trust: bool
    report: bool
    # Whether jobs go to other machines.
    remote: bool
    software: str
    tasks: Sequence[Task]
    # By name, such as "test-0": the rule and a number.
    jobs: Mapping[str, Job] = field(default_factory=dict)
    # The keys of the tasks that shards join at once.
    simulating: Sequence[str] = ()
    # The families of tests that are to be adjusted.
    adjustments: Sequence[Mapping[str, Any]] = ()
    # What publishing needs beside the results.
    record: Mapping[str, Any] = field(default_factory=dict)

    def save(self, work: Path) -> None:
        work.mkdir(parents=True, exist_ok=True)
        jobs = {name: vars(job) for name, job in self.jobs.items()}
        # Every job reads these, and columns are read in half the time of rows.
        tasks = [[getattr(task, part.name) for task in self.tasks] for part in fields(Task)]
        write_json(work / "plan.json", vars(self) | {"tasks": tasks, "jobs": jobs})

    @classmethod
    def load(cls, work: Path) -> "Plan":
        saved = read_json(work / "plan.json")
        jobs = {name: Job(**job) for name, job in saved["jobs"].items()}
        return cls(**saved | {"tasks": [*map(Task, *saved["tasks"])], "jobs": jobs})


def pack_jobs(
    tasks: Sequence[Task], pending: Mapping[str, Cost], workers: int | None, device: str
) -> dict[str, Job]:
    """Jobs for the pending tasks. With no number of workers, as many as the work would keep busy."""
    position = {task.key: number for number, task in enumerate(tasks)}
    groups: dict[tuple[str, bool], list[str]] = {}
    for key, cost in pending.items():
        groups.setdefault((cost.rule, cost.uses_gpu(device)), []).append(key)

    jobs: dict[str, Job] = {}
    made = Counter[str]()

    def add(rule: str, job: Job) -> None:
        jobs[f"{rule}-{made[rule]}"] = job
        made[rule] += 1

    for (rule, gpu), keys in groups.items():
        seconds = sum(pending[key].seconds for key in keys)
        worthwhile = int(seconds / (LOCAL_JOB_SECONDS if workers else CLUSTER_JOB_SECONDS))
        count = min(worthwhile, workers or CLUSTER_WORKERS, len(keys))
        count = max(count, math.ceil(len(keys) / MOST_TASKS_IN_A_JOB))
        for number in range(count):
            pack = keys[number * len(keys) // count : (number + 1) * len(keys) // count]
            costs = [pending[key] for key in pack]
            seconds, memory_mb = sum(cost.seconds for cost in costs), max(cost.memory_mb for cost in costs)
            add(rule, Job([position[key] for key in pack], seconds, memory_mb, gpu))
    # Blocks from two kinds of device would make the bytes depend on the order of the jobs.
    for gpu in (False, True) if workers else (False,):
        costs = [cost for cost in pending.values() if cost.uses_gpu(device) == gpu]
        packs = sum(job.gpu == gpu for job in jobs.values())
        for shard in _shards(costs, min(workers, PROCESSES_ON_A_GPU) if workers and gpu else workers, packs):
            add("shard", replace(shard, gpu=gpu))
    return jobs


def _shards(costs: Sequence[Cost], workers: int | None, packs: int) -> list[Job]:
    seconds = sum(cost.seconds for cost in costs)
    if workers is None:
        shared = sum(cost.seconds - cost.sampler_seconds for cost in costs)
        count = min(int(shared / CLUSTER_JOB_SECONDS), CLUSTER_WORKERS) - packs
    elif any(cost.may_simulate for cost in costs):
        count = workers - 1
    else:
        # The jobs of one rule help each other.
        count = min(workers, len(costs)) - (packs if len({cost.rule for cost in costs}) == 1 else 1)
    memory_mb = max((cost.memory_mb for cost in costs), default=0)
    return [Job((), 2 * seconds / (packs + count), memory_mb) for _ in range(count)]
