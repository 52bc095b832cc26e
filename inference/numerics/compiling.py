"""The time that this process has spent compiling, from JAX's own events. Reading it loads no JAX."""

import time

# Tracing, lowering and XLA's own work, which may lie within each other.
EVENTS = "/jax/core/compile/"


class CompileClock:
    def __init__(self) -> None:
        self.depth, self.since, self.total = 0, 0.0, 0.0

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
