"""What every benchmark shares: timing a whole command, and the record of one comparison."""

import csv
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

INFERENCE = (sys.executable, "-P", "-m", "inference")
CORES = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Measurement:
    """Times in seconds for equal work. Without a peer, `target` is the most seconds allowed."""

    work: str
    ours: float
    peer: str = ""
    theirs: float | None = None
    target: float | None = None
    agree: bool = True
    note: str = ""

    @property
    def ratio(self) -> float | None:
        return None if self.theirs is None else self.theirs / self.ours

    @property
    def met(self) -> bool:
        if self.target is None:
            return self.agree
        return self.agree and (self.ours <= self.target if self.ratio is None else self.ratio >= self.target)


@dataclass(frozen=True)
class Timing:
    seconds: float
    # Of the largest process.
    megabytes: float
    output: str


def machine() -> str:
    """The line under a table, since processors differ by more than most changes do."""
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next(
        (line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine()
    )
    return f"On {CORES} cores of: {name}."


def timed(command: Sequence[str], folder: Path, cache: Path | None = None) -> Timing:
    """Runs a command. Without a `cache` folder to keep, it compiles everything afresh."""
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile("w+") as output:
        environment = {**os.environ, "INFERENCE_CACHE": str(cache or empty)}
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        text = output.read()
    if process.returncode:
        raise RuntimeError(f"{' '.join(command)} ended with status {process.returncode}:\n{text}")
    return Timing(seconds, usage.ru_maxrss / 1024, text)


def run_study(
    study: str, files: dict[str, bytes] | None = None, options: Sequence[str] = (), report: bool = False
) -> tuple[Timing, list[dict[str, str]]]:
    """The whole command, cold and by default without a report, and the rows of its summary."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, content in {"study.yaml": study.encode(), **(files or {})}.items():
            (folder / file).write_bytes(content)
        timing = timed([*INFERENCE, "run", "study.yaml", *["--no-report"] * (not report), *options], folder)
        with (folder / "results" / "study" / "summary.csv").open(encoding="utf-8-sig", newline="") as summary:
            return timing, list(csv.DictReader(summary))


def number(rows: list[dict[str, str]], column: str = "value", **wanted: str) -> float:
    (row,) = (row for row in rows if all(row[key] == value for key, value in wanted.items()))
    return float(row[column] or "nan")


def table(measurements: Iterable[Measurement], with_targets: bool = True) -> str:
    """The manual's tables leave out our own targets."""
    rows = [["work", "ours", "peer", "theirs", "ratio", "target", "met", "notes"], ["---"] * 8]
    for m in measurements:
        theirs, ratio = ("", "") if m.ratio is None else (f"{m.theirs:.3g} s", f"{m.ratio:.1f}")
        target = "" if m.target is None else f"{m.target:g}{' s' if m.ratio is None else ''}"
        met = "" if m.target is None else "yes" if m.met else "no"
        note = m.note if m.agree else f"**Answers differ.** {m.note}"
        rows.append([m.work, f"{m.ours:.3g} s", m.peer, theirs, ratio, target, met, note])
    return "\n".join(f"| {' | '.join(row if with_targets else row[:5] + row[7:])} |" for row in rows)
