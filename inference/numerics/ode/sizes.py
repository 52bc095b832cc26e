"""The size that each state may reach, in its own units, by which its error is measured while it is near 0."""

from collections.abc import Callable

import numpy as np

from inference.arrays import Array, Namespace, while_loop

# How many links of a chain of empty states are followed.
MOST_LINKS = 4


def reach(xp: Namespace, changes: Callable[[Array], Array], given: Array) -> Array:
    """(states, lanes), as `given` is. `changes` of some states is (probes, states, lanes): their rates at
    some times, times the whole span.

    A state that is given as 0 takes the change that the others drive, up to their own size.
    """

    def grown(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        links, y = carry
        most = xp.abs(y).max(axis=0)
        driven = xp.nan_to_num(xp.abs(changes(y)), posinf=0).max(axis=0)
        return links + 1, xp.where(y == 0, xp.minimum(driven, xp.where(most > 0, most, np.inf)), y)

    def is_open(carry: tuple[Array, Array]) -> Array:
        return (carry[0] < min(len(given), MOST_LINKS)) & (carry[1] == 0).any()

    sizes = xp.abs(while_loop(xp, is_open, grown, (0, given))[1])
    least = xp.where(sizes > 0, sizes, sizes.max(axis=0)).min(axis=0)
    return xp.where(sizes > 0, sizes, least)
