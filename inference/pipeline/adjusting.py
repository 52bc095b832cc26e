"""Adjustment for multiple tests, the one kind of output that reads the results of other tasks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from inference.outputs.registry import part, specs
from inference.pipeline.plan import Plan
from inference.records import Result, Row
from inference.store import Task, read_rows, result_path, write_result


def adjusted(
    family: Mapping[str, Any], tasks: Sequence[Task], rows_of: Callable[[Task], Sequence[Row]]
) -> Iterator[tuple[Task, Result]]:
    kind = family["options"]["kind"]
    by_key = {task.key: task for task in tasks}
    rows = [(test.point, test.output, rows_of(test)) for test in map(by_key.__getitem__, family["tests"])]
    results = part(kind, "run", "run")(specs()[kind].model_construct(**family["options"]), rows)
    return zip(map(by_key.__getitem__, family["tasks"]), results, strict=True)


def store_adjustments(plan: Plan) -> None:
    folder = Path(plan.folder)
    for family in plan.adjustments:
        lasting = all(result_path(folder, key).exists() for key in family["tests"])
        for task, result in adjusted(family, plan.tasks, lambda test: read_rows(folder, test.key)):
            write_result(result_path(folder, task.key, lasting), result, list(result.figures()), {})
