from collections.abc import Iterator

from inference.errors import Problem
from inference.model.linear import fitted_scale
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
        if options.method == "map":
            usable_prior(checker, under)
