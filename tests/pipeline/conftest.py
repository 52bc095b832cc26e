import csv
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import yaml

from inference.pipeline.adjusting import store_adjustments
from inference.pipeline.publish import publish
from inference.pipeline.request import Planner, Request
from inference.pipeline.worker import Worker


class Bench:
    """A study file in a test's folder, and ways to run it."""

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "study.yaml"
        self.results = folder / "results" / "study"
        self.started = []
        self.study = {
            "data": {"x": [1, 2, 4], "sigma": [0.5, 1, 2], "shift": 0},
            "parameters": {"mu": None},
            "model": {"x": "normal(mu + shift, sigma)"},
            "outputs": {"fit": {"kind": "estimate"}},
        }
        self.write()

    def write(self, **sections):
        self.study |= sections
        self.path.write_text(yaml.safe_dump(self.study, sort_keys=False))

    def planner(self, **options):
        return Planner(Request(self.path, self.folder / "results", **{"report": False, **options}))

    def run_here(self, planner=None, **options):
        """A run's jobs one by one in this process, which spares a test the start of Snakemake and JAX."""
        planner, work = planner or self.planner(**options), self.folder / "work"
        with planner.folder.lock():
            plan = planner.freeze(work)
            for name in plan.jobs:
                Worker(plan, name).run()
            if plan.adjustments:
                store_adjustments(plan)
            publish(plan, work)
        return [task.output for task in planner.pending]

    def start(self, *arguments):
        """`inference run` in a process group of its own, as a shell would start it."""
        line = [sys.executable, "-P", "-m", "inference", "run", "study.yaml", "--no-report", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        # Tests started in the background ignore Ctrl-C, and the run would inherit that.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self.started.append(subprocess.Popen(line, cwd=self.folder, text=True, process_group=0, **pipes))
        return self.started[-1]

    def wait_until(self, condition, process):
        deadline = time.monotonic() + 300
        while not condition():
            assert process.poll() is None, process.communicate()
            assert time.monotonic() < deadline
            time.sleep(0.01)

    def blocks(self):
        return {path for path in self.results.glob(".store/checkpoints/*/*-*") if not path.suffix}

    def summary(self):
        return (self.results / "summary.csv").read_bytes()

    def rows(self, **wanted):
        with (self.results / "summary.csv").open(encoding="utf-8", newline="") as file:
            return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]

    def published(self):
        files = (path for path in self.results.rglob("*") if path.is_file() and ".store" not in path.parts)
        return {path.relative_to(self.results): path.read_bytes() for path in files}


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bench = Bench(Path(tmp_path))
    yield bench
    for process in bench.started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
