from collections.abc import Iterator

from inference.errors import Problem
from inference.model.build import located
from inference.model.constraints import constraints_of
from inference.outputs.checks.checker import Checker
from inference.outputs.yields.channels import channels_of
from inference.outputs.yields.spec import Yields


def problems(options: Yields, checker: Checker) -> Iterator[Problem]:
    for model in map(checker.model, options.under):
        with located(checker.study, "outputs", checker.output, "of"):
            quantities = model.quantities(options.of or ())
        if model.has_latent:
            cause = "The model has latent parameters, which a fit integrates out."
            yield checker.problem("kind", cause, "Ask a `posterior` for the yields.")
        elif parts := [name for name in options.of or () if name not in {q.parent for q in quantities}]:
            cause = f"`{parts[0]}` is one element, and the table has every bin."
            yield checker.problem("of", cause, "Name the whole definition.")
        elif not channels_of(model, options.of):
            cause = "The model has no channel, and no `poisson` line."
            yield checker.problem("kind", cause, "Name the definitions to tabulate in `of`.")
        is_constrained = constraints_of(model).is_constrained
        for name in options.prefit:
            if is_constrained[model.layout.positions[name]].any():
                cause = f"`{name}` has a constraint, which gives its value before the fit."
                yield checker.problem(("prefit", name), cause, "Remove it from `prefit`.")
