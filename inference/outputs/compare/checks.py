import math
from collections.abc import Iterator, Sequence

import numpy as np

from inference.distributions.multivariate import MultivariateNormal
from inference.errors import Problem
from inference.model.constraints import constraints_of
from inference.model.model import Model
from inference.model.ragged import extended_lines
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.priors import PROPER, usable_prior, via_problems
from inference.outputs.compare.spec import Compare


def problems(options: Compare, checker: Checker) -> Iterator[Problem]:
    models = [checker.model(under) for under in options.hypotheses]
    priors = [usable_prior(checker, under) for under in options.hypotheses]
    first, counted = models[0], [extended_lines(model.lines) for model in models]
    if unshared := sorted(set.union(*counted) - set.intersection(*counted)):
        cause = f"Only some of the hypotheses predict the number of events in `{unshared[0]}`."
        yield checker.problem("hypotheses", cause, "Make its line `extended` under all, or under none.")
        return
    if options.method == "loo":
        yield from loo_problems(checker, models)
    alike = all(
        m.lines == first.lines and m.compiler.definitions == first.compiler.definitions for m in models
    )
    for under, model, prior in zip(options.hypotheses, models, priors, strict=True):
        yield from via_problems(checker, options.via, model, prior)
        for name in prior.names(prior.improper) if options.method == "evidence" else ():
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
                whose = f"every element of `{name}`" if len(span) > 1 else f"`{name}`"
                yield checker.line_problem(under, "priors", name, cause, f"Give {whose} {PROPER}.")


def loo_problems(checker: Checker, models: Sequence[Model]) -> Iterator[Problem]:
    if series := [name for model in models for name in model.series if name in model.data]:
        cause = f"`{series[0]}` reads its own earlier rows, so no row can be left out of it."
        remedy = "Use `method: evidence`; or, to predict each row from its past, make the lagged values data."
        yield checker.problem("method", cause, remedy)
    kept_in = auxiliary_lines(models)
    predicted = [{name for name in m.lines if name in m.data and name not in kept_in} for m in models]
    if unshared := sorted(set.union(*predicted) - set.intersection(*predicted)):
        cause = f"Only some of the hypotheses predict `{unshared[0]}`, so their scores cannot be compared."
        yield checker.problem("hypotheses", cause, f"Give `{unshared[0]}` a line under each.")
        return
    for name in sorted(predicted[0] - extended_lines(models[0].lines)):
        if len(counts := sorted({observations_in(model, name) for model in models})) > 1:
            cause = (
                f"The observations in `{name}` number {counts[0]:,} under one hypothesis and {counts[1]:,} "
                "under another, so their scores cannot be compared."
            )
            yield checker.problem("method", cause, "Use `method: evidence`, or lines with the same rows.")


def observations_in(model: Model, name: str) -> int:
    """The rows of a multivariate line; but one `mvnormal` vector is predicted element by element."""
    shape, distribution = np.shape(model.data[name]), model.distribution_of(name, model.example, model.data)
    is_one_vector = isinstance(distribution, MultivariateNormal) and len(shape) == 1
    return math.prod(shape if is_one_vector else shape[: len(shape) - distribution.event_ndim])


def auxiliary_lines(models: Sequence[Model]) -> set[str]:
    """The constraints that measure nuisance parameters of the other lines, once each, in some hypothesis."""
    found = set()
    for model in models:
        constraints = constraints_of(model).lines
        others = [node for name, node in model.lines.items() if name not in constraints]
        used = np.any([model.elements_read(node) for node in others], axis=0)
        for name in constraints:
            read = model.elements_read(model.lines[name])
            if (read & used).any() and np.size(model.data[name]) <= read.sum():
                found.add(name)
    return found if any(name in models[0].data for name in models[0].lines.keys() - found) else set()
