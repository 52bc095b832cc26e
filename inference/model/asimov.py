"""Asimov data (Cowan et al. 2011): those whose log likelihood is the expected one, up to a constant."""

from collections.abc import Collection

import numpy as np

from inference.arrays import Floats
from inference.distributions.counts import Binomial, Poisson
from inference.distributions.multivariate import Multinomial
from inference.distributions.positive import Exponential
from inference.formula.tree import Call
from inference.model.formulas import DataSet
from inference.model.likelihood import Line
from inference.model.linear import Degree, free_names, normal_parts
from inference.model.model import Model


def asimov_data(model: Model, theta: Floats) -> DataSet | None:
    """The expected data of every line, or None if some line has none."""
    return None if lines_without_expectation(model, model.lines) else expectations(model, theta, model.lines)


def lines_without_expectation(model: Model, names: Collection[str]) -> list[str]:
    """Of the named lines, those whose log likelihood is not linear in the data, or that read other such."""
    if model.has_latent:
        return list(names)
    degree = Degree(free_names(model), model.compiler.definitions)

    def is_linear(line: Line) -> bool:
        node = model.lines[line.name]
        reads_expected = line.name in model.series or set(model.reads(node)) & (set(names) - {line.name})
        if line.name in model.compiler.ragged or reads_expected:
            return False
        if isinstance(node, Call) and node.function == "lognormal":
            node = Call("normal", node.arguments, node.keywords)
        if (parts := normal_parts(node, model)) is not None:
            return not degree.of(parts[2])
        return isinstance(line.distribution, Poisson | Binomial | Multinomial | Exponential)

    return [
        line.name for line in model.evaluated(model.example) if line.name in names and not is_linear(line)
    ]


def expectations(model: Model, theta: Floats, names: Collection[str]) -> dict[str, Floats]:
    """Each named line's mean at theta. For a lognormal, the value whose logarithm is at its mean."""
    return {
        line.name: np.array(np.broadcast_to(line.distribution.typical()[0], np.shape(line.x)), float)
        for line in model.evaluated(theta)
        if line.name in names
    }
