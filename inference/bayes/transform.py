"""Parameters as free real numbers: limits are removed by transformation, and hierarchies are uncentred."""

from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from inference.arrays import Array, Floats, Namespace
from inference.bayes.multipliers import multipliers_of
from inference.distributions.base import Distribution
from inference.distributions.multivariate import MultivariateNormal, linalg, solve_lower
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
# A heavy-tailed residual is this times the sinh of its coordinate over this: linear, then exponential.
STRETCH = 2.0
# A longer multivariate normal is centred whole or not at all, which spares a second factorisation.
LONGEST_CONDITIONAL = 64


class Limits(NamedTuple):
    low: Floats
    high: Floats


class Centring(NamedTuple):
    """For each element, a normal pseudo-observation that stands for all that the data say of it.

    With it and its prior, an effect has a normal conditional distribution, and its coordinate is its residual
    from that (Kleppe 2019). So it is centred where its scale is large and non-centred where that is small.
    """

    # One over the observation's standard deviation, and the observation times that.
    root_precision: Array
    observed: Array
    # How near an effect comes to its location. A heavy tail does not shrink an outlier further.
    floor: Array

    def conditional(
        self, xp: Namespace, block: Block, location: Array, scale: Array, is_heavy: bool
    ) -> tuple[Array, Array]:
        """The mean and standard deviation of (effect - location) / scale."""
        root, observed, floor = (part[block.span] for part in self)
        widening = xp.sqrt(1 + (floor / xp.where(scale == 0, 1.0, scale)) ** 2) if is_heavy else 1.0
        ratio = root * scale * widening
        left = 1 / xp.sqrt(1 + ratio * ratio)
        return widening * ratio * left * left * (observed - root * location), widening * left

    def of_vector(self, xp: Namespace, block: Block, normal: MultivariateNormal) -> tuple[Array, Array]:
        """C and b for which C' z - b is standard normal, z being a correlated vector's whitened residuals."""
        root, observed, _ = (part[block.span] for part in self)
        weighted = root[:, None] * normal.factor
        factor = xp.linalg.cholesky(xp.eye(len(root)) + weighted.T @ weighted)
        return factor, solve_lower(xp, factor, (observed - root * normal.mu) @ weighted)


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
    # For a vector that is written non-centred: what the model multiplies it by, to make its effect.
    multipliers: Formulas
    centring: Centring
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
            elif isinstance(distribution, MultivariateNormal) and len(own) <= LONGEST_CONDITIONAL:
                factor, shift = self.centring.of_vector(xp, block, distribution)
                z = solve_transposed(xp, factor, own + shift)
                value = distribution.mu + distribution.factor @ z
                logs = Normal(xp, 0.0, 1.0).log_density(z) - xp.log(xp.diagonal(factor))
            elif isinstance(distribution, MultivariateNormal):
                centred, size = self.centring.root_precision[block.offset] > 0, len(own)
                value = xp.where(centred, own, distribution.mu + distribution.factor @ own)
                uncentred = Normal(xp, 0.0, 1.0).log_density(own)
                logs = xp.where(centred, distribution.log_density(own) / size, uncentred)
            else:
                effect = self.effect(xp, block, distribution, theta, data)
                z, logs = self.residual(xp, block, distribution, effect, own)
                mu, scale, _ = standard_form(distribution)
                value = xp.exp(mu + scale * z) if isinstance(distribution, LogNormal) else mu + scale * z
                logs = xp.where(distribution.allowed(), logs, -np.inf)
            theta, total = with_block(xp, theta, block, value), total + xp.sum(logs)
        return theta, total

    def effect(
        self, xp: Namespace, block: Block, distribution: Distribution, theta: Array, data: DataSet
    ) -> tuple[Array, Array]:
        """The location and scale of what the data see of a shifted parameter."""
        mu, scale, _ = standard_form(distribution)
        if (root := self.multipliers.program.roots.get(block.name)) is None:
            return mu, scale
        multiplier = self.multipliers.scope(xp, theta, data).evaluate(root)
        return mu * multiplier, scale * multiplier

    def residual(
        self, xp: Namespace, block: Block, distribution: Distribution, effect: tuple[Array, Array], v: Array
    ) -> tuple[Array, Array]:
        """The standardised residual at the block's coordinates, and the log of their prior density."""
        standard, is_heavy = standard_form(distribution)[2], has_heavy_tails(block, distribution)
        shift, spread = self.centring.conditional(xp, block, *effect, is_heavy)
        u, slope = v, spread
        if is_heavy:
            grown = xp.exp(v / STRETCH)
            u, slope = STRETCH * (grown - 1 / grown) / 2, spread * (grown + 1 / grown) / 2
        z = shift + spread * u
        return z, standard.standard_kernel(z) + standard.log_base(z) + xp.log(slope)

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
        return np.asarray(unlimited(np, thetas, low, high))


