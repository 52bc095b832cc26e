"""Latent values as estimates: conditional modes, with the errors of predictions (Kass and Steffey 1989)."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from inference.arrays import Floats
from inference.fit.global_fit import FitResult
from inference.fit.uncertainty import Uncertainty, values_and_slopes
from inference.model.model import Quantity

# In conditional standard errors.
STEP = 1e-4


def estimates_of(
    best: FitResult, uncertainty: Uncertainty, quantities: Sequence[Quantity]
) -> tuple[Floats, Floats, Floats]:
    """The values at each maximum, their slopes in theta at the highest, and their scatter given theta.

    The last is NaN for a quantity that rests on no latent value.
    """
    likelihood, thetas = best.fitter.likelihood, best.modes.theta
    model, count = likelihood.model, len(quantities)
    is_latent, scatter = [model.is_latent(q) for q in quantities], np.full(count, np.nan)
    plain = [quantity for quantity, is_so in zip(quantities, is_latent, strict=True) if not is_so]
    found, every = values_and_slopes(likelihood, best.batch, plain, thetas)
    if len(plain) == count:
        return found, every[..., 0], scatter
    values, slopes = np.empty((count, thetas.shape[1])), np.zeros((count, len(thetas)))
    latent = np.array(is_latent)
    values[~latent], slopes[~latent] = found, every[..., 0]
    from inference.model.latent import conditional_variances, modes

    formulas = model.values_of(list(compress(quantities, latent)))

    def at(theta: Floats) -> Floats:
        return np.asarray(formulas.vector(np, modes(model, theta), model.data))

    values[latent] = np.transpose([at(theta) for theta in thetas.T])
    scatter[latent] = np.sqrt(conditional_variances(model, best.theta, formulas))
    above, below = best.space.upper[:, 0] - best.theta, best.theta - best.space.lower[:, 0]
    steps = STEP * np.where(above > below, 1, -1) * np.minimum(uncertainty.unit, np.maximum(above, below))
    for i in np.flatnonzero(uncertainty.factor.any(axis=1)):
        slopes[latent, i] = (
            at(best.theta + steps * (np.arange(len(steps)) == i)) - values[latent, 0]
        ) / steps[i]
    return values, slopes, scatter
