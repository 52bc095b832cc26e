"""Local fits of a batch, within limits and, if asked, with a definition held at a value."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Unpack

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.fit.local.descent import SCORING_STEPS, Descent
from inference.fit.local.joint_constraints import constrained_jointly
from inference.likelihood.curvature import curvature_at
from inference.likelihood.evaluators import Derivatives
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import BatchedNLL
from inference.model.formulas import Formulas
from inference.model.simulate import Batch, size_of
from inference.numerics import quasi_newton
from inference.numerics.newton import Manner, Members, Point, newton_target
from inference.numerics.quasi_newton import Preconditioner
from inference.numerics.whitening import Root

# In the log likelihood. With the expected fall added back, a toy's maximum is some ten times closer.
TOY_TOLERANCE = 1e-5
FINE_TOLERANCE = 1e-11
# A singular value under this is a direction that changes nothing.
FLAT = 1e-13
# The fewest toys that repay finding a typical curvature, and the most whose mean it is.
FEWEST_SHARING = 4


def widened(values: Floats, shape: tuple[int, ...]) -> Floats:
    """`np.broadcast_to`, which would take a tenth of a small fit's time where there is nothing to do."""
    return values if values.shape == shape else np.broadcast_to(values, shape)


@dataclass
class Fits(Members):
    """A local maximum for each member of a batch."""

    # (parameters, members)
    theta: Floats
    # Minus the log likelihood's kernel; infinite where no parameter value allows the data.
    value: Floats
    converged: Flags
    # Whether the maximum is at a kink, or on a limit that the model implies.
    stuck: Flags

    def __post_init__(self) -> None:
        # The last evaluation, from which a fit of the same data in a wider space can carry on.
        self.last: Point | None = None

    def put(self, places: Indices, other: "Fits") -> None:
        self.last = None if len(places) else self.last
        super().put(places, other)

    @property
    def best(self) -> "Fits":
        """The member with the highest likelihood."""
        return self.pick(np.array([self.value.argmin()]))

    def ranks(self) -> Floats:
        """A fit that fell without end, as onto a mixture's spike, ranks behind any that converged."""
        return np.where(self.converged | np.isinf(self.value), self.value, 1e300)

    def lowest_of(self, tries: int, finished: bool = True) -> "Fits":
        """Members are `tries` runs of all the data sets, one after another. Keeps each data set's best."""
        ranks = (self.ranks() if finished else self.value + 1e-4 * ~self.converged).reshape(tries, -1)
        return self.pick(ranks.argmin(axis=0) * ranks.shape[1] + np.arange(ranks.shape[1]))

    def improve(self, other: "Fits", places: Indices | None = None) -> None:
        """Takes each of the other's fits that is better than the one at its place."""
        places = np.arange(len(self.value)) if places is None else places
        better = other.ranks() < self.ranks()[places]
        self.put(places[better], other.pick(np.flatnonzero(better)))


@dataclass(frozen=True)
class Space:
    """Where a fit may go. Limits are (parameters, members), or one column for all members."""

    lower: Floats
    upper: Floats
    # Definitions, and the values at which they are held: one for all members, or one for each.
    definitions: tuple[tuple[Formulas, Floats], ...] = ()

    def among(self, members: Indices) -> "Space":
        def pick(values: Floats) -> Floats:
            return values if values.shape[-1] == 1 else values[..., members]

        definitions = tuple((formulas, pick(target)) for formulas, target in self.definitions)
        return Space(pick(self.lower), pick(self.upper), definitions)

    def holding(self, elements: Indices | Flags, values: Floats) -> "Space":
        """This space with those elements fixed at `values`, which is (elements, members) or (elements, 1)."""
        zeros = np.zeros(values.shape[1])
        lower, upper = self.lower + zeros, self.upper + zeros
        lower[elements] = upper[elements] = values
        return Space(lower, upper, self.definitions)

    def contains(self, thetas: Floats) -> Flags:
        return np.asarray(((thetas >= self.lower) & (thetas <= self.upper)).all(axis=0))

    @cached_property
    def free(self) -> Flags:
        return np.asarray((self.lower < self.upper).any(axis=1))


