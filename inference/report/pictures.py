"""A figure as files: PDF, PNG or SVG, beside the table of their numbers."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as Drawing
from PIL import Image

from inference.records import Figure, Layer
from inference.report import fonts, plots, style
from inference.tabular import write_csv

DPI = 200
# What each vector format calls the date, which is left out so that a figure's file is always the same.
DATES = {"pdf": "CreationDate", "svg": "Date"}
HEADER = ("panel", "title", "x_label", "y_label", "series", "mark", "x", "y", "low", "high", "z")


@dataclass(frozen=True)
class Png:
    content: bytes
    width: int
    height: int

    @classmethod
    def of(cls, drawing: Drawing) -> "Png":
        drawing.set_dpi(DPI)
        pixels, size = FigureCanvasAgg(drawing).print_to_buffer()  # type: ignore[no-untyped-call]
        file = io.BytesIO()
        Image.frombuffer("RGBA", size, pixels).convert("RGB").save(
            file, "png", dpi=(DPI, DPI), compress_level=3
        )
        return cls(file.getvalue(), *size)

    @property
    def url(self) -> str:
        return f"data:image/png;base64,{base64.b64encode(self.content).decode()}"


@dataclass(frozen=True)
class Picture:
    """A figure as the page shows it."""

    caption: str
    # The files' path within the results, less the ending.
    stem: str
    formats: Sequence[str]
    png: Png
    # The same with fewer columns, if it is too wide for a phone.
    narrow: Png | None


def save(figure: Figure, results: Path, stem: str, plot: Mapping[str, Any] | None = None) -> Picture:
    plot = plot or {}
    formats, settings = plot.get("formats", ("pdf", "png")), style.settings(plot)
    if not plot.get("text"):
        settings["font.family"] = [*fonts.cut_families(), *settings["font.family"]]
    figure = plots.bounded(figure)
    (results / stem).parent.mkdir(parents=True, exist_ok=True)
    write_csv(results / f"{stem}.plot.csv", HEADER, _numbers(figure))
    with mpl.rc_context(settings), warnings.catch_warnings():
        # A label in a script that no installed font has is drawn as boxes.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        png = Png.of(drawing := plots.draw_at(figure, plot.get("width")))
        for ending in DATES.keys() & formats:
            drawing.savefig(results / f"{stem}.{ending}", dpi=DPI, metadata={DATES[ending]: None})
        phone = style.NARROW * style.text_scale()
        narrow = Png.of(plots.draw_at(figure, phone)) if drawing.get_figwidth() > 1.1 * phone else None
    if "png" in formats:
        (results / f"{stem}.png").write_bytes(png.content)
    return Picture(figure.caption, stem, formats, png, narrow)


def _numbers(figure: Figure) -> Iterator[tuple[Any, ...]]:
    for number, panel in enumerate(filter(None, figure.panels), 1):
        for part in filter(None, (panel, panel.below)):
            for layer in part.layers:
                about = (number, panel.title, panel.x_label, part.y_label, layer.label, layer.mark)
                columns = _columns(layer)
                for axis, names in enumerate((panel.x_names, part.y_names)):
                    named = dict(enumerate(names))
                    columns[axis] = (
                        [named.get(value, value) for value in columns[axis]] if named else columns[axis]
                    )
                yield from ((*about, *values) for values in zip_longest(*columns))


def _columns(layer: Layer) -> list[list[Any]]:
    columns = [layer.x, layer.y, layer.low, layer.high, layer.z]
    if layer.mark in ("image", "contour"):
        columns[:2] = np.meshgrid(layer.x, layer.y)
    return [np.ravel(column).tolist() for column in columns]
