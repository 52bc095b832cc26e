"""DejaVu Sans cut down to the usual characters, which makes a PDF in half the time.

Each PDF embeds the glyphs that it uses, and finding them takes as long as the font is large.
"""

import io
from functools import cache

import matplotlib as mpl
from fontTools import subset
from matplotlib import font_manager

from inference import packing
from inference.cache import cache_folder

FULL, CUT = "DejaVu Sans", "DejaVuSans-Cut"
# Latin-1, Greek, dashes and quotes, the ellipsis, superscripts and the minus sign.
CHARACTERS = "20-7e,a0-ff,391-3c9,2013-201d,2026,2070-207b,2212"
# By their numbers in a font's table of names: its family, style, full name and PostScript name.
NAMES = {1: CUT, 2: "Regular", 4: CUT, 6: CUT}
CACHE_BYTES = 2**20


@cache
def cut_families() -> list[str]:
    """To go before the full font, which has the other characters. None if the cache cannot be written."""
    try:
        path = cache_folder("fonts", CACHE_BYTES) / f"{CUT}-{mpl.__version__}.ttf"
        if not path.exists():
            packing.write_whole(path, [_cut_font()])
        font_manager.fontManager.addfont(path)
    except (OSError, RuntimeError):
        return []
    return [CUT]


def _cut_font() -> bytes:
    options, file = subset.Options(layout_features=["kern"], notdef_outline=True), io.BytesIO()
    options.drop_tables += ["FFTM", "GSUB", "MATH"]
    font, cutter = subset.load_font(font_manager.findfont(FULL), options), subset.Subsetter(options)
    cutter.populate(unicodes=subset.parse_unicodes(CHARACTERS))
    cutter.subset(font)
    for record in font["name"].names:
        record.string = NAMES.get(record.nameID, record.string)
    font.save(file)
    return file.getvalue()
