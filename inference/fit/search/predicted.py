"""Starts for many toys, each predicted from its own data, so that most fits need a single evaluation.

For counts, and for normal rows of known error, the score at a fixed theta is linear in the data, and the
estimate is nearly a quadratic in the score. Both maps are found by least squares on a seeded pilot.
"""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats, Indices
from inference.fit.local.descent import SCORING_STEPS
from inference.fit.local.fitter import Fits, Fitter, Space
from inference.likelihood.nll import BatchedNLL
from inference.model.simulate import Batch, Simulator, size_of
from inference.numerics.linear import solve_definite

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
    start: Floats
    # The whitened score is `slopes @ values - offset`, and the estimate is `start + weights @ terms`.
    slopes: Floats
    offset: Floats
    weights: Floats

    @staticmethod
    def suits(fitter: Fitter, batch: Batch) -> bool:
        likelihood, model = fitter.likelihood, fitter.likelihood.model
        is_plain = likelihood.is_fused and likelihood.has_information and not model.reads_observed
        is_declared = fitter.root is None and likelihood.origins is None and not likelihood.integer.any()
        is_small = sum(values[0].size for values in batch.values()) <= MOST_VALUES
        return is_plain and is_declared and is_small and batch.keys() == model.lines.keys()

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, fitter: Fitter, start: Floats, space: Space) -> "Predictor | None":
        """From toys drawn at the start, which is one column. None unless it predicts all of them well."""
        simulator, members = Simulator(fitter.likelihood.model, start[:, 0]), np.arange(PILOT)
        if not all(np.all(line.distribution.allowed()) for line in simulator.lines.values()):
            return None
        pilot = simulator.draw(np.random.default_rng(0), PILOT)

        objective = BatchedNLL(fitter.likelihood, pilot, members).objective("scoring")
        scores = objective(start.repeat(PILOT, axis=1), members)[1][space.free]
        fits, values = fitter.fit(pilot, start, space, steps=SCORING_STEPS), values_of(pilot)
        if not (fits.converged.all() and np.isfinite(scores).all() and np.isfinite(values).all()):
            return None
        mean, spread = values.mean(axis=0), np.where(np.ptp(values, axis=0) > 0, values.std(axis=0), 1.0)
        whitened = np.linalg.qr((scores - scores.mean(axis=1, keepdims=True)).T)[0] * PILOT**0.5
        slopes = np.linalg.lstsq((values - mean) / spread, whitened)[0].T / spread
        terms = quadratic_terms(slopes @ (values - mean).T)
        found = cls(
            start, slopes, slopes @ mean[:, None], np.linalg.lstsq(terms.T, (fits.theta - start).T)[0].T
        )
        reached = objective(found(pilot).clip(space.lower, space.upper), members)[0]
        return found if (reached < fits.value + SHORTFALL).all() else None

    def __call__(self, batch: Batch) -> Floats:
        """(parameters, toys)"""
        scores = self.slopes @ values_of(batch).T - self.offset
        moves = self.weights @ quadratic_terms(scores)
        moves[:, ~((scores**2).sum(axis=0) < REACH**2)] = 0.0
        return self.start + moves

    def fit(self, fitter: Fitter, batch: Batch, space: Space, rows: Indices) -> Fits:
        """From the predictions. A toy that does not converge from there goes back to the usual start."""
        fits = fitter.fit(batch, self(batch).take(rows, axis=1), space, rows, SCORING_STEPS)
        if fits.last is not None:
            # Predictions err alike, so even what the tolerance leaves would add up over millions of toys.
            free, stepped = space.free, fits.theta.copy()
            stepped[free] -= solve_definite(
                fits.last.curvature[np.ix_(free, free)], fits.last.gradient[free]
            )[0]
            is_inside = ((fits.theta > space.lower) & (fits.theta < space.upper))[free].all(axis=0)
            fits.theta = np.where(is_inside & space.contains(stepped), stepped, fits.theta)
        if len(left := np.flatnonzero(~fits.converged)):
            fits.put(left, fitter.fit(batch, self.start, space, rows[left]))
        return fits
