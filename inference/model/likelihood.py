"""Scoring: the likelihood of one data set at one theta, with any latent parameters taken as given."""

from dataclasses import dataclass

from inference.arrays import Array, Namespace
from inference.distributions.base import Distribution
from inference.formula.scope import Scope
from inference.formula.tree import Call
from inference.model.formulas import DataSet, Formulas, presence


@dataclass(frozen=True)
class Line:
    """One line of the model, evaluated."""

    name: str
    distribution: Distribution
    x: Array
    # For a line with one row per event of an `extended` one: which rows are not padding.
    present: Array | None = None

    def masked(self, rows: Array) -> Array:
        return rows if self.present is None else self.distribution.xp.where(self.present > 0, rows, 0.0)

    def log_kernels(self) -> Array:
        return self.masked(self.distribution.log_kernel(self.x))

    def log_densities(self) -> Array:
        return self.masked(self.distribution.log_density(self.x))

    def log_kernel(self) -> Array:
        return self.distribution.xp.sum(self.log_kernels()) + self.distribution.log_count_term()

    def log_base(self) -> Array:
        xp = self.distribution.xp
        return xp.sum(self.masked(self.distribution.log_base(self.x) + xp.zeros_like(self.log_kernels())))

    def log_density(self) -> Array:
        return self.distribution.xp.sum(self.log_densities()) + self.distribution.log_count_term()


def lines_in(formulas: Formulas, scope: Scope, data: DataSet) -> list[Line]:
    found = []
    for name, node in formulas.program.roots.items():
        distribution = scope.evaluate(node)
        if isinstance(node, Call) and node.function == "extended":
            found.append(Line(name, distribution, data[name]))
        else:
            found.append(Line(name, distribution, scope[name], scope.values.get(presence(name))))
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
