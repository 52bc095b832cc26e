"""How often intervals hold the true value (Neyman 1937), and how wide they are."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.frequentist.intervals.inversion import sides_of
from inference.frequentist.procedures.decisions import Subject
from inference.frequentist.sampling.toys import effort_of, permitted
from inference.frequentist.studies.inverted import Inverted, Pieces
from inference.frequentist.studies.rate import CELLS, PRECISION, Rate, Request
from inference.frequentist.studies.rates import NO_SUM, rates
from inference.frequentist.studies.truths import Truth, in_model, truths_of
from inference.frequentist.studies.widths import Widths
from inference.methods.context import Context
from inference.methods.figures.simulation import coverage_figures
from inference.methods.fitting.likelihood import Likelihood
from inference.methods.fitting.uncertainty import values_and_slopes
from inference.methods.interval import with_background_as_limit
from inference.model.model import Model, Quantity
from inference.model.simulate import batch_of
from inference.records import Result, Row
from inference.study.outputs.kinds import BAYESIAN_METHODS, Coverage, Interval
from inference.verdicts import Verdict

# Where each truth drawn from a prior needs its own calibration: how many are drawn at a time, and at most.
DRAWN, MOST_DRAWN = 32, 256


def run(options: Coverage, context: Context) -> Result:
    model = context.model()
    truths = truths_of(options.truth, model, context)
    intervals = list(named_intervals(options, context))
    parts = len(intervals) * len(truths)
    studies = [Study(options, context.within(f"{one.name}/{one.level}"), one, parts) for one in intervals]
    rows = [row for study in studies for truth in truths for row in study.rows(truth)]
    toys = sum(study.toys for study in studies)
    how = f"measured on {toys:,} simulated experiments" if toys else "summed over all but negligible outcomes"
    procedure = (
        f"Coverage is the probability that the interval holds the true value (Neyman 1937). It was {how}."
    )
    return Result(rows, procedure, figures=lambda: coverage_figures(rows, model))


@dataclass(frozen=True)
class Named:
    """One interval, of one quantity, at one level."""

    name: str
    options: Interval
    quantity: Quantity
    # Among the output's quantities.
    place: int
    level: float


def named_intervals(options: Coverage, context: Context) -> Iterator[Named]:
    for output in options.interval:
        named = context.options(output, Interval)
        quantities = context.model(named.under[0]).quantities(named.of)
        for place, quantity in enumerate(quantities):
            name = output if len(quantities) == 1 else f"{output}:{quantity.name}"
            yield from (Named(name, named, quantity, place, level) for level in named.level)


@dataclass
class Study:
    options: Coverage
    context: Context
    named: Named
    # How many coverages share the limit on work.
    parts: float
    toys: int = 0

    @cached_property
    def model(self) -> Model:
        """The one that the interval assumes, which need not be the true one."""
        model = self.context.model(self.named.options.under[0])
        is_cls = self.named.options.method == "cls"
        return with_background_as_limit(model, self.named.quantity) if is_cls else model

    @cached_property
    def widths(self) -> Widths:
        return Widths(self.options, self.context, self.parts)

    @cached_property
    def credible(self) -> Pieces:
        from inference.methods.bayes.intervals import prepare_pieces

        every, named = prepare_pieces(self.named.options, self.context), self.named
        return lambda batch: every(batch)[:, named.place, named.options.level.index(named.level)]

    def true_values(self, thetas: Floats) -> Floats:
        model = self.context.model()
        (quantity,) = model.quantities([self.named.quantity.name])
        if quantity.element is not None:
            return np.asarray(thetas[quantity.element])
        data = {name: values.repeat(thetas.shape[1], axis=0) for name, values in batch_of(model.data).items()}
        likelihood = self.context.once("true likelihood", lambda: Likelihood(model))
        return np.asarray(values_and_slopes(likelihood, data, [quantity], thetas)[0][0])

    def rows(self, truth: Truth) -> Iterator[Row]:
        named, method = self.named, self.named.options.method
        context, theta = self.context.within(truth.label), in_model(truth, self.model)
        inverted = Inverted(context, named.options, self.model, named.quantity, named.level, theta)
        pieces = None
        if method in (*BAYESIAN_METHODS, "wald", "bootstrap"):
            pieces = self.credible if method in BAYESIAN_METHODS else inverted.approximate_ends
            found = self.covered([inverted.outright(pieces, self.true_values, truth)], truth)
        elif not truth.from_prior:
            found = self.at_fixed(inverted, truth)
        elif self.model is truth.model and not (
            self.model.is_discrete and None in inverted.closed_forms.values()
        ):
            found = self.covered([inverted.subject(side, theta, True) for side in inverted.outwards], truth)
        else:
            found = self.averaged(inverted, truth)
        coverage = found.verdict.on(Row("coverage", found.value, mc_error=found.error, via=found.via))
        for row in (coverage, self.widths.mean(inverted, pieces, truth)):
            yield replace(row, of=named.name, method=method, level=named.level, truth=truth.shown)

    def covered(self, subjects: Sequence[Subject], truth: Truth, among: int = 1) -> Rate:
        """The chance that none of the tests rejects, for one truth among so many that are averaged."""
        options = self.options
        if options.toys:
            options = options.model_copy(update={"toys": math.ceil(options.toys / among)})
        else:
            precision = (options.precision or PRECISION) * math.sqrt((1 + among) / 2 / len(subjects))
            options = options.model_copy(update={"precision": precision})
        parts, cells = 1.5 * self.parts * len(subjects) * among, CELLS if among == 1 else 4
        found = [
            rates(Request(one, [], [truth], options, options.via, parts, cells))[0][0] for one in subjects
        ]
        self.toys += sum(rate.toys for rate in found)
        verdict = sum((rate.verdict for rate in found), Verdict())
        misses = [rate.value for rate in found if rate.value is not None]
        errors = [rate.error for rate in found if rate.error is not None]
        value = max(1 - sum(misses), 0.0) if len(misses) == len(found) else None
        return Rate(
            value, "toys" if errors else found[0].via, math.hypot(*errors) if errors else None, verdict
        )

    def at_fixed(self, inverted: Inverted, truth: Truth, among: int = 1) -> Rate:
        true, (low, high) = float(self.true_values(truth.theta[:, None])[0]), inverted.poi.limits
        sides = sides_of(self.named.options)
        if (true < low and -1 in sides) or (true > high and 1 in sides):
            return Rate(
                0.0, "exact", verdict=Verdict(note="The interval's hypothesis rules the true value out.")
            )
        true, theta = min(max(true, low), high), in_model(truth, self.model)
        if not math.isclose(inverted.value_of(theta), true, rel_tol=1e-12):
            theta = inverted.profile.theta(true)
        return self.covered([inverted.subject(side, theta) for side in inverted.outwards], truth, among)

    def averaged(self, inverted: Inverted, truth: Truth) -> Rate:
        """Over truths drawn from the prior, each calibrated alone: a count's critical value jumps about."""
        if self.options.via == "exact":
            raise OutputFailed(NO_SUM)
        rng, effort = inverted.context.rng("truths"), effort_of(self.options, 1.0, PRECISION)
        found: list[Rate] = []
        while True:
            thetas = truth.thetas(rng, DRAWN).T
            found += [self.at_fixed(inverted, truth.at(theta), 2 * DRAWN) for theta in thetas]
            values = np.array([rate.value for rate in found], float)
            error = float(values.std(ddof=1)) / math.sqrt(len(values))
            is_cheap = not self.toys and inverted.poi.space.free.sum() == 1
            is_fixed = permitted("auto", self.options) == "toys"
            most = MOST_DRAWN if is_cheap and not is_fixed else 2 * DRAWN
            if len(found) >= most or (not is_fixed and not error > effort.precision):
                break
        verdict = next((rate.verdict for rate in found if rate.value is None), Verdict())
        if not is_fixed and error > 1.25 * effort.precision:
            verdict += Verdict(
                "imprecise", f"Only {len(found)} truths were drawn, since each needs a calibration."
            )
        return Rate(float(values.mean()), "toys", error, verdict)
