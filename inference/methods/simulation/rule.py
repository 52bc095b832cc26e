"""When a procedure rejects, for any data set: its critical value, calibrated once and shared by many toys.

Each data set's test is calibrated at its own fitted nuisance parameters. Rather than nest toys in toys, the
fits that occur are grouped into cells, and each cell is calibrated at one of them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.methods.context import Context, Tally
from inference.methods.fitting.maximiser import Maximiser
from inference.methods.frequentist.outcomes import DEPTH, outcomes_at
from inference.methods.frequentist.statistics import Scores, Statistic, less_ties
from inference.methods.frequentist.tails import FAR_TAIL, Null, most_outcomes
from inference.methods.frequentist.toys import Effort, Sums
from inference.model.simulate import Batch

# Cells for toys, for weighted toys, and for exact sums.
CELLS, WEIGHTED_CELLS, SUMMED_CELLS = 16, 8, 64
# Outcomes times cells.
MOST_SUMMED = 20_000_000
# A cell's statistics are kept, so their number is bounded.
MOST_KEPT = 1_000_000


@dataclass(frozen=True)
class Subject:
    """What a rule needs to know of the test or interval whose decisions it makes."""

    context: Context
    statistic: Statistic
    null_fit: Maximiser
    # Where the fits under the null start, and which of their parameters are nuisances.
    start: Floats
    nuisance: Flags
    null_at: Callable[[Floats, str], Null]
    alpha: float
    via: str
    # Columns: a fit, moved over the null's range.
    range_points: Callable[[Floats], Floats] = lambda theta: theta[:, None]
    # Where no simulation is needed: the critical value, given a data set's fit.
    closed: Callable[[Floats], float] | None = None
    # For CLs: a fit, moved to the background alone.
    background: Callable[[Floats], Floats] | None = None

    # Where the value tested is each toy's own truth: the statistic for toys drawn at those thetas.
    at_truths: Callable[[Floats], Statistic] | None = None

    def scores(self, batch: Batch, truths: Floats | None = None) -> Scores:
        scores = (self.statistic if self.at_truths is None or truths is None else self.at_truths(truths))(
            batch
        )
        if scores.null is None and self.nuisance.any():
            return replace(scores, null=self.null_fit(batch, [self.start]))
        return scores

    def fits(self, scores: Scores) -> Floats:
        if scores.null is None or not self.nuisance.any():
            return self.start.repeat(len(scores.values), axis=1)
        return np.where(np.isfinite(scores.null.value), scores.null.theta, self.start)


@dataclass(frozen=True)
class Sample:
    """A statistic's distribution under the null: its values, the largest first, and the tail at each."""

    values: Floats
    tails: Floats
    errors: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats | None, toys: int | None) -> "Sample":
        """Plain toys have no weights, and exact sums no number of toys."""
        order = np.argsort(-values, kind="stable")
        if weights is None:
            tails = np.arange(2, len(values) + 2) / (len(values) + 1)
            return cls(values[order], tails, np.sqrt(tails * (1 - tails) / len(values)))
        tails = np.cumsum(weights[order]) / (toys or 1)
        squares = np.cumsum(weights[order] ** 2) / (toys or 1)
        return cls(
            values[order], tails, np.sqrt(np.maximum(squares - tails**2, 0) / toys) if toys else 0 * tails
        )

    def at(self, least: Floats) -> tuple[Floats, Floats]:
        """The tail at those values, and its error."""
        count = np.searchsorted(-self.values, -least, side="right")
        return np.r_[0.0, self.tails][count], np.r_[np.inf, self.errors][count]

    def critical(self, alpha: float) -> Floats:
        """The largest value that is not rejected: as found, and with the tail two errors higher and lower."""
        first = min(int(np.argmax(np.r_[self.tails, np.inf] > alpha * (1 + 1e-12))), len(self.tails) - 1)
        levels = alpha * (1 + 1e-12) + np.array([0, -2, 2]) * self.errors[first]
        places = np.searchsorted(np.maximum.accumulate(self.tails), levels, side="right")
        return np.where(
            places == 0,
            self.values[0] if self.errors[0] == 0 else np.inf,
            np.r_[self.values, -np.inf][places],
        )

    def over(self, other: "Sample") -> "Sample":
        """This tail divided by another, as in CLs."""
        below, error = other.at(self.values - 1e-9)
        ratio = np.where(below > 0, self.tails / below, 0.0)
        return Sample(
            self.values, ratio, ratio * np.nan_to_num(np.hypot(self.errors / self.tails, error / below))
        )


