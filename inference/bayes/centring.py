"""The pseudo-observations by which a hierarchy is centred, fitted to warm-up draws."""

from dataclasses import replace
from functools import partial

import numpy as np

from inference.arrays import Array, Floats
from inference.bayes.kernels import compiled
from inference.bayes.target import Target
from inference.bayes.transform import STRETCH, Centring, Transform, has_heavy_tails, with_block
from inference.distributions.multivariate import MultivariateNormal
from inference.model.formulas import DataSet
from inference.model.traced import jax, jnp

# A multivariate normal is centred whole, once the data give this share of every element's precision.
VECTOR_CENTRED = 0.7
# A smaller change in the data's share of the precision does not repay another warm-up.
WORTHWHILE = 0.3
# Draws to fit to, and the numbers in them, at most.
MOST_POINTS, MOST_NUMBERS = 1200, 1_000_000


@compiled
def standardised(space: Transform, data: DataSet, v: Array) -> Array:
    """(6, elements): theta; each effect's location, scale and residual z; and d/dv of z and of its prior."""
    theta = space.constrain(jnp, jnp.clip(v, space.least, space.most), data)[0]
    found = jnp.stack([jnp.full_like(v, plain) for plain in (0.0, 1.0, 0.0, 1.0, 0.0)])
    for block in space.shifted:
        distribution, own = space.distribution(jnp, block, theta, data), v[block.span]
        if not isinstance(distribution, MultivariateNormal):
            effect = space.effect(jnp, block, distribution, theta, data)
            residual = partial(space.residual, jnp, block, distribution, effect)
            (z, _), slopes = jax.jvp(residual, (own,), (jnp.ones_like(own),))
            found = with_block(jnp, found, block, jnp.stack(jnp.broadcast_arrays(*effect, z, *slopes)))
    return jnp.vstack([theta, found])


def width(values: Floats) -> Floats:
    """Of the central 80% of each column, which a heavy tail does not sway."""
    return np.asarray(np.diff(np.quantile(values, [0.1, 0.9], axis=0), axis=0)[0])


@np.errstate(all="ignore")
def recentred(target: Target, seen: Floats, x: Floats) -> tuple[Target, Floats] | None:
    """The target in better coordinates, and some of `seen` and then x in them; None if these will do.

    A normal likelihood's slope in an effect is a straight line, so its precision is the ratio of the widths
    of the slopes and of the effects. Both inputs are (points, coordinates).
    """
    space, old = target.space, target.space.centring
    if not space.shifted:
        return None
    points = np.vstack([seen[-min(MOST_POINTS, MOST_NUMBERS // target.size + 50) :], x])
    v = target.filled(points)
    parts = target.over(standardised, target.placed[0].space, v, target.cost)
    thetas, location, scale, z, z_slope, prior_slope = parts.swapaxes(0, 1)
    slopes = np.zeros(v.shape)
    slopes[:, target.columns] = target.density(points)[1]
    effects, pulls = location + scale * z, (slopes - prior_slope) / (scale * z_slope)
    root = np.sqrt(width(pulls) / width(effects))
    observed = np.median(pulls / root + root * effects, axis=0)
    is_known = np.isfinite(root + observed)
    floor = np.quantile(np.abs(scale * z), 0.01, axis=0)
    new = Centring(*(np.where(is_known, part, 0.0) for part in (root, observed, floor)))
    moved, changes = v.copy(), []
    for block in space.shifted:
        span, distribution = block.span, space.distribution(np, block, thetas[0], target.model.data)
        if isinstance(distribution, MultivariateNormal):
            is_centred = old.root_precision[block.offset] > 0
            becomes = not is_centred and np.mean(slopes[:, span] ** 2, axis=0).min() > 1 / (
                1 - VECTOR_CENTRED
            )
            new.root_precision[span] = is_centred or becomes
            moved[:, span] = thetas[:, span] if becomes else v[:, span]
            changes.append(np.full(block.size or 1, float(becomes)))
            continue
        is_heavy = has_heavy_tails(block, distribution)
        (_, before), (shift, spread) = (
            each.conditional(np, block, location[:, span], scale[:, span], is_heavy) for each in (old, new)
        )
        u = (z[:, span] - shift) / spread
        moved[:, span] = STRETCH * np.arcsinh(u / STRETCH) if is_heavy else u
        changes.append(np.quantile(np.abs(before**2 - spread**2), 0.9, axis=0))
    change = np.concatenate(changes)
    is_first = not old.root_precision.any() and change.max() > WORTHWHILE / 3
    if not (is_first or np.quantile(change, 0.9) > WORTHWHILE) or not np.isfinite(moved).all():
        return None
    return replace(target, parts=target.parts._replace(space=replace(space, centring=new))), moved[
        :, target.columns
    ]
