"""Checkpoints and shards as one mechanism: the processes on a task share the tallies of its blocks."""

import errno
import fcntl
import hashlib
import math
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from inference import packing
from inference.pipeline.folder import NO_LOCKS_HERE
from inference.store import write_json

Tally = dict[str, Any]
PROGRESS_SECONDS = 0.5
# NFS may by default remember for this long that a file did not exist.
LATENCY_SECONDS = 60.0


class FinishedElsewhere(BaseException):
    """Another process has stored the task's result."""


def comes_true(condition: Callable[[], bool], seconds: float) -> bool:
    """Waits for what another node has written to show on this one."""
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.2)
    return True


class Claims:
    """Tells other processes what this one is computing. A claim is a lock on one byte, and dies with it."""

    def __init__(self, path: Path) -> None:
        # Never closed, since closing any descriptor of a file ends all of a process's locks on it.
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)

    def take(self, name: str) -> bool:
        return self._lock(name, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def release(self, name: str) -> None:
        self._lock(name, fcntl.LOCK_UN)

    def _lock(self, name: str, operation: int) -> bool:
        try:
            fcntl.lockf(
                self.descriptor, operation, 1, int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])
            )
        except (BlockingIOError, PermissionError):
            return False
        except OSError as error:
            # Without locks some work is done twice, to the same effect.
            if error.errno not in NO_LOCKS_HERE:
                raise
        return True


class SharedRunner:
    """The `Runner` of one task. It holds one tally at a time, and never waits longer than a block takes."""

    def __init__(self, folder: Path, claims: Claims, is_finished: Callable[[], bool]) -> None:
        self.folder, self.claims, self.is_finished = folder, claims, is_finished
        self.block_seconds = 0.0
        self.reported = time.monotonic()

    def __call__(self, label: str, numbers: range, block: Callable[[int], Tally]) -> Iterator[Tally]:
        self.folder.mkdir(exist_ok=True)
        prefix = hashlib.sha256(label.encode()).hexdigest()[:20]

        def path(position: int) -> Path:
            return self.folder / f"{prefix}-{numbers[position]}"

        def compute(position: int, even_if_claimed: bool = False) -> None:
            self._compute(path(position), lambda: block(numbers[position]), even_if_claimed)

        ahead, pace = 0, (0, time.monotonic())
        for position in range(len(numbers)):
            # The pace leaves out the blocks of a checkpoint, and the first new one, which compiles.
            warming_up = ahead == 0
            try:
                while not packing.is_whole(path(position)):
                    if ahead <= position:
                        ahead = position + 1
                        compute(position)
                    elif ahead < len(numbers):
                        # An error is raised again in its block's turn, so the first is the one reported.
                        with suppress(Exception):
                            compute(ahead)
                        ahead += 1
                    elif not self._arrives(path(position)):
                        compute(position, even_if_claimed=True)
                    # If the process that claimed this block has died, the claim is free again.
                    if ahead - position > 2:
                        compute(position)
                tally = packing.read(path(position))
                if warming_up:
                    pace = (position, time.monotonic())
                self._report(position, len(numbers), pace)
            except OSError as error:
                # Whoever stores the result then removes the blocks, which another node may see first.
                is_gone = error.errno in (errno.ENOENT, errno.ESTALE) and self._is_ours(error)
                if is_gone and comes_true(self.is_finished, LATENCY_SECONDS):
                    raise FinishedElsewhere from None
                raise
            yield tally

    def _is_ours(self, error: OSError) -> bool:
        """False for an error about a file that the model itself has asked for."""
        return error.filename is None or self.folder.name in str(error.filename)

    def _compute(self, path: Path, block: Callable[[], Tally], even_if_claimed: bool) -> None:
        if self.is_finished():
            raise FinishedElsewhere
        if not (self.claims.take(name := f"{self.folder.name}/{path.name}") or even_if_claimed):
            return
        try:
            if not packing.is_whole(path):
                start = time.monotonic()
                packing.write(path, _typed(block()))
                seconds = time.monotonic() - start
                self.block_seconds = min(seconds, 2 * self.block_seconds or 0.05)
        finally:
            self.claims.release(name)

    def _arrives(self, path: Path) -> bool:
        deadline = time.monotonic() + self.block_seconds
        while not packing.is_whole(path):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.001)
        return True

    def _report(self, position: int, total: int, pace: tuple[int, float]) -> None:
        if (now := time.monotonic()) > self.reported + PROGRESS_SECONDS:
            self.reported = now
            each = (now - pace[1]) / (position - pace[0]) if position > pace[0] else math.nan
            progress = {"done": position + 1, "total": total, "seconds_left": each * (total - position - 1)}
            write_json(self.folder / "progress", progress)


def _typed(value: Any) -> Any:
    """NumPy's floats as arrays, lest JSON hand them back as Python's, which divide by zero differently."""
    if isinstance(value, dict):
        return {name: _typed(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_typed(item) for item in value]
    return value.__array__() if isinstance(value, float) and hasattr(value, "__array__") else value
