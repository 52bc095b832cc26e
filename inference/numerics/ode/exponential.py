"""Linear equations, y' = A y + b with A and b constant within each interval, by the matrix exponential."""

import numpy as np

from inference.arrays import Array
from inference.numerics.ode.methods import Rates, jax, jnp, lax, weighted

# Taylor's series of this degree is good to 1e-16 up to this norm.
DEGREE, NORM = 9, 0.1
MOST_SQUARINGS = 100


def propagate(rates: Rates, initial: Array, times: Array, jumps: Array, has_source: bool) -> Array:
    """`has_source` is False if b is zero. No eigenvalues are needed, so they may repeat."""
    size = len(initial)

    def interval(y: Array, given: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        begin, end, jump = given
        middle = lax.stop_gradient(begin + end) / 2
        source, linear = jax.linearize(lambda point: rates(middle, point), jnp.zeros_like(y))
        matrix = jax.vmap(linear)(np.broadcast_to(np.eye(size)[..., None], (size, *y.shape)))
        if has_source:
            # A further state stays at 1.
            matrix = jnp.pad(jnp.concatenate([matrix, source[None]]), [(0, 0), (0, 1), (0, 0)])
            y = jnp.concatenate([y, jnp.ones_like(y[:1])])
        found = weighted(y, exponential(matrix * (end - begin), size))[:size]
        return found + jump, found

    return lax.scan(interval, initial, (times[:-1], times[1:], jumps))[1]


def product(a: Array, b: Array) -> Array:
    return weighted(jnp.swapaxes(b, 0, 1)[:, :, None], a[:, None])


def exponential(matrix: Array, size: int) -> Array:
    """By scaling and squaring, of matrices (columns, rows, lanes). The first `size` columns set the scale.

    An entry of the diagonal is held as its difference from 1 while it is near that, lest a slow rate be
    rounded away beside a fast one.
    """
    unit = np.eye(len(matrix))[..., None]
    norm = jnp.abs(lax.stop_gradient(matrix[:size])).sum(axis=1).max(axis=0)
    squarings = jnp.maximum(jnp.ceil(jnp.log2(norm / NORM)), 0.0)
    squarings = jnp.where(squarings <= MOST_SQUARINGS, squarings, np.nan)
    small = matrix * jnp.exp2(-squarings)
    series = lax.fori_loop(
        1, DEGREE, lambda k, rest: product(small, unit + rest) / (DEGREE - k), small / DEGREE
    )

    def square(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        left, rest, ones = carry
        fallen = jnp.where((unit * lax.stop_gradient(rest)).sum(axis=0) < -0.5, ones, 0.0)
        rest, ones = rest + unit * fallen, ones - fallen
        squared = product(rest, rest) + rest * (ones + ones[:, None])
        return left - 1, jnp.where(left > 0, squared, rest), ones

    start = squarings, series, jnp.ones(matrix.shape[1:])
    _, rest, ones = lax.while_loop(lambda carry: (carry[0] > 0).any(), square, start)
    return rest + unit * ones
