"""Limits at which a latent's spread vanishes like a square root, as `sqrt(v)` does at v = 0.

The likelihood is smooth there, but its derivatives through the root are lost to rounding. They are taken
a little way inside instead.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from inference.arrays import Array
from inference.model.latent.integrand import LatentIntegrand
from inference.model.latent.plan import LatentPlan
from inference.model.model import Model
from inference.model.traced import jax, jnp

# The least variance of a latent value, over the variance with which the data measure it.
LEAST_VARIANCE = 1e-6


class Edge(NamedTuple):
    element: int
    limit: float
    # A tiny step from the limit, inwards.
    step: float
    # The position, in the plan, of the latent parameter whose spread vanishes.
    latent: int


def find_edges(model: Model, plan: LatentPlan) -> Iterator[Edge]:
    """The limits at which four times the distance doubles a latent's spread, as a square root does."""

    def spreads(element: int, value: float) -> list[float]:
        theta = np.where(np.arange(len(model.lower)) == element, value, model.example)
        lines = {line.name: line.distribution for line in model.evaluated(theta)}
        return [np.max(lines[entry.name].typical()[1]) for entry in plan.latents]

    for block in model.layout.blocks:
        if block.latent or block.size or block.integer:
            continue
        declared = model.compiler.study.parameters[block.name]
        for limit, side in ((declared.min if np.isfinite(declared.min) else 0.0, 1), (declared.max, -1)):
            if np.isfinite(limit):
                step = side * (1e-12 * abs(limit) or 1e-90)
                with np.errstate(all="ignore"):
                    near, far = (spreads(block.offset, limit + steps * step) for steps in (1, 4))
                    ratios = np.divide(far, near)
                for found in np.flatnonzero(np.abs(ratios - 2) < 0.01):
                    if plan.latents[found].lowest is None:
                        yield Edge(block.offset, float(limit), float(step), int(found))
                        break


def off_edges(integrand: LatentIntegrand, edges: tuple[Edge, ...], theta: Array) -> Array:
    """Theta, moved inwards from each edge until the latent has LEAST_VARIANCE. Derivatives pass unchanged."""
    plan = integrand.plan
    for edge in edges:
        here, latent = jax.lax.stop_gradient(theta), plan.latents[edge.latent]
        probe = here.at[edge.element].set(edge.limit + edge.step)
        along = jnp.zeros(plan.size).at[integrand.places(latent)].set(1.0)

        def log_data(z: Array, probe: Array = probe, along: Array = along) -> Array:
            return integrand.joint(probe, z * along, jnp.zeros((len(plan.ranges), plan.groups))).log_data

        # At the probe, the data's curvature in the coordinate is the ratio of the two variances.
        slope, bend = jax.jvp(lambda z: jax.jvp(log_data, (z,), (1.0,))[1], (0.0,), (1.0,))
        size = np.prod(latent.shape)
        steps = LEAST_VARIANCE * size / (jnp.abs(bend) + slope**2 / size)
        steps = jnp.minimum(steps, 1e-3 * abs(edge.limit / edge.step)) if edge.limit else steps
        taken = (here[edge.element] - edge.limit) / edge.step
        near = (taken >= 0) & (taken < steps) & jnp.isfinite(steps)
        theta = theta.at[edge.element].add(jnp.where(near, (steps - taken) * edge.step, 0.0))
    return theta
