"""How often intervals hold the true value, and how wide they are."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

from inference.arrays import Floats
from inference.frequentist.intervals.batched import BatchedInterval
from inference.frequentist.studies.coverage import coverage
from inference.frequentist.studies.truths import truths_of
from inference.frequentist.studies.widths import Widths
from inference.model.model import Model
from inference.model.simulate import Batch
from inference.outputs.budgets import RATE_PRECISION, route_of
from inference.outputs.context import Context
from inference.outputs.coverage.figures import coverage_figures
from inference.outputs.coverage.spec import Coverage
from inference.outputs.estimate.run import default_errors
from inference.outputs.interval.run import interval_design
from inference.outputs.interval.spec import Interval
from inference.records import Result

# A mean width takes about half the work of its coverage.
WITH_WIDTH = 1.5


def run(options: Coverage, model: Model, context: Context) -> Result:
    rows, toys = [], 0
    truths, intervals = (
        truths_of(options.truth, model, context, options.others),
        list(named_intervals(options, context)),
    )
    route = route_of(options, RATE_PRECISION).shared(len(intervals) * len(truths))
    for name, named, place, level in intervals:
        inner, design = context.within(f"{name}/{level}"), interval_design(named)
        # The interval is computed under the model that it assumes, while the toys come from `model`.
        quantity = (assumed := context.model(named.under[0])).quantities(named.of)[place]
        assumed = design.assumed(assumed, quantity)
        widths, errors = Widths(inner, route), default_errors(assumed)
        pieces = credible(named, inner, place, level) if named.is_bayesian() else None
        for truth in truths:
            own, theta = inner.within(truth.label), truth.in_model(assumed)
            interval = BatchedInterval(own, design, assumed, quantity, level, theta, errors, pieces)
            rate = coverage(interval, truth, route.shared(WITH_WIDTH))
            found = rate.row("coverage"), widths.mean(interval, truth)
            for row in found:
                rows.append(replace(row, of=name, method=named.method, level=level, truth=truth.shown))
            toys += rate.toys
    how = f"measured on {toys:,} simulated experiments" if toys else "summed over all but negligible outcomes"
    procedure = (
        f"Coverage is the probability that the interval holds the true value (Neyman 1937). It was {how}."
    )
    return Result(rows, procedure, figures=lambda: coverage_figures(rows, model))


def named_intervals(options: Coverage, context: Context) -> Iterator[tuple[str, Interval, int, float]]:
    """Each interval of one quantity at one level: its name, options, quantity's place and level."""
    for output in options.interval:
        named = context.options(output, Interval)
        quantities = context.model(named.under[0]).quantities(named.of)
        for (place, quantity), level in product(enumerate(quantities), named.level):
            yield output if len(quantities) == 1 else f"{output}:{quantity.name}", named, place, level


def credible(options: Interval, context: Context, place: int, level: float) -> Callable[[Batch], Floats]:
    from inference.outputs.interval.credible import prepare_pieces

    every = prepare_pieces(options, context)
    return lambda batch: every(batch)[:, place, options.level.index(level)]
