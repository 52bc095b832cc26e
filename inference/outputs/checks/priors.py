"""What an output that reads priors needs of them."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from inference.bayes.wanted import read_by, wanted
from inference.errors import InvalidStudy, Problem
from inference.model.build import name_of
from inference.model.model import Model
from inference.model.priors import Prior, PriorError, build_prior
from inference.outputs.checks.checker import Checker
from inference.study.options import Under

MOST_DRAWN = 200_000_000
# More improper priors than this, as a workspace has, make one problem.
MOST_LISTED_APART = 3
PROPER = "a proper prior, such as `normal(0, 10)`, or finite limits"


def usable_prior(
    checker: Checker, under: Under, also: Collection[str] = (), only: Collection[str] | None = None
) -> Prior:
    """Raises InvalidStudy unless every parameter, or each in `only`, has a prior that can be used."""
    model = checker.model(under)
    for name in (name for name in model.priors if name in model.lines):
        cause = f"`{name}` has a line in `model`, which is its prior already."
        raise InvalidStudy(checker.line_problem(under, "priors", name, cause, "Remove one of the two."))
    try:
        prior = build_prior(model, also, only)
    except PriorError as error:
        section = "model" if error.parameter in model.lines else "priors"
        problem = checker.line_problem(under, section, error.parameter, error.cause, error.remedy)
        raise InvalidStudy(problem) from None
    if missing := [name for name in prior.names(prior.missing) if only is None or name in only]:
        where = "" if under == "full" else f" under `{name_of(under)}`"
        cause = f"`{checker.output}` needs a prior for {quoted(missing)}{where}; none is assumed."
        remedy = f"Add a line to `priors`, such as `{missing[0]}: normal(0, 10)` or `{missing[0]}: flat`."
        raise InvalidStudy(checker.problem((), cause, remedy))
    return prior


def improper_draws(checker: Checker, under: Under, prior: Prior, names: Collection[str]) -> Iterator[Problem]:
    improper = [name for name in prior.names(prior.improper) if name in names]
    if len(improper) > MOST_LISTED_APART:
        cause = f"`{checker.output}` draws {quoted(improper)} from their priors, which are improper."
        yield checker.problem((), cause, f"Give each {PROPER}.")
        return
    for name in improper:
        cause = f"`{checker.output}` draws `{name}` from its prior, which is improper."
        yield checker.line_problem(under, "priors", name, cause, f"Give `{name}` {PROPER}.")


def posterior_problems(
    checker: Checker, options: Any, under: Under, count: int | None = None
) -> Iterator[Problem]:
    """Checks an output that samples a posterior. `count` is the number of quantities that it must have."""
    model = checker.model(under)
    stored = max((getattr(options, "draws", 0) or 0) * (getattr(options, "chains", 0) or 32), options.ess)
    if max(stored, 32 * (getattr(options, "warmup", 0) or 0)) * len(model.lower) > MOST_DRAWN:
        cause = f"That many draws would be over the limit of {MOST_DRAWN:,} numbers."
        yield checker.problem((), cause, "Lower `ess`, `draws`, `warmup` or `chains`.")
        return
    usable_prior(checker, under)
    quantities = wanted(model, options.of, options.via, count)
    prior = usable_prior(checker, under, read_by(model, quantities))
    yield from via_problems(checker, options.via, model, prior)
    if not any(wanted(checker.model(each), options.of, options.via, count) for each in options.under):
        remedy = "Free one, give a proper prior to one that has no effect, or remove this output."
        yield checker.problem((), f"No parameter is free under `{model.name}`.", remedy)
    elif count is not None and len(quantities) != count:
        cause = f"A region is of two quantities, not {len(quantities)}."
        yield checker.problem((), cause, "Write `of: [a, b]`.")


def via_problems(checker: Checker, via: str, model: Model, prior: Prior) -> Iterator[Problem]:
    whole = prior.varies & model.layout.integer
    if via == "quadrature" and (size := np.sum(prior.varies & ~whole)) > 2:
        cause = f"Quadrature is for one or two continuous parameters, and this model has {size}."
        yield checker.problem("via", cause, "Remove `via`.")
    if via == "laplace" and whole.any():
        names = quoted(prior.names(whole))
        cause = f"Laplace's approximation does not apply to whole numbers, such as {names}."
        yield checker.problem("via", cause, "Remove `via`.")


def quoted(names: Collection[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
