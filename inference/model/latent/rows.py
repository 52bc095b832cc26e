"""The rows of a mixed model whose lines are not all normal: each one's NLL, and its derivatives.

`rows` are the latent part of each row's predictor, (rows, members).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Protocol, Self, TypeAlias

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.model.formulas import DataSet, Formulas
from inference.model.latent.mixed import Members, Mixed, shifts, with_latent_values
from inference.model.likelihood import Line, lines_in
from inference.model.traced import jax, jnp

Shapes: TypeAlias = tuple[tuple[str, tuple[int, ...]], ...]


class Rows(Protocol):
    """For some members, each at its theta. Derivatives in theta are along given directions."""

    def among(self, members: Indices) -> Self: ...

    def constants(self) -> Floats:
        """What the log likelihood has that its kernel lacks."""

    def values(self, rows: Floats) -> tuple[Floats, Floats]:
        """The NLL's kernel: of the lines without latent values, in all, and of each row of the others."""

    def expansion(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        """The NLL's kernel, and its first and second derivatives in each row's predictor."""

    def curvatures(self, rows: Floats) -> tuple[Floats, Floats, Floats]:
        """The gradient, the Hessian, and the slopes (rows, directions, members) of each row's derivative."""

    def widening(self, rows: Floats, leverages: Floats) -> tuple[Floats, Floats]:
        """The slopes, in theta and in each row, of half the second derivatives times the leverages."""

    def at_node(self, rows: Floats, shares: Floats, share: float) -> tuple[Floats, Floats, Floats]:
        """The gradient of the rows' terms times `shares` plus the rest times `share`; and each row's first
        and second derivatives.
        """


@dataclass(frozen=True)
class CompiledRows:
    """Of any distribution, which JAX differentiates."""

    mixed: Mixed
    members: Members
    directions: Array

    def call(self, one: Callable[..., Any], *given: Floats, common: tuple[Array, ...] = ()) -> Any:
        kernel = partial(compiled(one), self.mixed.predictor.lines, self.mixed.formulas, common)
        return self.mixed.call(kernel, self.members, *given)

    def among(self, members: Indices) -> Self:
        thetas, batch, rows = self.members
        return replace(self, members=Members(thetas[:, members], batch, rows[members]))

    def constants(self) -> Floats:
        rows = np.zeros((self.mixed.predictor.design.matrix.shape[0], len(self.members.rows)))
        return np.asarray(self.call(constants, rows))

    def values(self, rows: Floats) -> Any:
        return self.call(nlls, rows)

    def expansion(self, rows: Floats) -> Any:
        return self.call(in_rows, rows)

    def curvatures(self, rows: Floats) -> Any:
        return self.call(curvatures, rows, common=(self.directions,))

    def widening(self, rows: Floats, leverages: Floats) -> Any:
        gradient, skews = self.call(widening, rows, leverages)
        return self.directions @ gradient, skews

    def at_node(self, rows: Floats, shares: Floats, share: float) -> Any:
        gradient, slopes, weights = self.call(at_node, rows, shares, common=(share,))
        return self.directions @ gradient, slopes, weights


@cache
def compiled(one: Callable[..., Any]) -> Callable[..., Any]:
    """From a function of one member, whose last arguments are common to all."""

    def each(lines: Shapes, formulas: Formulas, common: tuple[Array, ...], *members: Any) -> Any:
        return jax.vmap(lambda *own: one(lines, formulas, *own, *common), out_axes=-1)(*members)

    return jax.jit(each, static_argnums=0)


def evaluated(lines: Shapes, formulas: Formulas, theta: Array, data: DataSet, rows: Array) -> list[Line]:
    scope = with_latent_values(formulas, jnp, theta, {**data, **shifts(lines, rows)})
    return [line for line in lines_in(formulas, scope, data) if line.name in data]


def nlls(lines: Shapes, formulas: Formulas, theta: Array, data: DataSet, rows: Array) -> tuple[Array, Array]:
    found = {line.name: line for line in evaluated(lines, formulas, theta, data, rows)}
    terms = jnp.concatenate([-found.pop(name).log_kernels().ravel() for name, _ in lines])
    return -sum((line.log_kernel() for line in found.values()), jnp.zeros(())), terms


def in_rows(lines: Shapes, formulas: Formulas, theta: Array, data: DataSet, rows: Array) -> Any:
    ones = (jnp.ones_like(rows),)

    def first(point: Array) -> Any:
        (rest, terms), (_, slopes) = jax.jvp(partial(nlls, lines, formulas, theta, data), (point,), ones)
        return rest + terms.sum(), slopes

    (total, slopes), (_, weights) = jax.jvp(first, (rows,), ones)
    return total, slopes, weights


def constants(lines: Shapes, formulas: Formulas, theta: Array, data: DataSet, rows: Array) -> Array:
    return sum((line.log_base() for line in evaluated(lines, formulas, theta, data, rows)), jnp.zeros(()))


def curvatures(
    lines: Shapes, formulas: Formulas, theta: Array, data: DataSet, rows: Array, directions: Array
) -> Any:
    def total(point: Array, shifted: Array) -> Array:
        rest, terms = nlls(lines, formulas, point, data, shifted)
        return rest + terms.sum()

    def along(direction: Array) -> Any:
        return jax.jvp(lambda point: jax.grad(total, (0, 1))(point, rows), (theta,), (direction,))

    (gradient, _), (hessian, mixed) = jax.vmap(along, out_axes=(None, 1))(directions)
    return directions @ gradient, directions @ hessian, mixed


def widening(
    lines: Shapes, formulas: Formulas, theta: Array, data: DataSet, rows: Array, leverages: Array
) -> Any:
    def half(point: Array, shifted: Array) -> Array:
        return (leverages * in_rows(lines, formulas, point, data, shifted)[2]).sum() / 2

    return jax.grad(half, (0, 1))(theta, rows)


def at_node(
    lines: Shapes, formulas: Formulas, theta: Array, data: DataSet, rows: Array, shares: Array, share: Array
) -> Any:
    def weighted(point: Array) -> Array:
        rest, terms = nlls(lines, formulas, point, data, rows)
        return rest * share + (terms * shares).sum()

    return jax.grad(weighted)(theta), *in_rows(lines, formulas, theta, data, rows)[1:]
