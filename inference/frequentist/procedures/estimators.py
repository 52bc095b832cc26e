"""Estimates as procedures: by maximum likelihood, or by a formula of the data."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from inference.arrays import Flags, Floats
from inference.frequentist.procedures.base import Procedure
from inference.frequentist.statistics.refits import RESAMPLES, Refits
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.values import data_values
from inference.model.formulas import Formulas
from inference.model.model import Model
from inference.model.simulate import Batch, size_of


class Estimates(NamedTuple):
    # Each is (quantities, data sets). An error is NaN where the estimate would give none.
    values: Floats
    errors: Floats | None
    failed: Flags


@dataclass(frozen=True)
class MaximumLikelihood(Procedure[Estimates]):
    refits: Refits
    # The method of the errors, if they are wanted.
    errors: str | None = None

    @property
    def cost(self) -> float:
        if self.errors == "bootstrap":
            return RESAMPLES * self.refits.cost
        return self.refits.cost_with_errors if self.errors else self.refits.cost

    def __call__(self, batch: Batch, truths: Floats | None = None) -> Estimates:
        refits, errors = self.refits, None
        fits = refits.fit(batch)
        if self.errors == "bootstrap":
            errors = refits.resampled(batch, fits).std(axis=2, ddof=1)
        elif self.errors:
            errors = refits.errors(batch, fits, self.errors)
        errors = None if errors is None else np.where(errors > 0, errors, np.nan)
        return Estimates(refits.values(batch, fits.theta), errors, ~fits.converged)


@dataclass(frozen=True)
class FormulaEstimator(Procedure[Estimates]):
    model: Model
    text: str
    # The numbers in one data set.
    rows: int

    @cached_property
    def compiled(self) -> tuple[Likelihood, Formulas]:
        return Likelihood(self.model), self.model.compile({"estimator": self.model.parse(self.text)})

    @property
    def cost(self) -> float:
        return 40.0 + 8 * self.rows

    def __call__(self, batch: Batch, truths: Floats | None = None) -> Estimates:
        likelihood, formulas = self.compiled
        return Estimates(data_values(likelihood, formulas, batch), None, np.zeros(size_of(batch), bool))
