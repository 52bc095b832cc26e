"""What can be known to be wrong before anything runs. Nothing here loads JAX."""

from collections.abc import Callable, Collection
from typing import TypeAlias

import numpy as np

from inference.errors import FormulaError, InvalidStudy, Problem
from inference.methods.checks import bayesian, frequentist
from inference.methods.checks.observations import check_lines
from inference.model.build import build_model
from inference.model.model import Model
from inference.study.outputs.base import Under
from inference.study.study import Study

ModelOf: TypeAlias = Callable[[Under], Model]


@np.errstate(all="ignore")
def check_study(study: Study, outputs: Collection[str] | None = None) -> list[Problem]:
    """Checks the model against the data, and then the outputs named, or all of them."""
    models: dict[str, Model] = {}

    def model_of(under: Under) -> Model:
        if repr(under) not in models:
            models[repr(under)] = build_model(study, under)
        return models[repr(under)]

    problems: list[Problem] = []
    for under in ["full", *(name for name, h in study.hypotheses.items() if h.model or h.define)]:
        try:
            problems += check_lines(study, under, model_of(under), model_of("full"))
        except InvalidStudy as error:
            problems += error.problems
    for name in () if problems else study.outputs if outputs is None else outputs:
        for check in (frequentist.check, bayesian.check):
            try:
                problems += check(study, name, study.outputs[name], model_of)
            except FormulaError as error:
                problems.append(study.problem(("outputs", name), error.cause, error.remedy))
            except InvalidStudy as error:
                problems += error.problems
    return list(dict.fromkeys(problems))
