"""The parametric bootstrap (Efron 1979): refits of data simulated at the estimate."""

import math
from collections.abc import Sequence

import numpy as np

from inference.arrays import Floats
from inference.methods.context import Context, Tally
from inference.methods.fitting.best import Best
from inference.methods.frequentist.refits import Refits
from inference.methods.frequentist.toys import Sums, effort_of, failure_verdict
from inference.methods.rows import Verdict
from inference.model.model import Quantity
from inference.model.simulate import Simulator
from inference.study.outputs.base import WithToys

PRECISION = 0.01


def resampling(options: WithToys, context: Context, best: Best, quantities: Sequence[Quantity]) -> Sums:
    """Sums whose "values" are (toys, quantities)."""
    likelihood = best.fitter.likelihood
    refits = Refits(likelihood.model, quantities, best.modes.theta, likelihood.prior)
    simulator = Simulator(likelihood.model, best.theta)

    def block(rng: np.random.Generator, count: int) -> Tally:
        fits = refits.fit(batch := simulator.draw(rng, count))
        return {"values": refits.values(batch, fits.theta).T, "failed": np.count_nonzero(~fits.converged)}

    return Sums(context, "bootstrap", block, effort_of(options, refits.cost, PRECISION), kept=("values",))


def failures(sums: Sums) -> Verdict:
    return failure_verdict(float(sums["failed"]), sums.toys, sums["failed"] > 1e-3 * sums.toys)


def bootstrap_spread(
    options: WithToys, context: Context, best: Best, quantities: Sequence[Quantity]
) -> tuple[Floats, Floats, Verdict]:
    """Rows whose inner products are the covariances, each error's relative Monte Carlo error, and a verdict."""

    def relative_errors(sums: Sums) -> Floats:
        squares = (sums["values"] - sums["values"].mean(axis=0)) ** 2
        return np.nan_to_num(squares.std(axis=0) / squares.mean(axis=0) / (2 * math.sqrt(sums.toys)))

    sums = resampling(options, context, best, quantities)
    verdict = sums.until(
        sums.effort.first(), lambda s: relative_errors(s).max(initial=0) / s.effort.precision
    )
    centred = (sums["values"] - sums["values"].mean(axis=0)) / math.sqrt(max(sums.toys - 1, 1))
    return centred.T, relative_errors(sums), verdict + failures(sums)


def percentiles(sums: Sums, shares: Floats) -> tuple[Floats, Floats]:
    """(shares, quantities): the quantiles, and their errors from the neighbouring order statistics."""
    reach = 2 * np.sqrt(shares * (1 - shares) / sums.toys)
    middle, low, high = (
        np.quantile(sums["values"], np.clip(shares + k * reach, 0, 1), axis=0) for k in (0, -1, 1)
    )
    return middle, np.where((np.minimum(shares, 1 - shares) > reach)[:, None], (high - low) / 4, np.inf)
