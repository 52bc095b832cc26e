"""The goodness-of-fit test: a distance between the data and their fit, calibrated by refitted toys."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from inference.arrays import Floats
from inference.fit.global_fit import FitResult
from inference.fit.uncertainty import uncertainty_of
from inference.frequentist.sampling.analytic import analytic
from inference.frequentist.sampling.base import PValue, SamplingDistribution
from inference.frequentist.sampling.nulls import HypothesisTest, Nulls
from inference.frequentist.sampling.via import Route, p_value
from inference.frequentist.statistics.distance import Distance
from inference.frequentist.statistics.refits import Refits
from inference.frequentist.statistics.trends import predictors_of
from inference.frequentist.theory import residuals
from inference.frequentist.theory.laws import KolmogorovLaw, Law, NormalLaw
from inference.frequentist.theory.pivots import linear_model
from inference.likelihood.likelihood import Likelihood
from inference.model.constraints import stand_in_rows
from inference.toys.streams import Streams
from inference.verdicts import Verdict

# A trend's p counts for this much of the distance's, so p moves by about this share if there is none.
# An exact chi-square is left as it is unless a trend outweighs it, which adds this share to its size.
WEIGHT, EXACT_WEIGHT = 0.1, 0.01
# A trend is named if it brings p under this.
SUSPECT = 0.05


@dataclass(frozen=True)
class FitTest(HypothesisTest):
    distance: Distance
    dof: int | None
    # The asymptotic law of the distance without trends, and its exact law.
    law: Law | None
    pivot: Law | None

    @property
    def statistic(self) -> Distance:
        return self.distance

    @property
    def likelihood(self) -> Likelihood:
        return self.distance.maximiser.fitter.likelihood

    def analytic(self, values: Floats | None, exact: bool) -> Sequence[SamplingDistribution] | None:
        return None if self.distance.trend else analytic(self.pivot if exact else self.law, exact)


@dataclass(frozen=True)
class JudgedFit:
    test: FitTest
    # The distance, and the greater of that and any trend.
    statistic: float
    combined: float
    # None if no degree of freedom is left.
    p: PValue | None


def judge_fit(streams: Streams, best: FitResult, name: str | None, route: Route) -> JudgedFit:
    """Tests the fit. With no `name` for the distance, one is chosen, and trends count too."""
    model, theta = best.fitter.likelihood.model, best.theta[:, None]
    chosen = name or ("anderson_darling" if residuals.blindness(model) else "deviance")
    distance = Distance(chosen, Refits(model, (), best.modes.theta).maximiser, theta)
    dof = degrees_of_freedom(best) if chosen in residuals.BY_COUNTS else None
    law: Law | None = NormalLaw(dof) if dof else None
    if chosen == "ks" and residuals.has_kolmogorov_law(model):
        law = KolmogorovLaw(model.rows)
    linear = linear_model(model) if dof else None
    test = FitTest(distance, dof, law, law if linear and linear.unlimited() else None)
    statistic = combined = float(distance.of(terms := distance.by_row(best.batch, theta))[0])
    if dof == 0:
        return JudgedFit(test, statistic, combined, None)
    note = ""
    if not name and route.may_simulate and (predictors := predictors_of(model, best.theta)):
        # The distance of rows that are all 0 or 1 is all but set by the fit, and would only drown the trend.
        distance = replace(distance, name="trend") if residuals.is_binary(model) else distance
        is_exact = bool(test.pivot) and route.may_be_exact
        distance = distance.with_trend(predictors, streams.rng("trend"), EXACT_WEIGHT if is_exact else WEIGHT)
        assert distance.trend is not None
        trends = distance.trend(best.batch, distance.residuals(best.batch, theta, terms))[:, 0]
        if distance.name == "trend" or trends.max() > statistic:
            combined, strongest = float(trends.max()), predictors[trends.argmax()]
            note = (
                f"What counts most against the fit is a trend of `{strongest.line}` along {strongest.shown}."
            )
        statistic = combined if distance.name == "trend" else statistic
        test = test if is_exact and not note else replace(test, distance=distance)
    p = p_value(Nulls(test, streams, "null", theta), route, combined)
    return JudgedFit(
        test, statistic, combined, replace(p, verdict=p.verdict + Verdict(note=note * (p.p < SUSPECT)))
    )


def degrees_of_freedom(best: FitResult) -> int:
    model = best.fitter.likelihood.model
    rows = sum(map(residuals.free_rows, model.evaluated(best.theta)))
    rows -= sum(int(each.sum()) for each in stand_in_rows(model).values())
    return max(rows - int(best.space.free.sum()) + uncertainty_of(best).flat.shape[1], 0)
