"""Local maxima of one data set's likelihood, from many dispersed starts at once."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.fit.local.fitter import Fits, Fitter, Space
from inference.fit.search.forcing import forcing_grids, forcing_waves
from inference.fit.search.grids import MEMBERS_AT_ONCE, grids_over, most_promising, search_positions
from inference.fit.search.landmarks import along_data, at_events, beside_poles, inner_edges
from inference.fit.search.logarithms import PLAIN_STEPS, descended, logarithmic, over_decades
from inference.fit.search.race import (
    AGREEMENT,
    FIRST_LOOK,
    FORGOTTEN,
    RACE_STEPS,
    RACE_TOLERANCE,
    RACING,
    is_level,
    race_manner,
    starters,
    winners,
)
from inference.fit.search.rugged import SCANNING_WORK, extremes, rugged_elements
from inference.fit.search.starts import candidates, constrained
from inference.formula.tree import Name, Node
from inference.likelihood.curvature import curvature_at, root_at
from inference.likelihood.nll import BatchedNLL, same
from inference.model.formulas import SOLUTION
from inference.model.model import Model
from inference.model.simulate import Batch
from inference.model.structure import is_tame
from inference.model.work import solver_of

# The operations for scoring the candidates, which set how many there are.
SEARCH_WORK, SAMPLED_WORK, TAME_COST = 3e7, 2e6, 1e4
FEWEST, MOST = 24, 384
# However many parameters are constrained, this many candidates, or a dozen fits, try both sides of each.
FOR_CONSTRAINED = 120
# While this share of the starts that converge agree, no other maximum is suspected.
CONSENSUS = 0.7
FURTHER_ROUNDS = 10
# A program without derivatives compiles this many times as quickly as a Hessian.
QUICKER = 4
# The pairs of so many rates fill one call of the solver.
MOST_EXCHANGED = 8
# With maxima of this many heights, the best must be reached twice, in this many more rounds of fresh starts.
MANY, CONFIRMING_ROUNDS = 8, 3
COUPLED_EDGES = (
    "The likelihood jumps wherever an edge passes an event, and several parameters move one edge, so there "
    "may be a higher maximum: make each edge a parameter."
)
REACHED_ONCE = (
    "The likelihood has many maxima, and the highest was reached only once, so there may be a higher one: "
    "narrow the limits, or give a `start`."
)
MAGNITUDES, MOST_IDLE = np.outer([-1, 1], np.logspace(-24, 24, 97)).ravel(), 4
EXPONENTS = [0, 1, -1, 2, -2, 4, -4, 7, -7, 11, -11, 16, -16, 22, -22, 29, -29]


@dataclass(frozen=True)
class Maxima:
    """What a search found. The first two fits come from the user's own start."""

    fits: Fits
    are_many: bool = False
    # Why there may be a higher maximum, and anything else that the user should know.
    doubt: str = ""
    note: str = ""


