"""The one look of every plot."""

from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager

# Okabe and Ito's palette, which the colour-blind can tell apart, and two of Tol's in place of its yellow.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#882255")
NEUTRAL = "#333333"
# Series differ in more than colour, for print in grey.
MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
DASHES = ((0, (4, 1.6)), (0, (2.4, 1.4)), (0, (5, 1.3, 1, 1.3)))
COLOUR_MAP = "viridis"
FONT_SIZE = 9
# Used, where installed, for the characters that matplotlib's own font lacks.
FALLBACK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK SC", "Arial Unicode MS", "Microsoft YaHei")


@cache
def settings() -> dict[Any, Any]:
    """All of matplotlib's settings, so that a user's own change nothing."""
    installed = set(font_manager.get_font_names())
    return {
        **{key: value for key, value in dict.items(mpl.rcParamsDefault) if not key.startswith("backend")},
        "font.family": ["DejaVu Sans", *(name for name in FALLBACK_FONTS if name in installed)],
        "font.size": FONT_SIZE,
        "text.parse_math": False,
        "axes.titlesize": FONT_SIZE,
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
        "lines.linewidth": 1.5,
        "agg.path.chunksize": 10_000,
        # Journals refuse the default, Type 3.
        "pdf.fonttype": 42,
    }
