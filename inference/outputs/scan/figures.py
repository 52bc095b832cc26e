from collections.abc import Mapping

from inference.arrays import Floats
from inference.records import NEUTRAL, Figure, Layer, Panel, in_grid

CAPTION = "Twice the fall in log likelihood, with any other parameters refitted."


def scan_figures(curves: Mapping[str, tuple[Floats, Floats]]) -> list[Figure]:
    levels = Layer("hline", y=[1.0, 4.0], label="1 and 2 sigma", colour=NEUTRAL)
    panels = [
        Panel([Layer("line", x, q, colour=0), levels], label, "\N{MINUS SIGN}2 ln(likelihood ratio)")
        for label, (x, q) in curves.items()
    ]
    return in_grid("scan", CAPTION, panels)
