"""The workflow under plain Snakemake, and how tasks become its jobs."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from inference.pipeline import software
from inference.pipeline.costs import Cost
from inference.pipeline.plan import PROCESSES_ON_A_GPU, pack_jobs
from inference.pipeline.worker import Worker
from inference.store import Task

SNAKEMAKE = [sys.executable, "-m", "snakemake", "--cores", "2"]


def snakemake(*arguments, status=0):
    done = subprocess.run([*SNAKEMAKE, *arguments], capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def test_plain_snakemake_carries_on_after_a_kill_with_no_unlocking(bench, root):
    arguments = ["--snakefile", root / "Snakefile", "--config", "study=study.yaml", "report=false"]
    killed = subprocess.Popen([*SNAKEMAKE, *arguments], stderr=subprocess.PIPE, process_group=0)
    bench.started.append(killed)
    bench.wait_until(lambda: any(bench.folder.glob(".snakemake/inference/*/*/*.log")), killed)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.wait()
    assert any(bench.folder.glob(".snakemake/locks/*"))
    assert "1.33" in snakemake(*arguments)
    assert "Nothing to be done" in snakemake(*arguments)
    bench.write(model={"x": "normal(muu, sigma)"})
    said = snakemake(*arguments, status=2)
    assert "study.yaml:" in said
    assert "Traceback" not in said


def test_each_of_the_five_steps_has_a_rule(bench, root):
    said = snakemake("--snakefile", root / "Snakefile", "--dry-run")
    assert all(
        f"rule {name}:" in said for name in ("estimate", "interval", "test", "power", "mcmc", "report")
    )
    assert not (bench.folder / "results").exists()


def test_the_workflow_can_be_imported_as_a_module(bench, root):
    page = (root / "docs" / "sweeps-and-clusters.md").read_text()
    importing = page.split("```snakefile\n")[1].split("```")[0]
    (bench.folder / "Snakefile").write_text(importing.replace("path/to/checkout", str(root)))
    snakemake("copy.csv")
    assert (bench.folder / "copy.csv").read_bytes() == bench.summary()
    assert bench.rows(quantity="estimate")[0]["value"].startswith("0.3333")


def test_gpu_jobs_ask_for_the_resource(bench, root):
    bench.write(outputs={"zero": {"kind": "test", "h0": {"mu": 0}}})
    said = snakemake("-n", "--snakefile", root / "Snakefile", "--config", "study=study.yaml", "device=gpu")
    assert "gpu=1" in said
    assert "rule shard" in said


@pytest.mark.parametrize(
    ("has_card", "cores", "on_cluster", "on_the_card"),
    [
        (True, 2, False, {"long"}),
        (True, 16, False, set()),
        (True, 16, True, {"long"}),
        (False, 2, False, set()),
    ],
)
def test_by_default_a_gpu_gets_only_long_work_and_only_beside_few_cores(
    bench, monkeypatch, has_card, cores, on_cluster, on_the_card
):
    monkeypatch.setattr(software, "has_gpu", lambda _: has_card)
    monkeypatch.setattr(software, "available_cores", lambda: cores)
    test = {"kind": "test", "h0": {"mu": 0}}
    bench.write(outputs={"fit": {"kind": "estimate"}, "short": test, "long": test | {"toys": 10_000_000}})
    plan = bench.planner(device=software.default_device(on_cluster), workers=2).plan()
    assert {plan.tasks[k].output for job in plan.jobs.values() if job.gpu for k in job.tasks} == on_the_card


def test_a_shard_keeps_to_the_tasks_of_its_own_device(bench):
    profile = {"kind": "interval", "of": "mu", "method": "profile"}
    bench.write(
        outputs={"fit": {"kind": "estimate"}, "profile": profile, "belt": profile | {"method": "neyman"}}
    )
    planner = bench.planner(device="gpu", workers=16)
    with planner.folder.lock():
        plan = planner.freeze(bench.folder / "work")
    for name, job in plan.jobs.items():
        assert {task.output == "belt" for task in Worker(plan, name).tasks} == {job.gpu}
    assert sum(job.gpu for job in plan.jobs.values()) == PROCESSES_ON_A_GPU


def jobs(kind, count, cost, workers):
    tasks = [Task("output", kind, {"point": number}, str(number)) for number in range(count)]
    found = pack_jobs(tasks, {task.key: replace(cost, rule=kind) for task in tasks}, workers, "cpu")
    assert sorted(position for job in found.values() for position in job.tasks) == list(range(count))
    return list(found)


def test_small_tasks_are_packed_and_long_ones_get_shards():
    fit, day = Cost("estimate", 0.004, 1500, False, False), Cost("test", 86400, 1500, True, True)
    assert jobs("estimate", 1, fit, workers=64) == ["estimate-0"]
    assert jobs("estimate", 1000, fit, workers=2) == ["estimate-0", "estimate-1"]
    assert jobs("estimate", 1000, fit, workers=3) == ["estimate-0", "estimate-1", "shard-0"]
    assert jobs("estimate", 1000, fit, workers=None) == ["estimate-0"]
    assert jobs("test", 1, day, workers=3) == ["test-0", "shard-0", "shard-1"]
    assert len(jobs("test", 1, day, workers=None)) == 720
