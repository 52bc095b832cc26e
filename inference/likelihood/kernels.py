"""The compiled part of a fit: value, gradient and curvature of minus the log likelihood, for a batch.

Derivatives are taken along the rows of `directions`. Along well-chosen ones, no digits are lost to
parameters that are almost perfectly correlated.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

from inference.arrays import Array
from inference.model import likelihood
from inference.model.formulas import DataSet, Formulas
from inference.model.likelihood import Line
from inference.model.traced import JitOfFormulas, constant, jax, jnp

# scoring: the information, from first derivatives alone. hessian: the exact curvature.
# barrier: the same, with a push away from the limits that the distributions imply.
Curvature = Literal["scoring", "hessian", "barrier"]
# A line's terms, row by row, and the `factors` of its information.
Scored: TypeAlias = tuple[Array, list[tuple[Array, Array]]]

# An empty bin whose mean is next to nothing has a huge expected information, but no real curvature.
NEAR_CERTAIN, CAPPED_WEIGHT = -0.01, 100.0
LOG_OF_ZERO = -700.0
# With this many parameters or fewer, forward derivatives are quicker than reverse ones.
FORWARD_UP_TO = 4


def kind_and_cap(curvature: str) -> tuple[str, Array]:
    is_uncapped = curvature == "information"
    return "scoring" if is_uncapped else curvature, constant(np.inf if is_uncapped else CAPPED_WEIGHT)


def packed(value: Array, gradient: Array, curvature: Array) -> Array:
    """One vector, since each array that leaves a compiled call has its cost."""
    return jnp.concatenate([value[None], gradient, curvature.ravel()])


def along(function: Callable[[Array], Any], theta: Array, directions: Array, has_aux: bool = False) -> Any:
    """The function's value, and its derivative along each direction."""

    def each(direction: Array) -> Any:
        return jax.jvp(function, (theta,), (direction,), has_aux=has_aux)

    return jax.vmap(each, out_axes=(None, 0, None) if has_aux else (None, 0))(directions)


def second_order(function: Callable[[Array], Array], theta: Array, directions: Array) -> Array:
    """The value, gradient and Hessian of a scalar function along the rows of `directions`, packed in one
    vector.
    """
    if len(theta) <= FORWARD_UP_TO:
        return by_pairs(function, theta, directions)

    def slopes(point: Array) -> Any:
        value, gradient = jax.value_and_grad(function)(point)
        return value, directions @ gradient

    (value, gradient), (_, curvature) = along(slopes, theta, directions)
    return packed(value, gradient, curvature)


def by_pairs(function: Callable[[Array], Array], theta: Array, directions: Array) -> Array:
    """Forward derivatives for one half of the symmetric curvature."""

    def pair(first: Array, second: Array) -> Any:
        return jax.jvp(lambda point: jax.jvp(function, (point,), (first,)), (theta,), (second,))

    rows, columns = np.triu_indices(len(directions))
    places = np.empty((len(directions),) * 2, int)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    pairs = jax.vmap(pair, out_axes=((None, 0), 0))
    (value, slopes), (_, bends) = pairs(directions[rows], directions[columns])
    return packed(value, slopes[np.diag(places)], bends[places])


def factors(line: Line, rows: Array, cap: Array) -> list[tuple[Array, Array]]:
    """Pairs (a, w) with information sum w grad(a) grad(a)^T; failing a closed form, the rows' own scores."""
    distribution = line.distribution
    xp, pairs = distribution.xp, distribution.information()
    if pairs is None:
        return [(rows, line.masked(xp.ones_like(rows)))]
    found = []
    for given, weight in pairs:
        argument = xp.asarray(given, float)
        shape = xp.broadcast_shapes(xp.shape(argument), xp.shape(weight), line.x.shape)
        if distribution.discrete and not distribution.event_ndim:
            low, high = distribution.support()
            certain = ((line.x == low) | (line.x == high)) & (rows > NEAR_CERTAIN)
            weight = xp.where(certain, xp.minimum(weight, cap), weight)
        weight = line.masked(xp.broadcast_to(weight, shape))
        found.append(
            (xp.broadcast_to(argument, shape), weight) if xp.ndim(argument) else (argument, weight.sum())
        )
    return found


def in_order(formulas: Formulas, theta: Array) -> Array:
    """Zero, or infinity where an ordered parameter is out of order."""
    return sum(jnp.where((gap < 0).any(), jnp.inf, 0.0) for gap in likelihood.gaps(jnp, formulas, theta))


