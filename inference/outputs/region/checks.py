from collections.abc import Iterator

from inference.errors import Problem
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.priors import posterior_problems
from inference.outputs.interval.checks import fixed_quantities
from inference.outputs.region.spec import Region


def problems(options: Region, checker: Checker) -> Iterator[Problem]:
    for under in options.under:
        if options.is_bayesian():
            yield from posterior_problems(checker, options, under, count=2)
            continue
        model = checker.model(under)
        quantities = model.quantities(options.of)
        yield from fixed_quantities(checker, model, quantities)
        integers = [q for q in quantities if q.element is not None and model.layout.integer[q.element]]
        if len(quantities) != 2 or integers:
            yield checker.problem("of", "A region is of two continuous quantities.", "Write `of: [a, b]`.")
