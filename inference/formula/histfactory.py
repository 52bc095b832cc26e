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


def norm_and_rates(xp: Namespace, alpha: Array, coefficients: Array) -> tuple[Array, Array]:
    """Each sample's factor (samples,), and the slopes of its logarithm (modifiers, samples)."""
    low, high, *powers = coefficients
    is_inside = xp.abs(alpha) < 1
    inside, polynomial, slope = xp.where(is_inside, alpha, 0.0)[:, None], 0.0, 0.0
    for degree, coefficient in reversed([*enumerate(powers, 1)]):
        polynomial, slope = (polynomial + coefficient) * inside, slope * inside + degree * coefficient
    logs = xp.where(alpha >= 1, alpha, 0.0) @ high - xp.where(alpha <= -1, alpha, 0.0) @ low
    rates = xp.where(is_inside[:, None], slope / (1 + polynomial), xp.where(alpha[:, None] > 0, high, -low))
    return xp.prod(1 + polynomial, axis=0) * xp.exp(logs), rates


def normsys(xp: Namespace, alpha: Array, coefficients: Array) -> Array:
    """Code 4, exponential beyond: the product of each sample's factors, which only alpha may move.

    (modifiers,), (8, modifiers, samples) to (samples,).
    """

    def product(alpha: Array, coefficients: Array) -> Array:
        return norm_and_rates(xp, alpha, coefficients)[0]

    if xp is np:
        return product(alpha, coefficients)
    import jax

    def change(step: Array, value: Array, alpha: Array, coefficients: Array) -> Array:
        return value * (step @ norm_and_rates(xp, alpha, coefficients)[1])

    function = jax.custom_jvp(product)
    function.defjvps(change, None)
    return function(xp.asarray(alpha, float), xp.asarray(coefficients))


HISTFACTORY = {
    "histosys": Builtin(histosys, "alpha basis", same_lengths=False),
    "normsys": Builtin(normsys, "alpha coefficients", same_lengths=False),
}
