"""What an interval is asked to be."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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

    def test(self, plain: ValueTest, side: int, linear: LinearModel | None, limit: float | None) -> ValueTest:
        """The test that sets the end on that side, for real data and toys alike."""
        outward, is_cls = self.outward(side), self.method == "cls"
        return replace(
            plain, outward=outward, linear=linear, formula=self.formula, limit=limit, is_cls=is_cls
        )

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
