from collections.abc import Iterator

from inference.errors import Problem
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.truths import truth_problems
from inference.outputs.roc.spec import Roc


def problems(options: Roc, checker: Checker) -> Iterator[Problem]:
    return truth_problems(checker, options.truth, options.simulated_under(checker.study.outputs))
