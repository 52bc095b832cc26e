"""The solver as one primitive of JAX, so that a program holds a single solve whatever is done to it.

Batching adds lanes, and differentiating adds an axis of forward sensitivities in the inputs that move. A
tangent is then a product with those, which reverse mode can transpose.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from inference.arrays import Array
from inference.model.ode.system import LANES, Schedule, System, is_undefined, limits, longest_share
from inference.model.traced import jax, jnp
from inference.numerics.device import call_scale
from inference.numerics.ode.adaptive import integrate, state_sizes
from inference.numerics.ode.kernel import as_one_kernel
from inference.numerics.ode.linear import propagate
from inference.numerics.ode.methods import Equations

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


def directions_of(operands: Sequence[Array], orders: Orders) -> list[int]:
    return [1 + sum(sizes_of(operands, moved)) for moved in reversed(orders)]


def result_type(*operands: Array, system: System, names: tuple[str, ...], orders: Orders) -> Any:
    shape = (*directions_of(operands, orders), operands[0].shape[0], len(system.states), lanes_of(operands))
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
    def solver(*chosen: Array) -> Array:
        return Call(system, names, orders, chosen).solution()

    lanes = lanes_of(operands)
    if (count := -(-lanes // (LANES * call_scale()))) == 1:
        return solver(*operands)
    width = -(-lanes // count)

    def some(first: Array) -> Array:
        chosen = jnp.minimum(first + jnp.arange(width), lanes - 1)
        return solver(*(x if x.shape[-1] == 1 else x[..., chosen] for x in operands))

    found = jnp.moveaxis(jax.lax.map(some, width * jnp.arange(count)), 0, -2)
    return found.reshape(*found.shape[:-2], -1)[..., :lanes]


def with_sensitivities(
    function: Callable[..., Any], moved: Sequence[int], operands: Sequence[Array], *jets: Array
) -> Any:
    """The function's value, then its derivative in each element of some operands, along a first axis.

    Its further arguments are given in the same form.
    """
    sizes = sizes_of(operands, moved)

    def shifted(change: Array, *values: Array) -> Any:
        parts = dict(zip(moved, jax.lax.split(change, sizes), strict=True))
        return function(
            [x + parts[i].reshape(*x.shape[:-1], 1) if i in parts else x for i, x in enumerate(operands)],
            *values,
        )

    along = partial(jax.jvp, shifted, (jnp.zeros(sum(sizes)), *(jet[0] for jet in jets)))
    found = jax.vmap(along, out_axes=(None, 0))((np.eye(sum(sizes)), *(jet[1:] for jet in jets)))
    return jax.tree.map(lambda value, slopes: jnp.concatenate([value[None], slopes]), *found)


@dataclass(frozen=True)
class Call:
    """The operands of one solve, and the derivatives that are wanted."""

    system: System
    names: tuple[str, ...]
    orders: Orders
    operands: Sequence[Array]

    def in_each_lane(self, function: Callable[..., Any], operands: Sequence[Array], *more: Array) -> Any:
        """A method of the system, at the inputs among those operands."""

        def one(*values: Array) -> Any:
            return function(jnp, dict(zip(self.names, values, strict=False)), *values[len(self.names) :])

        given = [x[..., 0] if x.shape[-1] == 1 else x for x in (*operands[2:], *more)]
        axes = [None if x.shape[-1] == 1 else -1 for x in (*operands[2:], *more)]
        return jax.vmap(one, axes, out_axes=-1, axis_size=lanes_of(operands))(*given)

    def jets(self, function: Callable[..., Any], *jets: Array) -> Any:
        """Those of `function(operands, *values)`."""
        directions, depth = directions_of(self.operands, self.orders), len(self.orders)
        for moved in self.orders:
            function = partial(with_sensitivities, function, moved)
        found = function(self.operands, *(jet.reshape(*directions, *jet.shape[1:]) for jet in jets))
        return jax.tree.map(lambda x: x.reshape(math.prod(directions), *x.shape[depth:]), found)

    @property
    def equations(self) -> Equations:
        rates = jax.jit(partial(self.in_each_lane, self.system.slopes))

        def lift(function: Callable[..., Array], *jets: Array) -> Array:
            return self.jets(lambda operands, *values: function(partial(rates, operands), *values), *jets)

        return Equations(partial(rates, self.operands), lift)

    def schedule(self, operands: Sequence[Array]) -> Schedule:
        found: Schedule = self.in_each_lane(self.system.schedule, operands, operands[0])
        return found

    def integrated(self, initial: Array, ends: Array, jumps: Array) -> Array:
        def solver(operands: Sequence[Array], schedule: Sequence[Array], size: Array) -> Array:
            equations = replace(self, operands=operands).equations
            longest = longest_share(self.system, operands[1]) if self.system.may_hide else None
            return integrate(equations, schedule, size, *limits(operands[1], jumps.shape[1]), longest)

        size = state_sizes(self.equations, initial, ends, jumps)
        given = (initial, ends, jumps if self.system.jumps else None), size
        found = (partial(as_one_kernel, solver) if self.system.is_plain else solver)(self.operands, *given)
        if not self.system.bases:
            return found
        values = jax.vmap(partial(self.in_each_lane, self.system.base_values, self.operands))(
            jnp.concatenate([ends[0], ends[0, 1:]]),
            jnp.concatenate([initial[:1], found[0], found[0] + jumps[0]]),
        )
        return jnp.where(is_undefined(jnp, values, limits(self.operands[1], 0)[0]), np.nan, found)

    def solution(self) -> Array:
        """(directions of each order, times, states, lanes)"""
        system, schedule = self.system, self.jets(lambda operands: self.schedule(operands)[:3])
        if system.form == "general":
            found = self.integrated(*schedule)
        else:
            found = self.equations.lift(partial(propagate, has_source=system.form == "affine"), *schedule)
        if system.jumps:
            found = jnp.take_along_axis(found, self.schedule(self.operands).places[None, :, None], axis=1)
        return found.reshape(*directions_of(self.operands, self.orders), *found.shape[1:])


solve_p.def_abstract_eval(result_type)
solve_p.def_impl(jax.jit(implementation, static_argnames=("system", "names", "orders")))
ad.primitive_jvps[solve_p] = differentiated
batching.primitive_batchers[solve_p] = batched
mlir.register_lowering(solve_p, mlir.lower_fun(implementation, multiple_results=False))
