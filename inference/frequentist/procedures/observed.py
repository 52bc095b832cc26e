"""A test of the observed data. They get the global search, and a null distribution at their own fit."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Floats, Indices
from inference.errors import OutputFailed
from inference.fit.global_fit import FitResult, Impossible, best_fit
from inference.fit.maximiser import Maximiser
from inference.fit.uncertainty import uncertainty_of
from inference.frequentist.procedures.test import PreparedTest, TestDesign
from inference.frequentist.procedures.worst_case import grid_over
from inference.frequentist.profiles.branches import with_branches
from inference.frequentist.sampling.base import PValue
from inference.frequentist.sampling.via import p_value, summed_p
from inference.frequentist.theory.laws import ZERO, Law, NormalLaw
from inference.likelihood.nll import same
from inference.model.model import Model
from inference.toys.streams import Streams
from inference.verdicts import Verdict

RULED_OUT = PValue(
    -math.inf,
    "exact",
    verdict=Verdict(note="The data are impossible under the null hypothesis."),
    how="the null ruling the data out",
)
# The points of a null's range in an exact sum: for a single count, and otherwise.
POINTS_FOR_ONE, POINTS_FOR_MORE = 33, 9


@dataclass(frozen=True)
class ObservedTest:
    statistic: float
    p: PValue
    # The fits to the observed data. There is none under a hypothesis that rules them out.
    null: FitResult | None
    alternative: FitResult
    asymptotic: Law | None
    # How many of the null's restrictions change nothing.
    redundant: int = 0


def observed_test(streams: Streams, design: TestDesign, fit: Callable[[Model], FitResult]) -> ObservedTest:
    """`fit` gives the best fit of the observed data under a hypothesis."""
    pair, alternative = design.pair, fit(design.pair.h1)
    try:
        null = fit(pair.h0)
    except Impossible:
        if design.is_formula:
            raise
        return ObservedTest(math.inf, RULED_OUT, None, alternative, design.law(exact=False))
    if pair.nested and null.value < alternative.value - 1e-7:
        alternative = best_fit(pair.h1, hints=null.modes.theta)
    design = replace(design, redundant=redundant_restrictions(design, null, alternative))
    test = PreparedTest(streams, design, (null.modes.theta, alternative.modes.theta))
    if math.isnan(observed := observed_statistic(test, null, alternative)):
        raise OutputFailed(f"The statistic `{design.statistic}` is undefined for these data.")
    p = largest_p(test, null, observed)
    return ObservedTest(observed, p, null, alternative, design.law(exact=False), design.redundant)


def redundant_restrictions(design: TestDesign, null: FitResult, alternative: FitResult) -> int:
    """The null's restrictions that change nothing, as when both a mean and every group's offset are free."""
    law = design.law(exact=False)
    if not isinstance(law, NormalLaw) or law.dof == 1:
        return 0
    if pivot := design.pair.pivot:
        return law.dof - pivot.dof if isinstance(pivot, NormalLaw) else 0
    return max(uncertainty_of(alternative).flat.shape[1] - uncertainty_of(null).flat.shape[1], 0)


def observed_statistic(test: PreparedTest, null: FitResult, alternative: FitResult) -> float:
    if not test.design.is_ratio:
        return float(test.statistic(null.batch).values[0])
    if not test.pair.same_model:
        return 2 * (alternative.log_likelihood - null.log_likelihood)
    ratio = 2 * (null.value - alternative.value)
    return 0.0 if test.pair.nested and ratio < ZERO else ratio


def largest_p(test: PreparedTest, null: FitResult, observed: float) -> PValue:
    """The largest p over h0's range. The toys that found its point are biased high, and are not reused."""
    design, h0, ranged, theta = test.design, test.pair.h0, test.pair.ranged, null.theta
    if len(ranged) and not design.is_analytic:
        search = replace(test.worst_case(observed), completed=ConditionalFits(null, ranged))
        grid = search.completed(grid_over(h0, ranged, theta))
        further = test.off_grid(search, grid)
        if design.route.may_be_exact:
            fine = grid_over(h0, ranged, theta, POINTS_FOR_ONE if h0.rows == 1 else POINTS_FOR_MORE)
            nulls = replace(test.nulls(theta), ranges=[np.c_[further, search.completed(fine)]])
            if found := summed_p(nulls, design.route, observed):
                return found
        theta = further[:, 0] if further.size else grid[:, search.heaviest(grid)[0]]
    return p_value(
        test.nulls(theta), design.route, observed, design.alpha if design.threshold is None else None
    )


class ConditionalFits:
    """Gives points of a null's range the best fit of the other parameters there."""

    def __init__(self, null: FitResult, ranged: Indices) -> None:
        self.null, self.ranged = null, ranged
        self.maximiser = Maximiser.plain(null.fitter, null.space).thorough(null.modes.theta, np.empty(0, int))

    def __call__(self, points: Floats) -> Floats:
        batch, held = self.null.batch, self.null.space.holding(self.ranged, points[self.ranged])
        fits = self.maximiser(batch, [points], held, rows := same(points.shape[1]))
        if (wider := with_branches(self.maximiser, batch, held, fits)) is not self.maximiser:
            self.maximiser, fits = wider, wider(batch, [points], held, rows)
        return np.where(fits.converged & np.isfinite(fits.value), fits.theta, points)
