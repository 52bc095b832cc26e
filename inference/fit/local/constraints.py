"""Fits with definitions held at given values, by the method of multipliers (Hestenes 1969)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.fit.local.descent import Descent
from inference.likelihood.evaluators import Derivatives
from inference.model.formulas import Formulas
from inference.numerics.linear import add_to_diagonal, diagonal, dot, solve_definite
from inference.numerics.newton import Minimum, Objective, Point

# The variance of the penalty on a definition's distance from its value, over that of the definition.
SLACK = 0.05**2
ROUNDS = 30
# A value that costs this much log likelihood to approach lies beyond what the parameters can reach.
UNREACHABLE = 1e9
# A ratio's error is taken to be at most this many times its size.
WIDEST_RATIO = 10.0


@dataclass
class Penalty:
    """The augmented Lagrangian of one definition g: multiplier * miss + miss^2 / (2 variance), with miss = g
    - target.
    """

    quantity: Objective
    target: Floats
    multiplier: Floats
    variance: Floats
    closest: Floats
    # The most that the definition's own variance is taken to be.
    widest: Floats

    @classmethod
    def at(cls, start: Point, quantity: Objective, target: Floats, descent: Descent) -> "Penalty":
        """`start` has the derivatives of the NLL alone."""
        count, x = len(start.value), start.x
        value, slope, bend = quantity(x, np.arange(count))
        # Off a limit that it presses on, the NLL rises by its slope, though it may have no curvature there.
        pressed = np.where(start.gradient > 0, x <= descent.lower, x >= descent.upper)
        add_to_diagonal(curvature := start.curvature.copy(), np.where(pressed, start.gradient**2, 0.0))
        variance = variance_along(slope, replace(start, curvature=curvature), descent)
        # Next to 0 / 0 a ratio's error has no bound, and any miss would pass for a small one.
        size = dot(np.abs(slope), np.abs(x))
        is_ratio = (np.abs(dot(slope, x)) < 1e-6 * size) & bend.any(axis=(0, 1))
        widest = np.where(is_ratio, (WIDEST_RATIO * (np.abs(target) + np.abs(value) + size)) ** 2, np.inf)
        first = SLACK * np.minimum(variance, widest)
        return cls(
            quantity, np.broadcast_to(target, count), np.zeros(count), first, np.full(count, np.inf), widest
        )

    def __call__(self, x: Floats, members: Indices) -> Derivatives:
        value, slope, bend = self.quantity(x, members)
        miss, variance, multiplier = (
            value - self.target[members],
            self.variance[members],
            self.multiplier[members],
        )
        pull = multiplier + miss / variance
        return (
            miss * (multiplier + miss / (2 * variance)),
            pull * slope,
            slope * slope[:, None] / variance + pull * bend,
        )

    def update(self, reached: Minimum, members: Indices, descent: Descent) -> tuple[Flags, Flags]:
        """Updates the multipliers and stiffens the penalty. Returns which members meet the target, and which
        never can.
        """
        value, slope, _ = self.quantity(reached.x, members)
        miss, variance = value - self.target[members], self.variance[members]
        # The curvature includes the penalty's own, which is taken out again.
        both = variance_along(slope, reached, descent)
        natural = np.where(both < variance * (1 - 1e-9), 1 / (1 / both - 1 / variance), variance / SLACK)
        natural = np.minimum(natural, self.widest[members])
        met = miss**2 <= descent.tolerance * np.minimum(natural, variance / SLACK)
        reached.value += np.where(met, miss**2 / (2 * variance), 0.0)
        self.multiplier[members] += miss / variance
        slow = ~met & (np.abs(miss) > 0.25 * self.closest[members])
        self.closest[members] = np.abs(miss)
        self.variance[members] = np.where(slow, variance / 30, SLACK * np.minimum(natural, 1e4 * variance))
        return met, ~met & ~(np.abs(self.multiplier[members] * miss) < UNREACHABLE)


@np.errstate(all="ignore")
def constrained(
    descent: Descent, x: Floats, definitions: Sequence[tuple[Formulas, Floats]], steps: int | None
) -> Minimum:
    """Minimises from x (size, members) with each definition held at its values, updating the multipliers
    between fits.
    """
    count = x.shape[1]
    going, found = np.arange(count), descent.quickly(x, steps=0)
    penalties = [Penalty.at(found, descent.nll.quantity(f), target, descent) for f, target in definitions]
    penalised = replace(descent, extras=(*descent.extras, *penalties))
    for _ in range(ROUNDS if steps is None else 3):
        part, x = penalised.among(going), found.x[:, going]
        reached = part.quickly(x, steps or 20)
        if steps is None and not reached.converged.all():
            # The slower means are spent only where the values held are within reach.
            near = [
                (p.quantity(reached.x, going)[0] - p.target[going]) ** 2 * SLACK < p.variance[going]
                for p in penalties
            ]
            reached = part.retry(reached, x, np.all(near, axis=0))
        met, beyond = np.array([penalty.update(reached, going, part) for penalty in penalties]).transpose(
            1, 0, 2
        )
        reached.converged &= met.all(axis=0)
        reached.value[beyond.any(axis=0)] = np.inf
        found.put(going, reached)
        if not len(going := going[~met.all(axis=0) & np.isfinite(reached.value)]):
            break
    return found


def variance_along(slope: Floats, point: Point, descent: Descent) -> Floats:
    """(members): slope^T H^-1 slope, the variance of a definition with that gradient."""
    size = np.sqrt(np.abs(diagonal(point.curvature)))
    unit = np.where((descent.lower < descent.upper) & (size > 1e-150), 1 / size, 0.0)
    scaled = np.nan_to_num(point.curvature * unit * unit[:, None])
    diagonal(scaled)[...] = 1 + 1e-10
    solution, definite = solve_definite(scaled, slope * unit)
    variance = dot(slope * unit, np.where(definite, solution, slope * unit))
    return np.where((variance > 1e-290) & np.isfinite(variance), variance, 1.0)
