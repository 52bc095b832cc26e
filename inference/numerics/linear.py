"""Many small symmetric systems at once. The members of a batch lie along the last axis."""

from contextlib import suppress

import numpy as np

from inference.arrays import Flags, Floats

# Up to this size, a loop over entries that works on all members at once beats LAPACK's loop over members.
SMALL, FEW = 12, 32
# A step may be this much longer than its trust region's radius.
ROUGHLY = 1.01


def diagonal(matrices: Floats) -> Floats:
    """A writable view (size, members) of the diagonals of (size, size, members)."""
    view: Floats = np.einsum("iib->ib", matrices)
    return view


def dot(a: Floats, b: Floats) -> Floats:
    product: Floats = np.einsum("ib,ib->b", a, b)
    return product


def lengths(rows: Floats) -> Floats:
    """Along the last axis, without squares that could overflow."""
    return np.asarray(np.hypot.reduce(rows, axis=-1, initial=0.0))


def times(matrices: Floats, vectors: Floats) -> Floats:
    product: Floats = np.einsum("ijb,jb->ib", matrices, vectors)
    return product


def solve_definite(matrices: Floats, vectors: Floats) -> tuple[Floats, Flags]:
    """The solutions, and which matrices are positive definite. The other solutions are zero."""
    size, count = vectors.shape
    # For a few systems of middling size, importing SciPy's routine would take longer than solving them.
    if size > SMALL and (count > FEW or size > 3 * SMALL):
        return solve_by_member(matrices, vectors)
    if count < size and size > 3:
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
    return np.where(definite, solution, 0.0), definite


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
    values, vectors = np.linalg.eigh(np.moveaxis(matrices, -1, 0))
    along = np.einsum("bij,ib->bj", vectors, gradients)
    curved_down = values[:, 0] < -1e-9
    # On a saddle the gradient gives no direction, so lend it one.
    least = 1e-6 * radius * np.abs(values[:, 0])
    along[:, 0] = np.where(curved_down & (np.abs(along[:, 0]) < least), least, along[:, 0])
    values = values - np.minimum(values[:, :1], 0) + 1e-15
    shift = np.maximum((np.abs(along) / radius[:, None] - values).max(axis=1), 0)
    for _ in range(6):
        shifted = values + shift[:, None]
        squares = (along / shifted) ** 2
        squared = squares.sum(axis=1)
        if not np.count_nonzero(long := squared > (ROUGHLY * radius) ** 2):
            break
        newton = (np.sqrt(squared) / radius - 1) * squared / (squares / shifted).sum(axis=1)
        shift += np.where(long, newton, 0.0)
    step: Floats = -np.einsum("bij,bj->ib", vectors, along / (values + shift[:, None]))
    return step
