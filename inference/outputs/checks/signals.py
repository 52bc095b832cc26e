"""Whether a parameter is the strength of a signal, as CLs takes it to be."""

import math
from collections.abc import Iterator

import numpy as np

from inference.arrays import Floats
from inference.distributions.batch import leaves
from inference.errors import Problem
from inference.model.model import Model
from inference.outputs.checks.checker import Checker

# Values at which an exponential, and a power, have died away.
FAR_BELOW, FAR_ABOVE = -150.0, 1e40
STRENGTH = "Make the signal's yield or strength the parameter."


def signal_problems(checker: Checker, key: str, model: Model, element: int) -> Iterator[Problem]:
    """Of a parameter whose signal vanishes only as it runs off, and not at zero."""

    def theta_at(value: float) -> Floats:
        return np.where(np.arange(len(model.lower)) == element, value, model.example)

    def levels_off(far: float) -> bool:
        there, further, at_zero = (model.log_likelihood(theta_at(value)) for value in (far, 2 * far, 0.0))
        return math.isfinite(there) and math.isclose(there, further) and there != at_zero

    def infinities(value: float) -> int:
        arguments = (each for line in model.evaluated(theta_at(value)) for each in leaves(line.distribution))
        return sum(np.isinf(each).sum() for each in arguments)

    name = model.layout.names[element]
    if model.lower[element] < 0 and levels_off(FAR_BELOW):
        cause = f"CLs takes `{name}` = 0 for no signal, but its effect vanishes only far below that."
        yield checker.problem(key, cause, f"{STRENGTH} If 0 is the background, write `min: 0`.")
    elif levels_off(FAR_ABOVE) and infinities(0.0) > infinities(FAR_ABOVE):
        cause = f"CLs takes the least `{name}` for no signal, but its effect vanishes as it grows."
        yield checker.problem(key, cause, STRENGTH)
