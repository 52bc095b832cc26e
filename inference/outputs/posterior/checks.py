from collections.abc import Iterator

import numpy as np

from inference.distributions.base import Distribution
from inference.errors import Problem
from inference.model.build import located
from inference.model.model import Model
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.priors import posterior_problems
from inference.outputs.posterior.spec import Posterior


def problems(options: Posterior, checker: Checker) -> Iterator[Problem]:
    for under in options.under:
        found = list(posterior_problems(checker, options, under))
        yield from found or proposal_problems(checker, options, checker.model(under))


def proposal_problems(checker: Checker, options: Posterior, model: Model) -> Iterator[Problem]:
    blocks = {block.name: block for block in model.layout.blocks}
    for name, text in (options.proposal or {}).items():
        if name not in blocks:
            yield checker.problem(
                ("proposal", name), f"`{name}` is not a whole parameter.", "Propose all of its elements."
            )
            continue
        if not (model.lower < model.upper)[blocks[name].span].any():
            yield checker.problem(
                ("proposal", name), f"`{name}` is fixed, so nothing is proposed.", "Remove it."
            )
            continue
        with located(checker.study, "outputs", checker.output, "proposal", name):
            value = model.compile({name: model.parse(text)}).evaluate(np, model.example, model.data)[name]
        if not isinstance(value, Distribution) or value.shape not in ((), (blocks[name].size,)):
            cause = f"The proposal for `{name}` is not a distribution of its shape."
            yield checker.problem(("proposal", name), cause, f"Write it as `normal({name}, 0.5)`.")
        elif value.discrete != blocks[name].integer:
            cause = (
                f"The proposal for `{name}` must be "
                f"{'discrete' if blocks[name].integer else 'continuous'}, as it is."
            )
            remedy = (
                f"Try `discrete_uniform({name} - 2, {name} + 2)`."
                if blocks[name].integer
                else f"Try `normal({name}, 0.5)`."
            )
            yield checker.problem(("proposal", name), cause, remedy)
