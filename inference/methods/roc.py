"""Power against size for one or more tests, on the same toys."""

from collections.abc import Sequence

from inference.frequentist.studies.roc import Curve, roc_curves
from inference.frequentist.studies.truths import truths_of
from inference.methods.checks.simulation import simulated_under
from inference.methods.context import Context
from inference.methods.designs import RATE_PRECISION, budget_of, test_design
from inference.methods.figures.simulation import roc_figures
from inference.records import Result, Table
from inference.study.outputs.kinds import Roc, Test


def run(options: Roc, context: Context) -> Result:
    truths = truths_of(options.truth, context.model(simulated_under(options, context.study)), context)
    designs = {name: test_design(context.options(name, Test), context) for name in options.test}
    budget = budget_of(options, RATE_PRECISION).shared(len(truths))
    curves = [
        curve for truth in truths for curve in roc_curves(context.within(truth.label), designs, truth, budget)
    ]
    toys = 2 * sum(curve.toys for curve in curves) // len(designs)
    procedure = (
        f"Each test's statistic was computed on the same {toys:,} simulated experiments, half of them "
        "under its null. The area under its curve is the chance that it ranks a true signal above a null "
        "experiment, ties counting half (Hanley and McNeil 1982)."
    )
    return Result(
        [curve.auc for curve in curves], procedure, {"curves": table_of(curves)}, lambda: roc_figures(curves)
    )


def table_of(curves: Sequence[Curve]) -> Table:
    points = [
        {
            "test": curve.auc.of,
            **{f"truth.{key}": x for key, x in curve.auc.truth.items()},
            "size": size,
            "power": power,
        }
        for curve in curves
        for size, power in zip(curve.sizes.tolist(), curve.powers.tolist(), strict=True)
    ]
    return {column: [point[column] for point in points] for column in points[0]}
