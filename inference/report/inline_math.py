"""Mathematics between dollar signs in the page's sentences, set by matplotlib as it is in the plots."""

import base64
import io
from functools import cache

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.font_manager import FontProperties
from matplotlib.mathtext import MathTextParser, math_to_image

from inference.report import style

# Points, and dots per inch: 54 pixels to the em stay sharp on a phone.
SIZE, DPI = 18, 216
IMAGE = Markup(
    '<img class="math" alt="{}" style="height: {:.2f}em; vertical-align: {:.2f}em" '
    'src="data:image/png;base64,{}">'
)


def with_mathematics(text: str) -> Markup:
    """All that is not valid mathematics is escaped, and stays text."""
    parts, end = list[str](), 0
    for found in style.MATHEMATICS.finditer(text):
        if style.is_mathematics(found[0]):
            parts += [text[end : found.start()], _image(found[0])]
            end = found.end()
    return Markup().join([*parts, text[end:]])


@cache
def _image(text: str) -> Markup:
    with mpl.rc_context({**style.settings(), "text.parse_math": True, "savefig.transparent": True}):
        font, png = FontProperties(size=SIZE), io.BytesIO()
        width, height, depth, *_ = MathTextParser("path").parse(text, dpi=72, prop=font)
        if min(width, height) < 1:
            return Markup.escape(text)
        math_to_image(text, png, prop=font, dpi=DPI, format="png")
    return IMAGE.format(text, height / SIZE, -depth / SIZE, base64.b64encode(png.getvalue()).decode())
