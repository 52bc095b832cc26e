"""A model whose differential equations are solved more or less strictly, by the same compiled programs."""

from dataclasses import replace

import numpy as np

from inference.formula.tree import children, names
from inference.model.formulas import SOLUTION
from inference.model.model import Model
from inference.model.ode.system import MOST_EFFORT, ROUGH
from inference.model.work import solver_of


def rough(model: Model) -> Model:
    """For a search."""
    return with_more_effort(model, -ROUGH)


def with_more_effort(model: Model, more: float) -> Model:
    """The model itself if it has no tolerance to change, or has latent values, which need it as it is."""
    if (solver := solver_of(model)) is None or solver.system.form != "general" or model.has_latent:
        return model
    formulas = model.formulas
    # Equations that read no parameter are solved once, and their solution is a constant.
    if not (arguments := children(formulas.program.definitions[SOLUTION])):
        return model
    (name,) = names(arguments[1])
    if (effort := min(formulas.constants[name] + more, MOST_EFFORT)) == formulas.constants[name]:
        return model
    constants = {**formulas.constants, name: np.asarray(effort, float)}
    return replace(model, formulas=replace(formulas, constants=constants))
