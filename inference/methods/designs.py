"""From an output's options to the numbers and the budget that the frequentist engine takes."""

from typing import Any

from inference.frequentist.intervals.design import IntervalDesign
from inference.frequentist.procedures.test import TestDesign
from inference.frequentist.sampling.via import ASYMPTOTIC, Route
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.methods.context import Context
from inference.model.simulate import Batch
from inference.study.outputs.base import WithToys
from inference.study.outputs.kinds import Interval, Test
from inference.toys.budget import Budget

# The default `precision`: relative for a p-value and for an end, an area or an error; absolute for a rate.
P_PRECISION, SIZE_PRECISION, RATE_PRECISION = 0.05, 0.01, 0.003
SIDES = {"both": (-1, 1), "lower": (-1,), "upper": (1,)}


def budget_of(options: WithToys, precision: float) -> Budget:
    return Budget(options.precision or precision, options.toys, options.max_toys)


def route_of(options: WithToys, precision: float) -> Route:
    if getattr(options, "method", "") == "profile":
        return ASYMPTOTIC
    return Route.of(getattr(options, "via", "auto"), budget_of(options, precision))


def test_design(options: Test, context: Context) -> TestDesign:
    def bayes_factor(pair: HypothesisPair, typical: Batch) -> Any:
        from inference.methods.bayes.factor import prepare

        return prepare(context, pair.h0, pair.h1, typical)

    pair = HypothesisPair(context.model(options.h0), context.model(options.h1), context.model())
    route = route_of(options, P_PRECISION)
    return TestDesign(pair, options.statistic, options.alpha, options.threshold, route, bayes_factor)


def interval_design(options: Interval) -> IntervalDesign:
    route = route_of(options, SIZE_PRECISION)
    return IntervalDesign(options.method, SIDES[options.side], options.level, route, options.statistic)
