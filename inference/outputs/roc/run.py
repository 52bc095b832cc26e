"""Power against size for one or more tests, on the same toys."""

from collections.abc import Sequence

from inference.frequentist.studies.roc import Curve, roc_curves
from inference.frequentist.studies.truths import truths_of
from inference.model.model import Model
from inference.outputs.budgets import RATE_PRECISION, budget_of
from inference.outputs.context import Context
from inference.outputs.roc.figures import roc_figures
from inference.outputs.roc.spec import Roc
from inference.outputs.test.run import test_design
from inference.outputs.test.spec import Test
from inference.records import Result, Table


def run(options: Roc, model: Model, context: Context) -> Result:
    truths = truths_of(
        options.truth, context.model(options.simulated_under(context.study.outputs)), context, options.others
    )
    designs = {name: test_design(context.options(name, Test), context) for name in options.test}
    budget = budget_of(options, RATE_PRECISION).shared(len(truths))
    curves: list[Curve] = []
    for truth in truths:
        curves += roc_curves(context.within(truth.label), designs, truth, budget)
    toys = 2 * sum(curve.toys for curve in curves) // len(designs)
    procedure = (
        f"Each test's statistic was computed on the same {toys:,} simulated experiments, half of them "
        "under its null. The area under its curve is the chance that it ranks a true signal above a null "
        "experiment, ties counting half (Hanley and McNeil 1982)."
    )
    rows = [curve.auc for curve in curves]
    return Result(rows, procedure, {"curves": table_of(curves)}, lambda: roc_figures(curves))


def table_of(curves: Sequence[Curve]) -> Table:
    points = []
    for curve in curves:
        truth = {f"truth.{key}": x for key, x in curve.auc.truth.items()}
        for size, power in zip(curve.sizes.tolist(), curve.powers.tolist(), strict=True):
            points.append({"test": curve.auc.of, **truth, "size": size, "power": power})
    return {column: [point[column] for point in points] for column in points[0]}
