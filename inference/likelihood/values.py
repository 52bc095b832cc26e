"""Log likelihoods, and formulas of the data, for batches of data sets. No derivatives are taken."""

from dataclasses import replace

import numpy as np

from inference.arrays import Array, Floats, Indices
from inference.likelihood import fused, kernels
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import TABLE_ROWS, BatchedNLL, same
from inference.model.formulas import Formulas
from inference.model.likelihood import log_kernel
from inference.model.simulate import Batch, rows_of, size_of
from inference.model.traced import constant

# How closely a fused kernel must agree with NumPy, in proportion.
FAITHFUL = 1e-8


def log_kernel_table(likelihood: Likelihood, batch: Batch, thetas: Floats) -> Floats:
    """(thetas, data sets): the log likelihood, less its constants, at each column of thetas."""
    count = size_of(batch)
    if min(count, thetas.shape[1]) >= TABLE_ROWS and likelihood.marginal is None and not likelihood.padding:
        return BatchedNLL(likelihood, batch, np.arange(count)).log_kernel_table(thetas)
    rows = np.tile(np.arange(count), thetas.shape[1])
    return log_kernels_each(likelihood, batch, thetas.repeat(count, axis=1), rows).reshape(-1, count)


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
    if likelihood.marginal is not None:
        return np.zeros(count)
    thetas = np.broadcast_to(thetas, (likelihood.size, count))
    members = np.arange(count)
    return BatchedNLL(likelihood, batch, members).of_lines(kernels.log_constants, thetas, members)


def data_values(likelihood: Likelihood, formulas: Formulas, batch: Batch) -> Floats:
    """(formulas, data sets), for formulas of the data alone."""
    thetas = likelihood.model.example[: likelihood.size, None].repeat(count := size_of(batch), axis=1)
    return BatchedNLL(likelihood, batch, np.arange(count)).each(kernels.values, formulas, thetas)


def is_faithful(likelihood: Likelihood, batch: Batch, theta: Floats) -> bool:
    """Whether the fused kernel agrees with NumPy at theta, in every place of a call."""

    def agrees(formulas: Formulas, thetas: Floats, data: Batch) -> Array:
        cap = constant(kernels.CAPPED_WEIGHT)
        found = np.asarray(fused.derivatives(formulas, thetas, data, cap, likelihood.usual, constant(0)))[0]
        plain = replace(formulas, constants={n: np.asarray(v) for n, v in formulas.constants.items()})
        with np.errstate(all="ignore"):
            wanted = -log_kernel(np, plain, thetas[0], rows_of(data, 0))
            is_close = np.abs(found - wanted) <= FAITHFUL * (1 + abs(wanted))
            return np.full(len(found), is_close.all() or not np.isfinite(wanted))

    if not likelihood.is_fused:
        return True
    sample = replace(likelihood, sampled=1) if likelihood.pieces_of(batch) else likelihood
    return bool(BatchedNLL(sample, batch, same(1)).over_rows(agrees, theta[:, None], same(1)).all())
