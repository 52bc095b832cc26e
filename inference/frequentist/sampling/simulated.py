"""Sampling distributions from toys: plain ones, or ones drawn from a proposal and weighted back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from inference.arrays import Flags, Floats
from inference.frequentist.importance.mixture import ProposalMixture
from inference.frequentist.sampling.base import CriticalValue, PValue, SamplingDistribution, TailTable
from inference.frequentist.sampling.nulls import Null
from inference.frequentist.statistics.base import LikelihoodRatio, less_ties
from inference.model.simulate import Batch, rows_of
from inference.toys.budget import Budget, affordable
from inference.toys.failures import at_worst, failure_tally, failure_verdict
from inference.toys.loop import Totals, ToyLoop, plot_edges, share_error, sums_above
from inference.toys.streams import Tally
from inference.verdicts import Verdict

# Weights are trusted for a p-value when those in the tail are worth this many equal ones, and none has over
# this share. A critical value is less sensitive to them, and needs fewer.
LEAST_EFFECTIVE, LARGEST_SHARE, LEAST_FOR_CRITICAL = 100, 0.05, 30
# An upper bound on p decides a test once a p of alpha would have given this many hits: it is then e^5 under.
DECISIVE_HITS = 150
# Fewer hits than this give p to no better than a third, which is not worth a whole budget.
USEFUL_HITS = 10
# A likelihood ratio's tail falls by a factor e over this much: 2 for a chi-square, less with one degree.
RATIO_DECAY = 1.85
# Over a weight in the tail: a toy this light adds little to p. One this heavy is all but never in the tail,
# by Markov's inequality, so this share of them is enough for a plot. That weight is found with this work.
LIGHT, HEAVY, HEAVY_SHARE, UNIT_WORK = 0.01, 1e5, 0.05, 4e7
# A mixed model's weights take much the same work for any block up to this size.
TABLE_BLOCK = 512
UNEVEN = Verdict(
    "imprecise", "The weights behind the critical values are too uneven to be trusted.", "uneven"
)


@dataclass
class Simulated(SamplingDistribution):
    """With an `observed` statistic, toys are only counted against it, and against a plot's edges.

    Without one, every toy's statistic is kept, so that any value or level can be asked for.
    """

    null: Null
    budget: Budget
    observed: float | None = None
    is_plotted: bool = False
    via = "toys"
    # Where a toy that fails is put.
    worst = math.inf

    @cached_property
    def edges(self) -> Floats:
        assert self.observed is not None
        plotted: Floats = (
            plot_edges(self.null.pilot(256, "edges"), self.observed) if self.is_plotted else np.empty(0)
        )
        return np.unique(less_ties(np.r_[plotted, self.observed], self.null.statistic))

    @cached_property
    def loop(self) -> ToyLoop:
        null, kept = self.null, ("values", "terms") if self.observed is None else ()
        return ToyLoop(null.streams, f"{null.label}/{self.via}", self.block, self.budget, null.stream, kept)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Batch, Floats]:
        """Toys, and (terms, toys): their weights, and what else a tail sums. Plain toys have none."""
        return self.null.simulator.draw(rng, count), np.empty((0, count))

    def block(self, rng: np.random.Generator, count: int) -> Tally:
        batch, terms = self.draw(rng, count)
        found = self.null.statistic(batch)
        values = at_worst(found.values, found.failed, self.worst)
        tally = failure_tally(found.failed, terms[0] if len(terms) else 1.0)
        if self.observed is None:
            return tally | {"values": values, "terms": terms.T}
        return tally | {"above": np.array([sums_above(values, self.edges, row) for row in (None, *terms)])}

    def refine(self, toys: float) -> None:
        if toys > self.loop.toys:
            self.loop.run_to(math.ceil(toys))
            vars(self).pop("table", None)

    @property
    def toys(self) -> int:
        return self.loop.toys

    def sums(self) -> tuple[Floats, Floats]:
        """Rising levels, and (1 + terms, levels): the toys at or above each, and the sums of their terms."""
        if self.observed is not None:
            return self.edges, self.loop["above"]
        values, terms = self.loop["values"], self.loop["terms"]
        counts = np.arange(len(values), 0.0, -1)[None]
        if not terms.size:
            return np.sort(values), counts
        order = np.argsort(values, kind="stable")
        return values[order], np.vstack([counts, terms[order[::-1]].cumsum(axis=0)[::-1].T])

    def sums_at(self, observed: float) -> Floats:
        assert self.observed in (None, observed)
        levels, sums = self.sums()
        place = int(np.searchsorted(levels, less_ties(observed, self.null.statistic)))
        return np.asarray(sums[:, place] if place < len(levels) else np.zeros(len(sums)))

    @property
    def hits(self) -> float:
        """The toys that reached the observed statistic."""
        assert self.observed is not None
        return float(self.sums_at(self.observed)[0])

    def curve(self) -> tuple[Floats, Floats]:
        levels, sums = self.sums()
        return levels[np.isfinite(levels)], sums[-1, np.isfinite(levels)] / self.toys

    def p_value(self, observed: float) -> PValue:
        """(k + 1) / (N + 1), which is a valid p-value for any number of toys (Phipson and Smyth 2010)."""
        hits, toys = float(self.sums_at(observed)[0]), self.toys
        p, error = (hits + 1) / (toys + 1), float(share_error(hits, toys))
        verdict = failure_verdict(self.loop, error)
        if not hits:
            note = f"None of {toys:,} toys reached the statistic, so this p is only an upper bound."
            verdict += Verdict("imprecise", note, "no_hits")
        how = f"{toys:,} simulated experiments"
        return PValue(math.log(p), self.via, error / p, verdict, how, 1 / (toys + 1), self.curve)

    def excess(self, alpha: float | None) -> float:
        """The observed p's error over the wanted one."""
        assert self.observed is not None
        found = self.p_value(self.observed)
        return (found.relative_error or 0.0) / wanted_error(found.log_p, self.budget.precision, alpha)

    def is_out_of_reach(self, alpha: float | None) -> bool:
        """After no hits: whether more toys would only lower the upper bound on p, and decide nothing."""
        assert self.observed is not None
        (levels, (above,)), toys, budget = self.sums(), self.toys, self.loop.budget
        # So far p is under 3 / toys, and its precision takes 1 / precision^2 hits.
        could_be_precise = 3 / toys * budget.most > 1 / budget.precision**2
        could_decide = alpha is not None and alpha * toys < DECISIVE_HITS and alpha * budget.most > 1
        if could_be_precise or could_decide:
            return False
        # An exponential tail falls by the same factor over both halves of the way from the median.
        median = levels[max(int(np.count_nonzero(above >= toys / 2)) - 1, 0)]
        half_way = (np.interp((median + self.observed) / 2, levels, above) + 1) / toys
        return bool(2 * half_way**2 * budget.most < USEFUL_HITS)

    def tails_of(self, sums: Floats) -> tuple[Floats, Floats]:
        tails = (sums[0] + 1) / (self.toys + 1)
        return tails, np.sqrt(tails * (1 - tails) / self.toys)

    @cached_property
    def table(self) -> TailTable:
        assert self.observed is None
        levels, sums = self.sums()
        return TailTable(*(np.ascontiguousarray(x[::-1]) for x in (levels, *self.tails_of(sums))))

    def critical_value(self, alpha: float) -> CriticalValue:
        return self.table.critical_value(alpha, self.null.statistic.tie)

    def tails(self, values: Floats) -> tuple[Floats, Floats]:
        return self.table.at(less_ties(values, self.null.statistic))


