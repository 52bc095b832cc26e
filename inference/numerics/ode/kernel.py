"""A function with loops as one piece of machine code."""

from collections.abc import Callable
from typing import Any

from jax.experimental.xla_metadata import set_xla_metadata
from jax.flatten_util import ravel_pytree

from inference.arrays import Array
from inference.numerics.device import on_gpu
from inference.numerics.ode.methods import jax, lax

# As XLA marks the loops on a few numbers that it compiles so unasked.
MARKS = {"xla_cpu_small_call": "true", "inlineable": "false"}


def as_one_kernel(function: Callable[..., Array], *arguments: Any) -> Array:
    """XLA otherwise calls each operation in a loop from its runtime, which doubles the time of a step.

    The function must not close over traced values, sort, scatter, or hold sums large enough for a library.
    """
    if on_gpu():
        return function(*arguments)

    # They go in as one array that is no constant, since jaxlib 0.10 aborts on some unused or repeated ones.
    flat, unflattened = ravel_pytree(arguments)

    def kernel(given: Array) -> Array:
        return function(*unflattened(given))

    found = jax.jit(kernel)(lax.optimization_barrier(flat))  # type: ignore[no-untyped-call]
    return set_xla_metadata(found, **MARKS)  # type: ignore[no-untyped-call]
