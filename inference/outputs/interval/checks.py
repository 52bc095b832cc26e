from collections.abc import Iterator

from inference.errors import Problem
from inference.model.model import Model, Quantity, idle_behind
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.fits import USE_AUTO, formula_problems
from inference.outputs.checks.priors import posterior_problems
from inference.outputs.checks.signals import signal_problems
from inference.outputs.interval.spec import Interval


def problems(options: Interval, checker: Checker) -> Iterator[Problem]:
    for under in options.under:
        if options.is_bayesian():
            yield from posterior_problems(checker, options, under)
        else:
            yield from confidence_problems(checker, options, checker.model(under))


def confidence_problems(checker: Checker, options: Interval, model: Model) -> Iterator[Problem]:
    quantities = model.quantities(options.of)
    yield from fixed_quantities(checker, model, quantities)
    if options.statistic is not None:
        yield from formula_problems(checker, "statistic", options.statistic, model)
        if options.via == "asymptotic":
            cause = "No asymptotic theory applies to a `statistic` of your own."
            yield checker.problem("via", cause, USE_AUTO)
    for quantity in quantities if options.method == "cls" else ():
        if quantity.element is not None and model.upper[quantity.element] <= 0:
            cause = f"CLs limits a positive signal, and `{quantity.name}` cannot be one."
            yield checker.problem("of", cause, "Use `side: upper`.")
        elif quantity.element is not None:
            yield from signal_problems(checker, "of", model, quantity.element)


def fixed_quantities(checker: Checker, model: Model, quantities: list[Quantity]) -> Iterator[Problem]:
    for quantity in quantities:
        if not can_vary(quantity, model):
            cause = f"`{quantity.name}` cannot vary under `{model.name}`, so it has no interval."
            yield checker.problem("of", cause, "Leave it out of `of`.")
        else:
            yield from open_definition(checker, model, quantity)


def open_definition(checker: Checker, model: Model, quantity: Quantity) -> Iterator[Problem]:
    """One that moves with a parameter on which the data say nothing."""
    if name := idle_behind(model, quantity):
        cause = f"`{quantity.name}` moves with `{name}`, which has no effect under `{model.name}`."
        yield checker.problem("of", cause, f"The data cannot determine it: fix `{name}`, or leave it out.")


def can_vary(quantity: Quantity, model: Model) -> bool:
    if quantity.element is not None:
        return bool(model.free[quantity.element])
    read = [name for name in model.reads(quantity.node) if name in model.layout.positions]
    return bool(model.free[model.layout.mask(read)].any())