@dataclass
class Weighted(Simulated):
    """Importance sampling: p is the mean weight of the toys in the tail."""

    mixture: ProposalMixture = field(kw_only=True)
    # The largest of a first few toys that reached the observed statistic, if any did.
    log_tail_weight: float = field(default=-math.inf, kw_only=True)
    via = "importance"

    @classmethod
    def aimed(cls, null: Null, budget: Budget, level: float, observed: float | None) -> "Weighted | None":
        """None if no proposal is found whose statistics lie around that level."""
        if (mixture := null.mixture(level)) is None:
            return None
        weighing = mixture.cost(null.simulator.draw(np.random.default_rng(0), 1))
        if observed is None:
            return cls(null, budget.at_cost(budget.cost + weighing), mixture=mixture)
        count = affordable(UNIT_WORK, budget.cost + weighing, 64, 256)
        batch, (log_weights, *_) = mixture.draw(null.streams.rng(f"{null.label}/unit"), count)
        found = null.statistic(batch)
        reached: Flags = found.failed | (found.values >= less_ties(observed, null.statistic))
        unit = float(log_weights[reached].max(initial=-np.inf))
        cost = weighing + budget.cost * float(np.mean(chances_of_a_fit(log_weights - unit)))
        budget, mixed = budget.at_cost(cost), null.likelihood.mixed
        if mixed and mixed.table_operations and budget.block_size is None:
            budget = replace(budget, block_size=max(budget.block, TABLE_BLOCK))
        return cls(null, budget, observed, True, mixture=mixture, log_tail_weight=unit)

    @classmethod
    def sparing(cls, plain: Simulated, alpha: float) -> Simulated:
        """In place of plain toys for a critical value, if that can be. At 0.05 a third as many then do."""
        null, budget = plain.null, plain.budget
        if type(plain) is not Simulated or null.alternatives is None:
            return plain
        rng = null.streams.rng(f"{null.label}/mixture")
        if (mixture := null.alternatives.plain_mixture(null.statistic, null.theta, alpha, rng)) is None:
            return plain
        return cls(null, budget, mixture=mixture)

    @property
    def log_unit(self) -> float:
        """Weights are held in a unit near those of the tail, which may be far under the smallest float."""
        return self.log_tail_weight if math.isfinite(self.log_tail_weight) else 0.0

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Batch, Floats]:
        """The terms are the weight in its unit, that squared and to the eighth, and the plain weight."""
        batch, (log_weights, *_) = self.mixture.draw(rng, count)
        chances = np.r_[1.0, chances_of_a_fit(log_weights[1:] - self.log_tail_weight)]
        kept = rng.random(count) < chances
        log_weights = log_weights[kept] - np.log(chances[kept])
        weights = np.exp(np.minimum(log_weights - self.log_unit, 80))
        return rows_of(batch, kept), np.array([weights, weights**2, weights**8, np.exp(log_weights)])

    def tails_of(self, sums: Floats) -> tuple[Floats, Floats]:
        tails, squares = sums[1:3] / self.toys
        return tails, np.sqrt(np.maximum(squares - tails**2, 0) / self.toys)

    def p_value(self, observed: float) -> PValue:
        mean, error = map(float, self.tails_of(sums := self.sums_at(observed)))
        if not mean:
            return PValue(-math.inf, self.via, math.inf)
        effective, verdict = sums[1] ** 2 / sums[2], failure_verdict(self.loop, error) + self.mixture.verdict
        if unevenness(sums) > 1 and not self.mixture.has_gaps:
            note = (
                f"The weights are uneven, worth only {effective:.0f} toys, "
                "so neither p nor its error can be trusted."
            )
            verdict += Verdict("imprecise", note, "uneven")
        how = (
            f"importance sampling, with {self.toys:,} experiments simulated from a mixture of alternatives "
            f"and weighted back to the null (those in the tail are worth {effective:,.0f} of equal weight)"
        )
        relative_error = math.hypot(error / mean, self.mixture.unseen)
        return PValue(
            min(math.log(mean) + self.log_unit, 0.0), self.via, relative_error, verdict, how, 0.0, self.curve
        )

    def excess(self, alpha: float | None) -> float:
        assert self.observed is not None
        mean, error = map(float, self.tails_of(self.sums_at(self.observed)))
        if not mean:
            return math.inf
        return error / mean / wanted_error(math.log(mean) + self.log_unit, self.budget.precision, alpha)


