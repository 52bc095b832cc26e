"""Loops and branches on values, for either array library."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import numpy as np

from inference.arrays import Array, Namespace

T = TypeVar("T")
JAX_CHUNK = 8
NUMPY_CHUNK_VALUES = 10_000


@cache
def any_in_batch() -> Callable[[Array], Array]:
    """`any`, also across `vmap`, which would otherwise compute both sides of a branch."""
    import jax

    reduce: Any = jax.custom_batching.custom_vmap(lambda flags: jax.numpy.any(flags))
    reduce.def_vmap(lambda size, batched, flags: (reduce(flags), False))
    return reduce  # type: ignore[no-any-return]


def branch(xp: Namespace, needed: Array, costly: Callable[[], T], cheap: Callable[[], T]) -> T:
    """The costly result if any row needs it, else the cheap one."""
    if xp is np:
        return costly() if np.any(needed) else cheap()
    import jax

    result: T = jax.lax.cond(any_in_batch()(needed), jax.checkpoint(costly), cheap)
    return result


def repeat(
    xp: Namespace, times: int, unfinished: Callable[[T], Array], step: Callable[[Any, T], T], state: T
) -> T:
    """Take steps while any row is unfinished. The state must carry no derivatives."""
    if xp is np:
        for number in range(times):
            if not np.any(unfinished(state)):
                break
            state = step(number, state)
        return state
    import jax

    return jax.lax.while_loop(
        lambda carry: (carry[0] < times) & any_in_batch()(unfinished(carry[1])),
        lambda carry: (carry[0] + 1, step(*carry)),
        (0, state),
    )[1]


def in_chunks(xp: Namespace, function: Callable[..., Array], *arrays: Array) -> Array:
    """`function(*arrays)`, a few entries of the first axis at a time, to bound the memory.

    For JAX, the length of that axis must be a multiple of `JAX_CHUNK`.
    """
    if xp is np:
        size = max(1, NUMPY_CHUNK_VALUES // max(arrays[0][0].size, 1))
        starts = range(0, len(arrays[0]), size)
        return np.concatenate([function(*(array[i : i + size] for array in arrays)) for i in starts])
    import jax

    chunks = [array.reshape(-1, JAX_CHUNK, *array.shape[1:]) for array in arrays]
    results = jax.lax.map(lambda chunk: function(*chunk), chunks)
    return results.reshape(-1, *results.shape[2:])


def at(xp: Namespace, values: Array, index: Array) -> Array:
    """Each row's entry along the first axis."""
    return xp.take_along_axis(values, index[None], axis=0)[0]


def first_largest(xp: Namespace, values: Array) -> Array:
    """`argmax` along the first axis, of at most 256 values that are not NaN.

    XLA vectorises only a maximum of whole numbers, so each value's last 8 bits make way for its position.
    """
    if xp is np:
        return np.argmax(values, axis=0)
    bits, places = values.view(np.int64), np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    ranks = xp.where(bits < 0, bits ^ np.iinfo(np.int64).max, bits)
    return ~xp.max((ranks | 255) - places, axis=0) & 255


def put(xp: Namespace, array: Array, index: Array, values: Array) -> Array:
    """The array with each row's entry along the first axis replaced. NumPy's is changed in place."""
    if xp is np:
        np.put_along_axis(array, index, values, axis=0)
        return array
    return xp.put_along_axis(array, xp.broadcast_to(index, values.shape), values, axis=0, inplace=False)
