from collections.abc import Iterator

from inference.errors import Problem
from inference.frequentist.theory.residuals import BY_COUNTS, blindness, has_kolmogorov_law
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.fits import USE_AUTO
from inference.outputs.goodness_of_fit.spec import GoodnessOfFit


def problems(options: GoodnessOfFit, checker: Checker) -> Iterator[Problem]:
    for model in map(checker.model, options.under):
        reason = blindness(model)
        is_chi_square = not reason and options.statistic in (None, *BY_COUNTS)
        if options.statistic in BY_COUNTS and reason:
            cause = f"`{options.statistic}` is blind with {reason}: it says nothing of the fit."
            yield checker.problem("statistic", cause, "Use `statistic: anderson_darling`.")
        elif options.via == "asymptotic" and not (
            is_chi_square or (options.statistic == "ks" and has_kolmogorov_law(model))
        ):
            yield checker.problem("via", "No asymptotic theory applies to this statistic here.", USE_AUTO)
