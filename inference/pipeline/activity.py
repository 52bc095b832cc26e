"""What each job is doing, which it leaves in a small file for the command that waits for it."""

import time
from contextlib import suppress
from pathlib import Path

from inference.numerics.compiling import COMPILING
from inference.store import read_json, write_json

LOOK_SECONDS = 1.0


class Activity:
    def __init__(self, path: Path) -> None:
        self.path, self.output = path, ""

    def begin(self, output: str) -> None:
        self.output = output

    def report(self) -> None:
        """Runs beside the work, and writes only when there is news, since a cluster has many jobs."""
        written, before = ["", False], COMPILING.seconds()
        while True:
            time.sleep(LOOK_SECONDS)
            now = COMPILING.seconds()
            state, before = [self.output, now - before > LOOK_SECONDS / 2], now
            if state != written:
                with suppress(OSError):
                    write_json(self.path, written := state)


def running(work: Path) -> dict[str, bool]:
    """The outputs that jobs were last seen at, and whether their time was going into compiling."""
    found: dict[str, bool] = {}
    for path in work.glob("*.activity"):
        with suppress(OSError, ValueError):
            output, is_compiling = read_json(path)
            found[output] = found.get(output, False) or is_compiling
    return found
