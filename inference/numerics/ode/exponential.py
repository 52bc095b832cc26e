"""The matrix exponential, under NumPy or JAX."""

import numpy as np

from inference.arrays import Array, Namespace, detached, while_loop

# Taylor's series of this degree is good to 1e-16 up to this norm.
DEGREE, NORM = 9, 0.1
MOST_SQUARINGS = 100


def weighted(weights: Array, stages: Array) -> Array:
    """Term by term, which XLA makes one vectorised loop."""
    return sum(weights[j] * stages[j] for j in range(1, len(weights))) + weights[0] * stages[0]


def product(xp: Namespace, a: Array, b: Array) -> Array:
    if xp is np:
        return (a.T @ b.T).T
    return weighted(xp.swapaxes(b, 0, 1)[:, :, None], a[:, None])


def exponential(xp: Namespace, matrix: Array, size: int) -> Array:
    """By scaling and squaring, of matrices (columns, rows, lanes). The first `size` columns set the scale.

    An entry of the diagonal is held as its difference from 1 while it is near that, lest a slow rate be
    rounded away beside a fast one.
    """
    unit = np.eye(len(matrix))[..., None]
    norm = xp.abs(detached(xp, matrix[:size])).sum(axis=1).max(axis=0)
    squarings = xp.maximum(xp.ceil(xp.log2(norm / NORM)), 0.0)
    squarings = xp.where(squarings <= MOST_SQUARINGS, squarings, np.nan)
    small = matrix * xp.exp2(-squarings)

    def term(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        return carry[0] - 1, product(xp, small, unit + carry[1]) / carry[0]

    def square(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        left, rest, ones = carry
        fallen = xp.where((unit * detached(xp, rest)).sum(axis=0) < -0.5, ones, 0.0)
        rest, ones = rest + unit * fallen, ones - fallen
        squared = product(xp, rest, rest) + rest * (ones + ones[:, None])
        return left - 1, xp.where(left > 0, squared, rest), ones

    _, series = while_loop(xp, lambda carry: carry[0] > 0, term, (DEGREE - 1, small / DEGREE))
    start = squarings, series, xp.ones(matrix.shape[1:])
    _, rest, ones = while_loop(xp, lambda carry: (carry[0] > 0).any(), square, start)
    return rest + unit * ones
