"""What an interval is asked to be."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from inference.arrays import Floats
from inference.frequentist.procedures.value_test import ValueTest
from inference.frequentist.sampling.via import Route
from inference.frequentist.theory.pivots import LinearModel
from inference.model.build import limited
from inference.model.model import Model, Quantity

ENDS = {-1: "lower", 1: "upper"}


@dataclass(frozen=True)
class IntervalDesign:
    method: str
    # The ends that are wanted, as keys of ENDS.
    sides: tuple[int, ...]
    levels: Sequence[float]
    route: Route
    # A formula of the data to order them by, in place of the likelihood ratio.
    formula: str | None = None
    # Whether a CLs limit comes with its expected band.
    has_band: bool = True

    @property
    def is_unified(self) -> bool:
        """Whether one two-sided test sets both ends, as in Feldman and Cousins' (1998) interval."""
        return len(self.sides) == 2 and self.method != "central"

    def outward(self, side: int) -> int:
        """The side of the test that sets that end; 0 for a two-sided one."""
        return 0 if self.is_unified else side

    def tail(self, level: float) -> float:
        """The probability past one end."""
        return (1 - level) / len(self.sides)

    def alpha(self, level: float) -> float:
        """The size of each test."""
        return 1 - level if self.is_unified else self.tail(level)

    def shares(self, level: float) -> Floats:
        """The probability under each wanted end. A bootstrap's ends are those quantiles of its refits."""
        return np.array([0.5 + side * (0.5 - self.tail(level)) for side in self.sides])

    def wald_ends(self, level: float, estimates: Floats, errors: Floats) -> Floats:
        """(sides, estimates)"""
        return np.asarray(estimates - ndtri(self.tail(level)) * np.outer(self.sides, errors))

    def test(
        self, plain: ValueTest, side: int, linear: LinearModel | None, is_reached: Callable[[float], bool]
    ) -> ValueTest:
        """The test that sets the end on that side, for real data and toys alike.

        `is_reached` tells whether estimates lie on a limit, which changes a one-sided test's asymptotic law.
        """
        test = replace(plain, outward=self.outward(side), linear=linear, formula=self.formula)
        if self.method == "cls":
            return replace(test, limit=background_of(test.poi.model, test.poi.quantity), is_cls=True)
        limit = test.poi.limits[side < 0]
        matters = test.outward and self.method != "profile" and math.isfinite(limit) and is_reached(limit)
        return replace(test, limit=limit) if matters else test

    def assumed(self, model: Model, quantity: Quantity) -> Model:
        """The model in which the interval is found. The q-tilde of CLs takes a signal under zero as zero."""
        if self.method != "cls" or quantity.element is None or model.lower[quantity.element] >= 0:
            return model
        lower = model.lower.copy()
        lower[quantity.element] = 0.0
        return limited(model, lower, model.upper)


def background_of(model: Model, quantity: Quantity) -> float:
    """The quantity's value when there is no signal."""
    return 0.0 if quantity.element is None else max(float(model.lower[quantity.element]), 0.0)


def limits_of(model: Model, quantity: Quantity) -> tuple[float, float]:
    """Where Wald and bootstrap ends stop: at a parameter's limits, and for a definition nowhere."""
    element = quantity.element
    return (-math.inf, math.inf) if element is None else (model.lower[element], model.upper[element])
