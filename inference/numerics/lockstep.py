"""Tasks that take turns in one thread, so that their like requests are answered by one call.

A task is ordinary code. It is suspended inside `together`, until every other task is waiting too or has
ended. An answer must not depend on which requests share its call.
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

Request = TypeVar("Request")
Answer = TypeVar("Answer")


class Task(greenlet):  # type: ignore[misc]
    """A greenlet of ours, and not one of some program that calls us. It serves one task after another."""

    def run(self) -> None:
        while True:
            self.parent.switch()()


class Idle(threading.local):
    """A new greenlet takes pages from the system, which is slow."""

    def __init__(self) -> None:
        self.tasks: list[Task] = []

    def take(self) -> Task:
        if not self.tasks:
            (task := Task()).switch()
            return task
        task = self.tasks.pop()
        task.parent = getcurrent()
        return task

    def put(self, task: Task) -> None:
        if threading.current_thread() is threading.main_thread():
            self.tasks.append(task)
        else:
            # It would outlive its thread.
            task.throw()


_idle = Idle()


def together(
    function: Callable[[Sequence[Request]], Sequence[Answer]], kind: Hashable, request: Request
) -> Answer:
    """The function's answer to the request, in a call that other tasks' requests of that kind may share."""
    task = getcurrent()
    if not isinstance(task, Task) or task.parent is None:
        return function([request])[0]
    answer: Answer = task.parent.switch((function, kind), request)
    return answer


def in_lockstep(tasks: Iterable[Callable[[], object]]) -> None:
    """Runs the tasks to their ends. Each is taken from the iterable once the last has come to wait."""
    waiting: dict[Any, list[tuple[Task, Any]]] = {}

    def carry_on(task: Task, resume: Callable[[], Any]) -> None:
        if asked := resume():
            waiting.setdefault(asked[0], []).append((task, asked[1]))
        else:
            _idle.put(task)

    for work in tasks:
        carry_on(task := _idle.take(), partial(task.switch, work))
    while waiting:
        # Tasks that have gone another way wait for company.
        kind = max(waiting, key=lambda kind: len(waiting[kind]))
        askers, requests = zip(*waiting.pop(kind), strict=True)
        for task, resume in zip(askers, _answered(kind[0], askers, requests), strict=True):
            carry_on(task, resume)


def lockstep_map(
    function: Callable[[Request], Answer], items: Iterable[Request], most: int
) -> Iterator[Answer]:
    """As `map`, with up to `most` items in lockstep. One that asks for nothing waits for no other."""
    rest = iter(items)
    made: dict[int, Answer] = {}

    def make(place: int, item: Request) -> None:
        made[place] = function(item)

    def tasks(first: Request) -> Iterator[Callable[[], None]]:
        for place, item in enumerate(chain([first], islice(rest, most - 1))):
            yield partial(make, place, item)
            if 0 in made:
                return

    for first in rest:
        in_lockstep(tasks(first))
        yield from map(made.pop, range(len(made)))


def _answered(function: Any, tasks: Sequence[Task], requests: Sequence[Any]) -> list[Callable[[], Any]]:
    """How to resume each task. An error is raised in that task alone whose request has caused it."""
    try:
        return [partial(task.switch, answer) for task, answer in zip(tasks, function(requests), strict=True)]
    except Exception as error:
        if len(tasks) == 1:
            return [partial(tasks[0].throw, error)]
    return [_answered(function, [task], [one])[0] for task, one in zip(tasks, requests, strict=True)]
