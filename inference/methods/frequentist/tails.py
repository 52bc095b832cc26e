"""The probability that a statistic reaches a value. This is where `via: auto` chooses how to find it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.methods.context import Context, Tally
from inference.methods.fitting.surface import Likelihood
from inference.methods.frequentist.importance import Alternatives, Mixture
from inference.methods.frequentist.laws import Law, z_of
from inference.methods.frequentist.outcomes import DEPTH, outcomes_at
from inference.methods.frequentist.statistics import LikelihoodRatio, Statistic, less_ties
from inference.methods.frequentist.toys import (
    Effort,
    Sums,
    effort_of,
    failure_verdict,
    permitted,
    share_error,
    sums_above,
)
from inference.methods.rows import Verdict
from inference.model.simulate import Batch, Simulator
from inference.study.outputs.base import WithToys

PRECISION = 0.05
# Exact sums may cost this many operations, or this many times more when they are asked for by name.
SUM_WORK, INSISTED = 1.2e9, 30
# Below this p, importance sampling takes less work than plain toys.
FAR_TAIL = 2e-3
# Weights are trusted when the toys in the tail are worth this many equal ones, and no single one dominates.
LEAST_EFFECTIVE, LARGEST_SHARE = 100, 0.05
NOT_EXACT = (
    "No exact answer exists here: the outcomes are too many to sum, and the model is not linear with normal "
    "errors. Use `via: auto`."
)


@dataclass(frozen=True)
class Tail:
    log_p: float
    via: str
    # The standard error over p; None when exact.
    relative_error: float | None = None
    verdict: Verdict = field(default_factory=Verdict)
    # How it was found, for the methods paragraph.
    how: str = ""
    # The smallest p that this calculation could have given.
    floor: float = 0.0
    # P(statistic >= x), for plots.
    curve: tuple[Floats, Floats] | None = None

    @property
    def p(self) -> float:
        return math.exp(self.log_p)


def significance(tail: Tail) -> tuple[float, float | None]:
    z = float(z_of(tail.log_p))
    if tail.relative_error is None:
        return max(z, 0.0), None
    per_log_p = (
        math.exp(min(tail.log_p, math.log(0.5)) + max(z, 0) ** 2 / 2) * math.sqrt(2 * math.pi)
        if z < 1e4
        else 1 / z
    )
    return max(z, 0.0), tail.relative_error * per_log_p


def most_outcomes(via: str, cost: float) -> int:
    return int(SUM_WORK * (INSISTED if via == "exact" else 1) / cost)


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
        self, observed: float, via: str, options: WithToys, alpha: float | None = None, law: Law | None = None
    ) -> Tail:
        """By a sum if the outcomes are few, else by toys, weighted in far tails. `law` is the asymptotic one."""
        via = permitted(via, options)
        if via in ("auto", "exact") and (summed := self.by_sum(observed, via)) is not None:
            return summed
        if via == "exact":
            raise OutputFailed(NOT_EXACT)
        effort = effort_of(options, self.cost, PRECISION)
        plain = self.plain_sums(observed, effort, plotted=True)
        if via == "auto":
            hits = plain.reach(effort.first(10 / FAR_TAIL if effort.most > 100_000 else 1000))["hits"]
            unaffordable = (1 - hits / plain.toys) * plain.toys > (
                hits + 1
            ) * effort.precision**2 * effort.most
        if via == "importance" or (
            via == "auto" and (hits < FAR_TAIL * plain.toys or (unaffordable and hits < 0.05 * plain.toys))
        ):
            weighted = self.by_importance(observed, options, alpha)
            if weighted is not None and (via == "importance" or weighted.verdict.status == "ok"):
                return weighted
            if via == "importance":
                raise OutputFailed("No alternatives were found that give such a statistic. Use `via: toys`.")
        else:
            weighted = None
        verdict = plain.until(effort.first(), lambda sums: excess(from_toys(sums), effort, alpha))
        tail = from_toys(plain)
        tail = replace(
            tail, verdict=tail.verdict + (verdict if excess(tail, effort, None) > 1 else Verdict())
        )
        if via != "auto" or excess(tail, effort, None) <= 1:
            return tail
        if weighted is not None and (weighted.relative_error or 0) < (tail.relative_error or 0):
            tail = weighted
        return (checked(law, observed, plain, tail) if law else None) or tail

    def by_sum(self, observed: float, via: str) -> Tail | None:
        """Outcomes are added until those left out are negligible beside p itself."""
        log_least = (
            max(-5 - observed / 2, -1e4)
            if isinstance(self.statistic, LikelihoodRatio) and observed > 0
            else -5.0
        )
        while (
            (tail := self.summed(observed, via, log_least)) is not None
            and tail.log_p < log_least - 5
            and log_least > -1e4
        ):
            log_least = (
                max(tail.log_p, 4 * log_least - DEPTH) if tail.log_p > -math.inf else 4 * log_least - DEPTH
            )
        return tail

    def summed(self, observed: float, via: str, log_least: float) -> Tail | None:
        model, statistic = self.likelihood.model, self.statistic.finer()
        depth = DEPTH - min(log_least, 0.0)
        outcomes = outcomes_at(model, self.theta[:, None], most_outcomes(via, self.cost), depth)
        if outcomes is None:
            return None
        log_weights = outcomes.log_probabilities(self.likelihood, self.theta[:, None])[0]
        likely = log_weights > -depth - math.log(outcomes.count)
        scores, log_weights = (
            statistic({n: v[likely] for n, v in outcomes.batch.items()}),
            log_weights[likely],
        )
        log_p = float(
            logsumexp(log_weights[scores.failed | (scores.values >= less_ties(observed, statistic))])
        )
        doubtful = float(logsumexp(log_weights[scores.failed])) > log_p - 12
        left_out = np.logaddexp(outcomes.log_left_out, -depth) / math.log(10)
        edges = plot_edges(scores.values[log_weights > -9], observed)
        return Tail(
            min(log_p, 0.0) if log_p < -1e-9 else 0.0,
            "exact",
            verdict=Verdict(
                "imprecise", "Some outcomes could not be fitted, and were counted against the result."
            )
            if doubtful
            else Verdict(),
            how=f"a sum over {likely.sum():,} outcomes, which leaves out a probability under 1e{math.ceil(left_out)}",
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
                "failed": np.count_nonzero(np.isposinf(values) & (log_weights > -np.inf)),
                "failed_weight": weights[np.isposinf(values)].sum(),
                "above": sums_above(values, less_ties(edges, self.statistic), np.exp(log_weights)),
                "edges": edges * count,
            }

        return Sums(
            self.context,
            f"{self.label}/weighted",
            block,
            effort(self.cost + mixture.cost(batch)),
            self.stream,
        ), unit

    def by_importance(self, observed: float, options: WithToys, alpha: float | None) -> Tail | None:
        if (found := self.weighted_sums(observed, lambda cost: effort_of(options, cost, PRECISION))) is None:
            return None
        sums, unit = found

        def shortfall(sums: Sums) -> float:
            return max(excess(from_weights(sums, unit), sums.effort, alpha), distrust(sums))

        verdict = sums.until(sums.effort.first(2000), shortfall)
        if not sums["hits"]:
            return None
        tail = from_weights(sums, unit)
        return replace(
            tail, verdict=tail.verdict + (verdict if excess(tail, sums.effort, None) > 1 else Verdict())
        )


def excess(tail: Tail, effort: Effort, alpha: float | None) -> float:
    """The error over the wanted one, which is up to four times smaller when p is too near alpha to call."""
    error = tail.relative_error or 0.0
    wanted = effort.precision
    if alpha is not None:
        wanted = min(wanted, max(abs(tail.log_p - math.log(alpha)) / 3, wanted / 4))
    return error / wanted


def from_toys(sums: Sums) -> Tail:
    hits, toys = float(sums["hits"]), sums.toys
    p, error = (hits + 1) / (toys + 1), float(share_error(hits, toys))
    verdict = failure_verdict(float(sums["failed"]), toys, sums["failed"] > 0.5 * error * toys)
    if not hits:
        verdict += Verdict(
            "imprecise", f"None of {toys:,} toys reached the statistic, so this p is only an upper bound."
        )
    curve = (sums.mean("edges"), sums.mean("above"))
    return Tail(
        math.log(p), "toys", error / p, verdict, f"{toys:,} simulated experiments", 1 / (toys + 1), curve
    )


def distrust(sums: Sums) -> float:
    """Over 1 when the weights are too uneven for their own spread to be known."""
    if not (total := float(sums["hits"])):
        return math.inf
    effective, largest = total**2 / float(sums["hits_squared"]), float(sums["hits_eighth"]) ** (1 / 8) / total
    return math.sqrt(max(LEAST_EFFECTIVE / effective, largest / LARGEST_SHARE))


def from_weights(sums: Sums, unit: float) -> Tail:
    mean, error = float(sums.mean("hits")), float(sums.error("hits"))
    if not mean:
        return Tail(-math.inf, "importance", math.inf)
    effective = float(sums["hits"] ** 2 / sums["hits_squared"])
    verdict = failure_verdict(float(sums["failed"]), sums.toys, sums.mean("failed_weight") > 0.5 * error)
    if distrust(sums) > 1:
        verdict += Verdict(
            "imprecise",
            f"The weights are uneven, worth only {effective:.0f} toys, so neither p nor its error can be trusted.",
        )
    how = (
        f"importance sampling, with {sums.toys:,} experiments simulated from a mixture of alternatives and weighted "
        f"back to the null (those in the tail are worth {effective:,.0f} of equal weight)"
    )
    return Tail(
        min(math.log(mean) + unit, 0.0),
        "importance",
        error / mean,
        verdict,
        how,
        curve=(sums.mean("edges"), sums.mean("above")),
    )


def checked(law: Law, observed: float, sums: Sums, best: Tail) -> Tail | None:
    """The asymptotic p, if the toys agree with it both at the observed value and as far out as they reach."""
    edges, above, toys = sums.mean("edges"), sums["above"], sums.toys
    log_p = float(law.log_tail(observed))
    expected = toys * np.exp(law.log_tail(np.r_[edges, observed]))
    pulls = (np.r_[above, sums["hits"]] - expected) / np.sqrt(expected * (1 - expected / toys) + 1)
    known = np.flatnonzero(above >= 25)
    if best.via == "importance" and abs(best.log_p - log_p) > 3 * (best.relative_error or 0):
        return None
    if sums["failed"] or not len(known) or np.abs(pulls).max() > 3.5:
        return None
    reach = above[known[-1]]
    note = f"{toys:,} toys agree with the asymptotic law down to p = {reach / toys:.2g}, where they check it to {reach**-0.5:.0%}."
    return Tail(
        log_p,
        "asymptotic",
        None,
        Verdict(note=note),
        f"the asymptotic law, checked by {toys:,} simulated experiments",
        curve=best.curve,
    )


def plot_edges(sample: Floats, observed: float) -> Floats:
    values = np.r_[sample[np.isfinite(sample)], observed if np.isfinite(observed) else []]
    low, high = (values.min(), values.max()) if len(values) else (0.0, 1.0)
    return np.linspace(low, high + 0.15 * (high - low or 1.0), 81)
