"""Starts Snakemake on a frozen plan, and says why if it stops short."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from inference.pipeline import RunStopped
from inference.pipeline.plan import PROCESSES_ON_A_GPU
from inference.pipeline.profiles import Queue, SnakemakeProfile
from inference.pipeline.software import shipped

# Snakemake runs here. Each run makes it anew, so no settings or modules come with a results folder.
WORK = Path(".snakemake/inference/run")
CARRY_ON = "Finished work is kept: the same command carries on from it."
STOP_SECONDS = 30


@dataclass(frozen=True)
class Invocation:
    """Snakemake's command line, and what is added to its environment."""

    arguments: Sequence[str]
    environment: Mapping[str, str]

    @classmethod
    def of(cls, profile: SnakemakeProfile, queue: Queue, cores: int | None, gpu: bool) -> "Invocation":
        queue.check(profile)
        # The folder's own lock takes the place of Snakemake's, which would outlive a killed run.
        arguments = ["--snakefile", str(shipped("workflow") / "Snakefile"), "--nolock", "--rerun-incomplete"]
        arguments += ["--keep-going", "--drop-metadata", "--workflow-profile", "none"]
        arguments += ["--profile", str(profile.path)]
        if queue.jobs:
            arguments += ["--jobs", str(queue.jobs)]
        if not profile.remote:
            arguments += ["--cores", str(cores)]
            arguments += ["--resources", f"gpu={PROCESSES_ON_A_GPU}"] if gpu else []
        return cls([*arguments, "--config", "plan=."], queue.environment())


class Engine:
    """Runs Snakemake. Starting it early hides the second that it takes to load."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.ordered = False

    def start(self) -> "subprocess.Popen[bytes]":
        if self.process is None:
            # -P keeps the current folder, which may be a stranger's, out of the import path.
            command = [sys.executable, "-P", "-m", "inference.pipeline.engine"]
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0)
        return self.process

    def run(self, directory: Path, invocation: Invocation, tick: Callable[[], None] | None) -> None:
        process, log = self.start(), directory / "snakemake.log"
        assert process.stdin
        self.ordered = True
        order = {"directory": str(directory / WORK), "log": str(log), **vars(invocation)}
        process.stdin.write(json.dumps(order).encode() + b"\n")
        # `wait` with a timeout would notice the end up to 50 ms late.
        while tick and process.poll() is None:
            tick()
            time.sleep(0.005)
        if process.wait():
            raise RunStopped(f"The run stopped: {_cause(directory, log)}\n  The log is {log}\n  {CARRY_ON}")

    def stop(self) -> None:
        if self.process and self.process.stdin:
            self.process.stdin.close()
            try:
                self.process.wait(STOP_SECONDS if self.ordered else 0)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()
        self.process, self.ordered = None, False


def _cause(directory: Path, log: Path) -> str:
    """What the scheduler and a failed job itself said, or else what the disk or Snakemake has to say."""
    disk = os.statvfs(directory)
    if disk.f_bavail * disk.f_frsize < 2**16:
        return "the disk is full."
    for path in sorted((directory / WORK).glob("*/*.log"), key=_blame):
        if not path.with_suffix(".done").exists():
            lines = _lines(path)
            # A remedy is indented under its cause.
            last = lines[-2:] if lines and lines[-1].startswith(" ") else lines[-1:]
            last_words = [*map(str.strip, last), f"See {path}"] if last else []
            verdict = _lines(path.with_suffix(".error"))
            return f"job {path.stem} failed. " + ("\n  ".join([*verdict, *last_words]) or "It was killed.")
    return "Snakemake failed." + "".join(f"\n  {line}" for line in _lines(log)[-6:])


def _blame(log: Path) -> tuple[bool, bool, Path]:
    """The report starts only if all else is in order, and a shard only helps."""
    return log.stem != "report", log.stem.startswith("shard"), log


def _lines(path: Path) -> list[str]:
    return path.read_text(errors="replace").strip().splitlines() if path.exists() else []
