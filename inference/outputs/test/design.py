"""From a test's options to what the frequentist engine takes."""

from typing import Any

from inference.frequentist.procedures.test import TestDesign
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.model.simulate import Batch
from inference.outputs.budgets import P_PRECISION, route_of
from inference.outputs.context import Context
from inference.outputs.test.checks import pair_of
from inference.outputs.test.spec import Test


def test_design(options: Test, context: Context) -> TestDesign:
    def bayes_factor(pair: HypothesisPair, typical: Batch) -> Any:
        from inference.bayes.factor import prepare

        return prepare(context, pair.h0, pair.h1, typical)

    pair = pair_of(options, context)
    route = route_of(options, P_PRECISION)
    return TestDesign(pair, options.statistic, options.alpha, options.threshold, route, bayes_factor)
