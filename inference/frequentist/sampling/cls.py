"""CLs (Read 2002) by each route: the ratio of two tails, of the signal and of the background alone."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from inference.arrays import Floats
from inference.frequentist.importance.mixture import ProposalMixture
from inference.frequentist.importance.thinning import Thinning, thinning_towards
from inference.frequentist.sampling.analytic import AnalyticNull
from inference.frequentist.sampling.base import CLsDistribution, CriticalValue, PValue, TailTable
from inference.frequentist.sampling.enumerated import Enumerated
from inference.frequentist.sampling.simulated import Simulated
from inference.frequentist.statistics.base import less_ties
from inference.frequentist.theory.laws import CLsLaw
from inference.likelihood.values import log_kernel_table
from inference.model.simulate import Batch, joined
from inference.toys.budget import affordable
from inference.toys.failures import failure_verdict

# A tail of the background is not measured by fewer toys than this.
FEWEST_IN_TAIL = 5
# After a deficit, this share of the toys is thinned to look like it.
THINNED_SHARE = 1 / 3


@dataclass
class AnalyticCLs(AnalyticNull, CLsDistribution):
    law: CLsLaw

    def expected(self, sigmas: int) -> PValue:
        return PValue(self.law.log_expected(sigmas), self.via)


@dataclass
class EnumeratedCLs(CLsDistribution):
    """Both distributions are over the same outcomes."""

    signal: Enumerated
    background: Enumerated
    via = "exact"

    def __post_init__(self) -> None:
        self.outcomes, self.work = self.signal.outcomes, self.signal.work

    def p_value(self, observed: float) -> PValue:
        above, below = self.signal.p_value(observed), self.background.p_value(observed)
        log_cls = above.log_p - below.log_p
        return PValue(-math.inf if math.isnan(log_cls) else log_cls, self.via, None, above.verdict, above.how)

    def expected(self, sigmas: int) -> PValue:
        table = self.background.table
        return self.p_value(table.values[np.argmax(table.tails >= ndtr(sigmas) - 1e-12)])

    @cached_property
    def table(self) -> TailTable:
        table = self.signal.table
        below = self.background.tails(table.values)[0]
        return replace(table, tails=np.where(below > 0, table.tails / below, 0.0))

    def critical_value(self, alpha: float) -> CriticalValue:
        return self.table.critical_value(alpha, self.signal.statistic.tie)

    def tails(self, values: Floats) -> tuple[Floats, Floats]:
        return self.table.at(less_ties(values, self.signal.statistic))


@dataclass
class SimulatedCLs(Simulated, CLsDistribution):
    """Each "toy" is two, from an even mixture of signal and background. Weighted, all serve both tails.

    With weights s and b, the terms that are summed are s, b, s^2, s b and b^2, each halved.
    """

    background: Floats = field(kw_only=True)
    # A failed toy is in neither tail, and `both_tails` adds it to the signal's, which can only raise a limit.
    worst = -math.inf

    @cached_property
    def mixture(self) -> ProposalMixture:
        return ProposalMixture(
            self.null.likelihood, np.stack([self.null.theta, self.background], axis=1), np.full(2, 0.5)
        )

    @cached_property
    def thinning(self) -> Thinning | None:
        if self.observed is None:
            return None
        return thinning_towards(self.null.likelihood.model, self.null.theta, self.background)

    def weighted(self, rng: np.random.Generator, count: int) -> tuple[Batch, Floats]:
        """Toys, and (2, toys): ln of the weights that make them the signal's, and the background's."""
        if self.thinning is None:
            return self.mixture.draw(rng, count)
        thinned = rng.binomial(count, THINNED_SHARE)
        deficits = self.thinning.applied(self.mixture.simulators[1].draw(rng, max(thinned, 1)), rng)
        batch = joined([self.mixture.draw(rng, max(count - thinned, 1))[0], deficits])
        kernels = log_kernel_table(self.null.likelihood, batch, self.mixture.thetas)
        usual = np.logaddexp(*kernels) + math.log((1 - THINNED_SHARE) / 2)
        low = kernels[1] + self.thinning.log_ratios(batch) + math.log(THINNED_SHARE)
        return batch, kernels - np.logaddexp(usual, low)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Batch, Floats]:
        batch, log_weights = self.weighted(rng, 2 * count)
        s, b = np.exp(log_weights)
        return batch, np.array([s, b, s * s, s * b, b * b]) / 2

    @cached_property
    def pilot(self) -> Floats:
        batch = self.weighted(self.null.streams.rng("edges"), affordable(5e6, self.null.cost, 64, 400))[0]
        return self.null.statistic(batch).values

    @cached_property
    def edges(self) -> Floats:
        assert self.observed is not None
        levels = np.r_[-np.inf, self.pilot[np.isfinite(self.pilot)], self.observed]
        return np.unique(less_ties(levels, self.null.statistic))

    @cached_property
    def is_stepped(self) -> bool:
        """Whether the statistic takes so few values that each has a probability of its own."""
        return bool(np.count_nonzero(np.diff(self.edges) > self.null.statistic.tie) < len(self.pilot) / 4)

    def both_tails(self, sums: Floats) -> tuple[Floats, Floats]:
        """The signal's and the background's, at each level. One over a half is found from its complement."""
        signal, background = sums[1:3] / self.toys
        signal = signal + self.loop.mean("failed_weight")
        return signal, np.where(background > 0.5, 1 - (background[0] - background), background)

    def errors(self, sums: Floats, slope: Floats | float) -> Floats:
        """By level: the error of the signal's tail less `slope` times the background's (delta method)."""
        s, b, ss, sb, bb = sums[1:] / self.toys
        large = ss + slope**2 * (bb[0] - bb) - (s + slope * (b[0] - b)) ** 2
        small = ss - 2 * slope * sb + slope**2 * bb - (s - slope * b) ** 2
        return np.asarray(np.sqrt(np.maximum(np.where(b > 0.5, large, small), 0) / (2 * self.toys)))

    def tails_of(self, sums: Floats) -> tuple[Floats, Floats]:
        signal, background = self.both_tails(sums)
        ratio = np.where(background > 0, signal / background, 0.0)
        # The first few toys cannot show their own scatter.
        errors = np.maximum(np.nan_to_num(self.errors(sums, ratio) / background), ratio / sums[0])
        return ratio, errors

    def p_value(self, observed: float) -> PValue:
        levels, sums = self.sums()
        at = min(int(np.searchsorted(levels, less_ties(observed, self.null.statistic))), len(levels) - 1)
        signal, background = (tail[at] for tail in self.both_tails(sums))
        if not background > 0:
            return PValue(0.0, self.via, math.inf)
        is_measured = FEWEST_IN_TAIL * sums[5, at] < (self.toys * background) ** 2
        return self.ratio(
            signal, background, self.errors(sums, signal / background)[at] if is_measured else math.inf
        )

    def ratio(self, signal: float, background: float, error: float) -> PValue:
        if not min(signal, background) > 0:
            return PValue(-math.inf, self.via, math.inf)
        verdict = failure_verdict(self.loop, max(min(error, signal), signal / self.toys))
        return PValue(math.log(signal / background), self.via, float(error / signal), verdict)

    def expected(self, sigmas: int) -> PValue:
        share, sums = float(ndtr(sigmas)), self.sums()[1]
        at, (signal, background), slope = self.quantile(sums, share)
        error = self.errors(sums, slope)[at]
        if self.is_stepped:
            # The outcome at that quantile may itself be in doubt.
            doubt = 2.5 * math.sqrt(share * (1 - share) / self.toys)
            near = [np.divide(*self.quantile(sums, share + shift)[1]) for shift in (-doubt, doubt)]
            error = math.hypot(error, signal * np.ptp(np.log(near)) / 2)
        return self.ratio(signal, background, error)

    def quantile(self, sums: Floats, share: float) -> tuple[int, tuple[float, float], float]:
        """The level with that share of the background above it, both tails there, and their slope."""
        signal, background = self.both_tails(sums)
        at, last = max(int(np.count_nonzero(background >= share)) - 1, 0), len(signal) - 1
        step = background[at] - background[min(at + 1, last)]
        if self.is_stepped or not step > 0:
            return at, (signal[at], background[at]), signal[at] / background[at]
        before, after = max(at - 4, 0), min(at + 5, last)
        slope = (signal[before] - signal[after]) / (background[before] - background[after])
        between = signal[at] - (signal[at] - signal[at + 1]) * (background[at] - share) / step
        return at, (between, share), slope