def chances_of_a_fit(log_weights: Floats) -> Floats:
    """Russian roulette, by weights over the tail's: the toys that are kept stand for the others."""
    chances = np.where(log_weights > math.log(HEAVY), HEAVY_SHARE, np.exp(np.minimum(log_weights, 0)) / LIGHT)
    return np.where(np.isfinite(log_weights), np.minimum(chances, 1.0), 1.0)


def wanted_error(log_p: float, precision: float, alpha: float | None) -> float:
    """Relative to p. It is up to four times smaller where p is too near alpha to call."""
    return (
        precision if alpha is None else min(precision, max(abs(log_p - math.log(alpha)) / 3, precision / 4))
    )


def unevenness(sums: Floats) -> float:
    """Over 1 if the weights are too uneven to know their spread. The 8-norm stands for the largest."""
    _, total, squares, eighths, _ = sums
    if not total:
        return math.inf
    return math.sqrt(max(LEAST_EFFECTIVE * squares / total**2, eighths ** (1 / 8) / total / LARGEST_SHARE))


def critical_verdict(distributions: Sequence[SamplingDistribution], alpha: float) -> Verdict:
    """What the toys behind these critical values leave in doubt."""
    if not (simulated := [each for each in distributions if isinstance(each, Simulated)]):
        return Verdict()
    failures = {name: sum(each.loop[name] for each in simulated) for name in ("failed", "failed_weight")}
    effective = [each.critical_value(alpha).effective for each in simulated]
    error = alpha / math.sqrt(max(sum(effective), 1))
    verdict = failure_verdict(Totals(sums=failures, toys=sum(each.toys for each in simulated)), error)
    weighted = [each.mixture.verdict for each in simulated if isinstance(each, Weighted)]
    return sum(
        weighted, verdict + UNEVEN if weighted and np.median(effective) < LEAST_FOR_CRITICAL else verdict
    )


def rough_critical_value(null: Null, alpha: float) -> float:
    """Where a tail of that size begins: from the slope of the nearer tail, then from toys aimed there."""
    values = null.pilot(2048, "aim")
    near, far = np.nanquantile(values, [0.9, 0.99])
    if not np.any(values < 0) and far < 4 * near + 4:
        guess = float(far + RATIO_DECAY * math.log(0.01 / alpha))
    else:
        # A normal tail, whose quantile is nearly linear in sqrt(-2 ln p).
        at_near, at_far, at_alpha = np.sqrt(-2 * np.log([0.1, 0.01, alpha]))
        guess = float(far + (far - near) * (at_alpha - at_far) / (at_far - at_near))
    if isinstance(null.statistic, LikelihoodRatio) and null.statistic.is_nested:
        return guess
    if (mixture := null.mixture(guess)) is None:
        return guess
    batch, log_weights = mixture.draw(null.streams.rng("aim again"), len(values))
    order = np.argsort(-(found := null.statistic(batch).values), kind="stable")
    tails = np.exp(log_weights[0, order]).cumsum() / len(values)
    return float(found[order[min(int(np.searchsorted(tails, alpha)), len(order) - 1)]])
