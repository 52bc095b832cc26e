"""Local fits of a batch, within limits and, if asked, with a definition held at a value."""

from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.methods.fitting.descent import Descent
from inference.methods.fitting.surface import Derivatives, Likelihood, Surface
from inference.model.formulas import Formulas
from inference.model.simulate import Batch, size_of
from inference.numerics.linear import diagonal, dot, solve_definite
from inference.numerics.newton import Members, Minimum, Objective, Point
from inference.numerics.whitening import Root

# In the log likelihood. With the expected fall added back, a toy's maximum is some ten times closer.
TOY_TOLERANCE = 1e-5
FINE_TOLERANCE = 1e-11
# A singular value under this is a direction that changes nothing.
FLAT = 1e-13
# The penalty on a definition's distance from its value is this much narrower than its error.
STIFFNESS = 0.05
PENALTY_ROUNDS = 30


@dataclass
class Fits(Members):
    # (parameters, members)
    theta: Floats
    # Minus the log likelihood's kernel; infinite where no parameter value allows the data.
    value: Floats
    converged: Flags
    # Whether the maximum is at a kink, or on a limit that the model implies.
    stuck: Flags

    def lowest_of(self, tries: int) -> "Fits":
        """Members are `tries` runs of all the data sets, one after another. Keeps each data set's best."""
        # A converged try is preferred to one that is lower only by rounding.
        ranks = (self.value + 1e-4 * ~self.converged).reshape(tries, -1)
        return self.pick(ranks.argmin(axis=0) * ranks.shape[1] + np.arange(ranks.shape[1]))

    def improve(self, other: "Fits", places: Indices | None = None) -> None:
        places = np.arange(len(self.value)) if places is None else places
        better = other.value + 1e-4 * ~other.converged < self.value[places] + 1e-4 * ~self.converged[places]
        self.put(places[better], other.pick(np.flatnonzero(better)))


@dataclass(frozen=True)
class Space:
    """Where a fit may go. Limits are (parameters, members), or one column for all members."""

    lower: Floats
    upper: Floats
    # A definition, and the value at which it is held: one for all, or one for each member.
    definition: Formulas | None = None
    target: Floats | None = None

    def among(self, members: Indices) -> "Space":
        def pick(values: Floats) -> Floats:
            return values if values.shape[-1] == 1 else values[..., members]

        target = None if self.target is None else pick(self.target)
        return Space(pick(self.lower), pick(self.upper), self.definition, target)

    def holding(self, elements: Indices | Flags, values: Floats) -> "Space":
        """`values` is (elements, members) or (elements, 1)."""
        shape = np.broadcast_shapes(self.lower.shape, (1, values.shape[1]))
        lower, upper = np.broadcast_to(self.lower, shape).copy(), np.broadcast_to(self.upper, shape).copy()
        lower[elements] = upper[elements] = values
        return replace(self, lower=lower, upper=upper)

    @property
    def free(self) -> Flags:
        return np.asarray((self.lower < self.upper).any(axis=1))


@dataclass(frozen=True)
class Fitter:
    likelihood: Likelihood
    tolerance: float = TOY_TOLERANCE
    # For an ill-conditioned model: its curvature at a typical fit, and that fit.
    root: Root | None = None
    centre: Floats | None = None

    def fit(
        self,
        batch: Batch,
        start: Floats,
        space: Space,
        rows: Indices | None = None,
        steps: int | None = None,
        quorum: float = 1.0,
    ) -> Fits:
        """Integer parameters keep their starting values.

        With `steps`, takes at most that many by the quickest means, and the value of a member that has not
        converged is a forecast.
        """
        rows = np.arange(size_of(batch)) if rows is None else rows
        start = np.clip(np.broadcast_to(start, (self.likelihood.size, len(rows))), space.lower, space.upper)
        if (integer := self.likelihood.integer).any():
            space = space.holding(integer, start[integer])
        descent, x = self.descent(Surface(self.likelihood, batch, rows), start, space)
        if space.definition is None:
            found = descent.surely(x) if steps is None else descent.quickly(x, steps, quorum)
        else:
            assert space.target is not None
            found = constrained(descent, x, space.definition, np.broadcast_to(space.target, len(rows)), steps)
        value = found.estimate
        if steps is not None and steps <= 2:
            value = found.value - np.where(np.isfinite(found.remaining), found.remaining, 0.0)
        theta = descent.surface.theta(found.x)
        return Fits(np.clip(theta, space.lower, space.upper), value, found.converged, found.stuck)

    def descent(self, surface: Surface, start: Floats, space: Space) -> tuple[Descent, Floats]:
        lower, upper = np.broadcast_to(space.lower, start.shape), np.broadcast_to(space.upper, start.shape)
        if self.root is None or self.centre is None:
            return Descent(surface, lower, upper, self.tolerance), start
        # Only parameters far from their limits are mixed with others, so that near limits stay a box.
        reach = 10 * np.linalg.norm(self.root.whitened(FLAT), axis=1)
        far = (lower.max(axis=1) < self.centre - reach) & (upper.min(axis=1) > self.centre + reach)
        basis = self.root.basis(far, FLAT)
        unlimited = np.where(far[:, None], -np.inf, lower), np.where(far[:, None], np.inf, upper)

        def walls(x: Floats, members: Indices) -> Derivatives:
            theta = basis @ x
            outside = ((theta < lower[:, members]) | (theta > upper[:, members]))[far].any(axis=0)
            return np.where(outside, np.inf, 0.0), np.zeros((1, 1)), np.zeros((1, 1, 1))

        x = np.where(far[:, None], np.linalg.solve(basis, start), start)
        return Descent(replace(surface, basis=basis), *unlimited, self.tolerance, (walls,)), x


