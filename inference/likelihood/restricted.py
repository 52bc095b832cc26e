"""Restricted maximum likelihood (Patterson and Thompson 1971; Harville 1974).

In normal lines, integrating out the p coefficients of the means adds (ln det H - p ln 2 pi) / 2 to the NLL at
their best values, where H = X^T V^-1 X is its curvature in them. That term does not depend on them,
so a fit treats it as a prior on the other parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.distributions.logs import LOG_ROOT_2PI
from inference.likelihood.differences import stepped, steps_along
from inference.model.model import Model
from inference.numerics.linear import diagonal
from inference.numerics.whitening import Root

# In conditional standard errors. The slope is wrong by about its square.
STEP = 1e-3
# In the same unit: a slope on a limit that is no more than that error, as at a standard deviation of zero.
LEVEL = 1e-6
# Differences are wrong by `STEP`, which would spoil a scaled curvature's eigenvalues in this range.
NARROW = 1e-12, 0.1


@dataclass(frozen=True, eq=False)
class Restriction:
    # The free parameters that are not coefficients.
    varies: Flags
    # Its first columns span the coefficients that the data determine, and are nearly uncorrelated, so that
    # the determinant keeps its digits. The axes of the differences in the other parameters follow.
    basis: Floats
    rank: int
    constant: float

    @classmethod
    def of(cls, model: Model, linear: Flags, root: Root, least: float) -> "Restriction":
        """`root` is that of the coefficients' curvature at any theta. Singular values under `least` are 0."""
        size, varies = model.layout.ordinary, model.free & ~linear & ~model.layout.integer
        varies[size:] = False
        white = root.whitened(least)
        basis = np.hstack([white, np.eye(size)[:, varies[:size]]])
        # Of aliased coefficients, as many are left out as lme4 does: each that earlier ones account for.
        kept: list[int] = []
        for i in np.flatnonzero(linear) if white.shape[1] < linear.sum() else ():
            if np.linalg.matrix_rank(
                root.axes[root.singular > least][:, np.r_[kept, i].astype(int)], 1e-7
            ) > len(kept):
                kept.append(int(i))
        inverse = (root.singular[:, None] * root.axes / root.unit)[root.singular > least]
        columns = np.array(kept) if kept else np.flatnonzero(linear)
        constant = np.linalg.slogdet(inverse[:, columns])[1] - white.shape[1] * LOG_ROOT_2PI
        return cls(varies, np.pad(basis, ((0, 0), (0, size - basis.shape[1]))), white.shape[1], constant)

    def along_valley(self, curvature: Floats, inside: Flags) -> "Restriction":
        """With principal axes for the parameters `inside` their limits, if that curvature ties them closely.

        Such are the scatters of an intercept and a slope whose covariate is far from zero.
        """
        chosen = np.flatnonzero(self.varies[: len(inside)] & inside & (np.diag(curvature) > 0))
        unit = np.diag(curvature)[chosen] ** -0.5
        values, vectors = np.linalg.eigh(
            np.nan_to_num(curvature[np.ix_(chosen, chosen)] * np.outer(unit, unit))
        )
        if not NARROW[0] < values.min(initial=1.0) < NARROW[1]:
            return self
        basis, columns = self.basis.copy(), self.rank + np.cumsum(self.varies)[chosen] - 1
        basis[np.ix_(chosen, columns)] = unit[:, None] * vectors
        return replace(self, basis=basis)

    def term(self, curvature: Floats) -> Floats:
        own = np.moveaxis(curvature[: self.rank, : self.rank], -1, 0)
        sign, log = np.linalg.slogdet(np.nan_to_num(own, posinf=0.0, neginf=0.0))
        return np.where(sign > 0, log / 2 + self.constant, np.inf)

    @np.errstate(all="ignore")
    def derivatives(
        self, model: Model, curvature_at: Callable[[Floats, Indices], Floats], thetas: Floats, mixed: bool
    ) -> tuple[Floats, Floats, Floats]:
        """The term and its derivatives in theta, by differences; with `mixed`, those in two parameters too.

        `curvature_at` gives the NLL's along the basis, from thetas and the member to which each belongs.
        """
        (size, count), others = thetas.shape, np.flatnonzero(self.varies)
        curvature = curvature_at(thetas, np.arange(count))
        value, gradient, hessian = (
            self.term(curvature),
            np.zeros((size, count)),
            np.zeros((size, size, count)),
        )
        if not len(others):
            return value, gradient, hessian

        def term_at(points: Floats, members: Indices) -> Floats:
            return self.term(curvature_at(points, members))[None]

        axes = self.basis.T[own := slice(self.rank, self.rank + len(others))]
        (once,), steps = stepped(
            term_at, thetas, axes, steps_along(model, thetas, axes, curvature[own, own], STEP)
        )
        first, second = np.triu_indices(len(others)) if mixed else np.diag_indices(len(others))
        moves = axes.T[:, :, None] * steps
        points = (thetas[:, None] + moves[:, first] + moves[:, second]).reshape(size, -1)
        twice = term_at(points, np.tile(np.arange(count), len(first))).reshape(len(first), count)
        bends = (twice - once[first] - once[second] + value) / (steps[first] * steps[second])
        hessian[others[first], others[second]] = hessian[others[second], others[first]] = bends
        slopes = (once - value) / steps - diagonal(hessian)[others] * steps / 2
        is_limited = (thetas[others] == model.lower[others, None]) | (
            thetas[others] == model.upper[others, None]
        )
        slopes = np.where(is_limited & (np.abs(slopes * steps) < LEVEL * STEP), 0.0, slopes)
        back, block = np.linalg.inv(axes[:, others]), np.ix_(others, others)
        gradient[others] = back @ slopes
        hessian[block] = np.einsum("ia,abm,jb->ijm", back, hessian[block], back, optimize=True)
        return value, gradient, hessian
