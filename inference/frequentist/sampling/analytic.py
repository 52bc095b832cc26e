"""Sampling distributions in closed form: exact for a linear model with normal errors, else asymptotic."""

import math
from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats
from inference.frequentist.sampling.base import CriticalValue, PValue, SamplingDistribution
from inference.frequentist.theory.laws import Law, critical_value


@dataclass
class AnalyticNull(SamplingDistribution):
    law: Law
    is_exact: bool

    def __post_init__(self) -> None:
        self.via = "exact" if self.is_exact else "asymptotic"

    def p_value(self, observed: float) -> PValue:
        standing = "is exact for this linear model" if self.is_exact else "holds asymptotically"
        return PValue(float(self.law.log_tail(observed)), self.via, how=f"{self.law.name}, which {standing}")

    def critical_value(self, alpha: float) -> CriticalValue:
        return CriticalValue.known(critical_value(self.law, math.log(alpha)))

    def tails(self, values: Floats) -> tuple[Floats, Floats]:
        return np.exp(self.law.log_tail(values)), np.zeros(len(values))


def analytic(law: Law | None, is_exact: bool) -> list[AnalyticNull] | None:
    return None if law is None else [AnalyticNull(law, is_exact)]
