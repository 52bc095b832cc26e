"""Values with their errors, one to a row: measurements of one quantity, pulls, and estimates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from inference.arrays import Floats, Indices
from inference.formula.tree import Name
from inference.model.constraints import Constraints
from inference.outputs.estimate.figures.fit import Fit, centre
from inference.outputs.estimate.figures.rows import Rows
from inference.records import NEUTRAL, Figure, Layer, Panel, label_slot, unit_slot

MOST_NAMED, MOST_MAPPED, MOST_PANELS = 70, 20, 6
# From this many estimates on, a picture says more than their table.
MANY = 8
ZERO = Layer("vline", [0.0], colour=NEUTRAL)
SIGMAS = [Layer("span", [-2.0, 2.0], colour=4), Layer("span", [-1.0, 1.0], colour=2)]
PULLS = (
    "Each constrained parameter less its measured value, with its error, in widths of its constraint. "
    "The bands mark one and two widths."
)


def forest(
    names: Sequence[str],
    values: Floats,
    errors: Floats,
    label: str,
    guides: Sequence[Layer] = (),
    key: str = "",
) -> Panel:
    """From the top down. Too many to name are ranked by value."""
    if len(names) > MOST_NAMED:
        order = np.argsort(values)
        values, errors, places = values[order], errors[order], np.arange(1.0, len(names) + 1)
        return Panel(
            [
                *guides,
                Layer("hpoints", values, places, values - errors, values + errors, label=key, colour=NEUTRAL),
            ],
            label,
            "rank",
        )
    places = np.arange(len(names), dtype=float)[::-1]
    points = Layer("hpoints", values, places, values - errors, values + errors, label=key, colour=NEUTRAL)
    return Panel([*guides, points], label, y_names=list(names)[::-1])


def measurement_figure(fit: Fit, every: Sequence[Rows]) -> Figure:
    """Of one line's rows, or of several lines of one value each."""
    rows = every[0]
    names = [fit.label(each.line.name) for each in every]
    if len(every) == 1:
        by = fit.column(fit.plot.by) or next(iter(rows.predictors), None)
        names = (
            fit.source(by).labels(by).tolist() if by else [f"measurement {i + 1}" for i in range(rows.size)]
        )
    y = np.concatenate([np.ravel(each.line.x) for each in every])
    errors = np.concatenate([np.broadcast_to(each.distribution.typical()[1], each.size) for each in every])
    held = {name: np.zeros(1, int) for name in rows.columns_of(rows.node) if name not in rows.predictors}
    pooled = rows.at(held, None, np.zeros(1), fit.thetas) or [rows.under(theta) for theta in fit.thetas]
    means = np.array([np.ravel(centre(each))[:1] for each in pooled])
    guides = [Layer("vline", means[0], label="fitted mean", colour=0)]
    if len(means) > 1:
        guides.insert(0, Layer("span", np.ravel(fit.band(means)), label="95% confidence interval", colour=0))
    label = fit.label(rows.line.name)
    if len(every) > 1:
        label = label_slot(getattr(rows.location, "name", "value"))
    elif isinstance(rows.location, Name) and rows.line.name not in fit.data.units:
        # Measurements are in the unit of what they measure.
        label += unit_slot(label_slot(rows.location.name), bracketed=True)
    caption = "Each measurement, with one standard deviation under the model, and their fitted mean."
    return Figure("fit", caption, [forest(names, y, errors, label, guides, "data")])


def pull_figure(fit: Fit, constraints: Constraints, errors: Floats) -> Figure:
    chosen = np.flatnonzero(constraints.is_constrained & fit.model.free)
    pulls = ((fit.theta - constraints.measured) / constraints.width)[chosen]
    widths = errors[chosen] / constraints.width[chosen]
    kept = np.sort(np.argsort(-np.abs(pulls) - np.nan_to_num(np.abs(1 - widths)), kind="stable")[:MOST_NAMED])
    names = [label_slot(fit.model.layout.names[i]) for i in chosen[kept]]
    caption = PULLS + f" Of {len(chosen):,}, these are the most pulled or narrowed." * (
        len(kept) < len(chosen)
    )
    return Figure(
        "pulls", caption, [forest(names, pulls[kept], widths[kept], "pull", SIGMAS)], overlays=False
    )


