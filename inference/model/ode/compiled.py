"""The solver as one primitive of JAX, so that a program holds a single solve whatever is done to it.

Batching adds lanes, and differentiating adds an axis of forward sensitivities in the inputs that move. A
tangent is then a product with those, which reverse mode can transpose.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from inference.arrays import Array
from inference.model.ode.system import System, limits
from inference.model.traced import jax, jnp
from inference.numerics.device import call_scale
from inference.numerics.ode.adaptive import integrate
from inference.numerics.ode.exponential import propagate

# For each derivative that was taken, the places of the operands that it is in.
Orders: TypeAlias = tuple[tuple[int, ...], ...]

# Its operands are the times, the effort and the inputs. Each has a last axis of lanes, or of 1 for all.
# Its value is (1 + directions for each order, the latest first; times; states; lanes).
solve_p: Any = Primitive("ode")


def solve(system: System, times: Array, effort: Array, inputs: Mapping[str, Array]) -> Array:
    """(states, times, labels)"""
    operands = [
        jnp.asarray(v, float) if n in system.by_label else jnp.asarray(v, float)[..., None]
        for n, v in inputs.items()
    ]
    found = solve_p.bind(
        times, jnp.reshape(effort, 1), *operands, system=system, names=tuple(inputs), orders=()
    )
    return jnp.swapaxes(found, 0, 1)


def lanes_of(operands: Sequence[Array]) -> int:
    return int(max(operand.shape[-1] for operand in operands))


def sizes_of(operands: Sequence[Array], moved: Sequence[int]) -> list[int]:
    return [math.prod(operands[place].shape[:-1]) for place in moved]


def result_type(*operands: Array, system: System, names: tuple[str, ...], orders: Orders) -> Any:
    directions = [1 + sum(sizes_of(operands, moved)) for moved in reversed(orders)]
    shape = (*directions, operands[0].shape[0], len(system.states), lanes_of(operands))
    return jax.core.ShapedArray(shape, jnp.float64)


def differentiated(primals: Sequence[Array], tangents: Sequence[Array], orders: Orders, **rest: Any) -> Any:
    moved = tuple(place for place, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero))
    found, lanes = solve_p.bind(*primals, orders=(*orders, moved), **rest), lanes_of(primals)
    changes = [
        jnp.broadcast_to(tangents[i], (*primals[i].shape[:-1], lanes)).reshape(-1, lanes) for i in moved
    ]
    change = jnp.concatenate(changes).reshape(-1, *[1] * (found.ndim - 2), lanes)
    return found[0], (found[1:] * change).sum(axis=0)


def batched(operands: Sequence[Array], axes: Sequence[int | None], **rest: Any) -> tuple[Array, int]:
    given = [
        x[..., None, :] if a is None else jnp.moveaxis(x, a, -2) for x, a in zip(operands, axes, strict=True)
    ]
    shape = jnp.broadcast_shapes(*(x.shape[-2:] for x in given))
    spread = [x if x.shape[-2:] == (1, 1) else jnp.broadcast_to(x, (*x.shape[:-2], *shape)) for x in given]
    found = solve_p.bind(*(x.reshape(*x.shape[:-2], math.prod(x.shape[-2:])) for x in spread), **rest)
    return found.reshape(*found.shape[:-1], *shape), found.ndim - 1


def implementation(*operands: Array, system: System, names: tuple[str, ...], orders: Orders) -> Array:
    solver: Callable[..., Array] = partial(solution, system, names)
    for moved in orders:
        solver = partial(with_sensitivities, solver, moved)
    lanes = lanes_of(operands)
    if (count := -(-lanes // (system.lanes * call_scale()))) == 1:
        return solver(*operands)
    width = -(-lanes // count)

    def some(first: Array) -> Array:
        chosen = jnp.minimum(first + jnp.arange(width), lanes - 1)
        return solver(*(x if x.shape[-1] == 1 else x[..., chosen] for x in operands))

    found = jnp.moveaxis(jax.lax.map(some, width * jnp.arange(count)), 0, -2)
    return found.reshape(*found.shape[:-2], -1)[..., :lanes]


def with_sensitivities(solver: Callable[..., Array], moved: Sequence[int], *operands: Array) -> Array:
    """The solution, then its derivative in each element of some operands, along a first axis."""
    sizes = sizes_of(operands, moved)

    def shifted(change: Array) -> Array:
        parts = dict(zip(moved, jax.lax.split(change, sizes), strict=True))
        return solver(
            *(x + parts[i].reshape(*x.shape[:-1], 1) if i in parts else x for i, x in enumerate(operands))
        )

    along = partial(jax.jvp, shifted, (jnp.zeros(sum(sizes)),))
    value, slopes = jax.vmap(along, out_axes=(None, 0))((jnp.eye(sum(sizes)),))
    return jnp.concatenate([value[None], slopes])


def solution(system: System, names: tuple[str, ...], times: Array, effort: Array, *inputs: Array) -> Array:
    """(times, states, lanes)"""
    lanes = lanes_of([times, effort, *inputs])

    def in_each_lane(function: Callable[..., Any], *more: Array) -> Any:
        def one(*values: Array) -> Any:
            return function(jnp, dict(zip(names, values, strict=False)), *values[len(names) :])

        given = [x[..., 0] if x.shape[-1] == 1 else x for x in (*inputs, *more)]
        axes = [None if x.shape[-1] == 1 else -1 for x in (*inputs, *more)]
        return jax.vmap(one, axes, out_axes=-1, axis_size=lanes)(*given)

    initial, ends, jumps, places = in_each_lane(system.schedule, times)
    rates = partial(in_each_lane, system.slopes)
    if system.form == "general":
        found = integrate(rates, initial, ends, jumps, *limits(effort, len(jumps)))
    else:
        found = propagate(rates, initial, ends, jumps, has_source=system.form == "affine")
    return jnp.take_along_axis(found, places[:, None], axis=0) if system.jumps else found


solve_p.def_abstract_eval(result_type)
solve_p.def_impl(jax.jit(implementation, static_argnames=("system", "names", "orders")))
ad.primitive_jvps[solve_p] = differentiated
batching.primitive_batchers[solve_p] = batched
mlir.register_lowering(solve_p, mlir.lower_fun(implementation, multiple_results=False))
