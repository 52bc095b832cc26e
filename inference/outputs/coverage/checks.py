from collections.abc import Iterator

from inference.errors import Problem
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.truths import several_hypotheses, truth_problems
from inference.outputs.coverage.spec import Coverage


def problems(options: Coverage, checker: Checker) -> Iterator[Problem]:
    for name in options.interval:
        yield from several_hypotheses(checker, "interval", name)
    yield from truth_problems(checker, options.truth)
