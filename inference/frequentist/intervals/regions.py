"""A Neyman region: critical values are calibrated at points around its contour, and interpolated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.fit.global_fit import FitResult
from inference.fit.local.fitter import Space
from inference.frequentist.importance.alternatives import Alternatives
from inference.frequentist.profiles.plane import Plane, area_of, plane_of
from inference.frequentist.sampling.nulls import HypothesisTest, Nulls
from inference.frequentist.sampling.simulated import critical_verdict
from inference.frequentist.sampling.via import Route, enumerated, simulated
from inference.frequentist.statistics.base import LikelihoodRatio
from inference.frequentist.theory.laws import NormalLaw, critical_value
from inference.frequentist.theory.pivots import linear_model
from inference.likelihood.likelihood import Likelihood
from inference.model.model import Quantity
from inference.toys.streams import Streams
from inference.verdicts import Verdict

ANCHORS = 20
# How far above the asymptotic threshold the grid must reach: for a closed form, and for a calibrated one.
HEADROOM, CALIBRATED_HEADROOM = 1.15, 1.8
INTERPOLATED = "The sums are exact at each point; the error is that of interpolating between the points."
CHI_SQUARE = NormalLaw(2)


@dataclass(frozen=True)
class RegionOutline:
    contours: Sequence[Floats]
    via: str
    # What set the threshold, for the methods paragraph.
    how: str
    error: float | None = None
    verdict: Verdict = field(default_factory=Verdict)


def outlines_of(
    streams: Streams, best: FitResult, quantities: Sequence[Quantity], levels: Sequence[float], route: Route
) -> tuple[Plane, list[RegionOutline]]:
    def pivot() -> NormalLaw | None:
        linear = linear_model(best.fitter.likelihood.model)
        is_exact = (
            linear and linear.unlimited() and not linear.flat.size and all(map(linear.is_linear, quantities))
        )
        return NormalLaw(2, rows=linear.rows, residual=linear.residual) if linear and is_exact else None

    law = route.closed_form(lambda exact: pivot() if exact else CHI_SQUARE)
    highest = critical_value(law or pivot() or CHI_SQUARE, math.log1p(-max(levels)))
    plane = plane_of(best, quantities, highest * (HEADROOM if law else CALIBRATED_HEADROOM) + 1)
    route = route.shared(len(levels))
    return plane, [ContourTest(streams, plane, level, law).outline(route) for level in levels]


@dataclass(frozen=True)
class ContourTest(HypothesisTest):
    """The test of a point of the plane. A first pass over few points finds where to put the second's."""

    streams: Streams
    plane: Plane
    level: float
    law: NormalLaw | None

    @cached_property
    def threshold(self) -> float:
        """The critical value in closed form, or else the asymptotic one."""
        return critical_value(self.law or CHI_SQUARE, math.log1p(-self.level))

    @property
    def likelihood(self) -> Likelihood:
        return self.plane.best.fitter.likelihood

    @cached_property
    def statistic(self) -> LikelihoodRatio:
        plane, best = self.plane, self.plane.best
        anchor = plane.along(plane.contours(self.threshold), ANCHORS)[:1]
        theta, rivals = plane.fits(anchor).theta[:, 0], np.c_[best.theta, plane.maximiser.starts]
        return plane.pois[0].tuned_ratio(plane.held(anchor), theta, rivals, self.streams.rng("tuning"))

    def held(self, values: Floats) -> Space:
        return self.plane.held(values.T)

    def alternatives(self, held: Space | None) -> Alternatives | None:
        return Alternatives(self.plane.best.fitter, held, self.plane.best.space) if held else None

    def nulls_along(self, contours: Sequence[Floats], count: int) -> tuple[Floats, list[Nulls]]:
        """Points along the contours, and a separate null for each, since their likely outcomes differ."""
        anchors = self.plane.along(contours, count)
        thetas, parts = self.plane.fits(anchors).theta, (f"{self.level}/{count}/{i}" for i in range(count))
        each = enumerate(map(self.streams.within, parts))
        return anchors, [Nulls(self, own, "null", thetas[:, [i]], anchors.T[:, [i]]) for i, own in each]

    def outline(self, route: Route) -> RegionOutline:
        return route.choose(self.by_formula, lambda: self.by_sums(route), lambda: self.by_toys(route))

    def by_formula(self, exact: bool) -> RegionOutline | None:
        how = "its exact threshold for a linear model" if exact else "a chi-square threshold"
        via = "exact" if exact else "asymptotic"
        return RegionOutline(self.plane.contours(self.threshold), via, how) if self.law else None

    def by_sums(self, route: Route) -> RegionOutline | None:
        contours, alpha = self.plane.contours(self.threshold), 1 - self.level
        for count in (ANCHORS, 3 * ANCHORS):
            (anchors, nulls), critical = self.nulls_along(contours, count), np.empty(count)
            for i, null in enumerate(nulls):
                if not (found := enumerated(null, route.shared(4 * ANCHORS), math.log(alpha))):
                    return None
                critical[i] = found[0].critical_value(alpha).value
            contours = self.plane.contours(self.plane.interpolated(anchors, critical))
        how = f"thresholds found by sums over outcomes at {count} points of the contour"
        return RegionOutline(
            contours, "exact", how, self.roughness(anchors, critical), Verdict(note=INTERPOLATED)
        )

    def by_toys(self, route: Route) -> RegionOutline:
        alpha, contours, spent = 1 - self.level, self.plane.contours(self.threshold), 0
        for count in (ANCHORS // 2, ANCHORS):
            anchors, nulls = self.nulls_along(contours, count)
            budget = route.budget.shared(1.5 * ANCHORS).at_cost(nulls[0][0].cost).resolving(alpha)
            # Toys for each one past the critical value. The area is about as precise as their mean.
            odds = 20 if route.wants_weights(alpha) else self.level / alpha
            toys = max(6 * odds / (self.threshold * budget.precision) ** 2 / ANCHORS, 10 * odds, 1000)
            distributions = [simulated(null, route.with_budget(budget), alpha)[0] for null in nulls]
            for each in distributions:
                each.refine(budget.first(toys if count == ANCHORS else min(toys, 50 * odds + 200)))
                spent += each.toys
            found = [each.critical_value(alpha) for each in distributions]
            critical, high, low = np.array([(each.value, each.high, each.low) for each in found]).T
            if np.isinf(critical).any():
                raise OutputFailed(
                    "There are too few toys to resolve this level. Use more, or `method: profile`."
                )
            contours = self.plane.contours(self.plane.interpolated(anchors, critical))
        noise = (self.area(anchors, high) - self.area(anchors, low)) / 4 / math.sqrt(ANCHORS)
        verdict = budget.verdict(noise / (1.5 * budget.precision * area_of(contours)))
        how = f"thresholds calibrated by {spent:,} simulated experiments at {ANCHORS} points of the contour"
        error = math.hypot(noise, self.roughness(anchors, critical))
        verdict += critical_verdict(distributions, alpha)
        return RegionOutline(contours, distributions[0].via, how, error, verdict)

    def area(self, anchors: Floats, critical: Floats) -> float:
        bounded = np.minimum(critical, self.plane.q[np.isfinite(self.plane.q)].max())
        return area_of(self.plane.contours(self.plane.interpolated(anchors, bounded)))

    def roughness(self, anchors: Floats, critical: Floats) -> float:
        """The error that interpolation leaves in the area, from the even points against the odd."""
        return abs(self.area(anchors[::2], critical[::2]) - self.area(anchors[1::2], critical[1::2])) / 2
