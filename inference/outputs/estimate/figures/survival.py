"""Censored times: Kaplan-Meier curves, with the model over them."""

import numpy as np

from inference.arrays import Flags, Floats
from inference.distributions.batch import of_rows
from inference.outputs.estimate.figures.curves import MOST_COLOURS
from inference.outputs.estimate.figures.fit import BAND
from inference.outputs.estimate.figures.points import thinned
from inference.outputs.estimate.figures.rows import Rows
from inference.records import NEUTRAL, Figure, Layer, Panel

GRID, MOST_AVERAGED, MOST_STEPS, MOST_MARKS = 80, 500, 1000, 200
NOWHERE = (np.nan, np.nan)
CAPTION = (
    "Kaplan-Meier curves (steps), with a mark at each censored time, and the model's survival averaged over "
    "the same rows (dashed)."
)


def kaplan_meier(times: Floats, is_censored: Flags) -> tuple[Floats, Floats]:
    """The distinct times, and the share that survives each."""
    distinct, places = np.unique(times, return_inverse=True)
    at_risk = np.cumsum(np.bincount(places)[::-1])[::-1]
    return distinct, np.cumprod(1 - np.bincount(places, ~is_censored) / at_risk, dtype=float)


def survival_figure(rows: Rows, by: str | None) -> Figure:
    fit, times, is_censored = rows.fit, np.ravel(rows.line.x), rows.limits[0]
    if by is None:
        by = next(
            (name for name in rows.predictors if len(np.unique(rows.values(name))) <= MOST_COLOURS), None
        )
    groups, layers = list(rows.levels(by).items())[: 2 * MOST_COLOURS], []
    fitted = [rows.under(theta) for theta in (fit.thetas if len(groups) <= 2 else [fit.theta])]
    for colour, (level, group) in enumerate(groups):
        label, grid = rows.level_label(by, level), np.linspace(0, times[group].max(), GRID)
        some = thinned(group, MOST_AVERAGED)
        curves = [
            np.exp(of_rows(each, some, rows.size).log_sf(grid[:, None])).mean(axis=1) for each in fitted
        ]
        if len(curves) > 1:
            low, high = fit.band(curves, "logit")
            layers.append(Layer("band", grid, low=low, high=high, label="" if label else BAND, colour=colour))
        layers.append(Layer("dashed", grid, curves[0], label="" if label else "fit", colour=colour))
        at, share = kaplan_meier(times[group], is_censored[group])
        marks = times[thinned(group[is_censored[group]], MOST_MARKS)]
        shade, kept = colour if label else NEUTRAL, thinned(np.arange(len(at)), MOST_STEPS)
        steps = np.r_[0, np.repeat(at[kept], 2)], np.r_[1, 1, np.repeat(share[kept], 2)[:-1]]
        layers.append(Layer("line", *steps, label=label or "Kaplan-Meier", colour=shade))
        layers.append(Layer("ticks", marks, share[np.searchsorted(at, marks)], colour=shade))
    # Only their keys are drawn.
    layers += [Layer("dashed", NOWHERE, NOWHERE, label="fit", colour=NEUTRAL)] * (by is not None)
    layers += [Layer("ticks", NOWHERE, NOWHERE, label="censored", colour=NEUTRAL)] * bool(is_censored.any())
    panel = Panel(layers, fit.label(rows.line.name), "survival probability", y_range=(0, 1.03))
    caption = CAPTION + " Its band is a pointwise 95% confidence interval." * (len(fitted) > 1)
    return Figure("fit", caption, [panel], overlays=by is None)
