"""The statistic and the probability of every outcome that matters, at several values of a quantity."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from inference.arrays import Flags, Floats, Indices
from inference.frequentist.profiles.poi import ParameterOfInterest
from inference.frequentist.profiles.profile import Profile
from inference.frequentist.sampling.outcomes import outcomes_at
from inference.frequentist.statistics.base import LikelihoodRatio, Statistic, StatisticValues
from inference.model.simulate import Batch, rows_of


class TooManyOutcomes(Exception):
    pass


@dataclass(frozen=True)
class Table:
    # Each is (values, outcomes). An outcome that could not be fitted has an infinite statistic.
    statistics: Floats
    failed: Flags
    log_weights: Floats
    # (1, outcomes): their probabilities under the background alone, if that was asked for.
    log_background: Floats

    @property
    def unfitted(self) -> Floats:
        return np.asarray(np.exp(log_tails(self.log_weights, self.failed)))


def log_tails(log_weights: Floats, reached: Flags) -> Floats:
    return np.asarray(logsumexp(np.where(reached, log_weights, -np.inf), axis=1))


def tabulate(
    profile: Profile,
    statistic: Statistic,
    values: Floats,
    most: int,
    depth: float,
    background: Floats | None = None,
) -> Table:
    """What is left out has a probability of a few times e^-depth, at each value and at the `background`."""
    poi, fits = profile.poi, profile.fits(values)
    thetas = np.where(np.isfinite(fits.value), fits.theta, profile.best.theta[:, None])
    others = thetas[:, :0] if background is None else background[:, None]
    spanning = np.hstack([thetas[:, np.unique(np.linspace(0, len(values) - 1, 4).astype(int))], others])
    if (outcomes := outcomes_at(poi.model, spanning, most, depth)) is None:
        raise TooManyOutcomes
    log_weights = outcomes.log_probabilities(poi.fitter.likelihood, np.hstack([thetas, others]))
    likely = are_likely(log_weights, depth)
    needed = likely[: len(values)] | likely[len(values) :].any(axis=0)
    tested, rows = np.nonzero(needed)
    starts = thetas[:, tested]
    if background is not None:
        # An outcome of the background may be all but impossible at the value's own fit.
        starts = np.where(likely[tested, rows], starts, others)
    scores = scores_of(poi, statistic, outcomes.batch, rows, values[tested], starts)
    statistics, failed = np.full(needed.shape, -np.inf), np.zeros(needed.shape, bool)
    statistics[needed], failed[needed] = np.where(scores.failed, np.inf, scores.values), scores.failed
    return Table(statistics, failed, log_weights[: len(values)], log_weights[len(values) :])


def are_likely(log_weights: Floats, depth: float) -> Flags:
    """In each row, all but the least probable, whose probabilities add up to under e^-depth."""
    rising = np.sort(log_weights, axis=1)
    first = (np.cumsum(np.exp(np.minimum(rising + depth, 1)), axis=1) > 1).argmax(axis=1, keepdims=True)
    return np.asarray(log_weights >= np.take_along_axis(rising, first, axis=1))


def scores_of(
    poi: ParameterOfInterest,
    statistic: Statistic,
    batch: Batch,
    rows: Indices,
    values: Floats,
    starts: Floats,
) -> StatisticValues:
    """One score for each pair of an outcome, which is a row of the batch, and a value."""
    if not isinstance(statistic, LikelihoodRatio):
        scores = statistic(batch)
        return StatisticValues(scores.values[rows], scores.failed[rows])
    if poi.fraction is not None and len(cuts := np.flatnonzero(np.diff(values)) + 1):
        # Each value of a ratio has a formula of its own.
        parts = np.split(np.arange(len(rows)), cuts)
        each = [scores_of(poi, statistic, batch, rows[part], values[part], starts[:, part]) for part in parts]
        return StatisticValues(
            np.concatenate([s.values for s in each]), np.concatenate([s.failed for s in each])
        )
    space = poi.held(values) if poi.fraction is None else poi.held_for_toys(values[0])
    outcomes, rows = np.unique(rows, return_inverse=True)
    batch = rows_of(batch, outcomes)
    null = statistic.null(batch, [starts], space, rows)
    # The free fit of an outcome serves every value, and starts from the best of its held fits.
    order = np.lexsort((null.ranks(), rows))
    best = order[np.unique(rows[order], return_index=True)[1]]
    return statistic.compare(
        batch, rows, null, statistic.alternative(batch, [null.theta[:, best]]).pick(rows), space
    )
