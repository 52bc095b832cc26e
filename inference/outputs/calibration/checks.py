from collections.abc import Iterator

from inference.errors import Problem
from inference.outputs.calibration.spec import Calibration
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.priors import improper_draws, usable_prior
from inference.outputs.posterior.spec import Posterior


def problems(options: Calibration, checker: Checker) -> Iterator[Problem]:
    for under in checker.options(options.posterior, Posterior).under:
        prior = usable_prior(checker, under)
        yield from improper_draws(checker, under, prior, prior.names(prior.varies))