def scored(formulas: Formulas, theta: Array, data: DataSet, cap: Array) -> tuple[Array, list[Scored]]:
    """The NLL in parts: what belongs to no row, and for each line its rows' terms and the `factors` of its
    information.
    """
    rest, found = jnp.asarray(in_order(formulas, theta), float), []
    for line in likelihood.lines(jnp, formulas, theta, data):
        rows = line.distribution.log_kernel(line.x)
        rest -= line.distribution.log_count_term()
        found.append((-line.masked(rows), factors(line, rows, cap)))
    return rest, found


def scoring(formulas: Formulas, theta: Array, data: DataSet, directions: Array, cap: Array) -> Array:
    """The NLL, its gradient and the Fisher information J^T W J along the rows of `directions`, packed in one
    vector.

    J holds the derivatives of the distributions' arguments, so no second derivatives are needed (Fisher
    scoring).
    """

    def parts(point: Array) -> tuple[tuple[Array, list[Array]], list[Array]]:
        rest, lines = scored(formulas, point, data, cap)
        value, pairs = rest + sum(rows.sum() for rows, _ in lines), [p for _, own in lines for p in own]
        return (value, [jnp.ravel(a) for a, _ in pairs]), [jnp.ravel(w) for _, w in pairs]

    (value, _), (gradient, jacobians), weights = along(parts, theta, directions, has_aux=True)
    information = sum(
        (jacobian * weight) @ jacobian.T for jacobian, weight in zip(jacobians, weights, strict=True)
    )
    return packed(value, gradient, information)


def low_rank_scoring(
    formulas: Formulas, theta: Array, data: DataSet, cap: Array, separable: frozenset[str]
) -> Array:
    """As `scoring`, along the axes, with the information in the form of `numerics/low_rank.py`.

    One reverse pass gives the gradient, one the diagonal from the `separable` lines, and one each row of U.
    """

    def parts(point: Array) -> Any:
        rest, lines = scored(formulas, point, data, cap)
        groups: list[list[tuple[Array, Array]]] = [[(jnp.zeros(0), jnp.zeros(0))] for _ in range(2)]
        for name, (_, pairs) in zip(formulas.program.roots, lines, strict=True):
            # Only what the parameters move is a tracer of the same kind as they are.
            groups[name in separable] += [pair for pair in pairs if isinstance(pair[0], type(point))]
        arguments, weights = (
            [jnp.concatenate([jnp.ravel(pair[part]) for pair in group]) for group in groups]
            for part in (0, 1)
        )
        return (rest + sum(rows.sum() for rows, _ in lines), *arguments), weights

    (value, _, _), forward, (shared, own) = jax.linearize(parts, theta, has_aux=True)
    # A diagonal matrix times a vector of ones is its diagonal.
    slopes, passes = forward(jnp.ones_like(theta))[2], np.eye(2 + len(shared))
    seeds = passes[:, 0], passes[:, 2:] * jnp.sqrt(shared), passes[:, 1:2] * (own * slopes)
    (found,) = jax.vmap(jax.linear_transpose(forward, theta))(seeds)
    return jnp.concatenate([value[None], found.ravel()])


@partial(JitOfFormulas, has_many_loops=True, static_argnames="separable")
def low_rank_derivatives(
    formulas: Formulas, thetas: Array, batch: DataSet, cap: Array, separable: frozenset[str]
) -> Array:
    one = partial(low_rank_scoring, formulas, cap=cap, separable=separable)
    return jax.vmap(one, out_axes=1)(thetas, batch)


def nll(formulas: Formulas, marginal: Any, theta: Array, data: DataSet) -> Array:
    """Minus the log likelihood's kernel, and infinite where theta is out of order."""
    return in_order(formulas, theta) - log_kernel(formulas, marginal, theta, data)


def log_kernel(formulas: Formulas, marginal: Any, theta: Array, data: DataSet) -> Array:
    if marginal is None:
        return likelihood.log_kernel(jnp, formulas, theta, data)
    return marginal.log_kernel(formulas, theta, data)


