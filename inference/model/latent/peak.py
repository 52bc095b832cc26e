"""The mode of each group's integrand, by Newton's method with a step length for each group."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from inference.arrays import Array
from inference.model.latent.curvature import Curvature, expand
from inference.model.latent.plan import LatentPlan
from inference.model.traced import jax, jnp

MOST_STEPS = 80
# A group has converged when a step would gain less than TOLERANCE + ROUNDING * |log density|.
TOLERANCE, ROUNDING = 1e-11, 1e-14
# Where a search starts: the first that is possible or, if there may be several peaks, the highest.
STARTS = np.r_[0.0, np.outer(np.arange(1, 11), [1, -1]).ravel()]


class Peak(NamedTuple):
    """A point z, (coordinates,), with each group's log density there, (groups,)."""

    z: Array
    logs: Array
    curvature: Curvature
    # Newton's next step, and what it would gain in each group.
    step: Array
    gain: Array


def find_peak(plan: LatentPlan, logs: Callable[[Array], Array]) -> Peak:
    """Maximises `logs`, a map from (coordinates,) to (groups,), through which no derivative may pass.

    Each group keeps a step only if it rises, and adapts its own step length. Groups that share values move as
    one.
    """
    least = len(STARTS) if plan.heavy and not plan.by_laplace else 1

    def pooled(values: Array) -> Array:
        """(groups,): each group's own value, or the total where they move as one."""
        return jnp.broadcast_to(values.sum(), values.shape) if plan.shared else values

    def each(values: Array) -> Array:
        """From (groups,) to (coordinates,)."""
        return jnp.concatenate([jnp.tile(values, plan.slots), jnp.broadcast_to(values[0], plan.shared)])

    def at(z: Array) -> Peak:
        values, gradient, curvature = expand(plan, logs, z)
        step = curvature.solve(gradient)
        local, shared = curvature.split(gradient * step / 2)
        return Peak(z, values, curvature, step, pooled(local.sum(axis=0)) + shared.sum())

    def starting(count: Array, best: Peak) -> Array:
        return (count < least) | ((count < len(STARTS)) & (pooled(best.logs) == -np.inf))

    def unfinished(state: tuple[Array, Peak, Array]) -> Array:
        count, best, length = state
        climbing = best.gain * jnp.minimum(length, 1) > TOLERANCE + ROUNDING * jnp.abs(pooled(best.logs))
        return (count < least + MOST_STEPS) & (climbing | starting(count, best)).any()

    def advance(state: tuple[Array, Peak, Array]) -> tuple[Array, Peak, Array]:
        count, best, length = state
        anew = starting(count, best)
        trial = at(jnp.where(each(anew), jnp.asarray(STARTS)[count], best.z + each(length) * best.step))
        rise = pooled(trial.logs) - pooled(best.logs)
        better = ((rise > 0) & jnp.isfinite(trial.gain)) | (count == 0)
        # Down the side of an exponential, Newton's steps are too short, and gain more than predicted.
        longer = jnp.where((rise > 1.2 * best.gain) & (length >= 1), 2 * length, jnp.minimum(4 * length, 1))
        shorter = jnp.where(length > 1, 1.0, length * jnp.where(rise > -1e3 * best.gain, 0.25, 0.03))
        length = jnp.where(anew, 1.0, jnp.where(better, longer, shorter))

        def chosen(new: Array, old: Array) -> Array:
            if new.shape[-1:] == better.shape and not plan.shared:
                return jnp.where(better, new, old)
            return jnp.where(each(better) if new.shape == (plan.size,) else better[0], new, old)

        return count + 1, jax.tree.map(chosen, trial, best), length

    slots, groups, shared = plan.slots, plan.groups, plan.shared
    roots, border = jnp.zeros((slots, slots, groups)), jnp.zeros((shared, slots, groups))
    blank = Curvature(roots, border, jnp.zeros((shared, shared)), jnp.zeros(groups, bool))
    start = Peak(jnp.zeros(plan.size), jnp.zeros(groups), blank, jnp.zeros(plan.size), jnp.zeros(groups))
    peak: Peak = jax.lax.while_loop(unfinished, advance, (0, start, jnp.ones(groups)))[1]
    return peak
