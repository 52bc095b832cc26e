"""Rival maxima that differ only in a few constrained parameters, as a one-sided systematic gives.

A toy's rival lies beside its own fit, with those parameters on their other side. So the slopes there tell
whether it is worth a fit.
"""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats, Indices
from inference.fit.local.fitter import Fits, Fitter, Space
from inference.fit.search.starts import measurements
from inference.model.model import Model
from inference.model.simulate import Batch

# Two maxima are told apart by the parameters that differ by this share of the most, in their widths.
APART = 0.5


@dataclass(frozen=True)
class Flip:
    elements: Indices
    # (elements, 2): their values at the two maxima.
    sides: Floats

    @classmethod
    def between(cls, model: Model, first: Floats, second: Floats) -> "Flip":
        apart = np.nan_to_num(np.abs(first - second) / measurements(model)[1][: len(first)])
        elements = np.flatnonzero(apart >= APART * apart.max())
        return cls(elements, np.c_[first[elements], second[elements]])

    def improve(self, fits: Fits, fitter: Fitter, batch: Batch, rows: Indices, space: Space) -> None:
        """Tries each member on the side that is further from its fit, if a gain is forecast."""
        starts = fits.theta.copy()
        distances = np.abs(starts[self.elements, None] - self.sides[..., None]).sum(axis=0)
        starts[self.elements] = self.sides[:, distances.argmax(axis=0)]
        forecasts = fitter.fit(batch, starts, space, rows, steps=0).value
        if len(some := np.flatnonzero(forecasts < fits.value)):
            fits.improve(fitter.fit(batch, starts[:, some], space.among(some), rows[some]), some)
