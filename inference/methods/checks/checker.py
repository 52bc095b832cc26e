"""What the checks of one output share."""

from collections.abc import Callable
from dataclasses import dataclass

from inference.errors import Problem
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.model.model import Model
from inference.study.outputs import kinds
from inference.study.outputs.base import Under
from inference.study.study import Study


@dataclass(frozen=True)
class Checker:
    study: Study
    name: str
    model_of: Callable[[Under], Model]

    def problem(self, key: str, cause: str, remedy: str) -> Problem:
        return self.study.problem(("outputs", self.name, key), cause, remedy)

    def pair(self, test: kinds.Test) -> HypothesisPair:
        return HypothesisPair(self.model_of(test.h0), self.model_of(test.h1), self.model_of("full"))
