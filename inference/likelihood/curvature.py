"""The curvature of one data set's likelihood at a point."""

from functools import partial

import numpy as np

from inference.arrays import Flags, Floats
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import BatchedNLL, same
from inference.likelihood.restricted import Restriction
from inference.model.linear import mean_coefficients
from inference.model.model import Model
from inference.model.simulate import Batch, batch_of
from inference.numerics.whitening import Root, root_of

# In standard errors. With as many rows as make pieces, the curvature barely changes over such a step.
DIFFERENCE = 1e-3
# A singular value of the design under this, with unit columns, is zero.
ALIASED = 1e-11


def curvature_at(
    likelihood: Likelihood, batch: Batch, theta: Floats, kind: str, basis: Floats | None = None
) -> Floats:
    """Along the columns of the basis, if there is one; they should be about one standard error long."""
    if kind == "hessian" and basis is not None and likelihood.can_score and likelihood.has_many_rows(batch):
        # Differences of the gradient cost less than compiling second derivatives.
        size = len(theta)
        here = BatchedNLL(likelihood, batch, same(1)).objective("scoring")(theta[:, None], same(1))[1]
        objective = BatchedNLL(likelihood, batch, same(size), basis).objective("scoring", on_theta=True)
        curvature = (
            objective(theta[:, None] + DIFFERENCE * basis, np.arange(size))[1] - basis.T @ here
        ) / DIFFERENCE
    else:
        objective = BatchedNLL(likelihood, batch, same(1), basis).objective(kind, on_theta=True)
        curvature = objective(theta[:, None], same(1))[2][..., 0]
    return (curvature + curvature.T) / 2


def root_at(likelihood: Likelihood, batch: Batch, theta: Floats, free: Flags) -> Root:
    return root_of(lambda basis: curvature_at(likelihood, batch, theta, likelihood.usual, basis), free)


def restriction_of(model: Model, theta: Floats) -> Restriction:
    """What turns the model's likelihood into the restricted one. `theta` is any typical value."""
    likelihood, linear = Likelihood(model, may_recentre=False), mean_coefficients(model)
    theta, batch = theta[: likelihood.size], batch_of(model.data)
    curvature = partial(curvature_at, likelihood, batch, theta, likelihood.exact_in_means)
    found = Restriction.of(model, linear, root_of(curvature, linear[: likelihood.size]), ALIASED)
    inside = (model.lower[: len(theta)] < theta) & (theta < model.upper[: len(theta)])
    return found.along_valley(curvature(), inside)
