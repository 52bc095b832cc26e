"""Coverage is how often an interval holds the true value (Neyman 1937)."""

import math
from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats
from inference.fit.uncertainty import values_and_slopes
from inference.frequentist.intervals.batched import BatchedInterval
from inference.frequentist.procedures.decider import CELLS, Decider
from inference.frequentist.sampling.via import Route
from inference.frequentist.studies.expectation import NO_SUM, Experiments, Summary, expectations
from inference.frequentist.studies.rates import LENIENCY, Rate, rejection_rates
from inference.frequentist.studies.truths import Truth
from inference.model.simulate import batch_of
from inference.toys.loop import Totals, share_error
from inference.toys.streams import Tally
from inference.verdicts import Verdict

# Where each truth drawn from a prior needs its own calibration: how many are drawn at a time, and at most.
DRAWN, MOST_DRAWN = 32, 256
RULED_OUT = Rate(0.0, "exact", verdict=Verdict(note="The interval's hypothesis rules the true value out."))


def coverage(interval: BatchedInterval, truth: Truth, route: Route) -> Rate:
    """P(the interval holds the true value | truth).

    Wald, bootstrap and credible intervals are explicit: their ends are found for each toy, and `Covers`
    counts the hits. An interval that inverts tests holds the true value just when no test rejects that value,
    so its coverage is 1 less the rejection rates there, and no ends are needed.
    """
    if interval.is_explicit:
        return by_ends(interval, truth, route)
    if not truth.from_prior:
        return at_fixed(interval, truth, route)
    if interval.model is truth.model and (interval.is_analytic or not interval.model.is_discrete):
        return by_tests(interval, interval.theta, truth, route)
    return route.sum_or_toys(lambda: None, lambda: averaged(interval, truth, route), NO_SUM)


def true_values(interval: BatchedInterval, truth: Truth, thetas: Floats) -> Floats:
    """The quantity at each column, in the model that the data come from, which need not be the interval's."""
    quantities, batch = truth.model.quantities([interval.quantity.name]), batch_of(truth.model.data)
    return np.asarray(values_and_slopes(truth.likelihood, batch, quantities, thetas)[0][0])


@dataclass(frozen=True)
class Covers(Summary[Floats]):
    """Counts the intervals with a piece such that low <= true value <= high."""

    truth: Truth
    interval: BatchedInterval

    def tally(self, found: Floats, experiments: Experiments) -> Tally:
        """A data set that gives no interval has NaN for its ends, and is a miss."""
        true = true_values(self.interval, self.truth, experiments.truths)[:, None]
        covered = ((found[..., 0] <= true) & (true <= found[..., 1])).any(axis=1)
        return {"covered": np.sum(covered * experiments.weights)}

    def excess(self, totals: Totals, precision: float) -> float:
        return float(share_error(totals["covered"], totals.toys)) / precision


def by_ends(interval: BatchedInterval, truth: Truth, route: Route) -> Rate:
    """The coverage of an explicit interval, from its ends in each experiment."""
    (found,) = expectations(interval.streams, interval, [Covers(truth, interval)], route, interval.alpha)
    totals = found.totals
    error = float(share_error(totals["covered"], totals.toys)) if totals.toys else None
    verdict = found.budget.verdict((error or 0.0) / (LENIENCY * found.budget.precision))
    return Rate(min(float(totals.mean("covered")), 1.0), found.via, error, verdict, toys=totals.toys)


def by_tests(
    interval: BatchedInterval, theta: Floats, truth: Truth, route: Route, cells: int = CELLS
) -> Rate:
    """The chance that none of the interval's tests rejects the value at theta, or each toy's own truth."""
    tests = [interval.test_of(outward, theta, bool(truth.from_prior)) for outward in interval.tests]
    route = route.shared(len(tests)).changed(precision=route.budget.precision / math.sqrt(len(tests)))
    rates = [rejection_rates(Decider(test, route, cells), [], [truth])[0] for test in tests]
    misses = [rate.value for rate in rates if rate.value is not None]
    errors = [rate.error for rate in rates if rate.error is not None]
    return Rate(
        max(1 - sum(misses), 0.0) if len(misses) == len(rates) else None,
        "toys" if errors else rates[0].via,
        math.hypot(*errors) if errors else None,
        sum((rate.verdict for rate in rates), Verdict()),
        toys=sum(rate.toys for rate in rates),
    )


def at_fixed(interval: BatchedInterval, truth: Truth, route: Route, cells: int = CELLS) -> Rate:
    """The coverage of an interval that inverts tests, at a truth that is not drawn from a prior."""
    value = float(true_values(interval, truth, truth.theta[:, None])[0])
    (low, high) = interval.poi.limits
    sides = interval.design.sides
    if (value < low and -1 in sides) or (value > high and 1 in sides):
        return RULED_OUT
    value, theta = min(max(value, low), high), truth.in_model(interval.model)
    if not math.isclose(interval.values_at(theta[:, None])[0], value, rel_tol=1e-12):
        theta = interval.profile.theta(value)
    return by_tests(interval, theta, truth, route, cells)


def averaged(interval: BatchedInterval, truth: Truth, route: Route) -> Rate:
    """The mean over truths from the prior. Each is calibrated alone, as a count's critical value jumps."""
    budget, among, rng = route.budget, 2 * DRAWN, interval.streams.rng("truths")
    toys = budget.toys and math.ceil(budget.toys / among)
    precision = budget.precision * math.sqrt((1 + among) / 2)
    each = route.shared(among).changed(toys=toys, precision=precision)
    rates: list[Rate] = []
    while True:
        rates += [
            at_fixed(interval, truth.at(theta), each, CELLS // 4) for theta in truth.thetas(rng, DRAWN).T
        ]
        values, spent = np.array([rate.value for rate in rates], float), sum(rate.toys for rate in rates)
        error = float(values.std(ddof=1)) / math.sqrt(len(values))
        is_cheap = not spent and not budget.is_fixed and interval.poi.space.free.sum() == 1
        is_precise = not budget.is_fixed and not error > budget.precision
        if is_precise or len(rates) >= (MOST_DRAWN if is_cheap else among):
            break
    verdict = next((rate.verdict for rate in rates if rate.value is None), Verdict())
    if not budget.is_fixed and error > LENIENCY * budget.precision:
        verdict += Verdict(
            "imprecise", f"Only {len(rates)} truths were drawn, since each needs a calibration."
        )
    return Rate(float(values.mean()), "toys", error, verdict, toys=spent)
