"""Operators and functions that work row by row."""

import operator
from collections.abc import Callable

import numpy as np

from inference.arrays import Array, Namespace, detached, special
from inference.distributions.logs import log_or_minus_inf
from inference.distributions.signature import Builtin

# Stands for the infinite slope of a root at 0, so that a row which stays at 0 has slope 0 and not NaN.
STEEP = 1e30
LARGEST_INTEGER_POWER = 64

COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def power(xp: Namespace, base: Array, exponent: Array) -> Array:
    if xp is np:
        return np.power(base, exponent)
    if isinstance(exponent, float) and exponent.is_integer() and abs(exponent) <= LARGEST_INTEGER_POWER:
        return xp.asarray(base) ** int(exponent)
    zero, k = base == 0, detached(xp, exponent)
    small = xp.where(zero, base, 0.0)
    slope = xp.where(k == 1, 1.0, xp.where((k > 0) & (k < 1), STEEP, 0.0))
    at_zero = xp.where(k > 0, small * (slope + (k == 2) * small), xp.where(k == 0, 1.0, np.inf))
    return xp.where(
        zero & ~xp.isnan(k),
        at_zero,
        xp.power(xp.where(zero, 1.0, base), xp.where(xp.isnan(k), np.nan, exponent)),
    )


def sqrt(xp: Namespace, x: Array) -> Array:
    if xp is np:
        return np.sqrt(x)
    return xp.where(x == 0, STEEP * x, xp.sqrt(xp.where(x == 0, 1.0, x)))


def truth(test: Callable[..., Array], names: str) -> Builtin:
    return Builtin(lambda xp, *values: xp.asarray(test(*values)).astype(float), names)


def from_namespace(name: str, names: str = "x") -> Builtin:
    return Builtin(lambda xp, *values: getattr(xp, name)(*values), names)


def from_special(name: str) -> Builtin:
    return Builtin(lambda xp, x: getattr(special(xp), name)(x), "x")


def logistic(xp: Namespace, x: Array) -> Array:
    return 1 / (1 + np.exp(-x)) if xp is np else special(xp).expit(x)


ELEMENTWISE = {
    "+": from_namespace("add", "a b"),
    "-": from_namespace("subtract", "a b"),
    "*": from_namespace("multiply", "a b"),
    "/": from_namespace("divide", "a b"),
    "^": Builtin(power, "a b"),
    **{symbol: truth(test, "a b") for symbol, test in COMPARISONS.items()},
    "and": truth(lambda a, b: (a != 0) & (b != 0), "a b"),
    "or": truth(lambda a, b: (a != 0) | (b != 0), "a b"),
    "not": truth(lambda a: a == 0, "a"),
    **{
        name: from_namespace(name)
        for name in (
            *("negative", "exp", "log", "log10", "log1p", "expm1", "abs", "sign", "floor"),
            *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh"),
        )
    },
    **{name: from_special(name) for name in ("erf", "erfc", "gammaln", "logit")},
    "sqrt": Builtin(sqrt, "x"),
    "logistic": Builtin(logistic, "x"),
    "only where": Builtin(lambda xp, taken, x: xp.where(taken != 0, x, detached(xp, x)), "condition x"),
    "log of positive": Builtin(log_or_minus_inf, "x"),
    "arctan2": from_namespace("arctan2", "y x"),
    "where": Builtin(lambda xp, condition, a, b: xp.where(condition != 0, a, b), "condition a b"),
}
