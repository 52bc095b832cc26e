"""The latent part of a linear predictor as Z L z, with a constant sparse Z (Bates et al. 2015).

A factor is a set of groups that share one small matrix L of loadings, whose entries depend on theta: a
group's effects are u = L z. The factor with the most values, if no row has two of its groups, is local: its
cross-products are block diagonal. The others are shared. Clusters are sets of groups that no row ties to any
other, as the classes of a school are; they are padded to one size.

Effects are ordered by factor, column, group within the cluster, and cluster.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, combinations, pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from inference.arrays import Floats, Indices
from inference.model.latent.expansion import NotLinear
from inference.model.latent.separation import components

# Beyond these, blocks are not small: the latent values of a group, its columns of Z, and the factors.
MOST_SLOTS, MOST_COLUMNS, MOST_FACTORS = 8, 12, 16
# The entries of Z^T Z that are held for one fit, and the products that add up to them.
MOST_ENTRIES = 40_000_000
# Columns with this squared cosine or more would cost their cross-products over two digits.
PARALLEL = 0.99


class Entries(NamedTuple):
    """A sparse array: row i of the predictor has weight * monomial * z[latent]."""

    row: Indices
    latent: Indices
    monomial: Indices
    weight: Floats


class Factor(NamedTuple):
    columns: int
    slots: int
    # In each cluster.
    groups: int


@dataclass(frozen=True)
class Design:
    # The local factor comes first. It has no weight in any row if no factor can be local.
    factors: tuple[Factor, ...]
    clusters: int
    # Z, (rows, effects).
    matrix: sparse.csr_array
    # (the entries of each factor's L in turn, monomials): each entry is a sum of monomials.
    loadings: Floats
    # For each z, in the order of the effects, its position among the latent values; -1 for padding.
    latents: Indices
    # The most latent values that rows tie together.
    tied: int

    @cached_property
    def transposed(self) -> sparse.csr_array:
        return self.matrix.T.tocsr()

    @property
    def local(self) -> int:
        """The local effects in a cluster."""
        return self.factors[0].columns * self.factors[0].groups

    @property
    def shared(self) -> int:
        return sum(factor.columns * factor.groups for factor in self.factors[1:])

    @property
    def sizes(self) -> tuple[int, int, int]:
        """The entries of Z^T Z: the local blocks, their border with the shared effects, and the corner."""
        each = self.factors[0].columns * self.local, self.local * self.shared, self.shared**2
        return self.clusters * each[0], self.clusters * each[1], self.clusters * each[2]

    @cached_property
    def pairs(self) -> sparse.csc_array:
        """(entries, rows): it turns the rows' weights W into the entries of Z^T W Z.

        They are in the order (column, column, group, cluster), (cluster, local, shared) and (cluster, shared,
        shared).
        """
        matrix, counts = self.matrix, np.diff(self.matrix.indptr).astype(int)
        row = np.repeat(np.arange(len(counts)), counts**2)
        within = np.arange(len(row)) - (np.cumsum(counts**2) - counts**2)[row]
        first, second = (matrix.indptr[row] + part for part in np.divmod(within, counts[row]))
        (a, cluster), b = np.divmod(matrix.indices[first].astype(int), self.clusters), matrix.indices[second]
        local, shared, (blocks, border, corner) = self.local, self.shared, self.sizes
        beside = b // self.clusters - local
        entry = np.select(
            [beside < 0, a < local],
            [
                a // self.factors[0].groups * local * self.clusters + b,
                blocks + (cluster * local + a) * shared + beside,
            ],
            blocks + border + (cluster * shared + a - local) * shared + beside,
        )
        kept = (a < local) | (beside >= 0)
        products = (matrix.data[first] * matrix.data[second])[kept]
        return sparse.csc_array((products, (entry[kept], row[kept])), (blocks + border + corner, len(counts)))

    @cached_property
    def members(self) -> sparse.csr_array:
        """(rows, the groups of each factor in turn): whether the row has an effect of that group."""
        effects = self.by_factor(np.arange(self.matrix.shape[1]))
        return sparse.hstack([sum(abs(self.matrix[:, own]) for own in each) for each in effects], "csr") > 0

    def by_factor(self, effects: Floats) -> list[Floats]:
        """Views (columns, groups, ...) of an array whose first axis is the effects."""
        spans = pairwise(accumulate((f.columns * f.groups * self.clusters for f in self.factors), initial=0))
        return [
            effects[first:last].reshape(f.columns, f.groups * self.clusters, *effects.shape[1:])
            for f, (first, last) in zip(self.factors, spans, strict=True)
        ]

    def matrices(self, entries: Floats) -> list[Floats]:
        """Each factor's L, (columns, slots, ...), from an array that begins with their entries."""
        spans = pairwise(accumulate((f.columns * f.slots for f in self.factors), initial=0))
        return [
            entries[first:last].reshape(f.columns, f.slots, *entries.shape[1:])
            for f, (first, last) in zip(self.factors, spans, strict=True)
        ]


