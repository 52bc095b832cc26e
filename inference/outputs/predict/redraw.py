"""The `x` and `by` of `plot`, for predictions: which grid of `at` runs along the axis."""

from collections.abc import Iterator, Mapping
from typing import Any

from inference.errors import nearest
from inference.model.model import Model
from inference.outputs.predict.figures import prediction_figures
from inference.outputs.predict.spec import Predict
from inference.records import Figure, Row
from inference.study.options import Conflict
from inference.study.plot import Plot

KEPT = ()


def figures(model: Model, plot: Plot, source: Mapping[str, Any]) -> list[Figure]:
    rows = [Row(quantity, value, level=source["level"], at=at) for quantity, value, at in source["rows"]]
    return prediction_figures(rows, model, source["name"], plot.x, plot.by)


def conflicts(model: Model, plot: Plot, options: Predict) -> Iterator[Conflict]:
    for key, name in plot.content.items():
        if key not in ("x", "by"):
            yield key, f"`{key}` has no effect on the plots of `predict`.", f"Remove `{key}`."
        elif name not in options.at:
            yield key, f"`{name}` is not under `at`.", nearest(name, options.at) or f"Remove `{key}`."
        elif key == "by" and len(options.at) == 1:
            yield key, f"`{name}` is the only grid, so it runs along the axis.", "Remove `by`."
