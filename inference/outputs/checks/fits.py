"""What outputs that fit the model need of it."""

from collections.abc import Iterator

import numpy as np

from inference.distributions.base import Distribution
from inference.errors import Problem
from inference.model.build import located
from inference.model.model import Model
from inference.model.ragged import ragged_source
from inference.outputs.checks.checker import Checker
from inference.study.options import Options, WithOf

MOST_FITTED = 3000
USE_AUTO = "Use `via: auto`."


def fit_problems(checker: Checker, options: Options) -> Iterator[Problem]:
    """Whether the model can be fitted, and the quantities in `of` reported."""
    for model in map(checker.model, getattr(options, "under", ["full"])):
        if (size := model.layout.ordinary) > MOST_FITTED:
            cause = f"The model has {size:,} parameters to fit, which is over the limit of {MOST_FITTED:,}."
            yield checker.problem("kind", cause, "Give the many a line in `model`, which makes them latent.")
        elif isinstance(options, WithOf):
            yield from quantity_problems(checker, options, model)


def quantity_problems(checker: Checker, options: WithOf, model: Model) -> Iterator[Problem]:
    with located(checker.study, "outputs", checker.output, "of"):
        quantities = model.quantities(options.of)
    latent = {block.name for block in model.layout.blocks if block.latent}
    for quantity in () if options.reports_latent else quantities:
        if read := latent & set(model.reads(quantity.node)):
            cause = f"`{quantity.parent}` rests on the latent `{min(read)}`, which is integrated out."
            yield checker.problem("of", cause, "Ask an `estimate` or a `posterior` for it.")
    if not quantities and options.needs_quantities:
        cause = f"No parameter is free under `{model.name}`."
        yield checker.problem("kind", cause, "Free one, or remove this output.")


def formula_problems(checker: Checker, key: str, text: str, model: Model, size: int = 1) -> Iterator[Problem]:
    node, value = checker.formula(model, text, key)
    read, compiler = model.reads(node), model.compiler
    parameters = [name for name in read if name in model.layout.positions]
    is_ragged = ragged_source(node, compiler.ragged, compiler.definitions)
    if free := [name for name in parameters if not checker.study.parameters[name].is_fixed]:
        cause = f"The {key} reads the parameter `{free[0]}`, which an experiment does not know."
        yield checker.problem(key, cause, "Write it in the data alone.")
    elif not set(read) & set(model.data):
        cause = f"The {key} reads no observed data, so it is the same in every toy."
        observed = ", ".join(f"`{name}`" for name in model.lines if name in model.data)
        yield checker.problem(key, cause, f"Use {observed}.")
    elif isinstance(value, Distribution) or np.size(value) != size or is_ragged:
        cause = f"The {key} must give {size} number{'s' * (size > 1)}."
        yield checker.problem(key, cause, "Reduce the data with `sum`, `mean` or `max`.")
