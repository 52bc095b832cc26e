"""The `x` of `plot`, for the pulls of the rows."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from inference.model.model import Model
from inference.outputs.estimate.figures.fit import Fit
from inference.outputs.estimate.figures.rows import Rows
from inference.outputs.goodness_of_fit.figures import pull_figures
from inference.outputs.goodness_of_fit.spec import GoodnessOfFit
from inference.records import Figure
from inference.study.options import Conflict
from inference.study.plot import Plot

KEPT = ("distribution",)


def figures(model: Model, plot: Plot, source: Mapping[str, Any]) -> list[Figure]:
    return pull_figures(Fit.of_data(model).asked(plot), source)


def conflicts(model: Model, plot: Plot, options: GoodnessOfFit) -> Iterator[Conflict]:
    fit = Fit.of_data(model).asked(plot)
    for key, name in plot.content.items():
        if key != "x":
            yield key, f"`{key}` has no effect on the plots of `goodness_of_fit`.", f"Remove `{key}`."
        elif fault := fit.column_fault(name):
            yield key, *fault
        elif not any(Rows(fit, line).asked(name) and np.size(line.x) > 1 for line in fit.lines):
            yield key, f"No plot of the pulls has a point for each row of `{name}`.", "Remove `x`."