def line_pull_figure(fit: Fit, every: Sequence[Rows]) -> Figure:
    """Of many lines of one value each."""
    means, spreads = np.array([np.ravel(each.distribution.typical()) for each in every]).T
    pulls = (np.concatenate([np.ravel(each.line.x) for each in every]) - means) / spreads
    panel = forest([fit.label(each.line.name) for each in every], pulls, np.ones(len(every)), "pull", SIGMAS)
    return Figure(
        "fit",
        "Each observation less its fitted mean, in standard deviations. The bands mark one and two.",
        [panel],
        overlays=False,
    )


def single_figure(rows: Rows) -> Figure:
    value, distribution = float(np.ravel(rows.line.x)[0]), rows.line.distribution
    ends = np.ravel(distribution.quantile(np.array([0.001, 0.999])))
    x = np.linspace(min(ends[0], value), max(ends[1], value) + (ends[0] == ends[1]), 200)
    x = np.unique(np.round(x)) if distribution.discrete else x
    density = Layer(
        "bars" if len(x) < 60 else "line", x, np.exp(distribution.log_density(x)), label="fit", colour=0
    )
    observed = Layer("vline", [value], label="data", colour=NEUTRAL)
    panel = Panel(
        [density, observed],
        rows.fit.label(rows.line.name),
        "probability" if distribution.discrete else "density",
    )
    return Figure("fit", "The observation, within the distribution that the fit gives it.", [panel])


def estimate_figures(
    names: Sequence[str], values: Floats, errors: Floats, constrained: Sequence[str]
) -> list[Figure]:
    """A panel for each vector, and one for the rest. What is constrained is among the pulls."""
    kept = [i for i, name in enumerate(names) if name not in constrained and not name.endswith("[Intercept]")]
    if len(kept) < MANY:
        return []
    parents = [names[i].partition("[")[0] for i in kept]
    groups: dict[str, list[int]] = {}
    for i, parent in zip(kept, parents, strict=True):
        groups.setdefault(parent if parents.count(parent) > 2 else "", []).append(i)
    panels = []
    for parent, own in sorted(groups.items(), key=lambda group: -len(group[1]))[:MOST_PANELS]:
        shown = [names[i].partition("[")[2][:-1] if parent else label_slot(names[i]) for i in own]
        guides = [ZERO] * bool(np.min((values - errors)[own]) < 0 < np.max((values + errors)[own]))
        if len(own) > 2:
            panels.append(
                forest(
                    shown,
                    values[own],
                    errors[own],
                    f"estimate of {label_slot(parent)}" if parent else "estimate",
                    guides,
                )
            )
    caption = "The estimates, each with one standard error."
    return [Figure("estimates", caption, panels, min(len(panels), 2), overlays=False)] if panels else []


def correlation_figures(names: Sequence[str], correlation: Floats) -> list[Figure]:
    if len(names) < MANY:
        return []
    strongest = np.abs(correlation - np.eye(len(names))).max(axis=1)
    kept = np.sort(np.argsort(-strongest, kind="stable")[:MOST_MAPPED])
    shown, places = [label_slot(names[i]) for i in kept], np.arange(len(kept), dtype=float)
    image = Layer(
        "image", places, places, z=correlation[np.ix_(kept[::-1], kept)], label="correlation", levels=(-1, 1)
    )
    caption = "The correlations of the estimates."
    caption += f" Of {len(names):,}, these have the strongest." * (len(kept) < len(names))
    return [
        Figure("correlations", caption, [Panel([image], x_names=shown, y_names=shown[::-1])], overlays=False)
    ]


def group_effect_figures(
    effects: Mapping[tuple[str, str], tuple[Sequence[str], Floats, Floats]],
) -> list[Figure]:
    """By effect and grouping: labels, conditional modes and errors. The same groups share an order."""
    panels, orders = [], dict[tuple[str, ...], Indices]()
    for (label, grouping), (names, values, errors) in list(effects.items())[:MOST_PANELS]:
        order = orders.setdefault(tuple(names), np.argsort(-values))
        guides = [ZERO] * bool(values.min() < 0 < values.max())
        panel = forest([names[i] for i in order], values[order], errors[order], label, guides)
        panels.append(replace(panel, y_label=grouping if panel.y_names else f"rank of {grouping}"))
    caption = "The effect of each group: its conditional mode, with one standard error of prediction."
    figure = Figure("group-effects", caption, panels, overlays=False)
    return [replace(figure, columns=min(len(panels), 2))] if panels else []
