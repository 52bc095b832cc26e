"""The two array libraries behind one name: NumPy to validate and simulate, JAX to differentiate."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# A number, or an array of either library.
Array: TypeAlias = Any
# `numpy` or `jax.numpy`.
Namespace: TypeAlias = Any
Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]


def special(xp: Namespace) -> Any:
    """The special functions that go with a namespace."""
    if xp is np:
        import scipy.special

        return scipy.special
    import jax.scipy.special

    return jax.scipy.special


def detached(xp: Namespace, value: Array) -> Array:
    """The value, with no derivative passing through it."""
    if xp is np:
        return value
    import jax

    return jax.lax.stop_gradient(value)


def while_loop(xp: Namespace, holds: Callable[[Any], Array], step: Callable[[Any], Any], carry: Any) -> Any:
    if xp is not np:
        import jax

        return jax.lax.while_loop(holds, step, carry)
    while holds(carry):
        carry = step(carry)
    return carry


def map_rows(xp: Namespace, function: Callable[[Array], Array], rows: Array) -> Array:
    """The function of each entry along the first axis, stacked."""
    if xp is np:
        return np.stack([function(row) for row in rows])
    import jax

    return jax.vmap(function)(rows)
