from collections.abc import Iterator

from inference.errors import Problem
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.fits import formula_problems
from inference.outputs.checks.truths import several_hypotheses, truth_problems
from inference.outputs.recovery.spec import Recovery


def problems(options: Recovery, checker: Checker) -> Iterator[Problem]:
    if options.estimate:
        yield from several_hypotheses(checker, "estimate", options.estimate)
        named, model = checker.study.outputs[options.estimate], checker.model()
        if not options.of and any(map(model.is_latent, model.quantities(getattr(named, "of", None)))):
            cause = f"`{options.estimate}` reports latent values, which each toy draws anew."
            yield checker.problem("estimate", cause, "Name other parameters in `of`.")
    if options.estimator is not None:
        size = len((model := checker.model()).quantities(options.of))
        yield from formula_problems(checker, "estimator", options.estimator, model, size)
    yield from truth_problems(checker, options.truth)
