"""The mean of something that a procedure finds, over the experiments of a truth: by a sum, or by toys."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple

import numpy as np

from inference.arrays import Floats
from inference.frequentist.importance.mixture import ProposalMixture
from inference.frequentist.procedures.base import Found, Procedure
from inference.frequentist.sampling.outcomes import outcomes_at
from inference.frequentist.sampling.via import Route
from inference.frequentist.studies.truths import Truth
from inference.model.simulate import Batch, rows_of
from inference.toys.budget import Budget
from inference.toys.loop import Totals, ToyLoop
from inference.toys.streams import Streams, Tally
from inference.verdicts import Verdict

# Sums leave out tails of about e^-DEPTH, and outcomes less likely than this. Both fall with alpha.
DEPTH, NEGLIGIBLE = 23.0, 1e-13
# A study's sum must leave work for the sums behind its critical values, so it gets at most a tenth.
FEWEST_PARTS = 10
NO_SUM = (
    "`via: exact` needs fixed truths and few enough outcomes to sum or, for a power, a linear model with "
    "normal errors. Use `via: auto`."
)


class Experiments(NamedTuple):
    batch: Batch
    # The parameters behind them: a column for each, or one for all.
    truths: Floats
    # 1 for a plain toy, a weight for one from a proposal, and for an outcome its probability.
    weights: Floats | float


class Summary(ABC, Generic[Found]):
    """What is to be averaged, and at which truth."""

    truth: Truth

    @abstractmethod
    def tally(self, found: Found, experiments: Experiments) -> Tally:
        """Sums over a block of toys."""

    @abstractmethod
    def excess(self, totals: Totals, precision: float) -> float:
        """The error over the wanted one."""

    def total(self, found: Found, outcomes: Experiments) -> Tally:
        """Sums over all outcomes at once."""
        return self.tally(found, outcomes)

    @property
    def proposal(self) -> ProposalMixture | None:
        """Where to draw the toys from, if too few of the truth's own would count."""
        return None


@dataclass(frozen=True)
class Expectation:
    totals: Totals
    via: str
    budget: Budget
    # Whether the budget ran out before the precision was reached.
    verdict: Verdict = field(default_factory=Verdict)


def expectations(
    streams: Streams,
    procedure: Procedure[Found],
    summaries: Sequence[Summary[Found]],
    route: Route,
    alpha: float = 1.0,
) -> list[Expectation]:
    """Each summary's totals, by a sum or by toys. `alpha` is the smallest mean that matters."""

    def simulated() -> list[Expectation]:
        procedure.prepare({summary.truth.label: summary.truth.draw for summary in summaries})
        budget = route.budget.shared(len(summaries) * procedure.overhead).at_cost(procedure.cost)
        return [by_toys(streams, procedure, summary, budget) for summary in summaries]

    return route.sum_or_toys(lambda: by_sum(procedure, summaries, route, alpha), simulated, NO_SUM)


def by_sum(
    procedure: Procedure[Found], summaries: Sequence[Summary[Found]], route: Route, alpha: float
) -> list[Expectation] | None:
    """The procedure is applied once to each outcome, which serves every truth."""
    truths = [summary.truth for summary in summaries]
    model = truths[0].model
    if not procedure.can_be_exact or any(
        t.from_prior or t.model.formulas.program != model.formulas.program for t in truths
    ):
        return None
    most = route.shared(at_least=FEWEST_PARTS).most_outcomes(procedure.cost, len(truths))
    thetas = np.stack([truth.theta for truth in truths], axis=1)
    if (outcomes := outcomes_at(model, thetas, most, DEPTH - math.log(alpha) / 2)) is None:
        return None
    # Hypotheses may share a program and differ in its constants, so each truth has its own weights.
    chances = np.exp([outcomes.log_probabilities(t.likelihood, t.theta[:, None])[0] for t in truths])
    likely = chances.max(axis=0) > NEGLIGIBLE * min(1e6 * alpha, 1)
    if (found := procedure.exactly(batch := rows_of(outcomes.batch, likely))) is None:
        return None
    each = zip(summaries, thetas.T, chances[:, likely], strict=True)
    sums = [
        summary.total(found, Experiments(batch, theta[:, None], weights)) for summary, theta, weights in each
    ]
    return [Expectation(Totals(sums=each), "exact", route.budget) for each in sums]


def by_toys(
    streams: Streams, procedure: Procedure[Found], summary: Summary[Found], budget: Budget
) -> Expectation:
    truth, proposal = summary.truth, summary.proposal

    def block(rng: np.random.Generator, count: int) -> Tally:
        if proposal is None:
            toys = Experiments(*truth.draw(rng, count), 1.0)
        else:
            batch, log_weights = proposal.draw(rng, count)
            toys = Experiments(batch, truth.theta[:, None], np.exp(log_weights[0]))
        return summary.tally(procedure(toys.batch, toys.truths), toys)

    if proposal is not None:
        budget = budget.at_cost(budget.cost + proposal.cost(truth.one_toy()))
    loop = ToyLoop(streams, f"at {truth.label}", block, budget)
    verdict = loop.until(lambda totals: summary.excess(totals, budget.precision), 2000 if proposal else 1000)
    return Expectation(loop, "importance" if proposal else "toys", budget, verdict)
