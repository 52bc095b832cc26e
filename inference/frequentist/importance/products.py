"""Log likelihoods of many toys at many thetas as one matrix product, for normal and Poisson rows.

Those are exponential families: a row's log density is linear in its value and in that value's square.
"""

from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats
from inference.distributions.counts import LogPoisson, Poisson
from inference.distributions.real import Normal
from inference.likelihood.likelihood import PRODUCTS
from inference.model.model import Model
from inference.model.simulate import Batch

# For fewer thetas, a compiled table takes less time than NumPy does to evaluate the model at each.
FEWEST_THETAS, MOST_NUMBERS = 32, 10_000_000


@dataclass(frozen=True)
class ProductTable:
    # Each line's means at the first theta. Values are measured from them, so that no digits cancel.
    centres: dict[str, Floats]
    # For a line and a power of its values: (thetas, rows) coefficients, less those of the first theta.
    coefficients: dict[tuple[str, int], Floats]
    constants: Floats

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, model: Model, thetas: Floats) -> "ProductTable | None":
        """None for other models, and where a theta gives a row no spread."""
        count = thetas.shape[1]
        if (
            not FEWEST_THETAS <= count <= MOST_NUMBERS / model.rows
            or model.has_latent
            or model.reads_observed
        ):
            return None
        lines = model.evaluated(thetas[:, 0])
        if any(type(each.distribution) not in (Normal, Poisson, LogPoisson) for each in lines):
            return None
        centres, coefficients, constants = {}, {}, np.zeros(count)
        for line, *each in zip(lines, *map(model.evaluated, thetas.T), strict=True):
            if line.weights is not None or not all(np.all(one.distribution.allowed()) for one in each):
                return None
            moments = ((one.distribution.mean(), one.distribution.variance(), line.x) for one in each)
            rows = np.array([np.broadcast_arrays(*both)[:2] for both in moments]).reshape(count, 2, -1)
            means, variances = rows.swapaxes(0, 1)
            centres[line.name], shifts = means[0], means - means[0]
            if isinstance(line.distribution, Normal):
                coefficients[line.name, 1] = shifts / variances
                constants -= (shifts**2 / variances + np.log(variances / variances[0])).sum(axis=1) / 2
                if (squares := (1 / variances[0] - 1 / variances) / 2).any():
                    coefficients[line.name, 2] = squares
            else:
                coefficients[line.name, 1] = logs = np.log1p(shifts / means[0])
                constants += (means[0] * logs - shifts).sum(axis=1)
        return cls(centres, coefficients, constants) if np.isfinite(constants).all() else None

    @property
    def operations(self) -> float:
        """For one toy at one theta, with what is then made of it."""
        return 20 + sum(each.shape[1] for each in self.coefficients.values()) / PRODUCTS

    def __call__(self, batch: Batch) -> Floats:
        """(thetas, toys): the log likelihood, less that at the first theta."""
        total = self.constants[:, None]
        for (name, power), coefficients in self.coefficients.items():
            values = batch[name].reshape(len(batch[name]), -1) - self.centres[name]
            total = total + coefficients @ (values**power).T
        return total