@dataclass(frozen=True)
class Multistart:
    fitter: Fitter
    batch: Batch
    space: Space

    @property
    def model(self) -> Model:
        return self.fitter.likelihood.model

    @property
    def constrained(self) -> Flags:
        return constrained(self.model)

    @property
    def forcing(self) -> list[int]:
        """The frequencies in the rates of `ode`. Grids cover them, since a wild guess is slow to solve."""
        theta = self.model.example[: self.fitter.likelihood.size]
        return [wave.element for wave in forcing_waves(self.model, self.space, theta)]

    def fit(self, starts: Floats, steps: int | None = None, quorum: float = 1.0, wary: bool = True) -> Fits:
        rows = same(starts.shape[1])
        if steps and logarithmic(self.model, self.space).any():
            starts, steps = descended(self.fitter, self.batch, starts, self.space, steps, quorum), PLAIN_STEPS
        return self.fitter.fit(self.batch, starts, self.space, rows, steps, quorum=quorum, wary=wary)

    def values(self, thetas: Floats, roughly: bool = False, calls: int = 1) -> Floats:
        """The NLL at each column. `calls` is how many times so many columns will be asked for."""
        likelihood = self.fitter.likelihood.for_search if roughly else self.fitter.likelihood
        nll = BatchedNLL(likelihood, self.batch, same(thetas.shape[1]))
        # A program without derivatives repays its compiling only where they are dear.
        dear = likelihood.cost(self.batch) > (1e6 if likelihood.low_rank else 1e5) and (
            likelihood.size > 8 or not likelihood.pieces_of(self.batch)
        )
        dear &= not likelihood.is_brief or likelihood.repays_compiling(self.batch, FEWEST)
        dear |= calls > 1 and likelihood.repays_compiling(self.batch, QUICKER * calls * thetas.shape[1])
        if likelihood.prefers_gradients(self.batch):
            values = nll.slopes()(thetas, np.arange(thetas.shape[1]))[0]
        elif likelihood.prior is None and (self.model.has_latent or dear):
            return -nll.log_kernels(thetas, roughly)
        else:
            values = nll.objective(likelihood.leanest)(thetas, np.arange(thetas.shape[1]))[0]
        return np.where(np.isnan(values), np.inf, values)

    def guesses(self, rng: np.random.Generator, count: int) -> Floats:
        thetas = candidates(self.model, rng, count).T[: self.fitter.likelihood.size]
        return np.clip(over_decades(thetas, self.model, self.space, rng), self.space.lower, self.space.upper)

    def conditioned(self, theta: Floats) -> "Multistart":
        likelihood = self.fitter.likelihood
        root = root_at(likelihood, self.batch, theta, self.space.free & ~likelihood.integer)
        return (
            replace(self, fitter=replace(self.fitter, root=root, centre=theta))
            if root.ill_conditioned
            else self
        )

    def by_gradients(self, theta: Floats | None = None, curvature: str = "scoring") -> "Multistart":
        """With fits that step by one curvature, if each is dear: that at theta, or at the plainest guess."""
        if not self.fitter.likelihood.prefers_gradients(self.batch):
            return self
        theta = self.guesses(np.random.default_rng(0), 1)[:, 0] if theta is None else theta
        return replace(self, fitter=self.fitter.near(self.batch, theta, curvature))

    def with_noise_at(self, theta: Floats) -> "Multistart":
        """Measures the rounding of the likelihood, which is large where data lie very close to the model."""
        jitter = (
            1 + 4e-16 * np.random.default_rng(0).integers(-2, 3, (len(theta), 6)) * self.space.free[:, None]
        )
        values = self.values(
            np.where(self.fitter.likelihood.integer[:, None], theta[:, None], theta[:, None] * jitter)
        )
        noise = 3 * float(values.std()) if np.isfinite(values).all() else 0.0
        return replace(self, fitter=replace(self.fitter, noise=noise)) if 1e-7 < noise < 0.5 else self

    def at_a_glance(self) -> Fits | None:
        """The maximum, where the form of the model lets a few starts settle it."""
        likelihood = self.fitter.likelihood
        if likelihood.has_one_maximum:
            start = np.clip(self.model.example[: likelihood.size, None], self.space.lower, self.space.upper)
            fits = self.fit(start, steps=RACE_STEPS, wary=False)
            found = fits if fits.converged[0] else None
        elif self.may_race:
            found = self.by_agreement()
        else:
            return None
        return found if found and not len(self.on_plateau(found.theta[:, 0])) else None

    def from_one_start(self, hints: Floats | None) -> Fits:
        """For a mixed model with so many groups that it has no rival maxima, and each step is dear."""
        if hints is not None:
            return self.fit(hints[:, :1], wary=False)
        likelihood, model, space = self.fitter.likelihood, self.model, self.space
        is_scale, given = space.lower == 0, model.start[: likelihood.size, None]
        theta = np.where(np.isinf(space.upper - space.lower), 0.0, model.example[: likelihood.size, None])
        rows = np.concatenate([values.ravel() for values in model.data.values()])
        scale = rows.std() / 2 if likelihood.mixed.predictor.is_normal else 0.5
        theta = np.where(np.isnan(given), np.where(is_scale & np.isinf(space.upper), scale, theta), given)
        theta, is_limited = np.clip(theta, space.lower, space.upper), np.isfinite(space.lower[:, 0])
        held = self.fitter.fit(
            self.batch, theta, space.holding(is_limited, theta[is_limited]), same(1), steps=2
        )
        return self.fit(held.theta, steps=50, wary=False)

    @property
    def may_race(self) -> bool:
        likelihood = self.fitter.likelihood
        return likelihood.prior is None and likelihood.cost(self.batch) < TAME_COST and is_tame(self.model)

    def by_agreement(self) -> Fits | None:
        thetas = self.guesses(np.random.default_rng(0), FIRST_LOOK)
        starts = thetas[:, starters(self.values(thetas))]
        fitter = replace(self.fitter, tolerance=max(self.fitter.tolerance, RACE_TOLERANCE))
        fits = fitter.fit(self.batch, starts, self.space, same(RACING), RACE_STEPS, **race_manner(self.model))
        first, is_agreed = winners(fits.value, fits.converged)
        return fits.pick(np.array([first])) if is_agreed else None

    def explore(self, hints: Floats | None) -> Maxima:
        """Dispersed starts, grids where the model calls for them, and hops from the best maxima.

        All fits are infinite if the data seem impossible.
        """
        if not self.space.free.any():
            return Maxima(self.fit(self.space.lower, steps=0))
        likelihood = self.fitter.likelihood
        hinted = hints is not None or not np.isnan(self.model.start).all()
        if likelihood.is_large_mixed and (only := self.from_one_start(hints)).converged[0]:
            return Maxima(only)
        if (likelihood.has_one_maximum or not hinted) and (found := self.at_a_glance()) is not None:
            return Maxima(found)
        rng, work = np.random.default_rng(0), SAMPLED_WORK if likelihood.sampled == 1 else SEARCH_WORK
        count = int(np.clip(work / likelihood.cost(self.batch), FEWEST, MOST))
        if self.constrained.any():
            count = min(count, FOR_CONSTRAINED + FEWEST * int((self.space.free & ~self.constrained).sum()))

        def dispersed(count: int, hints: Floats | None = None) -> Fits:
            starts = self.promising(rng, count)
            return self.fit(starts if hints is None else np.hstack([starts, hints]), steps=100, quorum=0.5)

        fits = dispersed(count, hints)
        for _ in range(FURTHER_ROUNDS):
            if np.isfinite(fits.value).any():
                break
            fits = dispersed(4 * count)
        if not np.isfinite(fits.value).any():
            return Maxima(fits)
        independent, on_grids = [fits], self.on_grids(fits, 40 * count)
        fits = self.with_hops(rng, Fits.joined([fits, *on_grids]), count)
        if escaped := self.off_plateau(fits, 40 * count):
            on_grids += escaped
            fits = self.with_hops(rng, Fits.joined([fits, *escaped]), count)
        fits = Fits.joined([fits, *self.with_rates_exchanged(fits)])
        if edges := [] if self.model.has_latent else inner_edges(self.model):
            return self.along_edges(edges, fits, 2 * count)
        if len(heights_of(fits)) < MANY:
            return Maxima(fits)
        scans, unscanned = self.along_rugged(fits)
        fits = Fits.joined([fits, *scans])
        for rounds in range(CONFIRMING_ROUNDS + 1):
            heights = heights_of(fits)
            stands_out = len(heights) < 2 or heights[1] > FORGOTTEN
            # A hop often leads straight back, which says little unless no other maximum comes near.
            is_confirmed = not len(heights) or arrivals([fits] if stands_out else independent, fits) > 1
            if is_confirmed or (arrivals([*on_grids, *scans], fits) and (stands_out or not unscanned)):
                return Maxima(fits, are_many=True)
            if rounds < CONFIRMING_ROUNDS:
                independent.append(dispersed(2 * count))
                fits = Fits.joined([fits, independent[-1]])
        return Maxima(fits, are_many=True, doubt=REACHED_ONCE)

    def with_rates_exchanged(self, fits: Fits) -> list[Fits]:
        """Two rates of `ode` may trade places, as absorption and elimination do, if the rest follow."""
        if solver_of(self.model) is None:
            return []
        best, free = fits.best, self.space.free & ~self.fitter.likelihood.integer
        rates = np.flatnonzero(free & self.model.elements_read(Name(SOLUTION))[: len(free)])
        if not 2 <= len(rates) <= MOST_EXCHANGED:
            return []
        pairs = np.array(list(combinations(rates, 2))).T
        members = np.arange(pairs.shape[1])
        thetas, is_held = best.theta.repeat(len(members), axis=1), np.zeros((len(free), len(members)), bool)
        thetas[pairs, members], is_held[pairs, members] = thetas[pairs[::-1], members], True
        thetas = np.clip(thetas, self.space.lower, self.space.upper)
        lower, upper = (np.where(is_held, thetas, end) for end in (self.space.lower, self.space.upper))
        held = replace(self, space=replace(self.space, lower=lower, upper=upper)).fit(thetas, steps=15)
        near = held.value < best.value[0] + FORGOTTEN
        return [self.fit(held.theta[:, near], steps=30)] if near.any() else []

    def along_edges(self, edges: list[Node], fits: Fits, points: int) -> Maxima:
        """Each edge in turn is held beside the events, while the other parameters are fitted."""
        model, free = self.model, self.space.free & ~self.fitter.likelihood.integer
        moving = np.any([model.elements_read(edge)[: len(free)] & free for edge in edges], axis=0)
        for edge in edges * 2:
            for element, values in at_events(edge, model, fits.best.theta[:, 0], free, points):
                thetas = fits.best.theta.repeat(len(values), axis=1)
                thetas[element] = np.clip(values, self.space.lower[element], self.space.upper[element])
                space = self.space.holding(moving, thetas[moving])
                held = self.fitter.fit(self.batch, thetas, space, same(len(values)), steps=12).best
                held.stuck[:] = True
                fits = Fits.joined([fits, held])
        is_coupled = any((model.elements_read(edge)[: len(free)] & free).sum() > 1 for edge in edges)
        return Maxima(fits, are_many=True, doubt=COUPLED_EDGES if is_coupled else "")

    def along_rugged(self, fits: Fits) -> tuple[list[Fits], bool]:
        """Fits from scans through the best one; and whether any scan was left out for its cost."""
        likelihood, found, skipped = self.fitter.likelihood, [], False
        room = SCANNING_WORK / likelihood.cost(self.batch)
        for scan in rugged_elements(likelihood, self.batch, self.space, fits):
            if scan.element in self.forcing:
                continue
            if scan.points > room:
                skipped = True
                continue
            room, thetas = room - scan.points, fits.best.theta.repeat(scan.points + 3, axis=1)
            thetas[scan.element] = np.linspace(scan.low, scan.high, thetas.shape[1])
            parts = np.array_split(thetas, 1 + thetas.shape[1] // MEMBERS_AT_ONCE, axis=1)
            if len(chosen := extremes(np.concatenate([self.values(part, roughly=True) for part in parts]))):
                found.append(
                    self.from_grid(
                        fits.best.theta,
                        np.array([scan.element]),
                        thetas[[scan.element]][:, chosen],
                        40 * MOST,
                        False,
                    )
                )
        return found, skipped

    def with_hops(self, rng: np.random.Generator, fits: Fits, count: int) -> Fits:
        idle, patience = 0, 3 if count > 2 * FEWEST and not self.fitter.likelihood.sampled else 1
        for _ in range(FURTHER_ROUNDS):
            lowest = fits.value.min()
            if has_consensus(fits) or idle >= (patience if arrivals([fits], fits) < 12 else 1):
                break
            fits = Fits.joined([fits, self.fit(self.hops(rng, fits, count), steps=60, quorum=0.5)])
            idle = 0 if fits.value.min() < lowest - 1e-2 else idle + 1
        return fits

    def on_plateau(self, theta: Floats) -> Indices:
        """The free elements that have no effect at theta, as a logistic's has none far from its data."""
        likelihood = self.fitter.likelihood
        curvature = np.diag(curvature_at(likelihood, self.batch, theta, likelihood.usual))
        idle = np.flatnonzero(is_level(curvature, theta) & self.space.free)
        return idle[~self.constrained[idle]] if len(idle) else idle

    def off_plateau(self, fits: Fits, most: int) -> list[Fits]:
        """A fit stops on a plateau for want of a slope, so idle parameters are tried at every magnitude."""
        theta, found = fits.best.theta, []
        idle = self.on_plateau(theta[:, 0])
        for element in idle[~self.fitter.likelihood.integer[idle]][:MOST_IDLE]:
            values = np.unique(np.clip(MAGNITUDES, self.space.lower[element], self.space.upper[element]))
            found.append(self.from_grid(theta, np.array([element]), values[None], most))
        # A fit that is no better may only lie further out on the same plateau.
        return [each for each in found if each.value.min() < fits.value.min() - AGREEMENT]

    def promising(self, rng: np.random.Generator, count: int) -> Floats:
        """The best candidates, a few of them improved, and as many again that are merely possible."""
        thetas = self.guesses(rng, count)
        values, wanted = self.values(thetas, roughly=True), max(2, count // 20)
        ranked = np.argsort(values[1:], kind="stable") + 1
        others = rng.permutation(np.setdiff1d(np.flatnonzero(np.isfinite(values)), ranked[:wanted]))[
            : wanted - 1
        ]
        hinted = ~np.isnan(self.model.start[: len(thetas)])
        improved = self.by_coordinates(
            thetas[:, [0, *ranked[: wanted // 6]]], rng, int(np.clip(count // 8, 6, 32)), hinted
        )
        if hinted.any():
            given = self.space.holding(hinted, improved[hinted, :1])
            own = self.fitter.fit(self.batch, improved[:, :1], given, same(1), steps=15).theta
            # It is tried twice, since members take turns at short and long first steps.
            improved = np.hstack([own, own, improved[:, 1:]])
        return np.hstack([improved, thetas[:, ranked[:wanted]], thetas[:, others]])

    def by_coordinates(self, thetas: Floats, rng: np.random.Generator, tries: int, kept: Flags) -> Floats:
        """Tries other values, and other orders of magnitude, for one parameter at a time."""
        wanted = self.space.free & ~kept & ~self.constrained
        blocks = [
            block for block in self.model.layout.blocks if not block.latent and wanted[block.span].any()
        ]
        if not blocks:
            return thetas
        size, count = thetas.shape
        guesses, factors = self.guesses(rng, tries), 10.0 ** np.array(EXPONENTS[: tries // 2 * 2 + 1])
        for block in blocks:
            trials = np.repeat(thetas[:, None], tries + len(factors), axis=1)
            trials[block.span, : len(factors)] *= 1 if block.integer else factors[:, None]
            trials[block.span, len(factors) :] = guesses[block.span, :, None]
            trials = np.clip(trials.reshape(size, -1), self.space.lower, self.space.upper)
            values = self.values(trials, roughly=True, calls=len(blocks)).reshape(-1, count)
            # A gain too small to matter would only send a parameter to where it has no effect.
            values[0] -= 0.5
            thetas = trials[:, values.argmin(axis=0) * count + np.arange(count)]
        return thetas

    def hops(self, rng: np.random.Generator, fits: Fits, count: int) -> Floats:
        """The best maxima so far, each with a few of its parameters guessed afresh (Wales and Doye 1997)."""
        leaders = np.unique(np.round(fits.value, 2), return_index=True)[1][:3]
        guesses = self.guesses(rng, count)
        changed = rng.random(guesses.shape) < rng.uniform(1, 3.5, count) / self.space.free.sum()
        changed[self.forcing] = False
        thetas = np.where(changed, guesses, fits.theta[:, rng.choice(leaders, count)])
        values = np.where(
            (changed & self.space.free[:, None]).any(axis=0), self.values(thetas, roughly=True), np.inf
        )
        # The very best of them tend to lead straight back.
        return thetas[
            :, rng.permutation(np.argsort(values, kind="stable")[: count // 2])[: max(count // 6, 3)]
        ]

    def on_grids(self, fits: Fits, most: int) -> list[Fits]:
        """A narrow maximum is found only from nearby, so every place for one is tried from the best fit."""
        model, free, theta, points = self.model, self.space.free, fits.best.theta, most // 20
        positions = search_positions(model, self.space)
        found = []
        if grids := grids_over(self.space, positions):
            grid = next((g for g in reversed(grids) if g.shape[1] <= points), grids[min(2, len(grids) - 1)])
            found.append(self.from_grid(theta, positions, grid[..., 0], most))
        if solver_of(model) is not None:
            for element, values in forcing_grids(model, self.space, theta[:, 0]):
                # At a wrong frequency, the other parameters may have run off.
                for start in (theta, self.guesses(np.random.default_rng(0), 1)):
                    found.append(self.from_grid(start, np.array([element]), values[None], 40 * MOST))
            # Landmarks are found by NumPy, whose solver is slow.
            return found
        free = free & ~self.fitter.likelihood.integer
        landmarks = [] if model.has_latent else list(beside_poles(model, theta[:, 0], free, points))
        if not has_consensus(fits):
            landmarks += along_data(model, free & ~np.isin(np.arange(len(free)), positions), points // 4)
        for element, values in landmarks:
            values = np.unique(np.clip(values, self.space.lower[element], self.space.upper[element]))
            found.append(self.from_grid(theta, np.array([element]), values[None], most))
        return found

    def from_grid(
        self, theta: Floats, elements: Indices, grid: Floats, most: int, is_dense: bool = True
    ) -> Fits:
        """The elements are held at each column of the grid for a few steps, and the best are set free."""
        space, steps = self.space.holding(elements, grid), 2 if most < 40 * MOST else 4
        held = self.fitter.fit(self.batch, theta, space, same(grid.shape[1]), steps)
        chosen = most_promising(held.value[:, None], int(np.clip(most // 400, 3, 12)), continuous=is_dense)[
            :, 0
        ]
        return self.fit(held.theta[:, chosen], steps=60, quorum=0.7)


def arrivals(some: list[Fits], every: Fits) -> int:
    """How many of some fits converged on the best of all."""
    return sum(int(np.sum(f.converged & (f.value < every.value.min() + AGREEMENT))) for f in some)


def heights_of(fits: Fits) -> Floats:
    """How far each separate maximum lies below the best; none if that has yet to converge."""
    heights = np.unique(np.round(fits.value[fits.converged] - fits.value.min(), 1))
    return heights if len(heights) and not heights[0] else heights[:0]


def has_consensus(fits: Fits) -> bool:
    return bool(arrivals([fits], fits) >= max(2, CONSENSUS * fits.converged.sum()))
