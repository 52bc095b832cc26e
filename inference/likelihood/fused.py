"""The kernels of a model with few parameters, each as one vectorised loop over the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from inference.arrays import Array
from inference.distributions.signature import Trait
from inference.formula.functions import has
from inference.likelihood import kernels
from inference.likelihood.fixed_rules import (
    calls_of,
    has_fixed_rule,
    takes_tails_of_density,
    with_fixed_rules,
)
from inference.likelihood.guard import Guarded
from inference.model.formulas import DataSet, Formulas
from inference.model.model import Model, by_form
from inference.model.traced import constant, jax, jnp, quick_to_compile
from inference.numerics.jets import Jet, jets_of, outer, rewritten, summed
from inference.numerics.vectorised import OPTIONS, compiled

# The program grows with the square of the number of parameters.
MOST_PARAMETERS = 8


@by_form
def suits(model: Model) -> bool:
    program = model.formulas.program
    if model.has_latent or not 0 < model.layout.ordinary <= MOST_PARAMETERS:
        return False
    return all(
        (has(call, Trait.FUSES) or has_fixed_rule(call, model))
        and not (program.integrates and takes_tails_of_density(call, model))
        for call in calls_of(model.formulas)
    )


@by_form
def is_long(model: Model) -> bool:
    """Whether its kernels take seconds to compile."""
    return any(has(call, Trait.LONG) for call in calls_of(model.formulas))


@dataclass(frozen=True)
class Separate:
    """Theta as separate scalars, so that a term of one of them carries no derivative in the others."""

    elements: Sequence[Array]

    @property
    def shape(self) -> tuple[int]:
        return (len(self.elements),)

    def __getitem__(self, place: int | slice) -> Array:
        return jnp.stack(self.elements[place]) if isinstance(place, slice) else self.elements[place]


@partial(compiled, static_argnames="curvature")
def carried_derivatives(
    formulas: Formulas,
    thetas: Array,
    batch: DataSet,
    cap: Array,
    curvature: str,
    zero: Array,
    is_exact: Array = False,
) -> Array:
    """As `kernels.derivatives`, along the parameters' own axes.

    The curvature "either" is the Hessian if `is_exact`, and otherwise that of scoring.
    """
    formulas = with_fixed_rules(formulas)

    def carried(function: Callable[[Separate, DataSet], Any], order: int) -> Any:
        each: Callable[..., Any] = jax.vmap(lambda elements, data: function(Separate(elements), data))
        return jets_of(
            lambda elements: each(elements, batch), list(thetas.T), order, zero, formulas.program.integrates
        )

    if curvature == "hessian":
        return packed(carried(partial(kernels.nll, formulas, None), 2), thetas.shape[1])
    total, lines = carried(partial(kernels.scored, formulas, cap=cap), 2 if curvature == "either" else 1)
    total = total.bent_only(is_exact)
    for rows, pairs in lines:
        bends = [outer(argument, weight.value) for argument, weight in pairs]
        if curvature == "either":
            rows, bends = rows.bent_only(is_exact), [bend.bent_only(~is_exact) for bend in bends]
        alike = [bend for bend in bends if bend.shape == rows.shape]
        for term in (sum(alike, rows), *(bend for bend in bends if bend.shape != rows.shape)):
            total += summed(term, range(1, len(term.shape)))
    return packed(total, thetas.shape[1])


@cache
def compiled_sooner() -> Callable[..., Array]:
    """`carried_derivatives` by XLA's older generator, which takes half the time and runs a little slower.

    The newer one has also made a long program's Hessian thirty times slower.
    """
    options = OPTIONS | quick_to_compile() | {"xla_llvm_disable_expensive_passes": True}
    return jax.jit(carried_derivatives.__wrapped__, static_argnames="curvature", compiler_options=options)  # type: ignore[attr-defined]


def either(
    formulas: Formulas, thetas: Array, batch: DataSet, cap: Array, curvature: str, zero: Array
) -> Array:
    """`compiled_sooner`, with one program for both curvatures. Scoring then costs as much as the Hessian."""
    return compiled_sooner()(formulas, thetas, batch, cap, "either", zero, constant(curvature == "hessian"))


def packed(jet: Jet, size: int) -> Array:
    pairs = (tuple(sorted(pair)) for pair in product(range(size), repeat=2))
    return jnp.stack([jet.value, *(jet.full((i,)) for i in range(size)), *map(jet.full, pairs)])


@partial(compiled, static_argnames="is_table")
def values(formulas: Formulas, thetas: Array, batch: DataSet, zero: Array, is_table: bool) -> Array:
    formulas = with_fixed_rules(formulas)
    kernel = kernels.log_kernel_table.usual if is_table else kernels.log_kernels.usual
    return rewritten(lambda: kernel(formulas, *([] if is_table else [None]), thetas, batch), zero)


def plain_values(formulas: Formulas, is_table: bool) -> Callable[[Array, DataSet], Array]:
    return (
        partial(kernels.log_kernel_table, formulas)
        if is_table
        else partial(kernels.log_kernels, formulas, None)
    )


def log_kernels(
    formulas: Formulas, thetas: Array, batch: DataSet, zero: Array, is_table: bool = False
) -> Array:
    kernel = partial(values, formulas, zero=zero, is_table=is_table)
    return Guarded("table" if is_table else "values", formulas, kernel, plain_values(formulas, is_table))(
        thetas, batch
    )


log_kernel_table = partial(log_kernels, is_table=True)


def derivatives(
    formulas: Formulas,
    thetas: Array,
    batch: DataSet,
    cap: Array,
    curvature: str,
    zero: Array,
    program: Callable[..., Array] | None = None,
) -> Array:
    """`program` is `carried_derivatives`, if that is to be compiled in another way."""

    def kernel(thetas: Array, batch: DataSet) -> Array:
        return (program or carried_derivatives)(formulas, thetas, batch, cap, curvature, zero)

    def plain(thetas: Array, batch: DataSet) -> Array:
        axes = np.eye(thetas.shape[1])
        return kernels.derivatives(formulas, None, thetas, batch, axes, constant(0.0), cap, curvature)

    return Guarded(curvature, formulas, kernel, plain, cap)(thetas, batch)
