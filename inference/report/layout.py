"""Where a figure's panels go, in inches.

Margins are reckoned from the labels' lengths: matplotlib's layout engines would draw everything twice more.
"""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

from inference.records import Layer, Panel
from inference.report.axes import is_slanted, tick_length
from inference.report.outputs import printable

WIDTH = 6.4
NARROWEST_PANEL = 1.25
CHARACTER = 0.072
LINE = 0.16
NAMED_ROW, MOST_NAMED_ROWS = 0.175, 30
# Each panel by its place, with its layers and the labels on its axes.
Panels = Mapping[int, tuple[Panel, list[Layer], dict[str, list[str]]]]


@dataclass(frozen=True)
class PanelGrid:
    width: float
    height: float
    # The size of every panel.
    across: float
    up: float
    lefts: list[float]
    bottoms: list[float]

    def corner(self, place: int) -> tuple[float, float]:
        row, column = divmod(place, len(self.lefts))
        return self.lefts[column], self.bottoms[row]


def fitted(text: str, side: float) -> str:
    """A label for a panel's side, on at most two lines."""
    characters = int((side + 0.3) / CHARACTER)
    return "\n".join(textwrap.wrap(printable(text), characters, max_lines=2, placeholder="…"))


def shares_names(panels: Panels, place: int, columns: int) -> bool:
    """Whether the panel to its left already shows the names on its y axis."""
    names = panels[place][2]["y"]
    return bool(names and place % columns and place - 1 in panels and panels[place - 1][2]["y"] == names)


def lay_out(panels: Panels, columns: int) -> PanelGrid:
    rows = max(panels, default=0) // columns + 1
    left, right, below, above = [0.0] * columns, [0.15] * columns, [0.0] * rows, [0.2] * rows
    for place, (panel, layers, ticks) in panels.items():
        column = place % columns
        label = LINE * (bool(panel.y_label) + (len(panel.y_label) > 18))
        names = 0.0 if shares_names(panels, place, columns) else tick_length(ticks["y"], "y")
        left[column] = max(left[column], label + 0.15 + max(names, 0.42 * (not ticks["y"])))
        left[column] = max(left[column], 0.7 * tick_length(ticks["x"]))
        if any(layer.mark == "image" and layer.label for layer in layers):
            right[column] = 1.0
    across = max((WIDTH - sum(left) - sum(right)) / columns, NARROWEST_PANEL)
    up = min(0.9 * across, 2.9 if rows == 1 else 1.8 if rows < 4 else 1.3)
    up = max([up, *(NAMED_ROW * min(len(ticks["y"]), MOST_NAMED_ROWS) for _, _, ticks in panels.values())])
    for place, (panel, _, ticks) in panels.items():
        row = place // columns
        slant = 0.7 * tick_length(ticks["x"]) * is_slanted(ticks["x"], across)
        below[row] = max(below[row], 0.36 + slant + LINE * len(fitted(panel.x_label, across).splitlines()))
        above[row] = max(above[row], 0.12 + LINE * len(fitted(panel.title, across).splitlines()))
    return PanelGrid(
        width=max(WIDTH, sum(left) + sum(right) + columns * across),
        height=sum(below) + sum(above) + rows * up,
        across=across,
        up=up,
        lefts=[sum(left[: c + 1]) + sum(right[:c]) + c * across for c in range(columns)],
        bottoms=[sum(below[r:]) + sum(above[r + 1 :]) + (rows - 1 - r) * up for r in range(rows)],
    )
