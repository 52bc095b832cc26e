"""Functions of whole vectors and matrices. Their errors continue a sentence that begins with the call."""

import math

import numpy as np

from inference.arrays import Array, Namespace
from inference.distributions.signature import Builtin, Trait
from inference.errors import FormulaError

MAX_ELEMENTS = 50_000_000
AXES = "In a matrix, `axis=0` works down each column and `axis=1` along each row."
# A keyword of `interp` by which a model says that the table needs no sorting.
IN_ORDER = "#in_order"
REDUCTIONS = ("sum", "prod", "mean", "sd", "median", "len", "min", "max")


def describe(shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        return f"{shape[0]:,} value{'' if shape[0] == 1 else 's'}"
    return " by ".join(f"{length:,}" for length in shape) + " values" if shape else "a single number"


def check_size(size: float) -> None:
    if size > MAX_ELEMENTS:
        raise FormulaError(f"would have {size:.3g} values, and the limit is {MAX_ELEMENTS:,}.", "Use fewer.")


def need_vector(shortest: int = 0, **values: Array) -> None:
    for name, value in values.items():
        if np.ndim(value) != 1 or len(value) < shortest:
            wanted = f"a vector of {shortest} values or more" if shortest else "a vector"
            raise FormulaError(f"needs {wanted} as `{name}`, and has {describe(np.shape(value))}.")


def constant(value: Array) -> float:
    if not isinstance(value, float | np.ndarray) or np.ndim(value) or not np.isfinite(value):
        raise FormulaError("needs single, finite numbers that depend on no parameter or observed data.")
    return float(value)


def vector(xp: Namespace, *items: Array) -> Array:
    if len(shapes := {np.shape(item) for item in items}) > 1:
        raise FormulaError(f"mixes entries of {' and '.join(map(describe, sorted(shapes)))}.")
    check_size(len(items) * np.size(items[0]))
    return xp.stack(items)


def concatenate(xp: Namespace, *parts: Array) -> Array:
    check_size(sum(getattr(part, "size", 1) for part in parts))
    return xp.concatenate(parts, axis=None)


def product(xp: Namespace, a: Array, b: Array) -> Array:
    left, right = np.shape(a), np.shape(b)
    if not (0 < len(left) <= 2 and 0 < len(right) <= 2 and left[-1] == right[0]):
        raise FormulaError(
            f"multiplies {describe(left)} with {describe(right)}.",
            "`@` needs vectors or matrices, with as many columns on its left as rows on its right.",
        )
    check_size(math.prod(left[:-1] + right[1:]))
    return xp.matmul(a, b)


def stack(xp: Namespace, *columns: Array) -> Array:
    """Side by side. A single number fills its column, and a matrix gives all of its own."""
    lengths = {len(column) for column in columns if np.ndim(column)} or {1}
    if len(lengths) > 1 or max(map(np.ndim, columns)) > 2:
        shapes = sorted({np.shape(column) for column in columns} - {()})
        raise FormulaError(f"needs columns of one length, and has {' and '.join(map(describe, shapes))}.")
    rows = lengths.pop()
    check_size(sum(max(rows, np.size(column)) for column in columns))
    return xp.column_stack([column if np.ndim(column) else xp.full(rows, column) for column in columns])


def axis_of(x: Array, axis: float | None) -> int | None:
    if axis is not None and axis not in range(-np.ndim(x), np.ndim(x)):
        raise FormulaError(f"has no axis {axis:g} in {describe(np.shape(x))}.", AXES)
    return None if axis is None else int(axis)


def reduced(xp: Namespace, name: str, x: Array, axis: float | None, fewest: int, **options: int) -> Array:
    """The namespace's reduction of that name, which is NaN with under `fewest` values."""
    along = axis_of(x, axis)
    if (np.size(x) if along is None else np.shape(x)[along]) < fewest:
        return np.full(() if along is None else np.delete(np.shape(x), along), np.nan)
    return getattr(xp, name)(x, axis=along, **options)


def reduction(name: str, fewest: int = 1, traits: Trait = Trait.FUSES, **options: int) -> Builtin:
    def build(xp: Namespace, x: Array, axis: float | None = None) -> Array:
        return reduced(xp, name, x, axis, fewest, **options)

    return Builtin(build, "x", has_axis=True, traits=traits)


def extreme(of_one: str, of_two: str) -> Builtin:
    def build(xp: Namespace, *values: Array, axis: float | None = None) -> Array:
        return getattr(xp, of_two)(*values) if len(values) == 2 else reduced(xp, of_one, values[0], axis, 1)

    return Builtin(build, "x", has_axis=True, repeats=True, traits=Trait.PAIRWISE | Trait.KINK | Trait.FUSES)


def cumsum(xp: Namespace, x: Array, axis: float = -1) -> Array:
    x = xp.atleast_1d(x)
    return xp.cumsum(x, axis=axis_of(x, axis))


def arange(xp: Namespace, *values: Array) -> Array:
    ends = [constant(value) for value in values]
    start, stop, step = (0.0, ends[0], 1.0) if len(ends) == 1 else (*ends, 1.0)[:3]
    if step == 0:
        raise FormulaError("has a step of 0.")
    check_size((stop - start) / step)
    return np.arange(start, stop, step) if (stop - start) / step > 0 else np.zeros(0)


def linspace(xp: Namespace, start: Array, stop: Array, number: Array) -> Array:
    if np.ndim(start) or np.ndim(stop) or constant(number) < 1 or constant(number) % 1:
        raise FormulaError("needs two single numbers and a whole, positive number of points.")
    check_size(constant(number))
    return xp.linspace(start, stop, int(number))


def diag(xp: Namespace, x: Array) -> Array:
    if np.ndim(x) != 2:
        need_vector(x=x)
        check_size(len(x) ** 2)
    return xp.diag(x)


def outer(xp: Namespace, a: Array, b: Array) -> Array:
    need_vector(a=a, b=b)
    check_size(len(a) * len(b))
    return xp.outer(a, b)


def interp(xp: Namespace, x: Array, xs: Array, ys: Array, **known: Array) -> Array:
    """Straight lines between the points, in whatever order they come, and level beyond them."""
    need_vector(1, xs=xs, ys=ys)
    if len(xs) != len(ys):
        raise FormulaError(f"has {len(xs):,} values in `xs` and {len(ys):,} in `ys`.")
    order = slice(None) if IN_ORDER in known else xp.argsort(xs, stable=True)
    return xp.interp(x, xp.asarray(xs)[order], xp.asarray(ys)[order])


def histogram(xp: Namespace, values: Array, edges: Array, weights: Array) -> Array:
    """The sum of the weights in each bin. The last includes its upper edge, and NaN is in none."""
    need_vector(2, edges=edges)
    if np.shape(weights) not in ((), np.shape(values)):
        cause = f"has {describe(np.shape(values))}, but weights for {describe(np.shape(weights))}."
        raise FormulaError(cause, "Give one weight for each value, or one for all.")
    values, bins = xp.ravel(values), len(edges) - 1
    inside = (values >= edges[0]) & (values <= edges[-1])
    index = xp.where(inside, xp.minimum(xp.searchsorted(edges, values, side="right") - 1, bins - 1), bins)
    each, common = (xp.ravel(weights), 1.0) if np.ndim(weights) else (None, weights)
    counts = xp.bincount(index, each, **{"minlength" if xp is np else "length": bins + 1})
    return counts[:bins].astype(float) * common


ADDITIVE = Trait.LINEAR | Trait.MONOTONE | Trait.FUSES

VECTORS = {
    "vector": Builtin(vector, "x", repeats=True, same_lengths=False, traits=ADDITIVE | Trait.FINITE),
    "concatenate": Builtin(
        concatenate, "x", repeats=True, same_lengths=False, traits=ADDITIVE | Trait.FINITE
    ),
    "@": Builtin(product, "a b", same_lengths=False, traits=Trait.MONOTONE),
    "min": extreme("min", "minimum"),
    "max": extreme("max", "maximum"),
    "sum": reduction("sum", fewest=0, traits=ADDITIVE | Trait.KEEPS_ZERO),
    "prod": reduction("prod", fewest=0, traits=Trait.NONE),
    "mean": reduction("mean", traits=ADDITIVE | Trait.KEEPS_ZERO),
    "sd": reduction("std", fewest=2, ddof=1),
    "median": reduction("median"),
    "cumsum": Builtin(cumsum, "x", has_axis=True, traits=ADDITIVE | Trait.KEEPS_ZERO),
    "transpose": Builtin(lambda xp, x: xp.transpose(x), "x", traits=ADDITIVE | Trait.KEEPS_ZERO),
    "stack": Builtin(stack, "x", repeats=True, same_lengths=False, traits=ADDITIVE),
    "len": Builtin(lambda xp, x: np.float64(np.shape(x)[0] if np.ndim(x) else 1), "x"),
    "arange": Builtin(arange, "x", repeats=True),
    "linspace": Builtin(linspace, "start stop number"),
    "diag": Builtin(diag, "x", traits=Trait.KEEPS_ZERO | Trait.FUSES),
    "outer": Builtin(outer, "a b", same_lengths=False, traits=Trait.FUSES),
    "interp": Builtin(interp, "x xs ys", internal=IN_ORDER, same_lengths=False, traits=Trait.FUSES),
    "histogram": Builtin(
        histogram, "values edges weights", defaults={"weights": 1.0}, same_lengths=False, traits=Trait.FUSES
    ),
}
