"""Many small symmetric systems at once. The members of a batch lie along the last axis.

A batch of matrices is (size, size, members), or else in the form of `low_rank`.
"""

from contextlib import suppress
from functools import reduce

import numpy as np

from inference.arrays import Flags, Floats
from inference.numerics import low_rank
from inference.numerics.low_rank import is_low_rank, summed

# Up to this size, a loop over entries that works on all members at once beats LAPACK's loop over members.
SMALL, FEW = 12, 32
# Larger systems with more unknowns than this in all repay importing SciPy's routine.
LONG = 500
# Up to this size, sums run in one order, so that no member's last bits depend on the rest of its batch.
REPRODUCIBLE = 8
# A step may be this much longer than its trust region's radius.
ROUGHLY = 1.01


def diagonal(matrices: Floats) -> Floats:
    """(size, members): the diagonals, as a writable view if the matrices are full."""
    found: Floats = low_rank.diagonal(matrices) if is_low_rank(matrices) else np.einsum("iib->ib", matrices)
    return found


def add_to_diagonal(matrices: Floats, vectors: Floats | float) -> None:
    (matrices[0] if is_low_rank(matrices) else diagonal(matrices))[...] += vectors


def scaled(matrices: Floats, unit: Floats | Flags) -> Floats:
    """Each with its rows and its columns multiplied by `unit`, which is (size, members)."""
    found = matrices * unit
    if is_low_rank(matrices):
        found[0] *= unit
    else:
        found *= unit[:, None]
    return found


def dot(a: Floats, b: Floats) -> Floats:
    product: Floats = reduce(np.add, a * b) if 0 < len(a) <= REPRODUCIBLE else summed("ib,ib->b", a, b)
    return product


def lengths(rows: Floats) -> Floats:
    """Along the last axis, without squares that could overflow."""
    return np.asarray(np.hypot.reduce(rows, axis=-1, initial=0.0))


def times(matrices: Floats, vectors: Floats) -> Floats:
    if is_low_rank(matrices):
        return low_rank.times(matrices, vectors)
    if 0 < len(vectors) <= REPRODUCIBLE:
        return np.asarray(reduce(np.add, map(np.multiply, matrices.swapaxes(0, 1), vectors)))
    product: Floats = np.einsum("ijb,jb->ib", matrices, vectors)
    return product


def solve_definite(matrices: Floats, vectors: Floats) -> tuple[Floats, Flags]:
    """The solutions, and which matrices are positive definite. The other solutions are zero."""
    if is_low_rank(matrices):
        return low_rank.solve_definite(matrices, vectors)
    size, count = vectors.shape
    # For a few systems of middling size, importing SciPy's routine would take longer than solving them.
    if size > SMALL and (count > FEW or (size > 3 * SMALL and count * size > LONG)):
        return solve_by_member(matrices, vectors)
    if count < size and size > REPRODUCIBLE:
        with suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(stack := np.moveaxis(matrices, -1, 0))
            solutions = np.linalg.solve(stack, vectors.T[..., None])[..., 0]
            return np.asarray(solutions.T, float), np.ones(count, bool)
    reduced, solution = matrices.copy(), vectors.copy()
    for k in range(size - 1):
        factors = reduced[k + 1 :, k] / reduced[k, k]
        reduced[k + 1 :, k + 1 :] -= factors[:, None] * reduced[k, k + 1 :]
        solution[k + 1 :] -= factors * solution[k]
    for k in reversed(range(size)):
        solution[k] /= reduced[k, k]
        solution[:k] -= reduced[:k, k] * solution[k]
    definite = np.asarray((diagonal(reduced) > 0).all(axis=0))
    return solution if definite.all() else np.where(definite, solution, 0.0), definite


def solve_by_member(matrices: Floats, vectors: Floats) -> tuple[Floats, Flags]:
    """As `solve_definite`, by LAPACK's Cholesky solver, one member at a time."""
    from scipy.linalg.lapack import dposv

    solution, definite = np.zeros(vectors.shape[::-1]), np.zeros(vectors.shape[1], bool)
    for i, (matrix, vector) in enumerate(zip(np.moveaxis(matrices, -1, 0), vectors.T, strict=True)):
        _, answer, failure = dposv(matrix, vector)
        if not failure:
            solution[i], definite[i] = answer, True
    return solution.T, definite


def within_radius(matrices: Floats, gradients: Floats, radius: Floats) -> Floats:
    """The step that minimises g.s + s.A.s / 2 over |s| <= radius (More and Sorensen 1983)."""
    if is_low_rank(matrices):
        return low_rank.within_radius(matrices, gradients, radius)
    values, vectors = np.linalg.eigh(np.moveaxis(matrices, -1, 0))
    values, vectors = values.T, np.moveaxis(vectors, 0, -1)
    along = times(vectors.swapaxes(0, 1), gradients)
    # On a saddle the gradient gives no direction, so lend it one.
    least = 1e-6 * radius * np.abs(values[0])
    along[0] = np.where((values[0] < -1e-9) & (np.abs(along[0]) < least), least, along[0])
    values = values - np.minimum(values[0], 0) + 1e-15
    shift = np.maximum((np.abs(along) / radius - values).max(axis=0), 0)
    for _ in range(6):
        step = along / (shifted := values + shift)
        squared = dot(step, step)
        if not np.count_nonzero(long := squared > (ROUGHLY * radius) ** 2):
            break
        newton = (np.sqrt(squared) / radius - 1) * squared / dot(step, step / shifted)
        shift += np.where(long, newton, 0.0)
    return -times(vectors, along / (values + shift))
