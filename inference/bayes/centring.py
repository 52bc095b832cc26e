"""The pseudo-observations by which a hierarchy is centred, fitted to warm-up draws."""

from dataclasses import replace
from functools import partial

import numpy as np

from inference.arrays import Array, Floats
from inference.bayes.kernels import compiled
from inference.bayes.target import Target
from inference.bayes.transform import (
    LONGEST_CONDITIONAL,
    STRETCH,
    Centring,
    Transform,
    has_heavy_tails,
    solve_transposed,
    with_block,
)
from inference.distributions.multivariate import MultivariateNormal
from inference.model.formulas import DataSet
from inference.model.layout import Block
from inference.model.traced import jax, jnp

# A long multivariate normal is centred whole, once the data give this share of every element's precision.
VECTOR_CENTRED = 0.7
# A smaller change in the data's share of the precision does not repay another warm-up.
WORTHWHILE = 0.3


@compiled
def effects_at(constants: tuple[Transform, Centring], data: DataSet, point: Array) -> Array:
    """At a (2, elements) point v and the log density's gradient there, five rows for each shifted element.

    They are its effect, that less its location, the likelihood's slope in it, and under another centring its
    coordinate and the prior's share of its precision.
    """
    (space, other), (v, slopes) = constants, point
    theta = space.constrain(jnp, jnp.clip(v, space.least, space.most), data)[0]
    found = jnp.zeros((5, len(v))).at[3].set(v)
    for block in space.shifted:
        distribution, own = space.distribution(jnp, block, theta, data), v[block.span]
        if isinstance(distribution, MultivariateNormal):
            rows = of_vector(
                block, distribution, space.centring, other, theta[block.span], point[:, block.span]
            )
        else:
            location, scale = effect = space.effect(jnp, block, distribution, theta, data)
            residual = partial(space.residual, jnp, block, distribution, effect)
            (z, _), (z_slope, prior_slope) = jax.jvp(residual, (own,), (jnp.ones_like(own),))
            is_heavy = has_heavy_tails(block, distribution)
            shift, spread = other.conditional(jnp, block, location, scale, is_heavy)
            u = STRETCH * jnp.arcsinh((z - shift) / spread / STRETCH) if is_heavy else (z - shift) / spread
            pull = (slopes[block.span] - prior_slope) / (scale * z_slope)
            rows = [location + scale * z, scale * z, pull, u, spread**2]
        found = with_block(jnp, found, block, jnp.stack(rows))
    return found


def of_vector(
    block: Block, normal: MultivariateNormal, present: Centring, other: Centring, value: Array, point: Array
) -> list[Array]:
    """The rows of `effects_at` for a multivariate normal. A long one has its own slope as the third."""
    own, slopes = point
    if len(own) > LONGEST_CONDITIONAL:
        is_centred = other.root_precision[block.span] > 0
        return [value, value - normal.mu, slopes, jnp.where(is_centred, value, own), 1.0 - is_centred]
    factor, shift = present.of_vector(jnp, block, normal)
    z = solve_transposed(jnp, factor, own + shift)
    pull = solve_transposed(jnp, normal.factor, factor @ slopes + z)
    factor, shift = other.of_vector(jnp, block, normal)
    return [value, value - normal.mu, pull, z @ factor - shift, jnp.diagonal(factor) ** -2]


def width(values: Floats) -> Floats:
    """Of the central 80% of each column, which a heavy tail does not sway."""
    return np.asarray(np.diff(np.quantile(values, [0.1, 0.9], axis=0), axis=0)[0])


@np.errstate(all="ignore")
def recentred(target: Target, points: Floats) -> tuple[Target, Floats] | None:
    """The target in better coordinates, and the (points, coordinates) in them; None if these will do.

    A normal likelihood's slope in an effect is a straight line, so its precision is the ratio of the widths
    of the slopes and of the effects.
    """
    space, old = target.space, target.space.centring
    if not space.shifted:
        return None
    pairs = np.zeros((len(points), 2, len(old.floor)))
    pairs[:, 0], pairs[:, 1, target.columns] = target.filled(points), target.density(points)[1]

    def under(centring: Centring) -> Floats:
        return target.over(effects_at, (target.placed[0].space, centring), pairs, target.cost).swapaxes(0, 1)

    effects, distances, pulls, _, before = under(old)
    root = np.sqrt(width(pulls) / width(effects))
    observed = np.median(pulls / root + root * effects, axis=0)
    floor = np.quantile(np.abs(distances), 0.01, axis=0)
    new = Centring(*(np.where(np.isfinite(root + observed), part, 0.0) for part in (root, observed, floor)))
    for block in (block for block in space.shifted if (block.size or 1) > LONGEST_CONDITIONAL):
        if isinstance(
            space.distribution(np, block, target.model.example, target.model.data), MultivariateNormal
        ):
            is_determined = np.mean(pulls[:, block.span] ** 2, axis=0).min() > 1 / (1 - VECTOR_CENTRED)
            new.root_precision[block.span] = old.root_precision[block.offset] or is_determined
    *_, moved, after = under(new)
    is_shifted = target.model.layout.mask([block.name for block in space.shifted])
    change = np.quantile(np.abs(after - before)[:, is_shifted], 0.9, axis=0)
    is_first = not old.root_precision.any() and change.max() > WORTHWHILE / 3
    if not (is_first or np.quantile(change, 0.9) > WORTHWHILE) or not np.isfinite(moved).all():
        return None
    parts = target.parts._replace(space=replace(space, centring=new))
    return replace(target, parts=parts), moved[:, target.columns]
