"""A statistic's distribution under the null, and the local significance along a search."""

from typing import TYPE_CHECKING

import numpy as np

from inference.methods.fitting.best import Best
from inference.methods.fitting.surface import same
from inference.methods.frequentist.hypotheses import Pair
from inference.methods.frequentist.laws import Law
from inference.methods.frequentist.tails import Tail
from inference.records import Figure, Layer, Panel

if TYPE_CHECKING:
    from inference.methods.test import Finding


def test_figures(found: "Finding", pair: Pair, law: Law | None, searched: bool) -> list[Figure]:
    exact = pair.pivot if found.tail.via == "exact" and found.tail.curve is None else None
    figures = [distribution_figure(found.statistic, found.tail, law, exact)]
    if searched and found.null is not None:
        figures.append(search_figure(found.null, found.alternative, pair))
    return figures


def distribution_figure(
    observed: float, tail: Tail, asymptotic: Law | None, exact: Law | None = None
) -> Figure:
    x = np.linspace(0, 1.15 * max(observed if np.isfinite(observed) else 0, 8), 81)[1:]
    layers = []
    if tail.curve is not None:
        x, above = tail.curve
        label = {"exact": "exact sum", "importance": "weighted toys"}.get(tail.via, "toys")
        layers.append(Layer("line", x[above > 0], above[above > 0], label=label, colour=0))
    if exact is not None:
        layers.append(Layer("line", x, np.exp(exact.log_tail(x)), label="exact", colour=0))
    if asymptotic is not None:
        layers.append(Layer("dashed", x, np.exp(asymptotic.log_tail(x)), label="asymptotic", colour=1))
    layers.append(Layer("vline", [observed], label="observed", colour=-1))
    caption = "How often the null hypothesis gives a statistic at least this large. The curve meets the observed value at p."
    return Figure(
        "distribution", caption, [Panel(layers, "statistic", "probability of reaching it", log_y=True)]
    )


def search_figure(null: Best, alternative: Best, pair: Pair) -> Figure:
    panels = []
    searched = np.flatnonzero(pair.searched)
    for element in searched[:4]:
        low, high = pair.h1.lower[element], pair.h1.upper[element]
        x = np.union1d(np.linspace(max(low, -1e9), min(high, 1e9), 240), alternative.theta[element])
        x = np.unique(np.round(x)) if pair.h1.layout.integer[element] else x
        held = alternative.theta[searched, None].repeat(len(x), axis=1)
        held[searched == element] = x
        fits = alternative.fitter.fit(
            alternative.batch, null.theta[:, None], alternative.space.holding(searched, held), same(len(x))
        )
        z = np.sqrt(np.maximum(2 * (null.value - fits.value), 0))
        panels.append(
            Panel(
                [Layer("line", x, z, colour=0)],
                pair.h1.label(pair.h1.layout.names[element]),
                "local significance",
            )
        )
    caption = "The root of the likelihood-ratio statistic, had each position been the only one looked at."
    return Figure("search", caption, panels, min(len(panels), 2))
