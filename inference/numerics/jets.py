"""First and second derivatives carried forward side by side, and summed over the rows in one loop.

JAX's own transformations fill an array for each derivative, zeros included, and then add it up. Here a value
has only the derivatives that it depends on, so that XLA can keep a row's whole work in registers.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import inference.numerics.jax_setup  # noqa: F401

# isort: split
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import ClosedJaxpr, Literal
from jax.interpreters.partial_eval import dce_jaxpr

from inference.arrays import Array
from inference.numerics.vectorised import arctan, fenced, log, log1p, sinusoid, sums

# (i,) for a first derivative, and (i, j) with i <= j for a second.
Key: TypeAlias = tuple[int, ...]
Terms: TypeAlias = Iterable[tuple[Key, Array]]

LINEAR = {"broadcast_in_dim", "concatenate", "convert_element_type", "neg", "reshape", "slice", "squeeze"}
LINEAR |= {"stack", "transpose"}
SMOOTH = {"integer_pow", "square", "sqrt", "log1p", "expm1", "sin", "cos", "tanh", "atan"}
SMOOTH |= {"erf", "erfc", "logistic", "lgamma", "abs", "pow", "max", "min"}
# A logarithm or a sine of fewer numbers than this is left to the C library, which compiles sooner.
FEWEST_TO_VECTORISE = 2000


@dataclass(frozen=True)
class Jet:
    """A value with its first and second partial derivatives: a truncated Taylor series (Griewank and Walther
    2008, chapter 13).
    """

    value: Array
    # Those that are not zero. Each broadcasts against the value.
    derivatives: dict[Key, Array] = field(default_factory=dict)
    # Whether the value is surely 0, as is a variable less its detached self.
    is_zero: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return jnp.shape(self.value)

    def __add__(self, other: "Jet") -> "Jet":
        return Jet(self.value + other.value, collected(self.derivatives.items(), other.derivatives.items()))

    def full(self, key: Key) -> Array:
        if (found := self.derivatives.get(key)) is None:
            return lax.full_like(self.value, 0)
        return found if jnp.shape(found) == self.shape else jnp.broadcast_to(found, self.shape)

    def times(self, factor: Array) -> Terms:
        return ((key, lax.mul(factor, part)) for key, part in self.derivatives.items())

    def bent_only(self, where: Array) -> "Jet":
        """With second derivatives of 0 unless `where`."""
        bends = {key: jnp.where(where, part, 0.0) for key, part in self.derivatives.items() if len(key) == 2}
        return Jet(self.value, self.derivatives | bends)

    @property
    def slopes(self) -> list[tuple[int, Array]]:
        return sorted((key[0], part) for key, part in self.derivatives.items() if len(key) == 1)


def jets_of(
    function: Callable[[list[Array]], Any],
    points: list[Array],
    order: int,
    zero: Array,
    fences_logs: bool = False,
) -> Any:
    """The function's outputs as Jets. A point holds a number for each member; `zero` is for `fenced`."""
    traced, outputs = jax.make_jaxpr(function, return_shape=True)(points)
    traced = ClosedJaxpr(dce_jaxpr(traced.jaxpr, [True] * len(traced.out_avals), True)[0], traced.consts)
    seeds = [Jet(point, {(i,): lax.full_like(point, 1)}) for i, point in enumerate(points)]
    return jax.tree.unflatten(
        jax.tree.structure(outputs), Carrier(order, zero, fences_logs).through(traced, seeds)
    )


def rewritten(function: Callable[[], Array], zero: Array) -> Array:
    """A value without derivatives, by the same operations as a Jet's."""
    return jets_of(lambda _: function(), [], 0, zero).value


def summed(jet: Jet, axes: Iterable[int]) -> Jet:
    return all_summed([jet], axes)[0]


def all_summed(jets: Sequence[Jet], axes: Iterable[int]) -> list[Jet]:
    """The sums of jets of one shape, from one loop."""
    terms = [term for jet in jets for term in (jet.value, *map(jet.full, keys_of([jet])))]
    found = iter(sums(terms, tuple(axes)))
    return [Jet(next(found), {key: next(found) for key in keys_of([jet])}) for jet in jets]


