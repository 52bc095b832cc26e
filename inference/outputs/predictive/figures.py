"""The replicated data and statistics, beside the observed ones."""

import numpy as np

from inference.arrays import Floats
from inference.model.model import Model
from inference.outputs.estimate.figures.choice import Pictures
from inference.outputs.estimate.figures.counts import axis_of
from inference.outputs.estimate.figures.fit import Fit
from inference.records import NEUTRAL, Figure, Layer, Panel, in_grid

# With fewer rows, a band would suggest that neighbours are alike.
FEWEST_FOR_BAND = 20


def statistic_panel(name: str, replicated: Floats, observed: Floats) -> Panel:
    varies = np.ptp(observed) > 0
    values = (replicated - observed if varies else replicated)[np.isfinite(replicated)]
    low, high = np.quantile(values, [0.002, 0.998]) if len(values) else (0, 1)
    whole = high - low < 60 and not np.any(values % 1)
    counts, edges = np.histogram(values, np.arange(low // 1 - 0.5, high + 1) if whole else 40, (low, high))
    layers = [
        Layer("steps", edges, counts / max(len(values), 1), label="replicated"),
        Layer("vline", [0.0 if varies else observed[0]], label="observed"),
    ]
    return Panel(layers, f"{name}, replicated less observed" if varies else name, "share of replicates")


def data_figures(model: Model, replicates: dict[str, Floats]) -> list[Figure]:
    panels, lines = [], Pictures(Fit.of_data(model)).lines
    for rows in [rows for picture in lines if picture != "constraint" for rows in lines[picture]][:6]:
        name = rows.line.name
        observed, replicated = model.data[name].ravel(), replicates[name].reshape(len(replicates[name]), -1)
        words, x, names = axis_of(rows)
        if replicated.shape[1] != len(observed) or len(observed) > 200 or name in model.compiler.ragged:
            x, words, names = np.linspace(0.01, 0.99, 50), "quantile", ()
            # A data set with no events has no quantiles.
            observed = observed[~np.isnan(observed)]
            replicated = replicated[~np.isnan(replicated).all(axis=1)][:200]
            if not (len(replicated) and len(observed)):
                continue
            observed, replicated = np.quantile(observed, x), np.nanquantile(replicated, x, axis=1).T
        order = np.argsort(x, kind="stable")
        x, observed, replicated = x[order], observed[order], replicated[:, order]
        low, middle, high = np.nanquantile(replicated, [0.05, 0.5, 0.95], axis=0)
        if len(x) > FEWEST_FOR_BAND and not names:
            band = Layer("band", x, low=low, high=high, label="replicated, 90%")
        else:
            band = Layer("points", x + 0.02 * np.ptp(x), middle, low, high, label="replicated, 90%")
        panels.append(
            Panel(
                [band, Layer("points", x, observed, label="observed", colour=NEUTRAL)],
                words,
                rows.fit.label(name),
                x_names=names,
            )
        )
    caption = "The observed data, and the range of the replicated ones."
    return in_grid("replicates", caption, panels, 3)
