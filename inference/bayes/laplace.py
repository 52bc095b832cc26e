"""Laplace's approximation (Tierney and Kadane 1986), and a measure of how far off it is."""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats
from inference.bayes.search import ModeSearch
from inference.bayes.target import NUMBERS_PER_SECOND, Target
from inference.errors import OutputFailed
from inference.numerics.integration.modes import polished, shared
from inference.numerics.sampling.psis import are_reliable, relative_ess
from inference.numerics.sampling.state import log_sum, normalised, squared
from inference.toys.budget import affordable, work_limit
from inference.verdicts import Verdict

# In posterior standard deviations.
TOLERATED_SHIFT = 0.1
FEWEST_DRAWS, USUAL_DRAWS = 1000, 16_000


@dataclass(frozen=True)
class LaplaceApproximation:
    log_integral: float
    # Draws from the normal, and the log of the true density over the normal's at each.
    x: Floats
    log_ratios: Floats
    # The share of the mass in other modes.
    elsewhere: float
    procedure = (
        "The posterior was approximated by a normal distribution at its mode, in coordinates that remove "
        "the limits (Tierney and Kadane 1986). The approximation was checked by importance sampling."
    )

    @property
    def error(self) -> float:
        """The distance from an importance-sampling estimate, together with that estimate's error."""
        miss = log_sum(self.log_ratios) - np.log(len(self.x)) - self.log_integral - np.log1p(-self.elsewhere)
        return float(np.sqrt(miss**2 + max(1 / relative_ess(self.log_ratios) - 1, 0) / len(self.x)))

    @property
    def has_even_weights(self) -> bool:
        """Whether importance sampling can check the approximation."""
        return are_reliable(self.log_ratios, 0.0)

    def verdict_on(self, values: Floats) -> Verdict:
        """By how far importance weights move the mean and sd of (quantities, draws) values."""
        weights, spread = normalised(self.log_ratios), values.std(axis=1)
        mean = values @ weights
        shifts = [mean - values.mean(axis=1), np.sqrt((values - mean[:, None]) ** 2 @ weights) - spread]
        shift = float(np.max((np.abs(shifts) / spread)[:, spread > 0], initial=0.0))
        if self.elsewhere > 0.01:
            note = f"Other modes, left out, hold about {self.elsewhere:.0%}."
        elif not self.has_even_weights:
            note = "The posterior's tails are so much heavier than the normal's that the error is unknown."
        elif not shift <= TOLERATED_SHIFT:
            note = f"The posterior is not normal: summaries are off by some {shift:.1g} standard deviations."
        else:
            return Verdict()
        return Verdict("imprecise", f"{note} Use `via: auto`.")


def approximate(
    target: Target, found: ModeSearch, rng: np.random.Generator, count: int
) -> LaplaceApproximation:
    """The normal at the heaviest mode, with `count` antithetic draws from it, or as the budget allows."""
    count = affordable(
        work_limit(NUMBERS_PER_SECOND) * max(1, count / USUAL_DRAWS), target.cost, FEWEST_DRAWS, count
    )
    peak = polished(shared(target.density), found.peaks.pick(np.arange(1)).dense(), 1e-12)
    if not (peak.resolved[0] and (peak.converged[0] or found.peaks.converged[0])):
        raise OutputFailed("The posterior has no smooth mode for Laplace's approximation. Use `via: auto`.")
    # Mirrored pairs cancel the sampling error of all that is linear.
    z = (rng.standard_normal((count // 2, 1, target.size)) * [[1], [-1]]).reshape(-1, target.size)
    x = peak.offset(z)[0]
    log_ratios = target.density(x)[0] - peak.log_density + squared(z) / 2 + peak.log_mass
    elsewhere = float(1 - normalised(found.peaks.log_mass)[0])
    return LaplaceApproximation(float(peak.log_mass[0]), x, log_ratios, elsewhere)
