"""HistFactory's interpolations between the templates at alpha = -1, 0 and +1 (CERN-OPEN-2012-016).

Both are polynomials of degree 6 for |alpha| < 1, and match the value and two derivatives of what lies beyond.
"""

import numpy as np

from inference.arrays import Array, Floats, Namespace
from inference.distributions.signature import Builtin


def shape_basis(down: Floats, up: Floats) -> Floats:
    """For `histosys`, from the shifts (modifiers, …) at -1 and +1: their odd parts, then their even ones."""
    return np.concatenate([up - down, up + down]) / 2


def histosys(xp: Namespace, alpha: Array, basis: Array) -> Array:
    """Code 4p, linear beyond: the sum of the modifiers' shifts. (modifiers,), (2 modifiers, …) to (…)."""
    square = alpha * alpha
    smooth_abs = xp.where(square < 1, square * (15 + square * (3 * square - 10)) / 8, xp.abs(alpha))
    return xp.tensordot(xp.concatenate([alpha, smooth_abs]), basis, 1)


def norm_coefficients(down: Floats, up: Floats) -> Floats:
    """For `normsys`, from the factors at -1 and +1: (8, …), two logarithms and six powers' coefficients."""
    low, high, k = np.log(down), np.log(up), np.arange(1, 7)
    at_ends = [row * sign**k for row in (k**0, k, k * (k - 1)) for sign in (1.0, -1.0)]
    # The value less 1, alpha times the slope, and the curvature, at +1 and -1.
    wanted = [up - 1, down - 1, up * high, down * low, up * high**2, down * low**2]
    return np.concatenate([[low, high], np.tensordot(np.linalg.inv(at_ends), wanted, 1)])


def norm_parts(xp: Namespace, alpha: Array, coefficients: Array) -> tuple[Array, Array]:
    """(modifiers, samples) twice: each factor is the first times the exponential of the second."""
    low, high, *powers = coefficients
    is_inside = xp.abs(alpha := alpha[:, None]) < 1
    inside, polynomial = xp.where(is_inside, alpha, 0.0), 0.0
    for coefficient in reversed(powers):
        polynomial = (polynomial + coefficient) * inside
    return 1 + polynomial, xp.where(is_inside, 0.0, alpha) * xp.where(alpha > 0, high, -low)


def normsys(xp: Namespace, alpha: Array, coefficients: Array) -> Array:
    """Code 4, exponential beyond: the product of each sample's factors, which only alpha may move.

    (modifiers,), (8, modifiers, samples) to (samples,).
    """

    def product(alpha: Array, coefficients: Array) -> Array:
        factors, logs = norm_parts(xp, alpha, coefficients)
        return xp.prod(factors, axis=0) * xp.exp(xp.sum(logs, axis=0))

    if xp is np:
        return product(alpha, coefficients)
    import jax

    def change(step: Array, value: Array, alpha: Array, coefficients: Array) -> Array:
        # Each factor reads one alpha, so one pass gives all their slopes, and a matrix product the rest.
        ones = xp.ones_like(alpha)
        (factors, _), (slopes, rates) = jax.jvp(
            lambda at: norm_parts(xp, at, coefficients), (alpha,), (ones,)
        )
        return value * (step @ (slopes / factors + rates))

    function = jax.custom_jvp(product)
    function.defjvps(change, None)
    return function(xp.asarray(alpha, float), xp.asarray(coefficients))


HISTFACTORY = {
    "histosys": Builtin(histosys, "alpha basis", same_lengths=False),
    "normsys": Builtin(normsys, "alpha coefficients", same_lengths=False),
}
