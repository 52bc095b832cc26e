"""The mixed-model equations for a batch (Henderson 1975), solved by block elimination.

With S = Z^T W Z and the effects' covariance P = L L^T, the effects given the data have the covariance
C = L (I + L^T S L)^-1 L^T, which exists at a variance of zero too. The local blocks are eliminated one by
one, and the shared effects' Schur complement is factored whole.

Vectors are (effects, vectors, members). Dense matrices put members and clusters first, as BLAS wants them.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from inference.arrays import Floats
from inference.model.latent.design import Design

# Up to this size, a loop over entries that works on all matrices at once beats LAPACK's loop over matrices.
SMALL = 8
# With this many entries of the border for each product that adds to Z^T Z, a sparse product beats BLAS.
THIN = 6


def by_cluster(design: Design, vectors: Floats) -> Floats:
    """From (effects, vectors, members) to (members, clusters, effects of a cluster, vectors)."""
    return np.ascontiguousarray(
        vectors.reshape(-1, design.clusters, *vectors.shape[1:]).transpose(3, 1, 0, 2)
    )


def by_effect(vectors: Floats) -> Floats:
    """The inverse of `by_cluster`."""
    return vectors.transpose(2, 1, 3, 0).reshape(-1, vectors.shape[3], len(vectors))


def product(a: Floats, b: Floats) -> Floats:
    """Of small matrices along the first two axes. The other axes broadcast."""
    found: Floats = np.einsum("ij...,jk...->ik...", a, b)
    return found


def blockwise(blocks: Floats, vectors: Floats) -> Floats:
    """Blocks (a, b, groups, members) times vectors (b * groups, vectors, members)."""
    each = vectors.reshape(blocks.shape[1], -1, *vectors.shape[1:])
    found: Floats = np.einsum("ab...,b...->a...", blocks[:, :, :, None], each)
    return found.reshape(-1, *found.shape[2:])


class CrossProducts(NamedTuple):
    """S = Z^T W Z. One member stands for all, where W is the same for all."""

    design: Design
    # (columns, columns, groups, members)
    blocks: Floats
    # (members, clusters, local, shared) and (members, clusters, shared, shared)
    border: Floats
    corner: Floats

    @classmethod
    def of(cls, design: Design, weights: Floats) -> "CrossProducts":
        """`weights` are (rows, members)."""
        blocks, border, corner = np.split(design.pairs @ weights, np.cumsum(design.sizes[:2]))
        columns, count = design.factors[0].columns, weights.shape[1]
        return cls(
            design,
            blocks.reshape(columns, columns, -1, count),
            np.ascontiguousarray(border.T).reshape(count, design.clusters, design.local, design.shared),
            np.ascontiguousarray(corner.T).reshape(count, design.clusters, design.shared, design.shared),
        )

    def times(self, vectors: Floats) -> Floats:
        design = self.design
        local, shared = np.split(vectors, [design.local * design.clusters])
        found = blockwise(self.blocks, local)
        if not design.shared:
            return found
        local, shared = by_cluster(design, local), by_cluster(design, shared)
        below = self.border.mT @ local + self.corner @ shared
        return np.concatenate([found + by_effect(self.border @ shared), by_effect(below)])


class Elimination:
    """Whatever belongs to a member whose matrix is not positive definite is NaN."""

    def __init__(self, products: CrossProducts, loadings: list[Floats]) -> None:
        """`loadings` holds each factor's L, (columns, slots, members)."""
        self.products, self.design = products, products.design
        own = loadings[0][:, :, None]
        blocks = product(own.swapaxes(0, 1), product(products.blocks, own))
        np.einsum("ii...->i...", blocks)[...] += 1
        # The inverse factors of the local blocks of I + L^T S L.
        self.roots = roots = small_inverse_factors(blocks)
        # That of the whole matrix.
        self.log_determinant: Floats = -2 * np.log(np.einsum("ii...->i...", roots)).sum(axis=(0, 1))
        # Given the shared effects, a group's covariance is `local` = root^T root.
        self.root = product(roots, own.swapaxes(0, 1))
        self.local = product(self.root.swapaxes(0, 1), self.root)
        if self.design.shared:
            whitened = self.on_border(self.root, products.border)
            self.reduced = products.corner - whitened.mT @ whitened
            corner = self.loaded(self.loaded(self.reduced, loadings).mT, loadings)
            self.shared_factors = roots = inverse_factors(corner + np.eye(corner.shape[-1]))
            self.log_determinant -= 2 * np.log(np.einsum("...ii->...i", roots)).sum(axis=(1, 2))
            # The shared effects' covariance is `shared` = shared_root^T shared_root.
            self.shared_root = self.loaded(roots, [matrix.swapaxes(0, 1) for matrix in loadings])

    @cached_property
    def shared(self) -> Floats:
        return self.shared_root.mT @ self.shared_root

    def log_determinants(self) -> Floats:
        """(the groups of each factor in turn, members): their parts of `log_determinant`."""
        design, logs = self.design, [np.log(np.einsum("ii...->i...", self.roots)).sum(axis=0)]
        if design.shared:
            diagonal, first = np.log(np.einsum("mcii->icm", self.shared_factors)), 0
            for factor in design.factors[1:]:
                own = diagonal[first : (first := first + factor.slots * factor.groups)]
                logs.append(own.reshape(factor.slots, -1, own.shape[-1]).sum(axis=0))
        return np.asarray(-2 * np.concatenate(logs))

    def on_border(self, blocks: Floats, border: Floats) -> Floats:
        """Local blocks (a, b, groups, members) times a matrix that is shaped like the border."""
        design = self.design
        blocks = blocks.reshape(*blocks.shape[:2], -1, design.clusters, blocks.shape[-1])
        each = border.reshape(*border.shape[:2], *blocks.shape[1:3], -1)
        found: Floats = np.einsum("...abg,...bgs->...ags", blocks.transpose(4, 3, 0, 1, 2).copy(), each)
        return found.reshape(*found.shape[:2], -1, design.shared)

    def loaded(self, matrices: Floats, loadings: list[Floats]) -> Floats:
        """Dense matrices times the shared factors' L, from the right."""
        parts, first = [], 0
        for factor, own in zip(self.design.factors[1:], loadings[1:], strict=True):
            part = matrices[..., first : (first := first + len(own) * factor.groups)]
            each = part.reshape(*part.shape[:3], len(own), factor.groups)
            parts.append(np.einsum("mciag,abm->mcibg", each, own).reshape(*part.shape[:3], -1))
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def solve(self, vectors: Floats) -> Floats:
        """C times the vectors."""
        design, border = self.design, self.products.border
        local, shared = np.split(vectors, [design.local * design.clusters])
        found = blockwise(self.local, local)
        if not design.shared:
            return found
        shared = by_cluster(design, shared) - border.mT @ by_cluster(design, found)
        return self.completed(found, self.shared_root.mT @ (self.shared_root @ shared))

    def squares(self, vectors: Floats) -> Floats:
        """(members, vectors): v^T C v, for columns (effects, vectors) that all members share."""
        design, count = self.design, self.local.shape[-1]
        local, shared = np.split(vectors, [design.local * design.clusters])
        each = local.reshape(*self.local.shape[1:3], -1)
        found = self.local.reshape(-1, count).T @ (each[:, None] * each).reshape(-1, vectors.shape[1])
        if design.shared:
            local, shared = by_cluster(design, local[..., None]), by_cluster(design, shared[..., None])
            rest = self.shared_root @ (shared - self.on_border(self.local, self.products.border).mT @ local)
            found += np.einsum("mcsv,mcsv->mv", rest, rest)
        return np.asarray(found)

    def terms(self, vector: Floats) -> Floats:
        """The size of the local terms of v^T C v, which cancel where a group's columns are nearly alike."""
        each = vector[: self.design.local * self.design.clusters].reshape(self.local.shape[1:])
        found: Floats = np.einsum("aagm,agm->m", self.local, each**2)
        return found

    def completed(self, local: Floats, shared: Floats) -> Floats:
        """Whole vectors, from shared effects by cluster, and the local ones that would go with zeros."""
        drift = blockwise(self.local, by_effect(self.products.border @ shared))
        return np.concatenate([local - drift, by_effect(shared)])

    def spread(self, local: Floats, shared: Floats) -> Floats:
        """Turns standard normals, for each local and each shared z, into vectors whose covariance is C."""
        found = blockwise(self.root.swapaxes(0, 1), local)
        if not self.design.shared:
            return found
        return self.completed(found, self.shared_root.mT @ by_cluster(self.design, shared))

    @cached_property
    def through_shared(self) -> tuple[Floats, Floats]:
        """For the border B and the shared effects' covariance C: B C, and the local blocks of B C B^T."""
        border, factor = self.products.border, self.design.factors[0]
        if len(self.shared) == self.design.clusters == 1 and border.size > THIN * self.design.pairs.nnz:
            across = (sparse.csr_array(border[0, 0]) @ self.shared[0, 0])[None, None]
        else:
            across = border @ self.shared
        left, right = (m.reshape(*m.shape[:2], factor.columns, factor.groups, -1) for m in (across, border))
        blocks = np.einsum("...ags,...bgs->...abg", left, right).transpose(2, 3, 4, 1, 0)
        return across, blocks.reshape(self.local.shape)

    def precisions(self) -> list[Floats]:
        """Each factor's blocks of Z^T V^-1 Z = S - S C S, added over its groups: (columns, columns, members).

        Half of it is the slope of the log determinant's half in that factor's P.
        """
        blocks = self.products.blocks
        kept = -product(blocks, self.local)
        np.einsum("ii...->i...", kept)[...] += 1
        if not self.design.shared:
            return [product(kept, blocks).sum(axis=2)]
        found = [product(kept, blocks - product(self.through_shared[1], kept.swapaxes(0, 1))).sum(axis=2)]
        explained, first = self.reduced @ self.shared_root.mT, 0
        for factor in self.design.factors[1:]:
            own = slice(first, first := first + factor.columns * factor.groups)
            shape = (*explained.shape[:2], factor.columns, factor.groups)
            whole, rows = self.reduced[..., own, own].reshape(shape + shape[2:]), explained[..., own, :]
            rows = rows.reshape(*shape, -1)
            found.append(np.einsum("mcagbg->abm", whole) - np.einsum("mcags,mcbgs->abm", rows, rows))
        return found

    def leverages(self) -> Floats:
        """(rows, members): the diagonal of Z C Z^T, which is the variance of each row's predictor."""
        count = self.local.shape[-1]
        if not self.design.shared:
            return np.asarray(self.design.pairs.T @ self.local.reshape(-1, count))
        across, blocks = self.through_shared
        local = self.local + product(self.local, product(blocks, self.local))
        dense = self.on_border(-2 * self.local, across), self.shared
        entries = np.concatenate([local.reshape(-1, count), *(part.reshape(count, -1).T for part in dense)])
        return np.asarray(self.design.pairs.T @ entries)


