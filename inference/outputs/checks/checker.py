"""What the checks of one output are given."""

from typing import Any

import numpy as np

from inference.errors import Problem
from inference.formula.tree import Node
from inference.model.build import located, place_of
from inference.model.model import Model
from inference.outputs.context import Context
from inference.study.options import Under
from inference.study.study import Study


class Checker(Context):
    def analysed(self) -> Study:
        """Expected data would take a fit, and have the shapes of those that they replace."""
        return self.study

    def problem(self, key: str | tuple[str, ...], cause: str, remedy: str) -> Problem:
        """Placed at one of the output's keys, or at a path below it."""
        keys = (key,) if isinstance(key, str) else key
        return self.study.problem(("outputs", self.output, *keys), cause, remedy)

    def line_problem(self, under: Under, section: str, name: str, cause: str, remedy: str) -> Problem:
        """Placed at a line of `model` or `priors`, as that hypothesis has it."""
        return self.study.problem(place_of(self.study, under, section, name), cause, remedy)

    def formula(self, model: Model, text: str, *keys: str) -> tuple[Node, Any]:
        """The tree of the formula under those keys, and its value at the model's example."""
        with located(self.study, "outputs", self.output, *keys):
            node = model.parse(text)
            return node, model.compile({keys[-1]: node}).evaluate(np, model.example, model.data)[keys[-1]]
