"""Adjustment for multiple tests, the one kind of output that reads the results of other tasks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from inference.outputs.registry import part, specs
from inference.pipeline.plan import Plan
from inference.records import Result, Row
from inference.store import Results, Task, record_of


def adjusted(
    family: Mapping[str, Any], tasks: Sequence[Task], rows_of: Callable[[Task], Sequence[Row]]
) -> Iterator[tuple[Task, Result]]:
    kind = family["options"]["kind"]
    by_key = {task.key: task for task in tasks}
    rows = [(test.point, test.output, rows_of(test)) for test in map(by_key.__getitem__, family["tests"])]
    results = part(kind, "run", "run")(specs()[kind].model_construct(**family["options"]), rows)
    return zip(map(by_key.__getitem__, family["tasks"]), results, strict=True)


def store_adjustments(plan: Plan) -> None:
    results = Results(Path(plan.folder))
    for family in plan.adjustments:
        found = adjusted(family, plan.tasks, lambda test: results.rows(test.key))
        records = {task.key: record_of(result, list(result.figures()), {}) for task, result in found}
        results.write(records, lasting=not results.not_reusable(family["tests"]))
