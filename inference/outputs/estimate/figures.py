"""The data, the fit and its band."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Floats, Indices
from inference.distributions.base import Distribution
from inference.distributions.censored import Censored, Flagged
from inference.distributions.counts import Poisson
from inference.distributions.mixture import Extended
from inference.errors import FormulaError
from inference.formula.scope import Scope
from inference.model.formulas import SOLUTION
from inference.model.likelihood import Line
from inference.model.model import Model
from inference.model.ode.curves import AtTimes
from inference.model.work import solver_of
from inference.records import NEUTRAL, Figure, Layer, Panel, in_grid, label_slot

MOST_LINES, MOST_CURVES = 6, 12
MOST_POINTS = 2000
HISTOGRAM_FROM = 20
# The step of the finite differences that give the band, in standard errors.
STEP = 0.01
# The most parameters times rows for which a band is drawn.
BAND_WORK = 1e6


@dataclass(frozen=True)
class FitBand:
    model: Model
    theta: Floats
    # Pairs of thetas, a small step either way along each independent direction of the fit's covariance.
    nearby: Sequence[Floats]

    def distributions(self, name: str, changes: dict[str, Floats] | None = None) -> list[Distribution]:
        """A line's distribution at the fit, then at each nearby theta, with some constants replaced."""
        model, known = self.model, self.model.compiler.known
        if changes is None:
            line = replace(model.formulas, program=model.formulas.program.only(name))
            return [line.evaluate(np, theta, model.data)[name] for theta in (self.theta, *self.nearby)]
        scopes: list[Scope] = [
            known.where({**{b.name: b.of(theta) for b in model.layout.blocks}, **changes})
            for theta in (self.theta, *self.nearby)
        ]
        return [scope.evaluate(model.lines[name]) for scope in scopes]


def fit_figures(model: Model, theta: Floats, factor: Floats) -> list[Figure]:
    """`theta` includes any latent values, and `factor @ factor.T` is the covariance of the fit."""
    has_band = not model.has_latent and factor.shape[1] * (model.rows + 1000) < BAND_WORK
    nearby = [theta + side * STEP * move for move in factor.T for side in (-1, 1)] if has_band else []
    lines = [line for line in model.evaluated(theta) if line.name in model.data]
    panels = [panel_of(FitBand(model, theta, nearby), line) for line in lines[:MOST_LINES]]
    return in_grid("fit", "The data, and the model at its best fit.", panels)


def axis_label(model: Model, name: str) -> str:
    data = model.compiler.study.data
    text = next((alias for alias, full in data.aliases.items() if full == name and "." not in alias), name)
    return label_slot(text)


def centre(distribution: Distribution) -> Floats:
    mean = distribution.mean()
    return np.asarray(distribution.typical()[0] if mean is None else mean)


def standard_errors(heights: Sequence[Floats]) -> Floats:
    """The standard error of `heights[0]`, by central differences over the pairs of curves that follow it."""
    pairs = np.reshape(heights[1:], (-1, 2, *np.shape(heights[0])))
    return np.asarray(np.linalg.norm(pairs[:, 1] - pairs[:, 0], axis=0) / (2 * STEP))


def curves(x: Floats, heights: Sequence[Floats]) -> list[Layer]:
    fit, error = heights[0], standard_errors(heights)
    # A curve that is positive throughout, like a rate, keeps a positive band.
    if np.all(fit > 0) and np.any(error > fit / 5):
        low, high = fit * np.exp(-error / fit), fit * np.exp(np.minimum(error / fit, 2))
    else:
        low, high = fit - error, fit + error
    band = [Layer("band", x, low=low, high=high, label="one standard error", colour=0)] if error.any() else []
    return [*band, Layer("line", x, fit, label="fit", colour=0)]


def panel_of(shown: FitBand, line: Line) -> Panel:
    distribution, size = line.distribution, np.size(line.x)
    alike = not (distribution.shape or distribution.event_ndim or isinstance(distribution, Censored))
    if alike and (size >= HISTOGRAM_FROM or isinstance(distribution, Extended)):
        return histogram_panel(shown, line)
    if size == 1 and not distribution.event_ndim:
        return single_panel(shown, line)
    return solution_panel(shown, line) or row_panel(shown, line)


