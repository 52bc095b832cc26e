"""Limits at which a latent's spread vanishes like a square root, as `sqrt(v)` does at v = 0.

The likelihood is smooth there, but its derivatives through the root are lost to rounding. They are taken
a little way inside instead.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from inference.arrays import Array, Floats
from inference.model.latent.integrand import LatentIntegrand
from inference.model.latent.plan import LatentPlan
from inference.model.model import Model
from inference.model.traced import jax, jnp

# The least variance of a latent value, over the variance with which the data measure it.
LEAST_VARIANCE = 1e-6
# A longer vector is taken to hold no variances, since each element costs four evaluations.
MOST_ELEMENTS = 12


class Edge(NamedTuple):
    element: int
    limit: float
    # A tiny step from the limit, inwards.
    step: float
    # Which spread vanishes: for a plan, the position of that latent parameter.
    latent: int


def root_limits(model: Model, spreads: Callable[[Floats], Any]) -> Iterator[Edge]:
    """The limits at which four times the distance doubles one of the spreads, as a square root does."""
    places = np.arange(len(model.lower))
    for block in model.layout.blocks:
        if block.latent or block.integer or (block.size or 1) > MOST_ELEMENTS:
            continue
        declared = model.compiler.study.parameters[block.name]
        ends = (declared.min if np.isfinite(declared.min) else 0.0, 1), (declared.max, -1)
        for element, (limit, side) in product(places[block.span].tolist(), ends):
            if np.isfinite(limit):
                step = side * (1e-12 * abs(limit) or 1e-90)
                with np.errstate(all="ignore"):
                    near, far = (
                        spreads(np.where(places == element, limit + n * step, model.example)) for n in (1, 4)
                    )
                    found = np.flatnonzero(np.abs(np.divide(far, near) - 2) < 0.01)
                if len(found):
                    yield Edge(element, float(limit), float(step), int(found[0]))


def find_edges(model: Model, plan: LatentPlan) -> Iterator[Edge]:
    def spreads(theta: Floats) -> list[float]:
        lines = {line.name: line.distribution for line in model.evaluated(theta)}
        return [np.max(lines[one.name].typical()[1]) if one.lowest is None else 1.0 for one in plan.latents]

    return root_limits(model, spreads)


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
