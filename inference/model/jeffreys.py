"""The Jeffreys prior: the root determinant of the Fisher information (Jeffreys 1946)."""

from collections.abc import Callable

import numpy as np

from inference.arrays import Array, Floats, Indices, Namespace, detached, map_rows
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
    if len(marked) == 1:
        return xp.log(information[0, 0]) / 2
    return xp.linalg.slogdet(information)[1] / 2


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
    distribution = line.distribution
    if distribution.information() is not None:
        return None
    if distribution.event_ndim or type(distribution).__name__.startswith(("Censored", "Extended", "Uniform")):
        raise FormulaError(
            f"The Jeffreys prior is not available for the distribution of `{line.name}`.",
            "Give the prior's shape as `density(formula)`.",
        )
    shape = distribution.shape
    rows = np.size(line.x) / np.prod(shape)
    nodes = NODES.reshape(-1, *[1] * len(shape))
    given = (*distribution.typical(), *distribution.support())
    centre, spread, low, high = (xp.broadcast_to(detached(xp, xp.asarray(v, float)), shape) for v in given)
    if distribution.discrete:
        stride = xp.ceil(spread / 10 + 1e-9)
        first = xp.maximum(low, xp.floor(centre - 150 * stride))
        return first + stride * np.rint(200 * (nodes + 1)), rows * stride
    first, last = (xp.clip(xp.arcsinh((end - centre) / spread), -10, 10) for end in (low, high))
    # The sine crowds the nodes at the ends, where the density may stop short.
    t = first + (last - first) * (1 + np.sin(np.pi / 2 * nodes)) / 2
    steps = (last - first) * np.pi / 4 * np.cos(np.pi / 2 * nodes) * (NODES[1] - NODES[0])
    return centre + spread * xp.sinh(t), rows * spread * xp.cosh(t) * steps
