"""A Neyman region: critical values are calibrated at points around its contour, and interpolated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from inference.arrays import Floats
from inference.errors import OutputFailed
from inference.frequentist.importance.alternatives import Alternatives
from inference.frequentist.procedures.critical_values import CriticalValues
from inference.frequentist.procedures.decisions import Subject
from inference.frequentist.profiles.plane import Plane, area_of
from inference.frequentist.profiles.poi import moved, tuned_ratio
from inference.frequentist.sampling.nulls import Null
from inference.frequentist.sampling.toys import effort_of
from inference.frequentist.statistics.base import LikelihoodRatio
from inference.methods.context import Context
from inference.study.outputs.kinds import Region
from inference.verdicts import Verdict

PRECISION = 0.01
ANCHORS = 20
INTERPOLATED = "The sums are exact at each point; the error is that of interpolating between the points."


@dataclass(frozen=True)
class Outline:
    contours: Sequence[Floats]
    via: str
    # What set the threshold, for the methods paragraph.
    how: str
    error: float | None = None
    verdict: Verdict = field(default_factory=Verdict)


@dataclass
class Calibration:
    """A first pass over half as many points, with few toys, finds where the second should put them."""

    options: Region
    context: Context
    plane: Plane
    level: float
    # The asymptotic one.
    threshold: float

    @cached_property
    def ratio(self) -> LikelihoodRatio:
        plane, best = self.plane, self.plane.best
        anchor = plane.along(plane.contours(self.threshold), ANCHORS)[:1]
        theta, positions = plane.fits(anchor).theta[:, 0], plane.families[0].positions
        rng = self.context.rng("tuning")
        return tuned_ratio(
            best.fitter,
            plane.held(anchor),
            best.space,
            theta,
            np.c_[best.theta, plane.maximiser.starts],
            positions,
            rng,
        )

    def rule_at(self, anchor: Floats, theta: Floats, part: str, via: str) -> CriticalValues:
        best, space, context = self.plane.best, self.plane.held(anchor[None]), self.context.within(part)
        statistic = moved(self.ratio, space, theta)
        alternatives = Alternatives(best.fitter, space, best.space, np.empty(0, int))
        null = Null(context, "null", statistic, best.fitter.likelihood, theta, alternatives)
        start, nuisance = theta[:, None], np.zeros(len(theta), bool)
        subject = Subject(
            context, statistic, statistic.null, start, nuisance, lambda *_: null, 1 - self.level, via
        )
        return CriticalValues.over(subject, start, 1)

    def rules_along(
        self, contours: Sequence[Floats], count: int, via: str
    ) -> tuple[Floats, list[CriticalValues]]:
        anchors = self.plane.along(contours, count)
        pairs = enumerate(zip(anchors, self.plane.fits(anchors).theta.T, strict=True))
        return anchors, [self.rule_at(a, theta, f"{self.level}/{count}/{i}", via) for i, (a, theta) in pairs]

    def by_sums(self) -> Outline | None:
        contours = self.plane.contours(self.threshold)
        for count in (ANCHORS, 3 * ANCHORS):
            anchors, rules = self.rules_along(contours, count, self.options.via)
            if not all(rule.sum_exactly(4 * ANCHORS * len(self.options.level)) for rule in rules):
                return None
            critical = np.hstack([rule.critical for rule in rules])[0]
            contours = self.plane.contours(self.plane.interpolated(anchors, critical))
        how = f"thresholds found by sums over outcomes at {count} points of the contour"
        return Outline(contours, "exact", how, self.roughness(anchors, critical), Verdict(note=INTERPOLATED))

    def by_toys(self, via: str) -> Outline:
        level, contours, spent = self.level, self.plane.contours(self.threshold), 0
        for count in (ANCHORS // 2, ANCHORS):
            anchors, rules = self.rules_along(contours, count, via)
            subject = rules[0].subject
            effort = effort_of(self.options, subject.cost, PRECISION, 1.5 * ANCHORS * len(self.options.level))
            odds = 20 if subject.is_weighted else level / (1 - level)
            # The area's relative error is about that of the mean critical value.
            toys = max(6 * odds / (self.threshold * effort.precision) ** 2 / ANCHORS, 10 * odds, 1000)
            for rule in rules:
                rule.simulate(
                    effort, np.array([effort.first(toys if count == ANCHORS else min(toys, 50 * odds + 200))])
                )
                spent += int(rule.toys.sum())
            critical, higher, lower = np.hstack([rule.critical for rule in rules])
            if np.isinf(critical).any():
                raise OutputFailed(
                    "There are too few toys to resolve this level. Use more, or `method: profile`."
                )
            contours = self.plane.contours(self.plane.interpolated(anchors, critical))
        noise = (self.area(anchors, higher) - self.area(anchors, lower)) / 4 / math.sqrt(ANCHORS)
        verdict = effort.verdict(noise / (1.5 * effort.precision * area_of(contours)))
        verdict += max((rule.verdict() for rule in rules), key=lambda v: (v.status != "ok", len(v.note)))
        how = f"thresholds calibrated by {spent:,} simulated experiments at {ANCHORS} points of the contour"
        return Outline(
            contours, rules[0].via, how, math.hypot(noise, self.roughness(anchors, critical)), verdict
        )

    def area(self, anchors: Floats, critical: Floats) -> float:
        bounded = np.minimum(critical, self.plane.q[np.isfinite(self.plane.q)].max())
        return area_of(self.plane.contours(self.plane.interpolated(anchors, bounded)))

    def roughness(self, anchors: Floats, critical: Floats) -> float:
        """The error that interpolation leaves in the area, from the even points against the odd."""
        return abs(self.area(anchors[::2], critical[::2]) - self.area(anchors[1::2], critical[1::2])) / 2
