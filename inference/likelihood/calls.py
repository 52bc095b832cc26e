"""The one loop that calls a compiled program on a batch of any size."""

from collections.abc import Callable

import numpy as np

from inference.arrays import Array, Floats, Indices


def in_calls(call: Callable[[Indices | slice], Array], count: int, width: int, axis: int = -1) -> Floats:
    """`call` of positions up to `count`, always `width` at a time so that it is compiled once.

    The last position is repeated to fill the last call. The results are joined along `axis`.
    """
    if count in (0, width):
        return np.array(call(slice(None)))
    whole = count - count % width
    groups: list[Indices | slice] = [slice(first, first + width) for first in range(0, whole, width)]
    groups += [np.minimum(np.arange(whole, whole + width), count - 1)] if whole < count else []
    joined: Floats = np.concatenate([np.asarray(call(group)) for group in groups], axis)
    return joined[:count] if axis == 0 else joined[..., :count]


def unpacked(packed: Floats, size: int) -> tuple[Floats, Floats, Floats]:
    """The values, gradients and curvatures in a kernel's columns."""
    rows = len(packed[1 + size :]) // max(size, 1)
    return packed[0], packed[1 : 1 + size], packed[1 + size :].reshape(rows, size, packed.shape[1])
