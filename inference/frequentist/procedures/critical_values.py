"""When a procedure rejects, for any data set: its critical value, calibrated once and shared by many toys.

Each data set's test is calibrated at its own fitted nuisance parameters. Rather than nest toys in toys, the
fits that occur are grouped into cells, and each cell is calibrated at one of them.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.frequentist.procedures.cells import coordinates, medoids
from inference.frequentist.procedures.decisions import Fitted, Subject
from inference.frequentist.sampling.base import Sample
from inference.frequentist.sampling.nulls import Null
from inference.frequentist.sampling.outcomes import DEPTH, outcomes_at
from inference.frequentist.sampling.toys import Effort, Sums, failure_verdict
from inference.frequentist.sampling.via import most_outcomes
from inference.frequentist.statistics.base import LikelihoodRatio, less_ties
from inference.toys.streams import Tally
from inference.verdicts import Verdict

# Outcomes times cells in one calibration, and how many so large an output can afford.
MOST_SUMMED, FULL_SUMS = 8_000_000, 10
# The operations for one outcome in one cell.
TERM_COST = 50
# The cells' statistics are kept, so their number is bounded: in one cell, and in all.
MOST_KEPT, MOST_KEPT_IN_ALL = 1_000_000, 4_000_000
# A cell's weights are trusted when those past its critical value are worth this many equal ones.
LEAST_EFFECTIVE = 30
# Past the outermost cell, a critical value is extrapolated by up to this many times the last spacing.
FURTHEST = 2.0


@dataclass
class CriticalValues:
    subject: Subject
    # One column for each cell, and the matrix that takes fits to where the nearest is sought.
    anchors: Floats
    coordinates: Floats
    # Whether every fit that occurs has a cell of its own.
    is_complete: bool
    via: str = "exact"
    samples: list[Sample] = field(default_factory=list)
    sums: list[list[Sums]] = field(default_factory=list)
    # (3, cells), as from Sample.critical.
    critical: Floats = field(default_factory=lambda: np.zeros((3, 1)))
    # The critical values that would give a size of just alpha, if the statistic had no steps.
    smooth: Floats | None = None
    # The operations spent on exact sums.
    summed: float = 0.0
    # What the mixtures behind the weights leave in doubt.
    doubts: Verdict = field(default_factory=Verdict)

    @classmethod
    def over(cls, subject: Subject, fits: Floats, most: int) -> "CriticalValues":
        points = fits[subject.varying]
        if not len(points):
            return cls(subject, fits[:, :1], np.empty((0, 0)), True)
        standardising = np.diag(1 / np.where((spread := points.std(axis=1)) > 0, spread, 1.0))
        distinct = np.unique(np.round(standardising @ points, 3), axis=1, return_index=True)[1]
        if len(distinct) <= 2 * most:
            return cls(subject, fits[:, distinct], standardising, True)
        matrix = coordinates(subject, fits, standardising)
        return cls(subject, fits[:, medoids(matrix @ points, np.arange(fits.shape[1]), most)], matrix, False)

    @property
    def cells(self) -> int:
        return int(self.anchors.shape[1])

    @property
    def nulls(self) -> Floats:
        """A row for each cell: its fit under the null."""
        return self.anchors[: len(self.subject.start)].T

    @property
    def backgrounds(self) -> Floats:
        """For CLs, each cell's fit with no signal. Otherwise there are no rows."""
        return self.anchors[len(self.subject.start) :].T.reshape(-1, len(self.subject.start))

    @property
    def toys(self) -> Floats:
        return np.array([pair[0].toys for pair in self.sums], float)

    def cells_of(self, scores: Fitted) -> Indices:
        return self.neighbours(scores)[0]

    def neighbours(self, scores: Fitted) -> tuple[Indices, Indices, Floats]:
        """Each fit's nearest cell, the next nearest, and the share of the way there at which it lies."""
        if self.cells == 1:
            return (first := np.zeros(len(scores.values), int)), first, first * 0.0
        from scipy.spatial import KDTree

        varying = self.subject.varying
        anchors, fits = (
            self.coordinates @ (thetas[varying] - self.anchors[varying, :1])
            for thetas in (self.anchors, scores.fits)
        )
        first, second = KDTree(anchors.T).query((fits := np.nan_to_num(fits)).T, 2)[1].T
        between = anchors[:, second] - anchors[:, first]
        shares = ((fits - anchors[:, first]) * between).sum(axis=0) / (between**2).sum(axis=0)
        return first, second, np.clip(np.nan_to_num(shares), -FURTHEST, 0.5) * (not self.is_complete)

    def rejects_between(self, scores: Fitted, cells: Indices, others: Indices, shares: Floats) -> Flags:
        """With the critical value interpolated between two cells, to follow each toy's own fit."""
        own = self.critical[0, cells]
        rejected = np.asarray(less_ties(scores.values, self.subject.statistic) > own)
        if self.is_complete:
            return rejected
        if self.smooth is None:
            alpha, tie = self.subject.alpha, self.subject.statistic.tie
            self.smooth = np.array(
                [sample.crossing(alpha, tie) for sample in self.samples] or self.critical[0]
            )
        here, shift = self.smooth[cells], shares * (self.smooth[others] - self.smooth[cells])
        return np.where((scores.values > here) == (scores.values > here + shift), rejected, shift < 0)

    def rejects(self, scores: Fitted, cells: Indices) -> Flags:
        """(3, toys): as calibrated, and at the two bounds of the critical value."""
        return np.asarray(less_ties(scores.values, self.subject.statistic) > self.critical[:, cells])

    def tails(self, values: Floats, cells: Indices) -> tuple[Floats, Floats]:
        """The p-value of each statistic in its cell, and the error of that."""
        found, least = np.zeros((2, len(values))), less_ties(values, self.subject.statistic)
        for cell in np.unique(cells):
            found[:, cells == cell] = self.samples[cell].at(least[cells == cell])
        return found[0], found[1]

    def close(self) -> None:
        assert self.subject.closed is not None
        self.critical = np.tile([self.subject.closed(theta) for theta in self.nulls], (3, 1))
        self.via = "asymptotic" if self.subject.via == "asymptotic" else "exact"

    def settle(self, samples: list[Sample]) -> None:
        self.samples, self.smooth = samples, None
        self.critical = np.array([sample.critical(self.subject.alpha) for sample in samples]).T

    def sum_exactly(self, parts: float = 1) -> bool:
        """Calibrates each cell by a sum over outcomes, if they are few enough for one of so many sums."""
        subject, likelihood = self.subject, self.subject.null_fit.fitter.likelihood
        points = [subject.range_points(theta) for theta in self.nulls]
        backgrounds = [theta[:, None] for theta in self.backgrounds]
        every = np.hstack([*points, *backgrounds])
        parts = 1 if subject.via == "exact" else parts
        weights = MOST_SUMMED * min(1, FULL_SUMS / parts)
        most = min(most_outcomes(subject.via, max(3, parts) * subject.cost), int(weights / every.shape[1]))
        outcomes = outcomes_at(likelihood.model, extremes(every), most, DEPTH - math.log(subject.alpha))
        if outcomes is None:
            return False
        scores = subject.statistic.finer()(outcomes.batch)
        values = np.where(scores.failed, np.inf, scores.values)
        order, none = np.argsort(-values, kind="stable"), np.zeros(len(values))
        values, self.summed = values[order], len(values) * (subject.cost + TERM_COST * every.shape[1])

        def worst_at(thetas: Floats) -> Sample:
            chances = np.exp(outcomes.log_probabilities(likelihood, thetas))[:, order]
            return Sample(values, chances.cumsum(axis=1).max(axis=0), none)

        samples = [worst_at(thetas) for thetas in points]
        if backgrounds:
            samples = [one.over(worst_at(theta)) for one, theta in zip(samples, backgrounds, strict=True)]
        self.settle(samples)
        return True

    def simulate(self, effort: Effort, toys: Floats) -> None:
        """Calibrates each cell by toys, going on until it has that many."""
        subject = self.subject
        if not self.sums:
            most = min(effort.most, MOST_KEPT, MOST_KEPT_IN_ALL // self.cells)
            effort = replace(effort, most=most, block=min(effort.block, 1024), is_fixed=False)
            hardest = self.hardest()
            for cell, anchor in enumerate(self.nulls):
                thetas = [np.where(subject.nuisance, anchor, hardest), *self.backgrounds[cell : cell + 1]]
                nulls = [subject.null_at(theta, f"cell {cell}/{i}") for i, theta in enumerate(thetas)]
                self.sums.append([self.sums_at(null, effort) for null in nulls])
        samples = []
        for pair, count in zip(self.sums, toys, strict=True):
            each = [sample_from(sums.reach(math.ceil(count))) for sums in pair]
            samples.append(each[0].over(each[1]) if subject.background else each[0])
        self.settle(samples)

    def hardest(self) -> Floats:
        """The point of the null's range with the heaviest tail."""
        points = self.subject.range_points(self.nulls[self.cells // 2]).T
        if len(points) == 1:
            return np.asarray(points[0])
        samples = [np.sort(self.subject.null_at(point, "range").scores(4096, "range")) for point in points]
        return np.asarray(points[np.argmax([np.nanmean(values[-len(values) // 20 :]) for values in samples])])

    def sums_at(self, null: Null, effort: Effort) -> Sums:
        subject = self.subject
        mixture = null.mixture(rough_critical_value(null, subject.alpha)) if subject.is_weighted else None
        self.via = "importance" if mixture or self.via == "importance" else "toys"
        self.doubts += mixture.verdict if mixture else Verdict()

        def block(rng: np.random.Generator, count: int) -> Tally:
            batch, log_weights = (
                mixture.draw(rng, count) if mixture else (null.simulator.draw(rng, count), None)
            )
            scores = null.statistic(batch)
            tally = {
                "values": np.where(scores.failed, np.inf, scores.values),
                "failed": np.count_nonzero(scores.failed),
            }
            return tally if log_weights is None else {**tally, "weights": np.exp(log_weights[0])}

        return Sums(
            subject.context, null.label, block, effort, kept=("values", "weights")[: 1 + bool(mixture)]
        )

    def effective(self) -> Floats:
        """What each cell's toys past the critical value are worth, in toys of equal weight."""
        places = [(sample, sample.place_of(self.subject.alpha)) for sample in self.samples]
        return np.array([(sample.tails[i] / sample.errors[i]) ** 2 for sample, i in places])

    def verdict(self) -> Verdict:
        """What the calibration's own toys leave in doubt."""
        failed, toys = sum(float(pair[0]["failed"]) for pair in self.sums), int(self.toys.sum())
        verdict = self.doubts + failure_verdict(failed, toys, failed > 0.03 * self.subject.alpha * toys)
        if self.via == "importance" and np.median(self.effective()) < LEAST_EFFECTIVE:
            note = "The weights behind the critical values are too uneven to be trusted."
            verdict += Verdict("imprecise", note)
        return verdict


def extremes(thetas: Floats) -> Floats:
    """The columns at which some parameter is at its lowest or highest."""
    return np.asarray(thetas[:, np.unique([thetas.argmin(axis=1), thetas.argmax(axis=1)])])


def sample_from(sums: Sums) -> Sample:
    if "weights" in sums.totals:
        return Sample.weighted(sums["values"], sums["weights"])
    return Sample.plain(sums["values"])


def rough_critical_value(null: Null, alpha: float) -> float:
    """Where a tail of that size begins: from the slope of the nearer tail, then from toys aimed there."""
    values = null.scores(2048, "aim")
    near, far = np.nanquantile(values, [0.9, 0.99])
    if not np.any(values < 0) and far < 4 * near + 4:
        # The tail of a likelihood ratio falls as exp(-q / 2) or a little faster.
        guess = float(far + 1.85 * math.log(0.01 / alpha))
    else:
        guess = float(far + (far - near) * (math.sqrt(-2 * math.log(alpha)) - 3.03) / 0.89)
    if isinstance(null.statistic, LikelihoodRatio) and null.statistic.other_start is None:
        return guess
    if (mixture := null.mixture(guess)) is None:
        return guess
    batch, log_weights = mixture.draw(null.context.rng("aim again"), len(values))
    sample = Sample.weighted(null.statistic(batch).values, np.exp(log_weights[0]))
    return float(sample.values[sample.place_of(alpha)])