def is_like(step: Any, other: Any) -> bool:
    """Whether two sums are of arrays of floats, of one shape and along the same axes."""
    (a,), (b,) = step.invars, other.invars
    is_real = not isinstance(a, Literal) and a.aval.dtype == b.aval.dtype == np.float64
    return is_real and a.aval.shape == b.aval.shape and step.params["axes"] == other.params["axes"]


def is_many(step: Any) -> bool:
    return math.prod(step.outvars[0].aval.shape) >= FEWEST_TO_VECTORISE


def outer(jet: Jet, weight: Array) -> Jet:
    """Zero, with the second derivatives `weight` times the products of the first ones."""
    weighted = {i: lax.mul(weight, part) for i, part in jet.slopes}
    pairs = combinations_with_replacement(jet.slopes, 2)
    bends: dict[Key, Array] = {(i, j): lax.mul(weighted[i], part) for (i, _), (j, part) in pairs}
    return Jet(jnp.zeros(jnp.broadcast_shapes(jet.shape, jnp.shape(weight))), bends)


def collected(*groups: Terms) -> dict[Key, Array]:
    found: dict[Key, list[Array]] = {}
    for group in groups:
        for key, term in group:
            found.setdefault(key, []).append(term)
    return {key: reduce(lax.add, terms) for key, terms in found.items()}


def keys_of(jets: Iterable[Jet]) -> list[Key]:
    return sorted({key for jet in jets for key in jet.derivatives})


