"""What frequentist outputs need of the model."""

from collections.abc import Callable, Iterator

import numpy as np

from inference.distributions.base import Distribution
from inference.errors import Problem
from inference.frequentist.theory.residuals import BY_COUNTS, blindness, has_kolmogorov_law
from inference.methods.checks import simulation
from inference.methods.checks.checker import Checker
from inference.model.build import located, name_of
from inference.model.model import Model, Quantity
from inference.model.ragged import ragged_source
from inference.model.structure import fitted_scale
from inference.study.outputs import kinds
from inference.study.outputs.base import Options, Under
from inference.study.study import Study

MOST_FITTED = 3000
OTHER_KINDS = kinds.Posterior | kinds.Compare | kinds.Predictive | kinds.Calibration | kinds.Adjust
USE_AUTO = "Use `via: auto`."


def check(study: Study, name: str, options: Options, model_of: Callable[[Under], Model]) -> list[Problem]:
    if isinstance(options, OTHER_KINDS) or getattr(options, "method", "") in kinds.BAYESIAN_METHODS:
        return []
    checker = Checker(study, name, model_of)
    models = [model_of(under) for under in getattr(options, "under", ["full"])]
    found = [problem for model in models for problem in problems(checker, options, model)]
    return [*found, *simulation.problems(checker, options, models)]


def problems(checker: Checker, options: Options, model: Model) -> Iterator[Problem]:
    if (size := model.layout.ordinary) > MOST_FITTED and not isinstance(options, kinds.Simulate):
        cause = f"The model has {size:,} parameters to fit, which is over the limit of {MOST_FITTED:,}."
        yield checker.problem("kind", cause, "Give the many a line in `model`, which makes them latent.")
        return
    quantities: list[Quantity] = []
    if hasattr(options, "of"):
        with located(checker.study, "outputs", checker.name, "of"):
            quantities = model.quantities(options.of)
        yield from reported(checker, options, model, quantities)
    match options:
        case kinds.Test():
            yield from test(checker, options)
        case kinds.Interval():
            yield from interval(checker, options, model, quantities)
        case kinds.GoodnessOfFit():
            yield from goodness(checker, options, model)
        case kinds.Recovery(estimator=str(text)):
            yield from formula(checker, "estimator", text, model, len(quantities))
        case kinds.Region() if len(quantities) != 2 or any(is_integer(q, model) for q in quantities):
            yield checker.problem("of", "A region is of two continuous quantities.", "Write `of: [a, b]`.")
        case kinds.Estimate(errors="least_squares") if fitted_scale(model) is None:
            cause = (
                "`least_squares` errors need one `normal` line whose sigma is a free parameter, "
                "or one times constants."
            )
            yield checker.problem("errors", cause, "Use `hessian` or `fisher`.")


def is_integer(quantity: Quantity, model: Model) -> bool:
    return quantity.element is not None and bool(model.layout.integer[quantity.element])


def can_vary(quantity: Quantity, model: Model) -> bool:
    if quantity.element is not None:
        return bool(model.free[quantity.element])
    read = [name for name in model.reads(quantity.node) if name in model.layout.positions]
    return bool(model.free[model.layout.mask(read)].any())


def reported(
    checker: Checker, options: Options, model: Model, quantities: list[Quantity]
) -> Iterator[Problem]:
    latent = {block.name for block in model.layout.blocks if block.latent}
    for quantity in quantities:
        if read := latent & set(model.reads(quantity.node)):
            cause = f"`{quantity.parent}` rests on the latent `{min(read)}`, which is integrated out."
            yield checker.problem("of", cause, "Ask a `posterior` for it.")
        elif isinstance(options, kinds.Interval | kinds.Region) and not can_vary(quantity, model):
            cause = f"`{quantity.name}` cannot vary under `{model.name}`, so it has no interval."
            yield checker.problem("of", cause, "Leave it out of `of`.")
    if not quantities and not isinstance(options, kinds.Estimate):
        cause = f"No parameter is free under `{model.name}`."
        yield checker.problem("kind", cause, "Free one, or remove this output.")


