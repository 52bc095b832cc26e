"""Where a figure's panels go, in inches.

Margins are reckoned from the labels' lengths: matplotlib's layout engines would draw everything twice more.
"""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

import matplotlib as mpl

from inference.records import Figure, Layer, Panel
from inference.report.axes import TICK_CHARACTER, is_dense, is_slanted, may_have_factor, tick_length
from inference.report.outputs import printable
from inference.report.style import NARROW, WIDTH, is_mathematics, text_scale

NARROWEST_PANEL, NARROWEST_MAP, COLOUR_BAR = 0.4, 2.2, 0.8
# Of panels that share their axes.
MOST_NARROW_COLUMNS = 3
MOST_NARROW_NAMES = 20
CHARACTER = 0.072
LINE, MOST_LINES = 0.16, 3
NAMED_ROW, MOST_NAMED_ROWS = 0.175, 70
# Past this many names, the rows close up.
TIGHT_FROM, TIGHT_ROW = 30, 0.13
# A strip's height as a share of its panel's, and the gap between them.
STRIP, GAP = 0.32, 0.12
# Each panel by its place, with its layers and the labels on its axes.
Panels = Mapping[int, tuple[Panel, list[Layer], dict[str, list[str]]]]


@dataclass(frozen=True)
class PanelGrid:
    width: float
    height: float
    # The size of every panel, with any strip under it; and the height of that.
    across: float
    up: float
    strip: float
    lefts: list[float]
    bottoms: list[float]

    def corner(self, place: int) -> tuple[float, float]:
        row, column = divmod(place, len(self.lefts))
        return self.lefts[column], self.bottoms[row]


def fitted(text: str, side: float, is_close: bool = False) -> str:
    """A label for a panel's side, on a few lines. It may pass the ends unless a neighbour is close."""
    characters = int((side + (0.05 if is_close else 0.3)) / CHARACTER / text_scale())
    if is_mathematics(printable(text)):
        return printable(text)
    # A short unit in brackets stays on one line.
    whole = re.sub(
        r"\([^()]{,10}\)$", lambda unit: unit[0].replace(" ", "\N{NO-BREAK SPACE}"), printable(text)
    )
    return "\n".join(textwrap.wrap(whole, max(characters, 6), max_lines=MOST_LINES, placeholder="…"))


def natural_width(figure: Figure) -> float:
    """Narrow, unless it has several columns or long names."""
    panels = list(filter(None, figure.panels))
    is_wide = min(figure.columns, len(figure.panels)) > (MOST_NARROW_COLUMNS if figure.shares_axes else 1)
    is_named = any(
        len(name) > room_for_names(len(panel.x_names), NARROW) for panel in panels for name in panel.y_names
    )
    is_crowded = any(len(panel.x_names) > MOST_NARROW_NAMES for panel in panels)
    return WIDTH if is_wide or is_named or is_crowded else NARROW


def room_for_names(columns: int, width: float) -> int:
    """The characters that fit beside a list, or beside a map of so many columns and its colour bar."""
    taken = COLOUR_BAR + max(TIGHT_ROW * columns, NARROWEST_MAP) if columns else 0.47 * width
    return max(int((width - taken) / TICK_CHARACTER), 12)


def repeats_label(panels: Panels, place: int, columns: int) -> bool:
    """Whether the panel to the left has the same y label, which then serves for both."""
    left = panels.get(place - 1) if place % columns else None
    return left is not None and left[0].y_label == panels[place][0].y_label


def labelled_axes(panels: Panels, place: int, columns: int, shares_axes: bool) -> tuple[bool, bool]:
    """Whether x and y show their ticks' labels, which the panel below or to the left may show for them."""
    panel, _, ticks = panels[place]
    left = panels.get(place - 1) if place % columns else None
    if shares_axes:
        return place + columns not in panels, bool(panel.y_label) and not left
    if left and len(panel.y_range) and not panel.below:
        return True, (left[0].y_label, [*left[0].y_range]) != (panel.y_label, [*panel.y_range])
    return True, not (ticks["y"] and left and left[2]["y"] == ticks["y"])


