"""Constraints: the lines that measure one parameter directly, as `eff_measured: normal(eff, 0.05)` does."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.distributions.base import Distribution
from inference.distributions.batch import leaves
from inference.formula.tree import Call, Node, children
from inference.model.formulas import DataSet
from inference.model.linear import Degree
from inference.model.model import Model, once_per_model

# Weights depend on the mean where lines of different families measure one parameter, so they are refound.
REWEIGHTINGS = 2


@dataclass(frozen=True)
class Constraints:
    """For each element of theta, what its constraint lines say together. It is NaN where there are none."""

    # The measured value and its standard deviation, in the parameter's unit. Planned lines give neither.
    measured: Floats
    width: Floats
    is_constrained: Flags
    # By line: the element that each row measures, and the row's weight in that element's measured value.
    lines: Mapping[str, tuple[Indices, Floats]]

    def measured_in(self, batch: DataSet) -> Floats:
        """(elements, data sets): the measured values of other data sets, with the same weights."""
        found = np.zeros((len(self.measured), len(next(iter(batch.values())))))
        for name, (elements, weights) in self.lines.items():
            np.add.at(found, elements, (batch[name].reshape(found.shape[1], -1) * weights).T)
        return found


@once_per_model
def constraints_of(model: Model) -> Constraints:
    """A row constrains an element if its mean is that element, and its line reads no other parameter.

    The mean of a count may be a known multiple of it, as in `aux: poisson(gamma * tau)`, and a lognormal's
    median stands for its mean. Several rows that measure one element are averaged, with their inverse
    variances as weights.
    """
    varying = {block.name for block in model.layout.blocks if not block.fixed}
    degree = Degree(varying, model.compiler.definitions)
    templates = model.compiler.study.lowered.get("templates")
    counts = {*model.compiler.ragged, *(channel.observed for channel in getattr(templates, "channels", ()))}
    candidates = {
        name: node
        for name, node in model.lines.items()
        if name in model.data and name not in counts and 1 in map(degree.of, centres(node))
    }
    formulas, size = model.compile(candidates), model.layout.size

    is_varying = model.layout.mask(varying)

    @np.errstate(all="ignore")
    def distributions(values: Floats, only: str = "") -> dict[str, Distribution]:
        lines = replace(formulas, program=formulas.program.only(only)) if only else formulas
        return lines.evaluate(np, np.where(is_varying, values, model.example), model.data)

    # Each element is moved by a ratio of its own, by which a mean that is proportional to it gives it away.
    rng = np.random.default_rng(0)
    theta, ratios = rng.uniform(0.3, 0.6, size), np.sort(rng.uniform(1.1, 1.5, size))
    first, second = distributions(theta), distributions(theta * ratios)
    rows: dict[str, tuple[Indices, Floats]] = {}
    for name in candidates:
        found = proportional_to(first[name], second[name], np.shape(model.data[name]), theta, ratios)
        if found is None or not len(own := found[0][found[1] != 0]) or own.max() >= model.layout.ordinary:
            continue
        others_moved = distributions(np.where(np.isin(np.arange(size), own), theta, theta * ratios), name)
        if all(map(np.array_equal, leaves(first[name]), leaves(others_moved[name]))):
            rows[name] = found

    def total(terms: dict[str, Floats]) -> Floats:
        return np.asarray(np.zeros(size) + sum(np.bincount(rows[n][0], x, size) for n, x in terms.items()))

    given = model.compiler.study.data.values
    x = {n: np.ravel(model.data[n]) * (1 if n in given or not model.planned else np.nan) for n in rows}
    measured = information = np.full(size, np.nan)
    with np.errstate(all="ignore"):
        for _ in range(1 + REWEIGHTINGS):
            at = distributions(np.where(np.isnan(measured), theta, measured))
            weights = {}
            for name, (elements, factors) in rows.items():
                spread = np.broadcast_to(at[name].typical()[1], np.shape(model.data[name])).ravel()
                # Where nothing was counted, the variance is that of one count in all the rows.
                least = factors / np.bincount(elements, factors, size)[elements]
                weights[name] = np.where(factors != 0, factors / np.where(spread > 0, spread**2, least), 0.0)
            information = total({name: weights[name] * rows[name][1] for name in rows})
            measured = total({name: weights[name] * x[name] for name in rows}) / information
        width = np.where(np.isnan(measured), np.nan, information**-0.5)
        lines = {
            name: (own, np.nan_to_num(weights[name] / information[own])) for name, (own, _) in rows.items()
        }
    return Constraints(measured, width, total({n: rows[n][1] for n in rows}) != 0, lines)


@once_per_model
def stand_in_rows(model: Model) -> dict[str, Flags]:
    """By line, a template's constraints on what is fixed at its measured value. They measure nothing."""
    names = [name for name in model.lines if name.startswith("auxiliary.")]
    if not names or not model.compiler.study.lowered.get("templates"):
        return {}
    thetas = (model.example, np.where(model.lower < model.upper, 1.1 * model.example + 0.1, model.example))
    means = ([model.distribution_of(name, theta, model.data).mean() for theta in thetas] for name in names)
    return {n: (a == b) & np.isclose(a, model.data[n]) for n, (a, b) in zip(names, means, strict=True)}


def centres(line: Node) -> Iterator[Node]:
    """What may be a line's mean or median: an argument, or what an argument is the logarithm of."""
    for part in children(line):
        yield part.arguments[0] if isinstance(part, Call) and part.function == "log" else part


@np.errstate(all="ignore")
def proportional_to(
    first: Distribution, second: Distribution, shape: tuple[int, ...], theta: Floats, ratios: Floats
) -> tuple[Indices, Floats] | None:
    """Each row's element and its factor in the mean, from the line at theta and at theta times the ratios.

    A row whose mean does not move has the factor 0. None if any other row is no constraint.
    """
    before, after = (np.broadcast_to(each.typical()[0], shape).ravel() for each in (first, second))
    elements = np.minimum(np.searchsorted(ratios, after / before * (1 - 1e-12)), len(ratios) - 1)
    moves = after != before
    elements, factors = np.where(moves, elements, 0), np.where(moves, before / theta[elements], 0.0)
    is_bare = np.isclose(after / before, ratios[elements], rtol=1e-12, atol=0) & (
        factors > 0 if first.discrete else np.isclose(factors, 1, rtol=1e-12, atol=0)
    )
    return (elements, factors) if (is_bare | ~moves).all() else None