@dataclass(frozen=True)
class Carrier:
    """The chain rule, to the first or the second order, for each operation of a traced program."""

    order: int
    zero: Array
    fences_logs: bool = False
    # The results of each distinct operation so far, with the operands, which keeps their ids in use.
    done: dict[Hashable, tuple[list[Jet], list[Any]]] = field(default_factory=dict)

    def through(self, traced: Any, inputs: Sequence[Jet]) -> list[Jet]:
        """Evaluates a traced program (a jaxpr) on Jets, one operation at a time."""
        program = traced.jaxpr
        known = dict(
            zip([*program.constvars, *program.invars], [*map(Jet, traced.consts), *inputs], strict=True)
        )

        def read(atom: Any) -> Jet:
            return Jet(atom.val) if isinstance(atom, Literal) else known[atom]

        totals = [step for step in program.eqns if step.primitive.name == "reduce_sum"]
        for step in program.eqns:
            if step.outvars and step.outvars[0] in known:
                continue
            if step.primitive.name == "reduce_sum":
                # Like sums whose terms are at hand share one loop.
                alike = [other for other in totals if is_like(other, step) and other.invars[0] in known]
                if len(alike := [other for other in alike if other.outvars[0] not in known]) > 1:
                    found = all_summed([known[each.invars[0]] for each in alike], step.params["axes"])
                    known.update(zip((each.outvars[0] for each in alike), found, strict=True))
                    continue
            # A distribution's normalisation is asked for several times, and is worked out once.
            jets = [*map(read, step.invars)]
            key = (step.primitive, *map(identity_of, (*step.params.values(), *jets)))
            if key not in self.done:
                self.done[key] = self.step(step, jets), [*step.params.values(), *jets]
            known.update(zip(step.outvars, self.done[key][0], strict=True))
        return [*map(read, program.outvars)]

    def step(self, step: Any, jets: list[Jet]) -> list[Jet]:
        name, apply = step.primitive.name, partial(evaluate, step)
        if name == "jit":
            return self.through(step.params["jaxpr"], jets)
        if name == "stop_gradient":
            return [Jet(jets[0].value)]
        if name in ("add", "sub", "mul") and (found_zero := self.with_zero(name, *jets)):
            return [found_zero]
        if name == "pow" and is_many(step) and keys_of(jets):
            return self.through(jax.make_jaxpr(power)(*(jet.value for jet in jets)), jets)
        is_real = any(jnp.issubdtype(out.aval.dtype, jnp.floating) for out in step.outvars)
        keys = keys_of(jets) if is_real else []
        if keys and name == "reduce_sum":
            return [summed(jets[0], step.params["axes"])]
        values = self.values(step, *(jet.value for jet in jets))
        if not keys:
            return [*map(Jet, values)]
        match name:
            case "add" | "add_any":
                found = collected(*(jet.derivatives.items() for jet in jets))
            case "sub":
                negated = ((key, lax.neg(part)) for key, part in jets[1].derivatives.items())
                found = collected(jets[0].derivatives.items(), negated)
            case "mul":
                a, b = jets
                found = collected(a.times(b.value), b.times(a.value), self.crossed(a, b))
            case "div":
                found = self.quotient(values[0], *jets)
            case "exp":
                found = self.chained(jets[0], values[0], lambda: values[0])
            case "log":
                slope = lax.div(1.0, jets[0].value)
                found = self.chained(jets[0], slope, lambda: lax.neg(lax.mul(slope, slope)))
            case "sin" | "cos" if is_many(step):
                other = sinusoid(jets[0].value, self.zero, is_sine=name == "cos")
                slope = other if name == "sin" else lax.neg(other)
                found = self.chained(jets[0], slope, lambda: lax.neg(values[0]))
            case "select_n":
                found = {key: apply(jets[0].value, *(jet.full(key) for jet in jets[1:]))[0] for key in keys}
            case "gather" | "dot_general" if not all(jet.derivatives for jet in jets):
                found = {k: apply(*(j.full(k) if j.derivatives else j.value for j in jets))[0] for k in keys}
            case _ if name in LINEAR:
                found = {key: apply(*(jet.full(key) for jet in jets))[0] for key in keys}
            case _ if name in SMOOTH and sum(bool(jet.derivatives) for jet in jets) == 1:
                found = self.composed(apply, jets)
            case _:
                return self.by_jax(apply, jets, values)
        return [Jet(values[0], found)]

    def with_zero(self, name: str, a: Jet, b: Jet) -> Jet | None:
        """The result, if a value of 0 spares work: a Taylor series then costs only the terms needed."""
        if a.shape != b.shape:
            return None
        if name == "sub" and a.value is b.value and a.derivatives and not b.derivatives:
            return Jet(lax.full_like(a.value, 0), a.derivatives, True)
        if name == "mul" and (a.is_zero or b.is_zero):
            terms = (one.times(other.value) for one, other in ((a, b), (b, a)) if not other.is_zero)
            return Jet(lax.full_like(a.value, 0), collected(*terms, self.crossed(a, b)), True)
        if name == "add" and a.is_zero:
            a, b = b, a
        if name == "mul" or not b.is_zero:
            return None
        added = b.derivatives.items() if name == "add" else b.times(np.float64(-1))
        return Jet(a.value, collected(a.derivatives.items(), added), a.is_zero)

    def values(self, step: Any, *given: Array) -> list[Array]:
        name = step.primitive.name
        if name in ("sin", "cos") and is_many(step):
            return [sinusoid(given[0], self.zero, is_sine=name == "sin")]
        if name in ("log", "log1p") and is_many(step):
            return [
                log(given[0], self.zero if self.fences_logs else None)
                if name == "log"
                else log1p(given[0], self.zero)
            ]
        if name in ("atan", "atan2"):
            return [arctan(self.zero, *given)]
        found = evaluate(step, *given)
        return [fenced(found[0], self.zero)] if name in ("add", "sub") else found

    def crossed(self, a: Jet, b: Jet) -> Terms:
        """The part of a product's second derivatives that comes from first ones."""
        for i, left in a.slopes if self.order > 1 else ():
            for j, right in b.slopes:
                term = lax.mul(left, right)
                yield (min(i, j), max(i, j)), lax.add(term, term) if i == j else term

    def quotient(self, value: Array, above: Jet, below: Jet) -> dict[Key, Array]:
        inverse = lax.div(1.0, below.value)
        found = Jet(value, collected(above.derivatives.items(), below.times(lax.neg(value))))
        found = Jet(value, dict(found.times(inverse)))
        bends = Jet(value, collected(self.crossed(found, below)))
        return collected(found.derivatives.items(), bends.times(lax.neg(inverse)))

    def composed(self, apply: Callable[..., list[Array]], jets: list[Jet]) -> dict[Key, Array]:
        """For a function of each element of one argument."""
        inner = next(jet for jet in jets if jet.derivatives)
        ones = (jnp.ones_like(inner.value),)

        def slope_at(x: Array) -> Array:
            return jax.jvp(lambda x: apply(*(x if j is inner else j.value for j in jets))[0], (x,), ones)[1]

        return self.chained(inner, slope_at(inner.value), lambda: jax.jvp(slope_at, (inner.value,), ones)[1])

    def chained(self, inner: Jet, slope: Array, bend: Callable[[], Array]) -> dict[Key, Array]:
        """The derivatives of a function of `inner`, from its own first and second."""
        return collected(
            inner.times(slope), outer(inner, bend()).derivatives.items() if self.order > 1 else ()
        )

    def by_jax(self, apply: Callable[..., list[Array]], jets: list[Jet], values: list[Array]) -> list[Jet]:
        """Any other operation: loops, products of matrices, and functions with derivatives of their own."""
        moving = [jet for jet in jets if jet.derivatives]
        real = [k for k, value in enumerate(values) if jnp.issubdtype(value.dtype, jnp.floating)]

        def function(points: list[Array]) -> list[Array]:
            given = iter(points)
            outputs = apply(*(next(given) if jet.derivatives else jet.value for jet in jets))
            return [outputs[k] for k in real]

        def slope(points: list[Array], along: list[Array]) -> Any:
            return jax.jvp(function, (points,), (along,))[1]

        def bend(first: list[Array], second: list[Array], both: list[Array]) -> Any:
            return jax.jvp(slope, (points, first), (second, both))[1]

        def stacked(keys: Sequence[Key]) -> list[Array]:
            return [jnp.stack([*map(jet.full, keys)]) for jet in moving]

        points = [jet.value for jet in moving]
        keys: list[Key] = [key for key in keys_of(moving) if len(key) == 1]
        rows = [[*part] for part in jax.vmap(partial(slope, points))(stacked(keys))]
        if self.order > 1:
            pairs = [i + j for i, j in combinations_with_replacement(keys, 2)]
            bends = jax.vmap(bend)(
                stacked([p[:1] for p in pairs]), stacked([p[1:] for p in pairs]), stacked(pairs)
            )
            keys, rows = [*keys, *pairs], [[*row, *part] for row, part in zip(rows, bends, strict=True)]
        found = {k: dict(zip(keys, row, strict=True)) for k, row in zip(real, rows, strict=True)}
        return [Jet(value, found.get(k, {})) for k, value in enumerate(values)]


def power(base: Array, exponent: Array) -> Array:
    """By exp and log, which are vectorised. Formulas keep a base of 0 away from here."""
    k = lax.stop_gradient(exponent) * 1.0
    sign = jnp.where(base < 0, jnp.where(k == jnp.floor(k), 1 - 2 * (k % 2), np.nan), 1.0)
    return sign * jnp.exp(exponent * jnp.log(jnp.where(base < 0, -base, base)))


def identity_of(item: Any) -> Hashable:
    """Equal for operands or settings that are surely the same."""
    if isinstance(item, Jet):
        is_literal = not isinstance(item.value, jax.Array) and np.size(item.value) < 8
        return (repr(item.value), np.asarray(item.value).tobytes()) if is_literal else id(item)
    return (type(item), item) if isinstance(item, Hashable) else id(item)


def evaluate(step: Any, *values: Array) -> list[Array]:
    found = step.primitive.bind(*values, **step.primitive.get_bind_params(step.params))
    return list(found) if step.primitive.multiple_results else [found]
