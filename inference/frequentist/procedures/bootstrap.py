"""The parametric bootstrap (Efron 1979): refits of data simulated at the estimate.

Only sums over the refits are kept. A first sample places the edges and the origin for them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from inference.arrays import Floats
from inference.frequentist.sampling.toys import Sums, effort_of, failure_verdict
from inference.frequentist.statistics.refits import Refits
from inference.methods.context import Context
from inference.methods.fitting.best import Best
from inference.model.model import Quantity
from inference.model.simulate import Simulator
from inference.study.outputs.base import WithToys
from inference.toys.streams import Tally
from inference.verdicts import Verdict

PRECISION = 0.01
# The first sample's quantiles that become edges, and the edges past its ends, in units of its range.
EDGE_SHARES = ndtr(np.linspace(-3.2, 3.2, 257))
OUTER_EDGES = np.geomspace(0.004, 1e6, 200)


@dataclass
class Bootstrap:
    options: WithToys
    context: Context
    best: Best
    quantities: Sequence[Quantity]

    def __post_init__(self) -> None:
        likelihood = self.best.fitter.likelihood
        self.refits = Refits(likelihood.model, self.quantities, self.best.modes.theta, likelihood.prior)
        self.simulator = Simulator(likelihood.model, self.best.theta)
        self.effort = effort_of(self.options, self.refits.cost, PRECISION)
        count = int(np.clip(1e8 / self.refits.cost, 32, 4096))
        self.sample = np.nan_to_num(
            self.refitted(self.context.rng("edges"), count)[0], posinf=0.0, neginf=0.0
        )

    def refitted(self, rng: np.random.Generator, count: int) -> tuple[Floats, int]:
        """(quantities, toys), and how many of the fits failed."""
        fits = self.refits.fit(batch := self.simulator.draw(rng, count))
        return self.refits.values(batch, fits.theta), int(np.count_nonzero(~fits.converged))

    def run(self, tally: Callable[[Floats], Tally], relative_error: Callable[[], float]) -> Verdict:
        def block(rng: np.random.Generator, count: int) -> Tally:
            values, failed = self.refitted(rng, count)
            return {**tally(values), "failed": failed}

        sums = self.sums = Sums(self.context, "bootstrap", block, self.effort)
        verdict = sums.until(self.effort.first(), lambda _: relative_error() / self.effort.precision)
        return verdict + failure_verdict(
            float(sums["failed"]), sums.toys, bool(sums["failed"] > 1e-3 * sums.toys)
        )

    def percentiles(self, shares: Floats) -> tuple[Floats, Floats, Verdict]:
        """(shares, quantities): the quantiles, and their errors from the neighbouring order statistics."""
        edges = [edges_for(values) for values in self.sample]

        def tally(values: Floats) -> Tally:
            """The refits under each edge and up to it, which differ where discrete data pile them up."""
            return {
                f"{j}/{side}": np.searchsorted(row, edges[j], side)
                for j, row in enumerate(np.sort(values, axis=1))
                for side in ("left", "right")
            }

        def quantiles(shares: Floats) -> Floats:
            cdfs = [
                np.stack([self.sums.mean(f"{j}/left"), self.sums.mean(f"{j}/right")], axis=1).ravel()
                for j in range(len(edges))
            ]
            return np.array(
                [
                    np.interp(shares, cdf, x.repeat(2), -np.inf, np.inf)
                    for cdf, x in zip(cdfs, edges, strict=True)
                ]
            ).T

        def errors() -> Floats:
            reach = 2 * np.sqrt(shares * (1 - shares) / self.sums.toys)
            low, high = quantiles(shares - reach), quantiles(shares + reach)
            spread = np.where(low == high, 0.0, (high - low) / 4)
            return np.where((np.minimum(shares, 1 - shares) > reach)[:, None], spread, np.inf)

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
    options: WithToys, context: Context, best: Best, quantities: Sequence[Quantity]
) -> tuple[Floats, Floats, Verdict]:
    """Rows whose inner products are the covariances, each error's relative error, and a verdict."""
    bootstrap = Bootstrap(options, context, best, quantities)
    origin = np.median(bootstrap.sample, axis=1, keepdims=True)
    unit = np.ptp(bootstrap.sample, axis=1, keepdims=True)
    unit[unit == 0] = 1.0

    def tally(values: Floats) -> Tally:
        x = np.where(np.isfinite(values), (values - origin) / unit, 0.0)
        powers = np.array([(x**power).sum(axis=1) for power in (1, 2, 3, 4)])
        return {"powers": powers, "products": x @ x.T, "undefined": (~np.isfinite(values)).sum(axis=1)}

    def relative_errors() -> Floats:
        mean, second, third, fourth = bootstrap.sums.mean("powers")
        central = fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4
        kurtosis = central / (second - mean**2) ** 2
        return np.asarray(np.nan_to_num(np.sqrt((kurtosis - 1) / (4 * bootstrap.sums.toys))))

    verdict = bootstrap.run(tally, lambda: float(relative_errors().max(initial=0)))
    sums = bootstrap.sums
    mean = sums.mean("powers")[0]
    covariance = (sums["products"] - sums.toys * np.outer(mean, mean)) / max(sums.toys - 1, 1)
    variances, axes = np.linalg.eigh(covariance)
    factor = unit * axes * np.sqrt(np.maximum(variances, 0)) * (np.diag(covariance) > 0)[:, None]
    return np.where(sums["undefined"][:, None] > 0, np.nan, factor), relative_errors(), verdict
