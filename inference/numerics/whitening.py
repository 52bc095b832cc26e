"""A curvature matrix factored without squaring its condition number."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from inference.arrays import Flags, Floats

# Below this, the smallest eigenvalue of a curvature with unit diagonal has lost digits that matter.
ILL_CONDITIONED = 1e-7


@dataclass(frozen=True)
class Root:
    """The curvature is R^T R, with R = diag(singular) @ axes / unit. Each unit is a conditional error."""

    unit: Floats
    singular: Floats
    axes: Floats

    @property
    def ill_conditioned(self) -> bool:
        return bool((self.singular**2 < ILL_CONDITIONED).any())

    def whitened(self, least: float) -> Floats:
        """Columns along which the curvature is one, for the singular values over `least`."""
        kept = self.singular > least
        return self.unit[:, None] * self.axes[kept].T / self.singular[kept]

    def flat(self, least: float) -> Floats:
        """The other directions, as columns of length one when measured in units."""
        return self.axes[self.singular <= least].T

    def basis(self, mixable: Flags, least: float) -> Floats:
        """Nearly uncorrelated directions, along which each parameter that is not `mixable` moves alone."""
        columns = self.singular[:, None] * self.axes
        basis = np.eye(len(self.unit))
        earlier: list[int] = []
        for i in np.argsort(~mixable, kind="stable"):
            if earlier:
                weights = np.linalg.lstsq(columns[:, earlier], columns[:, i], rcond=1e-15)[0]
                if np.linalg.norm(columns[:, i] - columns[:, earlier] @ weights) <= least:
                    continue
                basis[earlier, i] = -weights
            if mixable[i] and np.linalg.norm(columns[:, i]) > least:
                earlier.append(i)
        return self.unit[:, None] * basis / self.unit


def root_of(curvature_along: Callable[[Floats | None], Floats], free: Flags) -> Root:
    """`curvature_along` gives the curvature along the columns of a basis, or along the axes."""
    curvature = finite(curvature_along(None))
    unit, live = units_of(curvature), np.flatnonzero(free)
    among = np.ix_(live, live)
    values, vectors = np.linalg.eigh(finite(curvature * unit * unit[:, None])[among])
    root = np.sqrt(np.abs(values))[:, None] * vectors.T
    if (values < ILL_CONDITIONED).any():
        # Measured again along nearly white directions, the small eigenvalues regain their digits.
        stretch = np.sqrt(np.maximum(np.abs(values), 1e-15))
        basis = np.zeros_like(curvature)
        basis[among] = unit[live, None] * vectors / stretch
        again, turn = np.linalg.eigh(finite(curvature_along(basis)[among]))
        root = (np.sqrt(np.abs(again))[:, None] * turn.T) @ (stretch[:, None] * vectors.T)
    _, singular, turned = np.linalg.svd(root)
    axes = np.zeros((len(live), len(free)))
    axes[:, live] = turned
    return Root(unit, singular, axes)


def spectra(curvatures: Floats, free: Flags) -> tuple[Floats, Floats, Floats]:
    """Of curvatures (size, size, members): the units (members, size); and the rising eigenvalues and the
    eigenvectors of their free parts, measured in those.
    """
    curvatures = finite(np.moveaxis(curvatures + curvatures.swapaxes(0, 1), -1, 0) / 2)
    units = units_of(curvatures)
    scaled = finite(curvatures * units[:, None] * units[..., None])
    return units, *np.linalg.eigh(scaled[:, free][..., free])


def units_of(curvature: Floats) -> Floats:
    size = np.sqrt(np.abs(curvature.diagonal(axis1=-2, axis2=-1)))
    return 1 / np.where(size > 1e-150, size, 1.0)


def finite(matrix: Floats) -> Floats:
    return np.where(np.abs(matrix) < 1e300, matrix, 0.0)
