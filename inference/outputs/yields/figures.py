from collections.abc import Mapping

import numpy as np

from inference.records import NEUTRAL, Figure, Layer, Panel, in_grid

MOST_CHANNELS = 12
CAPTION = "The yield in each bin, with its error, before and after the fit."


def yield_figures(table: Mapping[str, np.ndarray]) -> list[Figure]:
    """A channel's total is its last sample."""
    channels = list(dict.fromkeys(table["channel"].tolist()))
    panels = []
    for channel in channels[:MOST_CHANNELS]:
        own = table["channel"] == channel
        total = {
            key: column[own & (table["sample"] == table["sample"][own][-1])] for key, column in table.items()
        }
        x, counts, layers = np.add.outer(total["bin"], [-0.5, 0.5]).ravel(), total["observed"], []
        for colour, (fit, label) in enumerate(
            {"prefit": "before the fit", "postfit": "after the fit"}.items()
        ):
            value, error = np.repeat(total[fit], 2), np.repeat(total[f"{fit}_error"], 2)
            layers.append(Layer("band", x, low=value - error, high=value + error, colour=1 - colour))
            layers.append(Layer("line" if colour else "dashed", x, value, label=label, colour=1 - colour))
        bars = counts - np.sqrt(counts), counts + np.sqrt(counts)
        layers.append(Layer("points", total["bin"], counts, *bars, label="observed", colour=NEUTRAL))
        panels.append(Panel(layers, "bin", "yield", channel))
    rest = f" The first {MOST_CHANNELS} channels are shown." * (len(channels) > MOST_CHANNELS)
    return in_grid("yields", CAPTION + rest, panels)
