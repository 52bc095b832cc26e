"""Mathematics between dollar signs in the page's text, set by matplotlib as it is in the plots."""

import base64
import io
from functools import cache

import matplotlib as mpl
import numpy as np
from markupsafe import Markup
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser
from PIL import Image

from inference.report import style

# Pixels to the em, which stay sharp on a phone.
EM = 54
IMAGE = Markup(
    '<img class="math" alt="{}" style="height: {:.2f}em; vertical-align: {:.2f}em" '
    'src="data:image/png;base64,{}">'
)


def with_mathematics(text: str) -> Markup:
    """All that is not valid mathematics is escaped, and stays text."""
    return Markup().join(_image(part) if is_set else part for part, is_set in style.mathematics_in(text))


@cache
def _image(text: str) -> Markup:
    with mpl.rc_context(style.settings()):
        drawn = MathTextParser("agg").parse(text, dpi=72, prop=FontProperties(size=EM))
    if not (ink := np.asarray(drawn.image)).any():
        return Markup.escape(text)
    png = io.BytesIO()
    Image.fromarray(np.dstack([np.zeros_like(ink), ink])).save(png, "png")
    return IMAGE.format(text, len(ink) / EM, -drawn.depth / EM, base64.b64encode(png.getvalue()).decode())
