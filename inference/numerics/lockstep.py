"""Tasks that take turns in one thread, so that their like requests are answered by one call.

A task is ordinary code. It is suspended inside `together`, until every other task is waiting too or has
ended. An answer must not depend on which requests share its call.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

Request = TypeVar("Request")
Answer = TypeVar("Answer")


class Task(greenlet):  # type: ignore[misc]
    """A greenlet of ours, and not one of some program that calls us."""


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
        asked = resume()
        if not task.dead:
            waiting.setdefault(asked[0], []).append((task, asked[1]))

    for task in map(Task, tasks):
        carry_on(task, task.switch)
    while waiting:
        # Tasks that have gone another way wait for company.
        kind = max(waiting, key=lambda kind: len(waiting[kind]))
        askers, requests = zip(*waiting.pop(kind), strict=True)
        for task, resume in zip(askers, _answered(kind[0], askers, requests), strict=True):
            carry_on(task, resume)


def _answered(function: Any, tasks: Sequence[Task], requests: Sequence[Any]) -> list[Callable[[], Any]]:
    """How to resume each task. An error is raised in that task alone whose request has caused it."""
    try:
        return [partial(task.switch, answer) for task, answer in zip(tasks, function(requests), strict=True)]
    except Exception as error:
        if len(tasks) == 1:
            return [partial(tasks[0].throw, error)]
    return [_answered(function, [task], [one])[0] for task, one in zip(tasks, requests, strict=True)]
