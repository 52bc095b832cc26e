"""The look of every plot: our own, with the top-level `plot` over it."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.mathtext import MathTextParser
from matplotlib.rcsetup import cycler

from inference.report.fonts import CUT, FULL
from inference.report.style_files import read_style

# Okabe and Ito's palette, which the colour-blind can tell apart, and four of Tol's in place of its yellow.
COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#332288",
    "#882255",
    "#999933",
    "#44AA99",
)
NEUTRAL = "#333333"
# Series differ in more than colour, for print in grey.
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
DASHES = ((0, (4, 1.6)), (0, (2.4, 1.4)), (0, (5, 1.3, 1, 1.3)))
DIVERGING = "RdBu_r"
FONT_SIZE = 9
# Inches: a page's text, and a column and a half, which a phone shows with legible labels.
WIDTH, NARROW = 6.4, 4.5
# As Pandoc finds it, so that "$5 to $10" is text.
MATHEMATICS = re.compile(r"(?<!\\)\$(?=\S)[^$]*[^\s$]\$(?!\d)")
LAYOUT_KEYS = (
    "figure.autolayout",
    "figure.constrained_layout",
    "figure.dpi",
    "savefig.bbox",
    "text.parse_math",
)
# Used, where installed, for the characters that matplotlib's own font lacks.
FALLBACK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei")


def settings(plot: Mapping[str, Any] | None = None) -> dict[Any, Any]:
    plot = plot or {}
    # A style's own sizes and cropping would undo the layout.
    kept = {key: value for key, value in _own().items() if key.startswith(LAYOUT_KEYS)}
    return {**_own(), **read_style(plot.get("text", "")), **kept}


def figure_width() -> float:
    """Of the figure that is being drawn, in inches of text at the default size."""
    return float(mpl.rcParams["figure.figsize"][0]) / text_scale()


def full_families() -> list[str]:
    """Mathematics is set in the first family alone, which must therefore have every character."""
    return [family for family in mpl.rcParams["font.family"] if family != CUT]


def colour(number: int) -> Any:
    if number < 0:
        return NEUTRAL if mpl.rcParams["text.color"] == "black" else mpl.rcParams["text.color"]
    colours = mpl.rcParams["axes.prop_cycle"].by_key().get("color", COLOURS)
    return colours[number % len(colours)]


def text_scale() -> float:
    """The size of the text, over that for which margins are reckoned."""
    labels, ticks = (
        font_manager.FontProperties(size=mpl.rcParams[key]).get_size()
        for key in ("axes.labelsize", "ytick.labelsize")
    )
    return max(labels / FONT_SIZE, ticks / (FONT_SIZE - 1))


@cache
def is_mathematics(text: str) -> bool:
    """Whether all its dollar signs hold mathematics that matplotlib can set."""
    if not MATHEMATICS.search(text) or "$" in MATHEMATICS.sub("", text).replace("\\$", ""):
        return False
    try:
        MathTextParser("path").parse(text)
    except (ValueError, RecursionError):
        return False
    return True


def mathematics_in(text: str) -> Iterator[tuple[str, bool]]:
    """The parts of a text, each with whether it is valid mathematics."""
    end = 0
    for found in MATHEMATICS.finditer(text):
        if is_mathematics(found[0]):
            yield from ((text[end : found.start()], False), (found[0], True))
            end = found.end()
    yield text[end:], False


@cache
def _own() -> dict[Any, Any]:
    """All of matplotlib's settings, so that a user's own change nothing."""
    installed = set(font_manager.get_font_names())
    return {
        **{key: value for key, value in dict.items(mpl.rcParamsDefault) if not key.startswith("backend")},
        "font.family": [FULL, *(name for name in FALLBACK_FONTS if name in installed)],
        "font.size": FONT_SIZE,
        "text.parse_math": False,
        "axes.prop_cycle": cycler(color=COLOURS),
        "axes.titlesize": "medium",
        "axes.titlelocation": "center",
        "axes.titley": 1.0,
        "axes.linewidth": 0.7,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.formatter.limits": (-4, 5),
        "axes.formatter.offset_threshold": 5,
        "axes.xmargin": 0.03,
        "xtick.labelsize": FONT_SIZE - 1,
        "ytick.labelsize": FONT_SIZE - 1,
        "legend.fontsize": FONT_SIZE - 1,
        "legend.frameon": False,
        "legend.handlelength": 1.5,
        "legend.handletextpad": 0.5,
        "legend.columnspacing": 1.3,
        "hatch.linewidth": 0.6,
        "lines.linewidth": 1.5,
        "agg.path.chunksize": 10_000,
        # Journals refuse the default, Type 3.
        "pdf.fonttype": 42,
        "svg.hashsalt": "inference",
    }
