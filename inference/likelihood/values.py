"""Log likelihoods, and formulas of the data, for batches of data sets. No derivatives are taken."""

from dataclasses import replace

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.likelihood import kernels
from inference.likelihood.evaluators import Fused
from inference.likelihood.guard import Reference
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import TABLE_ROWS, BatchedNLL, same
from inference.model.formulas import Formulas
from inference.model.simulate import Batch, rows_of, size_of


def log_kernel_table(likelihood: Likelihood, batch: Batch, thetas: Floats) -> Floats:
    """(thetas, data sets): the log likelihood, less its constants, at each column of thetas."""
    count = size_of(batch)
    if likelihood.mixed and min(count, thetas.shape[1]) >= TABLE_ROWS:
        table = -np.asarray(likelihood.mixed.table(thetas, batch))
        columns, rows = np.nonzero(np.isnan(table))
        table[columns, rows] = log_kernels_each(likelihood, batch, thetas[:, columns], rows)
        return table
    if min(count, thetas.shape[1]) >= TABLE_ROWS and not likelihood.model.has_latent:
        return BatchedNLL(likelihood, batch, np.arange(count)).log_kernel_table(thetas)
    rows = np.tile(np.arange(count), thetas.shape[1])
    return log_kernels_each(likelihood, batch, thetas.repeat(count, axis=1), rows).reshape(-1, count)


def table_cost(likelihood: Likelihood, batch: Batch, thetas: Floats) -> float:
    """The operations for one entry of such a table. A mixed model's own may leave some to the plain way."""
    plain, mixed = likelihood.work(batch) / max(likelihood.size, 1) + 20, likelihood.mixed
    if not mixed or not mixed.table_operations:
        return plain
    return float(
        mixed.table_operations + plain * np.isnan(mixed.table(thetas[:, -TABLE_ROWS:], batch)).mean()
    )


def log_kernels_each(
    likelihood: Likelihood, batch: Batch, thetas: Floats, rows: Indices | None = None
) -> Floats:
    """(data sets): each at a column of thetas of its own."""
    return BatchedNLL(likelihood, batch, np.arange(size_of(batch)) if rows is None else rows).log_kernels(
        thetas
    )


def log_constants(likelihood: Likelihood, batch: Batch, thetas: Floats) -> Floats:
    """(data sets): what each one's kernel lacks of its log likelihood, so that models can be compared."""
    count = size_of(batch)
    if likelihood.model.has_latent:
        return np.zeros(count)
    thetas = np.broadcast_to(thetas, (likelihood.size, count))
    members = np.arange(count)
    return BatchedNLL(likelihood, batch, members).over_rows(kernels.log_constants, thetas, members)


def data_values(likelihood: Likelihood, formulas: Formulas, batch: Batch) -> Floats:
    """(formulas, data sets), for formulas of the data alone."""
    thetas = likelihood.model.example[: likelihood.size, None].repeat(count := size_of(batch), axis=1)
    return BatchedNLL(likelihood, batch, np.arange(count)).each(kernels.values, formulas, thetas)


@np.errstate(all="ignore")
def is_faithful(likelihood: Likelihood, batch: Batch, theta: Floats) -> bool:
    """Whether a fused or pooled kernel agrees with NumPy at theta; a fused one in every place of a call.

    For a mixed model: whether its likelihood keeps its digits there.
    """

    def agrees(formulas: Formulas, thetas: Floats, data: Batch) -> Array:
        found = np.asarray(fused.kernel(formulas, thetas, data, *kernels.kind_and_cap(likelihood.usual)))[0]
        return np.full(len(found), Reference.of(formulas, rows_of(data, 0)).confirms(found, theta))

    if share := likelihood.share(batch):
        found = share.evaluate(same(1), likelihood.usual, theta[:, None])[0]
        return Reference.of(likelihood.model.formulas, rows_of(batch, 0)).confirms(found, theta)
    if likelihood.mixed:
        from inference.model.latent import accurate_mixed

        return accurate_mixed(replace(likelihood.model, data=rows_of(batch, 0)), theta) is not None
    if not likelihood.is_fused:
        return True
    sample = replace(likelihood, sampled=1) if likelihood.pieces_of(batch) else likelihood
    fused = Fused(BatchedNLL(sample, batch, same(1)), likelihood.usual)
    return bool(fused.calls.over_rows(agrees, theta[:, None], same(1)).all())
