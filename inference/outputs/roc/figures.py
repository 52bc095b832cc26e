"""ROC curves."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from inference.frequentist.studies.roc import Curve
from inference.outputs.truth_panels import MOST_CURVES, truth_name
from inference.records import NEUTRAL, Figure, Layer, Panel


def roc_figures(curves: Sequence[Curve]) -> list[Figure]:
    panels = []
    for title, group in groupby(curves, lambda curve: truth_name(curve.auc.truth)):
        layers = []
        for colour, curve in enumerate(group):
            seen = curve.sizes >= min(10 / curve.toys, 0.1)
            sizes, powers = curve.sizes[seen], curve.powers[seen]
            layers.append(Layer("line", sizes, powers, label=curve.auc.of, colour=colour))
        chance = np.geomspace(min(layer.x[-1] for layer in layers), 1, 40)
        layers.append(Layer("dashed", chance, chance, label="chance", colour=NEUTRAL))
        panels.append(Panel(layers, "false-alarm rate", "power", title and f"at {title}", log_x=True))
    caption = "The power of each test against its false-alarm rate. Higher is better."
    return [Figure("roc", caption, panels[:MOST_CURVES], min(len(panels), 2))]
