"""How far an estimate falls from the truth: its bias and spread, and those of its pulls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.fit.uncertainty import values_and_slopes
from inference.frequentist.procedures.base import Procedure
from inference.frequentist.procedures.estimators import Estimates
from inference.frequentist.sampling.via import Route
from inference.frequentist.studies.expectation import Experiments, Summary, expectations
from inference.frequentist.studies.truths import Truth
from inference.model.model import Quantity
from inference.records import Row
from inference.toys.budget import affordable
from inference.toys.failures import failure_tally, failure_verdict
from inference.toys.loop import Totals, sums_above
from inference.toys.moments import Moments, power_sums
from inference.toys.streams import Streams, Tally

PULL_EDGES = np.linspace(-5, 5, 51)
MOST_PLOTTED = 3


@dataclass(frozen=True)
class Recovered:
    # For each quantity.
    rows: list[list[Row]]
    toys: int
    # Of the first few: (quantities, edges), and the (quantities, 2, bins) shares of misses and pulls.
    edges: Floats
    histograms: Floats


def recovery(
    streams: Streams,
    estimator: Procedure[Estimates],
    quantities: Sequence[Quantity],
    truth: Truth,
    route: Route,
) -> Recovered:
    """The bias, sd and rmse of estimate - truth, and the mean and sd of the pulls, for each quantity.

    A pull is (estimate - truth) / error. The budget's precision is that of the bias, in units of the
    estimate's spread.
    """
    misses = Misses(truth, quantities, streams, estimator)
    (found,) = expectations(streams, estimator, [misses], route)
    totals, rows = found.totals, []
    verdict = found.verdict + failure_verdict(totals)
    for i, quantity in enumerate(quantities):
        own = Moments.of(totals["misses"][:, i], misses.origins[i]).rows(("bias", "sd", "rmse"), totals.toys)
        if "pulls" in totals.sums:
            own += Moments.of(totals["pulls"][:, i]).rows(("pull_mean", "pull_sd"), totals.toys)
        rows.append(
            [verdict.on(replace(row, of=quantity.name, via=found.via, truth=truth.shown)) for row in own]
        )
    return Recovered(rows, totals.toys, misses.edges, -np.diff(totals.mean("above"), axis=2))


@dataclass(frozen=True)
class Misses(Summary[Estimates]):
    """A miss is an estimate less its truth, and a pull is that over the estimate's own error."""

    truth: Truth
    quantities: Sequence[Quantity]
    streams: Streams
    estimator: Procedure[Estimates]

    def of(self, found: Estimates, toys: Experiments) -> Floats:
        """(quantities, toys): each estimate less its true value."""
        thetas = np.broadcast_to(toys.truths, (len(toys.truths), len(found.failed)))
        return found.values - values_and_slopes(self.truth.likelihood, toys.batch, self.quantities, thetas)[0]

    @cached_property
    def edges(self) -> Floats:
        """(quantities, edges) for the histograms, from a pilot."""
        pilot = Experiments(
            *self.truth.draw(self.streams.rng("edges"), affordable(5e6, self.estimator.cost, 16, 256)), 1.0
        )
        misses = np.nan_to_num(self.of(self.estimator(pilot.batch), pilot), posinf=0, neginf=0)
        low, high = np.quantile(misses, [0.01, 0.99], axis=1)
        margin = np.where(high > low, 0.25 * (high - low), 1.0)
        return np.linspace(low - margin, high + margin, len(PULL_EDGES), axis=1)

    @property
    def origins(self) -> Floats:
        """Moments are taken about these, so that a large bias costs no digits."""
        return np.asarray(self.edges.mean(axis=1))

    def tally(self, found: Estimates, experiments: Experiments) -> Tally:
        misses = self.of(found, experiments)
        pulls = misses / (np.nan if found.errors is None else found.errors)
        above = [
            [sums_above(miss[~np.isnan(miss)], edges), sums_above(pull[~np.isnan(pull)], PULL_EDGES)]
            for miss, pull, edges in zip(misses, pulls, self.edges[:MOST_PLOTTED], strict=False)
        ]
        tally = {"misses": power_sums(misses - self.origins[:, None]), "above": np.array(above)}
        tally |= {} if found.errors is None else {"pulls": power_sums(pulls)}
        return tally | failure_tally(found.failed)

    def excess(self, totals: Totals, precision: float) -> float:
        return 1 / math.sqrt(totals.toys) / precision
