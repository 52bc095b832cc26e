"""A definition that only ever rises, or falls, with one parameter has that parameter's interval, mapped."""

from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Floats
from inference.fit.global_fit import FitResult
from inference.frequentist.intervals.ends import OPEN, End
from inference.frequentist.profiles.poi import ParameterOfInterest
from inference.likelihood.nll import same
from inference.model.model import Quantity

LARGEST = 1e150


@dataclass(frozen=True)
class Monotone:
    best: FitResult
    definition: Quantity
    parameter: Quantity
    falls: bool = False

    def __call__(self, values: Floats) -> Floats:
        found = self.evaluated(values)
        # As x / (1 + x) has a limit, but no value, at infinity.
        return np.where(np.isnan(found), self.evaluated(np.clip(values, -LARGEST, LARGEST)), found)

    def evaluated(self, values: Floats) -> Floats:
        best = self.best
        thetas = best.theta[:, None].repeat(len(values), axis=1)
        thetas[self.parameter.element] = values
        return ParameterOfInterest(best.fitter, best.space, self.definition).estimates(
            best.batch, same(len(values)), thetas
        )

    def side(self, name: str) -> str:
        """The name of the definition's end that matches the parameter's."""
        first, *rest = name.split("_")
        return (
            "_".join([{"lower": "upper", "upper": "lower"}.get(first, first), *rest]) if self.falls else name
        )

    def ends(self, ends: list[End]) -> list[End]:
        """The definition's ends at one level, from the parameter's."""
        pieces = max(end.piece or 0 for end in ends)
        mapped = []
        for end in ends:
            piece = pieces + 1 - end.piece if end.piece and self.falls else end.piece
            end = replace(end, name=self.side(end.name), piece=piece)
            if end.value is not None:
                below, value, above = self(end.value + (end.error or 0.0) * np.array([-1, 0, 1]))
                end = replace(
                    end, value=value, error=None if np.isinf(value) else end.error and abs(above - below) / 2
                )
                if np.isinf(value) and end.verdict.has("at_limit"):
                    end = replace(end, verdict=OPEN + end.verdict.without("at_limit"))
            mapped.append(end)
        if self.falls:
            mapped.sort(key=lambda end: (end.piece or 0, "_" in end.name, end.name))
        return mapped


def monotone_in(best: FitResult, definition: Quantity) -> Monotone | None:
    """None unless it is monotone in one parameter, on a grid over its range that is densest at the fit."""
    model = best.fitter.likelihood.model
    read = model.reads(definition.node)
    varying = [
        quantity
        for name in read
        if name in model.layout.positions
        for quantity in model.elements(name)
        if model.free[quantity.element]
    ]
    if definition.element is not None or len(varying) != 1:
        return None
    mapping, element = Monotone(best, definition, varying[0]), varying[0].element
    low, estimate, high = model.lower[element], best.theta[element], model.upper[element]
    steps = np.geomspace(1e-12, 1e12, 400) * (abs(estimate) or 1.0)
    evenly = np.linspace(low, high, 200) if np.isfinite(high - low) else np.empty(0)
    values = mapping(np.unique(np.clip(np.r_[estimate - steps, estimate + steps, evenly], low, high)))
    rises, falls = (values[1:] >= values[:-1]).all(), (values[1:] <= values[:-1]).all()
    return replace(mapping, falls=bool(falls)) if rises != falls else None
