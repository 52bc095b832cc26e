"""A test as a procedure, ready for real data and toys alike."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.frequentist.importance.alternatives import Alternatives
from inference.frequentist.procedures.worst_case import WorstCase, grid_over
from inference.frequentist.sampling.nulls import Null
from inference.frequentist.statistics.base import DataStatistic, LikelihoodRatio, Statistic, formula_statistic
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.methods.context import Context
from inference.methods.fitting.best import fitter_at, space_of
from inference.methods.fitting.fitter import Space
from inference.methods.fitting.maximiser import Maximiser, trial_batch
from inference.methods.fitting.scan import search_positions, searchable
from inference.model.model import Model
from inference.model.simulate import Batch, Simulator, joined, rows_of
from inference.study.outputs.kinds import Test


@dataclass(frozen=True)
class PreparedTest:
    """`thetas` are typical of the data to come, under h0 and h1: a best fit and its rivals, or truths."""

    context: Context
    options: Test
    pair: HypothesisPair
    thetas: tuple[Floats, Floats]

    @cached_property
    def sample(self) -> Batch:
        """Toys of both hypotheses, in turn, on which the fits are tuned."""
        rng = self.context.rng("tuning")
        count = int(np.clip(3e5 / (self.pair.h0.rows + 1), 4, 128))
        null, other = (
            Simulator(m, t[:, 0]).draw(rng, count)
            for m, t in zip((self.pair.h0, self.pair.h1), self.thetas, strict=True)
        )
        turns = np.arange(count)
        return rows_of(joined([null, other]), turns + count * (turns % 4 == 3))

    def maximiser(self, model: Model, thetas: Floats) -> Maximiser:
        return Maximiser.plain(
            fitter_at(model, thetas[:, 0], rows_of(self.sample, slice(1))), space_of(model)
        )

    @cached_property
    def null_fit(self) -> Maximiser:
        h0, thetas = self.pair.h0, self.thetas[0]
        plain = self.maximiser(h0, thetas)
        return plain.tuned(
            trial_batch(self.sample, plain.fitter), thetas[:, :1], thetas, search_positions(h0, plain.space)
        )

    @cached_property
    def statistic(self) -> Statistic:
        pair, (null, other) = self.pair, self.thetas
        if self.options.statistic == "bayes_factor":
            from inference.methods.bayes.factor import prepare

            return DataStatistic(
                *prepare(self.context, pair.h0, pair.h1, self.sample),
                60 * self.null_fit.fitter.likelihood.cost(self.sample),
            )
        if self.options.statistic != "likelihood_ratio":
            formulas = pair.h0.compile({"statistic": pair.h0.parse(self.options.statistic)})
            return formula_statistic(self.null_fit.fitter.likelihood, formulas, self.sample)
        plain = self.maximiser(pair.h1, other)
        batch = trial_batch(self.sample, plain.fitter)
        start = self.null_fit(batch, [null[:, :1]]).theta if pair.nested else other[:, :1]
        positions = np.union1d(
            search_positions(pair.h1, plain.space), searchable(pair.h1, plain.space, pair.searched)
        )
        alternative = plain.tuned(batch, start, other, positions)
        return LikelihoodRatio(self.null_fit, alternative, null[:, :1], None if pair.nested else other[:, :1])

    @cached_property
    def alternatives(self) -> Alternatives | None:
        if not self.pair.same_model:
            return None
        null, other = self.null_fit.space, space_of(self.pair.h1)
        wider = Space(np.minimum(null.lower, other.lower), np.maximum(null.upper, other.upper))
        if not self.pair.nested:
            # Between two points, the tail may lie well past the alternative.
            full = space_of(self.context.model())
            differs = ((null.lower != other.lower) | (null.upper != other.upper)) & ~self.pair.searched[
                :, None
            ]
            wider = Space(
                np.where(differs, full.lower, wider.lower), np.where(differs, full.upper, wider.upper)
            )
        return Alternatives(self.null_fit.fitter, null, wider, np.flatnonzero(self.pair.searched))

    def null_at(self, theta: Floats, label: str = "null") -> Null:
        return Null(
            self.context, label, self.statistic, self.null_fit.fitter.likelihood, theta, self.alternatives
        )

    def worst_case(self, observed: float) -> WorstCase:
        def sample_at(theta: Floats) -> Floats:
            return self.null_at(theta).scores(4096, "range")

        return WorstCase(self.pair.h0, self.pair.ranged, sample_at, observed, self.statistic.tie)

    def off_grid(self, search: WorstCase, grid: Floats) -> Floats:
        """A likelihood ratio only shrinks towards the inside of a nested null. Other statistics need not."""
        if not len(self.pair.ranged) or (self.options.statistic == "likelihood_ratio" and self.pair.nested):
            return grid[:, :0]
        return search.off_grid(grid, self.thetas[1][:, 0])

    @cached_property
    def further(self) -> Floats:
        """The ranged parameters of any point worse than the grid's, at typical nuisance parameters."""
        grid = grid_over(self.pair.h0, self.pair.ranged, self.thetas[0][:, 0])
        return self.off_grid(self.worst_case(np.inf), grid)[self.pair.ranged]

    def range_points(self, theta: Floats) -> Floats:
        """Columns: theta, moved to each point of h0's range at which the worst case may lie."""
        further = theta[:, None].repeat(self.further.shape[1], axis=1)
        further[self.pair.ranged] = self.further
        return np.hstack([grid_over(self.pair.h0, self.pair.ranged, theta), further])
