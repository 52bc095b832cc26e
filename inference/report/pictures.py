"""A figure as files: PNG and PDF, beside the table of their numbers."""

import base64
import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from inference.records import Figure, Layer
from inference.report import plots, style
from inference.tabular import write_csv

DPI = 200
HEADER = ("panel", "title", "x_label", "y_label", "series", "mark", "x", "y", "low", "high", "z")


@dataclass(frozen=True)
class Picture:
    """A figure as the page shows it."""

    caption: str
    # The files' path within the results, less the ending.
    stem: str
    png_base64: str
    width: int
    height: int


def save(figure: Figure, results: Path, stem: str) -> Picture:
    figure = plots.bounded(figure)
    (results / stem).parent.mkdir(parents=True, exist_ok=True)
    write_csv(results / f"{stem}.plot.csv", HEADER, _numbers(figure))
    with mpl.rc_context(style.settings()), warnings.catch_warnings():
        # A label in a script that no installed font has is drawn as boxes.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        drawing = plots.draw(figure)
        drawing.set_dpi(DPI)
        canvas = FigureCanvasAgg(drawing)
        pixels, size = canvas.print_to_buffer()  # type: ignore[no-untyped-call]
        drawing.savefig(results / f"{stem}.pdf", dpi=DPI, metadata={"CreationDate": None})
    image = Image.frombuffer("RGBA", size, pixels).convert("RGB")
    png = io.BytesIO()
    image.save(png, "png", dpi=(DPI, DPI), compress_level=3)
    (results / f"{stem}.png").write_bytes(png.getvalue())
    return Picture(figure.caption, stem, base64.b64encode(png.getvalue()).decode(), *size)


def _numbers(figure: Figure) -> Iterator[tuple[Any, ...]]:
    for number, panel in enumerate(filter(None, figure.panels), 1):
        for layer in panel.layers:
            about = (number, panel.title, panel.x_label, panel.y_label, layer.label, layer.mark)
            yield from ((*about, *values) for values in zip_longest(*_columns(layer)))


def _columns(layer: Layer) -> list[list[Any]]:
    columns = [layer.x, layer.y, layer.low, layer.high, layer.z]
    if layer.mark == "image":
        columns[:2] = np.meshgrid(layer.x, layer.y)
    return [np.ravel(column).tolist() for column in columns]
