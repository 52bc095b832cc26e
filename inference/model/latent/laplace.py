"""Laplace's method (Tierney and Kadane 1986), differentiated through the mode (Kristensen et al. 2016)."""

from functools import partial

import numpy as np

from inference.arrays import Array
from inference.distributions.logs import LOG_ROOT_2PI
from inference.model.latent.curvature import Curvature, expand
from inference.model.latent.integrand import LatentIntegrand
from inference.model.latent.peak import Peak, find_peak
from inference.model.traced import jax, jnp

# A search that could still gain more than this has not found the mode.
REACHED = 1e-4


def peak_of(integrand: LatentIntegrand, theta: Array) -> Peak:
    return find_peak(integrand.plan, partial(integrand.logs, jax.lax.stop_gradient(theta)))


def approximation(integrand: LatentIntegrand, theta: Array, z: Array, curvature: Curvature) -> Array:
    """ln f(z) + (n ln 2 pi - ln det H) / 2, for the joint density f of n coordinates and its curvature H."""
    widths = curvature.log_widths().sum() + curvature.log_shared_width()
    joint = integrand.joint(theta, z)
    return joint.logs.sum() + joint.log_constant + widths + integrand.plan.size * LOG_ROOT_2PI


def log_likelihood(integrand: LatentIntegrand, theta: Array) -> Array:
    peak, logs = peak_of(integrand, theta), partial(integrand.logs, theta)

    # Each step with the curvature held makes one more derivative of the mode exact.
    def step(_: Array, z: Array) -> Array:
        return z + peak.curvature.solve(jax.grad(lambda point: logs(point).sum())(z))

    z = jax.lax.fori_loop(0, 2, step, peak.z + peak.step)
    curvature = expand(integrand.plan, logs, z)[2]
    found = (curvature.definite & (peak.gain < REACHED)).all()
    return jnp.where(found, approximation(integrand, theta, z, curvature), -np.inf)
