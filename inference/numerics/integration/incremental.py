"""Many integrals at once, by incremental mixture importance sampling on fixed quasi-random nodes.

Each member's proposal starts at its peak, and grows wherever one node weighs too much (Raftery and Bao 2010).
Nothing is random, so a member's integral depends on that member alone.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Flags, Floats, Indices, special
from inference.numerics.integration.cubature import FIBONACCI, fibonacci_lattice
from inference.numerics.integration.modes import Densities, Peaks, climb
from inference.numerics.sampling.state import log_sum

# Components of one member's proposal.
MOST_PARTS = 7
# The heaviest node may weigh this many times what it would if all in one part weighed the same.
HEAVY = 3.0


@dataclass(frozen=True)
class QuasiRandomRule:
    """(nodes, size) points of a lattice, or Sobol's beyond two dimensions, mapped to Student t variables."""

    shares: Floats
    dof: float

    @classmethod
    def of(cls, size: int, count: float) -> "QuasiRandomRule":
        if size == 1:
            total = 32 * int(np.ceil(count / 32))
            shares = (np.arange(total)[:, None] + 0.5) / total
        elif size == 2:
            shares = fibonacci_lattice(int(np.clip(np.searchsorted(FIBONACCI, count), 1, len(FIBONACCI) - 1)))
        else:
            from scipy.stats import qmc

            shares = qmc.Sobol(size, rng=0).random_base2(int(np.ceil(np.log2(count))))
        dof = 2.0 if size == 1 else 2.0 * size - 1
        return cls(shares, dof)

    @cached_property
    def nodes(self) -> Floats:
        return np.asarray(special(np).stdtrit(self.dof, np.maximum(self.shares, 1e-12)))

    def shifted(self, rng: np.random.Generator) -> "QuasiRandomRule":
        """The rule with a random shift, which gives it independent errors (Cranley and Patterson 1976)."""
        return QuasiRandomRule((self.shares + rng.random(self.shares.shape[1])) % 1, self.dof)

    def log_density(self, part: Peaks, x: Floats) -> Floats:
        """(members, points): the density at x of the nodes about each member's component."""
        size, dof = self.nodes.shape[1], self.dof
        z = (x[..., :size] - part.x[:, None, :size]) @ np.linalg.inv(part.factor)
        constant = -special(np).betaln(dof / 2, 0.5) - np.log(dof) / 2
        logs = -(dof + 1) / 2 * np.log(np.prod(1 + z * z / dof, axis=-1))
        return np.asarray(logs + (size * constant - np.linalg.slogdet(part.factor)[1])[:, None])


@np.errstate(all="ignore")
def integrate_each(
    values: Callable[[Floats, Indices], Floats],
    densities: Densities,
    parts: list[Peaks],
    rule: QuasiRandomRule,
    most: int,
) -> tuple[Floats, Floats, Flags]:
    """Points (members, points, coordinates), log weights that sum to each member's integral, and whether
    each member's weights were even before any component was added.
    """
    count, size = rule.nodes.shape
    active = np.arange(len(parts[0].x))
    x = np.concatenate([part.offset(rule.nodes) for part in parts], axis=1)
    logs = values(x, active)
    proposal = np.logaddexp.reduce([rule.log_density(part, x) for part in parts])
    all_x, log_weights = x, logs - proposal - np.log(count)
    even = np.ones(len(active), bool)
    while True:
        own = log_weights[active]
        weights = np.exp(own - log_sum(own)[:, None])
        heavy = weights.max(axis=1) * count > HEAVY * size**0.75
        even[active] &= ~heavy
        if len(parts) >= most or not len(going := np.flatnonzero(heavy)):
            break
        active, (x, logs, proposal, weights) = active[going], (a[going] for a in (x, logs, proposal, weights))
        parts = [part.pick(going) for part in parts]
        heaviest = replace(parts[0], x=x[np.arange(len(x)), weights.argmax(axis=1)])
        if len(parts) % 2:
            part = moment_matched(heaviest, x, weights)
        else:
            part = climb(among(densities, active), heaviest, 1e-2, 15)
            # A climb that ends in a known part adds nothing; the mass was where it began.
            known = np.max([rule.log_density(old, part.x[:, None])[:, 0] for old in parts], axis=0)
            is_new = part.converged & (rule.log_density(part, part.x[:, None])[:, 0] > known + 1)
            centre = np.where(is_new[:, None], part.x, heaviest.x)
            factor = np.where(is_new[:, None, None], part.factor, heaviest.factor)
            part = replace(part, x=centre, factor=factor)
        parts.append(part)
        new = part.offset(rule.nodes)
        at_new = np.logaddexp.reduce([rule.log_density(each, new) for each in parts])
        proposal = np.hstack([np.logaddexp(proposal, rule.log_density(part, x)), at_new])
        x, logs = np.concatenate([x, new], axis=1), np.hstack([logs, values(new, active)])
        all_x = np.concatenate([all_x, all_x[:, :count]], axis=1)
        log_weights = np.pad(log_weights, ((0, 0), (0, count)), constant_values=-np.inf)
        all_x[active], log_weights[active] = x, logs - proposal - np.log(count)
    return all_x, np.fmax(log_weights, -np.inf), even


def among(densities: Densities, chosen: Indices) -> Densities:
    return lambda points, members: densities(points, chosen[members])


def moment_matched(like: Peaks, x: Floats, weights: Floats) -> Peaks:
    """A part with the mean and covariance of the weighted points."""
    size = like.factor.shape[-1]
    z = (x[..., :size] - like.x[:, None, :size]) @ np.linalg.inv(like.factor)
    mean = weights[:, None] @ z
    covariance = ((z - mean) * weights[..., None]).mT @ (z - mean)
    ridge = weights.max(axis=1) ** 2 + 1e-9 * np.einsum("mii->m", covariance)
    root = np.linalg.cholesky(np.nan_to_num(covariance) + ridge[:, None, None] * np.eye(size)).mT
    return replace(like, x=like.offset(mean)[:, 0], factor=root @ like.factor)