jax.tree_util.register_dataclass(
    Transform,
    data_fields=["low", "high", "least", "most", "limits", "dependent", "multipliers", "centring"],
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


def unlimited(xp: Namespace, value: Array, low: Array, high: Array) -> Array:
    """The inverse of `between`."""
    above = xp.where(xp.isfinite(low), xp.log(value - low), 0.0)
    below = xp.where(xp.isfinite(high), xp.log(high - value), 0.0)
    both, either = xp.isfinite(low) & xp.isfinite(high), xp.isfinite(low) | xp.isfinite(high)
    return xp.where(both, above - below, xp.where(either, above + below, value))


def standard_form(distribution: Distribution) -> tuple[Array, Array, LocationScale]:
    """Location, scale, and the family of the standardised residual."""
    if isinstance(distribution, LogNormal):
        return distribution.mu, distribution.sigma, Normal(distribution.xp, 0.0, 1.0)
    assert isinstance(distribution, LocationScale)
    return distribution.mu, distribution.scale, distribution


def solve_transposed(xp: Namespace, factor: Array, right: Array) -> Array:
    return linalg(xp).solve_triangular(factor, right, lower=True, trans="T", check_finite=False)


def has_heavy_tails(block: Block, distribution: Distribution) -> bool:
    return (block.size or 1) > 1 and not isinstance(distribution, Normal | LogNormal)


def build_transform(model: Model, prior: Prior, plain: bool = False) -> Transform:
    """With `plain` there is no second stage, so each coordinate depends on its own parameter alone."""
    low, high = np.where(prior.varies, model.lower, -np.inf), np.where(prior.varies, model.upper, np.inf)
    program, theta = prior.formulas.program, model.example
    # The support is taken at a second, arbitrary point, to see whether it moves.
    other = theta + 0.137 * np.where(prior.varies, np.minimum(model.upper - theta, 1 + np.abs(theta)), 0.0)
    here, there = (prior.formulas.evaluate(np, point, model.data) for point in (theta, other))
    followers, shifted, standard = {}, [], {}
    for block in prior.blocks:
        term, span = here[block.name], block.span
        if not isinstance(term, Distribution) or not prior.varies[span].all():
            continue
        first, last = term.support()
        moves = any(np.any(a != b) for a, b in zip((first, last), there[block.name].support(), strict=True))
        # A series reads its own values, so its location is not known before them.
        can_move = not (plain or block.integer or block.ordered or block.name in model.series)
        has_parents = bool(parents_of(model, block.name))
        is_shifted = isinstance(term, LocationScale | LogNormal | MultivariateNormal)
        if isinstance(term, LocationScale) and (block.size or 1) > 1 and can_move and not has_parents:
            standard[block.name] = block
        if can_move and has_parents and (moves or is_shifted):
            followers[block.name] = program.roots[block.name]
            shifted += [block] if is_shifted else []
            low[span], high[span] = -np.inf, np.inf
        elif not moves:
            low[span], high[span] = np.maximum(low[span], first), np.minimum(high[span], last)
    # These come last, after what multiplies them, so no other follower may read them.
    read = {name for root in followers.values() for name in model.reads(root)}
    unlimited = (name for name, b in standard.items() if np.isinf([low[b.span], high[b.span]]).all())
    multipliers = multipliers_of(model, [name for name in unlimited if name not in read])
    followers |= {name: program.roots[name] for name in multipliers}
    shifted += map(standard.__getitem__, multipliers)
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
        model.compile(multipliers),
        Centring(zeros, zeros, zeros),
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
