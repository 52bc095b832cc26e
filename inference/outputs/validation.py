"""What can be known to be wrong before anything runs. Nothing here loads JAX."""

from collections.abc import Collection

import numpy as np

from inference.copies import altered
from inference.errors import FormulaError, InvalidStudy, Problem
from inference.outputs.checks.checker import Checker
from inference.outputs.checks.expected import asimov_problems, blind_problems
from inference.outputs.checks.fits import fit_problems
from inference.outputs.checks.observations import check_model
from inference.outputs.plotting import plot_problems, style_problems
from inference.outputs.registry import part
from inference.study.study import Study


@np.errstate(all="ignore")
def check_study(
    study: Study, outputs: Collection[str] | None = None, swept: Collection[str] = ()
) -> list[Problem]:
    """Checks the model against the data, and then the outputs named, or all of them."""
    shared = Checker(study, "")
    problems = check_model(shared) or list(blind_problems(shared))
    problems += style_problems(study)
    for name in () if problems else study.outputs if outputs is None else outputs:
        options, checker = study.outputs[name], altered(shared, output=name)
        try:
            if checker.asimov is not None:
                problems += asimov_problems(checker, checker.asimov)
            if options.fits_model() and (found := list(fit_problems(checker, options))):
                problems += found
            elif own_problems := part(options.kind, "checks", "problems"):
                problems += own_problems(options, checker)
            problems += plot_problems(options, checker, swept)
        except FormulaError as error:
            problems.append(study.problem(("outputs", name), error.cause, error.remedy))
        except InvalidStudy as error:
            problems += error.problems
    return list(dict.fromkeys(problems))
