"""Adaptive Gauss-Hermite quadrature of each group (Liu and Pierce 1994), summed over any integer values.

The rule is refined at each theta until two agree. Nodes are taken a few at a time, so memory grows only with
the rows.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from inference.arrays import Array
from inference.distributions.logs import LOG_ROOT_2PI
from inference.model.latent.curvature import Curvature
from inference.model.latent.integrand import LatentIntegrand
from inference.model.latent.peak import find_peak
from inference.model.latent.rules import AGREEMENT, FAR_OUT, LARGEST_EXPONENT, MANY_GROUPS, Ladder
from inference.model.traced import jax, jnp
from inference.numerics.device import on_gpu

# A node with a smaller log share of its group is left out of the derivatives.
NEGLIGIBLE = -50.0
# The relative rounding of a sum of log densities.
ROUNDING = 1e-11


class Case(NamedTuple):
    """The integrals at one combination of integer values. Without integers there is just one."""

    # (integer slots, groups)
    whole: Array
    # The mode, (coordinates,), and the position in the ladder of the rule that was used.
    centre: Array
    curvature: Curvature
    rule: Array
    # As in `Joint`, with the continuous values integrated out.
    logs: Array
    factors: Array
    log_constant: Array


def integrate_case(integrand: LatentIntegrand, ladder: Ladder, theta: Array, whole: Array) -> Case:
    """Centres the nodes on each group's mode, and climbs the ladder of rules until two agree."""
    plan, logs = integrand.plan, partial(integrand.logs, theta, whole=whole)
    if not plan.slots:
        joint, nothing = integrand.joint(theta, jnp.zeros(0), whole), jnp.zeros((0, 0, plan.groups))
        curvature = Curvature(nothing, nothing, jnp.zeros((0, 0)), jnp.ones(plan.groups, bool))
        rule = jnp.zeros((), int)
        return Case(whole, jnp.zeros(0), curvature, rule, joint.logs, joint.factors, joint.log_constant)
    peak = find_peak(plan, logs)
    possible = peak.logs > -np.inf
    # Where the typical group's peak is far out in its latent line's tail, no fit will stay.
    leeway = jnp.maximum(1, (peak.z**2).mean() / FAR_OUT**2) ** 3 if plan.groups >= MANY_GROUPS else 1.0

    def height(node: Array, log_weight: Array) -> Array:
        exponent = logs(peak.z + offset(peak.curvature, node)) - peak.logs + log_weight
        return jnp.exp(jnp.minimum(exponent, LARGEST_EXPONENT))

    def refine(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        rule, coarser = state[0] + 1, state[1]
        finer = jnp.log(summed(height, ladder, rule, jnp.zeros(plan.groups)))
        change = jnp.where(possible, jnp.abs(finer - coarser) - ROUNDING * jnp.abs(peak.logs), 0.0)
        return rule, finer, (rule == ladder.last) | (change.mean() < leeway * jnp.asarray(AGREEMENT)[rule])

    by_one_node = jnp.full(plan.groups, plan.slots * LOG_ROOT_2PI)
    start = ladder.first - 1, by_one_node, False
    rule, relative, _ = jax.lax.while_loop(lambda state: ~state[2], refine, start)
    found = jnp.where(possible, peak.logs + relative + peak.curvature.log_widths(), -np.inf)
    joint = integrand.joint(theta, peak.z, whole)
    return Case(whole, peak.z, peak.curvature, rule, found, joint.factors, joint.log_constant)


def summed(term: Callable[[Array, Array], Any], ladder: Ladder, rule: Array, zero: Any) -> Any:
    """The sum, over one rule, of a function of the node and its log weight."""

    def add(bunch: Array, total: Any) -> Any:
        terms = jax.vmap(term)(ladder.nodes[bunch], ladder.log_weights[bunch])
        return jax.tree.map(lambda so_far, more: so_far + more.sum(axis=0), total, terms)

    return jax.lax.fori_loop(ladder.edges[rule], ladder.edges[rule + 1], add, zero)


def offset(curvature: Curvature, node: Array) -> Array:
    """A (slots,) standard node as a (coordinates,) step from the mode, in each group's own widths."""
    return curvature.spread(node[:, None], None)


def integrate(integrand: LatentIntegrand, ladder: Ladder, theta: Array) -> tuple[Array, Case]:
    """Each group's log likelihood less the constant, and the cases along a first axis."""
    ranges, groups = integrand.plan.ranges, integrand.plan.groups
    table = np.indices(ranges, float).reshape(len(ranges), math.prod(ranges)).T
    wholes = jnp.broadcast_to(table[..., None], (*table.shape, groups))
    cases = each_case(partial(integrate_case, integrand, ladder, theta), wholes)
    return jax.nn.logsumexp(counted(cases), axis=0) if ranges else cases.logs[0], cases


def each_case(function: Callable[[Any], Any], cases: Any) -> Any:
    """`vmap` over the cases. Over a single one, that would only lengthen the compilation."""
    if len(jax.tree.leaves(cases)[0]) > 1:
        return jax.vmap(function)(cases)
    return jax.tree.map(lambda part: part[None], function(jax.tree.map(lambda part: part[0], cases)))


def counted(cases: Case) -> Array:
    """(cases, groups) log integrals, and -inf for a case of no probability."""
    return jnp.where(cases.factors > 0, cases.logs, -np.inf)


def likeliest(cases: Case) -> tuple[Array, Array]:
    """The coordinates and integers of each group's likeliest case."""
    best = counted(cases).argmax(axis=0)[None, None]
    centres = cases.centre.reshape(len(cases.logs), -1, best.size)
    return jnp.take_along_axis(centres, best, 0).ravel(), jnp.take_along_axis(cases.whole, best, 0)[0]


def derivatives(
    integrand: LatentIntegrand, ladder: Ladder, theta: Array, logs: Array, cases: Case
) -> tuple[Array, Array]:
    """The gradient and Hessian of the log likelihood, by differentiating under the integral (Louis 1982)."""
    plan, identity = integrand.plan, jnp.eye(len(theta))
    safe_z, safe_whole = likeliest(cases)

    def of_case(case: Case) -> Any:
        drift = peak_drift(integrand, theta, case)

        def at_node(node: Array, log_weight: Array) -> Any:
            z = case.centre + offset(case.curvature, node)
            scale = log_weight + case.curvature.log_widths() - logs
            # A node that does not count is moved to where its derivatives are finite.
            counts = integrand.logs(theta, z, case.whole) + scale > NEGLIGIBLE
            z = jnp.where(jnp.tile(counts, plan.slots), z, safe_z)
            whole = jnp.where(counts, case.whole, safe_whole)

            def shares(change: Array) -> Array:
                joint = integrand.joint(theta + change, z + (change[:, None] * drift).sum(axis=0), whole)
                exponent = jnp.where(counts, jnp.minimum(joint.logs + scale, LARGEST_EXPONENT), -np.inf)
                return joint.factors * jnp.exp(exponent)

            def with_slope(change: Array) -> tuple[Array, Array]:
                values, pull = jax.vjp(shares, change)
                return values, pull(jnp.ones_like(values))[0]

            return jax.vmap(lambda d: jax.jvp(with_slope, (jnp.zeros_like(theta),), (d,))[1])(identity)

        zero = jnp.zeros((len(theta), plan.groups)), jnp.zeros_like(identity)
        return summed(at_node, ladder, case.rule, zero)

    slopes, bend = (part.sum(axis=0) for part in each_case(of_case, cases))
    gradient, hessian = slopes.sum(axis=1), bend - slopes @ slopes.T
    # At a scale of 0 the slope is 0 by symmetry, and the sign of its rounding must not hold a fit there.
    return jnp.where(gradient**2 < ROUNDING**2 * jnp.abs(jnp.diagonal(hessian)), 0.0, gradient), hessian


def peak_drift(integrand: LatentIntegrand, theta: Array, case: Case) -> Array:
    """d mode / d theta, (parameters, coordinates). Nodes that follow it keep derivatives accurate."""
    if not integrand.plan.slots:
        return jnp.zeros((len(theta), 0))
    slope = jax.grad(lambda z, point: integrand.logs(point, z, case.whole).sum())
    pulls = jax.jacfwd(partial(slope, case.centre))(theta).T
    drift = jax.vmap(case.curvature.solve)(pulls)
    definite = jnp.tile(case.curvature.definite, integrand.plan.slots)
    return jnp.where(jnp.isfinite(drift) & definite, drift, 0.0)


@jax.custom_jvp
def expansion(theta: Array, value: Array, gradient: Array, hessian: Array) -> Array:
    """The value, as a function of theta that has these first two derivatives."""
    return value


@expansion.defjvp
def expansion_slope(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    theta, _, gradient, hessian = primals
    return expansion(*primals), (gradient + hessian @ (theta - jax.lax.stop_gradient(theta))) @ tangents[0]


def log_likelihood(integrand: LatentIntegrand, ladder: Ladder, theta: Array) -> Array:
    here = jax.lax.stop_gradient(theta)
    logs, cases = in_turn(integrate)(integrand, ladder, here)
    value = logs.sum() + cases.log_constant[0]
    return expansion(theta, value, *in_turn(derivatives)(integrand, ladder, here, logs, cases))


@cache
def in_turn(function: Callable[..., Any]) -> Any:
    """Under `vmap` a processor takes the members one by one, so that none waits for another's finer rule."""
    if on_gpu():
        return jax.jit(function)
    return jax.custom_batching.sequential_vmap(jax.jit(function))  # type: ignore[no-untyped-call]