def lay_out(panels: Panels, columns: int, shares_axes: bool) -> PanelGrid:
    """First with room for the most lines of a y label, which tells how many each needs."""
    return _grid(panels, columns, shares_axes, _grid(panels, columns, shares_axes, None))


def _label_lines(panel: Panel, tight: PanelGrid | None, is_close: bool) -> int:
    if tight is None:
        return MOST_LINES * bool(panel.y_label)
    sides = (
        [(panel, tight.up - tight.strip - GAP), (panel.below, tight.strip)]
        if panel.below
        else [(panel, tight.up)]
    )
    return max(len(fitted(part.y_label, side, is_close).splitlines()) for part, side in sides)


def _grid(panels: Panels, columns: int, shares_axes: bool, tight: PanelGrid | None) -> PanelGrid:
    rows, width, scale = (
        max(panels, default=0) // columns + 1,
        mpl.rcParams["figure.figsize"][0],
        text_scale(),
    )
    left, right, below, above = [0.0] * columns, [0.2] * columns, [0.0] * rows, [0.2] * rows
    if shares_axes:
        right, above = [*[0.08] * (columns - 1), 0.15], [0.15, *[0.04] * (rows - 1)]
    shown = {place: labelled_axes(panels, place, columns, shares_axes) for place in panels}
    for place, (panel, layers, ticks) in panels.items():
        column, has_y = place % columns, shown[place][1]
        lines = 0 if repeats_label(panels, place, columns) else _label_lines(panel, tight, shares_axes)
        names = tick_length(ticks["y"], "y") + 0.06 * scale if ticks["y"] else 0.44 * scale
        left[column] = max(left[column], LINE * scale * lines + 0.15 + names if has_y else 0.03)
        left[column] = max(left[column], 0.7 * tick_length(ticks["x"]))
        if any(layer.mark == "image" and layer.label for layer in layers):
            right[column] = COLOUR_BAR * scale
    across = max((width - sum(left) - sum(right)) / columns, NARROWEST_PANEL)
    up = min(
        (1 if shares_axes else 0.9) * across,
        (2.9 if rows == 1 else 1.8 if rows < 4 else 1.3) * max(width / WIDTH, 1),
    )
    up = min(up, 0.72 * across) if columns == 1 else up
    if names_up := [min(len(ticks["y"]), MOST_NAMED_ROWS) for _, _, ticks in panels.values() if ticks["y"]]:
        needed = scale * max(NAMED_ROW * min(max(names_up), TIGHT_FROM), TIGHT_ROW * max(names_up))
        is_map = any(layer.mark == "image" for _, layers, _ in panels.values() for layer in layers)
        is_list = len(names_up) == len(panels) and not is_map
        up = max(needed + 0.3, 0.8) if is_list else max(up, min(needed, 1.2 * across) if is_map else needed)
    strip = max(STRIP * up, 0.7 * scale) if any(panel.below for panel, _, _ in panels.values()) else 0.0
    up += strip and strip + GAP
    for place, (panel, layers, ticks) in panels.items():
        row, lean = place // columns, 1 if is_dense(ticks["x"], across) else 0.7
        slant = lean * tick_length(ticks["x"]) * is_slanted(ticks["x"], across)
        label, title = (
            len(fitted(text, across, shares_axes).splitlines()) for text in (panel.x_label, panel.title)
        )
        label += may_have_factor(panel, layers)
        # A gap in the last row leaves room for the labels of the panel above it.
        is_outer = shown[place][0] and (not shares_axes or row == rows - 1)
        below[row] = max(below[row], scale * (0.36 + LINE * label) + slant if is_outer else 0.06)
        above[row] = max(above[row], 0.12 + LINE * scale * title if title else 0)
    return PanelGrid(
        width=max(width, sum(left) + sum(right) + columns * across),
        height=sum(below) + sum(above) + rows * up,
        across=across,
        up=up,
        strip=strip,
        lefts=[sum(left[: c + 1]) + sum(right[:c]) + c * across for c in range(columns)],
        bottoms=[sum(below[r:]) + sum(above[r + 1 :]) + (rows - 1 - r) * up for r in range(rows)],
    )
