"""The modes of a density and their widths, from its gradient alone.

Curvatures are differences of gradients, so that the sampler's one compiled program serves here too.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np

from inference.arrays import Flags, Floats, Indices
from inference.numerics.newton import minimise
from inference.numerics.sampling.state import Density

# Log densities and gradients at points shaped (members, points, coordinates), for those members.
Densities: TypeAlias = Callable[[Floats, Indices], tuple[Floats, Floats]]

# A mode is dropped if it adds less than e^-this of the greatest one's mass, and of its variance.
NEGLIGIBLE, NEGLIGIBLE_VARIANCE = 18.0, 12.0
MOST_MODES = 128
# The multiples of a width that are tried in its place. One that shrinks below CORNERED has met two walls.
LADDER, CORNERED = 2.0 ** np.concatenate([np.arange(-100, -20, 4), np.arange(-20, 21)]), 2.0**-16
# The directions in which a way out of a corner is sought, besides the axes.
WAYS_OUT = 32


def shared(density: Density) -> Densities:
    """One density for all members."""

    def densities(x: Floats, members: Indices) -> tuple[Floats, Floats]:
        value, gradient = density(x.reshape(-1, x.shape[-1]))
        return value.reshape(x.shape[:-1]), gradient.reshape(x.shape)

    return densities


class Columns:
    """For a dataclass of arrays that share their first axis."""

    def pick(self, chosen: Indices | Flags) -> Self:
        return type(self)(*(array[chosen] for array in vars(self).values()))

    def joined(self, other: Self) -> Self:
        return type(self)(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


@dataclass(frozen=True)
class Peaks(Columns):
    """Modes, each with its Laplace approximation: points near it are x + z @ factor, for a standard normal z.

    `x` is (peaks, coordinates). `factor` is (peaks, moving, moving), as only the first coordinates move.
    In very many dimensions it is (peaks, moving): the diagonal alone.
    """

    x: Floats
    log_density: Floats
    factor: Floats
    converged: Flags
    # Whether the curvature was told well from rounding in every direction.
    resolved: Flags

    @property
    def log_mass(self) -> Floats:
        volume = np.log(self.factor).sum(axis=1) if self.is_diagonal else np.linalg.slogdet(self.factor)[1]
        return np.asarray(self.log_density + volume + self.factor.shape[-1] / 2 * np.log(2 * np.pi))

    @property
    def is_diagonal(self) -> bool:
        return self.factor.ndim == 2

    @property
    def widths(self) -> Floats:
        """(peaks, moving): the standard deviation of each coordinate."""
        return self.factor if self.is_diagonal else np.linalg.norm(self.factor, axis=1)

    def dense(self) -> "Peaks":
        return replace(self, factor=guessed(self.x, self.factor).factor) if self.is_diagonal else self

    def offset(self, z: Floats) -> Floats:
        """The points at z, which is (points, moving coordinates) or has a first axis of peaks."""
        x = np.repeat(self.x[:, None], z.shape[-2], axis=1)
        x[..., : z.shape[-1]] += z * self.factor[:, None] if self.is_diagonal else z @ self.factor
        return x


def guessed(x: Floats, scales: Floats) -> Peaks:
    """Starting points, with a first guess at the size of each coordinate that moves."""
    no = np.zeros(len(x), bool)
    factor = np.ones((len(x), 1, 1)) * scales[..., None] * np.eye(scales.shape[-1])
    return Peaks(x, np.full(len(x), -np.inf), factor, converged=no, resolved=no)


@np.errstate(all="ignore")
def climb(
    densities: Densities, starts: Peaks, tolerance: float = 1e-3, steps: int = 80, quorum: float = 1.0
) -> Peaks:
    """Newton's method from each start, in the coordinates of its own factor, with differenced Hessians.

    It may stop once the share `quorum` of the starts has converged.
    """
    count, size = starts.factor.shape[:2]
    if not size:
        value = densities(starts.x[:, None], np.arange(count))[0][:, 0]
        return Peaks(starts.x, value, starts.factor, value > -np.inf, value > -np.inf)
    # A start that has run off may have a singular factor, which must not stop the others.
    is_singular = np.linalg.slogdet(starts.factor)[0][:, None, None] == 0
    inverse = np.linalg.inv(np.where(is_singular, np.eye(size), starts.factor))
    finest = 2e-13 * np.einsum("mi,mij->mj", np.abs(starts.x[:, :size]), np.abs(inverse))
    spacing = np.maximum(np.where(starts.converged[:, None], 1e-4, 1e-6), finest)
    stencil = np.eye(size + 1, size, k=-1)

    def objective(z: Floats, members: Indices) -> tuple[Floats, Floats, Floats]:
        some, step = starts.pick(members), spacing[members]
        value, gradient = densities(some.offset(z.T[:, None] + stencil * step[:, None]), members)
        slopes = gradient[..., :size] @ some.factor.mT
        possible = value[:, 1:] > -np.inf
        curvature = np.where(possible[..., None], (slopes[:, :1] - slopes[:, 1:]) / step[..., None], 0.0)
        ideal = np.where(possible, 1e-4 / np.sqrt(np.abs(np.einsum("mii->mi", curvature))), 0.0)
        ideal = np.clip(np.nan_to_num(ideal), step / 100, np.minimum(step * 30, 1e60))
        floor = np.maximum(finest[members], 1e-12 * np.abs(z.T))
        spacing[members] = np.where(possible.any(axis=1, keepdims=True), np.maximum(ideal, floor), step)
        return -value[:, 0], -slopes[:, 0].T, np.moveaxis(curvature + curvature.mT, 0, -1) / 2

    free = np.full((size, count), np.inf)
    found = minimise(objective, np.zeros((size, count)), -free, free, tolerance, steps, quorum)
    curvature = np.nan_to_num(np.moveaxis(found.curvature, -1, 0), nan=0.0, posinf=0.0, neginf=0.0)
    scale = np.sqrt(np.abs(np.einsum("mii->mi", curvature)))
    scale = np.where(scale > 1e-100, scale, 1.0)
    values, vectors = np.linalg.eigh(curvature / scale[:, None] / scale[..., None])
    widths = np.where(values.any(axis=1, keepdims=True), np.maximum(np.abs(values), 1e-7) ** -0.5, 1.0)
    factor = (vectors * widths[:, None]) @ vectors.mT / scale[:, None] @ starts.factor
    x = starts.offset(found.x.T[:, None])[:, 0]
    return Peaks(x, -found.value, factor, found.converged, values[:, 0] > 1e-3)


def polished(densities: Densities, peaks: Peaks, tolerance: float = 1e-6) -> Peaks:
    """Climbs again until the curvature is resolved: each pass whitens by the last one's factor."""
    for _ in range(4):
        peaks = climb(densities, peaks, tolerance, steps=60)
        if peaks.resolved.all():
            break
    return with_true_widths(densities, peaks)


