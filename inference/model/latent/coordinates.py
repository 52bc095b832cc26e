"""Each latent value as a function of a coordinate z, which is unbounded and spreads about 0 by about 1.

Where a distribution has a scale, z is standardised, so that the scale may be 0.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, special
from inference.distributions.base import Distribution
from inference.distributions.bounded import Beta, Uniform
from inference.distributions.counts import Binomial
from inference.distributions.incomplete import normal_tails
from inference.distributions.logs import LOG_2, LOG_ROOT_2PI, poisson_kernel, poisson_peak
from inference.distributions.multivariate import Categorical, MultivariateNormal
from inference.distributions.positive import Gamma, HalfCauchy, HalfNormal, LogNormal
from inference.distributions.real import Laplace, LocationScale, Normal
from inference.distributions.truncated import Truncated
from inference.model.traced import jax, jnp

# Keeps a positive value, and the inverse of its square, within floating point.
LARGEST_LOG = 230.0
# In scales from the centre: a limit that is out of reach, and a window whose density has lost its digits.
OUT_OF_REACH, TOO_REMOTE = 1e12, 1e4
# Relative to its centre, a width that floating point still resolves.
NARROWEST = 1e-10


class SupportEnds(NamedTuple):
    """Whether the support has a lowest and a highest value."""

    low: bool
    high: bool


def log_normal(z: Array) -> Array:
    return -0.5 * z * z - LOG_ROOT_2PI


def provided(allowed: Array, log_density: Array) -> Array:
    return jnp.where(allowed, log_density, -np.inf)


def bounded_exp(x: Array) -> Array:
    return jnp.exp(jnp.clip(x, -LARGEST_LOG, LARGEST_LOG))


def latent_values(d: Distribution, z: Array, ends: SupportEnds) -> tuple[Array, Array]:
    """The values at z, and the log density of each z."""
    match d:
        case LocationScale():
            t, log_density = standard(replace(d, mu=0.0, scale=1.0), z)
            return d.mu + d.scale * t, provided(d.scale >= 0, log_density)
        case LogNormal():
            return bounded_exp(d.mu + d.sigma * z), provided(d.sigma >= 0, log_normal(z))
        case MultivariateNormal():
            return d.mu + d.factor @ z, provided(d.allowed(), log_normal(z).sum())
        case Uniform():
            share = special(jnp).ndtr(z)
            return d.low + (d.high - d.low) * share, provided(d.high >= d.low, log_normal(z))
        case HalfNormal():
            t, log_density = by_support(replace(d, sigma=1.0), z, ends)
            return d.sigma * t, provided(d.sigma >= 0, log_density)
        case HalfCauchy():
            t, log_density = by_support(replace(d, scale=1.0), z, ends)
            return d.scale * t, provided(d.scale >= 0, log_density)
        case Gamma():
            s = z / jnp.sqrt(d.k)
            fall = fall_from_peak(z, s, d.k * (jnp.expm1(s) - s), 1.0, 1.0)
            log_peak = poisson_peak(jnp, d.k) + jnp.log(d.k) / 2
            return d.k / d.rate * bounded_exp(s), provided(d.allowed(), log_peak - fall)
        case Beta():
            return by_logit(d, z)
        case Truncated(inner=LocationScale() as inner):
            return in_window(inner, d.low, d.high, z, ends)
    return by_support(d, z, ends)


def fall_from_peak(z: Array, s: Array, direct: Array, skew: Array, kurtosis: Array) -> Array:
    """How far a log density is below its peak at s, which is z standard deviations from it.

    Near the peak the `direct` form cancels, so its Taylor series to the fourth order is used.
    """
    return jnp.where(jnp.abs(s) < 1e-3, z * z / 2 * (1 + s * (skew / 3 + s * kurtosis / 12)), direct)


def by_logit(d: Beta, z: Array) -> tuple[Array, Array]:
    """A beta value whose logit is linear in z, scaled by the curvature at its mode."""
    a, b, n = d.a, d.b, d.a + d.b
    information = a * b / n
    s = z / jnp.sqrt(information)
    p, q = special(jnp).expit(jnp.log(a / b) + s), special(jnp).expit(jnp.log(b / a) - s)
    direct = -poisson_kernel(jnp, a, n * p) - poisson_kernel(jnp, b, n * q)
    fall = fall_from_peak(z, s, direct, (b - a) / n, 1 - 6 * information / n)
    log_peak = poisson_peak(jnp, a) + poisson_peak(jnp, b) - poisson_peak(jnp, n) + jnp.log(information) / 2
    return p, provided(d.allowed(), log_peak - fall)


def standard(d: LocationScale, z: Array) -> tuple[Array, Array]:
    """The value and log density at z, for location 0 and scale 1."""
    if isinstance(d, Normal):
        return z, log_normal(z)
    if isinstance(d, Laplace):
        # Matching the quantiles of a normal smooths the cusp.
        side = jnp.where(z < 0, -1.0, 1.0)
        return -side * (LOG_2 + normal_tails(jnp, side * z)[1]), log_normal(z)
    # A power-law tail falls exponentially in z.
    return jnp.sinh(z), d.log_density(jnp.sinh(z)) + jnp.log(jnp.cosh(z))


def in_window(d: LocationScale, low: Array, high: Array, z: Array, ends: SupportEnds) -> tuple[Array, Array]:
    """A truncated value: standardised, it follows z, and a softplus bends it away from each limit."""

    def standardised(limit: Array, side: float) -> Array:
        near = jnp.abs(limit - d.mu) < OUT_OF_REACH * d.scale
        far = OUT_OF_REACH * jnp.where(limit == d.mu, side, jnp.sign(limit - d.mu))
        return jnp.where(near, jnp.where(near, limit - d.mu, 0.0) / jnp.where(near, d.scale, 1.0), far)

    a = standardised(low, -1.0) if ends.low else jnp.asarray(-np.inf)
    b = standardised(high, 1.0) if ends.high else jnp.asarray(np.inf)
    s = z + jnp.where(a > 0, a, jnp.where(b < 0, b, 0.0))
    raised = jax.nn.softplus(a - s) if ends.low else 0.0
    lowered = jax.nn.softplus(s - b) if ends.high else 0.0
    log_slope = (jnp.log(-jnp.expm1(a - b)) if all(ends) else 0.0) - raised - lowered
    t, unit = s + raised - lowered, replace(d, mu=0.0, scale=1.0)
    log_density = unit.log_density(t) - Truncated(jnp, unit, a, b).log_share() + log_slope
    value = d.mu + d.scale * t
    value = jnp.where(value < low, low, jnp.where(value > high, high, value))
    return value, provided((d.scale >= 0) & (a < b) & (a < TOO_REMOTE) & (b > -TOO_REMOTE), log_density)


def by_support(d: Distribution, z: Array, ends: SupportEnds) -> tuple[Array, Array]:
    """The log of the distance from one limit, or the logit between two, about a typical value."""
    (low, high), (centre, width) = d.support(), d.typical()
    if not any(ends):
        value, log_slope = centre + width * z, jnp.log(width)
    elif all(ends):
        step = width / jnp.hypot(width, (centre - low) * (high - centre) / (high - low))
        s = jnp.log((centre - low) / (high - centre)) + step * z
        value = low + (high - low) * special(jnp).expit(s)
        log_slope = jnp.log(step * (high - low)) - jax.nn.softplus(s) - jax.nn.softplus(-s)
    else:
        end = low if ends.low else high
        step = width / jnp.hypot(width, centre - end)
        value = end + (centre - end) * jnp.exp(step * z)
        log_slope = jnp.log(step * jnp.abs(centre - end)) + step * z
    return value, provided(width > NARROWEST * jnp.abs(centre), d.log_density(value) + log_slope)


def integer_probability(d: Distribution, k: Array) -> tuple[Array, Array]:
    """The probability of k, as a log and a factor. The factor is 1, or a 0 that has a slope, as at p = 0."""
    if isinstance(d, Binomial) and not d.logit:
        factor = d.n * jnp.where((d.p == 0) & (k == 1), d.p, jnp.where(k == d.n - 1, 1 - d.p, 1.0))
        vanishes = ((d.p == 0) & (k == 1) & (d.n >= 1)) | ((d.p == 1) & (k == d.n - 1) & (k >= 0))
    elif isinstance(d, Categorical):
        factor = jnp.where(d.categories == k[..., None], d.p, 0.0).sum(axis=-1)
        vanishes = (factor == 0) & (k < len(d.categories)) & d.allowed()
    else:
        return d.log_density(k), jnp.ones_like(k)
    return jnp.where(vanishes, 0.0, d.log_density(k)), jnp.where(vanishes, factor, 1.0)
