"""A test, set up for the toys of a truth."""

import math
from collections.abc import Sequence

import numpy as np

from inference.arrays import Floats
from inference.fit.global_fit import best_fit
from inference.frequentist.procedures.batched import BatchedTest
from inference.frequentist.procedures.test import PreparedTest, TestDesign
from inference.frequentist.studies.truths import Truth
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.model.simulate import rows_of
from inference.toys.streams import Streams


def null_theta(streams: Streams, pair: HypothesisPair, truth: Truth) -> Floats:
    """The null with its nuisance parameters at the truth, and any others at their fit to such data."""
    h0, theta = pair.h0, truth.in_model(pair.h0)
    given = h0.layout.mask([name for name in truth.shown if name in h0.layout.positions])
    own = (h0.free & ~given)[: len(theta)]
    if pair.same_model or not own.any():
        return theta
    data = rows_of(truth.draw(streams.rng("null"), 1)[0], 0) if h0.planned else None
    return np.where(own, best_fit(h0, data=data).theta, theta)


def prepared_for(streams: Streams, design: TestDesign, truths: Sequence[Truth]) -> PreparedTest:
    truth = truths[len(truths) // 2]
    null, alternative = null_theta(streams, design.pair, truth), truth.in_model(design.pair.h1)
    return PreparedTest(streams, design, (null[:, None], alternative[:, None]))


def null_truths(test: PreparedTest, truth: Truth) -> list[Truth]:
    """The null, over its range, with its nuisance parameters at the truth."""
    pair, typical = test.pair, test.thetas[0][:, 0]
    theta = null_theta(test.streams, pair, truth)
    # What the size does not depend on is made alike for all truths, so that they share their toys.
    theta = np.where(pair.h0.dropped[: len(theta)], typical, theta)
    theta[pair.ranged] = typical[pair.ranged]
    return [truth.under(pair.h0, point, pair.ranged) for point in test.range_points(theta).T]


def batched(test: PreparedTest) -> BatchedTest:
    design, h0, threshold = test.design, test.pair.h0, test.design.threshold
    toys = design.route.budget.toys
    if threshold is None and toys and not design.route.wants_weights() and design.alpha * (toys + 1) < 1:
        # The test itself has too few toys to resolve its alpha.
        threshold = math.inf
    nuisance = h0.free_except(test.pair.ranged)[: h0.layout.ordinary]
    start = test.thetas[0][:, :1]
    return BatchedTest(
        test.streams, test, design.route, design.alpha, test.null_fit, start, nuisance, threshold
    )