@np.errstate(all="ignore")
def with_true_widths(densities: Densities, peaks: Peaks) -> Peaks:
    """Measures each width as the distance at which the log density falls by 1, where the curvature is wrong.

    That happens at a kink, a wall or a flat top.
    """
    size = peaks.factor.shape[-1]
    if not size:
        return peaks
    axes = np.stack([np.eye(size), -np.eye(size)])

    def holds(origins: Peaks, members: Indices, distances: Floats, ways: Floats = axes) -> Flags:
        """(members, distances, ways): whether the density is still high on some side of each way."""
        some, z = origins.pick(members), distances[:, None, None, None] * ways
        value = densities(some.offset(z.reshape(-1, size)), members)[0].reshape(len(members), *z.shape[:-1])
        high: Flags = value.max(axis=2) > some.log_density[:, None, None] - 1
        return high

    def reach_of(origins: Peaks, members: Indices, ways: Floats = axes) -> Floats:
        rungs = np.cumprod(holds(origins, members, LADDER, ways), axis=1).sum(axis=1)
        return np.asarray(LADDER[np.maximum(rungs - 1, 0)])

    near, far = holds(peaks, np.arange(len(peaks.x)), np.array([0.35, 8.0])).transpose(1, 0, 2)
    if not len(members := np.flatnonzero((~near | far).any(axis=1))):
        return peaks
    reach = np.ones(near.shape)
    reach[members] = np.where((~near | far)[members], reach_of(peaks, members), 1.0)
    # In a corner, as both ends of a `uniform` make, an axis may leave the support on both sides.
    if size > 1 and len(
        cornered := np.flatnonzero((reach < CORNERED).any(axis=1) & (peaks.log_density > -np.inf))
    ):
        ways = np.vstack([*axes, np.random.default_rng(0).standard_normal((WAYS_OUT, size))])
        inwards = (reach_of(peaks, cornered, ways[None])[..., None] * ways).mean(axis=1, keepdims=True)
        x = peaks.x.copy()
        x[cornered] = peaks.pick(cornered).offset(inwards)[:, 0]
        reach[cornered] = np.maximum(reach[cornered], reach_of(replace(peaks, x=x), cornered))
    return replace(peaks, factor=peaks.factor * reach[..., None])


def distinct(density: Density, peaks: Peaks) -> Peaks:
    """The highest of each set of peaks with no dip between them."""
    order = np.argsort(-peaks.log_density, kind="stable")
    height = peaks.log_density
    kept: list[int] = []
    is_candidate = peaks.converged & (height > height.max() - 3 * NEGLIGIBLE)
    order = order[is_candidate[order] | (order == order[0])]
    while len(order) and len(kept) < MOST_MODES:
        kept.append(leader := order[0])
        if len(order := order[1:]):
            shares = np.array([0.1, 0.5, 0.85])[:, None, None]
            between = peaks.x[leader] + shares * (peaks.x[order] - peaks.x[leader])
            lowest = density(between.reshape(-1, between.shape[-1]))[0].reshape(3, -1).min(axis=0)
            # In a narrow, curved valley there is a dip even between neighbours.
            widths = np.linalg.norm(peaks.factor[leader], axis=0)
            gaps = np.abs(peaks.x[order] - peaks.x[leader])
            apart = (gaps > np.pad(widths, (0, gaps.shape[1] - len(widths)))).any(axis=1)
            order = order[apart & (lowest < height[order] - 0.3)]
    return peaks.pick(np.array(kept))


def find_modes(density: Density, starts: Peaks) -> Peaks:
    """The distinct modes reached from the starts that matter, the heaviest first."""
    peaks = distinct(density, climb(shared(density), starts, quorum=0.6))
    peaks = distinct(density, polished(shared(density), peaks))
    mass = np.nan_to_num(peaks.log_mass, nan=-np.inf)
    order = np.argsort(-mass, kind="stable")
    peaks, log_shares = peaks.pick(order), mass[order] - mass.max()
    widths = np.linalg.norm(peaks.factor[0], axis=0)
    leverage = np.max(((peaks.x - peaks.x[0])[:, : len(widths)] / widths) ** 2, axis=1, initial=1.0)
    # A remote mode with next to no mass may still hold much of the variance.
    matters = (log_shares >= -NEGLIGIBLE) | (log_shares + np.log(leverage) > -NEGLIGIBLE_VARIANCE)
    return peaks.pick(np.flatnonzero(matters | (np.arange(len(order)) == 0)))
