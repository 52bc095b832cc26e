from collections.abc import Iterator

from inference.errors import Problem
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.truths import truth_problems
from inference.outputs.fisher.spec import Fisher


def problems(options: Fisher, checker: Checker) -> Iterator[Problem]:
    if drawn := [name for name, values in options.truth.items() if values == "prior"]:
        cause = f"A forecast is made at fixed values, so `{drawn[0]}` cannot be drawn from its prior."
        yield checker.problem("truth", cause, "Give a number or a grid, or use `kind: recovery`.")
    for under in () if drawn else options.under:
        yield from truth_problems(checker, options.truth, under)
