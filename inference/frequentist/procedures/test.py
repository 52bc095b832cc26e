"""A test of one hypothesis against another, ready for real data and toys alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.fit.global_fit import fitter_at, space_of
from inference.fit.local.fitter import Space
from inference.fit.maximiser import Maximiser, trial_batch
from inference.fit.search.grids import search_positions, searchable
from inference.frequentist.importance.alternatives import Alternatives
from inference.frequentist.procedures.worst_case import WorstCase, grid_over
from inference.frequentist.sampling.analytic import analytic
from inference.frequentist.sampling.base import SamplingDistribution
from inference.frequentist.sampling.nulls import HypothesisTest, Nulls
from inference.frequentist.sampling.via import Route
from inference.frequentist.statistics.base import (
    DataStatistic,
    LikelihoodRatio,
    Statistic,
    formula_statistic,
    tuned_maximiser,
    tuning_toys,
)
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.frequentist.theory.laws import Law, NormalLaw
from inference.likelihood.likelihood import Likelihood
from inference.model.simulate import Batch, joined, rows_of, size_of
from inference.toys.streams import Streams

# Given a pair and typical data: the log Bayes factor of a batch, and how close two must be to count as equal.
BayesFactor = Callable[[HypothesisPair, Batch], tuple[Callable[[Batch], Floats], float]]
# An evidence costs about as much as this many steps of a fit.
EVIDENCE_STEPS = 60


@dataclass(frozen=True)
class TestDesign:
    pair: HypothesisPair
    # "likelihood_ratio", "bayes_factor", or a formula of the data.
    statistic: str
    alpha: float
    threshold: float | None
    route: Route
    bayes_factor: BayesFactor
    # How many of the null's restrictions change nothing.
    redundant: int = 0

    @property
    def is_ratio(self) -> bool:
        return self.statistic == "likelihood_ratio"

    @property
    def is_formula(self) -> bool:
        return not self.is_ratio and self.statistic != "bayes_factor"

    def law(self, exact: bool) -> Law | None:
        """The statistic's exact or asymptotic distribution, if that is known."""
        if not self.is_ratio:
            return None
        if exact:
            return self.pair.pivot
        law = self.pair.asymptotic
        return NormalLaw(max(law.dof - self.redundant, 1)) if law and self.redundant else law

    @property
    def is_analytic(self) -> bool:
        return self.route.closed_form(self.law) is not None


@dataclass(frozen=True)
class PreparedTest(HypothesisTest):
    """`thetas` are typical of the data to come, under h0 and h1: a best fit and its rivals, or truths.

    The toys' fits are tuned only when the statistic is first asked for, which a closed form never does.
    """

    streams: Streams
    design: TestDesign
    thetas: tuple[Floats, Floats]

    @property
    def pair(self) -> HypothesisPair:
        return self.design.pair

    @property
    def likelihood(self) -> Likelihood:
        return self.null_fit.fitter.likelihood

    def nulls(self, theta: Floats) -> Nulls:
        return Nulls(self, self.streams, "null", theta[:, None])

    def analytic(self, values: Floats | None, exact: bool) -> Sequence[SamplingDistribution] | None:
        return analytic(self.design.law(exact), exact)

    @cached_property
    def sample(self) -> Batch:
        """Toys on which the fits are tuned: three of the null for each one of the alternative."""
        rng, (first, second) = self.streams.rng("tuning"), self.thetas
        null = tuning_toys(self.pair.h0, first[:, 0], rng)
        other = tuning_toys(self.pair.h1, second[:, 0], rng)
        turns = np.arange(min(size_of(null), size_of(other)))
        return rows_of(joined([null, other]), turns + size_of(null) * (turns % 4 == 3))

    @cached_property
    def null_fit(self) -> Maximiser:
        return tuned_maximiser(self.pair.h0, self.thetas[0], self.sample)

    @cached_property
    def statistic(self) -> Statistic:
        pair, (null, other) = self.pair, self.thetas
        if self.design.is_formula:
            return formula_statistic(self.likelihood, self.design.statistic, self.sample)
        if not self.design.is_ratio:
            cost = EVIDENCE_STEPS * self.likelihood.cost(self.sample)
            return DataStatistic(*self.design.bayes_factor(pair, self.sample), cost)
        fitter, space = fitter_at(pair.h1, other[:, 0], rows_of(self.sample, slice(1))), space_of(pair.h1)
        batch = trial_batch(self.sample, fitter)
        start = self.null_fit(batch, [null[:, :1]]).theta if pair.nested else other[:, :1]
        positions = np.union1d(search_positions(pair.h1, space), searchable(pair.h1, space, pair.searched))
        alternative = Maximiser.plain(fitter, space).tuned(batch, start, other, positions)
        return LikelihoodRatio(self.null_fit, alternative, null[:, :1], None if pair.nested else other[:, :1])

    def alternatives(self, held: Space | None) -> Alternatives | None:
        if not self.pair.same_model:
            return None
        null, other = self.null_fit.space, space_of(self.pair.h1)
        wider = Space(np.minimum(null.lower, other.lower), np.maximum(null.upper, other.upper))
        if not self.pair.nested:
            # Between two points, the tail may lie well past the alternative.
            full = space_of(self.pair.full)
            differs = (null.lower != other.lower) | (null.upper != other.upper)
            differs[self.pair.searched] = False
            wider.lower[differs], wider.upper[differs] = full.lower[differs], full.upper[differs]
        return Alternatives(self.null_fit.fitter, null, wider, np.flatnonzero(self.pair.searched))

    def worst_case(self, observed: float) -> WorstCase:
        def sample_at(theta: Floats) -> Floats:
            return self.nulls(theta)[0].pilot(4096, "range")

        return WorstCase(self.pair.h0, self.pair.ranged, sample_at, observed, self.statistic.tie)

    def off_grid(self, search: WorstCase, grid: Floats) -> Floats:
        """Any point worse than the grid's. A nested likelihood ratio has none: it shrinks inside the null."""
        if not len(self.pair.ranged) or (self.design.is_ratio and self.pair.nested):
            return grid[:, :0]
        return search.off_grid(grid, self.thetas[1][:, 0])

    @cached_property
    def further(self) -> Floats:
        """The ranged parameters of any point worse than the grid's, at typical nuisance parameters."""
        grid = grid_over(self.pair.h0, self.pair.ranged, self.thetas[0][:, 0])
        return self.off_grid(self.worst_case(np.inf), grid)[self.pair.ranged]

    def range_points(self, theta: Floats) -> Floats:
        if not len(self.pair.ranged):
            return theta[:, None]
        further = theta[:, None].repeat(self.further.shape[1], axis=1)
        further[self.pair.ranged] = self.further
        return np.hstack([grid_over(self.pair.h0, self.pair.ranged, theta), further])

    def least_favourable(self, theta: Floats) -> Floats:
        points = self.range_points(theta)
        return points[:, self.worst_case(np.inf).heaviest(points)[0] if points.shape[1] > 1 else 0]
