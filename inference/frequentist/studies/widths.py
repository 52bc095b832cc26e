"""The mean width of an interval: summed over a few outcomes, or averaged over a few hundred toys."""

import math
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from inference.arrays import Floats
from inference.fit.global_fit import best_fit
from inference.frequentist.intervals.batched import BatchedInterval
from inference.frequentist.intervals.design import ENDS
from inference.frequentist.intervals.inversion import inversions_of
from inference.frequentist.intervals.toy_ends import ToyEnds
from inference.frequentist.sampling.outcomes import can_enumerate, outcomes_at
from inference.frequentist.sampling.via import Route
from inference.frequentist.studies.truths import Truth
from inference.model.simulate import Batch, rows_of, size_of
from inference.records import Row
from inference.toys.budget import OverBudget, affordable, can_afford, require
from inference.toys.streams import Streams
from inference.verdicts import Verdict

# The toys that are averaged, as far as this share of the work allows. 400 give a width to a percent or two.
FEWEST_TOYS, MOST_TOYS, WORK_SHARE = 24, 400, 0.3
# With no more outcomes than this, each gets the very procedure that real data get.
FEW_OUTCOMES = 60
# Outcomes are left out of the mean where their tail is under e to the minus this.
DEPTH = 16.0
# The toys that get the real procedure: beside a rough interpolation, and at most in place of one.
AUDITED, MOST_REAL = 6, 40
# The fits in one real interval by toys.
REAL_FITS = 200_000
# The fits that interpolated ends take with the fewest toys.
INTERPOLATING_FITS = 2500
# Of each end, where a few dozen real intervals are averaged. It adds about 1% to the error of their mean.
ROUGH_PRECISION = 0.04
# A mean width whose relative error is larger has not even one sound digit.
ROUGHEST = 0.15
TOO_FEW = Verdict("imprecise", "Too few intervals can be afforded to find their mean width closely.")
UNRESOLVED = Verdict("imprecise", "Too few toys can be afforded to find the ends at this level.")


