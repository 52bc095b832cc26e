"""What lets XLA run a sum over rows on the processor's vector units."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import inference.numerics.jax_setup  # noqa: F401

# isort: split
import jax
import numpy as np
from jax import lax

from inference.arrays import Array

# LLVM vectorises a sum only if it may add in any order. The rest of its fast arithmetic stays off.
OPTIONS = {
    "xla_cpu_enable_fast_math": True,
    **{f"xla_cpu_fast_math_honor_{what}": True for what in ("nans", "infs", "division", "functions")},
    "xla_cpu_prefer_vector_width": 512,
}
ROOT_HALF = np.float64(math.sqrt(0.5)).view(np.int64)
FRACTION_BITS = np.int64(52)
# They add up to pi. The first two have 21 bits, so their products with up to 2^32 half turns are exact.
PI_PARTS = (3.141592025756836, 6.278328328335192e-07, 1.2446744343793227e-13)


def compiled(function: Callable[..., Array], **more: Any) -> Callable[..., Array]:
    """Few programs are built with these options, so check a result against NumPy's before trusting them."""
    return jax.jit(function, compiler_options=OPTIONS, **more)


def fenced(value: Array, zero: Array) -> Array:
    """The value, rounded as written. `zero` must be an argument, lest the compiler see through it."""
    if value.dtype != np.float64:
        return value
    bits = lax.bitwise_xor(lax.bitcast_convert_type(value, np.int64), zero)
    return lax.bitcast_convert_type(bits, np.float64)


def arctan(zero: Array, y: Array, x: Array = 1.0) -> Array:
    """With 512-bit vectors, jaxlib 0.10 compiles this wrongly wherever it can see that x is 1."""
    return lax.atan2(y, fenced(jax.numpy.asarray(x), zero))


def sums(terms: Sequence[Array], axes: Sequence[int]) -> list[Array]:
    """The sum of each term, from one loop."""
    return list(lax.reduce(list(terms), [0.0] * len(terms), lambda a, b: [*map(lax.add, a, b)], axes))


def log(x: Array, zero: Array = None) -> Array:
    """ln x by the series of 2 artanh((m - 1) / (m + 1)), for x = m 2^e. XLA's own is not vectorised.

    With a `zero` the quotient is fenced, and so not stored. XLA's newer generator is quicker if it is, but
    the older one runs a loop that overwrites it without vectors.
    """
    bits = lax.bitcast_convert_type(x, np.int64)
    exponent = lax.shift_right_arithmetic(lax.sub(bits, ROOT_HALF), FRACTION_BITS)
    m = lax.bitcast_convert_type(lax.sub(bits, lax.shift_left(exponent, FRACTION_BITS)), np.float64)
    s = lax.div(lax.sub(m, 1.0), lax.add(m, 1.0))
    s = s if zero is None else fenced(s, zero)
    square, series = lax.mul(s, s), lax.full((), 2 / 19)
    for power in range(17, 0, -2):
        series = lax.add(lax.mul(series, square), 2 / power)
    whole = exponent.astype(np.int32).astype(np.float64)
    found = lax.add(lax.mul(s, series), lax.mul(whole, math.log(2)))
    # Outside the series' range: -inf at 0, inf at inf, and NaN for a negative x or NaN.
    edge = lax.select(lax.eq(x, 0.0), lax.full_like(x, -np.inf), lax.mul(x, np.inf))
    edge = lax.select(lax.lt(x, 0.0), lax.full_like(x, np.nan), edge)
    return lax.select(lax.bitwise_and(lax.gt(x, 0.0), lax.lt(x, np.inf)), found, edge)


def log1p(x: Array, zero: Array) -> Array:
    """The factor makes up for the rounding of 1 + x."""
    above = fenced(lax.add(x, 1.0), zero)
    rounded = fenced(lax.sub(above, 1.0), zero)
    factor = lax.select(lax.eq(rounded, x), lax.full_like(x, 1), lax.div(x, rounded))
    return lax.select(lax.eq(above, 1.0), x, lax.mul(log(above), factor))


def sinusoid(x: Array, zero: Array, is_sine: bool) -> Array:
    """sin x or cos x by its Taylor series, after whole half turns are taken off (Cody and Waite 1980)."""
    halves, rest = lax.floor(lax.add(lax.mul(x, 1 / math.pi), 0.5)), x
    for part in PI_PARTS:
        rest = fenced(lax.sub(rest, lax.mul(halves, part)), zero)
    # Only an x too large to have a phase is left beyond this.
    rest = lax.clamp(-2.0, rest, 2.0)
    square, series = lax.mul(rest, rest), lax.full((), 0.0)
    for k in range(10, -1, -1):
        series = lax.add(lax.mul(series, square), (-1) ** k / math.factorial(2 * k + is_sine))
    value = lax.mul(series, rest) if is_sine else series
    turns = lax.mul(halves, 0.5)
    sign = lax.sub(1.0, lax.mul(lax.sub(turns, lax.floor(turns)), 4.0))
    # XLA stores a quotient. It would work out a product anew for each toy that shares it.
    return lax.div(value, sign)
