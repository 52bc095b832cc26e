from collections.abc import Iterator

from inference.errors import Problem
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.model.build import fixing
from inference.model.model import Model
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.fits import USE_AUTO
from inference.outputs.context import Context
from inference.outputs.terms.spec import Terms
from inference.study.predictors import droppable


def pairs_of(model: Model, context: Context) -> dict[str, HypothesisPair]:
    """For each outermost term that this model has, the model without it and with it."""
    free = {name for name, is_free in zip(model.layout.names, model.free, strict=True) if is_free}
    return {
        term: HypothesisPair(fixing(model, model.layout.mask(elements), 0.0), model, context.model())
        for term, elements in droppable(context.study.predictors, free).items()
    }


def problems(options: Terms, checker: Checker) -> Iterator[Problem]:
    for model in map(checker.model, options.under):
        if not (pairs := pairs_of(model, checker)):
            remedy = "Give a parameter `terms`, as in `b: {terms: a * x}`, or use a `test`."
            yield checker.problem("kind", "The model has no term to drop.", remedy)
        for term, pair in pairs.items():
            if not pair.nested:
                cause = f"The limits of its coefficients exclude 0, so `{term}` cannot be dropped."
                yield checker.problem("kind", cause, "Widen `min` and `max`.")
            elif options.via == "asymptotic" and pair.asymptotic is None:
                yield checker.problem("via", f"No asymptotic theory applies to `{term}`.", USE_AUTO)
