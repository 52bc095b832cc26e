"""Toys with a deficit of events, drawn by thinning those of the background.

After a large deficit, neither the signal nor the background gives data as low as those seen. Keeping each
event with a chance c turns a Poisson rate b into c b, and changes the log likelihood by n ln c + (1 - c) b.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from inference.arrays import Floats
from inference.distributions.counts import Poisson
from inference.distributions.mixture import Extended
from inference.model.model import Model
from inference.model.simulate import Batch, size_of

# A deficit whose Kullback-Leibler divergence from the background is under this is reached by plain toys.
LEAST_DIVERGENCE = 1.5
# An event that changes the log likelihood ratio by less than this is lost in the ties of toys.
LEAST_SLOPE = 5e-5
# The tilts that are tried, the mildest first, each about a tenth over the last.
TILTS = np.r_[0, np.geomspace(1e-2, 1e12, 300)]


@dataclass(frozen=True)
class Thinning:
    model: Model
    # By line: the chance of keeping an event, and the background's rate. One for each row of counts.
    chances: Mapping[str, Floats]
    rates: Mapping[str, Floats]

    def applied(self, batch: Batch, rng: np.random.Generator) -> Batch:
        thinned, ragged = dict(batch), self.model.compiler.ragged
        for name, chance in self.chances.items():
            if name not in ragged:
                thinned[name] = rng.binomial(batch[name].astype(int), chance).astype(float)
                continue
            # Events come in no order, so the last can be the ones to go.
            is_lost = (
                np.arange(batch[name].shape[1])
                >= rng.binomial(self.counts(batch, name).astype(int), chance)[:, None]
            )
            for other in (other for other in batch if ragged.get(other) == name):
                thinned[other] = batch[other].copy()
                thinned[other][is_lost] = np.nan
        return thinned

    def counts(self, batch: Batch, name: str) -> Floats:
        if name not in self.model.compiler.ragged:
            return batch[name]
        return np.asarray(np.count_nonzero(~np.isnan(np.atleast_3d(batch[name])[..., 0]), axis=1))

    def log_ratios(self, batch: Batch) -> Floats:
        """For each toy, ln of its likelihood when thinned over that under the background."""
        terms = (
            xlogy(self.counts(batch, name), chance) + (1 - chance) * self.rates[name]
            for name, chance in self.chances.items()
        )
        return np.asarray(sum(term.reshape(size_of(batch), -1).sum(axis=1) for term in terms))


def thinning_towards(model: Model, signal: Floats, background: Floats) -> Thinning | None:
    """The thinning that makes the observed deficit typical. None if there is no such deficit.

    Counts are tilted along the log likelihood ratio (Siegmund 1976), so bins without signal lose none.
    """
    if model.has_latent or (model.reads_observed and not model.compiler.ragged):
        return None
    chances, rates, slopes, seen = {}, {}, {}, 0.0
    for line, other in zip(model.evaluated(background), model.evaluated(signal), strict=True):
        if isinstance(line.distribution, Extended):
            rates[line.name] = np.asarray(line.distribution.mean_count(), float)
            chances[line.name] = np.minimum((len(model.data[line.name]) + 0.5) / rates[line.name], 1.0)
        elif isinstance(line.distribution, Poisson) and line.name not in model.compiler.ragged:
            rate = rates[line.name] = np.broadcast_to(line.distribution.mean(), np.shape(line.x))
            slopes[line.name] = np.where(
                rate > 0, np.log(np.maximum(other.distribution.mean() / rate, 1)), 0.0
            )
            slopes[line.name] *= slopes[line.name] > LEAST_SLOPE
            seen += float(np.sum(slopes[line.name] * line.x))
    if slopes:
        slope, rate = (np.concatenate([np.ravel(each[name]) for name in slopes]) for each in (slopes, rates))
        kept = (rate * np.exp(-tilt * slope) * (slope > 0) for tilt in TILTS)
        # Where nothing was seen, half an event is left.
        tilt = next(
            (t for t, k in zip(TILTS, kept, strict=True) if k @ slope <= seen or k.sum() < 0.5), TILTS[-1]
        )
        chances |= {name: np.exp(-tilt * each) for name, each in slopes.items()}
    divergence = sum(np.sum(rates[name] * (1 - c + xlogy(c, c))) for name, c in chances.items())
    return Thinning(model, chances, rates) if divergence > LEAST_DIVERGENCE else None
