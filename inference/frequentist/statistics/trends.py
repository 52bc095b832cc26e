"""Whether residuals follow a trend along a predictor: the adaptive Neyman test (Fan and Huang 2001).

Each line's residuals are summed in bins of each predictor's rank, and projected on the first few cosines.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats, Indices
from inference.model.likelihood import Line
from inference.model.model import Model
from inference.model.simulate import Batch

BINS, COSINES, MOST_PREDICTORS = 48, 8, 12
FITTED = "#fitted"
# With fewer rows, there are hardly more residuals than cosines.
FEWEST_ROWS = 20
# The two tail probabilities at which the scales are matched.
TAILS = np.array([0.2, 0.02])
# A score that fitting has shrunk further than this holds little but noise.
LEAST_SPREAD = 0.4


@dataclass(frozen=True)
class Predictor:
    line: str
    name: str
    # The values that divide the bins, and (bins, cosines).
    cuts: Floats
    basis: Floats
    # Each row's bin. None where the predictor is itself observed, and so differs between toys.
    bins: Indices | None
    # Whether the size of the residuals is followed too. That of a count follows its mean.
    has_spread: bool

    @property
    def shown(self) -> str:
        return "its fitted values" if self.name == FITTED else f"`{self.name}`"

    def scores(self, batch: Batch, residuals: Floats) -> Floats:
        """(toys, 1 or 2, cosines), each about standard normal. The residuals have a mean of zero."""
        toys, size = len(residuals), len(self.basis)
        residuals = residuals.reshape(toys, -1)
        bins = (
            np.searchsorted(self.cuts, batch[self.name].reshape(toys, -1)) if self.bins is None else self.bins
        )
        places = (bins + size * np.arange(toys)[:, None]).ravel()
        kinds = [residuals]
        if self.has_spread:
            kinds.append(np.abs(residuals) - np.nanmean(np.abs(residuals), axis=1, keepdims=True))
        found = []
        for values in (np.where(np.isfinite(kind), kind, 0.0).ravel() for kind in kinds):
            sums, squares = (
                np.bincount(places, x, toys * size).reshape(toys, size) for x in (values, values**2)
            )
            found.append(sums @ self.basis / np.sqrt(squares @ self.basis**2 + 1e-300))
        return np.stack(found, axis=1)


@dataclass(frozen=True)
class Trend:
    """The evidence of each trend, as the distance of the fit that would be as surprising."""

    predictors: list[Predictor]
    # For each predictor: the mean and the spread of its scores under the model, which fitting shrinks.
    moments: list[tuple[Floats, Floats]]
    offset: float = 0.0
    slope: float = 1.0

    @classmethod
    def scaled(
        cls,
        predictors: list[Predictor],
        toys: Batch,
        residuals: Batch,
        distances: Floats | None,
        weight: float,
    ) -> "Trend":
        """Both tails are taken to fall exponentially. That only weighs them: toys calibrate the whole."""
        scores = [one.scores(toys, residuals[one.line]) for one in predictors]
        raw = cls(predictors, [(z.mean(axis=0), np.maximum(z.std(axis=0), LEAST_SPREAD)) for z in scores])
        if distances is None:
            return raw
        (near, far), (own_near, own_far) = (
            np.nanquantile(values, 1 - TAILS) for values in (distances, raw(toys, residuals).max(axis=0))
        )
        slope = (far - near) / max(own_far - own_near, 1e-9)
        handicap = (far - near) * np.log(1 / weight) / np.log(TAILS[0] / TAILS[1])
        return cls(predictors, raw.moments, near - slope * own_near - handicap, slope)

    def __call__(self, batch: Batch, residuals: Batch) -> Floats:
        """(predictors, toys)"""
        each = zip(self.predictors, self.moments, strict=True)
        found = [
            adaptive_neyman((one.scores(batch, residuals[one.line]) - mean) / sd) for one, (mean, sd) in each
        ]
        return self.offset + self.slope * np.array(found)


def predictors_of(model: Model, theta: Floats) -> list[Predictor]:
    found = []
    for line in (
        [] if model.rows < FEWEST_ROWS else model.evaluated(np.r_[theta, model.example[len(theta) :]])
    ):
        if line.name not in model.data or np.size(line.x) < FEWEST_ROWS:
            continue
        for name, values in list(columns_of(model, line))[:MOST_PREDICTORS]:
            cuts = np.unique(np.quantile(values, np.arange(1, BINS + 1) / BINS, method="lower"))[:-1]
            if not len(cuts):
                continue
            bins = np.searchsorted(cuts, values)
            shares = np.bincount(bins, minlength=len(cuts) + 1) / len(values)
            basis = np.cos(
                np.pi * np.outer(shares.cumsum() - shares / 2, 1 + np.arange(min(COSINES, len(cuts))))
            )
            is_observed, has_spread = name in model.data, not line.distribution.discrete
            found.append(Predictor(line.name, name, cuts, basis, None if is_observed else bins, has_spread))
    return found


def columns_of(model: Model, line: Line) -> Iterator[tuple[str, Floats]]:
    """The columns of data that a line reads, and its fitted values unless one column alone sets them."""
    known, rows = {**model.compiler.study.data.values, **model.data}, np.size(line.x)
    read = [name for name in model.reads(model.lines[line.name]) if name != line.name]
    columns = []
    for name in (name for name in read if name in known and np.asarray(known[name]).dtype.kind in "fiub"):
        values = np.asarray(known[name], float)
        if values.shape == np.shape(line.x):
            columns.append((name, values.ravel()))
        elif values.shape == (rows + 1,) and name not in model.data:
            # The edges of bins.
            columns.append((name, values[1:]))
        elif values.ndim == 2 and len(values) == rows != values.shape[1] and name not in model.data:
            columns += [(name, column) for column in values.T]
    columns = [(name, values) for name, values in columns if np.ptp(values) > 0]
    # Fitted values that follow the observations would differ between toys.
    follows_data = line.name in model.series or set(read) & set(model.data)
    if len(columns) != 1 and not model.has_latent and not follows_data:
        yield FITTED, np.broadcast_to(line.distribution.typical()[0], np.shape(line.x)).ravel()
    yield from columns


def adaptive_neyman(scores: Floats) -> Floats:
    """For each toy: the most that the first k squared scores exceed k, in standard deviations, for any k."""
    excess = np.cumsum(scores**2 - 1, axis=-1) / np.sqrt(2 * np.arange(1, scores.shape[-1] + 1))
    return np.asarray(excess.reshape(len(scores), -1).max(axis=1))
