"""Starts for many toys, each predicted from its own data, so that most fits need a single evaluation.

For counts, and for normal rows of known error, the score at a fixed theta is linear in the data, and the
estimate is nearly a quadratic in the score. Both maps are found by least squares on a seeded pilot.
"""

from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Floats, Indices
from inference.fit.local.descent import SCORING_STEPS
from inference.fit.local.fitter import Fits, Fitter, Space
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import BatchedNLL
from inference.model.simulate import Batch, Simulator, size_of

# The pilot takes about as long as a prediction saves on two batches of this many toys.
FEWEST_TOYS = 2048
# Its toys, which must well outnumber the values in one.
PILOT, MOST_VALUES = 512, 256
# In log likelihood: how far any prediction for the pilot may fall short of its maximum.
SHORTFALL = 0.5
# In standard deviations of the score. A toy that lies further out keeps the usual start.
REACH = 8.0


def values_of(batch: Batch) -> Floats:
    """(toys, values)"""
    columns = [batch[name].reshape(size_of(batch), -1) for name in sorted(batch)]
    return columns[0] if len(columns) == 1 else np.hstack(columns)


def quadratic_terms(scores: Floats) -> Floats:
    """(terms, toys): one, each score, and each product of two."""
    first, second = np.triu_indices(len(scores))
    return np.vstack([np.ones(scores.shape[1]), scores, scores[first] * scores[second]])


@dataclass(frozen=True)
class Predictor:
    fitter: Fitter
    start: Floats
    space: Space
    # The whitened score is `slopes @ values - offset`. In the coordinates that fits work in, the estimate is
    # `weights @ quadratic_terms(score)`.
    slopes: Floats
    offset: Floats
    weights: Floats

    @staticmethod
    def suits(likelihood: Likelihood, batch: Batch) -> bool:
        model = likelihood.model
        is_plain = likelihood.is_fused and likelihood.has_information and not likelihood.integer.any()
        is_small = sum(values[0].size for values in batch.values()) <= MOST_VALUES
        return is_plain and is_small and not model.reads_observed and batch.keys() == model.lines.keys()

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, fitter: Fitter, start: Floats, space: Space) -> "Predictor | None":
        """From toys drawn at the start, which is one column. None unless it predicts all of them well."""
        likelihood, members = fitter.likelihood, np.arange(PILOT)
        simulator = Simulator(likelihood.model, start[:, 0])
        if not all(np.all(line.distribution.allowed()) for line in simulator.lines.values()):
            return None
        pilot = simulator.draw(np.random.default_rng(0), PILOT)
        fitted, centre = likelihood.fitted_at(start)
        objective = BatchedNLL(fitted, pilot, members).objective("scoring")
        scores, values = objective(centre.repeat(PILOT, axis=1), members)[1][space.free], values_of(pilot)
        # Predictions err alike, so even what the tolerance leaves would add up over millions of toys.
        fitter = replace(fitter, extrapolates=True)
        fits = fitter.fit(pilot, start, space, steps=SCORING_STEPS)
        if not (fits.converged.all() and np.isfinite(scores).all() and np.isfinite(values).all()):
            return None
        mean, spread = values.mean(axis=0), np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)
        whitened = np.linalg.qr((scores - scores.mean(axis=1, keepdims=True)).T)[0] * PILOT**0.5
        slopes = np.linalg.lstsq((values - mean) / spread, whitened)[0].T / spread
        terms = quadratic_terms(slopes @ (values - mean).T)
        weights: Floats = np.linalg.lstsq(terms.T, likelihood.fitted_at(fits.theta)[1].T)[0].T.astype(float)
        found = cls(fitter, start, space, slopes, slopes @ mean[:, None], weights)
        reached = objective(likelihood.fitted_at(found.starts(pilot))[1], members)[0]
        return found if (reached < fits.value + SHORTFALL).all() else None

    @np.errstate(all="ignore")
    def starts(self, batch: Batch) -> Floats:
        """(parameters, toys)"""
        scores, origins = self.slopes @ values_of(batch).T - self.offset, self.fitter.likelihood.origins
        thetas = self.weights @ quadratic_terms(scores)
        thetas = thetas if origins is None else origins.moved(thetas, -1)
        thetas[:, ~((scores**2).sum(axis=0) < REACH**2)] = self.start
        return thetas.clip(self.space.lower, self.space.upper)

    def fit(self, batch: Batch, rows: Indices) -> Fits:
        """From the predictions. A toy that does not converge from there goes back to the usual start."""
        fits = self.fitter.fit(batch, self.starts(batch).take(rows, axis=1), self.space, rows, SCORING_STEPS)
        if len(left := np.flatnonzero(~fits.converged)):
            fits.put(
                left, replace(self.fitter, extrapolates=False).fit(batch, self.start, self.space, rows[left])
            )
        return fits
