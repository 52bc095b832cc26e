"""Symmetric matrices D + U^T U, with D diagonal and U of few rows, solved in the space of those rows.

A batch of them is one array (1 + rank, size, members): the diagonal of D, and then the rows of U. It has
fewer rows than columns, which tells it from a batch of full matrices. D is never negative.
"""

import numpy as np

from inference.arrays import Flags, Floats

# Dividing by an entry of D under this share of the whole diagonal would lose too many digits.
WEAK = 1e-6
SECULAR_STEPS = 4


def is_low_rank(matrices: Floats) -> bool:
    return len(matrices) < int(matrices.shape[1])


def diagonal(matrices: Floats) -> Floats:
    found: Floats = matrices[0] + np.einsum("rib,rib->ib", matrices[1:], matrices[1:])
    return found


def times(matrices: Floats, vectors: Floats) -> Floats:
    rows = matrices[1:]
    product: Floats = np.einsum("rib,rb->ib", rows, np.einsum("rib,ib->rb", rows, vectors))
    product += matrices[0] * vectors
    return product


def expanded(matrices: Floats, basis: Floats | None = None) -> Floats:
    """The full matrices (size, size, members), along the columns of the basis if there is one."""
    own, rows = matrices[0].T, np.ascontiguousarray(matrices[1:].transpose(2, 0, 1))
    if basis is None:
        full = rows.mT @ rows
        np.einsum("bii->bi", full)[...] += own
    else:
        rows = rows @ basis
        full = rows.mT @ rows + (basis.T * own[:, None]) @ basis
    return np.moveaxis(full, 0, -1)


class Woodbury:
    """Solves (D + U^T U) x = b for z = U x, and for the elements w of x on which D is next to nothing.

    With the others written c, the system has only as many unknowns as those:
    (I + U_c D_c^-1 U_c^T) z - U_w x_w = U_c D_c^-1 b_c, and U_w^T z + D_w x_w = b_w.
    The diagonal of D + U^T U should be of order one.
    """

    def __init__(self, matrices: Floats, shift: Floats | float = 0.0) -> None:
        own, self.rows = (matrices[0] + shift).T, np.ascontiguousarray(matrices[1:].transpose(2, 0, 1))
        count, rank = self.rows.shape[:2]
        self.weak = np.flatnonzero((own < WEAK).any(axis=0))
        self.inverse = np.divide(1, own, order="C")
        self.inverse[:, self.weak] = 0.0
        self.system = np.zeros((count, *[rank + len(self.weak)] * 2))
        self.system[:, :rank, :rank] = (self.rows * self.inverse[:, None]) @ self.rows.mT
        self.system[:, :rank, rank:] = -self.rows[..., self.weak]
        self.system[:, rank:, :rank] = self.rows[..., self.weak].mT
        np.einsum("bii->bi", self.system)[...] += np.hstack([np.ones((count, rank)), own[:, self.weak]])

    def solve(self, vectors: Floats) -> Floats:
        rank, plain = self.rows.shape[1], self.inverse * vectors.T
        right = np.hstack([np.matvec(self.rows, plain), vectors[self.weak].T])
        try:
            found = np.linalg.solve(self.system, right[..., None])[..., 0]
        except np.linalg.LinAlgError:
            found = np.matvec(np.linalg.pinv(np.nan_to_num(self.system)), right)
        solution = plain - self.inverse * np.vecmat(found[:, :rank], self.rows)
        solution[:, self.weak] = found[:, rank:]
        return np.ascontiguousarray(solution.T)


def solve_definite(matrices: Floats, vectors: Floats) -> tuple[Floats, Flags]:
    solution = Woodbury(matrices).solve(vectors)
    # Only rounding can make such a matrix indefinite.
    along = np.einsum("ib,ib->b", solution, vectors)
    definite = np.isfinite(along) & (along >= 0)
    return np.where(definite, solution, 0.0), definite


def within_radius(matrices: Floats, gradients: Floats, radius: Floats) -> Floats:
    """Newton's method on the shift of the diagonal (Nocedal and Wright 2006, algorithm 4.3)."""
    shift = np.full(len(radius), 1e-12)
    for _ in range(SECULAR_STEPS):
        step = (system := Woodbury(matrices, shift)).solve(-gradients)
        excess = (length := np.linalg.norm(step, axis=0)) / radius
        if not (long := excess > 1.1).any():
            break
        shift += np.where(long, (excess - 1) * length**2 / np.einsum("ib,ib->b", step, system.solve(step)), 0)
    return np.asarray(step / np.maximum(excess, 1))
