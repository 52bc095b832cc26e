"""The posterior of the mean of new rows, and the posterior predictive distribution of an observation."""

from collections.abc import Sequence

import numpy as np

from inference.arrays import Floats, Indices
from inference.bayes.sample import PosteriorSample
from inference.model.predictive import Limits, Prediction, Predictive, tail_shares

# Draws of new observations, and of those the ones whose means are found, which may take many points each.
DRAWS, MEAN_DRAWS, POINTS = 64_000, 16_000, 256
MOST_VALUES = 2e7
BATCHES = 16


def posterior_prediction(
    new: Predictive, posterior: PosteriorSample, levels: Sequence[float], rng: np.random.Generator
) -> Prediction:
    """Errors are from batches: of the chains, or of the draws where the posterior holds no randomness."""
    shares, rows = tail_shares(levels), len(new.rows.points)

    def sampled(wanted: int, points: int) -> tuple[Floats, Indices]:
        affordable = MOST_VALUES / max(rows * points, posterior.thetas.shape[1])
        chosen = posterior.sample(rng, int(np.clip(affordable, 2000, wanted)))
        places = chosen / len(posterior.thetas) if posterior.batches else np.arange(len(chosen)) / len(chosen)
        return posterior.thetas[chosen], (places * BATCHES).astype(int)

    def error(each: list[Floats]) -> Floats:
        return np.asarray(np.std(each, axis=0, ddof=1) / np.sqrt(len(each)))

    def limits(values: Floats, owners: Indices) -> Limits:
        each = [
            np.quantile(values[owners == i], shares, axis=0, method="inverted_cdf") for i in np.unique(owners)
        ]
        return Limits(np.quantile(values, shares, axis=0, method="inverted_cdf"), error(each))

    thetas, owners = sampled(MEAN_DRAWS, len(new.rule(POINTS)[1]))
    means = new.moments(thetas, POINTS)[0]
    mean_error, of_mean = (
        error([means[owners == i].mean(axis=0) for i in np.unique(owners)]),
        limits(means, owners),
    )
    thetas, owners = sampled(DRAWS, 1)
    return Prediction(
        np.where(new.has_mean(np.median(thetas, axis=0)), means.mean(axis=0), np.nan),
        of_mean,
        limits(new.draws(thetas, rng), owners),
        posterior.verdict,
        mean_error=mean_error,
    )
