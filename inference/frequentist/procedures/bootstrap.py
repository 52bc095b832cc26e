"""The parametric bootstrap (Efron 1979): refits of data simulated at the estimate.

Only sums over the refits are kept. A first sample places the edges and the origin for them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from inference.arrays import Floats
from inference.fit.global_fit import FitResult
from inference.frequentist.procedures.estimators import MaximumLikelihood
from inference.frequentist.statistics.refits import Refits
from inference.model.model import Quantity
from inference.model.simulate import Simulator
from inference.toys.budget import Budget, affordable
from inference.toys.failures import failure_tally, failure_verdict
from inference.toys.loop import ToyLoop
from inference.toys.moments import Moments, power_sums
from inference.toys.streams import Streams, Tally
from inference.verdicts import Verdict

# The first sample's quantiles that become edges, and the edges past its ends, in units of its range.
EDGE_SHARES = ndtr(np.linspace(-3.2, 3.2, 257))
OUTER_EDGES = np.geomspace(0.004, 1e6, 200)


@dataclass
class Bootstrap:
    streams: Streams
    budget: Budget
    best: FitResult
    quantities: Sequence[Quantity]

    def __post_init__(self) -> None:
        likelihood = self.best.fitter.likelihood
        refits = Refits(likelihood.model, self.quantities, self.best.modes.theta, likelihood.prior)
        self.estimator = MaximumLikelihood(refits)
        self.simulator = Simulator(likelihood.model, self.best.theta)
        pilot = self.simulator.draw(self.streams.rng("edges"), affordable(1e8, refits.cost, 32, 4096))
        self.sample = np.nan_to_num(self.estimator(pilot).values, posinf=0.0, neginf=0.0)

    def run(self, tally: Callable[[Floats], Tally], relative_error: Callable[[], float]) -> Verdict:
        """`tally` sums over a block's estimates, which are (quantities, toys)."""

        def block(rng: np.random.Generator, count: int) -> Tally:
            found = self.estimator(self.simulator.draw(rng, count))
            return tally(found.values) | failure_tally(found.failed)

        self.sums = ToyLoop(self.streams, "bootstrap", block, self.budget.at_cost(self.estimator.cost))
        verdict = self.sums.until(lambda _: relative_error() / self.budget.precision)
        return verdict + failure_verdict(self.sums)

    def percentiles(self, shares: Floats) -> tuple[Floats, Floats, Verdict]:
        """(shares, quantities): the quantiles, and their errors from the neighbouring order statistics."""
        edges = [edges_for(values) for values in self.sample]

        def tally(values: Floats) -> Tally:
            """The refits under each edge and up to it, which differ where discrete data pile them up."""
            return {
                f"cdf {j}": np.c_[np.searchsorted(row, edges[j]), np.searchsorted(row, edges[j], "right")]
                for j, row in enumerate(np.sort(values, axis=1))
            }

        def quantiles(shares: Floats) -> Floats:
            found = []
            for j, x in enumerate(edges):
                cdf = self.sums.mean(f"cdf {j}").ravel()
                found.append(np.interp(shares, cdf, x.repeat(2), -np.inf, np.inf))
            return np.array(found).T

        def errors() -> Floats:
            """Each quantile's Monte Carlo error: a quarter of its span over +/- 2 binomial errors."""
            margin = 2 * np.sqrt(shares * (1 - shares) / self.sums.toys)
            low, high = quantiles(shares - margin), quantiles(shares + margin)
            spread = np.where(low == high, 0.0, (high - low) / 4)
            return np.where((np.minimum(shares, 1 - shares) > margin)[:, None], spread, np.inf)

        def relative_error() -> float:
            low, high = quantiles(np.array([0.025, 0.975]))
            return float(np.nan_to_num(errors() / (high - low), posinf=np.inf).max(initial=0))

        verdict = self.run(tally, relative_error)
        return quantiles(shares), errors(), verdict


def edges_for(sample: Floats) -> Floats:
    inner = np.quantile(sample, EDGE_SHARES, method="lower")
    outer = OUTER_EDGES * (inner[-1] - inner[0] or abs(inner[0]) or 1.0)
    return np.unique(np.r_[inner[0] - outer, inner, inner[-1] + outer])


def bootstrap_spread(
    streams: Streams, budget: Budget, best: FitResult, quantities: Sequence[Quantity]
) -> tuple[Floats, Floats, Verdict]:
    """A factor F of the covariance F @ F.T, each error's relative error, and a verdict."""
    bootstrap = Bootstrap(streams, budget, best, quantities)
    origin = np.median(bootstrap.sample, axis=1, keepdims=True)
    unit = np.ptp(bootstrap.sample, axis=1, keepdims=True)
    unit[unit == 0] = 1.0

    def tally(values: Floats) -> Tally:
        x = np.where(np.isfinite(values), (values - origin) / unit, 0.0)
        return {"powers": power_sums(x), "products": x @ x.T, "undefined": (~np.isfinite(values)).sum(axis=1)}

    def relative_errors() -> Floats:
        each = map(Moments.of, bootstrap.sums["powers"].T)
        return np.array([one.spread_error / math.sqrt(one.second or 1.0) for one in each])

    verdict = bootstrap.run(tally, lambda: float(relative_errors().max(initial=0)))
    sums = bootstrap.sums
    mean = sums.mean("powers")[1]
    covariance = (sums["products"] - sums.toys * np.outer(mean, mean)) / max(sums.toys - 1, 1)
    variances, axes = np.linalg.eigh(covariance)
    factor = unit * axes * np.sqrt(np.maximum(variances, 0)) * (np.diag(covariance) > 0)[:, None]
    return np.where(sums["undefined"][:, None] > 0, np.nan, factor), relative_errors(), verdict
