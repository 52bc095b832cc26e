"""Where integrals report that they may be inaccurate."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ACCURACY_WARNINGS: ContextVar[list[str] | None] = ContextVar("accuracy_warnings", default=None)


@contextmanager
def accuracy_warnings_to(accuracy_warnings: list[str] | None) -> Iterator[None]:
    token = ACCURACY_WARNINGS.set(accuracy_warnings)
    try:
        yield
    finally:
        ACCURACY_WARNINGS.reset(token)
