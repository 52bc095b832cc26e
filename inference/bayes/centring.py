"""Partial non-centring of a hierarchy (Gorinova, Moore and Hoffman 2020), chosen from warm-up draws."""

from dataclasses import replace

import numpy as np

from inference.arrays import Array, Floats
from inference.bayes.kernels import PosteriorTerms, compiled
from inference.bayes.target import Target
from inference.bayes.transform import Transform, standard_form, with_block
from inference.distributions.multivariate import MultivariateNormal
from inference.model.formulas import DataSet
from inference.model.traced import jnp

# The data's share of the precision is a noisy estimate, so beyond these it is rounded to 0 and 1.
UNCENTRED, CENTRED = 0.25, 0.9
# A multivariate normal is centred whole or not at all.
VECTOR_CENTRED = 0.7
# A smaller change of centring does not repay another warm-up.
WORTHWHILE = 0.3


@compiled
def locations_and_scales(space: Transform, data: DataSet, theta: Array) -> Array:
    """The location and the log scale of each standardised element."""
    mus = log_scales = jnp.zeros_like(theta)
    for block in space.shifted:
        distribution, zeros = space.distribution(jnp, block, theta, data), np.zeros(block.size or 1)
        if not isinstance(distribution, MultivariateNormal):
            mu, scale, _ = standard_form(distribution)
            mus = with_block(jnp, mus, block, mu + zeros)
            log_scales = with_block(jnp, log_scales, block, jnp.log(scale) + zeros)
    return jnp.stack([mus, log_scales])


def recentred(target: Target, seen: Floats, x: Floats) -> tuple[Target, Floats] | None:
    """The target in better coordinates, and `seen` and then x in them; None if the present ones will do.

    Each member is centred by the share of its precision that comes from the data, estimated from squared
    gradients. Both inputs are (points, coordinates).
    """
    space = target.space
    if not space.shifted:
        return None
    points = np.vstack([seen, x])
    v, thetas = target.filled(points), target.thetas(points)
    mu, log_scale = target.over(locations_and_scales, space, thetas).swapaxes(0, 1)
    log_spread = space.log_unit + space.centring * (log_scale - space.log_unit)
    z = (v - space.centring * mu) * np.exp(-log_spread)
    slopes = np.zeros(v.shape)
    slopes[:, target.columns] = target.density(points)[1]
    # The data's share is judged where the scale is small, since that is where a funnel narrows.
    log_unit = np.median(log_scale, axis=0)
    narrow = log_scale <= log_unit
    precision = ((slopes * np.exp(log_spread)) ** 2 * narrow).sum(axis=0) / narrow.sum(axis=0)
    shares = np.nan_to_num(1 - 1 / np.maximum(precision, 1))
    centring, whole = np.zeros(len(shares)), np.zeros(len(shares), bool)
    for block in space.shifted:
        share = shares[block.span]
        if isinstance(space.distribution(np, block, thetas[0], target.model.data), MultivariateNormal):
            centring[block.span] = space.centring[block.offset] or share.min() > VECTOR_CENTRED
            whole[block.span] = True
        else:
            centring[block.span] = np.where(share < UNCENTRED, 0.0, np.where(share > CENTRED, 1.0, share))
    change = np.abs(centring - space.centring)[target.model.layout.mask([b.name for b in space.shifted])]
    if np.quantile(change, 0.9) < WORTHWHILE and change.max() < 2 * WORTHWHILE:
        return None
    moved = centring * mu + z * np.exp(log_unit + centring * (log_scale - log_unit))
    moved = np.where(whole, np.where(centring > 0, thetas, v), moved)
    space = replace(space, centring=centring, log_unit=log_unit)
    return replace(target, parts=PosteriorTerms(space, *target.parts[1:])), moved[:, target.columns]
