"""JAX, set up, and able to take Formulas as the argument of a jitted function."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import Any, TypeVar

import inference.numerics.jax_setup  # noqa: F401

# isort: split
import jax
import jax.numpy as jnp
import numpy as np

from inference.arrays import Array, Indices
from inference.model.formulas import Formulas
from inference.model.series import Series

__all__ = ["JitOfFormulas", "Joined", "aligned_buffer", "constant", "jax", "jnp", "on_device", "taken"]

jax.tree_util.register_dataclass(Formulas, data_fields=["constants"], meta_fields=["program"])
jax.tree_util.register_static(Series)

Tree = TypeVar("Tree")
# XLA reads an array in place if it starts on a multiple of this many bytes, and copies it otherwise.
ALIGNMENT = 64
MOST_JOINED = 256


@cache
def quick_to_compile(lightly: bool = False) -> dict[str, int]:
    """Options for XLA's older code generator, where it still has that. Short loops need only be optimised
    `lightly`, which saves another third of the time.
    """
    options: dict[str, int] = {"xla_cpu_use_fusion_emitters": False}
    if lightly:
        options |= {"xla_backend_optimization_level": 1, "xla_cpu_parallel_codegen_split_count": 1}
    try:
        jax.jit(jnp.negative, compiler_options=options)(0.0)
    except jax.errors.JaxRuntimeError:
        return {}
    return options


class JitOfFormulas:
    """`jax.jit` for a function whose first argument is Formulas.

    Quadrature and many parameters make hundreds of small loops, which the older generator compiles in 0.6
    of the time.
    """

    def __init__(self, function: Callable[..., Array], has_many_loops: bool = False, **more: Any) -> None:
        self.has_many_loops = has_many_loops
        self.usual = jax.jit(function, **more)
        self.older = cache(
            lambda: jax.jit(function, compiler_options=quick_to_compile(has_many_loops), **more)
        )

    def __call__(self, formulas: Formulas, *arguments: Any) -> Array:
        return (self.older() if self.has_many_loops or formulas.program.integrates else self.usual)(
            formulas, *arguments
        )


def on_device(arrays: Tree) -> Tree:
    """Copies constants once, rather than at every call."""
    placed: Tree = jax.device_put(arrays)
    return placed


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Joined:
    """A tree of arrays with the small ones end to end, since each argument costs a call a microsecond."""

    small: Array
    others: list[Array]
    # The tree's structure, and the shape of each leaf that is in `small`.
    layout: tuple[Any, tuple[tuple[int, ...] | None, ...]] = field(metadata={"static": True})

    @classmethod
    def of(cls, tree: Any) -> "Joined":
        leaves, structure = jax.tree.flatten(tree)
        shapes = tuple(x.shape if x.dtype == float and x.size <= MOST_JOINED else None for x in leaves)
        small = [
            np.ravel(np.asarray(x)) for x, shape in zip(leaves, shapes, strict=True) if shape is not None
        ]
        others = [x for x, shape in zip(leaves, shapes, strict=True) if shape is None]
        return cls(on_device(np.concatenate([np.empty(0), *small])), others, (structure, shapes))

    def tree(self) -> Any:
        structure, shapes = self.layout
        sizes = [math.prod(shape) for shape in shapes if shape is not None]
        small, others = iter(jnp.split(self.small, np.cumsum(sizes))), iter(self.others)
        return structure.unflatten(next(others) if s is None else next(small).reshape(s) for s in shapes)


def aligned_buffer(values: Array, count: int) -> Array:
    """For that many of the rows, where a compiled call can read them."""
    size = count * values[0].nbytes
    room = np.empty(size + ALIGNMENT, np.uint8)
    first = -room.ctypes.data % ALIGNMENT
    return room[first : first + size].view(values.dtype).reshape(count, *values.shape[1:])


def taken(values: Array, rows: Indices, buffer: Array = None) -> Array:
    """Those rows, in a buffer of the caller's or a new one."""
    out = aligned_buffer(values, len(rows)) if buffer is None else buffer[: len(rows)]
    return values.take(rows, axis=0, out=out, mode="clip")


@lru_cache(maxsize=32, typed=True)
def constant(value: float) -> Array:
    return on_device(np.asarray(value))
