"""From a start to a local minimum of the NLL: quick Newton steps, and slower fallbacks if those fail."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.likelihood.evaluators import Derivatives
from inference.likelihood.nll import BatchedNLL
from inference.numerics import simplex
from inference.numerics.joint_newton import minimise_jointly
from inference.numerics.linear import diagonal
from inference.numerics.newton import Manner, Minimum, Objective, Point, leap, minimise

SCORING_STEPS = 12
NEWTON_STEPS = 60
# A member that can go no lower, with no more than this left to gain, has met the rounding of its likelihood.
ROUNDING = 1e-3
SIMPLEX_MOST_PARAMETERS = 12
COLLAPSE = 1e-12
LEAPS = 12
# A parameter that changes the NLL by less than this, between its limits, has no effect.
IDLE = 1e-9


@dataclass(frozen=True)
class Descent:
    """One batch of minimisations. `lower` and `upper` limit x, and are (parameters, members)."""

    nll: BatchedNLL
    lower: Floats
    upper: Floats
    tolerance: float
    noise: float = 0.0
    # Further terms to minimise.
    extras: tuple[Objective, ...] = ()
    # Whether even the first steps use the Hessian.
    is_exact: bool = False
    # Whether the usual curvature may be left in a form of low rank, as it may if nothing is added to it.
    is_compact: bool = False

    def among(self, members: Indices) -> "Descent":
        def narrowed(extra: Objective) -> Objective:
            return lambda x, some: extra(x, members[some])

        return replace(
            self,
            nll=self.nll.among(members),
            lower=self.lower[:, members],
            upper=self.upper[:, members],
            extras=tuple(map(narrowed, self.extras)),
        )

    def objective(self, curvature: str, push: float = 0.0) -> Objective:
        """The NLL plus the `extras`, with that kind of curvature. `push` is the barrier's weight."""
        likelihood = self.nll.objective(curvature, push)

        def total(x: Floats, members: Indices) -> Derivatives:
            value, gradient, bend = likelihood(x, members)
            for extra in self.extras:
                more = extra(x, members)
                value, gradient, bend = value + more[0], gradient + more[1], bend + more[2]
            return value, gradient, bend

        return total

    @property
    def usual(self) -> str:
        return "hessian" if self.is_exact else "low rank" if self.is_compact else self.nll.likelihood.usual

    def quickly(self, start: Floats | Point, steps: int = SCORING_STEPS, **manner: Unpack[Manner]) -> Minimum:
        """At most that many trust-region steps by the cheapest curvature, with no fallback."""
        return self.newton(start, self.usual, steps=steps, **manner)

    def surely(self, start: Floats | Point) -> Minimum:
        """`quickly`, and then `retry` for the members that have not converged."""
        # At low rank, one step by the Hessian costs dozens of the usual ones.
        steps = NEWTON_STEPS if self.is_compact else SCORING_STEPS
        return self.retry(self.quickly(start, steps), start.x if isinstance(start, Point) else start)

    def is_collapsing(self, x: Floats, start: Floats) -> Flags:
        """Whether a member is closing in on a limit that it cannot reach, as a width does on zero."""
        with np.errstate(all="ignore"):
            shares = np.fmin((x - self.lower) / (start - self.lower), (self.upper - x) / (self.upper - start))
        return np.asarray(((shares > 0) & (shares < COLLAPSE)).any(axis=0))

    def retry(
        self, found: Minimum, start: Floats, wanted: Flags | bool = True, worth_simplex: Flags | bool = True
    ) -> Minimum:
        """Takes each member that has not converged through the fallbacks in turn, keeping whatever is lowest.

        One that none of them settles stays `converged = False`. That is how the fit of a toy fails.
        """
        if found.converged.all() and not self.nll.likelihood.model.has_latent:
            return found
        means: list[Callable[[Descent, Minimum, Floats], Minimum]] = [
            Descent.by_newton,
            Descent.without_idle,
            Descent.without_fixed,
            Descent.by_barrier,
            Descent.by_leaps,
            Descent.by_simplex,
        ]
        if self.nll.likelihood.model.has_latent:
            # A latent spread can be zero, so one that is next to it is put there, and is no collapse.
            is_near = ~found.converged & (found.x - self.lower < COLLAPSE * (start - self.lower))
            found.x[:] = np.where(is_near, self.lower, found.x)
        for mean in means:
            unsettled = (
                wanted & ~found.converged & np.isfinite(found.value) & ~self.is_collapsing(found.x, start)
            )
            if not unsettled.any():
                break
            unsettled &= worth_simplex | (mean is not Descent.by_simplex)
            if not len(left := np.flatnonzero(unsettled & (found.walled | (mean is not Descent.by_barrier)))):
                continue
            again = mean(self.among(left), found.pick(left), start[:, left])
            if len(again.curvature) != len(found.curvature):
                again.curvature = self.objective(self.usual)(again.x, left)[2]
            allowance = np.where(again.converged, max(self.tolerance, 1e-7), 0.0)
            better = np.flatnonzero(again.estimate <= found.value[left] + allowance)
            walled = found.walled[left] | again.walled
            found.put(left[better], again.pick(better))
            found.walled[left] = walled
        return self.past_idle(found) if self.nll.likelihood.model.has_latent else found

    @np.errstate(all="ignore")
    def is_idle(self, found: Minimum) -> Flags:
        widths = self.upper - self.lower
        return np.asarray((widths > 0) & (np.abs(diagonal(found.curvature)) * widths**2 < IDLE))

    def without_idle(self, last: Minimum, start: Floats) -> Minimum:
        """Fallback: in a latent model, holds what has no effect, since its curvature is only noise."""
        if not self.nll.likelihood.model.has_latent or not (idle := self.is_idle(last)).any():
            return last
        lower, upper = (np.where(idle, last.x, limit) for limit in (self.lower, self.upper))
        found = replace(self, lower=lower, upper=upper).newton(last.x)
        found.converged &= (self.is_idle(found) >= idle).all(axis=0)
        return found

    @np.errstate(all="ignore")
    def past_idle(self, found: Minimum) -> Minimum:
        """Tries both limits of each parameter that has no effect, as a correlation has none while one of its
        standard deviations is zero. Only at another correlation may that standard deviation want to grow.
        """
        idle = self.is_idle(found) & found.converged
        for i in np.flatnonzero(idle.any(axis=1)):
            members = np.flatnonzero(idle[i])
            for limit in (self.lower, self.upper):
                x, own = found.x[:, members], self.among(members)
                # Two standard deviations may have to leave zero together.
                at_zero = (x == own.lower) & (x < own.upper) & ~idle[:, members]
                x += np.where(
                    at_zero & (at_zero.sum(axis=0) > 1), natural_widths(x, found.curvature[..., members]), 0
                )
                # Not quite to the limit: in a corner, REML's differences have no room either way.
                x[i] += 0.99 * (limit[i, members] - x[i])
                again = own.quickly(x, NEWTON_STEPS)
                level = found.estimate[members] - max(self.tolerance, IDLE)
                if len(slow := np.flatnonzero(~again.converged & (again.value < level))):
                    again.put(slow, own.among(slow).newton(again.x[:, slow]))
                lower = again.converged & (again.estimate < level)
                found.put(members[lower], again.pick(np.flatnonzero(lower)))
        return found

    def newton(
        self,
        x: Floats | Point,
        curvature: str = "hessian",
        push: float = 0.0,
        tolerance: float = 0.0,
        steps: int = NEWTON_STEPS,
        **manner: Unpack[Manner],
    ) -> Minimum:
        nll, limits = self.nll, (self.lower, self.upper)
        options: dict[str, Any] = {
            "tolerance": tolerance or self.tolerance,
            "steps": steps,
            "noise": self.noise,
        }
        if self.extras or nll.basis is not None or not (share := nll.share(curvature)):
            is_joint = curvature == "low rank" and nll.likelihood.model.is_pooled
            loop = minimise_jointly if is_joint else minimise
            return loop(self.objective(curvature, push), x, *limits, **options, **manner)
        start = x.x if isinstance(x, Point) else x
        found, evaluations = share.minimise(nll.rows, curvature, start, *limits, **options, **manner)
        nll.likelihood.evaluations[curvature] += evaluations
        return found

    def by_newton(self, last: Minimum, start: Floats) -> Minimum:
        """Fallback: steps by the exact Hessian."""
        # Against an implied limit, plain steps get nowhere, and the barrier takes over.
        found = self.newton(last.x, steps=NEWTON_STEPS if self.nll.likelihood.model.has_latent else 30)
        found.converged |= (found.edm < ROUNDING) & found.stuck
        found.stuck[:] = False
        return found

    def without_fixed(self, last: Minimum, start: Floats) -> Minimum:
        """Fallback: no derivatives in fixed parameters. An infinite one, as of sqrt(v) at 0, spoils all the
        others.
        """
        blocks = self.nll.likelihood.model.layout.blocks
        held = tuple(
            b.name for b in blocks if not b.latent and np.all(self.lower[b.span] == self.upper[b.span])
        )
        if not held or last.is_finite.all():
            return last
        return replace(self, nll=replace(self.nll, held=held)).by_newton(last, start)

    def by_barrier(self, last: Minimum, start: Floats) -> Minimum:
        """Fallback: a shrinking log barrier (Fiacco and McCormick 1968), for a maximum on a limit that the
        model implies.
        """
        model = self.nll.likelihood.model
        if model.has_latent and not any(block.ordered for block in model.layout.blocks):
            return last
        x = np.clip(last.x + 0.01 * (start - last.x), self.lower, self.upper)
        rows = sum(values[0].size for values in self.nll.batch.values())
        final = max(self.tolerance, 1e-9) / (10 * rows)
        x = self.off_the_walls(x, 0.1 / rows)
        for push in np.geomspace(0.1 / rows, final, int(np.log10(0.1 / rows / final) / 1.5) + 2):
            found = self.newton(x, "barrier", push, tolerance=push / (10 if push > 2 * final else 1000))
            x = found.x
        found.value = self.objective("barrier")(x, np.arange(x.shape[1]))[0]
        found.stuck[:] = True
        return found

    def off_the_walls(self, x: Floats, push: float) -> Floats:
        """Exactly on an implied limit the barrier has no slope, so coordinates are nudged off it."""
        objective, members = self.objective("barrier", push), np.arange(x.shape[1])
        lowest, _, curvature = objective(x, members)
        widths = natural_widths(x, curvature)
        for i in np.flatnonzero((self.lower < self.upper).any(axis=1))[:30]:
            for side in (-1e-4, 1e-4):
                moved = x.copy()
                moved[i] = np.clip(x[i] + side * widths[i], self.lower[i], self.upper[i])
                value = objective(moved, members)[0]
                freed = value < lowest - 100 * push
                x, lowest = np.where(freed, moved, x), np.where(freed, value, lowest)
        return x

    def by_leaps(self, last: Minimum, start: Floats) -> Minimum:
        return self.quickly(leap(self.objective(self.usual), last.x, self.lower, self.upper, LEAPS), 30)

    def by_simplex(self, last: Minimum, start: Floats) -> Minimum:
        """Fallback: Nelder and Mead's simplex, for kinks and steps, where derivatives mislead."""
        moves = self.lower < self.upper
        if moves.any(axis=1).sum() > SIMPLEX_MOST_PARAMETERS:
            return last
        objective = self.objective(self.usual)
        widths = natural_widths(last.x, objective(last.x, np.arange(len(last.value)))[2])

        def value(x: Floats, members: Indices) -> Floats:
            return objective(np.clip(x, self.lower[:, members], self.upper[:, members]), members)[0]

        x, converged = simplex.search(value, last.x, widths * moves, max(self.tolerance, 1e-10))
        found = self.quickly(x, steps=0)
        found.edm[:], found.converged, found.stuck[:] = (
            0.0,
            converged & ~self.is_collapsing(x, start),
            True,
        )
        return found


@np.errstate(all="ignore")
def natural_widths(x: Floats, curvature: Floats) -> Floats:
    """(size, members): each coordinate's conditional error or, with no curvature, a tenth of its size."""
    widths = np.abs(diagonal(curvature)) ** -0.5
    return np.where(np.isfinite(widths) & (widths > 0), widths, 0.1 * np.abs(x) + (x == 0))
