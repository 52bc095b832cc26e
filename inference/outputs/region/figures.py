"""A region's contours, as a table and as a figure."""

from collections.abc import Sequence

from inference.arrays import Floats
from inference.records import Figure, Layer, Panel, Table

# For each level, its closed curves, each shaped (points, 2).
Contours = Sequence[tuple[float, Sequence[Floats]]]


def contour_table(contours: Contours, names: Sequence[str]) -> Table:
    points = [
        (level, piece, *point)
        for level, curves in contours
        for piece, curve in enumerate(curves, 1)
        for point in curve
    ]
    return {name: [point[i] for point in points] for i, name in enumerate(("level", "piece", *names))}


def region_figure(contours: Contours, labels: Sequence[str], caption: str, *marks: Layer) -> Figure:
    layers = [
        Layer("line", curve[:, 0], curve[:, 1], label="" if piece else f"{100 * level:.6g}%", colour=colour)
        for colour, (level, curves) in enumerate(contours)
        for piece, curve in enumerate(curves)
    ]
    return Figure("region", caption, [Panel([*layers, *marks], labels[0], labels[1])])
