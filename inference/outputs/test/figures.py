"""A statistic's distribution under the null, and the local significance along a search."""

import numpy as np

from inference.frequentist.procedures.observed import ObservedTest
from inference.frequentist.sampling.base import PValue
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.frequentist.theory.laws import Law
from inference.methods.fitting.best import Best
from inference.methods.fitting.surface import same
from inference.records import Figure, Layer, Panel


def test_figures(found: ObservedTest, pair: HypothesisPair, law: Law | None, searched: bool) -> list[Figure]:
    figures = [distribution_figure(found.statistic, found.p, law, pair.pivot)] if found.null else []
    if searched and found.null is not None:
        figures.append(search_figure(found.null, found.alternative, pair))
    return figures


def distribution_figure(observed: float, tail: PValue, asymptotic: Law | None, pivot: Law | None) -> Figure:
    x = np.linspace(0, 1.15 * max(observed if np.isfinite(observed) else 0, 8), 81)[1:]
    layers = []
    if tail.curve is not None:
        x, above = tail.curve()
        label = {"exact": "exact sum", "importance": "weighted toys"}.get(tail.via, "toys")
        layers.append(Layer("line", x[above > 0], above[above > 0], label=label, colour=0))
    elif pivot is not None and tail.via == "exact":
        layers.append(Layer("line", x, np.exp(pivot.log_tail(x)), label="exact", colour=0))
        asymptotic = None if asymptotic == pivot else asymptotic
    if asymptotic is not None:
        layers.append(Layer("dashed", x, np.exp(asymptotic.log_tail(x)), label="asymptotic", colour=1))
    layers.append(Layer("vline", [observed], label="observed", colour=-1))
    caption = (
        "How often the null hypothesis gives a statistic at least this large. At the observed one, that is p."
    )
    return Figure(
        "distribution", caption, [Panel(layers, "statistic", "probability of reaching it", log_y=True)]
    )


def search_figure(null: Best, alternative: Best, pair: HypothesisPair) -> Figure:
    panels = []
    searched = np.flatnonzero(pair.searched)
    for element in searched[:4]:
        low, high = pair.h1.lower[element], pair.h1.upper[element]
        best = alternative.theta[element]
        # Only an integer can have an open range.
        low, high = (end if np.isfinite(end) else best + 120 * np.sign(end) for end in (low, high))
        x = np.union1d(np.linspace(low, high, 240), best)
        x = np.unique(np.round(x)) if pair.h1.layout.integer[element] else x
        held = alternative.theta[searched, None].repeat(len(x), axis=1)
        held[searched == element] = x
        fits = alternative.fitter.fit(
            alternative.batch, null.theta[:, None], alternative.space.holding(searched, held), same(len(x))
        )
        z = np.sqrt(np.maximum(2 * (null.value - fits.value), 0))
        label = pair.h1.label(pair.h1.layout.names[element])
        panels.append(Panel([Layer("line", x, z, colour=0)], label, "local significance"))
    caption = "The root of the likelihood-ratio statistic, had each position been the only one looked at."
    return Figure("search", caption, panels, min(len(panels), 2))