@dataclass
class Rule:
    subject: Subject
    # One column for each cell, and the scale on which fits are near one.
    anchors: Floats
    scale: Floats
    # Whether every fit that occurs has a cell of its own.
    is_complete: bool
    via: str = "exact"
    samples: list[Sample] = field(default_factory=list)
    sums: list[list[Sums]] = field(default_factory=list)
    # (3, cells), as from Sample.critical.
    critical: Floats = field(default_factory=lambda: np.zeros((3, 1)))

    @classmethod
    def over(cls, subject: Subject, fits: Floats, most: int) -> "Rule":
        points = fits[subject.nuisance]
        scale = np.where((spread := points.std(axis=1, keepdims=True)) > 0, spread, 1.0)
        distinct = (
            np.unique(np.round(points / scale, 3), axis=1, return_index=True)[1]
            if len(points)
            else np.zeros(1, int)
        )
        is_complete = len(distinct) <= 2 * most
        chosen = distinct if is_complete else medoids(points / scale, np.arange(points.shape[1]), most)
        return cls(subject, fits[:, chosen], scale, is_complete)

    @property
    def cells(self) -> int:
        return int(self.anchors.shape[1])

    def cells_of(self, scores: Scores) -> Indices:
        if self.cells == 1:
            return np.zeros(len(scores.values), int)
        from scipy.spatial import KDTree

        centre = self.anchors[self.subject.nuisance, :1]
        anchors, fits = (
            (thetas[self.subject.nuisance] - centre) / self.scale
            for thetas in (self.anchors, self.subject.fits(scores))
        )
        return np.asarray(KDTree(anchors.T).query(np.nan_to_num(fits.T))[1])

    def rejects(self, scores: Scores, cells: Indices) -> Flags:
        """(3, toys): as calibrated, and at the two bounds of the critical value."""
        least = less_ties(scores.values, self.subject.statistic)
        return np.asarray(least > self.critical[:, cells])

    def close(self) -> None:
        assert self.subject.closed is not None
        self.critical = np.tile([self.subject.closed(theta) for theta in self.anchors.T], (3, 1))
        self.via = "asymptotic" if self.subject.via == "asymptotic" else "exact"

    def sum_exactly(self, depth: float = DEPTH) -> bool:
        """Calibrates each cell by a sum over outcomes, if they are few enough."""
        subject, null = self.subject, self.subject.null_at(self.anchors[:, 0], "cells")
        points = [subject.range_points(theta) for theta in self.anchors.T]
        backgrounds = (
            [subject.background(theta)[:, None] for theta in self.anchors.T] if subject.background else []
        )
        every = np.hstack([*points, *backgrounds])
        extremes = every[:, np.unique([every.argmin(axis=1), every.argmax(axis=1)])]
        most = min(most_outcomes(subject.via, 3 * null.cost), MOST_SUMMED // every.shape[1])
        if (
            outcomes := outcomes_at(null.likelihood.model, extremes, most, depth - math.log(subject.alpha))
        ) is None:
            return False
        scores = subject.statistic.finer()(outcomes.batch)
        values = np.where(scores.failed, np.inf, scores.values)

        def samples_at(thetas: Floats) -> list[Sample]:
            return [
                Sample.of(values, np.exp(weights), None)
                for weights in outcomes.log_probabilities(null.likelihood, thetas)
            ]

        for cell, thetas in enumerate(points):
            each = samples_at(thetas)
            worst = replace(each[0], tails=np.max([sample.tails for sample in each], axis=0))
            self.samples.append(worst.over(samples_at(backgrounds[cell])[0]) if backgrounds else worst)
        self.critical = np.array([sample.critical(subject.alpha) for sample in self.samples]).T
        return True

    def simulate(self, effort: Effort, toys: Floats) -> None:
        """Calibrates each cell by toys, going on until it has that many."""
        subject = self.subject
        if not self.sums:
            effort = replace(effort, most=min(effort.most, MOST_KEPT), is_fixed=False)
            hardest = self.hardest()
            for cell, theta in enumerate(self.anchors.T):
                thetas = [
                    np.where(subject.nuisance, theta, hardest),
                    *([subject.background(theta)] if subject.background else []),
                ]
                self.sums.append(
                    [
                        self.sums_at(subject.null_at(t, f"cell {cell}/{i}"), effort)
                        for i, t in enumerate(thetas)
                    ]
                )
        self.samples = []
        for pair, count in zip(self.sums, toys, strict=True):
            each = [sample_from(sums.reach(math.ceil(count))) for sums in pair]
            self.samples.append(each[0].over(each[1]) if subject.background else each[0])
        self.critical = np.array([sample.critical(subject.alpha) for sample in self.samples]).T

    def hardest(self) -> Floats:
        """The point of the null's range with the heaviest tail."""
        points = self.subject.range_points(self.anchors[:, self.cells // 2]).T
        if len(points) == 1:
            return np.asarray(points[0])
        samples = [np.sort(self.subject.null_at(point, "range").scores(4096, "range")) for point in points]
        return np.asarray(points[np.argmax([np.nanmean(values[-len(values) // 20 :]) for values in samples])])

    def sums_at(self, null: Null, effort: Effort) -> Sums:
        subject, mixture = self.subject, None
        if is_weighted(subject):
            mixture = null.mixture(rough_critical_value(null, subject.alpha))
        self.via = "toys" if mixture is None else "importance"

        def block(rng: np.random.Generator, count: int) -> Tally:
            batch, log_weights = (
                (null.simulator.draw(rng, count), None) if mixture is None else mixture.draw(rng, count)
            )
            scores = null.statistic(batch)
            tally = {
                "values": np.where(scores.failed, np.inf, scores.values),
                "failed": np.count_nonzero(scores.failed),
            }
            return tally if log_weights is None else {**tally, "weights": np.exp(log_weights[0])}

        return Sums(
            subject.context,
            null.label,
            block,
            effort,
            kept=("values",) if mixture is None else ("values", "weights"),
        )

    @property
    def toys(self) -> Floats:
        return np.array([pair[0].toys for pair in self.sums], float)


def is_weighted(subject: Subject) -> bool:
    return subject.background is None and (
        subject.via == "importance" or (subject.via == "auto" and subject.alpha < FAR_TAIL)
    )


def sample_from(sums: Sums) -> Sample:
    return Sample.of(sums["values"], sums["weights"] if "weights" in sums.totals else None, sums.toys)


def rough_critical_value(null: Null, alpha: float) -> float:
    """Where a tail of that size should begin, from the slope of the nearer tail. It only aims the toys."""
    values = null.scores(2048, "aim")
    near, far = np.nanquantile(values, [0.9, 0.99])
    if not np.any(values < 0) and near > 0 and far < 4 * near + 4:
        # The tail of a likelihood ratio falls as exp(-q / 2) or a little faster.
        return float(far + 1.85 * math.log(0.01 / alpha))
    return float(far + (far - near) * (math.sqrt(-2 * math.log(alpha)) - 3.03) / 0.89)


def medoids(points: Floats, members: Indices, count: int) -> list[int]:
    """One member from the middle of each part, halving along the direction of greatest spread."""
    centred = points[:, members] - np.median(points[:, members], axis=1, keepdims=True)
    if count == 1 or len(members) < 2 or not centred.any():
        return [int(members[(centred**2).sum(axis=0).argmin()])]
    direction = np.linalg.eigh(centred @ centred.T)[1][:, -1]
    halves = np.array_split(members[np.argsort(direction @ centred, kind="stable")], 2)
    return [medoid for half in halves for medoid in medoids(points, half, count // 2)]
