"""Grids for the frequencies at which a rate of `ode` is driven. No slope leads from one to another."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.fit.local.fitter import Space
from inference.fit.search.frequencies import grid_of
from inference.formula.lines import ONE
from inference.formula.tree import Call, Index, Node, children
from inference.model.formulas import SOLUTION
from inference.model.model import Model
from inference.model.ragged import substitute
from inference.model.waves import Wave, waves_and_phases
from inference.model.work import solver_of

# Each point costs a few solves, and a faster wave takes more steps.
MOST_POINTS = 5000


def forcing_waves(model: Model, space: Space, theta: Floats) -> list[Wave]:
    """Those of the rates, read at the rows' times."""
    if (solver := solver_of(model)) is None:
        return []
    system, call = solver.system, model.compiler.definitions[SOLUTION]
    assert isinstance(call, Call)
    inputs: dict[str, Node] = {**dict(call.keywords), **dict.fromkeys(system.states, ONE)}
    inputs |= {
        name: children(node)[0] if isinstance(node, Index) else ONE
        for name, node in zip(system.by_label, call.arguments[2:], strict=True)
    }
    rates = {name: substitute(rate, inputs) for name, rate in zip(system.states, system.rates, strict=True)}
    waves = waves_and_phases(replace(model, lines=rates), theta, model.data)[0]
    return [wave for wave in waves if space.free[wave.element]]


def forcing_grids(model: Model, space: Space, theta: Floats) -> Iterator[tuple[int, Floats]]:
    """Each frequency's element and values: over its limits, or else up to half a cycle for each time."""
    for wave in forcing_waves(model, space, theta):
        if (grid := grid_of(wave, theta, model.data, space, np.nan, aliases=True)) is not None:
            cycles = (grid.bins - grid.bins.min()) * grid.step
            kept = np.flatnonzero(cycles <= (len(np.unique(wave.x)) / 2 if grid.is_open else np.inf))
            yield wave.element, np.sort(grid.values[kept[np.argsort(cycles[kept])[:MOST_POINTS]]])
