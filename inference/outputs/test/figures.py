"""A statistic's distribution under the null, and the local significance along a search."""

from collections.abc import Iterable, Sequence

import numpy as np

from inference.arrays import Floats
from inference.frequentist.sampling.base import PValue
from inference.frequentist.theory.laws import Law
from inference.records import NEUTRAL, Figure, Layer, Panel, in_grid


def distribution_figure(
    name: str, observed: float, tail: PValue, asymptotic: Law | None, pivot: Law | None
) -> Figure:
    x = np.linspace(0, 1.15 * max(observed if np.isfinite(observed) else 0, 8), 81)[1:]
    layers = []
    if tail.curve is not None:
        x, above = tail.curve()
        label = {"exact": "exact sum", "importance": "weighted toys"}.get(tail.via, "toys")
        layers.append(Layer("line", x[above > 0], np.minimum(above[above > 0], 1), label=label, colour=0))
    elif pivot is not None and tail.via == "exact":
        layers.append(Layer("line", x, np.exp(pivot.log_tail(x)), label="exact", colour=0))
        asymptotic = None if asymptotic == pivot else asymptotic
    if asymptotic is not None:
        layers.append(Layer("dashed", x, np.exp(asymptotic.log_tail(x)), label="asymptotic", colour=1))
    layers.append(Layer("vline", [observed], label="observed", colour=NEUTRAL))
    caption = (
        "How often the null hypothesis gives a statistic at least this large. At the observed one, that is p."
    )
    panel = Panel(layers, name, "tail probability under the null", log_y=True)
    return Figure("distribution", caption, [panel])


def search_figures(curves: Iterable[tuple[str, Floats, Floats]]) -> list[Figure]:
    panels = [
        Panel(
            [Layer("line", x, z, colour=0)],
            label,
            "local significance (sd)",
            log_x=bool(0 < 10 * x[0] < x[-1] and np.median(x) < x[-1] / 4),
        )
        for label, x, z in curves
    ]
    caption = "The root of the likelihood-ratio statistic, had each position been the only one looked at."
    return in_grid("search", caption, panels)


def cls_figure(observed: float, expected: Sequence[float], alpha: float) -> Figure:
    """`expected` is CLs for a background that fluctuates by -2 to 2 sigmas."""
    layers = [
        Layer("points", np.arange(-2, 3), expected, label="expected", colour=0),
        Layer("hline", y=[alpha], label=f"alpha = {alpha:.3g}", colour=1),
        Layer("hline", y=[observed], label="observed", colour=NEUTRAL),
    ]
    caption = "The observed CLs, beside those expected from the background alone."
    return Figure("cls", caption, [Panel(layers, "fluctuation of the background (sd)", "CLs", log_y=True)])
