"""The rows of a line as points with error bars, and their residuals."""

import numpy as np

from inference.arrays import Floats, Indices
from inference.distributions.counts import Poisson
from inference.outputs.estimate.figures.fit import LINKS, poisson_bars, share_bars
from inference.outputs.estimate.figures.rows import Outcome, Rows
from inference.records import NEUTRAL, Layer, Panel, unit_slot

MOST_POINTS, MOST_BARS = 2000, 500
# Rows of fewer trials are pooled, since one of them shows next to nothing.
FEW_TRIALS = 5
ZERO = Layer("hline", y=[0.0], colour=NEUTRAL)


def thinned(chosen: Indices, most: int = MOST_POINTS) -> Indices:
    """A random choice, since every nth row could be in step with the design."""
    return chosen if len(chosen) <= most else np.sort(np.random.default_rng(0).choice(chosen, most, False))


def pools(x: Floats, trials: Floats, bins: int | list[float] | None) -> Indices:
    """Each row's bin: that of its value of x if there are few, or else one of equally many rows."""
    if isinstance(bins, list):
        places = np.where(x == bins[-1], len(bins) - 1, np.searchsorted(bins, x, "right"))
        return np.asarray(np.where((places > 0) & (places < len(bins)), places, -1))
    count = bins or int(np.clip(np.sqrt(trials.sum()) / 2, 4, 20))
    distinct, places = np.unique(x, return_inverse=True)
    if len(distinct) <= count or (
        not bins and np.median(trials) >= FEW_TRIALS and len(distinct) <= MOST_BARS
    ):
        return places
    return np.searchsorted(np.quantile(x, np.arange(1, count) / count), x)


def averaged(places: Indices, trials: Floats, *columns: Floats) -> list[Floats]:
    """The trials in each bin, and each column's mean over them."""
    totals = np.bincount(places + 1, trials)[1:]
    means = (np.bincount(places + 1, trials * column)[1:] / totals for column in columns)
    return [np.asarray(column[totals > 0], float) for column in (totals, *means)]


def data_layers(
    rows: Rows, outcome: Outcome, chosen: Indices, x: Floats, curve: Floats | None, colour: int
) -> tuple[list[Layer], Layer]:
    """The chosen rows at x, and their residuals. Given the `curve` there, they are its partial residuals."""
    y, fitted = outcome.y[chosen], rows.fitted(outcome)[chosen]
    is_raw = curve is None or np.allclose(curve, fitted, atol=1e-6 * np.ptp(fitted))
    label = "" if colour != NEUTRAL else "data" if is_raw else "partial residuals"
    if outcome.trials is not None:
        trials, on = outcome.trials[chosen], fitted if curve is None else curve
        places = pools(x, trials, rows.fit.plot.bins)
        trials, x, y, fitted, on, variance = averaged(places, trials, x, y, fitted, on, fitted * (1 - fitted))
        pulls = Layer("points", x, (y - fitted) / np.sqrt(variance / trials), colour=colour)
        forward, back = LINKS["logit"]
        shift = np.nan_to_num(forward(on) - forward(fitted), posinf=0, neginf=0)
        y, low, high = (back(forward(np.clip(v, 0, 1)) + shift) for v in (y, *share_bars(y, trials)))
        return [Layer("points", x, y, low, high, label=label, colour=colour)], pulls
    spread = None if rows.spread is None else rows.spread[chosen]
    residuals = (y - fitted) / spread if spread is not None and has_pulls(rows) else y - fitted
    ends = [y]
    if len(y) <= MOST_BARS and isinstance(rows.distribution, Poisson):
        ends += poisson_bars(y)
    elif len(y) <= MOST_BARS and spread is not None and rows.has_errors:
        ends += [y - spread, y + spread]
    if curve is not None:
        ends = [end * curve / fitted if outcome.link == "log" else end + curve - fitted for end in ends]
    above, below = (flags[chosen] for flags in rows.limits)
    exact = ~(above | below)
    y, low, high = [*(end[exact] for end in ends), np.empty(0), np.empty(0)][:3]
    layers = [Layer("points", x[exact], y, low, high, label=label, colour=colour)]
    for text, flags, shade in (("lower limits", above, 1), ("upper limits", below, 4)):
        if flags.any():
            layers.append(Layer("points", x[flags], ends[0][flags], label=text, colour=shade))
    return layers, Layer("points", x[exact], residuals[exact], colour=colour)


def has_pulls(rows: Rows) -> bool:
    """Whether residuals are shown in standard deviations, since those are given or differ between rows."""
    is_share = rows.outcomes[0].trials is not None
    return is_share or (rows.spread is not None and (rows.has_errors or bool(np.ptp(rows.spread) > 0)))


def residual_strip(rows: Rows, residuals: list[Layer]) -> Panel:
    is_pull = has_pulls(rows)
    reach = np.nanmax(np.abs(np.concatenate([[0.0], *(layer.y for layer in residuals)])))
    reach = 1.15 * max(reach, 2.5 * is_pull)
    ends = (-reach, reach) if 0 < reach < np.inf else ()
    return Panel([ZERO, *residuals], y_label=residual_label(rows), y_range=ends)


def residual_label(rows: Rows) -> str:
    return "pull" if has_pulls(rows) else f"residual{unit_slot(rows.label, bracketed=True)}"


def strip_caption(rows: Rows) -> str:
    return " Below: the data less the fit" + (", in standard deviations." if has_pulls(rows) else ".")


def bar_caption(rows: Rows) -> str:
    if rows.outcomes[0].trials is not None:
        return " Rows are pooled into bins, whose bars are 68% Wilson intervals."
    if rows.size > MOST_BARS:
        return ""
    if isinstance(rows.distribution, Poisson):
        return " Bars are 68% Poisson intervals."
    return " Bars are one standard deviation." * rows.has_errors
