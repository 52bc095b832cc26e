"""A figure as files: PDF, PNG or SVG, beside the table of their numbers."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from fontTools import subset
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from inference.records import Figure, Layer
from inference.report import plots, style
from inference.tabular import write_csv

DPI = 200
# What each vector format calls the date, which is left out so that a figure's file is always the same.
DATES = {"pdf": "CreationDate", "svg": "Date"}
HEADER = ("panel", "title", "x_label", "y_label", "series", "mark", "x", "y", "low", "high", "z")


@dataclass(frozen=True)
class Picture:
    """A figure as the page shows it."""

    caption: str
    # The files' path within the results, less the ending.
    stem: str
    formats: Sequence[str]
    png_base64: str
    width: int
    height: int


def save(figure: Figure, results: Path, stem: str, plot: Mapping[str, Any] | None = None) -> Picture:
    formats = (plot or {}).get("formats", ("pdf", "png"))
    figure = plots.bounded(figure)
    (results / stem).parent.mkdir(parents=True, exist_ok=True)
    write_csv(results / f"{stem}.plot.csv", HEADER, _numbers(figure))
    with mpl.rc_context(style.settings(plot)), warnings.catch_warnings(), _bare_fonts():
        # A label in a script that no installed font has is drawn as boxes.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        drawing = plots.draw(figure, plot)
        drawing.set_dpi(DPI)
        canvas = FigureCanvasAgg(drawing)
        pixels, size = canvas.print_to_buffer()  # type: ignore[no-untyped-call]
        for ending in DATES.keys() & formats:
            drawing.savefig(results / f"{stem}.{ending}", dpi=DPI, metadata={DATES[ending]: None})
    image = Image.frombuffer("RGBA", size, pixels).convert("RGB")
    png = io.BytesIO()
    image.save(png, "png", dpi=(DPI, DPI), compress_level=3)
    if "png" in formats:
        (results / f"{stem}.png").write_bytes(png.getvalue())
    return Picture(figure.caption, stem, formats, base64.b64encode(png.getvalue()).decode(), *size)


@contextmanager
def _bare_fonts() -> Iterator[None]:
    """Embeds fonts without their tables for shaping text, which a PDF has no use for.

    Cutting those down to the glyphs in use takes a third of a report's time, and matplotlib has no setting.
    The list is private to fontTools, so a release that lacks it is only slower.
    """
    dropped = getattr(subset.Options, "_drop_tables_default", None)
    if not isinstance(dropped, list):
        yield
        return
    subset.Options._drop_tables_default = [*dropped, "GSUB", "GPOS", "GDEF", "MATH"]
    try:
        yield
    finally:
        subset.Options._drop_tables_default = dropped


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
