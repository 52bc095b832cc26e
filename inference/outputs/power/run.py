"""Power: how often a test rejects at each truth, beside its true size and the median significance."""

from dataclasses import replace

from inference.frequentist.studies.truths import truths_of
from inference.model.model import Model
from inference.outputs.budgets import RATE_PRECISION, route_of
from inference.outputs.context import Context
from inference.outputs.power.figures import power_figures
from inference.outputs.power.required import required
from inference.outputs.power.spec import Power
from inference.outputs.test.run import power_study
from inference.outputs.test.spec import Test
from inference.records import Result, Row


def run(options: Power, model: Model, context: Context) -> Result:
    if options.solve is not None:
        return required(options, options.solve, context)
    test = context.options(options.test, Test)
    study, model = power_study(test, context, route_of(options, RATE_PRECISION)), context.model(test.h1)
    truths = truths_of(options.truth, model, context, options.others)
    rows: list[Row] = []
    for truth, found in zip(truths, study.at(truths), strict=True):
        own = (found.power.row("power"), found.size and found.size.row("size"), found.median_z)
        rows += [replace(row, truth=truth.shown) for row in own if row]
    procedure = (
        f"The power is the probability that the test {options.test} rejects, and the size the same under its "
        f"null (Neyman and Pearson 1933). {study.described()}"
    )
    alpha = test.alpha if test.threshold is None else None
    return Result(rows, procedure, figures=lambda: power_figures(rows, model, alpha))
