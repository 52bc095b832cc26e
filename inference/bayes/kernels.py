"""The compiled part of a posterior: its log density and gradient at a batch of points."""

from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from inference.arrays import Array, Namespace, detached
from inference.bayes.linear import ReducedRegression
from inference.bayes.transform import Transform
from inference.distributions.logs import LOG_ROOT_2PI
from inference.distributions.multivariate import MultivariateNormal, inverse_factor
from inference.likelihood.fused import Separate
from inference.model.formulas import DataSet, Formulas
from inference.model.likelihood import Line, lines, log_kernel
from inference.model.priors import Prior
from inference.model.traced import Joined, jax, jnp, quick_to_compile
from inference.numerics import vectorised
from inference.numerics.jets import jets_of, rewritten


class PosteriorTerms(NamedTuple):
    """All that a compiled call reads, but for the data. Without lines, the target is the prior."""

    space: Transform
    prior: Prior
    lines: Formulas | None
    # Stand-ins for some lines, which hold for one data set only.
    reduced_regressions: Mapping[str, ReducedRegression] = {}
    # The place of an observation that does not count, among those of all the lines.
    left_out: Array | None = None


class Linearisation(NamedTuple):
    """The log likelihood's kernel at one theta, and its gradient there."""

    value: Array
    slopes: Array


def lines_of(xp: Namespace, parts: PosteriorTerms, theta: Array, data: DataSet) -> list[Line]:
    return lines(xp, parts.lines, theta, data) if parts.lines else []


def kernel_of(parts: PosteriorTerms, line: Line, theta: Array) -> Array:
    reduced = parts.reduced_regressions.get(line.name)
    return line.log_kernel() if reduced is None else reduced.log_kernel(line.distribution.xp, line, theta)


def is_one_vector(line: Line) -> bool:
    return isinstance(line.distribution, MultivariateNormal) and line.x.ndim == 1


def conditional_log_densities(line: Line) -> Array:
    """Each observation's log density; for one correlated vector, given the others (Burkner et al. 2021).

    An event of an `extended` line has its log intensity, without the term for the expected number.
    """
    distribution, xp = line.distribution, line.distribution.xp
    if not is_one_vector(line):
        return xp.ravel(line.log_densities())
    assert isinstance(distribution, MultivariateNormal)
    inverse = inverse_factor(xp, distribution.factor)
    precision, pull = xp.sum(inverse**2, axis=0), inverse.T @ (inverse @ (line.x - distribution.mu))
    return xp.log(precision) / 2 - pull**2 / precision / 2 - LOG_ROOT_2PI


def log_likelihood_without(xp: Namespace, observed: list[Line], place: Array) -> Array:
    total = 0.0
    for line in observed:
        logs = conditional_log_densities(line)
        is_out, place = xp.arange(len(logs)) == place, place - len(logs)
        if is_one_vector(line):
            total += line.log_density() - xp.sum(xp.where(is_out, logs, 0.0))
        else:
            total += xp.sum(xp.where(is_out, 0.0, logs)) + line.distribution.log_count_term()
    return total


def log_posterior(
    xp: Namespace,
    parts: PosteriorTerms,
    data: DataSet,
    v: Array,
    with_constants: bool = False,
    known: Linearisation | None = None,
) -> Array:
    """Log prior, Jacobian and log likelihood at one unconstrained vector v, as long as theta.

    `known` stands in for the likelihood, where its value and gradient were found already.
    """
    theta, total = parts.space.constrain(xp, v, data)
    standardised = [block.name for block in parts.space.shifted]
    total += parts.prior.log_density(xp, theta, data, without=standardised)
    if known is not None:
        return total + known.value + (known.slopes * (theta - detached(xp, theta))).sum()
    counted = [line for line in lines_of(xp, parts, theta, data) if line.name not in standardised]
    if parts.left_out is not None:
        total += log_likelihood_without(xp, [line for line in counted if line.name in data], parts.left_out)
        counted = [line for line in counted if line.name not in data]
    for line in counted:
        is_kernel = line.name in data and not with_constants
        total += kernel_of(parts, line, theta) if is_kernel else line.log_density()
    return total


def with_gradient(
    parts: PosteriorTerms, data: DataSet, v: Array, known: Linearisation | None = None
) -> Array:
    """(1 + elements,): the log density at v, then its gradient.

    Where theta would round to a limit, the log density goes on as a straight line in v: a power law in theta.
    """
    held = jnp.clip(v, parts.space.least, parts.space.most)
    value, gradient = jax.value_and_grad(log_posterior, 3)(jnp, parts, data, held, known=known)
    value += jnp.sum(jnp.where(v == held, 0.0, jnp.minimum(gradient * (v - held), 0.0)))
    possible = jnp.isfinite(value)
    gradient = jnp.where(possible & jnp.isfinite(gradient), gradient, 0.0)
    return jnp.concatenate([jnp.where(possible, value, -np.inf)[None], gradient])


@vectorised.compiled
def scored_by_rows(parts: PosteriorTerms, data: DataSet, zero: Array, points: Array) -> Array:
    """As `scored`, with the likelihood and its gradient from one loop over the rows."""

    def kernel(elements: list[Array]) -> Array:
        assert parts.lines
        return log_kernel(jnp, parts.lines, Separate(elements), data)

    thetas = rewritten(lambda: jax.vmap(partial(theta_at, parts.space, data))(points), zero)
    jet = jets_of(jax.vmap(kernel), list(thetas.T), 1, zero)
    slopes = jnp.stack([jet.full((i,)) for i in range(thetas.shape[1])], axis=1)
    known = Linearisation(jet.value, jnp.where(jnp.isfinite(slopes), slopes, 0.0))
    return rewritten(lambda: jax.vmap(with_gradient, (None, None, 0, 0))(parts, data, points, known), zero)


def theta_at(space: Transform, data: DataSet, v: Array) -> Array:
    return space.constrain(jnp, jnp.clip(v, space.least, space.most), data)[0]


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a function of (constants, data, vector) for a batch of vectors.

    With XLA's older generator, these programs run as fast and compile in two thirds of the time.
    """
    jitted = cache(lambda: jax.jit(jax.vmap(function, (None, None, 0)), compiler_options=quick_to_compile()))
    return lambda *arguments: jitted()(*arguments)


@compiled
def scored(joined: Joined, _: None, v: Array) -> Array:
    """`with_gradient`, from its terms and data as one."""
    parts, data = joined.tree()
    return with_gradient(parts, data, v)


theta_each = compiled(theta_at)
evaluated = compiled(lambda formulas, data, theta: formulas.vector(jnp, theta, data))
log_prior_each = compiled(lambda prior, data, theta: prior.log_density(jnp, theta, data))


@compiled
def log_likelihoods(parts: PosteriorTerms, data: DataSet, theta: Array) -> Array:
    """The log likelihood of the observed lines alone, without constants."""
    return sum(
        kernel_of(parts, line, theta) for line in lines_of(jnp, parts, theta, data) if line.name in data
    )
