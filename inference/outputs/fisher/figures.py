"""The forecast likelihood and its ellipses."""

from collections.abc import Sequence

import numpy as np

from inference.arrays import Floats
from inference.model.model import Model
from inference.records import Figure, Layer, Panel, in_grid


def ellipse_figures(names: Sequence[str], centre: Floats, spread: Floats, model: Model) -> list[Figure]:
    """A forecast at one truth. The inner products of the rows of `spread` are the covariances."""
    count, turn = min(len(names), 4), np.linspace(0, 2 * np.pi, 121)
    panels: list[Panel | None] = [None] * count**2
    for i in range(count):
        steps = np.linspace(-3.5, 3.5, 141)
        bell = Layer("line", centre[i] + steps * np.linalg.norm(spread[i]), np.exp(-(steps**2) / 2), colour=0)
        panels[i * count + i] = Panel([bell], model.label(names[i]), "expected likelihood")
        for j in range(i):
            axes, lengths, _ = np.linalg.svd(np.pad(spread[[j, i]], ((0, 0), (0, 1))), full_matrices=False)
            layers = []
            for level in (0.68, 0.95):
                circle = np.sqrt(-2 * np.log1p(-level)) * np.array([np.cos(turn), np.sin(turn)])
                x, y = centre[[j, i], None] + axes * lengths @ circle
                layers.append(Layer("line" if level < 0.9 else "dashed", x, y, colour=0))
            panels[i * count + j] = Panel(layers, model.label(names[j]), model.label(names[i]))
    ellipses = ", with the 68% and 95% (dashed) ellipses" if count > 1 else ""
    return in_grid("forecast", f"The forecast around the truth{ellipses}.", panels, count)