def slacks(formulas: Formulas, theta: Array, data: DataSet) -> list[Array]:
    """The distances to the limits that the distributions imply, such as a Poisson mean's from zero."""
    found = likelihood.gaps(jnp, formulas, theta)
    if any(block.latent for block in formulas.program.blocks):
        return found
    for line in likelihood.lines(jnp, formulas, theta, data):
        found += [condition.slack for condition in line.distribution.conditions() if condition.closed]
        if not line.distribution.discrete and not line.distribution.event_ndim:
            low, high = line.distribution.support()
            for slack in (line.x - low, high - line.x):
                found.append(jnp.where(jnp.isfinite(slack), slack, 1.0))
    return found


def log_barrier(formulas: Formulas, theta: Array, data: DataSet) -> Array:
    logs = (
        jnp.where(slack > 0, jnp.log(jnp.where(slack > 0, slack, 1.0)), LOG_OF_ZERO).sum()
        for slack in slacks(formulas, theta, data)
    )
    return -sum(logs)


@partial(JitOfFormulas, static_argnames="curvature")
def derivatives(
    formulas: Formulas,
    marginal: Any,
    thetas: Array,
    batch: DataSet,
    directions: Array,
    push: Array,
    cap: Array,
    curvature: Curvature,
) -> Array:
    """One packed column for each row of `thetas`."""

    def one(theta: Array, data: DataSet) -> Array:
        if curvature == "scoring":
            return scoring(formulas, theta, data, directions, cap)

        def value(point: Array) -> Array:
            barrier = push * log_barrier(formulas, point, data) if curvature == "barrier" else 0.0
            return barrier + nll(formulas, marginal, point, data)

        return second_order(value, theta, directions)

    return jax.vmap(one, out_axes=1)(thetas, batch)


@JitOfFormulas
def gradients(formulas: Formulas, thetas: Array, batch: DataSet) -> Array:
    """The NLL and then its gradient, in a column for each row of `thetas`."""
    values, slopes = jax.vmap(jax.value_and_grad(partial(nll, formulas, None)))(thetas, batch)
    return jnp.vstack([values, slopes.T])


low_rank_gradients = JitOfFormulas(gradients.usual.__wrapped__, has_many_loops=True)  # type: ignore[attr-defined]


@jax.jit
def quantity_derivatives(formulas: Formulas, thetas: Array, batch: DataSet, directions: Array) -> Array:
    def one(theta: Array, data: DataSet) -> Array:
        return second_order(lambda point: formulas.vector(jnp, point, data)[0], theta, directions)

    return jax.vmap(one, out_axes=1)(thetas, batch)


@jax.jit
def prior_derivatives(prior: Any, thetas: Array, batch: DataSet, directions: Array) -> Array:
    def one(theta: Array, data: DataSet) -> Array:
        return second_order(lambda point: -prior.log_density(jnp, point, data), theta, directions)

    return jax.vmap(one, out_axes=1)(thetas, batch)


@JitOfFormulas
def log_kernels(formulas: Formulas, marginal: Any, thetas: Array, batch: DataSet) -> Array:
    return -jax.vmap(partial(nll, formulas, marginal))(thetas, batch)


@JitOfFormulas
def log_kernel_table(formulas: Formulas, thetas: Array, batch: DataSet) -> Array:
    """(thetas, data sets). What depends on theta alone is worked out once for all the data sets."""

    return -jax.vmap(jax.vmap(partial(nll, formulas, None), (None, 0)), (0, None))(thetas, batch)


@jax.jit
def log_constants(formulas: Formulas, thetas: Array, batch: DataSet) -> Array:
    """What the log likelihood has that its kernel lacks."""

    def one(theta: Array, data: DataSet) -> Array:
        return sum(line.log_base() for line in likelihood.lines(jnp, formulas, theta, data))

    return jax.vmap(one)(thetas, batch)


@jax.jit
def values(formulas: Formulas, thetas: Array, batch: DataSet) -> Array:
    return jax.vmap(lambda theta, data: formulas.vector(jnp, theta, data), out_axes=1)(thetas, batch)


@jax.jit
def values_and_slopes(formulas: Formulas, thetas: Array, batch: DataSet) -> Array:
    """Shaped (values, 1 + parameters, members): each value, then its derivatives."""

    def one(theta: Array, data: DataSet) -> Array:
        slopes = jax.jacfwd(lambda point: formulas.vector(jnp, point, data))(theta)
        return jnp.hstack([formulas.vector(jnp, theta, data)[:, None], slopes])

    return jax.vmap(one, out_axes=2)(thetas, batch)
