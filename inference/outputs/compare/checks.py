from collections.abc import Iterator

import numpy as np

from inference.errors import Problem
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.priors import PROPER, usable_prior, via_problems
from inference.outputs.compare.spec import Compare


def problems(options: Compare, checker: Checker) -> Iterator[Problem]:
    models = [checker.model(under) for under in options.hypotheses]
    priors = [usable_prior(checker, under) for under in options.hypotheses]
    first = models[0]
    alike = all(
        m.lines == first.lines and m.compiler.definitions == first.compiler.definitions for m in models
    )
    for under, model, prior in zip(options.hypotheses, models, priors, strict=True):
        yield from via_problems(checker, options.via, model, prior)
        for name in prior.names(prior.improper):
            span = model.layout.positions[name]
            cancels = alike and len(models) > 1
            for other in priors:
                ends = zip(*((p.improper, p.lower, p.upper) for p in (prior, other)), strict=True)
                cancels = cancels and all(np.array_equal(a[span], b[span]) for a, b in ends)
            if not (cancels and all(m.priors[name] == model.priors[name] for m in models)):
                cause = (
                    f"The prior of `{name}` is improper, so the evidence in `{checker.output}` would hold an "
                    "arbitrary constant. That cancels only if every hypothesis shares the parameter, "
                    "its prior and the model."
                )
                yield checker.line_problem(under, "priors", name, cause, f"Give `{name}` {PROPER}.")
