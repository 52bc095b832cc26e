"""What a sampling distribution is of: a test's statistic, under a null with every parameter given."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.fit.local.fitter import Space
from inference.frequentist.importance.alternatives import Alternatives
from inference.frequentist.importance.mixture import ProposalMixture
from inference.frequentist.sampling.base import SamplingDistribution
from inference.frequentist.statistics.base import LikelihoodRatio, Statistic
from inference.likelihood.likelihood import Likelihood
from inference.model.simulate import Simulator
from inference.toys.budget import affordable, can_afford
from inference.toys.streams import Streams

# A pilot sample gets all the toys asked for if each takes no more operations than this.
PILOT_COST = 10_000
# The search for a proposal takes about this many toys, however dear they are.
SEARCH_TOYS = 2500


class HypothesisTest(ABC):
    """A statistic, and what is known of its distribution. Real data and toys are judged by the same one.

    A test of a quantity's value serves many nulls, whose `values` have one entry each on their last axis.
    """

    # Whether `held` takes many values at once.
    holds_many = True

    @property
    @abstractmethod
    def statistic(self) -> Statistic: ...

    @property
    @abstractmethod
    def likelihood(self) -> Likelihood: ...

    def analytic(self, values: Floats | None, exact: bool) -> Sequence[SamplingDistribution] | None:
        """The exact or the asymptotic closed form, if there is one: for each value, or one for all."""
        return None

    def held(self, values: Floats) -> Space:
        """Where the fits under those nulls may go."""
        raise NotImplementedError

    def alternatives(self, held: Space | None) -> Alternatives | None:
        """Where importance sampling may look for the tail."""
        return None

    def range_points(self, theta: Floats) -> Floats:
        """Columns: theta, moved to each point of a composite null at which the worst case may lie."""
        return theta[:, None]

    def least_favourable(self, theta: Floats) -> Floats:
        """The one of the `range_points` with the heaviest tail."""
        return theta


@dataclass(frozen=True)
class Null:
    streams: Streams
    label: str
    statistic: Statistic
    likelihood: Likelihood
    theta: Floats
    alternatives: Alternatives | None = None
    # Nulls that share a stream have common random numbers.
    stream: str = ""

    @cached_property
    def simulator(self) -> Simulator:
        return Simulator(self.likelihood.model, self.theta)

    @cached_property
    def cost(self) -> float:
        """The operations to draw one toy and find its statistic."""
        toy = self.simulator.draw(np.random.default_rng(0), 1)
        return self.statistic.cost(toy) + 4 * sum(values.size for values in toy.values())

    def pilot(self, toys: int, purpose: str) -> Floats:
        """The statistics of up to that many toys, and of fewer if they are dear."""
        count = affordable(toys * PILOT_COST, self.cost, toys / 64, toys)
        return self.statistic(self.simulator.draw(self.streams.rng(purpose), count)).values

    def mixture(self, level: float) -> ProposalMixture | None:
        """A proposal whose toys have statistics around that level."""
        if self.alternatives is None or not math.isfinite(level) or not can_afford(SEARCH_TOYS * self.cost):
            return None
        rng = self.streams.rng(f"{self.stream or self.label}/mixture")
        return self.alternatives.mixture(self.statistic, self.theta, level, rng)


@dataclass(frozen=True)
class Nulls:
    """One test under several nulls, so that their sums over outcomes can be done together."""

    test: HypothesisTest
    streams: Streams
    label: str
    # (parameters, nulls)
    thetas: Floats
    # The value that each null holds, or one for all.
    values: Floats | None = None
    # For CLs: the background alone, in a column for each null or in one for all.
    backgrounds: Floats | None = None
    # For each composite null: the columns over which a sum takes the largest tail.
    ranges: Sequence[Floats] | None = None
    stream: str = ""

    def __len__(self) -> int:
        return int(self.thetas.shape[1])

    def __getitem__(self, member: int) -> Null:
        test, theta = self.test, self.thetas[:, member]
        held = None if self.values is None else test.held(column(self.values, member))
        statistic = test.statistic
        if held is not None and isinstance(statistic, LikelihoodRatio):
            statistic = statistic.moved(held, theta[:, None])
        label = f"{self.label}/{member}"
        return Null(
            self.streams, label, statistic, test.likelihood, theta, test.alternatives(held), self.stream
        )


def column(values: Floats, member: int) -> Floats:
    """That member's column, or the only column if all members share it. The last axis is kept."""
    return values[..., [min(member, values.shape[-1] - 1)]]
