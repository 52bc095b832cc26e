"""What compiling costs this process: its time, from JAX's own events, and its memory maps. Loads no JAX."""

import sys
import time
from contextlib import suppress
from pathlib import Path

# Tracing, lowering and XLA's own work, which may lie within each other.
EVENTS = "/jax/core/compile/"
# Each program takes tens of maps. By default Linux allows a process 65,530, and XLA then aborts it.
MOST_MAPS, SECONDS_BETWEEN_COUNTS = 30_000, 2.0


class CompileClock:
    def __init__(self) -> None:
        self.depth, self.since, self.total = 0, 0.0, 0.0
        # The total when the maps were last counted.
        self.counted = 0.0

    def began(self, event: str, value: float, **details: str | int) -> None:
        if event.startswith(EVENTS):
            self.since = self.since if self.depth else time.monotonic()
            self.depth += 1

    def ended(self, event: str, duration_secs: float, **details: str | int) -> None:
        if event.startswith(EVENTS) and self.depth:
            self.total, self.depth = self.seconds() if self.depth == 1 else self.total, self.depth - 1

    def seconds(self) -> float:
        return self.total + (time.monotonic() - self.since if self.depth else 0.0)


COMPILING = CompileClock()


def drop_programs_if_many() -> None:
    """Those that are needed again are compiled again, or read from the cache on disk."""
    if COMPILING.total > COMPILING.counted + SECONDS_BETWEEN_COUNTS:
        COMPILING.counted = COMPILING.total
        with suppress(OSError):
            if Path("/proc/self/maps").read_bytes().count(b"\n") > MOST_MAPS:
                sys.modules["jax"].clear_caches()
