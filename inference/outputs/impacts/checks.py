from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

import numpy as np

from inference.arrays import Flags
from inference.errors import Problem, nearest
from inference.model.constraints import constraints_of
from inference.model.model import Model, Quantity
from inference.outputs.checks.checker import Checker
from inference.outputs.impacts.spec import Impacts
from inference.outputs.interval.checks import can_vary, open_definition


def measured_quantities(options: Impacts, model: Model, is_constrained: Flags) -> list[Quantity]:
    quantities = model.quantities(options.of)
    return quantities if options.of else [q for q in quantities if not is_constrained[q.element]]


def members(model: Model, patterns: Sequence[str]) -> Flags:
    """The elements that those names or globs match. Brackets stand for themselves, as in `gamma[1*]`."""
    globs = [pattern.replace("[", "[[]") for pattern in patterns]
    return model.layout.mask([n for n in model.layout.positions if any(fnmatchcase(n, g) for g in globs)])


def problems(options: Impacts, checker: Checker) -> Iterator[Problem]:
    for model in map(checker.model, options.under):
        is_constrained = constraints_of(model).is_constrained
        quantities = measured_quantities(options, model, is_constrained)
        if len(quantities) != 1:
            name = (quantities or model.quantities())[0].name
            yield checker.problem("of", "Impacts are on one quantity.", f"Name it, as in `of: {name}`.")
            continue
        others = model.free & (np.arange(len(model.free)) != quantities[0].element)
        if not can_vary(quantities[0], model):
            cause = f"`{quantities[0].name}` cannot vary under `{model.name}`, so it has no error."
            yield checker.problem("of", cause, "Name another quantity.")
        elif not (is_constrained & others).any():
            remedy = "Give one a line of which it is the mean, as `eff_measured: normal(eff, 0.05)`."
            yield checker.problem("kind", "No free nuisance parameter has a constraint.", remedy)
        yield from open_definition(checker, model, quantities[0])
        for group, patterns in options.groups.items():
            if group == quantities[0].name:
                cause = f"`{group}` is both a group and the quantity that is measured."
                yield checker.problem(("groups", group), cause, "Rename the group.")
            for pattern in (pattern for pattern in patterns if not members(model, [pattern]).any()):
                remedy = nearest(pattern, model.layout.names)
                yield checker.problem(("groups", group), f"`{pattern}` matches no parameter.", remedy)
