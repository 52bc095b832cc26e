from collections.abc import Iterator

import numpy as np

from inference.errors import Problem, nearest
from inference.model.build import located
from inference.model.linear import fitted_scale, mean_coefficients
from inference.model.model import Model
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.priors import usable_prior
from inference.outputs.estimate.spec import Estimate


def problems(options: Estimate, checker: Checker) -> Iterator[Problem]:
    for under in options.under:
        if options.errors == "least_squares" and fitted_scale(checker.model(under)) is None:
            cause = (
                "`least_squares` errors need one `normal` line whose sigma is a free parameter, "
                "or one times constants."
            )
            yield checker.problem("errors", cause, "Use `hessian` or `fisher`.")
        if options.errors == "sandwich":
            yield from sandwich_problems(options.cluster, checker.model(under), checker)
        model = checker.model(under)
        if options.method == "reml":
            with located(checker.study, "outputs", checker.output, "method"):
                mean_coefficients(model)
            if options.errors not in (None, "hessian", "bootstrap"):
                cause = (
                    f"`{options.errors}` errors are those of the likelihood, and not of the restricted one."
                )
                yield checker.problem("errors", cause, "Use `hessian` or `bootstrap`.")
        if options.errors == "bootstrap" and any(map(model.is_latent, model.quantities(options.of))):
            cause = "A `bootstrap` draws the latent values anew, so it gives them no error."
            yield checker.problem("errors", cause, "Use `hessian`, or name only other parameters in `of`.")
        if options.method == "map":
            usable_prior(checker, under)


def sandwich_problems(cluster: str | None, model: Model, checker: Checker) -> Iterator[Problem]:
    data = checker.study.data
    lines = [line for line in model.evaluated(model.example) if line.name in model.data]
    rows = {np.shape(line.x)[: np.ndim(line.x) - line.distribution.event_ndim][:1] for line in lines}
    if model.compiler.ragged or len(rows) > 1 or min(rows) < (2,):
        cause = "`sandwich` errors need lines of the same, fixed rows."
        yield checker.problem("errors", cause, "Use `bootstrap`.")
    elif cluster is not None and data.aliases.get(cluster, cluster) not in data.values:
        remedy = nearest(cluster, [*data.aliases, *data.values]) or "Name a column of labels."
        yield checker.problem("cluster", f"There is no column `{cluster}`.", remedy)
    elif cluster is not None and ({(labels := data.labels(cluster)).shape} != rows or len(set(labels)) < 2):
        cause = f"`{cluster}` does not divide the {min(rows)[0]:,} rows into two or more clusters."
        yield checker.problem("cluster", cause, "Name a column of the same table.")
