"""Which models have a likelihood of their own, from their structure."""

import numpy as np

from inference.arrays import Floats
from inference.model.latent.closed_form import ByCrossProducts, ByRows
from inference.model.latent.edges import root_limits
from inference.model.latent.group_quadrature import GroupQuadrature
from inference.model.latent.mixed import Mixed
from inference.model.latent.plan import MOST_BY_QUADRATURE, has_heavy_tails, kinked_lines
from inference.model.latent.predictor import predictor_of
from inference.model.latent.rules import ladder_for
from inference.model.latent.sparse_laplace import SparseLaplace
from inference.model.model import Model
from inference.model.simulate import batch_of

# The variance of a typical effect, over that with which the data measure it. Eight digits are then left.
MOST_PRECISION = 1e8


def mixed_of(model: Model) -> Mixed | None:
    """None where `Marginal` has to do the work. Models that share their formulas share it."""
    key = ("mixed", *(np.shape(values) for values in model.data.values()))
    if key not in (known := model.formulas.stacks):
        known[key] = found_for(model)
    return known[key]  # type: ignore[no-any-return]


def found_for(model: Model) -> Mixed | None:
    if (predictor := predictor_of(model)) is None:
        return None
    count, size = len(predictor.design.loadings), model.layout.ordinary
    edges = tuple(root_limits(model, lambda theta: predictor.polynomial(np, theta[:size])[:count]))
    if predictor.is_normal:
        return (ByRows if predictor.fixed is None else ByCrossProducts)(predictor, edges)
    design, is_heavy = predictor.design, has_heavy_tails(model)
    if design.tied > MOST_BY_QUADRATURE:
        return None if kinked_lines(model) else SparseLaplace(predictor, edges, has_one_peak=not is_heavy)
    # Compiled rows with nonlinear means need a search from wild starts, in which `Marginal` is the quicker.
    if is_heavy or design.shared or not (predictor.family or predictor.is_linear):
        return None
    return GroupQuadrature(predictor, edges, ladder=ladder_for(design.factors[0].slots, model.rows, False))


def accurate_mixed(model: Model, theta: Floats) -> Mixed | None:
    """The same, unless the data measure the effects so closely that its differences lose their digits."""
    return mixed_of(model) if len(theta) and is_resolved(model, theta, MOST_PRECISION) else None


def is_resolved(model: Model, theta: Floats, most: float) -> bool:
    """False for a mixed model whose effects have over `most` times the variance with which they are known."""
    if (mixed := mixed_of(model)) is None:
        return True
    mode = mixed.at(theta, batch_of(model.data))
    explained = np.sum(mode.effects * mode.elimination.products.times(mode.effects))
    return bool(explained <= most * abs(np.sum(mode.effects * mode.scores)))
