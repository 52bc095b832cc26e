"""Adjustment for multiple tests, the one kind of output that reads the results of other tasks."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from inference.pipeline.plan import Plan
from inference.records import Result, Row
from inference.store import Task, read_rows, result_path, write_result


def adjusted(
    tasks: Sequence[Task],
    adjustments: Mapping[str, Mapping[str, Any]],
    rows_of: Callable[[Task], Sequence[Row]],
) -> Iterator[tuple[Task, Result]]:
    from inference.methods import adjust
    from inference.study.outputs.kinds import Adjust

    families: dict[str, list[Task]] = {}
    for task in tasks:
        if task.key in adjustments:
            families.setdefault(adjustments[task.key]["family"], []).append(task)
    for family in families.values():
        written = {key: value for key, value in adjustments[family[0].key].items() if key != "family"}
        options = Adjust.model_construct(**written)
        points = {json.dumps(task.point) for task in family}
        members = [
            task for task in tasks if task.output in options.tests and json.dumps(task.point) in points
        ]
        results = adjust.run(options, [(task.point, task.output, rows_of(task)) for task in members])
        yield from zip(family, results, strict=True)


def store_adjustments(plan: Plan) -> None:
    folder = Path(plan.folder)
    tests = {name for options in plan.adjustments.values() for name in options["tests"]}
    lasting = all(result_path(folder, task.key).exists() for task in plan.tasks if task.output in tests)
    for task, result in adjusted(plan.tasks, plan.adjustments, lambda task: read_rows(folder, task.key)):
        write_result(result_path(folder, task.key, lasting), result, list(result.figures()), {})
