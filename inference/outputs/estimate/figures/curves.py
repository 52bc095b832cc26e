"""The mean against one column, with the others held: a curve, its groups, or the effect of one predictor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Floats, Indices
from inference.outputs.estimate.figures.fit import BAND, spans_decades
from inference.outputs.estimate.figures.periods import Cycle, cycles_of
from inference.outputs.estimate.figures.points import (
    MOST_POINTS,
    bar_caption,
    data_layers,
    residual_strip,
    strip_caption,
    thinned,
)
from inference.outputs.estimate.figures.rows import Outcome, Rows
from inference.records import NEUTRAL, Figure, Layer, Panel, unit_slot

MOST_COLOURS, MOST_PANELS = 4, 24
GRID, POINTS_IN_A_CYCLE, LONGEST_GRID = 200, 16, 4000
# With this many rows to each x, series are set apart by this share of the axis.
STACKED, DODGE = 3, 0.02
# The series of one label share this much of the step between labels. Each has its mean drawn across most
# of its own width, and its points scattered left of the centre.
LABEL_WIDTH, HALF_BAR, SCATTER = 0.7, 0.45, (-0.35, 0.05)
# Rows that are pooled into bins may be this many.
MOST_POOLED = 50_000
HELD = (
    " The other predictors are held at their medians or commonest labels, and the points are partial"
    " residuals: the data, moved as the model would move them."
)


@dataclass(frozen=True)
class Series:
    """The fit for some of the rows."""

    label: str
    outcome: Outcome
    chosen: Indices
    x: Floats
    grid: Floats
    # On the grid, at each of the fit's thetas.
    heights: Floats
    # At the rows' own x, unless it is what was fitted there.
    curve: Floats | None


def grid_over(x: Floats, count: int) -> Floats:
    """Fine on a logarithmic axis too."""
    grid = np.linspace(x.min(), x.max(), count)
    return np.union1d(grid, np.geomspace(x.min(), x.max(), count)) if 0 < 10 * x.min() < x.max() else grid


def series_of(
    rows: Rows,
    x: str,
    groups: dict[str, Indices],
    by: str | None,
    cycle: Cycle | None = None,
    band: bool = True,
) -> list[Series] | None:
    """For each group and outcome. On a factor, x is the position of each label."""
    others = [name for name in rows.columns_of(rows.node) if name != x]
    others += [name for name in rows.predictors if name not in (*others, x)]
    own = [name for name in others if by and rows.is_constant_within(name, list(groups.values()))]
    held = {name: rows.reference_row(name) for name in others if name not in own and not rows.is_random(name)}
    is_raw = set(rows.predictors) <= {x, *own} and cycle is None
    most = MOST_POINTS if rows.outcomes[0].trials is None else MOST_POOLED
    chosen = [thinned(group, max(most // len(groups), 100)) for group in groups.values()]
    values = places = rows.values(x)
    if rows.is_factor(x):
        levels, places = list(rows.levels(x).values()), np.empty(rows.size)
        for place, level in enumerate(levels):
            places[level] = place
        grids, shown = (
            [values[[level[0] for level in levels]]] * len(groups),
            np.arange(len(levels), dtype=float),
        )
    elif cycle:
        places, shown = cycle.phase(values), np.linspace(0, 1, GRID)
        values, grids = cycle.at(places), [cycle.at(shown)] * len(groups)
    else:
        turns = max((np.ptp(values) / each.period for each in cycles_of(rows, x)), default=0)
        count = int(
            np.clip(POINTS_IN_A_CYCLE * turns, GRID // (1 + (len(groups) > MOST_COLOURS)), LONGEST_GRID)
        )
        grids, shown = [grid_over(values[group], count) for group in groups.values()], None
        if rows.is_solved:
            # The solution may jump at a row's time.
            grids = [np.union1d(grid, values[some]) for grid, some in zip(grids, chosen, strict=True)]

    def means(at: Sequence[Floats], thetas: Sequence[Floats]) -> list[list[Floats]] | None:
        """By outcome and group."""
        sizes = list(map(len, at))
        firsts = np.repeat([group[0] for group in groups.values()], sizes)
        copied = dict.fromkeys(own, firsts) | {name: np.full(len(firsts), row) for name, row in held.items()}
        if (found := rows.at(copied, x, np.concatenate(at), thetas)) is None:
            return None
        heights = (np.array([np.broadcast_to(o.mean(d), len(firsts)) for d in found]) for o in rows.outcomes)
        return [np.split(each, np.cumsum(sizes)[:-1], axis=1) for each in heights]

    heights = means(grids, rows.fit.thetas if band else [rows.fit.theta])
    curves = None if is_raw else means([values[some] for some in chosen], [rows.fit.theta])
    if heights is None or not (is_raw or curves):
        return None
    found = [
        Series(
            label,
            outcome,
            chosen[g],
            places[chosen[g]],
            grids[g] if shown is None else shown,
            heights[k][g],
            curves[k][g][0] if curves else None,
        )
        for g, label in enumerate(groups)
        for k, outcome in enumerate(rows.outcomes)
    ]
    return found if not rows.is_solved or all(meets_rows(rows, each) for each in found) else None


def meets_rows(rows: Rows, series: Series) -> bool:
    """No one solution serves a mean that also reads a column which changes from row to row."""
    fitted = rows.fitted(series.outcome)[series.chosen]
    on_curve = np.interp(series.x, series.grid, series.heights[0])
    return bool(np.allclose(on_curve, fitted, atol=1e-5 * np.abs(fitted).max()))


def dodge(found: Sequence[Series]) -> float:
    """The gap between the points of series that would hide each other, having many rows at the same few x."""
    x = np.unique(np.concatenate([each.x for each in found]))
    is_stacked = len(found) > 1 and len(x) > 1 and all(len(each.x) >= STACKED * len(x) for each in found)
    is_even = found[0].outcome.trials is None and not spans_decades(x)
    return float(min(DODGE * np.ptp(x), np.diff(x).min() / 2 / len(found))) if is_stacked and is_even else 0.0


def panel_of(rows: Rows, x: str, found: Sequence[Series], by: str | None, has_strip: bool) -> Panel:
    """The data, fitted mean and band of each series against x; `has_strip` adds residuals below."""
    fits, points, residuals, is_factor = [], [], [], rows.is_factor(x)
    for number, each in enumerate(found):
        names = [rows.level_label(by, each.label), each.outcome.category]
        label = ", ".join(filter(None, names)) if len(found) > 1 else ""
        colour = number if label else NEUTRAL
        layers, left = data_layers(rows, each.outcome, each.chosen, each.x, each.curve, colour)
        low, high = rows.fit.band(each.heights, each.outcome.link)
        if is_factor:
            width = LABEL_WIDTH / len(found)
            shift = width * (number + 0.5) - LABEL_WIDTH / 2
            jitter = np.random.default_rng(0).uniform(*SCATTER, len(each.x)) * width
            for layer in layers:
                aside = -0.2 * width if each.outcome.trials is not None else jitter[: len(layer.x)]
                points.append(replace(layer, x=np.asarray(layer.x) + shift + aside))
            at = np.add.outer(each.grid + shift, width * np.array([-HALF_BAR, HALF_BAR, np.nan])).ravel()
            mean, low, high = (np.repeat(values, 3) for values in (each.heights[0], low, high))
        else:
            aside = dodge(found) * (number - (len(found) - 1) / 2)
            *layers, left = (replace(layer, x=np.asarray(layer.x) + aside) for layer in (*layers, left))
            points, at, mean = [*points, *layers], each.grid, each.heights[0]
        if np.any(high > low):
            fits.append(Layer("band", at, low=low, high=high, label="" if label else BAND, colour=number))
        fits.append(Layer("line", at, mean, label=label or "fit", colour=number))
        residuals.append(left)
    y = np.concatenate([layer.y for layer in points])
    panel = Panel([*fits, *points], rows.fit.label(x), rows.label, log_y=spans_decades(y))
    if is_factor:
        return replace(panel, x_names=list(rows.levels(x)))
    log_x = spans_decades(np.concatenate([each.x for each in found]))
    return replace(panel, log_x=log_x, below=residual_strip(rows, residuals) if has_strip else None)


def caption_of(rows: Rows, found: Sequence[Series]) -> str:
    text = "The data and the fitted mean"
    text += ", with its pointwise 95% confidence band." if len(found[0].heights) > 1 else "."
    text += bar_caption(rows)
    if (count := sum(len(each.chosen) for each in found) // len(rows.outcomes)) < rows.size:
        text += f" {count:,} of the {rows.size:,} rows are shown."
    return text


def curve_figures(rows: Rows, x: str, by: str | None) -> list[Figure]:
    """Nothing if the mean has no value between the rows."""
    groups = rows.levels(by)
    if len(groups) > MOST_COLOURS and not rows.is_factor(x):
        return group_figures(rows, x, by, groups)
    if (found := series_of(rows, x, dict(list(groups.items())[:MOST_PANELS]), by)) is None:
        return []
    panel = panel_of(rows, x, found, by, has_strip=True)
    strip = strip_caption(rows) if panel.below else ""
    caption = caption_of(rows, found) + (HELD if found[0].curve is not None else "") + strip
    caption += " The groups' points are set slightly apart." * bool(panel.below and dodge(found))
    whole = Figure("fit", caption, [panel], overlays=len(found) == 1 and found[0].curve is None)
    cycle = Cycle.to_fold(rows, x)
    if cycle is None or (folded := series_of(rows, x, groups, by, cycle)) is None:
        return [whole]
    label = f"phase, for a period of {cycle.period:.6g}{unit_slot(rows.fit.label(x))}"
    panel = replace(panel_of(rows, x, folded, by, has_strip=True), x_label=label, log_x=False)
    text = " The data are folded on the fitted period, and each row keeps its residual."
    return [
        Figure("fit", caption_of(rows, folded) + text + strip, [panel], overlays=False),
        replace(whole, name="unfolded"),
    ]


def group_figures(rows: Rows, x: str, by: str | None, groups: dict[str, Indices]) -> list[Figure]:
    """A panel for each of the first groups, on common axes."""
    first = dict(list(groups.items())[:MOST_PANELS])
    is_random = bool(by and rows.is_random(by))
    found = series_of(rows, x, first, by, band=not (rows.fit.model.has_latent or rows.is_solved))
    if found is None:
        return []
    typical = series_of(rows, x, rows.levels(None), None, band=False) if is_random else None
    common = [Layer("dashed", s.grid, s.heights[0], label="a typical group", colour=1) for s in typical or ()]
    panels = []
    for label in first:
        panel = panel_of(rows, x, [each for each in found if each.label == label], None, has_strip=False)
        panels.append(replace(panel, layers=[*common, *panel.layers], title=rows.level_label(by, label)))
    caption = caption_of(rows, found).replace(".", ", for each group.", 1)
    caption += " A group's curve has its effects at their conditional modes." * is_random
    caption += f" These are the first {len(first)} of {len(groups):,} groups." * (len(first) < len(groups))
    caption += HELD if found[0].curve is not None else ""
    columns = 3 if len(panels) <= 9 else 4 if len(panels) <= 16 else 6
    figure = Figure("fit", caption, on_common_axes(panels, "xy"), columns, shares_axes=True, overlays=False)
    return [figure]


def on_common_axes(panels: Sequence[Panel], axes: str) -> list[Panel]:
    changes: dict[str, object] = {}
    layers = [layer for panel in panels for layer in panel.layers]
    for axis in axes:
        keys = "x" if axis == "x" else ("y", "low", "high")
        values = np.concatenate([getattr(layer, key) for layer in layers for key in keys])
        is_log = spans_decades(
            np.concatenate([getattr(each, axis) for each in layers if each.mark == "points"])
        )
        values = np.log(values[values > 0]) if is_log else values[np.isfinite(values)]
        ends = np.array([values.min(), values.max()]) + 0.05 * (np.ptp(values) or 1) * np.array([-1, 1])
        changes |= {f"log_{axis}": is_log, f"{axis}_range": (np.exp(ends) if is_log else ends).tolist()}
    return [replace(panel, **changes) for panel in panels]  # type: ignore[arg-type]


def rowwise_figure(rows: Rows, x: str | None, by: str | None) -> Figure:
    """Each row's own fitted mean, against a column that need not settle it."""
    label, values, names = rows.along(x) if x else rows.axis()
    groups, layers, residuals = list(rows.levels(by).items())[:MOST_PANELS], [], list[Layer]()
    every = [(name, group, outcome) for name, group in groups for outcome in rows.outcomes]
    for number, (name, group, outcome) in enumerate(every):
        chosen = thinned(group)
        chosen = chosen[np.argsort(values[chosen], kind="stable")]
        text = ", ".join(filter(None, (rows.level_label(by, name), outcome.category)))
        points, left = data_layers(rows, outcome, chosen, values[chosen], None, number if text else NEUTRAL)
        is_path = len(chosen) > 1 and np.all(np.diff(values[chosen]) > 0) and not names
        fitted = rows.fitted(outcome)[chosen]
        layers += [
            Layer("line" if is_path else "points", values[chosen], fitted, label=text or "fit", colour=number)
        ]
        layers, residuals = [*layers, *points], [*residuals, left]
    strip = residual_strip(rows, residuals)
    log_x, log_y = spans_decades(values), spans_decades(rows.outcomes[0].y)
    panel = Panel(layers, label, rows.label, log_x=log_x, log_y=log_y, x_names=names, below=strip)
    caption = f"The data, and the fitted mean of each.{bar_caption(rows)}{strip_caption(rows)}"
    caption += f" Up to {MOST_POINTS:,} rows of a series are shown." * (rows.size > MOST_POINTS)
    return Figure("fit", caption, [panel], overlays=len(every) == 1)
