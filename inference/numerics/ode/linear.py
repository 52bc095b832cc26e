"""Linear equations, y' = A y + b with A and b constant within each interval, by the matrix exponential."""

import numpy as np

from inference.arrays import Array
from inference.numerics.ode.exponential import exponential, weighted
from inference.numerics.ode.methods import Rates, jax, jnp, lax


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
        found = weighted(y, exponential(jnp, matrix * (end - begin), size))[:size]
        return found + jump, found

    return lax.scan(interval, initial, (times[:-1], times[1:], jumps))[1]
