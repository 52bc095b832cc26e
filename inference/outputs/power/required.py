"""`solve`: the power study at each value of a datum or a truth that the search asks for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from inference.arrays import Floats
from inference.errors import InvalidStudy, OutputFailed
from inference.frequentist.studies.rates import Rate
from inference.frequentist.studies.solve import Solver
from inference.frequentist.studies.truths import Truth, points_of, truth_at
from inference.model.model import Model
from inference.outputs.budgets import RATE_PRECISION, route_of
from inference.outputs.checks.observations import check_model
from inference.outputs.context import Context
from inference.outputs.power.figures import solve_figures
from inference.outputs.power.spec import DESIGNS, Power, Solve
from inference.outputs.test.run import power_study
from inference.outputs.test.spec import Test
from inference.outputs.truth_panels import MOST_CURVES
from inference.records import Figure, Result, Row
from inference.study.options import Under
from inference.toys.budget import work_limit

# Each value tried may use one part in this many of the limit on work.
WORK_SHARES = 8


class Resized(Context):
    """A context whose models pad their rows, so that studies of several sizes share compiled programs."""

    def model(self, under: Under = "full") -> Model:
        plain = Context.model(self, under)
        return self.once(("padded", repr(under)), lambda: replace(plain, is_padded=True))


def required(options: Power, solve: Solve, context: Context) -> Result:
    search, points = Search(options, solve, context), points_of(options.truth)
    solvers = [search.solver(point, len(points)) for point in points]
    rows = []
    for point, solver in zip(points, solvers, strict=True):
        value, error, verdict = solver.solve()
        via = "toys" if error is not None else solver.nearest(solver.high if value is None else value).via
        rows.append(verdict.on(Row("required", value, mc_error=error, via=via, truth=point)))
    toys = sum(solver.toys for solver in solvers)
    procedure = (
        f"The smallest {solve.subject} was sought from which the power of the test {options.test} stays at "
        f"{solve.power:g} or more (Neyman and Pearson 1933). The power was found at "
        f"{sum(len(solver.rates) for solver in solvers)} values"
        + (f", on {toys:,} simulated experiments." if toys else ", without simulation.")
    )

    def figures() -> list[Figure]:
        curves = list(map(power_curve, solvers[:MOST_CURVES], rows))
        return solve_figures(curves, solve.power, search.model.label(solve.subject), rows)

    return Result(rows, procedure, figures=figures)


def power_curve(solver: Solver, answer: Row) -> Floats:
    rates = solver.filled(solver.high if answer.value is None else 2 * answer.value - solver.low).rates
    return np.array([(x, rates[x].value, rates[x].error or 0.0) for x in sorted(rates)], float).T


@dataclass(frozen=True)
class Search:
    options: Power
    solve: Solve
    context: Context

    @property
    def name(self) -> str:
        return self.solve.path.partition(".")[2]

    @property
    def is_truth(self) -> bool:
        return self.solve.path.startswith("truth.")

    @property
    def test(self) -> Test:
        return self.context.options(self.options.test, Test)

    @property
    def model(self) -> Model:
        return self.context.model(self.test.h1)

    @cached_property
    def is_integer(self) -> bool:
        """Whether only whole values can be tried. For a datum, the study is checked at a half-integer."""
        if self.solve.integer or self.solve.path.partition(".")[0] in DESIGNS:
            return True
        if self.is_truth:
            return bool(self.model.layout.integer[self.model.layout.positions[self.name]].all())
        between = math.floor(sum(self.solve.between) / 2) + 0.5
        try:
            return bool(check_model(self.context.changed({self.solve.path: between})))
        except InvalidStudy:
            return True

    def span(self) -> tuple[float, float]:
        low, high = self.solve.between
        null = self.context.model(self.test.h0)
        if self.is_truth and self.name in null.layout.positions:
            # The power sinks to the size at the null, so it cannot stay reached from any value below that.
            top = float(null.upper[null.layout.positions[self.name]].max())
            low = top if low < top < high else low
        return (math.ceil(low), math.floor(high)) if self.is_integer else (low, high)

    def solver(self, point: Mapping[str, float | str], points: int) -> Solver:
        return Solver(
            partial(self.power_at, point, WORK_SHARES * points),
            self.solve.power,
            *self.span(),
            is_integer=self.is_integer,
            sawtooth=self.model.is_discrete and not self.is_truth,
            precision=self.options.precision or RATE_PRECISION,
            work=(math.inf if self.options.max_toys else work_limit() / 2 / points),
            is_capped=bool(self.options.toys or self.options.max_toys),
        )

    def power_at(self, point: Mapping[str, float | str], parts: int, x: float, precision: float) -> Rate:
        route = route_of(self.options, RATE_PRECISION).shared(parts).changed(precision=precision)
        context, truth = self.study_at(point, x, f"{point!r}/{x!r}/{precision!r}")
        study = power_study(self.test, context, route, power_only=True)
        return study.at([truth])[0].power

    def study_at(self, point: Mapping[str, float | str], x: float, label: str) -> tuple[Context, Truth]:
        others = self.options.others
        if self.is_truth:
            context = self.context.within(label)
            return context, truth_at({**point, self.name: x}, self.model, context, others)
        try:
            context = self.changed(x).within(label)
            model = context.model(self.test.h1)
        except InvalidStudy as error:
            cause = error.problems[0].cause
            note = f"The study is invalid at {self.name} = {x:g}: {cause} Narrow `between`."
            raise OutputFailed(note) from None
        if ordinary_names(model) != ordinary_names(self.model):
            return context, truth_at(point, model, context, others)
        # What the truth leaves out is fitted to the data with the exposure at which they were taken.
        fitted = self.context.once(
            ("truth", repr(point)), lambda: truth_at(point, self.model, self.context, others)
        )
        return context, replace(fitted, model=model)

    def changed(self, x: float) -> Context:
        study, section = self.context.study, self.solve.path.partition(".")[0]
        if section in DESIGNS:
            study = study.resized(*self.solve.design(study.data), int(x))
        else:
            study = study.with_changes({self.solve.path: int(x) if self.is_integer else x})
        return Resized(**vars(replace(self.context, study=study, memory={})))


def ordinary_names(model: Model) -> list[str]:
    return model.layout.names[: model.layout.ordinary]