def small_inverse_factors(blocks: Floats) -> Floats:
    """The inverse Cholesky factors of (size, size, ...) blocks: Gram-Schmidt, with each as inner product."""
    roots = np.zeros_like(blocks)
    roots[:1, :1] = 1 / np.sqrt(blocks[:1, :1])
    for j in range(1, len(blocks)):
        overlaps = np.einsum("ia...,a...->i...", roots[:j, :j], blocks[j, :j])
        roots[j, j] = 1 / np.sqrt(blocks[j, j] - np.einsum("i...,i...->...", overlaps, overlaps))
        roots[j, :j] = np.einsum("i...,ia...->a...", overlaps, roots[:j, :j]) * -roots[j, j]
    return roots


def inverse_factors(matrices: Floats) -> Floats:
    """The same of (..., size, size) matrices, which may be overwritten."""
    if (size := matrices.shape[-1]) <= SMALL:
        roots = small_inverse_factors(np.moveaxis(matrices, (-2, -1), (0, 1)).copy())
        return np.moveaxis(roots, (0, 1), (-2, -1)).copy()
    from scipy.linalg.lapack import dpotrf, dtrtri

    stack = np.ascontiguousarray(matrices).reshape(-1, size, size)
    for matrix in stack:
        # LAPACK works in place on the transpose, whose upper factor is this one's lower.
        if dpotrf(matrix.T, overwrite_a=True)[1] or dtrtri(matrix.T, overwrite_c=True)[1]:
            matrix[:] = np.nan
    return stack.reshape(matrices.shape)
