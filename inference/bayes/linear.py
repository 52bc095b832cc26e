"""Sufficient statistics for a normal line whose mean is linear in the parameters, by QR factorisation."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Floats, Indices, Namespace
from inference.distributions.real import Normal
from inference.formula.tree import Call, Index, Name, Node
from inference.model.formulas import Formulas
from inference.model.likelihood import Line
from inference.model.model import Model
from inference.numerics.sampling.metric import triangle_of

# In the design matrix: 400 MB.
MOST_NUMBERS = 50_000_000
# A step so long that no offset can round a slope away.
FAR = 2.0**200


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
    found = {}
    for name, node in model.lines.items():
        match node:
            case Call("normal", (mean, sigma), ()) if (
                name in model.data and name not in model.compiler.ragged
            ):
                elements = np.flatnonzero(
                    model.layout.mask([n for n in model.reads(mean) if n in model.layout.positions])
                )
                rows = model.data[name].size
                worthwhile = (
                    3 * len(elements) < rows < MOST_NUMBERS / (len(elements) + 1) and len(model.lower) < 100
                )
                if worthwhile and is_affine(model, mean) and is_common_scale(model, sigma):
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
    columns = [(at(means, FAR * (np.arange(size) == element)) - offset) / FAR for element in elements]
    weights = errors[0] / errors
    factor = triangle_of(np.column_stack([*columns, y.ravel() - offset]) * weights[:, None])
    design = np.zeros((len(factor), size))
    design[:, elements] = factor[:, :-1]
    return ReducedRegression(design, factor[:, -1], float(y.size), float(np.log(weights).sum()))


def is_constant(model: Model, node: Node) -> bool:
    return not any(name in model.layout.positions for name in model.reads(node))


def is_affine(model: Model, node: Node) -> bool:
    match node:
        case Name(name):
            return name not in model.compiler.definitions or is_affine(
                model, model.compiler.definitions[name]
            )
        case Call("+" | "-" | "negative" | "vector", terms):
            return all(is_affine(model, term) for term in terms)
        case Call("*" | "@", (a, b)) if is_constant(model, a):
            return is_affine(model, b)
        case Call("*" | "@" | "/", (a, b)) if is_constant(model, b):
            return is_affine(model, a)
        case Index(target, indices) if all(is_constant(model, index) for index in indices):
            return is_affine(model, target)
    return is_constant(model, node)


def is_common_scale(model: Model, node: Node) -> bool:
    """Whether the parameters change every row's value by the same factor."""
    if isinstance(node, Call) and node.function in ("*", "/"):
        return all(is_common_scale(model, factor) for factor in node.arguments)
    value = model.compile({"": node}).evaluate(np, model.example, model.data)[""]
    return is_constant(model, node) or np.ndim(value) == 0
