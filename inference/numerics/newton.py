"""Bounded minimisation of a batch of functions: Newton steps in a trust region.

Steps are measured against each coordinate's own curvature, so units do not matter. A member has converged
when its EDM, the estimated distance to the minimum g.H^-1.g / 2, is under the tolerance. For a negative log
likelihood (NLL), that puts it within sqrt(2 * tolerance) standard errors of its minimum.

The loop runs in NumPy and asks only for the members still at work, so a slow one holds up no other.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias, TypedDict

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.numerics.linear import (
    add_to_diagonal,
    diagonal,
    dot,
    scaled,
    solve_definite,
    times,
    within_radius,
)
from inference.numerics.low_rank import is_low_rank

# Values, gradients and curvatures at x, for the given members. Members lie along the last axis.
Objective: TypeAlias = Callable[[Floats, Indices], tuple[Floats, Floats, Floats]]

# Keeps a direction that changes nothing from making the curvature singular.
RIDGE = 1e-14
# A coordinate whose scale is under this changes nothing.
NO_EFFECT = 1e-150
# Changes of value this small may be rounding.
NOISE = 1e-7
# Limits on the secant correction of a diagonal, in proportion. Toys take much the same steps with -0.5 and 3.
LEAST_MISSING, MOST_MISSING = -0.8, 10.0


@dataclass
class Members:
    """Arrays with one entry for each member of a batch, along their last axis."""

    def pick(self, chosen: Indices) -> Self:
        return type(self)(*(getattr(self, name).take(chosen, axis=-1) for name in self.__dataclass_fields__))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        names = cls.__dataclass_fields__
        return cls(*(np.concatenate([getattr(part, name) for part in parts], axis=-1) for name in names))

    def put(self, places: Indices, other: Self) -> None:
        for name in self.__dataclass_fields__:
            getattr(self, name)[..., places] = getattr(other, name)


@dataclass
class Point(Members):
    """x (size, members), and the objective there: value (members), gradient (size, members) and curvature
    (size, size, members), or one of low rank.
    """

    x: Floats
    value: Floats
    gradient: Floats
    curvature: Floats

    @property
    def is_finite(self) -> Flags:
        finite: Flags = np.isfinite(self.value + self.gradient.sum(axis=0) + self.curvature.sum(axis=(0, 1)))
        return finite


@dataclass
class Minimum(Point):
    """Where each member stopped, and why."""

    # The estimated distance to the minimum; infinite where the curvature is not that of a minimum.
    edm: Floats
    converged: Flags
    # Whether no step, however short, went lower.
    stuck: Flags
    # Whether a step found the function undefined within the limits.
    walled: Flags

    @property
    def estimate(self) -> Floats:
        """The value at the minimum itself."""
        return self.value - np.where(self.converged, self.edm, 0.0)


@dataclass
class Walk(Point):
    """The members still at work, with the state of their trust regions.

    `place` is each one's position in the batch, `scale` the square root of the curvature's diagonal, and
    `radius` the longest step allowed, measured in that scale.
    """

    place: Indices
    lower: Floats
    upper: Floats
    scale: Floats
    radius: Floats
    # Whether a step onto a limit has found the function undefined there.
    shy: Flags
    walled: Flags
    # What the steps so far have shown to be missing from the diagonal of a curvature of low rank.
    missing: Floats

    @classmethod
    def at(cls, point: Point, lower: Floats, upper: Floats) -> Self:
        count = len(point.value)
        never, scale, radius = np.zeros(count, bool), np.zeros_like(point.x), np.full(count, np.inf)
        missing = np.zeros_like(point.x if is_low_rank(point.curvature) else point.value)
        arrays = point.x, point.value, point.gradient, point.curvature
        return cls(*arrays, np.arange(count), lower, upper, scale, radius, never, never, missing)

    def stopped(self, edm: Floats, converged: Flags, stuck: Flags) -> Minimum:
        return Minimum(self.x, self.value, self.gradient, self.curvature, edm, converged, stuck, self.walled)


class Manner(TypedDict, total=False):
    """Some options of `minimise`, for callers that pass them on."""

    quorum: float
    wary: bool
    hasty: bool


@np.errstate(all="ignore")
def minimise(
    objective: Objective,
    start: Floats | Point,
    lower: Floats,
    upper: Floats,
    tolerance: float,
    steps: int,
    quorum: float = 1.0,
    noise: float = 0.0,
    wary: bool = False,
    hasty: bool = False,
    groups: Indices | None = None,
) -> Minimum:
    """`start`, `lower` and `upper` are (size, members). A Point saves the first evaluation.

    Once the share `quorum` of the members has converged, the rest get a few more steps; none if `hasty`.
    `noise` is the rounding of the values, if that is more than usual. If `wary`, every other member begins
    with short steps, which keep to the basin that it starts in. `groups` numbers the members in rising
    order, and each group then fares as it would in a call of its own.
    """
    if isinstance(start, Point):
        first = start
    else:
        x = np.clip(start, lower, upper)
        first = Point(x, *objective(x, np.arange(x.shape[1])))
    count, walk = len(first.value), Walk.at(first, lower, upper)
    # The members that have stopped, and their places. One that cannot start stays as it is.
    never = np.zeros(count, bool)
    lost = np.flatnonzero(~(finite := first.is_finite))
    found, places = [walk.stopped(np.full(count, np.inf), never, never).pick(lost)], [lost]
    if len(lost):
        found[0].value[np.isnan(found[0].value)] = np.inf
        walk = walk.pick(np.flatnonzero(finite))
    groups = np.zeros(count, int) if groups is None else groups
    sizes = np.bincount(groups)
    successes, last_step = np.zeros(len(sizes)), np.full(len(sizes), steps)
    for taken in range(steps + 1 if len(walk.place) else 0):
        model = Quadratic.at(walk, tolerance)
        if wary and not taken:
            group = groups[walk.place]
            short = (np.arange(len(group)) - group.searchsorted(group)) % 2 == 0
            walk.radius[short] = np.maximum(0.03 * np.sqrt(dot(model.gradient, model.gradient)), 1e-3)[short]
        converged = model.edm < tolerance
        stuck = walk.radius < 1e-9 * math.sqrt(tolerance)
        done, reached = converged | stuck, walk.stopped(model.edm, converged, stuck)
        if quorum < 1:
            successes += np.bincount(group := groups[walk.place], converged, len(sizes))
            ending = successes >= quorum * sizes
            last_step[ending] = np.minimum(last_step[ending], taken if hasty else taken + 2 + taken // 2)
            done |= last_step[group] == taken
        if taken == steps or done.all():
            found, places = [*found, reached], [*places, walk.place]
            break
        if len(ended := np.flatnonzero(done)):
            found, places = [*found, reached.pick(ended)], [*places, walk.place[ended]]
            going = np.flatnonzero(~done)
            walk, model = walk.pick(going), model.pick(going)
        walk = advance(objective, walk, model, max(noise, NOISE))
    # Gathering once takes a third of the time of scattering each part.
    order = np.empty(count, int)
    order[np.concatenate(places)] = np.arange(count)
    return Minimum.joined(found).pick(order)


@dataclass
class Quadratic(Members):
    """The local model, in scaled coordinates, with those that cannot move taken out."""

    gradient: Floats
    curvature: Floats
    newton: Floats
    edm: Floats

    @classmethod
    def at(cls, walk: Walk, tolerance: float) -> Self:
        """Scales the curvature to a unit diagonal, holds coordinates that press on a limit, and solves for
        the Newton step.
        """
        bends = diagonal(walk.curvature)
        natural = np.sqrt(np.abs(bends))
        # A curvature that vanishes for a moment must not allow a step without limit.
        now = natural if natural.all() else np.where(natural > 0, natural, np.abs(walk.gradient))
        walk.scale = np.minimum(np.maximum(walk.scale / 4, now), 1e3 * now)
        pressed = (walk.gradient > 0) & (walk.x <= walk.lower) | (walk.gradient < 0) & (walk.x >= walk.upper)
        if walk.shy.any():
            room = np.where(walk.gradient > 0, walk.x - walk.lower, walk.upper - walk.x)
            slope = np.abs(walk.gradient)
            pressed |= walk.shy & (room * slope < 0.1 * tolerance) & (room * natural**2 < slope)
        moves = ~pressed & (walk.lower < walk.upper) & (now > NO_EFFECT)
        unit = moves / np.maximum(walk.scale, NO_EFFECT)
        gradient, curvature = walk.gradient * unit, scaled(walk.curvature, unit)
        if (saddle := (gradient == 0) & (bends < 0) & moves).any():
            # As for a width that enters squared, at zero: the way down is away from the limit.
            gradient += saddle * np.where(walk.x >= walk.upper, 1e-4, -1e-4)
        add_to_diagonal(curvature, np.maximum(~moves, RIDGE))
        if is_low_rank(curvature):
            curvature[0] += np.maximum(walk.missing, LEAST_MISSING * walk.curvature[0]) * unit**2
        newton, definite = solve_definite(curvature, -gradient)
        edm = np.where(definite, -0.5 * dot(gradient, newton), np.inf)
        if not definite.all():
            # Along a flat valley, the curvature is negative by as much as the gradient is not yet zero.
            level = np.flatnonzero(~definite & (dot(gradient, gradient) < 1e-12))
            add_to_diagonal(lifted := curvature[..., level], 1e-5)
            newton[:, level], flat = solve_definite(lifted, -gradient[:, level])
            edm[level] = np.where(flat, -0.5 * dot(gradient[:, level], newton[:, level]), np.inf)
        return cls(gradient, curvature, newton, edm)


def advance(objective: Objective, walk: Walk, model: Quadratic, rounding: float) -> Walk:
    """One trust-region step for each member (Nocedal and Wright 2006, algorithm 4.1).

    The step is kept if the value falls. The radius shrinks if it falls by under a quarter of what the
    quadratic predicts, and grows if by over three quarters.
    """
    step, radius = model.newton, walk.radius
    limited = ~(np.isfinite(model.edm) & (dot(step, step) <= radius**2))
    if limited.any():
        some = np.flatnonzero(limited)
        first = np.maximum(np.sqrt(dot(model.gradient[:, some], model.gradient[:, some])), 1.0)
        radius[some] = np.where(np.isfinite(radius[some]), radius[some], first)
        step[:, some] = within_radius(model.curvature[..., some], model.gradient[:, some], radius[some])
        # Rounding must not lift a coordinate off the limit that holds it.
        step[limited & (np.abs(step) < 1e-12 * radius) & (model.gradient == 0)] = 0.0
    length = np.sqrt(dot(step, step))
    x = aimed = stay_inside(walk, model, step)
    if walk.shy.any():
        x = np.where(lands_on_limit(walk, x) & walk.shy, x + 0.01 * (walk.x - x), x)
    taken = (x - walk.x) * walk.scale
    expected = -dot(taken, model.gradient + 0.5 * times(model.curvature, taken))

    trial = Point(x, *objective(x, walk.place))
    fall = walk.value - trial.value
    noise = rounding + 1e-14 * np.abs(walk.value)
    # The last digits of a minimum are told by the gradient alone.
    unmeasurable = ~limited & (expected < noise) & (fall > -noise) & (expected > 0)
    accepted = trial.is_finite & ((fall > 1e-4 * np.abs(expected)) | unmeasurable)
    poor = ~accepted | (~unmeasurable & (fall < 0.25 * expected))
    good = np.where(fall > 0.75 * expected, np.maximum(radius, 3 * length), radius)
    radius = np.where(poor, np.where(accepted, 0.5, 0.25) * length, good)
    shy, walled = walk.shy, walk.walled
    if is_low_rank(walk.curvature):
        walk.missing = missing_diagonal(walk, trial)
    if not accepted.all():
        on_limit = lands_on_limit(walk, aimed).any(axis=0)
        shy = shy | (~np.isfinite(trial.value) & on_limit)
        walled = walled | (~np.isfinite(trial.value) & (walk.shy | ~on_limit))
        radius = np.where(shy & ~walk.shy, walk.radius, radius)
        back = np.flatnonzero(~accepted)
        trial.put(back, Point(walk.x, walk.value, walk.gradient, walk.curvature).pick(back))
    return Walk(**vars(walk) | vars(trial) | {"radius": np.fmax(radius, 0.0), "shy": shy, "walled": walled})


def lands_on_limit(walk: Walk, x: Floats) -> Flags:
    return np.asarray(((x == walk.lower) | (x == walk.upper)) & (x != walk.x))


def missing_diagonal(walk: Walk, trial: Point) -> Floats:
    """A secant update of what the Hessian has on its diagonal and D + U^T U lacks (after Dennis, Gay and
    Welsch 1981). Without it, scoring crawls wherever a mean bends with a constrained parameter.
    """
    step, own = trial.x - walk.x, walk.curvature[0]
    explained = (times(walk.curvature, step) + times(trial.curvature, step)) / 2 + walk.missing * step
    # A coordinate that moved less than most says little about its own curvature.
    squares = own * step**2 + dot(own, step**2) / len(own)
    change = (trial.gradient - walk.gradient - explained) * step * own / squares
    missing = walk.missing + np.where(np.isfinite(change), change, 0.0)
    return np.clip(missing, LEAST_MISSING * own, MOST_MISSING * own)


def stay_inside(walk: Walk, model: Quadratic, step: Floats) -> Floats:
    """Where a step leaves the limits, it stops on them and the other coordinates make up for it."""
    unit = ((walk.scale > NO_EFFECT) & (np.abs(step) > 0)) / np.maximum(walk.scale, NO_EFFECT)
    wanted = walk.x + step * unit
    x = np.minimum(np.maximum(wanted, walk.lower), walk.upper)
    some = np.flatnonzero(((x != wanted) & (walk.lower < walk.upper)).any(axis=0))
    if not len(some) or len(x) == 1:
        return x
    part, local, step, unit = walk.pick(some), model.pick(some), step[:, some], unit[:, some]
    moves = (x == wanted)[:, some] & (unit > 0)
    short = np.where(moves, 0.0, (x[:, some] - part.x) * part.scale - step)
    curvature = scaled(local.curvature, moves)
    # Damped as the step itself was, so that a weak direction does not run away.
    damping = -dot(step, local.gradient + times(local.curvature, step)) / dot(step, step)
    add_to_diagonal(curvature, np.where(moves, np.maximum(damping, 0), 1.0))
    correction, _ = solve_definite(curvature, -times(local.curvature, short) * moves)
    x[:, some] = np.clip(x[:, some] + correction * unit, part.lower, part.upper)
    return x


@np.errstate(all="ignore")
def leap(objective: Objective, x: Floats, lower: Floats, upper: Floats, steps: int) -> Floats:
    """Half of each Newton step, uphill or not: along a narrow curved valley, careful steps only crawl."""
    for _ in range(steps):
        point = Point(x, *objective(x, np.arange(x.shape[1])))
        x = np.where(point.is_finite, (x + newton_target(point, lower, upper)) / 2, x)
    return x


@np.errstate(all="ignore")
def newton_target(point: Point, lower: Floats, upper: Floats) -> Floats:
    """Where a whole Newton step would end, within the limits."""
    model = Quadratic.at(walk := Walk.at(point, lower, upper), 0.0)
    return stay_inside(walk, model, model.newton)
