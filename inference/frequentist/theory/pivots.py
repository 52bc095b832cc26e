"""Linear models with normal errors, whose likelihood ratios have exact distributions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from inference.arrays import Floats, Indices
from inference.distributions.multivariate import MultivariateNormal
from inference.formula.tree import Call, Node, resolved
from inference.frequentist.theory.laws import Law, NormalLaw, ScaleLaw
from inference.model.linear import (
    CURVED,
    LARGEST_DESIGN,
    Degree,
    common_scale,
    design_matrix,
    free_names,
    normal_parts,
)
from inference.model.model import Model, Quantity

# A design's singular value under the first is 0. A flat step moves an aliased element by over the second.
FLAT, INVOLVED = 1e-13, 1e-7


@dataclass(frozen=True)
class LinearModel:
    model: Model
    # The free elements on which the means depend, and a root of their covariance (at a fitted scale of one).
    elements: Indices
    factor: Floats
    rows: int
    scale: int | None
    # The lengths of the design's columns; and in those units, orthonormal steps that change no mean.
    norms: Floats
    flat: Floats

    @property
    def rank(self) -> int:
        return int(self.factor.shape[1])

    @property
    def residual(self) -> int:
        return 0 if self.scale is None else self.rows - self.rank

    def contrasts(self, tested: Indices) -> Floats:
        """Rows: the combinations of those elements that the data determine."""
        own = np.isin(self.elements, tested)
        if not self.flat.size:
            return np.eye(len(tested))
        axes, singular, _ = np.linalg.svd(self.flat[own])
        return np.asarray(axes.T[np.count_nonzero(singular > INVOLVED) :] * self.norms[own])

    def unlimited(self, but: Indices | Sequence[int] = ()) -> bool:
        """Whether the means' parameters, but for those, have no limits."""
        others = np.setdiff1d(self.elements, but)
        return bool(np.isinf(self.model.lower[others]).all() and np.isinf(self.model.upper[others]).all())

    def restriction(self, null: Model) -> tuple[Indices, Floats] | None:
        """The elements that the null narrows, and the values at which it is hardest to reject."""
        full = self.model
        tested = np.flatnonzero((null.lower != full.lower) | (null.upper != full.upper))
        fixed = null.lower[tested] == null.upper[tested]
        raised, lowered = (null.lower > full.lower)[tested], (null.upper < full.upper)[tested]
        if not len(tested) or not (fixed.all() or (len(tested) == 1 and raised != lowered)):
            return None
        return tested, np.where(raised, null.lower[tested], null.upper[tested])

    def test_law(self, null: Model) -> Law | None:
        if (restriction := self.restriction(null)) is None:
            return None
        tested, values = restriction
        if self.scale is not None and self.scale in tested:
            is_point = len(tested) == 1 and null.lower[self.scale] == null.upper[self.scale]
            return ScaleLaw(self.rows, self.residual) if is_point and self.unlimited(tested) else None
        if not (dof := len(self.contrasts(tested))):
            return None
        if len(tested) > 1:
            return NormalLaw(dof, rows=self.rows, residual=self.residual) if self.unlimited() else None
        (j,), error = tested, self.error(tested[0])
        below = 0.0 if null.lower[j] < values[0] else (values[0] - self.model.lower[j]) / error
        above = 0.0 if null.upper[j] > values[0] else (self.model.upper[j] - values[0]) / error
        if not self.unlimited(tested) or (self.scale is not None and not {below, above} <= {0.0, np.inf}):
            return None
        return NormalLaw(1, below, above, rows=self.rows, residual=self.residual)

    def error(self, element: int) -> float:
        return float(np.linalg.norm(self.factor[self.elements == element]))

    def shift(self, null: Model, truth: Floats) -> float | None:
        """How far the truth lies from the null, as the test's law measures it."""
        restriction, held = self.restriction(null), self.model.lower == self.model.upper
        if restriction is None or (truth[held] != self.model.lower[held]).any():
            return None
        tested, values = restriction
        if self.scale is not None and self.scale in tested:
            return float(np.log(truth[self.scale] / values[0]))
        gap = (truth[tested] - values) / (1.0 if self.scale is None else truth[self.scale])
        factor = (contrasts := self.contrasts(tested)) @ self.factor[np.searchsorted(self.elements, tested)]
        size = np.linalg.norm(np.linalg.solve(np.linalg.qr(factor.T).R.T, contrasts @ gap))
        return float(size * np.sign(gap[0]) if len(tested) == 1 else size)

    def degree(self, node: Node) -> int:
        """In the parameters of the means. A formula of the scale or of observed data counts as curved."""
        model = self.model
        scale = () if self.scale is None else (model.layout.block_of(self.scale).name,)
        if set(model.reads(node)) & {*scale, *model.data}:
            return CURVED
        return Degree(free_names(model), model.compiler.definitions).of(node)

    def is_linear(self, quantity: Quantity) -> bool:
        return self.degree(quantity.node) == 1

    def is_ratio(self, quantity: Quantity) -> bool:
        """Holding a ratio of linear forms is a linear restriction too (Fieller 1954)."""
        node = resolved(quantity.node, self.model.compiler.definitions)
        return isinstance(node, Call) and node.function == "/" and max(map(self.degree, node.arguments)) == 1

    def interval_law(self, quantity: Quantity, values: Floats | float, side: int) -> Law | None:
        """The law of the ratio for a quantity held at some values."""
        model, j = self.model, quantity.element
        if j is not None and j == self.scale:
            return ScaleLaw(self.rows, self.residual, side) if self.unlimited([j]) else None
        if not self.is_linear(quantity) and (side or not self.is_ratio(quantity)):
            return None
        if self.unlimited():
            return NormalLaw(1, side=side, rows=self.rows, residual=self.residual)
        if j is None or self.scale is not None or not self.unlimited([j]) or self.flat.size:
            return None
        error = self.error(j)
        return NormalLaw(1, (values - model.lower[j]) / error, (model.upper[j] - values) / error, side)


