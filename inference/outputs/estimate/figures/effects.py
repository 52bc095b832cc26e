"""A mean that reads several columns: the effect of each, and the checks of its residuals."""

from dataclasses import replace

import numpy as np
from scipy.special import betaincinv, ndtri

from inference.outputs.estimate.figures.curves import (
    HELD,
    MOST_COLOURS,
    caption_of,
    on_common_axes,
    panel_of,
    series_of,
)
from inference.outputs.estimate.figures.points import MOST_POINTS, ZERO, data_layers, residual_label, thinned
from inference.outputs.estimate.figures.rows import Rows
from inference.records import NEUTRAL, Figure, Layer, Panel

MOST_EFFECTS, MOST_STEPS = 12, 8


def effect_figures(rows: Rows, by: str | None) -> list[Figure]:
    """Nothing if the mean has no value in a new row."""
    every = [name for name in rows.predictors if name != by]
    every = [name for name in every if not rows.is_random(name)] or every
    groups, panels = dict(list(rows.levels(by).items())[: 2 * MOST_COLOURS]), []
    for name in every[:MOST_EFFECTS]:
        if (found := series_of(rows, name, groups, by, band=not rows.is_random(name))) is None:
            return []
        shown = rows
        if len(np.unique(found[0].heights[0])) <= len(np.unique(rows.values(name))) <= MOST_STEPS:
            # The mean only steps between a few values, so a curve through them would mislead.
            found = (
                series_of(
                    shown := replace(rows, stepped=(name,)), name, groups, by, band=not rows.is_random(name)
                )
                or found
            )
        panels.append(panel_of(shown, name, found, by, has_strip=False))
    if not panels:
        return []
    caption = f"The effect of each predictor. {caption_of(rows, found or [])}{HELD}"
    caption += f" These are the first {MOST_EFFECTS} of {len(every):,}." * (len(every) > MOST_EFFECTS)
    columns = min(len(panels), 2 if len(panels) == 4 or len(found or []) > 1 else 3)
    return [Figure("fit", caption, on_common_axes(panels, "y"), columns, overlays=False)]


def residual_figure(rows: Rows) -> Figure:
    """Against the fit, and as a quantile plot, which yes-or-no rows could not fail."""
    layers, outcomes = [ZERO], rows.outcomes
    is_share = outcomes[0].trials is not None
    chosen = np.arange(rows.size) if is_share else thinned(np.arange(rows.size))
    for number, outcome in enumerate(outcomes):
        colour = number if outcome.category else NEUTRAL
        left = data_layers(rows, outcome, chosen, rows.fitted(outcome)[chosen], None, colour)[1]
        layers.append(replace(left, label=outcome.category))
    if is_share:
        layers.insert(0, Layer("hline", y=[-2.0, 2.0], colour=0))
    panels = [Panel(layers, f"fitted {rows.label}", residual_label(rows))]
    caption = "The residuals against the fit" + (
        ", pooled into bins, in standard deviations. 95% should lie within the outer lines."
        if is_share
        else "."
    )
    is_binary = outcomes[0].trials is not None and outcomes[0].trials.max() == 1
    if not (is_binary or rows.line.distribution.event_ndim):
        panels.append(quantile_panel(rows))
        caption += " With them, their normal quantile plot (Dunn and Smyth 1996), with a pointwise 95% band."
    return Figure("residuals", caption, panels, len(panels), overlays=False)


def quantile_panel(rows: Rows) -> Panel:
    """A count, or a limit, takes a random place within the probability that it holds."""
    distribution, y, (above, below) = rows.distribution, rows.line.x, rows.limits
    before, after = (np.ravel(distribution.log_tails(at)) for at in (distribution.before(y), y))
    (lower, upper), (last_lower, last_upper) = (np.exp(tails).reshape(2, -1) for tails in (before, after))
    lower, upper = np.where(below, 0, lower), np.where(below, 1, upper)
    last_lower, last_upper = np.where(above, 1, last_lower), np.where(above, 0, last_upper)
    share = np.random.default_rng(0).random(rows.size)
    lower, upper = lower + share * (last_lower - lower), upper + share * (last_upper - upper)
    z = np.sort(np.where(lower < upper, ndtri(lower), -ndtri(upper)))
    count = len(z)
    # Even in z, so that the tails keep every row.
    ranks = np.arange(1, count + 1)
    expected = ndtri((ranks - 0.375) / (count + 0.25))
    kept = np.unique(np.round(expected * MOST_POINTS / 8), return_index=True)[1]
    ranks, expected = ranks[kept], expected[kept]
    low, high = (ndtri(betaincinv(ranks, count + 1 - ranks, p)) for p in (0.025, 0.975))
    layers = [
        Layer("band", expected, low=low, high=high, colour=0),
        Layer("line", expected[[0, -1]], expected[[0, -1]], colour=0),
        Layer("points", expected, z[kept], colour=NEUTRAL),
    ]
    return Panel(layers, "normal quantile", "quantile residual")
