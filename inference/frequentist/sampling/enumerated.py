"""Sampling distributions of counts, from the statistic and the probability of every outcome that matters."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.fit.local.fitter import Space
from inference.frequentist.sampling.base import CriticalValue, PValue, SamplingDistribution, TailTable
from inference.frequentist.sampling.nulls import Nulls
from inference.frequentist.sampling.outcomes import outcomes_at
from inference.frequentist.statistics.base import LikelihoodRatio, Statistic, less_ties
from inference.model.simulate import Batch, rows_of
from inference.toys.failures import SUM_ACCURACY, at_worst, failure_verdict
from inference.toys.loop import Totals, plot_edges
from inference.verdicts import Verdict

# The operations for one outcome's probability at one theta.
TERM_COST = 50


@dataclass
class Enumerated(SamplingDistribution):
    statistic: Statistic
    # For each outcome.
    values: Floats
    failed: Flags
    # (points, outcomes). Over the points of a composite null, the largest tail counts.
    log_probabilities: Floats
    # Ln of a bound on the probability of all other outcomes.
    log_left_out: float
    work: float = 0.0
    via = "exact"

    def __post_init__(self) -> None:
        self.outcomes = len(self.values)

    def log_probability(self, chosen: Flags) -> float:
        terms = self.log_probabilities[:, chosen]
        if (top := terms.max(initial=-np.inf)) == -np.inf:
            return -math.inf
        return float(top + np.log(np.exp(terms - top).sum(axis=1).max()))

    def p_value(self, observed: float) -> PValue:
        log_p, verdict = self.log_probability(self.values >= less_ties(observed, self.statistic)), Verdict()
        if self.failed.any():
            share = np.exp(self.log_probability(self.failed) - log_p)
            verdict = failure_verdict(Totals(sums={"failed_weight": share}), SUM_ACCURACY)
        left_out = math.ceil(self.log_left_out / math.log(10))
        how = f"a sum over {len(self.values):,} outcomes, which leaves out a probability under 1e{left_out}"
        return PValue(
            log_p if log_p < -1e-9 else 0.0, self.via, None, verdict, how, 0.0, lambda: self.curve(observed)
        )

    def curve(self, observed: float) -> tuple[Floats, Floats]:
        edges = plot_edges(self.values[self.log_probabilities.max(axis=0) > -9], observed)
        return edges, self.tails(edges)[0]

    @cached_property
    def table(self) -> TailTable:
        order = np.argsort(-self.values, kind="stable")
        tails = np.exp(self.log_probabilities[:, order]).cumsum(axis=1).max(axis=0)
        return TailTable(self.values[order], tails, np.broadcast_to(0.0, len(order)))

    def critical_value(self, alpha: float) -> CriticalValue:
        return self.table.critical_value(alpha, self.statistic.tie)

    def tails(self, values: Floats) -> tuple[Floats, Floats]:
        return self.table.at(less_ties(values, self.statistic))


def enumerate_nulls(nulls: Nulls, most: int, depth: float) -> list[tuple[Enumerated, ...]] | None:
    """For each null, its distribution and then any background's. None if there are over `most` outcomes.

    What is left out has a probability of a few times e^-depth under each.
    """
    likelihood, count = nulls.test.likelihood, len(nulls)
    thetas = nulls.thetas if nulls.ranges is None else np.hstack(nulls.ranges)
    every = thetas if nulls.backgrounds is None else np.hstack([thetas, nulls.backgrounds])
    if (outcomes := outcomes_at(likelihood.model, every, most, depth)) is None:
        return None
    log_weights = outcomes.log_probabilities(likelihood, every)
    statistic = nulls[0].statistic.finer()
    if (
        isinstance(statistic, LikelihoodRatio)
        and nulls.values is not None
        and nulls.values.shape[-1] == count
    ):
        values, failed = each_own_ratio(nulls, statistic, outcomes.batch, log_weights, depth)
    else:
        likely = np.flatnonzero(log_weights.max(axis=0) > -depth - math.log(outcomes.count))
        found = statistic(rows_of(outcomes.batch, likely))
        # Sorted once, they are quick for each null to sort again.
        order = np.argsort(-(worst := at_worst(found.values, found.failed, np.inf)), kind="stable")
        log_weights = log_weights[:, likely[order]]
        values = np.broadcast_to(worst[order], (count, len(order)))
        failed = np.broadcast_to(found.failed[order], values.shape)
    cuts = (
        np.arange(count + 1) if nulls.ranges is None else np.cumsum([0, *(r.shape[1] for r in nulls.ranges)])
    )
    backgrounds, left_out = log_weights[cuts[-1] :], float(np.logaddexp(outcomes.log_left_out, -depth))
    work = outcomes.count * (statistic.cost(outcomes.batch) + TERM_COST * len(log_weights)) / count

    def of(i: int) -> tuple[Enumerated, ...]:
        rows = [log_weights[cuts[i] : cuts[i + 1]]]
        if len(backgrounds):
            rows.append(backgrounds[min(i, len(backgrounds) - 1)][None])
        return tuple(Enumerated(statistic, values[i], failed[i], row, left_out, work) for row in rows)

    return [of(i) for i in range(count)]


def each_own_ratio(
    nulls: Nulls, ratio: LikelihoodRatio, outcomes: Batch, log_weights: Floats, depth: float
) -> tuple[Floats, Flags]:
    """Ratios and failures, (nulls, outcomes), for nulls of different values. Only likely pairs are fitted."""
    assert nulls.values is not None
    likely, count = are_likely(log_weights, depth), len(nulls)
    needed = likely[:count] | likely[count:].any(axis=0)
    values, failed = np.full(needed.shape, -np.inf), np.zeros(needed.shape, bool)
    for group in [np.arange(count)] if nulls.test.holds_many else np.arange(count)[:, None]:
        places, rows = np.nonzero(needed[group])
        members = group[places]
        starts = nulls.thetas[:, members]
        if nulls.backgrounds is not None:
            # An outcome of the background may be all but impossible at the null's own fit.
            own = np.broadcast_to(nulls.backgrounds, nulls.thetas.shape)[:, members]
            starts = np.where(likely[members, rows], starts, own)
        held = nulls.test.held(nulls.values[..., group]).among(places)
        values[members, rows], failed[members, rows] = ratios_of(ratio, outcomes, rows, held, starts)
    return values, failed


def ratios_of(
    ratio: LikelihoodRatio, outcomes: Batch, rows: Indices, held: Space, starts: Floats
) -> tuple[Floats, Flags]:
    """The ratio and its failure for each pair of an outcome, `rows[i]`, and a null, member i of `held`."""
    distinct, rows = np.unique(rows, return_inverse=True)
    batch = rows_of(outcomes, distinct)
    null = ratio.null(batch, [starts], held, rows)
    # The free fit of an outcome serves every null, and starts from the best of its held fits.
    order = np.lexsort((null.ranks(), rows))
    best = order[np.unique(rows[order], return_index=True)[1]]
    found = ratio.compare(batch, rows, null, ratio.alternative(batch, [null.theta[:, best]]).pick(rows), held)
    return at_worst(found.values, found.failed, np.inf), found.failed


def are_likely(log_weights: Floats, depth: float) -> Flags:
    """Flags, in each row, all outcomes but the rarest, whose probabilities add up to under e^-depth."""
    rising = np.sort(log_weights, axis=1)
    first = (np.cumsum(np.exp(np.minimum(rising + depth, 1)), axis=1) > 1).argmax(axis=1, keepdims=True)
    return np.asarray(log_weights >= np.take_along_axis(rising, first, axis=1))
