"""The figures of one output under several hypotheses, as one set."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from inference.records import GUIDES, NEUTRAL, Figure, Panel


def overlaid(figures: Mapping[str, Sequence[Figure]]) -> list[Figure]:
    """Panels with the same axes become one, in which each hypothesis has a colour of its own."""
    found: dict[str, Figure] = {}
    for colour, (name, drawn) in enumerate(figures.items()):
        for figure in drawn:
            if not figure.overlays:
                own = f"{figure.name}-{name}"
                found[own] = replace(figure, name=own, caption=f"Under {name}. {figure.caption}")
                continue
            earlier = found.get(figure.name)
            panels = list(earlier.panels) if earlier else []
            for panel in figure.panels if not earlier else filter(None, figure.panels):
                same = [i for i, other in enumerate(panels) if earlier and axes_of(other) == axes_of(panel)]
                if same:
                    panels[same[0]] = joined(panels[same[0]], panel, colour, name)
                else:
                    panels.append(joined(None, panel, colour, name))
            sources = {**(earlier.sources if earlier else {}), **figure.sources}
            found[figure.name] = replace(earlier or figure, panels=panels, sources=sources)
    return list(found.values())


def axes_of(panel: Panel | None) -> tuple[str, ...] | None:
    return (panel.x_label, panel.y_label, panel.title) if panel else None


def joined(earlier: Panel | None, panel: Panel | None, colour: int, name: str) -> Panel | None:
    """The data are drawn once. Residuals belong to their hypothesis."""
    if panel is None:
        return earlier
    shared = earlier.layers if earlier else [layer for layer in panel.layers if layer.colour == NEUTRAL]
    coloured = [layer for layer in panel.layers if layer.colour != NEUTRAL]
    key = next((layer for layer in coloured if layer.mark != "band"), None)
    own = [replace(layer, colour=colour, label=name * (layer is key)) for layer in coloured]
    below = panel.below
    if below:
        kept = (
            earlier.below.layers
            if earlier and earlier.below
            else [v for v in below.layers if v.mark in GUIDES]
        )
        residuals = [replace(layer, colour=colour) for layer in below.layers if layer.mark not in GUIDES]
        below = replace(below, layers=[*kept, *residuals], y_range=())
    return replace(panel, layers=[*shared, *own], below=below)