def linear_model(model: Model) -> LinearModel | None:
    parts = [part for node in model.lines.values() if (part := normal_parts(node, model)) is not None]
    if len(parts) < len(model.lines) or model.has_latent or model.reads_observed:
        return None
    blocks = [block for block in model.layout.blocks if model.free[block.span].any()]
    degree, scale = Degree(free_names(model), model.compiler.definitions), common_scale(model)
    if any(b.integer or b.ordered for b in blocks) or any(degree.of(mean) == CURVED for _, mean, _ in parts):
        return None
    if scale is None and any(degree.of(spread) for _, _, spread in parts):
        return None
    if scale is not None and (model.lower[scale] > 0 or np.isfinite(model.upper[scale])):
        return None
    elements = np.array([i for i in np.flatnonzero(model.free) if i != scale], int)
    if model.rows * len(elements) > LARGEST_DESIGN or model.rows < len(elements) + (scale is not None):
        return None
    design = whitened_design(model, elements, scale)
    norms = np.linalg.norm(design, axis=0)
    if not np.isfinite(norms).all():
        return None
    norms[norms == 0] = 1.0
    _, singular, axes = np.linalg.svd(design / norms, full_matrices=False)
    kept = singular >= FLAT
    factor = axes[kept].T / singular[kept] / norms[:, None]
    return LinearModel(model, elements, factor, model.rows, scale, norms, axes[~kept].T)


def whitened_design(model: Model, elements: Indices, scale: int | None) -> Floats:
    """(rows, elements): the slopes of all lines' means, over their errors at a fitted scale of one."""
    origin = model.example
    origin[elements] = 0.0
    if scale is not None:
        origin[scale] = 1.0

    def whitened_means(theta: Floats) -> Floats:
        means = []
        for line in model.evaluated(theta):
            distribution = line.distribution
            mean = np.broadcast_to(np.asarray(distribution.mean()), np.shape(line.x))
            if isinstance(distribution, MultivariateNormal):
                means.append(np.ravel(distribution.whiten(mean)))
            else:
                means.append(np.ravel(mean / np.sqrt(np.asarray(distribution.variance()))))
        return np.concatenate(means)

    return design_matrix(whitened_means, origin, elements)
