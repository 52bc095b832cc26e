from collections.abc import Iterator

from inference.errors import Problem
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.truths import truth_problems
from inference.outputs.roc.spec import Roc
from inference.outputs.test.spec import Test


def problems(options: Roc, checker: Checker) -> Iterator[Problem]:
    for name in options.test:
        if checker.options(name, Test).method == "cls":
            cause = f"`{name}` uses CLs, whose size is not its alpha, so it traces no such curve."
            yield checker.problem("test", cause, "Name a test without `method: cls`.")
    yield from truth_problems(checker, options.truth, options.simulated_under(checker.study.outputs))