def fingerprints(owners: Indices, items: Indices) -> Floats:
    """For each owner, a number that is the same wherever the set of its items is."""
    pattern = sparse.csr_array((np.ones(len(owners), bool), (owners, items)))
    return np.asarray(pattern @ np.random.default_rng(0).random(pattern.shape[1]))


def ranks(groups: Indices, keys: Floats | None = None) -> Indices:
    """Each element's position within its group, in the order of the keys."""
    order = np.lexsort((groups,) if keys is None else (keys, groups))
    found = np.empty(len(groups), int)
    found[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return found


def numbered(keys: Floats | Indices) -> Indices:
    """Equal keys get one number, in order of appearance."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[inverse]


def design_of(entries: Entries, rows: int, monomials: int) -> Design:
    """A group is the latent values that enter the same rows, and a factor the groups with like monomials."""
    used, own = np.unique(entries.latent, return_inverse=True)
    group, kind = numbered(fingerprints(own, entries.row)), fingerprints(own, entries.monomial)
    group = numbered(np.where(np.bincount(group)[group] > MOST_SLOTS, -1 - np.arange(len(used)), group))
    slot = ranks(group, kind)
    factor = numbered(np.bincount(group, kind * np.sqrt(2 + slot)))
    if factor.max() >= MOST_FACTORS:
        raise NotLinear
    touched = sparse.coo_array((np.ones(len(own), bool), (entries.row, group[own]))).tocsr().tocoo()
    crowded = factor[touched.col[ranks(touched.row.astype(int) * MOST_FACTORS + factor[touched.col]) > 0]]
    counts = np.bincount(factor[group]) * ~np.isin(np.arange(factor.max() + 1), crowded)
    # An unused number stands for a local factor where none can be.
    local = int(counts.argmax()) if counts.any() else len(counts)
    order = [local, *(f for f in range(len(counts)) if f != local)]

    same_row = np.flatnonzero(np.diff(touched.row) == 0)
    cluster = components(len(factor), [np.stack([touched.col[same_row], touched.col[same_row + 1]])])
    tied = int(np.bincount(cluster[group]).max())

    def entries_with(cluster: Indices) -> float:
        most = [np.bincount(cluster[factor == f], minlength=1).max() for f in order]
        return float((cluster.max() + 1) * (1 + sum(most[1:])) * sum(most))

    cluster = min(np.zeros_like(cluster), cluster, key=entries_with)
    clusters = int(cluster.max()) + 1
    level = ranks(cluster * MOST_FACTORS + factor) * clusters + cluster

    factors, columns, loadings, latents = [], [], [], []
    for f in order:
        members, chosen = np.flatnonzero(factor[group] == f), np.flatnonzero(factor[group[own]] == f)
        slots, groups = slot[members].max(initial=0) + 1, level[group[members]].max(initial=0) // clusters + 1
        places = np.full((slots, groups * clusters), -1)
        places[slot[members], level[group[members]]] = used[members]
        part = Entries(
            entries.row[chosen], slot[own[chosen]], entries.monomial[chosen], entries.weight[chosen]
        )
        distinct, sums = columns_of(
            part, level[group[own[chosen]]], (rows, groups * clusters), slots, monomials
        )
        factors.append(Factor(len(distinct), int(slots), int(groups)))
        columns += distinct
        loadings.append(sums)
        latents.append(places.ravel())
    matrix = sparse.hstack(columns, format="csr")
    design = Design(tuple(factors), clusters, matrix, np.vstack(loadings), np.concatenate(latents), tied)
    if max(sum(design.sizes), (np.diff(matrix.indptr).astype(float) ** 2).sum()) > MOST_ENTRIES:
        raise NotLinear
    return design


def columns_of(
    entries: Entries, level: Indices, shape: tuple[int, int], slots: int, monomials: int
) -> tuple[list[sparse.csr_array], Floats]:
    """One factor's distinct columns, each (rows, groups), and its loadings. `entries.latent` holds slots."""
    columns: list[sparse.csr_array] = []
    loadings, keys = np.zeros((MOST_COLUMNS, slots, monomials)), entries.latent * monomials + entries.monomial
    for key in np.unique(keys):
        own = keys == key
        column = sparse.csr_array((entries.weight[own], (entries.row[own], level[own])), shape)
        column.eliminate_zeros()
        place = next((i for i, other in enumerate(columns) if not (other != column).nnz), len(columns))
        if place == MOST_COLUMNS:
            raise NotLinear
        columns[place : place + 1] = [column]
        loadings[place, key // monomials, key % monomials] = 1.0
    columns = columns or [sparse.csr_array(shape)]
    for i, j in combinations(range(len(columns)), 2):
        # Centres a covariate that is far from zero, and leaves Z L as it is.
        a, b = columns[i], columns[j]
        if (overlap := (a * b).sum()) ** 2 > PARALLEL * (length := (a * a).sum()) * (b * b).sum():
            columns[j] = b - overlap / length * a
            loadings[i] += overlap / length * loadings[j]
    return columns, loadings[: len(columns)].reshape(-1, monomials)
