from collections.abc import Iterator

from inference.errors import Problem
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.fits import USE_AUTO
from inference.outputs.checks.truths import truth_problems
from inference.outputs.power.spec import DESIGNS, Power
from inference.outputs.test.checks import pair_of
from inference.outputs.test.spec import Test


def problems(options: Power, checker: Checker) -> Iterator[Problem]:
    test, truth = checker.options(options.test, Test), options.truth
    if test.method == "cls" and options.via == "asymptotic":
        cause = f"The power of `{options.test}`, which uses CLs, takes a sum or toys."
        yield checker.problem("via", cause, f"{USE_AUTO} The test itself may be asymptotic.")
    elif options.via == "asymptotic" and (
        test.statistic != "likelihood_ratio" or pair_of(test, checker).asymptotic is None
    ):
        yield checker.problem("via", f"No asymptotic theory applies to `{options.test}`.", USE_AUTO)
    if (
        (solve := options.solve)
        and solve.path.partition(".")[0] in DESIGNS
        and (checker.model(test.h0).has_lag or checker.model(test.h1).has_lag)
    ):
        cause = "`lag` reads the rows in their order, which repeating or cutting a table would lose."
        yield checker.problem(
            "solve", cause, "Plan the rows, as in `y: {planned: n}`, and solve for `data.n`."
        )
    if solve and solve.path.startswith("truth."):
        truth = {**truth, solve.path.removeprefix("truth."): [sum(solve.between) / 2]}
    yield from truth_problems(checker, truth, test.h1, is_final=solve is None)
