"""Sufficient statistics for a normal line whose mean is linear in the parameters, by QR factorisation."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Floats, Indices, Namespace
from inference.distributions.real import Normal
from inference.formula.tree import Call, Node
from inference.model.formulas import Formulas
from inference.model.likelihood import Line
from inference.model.linear import LARGEST_DESIGN, Degree, design_matrix
from inference.model.model import Model
from inference.model.stacking.stack import stack_of
from inference.numerics.sampling.metric import triangle_of

# Each adds to the compiled program, so more like lines than these are stacked instead.
MOST_LINES = 24


class ReducedRegression(NamedTuple):
    """R of the QR factorisation of the design and the data, with each row weighted by its relative error."""

    design: Floats
    data: Floats
    rows: float
    log_weights: float

    def log_kernel(self, xp: Namespace, line: Line, theta: Array) -> Array:
        assert isinstance(line.distribution, Normal)
        scale = xp.ravel(line.distribution.scale)[0]
        residuals = (self.design @ theta - self.data) / scale
        return self.log_weights - self.rows * xp.log(scale) - residuals @ residuals / 2


def reduced_regressions(model: Model) -> Mapping[str, ReducedRegression]:
    """For each line that has one, and enough rows to gain by it."""
    found, degree = {}, Degree(model.layout.positions, model.compiler.definitions)
    stacks = stack.members.values() if (stack := stack_of(model)) else ()
    crowded = {name for members in stacks if len(members) > MOST_LINES for name in members}
    for name, node in model.lines.items():
        match node:
            case Call("normal", (mean, sigma), ()) if (
                name in model.data and name not in model.compiler.ragged and name not in crowded
            ):
                elements = np.flatnonzero(model.elements_read(mean))
                rows = model.data[name].size
                is_tall = 3 * len(elements) < rows < LARGEST_DESIGN / (len(elements) + 1)
                worthwhile = is_tall and len(model.lower) < 100
                if worthwhile and degree.of(mean) <= 1 and is_common_scale(model, sigma):
                    found[name] = reduced_regression(model, name, mean, sigma, elements)
    return {name: each for name, each in found.items() if np.isfinite(each.data.sum() + each.log_weights)}


def reduced_regression(
    model: Model, name: str, mean: Node, sigma: Node, elements: Indices
) -> ReducedRegression:
    """The design matrix is read off by evaluating the mean along each of the `elements`."""
    means, y, size = model.compile({name: mean}), model.data[name], len(model.lower)

    def at(formulas: Formulas, theta: Floats) -> Floats:
        return np.broadcast_to(formulas.evaluate(np, theta, model.data)[name], y.shape).ravel()

    offset, errors = at(means, np.zeros(size)), at(model.compile({name: sigma}), model.example)
    columns = design_matrix(partial(at, means), np.zeros(size), elements)
    weights = errors[0] / errors
    factor = triangle_of(np.column_stack([columns, y.ravel() - offset]) * weights[:, None])
    design = np.zeros((len(factor), size))
    design[:, elements] = factor[:, :-1]
    return ReducedRegression(design, factor[:, -1], float(y.size), float(np.log(weights).sum()))


def is_common_scale(model: Model, node: Node) -> bool:
    """Whether the parameters change every row's value by the same factor."""
    if isinstance(node, Call) and node.function in ("*", "/"):
        return all(is_common_scale(model, factor) for factor in node.arguments)
    value = model.compile({"": node}).evaluate(np, model.example, model.data)[""]
    return not model.elements_read(node).any() or np.ndim(value) == 0
