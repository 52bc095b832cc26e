"""A mixed model's likelihood in the parts that are independent: the rows that share no latent value."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from inference.arrays import Floats, Indices
from inference.errors import OutputFailed
from inference.model.latent.mixed import Members, Mixed
from inference.model.latent.routes import mixed_of
from inference.model.latent.rows import CompiledRows
from inference.model.model import Model
from inference.model.simulate import Batch

# Of central differences, in standard errors. A change of quadrature rule is then negligible too.
STEP = 0.01
NOT_MIXED = (
    "With latent values, `sandwich` errors need one observed line, and normal effects that enter it through "
    "one linear sum. Use `bootstrap`."
)
CROSSED = "The group effects tie all the rows together, so no clusters are independent. Use `bootstrap`."
SPLIT = "Rows that share a group effect must be in one `cluster`. Name a wider one, or leave it out."


def mixed_for(model: Model) -> Mixed:
    if (mixed := mixed_of(model)) is None or len(model.data) > 1:
        raise OutputFailed(NOT_MIXED)
    return mixed


def independent_rows(model: Model, clusters: Indices | None) -> Indices:
    """Each row's cluster: the narrowest that are independent, or those given, if they are."""
    members = mixed_for(model).predictor.design.members
    count, labels = connected_components(sparse.block_array([[None, members], [members.T, None]]), False)
    own = np.unique(labels[: members.shape[0]], return_inverse=True)[1]
    if not own.any():
        raise OutputFailed(CROSSED)
    if clusters is not None and len(np.unique(own + count * clusters)) > own.max() + 1:
        raise OutputFailed(SPLIT)
    return own if clusters is None else clusters


@np.errstate(all="ignore")
def cluster_slopes(model: Model, batch: Batch, thetas: Floats, factors: Floats, clusters: Indices) -> Floats:
    """As `cluster_scores`: (data sets, directions, clusters)."""
    mixed, (count, size, rank) = mixed_for(model), factors.shape
    design, axes = mixed.predictor.design, np.eye(size)
    owners, entries = np.zeros(design.members.shape[1], int), design.members.tocoo()
    owners[entries.col] = clusters[entries.row]
    moves = STEP * np.nan_to_num(factors)[..., None] * [-1, 1]
    points = np.moveaxis(thetas[..., None, None] + moves, 1, 0).reshape(size, -1)
    points = mixed.off_edges(np.clip(points, model.lower[:size, None], model.upper[:size, None]))
    rows, found = np.arange(count).repeat(2 * rank), np.zeros((clusters.max() + 1, points.shape[1]))
    for first in range(0, len(rows), mixed.width):
        members = Members(points[:, (own := slice(first, first + mixed.width))], batch, rows[own])
        mode = mixed.mode(members, axes, True)
        np.add.at(
            found[:, own], clusters, CompiledRows(mixed, members, axes).values(mixed.latent_part(mode))[1]
        )
        np.add.at(found[:, own], owners, mixed.group_terms(mode))
    return np.asarray(found.T.reshape(count, rank, 2, -1).swapaxes(2, 3) @ [1, -1] / (2 * STEP))