@dataclass(frozen=True)
class Fitter:
    """Local maximum-likelihood fits, from given starts to a given EDM (`tolerance`)."""

    likelihood: Likelihood
    tolerance: float = TOY_TOLERANCE
    # For an ill-conditioned model: its curvature at a typical fit, and that fit, recentred if the model is.
    root: Root | None = None
    centre: Floats | None = None
    # The rounding of the log likelihood, where it is more than usual.
    noise: float = 0.0
    # Whether to step by the Hessian where first derivatives would give a curvature.
    is_exact: bool = False
    # Whether the toys of a batch begin with steps by the curvature that is typical of them.
    shares_curvature: bool = False
    # A curvature by which every fit begins, in the coordinates that fits work in.
    typical: Preconditioner | None = None
    # Whether a converged estimate takes its last Newton step, which costs no evaluation.
    extrapolates: bool = False

    def near(self, batch: Batch, theta: Floats, curvature: str) -> "Fitter":
        """For fits near theta: they step by gradients and that curvature there, which is factored once."""
        likelihood, coordinates = self.likelihood.fitted_at(theta)
        if self.root is not None or not likelihood.has_quick_gradient:
            return self
        return replace(self, typical=Preconditioner(curvature_at(likelihood, batch, coordinates, curvature)))

    def fit(
        self,
        batch: Batch,
        start: Floats | Fits,
        space: Space,
        rows: Indices | None = None,
        steps: int | None = None,
        **manner: Unpack[Manner],
    ) -> Fits:
        """Integer parameters keep their starting values. Fits to start from must be of this likelihood.

        With `steps`, takes at most that many by the quickest means, and the value of a member that has not
        converged is a forecast. Only then does `manner` count.
        """
        rows = np.arange(size_of(batch)) if rows is None else rows
        last, start = (start.last, start.theta) if isinstance(start, Fits) else (None, start)
        start = start if last is None else last.x
        start = widened(start, (self.likelihood.size, len(rows))).clip(space.lower, space.upper)
        if self.likelihood.origins is not None:
            return self.fit_recentred(batch, start, space, rows, steps, **manner)
        if (integer := self.likelihood.integer).any():
            space = space.holding(integer, start[integer])
        is_whole = steps is None or steps >= SCORING_STEPS
        if is_whole and not space.definitions and (typical := self.typical_of(batch, start, rows)):
            return self.fit_sharing(typical, batch, start, space, rows, steps, **manner)
        descent, x = self.descent(BatchedNLL(self.likelihood, batch, rows), start, space)
        if space.definitions:
            found = constrained_jointly(descent, x, space.definitions, steps)
        else:
            first = last if last is not None and self.root is None and np.array_equal(last.x, x) else x
            found = descent.surely(first) if steps is None else descent.quickly(first, steps, **manner)
        value = found.estimate
        if steps is not None and steps <= 2:
            value = found.value - np.where(np.isfinite(found.edm), found.edm, 0.0)
        x = found.x
        if self.extrapolates:
            x = np.where(found.converged, newton_target(found, descent.lower, descent.upper), x)
        theta = descent.nll.theta(x)
        fits = Fits(np.clip(theta, space.lower, space.upper), value, found.converged, found.stuck)
        if self.root is None and not space.definitions and not found.stuck.any():
            fits.last = Point(found.x, found.value, found.gradient, found.curvature)
        return fits

    def typical_of(self, batch: Batch, start: Floats, rows: Indices) -> Preconditioner | None:
        if not self.shares_curvature or min(len(rows), size_of(batch)) < FEWEST_SHARING:
            return self.typical
        some = np.arange(min(len(rows) // FEWEST_SHARING**2 + 1, FEWEST_SHARING))
        objective = BatchedNLL(self.likelihood, batch, rows).objective(self.likelihood.usual)
        return Preconditioner(objective(start[:, some], some)[2].mean(axis=-1))

    def fit_sharing(
        self,
        typical: Preconditioner,
        batch: Batch,
        start: Floats,
        space: Space,
        rows: Indices,
        steps: int | None,
        **manner: Unpack[Manner],
    ) -> Fits:
        """By gradients and one typical curvature. Members that this does not settle go on by their own."""
        nll, own = (
            BatchedNLL(self.likelihood, batch, rows),
            replace(self, shares_curvature=False, typical=None),
        )
        lower, upper = np.broadcast_to(space.lower, start.shape), np.broadcast_to(space.upper, start.shape)
        found = quasi_newton.minimise(nll.slopes(), start, lower, upper, typical, self.tolerance)
        fits = Fits(*found, np.zeros(len(rows), bool))
        if len(left := np.flatnonzero(~fits.converged)):
            fits.put(
                left, own.fit(batch, fits.theta[:, left], space.among(left), rows[left], steps, **manner)
            )
        return fits

    def fit_recentred(
        self,
        batch: Batch,
        start: Floats,
        space: Space,
        rows: Indices,
        steps: int | None,
        **manner: Unpack[Manner],
    ) -> Fits:
        """In the coordinates of `Origins`, except for members that a limit on a shifted parameter stops."""
        origins = self.likelihood.origins
        assert origins is not None
        plain = Fitter(self.likelihood.as_declared, self.tolerance, noise=self.noise)
        if ((space.lower == space.upper) & (space.lower != 0))[origins.shifted].any():
            return plain.fit(batch, start, space, rows, steps, **manner)
        definitions = tuple((origins.formulas(formulas), value) for formulas, value in space.definitions)
        fits = replace(self, likelihood=self.likelihood.recentred).fit(
            batch,
            origins.moved(start, 1),
            Space(*origins.limits(space.lower, space.upper), definitions),
            rows,
            steps,
            **manner,
        )
        fits.theta, fits.last = origins.moved(fits.theta, -1), None
        if len(outside := np.flatnonzero(~space.contains(fits.theta))):
            fits.put(outside, plain.fit(batch, start[:, outside], space.among(outside), rows[outside], steps))
        return fits

    def descent(self, nll: BatchedNLL, start: Floats, space: Space) -> tuple[Descent, Floats]:
        """The minimisation problem, and the start in its coordinates x: whitened ones if the model is ill-
        conditioned.
        """
        lower, upper = widened(space.lower, start.shape), widened(space.upper, start.shape)
        if self.root is None or self.centre is None:
            is_compact = self.likelihood.low_rank is not None and not space.definitions
            return Descent(
                nll, lower, upper, self.tolerance, self.noise, (), self.is_exact, is_compact
            ), start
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
        return Descent(replace(nll, basis=basis), *unlimited, self.tolerance, self.noise, (walls,)), x
