"""Coverage and mean width against the truth."""

from collections.abc import Sequence
from dataclasses import replace

from inference.model.model import Model
from inference.outputs.truth_panels import rule, truth_panel, varied
from inference.records import Figure, Row


def coverage_figures(rows: Sequence[Row], model: Model) -> list[Figure]:
    levels = rule(sorted({row.level for row in rows if row.level}), "stated level")
    panels = [truth_panel(rows, "coverage", model, levels), truth_panel(rows, "mean_width", model, rule([0]))]
    if panels[0] and not varied(rows):
        # Bars from zero would hide a shortfall of a few percent.
        panels[0] = replace(panels[0], layers=[replace(panels[0].layers[0], mark="points"), levels])
    caption = "How often the interval holds the true value, and its mean width where that is finite."
    return [Figure("coverage", caption, shown, len(shown))] if (shown := list(filter(None, panels))) else []