def histogram_panel(shown: FitBand, line: Line) -> Panel:
    values = np.ravel(line.x)[~np.isnan(np.ravel(line.x))]
    spanned = values
    if not values.size and isinstance(line.distribution, Extended):
        spanned = np.ravel([part.quantile(np.array([0.001, 0.999])) for part in line.distribution.parts])
    low, high = np.quantile(spanned, [0.0005, 0.9995] if values.size > 5000 else [0, 1])
    bins = int(np.clip(np.sqrt(values.size), 8, 80))
    edges = np.linspace(low, high, bins + 1) if high > low else low + np.array([-0.5, 0.5])
    if line.distribution.discrete:
        edges = np.arange(low - 0.5, high + (step := np.ceil((high - low + 1) / 80)), step)
    counts = np.histogram(values, edges)[0]
    width = edges[1] - edges[0]
    centres = edges[:-1] + width / 2
    x = centres if line.distribution.discrete else np.linspace(edges[0], edges[-1], 300)

    def expected(distribution: Distribution) -> Floats:
        total = distribution.mean_count() if isinstance(distribution, Extended) else values.size
        if distribution.discrete:
            return np.asarray(total * np.diff(distribution.cdf(edges)))
        one = distribution.one_event() if isinstance(distribution, Extended) else distribution
        return np.asarray(total * width * np.exp(one.log_density(x)))

    bar = np.sqrt(counts)
    points = Layer("points", centres, counts, counts - bar, counts + bar, label="data", colour=NEUTRAL)
    layers = curves(x, [expected(d) for d in shown.distributions(line.name)])
    return Panel([*layers, points], axis_label(shown.model, line.name), "rows per bin")


def single_panel(shown: FitBand, line: Line) -> Panel:
    """One observation, within the distribution that the fit gives it."""
    value = float(np.ravel(line.x)[0])
    ends = np.ravel(line.distribution.quantile(np.array([0.001, 0.999])))
    x = np.linspace(min(ends[0], value), max(ends[1], value) + (ends[0] == ends[1]), 200)
    x = np.unique(np.round(x)) if line.distribution.discrete else x
    density = Layer(
        "bars" if len(x) < 60 else "line", x, np.exp(line.distribution.log_density(x)), label="fit", colour=0
    )
    observed = Layer("vline", [value], label="data", colour=NEUTRAL)
    return Panel([density, observed], axis_label(shown.model, line.name), "probability")


def covariates(model: Model, line: Line) -> list[str]:
    """The columns of data that the line's location argument reads."""
    values, node = model.compiler.study.data.values, model.lines[line.name]
    parts = getattr(node, "arguments", ())
    located = parts[1:2] if getattr(node, "function", "") == "binomial" else parts[:1]
    read = [
        n.removesuffix(".edges") + ".centres" if n.endswith(".edges") else n
        for part in located or [node]
        for n in model.reads(part)
    ]
    return [
        n
        for n in dict.fromkeys(read)
        if n in values and values[n].dtype.kind == "f" and values[n].shape == np.shape(line.x)
    ]


def axis_of(model: Model, line: Line) -> tuple[str | None, Floats]:
    """The name and values of the covariate to plot a line against, or None and the row numbers."""
    names, values = covariates(model, line), model.compiler.study.data.values
    # Among several, one that runs in order, like an energy or a time, is the natural axis.
    if len(names) > 1:
        names = [name for name in names if np.all(np.diff(np.ravel(values[name])) > 0)]
    if names and np.ndim(line.x) == 1:
        return names[0], values[names[0]]
    return None, np.arange(np.size(line.x), dtype=float)


