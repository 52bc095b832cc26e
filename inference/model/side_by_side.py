"""The lines of many sweep points, evaluated by NumPy as one line with an axis of points."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from inference.arrays import Array, Floats
from inference.distributions.signature import Trait
from inference.errors import FormulaError
from inference.formula.functions import has
from inference.formula.tree import Call, Index, Name, Node, Number, children
from inference.model.formulas import Formulas
from inference.model.likelihood import Line, lines
from inference.model.model import Model, by_form
from inference.numerics.lockstep import together

# Some numbers of a model's lines. Each must reduce a line along its `axis`.
Measure = Callable[[Sequence[Line]], Sequence[Array]]
# With more rows, the arithmetic takes longer than Python does to ask for it.
MOST_ROWS = 1000
# A point that waits keeps all its data in memory, such as the events behind a histogram.
MOST_HELD = 100_000


def measured(measure: Measure, model: Model, theta: Floats) -> Sequence[Any]:
    """The measure of the model's lines at theta, which other points in lockstep may share."""
    if broadcasts(model):
        request, data = (measure, model, theta), model.compiler.study.data.values
        # A fault is worded for one point below.
        with suppress(FormulaError):
            if sum(values.size for values in data.values()) > MOST_HELD:
                return _measured([request])[0]
            return together(_measured, (measure, id(model.facts)), request)
    with np.errstate(all="ignore"):
        return measure(model.evaluated(theta))


@by_form
def broadcasts(model: Model) -> bool:
    """Whether the model has few rows, and every formula works on each of them by itself."""
    program, arrays = model.formulas.program, [*model.data.values(), *model.formulas.constants.values()]
    vectors = {block.name for block in program.blocks if block.size is not None}

    def is_elementwise(node: Node) -> bool:
        match node:
            case Index(Name(name), (Number(),)):
                return name in vectors
            case Name(name):
                return name not in vectors
            case Call() if has(node, Trait.ELEMENTWISE) and has(node, Trait.FUSES):
                return all(map(is_elementwise, children(node)))
        return isinstance(node, Number)

    return (
        not (model.has_latent or program.ragged or program.functions)
        and all(np.ndim(array) < 2 and np.size(array) <= MOST_ROWS for array in arrays)
        and all(map(is_elementwise, (*program.roots.values(), *program.definitions.values())))
    )


@np.errstate(all="ignore")
def _measured(requests: Sequence[tuple[Measure, Model, Floats]]) -> list[tuple[Any, ...]]:
    (measure, *_), models, thetas = zip(*requests, strict=True)
    constants, data = (
        {name: np.array([one[name] for one in each]).reshape(len(models), -1) for name in each[0]}
        for each in ([model.formulas.constants for model in models], [model.data for model in models])
    )
    formulas = Formulas(models[0].formulas.program, constants)
    found = lines(np, formulas, np.stack(thetas, axis=1)[..., None], data)
    numbers = measure([replace(line, axis=-1) for line in found])
    return [*zip(*(np.broadcast_to(each, len(models)).tolist() for each in numbers), strict=True)]
