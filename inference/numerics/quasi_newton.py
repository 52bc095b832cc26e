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

# Values and gradients at x, for the given members.
Slopes: TypeAlias = Callable[[Floats, Indices], tuple[Floats, Floats]]
# A step, the change of the gradient over it, and the reciprocal of their product.
Secant: TypeAlias = tuple[Floats, Floats, Floats]

MEMORY, MOST_STEPS = 6, 30
# The EDM is told less well than by a member's own curvature, so it must be this much smaller.
MARGIN = 3.0
# Each set of coordinates that some members hold on their limits needs an inverse of its own.
MOST_INVERSES = 32


@dataclass
class Preconditioner:
    """Solves by one curvature (size, size), less the coordinates that each member holds."""

    curvature: Floats
    inverses: dict[bytes, Floats] = field(default_factory=dict)

    def solve(self, vectors: Floats, held: Flags) -> Floats:
        """NaN for the members that it cannot serve."""
        solution, left = np.full_like(vectors, np.nan), np.ones(vectors.shape[1], bool)
        varying = held[held.any(axis=1) & ~held.all(axis=1)]
        if not len(varying):
            return self.inverse(held[:, 0]) @ vectors
        while left.any() and len(self.inverses) < MOST_INVERSES:
            alike = (varying == varying[:, [first := left.argmax()]]).all(axis=0)
            solution[:, alike] = self.inverse(held[:, first]) @ vectors[:, alike]
            left &= ~alike
        return solution

    def inverse(self, held: Flags) -> Floats:
        if (key := held.tobytes()) not in self.inverses:
            found = self.inverses[key] = np.zeros_like(self.curvature)
            try:
                root = np.linalg.inv(np.linalg.cholesky(self.curvature[np.ix_(~held, ~held)]))
                found[np.ix_(~held, ~held)] = root.T @ root
            except np.linalg.LinAlgError:
                found[:] = np.nan
        return self.inverses[key]


def step_by(
    secants: list[Secant], first_guess: Preconditioner, trust: Floats, gradient: Floats, held: Flags
) -> Floats:
    """The two-loop recursion. `trust` shortens the part of each step that no secant has informed."""
    step, shares = np.where(held, 0.0, -gradient), []
    for moved, change, weight in reversed(secants):
        shares.append(weight * dot(moved, step))
        step -= shares[-1] * change
    step = trust * first_guess.solve(step, held)
    for (moved, change, weight), share in zip(secants, reversed(shares), strict=True):
        step += (share - weight * dot(change, step)) * moved
    return np.where(held, 0.0, step)


@np.errstate(all="ignore")
def minimise(
    slopes: Slopes, start: Floats, lower: Floats, upper: Floats, typical: Floats, tolerance: float
) -> tuple[Floats, Floats, Flags]:
    """The lowest point (size, members) of each member, the value at its minimum, and whether it converged.

    A step that goes uphill is not taken, and the next is shorter.
    """
    first_guess, x, places = Preconditioner(typical), start, np.arange(start.shape[1])
    value, gradient = slopes(x, places)
    lowest, values, converged = x.copy(), value.copy(), np.zeros(len(places), bool)
    secants: list[Secant] = []
    trust = np.ones(len(places))
    for taken in range(MOST_STEPS + 1):
        at_lower, at_upper = x <= lower, x >= upper
        held = (at_lower & (at_upper | (gradient > 0))) | (at_upper & (gradient < 0))
        step = step_by(secants, first_guess, trust, gradient, held)
        edm = -dot(np.where(held, 0.0, gradient), step) / (2 * trust)
        if (blocked := (at_lower & (step < 0)) | (at_upper & (step > 0))).any():
            step = step_by(secants, first_guess, trust, gradient, held | blocked)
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
        trust = np.where(fell := there < value, trust, trust / 2)
        x, value, gradient = np.where(fell, trial, x), np.fmin(there, value), np.where(fell, slope, gradient)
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
