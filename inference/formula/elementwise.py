"""Operators and functions that work row by row."""

import operator
from collections.abc import Callable

import numpy as np

from inference.arrays import Array, Namespace, detached, special
from inference.distributions.logs import log_or_minus_inf
from inference.distributions.signature import SCALAR, Builtin, Trait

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
    return xp.where(
        zero & ~xp.isnan(k),
        power_of_zero(xp, xp.where(zero, base, 0.0), k),
        xp.power(xp.where(zero, 1.0, base), xp.where(xp.isnan(k), np.nan, exponent)),
    )


def power_of_zero(xp: Namespace, zero: Array, k: Array) -> Array:
    """With its derivatives in the base."""
    slope = xp.where(k == 1, 1.0, xp.where((k > 0) & (k < 1), STEEP, 0.0))
    return xp.where(k > 0, zero * (slope + (k == 2) * zero), xp.where(k == 0, 1.0, np.inf))


def sqrt(xp: Namespace, x: Array) -> Array:
    if xp is np:
        return np.sqrt(x)
    return xp.where(x == 0, STEEP * x, xp.sqrt(xp.where(x == 0, 1.0, x)))


def scalar(build: Callable[..., Array], names: str, traits: Trait = Trait.NONE) -> Builtin:
    return Builtin(build, names, traits=SCALAR | traits)


def truth(test: Callable[..., Array], names: str, traits: Trait = Trait.NONE) -> Builtin:
    return scalar(lambda xp, *values: xp.asarray(test(*values)).astype(float), names, traits)


def from_namespace(name: str, traits: Trait = Trait.NONE, names: str = "x") -> Builtin:
    return scalar(lambda xp, *values: getattr(xp, name)(*values), names, traits)


def from_special(name: str, traits: Trait = Trait.NONE) -> Builtin:
    return scalar(lambda xp, x: getattr(special(xp), name)(x), "x", traits)


def logistic(xp: Namespace, x: Array) -> Array:
    return 1 / (1 + np.exp(-x)) if xp is np else special(xp).expit(x)


# Monotone, through the origin.
ODD = Trait.MONOTONE | Trait.KEEPS_ZERO
GENTLE = Trait.MONOTONE | Trait.ALGEBRAIC
ADDITIVE = GENTLE | Trait.LINEAR | Trait.FINITE

ELEMENTWISE = {
    "+": from_namespace("add", ADDITIVE, "a b"),
    "-": from_namespace("subtract", ADDITIVE, "a b"),
    "*": from_namespace("multiply", GENTLE | Trait.FINITE, "a b"),
    "/": from_namespace("divide", GENTLE | Trait.KEEPS_ZERO, "a b"),
    "^": scalar(power, "a b", Trait.ALGEBRAIC | Trait.KEEPS_ZERO),
    **{
        symbol: truth(test, "a b", Trait.NONE if symbol in ("==", "!=") else Trait.STEP)
        for symbol, test in COMPARISONS.items()
    },
    "and": truth(lambda a, b: (a != 0) & (b != 0), "a b"),
    "or": truth(lambda a, b: (a != 0) | (b != 0), "a b"),
    "not": truth(lambda a: a == 0, "a"),
    **{
        name: from_namespace(name, traits)
        for name, traits in {
            "negative": ADDITIVE | Trait.KEEPS_ZERO,
            "exp": Trait.MONOTONE,
            "log": GENTLE,
            "log10": GENTLE,
            "log1p": GENTLE | Trait.KEEPS_ZERO,
            "expm1": ODD,
            "abs": Trait.KINK | Trait.EVEN | Trait.KEEPS_ZERO | Trait.FINITE,
            "sign": Trait.STEP,
            "floor": Trait.STEP,
            "sin": Trait.PERIODIC | Trait.KEEPS_ZERO | Trait.FINITE,
            "cos": Trait.PERIODIC | Trait.FINITE,
            "tan": Trait.PERIODIC | Trait.KEEPS_ZERO,
            "arcsin": ODD,
            "arccos": Trait.MONOTONE,
            "arctan": ODD | Trait.ALGEBRAIC | Trait.SIGMOID,
            "sinh": ODD,
            "cosh": Trait.EVEN,
            "tanh": ODD | Trait.FINITE | Trait.SIGMOID,
        }.items()
    },
    "erf": from_special("erf", ODD | Trait.SIGMOID),
    "erfc": from_special("erfc", Trait.MONOTONE | Trait.SIGMOID),
    "gammaln": from_special("gammaln"),
    "logit": from_special("logit", Trait.MONOTONE),
    "sqrt": scalar(sqrt, "x", GENTLE | Trait.KEEPS_ZERO),
    "logistic": scalar(logistic, "x", Trait.MONOTONE | Trait.FINITE | Trait.SIGMOID),
    "only where": scalar(lambda xp, taken, x: xp.where(taken != 0, x, detached(xp, x)), "condition x"),
    "log of positive": scalar(log_or_minus_inf, "x"),
    "arctan2": from_namespace("arctan2", names="y x"),
    "where": scalar(lambda xp, condition, a, b: xp.where(condition != 0, a, b), "condition a b"),
}
