"""Bounded minimisation of a batch of like functions from their gradients alone.

It is L-BFGS (Nocedal and Wright 2006, algorithm 7.4), with one typical curvature as every member's first
guess. So no member has a matrix of its own to build or to solve, and a step is one matrix product for all.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.numerics.linear import dot
from inference.numerics.newton import NOISE

# Values and gradients at x, for the given members.
Slopes: TypeAlias = Callable[[Floats, Indices], tuple[Floats, Floats]]
# A step, the change of the gradient over it, and the reciprocal of their product.
Secant: TypeAlias = tuple[Floats, Floats, Floats]

MEMORY, MOST_STEPS = 6, 30
# The EDM is told less well than by a member's own curvature, so it must be this much smaller.
MARGIN = 3.0
# Each set of coordinates that a whole batch holds has an inverse of its own. So many are kept.
MOST_INVERSES = 4
# Past this variance inflation factor, holding a coordinate would cancel most digits of the inverse.
MOST_INFLATION = 1e10


@dataclass(eq=False)
class Preconditioner:
    """Solves by one curvature (size, size), less the coordinates that each member holds."""

    curvature: Floats
    inverses: dict[bytes, Floats] = field(default_factory=dict)

    def solve(self, vectors: Floats, held: Flags, common: Flags) -> Floats:
        """All members hold the `common` coordinates. Lagrange multipliers hold each one's others.

        NaN if the curvature is not safely positive definite.
        """
        inverse, own = self.inverse(common), held & ~common[:, None]
        solution = inverse @ vectors
        counts = own.sum(axis=0) * np.isfinite(solution[0])
        for count in np.unique(counts[counts > 0]):
            some = np.flatnonzero(counts == count)
            at = np.nonzero(own[:, some].T)[1].reshape(-1, count)
            system, excess = inverse[at[..., None], at[:, None]], solution[at, some[:, None], None]
            solution[:, some] -= np.vecmat(np.linalg.solve(system, excess)[..., 0], inverse[at]).T
        return solution

    def inverse(self, held: Flags) -> Floats:
        if (key := held.tobytes()) not in self.inverses:
            if len(self.inverses) == MOST_INVERSES:
                self.inverses.clear()
            found = self.inverses[key] = np.zeros_like(self.curvature)
            try:
                root = np.linalg.inv(np.linalg.cholesky(self.curvature[np.ix_(~held, ~held)]))
                found[np.ix_(~held, ~held)] = root.T @ root
            except np.linalg.LinAlgError:
                found[:] = np.nan
            if (np.diag(found) * np.diag(self.curvature) > MOST_INFLATION).any():
                found[:] = np.nan
        return self.inverses[key]


def step_by(
    secants: list[Secant],
    first_guess: Preconditioner,
    trust: Floats,
    gradient: Floats,
    held: Flags,
    common: Flags,
) -> Floats:
    """The two-loop recursion. `trust` shortens the part of each step that no secant has informed."""
    step, shares = np.where(held, 0.0, -gradient), []
    for moved, change, weight in reversed(secants):
        shares.append(weight * dot(moved, step))
        step -= shares[-1] * change
    step = trust * first_guess.solve(step, held, common)
    for (moved, change, weight), share in zip(secants, reversed(shares), strict=True):
        step += (share - weight * dot(change, step)) * moved
    return np.where(held, 0.0, step)


@np.errstate(all="ignore")
def minimise(
    slopes: Slopes, start: Floats, lower: Floats, upper: Floats, typical: Preconditioner, tolerance: float
) -> tuple[Floats, Floats, Flags]:
    """The lowest point (size, members) of each member, the value at its minimum, and whether it converged.

    A step that goes uphill is not taken, and the next is shorter.
    """
    x, places, common = start, np.arange(start.shape[1]), np.ones(len(start), bool)
    value, gradient = slopes(x, places)
    lowest, values, converged = x.copy(), value.copy(), np.zeros(len(places), bool)
    secants: list[Secant] = []
    trust = np.ones(len(places))
    for taken in range(MOST_STEPS + 1):
        at_lower, at_upper = x <= lower, x >= upper
        held = (at_lower & (at_upper | (gradient > 0))) | (at_upper & (gradient < 0))
        common &= held.all(axis=1)
        step = step_by(secants, typical, trust, gradient, held, common)
        edm = -dot(np.where(held, 0.0, gradient), step) / (2 * trust)
        if (blocked := (at_lower & (step < 0)) | (at_upper & (step > 0))).any():
            step = step_by(secants, typical, trust, gradient, held | blocked, common)
            step[(at_lower & (step < 0)) | (at_upper & (step > 0))] = 0.0
        is_close = np.isfinite(value) & (np.abs(edm) < tolerance / MARGIN)
        if (done := is_close | ~np.isfinite(edm + value) | (taken == MOST_STEPS)).any():
            lowest[:, places[done]], converged[places[done]] = x[:, done], is_close[done]
            values[places[done]] = (value - np.where(is_close, edm, 0.0))[done]
            if done.all():
                break
            going = np.flatnonzero(~done)
            places = places[going]
            x, value, gradient, step, lower, upper, trust = (
                array.take(going, axis=-1) for array in (x, value, gradient, step, lower, upper, trust)
            )
            secants = [(s.take(going, axis=1), y.take(going, axis=1), w[going]) for s, y, w in secants]
        trial = up_to_limits(x, step, lower, upper)
        there, slope = slopes(trial, places)
        moved, change = trial - x, slope - gradient
        product = dot(moved, change)
        secants = [*secants[1 - MEMORY :], (moved, change, np.where(product > 0, 1 / product, 0.0))]
        # The last digits of a minimum are told by the gradient alone.
        is_rounding = np.abs(there - value) < NOISE + 1e-14 * np.abs(value)
        fell = np.where(is_rounding, dot(moved, slope + gradient) < 0, there < value)
        x, value, gradient = (
            np.where(fell, *pair) for pair in ((trial, x), (there, value), (slope, gradient))
        )
        trust = np.where(fell, trust, trust / 2)
    return lowest, values, converged


def up_to_limits(x: Floats, step: Floats, lower: Floats, upper: Floats) -> Floats:
    """x + step, cut short where it meets the first limit."""
    trial = x + step
    if len(some := np.flatnonzero(((trial < lower) | (trial > upper)).any(axis=0))):
        x, step, lower, upper = (array[:, some] for array in (x, step, lower, upper))
        limit = np.where(step < 0, lower, upper)
        room = np.where(step != 0, (limit - x) / step, np.inf)
        trial[:, some] = np.where(room == (share := room.min(axis=0)), limit, x + share * step)
    return trial
