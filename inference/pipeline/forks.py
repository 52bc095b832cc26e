"""A long `map` shared among copies of this process, for validating a sweep and for drawing a report.

The copies inherit the loaded study, which new processes would each have to read. Only Linux forks.
"""

import os
import pickle
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from typing import TypeVar

Item = TypeVar("Item")
Made = TypeVar("Made")
Map = Callable[[Callable[[Item], Made], Sequence[Item]], Iterator[Made]]
# A copy is worth starting for this many items, or this much work. A login node is not ours alone, so there
# are few.
ITEMS_PER_PROCESS, SECONDS_PER_PROCESS, MOST_PROCESSES = 150, 0.15, 8


def forked_map(
    function: Callable[[Item], Made], items: Sequence[Item], cores: int, mapped: Map[Item, Made] = map
) -> Generator[Made, None, None]:
    """In order. Close it, to stop the copies, if it is not used up."""
    # The first item loads what all of them need, so that the copies inherit it.
    yield from map(function, items[:1])
    began = time.process_time()
    yield from map(function, items[1:2])
    rest, each = items[2:], max((time.process_time() - began) / SECONDS_PER_PROCESS, 1 / ITEMS_PER_PROCESS)
    count = max(min(cores, int(len(rest) * each), len(rest), MOST_PROCESSES), 1)
    shares = [rest[i * len(rest) // count : (i + 1) * len(rest) // count] for i in range(count)]
    yield from map_shares(function, shares, mapped)


def map_shares(
    function: Callable[[Item], Made], shares: Sequence[Sequence[Item]], mapped: Map[Item, Made] = map
) -> Generator[Made, None, None]:
    """In order, with a copy for each share after the first. `mapped` works through one share."""
    own, *others = shares if shares and may_fork() else [[item for share in shares for item in share]]
    running: list[int] = []
    with ExitStack() as stack:
        stack.callback(stop, running)
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in others]
        for share, file in zip(others, files, strict=True):
            if not (child := os.fork()):
                try:
                    pickle.dump([*mapped(function, share)], file)
                    file.flush()
                    os._exit(0)
                finally:
                    os._exit(1)
            running.append(child)
        yield from mapped(function, own)
        for share, file in zip(others, files, strict=True):
            has_failed = os.waitpid(running[0], 0)[1]
            del running[0]
            file.seek(0)
            # Whatever stopped a copy happens again here, where it can be reported.
            yield from mapped(function, share) if has_failed else pickle.load(file)


def may_fork() -> bool:
    """A lock held by another thread would stay locked in the copy, and on macOS a copy may crash."""
    return sys.platform == "linux" and threading.active_count() == 1 and "jax" not in sys.modules


def stop(children: Sequence[int]) -> None:
    for child in children:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
