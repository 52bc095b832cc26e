"""Follows a run by what its jobs leave in the results folder: bars for a terminal, and lines for a log."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from rich.console import Console, Group
from rich.live import Live
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from inference.pipeline.activity import running
from inference.pipeline.folder import Folder
from inference.pipeline.plan import Plan
from inference.report.outputs import grouped, printable
from inference.report.terminal import Printer
from inference.store import Results, Run, read_json

QUIET_SECONDS, REFRESH_SECONDS = 1.0, 0.3
# A log gets its first line after this long. The gaps then grow with the run, up to the second number.
FIRST_LINE_SECONDS, LONGEST_GAP_SECONDS = 10.0, 60.0
MOST_BARS = 8
# A few tasks may differ too much for one to say how long the next will take.
FEWEST_FOR_A_FORECAST = 10


@dataclass(frozen=True)
class Bar:
    """The whole run, in tasks; or one output at work, in the blocks of its present round of toys."""

    name: str
    note: str
    done: int = 0
    total: int | None = None


class Watcher:
    def __init__(self, plan: Plan, work: Path, printer: Printer | None) -> None:
        self.plan, self.work, self.printer, self.folder = plan, work, printer, Folder(Path(plan.folder))
        self.start, self.results = time.monotonic(), Results(self.folder.path)
        self.waiting = {plan.tasks[i].key: plan.tasks[i] for job in plan.jobs.values() for i in job.tasks}
        self.total = len(self.waiting)
        self.unprinted = grouped(plan.tasks, lambda task: task.output)
        self.unfinished = {task.output for task in self.waiting.values()}

    def update(self) -> list[str]:
        """Notes what has been stored, and returns the outputs that this completes."""
        self.waiting = {key: self.waiting[key] for key in self.results.missing(self.waiting)}
        before, self.unfinished = self.unfinished, {task.output for task in self.waiting.values()}
        return [name for name in self.unprinted if name in before - self.unfinished]

    def print_finished(self, outputs: list[str]) -> None:
        if self.printer is None:
            return
        for name in list(self.unprinted):
            # An adjustment is stored by no job of the plan's, but after them all.
            if name in self.unfinished or self.results.missing([self.unprinted[name][-1].key]):
                break
            self.printer.add(self.part(name))
            del self.unprinted[name]
        for name in outputs:
            if name in self.unprinted and self.waiting:
                self.say(f"{name} is finished. {self.printer.in_brief(self.part(name))}")

    def part(self, output: str) -> Run:
        return Run(self.folder.path, {}, self.unprinted[output], self.plan.record["description"])

    def say(self, text: str) -> None:
        print(f"[{_clock(time.monotonic() - self.start)}] {printable(text)}", file=sys.stderr, flush=True)

    def bars(self) -> list[Bar]:
        done = self.total - len(self.waiting)
        left = (time.monotonic() - self.start) * len(self.waiting) / max(done, 1)
        note = _time_left(left) if done >= FEWEST_FOR_A_FORECAST else ""
        whole = Bar("tasks", note if self.waiting else "writing the results", done, self.total)
        compiling = {name: is_so for name, is_so in running(self.work).items() if name in self.unfinished}
        bars = {name: Bar(name, "compiling" if is_so else "running") for name, is_so in compiling.items()}
        for path in self.folder.checkpoints("").glob("*/progress"):
            if (task := self.waiting.get(path.parent.name)) and not compiling.get(task.output):
                with suppress(OSError, ValueError):
                    blocks = read_json(path)
                    note = _time_left(blocks["seconds_left"])
                    bars[task.output] = Bar(task.output, note, blocks["done"], blocks["total"])
        return [whole, *sorted(bars.values(), key=lambda bar: bar.name)[:MOST_BARS]]


@contextmanager
def watching(plan: Plan, work: Path, printer: Printer | None) -> Iterator[Callable[[], None]]:
    """Gives a function to call now and then, which prints what is finished and shows what is not."""
    watcher = Watcher(plan, work, printer)
    due, line_due = watcher.start + QUIET_SECONDS, watcher.start + FIRST_LINE_SECONDS
    live = Live(console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False)

    def tick() -> None:
        nonlocal due, line_due
        # Once the last job has begun, the tables are printed beside it.
        is_last = bool(watcher.waiting) and (work / plan.token / "report.log").exists()
        if (now := time.monotonic()) < due and not is_last:
            return
        if finished := watcher.update():
            live.stop()
            watcher.print_finished(finished)
        if sys.stderr.isatty():
            live.update(drawn(watcher.bars()))
            live.start()
            live.refresh()
        elif now >= line_due:
            watcher.say(in_words(watcher.bars()))
            line_due = now + min(max((now - watcher.start) / 2, FIRST_LINE_SECONDS), LONGEST_GAP_SECONDS)
        # Looking must cost the run little, however many tasks it has.
        due = now + max(REFRESH_SECONDS, 0 if finished else 50 * (time.monotonic() - now))

    try:
        yield tick
    finally:
        live.stop()


def drawn(bars: list[Bar]) -> Group:
    name, note = TextColumn("{task.description}", markup=False), TextColumn("{task.fields[note]}")
    progress = Progress(name, BarColumn(), MofNCompleteColumn(), note)
    for number, bar in enumerate(bars):
        indented = "  " * bool(number) + printable(bar.name)
        progress.add_task(indented, completed=bar.done, total=bar.total, note=bar.note)
    return Group(*progress.get_renderables())


def in_words(bars: list[Bar]) -> str:
    whole, *outputs = bars
    parts = [(f"{whole.done:,} of {whole.total:,} tasks are done", whole.note)]
    for bar in outputs:
        blocks = f"block {bar.done:,} of {bar.total:,}" if bar.total else bar.note
        parts.append((f"{bar.name}: {blocks}", bar.note if bar.total else ""))
    return "; ".join(", ".join(filter(None, part)) for part in parts)


def _clock(seconds: float) -> timedelta:
    return timedelta(seconds=math.ceil(seconds))


def _time_left(seconds: float) -> str:
    return f"{_clock(seconds)} left" if math.isfinite(seconds) else ""