@dataclass(frozen=True)
class Widths:
    """The mean width of one interval, at each truth in turn."""

    streams: Streams
    route: Route
    # The real procedure's width and error for each data set that has had it, roughly or not.
    known: dict[tuple[bytes, bool], tuple[float, float]] = field(default_factory=dict)

    def mean(self, interval: BatchedInterval, truth: Truth) -> Row:
        design, route = interval.design, interval.design.route
        # Whether an outcome always gives the same interval, so that few outcomes need only few of them.
        is_repeatable = design.method != "bootstrap" and (
            interval.is_explicit or route.is_auto or not route.may_simulate
        )
        few = outcomes_at(truth.model, truth.theta[:, None], FEW_OUTCOMES, DEPTH) if is_repeatable else None
        try:
            if few and not truth.from_prior and self.route.may_be_exact:
                return self.by_sum(interval, truth, few.batch)
            return self.by_toys(interval, truth, has_few_outcomes=bool(few))
        except OverBudget as error:
            return Row("mean_width", None, via="toys", status="imprecise", note=str(error))

    def by_sum(self, interval: BatchedInterval, truth: Truth, outcomes: Batch) -> Row:
        each = (rows_of(outcomes, i) for i in range(size_of(outcomes)))
        chances = np.exp([truth.model.log_likelihood(truth.theta, data) for data in each])
        batch, chances = rows_of(outcomes, chances > 0), chances[chances > 0]
        widths, error = self.each(interval, batch, chances)
        return mean_row(widths, chances, error or None, "toys" if error else "exact")

    def by_toys(self, interval: BatchedInterval, truth: Truth, has_few_outcomes: bool) -> Row:
        budget = self.route.budget
        work = WORK_SHARE * budget.work
        count = affordable(work, interval.cost, FEWEST_TOYS, MOST_TOYS)
        # A formula's critical value follows each toy's own nuisance parameters, and cannot be interpolated.
        if needs_real := bool(interval.design.formula) and interval.poi.space.free.sum() > 1:
            count = affordable(work, REAL_FITS * interval.refits.cost, 2 * AUDITED, MOST_REAL)
            interval = rough(interval, ROUGH_PRECISION)
        count = max(min(count, budget.toys or budget.max_toys or MOST_TOYS), 2)
        batch, chances = truth.draw(interval.streams.rng("widths"), count)[0], np.full(count, 1 / count)
        are_few = has_few_outcomes and len({key_of(batch, i) for i in range(count)}) <= FEW_OUTCOMES
        if interval.is_explicit or needs_real or are_few:
            widths, shared_error = self.each(interval, batch, chances)
        else:
            widths, shared_error = self.interpolated(interval, batch)
            if math.isnan(shared_error):
                return UNRESOLVED.on(Row("mean_width", None, via="toys"))
            # A count's critical value has steps, which interpolation misses.
            may_audit = can_afford(AUDITED * REAL_FITS * interval.refits.cost * budget.parts)
            is_coarse = can_enumerate(interval.model) or (
                may_audit and shared_error > 2 * standard_error(widths)
            )
            if is_coarse and not interval.is_analytic:
                shift, shared_error = self.correction(interval, batch, widths) or (0.0, shared_error)
                widths = widths + shift
        error = math.hypot(standard_error(np.nan_to_num(widths, posinf=np.inf)), shared_error)
        row = mean_row(widths, chances, error if math.isfinite(error) else None, "toys")
        return TOO_FEW.on(row) if error > ROUGHEST * np.nan_to_num(widths, posinf=np.inf).mean() else row

    def interpolated(self, interval: BatchedInterval, batch: Batch) -> tuple[Floats, float]:
        require(INTERPOLATING_FITS * interval.refits.cost * self.route.budget.parts)
        fits, limits = interval.refits.fit(batch), interval.poi.limits
        ends, errors = {side: np.full(size_of(batch), limits[side > 0]) for side in (-1, 1)}, []
        for side in interval.design.sides:
            ends[side], error = ToyEnds(interval, batch, fits, side, 6 * self.route.budget.parts).find()
            errors.append(error)
        return np.maximum(ends[1] - ends[-1], 0), math.hypot(*errors)

    def correction(
        self, interval: BatchedInterval, batch: Batch, widths: Floats
    ) -> tuple[float, float] | None:
        """The mean real width less the interpolated one, on toys from narrow to wide, and its error."""
        chosen = []
        for stratum in np.array_split(np.argsort(widths), min(AUDITED, len(widths))):
            # An outcome that another truth has had costs nothing.
            known = [toy for toy in stratum if (key_of(batch, toy), True) in self.known] or stratum
            chosen.append(known[len(known) // 2])
        real, error = self.each(
            rough(interval), rows_of(batch, chosen), np.full(len(chosen), 1 / len(chosen))
        )
        if not np.isfinite(misses := real - widths[chosen]).all():
            return None
        # With so few, the spread is itself uncertain, as in Student's t.
        return float(misses.mean()), max(
            error, float(misses.std(ddof=1)) / math.sqrt(max(len(chosen) - 3, 1))
        )

    def each(self, interval: BatchedInterval, batch: Batch, chances: Floats) -> tuple[Floats, float]:
        """Each data set's width, or NaN if it has no interval; and the error that theirs give the mean."""
        if interval.is_explicit:
            lengths = np.diff(interval(batch), axis=2)[..., 0]
            return np.where(np.isnan(lengths).all(axis=1), np.nan, np.nansum(lengths, axis=1)), 0.0
        keys = [(key_of(batch, i), interval.design.route.is_rough) for i in range(size_of(batch))]
        errors = dict.fromkeys(keys, 0.0)
        for i, key in enumerate(keys):
            if key not in self.known:
                self.known[key] = real_width(interval, rows_of(batch, i), self.streams.within(key[0].hex()))
            errors[key] += chances[i] * self.known[key][1]
        return np.array([self.known[key][0] for key in keys]), math.hypot(*errors.values())


def rough(interval: BatchedInterval, precision: float = 0.0) -> BatchedInterval:
    """With shallow sums, and toys to no better than that precision."""
    route = interval.design.route
    route = replace(route, is_rough=True).changed(precision=max(route.budget.precision, precision))
    return replace(interval, design=replace(interval.design, route=route))


def standard_error(widths: Floats) -> float:
    return float(widths.std(ddof=1)) / math.sqrt(len(widths))


def key_of(batch: Batch, toy: int) -> bytes:
    return b"".join(values[toy].tobytes() for values in batch.values())


def real_width(interval: BatchedInterval, data: Batch, streams: Streams) -> tuple[float, float]:
    """The width that these data would get as real data, and its Monte Carlo error."""
    design = replace(interval.design, levels=[interval.level], has_band=False)
    model = replace(interval.model, data=data, planned=False)
    (inversion,) = inversions_of(streams, design, model, [interval.quantity], cache(best_fit))
    rows = inversion.rows(interval.level)
    lows, highs = (
        [row.value for row in rows if row.quantity == ENDS[side]] or [interval.poi.limits[side > 0]]
        for side in (-1, 1)
    )
    pairs = [
        (low, high) for low, high in zip(lows, highs, strict=True) if low is not None and high is not None
    ]
    errors = [row.mc_error or 0.0 for row in rows if row.quantity in ENDS.values()]
    return sum(high - low for low, high in pairs), math.hypot(*errors)


def mean_row(widths: Floats, chances: Floats, error: float | None, via: str) -> Row:
    row = Row("mean_width", float(np.nan_to_num(widths, posinf=np.inf) @ chances), mc_error=error, via=via)
    if (share := float(chances @ np.isnan(widths))) < 1e-4:
        return row
    note = f"{100 * share:.3g}% of experiments give no interval. They count as misses, of no width."
    return Verdict("boundary", note).on(row)
