"""Toys whose distributions differ: JAX computes each toy's arguments, and NumPy draws from them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.distributions.base import Distribution, Shape
from inference.distributions.density import Density


def map_leaves(distribution: Distribution, change: Callable[[Array, int], Array]) -> Distribution:
    """The distribution with each array changed. `change` is told how many axes it has beyond the data's."""
    if isinstance(distribution, Density):
        distribution = distribution.table if distribution.xp is np else distribution.tabulated()

    def changed(value: Any, axes: int) -> Any:
        if isinstance(value, Distribution):
            return map_leaves(value, change)
        if isinstance(value, tuple):
            return tuple(changed(item, axes) for item in value)
        return value if value is None or isinstance(value, bool) else change(value, axes)

    axes = distribution.own_axes
    arguments = {name: changed(value, axes.get(name, 0)) for name, value in distribution.arguments.items()}
    return replace(distribution, **arguments)


def leaves(distribution: Distribution) -> list[Array]:
    """Every array that drawing needs."""
    found: list[Array] = []

    def note(leaf: Array, axes: int) -> Array:
        found.append(leaf)
        return leaf

    map_leaves(distribution, note)
    return found


def of_rows(distribution: Distribution, chosen: Indices, rows: int) -> Distribution:
    """The distribution of some of its rows."""

    def cut(leaf: Array, axes: int) -> Array:
        return leaf[chosen] if np.ndim(leaf) == 1 + axes and len(leaf) == rows else leaf

    return map_leaves(distribution, cut) if distribution.shape else distribution


def with_leaves(distribution: Distribution, batched: Sequence[Array], shape: Shape) -> Distribution:
    """A NumPy distribution with leaves that have a first axis of toys, to draw data of that shape."""
    remaining = iter(batched)

    def aligned(old: Array, axes: int) -> Array:
        leaf = np.asarray(next(remaining), dtype=float)
        if np.all(leaf == leaf[:1]):
            return leaf[0]
        return leaf.reshape(len(leaf), *[1] * (len(shape) + axes - leaf.ndim), *leaf.shape[1:])

    return map_leaves(distribution, aligned)


def sample_each(
    distribution: Distribution, batched: Sequence[Array], rng: np.random.Generator, shape: Shape
) -> Floats:
    """One data set for each toy; `shape` is (toys, *the data's shape)."""
    return with_leaves(distribution, batched, shape).sample(rng, shape)
