"""The scores of single rows, for errors that do not assume the model's variance (Huber 1967; White 1980)."""

from functools import partial

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.model import likelihood
from inference.model.formulas import DataSet, Formulas
from inference.model.model import Model
from inference.model.simulate import Batch
from inference.model.traced import jax, jnp


def clusters_of(model: Model, column: str | None) -> Indices:
    """Each row's cluster, counted from 0. With no column, each row is its own, or each outermost group."""
    given = np.unique(model.compiler.study.data.labels(column), return_inverse=True)[1] if column else None
    if model.has_latent:
        from inference.model.latent.clusters import independent_rows

        return independent_rows(model, given)
    rows = len(next(values for name, values in model.data.items() if name in model.lines))
    return np.arange(rows) if given is None else given


@partial(jax.jit, static_argnames="count")
def cluster_scores(
    formulas: Formulas, thetas: Array, batch: DataSet, directions: Array, clusters: Array, count: int
) -> Array:
    """(data sets, directions, clusters): the slopes of each cluster's log likelihood, over all lines."""

    def scores(theta: Array, data: DataSet, moves: Array) -> Array:
        def by_cluster(at: Array) -> Array:
            terms = (line.log_kernels() for line in likelihood.lines(jnp, formulas, at, data))
            rows = sum(term.reshape(len(clusters), -1).sum(axis=1) for term in terms)
            return jax.ops.segment_sum(rows, clusters, count)

        return jax.lax.map(lambda move: jax.jvp(by_cluster, (theta,), (move,))[1], moves.T)

    return jax.vmap(scores)(thetas, batch, directions)


def sandwich_factors(
    model: Model, batch: Batch, thetas: Floats, factors: Floats, clusters: Indices
) -> Floats:
    """Roots of H^-1 (S^T S) H^-1, from roots F of H^-1 and the clusters' scores S.

    `thetas` is (data sets, parameters), and the roots are (data sets, parameters, directions).
    """
    if not factors.size:
        return factors
    if model.has_latent:
        from inference.model.latent.clusters import cluster_slopes

        scores = cluster_slopes(model, batch, thetas, factors, clusters)
    else:
        scores = cluster_scores(model.formulas, thetas, batch, factors, clusters, int(clusters.max()) + 1)
    return np.asarray(factors @ np.swapaxes(np.linalg.qr(np.swapaxes(scores, 1, 2), mode="r"), 1, 2))
