"""The global maximum for each toy of a batch, by the cheapest plan that finds it on a trial batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats, Indices
from inference.fit.local.descent import SCORING_STEPS
from inference.fit.local.fitter import Fits, Fitter, Space
from inference.fit.periodic.scan import ALL_PEAKS, FrequencySearch, frequency_searches
from inference.fit.search.flips import Flips
from inference.fit.search.frequencies import is_solved
from inference.fit.search.grids import Screen, grids_over, over_grid, over_integers
from inference.fit.search.logarithms import PLAIN_STEPS
from inference.fit.search.polish import MOST_MODES
from inference.fit.search.predicted import FEWEST_TOYS, Predictor
from inference.fit.search.race import FORGOTTEN
from inference.fit.search.starts import candidates, constrained
from inference.likelihood.likelihood import SHARING_PASSES
from inference.model.simulate import Batch, rows_of, size_of

# A plan has missed a maximum if it falls short by this much in log likelihood.
MISSED = 0.02
# A share of the trial's toys.
RARE = 0.03
MOST_STARTS = 6
RESERVE = 16
STEPS_PER_FIT = 4
SCREENS = (Screen(0, 2), Screen(0, 4), Screen(2, 4), Screen(2, 12))
TRIAL_WORK = 3e8
# The peaks over a frequency that are fitted in each toy.
PEAKS = 3
# In log likelihood: a fit cut short this near to a maximum is probably on its way there.
NEARLY = 1.0


@dataclass(frozen=True)
class Maximiser:
    fitter: Fitter
    space: Space
    # Further starts, as columns, beside those that the caller gives.
    starts: Floats
    # Positions to search over, and the points at which to try them.
    positions: Indices
    grid: Floats | None = None
    screen: Screen | None = None
    # The steps that a toy of the trial batch took, on average.
    steps: float | None = None
    frequencies: tuple[FrequencySearch, ...] = ()
    flips: Flips | None = None

    @classmethod
    def plain(cls, fitter: Fitter, space: Space) -> "Maximiser":
        return cls(fitter, space, np.empty((fitter.likelihood.size, 0)), np.empty(0, int))

    def __call__(
        self,
        batch: Batch,
        starts: Sequence[Floats] | Fits,
        space: Space | None = None,
        rows: Indices | None = None,
    ) -> Fits:
        """Each start is (parameters, members), or one column; or they are the fits under a narrower
        hypothesis. `space` narrows this maximiser's own."""
        fitter, space = self.fitter, space or self.space
        rows = np.arange(size_of(batch)) if rows is None else rows
        earlier, starts = (starts, [starts.theta]) if isinstance(starts, Fits) else (None, starts)
        if not space.free.any() and not space.definitions:
            return fitter.fit(batch, starts[0], space, rows, steps=0)
        if searches := [search for search in self.frequencies if search.applies(space)]:
            fits = self.over_frequencies(searches, batch, starts[0], space, rows)
        elif earlier is not None and not self.starts.shape[1]:
            fits = fitter.fit(batch, earlier, space, rows)
        else:
            fits = self.from_starts(batch, [*starts, *self.starts.T[:, :, None]], space, rows)
        if len(lost := np.flatnonzero(~np.isfinite(fits.value) | ~fits.converged)):
            again = self.from_starts(batch, list(self.reserve.T[:, :, None]), space.among(lost), rows[lost])
            if space.definitions:
                # Where no fit reaches the values held, these come nearer than a start outside the model.
                unreached = np.flatnonzero(np.isinf(fits.value[lost]))
                fits.put(lost[unreached], again.pick(unreached))
            fits.improve(again, lost)
        if self.flips is not None:
            self.flips.improve(fits, fitter, batch, rows, space)
        if self.grid is not None:
            fits.improve(
                over_grid(fitter, batch, rows, starts[0], space, self.positions, self.grid, self.screen)
            )
        return over_integers(fitter, batch, rows, fits, space, self.screen, starts[0])

    def over_frequencies(
        self, searches: list[FrequencySearch], batch: Batch, start: Floats, space: Space, rows: Indices
    ) -> Fits:
        # Scoring suits a fitted amplitude, and unlike steps by the Hessian it does not leap a turn.
        is_held = any(search.wave.term.is_smooth and not is_solved(search.wave, space) for search in searches)
        fitter = replace(self.fitter, is_exact=True) if is_held else self.fitter
        fits = fitter.fit(batch, start, space, rows, SCORING_STEPS)
        for search in searches * min(len(searches), 2):
            found = search(batch, rows, fits.theta if len(searches) > 1 else start, space, PEAKS)
            # An equal maximum is the same wave, perhaps a turn on, so the start's own is finished and kept.
            if len(close := np.flatnonzero(~fits.converged & (fits.value < found.value + NEARLY))):
                fits.put(close, fitter.fit(batch, fits.theta[:, close], space.among(close), rows[close]))
            if len(better := np.flatnonzero(found.ranks() < fits.ranks() - 1e-3)):
                found, own = found.pick(better), fits.theta[:, better]
                fits.put(better, search.near(batch, rows[better], own, found, space.among(better)))
        return fits

    def from_starts(self, batch: Batch, starts: Sequence[Floats], space: Space, rows: Indices) -> Fits:
        if len(starts) == 1:
            return self.from_one_start(batch, starts[0], space, rows)
        every = np.hstack([np.broadcast_to(start, (len(start), len(rows))) for start in starts])
        owner = np.tile(np.arange(len(rows)), len(starts))
        tries = self.fitter.fit(batch, every, space.among(owner), rows[owner], steps=20, quorum=0.98)
        fits, lowest = tries.lowest_of(len(starts)), tries.lowest_of(len(starts), finished=False)
        if len(left := np.flatnonzero(~lowest.converged & np.isfinite(lowest.value))):
            again = self.fitter.fit(batch, lowest.theta[:, left], space.among(left), rows[left])
            fits.put(left[~fits.converged[left]], again.pick(np.flatnonzero(~fits.converged[left])))
            fits.improve(again, left)
        return fits

    def from_one_start(self, batch: Batch, start: Floats, space: Space, rows: Indices) -> Fits:
        """Many toys that share a start begin where their own data predict."""
        fitter, is_shared = self.fitter, start.shape[1] == space.lower.shape[1] == 1 and not space.definitions
        if not (
            is_shared
            and len(rows) >= size_of(batch) >= FEWEST_TOYS
            and Predictor.suits(fitter.likelihood, batch)
        ):
            return fitter.fit(batch, start, space, rows)
        start = start.clip(space.lower, space.upper)
        if (key := np.array([start, space.lower, space.upper]).tobytes()) not in self.predictors:
            self.predictors[key] = Predictor.of(fitter, start, space)
        predictor = self.predictors[key]
        return predictor.fit(batch, rows) if predictor else fitter.fit(batch, start, space, rows)

    @cached_property
    def predictors(self) -> dict[bytes, Predictor | None]:
        """By the start and the limits."""
        return {}

    @cached_property
    def reserve(self) -> Floats:
        """Starts for data that are impossible at the usual ones."""
        return candidates(self.fitter.likelihood.model, np.random.default_rng(0), RESERVE).T[
            : len(self.starts)
        ]

    def cost(self, batch: Batch) -> float:
        """The operations for one toy."""
        if self.steps is not None:
            transforms = sum(search.transform_cost(self.space) for search in self.frequencies)
            return self.steps * self.fitter.likelihood.cost(batch) + transforms
        if searches := self.frequencies:
            searching = min(len(searches), 2) * sum(
                search.cost(batch, self.space, PEAKS) for search in searches
            )
            return searching + replace(self, frequencies=()).cost(batch)
        steps = STEPS_PER_FIT * (1 + self.starts.shape[1]) * (3 if self.space.definitions else 1)
        integer = self.fitter.likelihood.integer & self.space.free
        values = (
            min(np.prod((self.space.upper - self.space.lower).max(axis=1)[integer] + 1), 2000) * integer.any()
        )
        for points in (0 if self.grid is None else self.grid.shape[1], values):
            each, kept = (self.screen.steps + 1, self.screen.kept) if self.screen else (STEPS_PER_FIT, 0)
            steps += points * each + 2 * STEPS_PER_FIT * min(kept, points)
        return float(steps if self.space.free.any() else 1) * self.fitter.likelihood.cost(batch)

    def thorough(self, anchors: Floats, positions: Indices) -> "Maximiser":
        """For a few data sets, whatever it costs."""
        model = self.fitter.likelihood.model
        theta = anchors[:, 0] if anchors.size else model.example[: len(anchors)]
        searches = frequency_searches(self.fitter, self.space, theta, model.data)
        grids = grids_over(self.space, positions := outside_waves(positions, searches))
        return replace(
            self,
            starts=anchors,
            positions=positions,
            grid=grids[min(2, len(grids) - 1)] if grids else None,
            screen=SCREENS[-1] if grids else None,
            # The anchors hold every peak that matters, unless there were too many to keep.
            frequencies=tuple(searches) if anchors.shape[1] >= MOST_MODES else (),
        )

    def tuned(self, batch: Batch, start: Floats, anchors: Floats, positions: Indices) -> "Maximiser":
        """`anchors` are maxima known from real data. All but the first are always tried."""
        if not self.space.free.any():
            return self
        if self.fitter.likelihood.has_one_maximum and not self.space.definitions:
            return self.by_quickest_steps(batch, start) if self.other_fitter else self
        if searches := frequency_searches(self.fitter, self.space, anchors[:, 0], rows_of(batch, 0)):
            return self.with_frequencies(searches, batch, start, outside_waves(positions, searches))
        plan = replace(self, starts=anchors[:, 1:])
        if constrained(self.fitter.likelihood.model).any():
            plan = replace(plan, flips=Flips.of_bent(self.fitter, batch, start[:, 0], self.space))
        fits = plan(batch, [start])
        lowest = plan.from_afar(batch, anchors[:, :1], fits)
        if len(positions) or (self.fitter.likelihood.integer & self.space.free).any():
            plan, fits = plan.with_search(batch, start, positions, lowest)
        while plan.starts.shape[1] < MOST_STARTS and (short := shortfall(fits, lowest)).max() > MISSED:
            plan = plan.reaching(batch, fits, lowest, toy := int(short.argmax()))
            fits.value[toy] = lowest.value[toy]
        return plan.by_quickest_steps(batch, start)

    def reaching(self, batch: Batch, fits: Fits, lowest: Fits, toy: int) -> "Maximiser":
        """This plan with a start that leads to one toy's lowest fit, which improves `fits`.

        A rare rival that differs only in constrained parameters is its toy's own, and no start for others.
        """
        model, own, extra = self.fitter.likelihood.model, np.array([toy]), lowest.theta[:, [toy]]
        is_rare = (shortfall(fits, lowest) > MISSED).sum() <= max(RARE * len(fits.value), 1)
        if is_rare and (is_constrained := constrained(model)).any():
            held = self.space.among(own).holding(is_constrained, extra[is_constrained])
            if self.fitter.fit(batch, fits.theta[:, own], held, own).value < lowest.value[own] + MISSED:
                return self
        fits.improve(self.from_starts(batch, [extra], self.space, np.arange(len(fits.value))))
        return replace(self, starts=np.hstack([self.starts, extra]))

    @property
    def other_fitter(self) -> Fitter | None:
        """One whose steps may be cheaper in all for toys of this model."""
        fitter, likelihood = self.fitter, self.fitter.likelihood
        if likelihood.is_fused and likelihood.can_score and not likelihood.has_information:
            # The rows' own scores close in slowly, but are the surer guide at kinks and on weak signals.
            return replace(fitter, is_exact=True)
        is_plain = likelihood.can_score and likelihood.prior is None and fitter.root is None
        is_dear = likelihood.passes >= SHARING_PASSES or likelihood.low_rank
        return replace(fitter, shares_curvature=True) if is_plain and is_dear else None

    def by_quickest_steps(self, batch: Batch, start: Floats) -> "Maximiser":
        """This plan with its steps counted; and with the other fitter, if that does as well for less."""
        plan, fits = self.counted(batch, start)
        if self.other_fitter is None:
            return plan
        rival, others = replace(self, fitter=self.other_fitter).counted(batch, start)
        is_as_good = shortfall(others, fits).max() <= MISSED and others.converged[fits.converged].all()
        return rival if is_as_good and rival.cost(batch) <= plan.cost(batch) else plan

    def with_frequencies(
        self, searches: list[FrequencySearch], batch: Batch, start: Floats, positions: Indices
    ) -> "Maximiser":
        """Every toy searches the frequencies, unless each trial toy has one peak far above the rest."""
        grids = grids_over(self.space, positions)
        plain = replace(
            self, positions=positions, grid=grids[len(grids) // 2] if grids else None, screen=SCREENS[2]
        )
        plan = replace(plain, frequencies=tuple(searches))
        rows = np.arange(int(np.clip(TRIAL_WORK / plan.cost(batch), 2, min(size_of(batch), 16))))
        start, space = np.broadcast_to(start, (len(start), size_of(batch)))[:, rows], self.space.among(rows)
        near = self.fitter.fit(batch, start, space, rows, SCORING_STEPS)
        plan = replace(plan, steps=replace(plan, space=space).counted(rows_of(batch, rows), start)[0].steps)
        for search in searches if near.converged.all() else ():
            fits, owner = search.maxima(batch, rows, near.theta, space, ALL_PEAKS)
            behind = fits.value - near.value[owner]
            if ((np.abs(behind) > MISSED) & (behind < 2 * FORGOTTEN)).any():
                return plan
        return plain if near.converged.all() else plan

    def counted(self, batch: Batch, start: Floats) -> tuple["Maximiser", Fits]:
        """This plan with the steps that it takes on a batch, and its fits."""
        before = self.fitter.likelihood.steps_taken(batch)
        fits = self(batch, [start])
        steps = (self.fitter.likelihood.steps_taken(batch) - before) / size_of(batch)
        by_gradients = self.fitter.shares_curvature or self.fitter.typical is not None
        fewest = 0 if by_gradients else STEPS_PER_FIT * (3 if self.space.definitions else 1)
        return replace(self, steps=max(steps, fewest)), fits

    def from_afar(self, batch: Batch, anchor: Floats, fits: Fits) -> Fits:
        """The fits, improved from the anchor and from points that differ from it in a parameter or a few."""
        count, rng = len(fits.value), np.random.default_rng(1)
        guesses = candidates(self.fitter.likelihood.model, rng, 5 * count).T[: len(anchor)]
        # Constrained parameters are guessed near their maxima, so all of them may change at once.
        is_near = constrained(self.fitter.likelihood.model)
        changed = (rng.random(guesses.shape) < min(0.5, 2 / max((~is_near).sum(), 1))) | is_near[:, None]
        changed[:, :count] = False
        owner = np.tile(np.arange(count), 5)
        starts = np.where(changed, guesses, anchor)
        quick = replace(self.fitter, likelihood=self.fitter.likelihood.for_search)
        found = quick.fit(batch, starts, self.space.among(owner), owner, steps=20, quorum=0.7).lowest_of(5)
        if quick.likelihood is not self.fitter.likelihood:
            found = self.fitter.fit(batch, found.theta, self.space, steps=PLAIN_STEPS)
        found.value[~found.converged] = np.inf
        lowest = fits.pick(np.arange(count))
        lowest.improve(found)
        return lowest

    def with_search(
        self, batch: Batch, start: Floats, positions: Indices, lowest: Fits
    ) -> tuple["Maximiser", Fits]:
        grids: list[Floats | None] = [None, *grids_over(self.space, positions)]
        # A grid finds the rival maxima by itself.
        screens, bare = (*SCREENS, None), replace(self, starts=self.starts[:, :0])
        plans = [
            replace(self if g is None else bare, positions=positions, grid=g, screen=s)
            for g in grids
            for s in screens[: None if g is not None or not len(positions) else 1]
        ]
        plans.sort(key=lambda plan: plan.cost(batch))
        # The dearest plan that the trial can afford sets the standard.
        affordable = [plan for plan in plans if plan.cost(batch) * size_of(batch) < TRIAL_WORK] or plans[:2]
        lowest.improve(affordable[-1](batch, [start]))
        for plan in affordable:
            fits = plan(batch, [start])
            if shortfall(fits, lowest).max() <= MISSED:
                break
        return plan, fits


def shortfall(fits: Fits, lowest: Fits) -> Floats:
    return np.where(lowest.converged & (fits.value > lowest.value), fits.value - lowest.value, 0.0)


def outside_waves(positions: Indices, searches: Sequence[FrequencySearch]) -> Indices:
    """Frequencies and phases have grids of their own."""
    own = [e for s in searches for e in (s.wave.element, *(phase.element for phase in s.wave.phases))]
    return positions[~np.isin(positions, own)]


def trial_batch(batch: Batch, fitter: Fitter) -> Batch:
    """As much of a batch as tuning can afford."""
    return rows_of(batch, slice(int(np.clip(1e6 / fitter.likelihood.cost(batch), 4, 128))))
