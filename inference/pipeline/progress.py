"""Progress bars for a terminal, from what the jobs leave in the results folder."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TextColumn

from inference.pipeline.folder import Folder
from inference.pipeline.plan import Plan
from inference.store import read_json, stored_path

QUIET_SECONDS = 1.0
REFRESH_SECONDS = 0.3
MOST_BARS = 8


@contextmanager
def progress_bars(plan: Plan) -> Iterator[Callable[[], None]]:
    """Gives a function to call now and then, which draws a bar for the run and one for each long task."""
    folder, start = Folder(Path(plan.folder)), time.monotonic()
    waiting = {plan.tasks[i].key: plan.tasks[i] for job in plan.jobs.values() for i in job.tasks}
    total, due = len(waiting), start + QUIET_SECONDS
    text = TextColumn("{task.description}", markup=False)
    columns = (text, BarColumn(), MofNCompleteColumn(), TextColumn("{task.fields[note]}"))
    bars: dict[str, TaskID] = {}

    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as progress:
        whole = progress.add_task("tasks", total=total, note="", visible=False)

        def tick() -> None:
            nonlocal due
            if (now := time.monotonic()) < due:
                return
            for key in [key for key in waiting if stored_path(folder.path, key).exists()]:
                del waiting[key]
                if key in bars:
                    progress.remove_task(bars.pop(key))
            done = total - len(waiting)
            # A few tasks may differ too much for one to say how long the next will take.
            note = _time_left((now - start) * len(waiting) / done) if done >= 10 else ""
            progress.update(
                whole, completed=done, visible=True, note=note if waiting else "writing the results"
            )
            for path in folder.checkpoints("").glob("*/progress"):
                if (key := path.parent.name) not in waiting or (key not in bars and len(bars) >= MOST_BARS):
                    continue
                try:
                    blocks = read_json(path)
                except (OSError, ValueError):
                    continue
                if key not in bars:
                    name = "".join(filter(str.isprintable, waiting[key].output))
                    bars[key] = progress.add_task(f"  {name}", note="")
                note = _time_left(blocks["seconds_left"])
                progress.update(bars[key], completed=blocks["done"], total=blocks["total"], note=note)
            progress.refresh()
            due = now + max(REFRESH_SECONDS, 20 * (time.monotonic() - now))

        yield tick


def _time_left(seconds: float) -> str:
    return f"{timedelta(seconds=math.ceil(seconds))} left" if math.isfinite(seconds) else ""
