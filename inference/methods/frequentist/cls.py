"""The CLs upper limit (Read 2002) with its expected band, ordered by q-tilde (Cowan et al. 2011).

CLs is the p-value of a signal, over the probability of data as unlike it under the background alone.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, ndtr

from inference.arrays import Floats
from inference.methods.context import Tally
from inference.methods.frequentist.asimov import typical_statistic
from inference.methods.frequentist.ends import End, Stretch, noisy_end, smooth_end
from inference.methods.frequentist.importance import Mixture
from inference.methods.frequentist.laws import NormalLaw
from inference.methods.frequentist.neyman import Construction
from inference.methods.frequentist.statistics import less_ties
from inference.methods.frequentist.toys import Sums, sums_above
from inference.methods.rows import Verdict

# The expected limits, and the background's fluctuation in sigmas that gives each.
EXPECTED = {"expected_m2": -2, "expected_m1": -1, "expected": 0, "expected_p1": 1, "expected_p2": 2}
# The band's ends are wanted this many times less precisely than the limit.
BAND_LENIENCY = 3


def asymptotic_log_cls(statistic: float, typical: float, sigmas: int | None) -> float:
    room = max(math.sqrt(typical), 1e-12)
    law = NormalLaw(1, below=room, side=-1)
    if sigmas is not None:
        law, statistic = NormalLaw(1, side=-1), (room - sigmas) * abs(room - sigmas)
    return (
        float(law.log_tail(statistic) - law.log_tail(statistic, -room))
        if math.isfinite(statistic + room)
        else -math.inf
    )


@dataclass
class CLs(Construction):
    """`sigmas` picks the curve: None for the observed one. Copies for other curves share all work."""

    background: float = 0.0
    sigmas: int | None = None
    curves: dict[int | None, dict[float, float]] = field(default_factory=dict)
    edges: dict[float, Floats] = field(default_factory=dict)
    # Whether the statistic takes so few values that each has a probability of its own.
    is_stepped: bool = False

    def for_curve(self, sigmas: int | None) -> "CLs":
        self.sigmas = sigmas
        self.curve = self.curves.setdefault(sigmas, {})
        return self

    @cached_property
    def background_theta(self) -> Floats:
        return self.profile.theta(self.background)

    @cached_property
    def asimov(self) -> tuple[Callable[[float], float], float | None]:
        return typical_statistic(self.context, self.profile.family, self.background_theta)

    def log_asymptotic(self, value: float) -> float:
        observed = float(self.observed(value)[0]) if self.sigmas is None else 0.0
        return asymptotic_log_cls(observed, self.asimov[0](value), self.sigmas)

    def asymptotic_end(self, alpha: float, stretch: Stretch, via: str = "asymptotic") -> End:
        end = smooth_end(lambda value: scaled_gap(self.log_asymptotic(value), alpha), stretch, via)
        if self.asimov[1] is None or end.value is None or math.isinf(end.value):
            return end
        return replace(
            end, error=self.asimov[1] * (end.value - self.background) / math.sqrt(self.asimov[0](end.value))
        )

    def by_pivot(self, alpha: float, stretch: Stretch) -> End | None:
        law = self.pivot(self.typical)
        is_exact = (
            isinstance(law, NormalLaw) and not law.residual and np.isinf(law.above) and np.isfinite(law.below)
        )
        return self.asymptotic_end(alpha, stretch, "exact") if is_exact else None

    def log_sums(self, values: Floats) -> Floats:
        theta, likelihood = self.background_theta, self.profile.family.fitter.likelihood
        outcomes, statistics, signal = self.enumerated(values, also=theta)
        background = outcomes.log_probabilities(likelihood, theta[:, None])
        if self.sigmas is None:
            levels = self.observed(values)
        else:
            order = np.argsort(-statistics, axis=1, kind="stable")
            first = (np.cumsum(np.exp(background[0])[order], axis=1) >= ndtr(self.sigmas) - 1e-12).argmax(
                axis=1
            )
            levels = statistics[(each := np.arange(len(values))), order[each, first]]
        reached = statistics >= less_ties(levels, self.statistic.finer())[:, None]
        tails = [logsumexp(np.where(reached, weights, -np.inf), axis=1) for weights in (signal, background)]
        log_cls = np.nan_to_num(tails[0] - tails[1], nan=-np.inf, neginf=-np.inf)
        self.curve |= dict(zip(values.tolist(), log_cls.tolist(), strict=True))
        return log_cls

    def sums_at(self, value: float) -> Sums:
        """Half the toys have the signal and half do not; by their weights, all serve both tails."""
        if value in self.sums:
            return self.sums[value][0]
        null = self.null(value)
        mixture = Mixture(
            null.likelihood, np.stack([null.theta, self.background_theta], axis=1), np.full(2, 0.5)
        )
        looked = null.statistic(
            mixture.draw(self.context.rng("edges"), int(np.clip(5e6 / self.cost, 64, 400)))[0]
        ).values
        edges = self.edges[value] = np.unique(
            less_ties(np.r_[-np.inf, looked[np.isfinite(looked)], self.observed(value)], null.statistic)
        )

        self.is_stepped = np.count_nonzero(np.diff(edges) > null.statistic.tie) < len(looked) / 4

        def block(rng: np.random.Generator, count: int) -> Tally:
            batch, log_weights = mixture.draw(rng, 2 * count)
            scores, (signal, background) = null.statistic(batch), np.exp(log_weights)
            values = np.where(scores.failed, -np.inf, scores.values)
            # A failed toy counts in the signal's tail alone, which can only raise the limit.
            products = (signal, background, signal**2, signal * background, background**2)
            above = np.array([sums_above(values, edges, weights) for weights in products])
            above[0] += signal[scores.failed].sum()
            return {"above": above / 2, "failed": np.count_nonzero(scores.failed)}

        self.sums[value] = Sums(self.context, null.label, block, self.effort(2 * self.cost), self.label), None
        return self.sums[value][0]

    def toy_cls(self, value: float, toys: int) -> tuple[float, float]:
        """ln CLs and its error."""
        if math.isinf(observed := float(self.observed(value)[0])):
            return -math.inf, 0.0
        sums = self.sums_at(value).reach(toys)
        edges, (signal, background, *squares) = self.edges[value], sums.mean("above")
        # A large tail of the background is known better from the toys that fall short of it.
        large = background > 0.5
        background = np.where(large, 1 - (background[0] - background), background)
        if self.sigmas is None:
            at = int(np.searchsorted(edges, less_ties(observed, self.statistic)))
            tails, slope = (signal[at], background[at]), signal[at] / background[at]
        else:
            at, tails, slope = expected_tails(signal, background, ndtr(self.sigmas), self.is_stepped)
        # The error is that of signal - slope * background.
        if large[at]:
            variance = (
                squares[0][at]
                + slope**2 * (squares[2][0] - squares[2][at])
                - (signal[at] + slope * (1 - background[at])) ** 2
            )
        else:
            variance = (
                squares[0][at]
                - 2 * slope * squares[1][at]
                + slope**2 * squares[2][at]
                - (signal[at] - slope * background[at]) ** 2
            )
        if not (min(tails) > 0 and 5 * squares[2][at] < sums.toys * background[at] ** 2):
            return (-math.inf if tails[1] > 0 else 0.0), math.inf
        self.curve[value] = math.log(tails[0] / tails[1])
        error = math.sqrt(max(variance, 0) / (2 * sums.toys)) / tails[0]
        if self.is_stepped and self.sigmas is not None:
            # The outcome at that quantile may itself be in doubt.
            share = ndtr(self.sigmas)
            doubt = 2.5 * math.sqrt(share * (1 - share) / sums.toys)
            near = [expected_tails(signal, background, share + shift, True)[1] for shift in (-doubt, doubt)]
            error = math.hypot(error, np.ptp(np.log([a / b for a, b in near])) / 2)
        return self.curve[value], error

    def by_toys(self, alpha: float, stretch: Stretch, via: str) -> End:
        effort = self.effort(2 * self.cost)
        effort = (
            effort if self.sigmas is None else replace(effort, precision=BAND_LENIENCY * effort.precision)
        )
        while True:
            first = self.sums_at(self.typical).reach(effort.first(2000)).toys
            if self.sigmas is not None or math.isfinite(self.toy_cls(self.typical, first)[1]):
                break
            if first >= effort.most:
                note = "Too few background toys fall as low as the data to measure CLs."
                return End(None, "toys", verdict=Verdict("imprecise", note))
            self.sums_at(self.typical).reach(8 * first)

        def gap(value: float, toys: int) -> tuple[float, float]:
            log_cls, error = self.toy_cls(value, toys)
            return scaled_gap(log_cls, alpha), min(error, 10.0) / (2 * math.sqrt(-math.log(alpha)))

        return noisy_end(gap, stretch, effort, first if self.sigmas is None else 2000, "toys")

    @property
    def toys(self) -> int:
        return 2 * super().toys


def expected_tails(
    signal: Floats, background: Floats, share: float, is_stepped: bool
) -> tuple[int, tuple[float, float], float]:
    """At the edge that leaves that share of the background above it: both tails, and how one moves with the other."""
    at, last = max(int(np.count_nonzero(background >= share)) - 1, 0), len(signal) - 1
    step = background[at] - background[min(at + 1, last)]
    if is_stepped or not step > 0:
        return at, (signal[at], background[at]), signal[at] / background[at]
    before, after = max(at - 4, 0), min(at + 5, last)
    slope = (signal[before] - signal[after]) / (background[before] - background[after])
    return at, (signal[at] - (signal[at] - signal[at + 1]) * (background[at] - share) / step, share), slope


def scaled_gap(log_cls: float, alpha: float) -> float:
    """Nearly linear in the signal, which makes the end quick to find."""
    return math.sqrt(-math.log(alpha)) - math.sqrt(max(-log_cls, 0.0))
