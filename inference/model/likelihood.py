"""Scoring: the likelihood of one data set at one theta, with any latent parameters taken as given."""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Array, Namespace
from inference.distributions.base import Distribution
from inference.formula.scope import Scope
from inference.formula.tree import Call
from inference.model.formulas import ROW_WEIGHTS, DataSet, Formulas, presence


@dataclass(frozen=True)
class Line:
    """One line of the model, evaluated."""

    name: str
    distribution: Distribution
    x: Array
    # What each row counts for: nothing if it is padding, and more than one in a piece of longer data.
    weights: Array | None = None
    # That of the rows, if there is also one of sweep points.
    axis: int | None = None

    def masked(self, rows: Array) -> Array:
        return (
            rows
            if self.weights is None
            else self.distribution.xp.where(self.weights > 0, rows * self.weights, 0.0)
        )

    def log_kernels(self) -> Array:
        return self.masked(self.distribution.log_kernel(self.x))

    def log_densities(self) -> Array:
        return self.masked(self.distribution.log_density(self.x))

    def total(self, rows: Array) -> Array:
        return (
            self.distribution.xp.sum(self.masked(rows), axis=self.axis) + self.distribution.log_count_term()
        )

    def log_kernel(self) -> Array:
        return self.total(self.distribution.log_kernel(self.x))

    def log_base(self) -> Array:
        xp, rows = self.distribution.xp, np.shape(self.x)[: np.ndim(self.x) - self.distribution.event_ndim]
        return xp.sum(self.masked(self.distribution.log_base(self.x) + xp.zeros(rows)), axis=self.axis)

    def has_collapsed(self) -> Array:
        """Whether a continuous distribution has shrunk to the rounding of its data. For NumPy alone."""
        if self.distribution.discrete or self.distribution.event_ndim:
            return np.False_
        rounding = np.nanmax(np.abs(self.x), axis=self.axis, initial=0, keepdims=True) * 2e-15 + 1e-140
        return np.any(self.distribution.log_density(self.x) > -1 - np.log(rounding), axis=self.axis)

    def log_density(self) -> Array:
        return self.total(self.distribution.log_density(self.x))


def lines_in(formulas: Formulas, scope: Scope, data: DataSet) -> list[Line]:
    found = []
    for name, node in formulas.program.roots.items():
        distribution = scope.evaluate(node)
        is_extended = isinstance(node, Call) and node.function == "extended"
        x, weights = (data[name], None) if is_extended else (scope[name], scope.values.get(presence(name)))
        found.append(
            Line(name, distribution, x, data.get(name + ROW_WEIGHTS) if weights is None else weights)
        )
    return found


def lines(xp: Namespace, formulas: Formulas, theta: Array, data: DataSet) -> list[Line]:
    return lines_in(formulas, formulas.scope(xp, theta, data), data)


def log_kernel(xp: Namespace, formulas: Formulas, theta: Array, data: DataSet) -> Array:
    """The log likelihood less the terms that no parameter affects."""
    return sum(line.log_kernel() for line in lines(xp, formulas, theta, data))


def log_likelihood(xp: Namespace, formulas: Formulas, theta: Array, data: DataSet) -> Array:
    """With all constants. A latent parameter's line counts like any other."""
    return sum(line.log_density() for line in lines(xp, formulas, theta, data))


def gaps(xp: Namespace, formulas: Formulas, theta: Array) -> list[Array]:
    """The steps between the elements of each ordered parameter, none of which may be negative."""
    blocks = [b for b in formulas.program.blocks if b.ordered and b.offset < theta.shape[0]]
    return [xp.diff(block.of(theta)) for block in blocks]