def constrained(
    descent: Descent, x: Floats, definition: Formulas, target: Floats, steps: int | None
) -> Minimum:
    """The method of multipliers (Hestenes 1969), with each penalty scaled to the definition's error."""
    quantity = descent.surface.quantity(definition)
    going = np.arange(x.shape[1])
    found = descent.quickly(x, steps=0)
    found.converged[:] = False
    multiplier, closest = np.zeros(len(going)), np.full(len(going), np.inf)
    variance = variance_of(found, quantity(found.x, going)[1], descent)
    width = STIFFNESS**2 * variance
    for _ in range(PENALTY_ROUNDS if steps is None else 1):
        term = penalty(quantity, target, multiplier.copy(), width.copy())
        part = replace(descent, extras=(*descent.extras, term)).among(going)
        reached = part.surely(found.x[:, going]) if steps is None else part.quickly(found.x[:, going], steps)
        value, slope, _ = quantity(reached.x, going)
        miss, scale = value - target[going], width[going]
        # The penalty's own curvature is in this variance, which is thus under `scale` by the true one's share.
        loose = variance_of(reached, slope, part)
        with np.errstate(all="ignore"):
            variance = np.where(loose < scale * (1 - 1e-9), 1 / (1 / loose - 1 / scale), scale / STIFFNESS**2)
            met = miss**2 <= descent.tolerance * np.minimum(variance, scale / STIFFNESS**2)
        reached.value += np.where(met, miss**2 / (2 * scale), 0.0)
        reached.converged &= met
        found.put(going, reached)
        multiplier[going] += miss / scale
        slow = np.abs(miss) > 0.25 * closest[going]
        closest[going] = np.minimum(closest[going], np.abs(miss))
        width[going] = np.where(slow, scale / 30, STIFFNESS**2 * np.minimum(variance, 1e4 * scale))
        # A value that costs this much to approach lies beyond what the parameters can reach.
        beyond = ~met & ~(np.abs(multiplier[going] * miss) < 1e9)
        found.value[going[beyond]], found.converged[going[beyond]] = np.inf, True
        if not len(going := going[~met & ~beyond & np.isfinite(reached.value)]):
            break
    return found


def variance_of(point: Point, slope: Floats, descent: Descent) -> Floats:
    with np.errstate(all="ignore"):
        size = np.sqrt(np.abs(diagonal(point.curvature)))
        unit = np.where((descent.lower < descent.upper) & (size > 1e-150), 1 / size, 0.0)
        scaled = np.nan_to_num(point.curvature * unit * unit[:, None])
        diagonal(scaled)[...] = 1 + 1e-10
        solution, definite = solve_definite(scaled, slope * unit)
        variance = dot(slope * unit, np.where(definite, solution, slope * unit))
    return np.where((variance > 1e-290) & np.isfinite(variance), variance, 1.0)


def penalty(quantity: Objective, target: Floats, multiplier: Floats, width: Floats) -> Objective:
    def term(x: Floats, members: Indices) -> Derivatives:
        value, slope, bend = quantity(x, members)
        miss, scale = value - target[members], width[members]
        pull = multiplier[members] + miss / scale
        cost = miss * (multiplier[members] + miss / (2 * scale))
        return cost, pull * slope, slope * slope[:, None] / scale + pull * bend

    return term