def formula(checker: Checker, key: str, text: str, model: Model, size: int = 1) -> Iterator[Problem]:
    with located(checker.study, "outputs", checker.name, key):
        node = model.parse(text)
        value = model.compile({key: node}).evaluate(np, model.example, model.data)[key]
    read, compiler = model.reads(node), model.compiler
    parameters = [name for name in read if name in model.layout.positions]
    is_ragged = ragged_source(node, compiler.ragged, compiler.definitions)
    if free := [name for name in parameters if checker.study.parameters[name].fixed is None]:
        cause = f"The {key} reads the parameter `{free[0]}`, which an experiment does not know."
        yield checker.problem(key, cause, "Write it in the data alone.")
    elif not set(read) & set(model.data):
        cause = f"The {key} reads no observed data, so it is the same in every toy."
        observed = ", ".join(f"`{name}`" for name in model.lines if name in model.data)
        yield checker.problem(key, cause, f"Use {observed}.")
    elif isinstance(value, Distribution) or np.size(value) != size or is_ragged:
        cause = f"The {key} must give {size} number{'s' * (size > 1)}."
        yield checker.problem(key, cause, "Reduce the data with `sum`, `mean` or `max`.")


def interval(
    checker: Checker, options: kinds.Interval, model: Model, quantities: list[Quantity]
) -> Iterator[Problem]:
    if options.statistic is not None:
        yield from formula(checker, "statistic", options.statistic, model)
        if options.via == "asymptotic":
            yield checker.problem(
                "via", "No asymptotic theory applies to a `statistic` of your own.", USE_AUTO
            )
    for quantity in quantities if options.method == "cls" else ():
        if quantity.element is not None and model.upper[quantity.element] <= 0:
            cause = f"CLs limits a positive signal, and `{quantity.name}` cannot be one."
            yield checker.problem("of", cause, "Use `side: upper`.")


def test(checker: Checker, options: kinds.Test) -> Iterator[Problem]:
    pair, is_ratio = checker.pair(options), options.statistic == "likelihood_ratio"
    if not is_ratio and options.statistic != "bayes_factor":
        yield from formula(checker, "statistic", options.statistic, pair.h0)
    if is_ratio and pair.nested and not len(pair.tested):
        cause = (
            f"`{name_of(options.h0)}` allows all that `{name_of(options.h1)}` does, "
            "so their likelihood ratio is always 1."
        )
        yield checker.problem("h0", cause, "Fix or limit a free parameter in `h0`.")
    elif options.via == "asymptotic" and not (is_ratio and pair.asymptotic):
        cause = (
            "No asymptotic theory applies: it needs the likelihood ratio of nested hypotheses, "
            "no search, and at most one parameter on a limit."
        )
        yield checker.problem("via", cause, USE_AUTO)
    h1 = pair.h1
    for element in np.flatnonzero(pair.searched).tolist() if is_ratio else ():
        if np.isinf(h1.upper[element] - h1.lower[element]) and not h1.layout.integer[element]:
            name = h1.layout.block_of(element).name
            cause = (
                f"`{name}` has no effect under `{pair.h0.name}`, so `{checker.name}` is a search over it, "
                "whose p-value depends on the range searched."
            )
            yield checker.study.problem(("parameters", name), cause, f"Give `{name}` a `min` and a `max`.")


def goodness(checker: Checker, options: kinds.GoodnessOfFit, model: Model) -> Iterator[Problem]:
    reason = blindness(model)
    is_chi_square = not reason and options.statistic in (None, *BY_COUNTS)
    if options.statistic in BY_COUNTS and reason:
        cause = f"`{options.statistic}` is blind with {reason}: it says nothing of the fit."
        yield checker.problem("statistic", cause, "Use `statistic: anderson_darling`.")
    elif options.via == "asymptotic" and not (
        is_chi_square or (options.statistic == "ks" and has_kolmogorov_law(model))
    ):
        yield checker.problem("via", "No asymptotic theory applies to this statistic here.", USE_AUTO)