def row_panel(shown: FitBand, line: Line) -> Panel:
    model, y = shown.model, np.ravel(line.x)
    names = covariates(model, line)
    axis, x = axis_of(model, line)
    order = np.argsort(x, kind="stable")[:: max(1, y.size // MOST_POINTS)]
    heights = [
        np.broadcast_to(centre(d), np.shape(line.x)).ravel()[order] for d in shown.distributions(line.name)
    ]
    layers = curves(x[order], heights)
    is_level = np.count_nonzero(np.diff(heights[0])) <= len(order) / 8
    if axis is None and not is_level:
        fit, error = heights[0], standard_errors(heights)
        layers = [Layer("points", x[order] + 0.15, fit, fit - error, fit + error, label="fit", colour=0)]
    elif axis is not None and len(names) == 1 and not line.distribution.event_ndim:
        layers = smooth_curves(shown, line, axis, x) or layers
    x_label = "row" if axis is None else axis_label(model, axis)
    return Panel([*layers, *data_points(line, x, order)], x_label, axis_label(model, line.name))


def solution_panel(shown: FitBand, line: Line) -> Panel | None:
    """A line that reads the states of `ode`, against time, with a curve for each of the first labels."""
    model, solver = shown.model, solver_of(shown.model)
    if solver is None or SOLUTION not in model.reads(model.lines[line.name]):
        return None
    system, study = solver.system, model.compiler.study
    x = study.data.values[system.time]
    if x.shape != np.shape(line.x) or line.distribution.event_ndim:
        return None
    labels = study.data.labels(study.ode.by) if study.ode and study.ode.by else np.zeros(len(x), str)
    groups = {label: np.flatnonzero(labels == label) for label in list(dict.fromkeys(labels))[:MOST_CURVES]}
    groups = {label: rows[:: 1 + len(rows) * len(groups) // MOST_POINTS] for label, rows in groups.items()}
    grids = [np.union1d(np.linspace(x[rows].min(), x[rows].max(), 300), x[rows]) for rows in groups.values()]
    sizes = list(map(len, grids))
    new = AtTimes(
        model, system, np.repeat([rows[0] for rows in groups.values()], sizes), np.concatenate(grids)
    )
    try:
        found = new.distributions(line.name, [shown.theta, *(shown.nearby if len(groups) == 1 else ())])
        heights = np.array([np.broadcast_to(centre(each), new.times.shape) for each in found])
    except (FormulaError, ValueError):
        return None
    fitted, layers = np.broadcast_to(centre(line.distribution), x.shape), []
    each = zip(groups.items(), grids, np.split(heights, np.cumsum(sizes)[:-1], axis=1), strict=True)
    for colour, ((label, rows), grid, own) in enumerate(each):
        # No one curve serves a mean that also reads a column which changes from row to row.
        if not np.allclose(np.interp(x[rows], grid, own[0]), fitted[rows], atol=1e-6 * np.abs(fitted).max()):
            return None
        points = data_points(line, x, rows)
        if len(groups) == 1:
            layers += [*curves(grid, list(own)), *points]
        else:
            layers.append(
                Layer("line", grid, own[0], label=label * (len(groups) <= MOST_LINES), colour=colour)
            )
            layers += [replace(layer, label="", colour=colour) for layer in points]
    return Panel(layers, axis_label(model, system.time), axis_label(model, line.name))


def data_points(line: Line, x: Floats, order: Indices) -> list[Layer]:
    y, distribution = np.ravel(line.x), line.distribution
    if isinstance(distribution, Censored | Flagged):
        low, high = distribution.limits() if isinstance(distribution, Censored) else (-np.inf, np.inf)
        flags = np.logical_or(*distribution.flags()) if isinstance(distribution, Flagged) else False
        is_limit = np.ravel((line.x <= low) | (line.x >= high) | flags)[order]
        groups = (("data", order[~is_limit], NEUTRAL), ("limits only", order[is_limit], 1))
        return [
            Layer("points", x[rows], y[rows], label=label, colour=colour) for label, rows, colour in groups
        ]
    variance = None if distribution.discrete else distribution.variance()
    if isinstance(distribution, Poisson):
        variance = line.x
    if variance is None or y.size > 300:
        return [Layer("points", x[order], y[order], label="data", colour=NEUTRAL)]
    bar = np.sqrt(np.broadcast_to(variance, np.shape(line.x))).ravel()[order]
    return [Layer("points", x[order], y[order], y[order] - bar, y[order] + bar, label="data", colour=NEUTRAL)]


def smooth_curves(shown: FitBand, line: Line, axis: str, x: Floats) -> list[Layer]:
    """The fit on a fine grid of x, if each row's mean depends on that row's x alone; else nothing."""
    grid = np.linspace(x.min(), x.max(), 200)
    try:
        both = [centre(d) for d in shown.distributions(line.name, {axis: np.r_[x[:50], grid]})]
    except (FormulaError, ValueError):
        return []
    rows = np.broadcast_to(centre(line.distribution), x.shape)[:50]
    if both[0].shape != (len(rows) + len(grid),) or not np.allclose(both[0][: len(rows)], rows, atol=0):
        return []
    return curves(grid, [heights[len(rows) :] for heights in both])
