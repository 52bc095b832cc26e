from collections.abc import Iterator

import numpy as np

from inference.errors import Problem
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.model.build import name_of
from inference.model.waves import waves_and_phases
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.fits import USE_AUTO, formula_problems
from inference.outputs.checks.priors import usable_prior
from inference.outputs.checks.signals import signal_problems
from inference.outputs.context import Context
from inference.outputs.test.spec import Test


def pair_of(test: Test, context: Context) -> HypothesisPair:
    return HypothesisPair(context.model(test.h0), context.model(test.h1), context.model())


def cls_problems(pair: HypothesisPair, checker: Checker) -> Iterator[Problem]:
    if not pair.nested or len(tested := pair.tested) != 1 or pair.h0.free[tested[0]]:
        cause = "`method: cls` tests one value of one signal, so `h0` must fix just that."
        remedy = "Write `h0: {mu: 1}`. What both hypotheses are to fix belongs in `h1` too."
        yield checker.problem("h0", cause, remedy)
    elif pair.h0.lower[tested[0]] <= max(pair.h1.lower[tested[0]], 0):
        cause = f"`{pair.h0.name}` is no positive signal, so CLs cannot exclude it."
        yield checker.problem("h0", cause, "Give the signal's strength. To test for none, remove `method`.")
    else:
        yield from signal_problems(checker, "h0", pair.h1, tested[0])


def problems(options: Test, checker: Checker) -> Iterator[Problem]:
    if options.method == "cls":
        yield from cls_problems(pair_of(options, checker), checker)
        return
    pair, is_ratio = pair_of(options, checker), options.statistic == "likelihood_ratio"
    if not is_ratio and options.statistic != "bayes_factor":
        yield from formula_problems(checker, "statistic", options.statistic, pair.h0)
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
    searched = np.flatnonzero(pair.searched).tolist() if is_ratio else []
    # A phase repeats, so one turn is all of its range.
    phases = [phase.element for phase in waves_and_phases(h1, h1.example, h1.data)[1]] if searched else []
    for element in sorted(set(searched) - set(phases)):
        if np.isinf(h1.upper[element] - h1.lower[element]) and not h1.layout.integer[element]:
            name = h1.layout.block_of(element).name
            cause = (
                f"`{name}` has no effect under `{pair.h0.name}`, so `{checker.output}` is a search over it, "
                "whose p-value depends on the range searched."
            )
            yield checker.study.problem(("parameters", name), cause, f"Give `{name}` a `min` and a `max`.")
    for under in (options.h0, options.h1) if options.statistic == "bayes_factor" else ():
        usable_prior(checker, under)
