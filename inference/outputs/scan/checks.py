from collections.abc import Iterator

from inference.errors import Problem
from inference.outputs.checks.checker import Checker
from inference.outputs.interval.checks import fixed_quantities
from inference.outputs.scan.spec import Scan


def problems(options: Scan, checker: Checker) -> Iterator[Problem]:
    for model in map(checker.model, options.under):
        yield from fixed_quantities(checker, model, quantities := model.quantities(options.of))
        for quantity in quantities:
            if options.range is None or quantity.element is None or not model.free[quantity.element]:
                continue
            low, high = model.lower[quantity.element], model.upper[quantity.element]
            if options.range[0] < low or options.range[1] > high:
                cause = f"The range passes the limits of `{quantity.name}`, {low:.12g} to {high:.12g}."
                yield checker.problem("range", cause, "Narrow it, or change `min` and `max`.")
