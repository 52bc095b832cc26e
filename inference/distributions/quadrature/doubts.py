"""Where integrals report that they may be inaccurate."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

DOUBTS: ContextVar[list[str] | None] = ContextVar("doubts", default=None)


@contextmanager
def doubts_to(doubts: list[str] | None) -> Iterator[None]:
    token = DOUBTS.set(doubts)
    try:
        yield
    finally:
        DOUBTS.reset(token)
