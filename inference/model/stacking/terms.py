"""A sum or product of like terms, with derivatives that use its sparsity."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from inference.arrays import Array, Namespace
from inference.formula.functions import PLAIN
from inference.formula.scope import Scope
from inference.formula.tree import Node


@dataclass(frozen=True)
class Terms:
    """A function of arrays, which the body reads by their numbers. Its terms lie along the first axis."""

    is_product: bool
    body: Node
    definitions: Mapping[str, Node]
    # (terms, 1, …): that of an argument with one number for each term.
    column: tuple[int, ...]

    def __call__(self, *values: Array) -> Array:
        if all(isinstance(value, PLAIN) for value in values):
            return self.total(np, values)
        import jax

        function = jax.custom_jvp(lambda *given: self.total(jax.numpy, given))
        function.defjvp(lambda at, steps: (function(*at), self.change(at, steps)), symbolic_zeros=True)
        return function(*(jax.numpy.asarray(value, float) for value in values))

    def each(self, xp: Namespace, values: Sequence[Array]) -> Array:
        terms = Scope(xp, {str(i): v for i, v in enumerate(values)}, self.definitions).evaluate(self.body)
        return xp.broadcast_to(terms, np.broadcast_shapes(self.column, np.shape(terms)))

    def total(self, xp: Namespace, values: Sequence[Array]) -> Array:
        return (xp.prod if self.is_product else xp.sum)(self.each(xp, values), axis=0)

    def change(self, values: Sequence[Array], steps: Sequence[Any]) -> Array:
        """Each term reads only its own element of a column, so one pass gives the slopes in all of them.

        What is left for each direction is a matrix product.
        """
        import jax

        xp, terms = jax.numpy, self.each(jax.numpy, values)
        weights = product_of_others(xp, terms) if self.is_product else 1.0

        def along(place: int, step: Array) -> Array:
            def moved(value: Array) -> Array:
                return self.each(xp, [*values[:place], value, *values[place + 1 :]])

            return weights * jax.jvp(moved, (values[place],), (step,))[1]

        change = xp.zeros(terms.shape[1:])
        for place, step in enumerate(steps):
            if isinstance(step, jax.custom_derivatives.SymbolicZero):
                continue
            if step.shape == self.column:
                change += xp.tensordot(step.ravel(), along(place, xp.ones(step.shape)), 1)
            elif not step.shape:
                change += step * along(place, xp.ones(())).sum(axis=0)
            else:
                change += along(place, step).sum(axis=0)
        return change


def product_of_others(xp: Namespace, factors: Array) -> Array:
    """For each factor on the first axis, by pairing them off. With no quotient, a factor may be 0."""
    count, half = len(factors), -(-len(factors) // 2)
    if count == 1:
        return xp.ones_like(factors)
    first, second = factors[:half], xp.concatenate([factors[half:], xp.ones_like(factors[: count % 2])])
    beyond = product_of_others(xp, first * second)
    return xp.concatenate([beyond * second, beyond * first])[:count]
