"""Work shared among copies of this process, for validating a sweep and for publishing.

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
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import TypeVar, cast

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

    def whole(share: Sequence[Item]) -> list[Made]:
        return [*mapped(function, share)]

    with ExitStack() as stack:
        waits = [stack.enter_context(in_a_copy(partial(whole, share))) for share in others]
        yield from mapped(function, own)
        for wait in waits:
            yield from wait()


@contextmanager
def in_a_copy(work: Callable[[], Made], niceness: int = 0) -> Iterator[Callable[[], Made]]:
    """Begins the work in a copy of this process, and gives a function that waits for what it makes."""
    with tempfile.TemporaryFile() as file:
        if not (child := os.fork()):
            try:
                os.nice(niceness)
                pickle.dump(work(), file)
                file.flush()
                os._exit(0)
            finally:
                os._exit(1)
        statuses: list[int] = []

        @cache
        def wait() -> Made:
            statuses[:] = statuses or [os.waitpid(child, 0)[1]]
            file.seek(0)
            # Whatever stopped the copy happens again here, where it can be reported.
            return work() if statuses[0] else cast("Made", pickle.load(file))

        try:
            yield wait
        finally:
            if not statuses:
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)


def may_fork() -> bool:
    """A lock held by another thread would stay locked in the copy, and on macOS a copy may crash."""
    return sys.platform == "linux" and threading.active_count() == 1 and "jax" not in sys.modules
