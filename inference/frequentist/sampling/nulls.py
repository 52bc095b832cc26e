"""The probability that a statistic reaches a value, by a sum over outcomes or by toys."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.frequentist.importance.alternatives import Alternatives
from inference.frequentist.importance.mixture import GAPS, Mixture
from inference.frequentist.sampling.outcomes import DEPTH, UNFITTED, outcomes_at
from inference.frequentist.sampling.simulated import (
    PValue,
    distrust,
    excess,
    extrapolated,
    from_law,
    from_toys,
    from_weights,
    judged,
)
from inference.frequentist.sampling.toys import (
    Effort,
    Sums,
    effort_of,
    sums_above,
)
from inference.frequentist.sampling.via import FAR_TAIL, by_best_route, most_outcomes, wants_weights
from inference.frequentist.statistics.base import LikelihoodRatio, Statistic, less_ties
from inference.frequentist.theory.laws import Law
from inference.methods.context import Context
from inference.methods.fitting.likelihood import Likelihood
from inference.model.simulate import Batch, Simulator, rows_of
from inference.study.outputs.base import WithToys
from inference.toys.streams import Tally
from inference.verdicts import Verdict

PRECISION = 0.05
# Sums reach no further down than this ln p.
DEEPEST = -1e4


@dataclass(frozen=True)
class Null:
    """A statistic's distribution at one theta."""

    context: Context
    label: str
    statistic: Statistic
    likelihood: Likelihood
    theta: Floats
    alternatives: Alternatives | None = None
    # Labels that share a stream share their random numbers.
    stream: str = ""

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator(self.likelihood.model, self.theta)

    @cached_property
    def cost(self) -> float:
        toy = self.simulator.draw(np.random.default_rng(0), 1)
        return self.statistic.cost(toy) + 4 * sum(values.size for values in toy.values())

    def tail(
        self,
        observed: float,
        via: str,
        options: WithToys,
        alpha: float | None = None,
        law: Law | None = None,
        pivot: Law | None = None,
    ) -> PValue:
        """`law` is the statistic's asymptotic distribution and `pivot` its exact one, if known."""
        return by_best_route(
            via,
            options,
            asymptotic=lambda: (
                from_law(law, observed, "asymptotic") if law else PValue(math.nan, "asymptotic")
            ),
            pivot=lambda: from_law(pivot, observed, "exact") if pivot else None,
            summed=lambda: self.by_sum(observed, via),
            simulated=lambda via: self.by_toys(observed, via, options, alpha, law),
        )

    def by_toys(
        self, observed: float, via: str, options: WithToys, alpha: float | None, law: Law | None
    ) -> PValue:
        """Plain toys, or weighted ones in a far tail. If both fall short, the asymptotic law."""
        if via == "importance":
            if (weighted := self.by_importance(observed, options, alpha)) is None:
                raise OutputFailed("No alternatives were found that give such a statistic. Use `via: toys`.")
            return weighted
        effort, weighted = effort_of(options, self.cost, PRECISION), None
        plain = self.plain_sums(observed, effort, plotted=True)
        if via == "auto" and is_far(plain) and (weighted := self.by_importance(observed, options, alpha)):
            is_beyond_plain = weighted.verdict == GAPS and weighted.p * effort.most < 0.01
            if weighted.verdict.status == "ok" or is_beyond_plain:
                return weighted
            if options.max_toys is None:
                # The weighted toys have spent most of the work.
                plain.effort = replace(effort, most=max(plain.toys, effort.most // 4))
        plain.until(effort.first(), lambda sums: excess(from_toys(sums), effort, alpha))
        tail = judged(from_toys(plain), plain.effort)
        if via != "auto" or excess(tail, effort, None) <= 1:
            return tail
        if weighted is not None and (weighted.relative_error or 0) < (tail.relative_error or 0):
            tail = weighted
        return (law and extrapolated(law, observed, plain, tail)) or tail

    def by_sum(self, observed: float, via: str) -> PValue | None:
        """Outcomes are added until those left out are negligible beside p itself."""
        is_ratio = isinstance(self.statistic, LikelihoodRatio)
        log_least = max(-5 - is_ratio * max(observed, 0) / 2, DEEPEST)
        while (tail := self.summed(observed, via, log_least)) is not None:
            if tail.log_p >= log_least - 5 or log_least <= DEEPEST:
                break
            log_least = max(tail.log_p, 4 * log_least - DEPTH)
        return tail

    def summed(self, observed: float, via: str, log_least: float) -> PValue | None:
        model, statistic = self.likelihood.model, self.statistic.finer()
        depth = DEPTH - min(log_least, 0.0)
        outcomes = outcomes_at(model, self.theta[:, None], most_outcomes(via, self.cost), depth)
        if outcomes is None:
            return None
        log_weights = outcomes.log_probabilities(self.likelihood, self.theta[:, None])[0]
        likely = log_weights > -depth - math.log(outcomes.count)
        scores, log_weights = statistic(rows_of(outcomes.batch, likely)), log_weights[likely]
        reached = scores.failed | (scores.values >= less_ties(observed, statistic))
        log_p = float(logsumexp(log_weights[reached]))
        doubtful = float(logsumexp(log_weights[scores.failed])) > log_p - 12
        left_out = np.logaddexp(outcomes.log_left_out, -depth) / math.log(10)
        edges = plot_edges(scores.values[log_weights > -9], observed)
        return PValue(
            log_p if log_p < -1e-9 else 0.0,
            "exact",
            verdict=UNFITTED if doubtful else Verdict(),
            how=f"a sum over {likely.sum():,} outcomes, "
            f"which leaves out a probability under 1e{math.ceil(left_out)}",
            curve=(edges, sums_above(scores.values, less_ties(edges, statistic), np.exp(log_weights))),
        )

    def scores(self, toys: int, purpose: str) -> Floats:
        """A first look at the distribution: up to that many toys, and fewer if they are dear."""
        count = int(np.clip(toys * 10_000 / self.cost, toys / 64, toys))
        return self.statistic(self.simulator.draw(self.context.rng(purpose), count)).values

    def edges(self, observed: float) -> Floats:
        return plot_edges(self.scores(256, "edges"), observed)

    def plain_sums(self, observed: float, effort: Effort, plotted: bool = False) -> Sums:
        edges, least = self.edges(observed) if plotted else np.empty(0), less_ties(observed, self.statistic)

        def block(rng: np.random.Generator, count: int) -> Tally:
            scores = self.statistic(self.simulator.draw(rng, count))
            return {
                "hits": np.count_nonzero(scores.failed | (scores.values >= least)),
                "failed": np.count_nonzero(scores.failed),
                "above": sums_above(scores.values, less_ties(edges, self.statistic)),
                "edges": edges * count,
            }

        return Sums(self.context, f"{self.label}/toys", block, effort, self.stream)

    def mixture(self, level: float) -> Mixture | None:
        if self.alternatives is None or not math.isfinite(level):
            return None
        return self.alternatives.mixture(
            self.statistic, self.theta, level, self.context.rng(f"{self.stream or self.label}/mixture")
        )

    def weighted_sums(self, observed: float, effort: Callable[[float], Effort]) -> tuple[Sums, float] | None:
        """The sums, and ln of the unit in which their weights are held."""
        if (mixture := self.mixture(observed)) is None:
            return None
        edges, least = self.edges(observed), less_ties(observed, self.statistic)

        def weigh(rng: np.random.Generator, count: int) -> tuple[Batch, Floats, Floats, Floats]:
            batch, log_weights = mixture.draw(rng, count)
            scores = self.statistic(batch)
            hit = np.where(scores.failed | (scores.values >= least), log_weights[0], -np.inf)
            return batch, np.where(scores.failed, np.inf, scores.values), log_weights[0], hit

        batch, _, _, hit = weigh(self.context.rng(f"{self.label}/unit"), 64)
        unit = float(hit.max()) if np.isfinite(hit.max()) else 0.0

        def block(rng: np.random.Generator, count: int) -> Tally:
            _, values, log_weights, hit = weigh(rng, count)
            weights = np.exp(np.minimum(hit - unit, 80))
            return {
                "hits": weights.sum(),
                "hits_squared": (weights**2).sum(),
                "hits_eighth": (weights**8).sum(),
                "gaps": int(mixture.has_gaps),
                "unseen": mixture.unseen * count,
                "failed": np.count_nonzero(np.isposinf(values) & (log_weights > -np.inf)),
                "failed_weight": weights[np.isposinf(values)].sum(),
                "above": sums_above(values, less_ties(edges, self.statistic), np.exp(log_weights)),
                "edges": edges * count,
            }

        cost = self.cost + mixture.cost(batch)
        return Sums(self.context, f"{self.label}/weighted", block, effort(cost), self.stream), unit

    def by_importance(self, observed: float, options: WithToys, alpha: float | None) -> PValue | None:
        if (found := self.weighted_sums(observed, lambda cost: effort_of(options, cost, PRECISION))) is None:
            return None
        sums, unit = found

        def shortfall(sums: Sums) -> float:
            return max(excess(from_weights(sums, unit), sums.effort, alpha), distrust(sums))

        if sums.reach(first := sums.effort.first(2000))["gaps"]:
            # More toys would only lend a wrong number a small error.
            return replace(from_weights(sums, unit), verdict=GAPS) if sums["hits"] else None
        sums.until(first, shortfall)
        if not sums["hits"]:
            return None
        tail = judged(from_weights(sums, unit), sums.effort)
        return replace(tail, relative_error=math.hypot(tail.relative_error or 0, sums.mean("unseen")))


def is_far(plain: Sums) -> bool:
    """Whether the first toys show a tail too small, or too dear, to measure without weights."""
    effort = plain.effort
    hits = float(plain.reach(effort.first(10 / FAR_TAIL if effort.most > 100_000 else 1000))["hits"])
    needed = (plain.toys - hits) / (hits + 1) / effort.precision**2
    return wants_weights("auto", hits / plain.toys) or (needed > effort.most and hits < 0.05 * plain.toys)


def plot_edges(sample: Floats, observed: float) -> Floats:
    values = np.r_[sample[np.isfinite(sample)], observed if np.isfinite(observed) else []]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    return np.linspace(low, high + 0.15 * (high - low or 1.0), 81)
