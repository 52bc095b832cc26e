from collections.abc import Iterator

from inference.distributions.base import Distribution
from inference.errors import Problem
from inference.model.model import Model
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.priors import posterior_problems
from inference.outputs.posterior.spec import Posterior


def problems(options: Posterior, checker: Checker) -> Iterator[Problem]:
    for under in options.under:
        yield from (found := list(posterior_problems(checker, options, under)))
        for name, text in () if found else (options.proposal or {}).items():
            for fault in proposal_faults(checker, checker.model(under), name, text):
                yield checker.problem(("proposal", name), *fault)


def proposal_faults(checker: Checker, model: Model, name: str, text: str) -> Iterator[tuple[str, str]]:
    block = next((block for block in model.layout.blocks if block.name == name), None)
    if block is None:
        yield f"`{name}` is not a whole parameter.", "Propose all of its elements."
    elif not (model.lower < model.upper)[block.span].any():
        yield f"`{name}` is fixed, so nothing is proposed.", "Remove it."
    else:
        _, value = checker.formula(model, text, "proposal", name)
        normal, uniform = f"normal({name}, 0.5)", f"discrete_uniform({name} - 2, {name} + 2)"
        if not isinstance(value, Distribution) or value.shape not in ((), (block.size,)):
            yield f"The proposal for `{name}` is not a distribution of its shape.", f"Write it as `{normal}`."
        elif value.discrete != block.integer:
            wanted, example = ("discrete", uniform) if block.integer else ("continuous", normal)
            yield f"The proposal for `{name}` must be {wanted}, as it is.", f"Try `{example}`."
