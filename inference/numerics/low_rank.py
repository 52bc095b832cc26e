"""Symmetric matrices D + U^T U, with D diagonal and U of few rows, solved in the space of those rows.

A batch of them is one array (1 + rank, size, members): the diagonal of D, and then the rows of U. It has
fewer rows than columns, which tells it from a batch of full matrices. D is never negative.
"""

from collections.abc import Iterator

import numpy as np

from inference.arrays import Flags, Floats, Indices

# Dividing by an entry of D under this share of the whole diagonal would lose too many digits.
WEAK = 1e-6
SECULAR_STEPS = 4


def is_low_rank(matrices: Floats) -> bool:
    return len(matrices) < int(matrices.shape[1])


def summed(subscripts: str, *arrays: Floats) -> Floats:
    """`np.einsum` with the members last, in one order of summation whatever the batch's size and layout."""
    if all(array.shape[-1] == 1 for array in arrays):
        return summed(subscripts, *(array.repeat(2, axis=-1) for array in arrays))[..., :1]
    found: Floats = np.einsum(subscripts, *map(np.ascontiguousarray, arrays))
    return found


def diagonal(matrices: Floats) -> Floats:
    found: Floats = matrices[0] + np.einsum("rib,rib->ib", matrices[1:], matrices[1:])
    return found


def times(matrices: Floats, vectors: Floats) -> Floats:
    rows = matrices[1:]
    product: Floats = np.einsum("rib,rb->ib", rows, summed("rib,ib->rb", rows, vectors))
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
    Here the members come first: `own` is (members, size), `rows` (members, rank, size), and `weak` the
    positions (members, count). The diagonal of D + U^T U should be of order one.
    """

    def __init__(self, own: Floats, rows: Floats, weak: Indices) -> None:
        members, rank = rows.shape[:2]
        self.rows, self.weak = rows, (np.arange(members)[:, None], weak)
        self.inverse = 1 / own
        self.inverse[self.weak] = 0.0
        self.system = np.zeros((members, *[rank + weak.shape[1]] * 2))
        self.system[:, :rank, :rank] = (rows * self.inverse[:, None]) @ rows.mT
        self.system[:, rank:, :rank] = edge = rows.mT[self.weak]
        self.system[:, :rank, rank:] = -edge.mT
        np.einsum("bii->bi", self.system)[...] += np.concatenate(
            [np.ones((members, rank)), own[self.weak]], 1
        )

    def solve(self, vectors: Floats) -> Floats:
        rank, plain = self.rows.shape[1], self.inverse * vectors
        right = np.concatenate([np.matvec(self.rows, plain), vectors[self.weak]], 1)[..., None]
        try:
            found = np.linalg.solve(self.system, right)
        except np.linalg.LinAlgError:
            is_regular = np.linalg.slogdet(self.system).sign != 0
            found = np.linalg.pinv(np.nan_to_num(self.system)) @ right
            found[is_regular] = np.linalg.solve(self.system[is_regular], right[is_regular])
        solution: Floats = plain - self.inverse * np.vecmat(found[:, :rank, 0], self.rows)
        solution[self.weak] = found[:, rank:, 0]
        return solution


def alike(matrices: Floats) -> Iterator[tuple[Indices, Floats, Floats, Indices]]:
    """The members that have equally many weak elements, and their arguments of `Woodbury`.

    So no member's last bits depend on the rest of its batch.
    """
    is_weak = matrices[0].T < WEAK
    counts = is_weak.sum(axis=1)
    for count in set(counts.tolist()):
        some = np.flatnonzero(counts == count)
        own = matrices if len(some) == len(counts) else matrices.take(some, axis=-1)
        weak = np.nonzero(is_weak[some])[1].reshape(len(some), count)
        yield some, np.ascontiguousarray(own[0].T), np.ascontiguousarray(own[1:].transpose(2, 0, 1)), weak


def solve_definite(matrices: Floats, vectors: Floats) -> tuple[Floats, Flags]:
    solution, along = np.empty(vectors.shape), np.empty(vectors.shape[1])
    for some, own, rows, weak in alike(matrices):
        found = Woodbury(own, rows, weak).solve(given := np.ascontiguousarray(vectors.T[some]))
        solution[:, some], along[some] = found.T, np.vecdot(found, given)
    # Only rounding can make such a matrix indefinite.
    definite = np.isfinite(along) & (along >= 0)
    return np.where(definite, solution, 0.0), definite


def within_radius(matrices: Floats, gradients: Floats, radius: Floats) -> Floats:
    """Newton's method on the shift of the diagonal (Nocedal and Wright 2006, algorithm 4.3)."""
    steps = np.empty(gradients.shape)
    for some, own, rows, weak in alike(matrices):
        downhill, shift = np.ascontiguousarray(-gradients.T[some]), np.full(len(some), 1e-12)
        for left in reversed(range(SECULAR_STEPS)):
            step = (system := Woodbury(own + shift[:, None], rows, weak)).solve(downhill)
            excess = np.sqrt(squared := np.vecdot(step, step)) / radius[some]
            if not left or not (long := excess > 1.1).any():
                break
            shift += np.where(long, (excess - 1) * squared / np.vecdot(step, system.solve(step)), 0)
        steps[:, some] = step.T / np.maximum(excess, 1)
    return steps
