"""Putting the distribution of observed angles on their own turn, so that toys lie where the data do."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.distributions.circular import ROUNDING, TURN
from inference.errors import FormulaError
from inference.formula.observables import is_distribution, written_out
from inference.formula.tree import Call, Node, Number, called, map_children, reachable


def on_turn_of(name: str, values: Floats, line: Node, definitions: Mapping[str, Node]) -> Node:
    read = (definitions[other] for other in reachable(line, definitions) if other in definitions)
    if not any("von_mises" in called(tree) for tree in (line, *read)):
        return line
    whole = written_out(line, definitions)
    if "von_mises" not in called(whole):
        return line
    low, high = float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None))
    turns = (s for s in (-math.pi, 0.0, low) if s - ROUNDING <= low and high <= s + TURN + ROUNDING)
    start = -math.pi if math.isnan(low) else next(turns, None)

    def turned(node: Node) -> Node:
        if not (isinstance(node, Call) and node.function == "von_mises"):
            return map_children(node, turned) if is_distribution(node) else node
        if start is None:
            raise FormulaError(
                f"`{name}` runs from {low:g} to {high:g}, which is more than one turn in radians.",
                f"Under `data`, convert degrees with `{name} * pi / 180`, or bring it into one turn.",
            )
        return replace(node, keywords=(*node.keywords, ("start", Number(start))))

    return turned(whole)
