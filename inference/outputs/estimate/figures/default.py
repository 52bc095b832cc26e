"""The figures that are stored with an estimate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from inference.arrays import Floats
from inference.fit.global_fit import FitResult
from inference.fit.uncertainty import Uncertainty
from inference.model.model import Quantity
from inference.numerics.linear import lengths
from inference.outputs.correlations import correlations
from inference.outputs.estimate.effects import estimates_of
from inference.outputs.estimate.figures import forests
from inference.outputs.estimate.figures.choice import Pictures
from inference.outputs.estimate.figures.fit import Fit
from inference.outputs.soundness import with_latent
from inference.records import Figure, label_slot

# A band takes an evaluation for each parameter, and its stored factor grows with their square.
MOST_FOR_BAND, BAND_WORK = 500, 2e7
# Each takes a row of the conditional covariance.
MOST_EFFECTS = 500


def fit_figures(
    best: FitResult,
    uncertainty: Uncertainty,
    errors: str,
    root: Floats,
    names: Sequence[str],
    values: Floats,
    spread: Floats,
) -> list[Figure]:
    """`root @ root.T` is the covariance of the parameters, by the method asked for. The last
    three are of the quantities with errors, whose covariance is `spread @ spread.T`.
    """
    model, dof = best.fitter.likelihood.model, np.inf
    count, theta = root.shape[1], with_latent(model, best.theta)
    if errors == "least_squares" and model.rows >= count:
        dof = model.rows - count + 1
    widths = np.pad(lengths(root), (0, len(theta) - len(root)))
    factor = root if count <= MOST_FOR_BAND and count * model.rows < BAND_WORK else root[:, :0]
    pictures = Pictures(Fit(model, theta, factor, dof))
    first, *rest = pictures.figures(widths)
    source = {"theta": theta, "factor": factor, "dof": dof, "errors": widths}
    constraints = pictures.constraints
    constrained = (
        [model.layout.names[i] for i in np.flatnonzero(constraints.is_constrained)] if constraints else []
    )
    return [
        replace(first, sources={model.name: source}),
        *rest,
        *forests.group_effect_figures(group_effects(best, uncertainty, root)),
        *forests.estimate_figures(names, values, lengths(spread), constrained),
        *forests.correlation_figures(names, correlations(spread)),
    ]


def group_effects(
    best: FitResult, uncertainty: Uncertainty, root: Floats
) -> dict[tuple[str, str], tuple[Sequence[str], Floats, Floats]]:
    """By the label and the grouping of each latent vector that has an element for each group."""
    model, found = best.fitter.likelihood.model, dict[tuple[str, str], dict[str, Quantity]]()
    parameters, lowered = model.compiler.study.parameters, {each.parameter for each in model.derived.values()}
    for block in model.layout.blocks:
        if block.latent and (block.size or 1) > 1 and (parameters[block.name].index or block.name in lowered):
            for quantity in model.reported()[block.span]:
                label = quantity.name.partition("[")[2][:-1]
                effect, _, rest = label.partition("|")
                group, _, level = rest.partition("=")
                axis = ("random intercept" if effect == "Intercept" else f"random effect of {effect}", group)
                if block.name not in lowered:
                    axis = (label_slot(block.name), label_slot(str(parameters[block.name].index)))
                found.setdefault(axis, {})[level if block.name in lowered else label] = quantity
    found = {axis: own for axis, own in found.items() if len(own) <= MOST_EFFECTS}
    if not found:
        return {}
    values, slopes, scatter = estimates_of(
        best, uncertainty, [q for own in found.values() for q in own.values()]
    )
    errors = np.hypot(lengths(slopes @ root), scatter)
    cuts = np.cumsum(list(map(len, found.values())))[:-1]
    parts = zip(found.items(), np.split(values[:, 0], cuts), np.split(errors, cuts), strict=True)
    return {axis: (list(own), modes, widths) for (axis, own), modes, widths in parts}
