"""A formula's value as factor * exp(exponent), which neither overflows nor underflows.

The factor keeps the sign, and may be 0 with a slope, as a weight on its limit must. An exponent of None
means that the factor is the value itself.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from inference.arrays import Array, Namespace, detached, special
from inference.distributions.base import Distribution
from inference.distributions.circular import around
from inference.distributions.mixture import LARGEST_EXPONENT, Extended
from inference.distributions.quadrature.integrand import Scaled
from inference.formula.elementwise import power, power_of_zero, sqrt
from inference.formula.tree import Call, Name, Node, Number

# Up to this power, any number that a study is likely to hold stays far within the range of a float.
MILD_POWER = 8


def is_mild_power(exponent: Node) -> bool:
    match exponent:
        case Call("negative", (size,)):
            return is_mild_power(size)
    return isinstance(exponent, Number) and abs(exponent.value) <= MILD_POWER


class NameScope(Protocol):
    xp: Namespace
    values: Mapping[str, Array]
    definitions: Mapping[str, Node]
    functions: Mapping[str, Any]

    def evaluate(self, node: Node) -> Any: ...


@dataclass
class Scaling:
    """The formula must be known to be valid: lengths and kinds are not checked here."""

    scope: NameScope
    cache: dict[str, Scaled] = field(default_factory=dict)

    def of(self, node: Node) -> Scaled:
        scope = self.scope
        if isinstance(node, Name) and node.name in scope.definitions and node.name not in scope.values:
            if node.name not in self.cache:
                self.cache[node.name] = self.of(scope.definitions[node.name])
            return self.cache[node.name]
        is_built_in = isinstance(node, Call) and not node.keywords and node.function not in scope.functions
        found = self.called(node) if is_built_in else None
        return Scaled(scope.evaluate(node)) if found is None else found

    def called(self, node: Node) -> Scaled | None:
        xp, plain = self.scope.xp, self.scope.evaluate
        match node:
            case Call("exp", (x,)):
                return Scaled(1.0, plain(x))
            case Call("*", (a, b)):
                (f, e), (g, d) = self.of(a), self.of(b)
                return Scaled(f * g, e if d is None else d if e is None else e + d)
            case Call("/", (a, b)):
                (f, e), (g, d) = self.of(a), self.of(b)
                return Scaled(
                    np.divide(f, g) if xp is np else xp.divide(f, g),
                    e if d is None else -d if e is None else e - d,
                )
            case Call("negative", (a,)):
                return negated(self.of(a))
            case Call("+" | "-" as sign, (a, b)):
                return added(xp, self.of(a), self.of(b) if sign == "+" else negated(self.of(b)))
            case Call("abs", (a,)):
                f, e = self.of(a)
                return Scaled(xp.abs(f), e)
            case Call("sqrt", (a,)):
                f, e = self.of(a)
                return Scaled(sqrt(xp, f), None if e is None else e / 2)
            case Call("^", (a, b)):
                return raised(xp, self.of(a), plain(b), is_mild_power(b))
            case Call("where", (condition, a, b)):
                return chosen(xp, plain(condition) != 0, self.of(a), self.of(b))
            case Call("only where", (condition, a)):
                value = self.of(a)
                return chosen(xp, plain(condition) != 0, value, detached(xp, value))
            case Call("min" | "max" as extreme, (a, b)):
                first, second = self.of(a), self.of(b)
                is_larger = added(xp, first, negated(second)).factor > 0
                return chosen(xp, is_larger == (extreme == "max"), first, second)
            case Call("sum", (a,), ()):
                f, e = self.of(a)
                if e is None:
                    return Scaled(xp.sum(f))
                top = level(xp, xp.max(xp.where(f != 0, e, -np.inf), initial=-np.inf))
                return Scaled(xp.sum(at_level(xp, Scaled(f, e), top)), top)
            case Call("cosh" | "sinh" | "expm1" as function, (x,)):
                return exponential(xp, function, plain(x))
            case Call("logistic", (x,)):
                return Scaled(1.0, -xp.logaddexp(0.0, -plain(x)))
            case Call("erfc", (x,)):
                return Scaled(2.0, special(xp).log_ndtr(-np.sqrt(2) * plain(x)))
            case Call("pdf", (distribution, x)):
                return pdf(xp, plain(distribution), xp.asarray(plain(x), float))
        return None


def negated(value: Scaled) -> Scaled:
    return Scaled(-value.factor, value.exponent)


def exponent_of(value: Scaled) -> Array:
    return 0.0 if value.exponent is None else value.exponent


def level(xp: Namespace, exponent: Array) -> Array:
    return detached(xp, xp.where(xp.isfinite(exponent), exponent, 0.0))


def at_level(xp: Namespace, value: Scaled, top: Array) -> Array:
    """The factor that goes with the exponent `top`."""
    gap = exponent_of(value) - top
    return value.factor * xp.exp(
        xp.where((gap > LARGEST_EXPONENT) & (value.factor == 0), LARGEST_EXPONENT, gap)
    )


def added(xp: Namespace, a: Scaled, b: Scaled) -> Scaled:
    if a.exponent is None and b.exponent is None:
        return Scaled(a.factor + b.factor)
    top = level(xp, xp.maximum(*(xp.where(v.factor != 0, exponent_of(v), -np.inf) for v in (a, b))))
    return Scaled(at_level(xp, a, top) + at_level(xp, b, top), top)


def chosen(xp: Namespace, condition: Array, a: Scaled, b: Scaled) -> Scaled:
    is_plain = a.exponent is None and b.exponent is None
    exponent = None if is_plain else xp.where(condition, exponent_of(a), exponent_of(b))
    return Scaled(xp.where(condition, a.factor, b.factor), exponent)


def raised(xp: Namespace, base: Scaled, exponent: Array, is_mild: bool) -> Scaled:
    factor = base.factor
    if is_mild:
        return Scaled(
            power(xp, factor, exponent), None if base.exponent is None else base.exponent * exponent
        )
    size = xp.where(factor == 0, 1.0, xp.abs(factor))
    # The power of -1, 0 or 1, without a costly `pow` at every point.
    k = detached(xp, xp.asarray(exponent))
    at_zero = power_of_zero(xp, xp.where(factor == 0, factor, 0.0), k)
    sign = xp.where(factor == 0, at_zero, xp.where(factor < 0, xp.power(-1.0, k), 1.0))
    return Scaled(sign, exponent * (xp.log(size) + exponent_of(base)))


def exponential(xp: Namespace, function: str, x: Array) -> Scaled:
    """With t = |x| or max(x, 0) held still, so that derivatives pass through the factor alone."""
    top = level(xp, xp.maximum(x, 0.0) if function == "expm1" else xp.abs(x))
    rising = xp.expm1(x - top)
    if function == "expm1":
        return Scaled(rising - xp.expm1(-top), top)
    falling = xp.expm1(-x - top)
    return Scaled((rising + falling + 2 if function == "cosh" else rising - falling) / 2, top)


def pdf(xp: Namespace, distribution: Distribution, x: Array) -> Scaled | None:
    if distribution.discrete or isinstance(distribution, Extended):
        return None
    return Scaled(xp.where(distribution.allowed(), 1.0, np.nan), around(distribution, x).log_density(x))
