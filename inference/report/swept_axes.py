"""The settings that vary along a sweep, as the axes of its plots."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from inference.report import rounding
from inference.report.outputs import ResultLine, grouped, shown, spelled


@dataclass(frozen=True)
class SweptAxis:
    """One setting that varies, and where each of its values is drawn."""

    name: str
    places: dict[str, Any]
    numeric: bool
    log: bool

    def place(self, line: ResultLine) -> Any:
        return self.places[repr(settings_of(line).get(self.name, ""))]

    def positions(self) -> dict[Any, int]:
        """The row or column of each place in a heat map."""
        places = sorted(set(self.places.values())) if self.numeric else self.places.values()
        return {place: number for number, place in enumerate(places)}


def settings_of(line: ResultLine) -> dict[str, Any]:
    """All that a line can be plotted against."""
    settings = line.settings
    if line.level and f"outputs.{line.task.output}.level" not in settings:
        settings["level"] = rounding.level(line.level)
    settings["piece"] = line.piece or 1
    return settings


def swept_axes(lines: Sequence[ResultLine]) -> list[SweptAxis]:
    """The settings that vary: swept ones first, numbers before text, and then the longest first."""
    found: dict[str, dict[str, Any]] = {}
    settings = list(map(settings_of, lines))
    for name in dict.fromkeys(name for each in settings for name in each):
        found[name] = {repr(value): value for value in (each.get(name, "") for each in settings)}
    axes = [_axis(name, values) for name, values in found.items() if len(values) > 1]
    return sorted(axes, key=lambda a: (a.name not in lines[0].task.point, not a.numeric, -len(a.places)))


def _axis(name: str, values: dict[str, Any]) -> SweptAxis:
    if not all(type(value) in (int, float) and math.isfinite(value) for value in values.values()):
        labels = {key: shown(value) if value != "" else "full" for key, value in values.items()}
        if len(set(labels.values())) < len(labels):
            labels = {key: f"{number}: {label}" for number, (key, label) in enumerate(labels.items(), 1)}
        return SweptAxis(name, labels, False, False)
    low, middle, high = np.quantile(list(values.values()), [0, 0.5, 1])
    geometric = low > 0 and high > 30 * low and middle < 0.25 * high
    return SweptAxis(name, {key: float(value) for key, value in values.items()}, True, bool(geometric))


def by_place(lines: Sequence[ResultLine], axes: Sequence[SweptAxis]) -> dict[str, list[ResultLine]]:
    """The lines that share a place on each of those axes, under a label that names it."""
    groups = grouped(lines, lambda line: tuple((axis.name, axis.place(line)) for axis in axes))
    return {spelled(dict(places)): group for places, group in groups.items()}
