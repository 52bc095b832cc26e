"""The Jeffreys prior: the root determinant of the Fisher information (Jeffreys 1946)."""

from collections.abc import Callable, Iterable

import numpy as np

from inference.arrays import Array, Floats, Indices, Namespace, detached, map_rows
from inference.distributions.base import Distribution, Shape
from inference.distributions.bounded import Uniform
from inference.distributions.censored import Censored, Flagged
from inference.distributions.mixture import Extended, Mixture, ZeroInflated
from inference.distributions.truncated import Truncated
from inference.errors import FormulaError
from inference.model.formulas import DataSet, Formulas
from inference.model.likelihood import Line, lines

# Nodes of the trapezoid rule over a row's outcomes, where its information has no closed form.
NODES = np.linspace(-1, 1, 401)


def log_jeffreys(
    xp: Namespace,
    formulas: Formulas,
    theta: Array,
    data: DataSet,
    marked: Indices,
    lower: Floats,
    upper: Floats,
) -> Array:
    """The information is a sum of w grad(a) grad(a)^T, over the pairs (a, w) that each line gives."""
    here = lines(xp, formulas, theta, data)
    outcomes = [outcomes_of(xp, line) for line in here]
    unit = (np.arange(theta.shape[0]) == marked[:, None]).astype(float)

    def pairs(shift: Array) -> Array:
        moved = lines(xp, formulas, theta + shift @ unit, data)
        return xp.concatenate([pairs_of(xp, *both) for both in zip(moved, outcomes, strict=True)], axis=1)

    zero = xp.zeros(len(marked))
    if xp is np:
        room = np.minimum(theta[marked] - lower[marked], upper[marked] - theta[marked])
        size = np.minimum(room, np.where(theta[marked] == 0, 1.0, np.abs(theta[marked])))
        slopes = differences(pairs, (theta[marked] + 1e-4 * size) - theta[marked])
    else:
        import jax

        slopes = jax.jacfwd(pairs)(zero)[0]
    weights = pairs(zero)[1]
    slopes = xp.where(weights[:, None] == 0, 0.0, slopes)
    information = (slopes.T * weights) @ slopes
    log_size = xp.log(information[0, 0]) if len(marked) == 1 else xp.linalg.slogdet(information)[1]
    defined = xp.all(xp.stack([xp.all(line.distribution.allowed()) for line in here]))
    return xp.where(defined, log_size / 2, -np.inf)


def differences(pairs: Callable[[Floats], Floats], steps: Floats) -> Floats:
    columns = [(pairs(shift)[0] - pairs(-shift)[0]) / (2 * shift.sum()) for shift in np.diag(steps)]
    return np.stack(columns, axis=1)


def pairs_of(xp: Namespace, line: Line, outcomes: tuple[Array, Array] | None) -> Array:
    """The line's pairs as two rows. With no closed form, a is each outcome's log density and w its chance."""
    distribution = line.distribution
    if outcomes is None:
        shape = () if distribution.event_ndim else np.shape(line.x)
        rows = np.size(line.x) / np.prod(distribution.shape) if distribution.event_ndim else 1.0
        found = [
            xp.broadcast_arrays(a, w * rows, xp.zeros(shape))[:2] for a, w in distribution.information() or ()
        ]
    else:
        logs = map_rows(xp, distribution.log_density, outcomes[0])
        possible = xp.isfinite(logs)
        logs = xp.where(possible, logs, 0.0)
        found = [(logs, xp.where(possible, xp.exp(logs) * outcomes[1], 0.0))]
    return xp.concatenate([xp.stack([xp.ravel(a), xp.ravel(w)]) for a, w in found], axis=1)


def outcomes_of(xp: Namespace, line: Line) -> tuple[Array, Array] | None:
    """Nodes and weights for the expectation over one row, times the number of rows that share them."""
    distribution, shape = line.distribution, line.distribution.shape
    if distribution.information() is not None:
        return None
    is_extended, is_censored = isinstance(distribution, Extended), isinstance(distribution, Censored)
    if (
        distribution.event_ndim
        or isinstance(distribution, Flagged | Uniform)
        or (is_extended and (shape or distribution.discrete))
        or (isinstance(distribution, ZeroInflated) and not distribution.discrete)
        or (is_censored and distribution.discrete)
    ):
        raise FormulaError(
            f"The Jeffreys prior is not available for the distribution of `{line.name}`.",
            "Give the prior's shape as `density(formula)`.",
        )
    # The density of an extended line is its intensity, which holds the number of rows.
    rows = 1.0 if is_extended else np.size(line.x) / np.prod(shape)
    if distribution.discrete:
        centre, spread, low, _ = outline(xp, distribution, shape)
        stride = xp.ceil(spread / 10 + 1e-9)
        first = xp.maximum(low, xp.floor(centre - 150 * stride))
        return first + stride * np.rint(200 * (NODES.reshape(-1, *[1] * len(shape)) + 1)), rows * stride
    nodes, weights = continuous_nodes(xp, distribution, shape, -np.inf, np.inf)
    return nodes, rows * weights


def outline(xp: Namespace, distribution: Distribution, shape: Shape) -> list[Array]:
    """The centre, the spread, and the ends of the support."""
    return held(xp, (*distribution.typical(), *distribution.support()), shape)


def held(xp: Namespace, values: Iterable[Array], shape: Shape) -> list[Array]:
    return [xp.broadcast_to(detached(xp, xp.asarray(value, float)), shape) for value in values]


def continuous_nodes(
    xp: Namespace, distribution: Distribution, shape: Shape, least: Array, most: Array
) -> tuple[Array, Array]:
    if isinstance(distribution, Truncated) and isinstance(distribution.inner, Mixture):
        low, high = held(xp, distribution.support(), shape)
        return continuous_nodes(xp, distribution.inner, shape, xp.maximum(least, low), xp.minimum(most, high))
    if isinstance(distribution, Censored):
        limits = xp.stack(held(xp, distribution.limits(), shape))
        nodes, weights = continuous_nodes(xp, distribution.inner, shape, *limits)
        # Each limit is an outcome of its own, which no other node may count again.
        weights, atoms = (
            xp.where((nodes > limits[0]) & (nodes < limits[1]), weights, 0.0),
            xp.isfinite(limits),
        )
        return xp.concatenate([nodes, xp.where(atoms, limits, nodes[:1])]), xp.concatenate([weights, atoms])
    if isinstance(distribution, Mixture):
        # A narrow part needs nodes of its own.
        every = [continuous_nodes(xp, part, shape, least, most)[0] for part in distribution.parts]
        beyond = [2 * own[np.array([0, -1])] - own[np.array([1, -2])] for own in every]
        nodes = xp.clip(xp.sort(xp.concatenate([*every, *beyond]), axis=0), least, most)
        padded = xp.concatenate([nodes[:1], nodes, nodes[-1:]])
        return nodes, (padded[2:] - padded[:-2]) / 2
    centre, spread, low, high = outline(xp, distribution, shape)
    ends = (xp.clip(end, least, most) for end in (low, high))
    first, last = (xp.clip(xp.arcsinh((end - centre) / spread), -10, 10) for end in ends)
    # The sine crowds the nodes at the ends, where the density may stop short.
    angles = np.pi / 2 * NODES.reshape(-1, *[1] * len(shape))
    t = first + (last - first) * (1 + np.sin(angles)) / 2
    steps = (last - first) * np.pi / 4 * np.cos(angles) * (NODES[1] - NODES[0])
    return centre + spread * xp.sinh(t), spread * xp.cosh(t) * steps
