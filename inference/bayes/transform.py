"""Parameters as free real numbers: limits are removed by transformation, and hierarchies are uncentred."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Floats, Namespace
from inference.distributions.base import Distribution
from inference.distributions.multivariate import MultivariateNormal
from inference.distributions.positive import LogNormal
from inference.distributions.real import LocationScale, Normal
from inference.model.formulas import DataSet, Formulas
from inference.model.layout import Block
from inference.model.model import Model
from inference.model.prior_terms import parents_of
from inference.model.priors import Prior
from inference.model.traced import jax

# The cube of e^200 is still a float, so gradients do not overflow. `locate` widens this where it must.
LOG_RANGE = 200.0
# Each group adds to the compiled program, so past these all the elements make one.
MOST_GROUPS = 16


class Limits(NamedTuple):
    low: Floats
    high: Floats


class LimitGroup(NamedTuple):
    """Neighbouring elements that have the same kinds of limit."""

    start: int
    stop: int
    # None where the elements differ.
    has_low: bool | None
    has_high: bool | None

    def limited(self, xp: Namespace, v: Array, low: Array, high: Array) -> tuple[Array, Array]:
        v, low, high = (array[..., self.start : self.stop] for array in (v, low, high))
        if self.has_low is None:
            return between(xp, v, low, high, xp.isfinite(low), xp.isfinite(high))
        if self.has_low or self.has_high:
            return between(xp, v, low, high, np.bool_(self.has_low), np.bool_(self.has_high))
        return v, xp.zeros_like(v)


def limit_groups(low: Floats, high: Floats) -> tuple[LimitGroup, ...]:
    kinds = zip(np.isfinite(low).tolist(), np.isfinite(high).tolist(), strict=True)
    groups = [LimitGroup(0, 0, False, False)]
    for (has_low, has_high), alike in groupby(kinds):
        groups.append(LimitGroup(groups[-1].stop, groups[-1].stop + len([*alike]), has_low, has_high))
    if len(groups) > MOST_GROUPS:
        return (LimitGroup(0, len(low), None, None),)
    return tuple(groups[1:] or groups)


@dataclass(frozen=True)
class Transform:
    """The bijection from an unconstrained vector v, as long as theta, to theta.

    The first stage removes fixed limits and ordering. The second handles parameters whose distribution reads
    others.
    """

    # The limits to transform away; infinite where there are none.
    low: Array
    high: Array
    # Beyond these values of v, theta would round to a limit or overflow.
    least: Array
    most: Array
    # All that is known of where each element lies: its limits and its prior's support.
    limits: Limits
    # The priors and latent lines whose location, scale or support moves with other parameters.
    dependent: Formulas
    # 1 is the parameter itself, 0 its standardised residual (Gorinova, Moore and Hoffman 2020).
    centring: Array
    # The log of the scale at which the two are equal in size.
    log_unit: Array
    # Those of the dependent parameters that are standardised. Their own density is part of the Jacobian.
    shifted: tuple[Block, ...]
    ordered: tuple[Block, ...]
    integer: tuple[Block, ...]
    # Known when compiling, so that no element pays for a limit that it lacks.
    groups: tuple[LimitGroup, ...]

    @property
    def followers(self) -> list[Block]:
        """The parameters of the second stage, each after those that it reads."""
        by_name = {block.name: block for block in self.dependent.program.blocks}
        return [by_name[name] for name in self.dependent.program.roots]

    def limited(self, xp: Namespace, v: Array) -> tuple[Array, Array]:
        """The first stage for (…, elements): theta, and the log Jacobian of each element."""
        parts = (group.limited(xp, v, self.low, self.high) for group in self.groups)
        theta, logs = (xp.concatenate(pieces, axis=-1) for pieces in zip(*parts, strict=True))
        for block in self.integer:
            theta = with_block(xp, theta, block, xp.rint(v[..., block.span]))
        for block in self.ordered:
            first, high = theta[..., block.offset, None], self.high[block.offset]
            steps = v[..., block.offset + 1 : block.span.stop]
            # With an upper limit, each step takes a share of the room that is left.
            room = xp.where(xp.isfinite(high), high - first, 1.0)
            left = xp.cumsum(-xp.logaddexp(0.0, steps), axis=-1)
            rises = xp.where(xp.isfinite(high), -room * xp.expm1(left), xp.cumsum(xp.exp(steps), axis=-1))
            bounded = xp.log(room) + left - xp.logaddexp(0.0, steps)
            jacobians = logs[..., block.offset, None], steps + xp.where(xp.isfinite(high), bounded, 0.0)
            theta = with_block(xp, theta, block, xp.concatenate([first, first + rises], axis=-1))
            logs = with_block(xp, logs, block, xp.concatenate(jacobians, axis=-1))
        return theta, logs

    def constrain(self, xp: Namespace, v: Array, data: DataSet) -> tuple[Array, Array]:
        """Both stages for one vector: theta, and the log Jacobian with the standardised priors."""
        theta, logs = self.limited(xp, v)
        total = xp.sum(logs)
        for block in self.followers:
            distribution, own = self.distribution(xp, block, theta, data), v[block.span]
            if block not in self.shifted:
                ends = [xp.asarray(end) for end in distribution.support()]
                value, logs = between(xp, own, *ends, *map(xp.isfinite, ends))
            elif isinstance(distribution, MultivariateNormal):
                centred, size = self.centring[block.offset] > 0, len(own)
                value = xp.where(centred, own, distribution.mu + distribution.factor @ own)
                uncentred = Normal(xp, 0.0, 1.0).log_density(own)
                logs = xp.where(centred, distribution.log_density(own) / size, uncentred)
            else:
                mu, scale, standard = standard_form(distribution)
                share, log_unit = self.centring[block.span], self.log_unit[block.span]
                log_spread = log_unit + share * (xp.log(scale) - log_unit)
                z = (own - share * mu) * xp.exp(-log_spread)
                value = mu + scale * z
                value = xp.exp(value) if isinstance(distribution, LogNormal) else value
                logs = standard.standard_kernel(z) + standard.log_base(z) - log_spread
                logs = xp.where(distribution.allowed(), logs, -np.inf)
            theta, total = with_block(xp, theta, block, value), total + xp.sum(logs)
        return theta, total

    def distribution(self, xp: Namespace, block: Block, theta: Array, data: DataSet) -> Distribution:
        scope = self.dependent.scope(xp, theta, data)
        found: Distribution = scope.evaluate(self.dependent.program.roots[block.name])
        return found

    @np.errstate(all="ignore")
    def inwards(self, thetas: Floats) -> Floats:
        """The inverse of the first stage."""
        low, high = np.broadcast_to(self.low, thetas.shape).copy(), self.high
        for block in self.ordered:
            low[:, block.offset + 1 : block.span.stop] = thetas[:, block.offset : block.span.stop - 1]
        above = np.where(np.isfinite(low), np.log(thetas - low), 0.0)
        below = np.where(np.isfinite(high), np.log(high - thetas), 0.0)
        both, either = np.isfinite(low) & np.isfinite(high), np.isfinite(low) | np.isfinite(high)
        return np.where(both, above - below, np.where(either, above + below, thetas))


jax.tree_util.register_dataclass(
    Transform,
    data_fields=["low", "high", "least", "most", "limits", "dependent", "centring", "log_unit"],
    meta_fields=["shifted", "ordered", "integer", "groups"],
)


def with_block(xp: Namespace, vector: Array, block: Block, value: Array) -> Array:
    return xp.concatenate([vector[..., : block.offset], value, vector[..., block.span.stop :]], axis=-1)


def between(
    xp: Namespace, v: Array, low: Array, high: Array, has_low: Array, has_high: Array
) -> tuple[Array, Array]:
    """The constrained value and its log Jacobian: an exponential for one limit, and a logistic for two.

    It is measured from the nearer limit, to keep its digits.
    """
    both, either = has_low & has_high, has_low | has_high
    low, high = xp.where(has_low, low, 0.0), xp.where(has_high, high, 0.0)
    from_high = xp.where(both, v > 0, has_high)
    exponent = xp.where(either, xp.where(both & from_high, -v, v), 0.0)
    # In two halves, since the exponential alone underflows between limits 600 decades apart.
    half, width = xp.exp(exponent / 2), xp.where(both, high - low, 1.0)
    divisor = xp.where(both, 1 + half * half, 1.0)
    distance = width * half * half / divisor
    value = xp.where(either, xp.where(from_high, high - distance, low + distance), v)
    return value, exponent + xp.log(width) - 2 * xp.log(divisor)


def standard_form(distribution: Distribution) -> tuple[Array, Array, LocationScale]:
    """Location, scale, and the family of the standardised residual."""
    if isinstance(distribution, LogNormal):
        return distribution.mu, distribution.sigma, Normal(distribution.xp, 0.0, 1.0)
    assert isinstance(distribution, LocationScale)
    return distribution.mu, distribution.scale, distribution


def build_transform(model: Model, prior: Prior, plain: bool = False) -> Transform:
    """With `plain` there is no second stage, so each coordinate depends on its own parameter alone."""
    low, high = np.where(prior.varies, model.lower, -np.inf), np.where(prior.varies, model.upper, np.inf)
    program, theta = prior.formulas.program, model.example
    # The support is taken at a second, arbitrary point, to see whether it moves.
    other = theta + 0.137 * np.where(prior.varies, np.minimum(model.upper - theta, 1 + np.abs(theta)), 0.0)
    here, there = (prior.formulas.evaluate(np, point, model.data) for point in (theta, other))
    followers, shifted = {}, []
    for block in prior.blocks:
        term, span = here[block.name], block.span
        if not isinstance(term, Distribution) or not prior.varies[span].all():
            continue
        first, last = term.support()
        moves = any(np.any(a != b) for a, b in zip((first, last), there[block.name].support(), strict=True))
        can_follow = bool(parents_of(model, block.name)) and not (plain or block.integer or block.ordered)
        is_shifted = isinstance(term, LocationScale | LogNormal | MultivariateNormal)
        if can_follow and (moves or is_shifted):
            followers[block.name] = program.roots[block.name]
            shifted += [block] if is_shifted else []
            low[span], high[span] = -np.inf, np.inf
        elif not moves:
            low[span], high[span] = np.maximum(low[span], first), np.minimum(high[span], last)
    blocks = [block for block in program.blocks if prior.varies[block.span].any()]
    vectors = (block for block in blocks if (block.size or 1) > 1 and not block.integer)
    ordered = [block for block in vectors if block.ordered and is_alike(block, prior, low, high)]
    whole = model.layout.integer & prior.varies
    limits = Limits(low.copy(), high.copy())
    low[whole], high[whole] = -np.inf, np.inf
    least, most = representable(low, high)
    for block in ordered:
        steps = slice(block.offset + 1, block.span.stop)
        least[steps], most[steps] = -LOG_RANGE, LOG_RANGE
    dependent = replace(prior.formulas, program=replace(program, roots=followers))
    integer = tuple(block for block in blocks if block.integer)
    zeros = np.zeros(len(theta))
    return Transform(
        low,
        high,
        least,
        most,
        limits,
        dependent,
        zeros,
        zeros,
        tuple(shifted),
        tuple(ordered),
        integer,
        limit_groups(low, high),
    )


def is_alike(block: Block, prior: Prior, low: Floats, high: Floats) -> bool:
    """Whether the elements all vary between the same limits. If not, the prior alone keeps them in order."""
    same = all(np.all(end[block.span] == end[block.offset]) for end in (low, high))
    return same and bool(prior.varies[block.span].all())


@np.errstate(all="ignore")
def representable(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """The least and the greatest v at which theta can be told from its limit, and does not overflow."""
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    width = np.where(has_low & has_high, high - low, 1.0)
    # A whole number of the limit's last digit, so that the distance itself is not rounded.
    nearest = (np.maximum(np.log(256 * np.spacing(np.abs(end)) / width), -LOG_RANGE) for end in (low, high))
    above, below = (np.where(has_low & has_high, np.minimum(v, -5), v) for v in nearest)
    least = np.select([has_low, has_high], [above, below], -np.inf)
    return least, np.select([has_low & has_high, has_low | has_high], [-below, LOG_RANGE], np.inf)
