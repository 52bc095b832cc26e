"""CLs from one set of toys, half with the signal and half without. By their weights, all serve both tails."""

import math
from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats
from inference.frequentist.importance.mixture import Mixture
from inference.frequentist.importance.thinning import thinning_towards
from inference.frequentist.sampling.nulls import Null
from inference.frequentist.sampling.toys import Effort, Sums, sums_above
from inference.frequentist.statistics.base import less_ties
from inference.model.simulate import Batch, joined
from inference.toys.streams import Tally

# A tail of the background is not measured by fewer toys than this.
FEWEST_IN_TAIL = 5
# After a deficit, this share of the toys is thinned to look like it.
THINNED_SHARE = 1 / 3


@dataclass(frozen=True)
class TwoTails:
    # Its "above" has the sums of the weights s, b, s^2, s b and b^2 at or above each of the edges.
    sums: Sums
    edges: Floats
    # Which edge is the observed statistic.
    observed: int
    # Whether the statistic takes so few values that each has a probability of its own.
    is_stepped: bool

    @classmethod
    def of(cls, null: Null, background: Floats, observed: float, effort: Effort) -> "TwoTails":
        statistic = null.statistic
        mixture = Mixture(null.likelihood, np.stack([null.theta, background], axis=1), np.full(2, 0.5))
        thinning = thinning_towards(null.likelihood.model, null.theta, background)

        def draw(rng: np.random.Generator, count: int) -> tuple[Batch, Floats]:
            if thinning is None:
                return mixture.draw(rng, count)
            thinned = rng.binomial(count, THINNED_SHARE)
            deficits = thinning.applied(mixture.simulators[1].draw(rng, max(thinned, 1)), rng)
            batch = joined([mixture.draw(rng, max(count - thinned, 1))[0], deficits])
            kernels = null.likelihood.log_kernels(batch, mixture.thetas)
            usual = np.logaddexp(*kernels) + math.log((1 - THINNED_SHARE) / 2)
            low = kernels[1] + thinning.log_ratios(batch) + math.log(THINNED_SHARE)
            return batch, kernels - np.logaddexp(usual, low)

        count = int(np.clip(5e6 / null.cost, 64, 400))
        looked = statistic(draw(null.context.rng("edges"), count)[0]).values
        edges = np.unique(less_ties(np.r_[-np.inf, looked[np.isfinite(looked)], observed], statistic))

        def block(rng: np.random.Generator, count: int) -> Tally:
            batch, log_weights = draw(rng, 2 * count)
            scores, (s, b) = statistic(batch), np.exp(log_weights)
            values = np.where(scores.failed, -np.inf, scores.values)
            above = np.array([sums_above(values, edges, weights) for weights in (s, b, s * s, s * b, b * b)])
            # A failed toy counts in the signal's tail alone, which can only raise the limit.
            above[0] += s[scores.failed].sum()
            return {"above": above / 2, "failed": np.count_nonzero(scores.failed)}

        return cls(
            Sums(null.context, null.label, block, effort, null.stream),
            edges,
            int(np.searchsorted(edges, less_ties(observed, statistic))),
            bool(np.count_nonzero(np.diff(edges) > statistic.tie) < count / 4),
        )

    @property
    def tails(self) -> tuple[Floats, Floats]:
        """A large tail of the background is known better from the toys that fall short of it."""
        signal, background = self.sums.mean("above")[:2]
        return signal, np.where(background > 0.5, 1 - (background[0] - background), background)

    def log_cls(self, share: float | None) -> tuple[float, float]:
        """With its error: for the data, or for the statistic that a `share` of the background reaches."""
        signal, background = self.tails
        if share is None:
            at = self.observed
            tails, slope = (signal[at], background[at]), signal[at] / background[at]
            if not FEWEST_IN_TAIL * self.sums.mean("above")[4, at] < self.sums.toys * background[at] ** 2:
                return (-math.inf if background[at] > 0 else 0.0), math.inf
        else:
            at, tails, slope = self.expected(share)
        if not min(tails) > 0:
            return -math.inf, math.inf
        error = math.sqrt(max(self.variance(at, slope), 0) / (2 * self.sums.toys)) / tails[0]
        if self.is_stepped and share is not None:
            # The outcome at that quantile may itself be in doubt.
            doubt = 2.5 * math.sqrt(share * (1 - share) / self.sums.toys)
            near = [np.divide(*self.expected(share + shift)[1]) for shift in (-doubt, doubt)]
            error = math.hypot(error, np.ptp(np.log(near)) / 2)
        return math.log(tails[0] / tails[1]), error

    def expected(self, share: float) -> tuple[int, tuple[float, float], float]:
        """The edge with that share of the background above it, both tails, and their relative slope."""
        signal, background = self.tails
        at, last = max(int(np.count_nonzero(background >= share)) - 1, 0), len(signal) - 1
        step = background[at] - background[min(at + 1, last)]
        if self.is_stepped or not step > 0:
            return at, (signal[at], background[at]), signal[at] / background[at]
        before, after = max(at - 4, 0), min(at + 5, last)
        slope = (signal[before] - signal[after]) / (background[before] - background[after])
        between = signal[at] - (signal[at] - signal[at + 1]) * (background[at] - share) / step
        return at, (between, share), slope

    def variance(self, at: int, slope: float) -> float:
        """Of one toy's part in the signal's tail, less `slope` times its part in the background's."""
        s, b, ss, sb, bb = self.sums.mean("above")
        if b[at] > 0.5:
            return float(ss[at] + slope**2 * (bb[0] - bb[at]) - (s[at] + slope * (b[0] - b[at])) ** 2)
        return float(ss[at] - 2 * slope * sb[at] + slope**2 * bb[at] - (s[at] - slope * b[at]) ** 2)
