from collections.abc import Iterator

from inference.errors import Problem
from inference.frequentist.studies.truths import points_of
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.truths import truth_problems
from inference.outputs.simulate.spec import Simulate

MOST_SIMULATED = 20_000_000


def problems(options: Simulate, checker: Checker) -> Iterator[Problem]:
    for under in options.under:
        yield from truth_problems(checker, options.truth, under)
        size = options.toys * len(points_of(options.truth)) * checker.model(under).rows
        if size > MOST_SIMULATED:
            cause = f"That would be {size:,} values, which is over the limit of {MOST_SIMULATED:,}."
            yield checker.problem("toys", cause, "Lower `toys`.")
