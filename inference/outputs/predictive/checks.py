from collections.abc import Iterator

import numpy as np

from inference.distributions.base import Distribution
from inference.errors import Problem
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.priors import improper_draws, usable_prior, via_problems
from inference.outputs.predictive.spec import Predictive


def problems(options: Predictive, checker: Checker) -> Iterator[Problem]:
    for under in options.under:
        model, read = checker.model(under), []
        for name, text in options.statistics.items():
            node, value = checker.formula(model, text, "statistics", name)
            read += model.reads(node)
            reads_data = set(model.reads(node)) & set(model.data)
            if isinstance(value, Distribution) or np.size(value) != 1 or not reads_data:
                cause = f"The statistic `{name}` is not one number computed from observed data."
                remedy = "Reduce the data with `mean`, `sd`, `min`, `max` or `sum`."
                yield checker.problem(("statistics", name), cause, remedy)
        prior = usable_prior(checker, under, read)
        if options.source == "prior":
            yield from improper_draws(checker, under, prior, prior.names(prior.varies))
        yield from via_problems(checker, options.via, model, prior)
